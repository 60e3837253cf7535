/* Softmax over the rows of a FLOAT matrix. Large logits do not overflow, and NaN passes through. */
#ifndef HANSA_KERNELS_SOFTMAX_H
#define HANSA_KERNELS_SOFTMAX_H

#include <stdint.h>

#include "types/dtype.h"

typedef struct {
  DType dtype;
  size_t rows, classes;
} Logits;

void softmax_run(const Logits *shape, void *out, const void *logits);

/* Either result may be NULL, and only the gradient needs the cotangent:
 *   losses[r]   = -log softmax(logits[r])[labels[r]]
 *   gradient[r] = (softmax(logits[r]) - one_hot(labels[r])) * cotangent[r]
 * The gradient may be exactly the logits. */
typedef struct {
  void *losses, *gradient;
  const void *logits, *cotangent;
  const int32_t *labels;
} CrossEntropy;

/* False for a label outside [0, classes). */
bool cross_entropy_run(const Logits *shape, const CrossEntropy *buffers);

#endif
