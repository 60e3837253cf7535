/* The executors that callers have asked a worker for, and the ids of their values. */
#ifndef HANSA_SERVICE_LEASES_H
#define HANSA_SERVICE_LEASES_H

#include "privacy/masking.h"
#include "runtime/executor.h"
#include "service/store.h"

enum { MAX_LEASES = 1024, MAX_LEASE_VALUES = 1000000 };

/* Thread-safe. */
typedef struct Leases Leases;

typedef struct {
  char text[40];
} IdText;

typedef struct {
  char text[128];
} CallerText;

Leases *leases_create(Engine *engine, Error *error);
/* Accepts NULL. */
void leases_destroy(Leases *leases);

/* One caller's equal requests share a lease, which lasts until each has been closed. */
bool leases_open(Leases *leases, const char *caller, size_t client_count, IdText *id, Error *error);
void leases_close(Leases *leases, const Wire__Id *id);
/* Says that the caller is still there. */
void leases_touch(Leases *leases, const char *caller);
bool leases_has_caller(Leases *leases, const CallerText *caller);
/* Ends the leases of callers not heard from for that long, and gives their number. */
size_t leases_expire(Leases *leases, double seconds);

/* These fail with CODE_STALE for a lease that is not open. Each result is owned. */
Executor *leases_executor(Leases *leases, const Wire__Id *id, Error *error);
/* The caller that opened the lease. The rest of the text is zeros. */
bool leases_caller(Leases *leases, const Wire__Id *id, CallerText *caller, Error *error);
Stored *leases_find(Leases *leases, const Wire__Id *id, const Wire__Id *value, Error *error);
/* Takes the value. NULL fails. */
bool leases_add(Leases *leases, const Wire__Id *id, Stored *stored, IdText *made, Error *error);
void leases_remove(Leases *leases, const Wire__Id *id, const Wire__Id *value);

/* Swaps in the value's part in a secure sum, and gives the one that it had. A value that has gone
 * destroys what it is given. */
Party *leases_swap_party(Leases *leases, const Wire__Id *id, const Wire__Id *value, Party *party);

#endif
