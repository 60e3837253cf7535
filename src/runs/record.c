#include "runs/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { FORMAT_VERSION = 1 };

/* These say where and how one invocation runs, and are not recorded. */
static bool is_passing(OptionId id) {
  return !option_in(id, TRAIN_GROUPS & ~GROUP_EXECUTION) || id == OPTION_OUT ||
         id == OPTION_RESUME || id == OPTION_DRY_RUN;
}

bool option_shapes_run(OptionId id) {
  switch (id) {
  case OPTION_DATA:
  case OPTION_TEST:
  case OPTION_ROUNDS:
  case OPTION_EVAL_EVERY:
  case OPTION_CHECKPOINT_EVERY:
  case OPTION_TENSORBOARD:
  case OPTION_BASELINES: return false;
  default: return !is_passing(id);
  }
}

static bool attach_option(json_object *object, const Options *options, OptionId id, Error *error) {
  const HansaOption *info = option_info(id);
  if (info->kind == HANSA_OPTION_FLAG)
    return !option_flag(options, id) || json_attach_flag(object, info->name, true, error);
  if (option_text(options, id) == NULL) return true;
  if (info->kind == HANSA_OPTION_INTEGER)
    return json_attach(object, info->name, json_object_new_uint64(option_integer(options, id)),
                       error) != NULL;
  if (info->kind == HANSA_OPTION_NUMBER)
    return json_attach_number(object, info->name, option_number(options, id), error);
  Names items = option_list(options, id);
  return info->repeatable ? json_attach_texts(object, info->name, items.items, items.count, error)
                          : json_attach_text(object, info->name, option_text(options, id), error);
}

static bool attach_options(json_object *record, const Options *options, Error *error) {
  json_object *object = json_attach(record, "options", json_object_new_object(), error);
  bool ok = object != NULL;
  for (OptionId id = 0; ok && id < OPTION_COUNT; id++)
    ok = is_passing(id) || attach_option(object, options, id, error);
  return ok;
}

json_object *record_create(const Options *options, const Dataset *dataset, Error *error) {
  json_object *record = json_object_new_object();
  if (json_attach(record, "format_version", json_object_new_int(FORMAT_VERSION), error) &&
      json_attach_text(record, "hansa_version", HANSA_VERSION, error) &&
      json_attach_text(record, "status", "running", error) &&
      json_attach(record, "rounds_saved", json_object_new_int(0), error) &&
      attach_options(record, options, error) &&
      json_attach(record, "data", json_object_get(dataset->description), error))
    return record;
  json_object_put(record);
  return NULL;
}

json_object *record_read(const char *path, Error *error) {
  return json_read_versioned(path, FORMAT_VERSION, error);
}

json_object *record_option(const json_object *record, OptionId id) {
  return json_object_object_get(json_object_object_get(record, "options"), option_info(id)->name);
}

/* The option's values in turn, as they would be typed, and then NULL. None if it is the default. */
static const char *value_at(const json_object *record, OptionId id, size_t index) {
  json_object *value = record_option(record, id);
  if (json_object_is_type(value, json_type_array))
    return json_object_get_string(json_object_array_get_idx(value, index));
  const char *text = json_object_get_string(value), *usual = option_info(id)->default_value;
  return index > 0 || (text != NULL && usual != NULL && strcmp(text, usual) == 0) ? NULL : text;
}

bool record_lend_option(const json_object *record, OptionId id, Options *options, Error *error) {
  if (option_given(options, id)) return true;
  const char *value;
  for (size_t i = 0; (value = value_at(record, id, i)) != NULL; i++)
    if (!options_set(options, option_info(id)->name, value, error))
      return fail_note(error, "in the run's run.json");
  return true;
}

static void add_word(const char *word, Text *text) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                              "0123456789_-+.,:/=@%";
  const char *quote = word[strspn(word, plain)] == '\0' ? "" : "'";
  text_add(text, "%s", quote);
  for (; *word != '\0'; word++)
    text_add_bytes(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
  text_add(text, "%s", quote);
}

static void add_value(const HansaOption *info, const char *value, Text *text) {
  if (info->positional)
    text_add(text, value[0] == '-' ? " ./" : " ");
  else
    text_add(text, " --%s", info->name);
  if (info->kind == HANSA_OPTION_FLAG) return;
  if (!info->positional) text_add(text, value[0] == '-' ? "=" : " ");
  add_word(value, text);
}

void record_add_option(const json_object *record, OptionId id, Text *text) {
  const HansaOption *info = option_info(id);
  const char *value = value_at(record, id, 0);
  if (value == NULL && info->default_value != NULL) add_value(info, info->default_value, text);
  if (value == NULL && info->default_value == NULL) text_add(text, " no --%s", info->name);
  for (size_t i = 0; (value = value_at(record, id, i)) != NULL; i++) add_value(info, value, text);
}

static bool needs_out(OptionId id) {
  return id == OPTION_CHECKPOINT_EVERY || id == OPTION_TENSORBOARD;
}

void record_add_command(const json_object *record, Text *text) {
  text_add(text, "hansa train");
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    if (!is_passing(id) && !needs_out(id) && value_at(record, id, 0) != NULL)
      record_add_option(record, id, text);
}

static bool is_same(json_object *first, json_object *second, HansaOptionKind kind) {
  if (kind == HANSA_OPTION_TEXT || first == NULL || second == NULL)
    return json_object_equal(first, second);
  return json_object_get_double(first) == json_object_get_double(second);
}

static bool check_unchanged(const json_object *record, const json_object *asked, Error *error) {
  Text text = {0};
  for (OptionId id = 0; id < OPTION_COUNT; id++) {
    if (!option_shapes_run(id) ||
        is_same(record_option(record, id), record_option(asked, id), option_info(id)->kind))
      continue;
    text_add(&text, "\n ");
    record_add_option(asked, id, &text);
    text_add(&text, ", where the run has");
    record_add_option(record, id, &text);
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

bool record_resume_options(const json_object *record, Options *options, Error *error) {
  bool ok = true;
  for (OptionId id = 0; ok && id < OPTION_COUNT; id++)
    ok = is_passing(id) || record_lend_option(record, id, options, error);
  json_object *asked = json_object_new_object();
  ok = ok && attach_options(asked, options, error) && check_unchanged(record, asked, error);
  json_object_put(asked);
  return ok;
}
