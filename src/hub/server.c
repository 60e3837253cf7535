/* The methods of a hub. */
#include "hub/server.h"

#include <stdio.h>

#include "hub/members.h"

enum { MAX_REQUEST_BYTES = 4096 };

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
  if (kept != NULL) hub_refresh(turn->hub);
  pthread_mutex_unlock(&turn->hub->lock);
  if (error->status != HANSA_SYSTEM_ERROR) return kept;
  hub_say(turn->hub, "failed: %s", error->message);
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
  if (response.certificate == NULL)
    hub_say(turn->hub, "refused to enrol a site: %s", error->message);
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
    const Member *member =
        with_status ? hub_find_member(hub, json_member_text(listed, "name")) : NULL;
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
  char *latest = keep(turn, json_member_text(member_entry(hub, member), "certificate"));
  bool shows_latest = strcmp(turn->ticket->shown.text, member->certificate.text) == 0,
       is_member = shows_latest || strcmp(turn->ticket->shown.text, member->previous.text) == 0,
       renews = shows_latest && member_is_due(member_entry(hub, member));
  if (!is_member) hub_refuse_stranger(hub, &turn->ticket->shown, turn->packer.error);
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
  const Member *member = hub_find_member(hub, call->site);
  if (member != NULL && member_entry(hub, member) == NULL) member = NULL;
  pthread_mutex_unlock(&hub->lock);
  /* It comes as the site's own answer, so that the caller does not wait for the site. */
  Wire__HubAnswer gone = WIRE__HUB_ANSWER__INIT;
  gone.code = CODE_UNAVAILABLE;
  gone.detail = "the hub has removed it";
  if (member == NULL) return respond(turn, &gone);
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
