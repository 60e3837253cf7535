#include "values/sequence.h"
#include "ir/builder.h"
#include "ir/walk.h"
#include "runtime/executors.h"
#include "runtime/executors/prepared.h"

enum { SETUP, STEP, PREPARED_COUNT };

/* The call, if the body is one sequence_map or sequence_reduce and nothing else. */
static const Node *lone_loop(const Node *lambda) {
  Body body = lambda_body(lambda);
  if (lambda->lambda.parameter == NULL || body.count != 1 || body.result->kind != NODE_REFERENCE ||
      body.result->reference != body.locals[0].variable)
    return NULL;
  const Op *op = node_called_op(body.locals[0].value);
  return op != NULL && (op->kind == OP_MAP || op->kind == OP_REDUCE) ? body.locals[0].value : NULL;
}

/* (<P,X> -> Y), for the loop's function (X -> Y), which may read the parameter P. */
static const Node *close_step(Builder *builder, const Node *lambda, const Node *function) {
  Scope scope;
  Replay replay = {.builder = builder};
  const Node *pair = scope_open(builder, &scope, NULL,
                                type_pair(builder->types, lambda->type->parameter,
                                          function->type->parameter, builder->error));
  replay_bind(&replay, lambda->lambda.parameter, build_select(builder, pair, 0));
  const Node *result = replay_inline(&replay, function, build_select(builder, pair, 1));
  map_destroy(&replay.bindings);
  return scope_close(builder, &scope, result);
}

/* <> for what goes to the child whole. Else the setup, which gives <sequence> or <sequence,zero>,
 * and the step. */
static Value *prepare(Builder *builder, Unit *unit, const Node *lambda) {
  const Node *loop = lone_loop(lambda);
  if (loop == NULL) return value_struct(NULL, 0, builder->error);
  bool map = node_called_op(loop)->kind == OP_MAP;
  const Node *given = map ? build_tuple(builder, call_operand(loop, 1))
                          : build_tuple(builder, call_operand(loop, 0), call_operand(loop, 1));
  const Node *setup = node_lambda(builder, lambda->lambda.parameter, given);
  const Node *step = close_step(builder, lambda, call_operand(loop, map ? 0 : 2));
  if (builder_failed(builder)) return NULL;
  return value_tuple(builder->error, computation_create(unit, setup, builder->error),
                     computation_create(unit, step, builder->error));
}

typedef struct {
  Executor *child;
  Value *step, *argument, *elements; /* listed */
  Value *outputs;                    /* each made when it is first read */
  pthread_mutex_t lock;
} Mapped;

/* Takes the operand. */
static Value *run_step(Executor *child, Value *step, Value *argument, Value *operand,
                       Error *error) {
  Value *pair = value_tuple(error, value_retain(argument), operand);
  Value *result = pair != NULL ? executor_invoke(child, step, pair, error) : NULL;
  value_release(pair);
  return result;
}

static bool read_mapped(void *state, Cursor *cursor, Error *error) {
  Mapped *mapped = state;
  pthread_mutex_lock(&mapped->lock);
  Value **output = &mapped->outputs->items[cursor->index];
  if (*output == NULL)
    *output = run_step(mapped->child, mapped->step, mapped->argument,
                       value_retain(mapped->elements->items[cursor->index]), error);
  Value *element = *output;
  pthread_mutex_unlock(&mapped->lock);
  if (element != NULL) value_views(element, computation_type(mapped->step)->result, cursor->leaves);
  return element != NULL;
}

static void destroy_mapped(void *state) {
  Mapped *mapped = state;
  Value *values[] = {mapped->step, mapped->argument, mapped->elements, mapped->outputs};
  for (size_t i = 0; i < COUNT_OF(values); i++) value_release(values[i]);
  executor_release(mapped->child);
  pthread_mutex_destroy(&mapped->lock);
  memory_free(mapped);
}

static Value *map_lazily(Executor *child, Value *step, Value *argument, Value *elements,
                         Error *error) {
  static const Backing backing = {.read = read_mapped, .destroy = destroy_mapped};
  Value *outputs = value_container(VALUE_SEQUENCE, elements->count, error);
  Mapped *mapped = outputs != NULL ? memory_allocate(1, sizeof *mapped, error) : NULL;
  if (mapped == NULL) {
    value_release(outputs);
    return NULL;
  }
  *mapped = (Mapped){executor_retain(child), value_retain(step), value_retain(argument),
                     value_retain(elements), .outputs = outputs};
  pthread_mutex_init(&mapped->lock, NULL);
  return value_backed(VALUE_SEQUENCE, elements->count, &backing, mapped, error);
}

static Value *run_loop(Executor *child, Value *function, const Value *prepared, Value *argument,
                       Error *error) {
  /* The setup only picks from the argument, so the child never has to hold a sequence for it. */
  Value *setup = prepared->items[SETUP], *step = prepared->items[STEP];
  Value *given = engine_call(child->engine, setup, argument, true, (ProgramCall){0}, error),
        *result = NULL;
  if (given == NULL) return NULL;
  /* An iterable may never end, so it cannot be listed. */
  if (iterable_source(given->items[0]) != NULL) {
    value_release(given);
    return executor_invoke(child, function, argument, error);
  }
  Value *elements = sequence_listed(given->items[0],
                                    computation_type(setup)->result->fields[0].type->member, error);
  if (elements != NULL)
    result = given->count == 1 ? map_lazily(child, step, argument, elements, error)
                               : value_retain(given->items[1]);
  for (size_t i = 0; result != NULL && given->count == 2 && i < elements->count; i++)
    result = run_step(child, step, argument,
                      value_tuple(error, result, value_retain(elements->items[i])), error);
  value_release(elements);
  value_release(given);
  return result;
}

static void *call(Executor *executor, Handle function, Handle argument, Error *error) {
  Value *prepared = preparing_find(executor, function.id, prepare, error);
  if (prepared == NULL) return NULL;
  Value *result = prepared->count == PREPARED_COUNT
                      ? run_loop(executor->child, function.id, prepared, argument.id, error)
                      : executor_invoke(executor->child, function.id, argument.id, error);
  value_release(prepared);
  return result;
}

Executor *sequence_executor(Executor *child, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call, preparing_destroy);
  return preparing_create(&methods, child, error);
}
