/* The kinds of executor. Each retains the children that it is given, and a NULL child that is
 * required gives NULL. */
#ifndef HANSA_RUNTIME_EXECUTORS_H
#define HANSA_RUNTIME_EXECUTORS_H

#include "base/text.h"
#include "runtime/executor.h"

/* Walks programs as they are written. */
Executor *reference_executor(Engine *engine, size_t client_count, Error *error);
/* Runs local functions on plans, and refuses placements. */
Executor *leaf_executor(Engine *engine, Error *error);

/* Runs stages for that many clients. With no leaf, it fuses each client's work and runs it on the
 * engine's threads, up to the limit (0 is none). With one, that runs every local function. */
Executor *federating_executor(Engine *engine, size_t client_count, size_t thread_limit,
                              Executor *leaf, Error *error);

/* Gives each child its own range of clients, a whole stage in one call, and merges in order. */
Executor *composing_executor(Engine *engine, Executor *const *children, size_t count, Error *error);

/* Interprets lambdas, blocks, references, structs and selections. Each other call goes to the child
 * as a closed function of what it reads. */
Executor *resolving_executor(Executor *child, Error *error);
/* Runs a lone sequence_map, lazily, or sequence_reduce by giving the child an element at a time. */
Executor *sequence_executor(Executor *child, Error *error);

enum { MAX_CACHED_RESULTS = 1000, MAX_CACHED_BYTES = 256 * 1024 * 1024 };
/* Remembers the results of pure computations by the contents of their arguments. */
Executor *caching_executor(Executor *child, Error *error);

/* Thread-safe. It outlives the executors that write to it. */
typedef struct Sizes Sizes;

Sizes *sizes_create(Error *error);
/* Accepts NULL. */
void sizes_destroy(Sizes *sizes);
uint64_t sizes_total_bits(Sizes *sizes, bool to_clients);
/* As a JSON object: see docs/executors.md. */
void sizes_print(Sizes *sizes, Text *text);

/* Logs what reaches and leaves the clients, their own arguments and results included. With no log,
 * it keeps its own. */
Executor *sizing_executor(Executor *child, Sizes *sizes, Error *error);
/* NULL for another kind of executor. */
Sizes *sizing_log(const Executor *executor);

#endif
