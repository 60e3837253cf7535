#include "formats/trace_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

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

bool trace_file_open(const char *path, HansaTraceProvider *provider, Error *error) {
  FILE *file = fopen(path, "we");
  if (file == NULL) return fail_file("write", path, error);
  fprintf(file,
          "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{"
          "\"name\":\"hansa\"}}",
          (int)getpid());
  *provider = (HansaTraceProvider){open_span, close_span, file};
  return true;
}

bool trace_file_close(HansaTraceProvider *provider, Error *error) {
  FILE *file = provider->state;
  *provider = (HansaTraceProvider){0};
  if (file == NULL) return true;
  bool written = fputs("\n]}\n", file) >= 0 && !ferror(file);
  return (fclose(file) == 0 && written) || fail_file("write", "the trace", error);
}
