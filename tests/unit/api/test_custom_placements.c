/* Custom placements, as a program that embeds Hansa uses them. */
#include "api/host.h"

TestSuite(custom_placements, .init = host_open, .fini = host_close);

static const char census[] =
    "pub fn main() -> {int32}@HOSPITALS { federated_sum(federated_value(1, HOSPITALS.DEVICES)) }";

Test(custom_placements, a_nested_value_is_assembled_from_its_groups) {
  HansaValue *groups[] = {value_of("{int32}@DEVICES", "[1, 2]"),
                          value_of("{int32}@DEVICES", "[5]")},
             *readings, *result;
  const HansaType *type = type_of("{int32}@HOSPITALS.DEVICES");
  must(hansa_value_assemble(type, groups, 2, &readings, &host_error));
  HansaContext *context = context_of((HansaContextOptions){0});
  HansaValue *program = compile("pub fn main(x: {int32}@HOSPITALS.DEVICES) { federated_sum(x) }");
  must(hansa_context_invoke(context, program, kept(readings), &result, &host_error));
  cr_expect_str_eq(json_of(kept(result), type_of("{int32}@HOSPITALS")), "[3,5]");

  char *bytes;
  size_t length;
  must(hansa_value_encode(runtime, readings, type, HANSA_PROTOBUF, &bytes, &length, &host_error));
  must(hansa_value_decode(runtime, bytes, length, type, HANSA_PROTOBUF, &result, &host_error));
  hansa_free(bytes);
  cr_expect_str_eq(json_of(kept(result), type), "[[1,2],[5]]");

  HansaValue *wrong[] = {value_of("int32", "1"), value_of("int32@DEVICES", "1"),
                         value_of("{int32}@CLIENTS", "[1]")};
  for (size_t i = 0; i < 3; i++) {
    must(hansa_value_assemble(type, &wrong[i], 1, &readings, &host_error));
    expect_refusal(hansa_context_invoke(context, program, kept(readings), &result, &host_error),
                   HANSA_DATA_ERROR, "{int32}@DEVICES");
  }
}

static HansaStatus share_executor(void *executor, size_t client_count, HansaExecutor **out,
                                  HansaError *error) {
  return hansa_executor_create(runtime, "resolving", client_count, (HansaExecutor **)&executor, 1,
                               out, error);
}

Test(custom_placements, contexts_that_share_a_cache_keep_their_own_sizes) {
  HansaExecutor *reference, *cache;
  must(hansa_executor_create(runtime, "reference", 0, NULL, 0, &reference, &host_error));
  must(hansa_executor_create(runtime, "caching", 0, &reference, 1, &cache, &host_error));
  const char *const sizes[][3] = {{"HOSPITALS.DEVICES=[2,0,1]"},
                                  {"HOSPITALS.DEVICES=4", "HOSPITALS=2"}};
  const char *expected[] = {"[2,0,1]", "[4,4]"};
  HansaValue *program = compile(census);
  for (size_t i = 0; i < 2; i++) {
    HansaContext *context = context_of((HansaContextOptions){
        .cardinalities = sizes[i], .make_executor = share_executor, .state = cache});
    cr_expect_str_eq(invoke(context, program, NULL), expected[i]);
  }
  hansa_executor_release(reference);
  hansa_executor_release(cache);
}

static HansaStatus give(void *value, HansaValue *argument, HansaValue **out, HansaError *error) {
  (void)argument, (void)error;
  *out = hansa_value_retain(value);
  return HANSA_OK;
}

Test(custom_placements, external_data_must_agree_with_the_argument) {
  HansaBuilder *builder;
  HansaValue *program, *result;
  must(hansa_builder_create(runtime, NULL, &builder, &host_error));
  const HansaType *type = type_of("{int32}@DEVICES");
  HansaExternal source = {sizeof source, "source", .run = give,
                          .state = value_of("{int32}@DEVICES", "[10, 20]")};
  const HansaTerm *parameter = hansa_term_open(builder, type);
  const HansaTerm *both = hansa_term_struct(
      builder, (const HansaTerm *[]){parameter, hansa_term_external(builder, &source, type)}, NULL,
      2);
  const HansaTerm *sum =
      hansa_term_call(builder, hansa_term_named(builder, "federated_sum"), &both, NULL, 1);
  must(hansa_builder_finish(builder, hansa_term_close(builder, sum), &program, &host_error));
  hansa_builder_destroy(builder);
  HansaContext *context = context_of((HansaContextOptions){0});
  cr_expect_str_eq(invoke(context, kept(program), "[1, 2]"), "[3,30]");
  expect_refusal(hansa_context_invoke(context, program, argument_for(program, "[1, 2, 3]"), &result,
                                      &host_error),
                 HANSA_DATA_ERROR, "has 3 members, and another has 2");
}

Test(custom_placements, subrounds_would_count_them_twice) {
  HansaValue *parts[] = {compile("pub fn main(x: {int32}@DEVICES) { federated_sum(x) }"),
                         compile("pub fn main(x: <int32,int32>) { x[0] + x[1] }"),
                         compile("pub fn main(x: <{int32}@DEVICES,int32@SERVER>) { x[1] }")};
  const char *names[] = {"up_to_merge", "merge", "after_merge"};
  HansaBundle *form;
  HansaValue *result;
  HansaContext *context = context_of((HansaContextOptions){0});
  must(hansa_bundle_create(runtime, "mergeable", names, parts, 3, &form, &host_error));
  expect_refusal(hansa_bundle_run_subrounds(form, &context, 1, 2, argument_for(parts[0], "[1, 2]"),
                                            &result, &host_error),
                 HANSA_PROGRAM_ERROR, "only CLIENTS and SERVER");
  hansa_bundle_destroy(form);
}
