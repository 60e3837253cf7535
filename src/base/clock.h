#ifndef HANSA_BASE_CLOCK_H
#define HANSA_BASE_CLOCK_H

#include <time.h>

/* Seconds on a clock that never goes back. */
static inline double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
  char text[32];
} Timestamp;

/* In UTC, as in 2024-01-31T09:30:00Z. */
static inline Timestamp clock_stamp(time_t when) {
  Timestamp stamp = {""};
  struct tm parts;
  if (gmtime_r(&when, &parts) != NULL) strftime(stamp.text, sizeof stamp.text, "%FT%TZ", &parts);
  return stamp;
}

/* For pthread_cond_timedwait. A wait is at most a year. */
static inline struct timespec clock_deadline(double seconds) {
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  long long nanoseconds = end.tv_nsec + (long long)(1e9 * (seconds > 3e7 ? 3e7
                                                           : seconds > 0 ? seconds
                                                                         : 0));
  return (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

#endif
