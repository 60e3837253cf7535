#include "base/threads/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/activity.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/threads/sharing.h"

/* Plans and the reference executor recurse, within limits that assume a main thread's stack. */
enum { STACK_BYTES = 8 * 1024 * 1024 };
/* Rounds can follow one another within microseconds, and waking a sleeper takes far longer. */
enum { SPIN_COUNT = 2000 };

typedef struct {
  Pool *pool;
  size_t index;
  pthread_t thread;
  Scratch scratch; /* for helping */
} Worker;

struct Pool {
  struct NoiseSource *noise; /* the caller's, during a task */
  pthread_mutex_t lock;
  pthread_cond_t changed;
  Board board;
  Scratch scratch; /* for the caller of a task to help with */
  Worker *workers;
  size_t worker_count;
  size_t process;                    /* the generation that has the threads */
  atomic_size_t generation, running; /* polled outside the lock */
  bool busy, stopping;
  size_t wanted; /* 0 once the task takes no more threads */
  void (*task)(void *state, size_t thread);
  void *state;
};

static void wake(void *state) {
  Pool *pool = state;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->changed);
  pthread_mutex_unlock(&pool->lock);
}

/* Helps the other threads until the counter changes, and sleeps if they long need no help. */
static void idle_while(Pool *pool, const atomic_size_t *counter, size_t value, Scratch *scratch,
                       int spins) {
  Board *board = &pool->board;
  while (*counter == value) {
    if (board_help(board, scratch)) {
      spins = 0;
    } else if (++spins < SPIN_COUNT) {
      sched_yield();
    } else {
      pthread_mutex_lock(&pool->lock);
      board->sleeper_count++;
      if (*counter == value && board->open_count == 0)
        pthread_cond_wait(&pool->changed, &pool->lock);
      board->sleeper_count--;
      pthread_mutex_unlock(&pool->lock);
      spins = 0;
    }
  }
}

static void *work(void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  board_join(&pool->board);
  for (size_t seen = 0;;) {
    idle_while(pool, &pool->generation, seen, &worker->scratch, seen == 0 ? SPIN_COUNT : 0);
    pthread_mutex_lock(&pool->lock);
    seen = pool->generation;
    bool stops = pool->stopping, takes_part = worker->index < pool->wanted;
    pool->running += takes_part;
    pthread_mutex_unlock(&pool->lock);
    if (stops) return NULL;
    if (!takes_part) continue;
    pool->board.idle_count--;
    activity()->noise = pool->noise;
    pool->task(pool->state, worker->index);
    pool->board.idle_count++;
    if (--pool->running == 0) wake(pool);
  }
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
  pool->board.idle_count = pool->worker_count;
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
  pthread_cond_init(&pool->changed, NULL);
  pool->board.wake = wake;
  pool->board.state = pool;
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
  pthread_cond_broadcast(&pool->changed);
  pthread_mutex_unlock(&pool->lock);
  for (size_t i = 0; i < pool->worker_count; i++) {
    pthread_join(pool->workers[i].thread, NULL);
    memory_free(pool->workers[i].scratch.bytes);
  }
  pthread_cond_destroy(&pool->changed);
  memory_free(pool->scratch.bytes);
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
  if (idle) pthread_cond_broadcast(&pool->changed);
  return idle;
}

static bool has_helpers(const Pool *pool) {
  return pool_thread_count(pool) > 1 && has_threads(pool);
}

Board *pool_board(Pool *pool) { return has_helpers(pool) ? &pool->board : NULL; }

void pool_run(Pool *pool, size_t wanted, void (*task)(void *state, size_t thread), void *state) {
  bool shared = wanted > 1 && has_helpers(pool) && offer(pool, wanted, task, state);
  task(state, 0);
  if (!shared) return;
  pthread_mutex_lock(&pool->lock);
  pool->wanted = 0;
  pthread_mutex_unlock(&pool->lock);
  pool->board.idle_count++;
  for (size_t running; (running = pool->running) > 0;)
    idle_while(pool, &pool->running, running, &pool->scratch, 0);
  pool->board.idle_count--;
  pthread_mutex_lock(&pool->lock);
  pool->busy = false;
  pthread_mutex_unlock(&pool->lock);
}
