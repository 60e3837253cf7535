/* Decides whether a hub takes a call, before anything of it is read. */
#include <stdio.h>

#include "base/clock.h"
#include "hub/members.h"

/* Each kind of caller has a share of its own, so that none can use up another's. */
enum { MAX_SITE_CALLS = 32, MAX_ENROLMENTS = 4, MAX_COORDINATOR_CALLS = 8 * MAX_PARTIES };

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

bool hub_refuse_stranger(const Hub *hub, const Digest *shown, Error *error) {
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
        json_member_number(member_entry(hub, member), is_latest ? "expires" : "previous_expires");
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
  return hub_refuse_stranger(hub, &ticket->shown, error);
}

static bool admit_coordinator(Hub *hub, const char *certificate, Error *error) {
  if (certificate == NULL || strcmp(certificate, hub->registry.tls.certificate) != 0)
    return fail_code(error, CODE_DENIED, "only a caller that has the hub's folder may send jobs");
  if (hub->coordinator_calls == MAX_COORDINATOR_CALLS) return refuse_as_busy(error);
  hub->coordinator_calls++;
  return true;
}

Ticket *hub_admit(Hub *hub, const Arrival *arrival, Reply *refusal) {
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
    *ticket = (Ticket){method, .shown = certificate_digest(
                                   arrival->certificate != NULL ? arrival->certificate : "")};
    pthread_mutex_lock(&hub->lock);
    /* A command that has just changed the registry may be the caller's last. */
    if (method == HUB_ENROL || method == HUB_STATUS) hub_refresh(hub);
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

void hub_leave(Hub *hub, Ticket *ticket) {
  pthread_mutex_lock(&hub->lock);
  if (ticket->member != NULL) ticket->member->open_calls--;
  if (ticket->method >= HUB_RELAY) hub->coordinator_calls--;
  for (size_t i = 0; i < hub->enrolments.count; i++)
    if (hub->enrolments.items[i] == ticket)
      hub->enrolments.items[i] = hub->enrolments.items[--hub->enrolments.count];
  pthread_mutex_unlock(&hub->lock);
  memory_free(ticket);
}
