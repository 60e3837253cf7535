/* The vectors of whole computations: decoded, encoded again, and run in three ways. */
#include <ctype.h>
#include <string.h>

#include "conformance.h"
#include "formats/protobuf.h"
#include "ir/print.h"
#include "runtime/program.h"
#include "runtime/reference.h"
#include "support/compare.h"

static bool has_array_literal(const Case *test) {
  return strstr(case_text(test, "tags"), "array_literal") != NULL;
}

/* NumPy aligns an array's columns with spaces, and writes 2.0 as `2.` inside one. */
static const char *skip_layout(const char *at, const char *start) {
  while (*at == ' ' || *at == '\n' ||
         (*at == '0' && at > start && at[-1] == '.' && !isdigit(at[1])))
    at++;
  return at;
}

static bool same_but_for_layout(const char *found, const char *wanted) {
  const char *a = found, *b = wanted;
  for (; *(a = skip_layout(a, found)) == *(b = skip_layout(b, wanted)); a++, b++)
    if (*a == '\0') return true;
  return false;
}

static bool expect_form(const Case *test, const Node *node) {
  Text text = {0};
  node_print(node, &text);
  if (text.failed || !has_array_literal(test) ||
      !same_but_for_layout(text.items, case_text(test, "repr")))
    return expect_text(test, &text, "repr");
  memory_free(text.items);
  return true;
}

/* Takes the result. */
static bool expect_result(const Case *test, Value *result, const Type *type, const char *how) {
  Error *error = test->error;
  Value *expected = NULL;
  bool ok;
  if (case_member(test, "error") != NULL)
    ok = (result != NULL || strstr(error->message, "out of range") != NULL) &&
         expect_refusal(test, result == NULL);
  else
    ok = result != NULL &&
         (expected = json_to_value(case_member(test, "result"), type, error)) != NULL &&
         values_agree(result, expected, type, 1e-5, error);
  value_release(expected);
  value_release(result);
  return ok || fail_note(error, "when run %s", how);
}

static Value *run_program(const Case *test, const Node *lambda, Value *argument, size_t clients,
                          bool reference) {
  ProgramOptions options = {.pool = test->pool, .reference = reference};
  Program *program = program_create(test->builder->types, lambda, &options, test->error);
  Value *result = program != NULL
                      ? program_call(program, argument,
                                     (ProgramCall){.default_client_count = clients}, test->error)
                      : NULL;
  program_destroy(program);
  return result;
}

static bool expect_runs(const Case *test, const Node *lambda) {
  const Type *parameter = lambda->type->parameter, *type = lambda->type->result;
  Value *argument = NULL;
  if (parameter != NULL &&
      (argument = json_to_value(case_member(test, "arg"), parameter, test->error)) == NULL)
    return false;
  size_t clients = json_object_get_uint64(case_member(test, "num_clients"));
  bool ok =
      expect_result(test, reference_call(lambda, argument, clients, test->error), type,
                    "as written") &&
      expect_result(test, run_program(test, lambda, argument, clients, true), type, "plainly") &&
      expect_result(test, run_program(test, lambda, argument, clients, false), type, "compiled");
  value_release(argument);
  return ok;
}

bool check_computation(Case *test) {
  String bytes = case_bytes(test);
  const Node *node = protobuf_to_node(test->builder, bytes.bytes, bytes.length, NULL);
  if (node == NULL || !expect_type(test, node->type, "type") || !expect_form(test, node) ||
      !expect_uris(test, node))
    return false;
  size_t length = 0;
  char *encoded = protobuf_from_node(test->builder->types, node, &length, test->error);
  if (!expect_bytes(test, encoded, length)) return false;
  const Node *lambda = protobuf_to_lambda(test->builder, bytes.bytes, bytes.length, NULL);
  return lambda != NULL && expect_runs(test, lambda);
}
