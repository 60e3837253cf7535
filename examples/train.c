/* Trains on synthetic data, and prints each test accuracy. */
#include <hansa.h>
#include <stdio.h>
#include <string.h>

static bool listen(void *context, const HansaEvent *event) {
  for (size_t i = 0; event->kind == HANSA_EVENT_ROUND && i < event->metric_count; i++)
    if (strcmp(event->metrics[i].name, "test_accuracy") == 0)
      fprintf(context, "%zu %.3f\n", event->round, event->metrics[i].value);
  return true;
}

int main(void) {
  HansaError error;
  HansaJob *job;
  bool failed =
      hansa_job_create("train", &job, &error) || hansa_job_set(job, "data", "synthetic", &error) ||
      hansa_job_set(job, "rounds", "30", &error) || hansa_job_run(job, listen, stdout, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  hansa_job_destroy(job);
  return failed;
}
