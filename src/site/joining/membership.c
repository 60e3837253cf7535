#include "site/joining/membership.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "hub/protocol.h"
#include "hub/roster_code.h"
#include "service/modules.h"
#include "site/joining/proxy.h"

#define MEMBERSHIP_FILE "membership.json"
#define CONNECTION_FILE "connection.json"

enum { FORMAT_VERSION = 1 };

Path membership_path(const char *state, const char *name) {
  return file_path(file_path(state, "hub").text, name);
}

bool membership_exists(const char *state) {
  return access(membership_path(state, MEMBERSHIP_FILE).text, F_OK) == 0;
}

/* An invitation and a membership have these members in common. It lives in the arena. */
static json_object *read_terms(Membership *membership, const char *path, Fingerprint *hub,
                               Error *error) {
  json_object *terms = json_read_versioned(path, FORMAT_VERSION, error);
  if (terms == NULL || !arena_adopt(&membership->arena, json_release, terms, error)) return NULL;
  Error cause = {0};
  if (member_name_check(json_member_text(terms, "site"), &cause) &&
      address_check(json_member_text(terms, "hub"), true, &cause) &&
      membership->certifier->fingerprint(json_member_text(terms, "authority"), hub, &cause))
    return terms;
  error_set(error, HANSA_DATA_ERROR, "'%s' is damaged, or is not an invitation: %.500s", path,
            cause.message);
  text_hide_controls(error->message);
  return NULL;
}

static bool check_same_site(const Membership *membership, const json_object *saved,
                            const json_object *invitation, bool is_same_hub, Error *error) {
  const char *name = json_member_text(saved, "site");
  if (is_same_hub && strcmp(name, json_member_text(invitation, "site")) == 0) return true;
  if (is_same_hub)
    error_set(error, HANSA_DATA_ERROR,
              "'%s' is the state of the site '%s', and the invitation is for '%s'",
              membership->state, name, json_member_text(invitation, "site"));
  else
    error_set(error, HANSA_DATA_ERROR,
              "'%s' is the state of a site of another hub than the invitation's, the one at %s",
              membership->state, json_member_text(saved, "hub"));
  return fail_hint(error,
                   "give a new site a --state of its own; to move this one, with its log and its "
                   "budget, first remove the folder '%s/hub'",
                   membership->state);
}

static bool read_invitation(Membership *membership, const char *path, json_object **terms,
                            Error *error) {
  Fingerprint hub;
  json_object *invitation = read_terms(membership, path, &hub, error);
  const char *token = json_member_text(invitation, "token");
  if (invitation != NULL &&
      (strlen(token) != TOKEN_LENGTH || strspn(token, "0123456789abcdef") != TOKEN_LENGTH))
    error_set(error, HANSA_DATA_ERROR, "'%s' is damaged, or is not an invitation: it has no token",
              path);
  if (error->status != HANSA_OK)
    return fail_hint(error, "give --join a file that `hansa invite` wrote, just as it was sent");
  if (*terms != NULL && !check_same_site(membership, *terms, invitation,
                                         strcmp(hub.text, membership->hub.items->text) == 0, error))
    return false;
  membership->invitation = digest_bytes(token, TOKEN_LENGTH);
  if (strcmp(json_member_text(*terms, "invitation"), membership->invitation.text) == 0) return true;
  *terms = invitation;
  *membership->hub.items = hub;
  membership->tls.token = token;
  return true;
}

static bool lock(Membership *membership, Error *error) {
  Path folder = file_path(membership->state, "hub");
  if (!file_make_private_folders(membership->state, error) ||
      !file_make_private_folders(folder.text, error))
    return false;
  if ((membership->lock = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
    return fail_file("open", folder.text, error);
  if (flock(membership->lock, LOCK_EX | LOCK_NB) == 0) return true;
  error_set(error, HANSA_DATA_ERROR, "a site is already running with the state '%s'",
            membership->state);
  return fail_hint(error, "stop that one first, or give another site a --state of its own");
}

static bool check_certificate(const Membership *membership, const char *certificate, time_t *expiry,
                              Error *error) {
  Fingerprint certified;
  const Certifier *certifier = membership->certifier;
  if (certifier->check(certificate, membership->tls.authority, "this site's certificate", expiry,
                       error) &&
      certifier->fingerprint(certificate, &certified, error) &&
      (strcmp(certified.text, membership->key.text) == 0 ||
       fail(error, HANSA_DATA_ERROR, "this site's certificate is for another key than its own")))
    return true;
  return fail_hint(error, "check this machine's clock, or ask whoever runs the hub for a new "
                          "invitation, and give it to --join with the same --state");
}

static bool take_terms(Membership *membership, const json_object *terms, Error *error) {
  Tls *tls = &membership->tls;
  membership->name = json_member_text(terms, "site");
  membership->address = json_member_text(terms, "hub");
  tls->authority = json_member_text(terms, "authority");
  tls->accepted = &membership->hub;
  tls->dials_out = true;
  if (!proxy_find(membership->address, &membership->arena, tls, error) ||
      (tls->key =
           credentials_own_key(membership->certifier, file_path(membership->state, "hub").text,
                               &membership->arena, error)) == NULL ||
      !membership->certifier->fingerprint(tls->key, &membership->key, error))
    return false;
  if (tls->token != NULL) return true;
  tls->certificate = json_member_text(terms, "certificate");
  snprintf(membership->invitation.text, sizeof(Digest), "%s",
           json_member_text(terms, "invitation"));
  return check_certificate(membership, tls->certificate, &(time_t){0}, error);
}

bool membership_open(Membership *membership, const char *state, const char *invitation,
                     Error *error) {
  const RemoteModule *module = module_remote(error);
  if (module == NULL) return false;
  *membership = (Membership){state, .certifier = module->certifier};
  membership->hub = (Pins){arena_allocate(&membership->arena, 1, sizeof(Fingerprint), error), 1, 1};
  json_object *terms = NULL;
  return membership->hub.items != NULL &&
         (!membership_exists(state) ||
          (terms = read_terms(membership, membership_path(state, MEMBERSHIP_FILE).text,
                              membership->hub.items, error)) != NULL) &&
         (invitation == NULL || read_invitation(membership, invitation, &terms, error)) &&
         lock(membership, error) && take_terms(membership, terms, error) &&
         membership_note_connection(membership, "it has not yet reached the hub", error);
}

void membership_close(Membership *membership) {
  if (membership->lock > 0) close(membership->lock);
  if (membership->tls.key != NULL)
    sodium_memzero((char *)membership->tls.key, strlen(membership->tls.key));
  arena_destroy(&membership->arena);
}

bool membership_take_certificate(Membership *membership, const char *certificate, Error *error) {
  time_t expiry;
  json_object *saved = json_new_versioned(FORMAT_VERSION, error);
  const char *kept = NULL;
  bool ok = saved != NULL && check_certificate(membership, certificate, &expiry, error) &&
            (kept = arena_copy_text(&membership->arena, certificate, strlen(certificate), error)) !=
                NULL &&
            json_attach_text(saved, "site", membership->name, error) &&
            json_attach_text(saved, "hub", membership->address, error) &&
            json_attach_text(saved, "invitation", membership->invitation.text, error) &&
            json_attach_text(saved, "expires", clock_stamp(expiry).text, error) &&
            json_attach_text(saved, "certificate", certificate, error) &&
            json_attach_text(saved, "authority", membership->tls.authority, error) &&
            json_write_file(membership_path(membership->state, MEMBERSHIP_FILE).text, saved, error);
  json_object_put(saved);
  if (ok) membership->tls.certificate = kept, membership->tls.token = NULL;
  return ok;
}

bool membership_note_connection(const Membership *membership, const char *problem, Error *error) {
  json_object *saved = json_new_versioned(FORMAT_VERSION, error);
  bool ok = saved != NULL && json_attach_text(saved, "hub", membership->address, error) &&
            (problem == NULL || json_attach_text(saved, "problem", problem, error)) &&
            json_write_file(membership_path(membership->state, CONNECTION_FILE).text, saved, error);
  json_object_put(saved);
  return ok;
}

bool membership_attach_status(const char *state, json_object *status, Error *error) {
  Path path = membership_path(state, CONNECTION_FILE);
  if (access(path.text, F_OK) != 0) return json_attach_flag(status, "connected", false, error);
  json_object *connection = json_read_versioned(path.text, FORMAT_VERSION, error),
              *saved = connection != NULL && membership_exists(state)
                           ? json_read_versioned(membership_path(state, MEMBERSHIP_FILE).text,
                                                 FORMAT_VERSION, error)
                           : NULL;
  const char *problem = json_member_text(connection, "problem");
  bool runs = json_member_flag(status, "running"),
       ok = error->status == HANSA_OK &&
            json_attach_flag(status, "connected", runs && problem[0] == '\0', error) &&
            json_attach_text(status, "hub", json_member_text(connection, "hub"), error) &&
            (problem[0] == '\0' || json_attach_text(status, "problem", problem, error)) &&
            (saved == NULL || json_attach_text(status, "certificate_expires",
                                               json_member_text(saved, "expires"), error));
  json_object_put(connection);
  json_object_put(saved);
  return ok;
}
