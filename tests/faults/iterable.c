#include "iterable.h"

#include <stdlib.h>

enum { LENGTH = 3 };

static HansaStatus start(void *state, void **iterator, HansaError *error) {
  (void)state, (void)error;
  return (*iterator = calloc(1, sizeof(int32_t))) != NULL ? HANSA_OK : HANSA_NO_MEMORY;
}

static HansaStatus advance(void *iterator, HansaValue **out, HansaError *error) {
  int32_t *number = iterator;
  *out = NULL;
  return ++*number > LENGTH
             ? HANSA_OK
             : hansa_value_tensor((HansaShape){.dtype = "int32"}, number, NULL, NULL, out, error);
}

HansaStatus call_on_iterable(const char *path, char **out, HansaError *error) {
  HansaIterable numbers = {sizeof numbers, start, advance, .close = free};
  HansaRuntime *runtime = NULL;
  HansaContext *context = NULL;
  HansaValue *program = NULL, *argument = NULL, *result = NULL;
  HansaStatus status = hansa_runtime_create(1, &runtime, error);
  if (status == HANSA_OK) status = hansa_program_load(runtime, path, NULL, NULL, &program, error);
  if (status == HANSA_OK) status = hansa_context_create(runtime, NULL, &context, error);
  if (status == HANSA_OK) status = hansa_value_iterable(&numbers, &argument, error);
  if (status == HANSA_OK) status = hansa_context_invoke(context, program, argument, &result, error);
  if (status == HANSA_OK)
    status = hansa_value_encode(runtime, result,
                                hansa_type_part(hansa_value_signature(program), 0, NULL),
                                HANSA_JSON, out, NULL, error);
  hansa_value_release(result);
  hansa_value_release(argument);
  hansa_value_release(program);
  hansa_context_destroy(context);
  hansa_runtime_destroy(runtime);
  return status;
}
