#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/activity.h"
#include "base/memory.h"
#include "base/process.h"

/* Plans and the reference executor recurse, within limits that assume a main thread's stack. */
enum { STACK_BYTES = 8 * 1024 * 1024 };
/* Rounds can follow one another within microseconds, and waking a sleeper takes far longer. */
enum { SPIN_COUNT = 2000 };

typedef struct {
  Pool *pool;
  size_t index;
  pthread_t thread;
} Worker;

struct Pool {
  struct NoiseSource *noise; /* the caller's, during a task */
  pthread_mutex_t lock;
  pthread_cond_t started, finished;
  Worker *workers;
  size_t worker_count;
  size_t process;                    /* the generation that has the threads */
  atomic_size_t generation, running; /* written under the lock, and polled outside it */
  bool busy, stopping;
  size_t wanted; /* 0 once the task takes no more threads */
  void (*task)(void *state, size_t thread);
  void *state;
};

/* With the lock held: polls for a moment with it released. */
static void spin_while(Pool *pool, atomic_size_t *counter, size_t value) {
  pthread_mutex_unlock(&pool->lock);
  for (int i = 0; i < SPIN_COUNT && atomic_load(counter) == value; i++) sched_yield();
  pthread_mutex_lock(&pool->lock);
}

static void *work(void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  pthread_mutex_lock(&pool->lock);
  for (size_t seen = 0;;) {
    while (pool->generation == seen) pthread_cond_wait(&pool->started, &pool->lock);
    if (pool->stopping) break;
    seen = pool->generation;
    if (worker->index >= pool->wanted) continue;
    pool->running++;
    pthread_mutex_unlock(&pool->lock);
    activity()->noise = pool->noise;
    pool->task(pool->state, worker->index);
    pthread_mutex_lock(&pool->lock);
    if (--pool->running == 0) pthread_cond_signal(&pool->finished);
    spin_while(pool, &pool->generation, seen);
  }
  pthread_mutex_unlock(&pool->lock);
  return NULL;
}

static bool start_workers(Pool *pool, size_t count, Error *error) {
  pool->workers = memory_allocate(count, sizeof *pool->workers, error);
  if (pool->workers == NULL) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int cause = 0;
  while (cause == 0 && pool->worker_count < count) {
    Worker *worker = &pool->workers[pool->worker_count];
    *worker = (Worker){.pool = pool, .index = pool->worker_count + 1};
    cause = pthread_create(&worker->thread, &attributes, work, worker);
    pool->worker_count += cause == 0;
  }
  pthread_attr_destroy(&attributes);
  if (cause == 0) return true;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot start %zu threads: %s", count + 1, strerror(cause));
  return fail_hint(error, "ask for fewer threads");
}

Pool *pool_create(size_t thread_count, Error *error) {
  if (thread_count > MAX_THREADS) {
    error_set(error, HANSA_LIMIT_ERROR, "%zu threads are more than the limit of %d", thread_count,
              MAX_THREADS);
    return NULL;
  }
  Pool *pool = memory_allocate(1, sizeof *pool, error);
  if (pool == NULL) return NULL;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->started, NULL);
  pthread_cond_init(&pool->finished, NULL);
  pool->process = process_generation();
  if (thread_count == 0) thread_count = process_core_count();
  if (start_workers(pool, (thread_count < MAX_THREADS ? thread_count : MAX_THREADS) - 1, error))
    return pool;
  pool_destroy(pool);
  return NULL;
}

static bool has_threads(const Pool *pool) { return pool->process == process_generation(); }

static void stop_workers(Pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pool->stopping = true;
  pool->generation++;
  pthread_cond_broadcast(&pool->started);
  pthread_mutex_unlock(&pool->lock);
  for (size_t i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i].thread, NULL);
  pthread_cond_destroy(&pool->started);
  pthread_cond_destroy(&pool->finished);
  pthread_mutex_destroy(&pool->lock);
}

void pool_destroy(Pool *pool) {
  if (pool == NULL) return;
  if (has_threads(pool)) stop_workers(pool);
  memory_free(pool->workers);
  memory_free(pool);
}

size_t pool_thread_count(const Pool *pool) { return pool != NULL ? pool->worker_count + 1 : 1; }

static bool offer(Pool *pool, size_t wanted, void (*task)(void *, size_t), void *state) {
  pthread_mutex_lock(&pool->lock);
  bool idle = !pool->busy;
  if (idle) {
    pool->busy = true;
    pool->wanted = wanted;
    pool->task = task;
    pool->noise = activity()->noise;
    pool->state = state;
    pool->generation++;
  }
  pthread_mutex_unlock(&pool->lock);
  if (idle) pthread_cond_broadcast(&pool->started);
  return idle;
}

void pool_run(Pool *pool, size_t wanted, void (*task)(void *state, size_t thread), void *state) {
  bool shared = wanted > 1 && pool_thread_count(pool) > 1 && has_threads(pool) &&
                offer(pool, wanted, task, state);
  task(state, 0);
  if (!shared) return;
  pthread_mutex_lock(&pool->lock);
  pool->wanted = 0;
  if (pool->running > 0) spin_while(pool, &pool->running, pool->running);
  while (pool->running > 0) pthread_cond_wait(&pool->finished, &pool->lock);
  pool->busy = false;
  pthread_mutex_unlock(&pool->lock);
}
