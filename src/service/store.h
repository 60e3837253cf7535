/* The values that callers hold at a worker, some of which are still being worked out. */
#ifndef HANSA_SERVICE_STORE_H
#define HANSA_SERVICE_STORE_H

#include <locale.h>

#include "base/digest.h"
#include "runtime/executor.h"
#include "service/intake.h"
#include "service/transport.h"

enum { MAX_RUNNING_CALLS = 256 };

typedef struct {
  size_t held_bytes;  /* of all callers' values together */
  double run_seconds; /* of one call */
  bool defers_calls;  /* they get no thread, and wait for store_run_deferred */
} StoreLimits;

/* Thread-safe. */
typedef struct Store Store;

typedef enum { STORED_VALUE, STORED_STRUCT, STORED_SELECTION, STORED_CALL } StoredKind;

/* Others read only the first three members, which never change. */
typedef struct Stored {
  const Type *type;
  Digest lineage; /* of all that the caller sent to make it; the same at sites sent the same */
  bool is_lazy;   /* holds clients that no check of the value can see into */
  Store *store;
  StoredKind kind;
  size_t references, index, byte_count;
  Value *value, *permit;
  Error *failure;
  Executor *executor;
  double deadline;
  bool is_running, is_late;
  atomic_bool cancelled;
  size_t count;
  struct Stored *parts[];
} Stored;

/* Calls run in the caller's locale. The host outlives it. */
Store *store_create(Host *host, StoreLimits limits, Error *error);
/* Waits for the calls that are running, once every value has been released. Accepts NULL. */
void store_destroy(Store *store);
/* Stops calls that have run too long. */
void store_sweep(Store *store);
/* Only for a store that one thread uses, which must call it after each request. */
void store_run_deferred(Store *store);

/* Takes the value and its permit. */
Stored *stored_value(Store *store, Taken taken, const Digest *lineage, Error *error);
Stored *stored_struct(Store *store, const Type *type, Stored *const *fields, Error *error);
Stored *stored_selection(Stored *source, size_t index, Error *error);
/* Starts the call on a thread. The argument may be NULL. */
Stored *stored_call(Executor *executor, Stored *function, Stored *argument, Error *error);

Stored *stored_retain(Stored *stored);
/* A call that nobody holds is cancelled. Accepts NULL. */
void stored_release(Stored *stored);

/* The call whose result this is, or is a part of; else NULL. It lasts as long as this does. */
const Stored *stored_origin(const Stored *stored);
/* Waits for the value. */
Value *stored_await(Stored *stored, Patience *patience, Error *error);

#endif
