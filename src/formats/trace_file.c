#include "formats/trace_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

static const char opening[] = "{\"traceEvents\":[";

/* One call of fprintf is atomic among threads. Span names are ours, and need no escapes. */
static void write_event(FILE *file, const HansaSpan *span, char phase) {
  fprintf(file,
          ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64
          ",\"args\":{\"id\":%" PRIu64 ",\"parent\":%" PRIu64 ",\"failed\":%s}}",
          phase, span->scope, span->name, (int)getpid(), (int)gettid(),
          (int64_t)(1e6 * clock_seconds()), span->id, span->parent,
          span->failed ? "true" : "false");
}

static void open_span(void *file, const HansaSpan *span) { write_event(file, span, 'B'); }

static void close_span(void *file, const HansaSpan *span) { write_event(file, span, 'E'); }

/* Whether a regular file is there, and holds something other than a trace. */
static bool holds_other_file(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return false;
  char start[sizeof opening] = "";
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  bool is_trace = read(file, start, sizeof start - 1) > 0 && strcmp(start, opening) == 0;
  close(file);
  return !is_trace;
}

bool trace_file_open(const char *path, TraceFile *trace, Error *error) {
  trace->replaces_other_file = holds_other_file(path);
  if (!output_open(&trace->output, path, error)) return false;
  FILE *file = trace->output.file;
  fprintf(file,
          "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"hansa\"}}",
          opening, (int)getpid());
  trace->provider = (HansaTraceProvider){open_span, close_span, file};
  return trace->replaces_other_file || output_reveal(&trace->output, error);
}

bool trace_file_close(TraceFile *trace, bool job_succeeded, Error *error) {
  if (trace->output.file == NULL) return true;
  if (!job_succeeded && trace->replaces_other_file) return output_discard(&trace->output), true;
  fputs("\n]}\n", trace->output.file);
  return output_commit(&trace->output, error);
}
