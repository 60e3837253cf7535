#include "hub/server.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "hub/line.h"

/* Each kind of caller has a share of its own, so that none can use up another's. */
enum { MAX_SITE_CALLS = 32, MAX_ENROLMENTS = 4, MAX_COORDINATOR_CALLS = 8 * MAX_PARTIES };
enum { MAX_REQUEST_BYTES = 4096 };

/* It lasts as long as the hub, even once it has been removed. */
typedef struct {
  char name[LONGEST_COMMON_NAME + 1];
  Line *line;
  Digest certificate, previous;
  char release[40];
  size_t open_calls;
  bool was_connected;
} Member;

struct Hub {
  const char *folder;
  HubVoice *say;
  void *say_state;
  pthread_mutex_t lock; /* of the rest, and of the members */
  Registry registry;    /* as it was last read */
  struct stat read_at;
  json_object *roster;
  size_t invited, coordinator_calls;
  Digest tag; /* of the roster and that number */
  LIST(Member *) members;
  LIST(struct Ticket *) enrolments;
  double looked_at;
};

typedef struct Ticket {
  HubMethod method;
  Member *member; /* NULL unless a site calls */
  Digest shown;   /* of its certificate */
  char token[100];
} Ticket;

static void say(const Hub *hub, const char *format, ...) PRINTF_LIKE(2, 3);
static void say(const Hub *hub, const char *format, ...) {
  char sentence[1200];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(sentence, sizeof sentence, format, arguments);
  va_end(arguments);
  hub->say(hub->say_state, sentence);
}

/* ---- Following the registry, which needs the lock ---- */

static Digest digest_of(const char *text) {
  return text[0] != '\0' ? digest_bytes(text, strlen(text)) : (Digest){0};
}

static Member *find_member(const Hub *hub, const char *name) {
  for (size_t i = 0; i < hub->members.count; i++)
    if (strcmp(hub->members.items[i]->name, name) == 0) return hub->members.items[i];
  return NULL;
}

static json_object *entry_of(const Hub *hub, const Member *member) {
  return json_object_object_get(hub->registry.sites, member->name);
}

static bool add_member(Hub *hub, const char *name, Error *error) {
  Member *member = memory_allocate(1, sizeof *member, error);
  if (member == NULL || !list_push(&hub->members, member, error)) return memory_free(member), false;
  snprintf(member->name, sizeof member->name, "%s", name);
  if ((member->line = line_create(error)) != NULL) return true;
  memory_free(hub->members.items[--hub->members.count]);
  return false;
}

static bool take_registry(Hub *hub, Error *error) {
  json_object_put(hub->roster);
  json_object *invited = registry_invited(&hub->registry, error);
  hub->invited = json_count(invited);
  json_object_put(invited);
  hub->roster = registry_roster(&hub->registry, error);
  const char *text = hub->roster != NULL ? json_text(hub->roster, false, error) : NULL;
  if (invited == NULL || text == NULL) return false;
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, text);
  hash_add_count(&hash, hub->invited);
  Digest before = hub->tag;
  hub->tag = hash_finish(&hash);
  for (struct lh_entry *each = json_first_member(hub->registry.sites); each != NULL;
       each = each->next)
    if (find_member(hub, each->k) == NULL && !add_member(hub, each->k, error)) return false;
  for (size_t i = 0; i < hub->members.count; i++) {
    Member *member = hub->members.items[i];
    Digest had = member->certificate;
    member->certificate = digest_of(json_member_text(entry_of(hub, member), "certificate"));
    member->previous = digest_of(json_member_text(entry_of(hub, member), "previous"));
    bool is_same = strcmp(had.text, member->certificate.text) == 0;
    if (!is_same || strcmp(before.text, hub->tag.text) != 0)
      line_wake(member->line, !is_same && strcmp(had.text, member->previous.text) != 0);
  }
  return true;
}

static bool refresh(Hub *hub, Error *error) {
  struct stat now = {0};
  stat(file_path(hub->folder, REGISTRY_FILE).text, &now);
  if (hub->registry.root != NULL && now.st_ino == hub->read_at.st_ino &&
      now.st_size == hub->read_at.st_size &&
      memcmp(&now.st_ctim, &hub->read_at.st_ctim, sizeof now.st_ctim) == 0)
    return true;
  hub->read_at = now;
  Registry fresh = {0};
  if (!registry_open(&fresh, hub->folder, REGISTRY_READ, error))
    return registry_close(&fresh), false;
  registry_close(&hub->registry);
  hub->registry = fresh;
  hub->registry.tls.accepted = &hub->registry.own;
  return take_registry(hub, error);
}

static void refresh_or_say(Hub *hub) {
  Error error = {0};
  if (!refresh(hub, &error)) say(hub, "going on with the sites as they were: %s", error.message);
}

Hub *hub_create(const char *folder, HubVoice *voice, void *state, Error *error) {
  Hub *hub = memory_allocate(1, sizeof *hub, error);
  if (hub == NULL) return NULL;
  *hub = (Hub){folder, voice, state, .lock = PTHREAD_MUTEX_INITIALIZER};
  return refresh(hub, error) ? hub : (hub_destroy(hub), NULL);
}

void hub_destroy(Hub *hub) {
  if (hub == NULL) return;
  for (size_t i = 0; i < hub->members.count; i++) {
    line_destroy(hub->members.items[i]->line);
    memory_free(hub->members.items[i]);
  }
  memory_free((void *)hub->members.items);
  memory_free((void *)hub->enrolments.items);
  json_object_put(hub->roster);
  registry_close(&hub->registry);
  memory_free(hub);
}

static bool is_due(const json_object *entry) {
  return 2 * (double)time(NULL) >=
         json_member_number(entry, "issued") + json_member_number(entry, "expires");
}

void hub_tick(Hub *hub) {
  if (clock_seconds() - hub->looked_at < 0.1) return;
  pthread_mutex_lock(&hub->lock);
  hub->looked_at = clock_seconds();
  refresh_or_say(hub);
  for (size_t i = 0; i < hub->members.count; i++) {
    Member *member = hub->members.items[i];
    bool is_connected = line_is_connected(member->line);
    if (is_connected != member->was_connected)
      say(hub, "site '%s' %s", member->name, is_connected ? "is connected" : "has gone");
    member->was_connected = is_connected;
    if (is_connected && is_due(entry_of(hub, member))) line_wake(member->line, false);
  }
  pthread_mutex_unlock(&hub->lock);
}

/* ---- Admitting, which needs the lock ---- */

static bool refuse_as_busy(Error *error) {
  return fail_code(error, CODE_UNAVAILABLE, "this caller has too many calls open at the hub");
}

static bool admit_enrolment(Hub *hub, const char *token, Ticket *ticket, Error *error) {
  snprintf(ticket->token, sizeof ticket->token, "%s", token != NULL ? token : "");
  size_t open = 0;
  for (size_t i = 0; i < hub->enrolments.count; i++)
    open += strcmp(hub->enrolments.items[i]->token, ticket->token) == 0;
  return registry_find_invitation(&hub->registry, ticket->token, error) != NULL &&
         (open < MAX_ENROLMENTS || refuse_as_busy(error)) &&
         list_push(&hub->enrolments, ticket, error);
}

static bool refuse_stranger(const Hub *hub, const Digest *shown, Error *error) {
  const char *name = json_member_text(hub->registry.removed, shown->text);
  if (name[0] != '\0')
    error_set_code(error, CODE_DENIED, "the hub has removed this site, or has enrolled it anew");
  else
    error_set_code(error, CODE_DENIED,
                   "this hub does not know the site's certificate, which may be from another hub");
  return fail_hint(error, "ask whoever runs the hub for an invitation, and give it to --join");
}

/* A certificate is known by its text, so a stranger's is never parsed. */
static bool admit_site(Hub *hub, Ticket *ticket, Error *error) {
  for (size_t i = 0; ticket->shown.text[0] != '\0' && i < hub->members.count; i++) {
    Member *member = hub->members.items[i];
    bool is_latest = strcmp(member->certificate.text, ticket->shown.text) == 0;
    if (!is_latest && strcmp(member->previous.text, ticket->shown.text) != 0) continue;
    double expiry =
        json_member_number(entry_of(hub, member), is_latest ? "expires" : "previous_expires");
    if (!(expiry > (double)time(NULL))) {
      error_set_code(error, CODE_DENIED, "this site's certificate expired at %s",
                     clock_stamp((time_t)expiry).text);
      return fail_hint(error,
                       "ask whoever runs the hub for a new invitation, and give it to --join "
                       "with the same --state");
    }
    if (member->open_calls == MAX_SITE_CALLS) return refuse_as_busy(error);
    (ticket->member = member)->open_calls++;
    return true;
  }
  return refuse_stranger(hub, &ticket->shown, error);
}

static bool admit_coordinator(Hub *hub, const char *certificate, Error *error) {
  if (certificate == NULL || strcmp(certificate, hub->registry.tls.certificate) != 0)
    return fail_code(error, CODE_DENIED, "only a caller that has the hub's folder may send jobs");
  if (hub->coordinator_calls == MAX_COORDINATOR_CALLS) return refuse_as_busy(error);
  hub->coordinator_calls++;
  return true;
}

void *hub_admit(Hub *hub, const Arrival *arrival, Reply *refusal) {
  Error error = {0};
  HubMethod method = 0;
  while (method < HUB_METHOD_COUNT && strcmp(hub_methods[method].path, arrival->method) != 0)
    method++;
  Ticket *ticket = memory_allocate(1, sizeof *ticket, &error);
  if (method == HUB_METHOD_COUNT) {
    error_set_code(&error, CODE_UNIMPLEMENTED, "this is a hub of Hansa %s, and has no such method",
                   HANSA_VERSION);
    error_set_hint(&error, "reach its sites with --hub DIR, and use one release everywhere");
  } else if (ticket != NULL) {
    *ticket = (Ticket){
        method, .shown = digest_of(arrival->certificate != NULL ? arrival->certificate : "")};
    pthread_mutex_lock(&hub->lock);
    /* A command that has just changed the registry may be the caller's last. */
    if (method == HUB_ENROL || method == HUB_STATUS) refresh_or_say(hub);
    bool ok = method == HUB_ENROL    ? admit_enrolment(hub, arrival->token, ticket, &error)
              : method <= HUB_ANSWER ? admit_site(hub, ticket, &error)
                                     : admit_coordinator(hub, arrival->certificate, &error);
    pthread_mutex_unlock(&hub->lock);
    if (ok) return ticket;
  }
  memory_free(ticket);
  reply_from_error(&error, refusal);
  return NULL;
}

void hub_leave(Hub *hub, void *state) {
  Ticket *ticket = state;
  pthread_mutex_lock(&hub->lock);
  if (ticket->member != NULL) ticket->member->open_calls--;
  if (ticket->method >= HUB_RELAY) hub->coordinator_calls--;
  for (size_t i = 0; i < hub->enrolments.count; i++)
    if (hub->enrolments.items[i] == ticket)
      hub->enrolments.items[i] = hub->enrolments.items[--hub->enrolments.count];
  pthread_mutex_unlock(&hub->lock);
  memory_free(ticket);
}

/* ---- The methods ---- */

/* One request while it is answered. The packer owns all that the response points to. */
typedef struct {
  Hub *hub;
  const Ticket *ticket;
  Patience *patience;
  void *request; /* for wire_free, unless a method takes it */
  Packer packer;
  Parcel *packed;
} Turn;

static bool respond(Turn *turn, const void *response) {
  return response != NULL && !packer_failed(&turn->packer) &&
         (turn->packed->bytes = packer_pack(&turn->packer, response, &turn->packed->length)) !=
             NULL;
}

static char *keep(Turn *turn, const char *text) {
  return text != NULL ? arena_copy_text(&turn->packer.arena, text, strlen(text), turn->packer.error)
                      : NULL;
}

/* Saves and closes a registry that has given the certificate, which may be NULL. */
static char *commit(Turn *turn, Registry *registry, const char *certificate) {
  Error *error = turn->packer.error;
  char *kept =
      certificate != NULL && registry_save(registry, error) ? keep(turn, certificate) : NULL;
  registry_close(registry);
  pthread_mutex_lock(&turn->hub->lock);
  if (kept != NULL) refresh_or_say(turn->hub);
  pthread_mutex_unlock(&turn->hub->lock);
  if (error->status != HANSA_SYSTEM_ERROR) return kept;
  say(turn->hub, "failed: %s", error->message);
  error_set_code(error, CODE_UNAVAILABLE, "the hub cannot write to its folder");
  return NULL;
}

static bool enrol(Turn *turn) {
  const char *request = ((const Wire__Enrolment *)turn->request)->request;
  Error *error = turn->packer.error;
  if (strlen(request) > MAX_REQUEST_BYTES)
    return fail(error, HANSA_DATA_ERROR, "the request for a certificate is too long");
  Registry registry = {0};
  Wire__Enrolled response = WIRE__ENROLLED__INIT;
  response.certificate = commit(turn, &registry,
                                registry_open(&registry, turn->hub->folder, REGISTRY_CHANGE, error)
                                    ? registry_enrol(&registry, turn->ticket->token, request, error)
                                    : NULL);
  if (response.certificate == NULL) say(turn->hub, "refused to enrol a site: %s", error->message);
  return response.certificate != NULL && respond(turn, &response);
}

/* Needs the lock. */
static Wire__Members *list_members(Turn *turn, bool with_status) {
  const Hub *hub = turn->hub;
  Packer *packer = &turn->packer;
  Wire__Members *members = new_message(packer, members);
  Wire__Member **sites = packer_allocate(packer, json_count(hub->roster), sizeof *sites);
  if (sites == NULL) return NULL;
  members->sites = sites;
  members->invited = (uint32_t)hub->invited;
  members->tag = keep(turn, hub->tag.text);
  for (Wire__Member *site; members->n_sites < json_count(hub->roster) &&
                           (site = new_message(packer, member)) != NULL;) {
    const json_object *listed = json_item(hub->roster, members->n_sites);
    const Member *member = with_status ? find_member(hub, json_member_text(listed, "name")) : NULL;
    site->name = keep(turn, json_member_text(listed, "name"));
    site->key = keep(turn, json_member_text(listed, "key"));
    site->is_connected = member != NULL && line_is_connected(member->line);
    if (member != NULL) site->release = keep(turn, member->release);
    sites[members->n_sites++] = site;
  }
  return members;
}

/* A site that cannot be given a new certificate still has its old one. */
static char *renew(Turn *turn, const char *shown) {
  Error *error = turn->packer.error;
  Registry registry = {0};
  const char *name = turn->ticket->member->name;
  char *fresh = commit(turn, &registry,
                       registry_open(&registry, turn->hub->folder, REGISTRY_CHANGE, error)
                           ? registry_renew(&registry, name, shown, error)
                           : NULL);
  *error = (Error){0};
  return fresh;
}

static bool poll(Turn *turn) {
  const Wire__Poll *request = turn->request;
  Hub *hub = turn->hub;
  Member *member = turn->ticket->member;
  Wire__Polled response = WIRE__POLLED__INIT;
  pthread_mutex_lock(&hub->lock);
  uint64_t news = line_news(member->line);
  snprintf(member->release, sizeof member->release, "%s", request->version->release);
  if (strcmp(request->roster, hub->tag.text) != 0) response.roster = list_members(turn, false);
  char *latest = keep(turn, json_member_text(entry_of(hub, member), "certificate"));
  bool shows_latest = strcmp(turn->ticket->shown.text, member->certificate.text) == 0,
       is_member = shows_latest || strcmp(turn->ticket->shown.text, member->previous.text) == 0,
       renews = shows_latest && is_due(entry_of(hub, member));
  if (!is_member) refuse_stranger(hub, &turn->ticket->shown, turn->packer.error);
  pthread_mutex_unlock(&hub->lock);
  if (packer_failed(&turn->packer)) return false;
  char *fresh = renews ? renew(turn, latest) : shows_latest ? NULL : latest;
  if (fresh != NULL) response.certificate = fresh;
  bool has_news = response.roster != NULL || fresh != NULL;
  return line_poll(member->line, request, has_news ? news - 1 : news, turn->patience, &response,
                   turn->packed, turn->packer.error);
}

static bool answer(Turn *turn) {
  line_answer(turn->ticket->member->line, turn->request);
  turn->request = NULL;
  return respond(turn, &(Wire__Empty)WIRE__EMPTY__INIT);
}

static bool relay(Turn *turn) {
  Wire__HubCall *call = turn->request;
  Hub *hub = turn->hub;
  pthread_mutex_lock(&hub->lock);
  const Member *member = find_member(hub, call->site);
  if (member != NULL && entry_of(hub, member) == NULL) member = NULL;
  pthread_mutex_unlock(&hub->lock);
  if (member == NULL) return fail_code(turn->packer.error, CODE_STALE, "the hub has removed it");
  Wire__HubAnswer *response = line_relay(member->line, call, turn->patience, turn->packer.error);
  bool ok = respond(turn, response);
  wire_free(response);
  return ok;
}

static bool status(Turn *turn) {
  pthread_mutex_lock(&turn->hub->lock);
  const Wire__Members *members = list_members(turn, true);
  pthread_mutex_unlock(&turn->hub->lock);
  return respond(turn, members);
}

void hub_handle(Hub *hub, Incoming *incoming, Reply *reply) {
  static bool (*const methods[HUB_METHOD_COUNT])(Turn *) = {enrol, poll, answer, relay, status};
  Error error = {0};
  Turn turn = {hub, incoming->ticket, incoming->patience, .packer.error = &error,
               .packed = &reply->body};
  HubMethod method = turn.ticket->method;
  if (hub_check_version(incoming->body, &error))
    turn.request = wire_unpack(hub_methods[method].request, incoming->body.bytes,
                               incoming->body.length, &error);
  memory_free(incoming->body.bytes);
  if (turn.request == NULL || !methods[method](&turn)) reply_from_error(&error, reply);
  wire_free(turn.request);
  packer_destroy(&turn.packer);
}
