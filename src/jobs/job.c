#include "jobs/job.h"

#include <stdio.h>

#include "base/file.h"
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
  bool ok =
      words != NULL && (object == NULL || (event.json = json_text(object, false, error)) != NULL);
  if (ok) job_emit(job, &event);
  memory_free(words);
  return ok;
}

void job_say(Job *job, HansaEventKind kind, const char *format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  job_emit(job, &(HansaEvent){.kind = kind, .text = text});
}

void job_warn(void *job, const char *message) {
  job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_WARNING, .text = message});
}

bool job_output(Job *job, Text *text, Error *error) {
  const char *path = option_text(job->options, OPTION_OUTPUT);
  if (path == NULL) return job_result(job, text, NULL, error);
  if (!file_replace_text(path, text, error)) return false;
  job_say(job, HANSA_EVENT_NOTE, "Wrote '%s'.", path);
  return true;
}

bool job_check_output(const Job *job, Names inputs, Error *error) {
  const char *path = option_text(job->options, OPTION_OUTPUT);
  for (size_t i = 0; path != NULL && i < inputs.count; i++) {
    if (!file_is_same(inputs.items[i], path)) continue;
    error_set(error, HANSA_USAGE_ERROR, "the output '%s' would replace an input", path);
    return fail_hint(error, "give -o another name");
  }
  return true;
}

DataOptions job_data_options(Job *job, const Options *options) {
  return (DataOptions){
      .paths = option_list(options, OPTION_DATA),
      .client_columns = option_list(options, OPTION_CLIENT_COLUMN),
      .label = option_text(options, OPTION_LABEL),
      .positive = option_text(options, OPTION_POSITIVE),
      .features = option_list(options, OPTION_FEATURES),
      .drop = option_list(options, OPTION_DROP),
      .categorical = option_list(options, OPTION_CATEGORICAL),
      .where = option_list(options, OPTION_WHERE),
      .missing = option_text(options, OPTION_MISSING),
      .task = option_text(options, OPTION_TASK),
      .test_paths = option_list(options, OPTION_TEST),
      .has_test_fraction = option_given(options, OPTION_TEST_FRACTION),
      .test_fraction = option_number(options, OPTION_TEST_FRACTION),
      .test_every = (uint32_t)option_integer(options, OPTION_TEST_EVERY),
      .no_header = option_flag(options, OPTION_NO_HEADER),
      .encoding = option_text(options, OPTION_ENCODING),
      .delimiter = option_text(options, OPTION_DELIMITER),
      .decimal = option_text(options, OPTION_DECIMAL),
      .has_skip_lines = option_given(options, OPTION_SKIP_LINES),
      .skip_lines = (uint32_t)option_integer(options, OPTION_SKIP_LINES),
      .missing_markers = option_list(options, OPTION_MISSING_MARKER),
      .not_missing = option_list(options, OPTION_NOT_MISSING),
      .maps = option_list(options, OPTION_MAP),
      .text = option_text(options, OPTION_TEXT),
      .sequence_length = (uint32_t)option_integer(options, OPTION_SEQUENCE_LENGTH),
      .split = option_text(options, OPTION_SPLIT),
      .partition = option_text(options, OPTION_PARTITION),
      .schema = option_text(options, OPTION_SCHEMA),
      .seed = option_integer(options, OPTION_SEED),
      .attachments = options->attachments,
      .warn = job_warn,
      .warn_context = job,
  };
}
