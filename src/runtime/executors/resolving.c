/* Expansion has inlined every lambda that is called, so what is left is a block of calls. Each is
 * closed over the variables that it reads, which is what makes closures real. */
#include "ir/captures.h"
#include "ir/walk.h"
#include "runtime/executors.h"
#include "runtime/executors/prepared.h"

/* (<<>,<reads>> -> the node), where the reads are its free variables in order of first use. */
static Value *close_node(Builder *builder, Unit *unit, const Node *node) {
  CaptureList reads = {0};
  const Node *open = node_lambda(builder, NULL, node), *closed = NULL;
  if (open != NULL && captures_find_whole(node, &reads, builder->error))
    closed = build_closed(builder, open, &reads, 1);
  memory_free(reads.items);
  return computation_create(unit, closed, builder->error);
}

/* A struct: the lambda, a function for each of its locals, and one for its result. <> if it goes to
 * the child whole, since a step's own argument might not show the size of a custom placement. */
static Value *prepare(Builder *builder, Unit *unit, const Node *lambda) {
  if (node_search(lambda, node_has_custom_placement) != NULL)
    return value_struct(NULL, 0, builder->error);
  Body body = lambda_body(lambda);
  Value *steps = value_container(VALUE_STRUCT, body.count + 2, builder->error);
  if (steps != NULL) steps = value_fill(steps, 0, computation_create(unit, lambda, builder->error));
  for (size_t i = 0; steps != NULL && i <= body.count; i++)
    steps =
        value_fill(steps, 1 + i,
                   close_node(builder, unit, i < body.count ? body.locals[i].value : body.result));
  return steps;
}

static Handle run_step(Executor *child, const Map *scope, const Node *node, Value *step,
                       Error *error) {
  VariableList reads = {0};
  Handle *handles = node_free_variables(node, &reads, error)
                        ? memory_allocate(reads.count, sizeof *handles, error)
                        : NULL;
  Handle made[4] = {0};
  if (handles != NULL) {
    for (size_t i = 0; i < reads.count; i++)
      handles[i] = *(const Handle *)map_get(scope, reads.items[i]);
    made[0] = executor_struct(child, NULL, 0, error);
    made[1] = executor_struct(child, handles, reads.count, error);
  }
  made[2] = executor_struct(child, made, 2, error);
  if (made[2].id != NULL) made[3] = executor_value(child, step, computation_type(step), error);
  Handle result = executor_call(child, made[3], &made[2], error);
  for (size_t i = 0; i < COUNT_OF(made); i++) executor_dispose(child, made[i]);
  memory_free(handles);
  memory_free((void *)reads.items);
  return result;
}

/* `handles` has room for the parameter, the locals and the result. */
static bool run_block(Executor *child, const Value *steps, Value *argument, Handle *handles,
                      Error *error) {
  const Node *lambda = computation_node(steps->items[0]);
  Body body = lambda_body(lambda);
  Map scope = {0};
  bool ok =
      argument == NULL ||
      ((handles[0] = executor_value(child, argument, lambda->type->parameter, error)).id != NULL &&
       map_put(&scope, lambda->lambda.parameter, handles, error));
  for (size_t i = 0; ok && i <= body.count; i++) {
    handles[1 + i] = run_step(child, &scope, i < body.count ? body.locals[i].value : body.result,
                              steps->items[1 + i], error);
    ok = handles[1 + i].id != NULL &&
         (i == body.count || map_put(&scope, body.locals[i].variable, &handles[1 + i], error));
  }
  map_destroy(&scope);
  return ok;
}

static void *call(Executor *executor, Handle function, Handle argument, Error *error) {
  Value *steps = preparing_find(executor, function.id, prepare, error), *result = NULL;
  if (steps != NULL && steps->count == 0) {
    value_release(steps);
    return executor_invoke(executor->child, function.id, argument.id, error);
  }
  Handle *handles = steps != NULL ? memory_allocate(steps->count, sizeof *handles, error) : NULL;
  if (handles != NULL && run_block(executor->child, steps, argument.id, handles, error))
    result = executor_materialise(executor->child, handles[steps->count - 1], error);
  for (size_t i = 0; handles != NULL && i < steps->count; i++)
    executor_dispose(executor->child, handles[i]);
  memory_free(handles);
  value_release(steps);
  return result;
}

Executor *resolving_executor(Executor *child, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call, preparing_destroy);
  return preparing_create(&methods, child, error);
}
