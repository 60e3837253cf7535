/* Every stack, form and encoding gives a random program the reference executor's answers. */
#include <stdlib.h>

#include "api/host.h"
#include "api/random_program.h"
#include "base/memory.h"

TestSuite(random_programs, .init = host_open, .fini = host_close);

enum { PROGRAM_COUNT = 150 };

static const char *const arguments[] = {"[4, []]", "[-3, [8]]",
                                        "[5, [3, -1, 4, 1, -5, 9, 2, 6, 5, 35, 8]]"};

static void expect_same(HansaContext *context, HansaValue *found, HansaValue *original,
                        const char *source) {
  HansaContext *reference = context_of((HansaContextOptions){.stack = "reference"});
  for (size_t i = 0; i < COUNT_OF(arguments); i++) {
    const char *expected = invoke(reference, original, arguments[i]);
    /* The second call may come from a cache. */
    for (int again = 0; again < 2; again++)
      cr_assert_str_eq(invoke(context, found, arguments[i]), expected, "%s on %s", source,
                       arguments[i]);
  }
}

static void check_sizes(HansaValue *program, const char *source) {
  const HansaContextOptions stacks[] = {
      {.stack = "reference", .sizing = 1}, {.sizing = 1}, {.sizing = 1, .max_fanout = 3}};
  unsigned long long expected[2];
  for (size_t i = 0; i < COUNT_OF(stacks); i++) {
    HansaContext *context = context_of(stacks[i]);
    expect_same(context, program, program, source);
    const char *at = sizes_of(context);
    for (size_t way = 0; way < 2; way++) {
      at = strstr(at, "_bits\":") + strlen("_bits\":");
      if (i == 0) expected[way] = strtoull(at, NULL, 10);
      cr_assert_eq(strtoull(at, NULL, 10), expected[way], "stack %zu: %s\n%s", i, source,
                   sizes_of(context));
    }
  }
}

static HansaValue *through_protobuf(HansaValue *program) {
  char *bytes;
  size_t length;
  must(hansa_value_encode(runtime, program, NULL, HANSA_PROTOBUF, &bytes, &length, &host_error));
  must(hansa_program_decode(runtime, bytes, length, NULL, NULL, &program, &host_error));
  hansa_free(bytes);
  return kept(program);
}

Test(random_programs, stacks_agree) {
  const HansaContextOptions stacks[] = {{0},
                                        {.stack = "layered"},
                                        {.max_fanout = 2},
                                        {.max_fanout = 3},
                                        {.max_fanout = 100},
                                        {.caching = 1},
                                        {.subrounds = 1},
                                        {.subrounds = 3},
                                        {.subrounds = 50},
                                        {.clients_per_thread = 4}};
  for (uint64_t seed = 0; seed < PROGRAM_COUNT; seed++) {
    char *source = random_program(seed, seed % 3 == 0).source;
    HansaValue *program = compile(source);
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
      expect_same(context_of(stacks[i]), program, program, source);
    expect_same(context_of(stacks[0]), through_protobuf(program), program, source);
    check_sizes(program, source);
    memory_free(source);
    host_clear();
  }
}

static void check_subrounds(const HansaBundle *form, HansaValue *program, const char *source) {
  HansaContext *contexts[] = {context_of((HansaContextOptions){0}),
                              context_of((HansaContextOptions){0})};
  static const size_t counts[] = {1, 3, 20};
  for (size_t i = 0; i < COUNT_OF(arguments) * COUNT_OF(counts); i++) {
    const char *argument = arguments[i % COUNT_OF(arguments)];
    HansaValue *result;
    must(hansa_bundle_run_subrounds(form, contexts, 2, counts[i / COUNT_OF(arguments)],
                                    argument_for(program, argument), &result, &host_error));
    cr_assert_str_eq(
        json_of(kept(result), hansa_type_part(hansa_value_signature(program), 0, NULL)),
        invoke(contexts[0], program, argument), "%s on %s", source, argument);
  }
}

/* Whether it fitted. */
static bool check_form(const char *kind, RandomProgram drawn, unsigned obstacles) {
  HansaValue *program = compile(drawn.source), *joined;
  HansaBundle *form;
  HansaStatus status = hansa_bundle_split(runtime, kind, program, NULL, &form, &host_error);
  cr_assert_eq(status, (drawn.history & obstacles) != 0 ? HANSA_PROGRAM_ERROR : HANSA_OK,
               "%s: %s\n%s", kind, drawn.source, status != HANSA_OK ? host_error.message : "");
  if (status != HANSA_OK) {
    cr_assert_not_null(strstr(host_error.message, "error[form]"), "%s", host_error.message);
    return false;
  }
  must(hansa_bundle_join(form, &joined, &host_error));
  expect_same(context_of((HansaContextOptions){0}), kept(joined), program, drawn.source);
  if (strcmp(kind, "mergeable") == 0) check_subrounds(form, program, drawn.source);
  hansa_bundle_destroy(form);
  return true;
}

Test(random_programs, forms_round_trip_or_have_a_reason) {
  static const struct {
    const char *kind;
    bool at_clients;
    unsigned obstacles;
  } forms[] = {{"mapreduce", false, TOOK_BROADCAST_OF_TOTAL | TOOK_COLLECT | TOOK_SELECT},
               {"distribute-aggregate", false, TOOK_BROADCAST_OF_TOTAL | TOOK_SELECT},
               {"broadcast", true, TOOK_TOTAL | TOOK_SELECT},
               {"mergeable", false, TOOK_TOTAL_OF_TOTAL | TOOK_SECURE_SUM | TOOK_COLLECT},
               {"mergeable", true, TOOK_TOTAL_OF_TOTAL | TOOK_SECURE_SUM | TOOK_COLLECT}};
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    size_t fitted = 0;
    for (uint64_t seed = 0; seed < PROGRAM_COUNT; seed++) {
      RandomProgram drawn = random_program(seed, forms[i].at_clients);
      fitted += check_form(forms[i].kind, drawn, forms[i].obstacles);
      memory_free(drawn.source);
      host_clear();
    }
    cr_expect(fitted > 20 && fitted < PROGRAM_COUNT - 5, "%s fitted %zu", forms[i].kind, fitted);
  }
}
