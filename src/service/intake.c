#include "service/intake.h"

#include "ir/computation.h"
#include "service/methods.h"

void intake_start(Intake *intake, Types *types, Host *host) {
  *intake = (Intake){.types = types, .host = host};
  pthread_mutex_init(&intake->lock, NULL);
}

void intake_destroy(Intake *intake) {
  for (size_t i = 0; i < MAX_KNOWN_PROGRAMS; i++) value_release(intake->programs[i]);
  pthread_mutex_destroy(&intake->lock);
}

static Value *recall(Intake *intake, const Digest *digest) {
  Value *program = NULL;
  pthread_mutex_lock(&intake->lock);
  for (size_t i = 0; program == NULL && i < MAX_KNOWN_PROGRAMS; i++)
    if (strcmp(intake->digests[i].text, digest->text) == 0)
      program = value_retain(intake->programs[i]);
  pthread_mutex_unlock(&intake->lock);
  return program;
}

static void remember(Intake *intake, const Digest *digest, Value *program) {
  pthread_mutex_lock(&intake->lock);
  size_t place = intake->next++ % MAX_KNOWN_PROGRAMS;
  value_release(intake->programs[place]);
  intake->programs[place] = value_retain(program);
  intake->digests[place] = *digest;
  pthread_mutex_unlock(&intake->lock);
}

static Taken resolve(Host *host, const Node *node, Error *error) {
  if (host->resolve == NULL) {
    error_set_code(error, CODE_UNIMPLEMENTED, "this worker has no data of its own");
    return (Taken){0};
  }
  String payload = node->external->payload;
  Wire__ClientRequest *request =
      wire_unpack(&wire__client_request__descriptor, payload.bytes, payload.length, error);
  Taken taken = {.type = node->type, .is_lazy = true};
  if (request != NULL) taken.value = host->resolve(host, request, node->type, &taken.permit, error);
  wire_free(request);
  return taken;
}

/* Takes the program. NULL fails. */
static Taken inspected(Host *host, Value *program, const Digest *digest, Error *error) {
  if (program != NULL && (host->inspect == NULL || host->inspect(host, program, digest, error)))
    return (Taken){program, .type = computation_type(program)};
  value_release(program);
  return (Taken){0};
}

static Taken take_program(Intake *intake, Builder *builder, Unit *unit, const Node *node,
                          const Digest *digest) {
  bool is_thunk = node->type->kind != TYPE_FUNCTION;
  Value *program =
      computation_create(unit, is_thunk ? node_lambda(builder, NULL, node) : node, builder->error);
  Taken taken = inspected(intake->host, program, digest, builder->error);
  if (taken.value != NULL && !is_thunk && !node_has_parameters(node))
    remember(intake, digest, program);
  taken.is_thunk = is_thunk;
  return taken;
}

typedef struct {
  Intake *intake;
  Resolver resolver;
} Reading;

static Taken take_computation(const Reading *reading, String bytes, Error *error) {
  Digest digest = digest_bytes(bytes.bytes, bytes.length);
  Taken taken = {.value = recall(reading->intake, &digest)};
  if (taken.value != NULL) return inspected(reading->intake->host, taken.value, &digest, error);
  Unit *unit = unit_create(error);
  if (unit == NULL) return taken;
  Builder builder = {.arena = &unit->arena, .types = reading->intake->types, .error = error};
  const Node *node = protobuf_to_node(&builder, bytes.bytes, bytes.length, &reading->resolver);
  if (node != NULL && node->kind == NODE_EXTERNAL &&
      strcmp(node->external->name, WIRE_CLIENT_REQUEST) == 0)
    taken = resolve(reading->intake->host, node, error);
  else if (node != NULL)
    taken = take_program(reading->intake, &builder, unit, node, &digest);
  unit_release(unit);
  return taken;
}

/* A member's shapes may differ from the next one's, so its type leaves them open. */
static Taken take(const Reading *reading, const Wire__Value *message, bool is_member, Error *error);

static Taken take_part(const Reading *reading, const Wire__Value *message, bool is_member,
                       Error *error) {
  Taken part = take(reading, message, is_member, error);
  if (part.value == NULL || !(part.is_thunk || (is_member && !type_is_local(part.type))))
    return part;
  taken_release(part);
  wire_refuse(error, "a %s cannot hold that kind of value", is_member ? "placed value" : "struct");
  return (Taken){0};
}

static Taken take_struct(const Reading *reading, const Wire__StructValue *message, bool is_member,
                         Error *error) {
  Field *fields = memory_allocate(message->n_fields, sizeof *fields, error);
  Taken taken = {.value = fields != NULL ? value_container(VALUE_STRUCT, message->n_fields, error)
                                         : NULL};
  for (size_t i = 0; taken.value != NULL && i < message->n_fields; i++) {
    const char *name = message->fields[i]->name;
    Taken part = take_part(reading, message->fields[i]->value, is_member, error);
    fields[i] = (Field){.name = name[0] != '\0' ? name : NULL, .type = part.type};
    taken.is_lazy |= part.is_lazy;
    bool inherits = permit_inherit(&taken.permit, part.permit, error);
    taken.value = value_fill(taken.value, i, inherits ? value_retain(part.value) : NULL);
    taken_release(part);
  }
  if (taken.value != NULL)
    taken.type = type_struct(reading->intake->types, fields, message->n_fields, error);
  memory_free(fields);
  return taken;
}

static const Type *member_type(const Reading *reading, const Wire__FederatedValue *message,
                               Error *error) {
  if (message->type->member != NULL)
    return wire_read_type(reading->intake->types, message->type->member, error);
  if (message->n_members == 0) return type_struct(reading->intake->types, NULL, 0, error);
  Taken first = take_part(reading, message->members[0], true, error);
  taken_release(first);
  return first.type;
}

static const Type *federated_type(const Reading *reading, const Wire__FederatedValue *message,
                                  Error *error) {
  if (message->type == NULL || message->type->placement == NULL ||
      message->type->placement->kind_case != WIRE__PLACEMENT_SPEC__KIND_VALUE)
    return wire_refuse(error, "a federated value has no placement");
  const Placement *placement =
      wire_read_placement(reading->intake->types, message->type->placement->value, error);
  const Type *member = placement != NULL ? member_type(reading, message, error) : NULL;
  return type_federated(reading->intake->types, member, placement, message->type->all_equal, error);
}

static Taken take_typed(const Reading *reading, const Wire__Value *message, const Type *type,
                        Error *error) {
  return (Taken){type != NULL ? wire_read_value(message, type, &reading->resolver, error) : NULL,
                 .type = type};
}

/* What a site keeps between stages says which rows a sum has, so a caller may not supply it. */
static Taken take_federated(const Reading *reading, const Wire__Value *message, Error *error) {
  const Type *type = federated_type(reading, message->federated, error);
  if (type == NULL || reading->intake->host->min_rows == 0 || !type_is_at(type, &placement_clients))
    return take_typed(reading, message, type, error);
  error_set_code(error, CODE_DENIED, "a site takes no value at the clients but its own");
  error_set_hint(error, "broadcast it from the server");
  return (Taken){0};
}

static Taken take_tensor(const Reading *reading, const Wire__Array *message, bool is_member,
                         Error *error) {
  Value *tensor = wire_read_array(message, error);
  if (tensor == NULL) return (Taken){0};
  Shape shape = is_member ? (Shape){.dtype = tensor->dtype, .rank = UNKNOWN} : value_shape(tensor);
  return (Taken){tensor, .type = type_tensor(reading->intake->types, &shape, error)};
}

static Taken take_any(const Reading *reading, const Wire__Value *message, bool is_member,
                      Error *error) {
  Types *types = reading->intake->types;
  switch (message != NULL ? message->kind_case : WIRE__VALUE__KIND__NOT_SET) {
  case WIRE__VALUE__KIND_ARRAY: return take_tensor(reading, message->array, is_member, error);
  case WIRE__VALUE__KIND_STRUCTURE:
    return take_struct(reading, message->structure, is_member, error);
  case WIRE__VALUE__KIND_COMPUTATION:
    return take_computation(reading, bytes_of(message->computation), error);
  case WIRE__VALUE__KIND_FEDERATED: return take_federated(reading, message, error);
  case WIRE__VALUE__KIND_SEQUENCE:
    return take_typed(
        reading, message,
        type_sequence(types, wire_read_type(types, message->sequence->element_type, error), error),
        error);
  default:
    error_set_code(error, CODE_UNIMPLEMENTED, "a value is missing, or of no known kind");
    return (Taken){0};
  }
}

static Taken take(const Reading *reading, const Wire__Value *message, bool is_member,
                  Error *error) {
  Taken taken = take_any(reading, message, is_member, error);
  if (taken.value != NULL && taken.type != NULL) return taken;
  taken_release(taken);
  return (Taken){0};
}

/* Stands in for the resolver of a worker that has none. */
static bool refuse_tensorflow(void *state, Arena *arena, External *external, const Type *type,
                              Error *error) {
  (void)state, (void)arena, (void)type;
  if (strcmp(external->name, WIRE_TENSORFLOW) != 0 && strcmp(external->name, WIRE_DATASET) != 0)
    return true;
  error_set_code(error, CODE_UNIMPLEMENTED, "this worker has no TensorFlow to run a graph with");
  return fail_hint(error, "start it from Python, with hansa.tff.serve()");
}

Taken intake_read(Intake *intake, const Wire__Value *message, const ParameterProvider *parameters,
                  Error *error) {
  Reading reading = {intake, intake->host->externals};
  reading.resolver.parameters = parameters;
  if (reading.resolver.resolve == NULL && intake->host->name == NULL)
    reading.resolver.resolve = refuse_tensorflow;
  return take(&reading, message, false, error);
}
