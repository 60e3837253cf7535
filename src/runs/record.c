#include "runs/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "jobs/files.h"
#include "learning/training.h"
#include "programs/compilation.h"
#include "render/page.h"

/* A release that knows only trainings refuses an analysis by its version. */
enum { TRAINING_VERSION = 2, ANALYSIS_VERSION = 3 };

static const char working_folder[] = "working_folder";

static bool attach_option(json_object *object, const Option *option, Names given, Error *error) {
  const HansaOption *info = &option->info;
  const char *text = given.count > 0 ? given.items[0] : info->default_value;
  if (text == NULL || option->recording == RECORD_NOTHING) return true;
  if (info->kind == HANSA_OPTION_FLAG)
    return option_values_agree(option, text, option->earlier_value) ||
           json_attach_flag(object, info->name, strcmp(text, "true") == 0, error);
  if (info->kind == HANSA_OPTION_INTEGER)
    return json_attach(object, info->name, json_object_new_uint64((uint64_t)strtod(text, NULL)),
                       error) != NULL;
  if (info->kind == HANSA_OPTION_NUMBER)
    return json_attach_number(object, info->name, strtod(text, NULL), error);
  return given.count > 1 || (info->repeatable && !option->usually_has_one)
             ? json_attach_texts(object, info->name, given.items, given.count, error)
             : json_attach_text(object, info->name, text, error);
}

static bool attach_options(json_object *record, const Flags *flags, Error *error) {
  json_object *object = json_attach(record, "options", json_object_new_object(), error);
  const Option *option;
  for (size_t i = 0; object != NULL && (option = option_at(flags->request, i)) != NULL; i++)
    if (!attach_option(object, option, flags_values(flags, option->info.name), error)) return false;
  return object != NULL;
}

json_object *record_create(const Flags *flags, const Dataset *dataset, Error *error) {
  json_object *record = json_new_versioned(TRAINING_VERSION, error);
  if (json_attach_text(record, "hansa_version", HANSA_VERSION, error) &&
      json_attach_text(record, "status", "running", error) &&
      json_attach(record, "rounds_saved", json_object_new_int(0), error) &&
      attach_options(record, flags, error) &&
      json_attach(record, "data", json_object_get(dataset->description), error))
    return record;
  json_object_put(record);
  return NULL;
}

json_object *record_create_for_analysis(const char *command, const Flags *flags, Error *error) {
  json_object *record = json_new_versioned(ANALYSIS_VERSION, error);
  if (json_attach_text(record, "hansa_version", HANSA_VERSION, error) &&
      json_attach_text(record, "command", command, error) && attach_options(record, flags, error))
    return record;
  json_object_put(record);
  return NULL;
}

json_object *record_option(const json_object *record, const char *name) {
  return json_object_object_get(json_object_object_get(record, "options"), name);
}

/* The option's values in turn, as they would be typed, and then NULL. None if it is the default. */
static const char *value_at(const json_object *record, const Option *option, size_t index) {
  json_object *value = record_option(record, option->info.name);
  if (json_object_is_type(value, json_type_array))
    return json_object_get_string(json_item(value, index));
  const char *text = value != NULL ? json_object_get_string(value) : option->earlier_value;
  return index > 0 || option_values_agree(option, text, NULL) ? NULL : text;
}

/* It is the way from the run's folder, so that the two can move together. */
bool record_attach_working_folder(json_object *record, const char *folder, Error *error) {
  char from[PATH_MAX + 1], to[PATH_MAX + 1];
  if (realpath(folder, from) == NULL || realpath(".", to) == NULL) return true;
  strcat(from, "/");
  if (to[1] != '\0') strcat(to, "/");
  size_t shared = 0;
  for (size_t i = 0; from[i] != '\0' && from[i] == to[i]; i++)
    if (from[i] == '/') shared = i + 1;
  Text way = {0};
  for (const char *at = from + shared; *at != '\0'; at++)
    text_add(&way, "%s", *at == '/' ? "../" : "");
  text_add(&way, "%s.", to + shared);
  return json_attach_built(record, working_folder, &way, error);
}

Path record_locate(const json_object *record, const char *record_path, const char *typed) {
  const char *way = json_member_text(record, working_folder), *slash = strrchr(record_path, '/');
  Path path;
  if (*way == '\0' || *typed == '/' || slash == NULL)
    snprintf(path.text, sizeof path.text, "%s", typed);
  else
    snprintf(path.text, sizeof path.text, "%.*s/%s/%s", (int)(slash - record_path), record_path,
             way, typed);
  return path;
}

bool record_check_inputs(const json_object *record, const char *path, Error *error) {
  const Option *option;
  const char *value;
  for (size_t i = 0; (option = option_at(train_request_parts, i)) != NULL; i++)
    for (size_t j = 0; (value = value_at(record, option, j)) != NULL; j++)
      if (!option_check_input(option, value, error) ||
          ((option->file_use == FILE_READ || part_names_file(value)) &&
           !option_check_input(option, record_locate(record, path, value).text, error)))
        return fail_note(error, "the run was made from that");
  return true;
}

json_object *record_read_any(const char *path, Error *error) {
  return json_read_versioned(path, ANALYSIS_VERSION, error);
}

bool record_is_of_analysis(const json_object *record) {
  return json_member_number(record, "format_version") == ANALYSIS_VERSION;
}

static bool check_trained(const json_object *record, const char *path, Error *error) {
  if (!record_is_of_analysis(record)) return true;
  bool is_fit = strcmp(json_member_text(record, "command"), "fit") == 0;
  error_set(error, HANSA_DATA_ERROR, "'%s' records %s, and this needs a run of `hansa train`", path,
            is_fit ? "a fit" : "an analysis");
  return fail_hint(error, "%sits tables and report.html are in that folder",
                   is_fit ? "`hansa predict`, `eval` and `compare` take a fit, and " : "");
}

json_object *record_read(const char *path, Error *error) {
  json_object *record = record_read_any(path, error);
  if (record == NULL ||
      (check_trained(record, path, error) && record_check_inputs(record, path, error)))
    return record;
  json_object_put(record);
  return NULL;
}

bool records_agree(const json_object *first, const json_object *second, const Option *option) {
  for (size_t i = 0;; i++) {
    const char *a = value_at(first, option, i), *b = value_at(second, option, i);
    if (a == NULL || b == NULL) return a == b;
    if (!option_values_agree(option, a, b)) return false;
  }
}

bool record_lend_option(const json_object *record, const Option *option, Flags *flags,
                        Error *error) {
  if (flags_values(flags, option->info.name).count > 0) return true;
  const char *value;
  for (size_t i = 0; (value = value_at(record, option, i)) != NULL; i++)
    if (!flags_set(flags, option->info.name, value, error))
      return fail_note(error, "in the run's run.json");
  return true;
}

static void add_value(const HansaOption *info, const char *value, Text *text) {
  if (info->positional)
    text_add(text, value[0] == '-' ? " ./" : " ");
  else
    text_add(text, " --%s", info->name);
  if (info->kind == HANSA_OPTION_FLAG) return;
  if (!info->positional) text_add(text, value[0] == '-' ? "=" : " ");
  text_add_shell_word(text, value);
}

void record_add_option(const json_object *record, const Option *option, Text *text) {
  const HansaOption *info = &option->info;
  const char *value = value_at(record, option, 0);
  if (value == NULL && info->default_value != NULL) add_value(info, info->default_value, text);
  if (value == NULL && info->default_value == NULL) text_add(text, " no --%s", info->name);
  for (size_t i = 0; (value = value_at(record, option, i)) != NULL; i++)
    add_value(info, value, text);
}

static bool needs_out(const Option *option) {
  return strcmp(option->info.name, "checkpoint-every") == 0 ||
         strcmp(option->info.name, "tensorboard") == 0;
}

/* Left out, these might be given another value than their usual one. */
static bool is_always_shown(const json_object *record, const Option *option) {
  const char *name = option->info.name;
  return strcmp(name, "algorithm") == 0 ||
         (strcmp(name, "rounds") == 0 &&
          json_object_object_get_ex(record, METRIC_CONVERGED, NULL)) ||
         (strcmp(name, "eval-every") == 0 && record_option(record, "patience") != NULL);
}

/* A record does not say where its command ran. */
static void add_sites(const Flags *flags, Text *text) {
  static const char *const of_hub[] = {"hub", "sites"};
  if (!flags_use(flags, "hub")) text_add(text, " --workers SITES");
  for (size_t i = 0; i < COUNT_OF(of_hub); i++) {
    Names values = flags_values(flags, of_hub[i]);
    for (size_t j = 0; j < values.count; j++)
      add_value(&option_named(flags->request, of_hub[i])->info, values.items[j], text);
  }
}

bool record_add_to_page(const json_object *record, const char *command, const Flags *flags,
                        Text *page, Error *error) {
  Text text = {0};
  text_add(&text, "hansa %s", command);
  const Option *option;
  for (size_t i = 0; (option = option_at(flags->request, i)) != NULL; i++)
    if (!needs_out(option) &&
        (value_at(record, option, 0) != NULL || is_always_shown(record, option)))
      record_add_option(record, option, &text);
  if (record_option(record, "data") == NULL) add_sites(flags, &text);
  char *line = text_finish(&text, error);
  if (line == NULL) return false;
  page_add(page, "h2", "To repeat this run");
  page_add(page, "pre", line);
  text_add(page, "<p>Made by Hansa %s.</p>\n", HANSA_VERSION);
  memory_free(line);
  return true;
}

/* Patience counts tests, so with it their spacing can change the model. */
static bool is_fixed(const json_object *record, const Option *option) {
  return option->recording == RECORD_FIXED || (strcmp(option->info.name, "eval-every") == 0 &&
                                               record_option(record, "patience") != NULL);
}

static bool check_unchanged(const json_object *record, const json_object *asked,
                            const RequestPart *request, Error *error) {
  Text text = {0};
  const Option *option;
  for (size_t i = 0; (option = option_at(request, i)) != NULL; i++) {
    if (!is_fixed(record, option) || records_agree(record, asked, option)) continue;
    text_add(&text, "\n ");
    record_add_option(asked, option, &text);
    text_add(&text, ", where the run has");
    record_add_option(record, option, &text);
  }
  char *changes = text_finish(&text, error);
  bool ok = changes != NULL && changes[0] == '\0';
  if (changes != NULL && !ok) {
    error_set(error, HANSA_DATA_ERROR, "--resume cannot change a run's settings:%s", changes);
    error_set_hint(error, "leave that out, or start a new run from this one's model with --init");
  }
  memory_free(changes);
  return ok;
}

bool record_lend_options(const json_object *record, Flags *flags, Error *error) {
  const Option *option;
  for (size_t i = 0; (option = option_at(flags->request, i)) != NULL; i++)
    if (option->recording != RECORD_NOTHING && !record_lend_option(record, option, flags, error))
      return false;
  return true;
}

bool record_resume_flags(const json_object *record, Flags *flags, Error *error) {
  if (!record_lend_options(record, flags, error)) return false;
  json_object *asked = json_object_new_object();
  bool ok =
      attach_options(asked, flags, error) && check_unchanged(record, asked, flags->request, error);
  json_object_put(asked);
  return ok;
}
