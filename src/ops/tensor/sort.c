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

static Sorting sorting_of(const TensorCall *call, const Shape *result) {
  int axis = 0;
  read_axis(call, 1, result->rank, -1, &axis, CHECKED);
  return (Sorting){call->shapes[0].dtype, axis_view(result, axis)};
}

static void sort_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Sorting sorting = sorting_of(call, result);
  kernel_set(kernel, run_sort, sorting, sort_scratch_bytes(sorting.view));
}

const Op op_sort = {
    .name = "sort",
    .summary = "Sorts floats upward along an axis, or along the last; NaN comes last.",
    .parameters = {VALUE("x"), OPTIONAL("axis")},
    .shape = sort_shape,
    .prepare = sort_prepare,
};

static bool argsort_shape(const TensorCall *call, Shape *result, Error *error) {
  int axis;
  *result = shape_with_dtype(&call->shapes[0], DTYPE_INT32);
  if (!check_dtype(call, 0, DTYPES_FLOAT | 1 << DTYPE_INT32 | 1 << DTYPE_INT64, error) ||
      !read_axis(call, 1, result->rank, -1, &axis, error))
    return false;
  return result->rank == UNKNOWN || result->dims[axis] <= INT32_MAX ||
         fail_shape(call, error, "needs fewer than 2^31 elements along axis %d, but found %s", axis,
                    LABEL(call, 0));
}

static const char *run_argsort(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  const Sorting *sorting = kernel_state(kernel);
  argsort_run(sorting->dtype, sorting->view, out, operands[0], scratch);
  return NULL;
}

static void argsort_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Sorting sorting = sorting_of(call, result);
  kernel_set(kernel, run_argsort, sorting, argsort_scratch_bytes(sorting.view));
}

const Op op_argsort = {
    .name = "argsort",
    .summary = "Gives the int32 positions that would sort an axis, or the last; ties keep their "
               "order.",
    .parameters = {VALUE("x"), OPTIONAL("axis")},
    .shape = argsort_shape,
    .prepare = argsort_prepare,
};
