#include "site/joining/deliveries.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "base/activity.h"
#include "base/clock.h"
#include "site/records/requests.h"

enum { MAX_RUNNING = 128, MAX_KEPT = 4096, KEPT_SECONDS = 10 * OUTAGE_SECONDS };
/* A call that awaits approval is held for this long, and then its caller sends another. */
enum { HELD_SECONDS = 2 };
#define PAUSE_SECONDS 0.1

typedef struct Delivery {
  Patience patience;
  struct Delivery *next;
  Deliveries *all;
  char caller[65], method[200], who[400];
  uint64_t number;
  Parcel body; /* until it has run */
  double end;
  Digest awaited;
  Reply reply;
  /* Under the lock: */
  bool has_thread, has_run, is_wanted, is_settled;
  double sent_at;
} Delivery;

struct Deliveries {
  Courier courier;
  atomic_bool is_closing;
  pthread_mutex_t lock;
  Delivery *first;
  size_t count, running;
};

Deliveries *deliveries_create(Courier courier, Error *error) {
  Deliveries *all = memory_allocate(1, sizeof *all, error);
  if (all != NULL) *all = (Deliveries){courier, .lock = PTHREAD_MUTEX_INITIALIZER};
  return all;
}

/* Needs the lock. */
static void drop_unneeded(Deliveries *all) {
  for (Delivery **place = &all->first, *each; (each = *place) != NULL;) {
    if (each->has_thread ||
        !(each->is_settled || all->is_closing || clock_seconds() - each->sent_at > KEPT_SECONDS)) {
      place = &each->next;
      continue;
    }
    *place = each->next;
    all->count--;
    memory_free(each->body.bytes);
    memory_free(each->reply.body.bytes);
    memory_free(each);
  }
}

void deliveries_sweep(Deliveries *all) {
  pthread_mutex_lock(&all->lock);
  drop_unneeded(all);
  pthread_mutex_unlock(&all->lock);
}

static void pause_briefly(void) { activity_sleep(PAUSE_SECONDS, &(Error){0}); }

void deliveries_destroy(Deliveries *all) {
  if (all == NULL) return;
  all->is_closing = true;
  for (deliveries_sweep(all); all->first != NULL; deliveries_sweep(all))
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  memory_free(all);
}

/* ---- One call ---- */

static bool caller_waits(Patience *patience) {
  Delivery *delivery = (Delivery *)patience;
  pthread_mutex_lock(&delivery->all->lock);
  bool is_settled = delivery->is_settled;
  pthread_mutex_unlock(&delivery->all->lock);
  return !is_settled && !delivery->all->is_closing && clock_seconds() < delivery->end;
}

/* The job is not judged again, and so not logged again, until its owner has decided. */
static bool still_awaits(Delivery *delivery) {
  double end = clock_seconds() + HELD_SECONDS;
  for (; delivery->awaited.text[0] != '\0' &&
         requests_find(delivery->all->courier.site_state, &delivery->awaited) == DECISION_WAITING;
       pause_briefly())
    if (clock_seconds() > end || !caller_waits(&delivery->patience)) return true;
  return false;
}

static void run(Delivery *delivery) {
  const Courier *courier = &delivery->all->courier;
  if (delivery->body.bytes == NULL) {
    delivery->reply = (Reply){CODE_EXHAUSTED, .detail = "the request is too large for the site"};
  } else if (still_awaits(delivery)) {
    delivery->reply = (Reply){CODE_UNAPPROVED, .detail = "the job awaits approval"};
  } else {
    Incoming incoming = {delivery->method, delivery->caller, delivery->body, &delivery->patience,
                         .who = delivery->who};
    delivery->body = (Parcel){0};
    delivery->awaited = courier->handle(courier->state, &incoming, &delivery->reply);
  }
}

static int send_reply(const Courier *courier, const char *caller, uint64_t number, Reply *reply,
                      const char *awaited) {
  Wire__HubAnswer answer = WIRE__HUB_ANSWER__INIT;
  answer.version = &hub_version;
  answer.caller = (char *)caller;
  answer.number = number;
  answer.code = reply->code;
  answer.detail = reply->detail;
  answer.body = (ProtobufCBinaryData){reply->body.length, (uint8_t *)reply->body.bytes};
  answer.awaited = (char *)awaited;
  return courier->send(courier->state, &answer);
}

/* A hub that is only busy will not deliver the call again, so it goes on trying. */
static void send_answer(Delivery *delivery) {
  Reply *reply = &delivery->reply;
  for (double end = clock_seconds() + OUTAGE_SECONDS; clock_seconds() < end;) {
    int code = send_reply(&delivery->all->courier, delivery->caller, delivery->number, reply,
                          delivery->awaited.text);
    if (code == CODE_EXHAUSTED) {
      memory_free(reply->body.bytes);
      *reply =
          (Reply){CODE_EXHAUSTED, .detail = "its answer is larger than the hub's --max-message"};
    } else if (code != CODE_UNAVAILABLE || !caller_waits(&delivery->patience)) {
      return;
    }
    pause_briefly();
  }
}

static void *attend(void *state) {
  Delivery *delivery = state;
  Deliveries *all = delivery->all;
  if (!delivery->has_run) run(delivery);
  pthread_mutex_lock(&all->lock);
  delivery->has_run = true;
  while (delivery->is_wanted && !delivery->is_settled) {
    delivery->is_wanted = false;
    pthread_mutex_unlock(&all->lock);
    send_answer(delivery);
    pthread_mutex_lock(&all->lock);
  }
  delivery->sent_at = clock_seconds();
  delivery->has_thread = false;
  all->running--;
  pthread_mutex_unlock(&all->lock);
  return NULL;
}

/* ---- Taking them, which needs the lock ---- */

static Delivery *add(Deliveries *all, const Wire__HubCall *call) {
  Delivery *delivery =
      all->count < MAX_KEPT ? memory_allocate(1, sizeof *delivery, &(Error){0}) : NULL;
  if (delivery == NULL) return NULL;
  String body = bytes_of(call->body);
  *delivery = (Delivery){{.lasts = caller_waits},
                         all->first,
                         all,
                         .number = call->number,
                         .end = clock_seconds() + call->seconds,
                         .sent_at = -INFINITY};
  if (body.length <= all->courier.max_message_bytes)
    delivery->body = (Parcel){memory_copy_text(body.bytes, body.length, &(Error){0}), body.length};
  snprintf(delivery->caller, sizeof delivery->caller, "%s", call->caller);
  snprintf(delivery->method, sizeof delivery->method, "%s", call->method);
  snprintf(delivery->who, sizeof delivery->who, "the hub at %s, for its user '%.64s'",
           all->courier.hub_address, call->analyst);
  if (strspn(call->awaited, "0123456789abcdef") == sizeof(Digest) - 1)
    snprintf(delivery->awaited.text, sizeof(Digest), "%s", call->awaited);
  all->count++;
  return all->first = delivery;
}

static bool start(Deliveries *all, Delivery *delivery) {
  pthread_t thread;
  delivery->is_wanted = true;
  if (delivery->has_thread) return true;
  if (all->running == MAX_RUNNING || pthread_create(&thread, NULL, attend, delivery) != 0)
    return false;
  pthread_detach(thread);
  all->running++;
  return delivery->has_thread = true;
}

void deliveries_take(Deliveries *all, const Wire__HubCall *call) {
  Delivery *found = NULL;
  pthread_mutex_lock(&all->lock);
  for (Delivery *each = all->first; each != NULL; each = each->next) {
    if (strcmp(each->caller, call->caller) != 0) continue;
    if (each->number == call->number)
      found = each;
    else
      each->is_settled |= each->number <= call->settled;
  }
  if (found == NULL) found = add(all, call);
  bool is_started = found != NULL && start(all, found);
  drop_unneeded(all);
  pthread_mutex_unlock(&all->lock);
  if (!is_started)
    send_reply(&all->courier, call->caller, call->number,
               &(Reply){CODE_UNAVAILABLE, .detail = "too many calls are open"}, "");
}
