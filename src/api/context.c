#include <string.h>

#include "api/api.h"

static Executor *make_theirs(void *state, Engine *engine, size_t client_count, Error *error) {
  (void)engine;
  const HansaContextOptions *options = state;
  HansaError message = {{0}};
  HansaExecutor *made = NULL;
  if (!status_import(options->make_executor(options->state, client_count, &made, &message),
                     &message, error))
    return NULL;
  Executor *executor = (Executor *)made;
  if (executor != NULL && executor->client_count == client_count) return executor;
  executor_release(executor);
  error_set(error, HANSA_USAGE_ERROR, "make_executor must give an executor with %zu clients",
            client_count);
  return NULL;
}

static bool find_stack(const char *name, StackKind *kind, Error *error) {
  static const char *const names[] = {[STACK_COMPILED] = "compiled",
                                      [STACK_REFERENCE] = "reference",
                                      [STACK_LAYERED] = "layered",
                                      [STACK_UNPLACED] = "unplaced"};
  for (*kind = 0; *kind < COUNT_OF(names); ++*kind)
    if (name == NULL || strcmp(name, names[*kind]) == 0) return true;
  return fail(error, HANSA_USAGE_ERROR,
              "the stack is compiled, reference, layered or unplaced, not '%s'", name);
}

static bool set_up(HansaContext *context, Engine *engine, Error *error) {
  HansaContextOptions *options = &context->options;
  context->engine = engine;
  Cardinalities *cardinalities = &context->cardinalities;
  for (const char *const *text = options->cardinalities; text != NULL && *text != NULL; text++)
    if (!cardinalities_parse(engine_types(engine), *text, cardinalities, error)) return false;
  Stack stack = {.max_fanout = options->max_fanout,
                 .subrounds = options->subrounds,
                 .clients_per_thread = options->clients_per_thread,
                 .max_concurrent_calls = options->max_concurrent_computation_calls,
                 .caching = options->caching != 0};
  if (!find_stack(options->stack, &stack.kind, error) ||
      (options->sizing != 0 && (stack.sizes = context->sizes = sizes_create(error)) == NULL) ||
      (options->make_executor != NULL &&
       (stack.inner =
            factory_create(engine, (Maker){.make = make_theirs, .state = options}, error)) == NULL))
    return false;
  context->context =
      (Context){stack_factory(engine, &stack, error),
                options->num_clients > 0 ? options->num_clients : options->default_num_clients,
                options->num_clients > 0, options->max_attempts,
                cardinalities->count > 0 ? cardinalities : NULL};
  factory_release(stack.inner);
  context->activity = (Activity){.providers = options->providers,
                                 .provider_count = options->provider_count,
                                 .warn = options->warn,
                                 .warn_state = options->state,
                                 .printer = {.show = options->print, .state = options->state}};
  return context->context.factory != NULL;
}

HansaStatus hansa_context_create(HansaRuntime *runtime, const HansaContextOptions *options,
                                 HansaContext **out, HansaError *error) {
  Error cause = {0};
  HansaContext *context =
      given(runtime && out, &cause) ? memory_allocate(1, sizeof *context, &cause) : NULL;
  if (context != NULL && !(struct_import(&context->options, sizeof *options, options, &cause) &&
                           set_up(context, runtime->engine, &cause))) {
    hansa_context_destroy(context);
    context = NULL;
  }
  return result_export(context, (void *)out, &cause, error);
}

void hansa_context_destroy(HansaContext *context) {
  if (context == NULL) return;
  factory_release(context->context.factory);
  if (context->engine != NULL) engine_shed_memory(context->engine);
  sizes_destroy(context->sizes);
  cardinalities_destroy(&context->cardinalities);
  memory_free(context);
}

Activity context_enter(const HansaContext *context) {
  Activity outer = *activity();
  *activity() = context->activity;
  activity()->cancelled = outer.cancelled;
  return outer;
}

HansaStatus hansa_context_invoke(HansaContext *context, HansaValue *computation,
                                 HansaValue *argument, HansaValue **out, HansaError *error) {
  Error cause = {0};
  if (!given(context && out, &cause) || !check_is_computation(computation, &cause))
    return result_export(NULL, (void *)out, &cause, error);
  Activity outer = context_enter(context);
  Value *result =
      context_invoke(&context->context, inner_value(computation), inner_value(argument), &cause);
  result = value_export(result, computation_type(inner_value(computation))->result, &cause);
  *activity() = outer;
  return result_export(result, (void *)out, &cause, error);
}

HansaStatus hansa_call_start(HansaContext *context, HansaValue *computation, HansaValue *argument,
                             HansaCall *after, HansaCall **out, HansaError *error) {
  Error cause = {0};
  if (!given(context && out, &cause) || !check_is_computation(computation, &cause))
    return result_export(NULL, (void *)out, &cause, error);
  Activity outer = context_enter(context);
  Pending *pending = pending_start(&context->context, inner_value(computation),
                                   inner_value(argument), (Pending *)after, &cause);
  *activity() = outer;
  return result_export(pending, (void *)out, &cause, error);
}

bool hansa_call_wait(HansaCall *call, double seconds) {
  return pending_wait((Pending *)call, seconds);
}

HansaStatus hansa_call_result(HansaCall *call, HansaValue **out, HansaError *error) {
  Error cause = {0};
  Value *result = given(call && out, &cause) ? pending_result((Pending *)call, &cause) : NULL;
  if (result != NULL) result = value_export(result, pending_type((Pending *)call), &cause);
  return result_export(result, (void *)out, &cause, error);
}

void hansa_call_cancel(HansaCall *call) { pending_cancel((Pending *)call); }

void hansa_call_release(HansaCall *call) { pending_release((Pending *)call); }
