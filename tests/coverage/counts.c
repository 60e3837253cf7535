/* Lets the tests end a server without losing its counts of lines: SIGUSR2 writes them first. The
 * program and each library have counts of their own, so each passes the signal on to the last. */
#include <signal.h>
#include <stddef.h>

void write_counts(void) __asm__("__gcov_dump");

static struct sigaction earlier_action;

static void write_and_pass_on(int number) {
  write_counts();
  sigaction(number, &earlier_action, NULL);
  raise(number);
}

__attribute__((constructor)) static void catch_signal(void) {
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = write_and_pass_on}, &earlier_action);
}
