/* Reads the values that callers send, whose types must be worked out from what they hold. */
#ifndef HANSA_SERVICE_INTAKE_H
#define HANSA_SERVICE_INTAKE_H

#include <pthread.h>

#include "base/digest.h"
#include "service/host.h"
#include "values/value.h"

enum { MAX_KNOWN_PROGRAMS = 32 };

/* Thread-safe. It remembers the last programs, so that one sent again is not compiled again.
 * It remembers none that has parameters, since those belong to one caller. */
typedef struct {
  Types *types;
  Host *host;
  pthread_mutex_t lock;
  Digest digests[MAX_KNOWN_PROGRAMS];
  Value *programs[MAX_KNOWN_PROGRAMS];
  size_t next;
} Intake;

void intake_start(Intake *intake, Types *types, Host *host);
void intake_destroy(Intake *intake);

typedef struct {
  Value *value; /* NULL after a failure */
  const Type *type;
  Value *permit; /* the host's, for clients in the value; or NULL. Owned, as the value is */
  bool is_lazy;
  bool is_thunk; /* a computation that was no function, as one with no parameter */
} Taken;

static inline void taken_release(Taken taken) {
  value_release(taken.value);
  value_release(taken.permit);
}

Taken intake_read(Intake *intake, const Wire__Value *message, const ParameterProvider *parameters,
                  Error *error);

#endif
