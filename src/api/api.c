#include "api/api.h"

#include <string.h>

#include "values/members.h"

const char *hansa_version(void) { return HANSA_VERSION; }

void hansa_free(void *bytes) { memory_free(bytes); }

HansaStatus result_export(const void *result, void *out, const Error *error, HansaError *message) {
  if (out != NULL) memcpy(out, (const void *)&result, sizeof result);
  return status_export(result != NULL, error, message);
}

Value *value_import(HansaStatus status, HansaValue *value, const HansaError *message,
                    Error *error) {
  if (!status_import(status, message, error)) return NULL;
  if (value == NULL) error_set(error, HANSA_USAGE_ERROR, "a callback succeeded, but gave no value");
  return inner_value(value);
}

bool refuse_null(const char *function, Error *error) {
  return fail(error, HANSA_USAGE_ERROR, "%s was given NULL for something that it needs", function);
}

bool struct_import(void *own, size_t size, const void *theirs, Error *error) {
  size_t their_size = theirs != NULL ? *(const size_t *)theirs : 0;
  memset(own, 0, size);
  if (theirs == NULL) return true;
  if (their_size < sizeof their_size)
    return fail(error, HANSA_USAGE_ERROR, "set struct_size to the size of the struct");
  memcpy(own, theirs, their_size < size ? their_size : size);
  for (size_t i = size; i < their_size; i++)
    if (((const char *)theirs)[i] != 0)
      return fail(error, HANSA_USAGE_ERROR, "a member is set that Hansa %s does not know",
                  HANSA_VERSION);
  return true;
}

bool check_is_computation(const HansaValue *value, Error *error) {
  return (value != NULL && computation_node(inner_value(value)) != NULL) ||
         fail(error, HANSA_USAGE_ERROR, "a computation is needed, and this value is not one");
}

Names names_import(const char *const *texts) {
  Names names = {texts, 0};
  while (texts != NULL && texts[names.count] != NULL) names.count++;
  return names;
}

Value *value_export(Value *value, const Type *type, Error *error) {
  return type != NULL && type_contains(type, TYPE_SEQUENCE) ? value_listed(value, type, error)
                                                            : value;
}

typedef struct {
  HansaExternal external;
  const Type *parameter;
} Callback;

static Value *run_external(void *state, Value *argument, Error *error) {
  const Callback *callback = state;
  if (argument != NULL &&
      (argument = value_export(value_retain(argument), callback->parameter, error)) == NULL)
    return NULL;
  HansaError message = {{0}};
  HansaValue *result = NULL;
  HansaStatus status =
      callback->external.run(callback->external.state, outer_value(argument), &result, &message);
  value_release(argument);
  return value_import(status, result, &message, error);
}

bool external_import(Arena *arena, const HansaExternal *theirs, const Type *type,
                     External *external, Error *error) {
  Callback callback = {.parameter = type->parameter};
  const HansaExternal *own = &callback.external;
  bool known = struct_import(&callback.external, sizeof *own, theirs, error);
  if ((own->release != NULL && !arena_adopt(arena, own->release, own->state, error)) || !known)
    return false;
  *external = (External){own->name != NULL ? own->name : "",
                         {own->payload.bytes, own->payload.length},
                         own->run != NULL ? run_external : NULL,
                         arena_copy(arena, &callback, 1, sizeof callback, error),
                         own->pure != 0};
  return external->state != NULL;
}

HansaStatus hansa_runtime_create(size_t thread_count, HansaRuntime **out, HansaError *error) {
  Error cause = {0};
  HansaRuntime *runtime = given(out, &cause) ? memory_allocate(1, sizeof *runtime, &cause) : NULL;
  if (runtime != NULL &&
      ((runtime->types = types_create(&cause)) == NULL ||
       (runtime->engine = engine_create(runtime->types, thread_count, &cause)) == NULL)) {
    hansa_runtime_destroy(runtime);
    runtime = NULL;
  }
  return result_export(runtime, (void *)out, &cause, error);
}

void hansa_runtime_destroy(HansaRuntime *runtime) {
  if (runtime == NULL) return;
  engine_destroy(runtime->engine);
  types_destroy(runtime->types);
  memory_free(runtime);
}
