/* Times calls and compilation through hansa.h, on one thread. Each figure is the best of several.
 */
#include <hansa.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"

enum { CLIENT_COUNT = 1000000, CALL_COUNT = 10000, REPEATS = 5 };

static HansaRuntime *runtime;
static HansaContext *context;
static HansaError error;

static void check(HansaStatus status) {
  if (status == HANSA_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static HansaValue *compile(int length) {
  char source[400];
  snprintf(
      source, sizeof source,
      "pub fn main(x: {int32}@CLIENTS) {\n"
      "  federated_sum(for _ in range(%d) with y = x { federated_map(fn(y) { y + y }, y) })\n}",
      length);
  HansaBuilder *builder;
  HansaValue *program;
  check(hansa_builder_create(runtime, NULL, &builder, &error));
  const HansaTerm *module = hansa_term_module(builder, "bench.hansa", source);
  check(hansa_builder_finish(builder,
                             hansa_term_index(builder, module, hansa_term_text(builder, "main")),
                             &program, &error));
  hansa_builder_destroy(builder);
  return program;
}

static HansaValue *make_clients(size_t count) {
  const HansaType *type;
  HansaValue **members = calloc(count, sizeof(HansaValue *)), *clients;
  check(members == NULL ? HANSA_NO_MEMORY
                        : hansa_type_parse(runtime, "{int32}@CLIENTS", &type, &error));
  for (size_t i = 0; i < count; i++)
    check(hansa_value_tensor((HansaShape){.dtype = "int32"}, &(int32_t){(int32_t)i % 7}, NULL, NULL,
                             &members[i], &error));
  check(hansa_value_assemble(type, members, count, &clients, &error));
  for (size_t i = 0; i < count; i++) hansa_value_release(members[i]);
  free((void *)members);
  return clients;
}

/* With no program, one of that length is compiled within the time. */
static double time_calls(HansaValue *program, int length, HansaValue *clients, size_t count) {
  double best = INFINITY;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    double began = clock_seconds();
    HansaValue *called = program != NULL ? hansa_value_retain(program) : compile(length), *result;
    for (size_t i = 0; i < count; i++) {
      check(hansa_context_invoke(context, called, clients, &result, &error));
      hansa_value_release(result);
    }
    hansa_value_release(called);
    best = fmin(best, clock_seconds() - began);
  }
  return best / (double)count;
}

static double time_cnn_dry_run(const char *images) {
  HansaJob *job;
  check(hansa_job_create("train", &job, &error));
  const char *options[][2] = {
      {"data", images}, {"model", "cnn"}, {"dry-run", "true"}, {"partition", "iid:2"}};
  for (size_t i = 0; i < 4; i++) check(hansa_job_set(job, options[i][0], options[i][1], &error));
  double best = INFINITY;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    double began = clock_seconds();
    check(hansa_job_run(job, NULL, NULL, &error));
    best = fmin(best, clock_seconds() - began);
  }
  hansa_job_destroy(job);
  return best;
}

static long peak_kilobytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

int main(int count, char **words) {
  check(hansa_runtime_create(1, &runtime, &error));
  check(hansa_context_create(runtime, NULL, &context, &error));
  HansaValue *program = compile(1), *few = make_clients(3), *many = make_clients(CLIENT_COUNT);
  printf("a small compiled call: %.2f us\n", 1e6 * time_calls(program, 0, few, CALL_COUNT));
  long before = peak_kilobytes();
  double each = time_calls(program, 0, many, 1) / CLIENT_COUNT;
  printf("map and sum over %d clients: %.0f ns a client, %ld kB beyond the input\n", CLIENT_COUNT,
         1e9 * each, peak_kilobytes() - before);
  for (int length = 100; length <= 10000; length *= 10)
    printf("compiling and first calling %d maps: %.1f ms\n", length,
           1e3 * time_calls(NULL, length, few, 1));
  if (count > 1)
    printf("compiling and auditing the cnn round: %.1f ms\n", 1e3 * time_cnn_dry_run(words[1]));
  return 0;
}
