/* `hansa certs` makes the files that --tls reads. A private key is made where it is used, and never
 * moves. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "commands/command.h"
#include "service/credentials.h"
#include "service/modules.h"

typedef struct {
  const char *action, *folder, *name, *authority;
  uint32_t days; /* 0 if it was not given */
  Names coordinators, sites;
} CertsRequest;

static const Option certs_options_list[] = {
    {TEXT("action", "authority|request|sign|pin|show", NULL), REQUIRED, FIELD(CertsRequest, action),
     ARGUMENT("make an authority; make a key and a request; sign that; say whom "
              "to accept; or print the fingerprint")},
    {TEXT("folder", "DIR", NULL), REQUIRED, FIELD(CertsRequest, folder), WRITES(A_KEY_FOLDER),
     ARGUMENT("the folder of one authority, site or coordinator")},
    {TEXT("name", "NAME", NULL), FIELD(CertsRequest, name),
     HELP("Certificates", "the name in a new certificate (default: the folder's)")},
    {TEXT("authority", "DIR", NULL), FIELD(CertsRequest, authority), READS(A_KEY_FOLDER),
     HELP("Certificates", "the authority that signs")},
    {INTEGER("days", NULL, 1, 36500), FIELD(CertsRequest, days),
     HELP("Certificates", "how long it is valid (default: 730, or 3650 for an authority)")},
    {TEXTS("coordinator", "FINGERPRINT"), FIELD(CertsRequest, coordinators),
     HELP("Certificates", "pin a key that may call this one")},
    {TEXTS("site", "FINGERPRINT"), FIELD(CertsRequest, sites),
     HELP("Certificates", "pin a site or a worker, to call or to share a secure sum with")},
};
static const OptionGroup certs_options = {certs_options_list, COUNT_OF(certs_options_list)};

static const RequestPart request_parts[] = {{&certs_options, 0}, {0}};

enum { AUTHORITY_DAYS = 3650, CERTIFICATE_DAYS = 730 };

typedef struct {
  Job *job;
  const CertsRequest *request;
  const char *folder;
  const Certifier *certifier;
  Arena arena;
} Certs;

static char *path_of(Certs *certs, const char *name, Error *error) {
  return arena_take(&certs->arena, file_join(certs->folder, name, error), error);
}

static bool holds(Certs *certs, const char *name) {
  return access(file_path(certs->folder, name).text, F_OK) == 0;
}

/* NULL fails. */
static bool save(Certs *certs, const char *name, const char *text, Error *error) {
  const char *path = text != NULL ? path_of(certs, name, error) : NULL;
  return path != NULL && file_replace(path, text, strlen(text), error);
}

static const char *own_key(Certs *certs, Error *error) {
  return credentials_own_key(certs->certifier, certs->folder, &certs->arena, error);
}

static const char *own_name(Certs *certs, Error *error) {
  const char *name = certs->request->name;
  size_t length = name != NULL ? strlen(name) : 0;
  if (name == NULL) name = file_stem(certs->folder, &length);
  if (length > 0 && length <= LONGEST_COMMON_NAME && text_is_utf8(name, length))
    return arena_copy_text(&certs->arena, name, length, error);
  error_set(error, HANSA_USAGE_ERROR, "a certificate's --name is up to %d bytes of UTF-8",
            LONGEST_COMMON_NAME);
  return NULL;
}

static int days(const Certs *certs, int usual) {
  return certs->request->days > 0 ? (int)certs->request->days : usual;
}

static bool make_authority(Certs *certs, Error *error) {
  if (holds(certs, TLS_AUTHORITY) || holds(certs, TLS_KEY)) {
    error_set(error, HANSA_DATA_ERROR, "'%s' already holds a key or an authority", certs->folder);
    return fail_hint(error, "give a new authority a new folder");
  }
  const char *name = own_name(certs, error), *key = name != NULL ? own_key(certs, error) : NULL;
  return key != NULL && save(certs, TLS_AUTHORITY,
                             arena_take(&certs->arena,
                                        certs->certifier->make_authority(
                                            key, name, days(certs, AUTHORITY_DAYS), error),
                                        error),
                             error);
}

static bool make_request(Certs *certs, Error *error) {
  const char *name = own_name(certs, error), *key = name != NULL ? own_key(certs, error) : NULL;
  return key != NULL &&
         save(certs, TLS_REQUEST,
              arena_take(&certs->arena, certs->certifier->make_request(key, name, error), error),
              error);
}

static bool sign(Certs *certs, Error *error) {
  const char *folder = certs->request->authority, *request, *authority, *key;
  if (folder == NULL) return fail(error, HANSA_USAGE_ERROR, "signing needs --authority DIR");
  return (request = credentials_read_file(certs->folder, TLS_REQUEST, &certs->arena, error)) !=
             NULL &&
         (authority = credentials_read_file(folder, TLS_AUTHORITY, &certs->arena, error)) != NULL &&
         (key = credentials_read_file(folder, TLS_KEY, &certs->arena, error)) != NULL &&
         save(certs, TLS_CERTIFICATE,
              arena_take(&certs->arena,
                         certs->certifier->sign_request(request, authority, key,
                                                        days(certs, CERTIFICATE_DAYS), error),
                         error),
              error) &&
         save(certs, TLS_AUTHORITY, authority, error);
}

/* What is in the file stays as it is, comments and all. */
static bool pin_all(Certs *certs, Names given, const char *name, Error *error) {
  if (given.count == 0) return true;
  Pins pins = {0};
  Text text = {0};
  const char *before =
      holds(certs, name) ? credentials_read_file(certs->folder, name, &certs->arena, error) : "";
  bool ok = before != NULL && pins_read(certs->folder, name, &pins, error);
  size_t known = pins.count;
  for (size_t i = 0; ok && i < given.count; i++)
    ok = pins_add(&pins, given.items[i], strlen(given.items[i]), error);
  if (ok)
    text_add(&text, "%s%s", before,
             before[0] != '\0' && before[strlen(before) - 1] != '\n' ? "\n" : "");
  for (size_t i = known; ok && i < pins.count; i++) text_add(&text, "%s\n", pins.items[i].text);
  memory_free(pins.items);
  return ok &&
         save(certs, name, arena_take(&certs->arena, text_finish(&text, error), error), error);
}

static bool pin(Certs *certs, Error *error) {
  if (certs->request->coordinators.count + certs->request->sites.count == 0)
    return fail(error, HANSA_USAGE_ERROR, "pinning needs --coordinator or --site");
  return pin_all(certs, certs->request->coordinators, TLS_COORDINATORS, error) &&
         pin_all(certs, certs->request->sites, TLS_SITES, error);
}

static bool show(Certs *certs, Error *error) {
  const char *name = holds(certs, TLS_KEY)           ? TLS_KEY
                     : holds(certs, TLS_CERTIFICATE) ? TLS_CERTIFICATE
                                                     : TLS_REQUEST;
  const char *pem = credentials_read_file(certs->folder, name, &certs->arena, error);
  Fingerprint fingerprint;
  if (pem == NULL || !certs->certifier->fingerprint(pem, &fingerprint, error)) return false;
  char json[100];
  snprintf(json, sizeof json, "{\"fingerprint\":\"%s\"}", fingerprint.text);
  job_emit(certs->job,
           &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = fingerprint.text, .json = json});
  return true;
}

static bool act(Certs *certs, const Flags *given, Error *error) {
  const char *action = certs->request->action;
  static const struct {
    const char *name, *actions;
  } flags[] = {{"name", "authority request"},
               {"authority", "sign"},
               {"days", "authority sign"},
               {"coordinator", "pin"},
               {"site", "pin"}};
  for (size_t i = 0; i < COUNT_OF(flags); i++)
    if (flags_use(given, flags[i].name) && strstr(flags[i].actions, action) == NULL)
      return fail(error, HANSA_USAGE_ERROR, "--%s has no effect on `certs %s`", flags[i].name,
                  action);
  if (strcmp(action, "pin") == 0) return pin(certs, error);
  if (strcmp(action, "sign") == 0) return sign(certs, error);
  if (strcmp(action, "authority") == 0) return make_authority(certs, error);
  return (strcmp(action, "show") == 0 || make_request(certs, error)) && show(certs, error);
}

static bool run_certs(Job *job, const Flags *flags, Error *error) {
  CertsRequest request = {0};
  flags_parse(flags, &request);

  const RemoteModule *module = module_remote(error);
  if (module == NULL) return false;
  Certs certs = {job, &request, request.folder, .certifier = module->certifier};
  bool ok = act(&certs, flags, error);
  arena_destroy(&certs.arena);
  return ok;
}

const Command certs_command = {{"certs", "Make, sign and pin the keys that --tls uses",
                                "hansa certs request tls --name clinic",
                                COMMON("name", "authority", "coordinator", "site")},
                               request_parts,
                               run_certs};
