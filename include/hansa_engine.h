/* How the Python package lends the library a second engine, which runs the clients of each stage.
 *
 * This header is private to the two: it is not installed with hansa.h, and any release may change
 * it. docs/architecture.md has the whole path.
 *
 * Several values of some leaves cross in PACKED form, as a list of tensors. A leaf that is a tensor
 * adds two: its shapes, as int64[values, rank], or with one row if they are all the same, where -1
 * pads a lower rank; and all its elements, end to end. A leaf that is a sequence adds its lengths,
 * as int64[values], and then its source. If the source is empty, the leaves of all the elements
 * follow, packed. If not, the elements are batches of stored rows: the source is their table's
 * number and count of rows, as int64[2], and is followed by each batch's count of rows, as int64,
 * and by all the rows' positions in the table, as uint32. */
#ifndef HANSA_ENGINE_H
#define HANSA_ENGINE_H

#include "hansa.h"

/* The clients' part of one stage of a program. One thread uses it at a time. */
typedef struct HansaStage HansaStage;

typedef struct HansaEngine {
  /* Whether the program that has just been compiled calls code that only this engine should run. */
  bool (*is_needed)(void *state);
  /* Comes once, before any stage. The device may be NULL, and so may 0 threads leave the choice to
   * the engine. The name of the device that it will use lasts as long as the state. */
  HansaStatus (*open)(void *state, const char *device, bool uses_bfloat16, size_t thread_count,
                      const char **name, HansaError *error);
  /* Runs all the clients, and ends with hansa_stage_finish. `shared` is a struct of the packed
   * leaves that the server shares. *compiled starts as NULL, and is kept for the next call. */
  HansaStatus (*run)(void *state, HansaStage *stage, void **compiled, HansaValue *shared,
                     size_t client_count, HansaError *error);
  HansaRelease *release; /* of what `run` has left in *compiled */
  void *state;
} HansaEngine;

/* The engine outlives the job's runs. The options --engine and --device then choose it. */
HANSA_API void hansa_job_lend_engine(HansaJob *job, const HansaEngine *engine);

/* The name of each operation that a listing can hold, and then NULL. */
HANSA_API const char *hansa_stage_operation(size_t index);
/* The stage's functions as JSON, which src/runtime/offload/listing.h describes. */
HANSA_API const char *hansa_stage_listing(const HansaStage *stage);
/* The tensor of a slot that the listing calls constant. The stage owns it. */
HANSA_API HansaValue *hansa_stage_constant(const HansaStage *stage, size_t slot);
/* What a tensor operation gives for operands of these sizes, whose dtypes are not read. There is
 * one for each parameter that is a tensor. The sizes last until the next call. */
HANSA_API HansaStatus hansa_stage_shape(HansaStage *stage, size_t step, const HansaShape *operands,
                                        HansaShape *out, HansaError *error);

/* The rest are for `run` alone, which may leave them to another thread while it waits. Packed
 * values come back as a struct. */

/* Fails with HANSA_CANCELLED once the call is to stop. */
HANSA_API HansaStatus hansa_stage_check(const HansaStage *stage, HansaError *error);
/* The leaves that are read of the clients from `first` on. It lowers *count, to no less than 1, if
 * they would take more than those bytes. */
HANSA_API HansaStatus hansa_stage_read(HansaStage *stage, size_t first, size_t *count,
                                       size_t most_bytes, HansaValue **out, HansaError *error);
/* Copies one column of some rows of a table that hansa_stage_read has named in this call. A table's
 * number is never given to another, and its rows never change. */
HANSA_API void hansa_stage_copy_rows(const HansaStage *stage, int64_t table, size_t column,
                                     const uint32_t *positions, size_t count, void *out);
/* Runs a step that takes no function on the native engine, once for each of those clients. */
HANSA_API HansaStatus hansa_stage_call(HansaStage *stage, size_t step, const int64_t *clients,
                                       size_t count, HansaValue *const *operands, HansaValue **out,
                                       HansaError *error);
/* Writes what a step of private_sum draws under that key and deviation, which is its noise; or what
 * one of private_sample does at that rate, which is 1 for each row that it takes, and else 0. */
HANSA_API void hansa_stage_draw(const HansaStage *stage, size_t step, const uint32_t *key,
                                double parameter, double *out, size_t count);
/* Shows a tensor as that client's `print` would. With no stage, it is for an external function that
 * the native engine has called, and the client is not read. */
HANSA_API HansaStatus hansa_stage_print(const HansaStage *stage, size_t client, const char *label,
                                        HansaValue *tensor, HansaError *error);
/* Gives what the clients from `first` on keep. A later call may replace that. */
HANSA_API HansaStatus hansa_stage_keep(HansaStage *stage, size_t first, size_t count,
                                       HansaValue *const *kept, HansaError *error);
HANSA_API HansaStatus hansa_stage_finish(HansaStage *stage, HansaValue *const *accumulator,
                                         HansaError *error);

#endif
