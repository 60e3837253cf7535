/* The gradient rule of every row. */
#include <string.h>

#include "ops/calls.h"
#include "ops/table.h"
#include "ops/tensor.h"

TestSuite(gradients, .init = calls_start, .fini = calls_end);

#define SIGNED "float64[2,3] -1.2 0.7 0.3 -0.4 1.6 -2.1"
#define SQUARE "float64[3,3] 2 9 9 0.5 3 9 -1 0.7 4"
#define IMAGES "float64[2,4,3,2]"

/* Away from kinks. Every elementwise row of two operands also meets each of `broadcasts`. */
static const char *const cases[] = {
    "negate; " SIGNED,
    "abs; " SIGNED,
    "relu; " SIGNED,
    "exp; " SIGNED,
    "log; float64[2,3]",
    "sqrt; float64[2,3]",
    "tanh; " SIGNED,
    "sigmoid; " SIGNED,
    "sin; " SIGNED,
    "cos; " SIGNED,
    "log1p; float64[2,3]",
    "expm1; " SIGNED,
    "erf; " SIGNED,
    "erfc; " SIGNED,
    "log_gamma; " SIGNED,
    "digamma; float64[3] 0.7 3 20",
    "trigamma; float64[3] -1.4 3 20",
    "polygamma; float64[2] 2.5 3.5; float64[2] 2 15",
    "add; " SIGNED "; float64[3]",
    "subtract; " SIGNED "; float64[3]",
    "multiply; " SIGNED "; float64[3]",
    "divide; float64[3]; " SIGNED,
    "modulo; float64[3] 5.3 -4.1 7.7; " SIGNED,
    "power; float64[3]; " SIGNED,
    "atan2; " SIGNED "; float64[3] -1 2 -0.5",
    "minimum; " SIGNED "; float64[3]",
    "maximum; " SIGNED "; float64[3]",
    "relu_gate; " SIGNED "; float64[2,3]",
    "select; bool[2,1] 1 0; float64[3]; float64",
    "select; bool 1; float64[2,3]; float64[3]",
    "cast; float64[3]; (2)",
    "same_shape; float64[2,3]; float64[2,3]",
    "reduce_sum; float64[2,3]",
    "reduce_sum; float64[3]; (0)",
    "reduce_sum; float64[2,3,2]; (0 -1)",
    "reduce_sum; float64[2,3]; (1); (1)",
    "reduce_sum; float64[2,3]; (); (1)",
    "reduce_sum; float64[0,3]; (0)",
    "reduce_min; float64[2,3]",
    "reduce_min; float64[2,3,2]; (-2); (1)",
    "reduce_max; float64[2,3,2]; (2 0)",
    "broadcast_like; float64[2,1]; float64[2,2,3]",
    "broadcast_like; float64; float64[3]",
    "sum_like; float64[2,2,3]; float64[2,1]",
    "sum_like; float64[3]; float64",
    "insert_axes; float64[2,3]; (0 -1)",
    "reshape; float64[2,3]; (3 -1)",
    "reshape; float64[1,1]; ()",
    "reshape_like; float64[2,3]; float64[6]",
    "transpose; float64[2,3]",
    "transpose; float64[2,3,4]; (1 -1 0)",
    "slice; float64[2,5]; (1); (1); (-1)",
    "slice; float64[5,2]; (0); (-2)",
    "slice; float64[3]; (0); (7)",
    "slice_like; float64[2,5]; float64[2,2]; (1); (1)",
    "slice_like; float64[2,5]; float64[2,2]; (1)",
    "pad_like; float64[2,2]; float64[2,5]; (-1); (2)",
    "concatenate; float64[2,3]; float64[1,3]",
    "concatenate; float64[2,0]; float64[2,2]; (-1)",
    "gather; float64[3,2]; int32[2,2] 2 0 2 2",
    "gather; float64[2,3]; int64 1; (1)",
    "scatter_add; float64[2,3]; int32[3] 1 3 1; float64[2,4]; (1)",
    "scatter_multiply; float64[2,4]; int32[3] 1 3 1; " SIGNED "; (1)",
    "scatter_multiply; float64[4] 2 0 3 0; int32[6] 0 0 1 2 2 3; float64[6] 0 1.5 2 0 0 0",
    "scatter_min; float64[2,2] 0 1 -1 2; int32[3] 1 0 1; " SIGNED "; (1)",
    "scatter_max; float64[3] 0.5 9 1; int64[2,3] 0 0 1 2 2 2; " SIGNED,
    "matmul; float64[2,3]; float64[3,4]",
    "matmul; float64[3,2]; float64[3,4]; (1)",
    "matmul; float64[2,3]; float64[4,3]; (0); (1)",
    "matmul; float64[2,3,2]; float64[2,4,3]; (1); (1)",
    "matmul; float64[0,3]; float64[3,2]",
    "cumulative_sum; float64[2,3]",
    "cumulative_sum; float64[3,2]; (0); (1)",
    "cholesky; " SQUARE,
    "solve_triangular; " SQUARE "; float64[3]",
    "solve_triangular; " SQUARE "; float64[3]; (1)",
    "solve_triangular; " SQUARE "; float64[3,2]",
    "solve_triangular; " SQUARE "; float64[3,2]; (1)",
    "convolve; float64[2,6,2]; float64[2,2,3]; (2); (1 0); (2)",
    "convolve; " IMAGES "; float64[2,2,1,2]",
    "convolve; float64[1,2,3,2,4]; float64[2,2,1,2,2]; (1 2 1); (0 1 0)",
    "convolve_image_gradient; float64[2,6,2]; float64[2,1,4]; float64[2,2,4]; (2); (); (2)",
    "convolve_filter_gradient; float64[2,6,2]; float64[2,1,4]; float64[2,2,4]; (2); (); (2)",
    "conv2d; " IMAGES "; float64[2,2,2,3]",
    "conv2d; " IMAGES "; float64[3,2,2,1]; (2 1); (1 0 0 2)",
    "conv2d; float64[0,3,3,1]; float64[2,2,1,2]",
    "conv2d_image_gradient; " IMAGES "; float64[2,2,2,1]; float64[2,3,2,1]; (2); (1)",
    "conv2d_filter_gradient; " IMAGES "; float64[2,2,2,1]; float64[2,3,2,1]; (2); (1)",
    "max_pool2d; " IMAGES,
    "max_pool2d; " IMAGES "; (3); (2 1); (1)",
    "average_pool2d; " IMAGES "; (3 2); (1); (1 0)",
    "max_pool2d_scatter; " IMAGES "; float64[2,3,2,2]; (2); (1)",
    "max_pool2d_gather; " IMAGES "; " IMAGES "; (2); (1)",
    "average_pool2d_gradient; " IMAGES "; float64[2,3,2,2]; (2); (2); (1)",
    "softmax; " SIGNED,
    "softmax_cross_entropy; " SIGNED "; int32[2] 2 0",
    "softmax_cross_entropy; float64[3]; int32 1",
    "softmax_cross_entropy_gradient; " SIGNED "; int32[2] 2 0; float64[2]",
};

static const char *const broadcasts[][2] = {
    {"float64", "float64"},         {"float64", "float64[3]"},      {"float64[3]", "float64"},
    {"float64[2,1]", "float64[3]"}, {"float64[3]", "float64[1]"},   {"float64[1]", "float64[2,2]"},
    {"float64[3]", "float64[3]"},   {"float64[0,2]", "float64[2]"},
};

/* The sum of the result, or of its sine. The first hands the rule a scalar cotangent. */
static const Node *loss_of(const Node *lambda, bool bent) {
  Builder *builder = calls_builder;
  Scope scope;
  const Node *result =
      build_call(builder, lambda, scope_open(builder, &scope, "x", lambda->type->parameter));
  if (bent) result = call_op(builder, &op_sin, result);
  return scope_close(builder, &scope, call_op(builder, &op_reduce_sum, result));
}

static void check_call_gradients(const Call *call) {
  for (Knowledge knowledge = 0; knowledge < KNOWLEDGE_COUNT; knowledge++) {
    Value *argument = NULL;
    const Node *lambda = call_lambda(call, knowledge, DTYPES_FLOAT, &argument);
    cr_assert(lambda != NULL, "%s: %s", call->text, calls_builder->error->message);
    assert_gradients(loss_of(lambda, false), argument, call->text);
    assert_gradients(loss_of(lambda, true), argument, call->text);
  }
}

Test(gradients, every_rule_matches_central_differences) {
  for (size_t row = 0; row < op_count(); row++) {
    const Op *op = op_at(row);
    size_t length = strlen(op->name), checked = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
      if (strncmp(cases[i], op->name, length) != 0 || cases[i][length] != ';') continue;
      Call call = call_from_text(cases[i]);
      check_call_gradients(&call);
      checked++;
    }
    cr_assert(checked > 0 || op->gradient == NULL, "%s has a gradient but no case", op->name);
  }
}

Test(gradients, follow_broadcasting) {
  for (size_t row = 0; row < op_count(); row++) {
    const Op *op = op_at(row);
    if (op->element == ELEMENT_NONE || op->gradient == NULL || op_parameter_count(op) != 2)
      continue;
    for (size_t i = 0; i < COUNT_OF(broadcasts); i++) {
      Call call = {op->name, op, 2, {tensor_from_text(broadcasts[i][0])}};
      call.operands[1] = tensor_from_text(broadcasts[i][1]);
      check_call_gradients(&call);
    }
  }
}

/* The gradients of the sum of the result, for each operand of floats. They are JAX's, except that
 * abs has PyTorch's 0 at 0, and that pooling picks the first of equal maxima, as both do. */
static const char *const exact_cases[][3] = {
    {"abs; float32[3] -2 0 2", "float32[3] -1 0 1"},
    {"relu; float32[3] -2 0 2", "float32[3] 0 0 1"},
    {"sqrt; float32[2] 0 4", "float32[2] inf 0.25"},
    {"sigmoid; float32[2] -200 200", "float32[2] 0 0"},
    {"tanh; float32[2] -200 200", "float32[2] 0 0"},
    {"sign; float32[2] 0 3", "float32[2] 0 0"},
    {"floor; float32[2] 1 1.5", "float32[2] 0 0"},
    {"round; float32[2] 1 1.5", "float32[2] 0 0"},
    {"stop_gradient; float32[2] 1 2", "float32[2] 0 0"},
    {"floor_divide; float32 7; float32 2", "float32 0", "float32 0"},
    {"maximum; float32[3] 1 2 3; float32 2", "float32[3] 0 0.5 1", "float32 1.5"},
    {"minimum; float32[3] 1 2 3; float32 2", "float32[3] 1 0.5 0", "float32 1.5"},
    {"power; float32[3] 0 0 0; float32[3] 0 1 2", "float32[3] 0 1 0", "float32[3] 0 0 0"},
    {"atan2; float32[2] 0 2; float32[2] 0 0", "float32[2] 0 0", "float32[2] 0 -0.5"},
    {"scatter_max; float32[2] 3 1; int32[3] 0 1 1; float32[3] 3 2 2", "float32[2] 0.5 0",
     "float32[3] 0.5 0.5 0.5"},
    {"reduce_max; float32[4] 3 1 3 3", "float32[4] 0.33333333 0 0.33333333 0.33333333"},
    {"reduce_min; float32[2,2] 1 1 2 0; (1)", "float32[2,2] 0.5 0.5 0 1"},
    {"max_pool2d; float32[1,2,2,1] 0 5 5 5", "float32[1,2,2,1] 0 1 0 0"},
    {"gather; float32[3] 1 2 3; int32[3] 2 2 0", "float32[3] 1 0 2"},
    {"softmax_cross_entropy; float32[2] 1000 -1000; int32 1", "float32[2] 1 -1"},
    {"softmax_cross_entropy; float32[3] 0 -inf 0; int32 0", "float32[3] -0.5 0 0.5"},
    {"cast; float32[2] 1 2; (2)", "float32[2] 1 1"},
};

Test(gradients, are_exact_at_ties_and_zeros) {
  for (size_t i = 0; i < COUNT_OF(exact_cases); i++) {
    Call call = call_from_text(exact_cases[i][0]);
    Value *argument = NULL;
    const Node *lambda = call_lambda(&call, UNKNOWN_SIZES, DTYPES_FLOAT, &argument);
    Value *gradient = run_both_ways(gradient_lambda(loss_of(lambda, false)), argument);
    cr_assert(gradient != NULL, "%s: %s", call.text, calls_builder->error->message);
    for (size_t operand = 0; operand < gradient->count && 1 + operand < COUNT_OF(exact_cases[i]);
         operand++)
      assert_values_close(gradient->items[operand], tensor_from_text(exact_cases[i][1 + operand]),
                          call.text);
  }
}
