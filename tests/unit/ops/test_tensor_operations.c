/* What the tensor rows give, and what they refuse. */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "ops/calls.h"
#include "ops/table.h"
#include "ops/tensor.h"

TestSuite(tensor_rows, .init = calls_start, .fini = calls_end);

static Value *run_call(const Call *call, Knowledge knowledge) {
  Value *argument;
  const Node *lambda = call_lambda(call, knowledge, DTYPES_ALL, &argument);
  return run_both_ways(lambda, argument);
}

static Value *run_text(const char *text) {
  Call call = call_from_text(text);
  Value *result = run_call(&call, KNOWN_SIZES);
  cr_assert(result != NULL, "%s: %s", text, calls_builder->error->message);
  return result;
}

static bool is_random(const Op *op) { return strncmp(op->name, "random_", 7) == 0; }

Test(tensor_rows, match_numpy_and_jax) {
  Error error = {0};
  size_t length;
  char *text =
      file_read(HANSA_SOURCE_ROOT "/tests/fixtures/ops/calls.txt", 1 << 20, &length, &error);
  cr_assert(text != NULL, "%s", error.message);
  Map seen = {0};
  for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
    if (*line == '#') continue;
    Call call = call_from_text(line);
    const Value *expected = call.operands[--call.count];
    for (Knowledge knowledge = 0; knowledge < KNOWLEDGE_COUNT; knowledge++)
      assert_values_close(run_call(&call, knowledge), expected, line);
    cr_assert(map_put(&seen, call.op, line, &error));
  }
  for (size_t row = 0; row < op_count(); row++) {
    const Op *op = op_at(row);
    bool wanted = op->kind == OP_TENSOR && !is_random(op);
    for (const Op *const *own = tensor_ops; wanted && *own != NULL; own++)
      cr_assert(*own != op || map_get(&seen, op) != NULL, "%s has no case", op->name);
  }
  map_destroy(&seen);
  memory_free(text);
}

/* Each is refused when compiling or, where its types say too little, when it runs. */
static const char *const refusals[][2] = {
    {"add; float32[2]; float32[3]", "cannot broadcast float32[2] and float32[3]"},
    {"add; float32[2]; int32 1", "cast(y, float32)"},
    {"add; bool 1; bool 1", "needs a numeric dtype"},
    {"add; str a; str b", "needs a numeric dtype"},
    {"divide; int32 1; int32 2", "divide integers with //"},
    {"exp; int32 1", "cast(x, float32)"},
    {"less; complex64 1 0; complex64 2 0", "an integer or float dtype"},
    {"select; int32 1; float32; float32", "needs bool for `condition`"},
    {"select; bool[2] 1 0; float32[3]; float32", "cannot broadcast"},
    {"cast; str 1; (3)", "converts only numbers and bool"},
    {"cast; float32; (11)", "needs a dtype"},
    {"same_shape; float32[2]; float32[3]", "needs float32[3]"},
    {"zeros; (2 -1)", "cannot make an axis of size -1"},
    {"zeros; (1 1 1 1 1 1 1 1 1 1 1 1 1)", "at most 12 axes"},
    {"zeros; (4294967296 4294967296 4294967296)", "elements"},
    {"iota; (-1)", "needs a count from 0"},
    {"iota; (1 2)", "needs one number"},
    {"size; float32[2]; (1)", "needs an axis from -1 to 0"},
    {"reduce_sum; float32[2,3]; (0 -2)", "axis 0 twice"},
    {"reduce_sum; float32; (0)", "a scalar has none"},
    {"reduce_sum; float32[2]; (0); (2)", "true or false"},
    {"argmax; float32[2,0]", "from 1 to 2^31 - 1 elements"},
    {"broadcast_like; float32[2]; float32[2,3]", "to broadcast to"},
    {"sum_like; float32[3]; float32[2,3]", "to broadcast to"},
    {"insert_axes; float32[2]; (2)", "needs an axis from -2 to 1"},
    {"reshape; float32[6]; (4 2)", "with 6 elements"},
    {"reshape; float32[6]; (4 -1)", "not a multiple of 4"},
    {"reshape; float32[6]; (-1 -1)", "only one size of -1"},
    {"reshape; float32[0]; (0 -1)", "beside a size of 0"},
    {"reshape_like; float32[6]; float32[5]", "with 6 elements"},
    {"transpose; float32[2,3]; (0)", "each axis"},
    {"transpose; float32[2,3]; (1 1)", "axis 1 twice"},
    {"slice; float32[2]; (1); (0)", "needs an axis"},
    {"pad_like; float32[3]; float32[4]; (0); (2)", "cannot fit"},
    {"slice_like; float32[2]; float32[3]; (0)", "cannot fit"},
    {"concatenate; float32[2,3]; float32[2,4]", "differ only along axis 0"},
    {"gather; float32[3]; int32[2] 0 3", "an index is negative, or not below"},
    {"gather; float32[3]; int32 -1", "an index is negative"},
    {"gather; float32[3]; int64 4294967296", "an index is negative, or not below"},
    {"gather; float32[0,2]; int32 0", "not below"},
    {"gather; float32[3,0]; int32 3", "not below"},
    {"gather; float32[3]; float32", "int32 or int64"},
    {"scatter_add; float32[2]; int32[2] 0 3; float32[3]", "not below"},
    {"scatter_add; float32[3]; int32[2] 0 1; float32[3]", "gather(like, indices, axis)"},
    {"scatter_max; float32[3]; int32[2] 0 3; float32[2]", "not below"},
    {"scatter_min; float32[3]; int32[2] 0 1; float32[3]", "gather(x, indices, axis)"},
    {"scatter_multiply; bool[1] 1; int32 0; bool 1", "a numeric dtype"},
    {"matmul; float32[2,3]; float32[2,3]", "transpose_y = true"},
    {"matmul; float32[2,2,3]; float32[3,3,2]", "equal leading sizes"},
    {"matmul; float32[2,2]; float64[2,2]", "one dtype"},
    {"cholesky; float32[2,3]", "a square matrix"},
    {"cholesky; float32[2]", "a square matrix"},
    {"solve_triangular; float32[2,2]; float32[3]", "a row for each"},
    {"solve_triangular; float32[2,2]; float32[2,2,2]", "a vector or a matrix"},
    {"solve_triangular; float32[2,2]; float64[2]", "one dtype"},
    {"incomplete_beta; float32; float32; float64", "one dtype for `a` and `x`"},
    {"cumulative_sum; float32", "a scalar has none"},
    {"cumulative_sum_within; float64[2,3]; float64[2]", "float64[3]"},
    {"cumulative_sum_below; float64[3]; int32[2] 0 1", "int32[3]"},
    {"search_sorted; float32[2,2]; float32", "a vector"},
    {"search_sorted; float32[2]; float64", "one dtype"},
    {"find_bins; float32[2,3]; float32[2,4]", "float32[3,?]"},
    {"find_bins; float32[2,1]; float32[1,256]; (4)", "up to 255 edges"},
    {"find_bins; float32[2,1]; float32[1,2]; (3)", "uint8 or uint16"},
    {"histogram; int64[1,1,2] 1 1; int32[1,3] 0 0 0; int64[1,1,1,1] 0; uint8[2,1] 0 0; int32[1] 0",
     "int32[1,2]"},
    {"histogram; int64[1,1,1] 1; int32[1,1] 0; int64[1] 0; uint8[1,1] 0; int32[1] 0",
     "[groups, keys"},
    {"descend; int32[1,1] 1; uint8[1,1] 0; int32[1,1] 0; int32[1,1,1] 0",
     "a node, a column or a bin"},
    {"descend; int32[1,1] 0; uint8[1,1] 1; int32[1,1] 0; int32[1,1,1] 0",
     "a node, a column or a bin"},
    {"descend; int32[1,1] 0; uint8[1,1] 0; int32[1,1] -1; int32[1,1,1] 0",
     "a node, a column or a bin"},
    {"walk_trees; float32[1,1]; bool[1] 0; int32[1,1,2] 0 0; float32[1,1,2]; bool[1,1,2,1] 0 0; "
     "float32[1,1,3]",
     "a power of 2"},
    {"walk_trees; float32[1,1]; bool[1] 0; int32[1,1,1] 0; float32[1,1,1]; bool[1,1,1,0]; "
     "float32[1,1,2]",
     "a side for missing"},
    {"argsort; bool[2] 1 0", "int32, int64, float32 or float64"},
    {"conv2d; float32[3,3,1]; float32[2,2,1,1]", "batch, height, width, channels"},
    {"conv2d; float32[1,3,3,2]; float32[2,2,1,1]", "equal channels"},
    {"conv2d; float32[1,3,3,1]; float32[4,2,1,1]", "window of height 4"},
    {"conv2d; float32[1,3,3,1]; float32[2,2,1,1]; (0)", "`strides` from 1"},
    {"conv2d; float32[1,3,3,1]; float32[2,2,1,1]; (1); (1 1 1)", "1, 2 or 4"},
    {"conv2d; float32[1,3,3,1]; float32[2,2,1,1]; (1); (2000000000)", "2^40"},
    {"convolve; float32[3,3]; float32[3,3]", "3 to 5 axes"},
    {"convolve; float32[1,3,1]; float32[2,2,1,1]", "[width, channels, outputs]"},
    {"convolve; float32[1,3,3]; float32[2,2,2]", "channels in whole groups"},
    {"convolve; float32[1,3,2]; float32[2,0,2]", "channels in whole groups"},
    {"convolve; float32[1,3,4]; float32[2,2,3]", "among 2 groups"},
    {"convolve; float32[1,3,1]; float32[2,1,1]; (1); (0); (3)", "dilated window of width 2"},
    {"convolve; float32[1,3,1]; float32[2,1,1]; (1); (0); (0)", "`dilations` from 1"},
    {"convolve; float32[1,2,2,2,1]; float32[1,1,1,1,1]; (1); (1 1)", "1, 3 or 6"},
    {"convolve_image_gradient; float32[1,3,1]; float32[2,1,1]; float32[1,3,1]", "float32[1,2,1]"},
    {"max_pool2d; float32[1,3,3,1]; (2); (2); (2)", "padding below"},
    {"softmax; float32[2,0]", "at least one class"},
    {"softmax; float32", "at least one class"},
    {"softmax_cross_entropy; float32[2,3]; int32[2] 0 3", "a label is negative, or not below"},
    {"softmax_cross_entropy; float32[2,3]; int32[2] -1 0", "a label is negative"},
    {"softmax_cross_entropy; float32[2,3]; int32[3] 0 0 0", "one label"},
    {"softmax_cross_entropy_gradient; float32[1,3]; int32[1] 3; float32[1]", "a label"},
    {"random_key; float32", "an integer dtype"},
    {"random_fold; int32[2] 1 2; int32 1", "random_key(seed)"},
    {"random_normal_like; uint32[2] 1 2; int32 1", "float32 or float64"},
};

Test(tensor_rows, refuse_what_does_not_fit) {
  for (size_t i = 0; i < COUNT_OF(refusals); i++) {
    Call call = call_from_text(refusals[i][0]);
    for (Knowledge knowledge = 0; knowledge < KNOWLEDGE_COUNT; knowledge++) {
      run_call(&call, knowledge);
      assert_refused(refusals[i][1], call.text);
    }
  }
}

Test(tensor_rows, keys_depend_on_the_number_and_not_on_its_dtype) {
  assert_values_close(run_text("random_key; int8 5"), run_text("random_key; uint64 5"), "key");
  Value *first = run_text("random_fold; uint32[2] 1 2; int32 1");
  assert_values_close(first, run_text("random_fold; uint32[2] 1 2; int64 1"), "fold");
  cr_assert(memcmp(first->data, run_text("random_fold; uint32[2] 1 2; int32 2")->data, 8) != 0);
  cr_assert(memcmp(first->data, run_text("random_fold; uint32[2] 1 3; int32 1")->data, 8) != 0);
}

Test(tensor_rows, draws_have_the_moments_of_their_distributions) {
  static const struct {
    const char *text;
    double mean, variance, lowest, highest;
  } draws[] = {
      {"random_uniform_like; uint32[2] 1 2; float32[40001]", 0.5, 1.0 / 12, 0, 1},
      {"random_uniform_like; uint32[2] 1 2; float64[40001]", 0.5, 1.0 / 12, 0, 1},
      {"random_normal_like; uint32[2] 1 2; float32[40001]", 0, 1, -7, 7},
      {"random_normal_like; uint32[2] 1 2; float64[40001]", 0, 1, -7, 7},
  };
  for (size_t i = 0; i < COUNT_OF(draws); i++) {
    const Value *drawn = run_text(draws[i].text);
    double count = (double)drawn->count, sum = 0, squares = 0;
    bool inside = true;
    for (size_t at = 0; at < drawn->count; at++) {
      double x =
          drawn->dtype == DTYPE_FLOAT32 ? ((float *)drawn->data)[at] : ((double *)drawn->data)[at];
      inside &= x >= draws[i].lowest && x < draws[i].highest;
      sum += x;
      squares += (x - draws[i].mean) * (x - draws[i].mean);
    }
    cr_assert(inside, "%s", draws[i].text);
    cr_assert(fabs(sum / count - draws[i].mean) < 4 * sqrt(draws[i].variance / count));
    cr_assert(fabs(squares / count / draws[i].variance - 1) < 4 * sqrt(2 / count));
  }
}
