/* What each of a hub's three parties reads from the others. */
#include <stdio.h>

#include "fuzz.h"
#include "hub/protocol.h"
#include "module.h"
#include "service/link.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Input unread;
static atomic_size_t refusals;

static Parcel copy_of(Input input) {
  return (Parcel){memory_copy_text(input.bytes, input.length, &(Error){0}), input.length};
}

/* ---- The hub ---- */

enum { MAX_VISITS = 16 };

typedef struct {
  const Listener *listener;
  Incoming incoming;
  SideThread side;
} Visit;

static bool has_gone(Patience *patience) {
  (void)patience;
  return false;
}

static void attend(void *state) {
  Visit *visit = state;
  Reply reply = {0};
  visit->listener->handle(visit->listener->state, &visit->incoming, &reply);
  expect(reply.code == CODE_OK || reply.detail[0] != '\0', "a refusal names its cause");
  /* Whether a relayed call meets its answer depends on the threads. */
  refusals += reply.code != CODE_OK && reply.code != CODE_STALE;
  memory_free(reply.body.bytes);
  visit->listener->leave(visit->listener->state, visit->incoming.ticket);
}

/* A call that is relayed waits for the site, so it goes on beside those that follow. */
static void arrive(Visit *visit, Input request) {
  static const char zeros[] = "0000000000000000000000000000000000000000000000000000000000000000";
  static const Arrival callers[] = {
      {.token = zeros}, {.certificate = "issued:north"}, {.certificate = "issued:hub"}, {0}};
  static Patience patience = {.lasts = has_gone};
  size_t method = next_choice(&request, HUB_METHOD_COUNT);
  Arrival arrival = callers[next_choice(&request, COUNT_OF(callers))];
  arrival.method = hub_methods[method].path;
  Reply refusal = {0};
  void *ticket = visit->listener->admit(visit->listener->state, &arrival, &refusal);
  expect(ticket != NULL || refusal.detail[0] != '\0', "a refusal names its cause");
  expect(ticket == NULL || method < HUB_RELAY || arrival.certificate == callers[2].certificate,
         "only the hub's own coordinator sends jobs");
  refusals += ticket == NULL;
  if (ticket == NULL) return;
  visit->incoming = (Incoming){arrival.method, "", copy_of(request), &patience, .ticket = ticket};
  if (method != HUB_RELAY || !side_thread_start(&visit->side, attend, visit)) attend(visit);
}

static bool serve(const Listener *listener, Error *error) {
  (void)error;
  expect(listener->tick(listener->state, 1), "the hub starts");
  expect(run_job("invite folder=hub name=north"), "the hub invites");
  Visit visits[MAX_VISITS] = {0};
  for (size_t i = 0; i < MAX_VISITS && unread.length > 0; i++) {
    visits[i].listener = listener;
    arrive(&visits[i], next_part(&unread));
  }
  for (size_t i = 0; i < MAX_VISITS; i++) side_thread_finish(&visits[i].side);
  return listener->tick(listener->state, 1);
}

static bool run_hub(Input requests) {
  remove_folder("hub");
  fuzz_module.serve = serve;
  fuzz_key_holder = "hub";
  unread = requests;
  refusals = 0;
  return run_job("hub folder=hub listen=127.0.0.1:1") && refusals == 0;
}

/* Requests, each of which starts with a choice of method and a choice of caller. */
bool fuzz_hub(Input input) { return run_hub(input); }

/* ---- Those who call it ---- */

static bool take_reply(Input *part) {
  pthread_mutex_lock(&lock);
  bool is_left = unread.length > 0;
  if (is_left) *part = next_part(&unread);
  pthread_mutex_unlock(&lock);
  return is_left;
}

static void answer_site(void *channel, const char *method, Parcel body, double seconds,
                        Patience *patience, Reply *reply) {
  (void)channel, (void)seconds, (void)patience;
  memory_free(body.bytes);
  Input part = {"", 0};
  if (strcmp(method, hub_methods[HUB_ANSWER].path) != 0 && !take_reply(&part)) {
    *reply = (Reply){CODE_DENIED, .detail = "that is all"};
    return;
  }
  /* Any other code would only make the site wait. */
  reply->code = next_choice(&part, 2) == 0 ? CODE_OK : CODE_DENIED;
  snprintf(reply->detail, sizeof reply->detail, "%.*s", (int)part.length, part.bytes);
  reply->body = copy_of(part);
}

/* An invitation, and the hub's replies, each of which starts with a choice of code. */
bool fuzz_dialling(Input input) {
  remove_folder("state");
  write_file("invitation.json", next_part(&input));
  fuzz_module.transport.call = answer_site;
  fuzz_key_holder = "north";
  unread = input;
  run_job("serve data=clinic.csv label=y min-rows=2 state=state join=invitation.json");
  bool has_read_all = strstr(fuzz_error.message, "that is all") != NULL;
  return has_read_all && run_job("site action=report state=state output=page.html");
}

static Input status;

static void answer_coordinator(void *channel, const char *method, Parcel body, double seconds,
                               Patience *patience, Reply *reply) {
  (void)channel, (void)seconds, (void)patience;
  memory_free(body.bytes);
  Input part = status;
  if (strcmp(method, hub_methods[HUB_STATUS].path) == 0 || take_reply(&part))
    reply->body = copy_of(part);
  else
    *reply = (Reply){CODE_DENIED, .detail = "that is all"};
}

/* The hub's status, and the answers of its one site. */
bool fuzz_relayed(Input input) {
  static const char enrolment[] = "\0\0\n\2\b\1\x12\rrequest:north";
  expect(run_hub((Input){enrolment, sizeof enrolment - 1}), "a site enrols");
  fuzz_module.transport.call = answer_coordinator;
  status = next_part(&input);
  unread = input;
  run_job("train hub=hub label=y deadline=0.3");
  return unread.length == 0;
}
