#include "jobs/option.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const Option *option_at(const RequestPart *request, size_t index) {
  for (; request->group != NULL; index -= request->group->count, request++)
    if (index < request->group->count) return &request->group->options[index];
  return NULL;
}

const Option *option_named(const RequestPart *request, const char *name) {
  const Option *option;
  for (size_t i = 0; (option = option_at(request, i)) != NULL; i++)
    if (strcmp(option->info.name, name) == 0) break;
  return option;
}

/* Its place among the choices, or -1. */
static int find_choice(const char *choices, const char *value) {
  for (int place = 0; *choices != '\0'; place++) {
    size_t length = strcspn(choices, "|");
    if (length == strlen(value) && memcmp(choices, value, length) == 0) return place;
    choices += length + (choices[length] == '|');
  }
  return -1;
}

static bool check_number(const Option *option, const char *value, Error *error) {
  char *end = NULL;
  double number = strtod(value, &end);
  bool whole = option->info.kind == HANSA_OPTION_INTEGER, read = end != value && *end == '\0';
  if (read && number >= option->least && number <= option->most &&
      (!whole || number == floor(number)))
    return true;
  error_set(error, HANSA_USAGE_ERROR,
            whole ? "--%s takes a whole number from %.0f to %.0f, not '%s'"
                  : "--%s takes a number from %g to %g, not '%s'",
            option->info.name, option->least, option->most, value);
  if (strchr(value, ',') != NULL) error_set_hint(error, "write no comma: 1000, or 0.5");
  return false;
}

static bool check_choice(const Option *option, const char *choices, const char *value,
                         Error *error) {
  return find_choice(choices, value) >= 0 ||
         fail(error, HANSA_USAGE_ERROR,
              option->info.positional ? "the %s is one of %s, not '%s'" : "--%s takes %s, not '%s'",
              option->info.name, choices, value);
}

bool option_check_value(const Option *option, const char *value, Error *error) {
  if (option->info.kind == HANSA_OPTION_FLAG)
    return check_choice(option, "true|false", value, error);
  if (option->info.kind != HANSA_OPTION_TEXT) return check_number(option, value, error);
  if (value[0] == '\0')
    return fail(error, HANSA_USAGE_ERROR, "the value of --%s is empty", option->info.name);
  return strchr(option->info.placeholder, '|') == NULL ||
         check_choice(option, option->info.placeholder, value, error);
}

bool option_values_agree(const Option *option, const char *first, const char *second) {
  HansaOptionKind kind = option->info.kind;
  const char *usual = kind == HANSA_OPTION_FLAG ? "false" : option->info.default_value;
  if (first == NULL) first = usual;
  if (second == NULL) second = usual;
  if (first == NULL || second == NULL) return first == second;
  return kind == HANSA_OPTION_INTEGER || kind == HANSA_OPTION_NUMBER
             ? strtod(first, NULL) == strtod(second, NULL)
             : strcmp(first, second) == 0;
}

void option_fill(const Option *option, Names values, void *fields) {
  const char *text = values.count > 0 ? values.items[0] : option->info.default_value;
  void *field = (char *)fields + option->offset;
  if (option->given_end > 0) ((bool *)fields)[option->given_end - 1] = values.count > 0;
  switch (option->field) {
  case FIELD_NONE: break;
  case FIELD_BOOL: *(bool *)field = text != NULL && strcmp(text, "true") == 0; break;
  case FIELD_TEXT: *(const char **)field = text; break;
  case FIELD_NAMES: *(Names *)field = values; break;
  case FIELD_DOUBLE: *(double *)field = text != NULL ? strtod(text, NULL) : 0; break;
  case FIELD_UINT64: *(uint64_t *)field = text != NULL ? (uint64_t)strtod(text, NULL) : 0; break;
  case FIELD_UINT32:
    *(uint32_t *)field = text == NULL ? 0
                         : option->info.kind == HANSA_OPTION_TEXT
                             ? (uint32_t)find_choice(option->info.placeholder, text)
                             : (uint32_t)strtod(text, NULL);
    break;
  }
}
