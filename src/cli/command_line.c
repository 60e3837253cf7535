/* The command line: turns arguments into a job, and its outcome into an exit status. */
#include "cli/command_line.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "cli/help.h"
#include "cli/manual.h"

enum { EXIT_USAGE = 2, MAX_OPTIONS = 256 };

typedef struct {
  const char *command;
  HansaJob *job;
  char **words;                   /* those not yet read; ends with NULL */
  const char *given[MAX_OPTIONS]; /* the value of each option so far, or NULL */
  size_t next_positional;
  Console console;
  HansaError error;
} Invocation;

static HansaStatus refuse(Invocation *call, const char *word, const char *objection) {
  snprintf(call->error.message, sizeof call->error.message,
           "error: '%s' %s\n  hint: see `hansa %s --help`", word, objection, call->command);
  return HANSA_USAGE_ERROR;
}

/* A job would let the second value replace the first. */
static HansaStatus set_once(Invocation *call, const char *name, const char *value) {
  size_t index;
  const HansaOption *option = help_find_option(call->command, name, &index);
  if (option == NULL || option->repeatable)
    return hansa_job_set(call->job, name, value, &call->error);
  assert(index < MAX_OPTIONS);
  const char *earlier = call->given[index];
  call->given[index] = value;
  if (earlier == NULL || strcmp(earlier, value) == 0)
    return hansa_job_set(call->job, name, value, &call->error);
  snprintf(call->error.message, sizeof call->error.message,
           "error: --%s is given twice, as '%s' and as '%s', and takes one value\n"
           "  hint: leave one of them out",
           name, earlier, value);
  return HANSA_USAGE_ERROR;
}

static HansaStatus take_positional(Invocation *call, const char *word) {
  const HansaOption *option;
  while ((option = hansa_command_option(call->command, call->next_positional)) != NULL &&
         !option->positional)
    call->next_positional++;
  if (option == NULL) return refuse(call, word, "is one argument too many");
  if (!option->repeatable) call->next_positional++;
  return set_once(call, option->name, word);
}

static bool takes_value(const char *command, const char *name) {
  const HansaOption *option = help_find_option(command, name, &(size_t){0});
  return option != NULL && option->kind != HANSA_OPTION_FLAG;
}

/* --name, --name VALUE or --name=VALUE */
static HansaStatus take_option(Invocation *call, char *word) {
  char *equals = strchr(word, '=');
  const char *value = equals != NULL ? equals + 1 : "true";
  if (equals != NULL) *equals = '\0';
  const char *name = strcmp(word, "-o") == 0 ? "output" : word + (word[1] == '-' ? 2 : 1);
  if (equals == NULL && takes_value(call->command, name)) {
    value = *call->words;
    if (value == NULL || strncmp(value, "--", 2) == 0) return refuse(call, word, "needs a value");
    call->words++;
  }
  return set_once(call, name, value);
}

static HansaStatus read_arguments(Invocation *call) {
  HansaStatus status = HANSA_OK;
  bool options_ended = false;
  while (status == HANSA_OK && *call->words != NULL) {
    char *word = *call->words++;
    if (options_ended || word[0] != '-' || word[1] == '\0')
      status = take_positional(call, word);
    else if (strcmp(word, "--") == 0)
      options_ended = true;
    else if (strcmp(word, "--json") == 0)
      call->console.json = true;
    else
      status = take_option(call, word);
  }
  return status;
}

static bool has_flag(char **words, const char *flag) {
  for (; *words != NULL && strcmp(*words, "--") != 0; words++)
    if (strcmp(*words, flag) == 0) return true;
  return false;
}

static bool asks_for_help(char **words) {
  return has_flag(words, "--help") || has_flag(words, "-h") || has_flag(words, "--help-all");
}

static HansaStatus invoke(Invocation *call, bool help, void (*equip)(HansaJob *job)) {
  HansaStatus status = hansa_job_create(call->command, &call->job, &call->error);
  if (status == HANSA_OK && help) {
    help_command(call->command, has_flag(call->words, "--help-all"));
  } else if (status == HANSA_OK && (status = read_arguments(call)) == HANSA_OK) {
    if (!call->console.json) hansa_job_omit_json(call->job);
    if (equip != NULL) equip(call->job);
    status = hansa_job_run(call->job, console_listen, &call->console, &call->error);
    console_end_line(&call->console);
  }
  hansa_job_destroy(call->job);
  return status;
}

int command_line_run(int count, char **words, void (*equip)(HansaJob *job)) {
  if (count < 2) {
    help_overview(stderr);
    return EXIT_USAGE;
  }
  if (strcmp(words[1], "--version") == 0) return printf("hansa %s\n", hansa_version()) < 0;
  if (strcmp(words[1], "--man-page") == 0) return print_man_page(), fflush(stdout) != 0;
  if (strcmp(words[1], "--bash-completion") == 0)
    return print_bash_completion(), fflush(stdout) != 0;
  bool help = strcmp(words[1], "help") == 0 || asks_for_help((char *[]){words[1], NULL});
  if (help && count == 2) {
    help_overview(stdout);
    return EXIT_SUCCESS;
  }

  /* Past a limit on file sizes, a write should fail with a message, as it does on a full disk. */
  signal(SIGXFSZ, SIG_IGN);
  Invocation call = {.command = words[help ? 2 : 1], .words = words + 2};
  HansaStatus status = invoke(&call, help || asks_for_help(call.words), equip);
  if (call.console.write_error != 0) {
    fprintf(stderr, "error: cannot write the results: %s\n", strerror(call.console.write_error));
    return EXIT_FAILURE;
  }
  if (status == HANSA_OK) return EXIT_SUCCESS;
  fprintf(stderr, "%s\n", call.error.message);
  /* Ending by the signal tells a calling script to stop too. */
  if (status == HANSA_CANCELLED && console_interruption() != 0) raise(console_interruption());
  return status == HANSA_USAGE_ERROR ? EXIT_USAGE : EXIT_FAILURE;
}
