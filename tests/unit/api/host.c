#include "api/host.h"

#include "base/arena.h"

HansaRuntime *runtime;
HansaError host_error;
static Arena made;

static void *keep(void *object, void (*end)(void *)) {
  cr_assert(arena_adopt(&made, end, object, &(Error){0}));
  return object;
}

static void end_value(void *value) { hansa_value_release(value); }
static void end_context(void *context) { hansa_context_destroy(context); }

void host_open(void) { must(hansa_runtime_create(3, &runtime, &host_error)); }

void host_clear(void) {
  arena_destroy(&made);
  made = (Arena){0};
}

void host_close(void) {
  host_clear();
  hansa_runtime_destroy(runtime);
}

HansaValue *kept(HansaValue *value) { return keep(value, end_value); }

const HansaType *type_of(const char *text) {
  const HansaType *type;
  must(hansa_type_parse(runtime, text, &type, &host_error));
  return type;
}

static HansaValue *decode(const HansaType *type, const char *json) {
  HansaValue *value;
  must(hansa_value_decode(runtime, json, strlen(json), type, HANSA_JSON, &value, &host_error));
  return kept(value);
}

HansaValue *value_of(const char *type, const char *json) { return decode(type_of(type), json); }

const char *json_of(HansaValue *value, const HansaType *type) {
  char *json;
  size_t length;
  must(hansa_value_encode(runtime, value, type, HANSA_JSON, &json, &length, &host_error));
  return keep(json, hansa_free);
}

HansaValue *compile_named(const char *source, const char *name) {
  HansaBuilder *builder;
  HansaValue *computation;
  must(hansa_builder_create(runtime, NULL, &builder, &host_error));
  const HansaTerm *module = hansa_term_module(builder, "test.hansa", source);
  must(hansa_builder_finish(builder,
                            hansa_term_index(builder, module, hansa_term_text(builder, name)),
                            &computation, &host_error));
  hansa_builder_destroy(builder);
  return kept(computation);
}

HansaValue *compile(const char *source) { return compile_named(source, "main"); }

HansaContext *context_of(HansaContextOptions options) {
  HansaContext *context;
  options.struct_size = sizeof options;
  must(hansa_context_create(runtime, &options, &context, &host_error));
  return keep(context, end_context);
}

HansaValue *argument_for(HansaValue *computation, const char *json) {
  return json != NULL ? decode(hansa_type_part(hansa_value_signature(computation), 1, NULL), json)
                      : NULL;
}

const char *invoke(HansaContext *context, HansaValue *computation, const char *json) {
  HansaValue *result;
  must(hansa_context_invoke(context, computation, argument_for(computation, json), &result,
                            &host_error));
  return json_of(kept(result), hansa_type_part(hansa_value_signature(computation), 0, NULL));
}

const char *sizes_of(HansaContext *context) {
  char *json;
  must(hansa_sizes(context, NULL, &json, &host_error));
  return keep(json, hansa_free);
}
