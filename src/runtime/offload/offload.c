#include "runtime/offload/offload.h"

enum { PART_STATE, PART_SHARED, PART_OWN };

static const Field *part_of(const HansaStage *stage, size_t part) {
  return &stage->pass->work->type->parameter->fields[part];
}

HansaStage *offload_create(const HansaEngine *engine, const Pass *pass, Error *error) {
  HansaStage *stage = memory_allocate(1, sizeof *stage, error);
  if (stage == NULL) return NULL;
  *stage = (HansaStage){.engine = engine, .pass = pass};
  const Field *own = part_of(stage, PART_OWN);
  if (!listing_write(&stage->listing, pass, error) ||
      (stage->is_read = memory_allocate(own->type->leaf_count + 1, sizeof(bool), error)) == NULL)
    return offload_destroy(stage), NULL;
  for (size_t i = 0; i < own->type->leaf_count; i++)
    stage->is_read[i] = stage->listing.slots.items[own->first_leaf + i].is_read;
  return stage;
}

void offload_destroy(HansaStage *stage) {
  if (stage == NULL) return;
  if (stage->compiled != NULL) stage->engine->release(stage->compiled);
  listing_destroy(&stage->listing);
  memory_free(stage->is_read);
  memory_free((void *)stage->tables.items);
  memory_free(stage);
}

bool offload_run(HansaStage *stage, PassCall *call, Error *error) {
  if (!pass_make_kept(stage->pass, call, error)) return false;
  const HansaEngine *engine = stage->engine;
  HansaError message = {{0}};
  stage->call = call;
  stage->activity = *activity();
  stage->tables.count = 0;
  Value *shared =
      pack_values(part_of(stage, PART_SHARED)->type, &call->shared, 1, NULL, NULL, error);
  bool ok = shared != NULL &&
            status_import(engine->run(engine->state, stage, &stage->compiled, (HansaValue *)shared,
                                      call->client_count, &message),
                          &message, error);
  value_release(shared);
  if (ok) return true;
  value_release(call->accumulator);
  return pass_drop_kept(call, pass_kept_count(stage->pass));
}

bool offload_shape(HansaStage *stage, size_t step, const HansaShape *operands, Error *error) {
  const Node *node = stage->listing.steps.items[step];
  TensorCall call = {.op = node->call.function->op};
  for (size_t i = 0; i < op_parameter_count(call.op); i++) {
    const Node *operand = call_operand(node, i);
    Shape *shape = &call.shapes[i];
    *shape = operand->type->shape;
    if (parameter_is_literal(&call.op->parameters[i])) {
      call.integers[i] = operand->literal.value->data;
      continue;
    }
    shape->rank = operands->rank;
    for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = operands->dims[axis];
    operands++;
  }
  if (op_result_shape(&call, &stage->shape, error)) return true;
  error->status = HANSA_RUN_ERROR;
  error_locate(error, node->span);
  return false;
}

Value *offload_read(HansaStage *stage, size_t first, size_t *count, size_t most_bytes,
                    Error *error) {
  Value *clients = value_container(VALUE_STRUCT, *count, error);
  size_t loaded = 0;
  for (size_t byte_count = 0; clients != NULL && loaded < *count && byte_count <= most_bytes;) {
    Value *own = pass_load_client(stage->pass, stage->call, first + loaded, error);
    if (own == NULL)
      error_add_note(error, "at client %zu", first + loaded);
    else
      byte_count += value_byte_count(own);
    clients = value_fill(clients, loaded++, own);
  }
  *count = loaded;
  Value *packed = clients != NULL ? pack_values(part_of(stage, PART_OWN)->type, clients->items,
                                                loaded, stage->is_read, &stage->tables, error)
                                  : NULL;
  value_release(clients);
  return packed;
}

static Value *call_natively(const Node *node, Value *argument, Error *error) {
  const Node *function = node->kind == NODE_CALL ? node->call.function : node;
  if (function->kind == NODE_EXTERNAL) return external_run(function, argument, error);
  const Op *op = function->op;
  if (op->kind != OP_TENSOR)
    return op->evaluate(&(Evaluator){.error = error}, op, function->type, argument);
  return op_run_tensor(op, op_parameter_count(op) == 1 ? &argument : argument->items, error);
}

Value *offload_call(HansaStage *stage, size_t step, const int64_t *clients, size_t count,
                    Value *const *operands, Error *error) {
  const Node *node = stage->listing.steps.items[step];
  const Node *argument = node->kind == NODE_CALL ? node->call.argument : NULL;
  Value *arguments = argument != NULL ? unpack_values(argument->type, operands, count, error)
                                      : value_container(VALUE_STRUCT, count, error);
  Value *results = arguments != NULL ? value_container(VALUE_STRUCT, count, error) : NULL;
  for (size_t i = 0; results != NULL && i < count; i++) {
    activity_enter_client((size_t)clients[i]);
    results = value_fill(results, i, call_natively(node, arguments->items[i], error));
    activity_leave_client();
    if (results != NULL) continue;
    error_locate(error, node->span);
    error_add_note(error, "at client %zu", (size_t)clients[i]);
  }
  Value *packed =
      results != NULL ? pack_values(node->type, results->items, count, NULL, NULL, error) : NULL;
  value_release(arguments);
  value_release(results);
  return packed;
}

bool offload_keep(HansaStage *stage, size_t first, size_t count, Value *const *kept, Error *error) {
  const Type *type = stage->pass->work->type->result->fields[1].type;
  Value *clients = unpack_values(type, kept, count, error);
  if (clients == NULL) return false;
  for (size_t i = 0; i < count; i++)
    for (size_t field = 0; field < type->count; field++) {
      Value **member = &stage->call->kept[field]->items[first + i];
      value_release(*member);
      *member = value_retain(clients->items[i]->items[field]);
    }
  value_release(clients);
  return true;
}

bool offload_finish(HansaStage *stage, Value *const *accumulator, Error *error) {
  Value *one = unpack_values(part_of(stage, PART_STATE)->type, accumulator, 1, error);
  if (one == NULL) return false;
  stage->call->accumulator = value_retain(one->items[0]);
  value_release(one);
  return true;
}
