/* Hands a pass to an engine that the host has lent, and serves that engine's requests while it
 * runs. hansa_engine.h documents each of them, under its name there. */
#ifndef HANSA_RUNTIME_OFFLOAD_OFFLOAD_H
#define HANSA_RUNTIME_OFFLOAD_OFFLOAD_H

#include "base/activity.h"
#include "hansa_engine.h"
#include "runtime/offload/listing.h"
#include "runtime/offload/packing.h"

struct HansaStage {
  const HansaEngine *engine;
  const Pass *pass;
  Listing listing;
  bool *is_read; /* by leaf of a client's own values */
  void *compiled;
  Shape shape; /* the last that was asked for */

  /* The call in progress. */
  PassCall *call;
  Activity activity; /* its thread's, for whichever thread the engine works on */
  Tables tables;
};

/* The engine and the pass outlive it. */
HansaStage *offload_create(const HansaEngine *engine, const Pass *pass, Error *error);
/* Accepts NULL. */
void offload_destroy(HansaStage *stage);
/* As pass_run. */
bool offload_run(HansaStage *stage, PassCall *call, Error *error);

bool offload_shape(HansaStage *stage, size_t step, const HansaShape *operands, Error *error);
Value *offload_read(HansaStage *stage, size_t first, size_t *count, size_t most_bytes,
                    Error *error);
Value *offload_call(HansaStage *stage, size_t step, const int64_t *clients, size_t count,
                    Value *const *operands, Error *error);
bool offload_keep(HansaStage *stage, size_t first, size_t count, Value *const *kept, Error *error);
bool offload_finish(HansaStage *stage, Value *const *accumulator, Error *error);

#endif
