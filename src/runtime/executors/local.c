/* The executors that do the work themselves: reference, leaf and federating. */
#include "runtime/executors.h"

#include "ir/walk.h"
#include "types/notation.h"

static void *call_reference(Executor *executor, Handle function, Handle argument, Error *error) {
  return engine_call(executor->engine, function.id, argument.id, true,
                     (ProgramCall){.default_client_count = executor->client_count}, error);
}

Executor *reference_executor(Engine *engine, size_t client_count, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call_reference, NULL);
  return executor_allocate(sizeof(Executor), &methods, engine, client_count, NULL, error);
}

static void *call_leaf(Executor *executor, Handle function, Handle argument, Error *error) {
  if (!type_contains(function.type, TYPE_FEDERATED))
    return engine_call(executor->engine, function.id, argument.id, false, (ProgramCall){0}, error);
  error_set(error, HANSA_PROGRAM_ERROR, "a leaf executor knows no placements, but was given %s",
            type_label(function.type).text);
  error_set_hint(error, "put a federating executor above it");
  return NULL;
}

Executor *leaf_executor(Engine *engine, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call_leaf, NULL);
  return executor_allocate(sizeof(Executor), &methods, engine, 0, NULL, error);
}

typedef struct {
  Executor executor;
  size_t thread_limit;
} Federating;

typedef struct {
  Delegate delegate;
  Executor *leaf;
} OnLeaf;

static Value *call_on_leaf(Delegate *delegate, Value *computation, Value *argument, Error *error) {
  return executor_invoke(((OnLeaf *)delegate)->leaf, computation, argument, error);
}

/* Takes the argument. */
static Value *run_function(Delegate *delegate, Program *program, const Node *lambda,
                           Value *argument, Error *error) {
  Value *function = argument != NULL ? program_function(program, lambda, error) : NULL;
  Value *result = function != NULL ? call_on_leaf(delegate, function, argument, error) : NULL;
  value_release(argument);
  return result;
}

static bool fold_on_leaf(Delegate *delegate, Program *program, const Pass *pass, PassCall *call,
                         Error *error) {
  Value *state = run_function(
      delegate, program, pass->zero,
      value_tuple(error, value_struct(NULL, 0, error), value_retain(call->shared)), error);
  for (size_t client = 0; state != NULL && client < call->client_count; client++) {
    activity_enter_client(client);
    Value *next = run_function(delegate, program, pass->work,
                               value_tuple(error, state, value_retain(call->shared),
                                           pass_load_client(pass, call, client, error)),
                               error);
    activity_leave_client();
    if (next == NULL) return fail_note(error, "at client %zu", client);
    state = value_retain(next->items[0]);
    for (size_t i = 0; i < pass_kept_count(pass); i++)
      call->kept[i]->items[client] = value_retain(next->items[1]->items[i]);
    value_release(next);
  }
  return (call->accumulator = state) != NULL;
}

static bool run_on_leaf(Delegate *delegate, Program *program, const Pass *pass, PassCall *call,
                        Error *error) {
  if (!pass_make_kept(pass, call, error)) return false;
  return fold_on_leaf(delegate, program, pass, call, error) ||
         pass_drop_kept(call, pass_kept_count(pass));
}

static void *call_federating(Executor *executor, Handle function, Handle argument, Error *error) {
  OnLeaf on_leaf = {{call_on_leaf, run_on_leaf}, executor->child};
  ProgramCall call = {executor->client_count, ((Federating *)executor)->thread_limit,
                      executor->child != NULL ? &on_leaf.delegate : NULL};
  return engine_call(executor->engine, function.id, argument.id, false, call, error);
}

Executor *federating_executor(Engine *engine, size_t client_count, size_t thread_limit,
                              Executor *leaf, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call_federating, NULL);
  Federating *federating =
      executor_allocate(sizeof *federating, &methods, engine, client_count, leaf, error);
  if (federating == NULL) return NULL;
  federating->thread_limit = thread_limit;
  return &federating->executor;
}
