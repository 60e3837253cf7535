#include "kernels/sort.h"
#include "kernels/search.h"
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

static bool search_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape sorted = shape_ranked(&call->shapes[0], 1);
  *result = shape_with_dtype(&call->shapes[1], DTYPE_INT32);
  return check_dtype(call, 0, DTYPES_FLOAT | 1 << DTYPE_INT32 | 1 << DTYPE_INT64, error) &&
         check_same_dtype(call, 0, 1, error) &&
         ((sorted.rank == 1 && sorted.dims[0] <= INT32_MAX) ||
          fail_shape(call, error, "needs a vector of fewer than 2^31 elements, but found %s",
                     LABEL(call, 0)));
}

static const char *run_search(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  search_run(kernel_state(kernel), out, operands[0], operands[1]);
  return NULL;
}

static void search_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Search search = {call->shapes[0].dtype, shape_elements(&call->shapes[0]), shape_elements(result)};
  kernel_set(kernel, run_search, search, 0);
}

const Op op_search_sorted = {
    .name = "search_sorted",
    .summary = "Counts, as int32, the elements of a sorted vector that are at most each value.",
    .parameters = {VALUE("sorted"), VALUE("values")},
    .shape = search_shape,
    .prepare = search_prepare,
};
