#include "kernels/softmax.h"

#include "base/threads/sharing.h"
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

typedef struct {
  const Logits *shape;
  const CrossEntropy *buffers;
} Losses;

static void run_rows(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Losses *losses = state;
  Logits shape = {losses->shape->dtype, end - first, losses->shape->classes};
  CrossEntropy own = *losses->buffers;
  size_t skipped = first * dtype_size(shape.dtype);
  own.logits = (const char *)own.logits + skipped * shape.classes;
  own.labels += first;
  if (own.losses != NULL) own.losses = (char *)own.losses + skipped;
  if (own.gradient != NULL) {
    own.gradient = (char *)own.gradient + skipped * shape.classes;
    own.cotangent = (const char *)own.cotangent + skipped;
  }
  variant_for(shape.dtype)->cross_entropy(&shape, &own);
}

bool cross_entropy_run(const Logits *shape, const CrossEntropy *buffers) {
  if (!labels_fit(shape, buffers->labels)) return false;
  size_t cost = 2 * shape->rows * shape->classes;
  if (cost < LEAST_SHARED_COST)
    variant_for(shape->dtype)->cross_entropy(shape, buffers);
  else
    share_work((Work){run_rows, &(Losses){shape, buffers}, shape->rows, .cost = cost}, NULL);
  return true;
}
