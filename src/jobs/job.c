#include "jobs/job.h"

#include <stdio.h>

#include "base/file.h"
#include "base/mapping.h"
#include "base/memory.h"

void job_emit(Job *job, const HansaEvent *event) {
  if (job->listener == NULL) return;
  locale_t ours = uselocale(job->listener_locale);
  pthread_mutex_lock(&job->speaking);
  if (!job->listener(job->context, event)) job->cancelled = true;
  pthread_mutex_unlock(&job->speaking);
  uselocale(ours);
}

bool job_result(Job *job, Text *text, json_object *object, Error *error) {
  char *words = text_finish(text, error);
  HansaEvent event = {.kind = HANSA_EVENT_RESULT, .text = words};
  bool ok = words != NULL && mappings_check(NULL, NULL, error) &&
            (object == NULL || (event.json = json_text(object, false, error)) != NULL);
  if (ok) job_emit(job, &event);
  memory_free(words);
  return ok;
}

bool job_result_row(Job *job, Text *lines, json_object *object, Error *error) {
  enum { EVENT_BYTES = 32 * 1024 };
  if (object == NULL && lines->count < EVENT_BYTES) return true;
  return job_result(job, lines, object, error);
}

void job_say(Job *job, HansaEventKind kind, const char *format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  text_hide_controls(text);
  job_emit(job, &(HansaEvent){.kind = kind, .text = text});
}

void job_warn(void *job, const char *message) { job_say(job, HANSA_EVENT_WARNING, "%s", message); }

static void emit_print(void *job, const char *line) {
  job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_PRINT, .text = line});
}

Printer job_printer(Job *job) { return (Printer){.show = emit_print, .state = job}; }

bool job_output(Job *job, const char *path, Text *text, Error *error) {
  if (path == NULL) return job_result(job, text, NULL, error);
  if (!file_replace_text(path, text, error)) return false;
  job_say(job, HANSA_EVENT_NOTE, "Wrote '%s'.", path);
  return true;
}

void job_equip_data(Job *job, DataOptions *data) {
  data->attachments = job->attachments;
  data->thread_count = job->thread_count;
  data->warn = job_warn;
  data->warn_context = job;
}
