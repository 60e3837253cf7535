/* Builds a federated mean a step at a time, and calls it on three clients. It prints 70.0. */
#include <hansa.h>
#include <stdio.h>
#include <string.h>

static HansaStatus build(HansaRuntime *runtime, const HansaType *type, HansaValue **out,
                         HansaError *error) {
  HansaBuilder *builder;
  HansaStatus status = hansa_builder_create(runtime, NULL, &builder, error);
  if (status != HANSA_OK) return status;
  const HansaTerm *readings = hansa_term_open(builder, type);
  const HansaTerm *mean =
      hansa_term_call(builder, hansa_term_named(builder, "federated_mean"), &readings, NULL, 1);
  status = hansa_builder_finish(builder, hansa_term_close(builder, mean), out, error);
  hansa_builder_destroy(builder);
  return status;
}

int main(void) {
  static const char json[] = "[68.5, 70.5, 71]";
  HansaError error;
  HansaRuntime *runtime = NULL;
  HansaContext *context = NULL;
  HansaValue *program = NULL, *readings = NULL, *result = NULL, *mean = NULL;
  const HansaType *type;
  /* HANSA_OK is zero, so the first failure ends the chain. */
  bool failed =
      hansa_runtime_create(0, &runtime, &error) ||
      hansa_context_create(runtime, NULL, &context, &error) ||
      hansa_type_parse(runtime, "{float32}@CLIENTS", &type, &error) ||
      build(runtime, type, &program, &error) ||
      hansa_value_decode(runtime, json, strlen(json), type, HANSA_JSON, &readings, &error) ||
      hansa_context_invoke(context, program, readings, &result, &error) ||
      hansa_value_item(result, 0, &mean, &error);
  if (failed)
    fprintf(stderr, "%s\n", error.message);
  else
    printf("%.1f\n", *(const float *)hansa_value_data(mean, NULL));
  HansaValue *values[] = {program, readings, result, mean};
  for (size_t i = 0; i < 4; i++) hansa_value_release(values[i]);
  hansa_context_destroy(context);
  hansa_runtime_destroy(runtime);
  return failed;
}
