/* An executor of one's own, stacked on one of Hansa's. It prints the type of each call.
 *
 *   logging_executor examples/spread.hansa '[[2, 4, 4], [4, 5], [5, 7, 9]]' */
#include <hansa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Its state is its child, and its ids are its child's. */
static HansaStatus pass_id(HansaStatus status, const HansaHandle *handle, void **id) {
  *id = handle->id;
  return status;
}

static HansaStatus on_value(void *child, HansaValue *value, const HansaType *type, void **id,
                            HansaError *error) {
  HansaHandle made;
  return pass_id(hansa_executor_value(child, value, type, &made, error), &made, id);
}

static HansaStatus on_call(void *child, HansaHandle function, const HansaHandle *argument,
                           void **id, HansaError *error) {
  char *text;
  if (hansa_type_print(function.type, &text, error) == HANSA_OK) printf("call %s\n", text);
  hansa_free(text);
  HansaHandle made;
  return pass_id(hansa_executor_call(child, function, argument, &made, error), &made, id);
}

static HansaStatus on_struct(void *child, const HansaHandle *fields, size_t count, void **id,
                             HansaError *error) {
  HansaHandle made;
  return pass_id(hansa_executor_struct(child, fields, count, &made, error), &made, id);
}

static HansaStatus on_selection(void *child, HansaHandle source, size_t index, void **id,
                                HansaError *error) {
  HansaHandle made;
  return pass_id(hansa_executor_selection(child, source, index, &made, error), &made, id);
}

static HansaStatus on_materialise(void *child, HansaHandle handle, HansaValue **out,
                                  HansaError *error) {
  return hansa_executor_materialise(child, handle, out, error);
}

static void on_dispose(void *child, void *id) {
  hansa_executor_dispose(child, (HansaHandle){.id = id});
}
static void on_release(void *child) { hansa_executor_release(child); }

static HansaStatus make(void *runtime, size_t client_count, HansaExecutor **out,
                        HansaError *error) {
  static const HansaExecutorMethods methods = {sizeof methods, on_value,     on_call,
                                               on_struct,      on_selection, on_materialise,
                                               on_dispose,     on_release};
  HansaExecutor *child;
  HansaStatus status =
      hansa_executor_create(runtime, "federating", client_count, NULL, 0, &child, error);
  return status != HANSA_OK
             ? status
             : hansa_executor_implement(runtime, &methods, child, client_count, out, error);
}

static HansaError error;

static void check(HansaStatus status) {
  if (status == HANSA_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

int main(int count, char **words) {
  if (count != 3) return fputs("usage: logging_executor PROGRAM ARGUMENT\n", stderr), 2;
  static HansaRuntime *runtime;
  static HansaContext *context;
  static HansaValue *program, *argument, *result;
  static char *json;
  size_t length;
  check(hansa_runtime_create(0, &runtime, &error));
  HansaContextOptions options = {sizeof options, .make_executor = make, .state = runtime};
  check(hansa_context_create(runtime, &options, &context, &error));
  check(hansa_program_load(runtime, words[1], NULL, NULL, &program, &error));
  const HansaType *type = hansa_value_signature(program);
  check(hansa_value_decode(runtime, words[2], strlen(words[2]), hansa_type_part(type, 1, NULL),
                           HANSA_JSON, &argument, &error));
  check(hansa_context_invoke(context, program, argument, &result, &error));
  check(hansa_value_encode(runtime, result, hansa_type_part(type, 0, NULL), HANSA_JSON, &json,
                           &length, &error));
  return puts(json) < 0;
}
