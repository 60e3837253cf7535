#include "base/activity.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"

Activity *activity(void) {
  static _Thread_local Activity current;
  return &current;
}

void activity_warn(const char *format, ...) {
  const Activity *current = activity();
  if (current->warn == NULL) return;
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  current->warn(current->warn_state, text);
}

bool activity_sleep(double seconds, Error *error) {
  for (double end = clock_seconds() + seconds; check_cancelled(activity()->cancelled, error);) {
    double left = end - clock_seconds();
    if (left <= 0) return true;
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(left, 0.01))}, NULL);
  }
  return false;
}

HansaSpan trace_open(const char *scope, const char *name) {
  static _Atomic uint64_t opened;
  Activity *current = activity();
  HansaSpan span = {.scope = scope, .name = name, .parent = current->span};
  if (current->provider_count == 0) return span;
  current->span = span.id = ++opened;
  for (size_t i = 0; i < current->provider_count; i++)
    if (current->providers[i].open != NULL)
      current->providers[i].open(current->providers[i].state, &span);
  return span;
}

bool trace_close(HansaSpan *span, bool ok) {
  Activity *current = activity();
  span->failed = !ok;
  current->span = span->parent;
  for (size_t i = current->provider_count; i-- > 0;)
    if (current->providers[i].close != NULL)
      current->providers[i].close(current->providers[i].state, span);
  return ok;
}
