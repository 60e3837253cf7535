/* The compiler's passes, each alone: the shape of what it gives, and that it means the same. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/expand.h"
#include "compiler/forms.h"
#include "compiler/passes.h"
#include "compiler/shared_noise.h"
#include "formats/json_value.h"
#include "ir/print.h"
#include "ir/walk.h"
#include "lang/script.h"
#include "ops/core.h"
#include "runtime/program.h"
#include "types/notation.h"

static Fixture fixture;
static Builder *const builder = &fixture.builder;

static void open_fixture(void) { fixture_open(&fixture, NULL, 0); }
static void close_fixture(void) { fixture_close(&fixture); }

TestSuite(passes, .init = open_fixture, .fini = close_fixture);

static const Node *compile(const char *text) {
  const Node *lambda =
      module_compile(fixture.workspace,
                     module_from_text(fixture.workspace, "test.hansa", text, strlen(text)), NULL);
  cr_assert_not_null(lambda, "%s", fixture_error(&fixture));
  return lambda;
}

static const char *keep(Text *text) {
  char *whole = text_finish(text, &fixture.error);
  cr_assert(whole != NULL && arena_adopt(&fixture.arena, memory_free, whole, &fixture.error), "%s",
            fixture_error(&fixture));
  return whole;
}

static size_t count_calls(const Node *node, const char *name) {
  cr_assert_not_null(node, "%s", fixture_error(&fixture));
  Text text = {0};
  node_print(node, &text);
  size_t count = 0;
  for (const char *at = keep(&text); (at = strstr(at, name)) != NULL; at++) count++;
  return count;
}

static const char *run(const Node *lambda, const char *json) {
  cr_assert_not_null(lambda, "%s", fixture_error(&fixture));
  Error *error = &fixture.error;
  Value *argument =
      json != NULL ? json_parse_value(json, strlen(json), lambda->type->parameter, error) : NULL;
  Program *program =
      program_create(builder->types, lambda, &(ProgramOptions){.reference = true}, error);
  cr_assert_not_null(program, "%s", fixture_error(&fixture));
  Value *result = program_call(program, argument, (ProgramCall){0}, error);
  Text text = {0};
  cr_assert(result != NULL && json_print_value(result, lambda->type->result, &text, error), "%s",
            fixture_error(&fixture));
  value_release(argument);
  value_release(result);
  program_destroy(program);
  return keep(&text);
}

Test(passes, call_dominant_form_binds_each_call_once) {
  const Node *twice = compile("pub fn main(x: int32) { x + x }");
  const Variable *x = variable_create(builder, "x", twice->type->parameter);
  const Node *nested = node_lambda(
      builder, x, node_call(builder, twice, node_call(builder, twice, node_reference(builder, x))));
  const Node *flat = pass_call_dominant(builder, nested);
  cr_expect_eq(count_calls(flat, "->"), 1);
  cr_expect_eq(lambda_body(flat).count, 2);
  cr_expect_str_eq(run(flat, "3"), "12");
}

Test(passes, normalize_all_equal_gives_the_defaults) {
  const Node *lambda = pass_normalize_all_equal(
      builder, compile("pub fn main(x: int32@CLIENTS) { federated_map(negate, x) }"));
  cr_expect_eq(count_calls(lambda, "all_equal"), 0);
  cr_expect_str_eq(type_label(lambda->type).text, "({int32}@CLIENTS -> {int32}@CLIENTS)");
  cr_expect_str_eq(run(lambda, "[1, 2]"), "[-1,-2]");
}

Test(passes, strip_placement_works_on_members_of_one_placement) {
  const Node *lambda = pass_strip_placement(
      builder,
      compile(
          "pub fn main(x: int32@SERVER) { federated_map(add, (x, federated_value(2, SERVER))) }"));
  cr_expect_eq(count_calls(lambda, "federated"), 0);
  cr_expect_str_eq(run(lambda, "5"), "7");
  cr_expect_null(pass_strip_placement(
      builder, compile("pub fn main(x: {int32}@CLIENTS) { federated_sum(x) }")));
  cr_expect_eq(fixture.error.status, HANSA_PROGRAM_ERROR);
}

static double run_with_shared_noise(const char *text, const char *json) {
  const Node *lambda = shared_noise_distribute(builder, compile_expand(builder, compile(text)), 3,
                                               (Quorum){.needed = 3, .colluders = 1});
  cr_expect_eq(count_calls(lambda, "federated_shared_sum"), 1);
  return strtod(run(lambda, json), NULL);
}

Test(passes, a_shared_sum_clips_each_client) {
  cr_expect_float_eq(
      run_with_shared_noise("pub fn main(x: {float32}@CLIENTS) { federated_private_sum(x, 0.0) }",
                            "[5, 0.25, 0.5]"),
      1.75, 1e-6);
}

/* Any two of the three shares make up the variance of 4, so all of them make 6. */
Test(passes, the_shares_of_noise_allow_for_a_colluder) {
  cr_expect_float_eq(
      run_with_shared_noise(
          "pub fn main(x: {float32}@CLIENTS) {\n"
          "  let wide = federated_map(fn(x) { x * ones([20000]) }, x)\n"
          "  federated_map(fn(sum) { reduce_mean(sum * sum) }, federated_private_sum(wide, 2.0))\n"
          "}",
          "[0, 0, 0]"),
      6, 0.4);
}

Test(passes, align_and_split_merges_the_calls_between_its_halves) {
  const Node *lambda = compile_expand(
      builder, compile("pub fn main(a: int32@SERVER, b: int32@SERVER, x: {int32}@CLIENTS) {\n"
                       "  let y = federated_map(fn(a, b, x) { a * x + b }, "
                       "(federated_broadcast(a), federated_broadcast(b), x))\n"
                       "  (federated_sum(y), federated_max(x))\n}"));
  Halves down = pass_align_and_split(builder, lambda, (const Op *[]){&op_federated_broadcast}, 1);
  cr_expect_eq(count_calls(down.before, "federated_broadcast("), 0);
  cr_expect_eq(count_calls(down.after, "federated_broadcast("), 0);
  cr_expect_str_eq(run(down.before, "[2, 3, [1, 4]]"), "{\"federated_broadcast_param\":[2,3]}");
  cr_expect_str_eq(run(down.after, "[[0, 0, [1, 4]], [[2, 3]]]"), "[16,4]");
  Halves up = pass_align_and_split(builder, lambda, (const Op *[]){&op_federated_aggregate}, 1);
  cr_expect_eq(count_calls(up.before, "federated_sum") + count_calls(up.after, "federated_max"), 0);
  cr_expect_str_eq(run(up.after, "[[0, 0, []], [[7, 8]]]"), "[7,8]");
}

Test(passes, shared_values_stay_shared) {
  const Node *lambda =
      compile("pub fn main(s: int32@SERVER, x: {int32}@CLIENTS) {\n"
              "  let y = for _ in range(60) with y = x { federated_map(add, (y, y)) }\n"
              "  (s, federated_sum(y))\n}");
  Bundle form;
  cr_assert(form_split(builder, &mapreduce_form, lambda, NULL, &form), "%s",
            fixture_error(&fixture));
  cr_expect_eq(count_calls(form.parts[1], "add("), 60);
}
