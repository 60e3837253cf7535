#include "runtime/reference.h"

#include <assert.h>

#include "base/activity.h"
#include "base/map.h"
#include "ir/computation.h"
#include "ir/op.h"
#include "ir/walk.h"
#include "kernels/dispatch.h"
#include "runtime/groups.h"
#include "runtime/observer.h"

/* Calls nest as deep as closures call one another, which node depth does not bound. */
enum { MAX_NESTING = 4 * MAX_NODE_DEPTH };

typedef struct {
  Evaluator evaluator; /* first, so that an operation's callback finds the rest */
  size_t nesting;
  Watcher *watcher;            /* or NULL */
  Cardinalities cardinalities; /* of all that has been seen so far */
} Reference;

/* The variables of one call. Each is bound once, so blocks need no scopes of their own. */
typedef struct {
  Map values;
  LIST(Value *) owned;
} Frame;

/* A lambda with the values of its free variables, or an intrinsic or an external function. */
typedef struct {
  const Node *node;
  VariableList variables;
  Value *captured; /* a struct */
} Closure;

static void closure_destroy(void *state) {
  Closure *closure = state;
  memory_free((void *)closure->variables.items);
  value_release(closure->captured);
  memory_free(closure);
}

static const Backing closure_backing = {.destroy = closure_destroy};

/* Takes the value; NULL fails. */
static bool frame_bind(Frame *frame, const Variable *variable, Value *value, Error *error) {
  if (value == NULL) return false;
  if (list_push(&frame->owned, value, error))
    return map_put(&frame->values, variable, value, error);
  value_release(value);
  return false;
}

static Value *frame_find(const Frame *frame, const Variable *variable, Error *error) {
  Value *value = map_get(&frame->values, variable);
  if (value == NULL)
    error_set(error, HANSA_PROGRAM_ERROR, "the program uses '%s' outside its scope",
              variable->name != NULL ? variable->name : "a value");
  return value_retain(value);
}

static void frame_destroy(Frame *frame) {
  for (size_t i = frame->owned.count; i-- > 0;) value_release(frame->owned.items[i]);
  memory_free((void *)frame->owned.items);
  map_destroy(&frame->values);
}

static Value *close_over(const Frame *frame, const Node *node, Error *error) {
  Closure *closure = memory_allocate(1, sizeof *closure, error);
  if (closure == NULL) return NULL;
  closure->node = node;
  if (node_free_variables(node, &closure->variables, error))
    closure->captured = value_container(VALUE_STRUCT, closure->variables.count, error);
  bool ok = closure->captured != NULL;
  for (size_t i = 0; ok && i < closure->variables.count; i++) {
    closure->captured->items[i] = frame_find(frame, closure->variables.items[i], error);
    ok = closure->captured->items[i] != NULL;
  }
  if (ok) return value_backed(VALUE_FUNCTION, 0, &closure_backing, closure, error);
  closure_destroy(closure);
  return NULL;
}

static Value *evaluate(Reference *reference, Frame *frame, const Node *node);

static Value *call_lambda(Reference *reference, const Closure *closure, Value *argument) {
  Error *error = reference->evaluator.error;
  const Variable *parameter = closure->node->lambda.parameter;
  Frame frame = {0};
  bool ok = parameter == NULL || frame_bind(&frame, parameter, value_retain(argument), error);
  for (size_t i = 0; ok && i < closure->variables.count; i++)
    ok = map_put(&frame.values, closure->variables.items[i], closure->captured->items[i], error);
  Value *result = ok ? evaluate(reference, &frame, closure->node->lambda.body) : NULL;
  frame_destroy(&frame);
  return result;
}

static bool report(Evaluator *evaluator, const Op *op, bool to_clients, Value *value,
                   const Type *type) {
  const Observer *observer = activity()->observer;
  Delivery delivery = {op, to_clients, type->member, value, evaluator->client_count};
  return !type_is_at(type, &placement_clients) ||
         observer->observe(observer->state, &delivery, evaluator->error);
}

/* An exchange's operands at the clients leave them, and a result there reaches them. */
static bool report_call(Evaluator *evaluator, const Node *node, Value *argument, Value *result) {
  const Op *op = node->op;
  if (activity()->observer == NULL || !op_is_exchange(op)) return true;
  const Type *parameter = node->type->parameter;
  bool ok = report(evaluator, op, false, argument, parameter);
  for (size_t i = 0; ok && i < parameter->count; i++)
    ok = report(evaluator, op, false, argument->items[i], parameter->fields[i].type);
  return ok && report(evaluator, op, true, result, node->type->result);
}

static Value *call_op(Evaluator *evaluator, const Node *node, Value *argument) {
  if (node->type->custom)
    return groups_evaluate(evaluator, &((Reference *)evaluator)->cardinalities, node, argument);
  Value *result = node->op->evaluate(evaluator, node->op, node->type, argument);
  if (result == NULL || report_call(evaluator, node, argument, result)) return result;
  value_release(result);
  return NULL;
}

/* Takes a value that something else made for the node, and notes the cardinalities that it shows.
 */
static Value *admit(Reference *reference, const Node *node, Value *value) {
  const Type *type = node->type->kind == TYPE_FUNCTION ? node->type->result : node->type;
  Error *error = reference->evaluator.error;
  if (value == NULL || !type->custom ||
      (check_placements(type, error) &&
       cardinalities_infer(value, type, &reference->cardinalities, error) &&
       cardinalities_merge(&reference->cardinalities, activity()->cardinalities, error)))
    return value;
  value_release(value);
  return NULL;
}

static Value *call_leaf(Evaluator *evaluator, const Node *node, Value *argument) {
  if (node->kind == NODE_EXTERNAL)
    return admit((Reference *)evaluator, node,
                 external_run_for(node, argument, evaluator->client_count, evaluator->error));
  const Op *op = node->op;
  assert(argument != NULL);
  if (op->kind == OP_TENSOR)
    return op_run_tensor(op, op_parameter_count(op) == 1 ? &argument : argument->items,
                         evaluator->error);
  if (op->evaluate != NULL) return call_op(evaluator, node, argument);
  error_set(evaluator->error, HANSA_PROGRAM_ERROR, "%s must be compiled before it runs", op->name);
  return NULL;
}

static Value *run(Reference reference, const Cardinalities *outer, const Node *function,
                  Value *argument);

static Value *call_computation(Reference *reference, const Node *function, Value *argument) {
  Reference inner = {.evaluator = reference->evaluator};
  return admit(reference, function, run(inner, &reference->cardinalities, function, argument));
}

static Value *call(Evaluator *evaluator, Value *function, Value *argument) {
  if (!check_cancelled(activity()->cancelled, evaluator->error)) return NULL;
  if (function->backing != &closure_backing)
    return call_computation((Reference *)evaluator, computation_node(function), argument);
  const Closure *closure = function->state;
  return closure->node->kind == NODE_LAMBDA ? call_lambda((Reference *)evaluator, closure, argument)
                                            : call_leaf(evaluator, closure->node, argument);
}

static Value *evaluate_call(Reference *reference, Frame *frame, const Node *node) {
  Value *function = evaluate(reference, frame, node->call.function), *argument = NULL;
  if (function == NULL) return NULL;
  if (node->call.argument != NULL) argument = evaluate(reference, frame, node->call.argument);
  bool ready = node->call.argument == NULL || argument != NULL;
  Value *result = ready ? call(&reference->evaluator, function, argument) : NULL;
  if (result != NULL && reference->watcher != NULL) {
    Value *plain = result;
    result = reference->watcher->after_call(reference->watcher, node, argument, plain,
                                            reference->evaluator.error);
    value_release(plain);
  }
  value_release(argument);
  value_release(function);
  return result;
}

/* A local of a block that is running. */
typedef struct {
  Value *value;
  const Node *last_reader;
} Life;

typedef struct {
  Map lives; /* by variable */
  const Node *reader;
} Reading;

static bool note_reader(void *state, const Variable *variable, Error *error) {
  (void)error;
  const Reading *reading = state;
  Life *life = map_get(&reading->lives, variable);
  if (life != NULL) life->last_reader = reading->reader;
  return true;
}

static bool release_if_done(void *state, const Variable *variable, Error *error) {
  (void)error;
  const Reading *reading = state;
  Life *life = map_get(&reading->lives, variable);
  if (life == NULL || life->last_reader != reading->reader) return true;
  value_release(life->value);
  life->value = NULL;
  return true;
}

static Value *evaluate_block_releasing(Reference *reference, Frame *frame, const Node *node) {
  Error *error = reference->evaluator.error;
  const Local *locals = node->block.locals;
  size_t count = node->block.count;
  Life *lives = memory_allocate(count, sizeof *lives, error);
  Reading reading = {0};
  bool ok = lives != NULL;
  for (size_t i = 0; ok && i <= count; i++) {
    reading.reader = i < count ? locals[i].value : node->block.result;
    node_visit_references(reading.reader, note_reader, &reading, error);
    ok = i == count || map_put(&reading.lives, locals[i].variable, &lives[i], error);
  }
  for (size_t i = 0; ok && i < count; i++) {
    reading.reader = locals[i].value;
    lives[i].value = evaluate(reference, frame, reading.reader);
    ok = lives[i].value != NULL &&
         map_put(&frame->values, locals[i].variable, lives[i].value, error);
    node_visit_references(reading.reader, release_if_done, &reading, error);
  }
  Value *result = ok ? evaluate(reference, frame, node->block.result) : NULL;
  for (size_t i = 0; lives != NULL && i < count; i++) value_release(lives[i].value);
  map_destroy(&reading.lives);
  memory_free(lives);
  return result;
}

static Value *evaluate_block(Reference *reference, Frame *frame, const Node *node) {
  if (reference->watcher != NULL) return evaluate_block_releasing(reference, frame, node);
  for (size_t i = 0; i < node->block.count; i++) {
    const Local *local = &node->block.locals[i];
    Value *value = evaluate(reference, frame, local->value);
    if (!frame_bind(frame, local->variable, value, reference->evaluator.error)) return NULL;
  }
  return evaluate(reference, frame, node->block.result);
}

static Value *evaluate_struct(Reference *reference, Frame *frame, const Node *node) {
  Value *result = value_container(VALUE_STRUCT, node->type->count, reference->evaluator.error);
  for (size_t i = 0; result != NULL && i < node->type->count; i++) {
    result->items[i] = evaluate(reference, frame, node->fields[i]);
    if (result->items[i] != NULL) continue;
    value_release(result);
    result = NULL;
  }
  return result;
}

static Value *evaluate_selection(Reference *reference, Frame *frame, const Node *node) {
  Value *source = evaluate(reference, frame, node->selection.source);
  Value *field = source != NULL ? value_retain(source->items[node->selection.index]) : NULL;
  value_release(source);
  return field;
}

static Value *evaluate_kind(Reference *reference, Frame *frame, const Node *node) {
  Error *error = reference->evaluator.error;
  switch (node->kind) {
  case NODE_REFERENCE: return frame_find(frame, node->reference, error);
  case NODE_LAMBDA: return close_over(frame, node, error);
  case NODE_CALL: return evaluate_call(reference, frame, node);
  case NODE_BLOCK: return evaluate_block(reference, frame, node);
  case NODE_STRUCT: return evaluate_struct(reference, frame, node);
  case NODE_SELECTION: return evaluate_selection(reference, frame, node);
  case NODE_INTRINSIC:
  case NODE_EXTERNAL:
    return node->type->kind == TYPE_FUNCTION ? close_over(frame, node, error)
                                             : call_leaf(&reference->evaluator, node, NULL);
  case NODE_LITERAL: return value_retain(node->literal.value);
  case NODE_PARAMETER: return value_retain(node->frozen->tensor);
  case NODE_PLACEMENT: break;
  }
  /* Nothing reads a placement at run time. */
  return value_container(VALUE_STRUCT, 0, error);
}

static Value *evaluate(Reference *reference, Frame *frame, const Node *node) {
  Error *error = reference->evaluator.error;
  Value *value = NULL;
  if (++reference->nesting <= MAX_NESTING)
    value = evaluate_kind(reference, frame, node);
  else
    error_set(error, HANSA_LIMIT_ERROR, "calls nest more than %d deep", MAX_NESTING);
  reference->nesting--;
  if (value == NULL) error_locate(error, node->span);
  return value;
}

/* `outer` is NULL, or has those of the program that calls this one. */
static bool find_cardinalities(Reference *reference, const Cardinalities *outer,
                               const Node *function, const Value *argument) {
  Cardinalities *found = &reference->cardinalities;
  Error *error = reference->evaluator.error;
  if (!cardinalities_default_clients(found, reference->evaluator.client_count, error) ||
      !cardinalities_merge(found, outer, error) ||
      !cardinalities_infer(argument, function->type->parameter, found, error))
    return false;
  const Activity *own = activity();
  if ((own->cardinalities == NULL && own->observer == NULL) ||
      node_search(function, node_has_custom_placement) == NULL)
    return true;
  if (own->observer == NULL) return cardinalities_merge(found, own->cardinalities, error);
  error_set(error, HANSA_USAGE_ERROR,
            "sizes count what passes between SERVER and CLIENTS, and this program has a custom "
            "placement");
  return fail_hint(error, "run it without measuring sizes");
}

static Value *run(Reference reference, const Cardinalities *outer, const Node *function,
                  Value *argument) {
  Evaluator *evaluator = &reference.evaluator;
  Error *error = evaluator->error;
  Frame frame = {0};
  bool ok = kernels_start(error) &&
            check_argument(argument, function->type, &evaluator->client_count, error) &&
            find_cardinalities(&reference, outer, function, argument);
  Value *closure = ok ? evaluate(&reference, &frame, function) : NULL;
  frame_destroy(&frame);
  Value *result = closure != NULL ? call(evaluator, closure, argument) : NULL;
  value_release(closure);
  result = cardinalities_spread(&reference.cardinalities, result, function->type->result, error);
  cardinalities_destroy(&reference.cardinalities);
  return result;
}

Value *reference_call(const Node *function, Value *argument, size_t default_client_count,
                      Error *error) {
  return run((Reference){.evaluator = {call, default_client_count, error}}, NULL, function,
             argument);
}

Value *reference_watch(const Node *lambda, Value *argument, Watcher *watcher, Error *error) {
  return run((Reference){{call, 0, error}, .watcher = watcher}, NULL, lambda, argument);
}
