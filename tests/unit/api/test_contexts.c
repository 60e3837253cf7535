/* Contexts, callbacks and executors of one's own, as a program that embeds Hansa uses them. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/host.h"

TestSuite(contexts, .init = host_open, .fini = host_close);

static const char total[] = "pub fn main(x: {int32}@CLIENTS) { federated_sum(x) }";
static const char census[] = "pub fn main() { federated_sum(federated_value(1, CLIENTS)) }";

Test(contexts, count_clients) {
  HansaContext *usual = context_of((HansaContextOptions){.default_num_clients = 5});
  cr_expect_str_eq(invoke(usual, compile(census), NULL), "5");
  cr_expect_str_eq(invoke(usual, compile(total), "[1, 2]"), "3");
  HansaValue *result, *program = compile(total);
  expect_refusal(hansa_context_invoke(context_of((HansaContextOptions){.num_clients = 5}), program,
                                      argument_for(program, "[1, 2]"), &result, &host_error),
                 HANSA_DATA_ERROR, "5");
  cr_expect_null(result);
}

static void note_warning(void *state, const char *message) { snprintf(state, 200, "%s", message); }

Test(contexts, warn_of_too_few_concurrent_calls) {
  char warning[200] = "";
  HansaContext *context = context_of((HansaContextOptions){.default_num_clients = 40,
                                                           .max_concurrent_computation_calls = 2,
                                                           .warn = note_warning,
                                                           .state = warning});
  cr_expect_str_eq(invoke(context, compile(census), NULL), "40");
  cr_expect_str_eq(warning, "with at most 2 calls at once, 40 clients take 20 turns");
}

typedef struct {
  atomic_int calls, released;
  int failures;
  HansaStatus failure;
} Callback;

static HansaStatus echo(void *state, HansaValue *argument, HansaValue **out, HansaError *error) {
  Callback *callback = state;
  if (callback->calls++ < callback->failures) {
    snprintf(error->message, sizeof error->message, "the disk is asleep");
    return callback->failure;
  }
  *out = hansa_value_retain(argument);
  return HANSA_OK;
}

static void note_release(void *state) { ((Callback *)state)->released++; }

Test(contexts, an_external_function_takes_no_function) {
  const char *const types[] = {"((int32 -> int32) -> int32)", "(<int32,<( -> bool)>> -> int32)"};
  for (size_t i = 0; i < 2; i++) {
    HansaBuilder *builder;
    Callback callback = {0};
    must(hansa_builder_create(runtime, NULL, &builder, &host_error));
    HansaExternal external = {sizeof external, "echo", .run = echo, .release = note_release,
                              .state = &callback};
    cr_expect_null(hansa_term_external(builder, &external, type_of(types[i])));
    expect_refusal(hansa_builder_status(builder, &host_error), HANSA_PROGRAM_ERROR,
                   "cannot take a function");
    hansa_builder_destroy(builder);
    cr_expect_eq(callback.released, 1);
  }
}

/* Maps the callback over the clients, and sums. */
static HansaValue *sum_of_echoes(Callback *callback, bool pure) {
  HansaBuilder *builder;
  HansaValue *computation;
  must(hansa_builder_create(runtime, NULL, &builder, &host_error));
  HansaExternal external = {sizeof external,   "echo",      .run = echo, .release = note_release,
                            .state = callback, .pure = pure};
  const HansaTerm *operands[] = {
      hansa_term_external(builder, &external, type_of("(int32 -> int32)")),
      hansa_term_open(builder, type_of("{int32}@CLIENTS"))};
  const HansaTerm *mapped =
      hansa_term_call(builder, hansa_term_named(builder, "federated_map"), operands, NULL, 2);
  const HansaTerm *sum =
      hansa_term_call(builder, hansa_term_named(builder, "federated_sum"), &mapped, NULL, 1);
  must(hansa_builder_finish(builder, hansa_term_close(builder, sum), &computation, &host_error));
  hansa_builder_destroy(builder);
  return kept(computation);
}

Test(contexts, cache_only_what_is_pure) {
  static Callback callbacks[2];
  for (int pure = 0; pure < 2; pure++) {
    HansaContext *context = context_of((HansaContextOptions){.caching = 1});
    HansaValue *program = sum_of_echoes(&callbacks[pure], pure);
    for (int i = 0; i < 3; i++) cr_expect_str_eq(invoke(context, program, "[4, 5]"), "9");
    cr_expect_eq(callbacks[pure].calls, pure ? 2 : 6);
  }
  host_close();
  cr_expect(callbacks[0].released == 1 && callbacks[1].released == 1);
  host_open();
}

Test(contexts, retry_only_passing_failures_and_not_for_ever) {
  static Callback passing = {.failures = 2, .failure = HANSA_UNAVAILABLE},
                  lasting = {.failures = 99, .failure = HANSA_UNAVAILABLE},
                  fatal = {.failures = 1, .failure = HANSA_RUN_ERROR};
  HansaContext *context = context_of((HansaContextOptions){.max_attempts = 4});
  cr_expect_str_eq(invoke(context, sum_of_echoes(&passing, false), "[7]"), "7");
  HansaValue *result, *seven = value_of("{int32}@CLIENTS", "[7]"),
                      *once = sum_of_echoes(&fatal, false);
  expect_refusal(
      hansa_context_invoke(context, sum_of_echoes(&lasting, false), seven, &result, &host_error),
      HANSA_UNAVAILABLE, "asleep");
  expect_refusal(hansa_context_invoke(context, once, seven, &result, &host_error), HANSA_RUN_ERROR,
                 "asleep");
  cr_expect(lasting.calls == 4 && fatal.calls == 1);
  cr_expect_str_eq(invoke(context, once, "[7]"), "7");
}

static HansaStatus load_square(void *state, size_t client, HansaValue **out, HansaError *error) {
  ((Callback *)state)->calls++;
  return hansa_value_tensor((HansaShape){.dtype = "int32"}, &(int32_t){(int32_t)(client * client)},
                            NULL, NULL, out, error);
}

Test(contexts, load_clients_only_when_they_are_needed) {
  Callback callback = {0};
  HansaValue *clients, *result;
  HansaContext *context = context_of((HansaContextOptions){0});
  must(hansa_value_lazy(type_of("{int32}@CLIENTS"), 100, load_square, note_release, &callback,
                        &clients, &host_error));
  must(hansa_context_invoke(
      context, compile("pub fn main(x: {int32}@CLIENTS) { federated_value(1, SERVER) }"), clients,
      &result, &host_error));
  kept(result);
  cr_expect_eq(callback.calls, 0);
  must(hansa_context_invoke(context, compile(total), clients, &result, &host_error));
  cr_expect_str_eq(json_of(kept(result), type_of("int32@SERVER")), "328350");
  hansa_value_release(clients);
  cr_expect(callback.calls == 100 && callback.released == 1);
}

Test(contexts, chain_and_cancel_calls) {
  HansaContext *context = context_of((HansaContextOptions){0});
  HansaValue *twice = compile("pub fn main(x: int32) { x * 2 }"), *result;
  HansaCall *first, *second, *endless;
  must(hansa_call_start(context, compile("pub fn main() { while n >= 0 with n = 0 { n * 1 } }"),
                        NULL, NULL, &endless, &host_error));
  must(hansa_call_start(context, twice, value_of("int32", "5"), NULL, &first, &host_error));
  must(hansa_call_start(context, twice, NULL, first, &second, &host_error));
  hansa_call_release(first);
  must(hansa_call_result(second, &result, &host_error));
  cr_expect_str_eq(json_of(kept(result), type_of("int32")), "20");
  cr_expect_not(hansa_call_wait(endless, 0.01));
  hansa_call_cancel(endless);
  expect_refusal(hansa_call_result(endless, &result, &host_error), HANSA_CANCELLED, "cancelled");
  hansa_call_release(second);
  hansa_call_release(endless);
}

typedef struct {
  atomic_int opened, closed, roots;
} Spans;

static void note_open(void *state, const HansaSpan *span) {
  ((Spans *)state)->opened++;
  ((Spans *)state)->roots += span->parent == 0;
}

static void note_close(void *state, const HansaSpan *span) {
  ((Spans *)state)->closed += !span->failed;
}

Test(contexts, tell_providers_of_nested_spans) {
  Spans spans = {0};
  HansaTraceProvider provider = {note_open, note_close, &spans};
  invoke(context_of((HansaContextOptions){.providers = &provider, .provider_count = 1}),
         compile(total), "[1]");
  cr_expect(spans.opened > 3 && spans.closed == spans.opened && spans.roots == 1);
}

Test(contexts, count_traffic) {
  HansaContext *context = context_of((HansaContextOptions){.sizing = 1, .default_num_clients = 3});
  invoke(context,
         compile("pub fn main(x: float32[5]@SERVER) {\n federated_sum(federated_map(fn(x) { "
                 "cast(reduce_sum(x), int64) }, federated_broadcast(x))) }"),
         "[1, 2, 3, 4, 5]");
  cr_expect_not_null(strstr(sizes_of(context), "\"broadcast_bits\":480"), "%s", sizes_of(context));
  cr_expect_not_null(strstr(sizes_of(context), "\"aggregate_bits\":192"), "%s", sizes_of(context));
}

static HansaStatus make_tree(void *state, size_t client_count, HansaExecutor **out,
                             HansaError *error) {
  ++*(int *)state;
  HansaExecutor *children[2];
  must(hansa_executor_create(runtime, "reference", 1, NULL, 0, &children[0], error));
  must(
      hansa_executor_create(runtime, "federating", client_count - 1, NULL, 0, &children[1], error));
  HansaStatus status = hansa_executor_create(runtime, "composing", 0, children, 2, out, error);
  hansa_executor_release(children[0]);
  hansa_executor_release(children[1]);
  return status;
}

Test(contexts, keep_an_executor_for_each_number_of_clients) {
  int made = 0;
  HansaContext *context =
      context_of((HansaContextOptions){.make_executor = make_tree, .state = &made});
  /* A merge that is not the accumulation shows how the clients were divided. */
  HansaValue *program = compile("pub fn main(x: {int32}@CLIENTS) {\n federated_aggregate(x, 0, "
                                "add, fn(a, b) { a + b + 100 }, fn(a) { a }) }");
  cr_expect_geq(strtol(invoke(context, program, "[1, 2]"), NULL, 10), 103);
  cr_expect_str_eq(invoke(context, compile(total), "[1, 2, 3]"), "6");
  cr_expect_str_eq(invoke(context, compile(total), "[4, 5]"), "9");
  cr_expect_eq(made, 2);
}

Test(contexts, refuse_misuse) {
  HansaContext *context = context_of((HansaContextOptions){0}), *other;
  HansaValue *result;
  expect_refusal(
      hansa_context_invoke(context, compile(total), value_of("float32", "1"), &result, &host_error),
      HANSA_DATA_ERROR, "");
  expect_refusal(hansa_context_invoke(context, value_of("int32", "1"), NULL, &result, &host_error),
                 HANSA_USAGE_ERROR, "computation");
  expect_refusal(hansa_context_invoke(NULL, NULL, NULL, &result, &host_error), HANSA_USAGE_ERROR,
                 "NULL");
  struct {
    HansaContextOptions known;
    size_t later;
  } newer = {{.struct_size = sizeof newer}, 1};
  expect_refusal(hansa_context_create(runtime, &newer.known, &other, &host_error),
                 HANSA_USAGE_ERROR, "");
}

Test(contexts, refuse_damaged_programs) {
  char *bytes;
  size_t length, refused = 0;
  HansaValue *program = compile("pub fn main(x: {float32[2]}@CLIENTS) { "
                                "federated_mean(federated_map(fn(x) { x * [2.0, 3.0] }, x)) }"),
             *result;
  HansaContext *context = context_of((HansaContextOptions){0});
  must(hansa_value_encode(runtime, program, NULL, HANSA_PROTOBUF, &bytes, &length, &host_error));
  for (size_t cut = 0; cut < length; cut++) {
    HansaValue *read;
    cr_assert_neq(hansa_program_decode(runtime, bytes, cut, NULL, NULL, &read, NULL), HANSA_OK,
                  "%zu", cut);
    bytes[cut] ^= 5;
    if (hansa_program_decode(runtime, bytes, length, NULL, NULL, &read, NULL) != HANSA_OK)
      refused++;
    else if (hansa_context_invoke(context, kept(read), argument_for(program, "[[1, 2]]"), &result,
                                  NULL) == HANSA_OK)
      kept(result);
    bytes[cut] ^= 5;
  }
  cr_expect_gt(refused, length / 2);
  hansa_free(bytes);
}

static HansaStatus fetch(void *state, HansaValue *argument, HansaValue **out, HansaError *error) {
  (void)argument, (void)error;
  *out = hansa_value_retain(state);
  return HANSA_OK;
}

Test(contexts, fetch_placed_data_when_the_program_runs) {
  const char *type = "{int32}@CLIENTS";
  HansaBuilder *builder;
  HansaValue *computation;
  must(hansa_builder_create(runtime, NULL, &builder, &host_error));
  HansaExternal external = {sizeof external, "data", .run = fetch,
                            .state = value_of(type, "[4, 5]")};
  hansa_term_open(builder, NULL);
  const HansaTerm *data = hansa_term_external(builder, &external, type_of(type));
  const HansaTerm *sum =
      hansa_term_call(builder, hansa_term_named(builder, "federated_sum"), &data, NULL, 1);
  must(hansa_builder_finish(builder, hansa_term_close(builder, sum), &computation, &host_error));
  hansa_builder_destroy(builder);
  HansaContext *context = context_of((HansaContextOptions){.num_clients = 2});
  cr_expect_str_eq(invoke(context, kept(computation), NULL), "9");
}
