#include "runtime/executors/composing.h"

#include "ops/core.h"
#include "runtime/executors/held.h"
#include "values/members.h"

typedef struct {
  Executor executor;
  const Gatherer *gatherer; /* or NULL */
  size_t count;
  Executor *children[];
} Composing;

typedef struct {
  Delegate delegate;
  const Composing *composing;
} Fanning;

typedef struct Merger {
  Fanning *fanning;
  Value *function, *shared;
} Merger;

static Value *call_at_server(Delegate *delegate, Value *computation, Value *argument,
                             Error *error) {
  return executor_invoke(((Fanning *)delegate)->composing->executor.child, computation, argument,
                         error);
}

bool gathering_merge(Gathering *gathering, Value *sums, Error *error) {
  Value *next = sums != NULL ? value_container(VALUE_STRUCT, sums->count, error) : NULL;
  for (size_t i = 0; next != NULL && i < sums->count; i++)
    next = value_fill(next, i, value_member(sums->items[i], 0, error));
  value_release(sums);
  if (next == NULL || gathering->accumulator == NULL) {
    if (next != NULL) gathering->accumulator = next;
    return next != NULL;
  }
  const Merger *merger = gathering->merger;
  Value *argument = value_tuple(error, value_tuple(error, gathering->accumulator, next),
                                value_retain(merger->shared));
  gathering->accumulator = argument != NULL ? call_at_server(&merger->fanning->delegate,
                                                             merger->function, argument, error)
                                            : NULL;
  value_release(argument);
  return gathering->accumulator != NULL;
}

/* What the child kept from an earlier stage is still there, and does not travel. */
static Handle send_column(Executor *child, Value *column, size_t first, const Type *type,
                          Error *error) {
  Value *run = members_slice(column, first, child->client_count, error);
  if (run == NULL) return (Handle){0};
  Handle held = held_handle(run, child);
  Handle sent = held.id != NULL ? executor_struct(child, &held, 1, error)
                                : executor_value(child, run, type, error);
  value_release(run);
  if (held.id == NULL) return sent;
  Handle own = executor_selection(child, sent, 0, error);
  executor_dispose(child, sent);
  return own;
}

static Handle send_argument(Executor *child, const Type *type, const PassCall *call, size_t first,
                            Error *error) {
  const Type *columns = type->fields[1].type;
  Handle *sent = memory_allocate(columns->count + 1, sizeof *sent, error), parts[2] = {0};
  if (sent == NULL) return (Handle){0};
  for (size_t i = 0; i < columns->count && (i == 0 || sent[i - 1].id != NULL); i++)
    sent[i] = send_column(child, call->columns[i], first, columns->fields[i].type, error);
  parts[1] = executor_struct(child, sent, columns->count, error);
  if (parts[1].id != NULL)
    parts[0] = executor_value(child, call->shared, type->fields[0].type, error);
  Handle argument = executor_struct(child, parts, COUNT_OF(parts), error);
  for (size_t i = 0; i < columns->count; i++) executor_dispose(child, sent[i]);
  for (size_t i = 0; i < COUNT_OF(parts); i++) executor_dispose(child, parts[i]);
  memory_free(sent);
  return argument;
}

static Handle start_child(Executor *child, Value *partial, const PassCall *call, size_t first,
                          Error *error) {
  const Type *type = computation_type(partial);
  Handle function = executor_value(child, partial, type, error);
  if (function.id == NULL) return function;
  Handle argument = send_argument(child, type->parameter, call, first, error);
  activity()->printer.first_client += first;
  Handle result = executor_call(child, function, &argument, error);
  activity()->printer.first_client -= first;
  executor_dispose(child, argument);
  executor_dispose(child, function);
  return result;
}

void gathering_leave_out(Gathering *gathering, size_t index) {
  executor_dispose(gathering->children[index], gathering->results[index]);
  gathering->results[index] = (Handle){0};
}

bool gathering_excuse(Gathering *gathering, size_t index, Error *error) {
  const Gatherer *gatherer = gathering->merger->fanning->composing->gatherer;
  gathering_leave_out(gathering, index);
  gathering->left_out++;
  if (gatherer != NULL) return gatherer->excuse(gatherer->state, gathering, index, error);
  size_t first = 0;
  for (size_t i = 0; i < index; i++) first += gathering->children[i]->client_count;
  return fail_note(error, "counting from client %zu of the executor above", first);
}

static bool merge_child(Gathering *gathering, size_t index, Error *error) {
  Executor *child = gathering->children[index];
  if (gathering->results[index].id == NULL) return true;
  Handle handle = executor_selection(child, gathering->results[index], 0, error);
  Value *sums = executor_materialise(child, handle, error);
  executor_dispose(child, handle);
  return sums != NULL ? gathering_merge(gathering, sums, error)
                      : gathering_excuse(gathering, index, error);
}

static Value *load_absent(void *state, size_t index, Error *error) {
  (void)state, (void)index;
  error_set(error, HANSA_UNAVAILABLE, "a client that was left out of a stage has no result");
  return NULL;
}

/* Moves what the child kept into the parts of each joined value, and lets its accumulator go. */
static bool take_kept(Gathering *gathering, size_t index, Value *parts, Error *error) {
  static const Backing absent = {.load = load_absent};
  Executor *child = gathering->children[index];
  Handle *result = &gathering->results[index];
  Handle kept = parts->count > 0 ? executor_selection(child, *result, 1, error) : (Handle){0};
  bool ok = true;
  for (size_t i = 0; ok && i < parts->count; i++) {
    Value *part = result->id != NULL
                      ? held_value(child, executor_selection(child, kept, i, error), error)
                      : value_backed(VALUE_FEDERATED, child->client_count, &absent, NULL, error);
    ok = (parts->items[i]->items[index] = part) != NULL;
  }
  executor_dispose(child, kept);
  executor_dispose(child, *result);
  *result = (Handle){0};
  return ok;
}

/* An eager child has finished when its call returns, so only one accumulator waits at a time. */
static bool run_children(const Composing *composing, Gathering *gathering, const PassCall *call,
                         Value *parts, Error *error) {
  const Gatherer *gatherer = composing->gatherer;
  bool own_merge = gatherer == NULL || gatherer->gather == NULL, ok = true;
  for (size_t done = 0, started = 0, offset = 0; ok && done < composing->count; done++) {
    while (ok && started < composing->count &&
           (started == done || gatherer != NULL ||
            composing->children[done]->methods->value != eager_value)) {
      Executor *child = composing->children[started];
      gathering->results[started] = start_child(child, gathering->partial, call, offset, error);
      ok = gathering->results[started].id != NULL || gathering_excuse(gathering, started, error);
      offset += child->client_count;
      started++;
    }
    if (ok && own_merge) ok = merge_child(gathering, done, error);
    if (ok && !own_merge && done == 0) ok = gatherer->gather(gatherer->state, gathering, error);
    ok = ok && take_kept(gathering, done, parts, error);
  }
  return ok &&
         (gathering->accumulator != NULL || fail(error, HANSA_UNAVAILABLE, "no child answered"));
}

static bool join_kept(Value *parts, PassCall *call, Error *error) {
  for (size_t i = 0; i < parts->count; i++)
    if ((call->kept[i] = members_join(value_retain(parts->items[i]), error)) == NULL)
      return pass_drop_kept(call, i);
  return true;
}

static const Op *find_unlike_sum(const Stage *stage) {
  for (size_t i = 0; i < stage->aggregations.count; i++) {
    const Exchange *exchange = &stage->aggregations.items[i];
    const Op *op = node_called_op(exchange->call);
    if (exchange_folds(exchange) && !op->secure && op != &op_federated_sum &&
        op != &op_federated_unweighted_mean && op != &op_federated_weighted_mean &&
        op != &op_federated_private_sum && op != &op_federated_shared_sum)
      return op;
  }
  return NULL;
}

static bool run_pass(Delegate *delegate, Program *program, const Pass *pass, PassCall *call,
                     Error *error) {
  const Composing *composing = ((Fanning *)delegate)->composing;
  Merger merger = {(Fanning *)delegate, program_function(program, pass->merge, error),
                   call->shared};
  Gathering gathering = {composing->children, composing->count,
                         .unlike_sum = find_unlike_sum(program_stage(program)), .merger = &merger};
  if (merger.function == NULL || (gathering.partial = program_partial(program, error)) == NULL ||
      (gathering.results = memory_allocate(composing->count, sizeof(Handle), error)) == NULL)
    return false;
  Value *parts = value_container(VALUE_STRUCT, pass_kept_count(pass), error);
  for (size_t i = 0; parts != NULL && i < parts->count; i++)
    parts = value_fill(parts, i, value_container(VALUE_STRUCT, composing->count, error));
  /* This level reports the traffic of them all. */
  const Observer *observer = activity()->observer;
  activity()->observer = NULL;
  bool ok = parts != NULL && run_children(composing, &gathering, call, parts, error) &&
            join_kept(parts, call, error);
  activity()->observer = observer;
  for (size_t i = 0; i < composing->count; i++)
    executor_dispose(composing->children[i], gathering.results[i]);
  memory_free(gathering.results);
  value_release(parts);
  if (ok)
    call->accumulator = gathering.accumulator;
  else
    value_release(gathering.accumulator);
  return ok;
}

static void *call_composing(Executor *executor, Handle function, Handle argument, Error *error) {
  Fanning fanning = {{call_at_server, run_pass}, (Composing *)executor};
  return engine_call(executor->engine, function.id, argument.id, false,
                     (ProgramCall){executor->client_count, 0, &fanning.delegate}, error);
}

static void destroy(Executor *executor) {
  Composing *composing = (Composing *)executor;
  for (size_t i = 0; i < composing->count; i++) executor_release(composing->children[i]);
}

Executor *gathering_executor(Engine *engine, Executor *const *children, size_t count,
                             const Gatherer *gatherer, Error *error) {
  static const ExecutorMethods methods = EAGER_METHODS(call_composing, destroy);
  size_t client_count = 0;
  for (size_t i = 0; i < count; i++) {
    if (children[i] == NULL) return NULL;
    client_count += children[i]->client_count;
  }
  Executor *server = leaf_executor(engine, error);
  Composing *composing = server == NULL
                             ? NULL
                             : executor_allocate(sizeof *composing + count * sizeof *children,
                                                 &methods, engine, client_count, server, error);
  executor_release(server);
  if (composing == NULL) return NULL;
  composing->gatherer = gatherer;
  composing->count = count;
  for (size_t i = 0; i < count; i++) composing->children[i] = executor_retain(children[i]);
  return &composing->executor;
}

Executor *composing_executor(Engine *engine, Executor *const *children, size_t count,
                             Error *error) {
  return gathering_executor(engine, children, count, NULL, error);
}
