/* Follows the operations that a builder records, as if a batch had each of two numbers of rows.
 *
 * An ONNX graph computes sizes and axes as tensors, but Hansa needs them when compiling, and the
 * number of rows is not known by then. What is the same for both numbers is a constant, and what
 * differs shows where the rows are. Failure is the builder's. */
#ifndef HANSA_FORMATS_ONNX_PROBE_H
#define HANSA_FORMATS_ONNX_PROBE_H

#include "base/map.h"
#include "ir/builder.h"

enum { PROBE_COUNT = 2 };

typedef struct {
  Builder *builder;
  int64_t rows[PROBE_COUNT];
  const Scope *scope; /* the outermost that it follows */
  size_t first_local; /* of that scope */
  Map tensors;
} Probe;

/* Starts from what the builder records next. End with probe_destroy. */
Probe probe_start(Builder *builder, int64_t few_rows, int64_t many_rows);
void probe_destroy(Probe *probe);

/* Says that the tensor's first axis is the rows. */
bool probe_add_batch(Probe *probe, const Node *tensor);
/* Takes in what has been recorded. Fails if that does not work for both numbers of rows. */
bool probe_advance(Probe *probe);

/* These three tell of what probe_advance has taken in. A size may still be UNKNOWN. */
Shape probe_shape(const Probe *probe, const Node *tensor, size_t which);
/* If the tensor's one unknown axis merges [a, rows, b], the size a. Otherwise 0. */
int64_t probe_size_before_rows(const Probe *probe, const Node *tensor);
/* Borrowed. NULL, with no error, if it depends on the data or is large. */
const Value *probe_value(Probe *probe, const Node *tensor, size_t which);

#endif
