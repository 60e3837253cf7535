#include "cli/console.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t interruption;

static void note_interruption(int number) { interruption = number; }

int console_interruption(void) { return interruption; }

/* The handler serves once, so a second Ctrl-C ends the process without waiting for the round. */
static void catch_interruption(int number) {
  struct sigaction action = {.sa_handler = note_interruption,
                             .sa_flags = SA_RESETHAND | SA_RESTART};
  struct sigaction before;
  if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
    sigaction(number, &action, NULL);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void console_end_line(Console *console) {
  if (console->line_open) fputs("\r\033[K", stderr);
  console->line_open = false;
}

static void write_result(Console *console, const char *text) {
  size_t length = strlen(text);
  if (isatty(STDOUT_FILENO)) console_end_line(console);
  fputs(text, stdout);
  if (length == 0 || text[length - 1] != '\n') putchar('\n');
  if (fflush(stdout) != 0 || ferror(stdout)) console->write_error = errno;
}

static void describe_time_left(const Console *console, const HansaEvent *event, char *buffer,
                               size_t capacity) {
  if (event->round == console->first_round || event->round >= event->round_count) return;
  double each = (now() - console->first_round_at) / (double)(event->round - console->first_round);
  long left = (long)(each * (double)(event->round_count - event->round) + 0.5);
  if (left >= 3600)
    snprintf(buffer, capacity, ", %ld h %ld min left", left / 3600, left / 60 % 60);
  else
    snprintf(buffer, capacity, ", %ld:%02ld left", left / 60, left % 60);
}

/* A terminal has one line redrawn. A log gets a line every few seconds, unless it has the JSON. */
static void show_progress(Console *console, const HansaEvent *event) {
  bool live = isatty(STDERR_FILENO);
  if (console->first_round == 0) {
    console->first_round = event->round;
    console->first_round_at = now();
    catch_interruption(SIGINT);
    catch_interruption(SIGTERM);
  }
  if (console->json && (!live || isatty(STDOUT_FILENO))) return;
  if (event->round != console->first_round && now() - console->shown_at < (live ? 0.1 : 2)) return;
  console->shown_at = now();
  char left[64] = "", line[512];
  describe_time_left(console, event, left, sizeof left);
  snprintf(line, sizeof line, "round %zu/%zu: %s%s", event->round, event->round_count, event->text,
           left);
  struct winsize window = {0};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  if (live)
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 1 ? window.ws_col - 1 : 79, line);
  else
    fprintf(stderr, "%s\n", line);
  console->line_open = live;
}

bool console_listen(void *context, const HansaEvent *event) {
  Console *console = context;
  if (event->kind == HANSA_EVENT_NOTE || event->kind == HANSA_EVENT_WARNING ||
      event->kind == HANSA_EVENT_PRINT) {
    console_end_line(console);
    fprintf(stderr, "%s%s\n", event->kind == HANSA_EVENT_WARNING ? "warning: " : "", event->text);
  } else if (event->kind == HANSA_EVENT_ROUND) {
    show_progress(console, event);
  } else if (event->kind == HANSA_EVENT_RESULT && !console->json && event->text != NULL &&
             (*event->text != '\0' || event->json == NULL)) {
    write_result(console, event->text);
  }
  if (console->json && event->json != NULL && event->kind != HANSA_EVENT_TABLE)
    write_result(console, event->json);
  return interruption == 0 && console->write_error == 0;
}
