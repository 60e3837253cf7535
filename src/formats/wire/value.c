/* Values on the wire. Replies are barely typed, so they are read against the expected type. */
#include "formats/wire/wire.h"
#include "ir/computation.h"
#include "types/notation.h"
#include "values/batching.h"
#include "values/members.h"
#include "values/sequence.h"

static Value *read_value(const Wire__Value *message, const Type *type, const Resolver *host,
                         Error *error);

static Value *abandon(Value *container) {
  value_release(container);
  return NULL;
}

static Value *read_struct(const Wire__StructValue *message, const Type *type, const Resolver *host,
                          Error *error) {
  if (message->n_fields != type->count)
    return wire_refuse(error, "a value of %s has %zu fields", type_label(type).text,
                       message->n_fields);
  Value *value = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; value != NULL && i < type->count; i++) {
    const char *name = message->fields[i]->name;
    if (name[0] != '\0' && type_find_field(type, name) != i)
      wire_refuse(error, "field %zu of %s is named '%s'", i, type_label(type).text, name);
    else
      value->items[i] = read_value(message->fields[i]->value, type->fields[i].type, host, error);
    if (value->items[i] == NULL) return abandon(value);
  }
  return value;
}

static Value *read_element(const Wire__FlatElement *message, const Type *type, Value **leaves,
                           Error *error) {
  if (message->n_leaves != type->leaf_count)
    return wire_refuse(error, "an element of type %s has %zu tensors", type_label(type).text,
                       message->n_leaves);
  for (size_t i = 0; i < type->leaf_count; i++)
    leaves[i] = i == 0 || leaves[i - 1] != NULL ? wire_read_array(message->leaves[i], error) : NULL;
  return value_from_leaves(type, leaves, error);
}

static Value *read_epochs(const Wire__Epochs *message, const Type *element, Error *error) {
  Value *leaves[MAX_BATCH_COLUMNS];
  if (message->rows == NULL || element->leaf_count > COUNT_OF(leaves))
    return wire_refuse(error, "epochs take rows of up to %d columns", MAX_BATCH_COLUMNS);
  RandomKey key = {{(uint32_t)message->key, (uint32_t)(message->key >> 32)}};
  return batches_from_epochs((Epochs){read_element(message->rows, element, leaves, error),
                                      message->batch_size, message->count, message->shuffle, key},
                             element, error);
}

/* Leaves `run` NULL if there is no host, or it does not know the external. */
static bool ask_host(const Resolver *host, Arena *arena, External *external, const Type *type,
                     Error *error) {
  return host == NULL || host->resolve == NULL ||
         host->resolve(host->state, arena, external, type, error);
}

static Value *read_graph(ProtobufCBinaryData graph, const Type *type, const Resolver *host,
                         Error *error) {
  External dataset = {WIRE_DATASET, .payload = {(const char *)graph.data, graph.len}};
  Arena arena = {0};
  bool ok = graph.len == 0 || ask_host(host, &arena, &dataset, type, error);
  Value *sequence = ok && dataset.run != NULL ? dataset.run(dataset.state, NULL, error) : NULL;
  if (ok && dataset.run == NULL) {
    error_set(error, HANSA_DATA_ERROR,
              "a sequence is a tf.data graph, which only TensorFlow reads");
    error_set_hint(error, "send its elements, as TensorFlow Federated does after 0.87");
  }
  arena_destroy(&arena);
  return sequence;
}

static Value *read_sequence(const Wire__SequenceValue *message, const Type *type,
                            const Resolver *host, Error *error) {
  const Type *element = type->member;
  if (message->graph.len > 0 || message->saved_model.len > 0)
    return read_graph(message->graph, type, host, error);
  if (message->epochs != NULL) return read_epochs(message->epochs, element, error);
  Value **leaves = memory_allocate(element->leaf_count, sizeof *leaves, error);
  Value *value =
      leaves != NULL ? value_container(VALUE_SEQUENCE, message->n_elements, error) : NULL;
  for (size_t i = 0; value != NULL && i < value->count; i++) {
    value->items[i] = read_element(message->elements[i], element, leaves, error);
    if (value->items[i] == NULL) value = abandon(value);
  }
  memory_free((void *)leaves);
  return value;
}

static Value *read_federated(const Wire__FederatedValue *message, const Type *type,
                             const Resolver *host, Error *error) {
  bool declared = message->type != NULL && message->type->all_equal;
  size_t count = message->n_members;
  if (declared ? count != 1 : type->all_equal && count == 0)
    return wire_refuse(error, "an all-equal value has %zu members", count);
  if (declared || type->all_equal)
    return value_all_equal(type->placement,
                           read_value(message->members[0], type->member, host, error), error);
  Value *value = value_federated(type->placement, count, error);
  for (size_t i = 0; value != NULL && i < count; i++) {
    value->items[i] = read_value(message->members[i], type->item, host, error);
    if (value->items[i] == NULL) return abandon(value);
  }
  return value;
}

static Value *read_value(const Wire__Value *message, const Type *type, const Resolver *host,
                         Error *error) {
  Wire__Value__KindCase kind = message != NULL ? message->kind_case : WIRE__VALUE__KIND__NOT_SET;
  if (type->kind == TYPE_TENSOR && kind == WIRE__VALUE__KIND_ARRAY)
    return wire_read_array(message->array, error);
  if (type->kind == TYPE_STRUCT && kind == WIRE__VALUE__KIND_STRUCTURE)
    return read_struct(message->structure, type, host, error);
  if (type->kind == TYPE_SEQUENCE && kind == WIRE__VALUE__KIND_SEQUENCE)
    return read_sequence(message->sequence, type, host, error);
  if (type->kind == TYPE_FEDERATED && kind == WIRE__VALUE__KIND_FEDERATED)
    return read_federated(message->federated, type, host, error);
  return wire_refuse(error, "expected data of type %s, found a value of another kind",
                     type_label(type).text);
}

Value *wire_read_value(const Wire__Value *message, const Type *type, const Resolver *host,
                       Error *error) {
  Value *value = read_value(message, type, host, error);
  return value == NULL || value_check(value, type, error) ? value : abandon(value);
}

Value *protobuf_to_value(const void *bytes, size_t length, const Type *type, Error *error) {
  Wire__Value *message = wire_unpack(&wire__value__descriptor, bytes, length, error);
  Value *value = message != NULL ? wire_read_value(message, type, NULL, error) : NULL;
  wire_free(message);
  return value;
}

/* Messages borrow a value's data, so one that was made on demand must live as long as they do. */
static Value *keep(Packer *packer, Value *value) {
  return arena_keep(&packer->arena, value, packer->error);
}

static Wire__StructValue *write_struct(Packer *packer, Value *value, const Type *type) {
  Wire__StructValue *message = new_message(packer, struct_value);
  Wire__NamedValue **fields = packer_allocate(packer, type->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++) {
    if ((fields[i] = new_message(packer, named_value)) == NULL) return NULL;
    if (type->fields[i].name != NULL) fields[i]->name = (char *)type->fields[i].name;
    fields[i]->value = wire_write_value(packer, value->items[i], type->fields[i].type);
  }
  message->n_fields = type->count;
  message->fields = fields;
  return message;
}

static void write_leaves(Packer *packer, const Value *value, Wire__FlatElement *element) {
  if (value->kind == VALUE_TENSOR)
    element->leaves[element->n_leaves++] = wire_write_array(packer, value, true);
  for (size_t i = 0; value->kind == VALUE_STRUCT && i < value->count; i++)
    write_leaves(packer, value->items[i], element);
}

static Wire__FlatElement *write_element(Packer *packer, const Value *value, const Type *type) {
  Wire__FlatElement *message = new_message(packer, flat_element);
  Wire__Array **leaves = packer_allocate(packer, type->leaf_count, sizeof *leaves);
  if (leaves == NULL || value == NULL) return NULL;
  message->leaves = leaves;
  write_leaves(packer, value, message);
  return message;
}

static Wire__Epochs *write_epochs(Packer *packer, const Value *value, const Type *element) {
  Wire__Epochs *message = new_message(packer, epochs);
  if (message == NULL) return NULL;
  Epochs epochs = batches_to_epochs(value, packer->error);
  message->rows = write_element(packer, keep(packer, epochs.rows), element);
  message->batch_size = epochs.batch_size;
  message->count = epochs.count;
  message->shuffle = epochs.shuffle;
  message->key = random_key_bits(epochs.key);
  return message;
}

/* False if the host writes no graphs. */
static bool write_graph(Packer *packer, Value *value, const Type *type,
                        Wire__SequenceValue *message) {
  Error *error = packer->error;
  const Type *text = type_tensor(packer->table, &(Shape){.dtype = DTYPE_STRING}, error);
  const Type *writing = text != NULL ? type_function(packer->table, type, text, error) : NULL;
  External writer = {.name = WIRE_DATASET_TO_GRAPH, .payload = {"", 0}};
  if (writing == NULL || !ask_host(packer->host, &packer->arena, &writer, writing, error))
    return true;
  if (writer.run == NULL) return false;
  const Value *graph = keep(packer, writer.run(writer.state, value, error));
  if (graph == NULL || !value_check(graph, text, error)) return true;
  const String *bytes = graph->data;
  message->graph = (ProtobufCBinaryData){bytes->length, (uint8_t *)bytes->bytes};
  /* A graph that is passed on has its maker's order of columns, which only the caller's own type
   * can tell. With a type here, TFF would take them to be sorted. */
  if (iterable_source(value) != NULL) message->element_type = NULL;
  return true;
}

static Wire__SequenceValue *write_sequence(Packer *packer, Value *value, const Type *type) {
  const Type *element = type->member;
  Wire__SequenceValue *message = new_message(packer, sequence_value);
  if (message == NULL) return NULL;
  message->element_type = wire_write_type(packer, element);
  if (packer->host != NULL && write_graph(packer, value, type, message)) return message;
  if (packer->table != NULL && batches_repeat(value)) {
    message->epochs = write_epochs(packer, value, element);
    return message;
  }
  value = keep(packer, sequence_listed(value, element, packer->error));
  Wire__FlatElement **elements =
      value != NULL ? packer_allocate(packer, value->count, sizeof *elements) : NULL;
  if (elements == NULL) return NULL;
  for (size_t i = 0; i < value->count; i++)
    elements[i] = write_element(packer, value->items[i], element);
  message->n_elements = value->count;
  message->elements = elements;
  return message;
}

static Wire__FederatedValue *write_federated(Packer *packer, Value *value, const Type *type) {
  const Wire__Type *declared = wire_write_type(packer, type);
  Wire__FederatedValue *message = new_message(packer, federated_value);
  Wire__FederatedType *own = new_message(packer, federated_type);
  Wire__Value **members = packer_allocate(packer, value->count, sizeof *members);
  if (members == NULL) return NULL;
  *own = *declared->federated;
  own->all_equal = value->all_equal;
  for (size_t i = 0; i < value->count && !packer_failed(packer); i++)
    members[i] = wire_write_value(packer, keep(packer, value_member(value, i, packer->error)),
                                  value->all_equal ? type->member : type->item);
  message->type = own;
  message->n_members = value->count;
  message->members = members;
  return message;
}

static Wire__Value *write_computation(Packer *packer, Wire__Value *message, const Node *node) {
  size_t length = 0;
  char *bytes =
      node != NULL ? protobuf_from_node(packer->table, node, &length, packer->error) : NULL;
  if (arena_take(&packer->arena, bytes, packer->error) == NULL) return NULL;
  message->kind_case = WIRE__VALUE__KIND_COMPUTATION;
  message->computation = (ProtobufCBinaryData){length, (uint8_t *)bytes};
  return message;
}

/* Clients that the receiver holds itself go as data for it to resolve. */
static const Node *refer(Packer *packer, const Value *clients, const Type *type) {
  Builder builder = {.arena = &packer->arena, .types = packer->table, .error = packer->error};
  External request = {.name = WIRE_CLIENT_REQUEST};
  char *bytes = members_describe(clients, &request.payload.length, packer->error);
  request.payload.bytes = bytes;
  const Node *node = bytes != NULL ? node_external(&builder, &request, type) : NULL;
  memory_free(bytes);
  return node;
}

Wire__Value *wire_write_value(Packer *packer, Value *value, const Type *type) {
  Wire__Value *message = new_message(packer, value);
  if (message == NULL || value == NULL) return NULL;
  if (packer->table != NULL && type->kind == TYPE_FUNCTION)
    return write_computation(packer, message, computation_node(value));
  if (packer->table != NULL && members_are_described(value))
    return write_computation(packer, message, refer(packer, value, type));
  switch (type->kind) {
  case TYPE_TENSOR:
    message->kind_case = WIRE__VALUE__KIND_ARRAY;
    message->array = wire_write_array(packer, value, true);
    break;
  case TYPE_STRUCT:
    message->kind_case = WIRE__VALUE__KIND_STRUCTURE;
    message->structure = write_struct(packer, value, type);
    break;
  case TYPE_SEQUENCE:
    message->kind_case = WIRE__VALUE__KIND_SEQUENCE;
    message->sequence = write_sequence(packer, value, type);
    break;
  case TYPE_FEDERATED:
    message->kind_case = WIRE__VALUE__KIND_FEDERATED;
    message->federated = write_federated(packer, value, type);
    break;
  case TYPE_FUNCTION:
  case TYPE_PLACEMENT:
    error_set(packer->error, HANSA_DATA_ERROR, "only data can be written as a value, not %s",
              type_label(type).text);
    break;
  }
  return message;
}

char *protobuf_from_value(Value *value, const Type *type, size_t *length, Error *error) {
  Packer packer = {.error = error};
  return packer_finish(&packer, wire_write_value(&packer, value, type), length);
}
