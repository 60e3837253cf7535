/* A fixed team of threads. */
#ifndef HANSA_BASE_THREADS_POOL_H
#define HANSA_BASE_THREADS_POOL_H

#include "base/error.h"

enum { MAX_THREADS = 1024 };

typedef struct Pool Pool;

/* The count includes the caller. 0 gives one thread for each core that the process may use. */
Pool *pool_create(size_t thread_count, Error *error);
void pool_destroy(Pool *pool);
/* 1 for NULL. */
size_t pool_thread_count(const Pool *pool);

/* Runs task(state, thread) on up to `wanted` threads, the caller being thread 0, and waits for
 * them. Only thread 0 is sure to run, as when the pool is NULL, is busy or was made before a fork,
 * so tasks must share out their work as they go. */
void pool_run(Pool *pool, size_t wanted, void (*task)(void *state, size_t thread), void *state);
/* A thread that joins this board has the help of the pool's idle threads: see
 * base/threads/sharing.h. NULL if the pool has none to give. */
struct Board *pool_board(Pool *pool);

#endif
