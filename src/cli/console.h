/* A job's events on the terminal: results on standard output, and the rest on standard error. */
#ifndef HANSA_CLI_CONSOLE_H
#define HANSA_CLI_CONSOLE_H

#include "hansa.h"

/* Set `json`, and zero the rest. */
typedef struct {
  bool json;
  int write_error;    /* errno, once standard output has failed */
  bool line_open;     /* a progress line waits to be overwritten */
  size_t first_round; /* 0 until there has been one */
  double first_round_at, shown_at;
} Console;

/* A HansaListener. From the first round on, an interrupt asks the job to stop. */
bool console_listen(void *context, const HansaEvent *event);
void console_end_line(Console *console);
/* The signal that asked the job to stop, or 0. */
int console_interruption(void);

#endif
