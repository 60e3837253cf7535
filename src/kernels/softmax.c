#include "kernels/softmax.h"

#include "kernels/variant.h"

/* With no early exit, the compiler takes a vector at a time. */
static bool labels_fit(const Logits *shape, const int32_t *labels) {
  uint32_t limit = (uint32_t)smaller(shape->classes, (size_t)INT32_MAX + 1), misses = 0;
  for (size_t row = 0; row < shape->rows; row++) misses |= (uint32_t)labels[row] >= limit;
  return misses == 0;
}

void softmax_run(const Logits *shape, void *out, const void *logits) {
  if (shape->classes > 0) variant_for(shape->dtype)->softmax(shape, out, logits);
}

bool cross_entropy_run(const Logits *shape, const CrossEntropy *buffers) {
  if (!labels_fit(shape, buffers->labels)) return false;
  variant_for(shape->dtype)->cross_entropy(shape, buffers);
  return true;
}
