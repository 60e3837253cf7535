/* Types on the wire. */
#include <string.h>

#include "formats/wire/wire.h"

const Placement *wire_read_placement(Types *types, const Wire__Uri *message, Error *error) {
  if (message == NULL || message->uri[0] == '\0')
    return wire_refuse(error, "a placement has no uri");
  if (strcmp(message->uri, placement_clients.uri) == 0) return &placement_clients;
  if (strcmp(message->uri, placement_server.uri) == 0) return &placement_server;
  return types_placement(types, message->uri, strlen(message->uri), error);
}

static const Type *read_tensor(Types *types, const Wire__TensorType *tensor, Error *error) {
  /* Past the limit, only the rank is looked at. */
  Shape shape = {(DType)tensor->dtype, tensor->unknown_rank ? UNKNOWN : (int)tensor->n_dims, {0}};
  for (int axis = 0; axis < shape.rank && axis < MAX_RANK; axis++)
    shape.dims[axis] = tensor->dims[axis];
  return type_tensor(types, &shape, error);
}

static const Type *read_struct(Types *types, const Wire__StructType *message, Error *error) {
  Field *fields = memory_allocate(message->n_fields, sizeof *fields, error);
  bool ok = fields != NULL;
  for (size_t i = 0; ok && i < message->n_fields; i++) {
    fields[i].name = message->fields[i]->name;
    fields[i].type = wire_read_type(types, message->fields[i]->type, error);
    ok = fields[i].type != NULL;
  }
  const Type *type = ok ? type_struct(types, fields, message->n_fields, error) : NULL;
  memory_free(fields);
  return type;
}

static const Type *read_function(Types *types, const Wire__FunctionType *function, Error *error) {
  const Type *parameter = NULL;
  if (function->parameter != NULL) {
    parameter = wire_read_type(types, function->parameter, error);
    if (parameter == NULL) return NULL;
  }
  return type_function(types, parameter, wire_read_type(types, function->result, error), error);
}

static const Type *read_federated(Types *types, const Wire__FederatedType *message, Error *error) {
  const Wire__PlacementSpec *spec = message->placement;
  bool given = spec != NULL && spec->kind_case == WIRE__PLACEMENT_SPEC__KIND_VALUE;
  const Placement *placement = wire_read_placement(types, given ? spec->value : NULL, error);
  if (placement == NULL) return NULL;
  return type_federated(types, wire_read_type(types, message->member, error), placement,
                        message->all_equal, error);
}

const Type *wire_read_type(Types *types, const Wire__Type *message, Error *error) {
  switch (message != NULL ? message->kind_case : WIRE__TYPE__KIND__NOT_SET) {
  case WIRE__TYPE__KIND_TENSOR: return read_tensor(types, message->tensor, error);
  case WIRE__TYPE__KIND_STRUCTURE: return read_struct(types, message->structure, error);
  case WIRE__TYPE__KIND_SEQUENCE:
    return type_sequence(types, wire_read_type(types, message->sequence->element, error), error);
  case WIRE__TYPE__KIND_FUNCTION: return read_function(types, message->function, error);
  case WIRE__TYPE__KIND_FEDERATED: return read_federated(types, message->federated, error);
  case WIRE__TYPE__KIND_PLACEMENT: return type_placement(types, error);
  case WIRE__TYPE__KIND_ABSTRACT:
    return wire_refuse(error, "the type '%s' is abstract", message->abstract->label);
  default: return wire_refuse(error, "a type is missing, or of no known kind");
  }
}

Wire__Uri *wire_write_uri(Packer *packer, const char *uri) {
  Wire__Uri *message = new_message(packer, uri);
  if (message != NULL) message->uri = (char *)uri;
  return message;
}

static Wire__TensorType *write_tensor(Packer *packer, const Shape *shape) {
  Wire__TensorType *message = new_message(packer, tensor_type);
  if (message == NULL) return NULL;
  message->dtype = (int32_t)shape->dtype;
  message->unknown_rank = shape->rank == UNKNOWN;
  message->n_dims = shape->rank == UNKNOWN ? 0 : (size_t)shape->rank;
  message->dims = (int64_t *)shape->dims;
  return message;
}

static Wire__StructType *write_struct(Packer *packer, const Type *type) {
  Wire__StructType *message = new_message(packer, struct_type);
  Wire__NamedType **fields = packer_allocate(packer, type->count, sizeof *fields);
  if (fields == NULL) return NULL;
  for (size_t i = 0; i < type->count; i++) {
    if ((fields[i] = new_message(packer, named_type)) == NULL) return NULL;
    if (type->fields[i].name != NULL) fields[i]->name = (char *)type->fields[i].name;
    fields[i]->type = wire_write_type(packer, type->fields[i].type);
  }
  message->n_fields = type->count;
  message->fields = fields;
  return message;
}

static Wire__FederatedType *write_federated(Packer *packer, const Type *type) {
  Wire__FederatedType *message = new_message(packer, federated_type);
  Wire__PlacementSpec *spec = new_message(packer, placement_spec);
  if (spec == NULL) return NULL;
  spec->kind_case = WIRE__PLACEMENT_SPEC__KIND_VALUE;
  spec->value = wire_write_uri(packer, type->placement->uri);
  message->placement = spec;
  message->all_equal = type->all_equal;
  message->member = wire_write_type(packer, type->member);
  return message;
}

static void write_kind(Packer *packer, const Type *type, Wire__Type *message) {
  switch (type->kind) {
  case TYPE_TENSOR:
    message->kind_case = WIRE__TYPE__KIND_TENSOR;
    message->tensor = write_tensor(packer, &type->shape);
    break;
  case TYPE_STRUCT:
    message->kind_case = WIRE__TYPE__KIND_STRUCTURE;
    message->structure = write_struct(packer, type);
    break;
  case TYPE_SEQUENCE:
    message->kind_case = WIRE__TYPE__KIND_SEQUENCE;
    if ((message->sequence = new_message(packer, sequence_type)) == NULL) break;
    message->sequence->element = wire_write_type(packer, type->member);
    break;
  case TYPE_FUNCTION:
    message->kind_case = WIRE__TYPE__KIND_FUNCTION;
    if ((message->function = new_message(packer, function_type)) == NULL) break;
    message->function->parameter = wire_write_type(packer, type->parameter);
    message->function->result = wire_write_type(packer, type->result);
    break;
  case TYPE_FEDERATED:
    message->kind_case = WIRE__TYPE__KIND_FEDERATED;
    message->federated = write_federated(packer, type);
    break;
  case TYPE_PLACEMENT:
    message->kind_case = WIRE__TYPE__KIND_PLACEMENT;
    message->placement = new_message(packer, empty);
    break;
  }
}

Wire__Type *wire_write_type(Packer *packer, const Type *type) {
  if (type == NULL || packer_failed(packer)) return NULL;
  Wire__Type *message = map_get(&packer->types, type);
  if (message != NULL) return message;
  message = new_message(packer, type);
  if (message != NULL && map_put(&packer->types, type, message, packer->error))
    write_kind(packer, type, message);
  return packer_failed(packer) ? NULL : message;
}

char *protobuf_from_type(const Type *type, size_t *length, Error *error) {
  Packer packer = {.error = error};
  return packer_finish(&packer, wire_write_type(&packer, type), length);
}

const Type *protobuf_to_type(Types *types, const void *bytes, size_t length, Error *error) {
  Wire__Type *message = wire_unpack(&wire__type__descriptor, bytes, length, error);
  const Type *type = message != NULL ? wire_read_type(types, message, error) : NULL;
  wire_free(message);
  return type;
}
