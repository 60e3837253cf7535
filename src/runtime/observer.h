/* How programs report their traffic. The observer is the activity's: see base/activity.h. */
#ifndef HANSA_RUNTIME_OBSERVER_H
#define HANSA_RUNTIME_OBSERVER_H

#include "ir/op.h"

/* What one call of an intrinsic moved in one direction. */
typedef struct {
  const Op *op;
  bool to_clients;
  const Type *member;
  Value *value; /* at the clients; may be NULL if the member's type alone gives its size */
  size_t client_count;
} Delivery;

/* Called on the thread that called the program. */
typedef struct Observer {
  bool (*observe)(void *state, const Delivery *delivery, Error *error);
  void *state;
} Observer;

#endif
