#include <string.h>

#include "api/api.h"

#define inner_executor(executor) ((Executor *)(executor))

static Handle inner_handle(HansaHandle handle) {
  return (Handle){handle.id, inner_type(handle.type)};
}

static HansaHandle outer_handle(Handle handle) {
  return (HansaHandle){handle.id, outer_type(handle.type)};
}

/* ---- A user's executor ---- */

typedef struct {
  Executor executor;
  HansaExecutorMethods methods;
  void *state;
} Custom;

static void *id_import(HansaStatus status, void *const *id, const HansaError *message,
                       Error *error) {
  if (status_import(status, message, error) && *id == NULL)
    error_set(error, HANSA_USAGE_ERROR, "an executor's method succeeded, but gave no id");
  return status == HANSA_OK ? *id : NULL;
}

static void *custom_value(Executor *executor, Value *value, const Type *type, Error *error) {
  const Custom *custom = (Custom *)executor;
  HansaError message = {{0}};
  void *id = NULL;
  if ((value = value_export(value_retain(value), type, error)) == NULL) return NULL;
  HansaStatus status =
      custom->methods.value(custom->state, outer_value(value), outer_type(type), &id, &message);
  value_release(value);
  return id_import(status, &id, &message, error);
}

static void *custom_call(Executor *executor, Handle function, Handle argument, Error *error) {
  const Custom *custom = (Custom *)executor;
  HansaError message = {{0}};
  HansaHandle passed = outer_handle(argument);
  void *id = NULL;
  return id_import(custom->methods.call(custom->state, outer_handle(function),
                                        argument.id != NULL ? &passed : NULL, &id, &message),
                   &id, &message, error);
}

static void *custom_structure(Executor *executor, const Handle *fields, size_t count,
                              Error *error) {
  const Custom *custom = (Custom *)executor;
  HansaError message = {{0}};
  HansaHandle *handles = memory_allocate(count, sizeof *handles, error);
  void *id = NULL;
  if (handles == NULL) return NULL;
  for (size_t i = 0; i < count; i++) handles[i] = outer_handle(fields[i]);
  HansaStatus status = custom->methods.structure(custom->state, handles, count, &id, &message);
  memory_free(handles);
  return id_import(status, &id, &message, error);
}

static void *custom_selection(Executor *executor, Handle source, size_t index, Error *error) {
  const Custom *custom = (Custom *)executor;
  HansaError message = {{0}};
  void *id = NULL;
  return id_import(
      custom->methods.selection(custom->state, outer_handle(source), index, &id, &message), &id,
      &message, error);
}

static Value *custom_materialise(Executor *executor, Handle handle, Error *error) {
  const Custom *custom = (Custom *)executor;
  HansaError message = {{0}};
  HansaValue *made = NULL;
  HansaStatus status =
      custom->methods.materialise(custom->state, outer_handle(handle), &made, &message);
  Value *value = value_import(status, made, &message, error);
  if (value == NULL || executor_check_value(executor, value, handle.type, error)) return value;
  value_release(value);
  return NULL;
}

static void custom_dispose(Executor *executor, void *id) {
  const Custom *custom = (Custom *)executor;
  custom->methods.dispose(custom->state, id);
}

static void custom_destroy(Executor *executor) {
  const Custom *custom = (Custom *)executor;
  if (custom->methods.release != NULL) custom->methods.release(custom->state);
}

HansaStatus hansa_executor_implement(HansaRuntime *runtime, const HansaExecutorMethods *methods,
                                     void *state, size_t client_count, HansaExecutor **out,
                                     HansaError *error) {
  static const ExecutorMethods forwarders = {custom_value,     custom_call,        custom_structure,
                                             custom_selection, custom_materialise, custom_dispose,
                                             custom_destroy};
  Error cause = {0};
  HansaExecutorMethods own;
  bool ok = struct_import(&own, sizeof own, methods, &cause) &&
            given(runtime && out && own.value && own.call && own.structure && own.selection &&
                      own.materialise && own.dispose,
                  &cause);
  Custom *custom = ok ? executor_allocate(sizeof *custom, &forwarders, runtime->engine,
                                          client_count, NULL, &cause)
                      : NULL;
  if (custom == NULL && own.release != NULL) own.release(state);
  if (custom != NULL) {
    custom->methods = own;
    custom->state = state;
  }
  return result_export(custom, (void *)out, &cause, error);
}

/* ---- Hansa's own ---- */

static Executor *create(Engine *engine, const char *kind, size_t count, Executor *const *children,
                        size_t child_count, Error *error) {
  static const struct {
    const char *name;
    Executor *(*wrap)(Executor *child, Error *error);
  } wrappers[] = {{"resolving", resolving_executor},
                  {"sequence", sequence_executor},
                  {"caching", caching_executor}};
  for (size_t i = 0; i < child_count; i++)
    if (!given(children[i], error)) return NULL;
  Executor *child = child_count == 1 ? children[0] : NULL;
  for (size_t i = 0; child != NULL && i < COUNT_OF(wrappers); i++)
    if (strcmp(kind, wrappers[i].name) == 0) return wrappers[i].wrap(child, error);
  if (strcmp(kind, "sizing") == 0 && child != NULL) return sizing_executor(child, NULL, error);
  if (strcmp(kind, "leaf") == 0 && child_count == 0) return leaf_executor(engine, error);
  if (strcmp(kind, "reference") == 0 && child_count == 0)
    return reference_executor(engine, count, error);
  if (strcmp(kind, "federating") == 0 && child_count <= 1)
    return federating_executor(engine, count, 0, child, error);
  if (strcmp(kind, "composing") == 0 && child_count > 0 && count != 1)
    return compose_tree(engine, children, child_count, count, error);
  error_set(error, HANSA_USAGE_ERROR,
            "there is no executor '%s' with %zu children and a count of %zu", kind, child_count,
            count);
  error_set_hint(error, "hansa.h lists the kinds");
  return NULL;
}

HansaStatus hansa_executor_create(HansaRuntime *runtime, const char *kind, size_t count,
                                  HansaExecutor *const *children, size_t child_count,
                                  HansaExecutor **out, HansaError *error) {
  Error cause = {0};
  bool ok = given(runtime && kind && (children || child_count == 0) && out, &cause);
  return result_export(
      ok ? create(runtime->engine, kind, count, (Executor *const *)children, child_count, &cause)
         : NULL,
      (void *)out, &cause, error);
}

void hansa_executor_release(HansaExecutor *executor) { executor_release(inner_executor(executor)); }

static HansaStatus handle_export(Handle handle, HansaHandle *out, const Error *cause,
                                 HansaError *error) {
  if (out != NULL) *out = outer_handle(handle);
  return status_export(handle.id != NULL, cause, error);
}

HansaStatus hansa_executor_value(HansaExecutor *executor, HansaValue *value, const HansaType *type,
                                 HansaHandle *out, HansaError *error) {
  Error cause = {0};
  Handle handle = {0};
  if (given(executor && value && type && out, &cause))
    handle = executor_value(inner_executor(executor), inner_value(value), inner_type(type), &cause);
  return handle_export(handle, out, &cause, error);
}

HansaStatus hansa_executor_call(HansaExecutor *executor, HansaHandle function,
                                const HansaHandle *argument, HansaHandle *out, HansaError *error) {
  Error cause = {0};
  Handle handle = {0}, passed = argument != NULL ? inner_handle(*argument) : handle;
  if (given(executor && function.id && (!argument || argument->id) && out, &cause))
    handle = executor_call(inner_executor(executor), inner_handle(function),
                           argument != NULL ? &passed : NULL, &cause);
  return handle_export(handle, out, &cause, error);
}

HansaStatus hansa_executor_struct(HansaExecutor *executor, const HansaHandle *fields, size_t count,
                                  HansaHandle *out, HansaError *error) {
  Error cause = {0};
  Handle *own = given(executor && (fields || count == 0) && out, &cause)
                    ? memory_allocate(count, sizeof *own, &cause)
                    : NULL;
  bool ok = own != NULL;
  for (size_t i = 0; ok && i < count; i++) {
    own[i] = inner_handle(fields[i]);
    ok = given(own[i].id, &cause);
  }
  Handle handle = ok ? executor_struct(inner_executor(executor), own, count, &cause) : (Handle){0};
  memory_free(own);
  return handle_export(handle, out, &cause, error);
}

HansaStatus hansa_executor_selection(HansaExecutor *executor, HansaHandle source, size_t index,
                                     HansaHandle *out, HansaError *error) {
  Error cause = {0};
  Handle handle = {0};
  if (given(executor && source.id && out, &cause))
    handle = executor_selection(inner_executor(executor), inner_handle(source), index, &cause);
  return handle_export(handle, out, &cause, error);
}

HansaStatus hansa_executor_materialise(HansaExecutor *executor, HansaHandle handle,
                                       HansaValue **out, HansaError *error) {
  Error cause = {0};
  Value *value = given(executor && handle.id && out, &cause)
                     ? executor_materialise(inner_executor(executor), inner_handle(handle), &cause)
                     : NULL;
  return result_export(value_export(value, inner_type(handle.type), &cause), (void *)out, &cause,
                       error);
}

void hansa_executor_dispose(HansaExecutor *executor, HansaHandle handle) {
  executor_dispose(inner_executor(executor), inner_handle(handle));
}

HansaStatus hansa_sizes(HansaContext *context, HansaExecutor *executor, char **out,
                        HansaError *error) {
  Error cause = {0};
  Sizes *sizes = context != NULL    ? context->sizes
                 : executor != NULL ? sizing_log(inner_executor(executor))
                                    : NULL;
  if (sizes == NULL)
    error_set(&cause, HANSA_USAGE_ERROR, "only a sizing context or executor has sizes");
  if (sizes == NULL || !given(out, &cause)) return result_export(NULL, (void *)out, &cause, error);
  Text text = {0};
  sizes_print(sizes, &text);
  return result_export(text_finish(&text, &cause), (void *)out, &cause, error);
}
