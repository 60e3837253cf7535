#include "data/options.h"

#include <stdio.h>

void data_warn(const DataOptions *options, const char *format, ...) {
  if (options->warn == NULL || options->privacy.has_noise) return;
  char message[WARNING_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  /* A cell that is quoted must not steer the user's terminal. */
  for (char *at = message; *at != '\0'; at++)
    if ((unsigned char)*at < ' ') *at = '?';
  options->warn(options->warn_context, message);
}
