#include "hub/registry.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/secret.h"
#include "data/cells/unicode.h"
#include "hub/protocol.h"
#include "hub/roster_code.h"
#include "service/methods.h"
#include "service/modules.h"

enum { FORMAT_VERSION = 1, DAY_SECONDS = 24 * 3600 };
/* Sites pin the hub's key, so a new certificate for it would add nothing. */
enum { HUB_DAYS = 36500 };

/* ---- The folder ---- */

static bool lock(Registry *registry, Error *error) {
  registry->lock = open(registry->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return (registry->lock >= 0 && flock(registry->lock, LOCK_EX) == 0) ||
         fail_file("lock", registry->folder, error);
}

/* Its mode is about to change, and its key would be taken for the hub's. */
static bool check_unused(const char *folder, Error *error) {
  DIR *listing = opendir(folder);
  bool is_empty = true;
  for (const struct dirent *entry; listing != NULL && (entry = readdir(listing)) != NULL;)
    is_empty &= entry->d_name[0] == '.' || strncmp(entry->d_name, "hub.", 4) == 0;
  if (listing != NULL) closedir(listing);
  if (is_empty) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has other files in it, and is not a hub's folder",
            folder);
  return fail_hint(error, "give a new hub a folder of its own");
}

static bool make_keys(Registry *registry, Error *error) {
  const Certifier *certifier = registry->certifier;
  Arena *arena = &registry->arena;
  const char *key = arena_take(arena, certifier->make_key(error), error), *authority, *request,
             *own;
  json_object *root = registry->root = json_new_versioned(FORMAT_VERSION, error);
  return key != NULL &&
         (authority =
              arena_take(arena, certifier->make_authority(key, "hub authority", HUB_DAYS, error),
                         error)) != NULL &&
         (request = arena_take(arena, certifier->make_request(key, "hub", error), error)) != NULL &&
         (own = arena_take(arena,
                           certifier->sign_request(request, authority, key, HUB_DAYS - 1, error),
                           error)) != NULL &&
         json_attach_text(root, "key", key, error) &&
         json_attach_text(root, "authority", authority, error) &&
         json_attach_text(root, "certificate", own, error) &&
         json_attach(root, "sites", json_object_new_object(), error) != NULL &&
         json_attach(root, "invitations", json_object_new_object(), error) != NULL &&
         json_attach(root, "removed", json_object_new_object(), error) != NULL;
}

static bool take_root(Registry *registry, const char *path, Error *error) {
  json_object *root = registry->root;
  json_object **parts[] = {&registry->sites, &registry->invitations, &registry->removed};
  static const char *const names[] = {"sites", "invitations", "removed"};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (!json_object_is_type(*parts[i] = json_object_object_get(root, names[i]), json_type_object))
      return fail(error, HANSA_DATA_ERROR, "'%s' is damaged: it has no \"%s\"", path, names[i]);
  Fingerprint *own = arena_allocate(&registry->arena, 1, sizeof *own, error);
  registry->own = (Pins){own, 1, 1};
  registry->tls = (Tls){json_member_text(root, "authority"), json_member_text(root, "certificate"),
                        json_member_text(root, "key"), .accepted = &registry->own};
  return own != NULL && (registry->certifier->fingerprint(registry->tls.key, own, error) ||
                         fail_note(error, "in '%s'", path));
}

bool registry_open(Registry *registry, const char *folder, RegistryUse use, Error *error) {
  const RemoteModule *module = module_remote(error);
  if (module == NULL) return false;
  *registry = (Registry){folder, .certifier = module->certifier};
  Path path = file_path(folder, REGISTRY_FILE);
  /* A hub that is just starting holds the lock until it has saved its address. */
  if (use == REGISTRY_CHANGE && access(folder, R_OK) == 0 && !lock(registry, error)) return false;
  if (access(path.text, F_OK) != 0 && use != REGISTRY_CREATE) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is not the folder of a hub that you can read", folder);
    return fail_hint(error,
                     "`hansa hub DIR --listen HOST:PORT` makes one; run this on its machine, "
                     "as the same user");
  }
  if ((access(path.text, F_OK) != 0 &&
       !(check_unused(folder, error) && file_make_private_folders(folder, error))) ||
      (use == REGISTRY_CREATE && !lock(registry, error)))
    return false;
  return (access(path.text, F_OK) == 0
              ? (registry->root = json_read_versioned(path.text, FORMAT_VERSION, error)) != NULL
              : make_keys(registry, error)) &&
         take_root(registry, path.text, error);
}

bool registry_save(Registry *registry, Error *error) {
  return json_write_secret(file_path(registry->folder, REGISTRY_FILE).text, registry->root, error);
}

void registry_unlock(Registry *registry) {
  if (registry->lock > 0) close(registry->lock);
  registry->lock = 0;
}

void registry_close(Registry *registry) {
  registry_unlock(registry);
  json_object_put(registry->root);
  arena_destroy(&registry->arena);
  *registry = (Registry){0};
}

/* ---- Lists ---- */

static int by_name(const void *first, const void *second) {
  return strcmp(json_member_text(*(json_object *const *)first, "name"),
                json_member_text(*(json_object *const *)second, "name"));
}

json_object *registry_roster(const Registry *registry, Error *error) {
  json_object *all = json_object_new_array();
  bool ok = all != NULL || fail(error, HANSA_NO_MEMORY, "out of memory");
  for (struct lh_entry *each = json_first_member(registry->sites); ok && each != NULL;
       each = each->next) {
    json_object *site = json_attach(all, NULL, json_object_new_object(), error);
    ok = json_attach_text(site, "name", each->k, error) &&
         json_attach_text(site, "key", json_member_text(each->v, "key"), error);
  }
  if (!ok) return json_object_put(all), NULL;
  json_object_array_sort(all, by_name);
  return all;
}

static bool has_expired(const json_object *dated) {
  return !(json_member_number(dated, "expires") > (double)time(NULL));
}

static bool is_used(const json_object *invitation) {
  return json_member_text(invitation, "used_by")[0] != '\0';
}

json_object *registry_invited(const Registry *registry, Error *error) {
  json_object *all = json_object_new_array();
  bool ok = all != NULL || fail(error, HANSA_NO_MEMORY, "out of memory");
  for (struct lh_entry *each = json_first_member(registry->invitations); ok && each != NULL;
       each = each->next) {
    const char *name = json_member_text(each->v, "site");
    if (!is_used(each->v) && !has_expired(each->v) &&
        !json_object_object_get_ex(registry->sites, name, NULL))
      ok = json_attach_text(all, NULL, name, error);
  }
  return ok ? all : (json_object_put(all), NULL);
}

/* ---- Invitations ---- */

/* Gives whether there was one. */
static bool void_invitations(Registry *registry, const char *name) {
  bool is_found = false;
  for (struct lh_entry *each = json_first_member(registry->invitations), *next; each != NULL;
       each = next) {
    next = each->next;
    if (is_used(each->v) || strcmp(json_member_text(each->v, "site"), name) != 0) continue;
    json_object_object_del(registry->invitations, each->k);
    is_found = true;
  }
  return is_found;
}

static bool check_distinct(const Registry *registry, const char *name, Error *error) {
  size_t count = (size_t)json_object_object_length(registry->sites);
  for (struct lh_entry *each = json_first_member(registry->invitations); each != NULL;
       each = each->next) {
    const char *other = json_member_text(each->v, "site");
    bool is_site = json_object_object_get_ex(registry->sites, other, NULL),
         is_open = !is_used(each->v) && !has_expired(each->v);
    count += is_open && !is_site;
    if ((is_site || is_open) && strcmp(other, name) != 0 &&
        unicode_differ_at_most_in_case(other, name))
      return fail(error, HANSA_USAGE_ERROR, "'%s' and '%s' differ only in case", name, other);
  }
  return count < MAX_PARTIES || json_object_object_get_ex(registry->sites, name, NULL) ||
         fail(error, HANSA_LIMIT_ERROR, "a hub has at most %d sites", MAX_PARTIES);
}

static bool attach_time(json_object *object, const char *key, time_t when, Error *error) {
  return json_attach(object, key, json_object_new_int64(when), error) != NULL;
}

json_object *registry_invite(Registry *registry, const char *name, double days, Error *error) {
  void_invitations(registry, name);
  if (!member_name_check(name, error) || !check_distinct(registry, name, error)) return NULL;
  char token[TOKEN_LENGTH + 1];
  secret_write_hex(token, TOKEN_LENGTH);
  time_t expiry = time(NULL) + (time_t)(days * DAY_SECONDS);
  json_object *kept = json_attach(registry->invitations, digest_bytes(token, strlen(token)).text,
                                  json_object_new_object(), error),
              *invitation = json_new_versioned(FORMAT_VERSION, error);
  if (json_attach_text(kept, "site", name, error) && attach_time(kept, "expires", expiry, error) &&
      json_attach_text(invitation, "site", name, error) &&
      json_attach_text(invitation, "hub", json_member_text(registry->root, "address"), error) &&
      json_attach_text(invitation, "expires", clock_stamp(expiry).text, error) &&
      json_attach_text(invitation, "token", token, error) &&
      json_attach_text(invitation, "authority", registry->tls.authority, error))
    return invitation;
  json_object_put(invitation);
  return NULL;
}

static void *ask_for_another(Error *error) {
  error_set_hint(error, "ask whoever runs the hub for a new one, from `hansa invite`");
  return NULL;
}

json_object *registry_find_invitation(const Registry *registry, const char *token, Error *error) {
  json_object *invitation =
      json_object_object_get(registry->invitations, digest_bytes(token, strlen(token)).text);
  if (invitation != NULL && (is_used(invitation) || !has_expired(invitation))) return invitation;
  if (invitation == NULL)
    error_set_code(error, CODE_DENIED,
                   "this hub has no such invitation: it has been replaced, withdrawn or changed");
  else
    error_set_code(error, CODE_DENIED, "the invitation expired at %s",
                   clock_stamp((time_t)json_member_number(invitation, "expires")).text);
  return ask_for_another(error);
}

/* ---- Sites ---- */

static const char *certify(Registry *registry, json_object *site, Error *error) {
  const Tls *tls = &registry->tls;
  char *certificate = registry->certifier->sign_request(
      json_member_text(site, "request"), tls->authority, tls->key,
      json_member_number(registry->root, "certificate_days"), error);
  time_t expiry;
  bool ok = certificate != NULL &&
            registry->certifier->check(certificate, tls->authority, "a new certificate", &expiry,
                                       error) &&
            json_attach_text(site, "certificate", certificate, error) &&
            attach_time(site, "issued", time(NULL), error) &&
            attach_time(site, "expires", expiry, error);
  memory_free(certificate);
  return ok ? json_member_text(site, "certificate") : NULL;
}

/* Its certificates are remembered, so that their holder can be told why they no longer work. */
static bool forget_site(Registry *registry, const char *name, Error *error) {
  static const char *const kinds[] = {"certificate", "previous"};
  json_object *site = json_object_object_get(registry->sites, name);
  for (size_t i = 0; i < COUNT_OF(kinds); i++) {
    const char *certificate = json_member_text(site, kinds[i]);
    if (certificate[0] != '\0' &&
        !json_attach_text(registry->removed, digest_bytes(certificate, strlen(certificate)).text,
                          name, error))
      return false;
  }
  json_object_object_del(registry->sites, name);
  return true;
}

static bool check_key_is_free(const Registry *registry, const char *name, const Fingerprint *key,
                              Error *error) {
  for (struct lh_entry *each = json_first_member(registry->sites); each != NULL; each = each->next)
    if (strcmp(json_member_text(each->v, "key"), key->text) == 0 && strcmp(each->k, name) != 0) {
      error_set_code(error, CODE_DENIED, "this key is already that of another site");
      return fail_hint(error, "give each site a --state folder of its own");
    }
  return true;
}

const char *registry_enrol(Registry *registry, const char *token, const char *request,
                           Error *error) {
  json_object *invitation = registry_find_invitation(registry, token, error);
  Fingerprint key;
  if (invitation == NULL || !registry->certifier->fingerprint(request, &key, error)) return NULL;
  const char *name = json_member_text(invitation, "site");
  json_object *site = json_object_object_get(registry->sites, name);
  if (is_used(invitation)) {
    if (strcmp(json_member_text(invitation, "used_by"), key.text) == 0 &&
        strcmp(json_member_text(site, "key"), key.text) == 0 && !has_expired(site))
      return json_member_text(site, "certificate");
    error_set_code(error, CODE_DENIED, "the invitation has already been used");
    error_set_hint(error,
                   "start the site with the --state that used it; if you did not use it, tell "
                   "whoever runs the hub at once, and ask for a new one");
    return NULL;
  }
  if (!check_key_is_free(registry, name, &key, error) || !forget_site(registry, name, error))
    return NULL;
  site = json_attach(registry->sites, name, json_object_new_object(), error);
  return json_attach_text(invitation, "used_by", key.text, error) &&
                 json_attach_text(site, "key", key.text, error) &&
                 json_attach_text(site, "request", request, error)
             ? certify(registry, site, error)
             : NULL;
}

const char *registry_renew(Registry *registry, const char *name, const char *shown, Error *error) {
  json_object *site = json_object_object_get(registry->sites, name);
  /* Another call may have renewed it, or the site may have gone. */
  if (strcmp(json_member_text(site, "certificate"), shown) != 0)
    return json_member_text(site, "certificate");
  return json_attach_text(site, "previous", shown, error) &&
                 attach_time(site, "previous_expires", (time_t)json_member_number(site, "expires"),
                             error)
             ? certify(registry, site, error)
             : NULL;
}

bool registry_remove(Registry *registry, const char *name, Error *error) {
  if (void_invitations(registry, name) | json_object_object_get_ex(registry->sites, name, NULL))
    return forget_site(registry, name, error);
  error_set(error, HANSA_DATA_ERROR, "the hub has no site '%.100s'", name);
  return fail_hint(error, "`hansa hub %s --status` lists them", registry->folder);
}
