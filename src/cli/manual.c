#include "cli/manual.h"

#include <string.h>

#include "cli/help.h"

/* So that roff leaves hyphens and quotes fit to be copied. */
static void print_escaped(const char *text) {
  static const char special[] = "\\-'`";
  static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga"};
  for (; *text != '\0'; text++) {
    const char *found = strchr(special, *text);
    if (found != NULL)
      fputs(escapes[found - special], stdout);
    else
      putchar(*text);
  }
}

static void print_between(const char *before, const char *text, const char *after) {
  if (text == NULL) return;
  fputs(before, stdout);
  print_escaped(text);
  fputs(after, stdout);
}

static void print_man_option(const HansaOption *option) {
  puts(".TP");
  if (!option->positional) print_between("\\fB\\-\\-", option->name, "\\fR ");
  print_between("\\fI", option->placeholder, "\\fR");
  print_between("\n\\&", option->help, "");
  print_between(" (default: ", option->default_value, ")");
  puts(option->repeatable ? " (repeatable)" : "");
}

void print_man_page(void) {
  printf(".TH HANSA 1 \"\" \"Hansa %s\"\n.nh\n.ad l\n.SH NAME\nhansa \\- %s\n", hansa_version(),
         help_purpose);
  puts(".SH SYNOPSIS\n.B hansa\n.I COMMAND\n[ARGUMENTS] [OPTIONS]\n.SH DESCRIPTION\n"
       "Results go to standard output, and progress and warnings to standard error.\n"
       "Every command takes these:");
  print_man_option(&help_json_option);
  print_man_option(
      &(HansaOption){.name = "help", .help = "describe the common flags, and name the rest"});
  print_man_option(&(HansaOption){.name = "help-all", .help = "describe every flag"});
  puts(".SH COMMANDS");
  const HansaCommand *command;
  for (size_t i = 0; (command = hansa_command_at(i)) != NULL; i++) {
    printf(".SS hansa %s\n", command->name);
    print_between("", command->summary, ". For example:\n");
    print_between(".IP\n", command->example, "\n");
    for (const char *const *name = command->common; *name != NULL; name++)
      print_between(name == command->common ? ".PP\nCommon flags: \\-\\-" : "\\-\\-", *name,
                    name[1] != NULL ? ", " : ".\n");
    const HansaOption *option;
    for (size_t j = 0; (option = hansa_command_option(command->name, j)) != NULL; j++)
      print_man_option(option);
  }
  puts(".SH EXIT STATUS\n0 for success, 1 for a failed job or bad input, and 2 for bad usage.\n"
       ".SH ENVIRONMENT\n.TP\n.B HANSA_INSTRUCTIONS\n"
       "The most that kernels may use: portable, avx2 or avx512.");
}

static bool has_choices(const HansaOption *option) {
  return option->placeholder != NULL && strchr(option->placeholder, '|') != NULL;
}

/* Each arm matches "command:previous word:current word". With no match, the shell offers files. */
static void print_arms(const char *command) {
  const HansaOption *option;
  printf("  %s:*:-*) words='--help|--help-all|--json", command);
  for (size_t i = 0; (option = hansa_command_option(command, i)) != NULL; i++)
    if (!option->positional) printf("|--%s", option->name);
  puts("' ;;");
  for (size_t i = 0; (option = hansa_command_option(command, i)) != NULL; i++)
    if (has_choices(option))
      printf("  %s:%s%s:*) words='%s' ;;\n", command, option->positional ? "" : "--",
             option->positional ? command : option->name, option->placeholder);
}

void print_bash_completion(void) {
  fputs("_hansa() {\n  local words='' command=${COMP_WORDS[1]}\n"
        "  [ \"$COMP_CWORD\" -gt 1 ] || command=help\n"
        "  case $command:$3:$2 in\n  help:*) words='help",
        stdout);
  const HansaCommand *command;
  for (size_t i = 0; (command = hansa_command_at(i)) != NULL; i++) printf("|%s", command->name);
  puts("' ;;");
  for (size_t i = 0; (command = hansa_command_at(i)) != NULL; i++) print_arms(command->name);
  puts("  esac\n  mapfile -t COMPREPLY < <(compgen -W \"${words//|/ }\" -- \"$2\")\n}\n"
       "complete -o default -F _hansa hansa");
}
