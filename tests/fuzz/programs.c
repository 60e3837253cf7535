/* Targets for programs, types and values. What is read is also run, or written and read again. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

enum { CLIENTS = 2, MOST_ITEMS = 64, MOST_ELEMENTS = 4096 };

static HansaRuntime *runtime;

static void start(void) {
  expect(hansa_runtime_create(1, &runtime, &fuzz_error) == HANSA_OK, "there is a runtime");
}

static bool finish(bool accepted) {
  hansa_runtime_destroy(runtime);
  return accepted;
}

static HansaValue *make_tensor(HansaShape shape) {
  static const HansaString zeros[MOST_ELEMENTS];
  int64_t dims[MOST_ITEMS];
  double count = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    count *= (double)(dims[axis] = shape.dims[axis] < 0 ? 2 : shape.dims[axis]);
  HansaValue *value = NULL;
  if (count <= MOST_ELEMENTS)
    hansa_value_tensor((HansaShape){shape.dtype, shape.rank < 0 ? 0 : shape.rank, dims}, zeros,
                       NULL, NULL, &value, NULL);
  return value;
}

/* Zeros of that type, or NULL if there is no such value or it is large. */
static HansaValue *make_value(const HansaType *type) {
  HansaKind kind = hansa_type_kind(type);
  if (kind == HANSA_TENSOR) return make_tensor(hansa_type_shape(type));
  HansaValue *items[MOST_ITEMS], *value = NULL;
  size_t count = 0;
  const HansaType *part;
  while (count < MOST_ITEMS && (part = hansa_type_part(type, count, NULL)) != NULL)
    items[count++] = make_value(part);
  bool all_equal = false;
  hansa_type_placement(type, &all_equal);
  if (kind == HANSA_SEQUENCE || (kind == HANSA_FEDERATED && !all_equal))
    for (; count > 0 && count < CLIENTS; count++) items[count] = hansa_value_retain(items[0]);
  hansa_value_assemble(type, items, count, &value, NULL);
  while (count > 0) hansa_value_release(items[--count]);
  return value;
}

/* Gives what the value reads back as. */
static HansaValue *copy_through(HansaEncoding encoding, HansaValue *value, const HansaType *type) {
  char *bytes;
  size_t length;
  HansaValue *copy = NULL;
  if (succeeded(hansa_value_encode(runtime, value, type, encoding, &bytes, &length, &fuzz_error)))
    succeeded(hansa_value_decode(runtime, bytes, length, type, encoding, &copy, &fuzz_error));
  hansa_free(bytes);
  return copy;
}

static void call_briefly(const char *stack, HansaValue *computation, HansaValue *argument) {
  HansaContextOptions options = {sizeof options, stack, .default_num_clients = CLIENTS};
  HansaContext *context;
  HansaCall *call = NULL;
  HansaValue *result = NULL;
  expect(hansa_context_create(runtime, &options, &context, NULL) == HANSA_OK, "there is a context");
  if (succeeded(hansa_call_start(context, computation, argument, NULL, &call, &fuzz_error)) &&
      hansa_call_wait(call, 0.2) && succeeded(hansa_call_result(call, &result, &fuzz_error))) {
    const HansaType *type = hansa_type_part(hansa_value_signature(computation), 0, NULL);
    hansa_value_release(copy_through(HANSA_JSON, result, type));
  }
  hansa_value_release(result);
  hansa_call_release(call);
  hansa_context_destroy(context);
}

static void split_into_forms(HansaValue *computation) {
  const char *forms[] = {"mapreduce", "broadcast", "distribute-aggregate", "mergeable", NULL};
  for (const char **form = forms; *form != NULL; form++) {
    HansaBundle *bundle;
    HansaValue *joined = NULL;
    if (succeeded(hansa_bundle_split(runtime, *form, computation, NULL, &bundle, &fuzz_error)))
      succeeded(hansa_bundle_join(bundle, &joined, &fuzz_error));
    hansa_value_release(joined);
    hansa_bundle_destroy(bundle);
  }
}

static bool try_program(const char *path, Input input) {
  write_file(path, input);
  start();
  HansaValue *computation;
  if (!succeeded(hansa_program_load(runtime, path, NULL, NULL, &computation, &fuzz_error)))
    return finish(false);
  const HansaType *parameter = hansa_type_part(hansa_value_signature(computation), 1, NULL);
  HansaValue *argument = parameter != NULL ? make_value(parameter) : NULL;
  call_briefly("compiled", computation, argument);
  call_briefly("reference", computation, argument);
  call_briefly("layered", computation, argument);
  split_into_forms(computation);
  hansa_value_release(copy_through(HANSA_PROTOBUF, computation, NULL));
  hansa_value_release(argument);
  hansa_value_release(computation);
  run_job("check program=%s", path);
  return finish(true);
}

bool fuzz_source(Input input) { return try_program("program.hansa", input); }
bool fuzz_protobuf(Input input) { return try_program("program.pb", input); }

/* A choice of text or a saved program, the file of its parameters, and then the program. */
bool fuzz_parameters(Input input) {
  bool is_text = next_choice(&input, 2) == 0;
  write_file(is_text ? "base.safetensors" : "frozen.parameters.safetensors", next_part(&input));
  return try_program(is_text ? "frozen.hansa" : "frozen.pb", input);
}

static const HansaType *parse_type(Input input) {
  char *text = strndup(input.bytes, input.length);
  const HansaType *type;
  succeeded(hansa_type_parse(runtime, text, &type, &fuzz_error));
  free(text);
  return type;
}

bool fuzz_types(Input input) {
  start();
  const HansaType *type = parse_type(input);
  char *printed = NULL;
  if (type != NULL && succeeded(hansa_type_print(type, &printed, &fuzz_error)))
    expect(parse_type((Input){printed, strlen(printed)}) != NULL, "a printed type can be read");
  expect(type == NULL || hansa_type_accepts(type, type), "a type accepts itself");
  hansa_free(printed);
  return finish(type != NULL);
}

/* A type, and then a value. */
bool fuzz_json(Input input) {
  start();
  const HansaType *type = parse_type(next_part(&input));
  HansaValue *value;
  if (type == NULL || !succeeded(hansa_value_decode(runtime, input.bytes, input.length, type,
                                                    HANSA_JSON, &value, &fuzz_error)))
    return finish(false);
  HansaValue *copy = copy_through(HANSA_JSON, value, type);
  expect(copy != NULL, "a printed value can be read");
  hansa_value_release(copy);
  hansa_value_release(copy_through(HANSA_PROTOBUF, value, type));
  hansa_value_release(value);
  return finish(true);
}
