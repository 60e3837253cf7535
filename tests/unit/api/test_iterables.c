/* Sequences that are read only as far as they are needed. */
#include <stdatomic.h>
#include <stdlib.h>

#include "api/host.h"

TestSuite(iterables, .init = host_open, .fini = host_close);

/* The numbers from 1 to `length`, or for ever if that is 0. */
typedef struct {
  int32_t length;
  atomic_int reads, open_count, released;
} Numbers;

typedef struct {
  Numbers *numbers;
  int32_t last;
} Place;

static HansaStatus start(void *state, void **iterator, HansaError *error) {
  (void)error;
  Place *place = *iterator = calloc(1, sizeof *place);
  place->numbers = state;
  place->numbers->open_count++;
  return HANSA_OK;
}

static HansaStatus advance(void *iterator, HansaValue **out, HansaError *error) {
  Place *place = iterator;
  place->numbers->reads++;
  *out = NULL;
  if (place->last++ == place->numbers->length && place->last > 1) return HANSA_OK;
  return hansa_value_tensor((HansaShape){.dtype = "int32"}, &place->last, NULL, NULL, out, error);
}

static void finish(void *iterator) {
  ((Place *)iterator)->numbers->open_count--;
  free(iterator);
}

static void note_release(void *state) { ((Numbers *)state)->released++; }

static HansaValue *iterable_of(Numbers *numbers, HansaExtent extent) {
  HansaIterable source = {sizeof source, start,   advance,         finish,
                          note_release,  numbers, .extent = extent};
  HansaValue *value;
  must(hansa_value_iterable(&source, &value, &host_error));
  return kept(value);
}

static const char total[] =
    "pub fn main(x: int32*) {"
    "  sequence_reduce(sequence_map(fn(n) { n * n }, x), 0, fn(sum, n) { sum + n }) }";

Test(iterables, give_what_a_list_does_on_every_stack) {
  const char *const stacks[] = {"compiled", "reference", "layered", "unplaced"};
  const char *const cases[][2] = {
      {total, "14"},
      {"pub fn main(x: int32*) { sequence_map(fn(n) { -n }, x) }", "[-1,-2,-3]"},
      {"pub fn main(x: int32*) { sequence_scan(x, 0, fn(a, n) { (a + n, a) }) }", "[6,[0,1,3]]"},
      {"pub fn main(x: int32*) { sequence_zip(x, sequence_reverse(x)) }", "[[1,3],[2,2],[3,1]]"},
      {"pub fn main(x: int32*) { (stack(x), sequence_sum(x)) }", "[[1,2,3],6]"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases * 8; i++) {
    Numbers numbers = {.length = 3};
    HansaValue *program = compile(cases[i / 8][0]), *result;
    must(hansa_context_invoke(
        context_of((HansaContextOptions){.stack = stacks[i % 4], .caching = true}), program,
        iterable_of(&numbers, i % 8 < 4 ? HANSA_FINITE : HANSA_UNKNOWN_EXTENT), &result,
        &host_error));
    const HansaType *type = hansa_type_part(hansa_value_signature(program), 0, NULL);
    cr_expect_str_eq(json_of(kept(result), type), cases[i / 8][1]);
    host_clear();
    cr_expect_eq(numbers.open_count, 0);
    cr_expect_eq(numbers.released, 1);
  }
}

Test(iterables, a_map_is_read_after_its_program_is_gone) {
  static Numbers numbers;
  HansaValue *program = compile("pub fn main(x: int32*) { sequence_map(fn(n) { 10 * n }, x) }");
  HansaValue *mapped, *element;
  must(hansa_context_invoke(context_of((HansaContextOptions){0}), program,
                            iterable_of(&numbers, HANSA_ENDLESS), &mapped, &host_error));
  host_clear();
  for (int i = 0; i < 100; i++) {
    invoke(context_of((HansaContextOptions){0}), compile(total), "[1]");
    host_clear();
  }
  const HansaIterable *source = hansa_value_source(mapped);
  cr_expect_eq(source->extent, HANSA_ENDLESS);
  void *iterator;
  must(source->open(source->state, &iterator, &host_error));
  for (int i = 1; i <= 4; i++) {
    must(source->next(iterator, &element, &host_error));
    cr_expect_eq(*(const int32_t *)hansa_value_data(kept(element), NULL), 10 * i);
  }
  source->close(iterator);
  hansa_value_release(mapped);
  cr_expect_eq(numbers.reads, 4);
  cr_expect_eq(numbers.released, 1);
}

Test(iterables, an_endless_reduction_is_cancelled) {
  static Numbers numbers;
  HansaCall *call;
  HansaValue *result;
  must(hansa_call_start(context_of((HansaContextOptions){0}), compile(total),
                        iterable_of(&numbers, HANSA_ENDLESS), NULL, &call, &host_error));
  while (numbers.reads < 1000) cr_assert_not(hansa_call_wait(call, 0.001));
  hansa_call_cancel(call);
  expect_refusal(hansa_call_result(call, &result, &host_error), HANSA_CANCELLED, "cancelled");
  hansa_call_release(call);
  cr_expect_eq(numbers.open_count, 0);
}

Test(iterables, all_of_one_is_listed_only_within_limits) {
  static Numbers numbers;
  HansaContext *context = context_of((HansaContextOptions){0});
  HansaValue *program = compile("pub fn main(x: int32*) { stack(x) }"), *result;
  expect_refusal(hansa_context_invoke(context, program, iterable_of(&numbers, HANSA_ENDLESS),
                                      &result, &host_error),
                 HANSA_DATA_ERROR, "never ends");
  cr_expect_eq(numbers.reads, 0);
  expect_refusal(hansa_context_invoke(context, program, iterable_of(&numbers, HANSA_UNKNOWN_EXTENT),
                                      &result, &host_error),
                 HANSA_LIMIT_ERROR, "1000000 elements");
  cr_expect_eq(numbers.open_count, 0);
}

Test(iterables, elements_and_sources_are_checked) {
  static Numbers numbers = {.length = 3};
  HansaValue *result;
  expect_refusal(hansa_context_invoke(context_of((HansaContextOptions){0}),
                                      compile("pub fn main(x: float32*) { sequence_sum(x) }"),
                                      iterable_of(&numbers, HANSA_FINITE), &result, &host_error),
                 HANSA_DATA_ERROR, "expected a value of type float32, found int32");
  HansaIterable source = {sizeof source, start, .release = note_release, .state = &numbers};
  expect_refusal(hansa_value_iterable(&source, &result, &host_error), HANSA_USAGE_ERROR, "NULL");
  cr_expect_eq(numbers.released, 1);
}
