#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "fuzz.h"

HansaError fuzz_error;

Input next_part(Input *input) {
  const char *end = memmem(input->bytes, input->length, PART_BREAK, strlen(PART_BREAK));
  Input part = {input->bytes, end != NULL ? (size_t)(end - input->bytes) : input->length};
  size_t used = part.length + (end != NULL ? strlen(PART_BREAK) : 0);
  *input = (Input){input->bytes + used, input->length - used};
  return part;
}

size_t next_choice(Input *input, size_t count) {
  if (input->length == 0) return 0;
  input->length--;
  return (unsigned char)*input->bytes++ % count;
}

void expect(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "expected that %s\n%s\n", what, fuzz_error.message);
  abort();
}

bool succeeded(HansaStatus status) {
  const char *cause = strstr(fuzz_error.message, ": ");
  expect(status == HANSA_OK || (cause != NULL && cause[2] != '\0'), "a failure names its cause");
  return status == HANSA_OK;
}

void write_file(const char *path, Input contents) {
  char folder[100];
  for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    mkdir(folder, S_IRWXU);
  }
  remove(path);
  if (contents.length == 0) return;
  FILE *file = fopen(path, "wb");
  expect(file != NULL && fwrite(contents.bytes, contents.length, 1, file) == 1 && fclose(file) == 0,
         "the input is written");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

void remove_folder(const char *path) { nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

static HansaJob *volatile running;

static void interrupt(int number) {
  (void)number;
  if (running != NULL) hansa_job_interrupt(running); /* NOLINT(bugprone-signal-handler) */
}

static bool listen(void *context, const HansaEvent *event) {
  (void)context;
  return event->round < 5;
}

static HansaStatus run_for_a_second(HansaJob *job) {
  sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
  running = job;
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = 1}, NULL);
  HansaStatus status = hansa_job_run(job, listen, NULL, &fuzz_error);
  running = NULL;
  return status;
}

bool run_job(const char *format, ...) {
  char line[500], *rest = line;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  HansaJob *job;
  expect(hansa_job_create(strsep(&rest, " "), &job, &fuzz_error) == HANSA_OK, "there is a job");
  for (char *value; (value = strsep(&rest, " ")) != NULL;) {
    const char *name = strsep(&value, "=");
    expect(hansa_job_set(job, name, value, &fuzz_error) == HANSA_OK, "an option is set");
  }
  hansa_job_set(job, "threads", "1", NULL);
  bool ok = succeeded(run_for_a_second(job));
  hansa_job_destroy(job);
  return ok;
}
