/* The language as C uses it. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/text.h"
#include "lang/script.h"
#include "ops/operator.h"
#include "ops/table.h"
#include "ops/tensor.h"
#include "types/notation.h"

static Fixture fixture;
static Workspace *workspace;

static void start(void) { workspace = fixture_open(&fixture, NULL, 0); }
static void end(void) { fixture_close(&fixture); }
TestSuite(workspace, .init = start, .fini = end);

static const Term *load(const char *text) {
  return module_from_text(workspace, "a.hansa", text, strlen(text));
}
static const Type *parse(const char *text) {
  return type_parse(fixture.builder.types, text, &fixture.error);
}

static void expect_type(const Node *node, const char *type) {
  cr_assert_not_null(node, "%s", fixture_error(&fixture));
  cr_expect_str_eq(type_label(node->type).text, type);
}

static void expect_error(const char *part) {
  cr_expect_not_null(strstr(fixture_error(&fixture), part), "%s", fixture_error(&fixture));
}

Test(workspace, lists_and_compiles_entry_points) {
  const Term *module = load("pub fn generic(x) { x }\nfn private() { 1 }\n"
                            "pub fn pair(a: int32, b: bool) { b }\npub fn main() { 1.0 }");
  cr_expect_str_eq(module_entry_name(module, 0), "pair");
  cr_expect_null(module_entry_name(module, 2));
  expect_type(module_compile(workspace, module, "pair"), "(<a=int32,b=bool> -> bool)");
  expect_type(module_compile(workspace, module, NULL), "( -> float32)");
  cr_expect_null(module_compile(workspace, module, "piar"));
  expect_error("did you mean 'pair'?");
}

Test(workspace, specialises_once_for_each_type) {
  const Term *twice = term_field(workspace, load("pub fn twice(x) { x + x }"), "twice");
  Field narrow = {"x", parse("int8"), 0}, wide = {"x", parse("float64[?]"), 0};
  const Node *lambda = term_trace(workspace, twice, &narrow, 1);
  expect_type(lambda, "(int8 -> int8)");
  expect_type(term_trace(workspace, twice, &wide, 1), "(float64[?] -> float64[?])");
  cr_expect_eq(term_trace(workspace, twice, &narrow, 1), lambda);
}

static const Term *emit_sum(void *calls, Workspace *space, const Term *const *arguments) {
  ++*(int *)calls;
  return term_call(space, term_named(space, "reduce_sum"), arguments, NULL, 1);
}

Test(workspace, passes_host_functions_and_lambdas_to_generics) {
  const Term *module = load(
      "pub fn join(f, g) { fn(x) { g(f(values = x)) } }\npub fn positive(x: float32) { x > 0 }");
  int calls = 0;
  const Term *arguments[] = {
      term_host(workspace,
                &(HostFunction){"total", (const char *[]){"values"}, 1, emit_sum, &calls, 0}),
      term_node(workspace, module_compile(workspace, module, NULL))};
  const Term *joined =
      term_call(workspace, term_field(workspace, module, "join"), arguments, NULL, 2);
  expect_type(term_trace(workspace, joined, &(Field){"x", parse("float32[3]"), 0}, 1),
              "(float32[3] -> bool)");
  cr_expect_eq(calls, 1);
}

Test(workspace, refuses_a_value_that_left_its_function) {
  const Term *keep = term_field(workspace, load("pub fn keep(x) { fn() { x + 1 } }"), "keep");
  Scope scope;
  const Node *parameter = scope_open(&fixture.builder, &scope, "x", parse("int32"));
  const Term *escaped =
      term_call(workspace, keep, (const Term *[]){term_node(workspace, parameter)}, NULL, 1);
  cr_assert_not_null(scope_close(&fixture.builder, &scope, parameter));
  cr_expect_null(term_trace(workspace, escaped, NULL, 0));
  expect_error("error[scope]");
}

Test(workspace, loads_every_library_module) {
  for (size_t i = 0; i < library_count(); i++)
    cr_assert_not_null(module_from_library(workspace, library_at(i)->name), "%s",
                       fixture_error(&fixture));
}

/* Gives whether it compiled. Whatever else happens must be a proper error. */
static bool try_expression(const char *expression) {
  Text text = {0};
  text_add(&text,
           "pub fn main(t: float32[2,2], i: int32, u: 'float32'(shape=None), s: float32*, c: "
           "{float32}@CLIENTS, p: <a=int32>) { %s }",
           expression);
  Fixture own;
  fixture_open(&own, NULL, 0);
  bool ok = fixture_compile(&own, "a.hansa", text.items, text.count);
  cr_assert(ok || (own.error.name != NULL && own.error.position[0] != '\0'), "%s: %s", expression,
            fixture_error(&own));
  fixture_close(&own);
  memory_free(text.items);
  return ok;
}

Test(workspace, every_function_survives_arguments_of_every_kind) {
  static const char *const values[] = {
      "0",  "-1",     "2.5",       "true",        "\"a\"",      "int8",   "SERVER", "()",
      "[]", "[1, 2]", "[[1], []]", "(a = 1)",     "t",          "i",      "u",      "s",
      "c",  "p",      "add",       "fn(x) { x }", "fn() { 1 }", "2 ** 62"};
  static const char *const builtins[] = {"grad",
                                         "shape",
                                         "dtype",
                                         "tensor",
                                         "has_field",
                                         "fail",
                                         "length",
                                         "range",
                                         "leaves",
                                         "zip",
                                         "map_leaves",
                                         "grad(reduce_sum)",
                                         "(fn(a, b) { a[b] })",
                                         "(fn(a, b) { a[b:] })",
                                         "(fn(a, b) { a(b) })",
                                         "(fn(a, b) { for x in a with y = b { y } })"};
  size_t compiled = 0;
  for (uint64_t i = 0; i < op_count() + COUNT_OF(builtins); i++) {
    if (i < op_count() && op_at(i)->internal) continue;
    for (uint64_t trial = 0; trial < 40; trial++) {
      Text text = {0};
      text_add(&text, "%s(", i < op_count() ? op_at(i)->name : builtins[i - op_count()]);
      for (uint64_t k = 0; k <= trial % (i < op_count() ? op_parameter_count(op_at(i)) : 2); k++)
        text_add(&text, "%s, ",
                 values[hash_bytes((uint64_t[]){i, trial, k}, 3 * sizeof k) % COUNT_OF(values)]);
      text_add(&text, ")");
      compiled += try_expression(text.items);
      memory_free(text.items);
    }
  }
  cr_expect_gt(compiled, 100);
}
