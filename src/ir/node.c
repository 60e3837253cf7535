#include "ir/node.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ir/op.h"
#include "types/notation.h"

void *builder_fail(Builder *builder, const char *name, const char *format, ...) {
  builder->muted = builder_failed(builder);
  if (builder->muted) return NULL;
  va_list arguments;
  va_start(arguments, format);
  HansaStatus status = strcmp(name, "limit") == 0 ? HANSA_LIMIT_ERROR : HANSA_PROGRAM_ERROR;
  error_set_list(builder->error, status, format, arguments);
  va_end(arguments);
  builder->error->name = name;
  error_locate(builder->error, builder->span);
  return NULL;
}

void *builder_hint(Builder *builder, const char *format, ...) {
  if (builder->muted) return NULL;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(builder->error->hint, sizeof builder->error->hint, format, arguments);
  va_end(arguments);
  return NULL;
}

bool builder_spend(Builder *builder, size_t steps) {
  if (builder_failed(builder)) return false;
  if (steps <= MAX_BUILD_STEPS - builder->steps) {
    builder->steps += steps;
    return true;
  }
  builder_fail(builder, "limit", "the program takes more than %d steps to compile",
               MAX_BUILD_STEPS);
  builder_hint(builder, "calls are inlined and loops over compile-time values unroll; use "
                        "sequence_reduce or while for long loops");
  return false;
}

void *builder_allocate(Builder *builder, size_t count, size_t size) {
  if (!builder_spend(builder, 1 + count / 8)) return NULL;
  return arena_allocate(builder->arena, count, size, builder->error);
}

static const char *copy_name(Builder *builder, const char *name) {
  if (name == NULL || builder_failed(builder)) return NULL;
  return arena_copy_text(builder->arena, name, strlen(name), builder->error);
}

static unsigned deeper(unsigned depth, const Node *part) {
  return part != NULL && part->depth >= depth ? part->depth + 1 : depth;
}

static bool has_print(const Node *node) {
  bool found = false;
  switch (node->kind) {
  case NODE_INTRINSIC: return node->op->prints;
  case NODE_LAMBDA: return node->lambda.body->prints;
  case NODE_SELECTION: return node->selection.source->prints;
  case NODE_CALL:
    return node->call.function->prints ||
           (node->call.argument != NULL && node->call.argument->prints);
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++) found |= node->block.locals[i].value->prints;
    return found || node->block.result->prints;
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++) found |= node->fields[i]->prints;
    return found;
  default: return false;
  }
}

/* A draft with no type stands for a failure to make that type. */
static const Node *finish(Builder *builder, Node draft) {
  if (draft.type == NULL) error_locate(builder->error, builder->span);
  if (draft.depth > MAX_NODE_DEPTH)
    return builder_fail(builder, "limit", "the program nests more than %d deep", MAX_NODE_DEPTH);
  Node *node = builder_allocate(builder, 1, sizeof *node);
  if (node == NULL) return NULL;
  *node = draft;
  node->span = builder->span;
  node->prints = draft.type != NULL && has_print(node);
  return node;
}

const Variable *variable_create(Builder *builder, const char *name, const Type *type) {
  Variable *variable = builder_allocate(builder, 1, sizeof *variable);
  if (variable != NULL) *variable = (Variable){copy_name(builder, name), type};
  return builder_failed(builder) ? NULL : variable;
}

const Node *node_reference(Builder *builder, const Variable *variable) {
  if (builder_failed(builder)) return NULL;
  return finish(builder, (Node){NODE_REFERENCE, 0, variable->type, .reference = variable});
}

const Node *node_lambda(Builder *builder, const Variable *parameter, const Node *body) {
  if (builder_failed(builder)) return NULL;
  const Type *type = type_function(builder->types, parameter != NULL ? parameter->type : NULL,
                                   body->type, builder->error);
  return finish(builder, (Node){NODE_LAMBDA, deeper(0, body), type, .lambda = {parameter, body}});
}

static bool check_result(Builder *builder, const Op *op, const Type *declared, const Type *found) {
  if (found != NULL && found != declared)
    builder_fail(builder, "type", "%s gives %s here, but is declared to give %s", op->name,
                 type_label(found).text, type_label(declared).text);
  return !builder_failed(builder);
}

bool check_call(Builder *builder, const Node *function, const Node *argument) {
  if (builder_failed(builder)) return false;
  const Type *type = function->type;
  if (type->kind != TYPE_FUNCTION)
    builder_fail(builder, "type", "only a function can be called, not %s", type_label(type).text);
  else if ((type->parameter == NULL) != (argument == NULL))
    builder_fail(builder, "type", "a function of type %s was called with %s", type_label(type).text,
                 argument == NULL ? "no argument" : "an argument");
  return !builder_failed(builder);
}

const Node *node_call(Builder *builder, const Node *function, const Node *argument) {
  if (!check_call(builder, function, argument)) return NULL;
  const Type *type = function->type;
  if (argument != NULL && !type_accepts(type->parameter, argument->type))
    return builder_fail(builder, "type", "expected an argument of type %s, found %s",
                        type_label(type->parameter).text, type_label(argument->type).text);
  /* Only now are a tensor operation's axes and sizes in view. */
  const Op *op = function->kind == NODE_INTRINSIC ? function->op : NULL;
  if (op != NULL && op->kind == OP_TENSOR &&
      !check_result(builder, op, type->result, op_result_type(builder, op, argument)))
    return NULL;
  unsigned depth = deeper(deeper(0, function), argument);
  return finish(builder, (Node){NODE_CALL, depth, type->result, .call = {function, argument}});
}

const Node *node_block(Builder *builder, const Local *locals, size_t count, const Node *result) {
  Local *copy = builder_allocate(builder, count, sizeof *copy);
  if (copy == NULL) return NULL;
  unsigned depth = deeper(0, result);
  for (size_t i = 0; i < count; i++) {
    copy[i] = locals[i];
    depth = deeper(depth, locals[i].value);
  }
  return finish(builder, (Node){NODE_BLOCK, depth, result->type, .block = {copy, count, result}});
}

const Node *node_struct(Builder *builder, const Node *const *fields, const char *const *names,
                        size_t count) {
  const Node **copy = builder_allocate(builder, count, sizeof *copy);
  Field *typed = copy != NULL ? memory_allocate(count, sizeof *typed, builder->error) : NULL;
  if (typed == NULL) return NULL;
  unsigned depth = 0;
  for (size_t i = 0; i < count; i++) {
    copy[i] = fields[i];
    typed[i] = (Field){.name = names != NULL ? names[i] : NULL, .type = fields[i]->type};
    depth = deeper(depth, fields[i]);
  }
  const Type *type = type_struct(builder->types, typed, count, builder->error);
  memory_free(typed);
  return finish(builder, (Node){NODE_STRUCT, depth, type, .fields = copy});
}

const Node *node_selection(Builder *builder, const Node *source, size_t index) {
  if (builder_failed(builder)) return NULL;
  if (index >= source->type->count)
    return builder_fail(builder, "type", "%s has no field %zu", type_label(source->type).text,
                        index);
  return finish(builder, (Node){NODE_SELECTION, deeper(0, source), source->type->fields[index].type,
                                .selection = {source, index}});
}

const Node *node_intrinsic(Builder *builder, const Op *op, const Type *type) {
  if (builder_failed(builder)) return NULL;
  size_t count = op_parameter_count(op);
  if (op->kind == OP_OPERATOR)
    return builder_fail(builder, "type", "%s is an operator, not an intrinsic", op->name);
  if (count > 0) {
    if (type->parameter == NULL || (count > 1 && type->parameter->count != count))
      return builder_fail(builder, "type", "%s takes %zu operands, which does not fit %s", op->name,
                          count, type_label(type).text);
    if (op->kind != OP_TENSOR &&
        !check_result(builder, op, type->result,
                      op->type_at != NULL
                          ? op->type_at(builder, op, type->parameter, type->result->placement)
                          : op->type(builder, op, type->parameter)))
      return NULL;
  } else if (op->type(builder, op, type) == NULL) {
    return NULL; /* an operation with no parameters is a value, and its rule checks the value's type
                  */
  }
  return finish(builder, (Node){NODE_INTRINSIC, 0, type, .op = op});
}

static void release_value(void *value) { value_release(value); }

const Node *node_literal(Builder *builder, Value *tensor) {
  if (builder_failed(builder)) {
    value_release(tensor);
    return NULL;
  }
  if (!arena_adopt(builder->arena, release_value, tensor, builder->error)) return NULL;
  Shape shape = value_shape(tensor);
  const Type *type = type_tensor(builder->types, &shape, builder->error);
  return finish(builder, (Node){NODE_LITERAL, 0, type, .literal = {tensor, NULL}});
}

const Node *node_parameter(Builder *builder, const FrozenTensor *frozen) {
  FrozenTensor *copy = builder_allocate(builder, 1, sizeof *copy);
  if (copy == NULL) return NULL;
  if (frozen->name[0] == '\0' || !text_is_utf8(frozen->name, strlen(frozen->name)))
    return builder_fail(builder, "argument", "a parameter's name must be UTF-8, and not empty");
  *copy = (FrozenTensor){copy_name(builder, frozen->name), frozen->digest,
                         value_retain(frozen->tensor)};
  if (!arena_adopt(builder->arena, release_value, copy->tensor, builder->error)) return NULL;
  Shape shape = value_shape(copy->tensor);
  const Type *type = type_tensor(builder->types, &shape, builder->error);
  return finish(builder, (Node){NODE_PARAMETER, 0, type, .frozen = copy});
}

const Node *node_external(Builder *builder, const External *external, const Type *type) {
  External *copy = builder_allocate(builder, 1, sizeof *copy);
  if (copy == NULL) return NULL;
  *copy = *external;
  copy->payload.bytes = arena_copy_text(builder->arena, external->payload.bytes,
                                        external->payload.length, builder->error);
  copy->name = copy_name(builder, external->name);
  return finish(builder, (Node){NODE_EXTERNAL, 0, type, .external = copy});
}

const Node *node_placement(Builder *builder, const Placement *placement) {
  if (builder_failed(builder)) return NULL;
  const Type *type = type_placement(builder->types, builder->error);
  return finish(builder, (Node){NODE_PLACEMENT, 0, type, .placement = placement});
}
