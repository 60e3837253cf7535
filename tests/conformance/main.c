/* hansa_conformance DIR: runs every case of the five files of vectors in the folder. */
#include <sodium/utils.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "conformance.h"
#include "types/notation.h"

const char *case_text(const Case *test, const char *key) {
  const char *text = json_object_get_string(case_member(test, key));
  return text != NULL ? text : "";
}

const Type *case_type(const Case *test, const char *key) {
  return type_parse(test->builder->types, case_text(test, key), test->error);
}

String case_bytes(const Case *test) {
  const char *hex = case_text(test, "hex");
  size_t digits = strlen(hex), length = 0;
  unsigned char *bytes = arena_allocate(test->builder->arena, digits / 2 + 1, 1, test->error);
  if (bytes == NULL || sodium_hex2bin(bytes, digits / 2, hex, digits, NULL, &length, NULL) != 0)
    abort();
  return (String){(const char *)bytes, length};
}

bool expect_text(const Case *test, Text *found, const char *key) {
  char *text = text_finish(found, test->error);
  bool same = text != NULL && strcmp(text, case_text(test, key)) == 0;
  if (text != NULL && !same) error_set(test->error, HANSA_RUN_ERROR, "%s is %s", key, text);
  memory_free(text);
  return same;
}

bool expect_type(const Case *test, const Type *found, const char *key) {
  if (found == NULL) return false;
  Text text = {0};
  type_print(found, &text);
  return expect_text(test, &text, key);
}

bool expect_bytes(const Case *test, char *found, size_t length) {
  if (found == NULL) return false;
  String wanted = case_bytes(test);
  bool same = length == wanted.length && memcmp(found, wanted.bytes, length) == 0;
  memory_free(found);
  return same || fail(test->error, HANSA_RUN_ERROR, "it encodes to other bytes");
}

bool expect_refusal(const Case *test, bool refused) {
  if (!refused) return fail(test->error, HANSA_RUN_ERROR, "it was not refused");
  bool explained = test->error->status != HANSA_OK && test->error->message[0] != '\0';
  *test->error = (Error){0};
  return explained || fail(test->error, HANSA_RUN_ERROR, "it was refused with no message");
}

typedef struct {
  const char *name;
  bool (*check)(Case *test);
} Suite;

typedef struct {
  Types *types;
  Pool *pool;
  size_t passed, failed;
} Run;

static void report(Run *run, const char *name, size_t line, const Error *error) {
  char message[4096];
  error_render(error, message, sizeof message);
  printf("%s:%zu: %s\n", name, line, message);
  run->failed++;
}

static void run_case(Run *run, const Suite *suite, size_t line, String text) {
  Error error = {0};
  Arena arena = {0};
  Builder builder = {.arena = &arena, .types = run->types, .error = &error};
  Case test = {.builder = &builder, .error = &error, .pool = run->pool};
  if (json_parse(text.bytes, text.length, &test.json, &error) && suite->check(&test))
    run->passed++;
  else
    report(run, suite->name, line, &error);
  json_object_put(test.json);
  arena_destroy(&arena);
}

static void run_suite(Run *run, const Suite *suite, const char *folder) {
  Error error = {0};
  size_t length = 0, line = 0, passed = run->passed, failed = run->failed;
  char *path = file_join(folder, suite->name, &error);
  char *text = path != NULL ? file_read(path, MAX_JSON_BYTES, &length, &error) : NULL;
  if (text == NULL) report(run, suite->name, 0, &error);
  for (size_t at = 0, size; text != NULL && at < length; at += size + 1) {
    size = strcspn(text + at, "\n");
    line++;
    if (strspn(text + at, " \r") < size) run_case(run, suite, line, (String){text + at, size});
  }
  printf("%s: %zu of %zu\n", suite->name, run->passed - passed,
         run->passed - passed + run->failed - failed);
  memory_free(text);
  memory_free(path);
}

int main(int count, char **words) {
  static const Suite suites[] = {{"types.jsonl", check_type},
                                 {"assignability.jsonl", check_assignability},
                                 {"cardinalities.jsonl", check_cardinalities},
                                 {"intrinsics.jsonl", check_intrinsic},
                                 {"computations.jsonl", check_computation}};
  if (count != 2) {
    fputs("usage: hansa_conformance DIR\n", stderr);
    return 2;
  }
  Error error = {0};
  Run run = {.types = types_create(&error), .pool = pool_create(2, &error)};
  if (run.types == NULL || run.pool == NULL) abort();
  for (size_t i = 0; i < COUNT_OF(suites); i++) run_suite(&run, &suites[i], words[1]);
  pool_destroy(run.pool);
  types_destroy(run.types);
  printf("%zu passed, %zu failed\n", run.passed, run.failed);
  return run.failed == 0 && run.passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
