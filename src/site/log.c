#include "site/log.h"

#include <stdio.h>

#include "base/clock.h"

void site_log(Job *serve, const char *format, ...) {
  char line[8192];
  size_t used = (size_t)snprintf(line, sizeof line, "%s ", clock_stamp(time(NULL)).text);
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
