/* Finds where a NaN or an infinity was made. It runs a function on the reference executor, and has
 * each tensor that is not finite remember which operation is to blame. One that never reaches the
 * result, such as a mask's -inf or the unused side of a select, is never blamed. */
#ifndef HANSA_RUNTIME_ORIGINS_H
#define HANSA_RUNTIME_ORIGINS_H

#include "base/map.h"
#include "ir/node.h"
#include "runtime/reference.h"

/* In order of how likely it is to be a fault. */
typedef enum {
  ORIGIN_GIVEN,   /* it was in a constant or an input, and the call is the first to pass it on */
  ORIGIN_AT_ZERO, /* an exact infinity, such as log(0), which may be meant */
  ORIGIN_COMPUTED
} OriginKind;

typedef struct Origin {
  OriginKind kind;
  const Node *call; /* NULL for a weight that was not finite to begin with */
  bool is_nan;
  const struct Origin *infinity; /* or NULL: one that may be meant, of which the call made a NaN */
  const char *weight;            /* or NULL: one that the call reads, or else the nearest */
  bool reads_weight;
  size_t serial; /* in order of time */
} Origin;

/* Start from {0}. It owns the origins, and must outlive the values that it gives. */
typedef struct {
  Watcher watcher;
  Arena arena;
  Map differentiated; /* lines of source, by their first byte */
  size_t serial;
} Origins;

void origins_destroy(Origins *origins);

/* The same tensor, as the weight of that name, which is borrowed. */
Value *origins_name_weight(Origins *origins, Value *tensor, const char *name, Error *error);
/* As reference_call, for a lambda from compile_expand. */
Value *origins_call(Origins *origins, const Node *lambda, Value *argument, Error *error);

/* For a tensor of the result: why it is not finite or, if it is a scalar that follows from a failed
 * test of a number, as in cast(not is_finite(x), float32), why that number is not. Else NULL. */
const Origin *origins_find(const Value *tensor);
/* Whether a gradient has been taken of the line that the call stands for. */
bool origins_is_forward(const Origins *origins, const Node *call);

#endif
