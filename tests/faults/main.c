/* Usage: hansa_faults DEPTH COMMAND NAME=VALUE...
 *
 * Fails each of a job's allocations in turn, once and then from there on. Unless DEPTH is 0, only
 * the first is failed of those that share that many callers. Each run must report the lack of
 * memory or give its usual results, and leave no block and no file open. It first removes the
 * folder "out". In place of a command, "iterable PROGRAM" calls a program.
 */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allocator.h"
#include "iterable.h"

typedef struct {
  HansaStatus status;
  HansaError error;
  uint64_t checksum; /* of the results */
} Outcome;

static bool listen(void *context, const HansaEvent *event) {
  uint64_t *checksum = &((Outcome *)context)->checksum;
  if (event->kind != HANSA_EVENT_RESULT && event->kind != HANSA_EVENT_ROUND) return true;
  for (const char *at = event->text; *at != '\0'; at++) *checksum = 31 * *checksum + (uint8_t)*at;
  return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static Outcome run(char **words) {
  nftw("out", remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  Outcome outcome = {0};
  if (strcmp(*words, "iterable") == 0) {
    char *json = NULL;
    outcome.status = call_on_iterable(words[1], &json, &outcome.error);
    if (json != NULL) listen(&outcome, &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = json});
    hansa_free(json);
    return outcome;
  }
  HansaJob *job;
  outcome.status = hansa_job_create(*words, &job, &outcome.error);
  while (outcome.status == HANSA_OK && *++words != NULL) {
    char name[100];
    int length = (int)strcspn(*words, "=");
    snprintf(name, sizeof name, "%.*s", length, *words);
    outcome.status = hansa_job_set(job, name, *words + length + 1, &outcome.error);
  }
  if (outcome.status == HANSA_OK)
    outcome.status = hansa_job_run(job, listen, &outcome, &outcome.error);
  hansa_job_destroy(job);
  return outcome;
}

static int open_file_count(void) {
  enum { MOST = 32 };
  int count = 0;
  for (int file = 0; file < MOST; file++) count += fstat(file, &(struct stat){0}) == 0;
  return count;
}

static const char *fault_in(const Outcome *outcome, const Outcome *usual, int file_count) {
  if (fault_plan.live_blocks != 0) return "a block is not freed";
  if (open_file_count() != file_count) return "a file is left open";
  if (outcome->status == HANSA_OK)
    return outcome->checksum == usual->checksum ? NULL : "the results differ";
  return outcome->status == HANSA_NO_MEMORY ? NULL : "another error is reported";
}

int main(int count, char **words) {
  if (count < 3) return EXIT_FAILURE;
  setlinebuf(stdout);
  fault_plan.depth = (int)strtol(words[1], NULL, 10);
  Outcome usual = run(words + 2);
  size_t total = fault_plan.calls % MAX_CALLS, refused = 0;
  if (usual.status != HANSA_OK) return puts(usual.error.message), EXIT_FAILURE;
  int file_count = open_file_count(), faults = 0;
  for (int persistent = 0; persistent < 2; persistent++)
    for (size_t at = 1; at <= total; at++) {
      if (!worth_failing[at]) continue;
      fault_plan = (FaultPlan){.fail_at = at, .persistent = persistent};
      Outcome outcome = run(words + 2);
      const char *fault = fault_in(&outcome, &usual, file_count);
      if (fault != NULL)
        printf("at %zu%s, %s: %s\n", at, persistent ? " on" : "", fault, outcome.error.message);
      faults += fault != NULL;
      refused += outcome.status == HANSA_NO_MEMORY;
      file_count = open_file_count();
    }
  printf("%zu allocations, %zu runs refused, %d faults\n", total, refused, faults);
  return faults > 0 || refused == 0;
}
