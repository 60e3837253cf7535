#include "kernels/movement.h"
#include "trial.h"

typedef struct {
  Shape shape;
  int order[MAX_RANK];
} Subject;

static void run_transpose(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Subject subject = *(const Subject *)trial->subject;
  subject.shape.dtype = dtype;
  transpose_run(&subject.shape, subject.order, out, operands[0]);
}

Test(kernels, transposes_in_any_order) {
  static const int64_t extents[] = {0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 37};
  for (int round = 0; round < 500; round++) {
    Subject subject = {.shape.rank = (int)pick(5)};
    for (int axis = 0; axis < subject.shape.rank; axis++) {
      subject.shape.dims[axis] = extents[pick(COUNT_OF(extents))];
      size_t place = pick(axis + 1);
      subject.order[axis] = subject.order[place];
      subject.order[place] = axis;
    }
    size_t count = shape_elements(&subject.shape);
    Trial trial = {"transpose", &subject, run_transpose, {count}, .out_count = count};
    trial_start(&trial);
    for (size_t at = 0; at < count; at++) {
      int64_t rest = (int64_t)at, source = 0;
      for (int i = subject.shape.rank - 1; i >= 0; i--) {
        int axis = subject.order[i];
        source += rest % subject.shape.dims[axis] *
                  shape_product(&subject.shape, axis + 1, subject.shape.rank);
        rest /= subject.shape.dims[axis];
      }
      trial.expected[at] = trial.operands[0][source];
    }
    trial_check(&trial);
  }
}

Test(kernels, gather_and_its_adjoint) {
  Indexing indexing = {DTYPE_INT16, DTYPE_INT64, {2, 3, 1}, 3};
  int16_t table[] = {1, 2, 3, 4, 5, 6}, rows[6];
  int64_t indices[] = {2, 0, 2};
  cr_assert(gather_run(&indexing, rows, table, indices));
  cr_assert_arr_eq(rows, ((int16_t[]){3, 1, 3, 6, 4, 6}), sizeof rows);
  cr_assert(scatter_run(&indexing, ELEMENT_ADD, table, NULL, rows, indices));
  cr_assert_arr_eq(table, ((int16_t[]){1, 0, 6, 4, 0, 12}), sizeof table);
  cr_assert_not(gather_run(&indexing, rows, table, (int64_t[]){0, 3, 0}));
  indexing.index_dtype = DTYPE_INT32;
  cr_assert_not(scatter_run(&indexing, ELEMENT_ADD, table, NULL, rows, (int32_t[]){0, 0, -1}));
}
