#include "site/joining/peers.h"

#include <unistd.h>

#include "site/log.h"

#define ROSTER_FILE "roster.json"
#define CONFIRMED_FILE "confirmed.json"

enum { FORMAT_VERSION = 1, LISTED_SITES = 20 };

typedef struct Confirmed {
  Credentials credentials;
  RosterCode code;
} Confirmed;

void peers_destroy(Peers *peers) {
  for (size_t i = 0; i < peers->used.count; i++) {
    /* The key is the membership's to wipe. */
    peers->used.items[i]->credentials.tls.key = NULL;
    credentials_destroy(&peers->used.items[i]->credentials);
    memory_free(peers->used.items[i]);
  }
  memory_free((void *)peers->used.items);
  json_object_put(peers->sites);
}

Digest peers_tag(Peers *peers) {
  pthread_mutex_lock(&peers->lock);
  Digest tag = peers->tag;
  pthread_mutex_unlock(&peers->lock);
  return tag;
}

/* It is empty if none has been confirmed. */
static RosterCode read_confirmed(const char *state) {
  RosterCode code;
  json_object *saved =
      json_read_versioned(membership_path(state, CONFIRMED_FILE).text, FORMAT_VERSION, &(Error){0});
  snprintf(code.text, sizeof code.text, "%s", json_member_text(saved, "roster_code"));
  json_object_put(saved);
  return code;
}

/* ---- What the hub says ---- */

/* Equal codes must mean that each owner's own key stands under that owner's name, and once. */
static bool makes_sense(const Membership *own, const Wire__Members *members) {
  Pins keys = {0};
  bool ok = members->n_sites <= MAX_PARTIES, has_own = false;
  for (size_t i = 0; ok && i < members->n_sites; i++) {
    const Wire__Member *site = members->sites[i];
    ok = member_name_check(site->name, &(Error){0}) &&
         (i == 0 || strcmp(members->sites[i - 1]->name, site->name) < 0) &&
         pins_add(&keys, site->key, strlen(site->key), &(Error){0}) && keys.count == i + 1 &&
         strcmp(keys.items[i].text, site->key) == 0;
    has_own |= strcmp(site->name, own->name) == 0 && strcmp(site->key, own->key.text) == 0;
  }
  memory_free(keys.items);
  return ok && has_own;
}

static json_object *list_sites(const Wire__Members *members, json_object *saved, Error *error) {
  json_object *sites = json_attach(saved, "roster", json_object_new_array(), error);
  for (size_t i = 0; i < members->n_sites; i++) {
    json_object *site = json_attach(sites, NULL, json_object_new_object(), error);
    if (!json_attach_text(site, "name", members->sites[i]->name, error) ||
        !json_attach_text(site, "key", members->sites[i]->key, error))
      return NULL;
  }
  return sites;
}

static void announce(const Peers *peers, size_t invited) {
  const char *state = peers->membership->state;
  size_t count = json_count(peers->sites);
  Text text = {0};
  text_add(&text, "the roster has %zu site%s", count, count == 1 ? "" : "s");
  for (size_t i = 0; count <= LISTED_SITES && i < count; i++)
    text_add(&text, "%s'%s'", i == 0 ? ": " : ", ",
             json_member_text(json_item(peers->sites, i), "name"));
  if (invited > 0)
    text_add(&text, ", and %zu more %s invited", invited, invited == 1 ? "is" : "are");
  text_add(&text, "\n  Its code is %s.", peers->code.text);
  if (strcmp(read_confirmed(state).text, peers->code.text) == 0) {
    text_add(&text, " You have confirmed it.");
  } else {
    text_add(&text, " Once all have joined, have the other owners tell you theirs,\n  by a "
                    "channel that is not the hub's, and run `hansa site confirm CODE --state ");
    text_add_shell_word(&text, state);
    text_add(&text, "`.");
  }
  site_log(peers->serve, "%s", text.items != NULL ? text.items : "");
  memory_free(text.items);
}

static bool replace(Peers *peers, const Wire__Members *members, Error *error) {
  Path path = membership_path(peers->membership->state, ROSTER_FILE);
  json_object_put(peers->sites);
  peers->sites = NULL;
  if (!makes_sense(peers->membership, members)) {
    site_log(peers->serve, "the hub gave a roster that lacks this site's key, or is malformed; "
                           "there will be no masked sum until it gives another");
    unlink(path.text);
    return true;
  }
  json_object *saved = json_new_versioned(FORMAT_VERSION, error),
              *sites = list_sites(members, saved, error);
  bool ok =
      sites != NULL &&
      json_attach(saved, "invited", json_object_new_uint64(members->invited), error) != NULL &&
      json_write_file(path.text, saved, error);
  if (ok) {
    peers->sites = json_object_get(sites);
    peers->code = roster_code(sites);
    announce(peers, members->invited);
  }
  json_object_put(saved);
  return ok;
}

bool peers_take(Peers *peers, const Wire__Members *members, const char *certificate, Error *error) {
  Digest tag = {0};
  snprintf(tag.text, sizeof tag.text, "%s", members->tag);
  pthread_mutex_lock(&peers->lock);
  peers->certificate = certificate;
  bool ok = strcmp(peers->tag.text, tag.text) == 0 || replace(peers, members, error);
  if (ok) peers->tag = tag;
  pthread_mutex_unlock(&peers->lock);
  return ok;
}

/* ---- Secure sums ---- */

static Roster *use_roster(Peers *peers, const Roster *demands, Error *error) {
  for (size_t i = 0; i < peers->used.count; i++)
    if (strcmp(peers->used.items[i]->code.text, peers->code.text) == 0)
      return &peers->used.items[i]->credentials.roster;
  Confirmed *confirmed = memory_allocate(1, sizeof *confirmed, error);
  if (confirmed == NULL || !list_push(&peers->used, confirmed, error))
    return memory_free(confirmed), NULL;
  Credentials *credentials = &confirmed->credentials;
  credentials->certifier = peers->membership->certifier;
  credentials->tls = (Tls){.certificate = peers->certificate, .key = peers->membership->tls.key};
  for (size_t i = 0; i < json_count(peers->sites); i++) {
    const char *key = json_member_text(json_item(peers->sites, i), "key");
    if (!pins_add(&credentials->sites, key, strlen(key), error)) return NULL;
  }
  if (!credentials_start_roster(credentials, error)) return NULL;
  credentials->roster.least = demands->least;
  credentials->roster.is_whole = demands->is_whole;
  confirmed->code = peers->code;
  return &credentials->roster;
}

Roster *peers_find(Peers *peers, const Roster *demands, Error *error) {
  RosterCode confirmed = read_confirmed(peers->membership->state);
  pthread_mutex_lock(&peers->lock);
  bool is_confirmed = peers->sites != NULL && strcmp(confirmed.text, peers->code.text) == 0;
  Roster *roster = is_confirmed ? use_roster(peers, demands, error) : NULL;
  pthread_mutex_unlock(&peers->lock);
  if (is_confirmed) return roster;
  error_set_code(error, CODE_DENIED, "%s, so it gives no masked sum",
                 confirmed.text[0] == '\0'
                     ? "this site's owner has not confirmed the roster"
                     : "the roster has changed since this site's owner confirmed it");
  error_set_hint(error,
                 "have the owners compare the codes that `hansa site status` shows, and each "
                 "run `hansa site confirm CODE`");
  return NULL;
}

/* ---- The owner ---- */

bool peers_attach_status(const char *state, json_object *status, Error *error) {
  Path path = membership_path(state, ROSTER_FILE);
  if (access(path.text, F_OK) != 0) return true;
  json_object *saved = json_read_versioned(path.text, FORMAT_VERSION, error),
              *sites = json_object_object_get(saved, "roster");
  RosterCode code = roster_code(sites);
  bool ok = saved != NULL && json_attach(status, "roster", json_object_get(sites), error) != NULL &&
            json_attach_text(status, "roster_code", code.text, error) &&
            json_attach_number(status, "invited", json_member_number(saved, "invited"), error) &&
            json_attach_flag(status, "confirmed",
                             strcmp(read_confirmed(state).text, code.text) == 0, error);
  json_object_put(saved);
  return ok;
}

bool peers_check_code(const json_object *status, const char *typed, Error *error) {
  json_object *sites = json_object_object_get(status, "roster");
  RosterCode code = roster_code(sites);
  if (sites == NULL) {
    error_set(error, HANSA_DATA_ERROR, "this site has no roster from a hub");
    return fail_hint(error, "start it with `hansa serve --join`, and wait until it is connected");
  }
  if (roster_code_matches(typed, &code)) return true;
  error_set(error, HANSA_DATA_ERROR,
            "that is not the code of this site's roster, so nothing is confirmed");
  return fail_hint(error, "a site may have joined since the code was read, so compare again; if "
                          "the owners' codes still differ, the hub has told them of different "
                          "keys, and must not be trusted");
}

bool peers_confirm(const char *state, const char *code, Error *error) {
  json_object *saved = json_new_versioned(FORMAT_VERSION, error);
  bool ok = json_attach_text(saved, "roster_code", code, error) &&
            json_write_file(membership_path(state, CONFIRMED_FILE).text, saved, error);
  json_object_put(saved);
  return ok;
}
