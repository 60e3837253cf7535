/* `hansa hub` runs the one process of a consortium that listens, or shows or changes who is in it.
 */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "commands/command.h"
#include "data/cells/unicode.h"
#include "data/levels.h"
#include "hub/client.h"
#include "hub/roster_code.h"
#include "hub/server.h"
#include "render/terminal.h"
#include "service/modules.h"
#include "site/log.h"

typedef struct {
  const char *folder, *listen, *address;
  double certificate_days, max_message; /* each is 0 if it was not given */
  bool shows_status;
  Names removed;
} HubRequest;

static const Option hub_options_list[] = {
    {TEXT("folder", "DIR", NULL), REQUIRED, FIELD(HubRequest, folder), WRITES(A_HUB_FOLDER),
     ARGUMENT("where the hub keeps its key and its list of sites")},
    {TEXT("listen", "HOST:PORT", NULL), FIELD(HubRequest, listen),
     HELP("Serving", "where to listen; port 0 picks one, and keeps it (default: as it last did)")},
    {TEXT("address", "HOST:PORT", NULL), FIELD(HubRequest, address),
     HELP("Serving", "what invitations tell sites to dial (default: as last given, or else "
                     "--listen, with this machine's name for 0.0.0.0)")},
    {KIND(NUMBER, "certificate-days", "X", NULL), .least = 1e-5, .most = 3650,
     FIELD(HubRequest, certificate_days),
     HELP("Serving", "how long a site's certificate lasts; it is renewed when half of that has "
                     "passed (default: as last given, or else 365)")},
    {INTEGER("max-message", NULL, 1, MOST_MAX_MESSAGE), FIELD(HubRequest, max_message),
     HELP("Serving", "the largest call or answer, in MiB (default: as last given, or else 256)")},
    {FLAG("status"), FIELD(HubRequest, shows_status),
     HELP("Managing", "show the sites, and which are connected, in place of serving")},
    {TEXTS("remove", "NAME"), FIELD(HubRequest, removed),
     HELP("Managing", "remove a site, or withdraw its invitation, in place of serving")},
};
static const OptionGroup hub_options = {hub_options_list, COUNT_OF(hub_options_list)};

static const RequestPart request_parts[] = {{&hub_options, 0}, {0}};

enum { USUAL_CERTIFICATE_DAYS = 365, USUAL_MAX_MESSAGE = 256 };

/* ---- Managing ---- */

static bool remove_sites(Job *job, const HubRequest *request, Registry *registry, Error *error) {
  if (!registry_open(registry, request->folder, REGISTRY_CHANGE, error)) return false;
  int before = json_object_object_length(registry->sites);
  for (size_t i = 0; i < request->removed.count; i++)
    if (!registry_remove(registry, request->removed.items[i], error)) return false;
  if (!registry_save(registry, error)) return false;
  job_say(job, HANSA_EVENT_NOTE, "Removed %s.%s",
          list_names(request->removed.items, request->removed.count).text,
          json_object_object_length(registry->sites) < before
              ? " The roster has changed, and masked sums need every owner to have confirmed it."
              : "");
  return true;
}

static bool describe_site(const Registry *registry, const Wire__Members *live, json_object *site,
                          Text *text, Error *error) {
  const char *name = json_member_text(site, "name");
  const Wire__Member *member = NULL;
  for (size_t i = 0; live != NULL && i < live->n_sites; i++)
    if (strcmp(live->sites[i]->name, name) == 0) member = live->sites[i];
  bool is_connected = member != NULL && member->is_connected;
  time_t expiry =
      (time_t)json_member_number(json_object_object_get(registry->sites, name), "expires");
  draw_name(text, name);
  text_add(text, " %-14s certificate %s %.10s", is_connected ? "connected" : "NOT CONNECTED",
           expiry > time(NULL) ? "good until" : "EXPIRED on", clock_stamp(expiry).text);
  if (is_connected && strcmp(member->release, HANSA_VERSION) != 0) {
    text_add(text, ", with Hansa ");
    unicode_show(text, member->release, NAME_WIDTH);
  }
  return json_attach_flag(site, "connected", is_connected, error) &&
         json_attach_text(site, "certificate_expires", clock_stamp(expiry).text, error) &&
         (!is_connected || json_attach_text(site, "release", member->release, error));
}

static bool describe(const Registry *registry, const Wire__Members *live, json_object *result,
                     Text *text, Error *error) {
  json_object *sites = json_attach(result, "sites", registry_roster(registry, error), error),
              *invited = json_attach(result, "invited", registry_invited(registry, error), error);
  const char *address = json_member_text(registry->root, "address");
  RosterCode code = roster_code(sites);
  text_add(text, "The hub is %s. Sites dial %s.", live != NULL ? "running" : "NOT RUNNING",
           address);
  for (size_t i = 0; i < json_count(sites); i++)
    if (!describe_site(registry, live, json_item(sites, i), text, error)) return false;
  for (size_t i = 0; i < json_count(invited); i++) {
    draw_name(text, json_object_get_string(json_item(invited, i)));
    text_add(text, " invited");
  }
  return sites != NULL && invited != NULL &&
         json_attach_flag(result, "running", live != NULL, error) &&
         json_attach_text(result, "address", address, error) &&
         json_attach_text(result, "roster_code", code.text, error);
}

static bool show_status(Job *job, const HubRequest *request, Registry *registry, Error *error) {
  HubClient *client = registry_open(registry, request->folder, REGISTRY_READ, error)
                          ? hub_client_create(registry, false, error)
                          : NULL;
  if (client == NULL) return false;
  Wire__Members *live = hub_client_status(client, 0, error);
  if (error->status == HANSA_UNAVAILABLE) *error = (Error){0};
  json_object *result = json_object_new_object();
  Text text = {0};
  bool ok = error->status == HANSA_OK && describe(registry, live, result, &text, error) &&
            job_result(job, &text, result, error);
  memory_free(text.items);
  json_object_put(result);
  wire_free(live);
  hub_client_destroy(client);
  return ok;
}

/* ---- Serving ---- */

typedef struct {
  Job *job;
  const HubRequest *request;
  Registry *registry;
  Label listen;
  Hub *hub;
  Error *error;
} Hosting;

/* With that port, and with `any` in place of a host that stands for every address. */
static Label readdress(const char *address, const char *any, int port) {
  int length = (int)(strrchr(address, ':') - address);
  bool is_any = strncmp(address, "0.0.0.0:", 8) == 0 || strncmp(address, "[::]:", 5) == 0;
  Label result;
  if (is_any && any != NULL)
    snprintf(result.text, sizeof result.text, "%.200s:%d", any, port);
  else
    snprintf(result.text, sizeof result.text, "%.*s:%d", length, address, port);
  return result;
}

static int port_of(const char *address) {
  const char *colon = strrchr(address, ':');
  return colon != NULL ? (int)strtol(colon + 1, NULL, 10) : 0;
}

static bool note_addresses(const Hosting *hosting, json_object *root, int port, Error *error) {
  const HubRequest *request = hosting->request;
  const char *listen = hosting->listen.text;
  char host[HOST_NAME_MAX + 1] = "localhost";
  gethostname(host, sizeof host - 1);
  if (request->address != NULL && !json_attach_text(root, "given_address", request->address, error))
    return false;
  const char *given = json_member_text(root, "given_address");
  return json_attach_text(root, "listen", readdress(listen, NULL, port).text, error) &&
         json_attach_text(root, "local_address", readdress(listen, "localhost", port).text,
                          error) &&
         json_attach_text(root, "address",
                          given[0] != '\0' ? given : readdress(listen, host, port).text, error);
}

static double keep_setting(json_object *root, const char *key, double given, double usual,
                           Error *error) {
  double last = json_member_number(root, key), value = given > 0 ? given : last > 0 ? last : usual;
  json_attach_number(root, key, value, error);
  return value;
}

static void say(void *job, const char *sentence) { site_log(job, "%s", sentence); }

/* The registry has been locked since before the port was known, so no invitation lacks that. */
static bool begin(Hosting *hosting, int port) {
  Error *error = hosting->error;
  Registry *registry = hosting->registry;
  if (!note_addresses(hosting, registry->root, port, error) || !registry_save(registry, error) ||
      (hosting->hub = hub_create(hosting->request->folder, say, hosting->job, error)) == NULL)
    return false;
  registry_unlock(registry);
  serve_announce(hosting->job, hosting->listen.text, port);
  job_say(hosting->job, HANSA_EVENT_NOTE,
          "Invitations tell sites to dial %s. --address changes that.",
          json_member_text(registry->root, "address"));
  return true;
}

static bool tick(void *state, int port) {
  Hosting *hosting = state;
  if (hosting->hub == NULL && !begin(hosting, port)) return false;
  hub_tick(hosting->hub);
  return !hosting->job->cancelled && !*hosting->job->interrupted;
}

static void *admit(void *state, const Arrival *arrival, Reply *refusal) {
  return hub_admit(((Hosting *)state)->hub, arrival, refusal);
}

static void handle(void *state, Incoming *incoming, Reply *reply) {
  hub_handle(((Hosting *)state)->hub, incoming, reply);
}

static void leave(void *state, void *ticket) { hub_leave(((Hosting *)state)->hub, ticket); }

/* Sites have the port in their invitations, so a hub that picked one keeps it. */
static bool choose_listen(Hosting *hosting, Error *error) {
  const char *given = hosting->request->listen,
             *last = json_member_text(hosting->registry->root, "listen"),
             *chosen = given != NULL ? given : last;
  if (!address_check(chosen, true, error)) return false;
  hosting->listen = readdress(chosen, NULL, port_of(chosen) > 0 ? port_of(chosen) : port_of(last));
  return true;
}

/* A second one would tell invitations and analysts of another address. */
static int claim_folder(const char *folder, Error *error) {
  Path path = file_path(folder, "hub.running");
  int file = open(path.text, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return file_error("open", path.text, error), -1;
  if (flock(file, LOCK_EX | LOCK_NB) == 0) return file;
  close(file);
  error_set(error, HANSA_DATA_ERROR, "the hub of '%s' is already running", folder);
  error_set_hint(error, "`hansa hub %s --status` shows its sites", folder);
  return -1;
}

static bool host(Job *job, const HubRequest *request, Registry *registry, Error *error) {
  if (request->listen == NULL && access(file_path(request->folder, REGISTRY_FILE).text, F_OK) != 0)
    return fail(error, HANSA_USAGE_ERROR, "a new hub needs --listen HOST:PORT");
  Hosting hosting = {job, request, registry, .error = error};
  const RemoteModule *module = module_remote(error);
  int claim = module != NULL &&
                      (request->listen == NULL || address_check(request->listen, true, error)) &&
                      (request->address == NULL || address_check(request->address, true, error)) &&
                      registry_open(registry, request->folder, REGISTRY_CREATE, error) &&
                      choose_listen(&hosting, error)
                  ? claim_folder(request->folder, error)
                  : -1;
  if (claim < 0) return false;
  process_allow_many_files();
  keep_setting(registry->root, "certificate_days", request->certificate_days,
               USUAL_CERTIFICATE_DAYS, error);
  double mebibytes =
      keep_setting(registry->root, "max_message", request->max_message, USUAL_MAX_MESSAGE, error);
  Listener listener = {hosting.listen.text,
                       &registry->tls,
                       (size_t)fmin(mebibytes, MOST_MAX_MESSAGE) << 20,
                       handle,
                       tick,
                       &hosting,
                       admit,
                       leave};
  bool ok =
      error->status == HANSA_OK && module->serve(&listener, error) && error->status == HANSA_OK;
  hub_destroy(hosting.hub);
  close(claim);
  return ok;
}

static bool run_hub(Job *job, const Flags *flags, Error *error) {
  static const char *const serving[] = {"listen", "address", "certificate-days", "max-message"};
  HubRequest request = {0};
  flags_parse(flags, &request);
  for (size_t i = 0; i < COUNT_OF(serving); i++)
    if (!flags_check_apart(flags, serving[i], "status", error) ||
        !flags_check_apart(flags, serving[i], "remove", error))
      return false;
  Registry registry = {0};
  bool ok = flags_check_apart(flags, "status", "remove", error) &&
            (request.shows_status        ? show_status
             : request.removed.count > 0 ? remove_sites
                                         : host)(job, &request, &registry, error);
  registry_close(&registry);
  return ok;
}

const Command hub_command = {{"hub", "Be where sites dial in, or show or remove its sites",
                              "hansa hub hub --listen 0.0.0.0:10443",
                              COMMON("listen", "address", "status", "remove")},
                             request_parts,
                             run_hub};
