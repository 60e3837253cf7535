/* `grad` across branches, loops and sequences, and the IR that it leaves. */
#include <string.h>

#include "base/text.h"
#include "compiler/expand.h"
#include "ir/walk.h"
#include "ops/calls.h"
#include "ops/core.h"
#include "ops/tensor.h"

TestSuite(autodiff, .init = calls_start, .fini = calls_end);

static const Node *lambda_of(const char *parameters, const char *body) {
  Text text = {0};
  text_add(&text, "pub fn main(%s) {\n%s\n}", parameters, body);
  const Node *lambda = lambda_from_source(text.items);
  memory_free(text.items);
  cr_assert(lambda != NULL, "%s: %s", body, calls_builder->error->message);
  return lambda;
}

static Value *pair_from_text(const char *first, const char *second) {
  Value *items[] = {value_retain(tensor_from_text(first)), value_retain(tensor_from_text(second))};
  return keep_value(value_struct(items, 2, calls_builder->error));
}

/* Losses of a vector w and a matrix xs, which has w's size in each row. */
static const char *const losses[] = {
    "reduce_sum(w * w) + reduce_sum(xs)",
    "(loss = reduce_sum(sin(xs * w)), other = sqrt(0 * w), count = size(xs))",
    "reduce_sum(matmul(xs, w)) * reduce_sum(matmul(w, xs, transpose_y = true))",
    /* Branches. */
    "if reduce_sum(w) > 0 { reduce_sum(sin(xs * w)) } else { reduce_sum(w) }",
    "if reduce_sum(w) < 0 { reduce_sum(sin(xs * w)) } else { reduce_sum(w) }",
    "let v = w * w\n"
    "let both = if reduce_sum(w) > 0 { (v, w, 3) } else { (w, 0 * v, 4) }\n"
    "reduce_sum(both[0] * sin(both[1]) * v)",
    "let s = reduce_sum(w)\n"
    "if s > 0 { if s > 100 { s } else { s * reduce_sum(xs * xs) } } else { 1.0 }",
    "let rows = if reduce_sum(w) > 0 { unstack(xs * w) } else { unstack(xs) }\n"
    "reduce_sum(sin(stack(rows)))",
    /* Folds. */
    "reduce_sum(for x in unstack(xs) with h = w { tanh(h * x) })",
    "reduce_sum(for x in unstack(xs) with h = zeros_like(w) { tanh(h * w + x) } * w)",
    "reduce_sum(for x in unstack(stop_gradient(xs) * 0) with h = w { w * h + x })",
    "reduce_sum(for x in unstack(xs) with h = zeros_like(w) { w })",
    "let zero = zeros_like(w)\n"
    "let end = for x in unstack(xs) with at = (a = zero, b = zero, c = zero, n = 0) {\n"
    "  (a = sin(at.b), b = at.c * x + at.a, c = w, n = at.n + 1)\n"
    "}\n"
    "reduce_sum(end.a)",
    "let end = for x in unstack(xs) with at = (h = w, root = w) {\n"
    "  (h = at.h * x, root = sqrt(0 * at.h))\n"
    "}\n"
    "(reduce_sum(end.h), end.root)",
    "for x in unstack(xs) with total = reduce_sum(w) {\n"
    "  if reduce_max(x) > 1.2 { total * reduce_sum(x) } else { sin(total + reduce_sum(w)) }\n"
    "}",
    "for x in unstack(xs) with outer = reduce_sum(w) {\n"
    "  for each in unstack(x * w) with inner = outer { sin(inner * each + outer) }\n"
    "}",
    "reduce_sum(stack(sequence_reduce(unstack(xs), unstack(w), fn(rows, x) {\n"
    "  for row in rows { sin(row * reduce_sum(x)) }\n"
    "})))",
    /* Products of the carry, which are saved. */
    "let m = matmul(xs, xs, transpose_x = true) / 16\n"
    "reduce_sum(for x in unstack(xs) with h = insert_axes(w, 0) { sin(x + matmul(h, m) + w) })",
    "let m = matmul(xs, xs, transpose_x = true) / 16\n"
    "let start = insert_axes(w, 0)\n"
    "let (last, hs) = sequence_scan(unstack(xs), (start, cos(start)), fn(h, x) {\n"
    "  let (a, b) = (matmul(h[0], m), matmul(h[1], sin(m)))\n"
    "  ((sin(a + b) * a, cos(b + x)), a + a)\n"
    "})\n"
    "reduce_sum(last[0] * last[1]) + reduce_sum(sin(stack(hs)))",
    "let m = matmul(xs, xs, transpose_x = true) / 16\n"
    "reduce_sum(for x in unstack(xs) with h = insert_axes(w, 0) {\n"
    "  for y in unstack(xs) with g = sin(matmul(h, m)) { sin(matmul(g, m) + x * y) }\n"
    "})",
    /* Maps, scans, and the rows that rearrange. */
    "reduce_sum(stack(for x in unstack(xs) { reduce_sum(sin(x * w)) }))",
    "let rows = for x in unstack(xs) { (a = x * w, n = size(x), b = w, c = cos(x)) }\n"
    "let all = stack(rows)\n"
    "reduce_sum(all.a * all.b * all.c)",
    "let (last, hs) = sequence_scan(unstack(xs), w, fn(h, x) { (tanh(h * x + w), h * x) })\n"
    "reduce_sum(last) * reduce_sum(sin(stack(hs)))",
    "let found = sequence_scan(unstack(xs), w, fn(h, x) { (h * x, (h, x, 1)) })\n"
    "reduce_sum(sin(stack(found[1])[0]))",
    "let rows = unstack(xs)\n"
    "reduce_sum(for pair in sequence_zip(rows, sequence_reverse(rows)) with h = w {\n"
    "  sin(h * pair[0]) + pair[1]\n"
    "})",
    "let rows = unstack((x = xs, label = argmax(xs)))\n"
    "for row in rows with total = reduce_sum(w) {\n"
    "  total + softmax_cross_entropy(row.x * w, row.label)\n"
    "}",
    "let rows = unstack(xs * w)\n"
    "for x in rows with total = reduce_sum(w) {\n"
    "  for y in rows with sum = total { sin(sum + reduce_sum(x * y)) }\n"
    "}",
    "reduce_sum(sin(w + sequence_sum(for x in unstack(xs) { reduce_sum(x * x) })))",
    /* An inner gradient, also of a variable that the function captures as well. */
    "reduce_sum(grad(fn(v) { reduce_sum(sin(v * w * xs)) })(w))",
    "reduce_sum(for x in unstack(xs) with v = w {\n"
    "  v - 0.1 * grad(fn(u) { reduce_sum(sin(u * x)) })(v)\n"
    "})",
    /* A loop that the gradient need not cross. */
    "let end = while at.n < 2 with at = (n = 0, w = w, scale = cast(1, float64)) {\n"
    "  (n = at.n + 1, w = at.w * w, scale = at.scale * 2)\n"
    "}\n"
    "(reduce_sum(w * w) * end.scale, end.w)",
};

Test(autodiff, matches_central_differences) {
  for (size_t i = 0; i < COUNT_OF(losses); i++) {
    const Node *known = lambda_of("w: float64[2], xs: float64[?,2]", losses[i]);
    assert_gradients(known, pair_from_text("float64[2]", "float64[3,2]"), losses[i]);
    assert_gradients(known, pair_from_text("float64[2]", "float64[0,2]"), losses[i]);
    const Node *open = lambda_of("w: float64[?], xs: float64[?,?]", losses[i]);
    assert_gradients(open, pair_from_text("float64[3]", "float64[4,3]"), losses[i]);
    calls_builder->steps = 0;
  }
}

static void assert_gives(const char *body, const char *w, const char *expected) {
  assert_values_close(run_both_ways(lambda_of("w: float32[?]", body), tensor_from_text(w)),
                      tensor_from_text(expected), body);
}

Test(autodiff, tells_a_parameter_from_a_captured_variable_of_the_same_value) {
  assert_gives("grad(fn(v) { reduce_sum(v * w) })(w)", "float32[2] 3 4", "float32[2] 3 4");
  assert_gives("grad(fn(v) { reduce_sum(v[0] * 2 + v[1]) })((w, w))[1]", "float32[1] 3",
               "float32[1] 1");
  assert_gives("grad(fn(v) { reduce_sum(w) })(w)", "float32[2] 3 4", "float32[2] 0 0");
  assert_gives("grad(fn(v) { v })(2.0)", "float32[0]", "float32 1");
}

Test(autodiff, gives_the_value_and_what_comes_with_it) {
  const char *body =
      "let (value, slope) = value_and_grad(fn(v) { (reduce_sum(v * v), v + 1) })(w)\n"
      "value[0] * 100 + value[1] * 10 + slope";
  assert_gives(body, "float32[2] 1 2", "float32[2] 522 534");
}

Test(autodiff, crosses_casts_to_other_floats_but_not_to_integers) {
  assert_gives("grad(fn(v) { reduce_sum(cast(cast(v, bfloat16) * 3, float32)) })(w)",
               "float32[1] 2", "float32[1] 3");
  assert_gives("grad(fn(v) { reduce_sum(cast(cast(v, int32) * 3, float32)) })(w)", "float32[1] 2",
               "float32[1] 0");
}

Test(autodiff, refuses_a_while_loop_at_its_place_in_the_source) {
  const Node *lambda = lambda_of("w: float32", "let v = w + 1\n"
                                               "while x < 9 with x = v { x * w }");
  cr_assert_null(compile_expand(calls_builder, gradient_lambda(lambda)));
  cr_assert_str_eq(calls_builder->error->name, "gradient");
  cr_assert_str_eq(calls_builder->error->position, "test.hansa:3:1");
  assert_refused("grad cannot cross while_loop", "a loop");
}

static Value *run_identity(void *state, Value *argument, Error *error) {
  (void)state, (void)error;
  return value_retain(argument);
}

/* w * host(w), perhaps with the gradient stopped on the way in. */
static const Node *product_with_external(bool stopped) {
  Builder *builder = calls_builder;
  const Type *number = type_scalar(builder->types, DTYPE_FLOAT32, builder->error);
  External external = {.name = "test", .payload = {"", 0}, .run = run_identity, .pure = true};
  const Node *host = node_external(builder, &external,
                                   type_function(builder->types, number, number, builder->error));
  Scope scope;
  const Node *w = scope_open(builder, &scope, "w", number);
  const Node *found =
      build_call(builder, host, stopped ? call_op(builder, &op_stop_gradient, w) : w);
  return scope_close(builder, &scope, call_op(builder, &op_multiply, w, found));
}

Test(autodiff, refuses_an_external_function_only_if_the_gradient_must_cross_it) {
  Value *three = tensor_from_text("float32 3");
  assert_values_close(run_both_ways(gradient_lambda(product_with_external(true)), three), three,
                      "stopped");
  cr_assert_null(run_both_ways(gradient_lambda(product_with_external(false)), three));
  assert_refused("grad cannot cross a call of an external function", "an external");
}

Test(autodiff, refuses_what_is_not_a_loss_of_floats) {
  lambda_from_source("pub fn main(w: float32[2]) { grad(fn(v) { v * v })(w) }");
  assert_refused("reduce_sum turns a tensor into one number", "a vector");
  lambda_from_source("pub fn main(w: int32) { grad(fn(v) { cast(v, float32) })(w) }");
  assert_refused("grad needs float32 or float64", "an integer");
}

/* The calls of a row, or with NULL of all rows, at any depth. */
static size_t count_calls(const Node *lambda, const Op *op) {
  cr_assert(lambda != NULL, "%s", calls_builder->error->message);
  Body body = lambda_body(lambda);
  size_t count = 0;
  for (size_t i = 0; i < body.count; i++) {
    const Node *call = body.locals[i].value;
    count += op == NULL || node_called_op(call) == op;
    for (size_t j = 0; j < op_parameter_count(node_called_op(call)); j++)
      if (call_operand(call, j)->kind == NODE_LAMBDA)
        count += count_calls(call_operand(call, j), op);
  }
  return count;
}

Test(autodiff, leaves_no_needless_work_in_a_training_step) {
  const Node *step =
      lambda_of("w: <a=float32[8,5],b=float32[8],c=float32[3,8]>, x: float32[?,5], y: int32[?]",
                "grad(fn(w) {\n"
                "  let hidden = relu(matmul(x / 255, w.a, transpose_y = true) + w.b)\n"
                "  let losses = softmax_cross_entropy(matmul(hidden, w.c, transpose_y = true), y)\n"
                "  reduce_sum(losses) / cast(size(y), float32)\n"
                "})(w)");
  step = compile_expand(calls_builder, step);
  cr_assert_eq(count_calls(step, &op_matmul), 5, "two forward, two for weights, one for hidden");
  cr_assert_eq(count_calls(step, &op_sum_like), 1, "for the bias");
  cr_assert_eq(count_calls(step, &op_broadcast_like), 1, "the weight of each loss");
  const Op *unwanted[] = {&op_multiply, &op_transpose,  &op_same_shape, &op_zeros_like,
                          &op_identity, &op_reduce_sum, &op_grad};
  for (size_t i = 0; i < COUNT_OF(unwanted); i++)
    cr_assert_eq(count_calls(step, unwanted[i]), 0, "%s", unwanted[i]->name);
}

/* A loop whose carry hands a value on through that many fields, each used twice. */
static void measure_relay(int length, size_t *calls, size_t *steps) {
  Text body = {0};
  text_add(&body,
           "let start = for i in range(%d) { zeros_like(w) }\n"
           "let end = for x in unstack(xs) with at = start {\n"
           "  for i in range(%d) { if i == 0 { w } else { at[i - 1] * at[i - 1] } }\n"
           "}\n"
           "end[-1]",
           length, length);
  const Node *lambda = gradient_lambda(lambda_of("w: float32, xs: float32[?]", body.items));
  memory_free(body.items);
  calls_builder->steps = 0;
  *calls = count_calls(compile_expand(calls_builder, lambda), NULL);
  *steps = calls_builder->steps;
}

Test(autodiff, grows_in_step_with_the_program) {
  size_t calls[2], steps[2];
  measure_relay(100, &calls[0], &steps[0]);
  measure_relay(1000, &calls[1], &steps[1]);
  cr_assert_leq(calls[1], 11 * calls[0]);
  cr_assert_leq(steps[1], 11 * steps[0]);
}
