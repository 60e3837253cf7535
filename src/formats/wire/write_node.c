/* Computations to the wire, in terms that federated_language accepts. Each largest part that has no
 * placement and uses an operation of Hansa's own goes inside a Data, as a local function. */
#include <stdio.h>
#include <string.h>

#include "formats/wire/wire.h"
#include "ir/op.h"
#include "ir/walk.h"

/* What a node's tree holds. */
enum { PLACED = 1, OWN_OP = 2 };

enum { MOST_REPEATED_LEAVES = 64 };

/* What the writers of one computation share. */
typedef struct {
  Packer packer;
  Types *types;
  Map contents;
  size_t steps;
  bool embeds; /* parameters, as literals */
} Output;

typedef struct {
  Output *output;
  bool local;    /* writes the inside of a local function */
  bool numbered; /* ignores the variables' own names */
  bool clashed;  /* one of those names hid another variable from a use */
  bool lacks_types;
  size_t next_number;
  Map names; /* of variables, and of captures */
  NameScope scope;
  LIST(const Node *) captures; /* what a local function reads from outside */
  LIST(char *) parameters;     /* their names */
} Writer;

static void writer_destroy(Writer *writer) {
  map_destroy(&writer->names);
  names_destroy(&writer->scope);
  memory_free((void *)writer->captures.items);
  memory_free((void *)writer->parameters.items);
}

static bool is_shared_op(const Op *op) {
  return op->kind >= OP_FEDERATED_BROADCAST || op->kind == OP_IDENTITY || op->kind == OP_MAP ||
         op->kind == OP_REDUCE || strcmp(op->name, "sequence_sum") == 0 ||
         strncmp(op->name, "generic_", strlen("generic_")) == 0;
}

/* The variable of `x` or of `x[1][0]`, and else NULL. */
static const Variable *path_root(const Node *node) {
  while (node->kind == NODE_SELECTION) node = node->selection.source;
  return node->kind == NODE_REFERENCE ? node->reference : NULL;
}

static unsigned contents_of(Output *output, const Node *node);

static unsigned parts_contents(Output *output, const Node *node) {
  unsigned found = 0;
  switch (node->kind) {
  case NODE_INTRINSIC: return is_shared_op(node->op) ? 0 : OWN_OP;
  case NODE_LAMBDA: return contents_of(output, node->lambda.body);
  case NODE_SELECTION:
    return path_root(node) != NULL ? 0 : contents_of(output, node->selection.source);
  case NODE_CALL:
    return contents_of(output, node->call.function) | contents_of(output, node->call.argument);
  case NODE_BLOCK:
    for (size_t i = 0; i < node->block.count; i++)
      found |= contents_of(output, node->block.locals[i].value);
    return found | contents_of(output, node->block.result);
  case NODE_STRUCT:
    for (size_t i = 0; i < node->type->count; i++) found |= contents_of(output, node->fields[i]);
    break;
  case NODE_REFERENCE:
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_EXTERNAL:
  case NODE_PLACEMENT: break;
  }
  return found;
}

static unsigned contents_of(Output *output, const Node *node) {
  static const unsigned char answers[] = {0, PLACED, OWN_OP, PLACED | OWN_OP};
  if (node == NULL || packer_failed(&output->packer)) return 0;
  const unsigned char *known = map_get(&output->contents, node);
  if (known != NULL) return *known;
  unsigned found = parts_contents(output, node);
  if (type_contains(node->type, TYPE_FEDERATED)) found |= PLACED;
  map_put(&output->contents, node, (void *)&answers[found], output->packer.error);
  return found;
}

static Wire__Computation *new_computation(Writer *writer, const Type *type,
                                          Wire__Computation__KindCase kind) {
  Packer *packer = &writer->output->packer;
  if (++writer->output->steps > MAX_BUILD_STEPS && !packer_failed(packer))
    error_set(packer->error, HANSA_LIMIT_ERROR, "a computation may have at most %d nodes",
              MAX_BUILD_STEPS);
  Wire__Type *declared = wire_write_type(packer, type);
  Wire__Computation *message = new_message(packer, computation);
  if (message == NULL) return NULL;
  message->type = declared;
  message->kind_case = kind;
  return message;
}

#define computation(writer, type, KIND)                                                            \
  new_computation(writer, type, WIRE__COMPUTATION__KIND_##KIND)
#define part(writer, kind) new_message(&(writer)->output->packer, kind)

static Error *error_of(const Writer *writer) { return writer->output->packer.error; }

static char *next_name(Writer *writer) {
  enum { ROOM = 24 };
  char *name = packer_allocate(&writer->output->packer, ROOM, 1);
  if (name != NULL) snprintf(name, ROOM, "v%zu", writer->next_number++);
  return name;
}

static char *bind(Writer *writer, const Variable *variable) {
  bool named = !writer->numbered && variable->name != NULL && variable->name[0] != '\0';
  char *name = named ? (char *)variable->name : next_name(writer);
  if (name != NULL && map_put(&writer->names, variable, name, error_of(writer)))
    names_bind(&writer->scope, name, variable, error_of(writer));
  return name;
}

static Wire__Computation *write_name(Writer *writer, char *name, const Type *type) {
  Wire__Computation *message = computation(writer, type, REFERENCE);
  if (message == NULL || (message->reference = part(writer, reference)) == NULL) return NULL;
  message->reference->name = name;
  return message;
}

static Wire__Computation *write_reference(Writer *writer, const Variable *variable,
                                          const Type *type) {
  char *name = map_get(&writer->names, variable);
  if (name == NULL)
    error_set(error_of(writer), HANSA_PROGRAM_ERROR, "only a closed computation can be written");
  else if (names_find(&writer->scope, name) != variable)
    writer->clashed = true;
  return write_name(writer, name, type);
}

static Wire__Computation *write_capture(Writer *writer, const Node *path) {
  char *name = map_get(&writer->names, path);
  Error *error = error_of(writer);
  if (name == NULL &&
      ((name = next_name(writer)) == NULL || !map_put(&writer->names, path, name, error) ||
       !list_push(&writer->captures, path, error) || !list_push(&writer->parameters, name, error)))
    return NULL;
  return write_name(writer, name, path->type);
}

static Wire__Computation *write_node(Writer *writer, const Node *node);

static Wire__Named *write_named(Writer *writer, const char *name, const Node *value) {
  Wire__Named *named = part(writer, named);
  if (named == NULL) return NULL;
  if (name != NULL) named->name = (char *)name;
  named->value = write_node(writer, value);
  return named;
}

static Wire__Computation *write_lambda(Writer *writer, const Node *node) {
  Wire__Computation *message = computation(writer, node->type, LAMBDA);
  if (message == NULL || (message->lambda = part(writer, lambda)) == NULL) return NULL;
  size_t mark = writer->scope.shadows.count;
  if (node->lambda.parameter != NULL)
    message->lambda->parameter_name = bind(writer, node->lambda.parameter);
  message->lambda->result = write_node(writer, node->lambda.body);
  names_restore(&writer->scope, mark);
  return message;
}

/* With no result, it gives the last local under the block's own type. */
static Wire__Computation *write_block(Writer *writer, const Type *type, Body body) {
  Wire__Computation *message = computation(writer, type, BLOCK);
  Wire__Block *block = part(writer, block);
  Wire__Named **locals = packer_allocate(&writer->output->packer, body.count, sizeof *locals);
  if (locals == NULL) return NULL;
  size_t mark = writer->scope.shadows.count;
  char *name = NULL;
  for (size_t i = 0; i < body.count; i++) {
    if ((locals[i] = write_named(writer, NULL, body.locals[i].value)) == NULL) return NULL;
    locals[i]->name = name = bind(writer, body.locals[i].variable);
  }
  block->n_locals = body.count;
  block->locals = locals;
  block->result =
      body.result != NULL ? write_node(writer, body.result) : write_name(writer, name, type);
  names_restore(&writer->scope, mark);
  message->block = block;
  return message;
}

/* `identity` is written as a reference that declares the wider type. */
static Wire__Computation *write_widened(Writer *writer, const Node *value, const Type *type) {
  if (value->kind == NODE_REFERENCE && map_get(&writer->names, value->reference) != NULL)
    return write_reference(writer, value->reference, type);
  Local local = {packer_allocate(&writer->output->packer, 1, sizeof(Variable)), value};
  return local.variable != NULL ? write_block(writer, type, (Body){&local, 1, NULL}) : NULL;
}

static Wire__Computation *write_struct(Writer *writer, const Type *type, const Node *const *nodes) {
  Wire__Computation *message = computation(writer, type, STRUCTURE);
  Wire__Struct *structure = part(writer, struct);
  Wire__Named **fields = packer_allocate(&writer->output->packer, type->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++)
    fields[i] = write_named(writer, type->fields[i].name, nodes[i]);
  structure->n_fields = type->count;
  structure->fields = fields;
  message->structure = structure;
  return message;
}

static Wire__Computation *write_call(Writer *writer, const Type *type, Wire__Computation *function,
                                     Wire__Computation *argument) {
  Wire__Computation *message = computation(writer, type, CALL);
  if (message == NULL || (message->call = part(writer, call)) == NULL) return NULL;
  message->call->function = function;
  message->call->argument = argument;
  return message;
}

static Wire__Computation *write_selection(Writer *writer, const Node *node) {
  Wire__Computation *message = computation(writer, node->type, SELECTION);
  if (message == NULL || (message->selection = part(writer, selection)) == NULL) return NULL;
  message->selection->source = write_node(writer, node->selection.source);
  /* Each of a large struct's selections would repeat its type, so the size would be quadratic. */
  const Node *source = node->selection.source;
  if (writer->local && source->type->leaf_count > MOST_REPEATED_LEAVES &&
      path_root(source) != NULL && message->selection->source != NULL)
    message->selection->source->type = NULL, writer->lacks_types = true;
  message->selection->index = (int32_t)node->selection.index;
  return message;
}

static const Type *per_client(Writer *writer, const Type *type) {
  if (!type_is_at(type, &placement_clients)) return type;
  return type_federated(writer->output->types, type->member, type->placement, false,
                        error_of(writer));
}

/* federated_language wants {T}@CLIENTS in a signature, even where the argument is all-equal. */
static const Type *intrinsic_type(Writer *writer, const Node *node) {
  const Type *type = node->type, *parameter = type->parameter;
  OpKind kind = node->op->kind;
  if (kind < OP_FEDERATED_BROADCAST || kind == OP_FEDERATED_ZIP ||
      (kind == OP_FEDERATED_MAP && type->result->all_equal) ||
      !type_contains(parameter, TYPE_FEDERATED))
    return type;
  Field operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0; i < parameter->count; i++)
    operands[i].type = per_client(writer, parameter->fields[i].type);
  Types *types = writer->output->types;
  parameter = parameter->kind == TYPE_STRUCT
                  ? type_struct(types, operands, parameter->count, error_of(writer))
                  : per_client(writer, parameter);
  return parameter != NULL ? type_function(types, parameter, type->result, error_of(writer)) : NULL;
}

static Wire__Computation *write_external(Writer *writer, const Type *type, const char *name,
                                         String payload) {
  Wire__Computation *message = computation(writer, type, DATA);
  Wire__Data *data = part(writer, data);
  Wire__Any *content = part(writer, any);
  if (content == NULL) return NULL;
  content->type_url = (char *)(name != NULL ? name : "");
  content->value = (ProtobufCBinaryData){payload.length, (uint8_t *)payload.bytes};
  data->kind_case = WIRE__DATA__KIND_CONTENT;
  data->content = content;
  message->data = data;
  if (strcmp(content->type_url, WIRE_TENSORFLOW) == 0) {
    message->kind_case = WIRE__COMPUTATION__KIND_TENSORFLOW;
    message->tensorflow = content->value;
  } else if (strcmp(content->type_url, WIRE_XLA) == 0) {
    message->kind_case = WIRE__COMPUTATION__KIND_XLA;
    message->xla = content->value;
  }
  return message;
}

static Wire__Computation *write_parameter(Writer *writer, const Node *node) {
  Packer *packer = &writer->output->packer;
  Wire__Parameter parameter = WIRE__PARAMETER__INIT;
  parameter.name = (char *)node->frozen->name;
  parameter.digest = (char *)node->frozen->digest.text;
  String payload = {0};
  payload.bytes =
      arena_take(&packer->arena, packer_pack(packer, &parameter, &payload.length), packer->error);
  return write_external(writer, node->type, WIRE_PARAMETER, payload);
}

static const Type *captures_type(Writer *inner) {
  Field *fields = packer_allocate(&inner->output->packer, inner->captures.count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < inner->captures.count; i++)
    fields[i].type = inner->captures.items[i]->type;
  return type_struct(inner->output->types, fields, inner->captures.count, error_of(inner));
}

static Wire__Computation *write_packed(Writer *writer, Writer *inner, const Node *node,
                                       Wire__Computation *body) {
  Packer *packer = &writer->output->packer;
  Wire__LocalFunction function = WIRE__LOCAL_FUNCTION__INIT;
  function.version = inner->lacks_types ? LOCAL_FUNCTION_VERSION : FIRST_LOCAL_FUNCTION_VERSION;
  function.n_parameters = inner->parameters.count;
  function.parameters = inner->parameters.items;
  function.body = body;
  String payload = {0};
  char *bytes = packer_pack(packer, &function, &payload.length);
  if (arena_take(&packer->arena, bytes, packer->error) == NULL) return NULL;
  payload.bytes = bytes;
  bool closed = inner->captures.count == 0;
  if (closed && node->type->kind == TYPE_FUNCTION)
    return write_external(writer, node->type, WIRE_LOCAL_FUNCTION, payload);
  const Type *parameter = closed ? NULL : captures_type(inner);
  if (packer_failed(packer)) return NULL;
  const Type *type = type_function(writer->output->types, parameter, node->type, packer->error);
  Wire__Computation *data = write_external(writer, type, WIRE_LOCAL_FUNCTION, payload);
  return write_call(writer, node->type, data,
                    closed ? NULL : write_struct(writer, parameter, inner->captures.items));
}

/* A lambda that captures values stays a lambda, and its body becomes the local function. */
static Wire__Computation *write_local_function(Writer *writer, const Node *node) {
  Writer inner = {.output = writer->output, .local = true, .numbered = true};
  Wire__Computation *body = write_node(&inner, node);
  Wire__Computation *message = node->kind == NODE_LAMBDA && inner.captures.count > 0
                                   ? write_lambda(writer, node)
                                   : write_packed(writer, &inner, node, body);
  writer_destroy(&inner);
  return message;
}

static Wire__Computation *write_leaf(Writer *writer, const Node *node) {
  Packer *packer = &writer->output->packer;
  Wire__Computation *message;
  if (node->kind == NODE_INTRINSIC) {
    message = computation(writer, intrinsic_type(writer, node), INTRINSIC);
    if (message != NULL) message->intrinsic = wire_write_uri(packer, node->op->name);
  } else if (node->kind == NODE_PLACEMENT) {
    message = computation(writer, node->type, PLACEMENT);
    if (message != NULL) message->placement = wire_write_uri(packer, node->placement->uri);
  } else if (node->kind == NODE_PARAMETER && !writer->output->embeds) {
    message = write_parameter(writer, node);
  } else {
    const Value *tensor = node->kind == NODE_PARAMETER ? node->frozen->tensor : node->literal.value;
    message = computation(writer, node->type, LITERAL);
    if (message == NULL || (message->literal = part(writer, literal)) == NULL) return NULL;
    message->literal->value = wire_write_array(packer, tensor, false);
  }
  return message;
}

static Wire__Computation *write_node(Writer *writer, const Node *node) {
  if (node == NULL || packer_failed(&writer->output->packer)) return NULL;
  const Variable *root = writer->local ? path_root(node) : NULL;
  if (root != NULL && map_get(&writer->names, root) == NULL) return write_capture(writer, node);
  if (!writer->local && node->kind != NODE_STRUCT && contents_of(writer->output, node) == OWN_OP)
    return write_local_function(writer, node);
  switch (node->kind) {
  case NODE_REFERENCE: return write_reference(writer, node->reference, node->type);
  case NODE_LAMBDA: return write_lambda(writer, node);
  case NODE_CALL: {
    if (node_called_op(node) == &op_identity)
      return write_widened(writer, node->call.argument, node->type);
    Wire__Computation *function = write_node(writer, node->call.function);
    return write_call(writer, node->type, function, write_node(writer, node->call.argument));
  }
  case NODE_BLOCK:
    return write_block(writer, node->type,
                       (Body){node->block.locals, node->block.count, node->block.result});
  case NODE_STRUCT: return write_struct(writer, node->type, node->fields);
  case NODE_SELECTION: return write_selection(writer, node);
  case NODE_EXTERNAL:
    return write_external(writer, node->type, node->external->name, node->external->payload);
  case NODE_INTRINSIC:
  case NODE_LITERAL:
  case NODE_PARAMETER:
  case NODE_PLACEMENT: break;
  }
  return write_leaf(writer, node);
}

static char *write_whole(Types *types, const Node *node, bool embeds, size_t *length,
                         Error *error) {
  Output output = {.packer = {.error = error}, .types = types, .embeds = embeds};
  Writer writer = {.output = &output};
  Wire__Computation *message = write_node(&writer, node);
  if (writer.clashed) {
    writer_destroy(&writer);
    writer = (Writer){.output = &output, .numbered = true};
    output.steps = 0;
    message = write_node(&writer, node);
  }
  writer_destroy(&writer);
  map_destroy(&output.contents);
  return packer_finish(&output.packer, message, length);
}

char *protobuf_from_node(Types *types, const Node *node, size_t *length, Error *error) {
  return write_whole(types, node, false, length, error);
}

char *protobuf_from_node_embedding(Types *types, const Node *node, size_t *length, Error *error) {
  return write_whole(types, node, true, length, error);
}
