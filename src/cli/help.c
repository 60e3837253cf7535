#include "cli/help.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>
#include <sys/ioctl.h>

enum { SUMMARY_COLUMN = 12, SECTION_COLUMN = 14, HELP_COLUMN = 28 };
enum { LEAST_WIDTH = 60, MOST_WIDTH = 100, FEW_OPTIONS = 12 };

const char help_purpose[] = "learning and analytics on data that stays with its owners";
const HansaOption help_json_option = {.name = "json",
                                      .help = "write results as JSON, one object a line"};

/* Lines that are broken between words. */
typedef struct {
  FILE *out;
  int width, column;
  int indent; /* of the lines that go on from this one */
} Page;

static Page page_on(FILE *out) {
  struct winsize window = {0};
  ioctl(fileno(out), TIOCGWINSZ, &window);
  bool fits = window.ws_col >= LEAST_WIDTH && window.ws_col < MOST_WIDTH;
  return (Page){.out = out, .width = fits ? window.ws_col : MOST_WIDTH};
}

static void end_line(Page *page) {
  fputc('\n', page->out);
  page->column = 0;
}

/* The words that follow stand in this column, on this line if there is room. */
static void indent_to(Page *page, int column) {
  if (page->column >= column) end_line(page);
  page->column += fprintf(page->out, "%*s", column - 1 - page->column, "");
  page->indent = column;
}

static void print_word(Page *page, const char *prefix, const char *word, size_t length,
                       const char *suffix) {
  if (page->column + 1 + (int)(strlen(prefix) + length + strlen(suffix)) > page->width) {
    end_line(page);
    indent_to(page, page->indent);
  }
  page->column += fprintf(page->out, " %s%.*s%s", prefix, (int)length, word, suffix);
}

/* The words of the text are parted by `mark`. Each is followed by `joint`, but the last by `end`.
 */
static void print_parted(Page *page, const char *text, const char *mark, const char *joint,
                         const char *end) {
  while (*text != '\0') {
    size_t length = strcspn(text, mark);
    bool is_last = text[length] == '\0';
    print_word(page, "", text, length, is_last ? end : joint);
    text += length + !is_last;
  }
}

static void print_words(Page *page, const char *text) { print_parted(page, text, " ", "", ""); }

static bool has_long_choices(const HansaOption *option) {
  return option->positional && strlen(option->placeholder) > HELP_COLUMN;
}

/* A long list of choices would hide the rest of the usage, so the argument's name stands for it. */
static void print_argument_name(Page *page, const HansaOption *option) {
  for (const char *at = has_long_choices(option) ? option->name : option->placeholder; *at != '\0';
       at++, page->column++)
    fputc(has_long_choices(option) ? toupper((unsigned char)*at) : *at, page->out);
}

static void print_option(Page *page, const HansaOption *option) {
  page->column = fprintf(page->out, strcmp(option->name, "output") == 0 ? "  -o, " : "  ");
  if (option->positional)
    print_argument_name(page, option);
  else if (option->placeholder == NULL)
    page->column += fprintf(page->out, "--%s", option->name);
  else
    page->column += fprintf(page->out, "--%s %s", option->name, option->placeholder);
  indent_to(page, HELP_COLUMN);
  if (has_long_choices(option)) print_parted(page, option->placeholder, "|", ",", ":");
  print_words(page, option->help);
  if (option->default_value != NULL)
    print_word(page, "(default: ", option->default_value, strlen(option->default_value), ")");
  else if (option->repeatable && !option->positional)
    print_words(page, "(repeatable)");
  end_line(page);
}

const HansaOption *help_find_option(const char *command, const char *name, size_t *index) {
  const HansaOption *option;
  for (*index = 0; (option = hansa_command_option(command, *index)) != NULL; ++*index)
    if (strcmp(option->name, name) == 0) break;
  return option;
}

static void print_common(Page *page, const char *command, const char *const *names) {
  fputs("\nCommon flags:\n", page->out);
  for (; *names != NULL; names++) {
    const HansaOption *option = help_find_option(command, *names, &(size_t){0});
    assert(option != NULL);
    print_option(page, option);
  }
  print_option(page, &help_json_option);
}

void help_overview(FILE *out) {
  Page page = page_on(out);
  const HansaCommand *command = hansa_command_at(0);
  fprintf(out, "Hansa %s: %s.\n\n", hansa_version(), help_purpose);
  fprintf(out,
          "Usage: hansa COMMAND [ARGUMENTS] [OPTIONS]\n\n"
          "Examples:\n  hansa train synthetic\n  %s\n",
          command->example);
  print_common(&page, command->name, (const char *const[]){"client-column", "hub", "out", NULL});
  fputs("\nCommands:\n", out);
  for (size_t i = 0; (command = hansa_command_at(i)) != NULL; i++) {
    page.column = fprintf(out, "  %s", command->name);
    indent_to(&page, SUMMARY_COLUMN);
    print_words(&page, command->summary);
    end_line(&page);
  }
  fputs("\n`hansa COMMAND --help` has a command's own flags.\n"
        "--version, --man-page and --bash-completion print those.\n",
        out);
}

static void print_usage(Page *page, const char *command) {
  fprintf(page->out, "Usage: hansa %s", command);
  const HansaOption *option;
  for (size_t i = 0; (option = hansa_command_option(command, i)) != NULL; i++) {
    if (!option->positional) continue;
    fputs(option->required ? " " : " [", page->out);
    print_argument_name(page, option);
    fprintf(page->out, "%s%s", option->repeatable ? "..." : "", option->required ? "" : "]");
  }
  fputs(" [OPTIONS]\n", page->out);
}

static void print_arguments(Page *page, const char *command) {
  const char *heading = "\nArguments:\n";
  const HansaOption *option;
  for (size_t i = 0; (option = hansa_command_option(command, i)) != NULL; i++) {
    if (!option->positional) continue;
    fputs(heading, page->out);
    heading = "";
    print_option(page, option);
  }
}

static bool is_rare(const HansaCommand *command, const HansaOption *option) {
  for (const char *const *name = command->common; *name != NULL; name++)
    if (strcmp(*name, option->name) == 0) return false;
  return !option->positional;
}

/* The place of the first rare option of that section, from `index` on, or SIZE_MAX. */
static size_t find_rare(const HansaCommand *command, const char *section, size_t index) {
  const HansaOption *option;
  for (; (option = hansa_command_option(command->name, index)) != NULL; index++)
    if (is_rare(command, option) && strcmp(option->section, section) == 0) return index;
  return SIZE_MAX;
}

static void print_section(Page *page, const HansaCommand *command, const char *section,
                          bool describe) {
  page->column = fprintf(page->out, describe ? "\n%s:\n" : "  %s:", section);
  if (!describe) indent_to(page, SECTION_COLUMN);
  for (size_t i = 0; (i = find_rare(command, section, i)) != SIZE_MAX; i++) {
    const HansaOption *option = hansa_command_option(command->name, i);
    if (describe)
      print_option(page, option);
    else
      print_word(page, "--", option->name, strlen(option->name), "");
  }
  if (!describe) end_line(page);
}

void help_command(const char *name, bool describe_all) {
  const HansaCommand *command = hansa_command_at(0);
  for (size_t i = 1; strcmp(command->name, name) != 0; i++) command = hansa_command_at(i);
  Page page = page_on(stdout);
  printf("%s.\n\n", command->summary);
  print_usage(&page, name);
  printf("\nExample:\n  %s\n", command->example);
  print_arguments(&page, name);
  print_common(&page, name, command->common);
  bool describe = describe_all || hansa_command_option(name, FEW_OPTIONS) == NULL;
  if (!describe) printf("\nOther flags, which `hansa %s --help-all` describes:\n", name);
  const HansaOption *option;
  for (size_t i = 0; (option = hansa_command_option(name, i)) != NULL; i++)
    if (find_rare(command, option->section, 0) == i)
      print_section(&page, command, option->section, describe);
}
