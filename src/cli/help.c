#include "cli/help.h"

#include <string.h>

enum { HELP_COLUMN = 28, PAGE_WIDTH = 100 };

const char help_purpose[] = "learning and analytics on data that stays with its owners";
const HansaOption help_json_option = {.name = "json",
                                      .help = "write results as JSON, one object a line"};

void help_overview(FILE *out) {
  fprintf(out, "Hansa %s: %s.\n\n", hansa_version(), help_purpose);
  fputs("Usage: hansa COMMAND [ARGUMENTS] [OPTIONS]\n\nCommands:\n", out);
  const HansaCommand *command;
  for (size_t i = 0; (command = hansa_command_at(i)) != NULL; i++)
    fprintf(out, "  %-9s %s\n", command->name, command->summary);
  fputs("\n--version, --man-page and --bash-completion print those.\n"
        "`hansa COMMAND --help` lists a command's options. To see it work:\n"
        "  hansa train synthetic\n",
        out);
}

/* Goes on from `column`, breaking lines between words. Gives the column that it ends in. */
static int print_wrapped(const char *text, int column) {
  while (*text != '\0') {
    int length = (int)strcspn(text, " ");
    if (column + 1 + length > PAGE_WIDTH) column = printf("\n%*s", HELP_COLUMN - 1, "") - 1;
    column += printf(" %.*s", length, text);
    text += length + (text[length] == ' ');
  }
  return column;
}

static void print_option(const HansaOption *option) {
  int column = option->positional                    ? printf(" ")
               : strcmp(option->name, "output") == 0 ? printf("  -o, --output")
                                                     : printf("  --%s", option->name);
  if (option->placeholder != NULL) column += printf(" %s", option->placeholder);
  if (column >= HELP_COLUMN - 1) column = printf("\n") - 1;
  printf("%*s", HELP_COLUMN - 1 - column, "");
  column = print_wrapped(option->help, HELP_COLUMN - 1);
  char remark[128] = "";
  if (option->default_value != NULL)
    snprintf(remark, sizeof remark, "(default: %s)", option->default_value);
  else if (option->repeatable && !option->positional)
    snprintf(remark, sizeof remark, "(repeatable)");
  print_wrapped(remark, column);
  putchar('\n');
}

static void print_usage(const char *name) {
  printf("Usage: hansa %s", name);
  const HansaOption *option;
  for (size_t i = 0; (option = hansa_command_option(name, i)) != NULL; i++)
    if (option->positional)
      printf(option->required ? " %s%s" : " [%s%s]", option->placeholder,
             option->repeatable ? "..." : "");
  puts(" [OPTIONS]");
}

void help_command(const char *name) {
  const HansaCommand *command = hansa_command_at(0);
  for (size_t i = 1; strcmp(command->name, name) != 0; i++) command = hansa_command_at(i);
  printf("%s.\n\n", command->summary);
  print_usage(name);
  const char *section = "";
  const HansaOption *option;
  for (size_t i = 0; (option = hansa_command_option(name, i)) != NULL; i++) {
    if (strcmp(option->section, section) != 0) printf("\n%s:\n", section = option->section);
    print_option(option);
  }
  puts("\nEvery command:");
  print_option(&help_json_option);
  printf("\nExample:\n  %s\n", command->example);
}
