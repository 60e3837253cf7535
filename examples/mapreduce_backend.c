/* A backend that runs a saved MapReduceForm with only local calls.
 *
 *   mapreduce_backend FORM ROUNDS < clients.jsonl
 *
 * Each line of input is one client's data, as JSON. It prints each round's output, and then the
 * last state. A real backend would run `work` on other machines, and hide the secure sums' terms;
 * this one refuses a form that has any. */
#include <hansa.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHARDS = 2, MAX_CLIENTS = 10000, SLOTS = 4 };

static HansaRuntime *runtime;
static HansaContext *context;
static HansaBundle *form;
static HansaError error;

static void check(HansaStatus status) {
  if (status == HANSA_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static const HansaType *part_of(const HansaType *type, size_t index) {
  return hansa_type_part(type, index, NULL);
}
static const HansaType *result_of(const char *part) {
  return part_of(hansa_value_signature(hansa_bundle_part(form, part)), 0);
}
static const HansaType *parameter_of(const char *part) {
  return part_of(hansa_value_signature(hansa_bundle_part(form, part)), 1);
}

static HansaValue *item(HansaValue *value, size_t index) {
  HansaValue *found;
  check(hansa_value_item(value, index, &found, &error));
  return found;
}

/* These three take over the values that they are given. */
static HansaValue *join(const HansaType *type, HansaValue **items, size_t count) {
  HansaValue *joined;
  check(hansa_value_assemble(type, items, count, &joined, &error));
  for (size_t i = 0; i < count; i++) hansa_value_release(items[i]);
  return joined;
}

static HansaValue *call(const char *part, HansaValue *first, HansaValue *second) {
  HansaValue *result,
      *argument = second ? join(parameter_of(part), (HansaValue *[]){first, second}, 2) : first;
  check(hansa_context_invoke(context, hansa_bundle_part(form, part), argument, &result, &error));
  hansa_value_release(argument);
  return result;
}

static void print(HansaValue *value, const HansaType *type) {
  char *json;
  size_t length;
  check(hansa_value_encode(runtime, value, type, HANSA_JSON, &json, &length, &error));
  puts(json);
  hansa_free(json);
  hansa_value_release(value);
}

static HansaValue *run_round(HansaValue *state, HansaValue **clients, size_t count) {
  HansaValue *shared = call("prepare", hansa_value_retain(state), NULL), *totals[SLOTS];
  HansaValue *shards[SHARDS] = {call("zero", NULL, NULL), call("zero", NULL, NULL)};
  for (size_t i = 0; i < count; i++) {
    HansaValue *sent = call("work", hansa_value_retain(clients[i]), hansa_value_retain(shared));
    shards[i % SHARDS] = call("accumulate", shards[i % SHARDS], item(sent, 0));
    hansa_value_release(sent);
  }
  const HansaType *slots = part_of(parameter_of("update"), 1);
  totals[0] = call("report", call("merge", shards[0], shards[1]), NULL);
  for (size_t i = 1; i < SLOTS; i++) totals[i] = join(part_of(slots, i), NULL, 0);
  HansaValue *updated = call("update", state, join(slots, totals, SLOTS));
  print(item(updated, 1), part_of(result_of("update"), 1));
  state = item(updated, 0);
  hansa_value_release(updated);
  hansa_value_release(shared);
  return state;
}

int main(int count, char **words) {
  if (count != 3) return fputs("usage: mapreduce_backend FORM ROUNDS < clients.jsonl\n", stderr), 2;
  check(hansa_runtime_create(1, &runtime, &error));
  check(hansa_context_create(
      runtime, &(HansaContextOptions){sizeof(HansaContextOptions), .stack = "unplaced"}, &context,
      &error));
  check(hansa_bundle_load(runtime, words[1], &form, &error));
  static HansaValue *clients[MAX_CLIENTS];
  size_t client_count = 0, capacity = 0;
  char *line = NULL;
  for (ssize_t length;
       client_count < MAX_CLIENTS && (length = getline(&line, &capacity, stdin)) > 0;)
    check(hansa_value_decode(runtime, line, (size_t)length, part_of(parameter_of("work"), 0),
                             HANSA_JSON, &clients[client_count++], &error));
  free(line);
  HansaValue *state = call("initialize", NULL, NULL);
  for (long round = strtol(words[2], NULL, 10); round > 0; round--)
    state = run_round(state, clients, client_count);
  print(state, result_of("initialize"));
  return 0;
}
