#include "runs/first_weights.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/description.h"
#include "formats/json_value.h"
#include "formats/safetensors.h"
#include "privacy/ledger.h"
#include "programs/preferences.h"
#include "runs/folder.h"
#include "runs/record.h"

/* A run at sites names no files, so its rows may be any. */
static bool may_share_data(const json_object *record, const char *record_path, Names ours) {
  const json_object *theirs = record_option(record, "data");
  for (size_t i = 0; i < json_count(theirs); i++)
    for (size_t j = 0; j < ours.count; j++) {
      const char *path = json_object_get_string(json_item(theirs, i));
      if (path != NULL &&
          (file_is_same(path, ours.items[j]) ||
           file_is_same(record_locate(record, record_path, path).text, ours.items[j])))
        return true;
    }
  return theirs == NULL;
}

/* Gives the record of the run whose model the weights are, or NULL if they lie in none. */
static bool find_run(const char *weights, Arena *arena, const char *paths[RUN_FILE_COUNT],
                     json_object **record, Error *error) {
  *record = NULL;
  if (!run_paths(file_folder(weights).text, arena, paths, error)) return false;
  if (!file_is_same(weights, paths[RUN_MODEL]) || access(paths[RUN_RECORD], F_OK) != 0) return true;
  return (*record = record_read(paths[RUN_RECORD], error)) != NULL &&
         arena_adopt(arena, json_release, *record, error);
}

/* A new run does not go on reading its tables by earlier rules. */
bool first_weights_find_description(const char *weights, Arena *arena, json_object **description,
                                    Error *error) {
  const char *paths[RUN_FILE_COUNT];
  json_object *record = NULL;
  if (weights != NULL && !find_run(weights, arena, paths, &record, error)) return false;
  if (record == NULL) return true;
  *description = description_migrate(json_object_object_get(record, "data"), error);
  return (*description != NULL && arena_adopt(arena, json_release, *description, error)) ||
         fail_note(error, "in '%s'", paths[RUN_RECORD]);
}

static const char *describe_lasting(Types *types, const Parts *parts, Arena *arena, Error *error) {
  Text text = {0};
  if (preferences_describe_lasting(types, parts, &text, error))
    return arena_take(arena, text_finish(&text, error), error);
  memory_free(text.items);
  return NULL;
}

static bool check_lasting(Types *types, const Parts *ours, const json_object *record, Arena *arena,
                          Error *error) {
  const json_object *given = record_option(record, "set");
  const char **settings = arena_allocate(arena, json_count(given), sizeof *settings, error);
  if (settings == NULL) return false;
  Parts theirs = *ours;
  theirs.settings = (Names){settings, 0};
  for (size_t i = 0; i < json_count(given); i++)
    if (json_object_is_type(json_item(given, i), json_type_string))
      settings[theirs.settings.count++] = json_object_get_string(json_item(given, i));
  const char *now = describe_lasting(types, ours, arena, error),
             *before = now != NULL ? describe_lasting(types, &theirs, arena, error) : NULL;
  if (before == NULL || strcmp(before, now) == 0) return before != NULL;
  error_set(error, HANSA_USAGE_ERROR, "the trees in --init have %.200s, and this run has %.200s",
            before, now);
  return fail_hint(error, "give the same --set for those, or leave out --init");
}

static bool check_task(const char *ours, const json_object *record, Error *error) {
  const char *theirs = json_member_text(json_object_object_get(record, "data"), "task");
  if (ours == NULL || theirs[0] == '\0' || strcmp(ours, theirs) == 0) return true;
  error_set(error, HANSA_USAGE_ERROR, "the trees in --init are for the task %s, not %s", theirs,
            ours);
  return fail_hint(error, "give the same --task, or leave out --init");
}

bool first_weights_check_trees(Types *types, const TrainRequest *request, const Dataset *dataset,
                               Error *error) {
  if (request->program.first_weights == NULL || !dataset->keeps_cells) return true;
  const char *paths[RUN_FILE_COUNT];
  json_object *record = NULL;
  Arena arena = {0};
  bool ok =
      find_run(request->program.first_weights, &arena, paths, &record, error) &&
      (record == NULL || (check_task(request->program.parts.names[PART_TASK], record, error) &&
                          check_lasting(types, &request->program.parts, record, &arena, error)));
  arena_destroy(&arena);
  return ok;
}

bool first_weights_find_other_split(const TrainRequest *request, const json_object *ours,
                                    const char **flag, Error *error) {
  static const char *const splitting[] = {
      "seed", "test-fraction", "test-every", "test-group", "client-column", "where", "missing"};
  const char *paths[RUN_FILE_COUNT];
  json_object *theirs = NULL;
  Arena arena = {0};
  bool ok = request->program.first_weights == NULL ||
            find_run(request->program.first_weights, &arena, paths, &theirs, error);
  bool shares = ok && theirs != NULL &&
                (record_option(theirs, "data") != NULL) == (request->data.paths.count > 0) &&
                may_share_data(theirs, paths[RUN_RECORD], request->data.paths);
  *flag = NULL;
  for (size_t i = 0; shares && *flag == NULL && i < COUNT_OF(splitting); i++)
    if (!records_agree(ours, theirs, option_named(train_request_parts, splitting[i])))
      *flag = splitting[i];
  arena_destroy(&arena);
  return ok;
}

/* Weights with no such metadata are judged by the run folder that they lie in, if they do. */
static bool read_run(const TrainRequest *request, Arena *arena, Spending *spending, Error *error) {
  const char *weights = request->program.first_weights, *paths[RUN_FILE_COUNT];
  json_object *record;
  if (!find_run(weights, arena, paths, &record, error)) return false;
  if (record == NULL) return true;
  const json_object *privacy = json_object_object_get(record, "privacy");
  if (privacy == NULL && may_share_data(record, paths[RUN_RECORD], request->data.paths)) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s' was trained with no privacy, on this data or at sites, so no epsilon would be "
              "true of a run that starts from it",
              weights);
    return fail_hint(error, "start from a private run, or from weights that public data gave");
  }
  if (privacy == NULL) return true;
  spending_read_flaws(privacy, spending);
  Ledger ledger = {0};
  bool ok = ledger_read(&ledger, paths[RUN_LEDGER], privacy_neighbours(&request->privacy), error) &&
            charges_add_all(&spending->charges, &ledger.charges, error);
  ledger_close(&ledger);
  return ok;
}

bool first_weights_find_spending(const TrainRequest *request, Spending *spending, Error *error) {
  if (request->program.first_weights == NULL) return true;
  Arena arena = {0};
  Safetensors file;
  json_object *json = NULL;
  bool ok = safetensors_read(request->program.first_weights, &arena, &file, error);
  const char *text = ok ? safetensors_metadata(&file, SPENDING_KEY) : NULL;
  ok = ok && (text != NULL ? json_parse(text, strlen(text), &json, error) &&
                                 spending_from_json(json, privacy_neighbours(&request->privacy),
                                                    spending, error)
                           : read_run(request, &arena, spending, error));
  json_object_put(json);
  arena_destroy(&arena);
  return ok;
}
