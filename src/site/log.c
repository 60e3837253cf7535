#include "site/log.h"

#include <stdio.h>
#include <time.h>

void site_log(Job *serve, const char *format, ...) {
  char line[8192];
  struct tm now;
  size_t used = strftime(line, sizeof line, "%FT%TZ ", gmtime_r(&(time_t){time(NULL)}, &now));
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + used, sizeof line - used, format, arguments);
  va_end(arguments);
  /* A caller's text must not drive the terminal, or pass for a line of the log. */
  for (char *at = line; *at != '\0'; at++)
    if ((unsigned char)*at < ' ' && !(at[0] == '\n' && at[1] == ' ')) *at = ' ';
  text_hide_controls(line);
  job_emit(serve, &(HansaEvent){.kind = HANSA_EVENT_NOTE, .text = line});
}

void site_log_job(Job *serve, const SiteJob *job, bool has_own_code) {
  Text text = {0};
  for (size_t i = 0; i < job->asked_flags.given.count; i++) {
    const Flag *flag = &job->asked_flags.given.items[i];
    for (size_t j = 0; j < flag->values.count; j++)
      text_add(&text, " --%s '%s'", flag->option->info.name, flag->values.items[j]);
  }
  if (has_own_code) text_add(&text, ", with code of the caller's own");
  site_log(serve, "job %s: %s%s", job->digest.text,
           job->only_scores                                            ? "eval"
           : job->use == USE_ANALYSIS || job->asked.query.name != NULL ? "analyze"
           : job->use == USE_FIT                                       ? "fit"
                                                                       : "train",
           text.items != NULL ? text.items : "");
  memory_free(text.items);
}
