#include "kernels/softmax.h"

#include "kernels/variant.h"

static bool labels_fit(const Logits *shape, const int32_t *labels) {
  for (size_t row = 0; row < shape->rows; row++)
    if ((size_t)labels[row] >= shape->classes) return false;
  return true;
}

void softmax_run(const Logits *shape, void *out, const void *logits) {
  if (shape->classes > 0) variant_for(shape->dtype)->softmax(shape, out, logits);
}

bool cross_entropy_run(const Logits *shape, const CrossEntropy *buffers) {
  if (!labels_fit(shape, buffers->labels)) return false;
  variant_for(shape->dtype)->cross_entropy(shape, buffers);
  return true;
}
