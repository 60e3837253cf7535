/* What in-process executors share: types, threads, and a bounded cache of compiled programs. */
#ifndef HANSA_RUNTIME_ENGINE_H
#define HANSA_RUNTIME_ENGINE_H

#include "base/threads/pool.h"
#include "runtime/program.h"

enum { MAX_CACHED_PROGRAMS = 128 };

/* Thread-safe. It outlives the executors that use it. */
typedef struct Engine Engine;

/* The types outlive it. For the count, see pool_create. */
Engine *engine_create(Types *types, size_t thread_count, Error *error);
/* Accepts NULL. */
void engine_destroy(Engine *engine);
Types *engine_types(const Engine *engine);
Pool *engine_pool(const Engine *engine);
/* From now on, the host's engine runs the clients of every stage. No call may be in progress. */
void engine_offload(Engine *engine, const struct HansaEngine *lent);
/* Likewise, the clients' large products are made in bfloat16. Only if kernels_have_bfloat16. */
void engine_round_products(Engine *engine);

/* Compiles the computation unless a program for it is idle in the cache, and calls that. */
Value *engine_call(Engine *engine, Value *computation, Value *argument, bool reference,
                   ProgramCall call, Error *error);
/* Drops the compiled programs that are not running and whose computations pass the test, or with no
 * test all of those. Each keeps its small plans' working memory until then. */
void engine_forget(Engine *engine, bool (*test)(const Value *computation));
/* Frees the working memory of large plans that are not running, as engine_forget does too. */
void engine_shed_memory(Engine *engine);

#endif
