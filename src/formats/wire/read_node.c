/* Computations from the wire. Types are recomputed wherever they can be, as in federated_language.
 */
#include <string.h>

#include "formats/wire/wire.h"
#include "ops/table.h"
#include "ops/tensor.h"
#include "types/notation.h"

typedef struct {
  Builder *builder;
  const Resolver *resolver;
  bool in_local_function, may_lack_types;
  NameScope names;
  Variable *untyped; /* a parameter whose type only its first use will show */
} Reader;

static const Node *read_node(Reader *reader, const Wire__Computation *message);

static const Type *declared_type(Reader *reader, const Wire__Computation *message) {
  Builder *builder = reader->builder;
  if (builder_failed(builder)) return NULL;
  return wire_read_type(builder->types, message->type, builder->error);
}

/* A leaf may declare a wider type than it has. */
static const Node *as_declared(Reader *reader, const Node *node, const Wire__Computation *message,
                               const char *what) {
  Builder *builder = reader->builder;
  const Type *type = declared_type(reader, message);
  if (type == NULL || node == NULL || node->type == type) return type != NULL ? node : NULL;
  if (!type_accepts(type, node->type))
    return builder_fail(builder, "type", "%s is declared as %s, but is %s", what,
                        type_label(type).text, type_label(node->type).text);
  const Type *widening = type_function(builder->types, type, type, builder->error);
  return node_call(builder, node_intrinsic(builder, &op_identity, widening), node);
}

static const Variable *bind(Reader *reader, const char *name, const Type *type) {
  Builder *builder = reader->builder;
  if (name[0] == '\0') return wire_refuse(builder->error, "a variable has no name");
  const Variable *variable = variable_create(builder, name, type);
  if (variable == NULL) return NULL;
  return names_bind(&reader->names, name, variable, builder->error) ? variable : NULL;
}

static const Node *read_reference(Reader *reader, const Wire__Computation *message) {
  const char *name = message->reference->name;
  const Variable *variable = names_find(&reader->names, name);
  if (variable == NULL) return builder_fail(reader->builder, "name", "nothing binds '%s'", name);
  if (reader->may_lack_types && message->type == NULL)
    return node_reference(reader->builder, variable);
  if (variable == reader->untyped) {
    if ((reader->untyped->type = declared_type(reader, message)) == NULL) return NULL;
    reader->untyped = NULL;
  }
  return as_declared(reader, node_reference(reader->builder, variable), message, name);
}

static const Node *read_lambda(Reader *reader, const Wire__Computation *message) {
  const Type *type = declared_type(reader, message);
  if (type == NULL) return NULL;
  const char *name = message->lambda->parameter_name;
  if (type->kind != TYPE_FUNCTION || (type->parameter == NULL && name[0] != '\0'))
    return builder_fail(reader->builder, "type", "a lambda of '%s' is declared as %s", name,
                        type_label(type).text);
  size_t mark = reader->names.shadows.count;
  const Variable *parameter = type->parameter != NULL ? bind(reader, name, type->parameter) : NULL;
  const Node *body = read_node(reader, message->lambda->result);
  names_restore(&reader->names, mark);
  return node_lambda(reader->builder, parameter, body);
}

/* TFF's executors forward a lambda without its type. */
static const Node *read_untyped_lambda(Reader *reader, const Wire__Lambda *lambda) {
  Builder *builder = reader->builder;
  if (lambda->parameter_name[0] != '\0')
    reader->untyped = (Variable *)bind(reader, lambda->parameter_name,
                                       type_struct(builder->types, NULL, 0, builder->error));
  const Variable *parameter = reader->untyped;
  return node_lambda(builder, parameter, read_node(reader, lambda->result));
}

static const Node *read_block(Reader *reader, const Wire__Block *block) {
  Local *locals = builder_allocate(reader->builder, block->n_locals, sizeof *locals);
  if (locals == NULL) return NULL;
  size_t mark = reader->names.shadows.count;
  for (size_t i = 0; i < block->n_locals; i++) {
    if ((locals[i].value = read_node(reader, block->locals[i]->value)) == NULL) return NULL;
    locals[i].variable = bind(reader, block->locals[i]->name, locals[i].value->type);
  }
  const Node *result = read_node(reader, block->result);
  names_restore(&reader->names, mark);
  return node_block(reader->builder, locals, block->n_locals, result);
}

static const Node *read_struct(Reader *reader, const Wire__Struct *message) {
  const Node **fields = builder_allocate(reader->builder, message->n_fields, sizeof *fields);
  const char **names = builder_allocate(reader->builder, message->n_fields, sizeof *names);
  for (size_t i = 0; names != NULL && i < message->n_fields; i++) {
    fields[i] = read_node(reader, message->fields[i]->value);
    names[i] = message->fields[i]->name;
  }
  return node_struct(reader->builder, fields, names, message->n_fields);
}

static const Node *read_zero(Builder *builder, const Type *type) {
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  return node_call(builder, scope_close(builder, &scope, build_zeros(builder, type)), NULL);
}

static const Node *read_intrinsic(Reader *reader, const Wire__Computation *message, bool called) {
  Builder *builder = reader->builder;
  const char *uri = message->intrinsic->uri;
  const Type *type = declared_type(reader, message);
  if (type == NULL) return NULL;
  if (strcmp(uri, "generic_zero") == 0) return read_zero(builder, type);
  const Op *op = op_find_intrinsic(uri);
  if (op == NULL) {
    builder_fail(builder, "name", "there is no intrinsic '%s'", uri);
    return builder_hint(builder, "if a newer Hansa wrote the program, run it with that one");
  }
  /* Only its call shows the axes and sizes that its type depends on. */
  if (op->kind == OP_TENSOR && !called)
    return builder_fail(builder, "type", "%s can be called, but not passed as a function", uri);
  return node_intrinsic(builder, op, type);
}

static const Node *read_call(Reader *reader, const Wire__Call *call) {
  bool direct =
      call->function != NULL && call->function->kind_case == WIRE__COMPUTATION__KIND_INTRINSIC;
  const Node *function =
      direct ? read_intrinsic(reader, call->function, true) : read_node(reader, call->function);
  const Node *argument = call->argument != NULL ? read_node(reader, call->argument) : NULL;
  return node_call(reader->builder, function, argument);
}

static const Node *read_selection(Reader *reader, const Wire__Selection *selection) {
  if (selection->index < 0)
    return wire_refuse(reader->builder->error, "a selection has a negative index");
  return node_selection(reader->builder, read_node(reader, selection->source),
                        (size_t)selection->index);
}

/* (fields -> (let a=fields[0],b=fields[1] in body)) */
static const Node *read_local_body(Reader *reader, const Wire__LocalFunction *message,
                                   const Type *type) {
  Builder *builder = reader->builder;
  size_t count = message->n_parameters;
  if (count == 0) {
    const Node *body = read_node(reader, message->body);
    return body != NULL && body->type->kind == TYPE_FUNCTION ? body
                                                             : node_lambda(builder, NULL, body);
  }
  if (type->parameter == NULL || type->parameter->count != count)
    return wire_refuse(builder->error, "a local function of type %s has %zu parameters",
                       type_label(type).text, count);
  const Variable *fields = variable_create(builder, NULL, type->parameter);
  Local *locals = builder_allocate(builder, count, sizeof *locals);
  for (size_t i = 0; i < count && !builder_failed(builder); i++) {
    locals[i].variable = bind(reader, message->parameters[i], type->parameter->fields[i].type);
    locals[i].value = node_selection(builder, node_reference(builder, fields), i);
  }
  const Node *body = read_node(reader, message->body);
  return node_lambda(builder, fields, node_block(builder, locals, count, body));
}

static const Node *read_local_function(Reader *outer, ProtobufCBinaryData payload,
                                       const Type *type) {
  Builder *builder = outer->builder;
  Error *error = builder->error;
  if (outer->in_local_function) return wire_refuse(error, "a local function holds another");
  Wire__LocalFunction *message =
      wire_unpack(&wire__local_function__descriptor, payload.data, payload.len, error);
  if (message == NULL) return NULL;
  if (message->version < FIRST_LOCAL_FUNCTION_VERSION ||
      message->version > LOCAL_FUNCTION_VERSION) {
    error_set(error, HANSA_DATA_ERROR, "a local function has version %u, and this Hansa reads %d",
              message->version, LOCAL_FUNCTION_VERSION);
    error_set_hint(error, "run it with the Hansa that wrote it, or compile it again");
  }
  Reader reader = {.builder = builder,
                   .resolver = outer->resolver,
                   .in_local_function = true,
                   .may_lack_types = message->version > FIRST_LOCAL_FUNCTION_VERSION};
  const Node *function = builder_failed(builder) ? NULL : read_local_body(&reader, message, type);
  names_destroy(&reader.names);
  wire_free(message);
  if (function == NULL || function->type == type) return function;
  return builder_fail(builder, "type", "a local function is declared as %s, but is %s",
                      type_label(type).text, type_label(function->type).text);
}

static Value *provide(const Reader *reader, const char *name, const Digest *digest, Error *error) {
  const ParameterProvider *provider =
      reader->resolver != NULL ? reader->resolver->parameters : NULL;
  if (provider != NULL) return provider->find(provider->state, name, digest, error);
  error_set(error, HANSA_DATA_ERROR,
            "the program needs the parameter '%s', whose bytes are kept apart from it", name);
  error_set_hint(error, "load the program from its file, which has its parameters beside it");
  return NULL;
}

static const Node *read_parameter(Reader *reader, ProtobufCBinaryData payload, const Type *type) {
  Builder *builder = reader->builder;
  Error *error = builder->error;
  Wire__Parameter *message =
      wire_unpack(&wire__parameter__descriptor, payload.data, payload.len, error);
  if (message == NULL) return NULL;
  FrozenTensor frozen = {.name = message->name};
  if (wire_read_digest(message->digest, &frozen.digest, error))
    frozen.tensor = provide(reader, frozen.name, &frozen.digest, error);
  const Node *node = frozen.tensor != NULL ? node_parameter(builder, &frozen) : NULL;
  value_release(frozen.tensor);
  wire_free(message);
  if (node == NULL || node->type == type) return node;
  return builder_fail(builder, "type", "the parameter '%s' is declared as %s, but is %s",
                      node->frozen->name, type_label(type).text, type_label(node->type).text);
}

static const Node *read_external(Reader *reader, const Wire__Computation *message, const char *name,
                                 ProtobufCBinaryData payload) {
  const Type *type = declared_type(reader, message);
  if (type == NULL) return NULL;
  if (strcmp(name, WIRE_LOCAL_FUNCTION) == 0) return read_local_function(reader, payload, type);
  const Resolver *resolver = reader->resolver;
  if (strcmp(name, WIRE_PARAMETER) == 0 && (resolver == NULL || !resolver->only_shows))
    return read_parameter(reader, payload, type);
  External external = {.name = name,
                       .payload = {payload.len > 0 ? (const char *)payload.data : "", payload.len}};
  if (resolver != NULL && resolver->resolve != NULL &&
      !resolver->resolve(resolver->state, reader->builder->arena, &external, type,
                         reader->builder->error))
    return NULL;
  return node_external(reader->builder, &external, type);
}

static const Node *read_data(Reader *reader, const Wire__Computation *message) {
  const Wire__Data *data = message->data;
  if (data->kind_case == WIRE__DATA__KIND_CONTENT)
    return read_external(reader, message, data->content->type_url, data->content->value);
  const char *uri = data->kind_case == WIRE__DATA__KIND_URI ? data->uri : "";
  return read_external(reader, message, uri, (ProtobufCBinaryData){0});
}

static const Node *read_literal(Reader *reader, const Wire__Computation *message) {
  Value *tensor = wire_read_array(message->literal->value, reader->builder->error);
  return as_declared(reader, node_literal(reader->builder, tensor), message, "a literal");
}

static const Node *read_node(Reader *reader, const Wire__Computation *message) {
  Builder *builder = reader->builder;
  if (builder_failed(builder)) return NULL;
  switch (message != NULL ? message->kind_case : WIRE__COMPUTATION__KIND__NOT_SET) {
  case WIRE__COMPUTATION__KIND_REFERENCE: return read_reference(reader, message);
  case WIRE__COMPUTATION__KIND_LAMBDA: return read_lambda(reader, message);
  case WIRE__COMPUTATION__KIND_CALL: return read_call(reader, message->call);
  case WIRE__COMPUTATION__KIND_BLOCK: return read_block(reader, message->block);
  case WIRE__COMPUTATION__KIND_STRUCTURE: return read_struct(reader, message->structure);
  case WIRE__COMPUTATION__KIND_SELECTION: return read_selection(reader, message->selection);
  case WIRE__COMPUTATION__KIND_INTRINSIC: return read_intrinsic(reader, message, false);
  case WIRE__COMPUTATION__KIND_LITERAL: return read_literal(reader, message);
  case WIRE__COMPUTATION__KIND_DATA: return read_data(reader, message);
  case WIRE__COMPUTATION__KIND_TENSORFLOW:
    return read_external(reader, message, WIRE_TENSORFLOW, message->tensorflow);
  case WIRE__COMPUTATION__KIND_XLA: return read_external(reader, message, WIRE_XLA, message->xla);
  case WIRE__COMPUTATION__KIND_PLACEMENT:
    return node_placement(builder,
                          wire_read_placement(builder->types, message->placement, builder->error));
  default: return wire_refuse(builder->error, "a computation is missing, or of no known kind");
  }
}

const Node *protobuf_to_node(Builder *builder, const void *bytes, size_t length,
                             const Resolver *resolver) {
  if (builder_failed(builder)) return NULL;
  Wire__Computation *message =
      wire_unpack(&wire__computation__descriptor, bytes, length, builder->error);
  Reader reader = {.builder = builder, .resolver = resolver};
  bool untyped = message != NULL && message->type == NULL &&
                 message->kind_case == WIRE__COMPUTATION__KIND_LAMBDA;
  const Node *node =
      untyped ? read_untyped_lambda(&reader, message->lambda) : read_node(&reader, message);
  names_destroy(&reader.names);
  wire_free(message);
  return node;
}

const Node *protobuf_to_lambda(Builder *builder, const void *bytes, size_t length,
                               const Resolver *resolver) {
  const Node *node = protobuf_to_node(builder, bytes, length, resolver);
  if (node == NULL || node->kind == NODE_LAMBDA) return node;
  if (node->type->kind != TYPE_FUNCTION) return node_lambda(builder, NULL, node);
  const Type *type = node->type->parameter;
  const Variable *parameter = type != NULL ? variable_create(builder, NULL, type) : NULL;
  const Node *argument = type != NULL ? node_reference(builder, parameter) : NULL;
  return node_lambda(builder, parameter, node_call(builder, node, argument));
}
