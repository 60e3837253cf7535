#include "runtime/context.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/shared.h"

/* A cardinality such as CLIENTS.DEVICES=[2,3] gives the number of clients too. */
static bool count_clients(const Context *context, const Type *type, const Value *argument,
                          size_t *count, Error *error) {
  Cardinalities found = {0};
  bool ok = (type == NULL || cardinalities_infer(argument, type, &found, error)) &&
            cardinalities_merge(&found, context->cardinalities, error);
  const Cardinality *clients = cardinalities_find(&found, &placement_clients);
  *count = clients != NULL ? clients->count : context->client_count;
  cardinalities_destroy(&found);
  if (!ok || !context->count_is_fixed || *count == context->client_count) return ok;
  return fail(error, HANSA_DATA_ERROR, "the argument has %zu clients, but num_clients is %zu",
              *count, context->client_count);
}

bool retry_after(size_t attempt, size_t attempts, Error *error) {
  if (error->status != HANSA_UNAVAILABLE) return false;
  if (attempt >= attempts) return attempts > 1 && fail_note(error, "after %zu attempts", attempts);
  double seconds = fmin(ldexp(0.001, attempt < 20 ? (int)attempt : 20), 30);
  if (seconds > 1) activity_warn("%s; trying again in %.0f s", error->message, seconds);
  *error = (Error){0};
  return activity_sleep(seconds, error);
}

Value *context_invoke(const Context *context, Value *computation, Value *argument, Error *error) {
  HansaSpan span = trace_open("ExecutionContext", "Invoke");
  Value *result = NULL;
  size_t count = 0, attempts = context->attempts > 0 ? context->attempts : DEFAULT_ATTEMPTS;
  bool again =
      count_clients(context, computation_type(computation)->parameter, argument, &count, error);
  const Cardinalities *outer = activity()->cardinalities;
  activity()->cardinalities = context->cardinalities;
  for (size_t attempt = 1; again; attempt++) {
    activity()->retries = attempt - 1;
    Executor *executor = factory_executor(context->factory, count, error);
    if (executor != NULL) result = executor_invoke(executor, computation, argument, error);
    if (result == NULL) factory_drop(context->factory, executor);
    executor_release(executor);
    again = result == NULL && retry_after(attempt, attempts, error);
  }
  activity()->retries = 0;
  activity()->cardinalities = outer;
  trace_close(&span, result != NULL);
  return result;
}

struct Pending {
  atomic_size_t references;
  Context context;
  Activity activity;
  Value *computation, *argument;
  Pending *after;
  size_t process; /* the generation that has the thread */
  atomic_bool cancelled;
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  bool ended; /* and then the next two are set */
  Value *result;
  Error error;
};

static bool await_argument(Pending *pending) {
  while (!pending_wait(pending->after, 0.01))
    if (!check_cancelled(&pending->cancelled, &pending->error)) return false;
  return (pending->argument = pending_result(pending->after, &pending->error)) != NULL;
}

static void *run_pending(void *state) {
  Pending *pending = state;
  *activity() = pending->activity;
  activity()->cancelled = &pending->cancelled;
  if (pending->after == NULL || await_argument(pending))
    pending->result =
        context_invoke(&pending->context, pending->computation, pending->argument, &pending->error);
  pthread_mutex_lock(&pending->lock);
  pending->ended = true;
  pthread_cond_broadcast(&pending->changed);
  pthread_mutex_unlock(&pending->lock);
  return NULL;
}

static void destroy(Pending *pending) {
  pending_release(pending->after);
  value_release(pending->result);
  value_release(pending->argument);
  value_release(pending->computation);
  factory_release(pending->context.factory);
  pthread_cond_destroy(&pending->changed);
  pthread_mutex_destroy(&pending->lock);
  memory_free(pending);
}

Pending *pending_start(const Context *context, Value *computation, Value *argument, Pending *after,
                       Error *error) {
  Pending *pending = memory_allocate(1, sizeof *pending, error);
  if (pending == NULL) return NULL;
  *pending = (Pending){1,
                       *context,
                       *activity(),
                       value_retain(computation),
                       after == NULL ? value_retain(argument) : NULL,
                       .after = after,
                       .process = process_generation()};
  factory_retain(context->factory);
  if (after != NULL) shared_retain(&after->references);
  pthread_mutex_init(&pending->lock, NULL);
  pthread_cond_init(&pending->changed, NULL);
  int problem = pthread_create(&pending->thread, NULL, run_pending, pending);
  if (problem == 0) return pending;
  destroy(pending);
  error_set(error, HANSA_SYSTEM_ERROR, "cannot start a thread: %s", strerror(problem));
  return NULL;
}

static bool is_inherited(const Pending *pending) {
  return pending->process != process_generation();
}

bool pending_wait(Pending *pending, double seconds) {
  if (is_inherited(pending)) return true;
  struct timespec end = clock_deadline(seconds);
  pthread_mutex_lock(&pending->lock);
  while (!pending->ended && pthread_cond_timedwait(&pending->changed, &pending->lock, &end) == 0)
    continue;
  bool ended = pending->ended;
  pthread_mutex_unlock(&pending->lock);
  return ended;
}

Value *pending_result(Pending *pending, Error *error) {
  while (!pending_wait(pending, 3600)) continue;
  if (!pending->ended) {
    error_set(error, HANSA_USAGE_ERROR, "this call was still running when the process was forked");
    error_set_hint(error, "wait for it before forking, or make the call again in the child");
    return NULL;
  }
  if (pending->result == NULL) *error = pending->error;
  return value_retain(pending->result);
}

const Type *pending_type(const Pending *pending) {
  return computation_type(pending->computation)->result;
}

void pending_cancel(Pending *pending) { pending->cancelled = true; }

void pending_release(Pending *pending) {
  if (pending == NULL || !shared_release(&pending->references)) return;
  /* Its thread may have been halfway through anything, so nothing of it is safe to free. */
  if (is_inherited(pending)) return;
  pending_cancel(pending);
  pthread_join(pending->thread, NULL);
  destroy(pending);
}
