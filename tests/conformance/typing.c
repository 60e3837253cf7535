/* The vectors that run nothing: types, assignability, cardinalities and operators. */
#include <string.h>

#include "conformance.h"
#include "formats/protobuf.h"
#include "ops/operator.h"
#include "ops/table.h"
#include "types/notation.h"
#include "values/cardinality.h"

bool check_type(Case *test) {
  String bytes = case_bytes(test);
  const Type *type = protobuf_to_type(test->builder->types, bytes.bytes, bytes.length, test->error);
  if (case_member(test, "error") != NULL) return expect_refusal(test, type == NULL);
  if (!expect_type(test, type, "type") || (type = case_type(test, "type")) == NULL) return false;
  size_t length = 0;
  char *encoded = protobuf_from_type(type, &length, test->error);
  return expect_bytes(test, encoded, length);
}

static bool expect_bool(const Case *test, bool found, const char *key) {
  Text text = {0};
  text_add(&text, "%s", found ? "true" : "false");
  return expect_text(test, &text, key);
}

bool check_assignability(Case *test) {
  const Type *target = case_type(test, "target"), *source = case_type(test, "source");
  return expect_type(test, target, "target") && expect_type(test, source, "source") &&
         expect_bool(test, type_accepts(target, source), "assignable") &&
         expect_bool(test, target == source, "equivalent") &&
         expect_bool(test, type_accepts(target, source) && type_accepts(source, target),
                     "equivalent");
}

/* Keeps only what inference looks at, since a vector's value need not fit its type. */
static Value *outline(json_object *json, const Type *type, Error *error) {
  if (json == NULL) return NULL;
  if (!json_object_is_type(json, json_type_array)) return value_string("", 0, error);
  size_t count = json_object_array_length(json);
  if (type->kind == TYPE_FEDERATED) return value_federated(type->placement, count, error);
  Value *value = value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0; value != NULL && i < count && i < type->count; i++)
    value->items[i] = outline(json_object_array_get_idx(json, i), type->fields[i].type, error);
  return value;
}

static bool expect_counts(const Case *test, const Cardinalities *found) {
  json_object *counts = json_object_new_object();
  for (size_t i = 0; i < found->count; i++)
    json_object_object_add(counts, found->items[i].placement->uri,
                           json_object_new_int64((int64_t)found->items[i].count));
  bool same = json_object_equal(counts, case_member(test, "cardinalities")) ||
              fail(test->error, HANSA_RUN_ERROR, "found %s", json_object_get_string(counts));
  json_object_put(counts);
  return same;
}

bool check_cardinalities(Case *test) {
  const Type *type = case_type(test, "type");
  if (type == NULL) return false;
  Value *value = outline(case_member(test, "value"), type, test->error);
  Cardinalities found = {0};
  bool ok =
      cardinalities_infer(value, type, &found, test->error)
          ? expect_counts(test, &found)
          : test->error->name != NULL && strcmp(test->error->name, case_text(test, "error")) == 0;
  cardinalities_destroy(&found);
  value_release(value);
  return ok;
}

/* `identity` is Hansa's way to write an assignment to a wider type, which needs no node in TFF. */
static void add_uris(const Node *node, json_object *uris) {
  if (node == NULL) return;
  switch (node->kind) {
  case NODE_INTRINSIC:
    if (node->op != &op_identity) json_object_object_add(uris, node->op->name, NULL);
    break;
  case NODE_LAMBDA: add_uris(node->lambda.body, uris); break;
  case NODE_CALL:
    add_uris(node->call.function, uris);
    add_uris(node->call.argument, uris);
    break;
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++) add_uris(node->block.locals[i].value, uris);
    add_uris(node->block.result, uris);
    break;
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++) add_uris(node->fields[i], uris);
    break;
  case NODE_SELECTION: add_uris(node->selection.source, uris); break;
  case NODE_REFERENCE:
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: break;
  }
}

bool expect_uris(const Case *test, const Node *node) {
  json_object *found = json_object_new_object(), *wanted = json_object_new_object();
  json_object *listed = case_member(test, "uris");
  add_uris(node, found);
  for (size_t i = 0; listed != NULL && i < json_object_array_length(listed); i++)
    json_object_object_add(wanted, json_object_get_string(json_object_array_get_idx(listed, i)),
                           NULL);
  bool same = json_object_equal(found, wanted) ||
              fail(test->error, HANSA_RUN_ERROR, "the uris are %s", json_object_get_string(found));
  json_object_put(found);
  json_object_put(wanted);
  return same;
}

/* Traces the operator on a parameter that holds all its arguments. */
static const Node *trace_operator(Case *test, const Op *op, const Type *parameter) {
  Builder *builder = test->builder;
  const Node *nodes[MAX_PARAMETERS + 1];
  size_t count = parameter->count;
  Scope scope;
  const Node *all = scope_open(builder, &scope, NULL, parameter);
  for (size_t i = 0; i < count; i++) nodes[i] = build_select(builder, all, i);
  const char *name = case_text(test, "placement");
  if (name[0] != '\0')
    nodes[count++] =
        node_placement(builder, types_placement(builder->types, name, strlen(name), test->error));
  return scope_close(builder, &scope, build_operator_on(builder, op, nodes, count));
}

bool check_intrinsic(Case *test) {
  const Op *op = op_find(case_text(test, "intrinsic"));
  json_object *arguments = case_member(test, "args");
  size_t count = json_object_array_length(arguments);
  if (op == NULL || count > MAX_PARAMETERS)
    return fail(test->error, HANSA_RUN_ERROR, "there is no such operator");
  Field fields[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < count; i++) {
    const char *text = json_object_get_string(json_object_array_get_idx(arguments, i));
    fields[i].type = type_parse(test->builder->types, text, test->error);
  }
  const Type *parameter = type_struct(test->builder->types, fields, count, test->error);
  if (parameter == NULL) return false;
  const Node *lambda = trace_operator(test, op, parameter);
  if (case_member(test, "rejected") != NULL) return expect_refusal(test, lambda == NULL);
  return lambda != NULL && expect_type(test, lambda->type->result, "result") &&
         expect_uris(test, lambda);
}
