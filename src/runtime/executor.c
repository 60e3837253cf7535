#include "runtime/executor.h"

#include "base/shared.h"
#include "types/notation.h"
#include "values/cardinality.h"

void *executor_allocate(size_t size, const ExecutorMethods *methods, Engine *engine,
                        size_t client_count, Executor *child, Error *error) {
  Executor *executor = memory_allocate(1, size, error);
  if (executor != NULL)
    *executor = (Executor){methods, 1, engine, client_count, executor_retain(child)};
  return executor;
}

Executor *executor_retain(Executor *executor) {
  if (executor != NULL) shared_retain(&executor->references);
  return executor;
}

void executor_release(Executor *executor) {
  if (executor == NULL || !shared_release(&executor->references)) return;
  if (executor->methods->destroy != NULL) executor->methods->destroy(executor);
  executor_release(executor->child);
  memory_free(executor);
}

static bool check_functions(const Value *value, const Type *type, Error *error) {
  if (!type_contains(type, TYPE_FUNCTION)) return true;
  for (size_t i = 0; i < type->count; i++)
    if (!check_functions(value->items[i], type->fields[i].type, error)) return false;
  return type->kind != TYPE_FUNCTION || type_accepts(type, computation_type(value)) ||
         fail(error, HANSA_DATA_ERROR, "expected a function of type %s, found %s",
              type_label(type).text, type_label(computation_type(value)).text);
}

bool executor_check_value(const Executor *executor, const Value *value, const Type *type,
                          Error *error) {
  return check_placements(type, error) && value_check(value, type, error) &&
         check_functions(value, type, error) &&
         check_client_count(value, type, executor->client_count, error);
}

Handle executor_value(Executor *executor, Value *value, const Type *type, Error *error) {
  if (value == NULL || !executor_check_value(executor, value, type, error)) return (Handle){0};
  return (Handle){executor->methods->value(executor, value, type, error), type};
}

bool executor_check_call(const Type *function, const Type *argument, Error *error) {
  if (function->kind != TYPE_FUNCTION)
    return fail(error, HANSA_USAGE_ERROR, "a value of type %s cannot be called",
                type_label(function).text);
  if (type_contains(function->result, TYPE_FUNCTION)) {
    error_set(error, HANSA_PROGRAM_ERROR, "an executor cannot give back the function in %s",
              type_label(function->result).text);
    return fail_hint(error, "call it inside the program");
  }
  if (argument == NULL ? function->parameter == NULL
                       : function->parameter != NULL && type_accepts(function->parameter, argument))
    return true;
  return fail(error, HANSA_DATA_ERROR, "a function of type %s was called with %s",
              type_label(function).text,
              argument == NULL ? "no argument" : type_label(argument).text);
}

Handle executor_call(Executor *executor, Handle function, const Handle *argument, Error *error) {
  if (function.id == NULL || (argument != NULL && argument->id == NULL) ||
      !executor_check_call(function.type, argument != NULL ? argument->type : NULL, error))
    return (Handle){0};
  return (Handle){executor->methods->call(executor, function,
                                          argument != NULL ? *argument : (Handle){0}, error),
                  function.type->result};
}

const Type *handles_type(const Executor *executor, const Handle *fields, size_t count,
                         Error *error) {
  Field *types = memory_allocate(count, sizeof *types, error);
  if (types == NULL) return NULL;
  for (size_t i = 0; i < count; i++) types[i].type = fields[i].type;
  const Type *type = type_struct(engine_types(executor->engine), types, count, error);
  memory_free(types);
  return type;
}

Handle executor_struct(Executor *executor, const Handle *fields, size_t count, Error *error) {
  for (size_t i = 0; i < count; i++)
    if (fields[i].id == NULL) return (Handle){0};
  const Type *type = handles_type(executor, fields, count, error);
  return (Handle){
      type != NULL ? executor->methods->structure(executor, fields, count, error) : NULL, type};
}

Handle executor_selection(Executor *executor, Handle source, size_t index, Error *error) {
  if (source.id == NULL) return source;
  if (index < source.type->count)
    return (Handle){executor->methods->selection(executor, source, index, error),
                    source.type->fields[index].type};
  error_set(error, HANSA_USAGE_ERROR, "%s has no field %zu", type_label(source.type).text, index);
  if (source.type->kind == TYPE_FEDERATED) error_set_hint(error, "select inside a federated_map");
  return (Handle){0};
}

Value *executor_materialise(Executor *executor, Handle handle, Error *error) {
  return handle.id != NULL ? executor->methods->materialise(executor, handle, error) : NULL;
}

void executor_dispose(Executor *executor, Handle handle) {
  if (handle.id != NULL) executor->methods->dispose(executor, handle.id);
}

/* Takes in a computation and its argument, which is NULL if there is none, and calls it. */
static Handle executor_start(Executor *executor, Value *computation, Value *argument,
                             Error *error) {
  const Type *type = computation_type(computation);
  Handle function = executor_value(executor, computation, type, error), given = {0};
  if (function.id != NULL && argument != NULL && type->parameter == NULL)
    error_set(error, HANSA_DATA_ERROR, "a function of type %s takes no argument",
              type_label(type).text);
  else if (function.id != NULL)
    given = executor_value(executor, argument, type->parameter, error);
  Handle result = executor_call(executor, function, argument != NULL ? &given : NULL, error);
  executor_dispose(executor, given);
  executor_dispose(executor, function);
  return result;
}

Value *executor_invoke(Executor *executor, Value *computation, Value *argument, Error *error) {
  Handle handle = executor_start(executor, computation, argument, error);
  Value *result = executor_materialise(executor, handle, error);
  executor_dispose(executor, handle);
  return result;
}

void *eager_value(Executor *executor, Value *value, const Type *type, Error *error) {
  (void)executor, (void)type, (void)error;
  return value_retain(value);
}

void *eager_structure(Executor *executor, const Handle *fields, size_t count, Error *error) {
  (void)executor;
  Value *value = value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0; value != NULL && i < count; i++) value->items[i] = value_retain(fields[i].id);
  return value;
}

void *eager_selection(Executor *executor, Handle source, size_t index, Error *error) {
  (void)executor, (void)error;
  return value_retain(((Value *)source.id)->items[index]);
}

Value *eager_materialise(Executor *executor, Handle handle, Error *error) {
  return value_spread(value_retain(handle.id), handle.type, executor->client_count, error);
}

void eager_dispose(Executor *executor, void *id) {
  (void)executor;
  value_release(id);
}
