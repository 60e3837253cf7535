#include "kernels/sort.h"
#include "ops/tensor/rules.h"

typedef struct {
  DType dtype;
  AxisView view;
} Sorting;

static bool sort_shape(const TensorCall *call, Shape *result, Error *error) {
  int axis;
  *result = call->shapes[0];
  return check_dtype(call, 0, DTYPES_FLOAT, error) &&
         read_axis(call, 1, result->rank, -1, &axis, error);
}

static const char *run_sort(const Kernel *kernel, void *out, const void *const *operands,
                            void *scratch) {
  const Sorting *sorting = kernel_state(kernel);
  sort_run(sorting->dtype, sorting->view, out, operands[0], scratch);
  return NULL;
}

static void sort_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  int axis = 0;
  read_axis(call, 1, result->rank, -1, &axis, CHECKED);
  Sorting sorting = {result->dtype, axis_view(result, axis)};
  kernel_set(kernel, run_sort, sorting, sort_scratch_bytes(sorting.view));
}

const Op op_sort = {
    .name = "sort",
    .summary = "Sorts floats upward along an axis, or along the last; NaN comes last.",
    .parameters = {VALUE("x"), OPTIONAL("axis")},
    .shape = sort_shape,
    .prepare = sort_prepare,
};
