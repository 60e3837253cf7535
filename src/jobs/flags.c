#include "jobs/flags.h"

#include <string.h>

#include "base/suggest.h"

static Flag *find_flag(const Flags *flags, const char *name) {
  for (size_t i = 0; i < flags->given.count; i++)
    if (strcmp(flags->given.items[i].option->info.name, name) == 0) return &flags->given.items[i];
  return NULL;
}

static bool refuse_name(const Flags *flags, const char *name, Error *error) {
  Suggestion suggestion = {.typed = name};
  const Option *option;
  for (size_t i = 0; (option = option_at(flags->request, i)) != NULL; i++)
    suggestion_offer(&suggestion, option->info.name);
  error_set(error, HANSA_USAGE_ERROR, "there is no option --%s", name);
  return suggestion.best != NULL ? fail_hint(error, "did you mean --%s?", suggestion.best)
                                 : fail_hint(error, "--help lists the options");
}

bool flags_set(Flags *flags, const char *name, const char *value, Error *error) {
  const Option *option = option_named(flags->request, name);
  if (option == NULL) return refuse_name(flags, name, error);
  if (!option_check_value(option, value, error) ||
      !list_reserve(&flags->given, flags->given.count + 1, error))
    return false;
  Flag fresh = {.option = option}, *flag = find_flag(flags, name);
  if (flag == NULL) flag = &fresh;
  char *copy = memory_copy_text(value, strlen(value), error);
  if (copy == NULL || !list_reserve(&flag->values, flag->values.count + 1, error))
    return memory_free(copy), false;
  if (!option->info.repeatable && flag->values.count > 0)
    memory_free(flag->values.items[--flag->values.count]);
  flag->values.items[flag->values.count++] = copy;
  if (flag == &fresh) flags->given.items[flags->given.count++] = fresh;
  return true;
}

bool flags_copy(Flags *flags, const Flags *other, const char *name, Error *error) {
  Names given = flags_values(other, name);
  for (size_t i = 0; i < given.count; i++)
    if (!flags_set(flags, name, given.items[i], error)) return false;
  return true;
}

bool flags_add_all(Flags *flags, const Flags *other, Error *error) {
  for (size_t i = 0; i < other->given.count; i++) {
    const Flag *flag = &other->given.items[i];
    for (size_t j = 0; j < flag->values.count; j++)
      if (!flags_set(flags, flag->option->info.name, flag->values.items[j], error)) return false;
  }
  return true;
}

void flags_destroy(Flags *flags) {
  for (size_t i = 0; i < flags->given.count; i++) {
    Flag *flag = &flags->given.items[i];
    for (size_t j = 0; j < flag->values.count; j++) memory_free(flag->values.items[j]);
    memory_free((void *)flag->values.items);
  }
  memory_free(flags->given.items);
}

void flags_parse(const Flags *flags, void *request) {
  for (const RequestPart *part = flags->request; part->group != NULL; part++)
    for (const Option *option = part->group->options;
         option < part->group->options + part->group->count; option++)
      option_fill(option, flags_values(flags, option->info.name), (char *)request + part->offset);
}

Names flags_values(const Flags *flags, const char *name) {
  const Flag *flag = find_flag(flags, name);
  return flag != NULL ? (Names){(const char *const *)flag->values.items, flag->values.count}
                      : (Names){0};
}

bool flags_use(const Flags *flags, const char *name) {
  const Flag *flag = find_flag(flags, name);
  return flag != NULL && (flag->option->info.kind != HANSA_OPTION_FLAG ||
                          strcmp(flag->values.items[0], "true") == 0);
}

/* The language takes a hyphen in a setting's name for an underscore. */
static bool name_one_setting(const char *first, const char *second) {
  for (; *first != '=' && *first != '\0'; first++, second++)
    if ((*first == '-' ? '_' : *first) != (*second == '-' ? '_' : *second)) return false;
  return *first == '=' && *second == '=';
}

/* NAME also replaces an earlier MODULE.NAME. */
static bool replaces_setting(const char *first, const char *second) {
  const char *mark = first + strcspn(first, ".=");
  return (name_one_setting(first, second) ||
          (*mark == '.' && name_one_setting(mark + 1, second))) &&
         strcmp(strchr(first, '='), strchr(second, '=')) != 0;
}

bool flags_check_settings(const Flags *flags, Error *error) {
  Names settings = flags_values(flags, "set");
  for (size_t i = 0; i < settings.count; i++)
    for (size_t j = 0; j < i; j++) {
      const char *first = settings.items[j], *second = settings.items[i];
      if (!replaces_setting(first, second)) continue;
      error_set(error, HANSA_USAGE_ERROR, "--set gives one setting twice, as '%s' and as '%s'",
                first, second);
      return fail_hint(error, "leave one of them out");
    }
  return true;
}

bool flags_check_apart(const Flags *flags, const char *first, const char *second, Error *error) {
  if (!flags_use(flags, first) || !flags_use(flags, second)) return true;
  error_set(error, HANSA_USAGE_ERROR, "--%s and --%s do not go together", first, second);
  return fail_hint(error, "leave one of them out");
}

bool flags_check_needs(const Flags *flags, const char *first, const char *second, Error *error) {
  return !flags_use(flags, first) || flags_use(flags, second) ||
         fail(error, HANSA_USAGE_ERROR, "--%s needs --%s %s", first, second,
              option_named(flags->request, second)->info.placeholder);
}
