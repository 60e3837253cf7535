#include "jobs/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "jobs/option_table.h"

const HansaOption *option_info(OptionId id) { return &option_rows[id].info; }

bool option_in(OptionId id, unsigned groups) { return (option_rows[id].group & groups) != 0; }

const HansaOption *option_at(unsigned groups, size_t index) {
  for (size_t id = 0; id < OPTION_COUNT; id++)
    if ((option_rows[id].group & groups) != 0 && index-- == 0) return &option_rows[id].info;
  return NULL;
}

OptionId option_named(unsigned groups, const char *name) {
  OptionId id = 0;
  while (id < OPTION_COUNT && !(option_in(id, groups) && strcmp(option_info(id)->name, name) == 0))
    id++;
  return id;
}

static const OptionRow *find_row(unsigned groups, const char *name, Error *error) {
  Suggestion suggestion = {.typed = name};
  for (const OptionRow *row = option_rows; row < option_rows + OPTION_COUNT; row++) {
    if ((row->group & groups) == 0) continue;
    if (strcmp(row->info.name, name) == 0) return row;
    suggestion_offer(&suggestion, row->info.name);
  }
  error_set(error, HANSA_USAGE_ERROR, "there is no option --%s", name);
  if (suggestion.best != NULL)
    error_set_hint(error, "did you mean --%s?", suggestion.best);
  else
    error_set_hint(error, "--help lists the options");
  return NULL;
}

static bool check_number(const OptionRow *row, const char *value, Error *error) {
  char *end = NULL;
  double number = strtod(value, &end);
  bool whole = row->info.kind == HANSA_OPTION_INTEGER, read = end != value && *end == '\0';
  if (read && number >= row->least && number <= row->most && (!whole || number == floor(number)))
    return true;
  error_set(error, HANSA_USAGE_ERROR,
            whole ? "--%s takes a whole number from %.0f to %.0f, not '%s'"
                  : "--%s takes a number from %g to %g, not '%s'",
            row->info.name, row->least, row->most, value);
  if (strchr(value, ',') != NULL) error_set_hint(error, "write no comma: 1000, or 0.5");
  return false;
}

static bool check_choice(const OptionRow *row, const char *choices, const char *value,
                         Error *error) {
  for (const char *choice = choices; *choice != '\0';) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(value) && memcmp(choice, value, length) == 0) return true;
    choice += length + (choice[length] == '|');
  }
  return fail(error, HANSA_USAGE_ERROR,
              row->info.positional ? "the %s is one of %s, not '%s'" : "--%s takes %s, not '%s'",
              row->info.name, choices, value);
}

static bool check_value(const OptionRow *row, const char *value, Error *error) {
  if (row->info.kind == HANSA_OPTION_FLAG) return check_choice(row, "true|false", value, error);
  if (row->info.kind != HANSA_OPTION_TEXT) return check_number(row, value, error);
  if (value[0] == '\0')
    return fail(error, HANSA_USAGE_ERROR, "the value of --%s is empty", row->info.name);
  return strchr(row->info.placeholder, '|') == NULL ||
         check_choice(row, row->info.placeholder, value, error);
}

bool options_set(Options *options, const char *name, const char *value, Error *error) {
  const OptionRow *row = find_row(options->groups, name, error);
  if (row == NULL || !check_value(row, value, error)) return false;
  Texts *values = &options->values[row - option_rows];
  if (!list_reserve(values, values->count + 1, error)) return false;
  char *copy = memory_copy_text(value, strlen(value), error);
  if (copy == NULL) return false;
  if (!row->info.repeatable && values->count > 0) memory_free(values->items[--values->count]);
  values->items[values->count++] = copy;
  return true;
}

bool options_check_required(const Options *options, Error *error) {
  bool has_other_data =
      option_given(options, OPTION_WORKERS) || option_flag(options, OPTION_RESUME);
  for (OptionId id = 0; id < OPTION_COUNT; id++) {
    const HansaOption *info = &option_rows[id].info;
    if ((option_rows[id].group & options->groups) != 0 && info->required &&
        !option_given(options, id) && !(id == OPTION_DATA && has_other_data))
      return fail(error, HANSA_USAGE_ERROR, "%s is missing: %s", info->placeholder, info->help);
  }
  return true;
}

bool options_check_apart(const Options *options, OptionId first, OptionId second, Error *error) {
  if (!option_given(options, first) || !option_given(options, second)) return true;
  error_set(error, HANSA_USAGE_ERROR, "--%s and --%s do not go together",
            option_rows[first].info.name, option_rows[second].info.name);
  return fail_hint(error, "leave one of them out");
}

bool options_check_needs(const Options *options, OptionId first, OptionId second, Error *error) {
  bool wanted = option_rows[first].info.kind == HANSA_OPTION_FLAG ? option_flag(options, first)
                                                                  : option_given(options, first);
  return !wanted || option_given(options, second) ||
         fail(error, HANSA_USAGE_ERROR, "--%s needs --%s %s", option_rows[first].info.name,
              option_rows[second].info.name, option_rows[second].info.placeholder);
}

bool options_copy(Options *copy, const Options *options, Error *error) {
  *copy = (Options){.groups = options->groups, .attachments = options->attachments};
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    for (size_t i = 0; i < options->values[id].count; i++)
      if (!options_set(copy, option_rows[id].info.name, options->values[id].items[i], error))
        return false;
  return true;
}

void options_destroy(Options *options) {
  for (Texts *values = options->values; values < options->values + OPTION_COUNT; values++) {
    for (size_t i = 0; i < values->count; i++) memory_free(values->items[i]);
    memory_free(values->items);
  }
}

const char *option_text(const Options *options, OptionId id) {
  return option_given(options, id) ? options->values[id].items[0]
                                   : option_rows[id].info.default_value;
}

double option_number(const Options *options, OptionId id) {
  const char *text = option_text(options, id);
  return text != NULL ? strtod(text, NULL) : 0;
}

uint64_t option_integer(const Options *options, OptionId id) {
  return (uint64_t)option_number(options, id);
}

bool option_flag(const Options *options, OptionId id) { return option_is(options, id, "true"); }

bool option_is(const Options *options, OptionId id, const char *value) {
  const char *text = option_text(options, id);
  return text != NULL && strcmp(text, value) == 0;
}

Names option_list(const Options *options, OptionId id) {
  return (Names){(const char *const *)options->values[id].items, options->values[id].count};
}
