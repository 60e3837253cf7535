#include "hub/line.h"

#include <pthread.h>

#include "base/clock.h"

/* A site that has had its polls answered is connected for this long without sending more. */
enum { SILENCE_SECONDS = 15 };
enum { MAX_CALLS_OF_CALLER = 16, MAX_BATCH = 32, BATCH_BYTES = 1 << 20 };
#define LOOK_EVERY_SECONDS 0.2

/* It lives on the stack of the thread that relays it. */
typedef struct Waiting {
  struct Waiting *next;
  Wire__HubCall *call;
  bool is_delivered;
  Wire__HubAnswer *answer;
} Waiting;

struct Line {
  pthread_mutex_t lock;
  pthread_cond_t called, answered;
  Waiting *first;
  uint64_t process, epoch, replaced_process, news;
  size_t open_polls; /* of that process and epoch */
  double heard_at;
  bool is_cut;
};

Line *line_create(Error *error) {
  Line *line = memory_allocate(1, sizeof *line, error);
  if (line != NULL)
    *line = (Line){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
                   .is_cut = true};
  return line;
}

void line_destroy(Line *line) { memory_free(line); }

static bool is_connected(const Line *line) {
  return !line->is_cut &&
         (line->open_polls > 0 || clock_seconds() - line->heard_at < SILENCE_SECONDS);
}

bool line_is_connected(Line *line) {
  pthread_mutex_lock(&line->lock);
  bool answer = is_connected(line);
  pthread_mutex_unlock(&line->lock);
  return answer;
}

uint64_t line_news(Line *line) {
  pthread_mutex_lock(&line->lock);
  uint64_t news = line->news;
  pthread_mutex_unlock(&line->lock);
  return news;
}

void line_wake(Line *line, bool cuts) {
  pthread_mutex_lock(&line->lock);
  line->news++;
  line->is_cut |= cuts;
  if (cuts) pthread_cond_broadcast(&line->answered);
  pthread_cond_broadcast(&line->called);
  pthread_mutex_unlock(&line->lock);
}

/* Gives whether the caller is still there. Asking may take a while, so it lets the lock go. */
static bool wait_briefly(Line *line, pthread_cond_t *event, Patience *patience) {
  struct timespec soon = clock_deadline(LOOK_EVERY_SECONDS);
  if (pthread_cond_timedwait(event, &line->lock, &soon) == 0) return true;
  pthread_mutex_unlock(&line->lock);
  bool lasts = patience->lasts(patience);
  pthread_mutex_lock(&line->lock);
  return lasts;
}

Wire__HubAnswer *line_relay(Line *line, Wire__HubCall *call, Patience *patience, Error *error) {
  Waiting own = {.call = call}, **place = &line->first;
  size_t of_caller = 0;
  pthread_mutex_lock(&line->lock);
  for (; *place != NULL; place = &(*place)->next)
    of_caller += strcmp((*place)->call->caller, call->caller) == 0;
  if (of_caller < MAX_CALLS_OF_CALLER) {
    *place = &own;
    pthread_cond_broadcast(&line->called);
    while (own.answer == NULL && is_connected(line) &&
           wait_briefly(line, &line->answered, patience))
      continue;
    for (place = &line->first; *place != &own;) place = &(*place)->next;
    *place = own.next;
  }
  pthread_mutex_unlock(&line->lock);
  if (of_caller >= MAX_CALLS_OF_CALLER)
    error_set_code(error, CODE_EXHAUSTED, "a caller may have %d calls open to a site",
                   MAX_CALLS_OF_CALLER);
  else if (own.answer == NULL)
    error_set_code(error, CODE_STALE, "it is not connected to the hub");
  return own.answer;
}

void line_answer(Line *line, Wire__HubAnswer *answer) {
  pthread_mutex_lock(&line->lock);
  line->heard_at = clock_seconds();
  /* A caller that has sent a call again waits on the last of the copies. */
  Waiting *found = NULL;
  for (Waiting *each = line->first; each != NULL; each = each->next)
    if (each->answer == NULL && each->call->number == answer->number &&
        strcmp(each->call->caller, answer->caller) == 0)
      found = each;
  if (found != NULL) found->answer = answer;
  pthread_cond_broadcast(&line->answered);
  pthread_mutex_unlock(&line->lock);
  if (found == NULL) wire_free(answer);
}

static bool is_current(const Line *line, const Wire__Poll *poll) {
  return poll->process == line->process && poll->epoch == line->epoch;
}

/* What went to an earlier process, or down a connection that has since failed, may be lost. */
static void follow(Line *line, const Wire__Poll *poll) {
  if (poll->process == line->process && poll->epoch <= line->epoch) return;
  if (poll->process != line->process) line->replaced_process = line->process;
  line->process = poll->process;
  line->epoch = poll->epoch;
  line->open_polls = 0;
  for (Waiting *each = line->first; each != NULL; each = each->next) each->is_delivered = false;
  pthread_cond_broadcast(&line->called);
}

static size_t take_calls(Line *line, Wire__HubCall **calls) {
  size_t count = 0, byte_count = 0;
  for (Waiting *each = line->first; each != NULL && count < MAX_BATCH; each = each->next) {
    if (each->is_delivered) continue;
    if ((byte_count += each->call->body.len) > BATCH_BYTES && count > 0) break;
    each->is_delivered = true;
    calls[count++] = each->call;
  }
  return count;
}

static size_t await_calls(Line *line, const Wire__Poll *poll, uint64_t news, Patience *patience,
                          Wire__HubCall **calls) {
  double end = clock_seconds() + POLL_SECONDS;
  size_t count = 0;
  bool lasts = true;
  line->is_cut = false;
  line->open_polls++;
  while (lasts && is_current(line, poll) && (count = take_calls(line, calls)) == 0 &&
         line->news == news && clock_seconds() < end)
    lasts = wait_briefly(line, &line->called, patience);
  if (!is_current(line, poll)) return 0;
  line->open_polls--;
  line->heard_at = clock_seconds();
  line->is_cut |= !lasts;
  if (!lasts) pthread_cond_broadcast(&line->answered);
  return count;
}

bool line_poll(Line *line, const Wire__Poll *poll, uint64_t news, Patience *patience,
               Wire__Polled *response, Parcel *packed, Error *error) {
  Wire__HubCall *calls[MAX_BATCH];
  pthread_mutex_lock(&line->lock);
  bool is_replaced = poll->process == line->replaced_process;
  if (!is_replaced) {
    follow(line, poll);
    response->calls = calls;
    response->n_calls = is_current(line, poll) ? await_calls(line, poll, news, patience, calls) : 0;
    packed->bytes = packer_pack(&(Packer){.error = error}, response, &packed->length);
    response->calls = NULL;
    response->n_calls = 0;
  }
  pthread_mutex_unlock(&line->lock);
  if (!is_replaced) return packed->bytes != NULL;
  error_set_code(error, CODE_DENIED, "another process has connected with this site's key");
  return fail_hint(error, "run one `hansa serve` for each site, and copy its state to no other");
}
