#include "runs/first_weights.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json_value.h"
#include "formats/safetensors.h"
#include "privacy/ledger.h"
#include "runs/folder.h"
#include "runs/record.h"

/* A run at sites names no files, so its rows may be any. */
static bool may_share_data(const json_object *record, Names ours) {
  const json_object *theirs = record_option(record, "data");
  for (size_t i = 0; i < json_count(theirs); i++)
    for (size_t j = 0; j < ours.count; j++) {
      const char *path = json_object_get_string(json_item(theirs, i));
      if (path != NULL && file_is_same(path, ours.items[j])) return true;
    }
  return theirs == NULL;
}

/* Weights with no such metadata are judged by the run folder that they lie in, if they do. */
static bool read_run(const TrainRequest *request, Arena *arena, Spending *spending, Error *error) {
  const char *weights = request->program.first_weights, *slash = strrchr(weights, '/'),
             *folder = arena_copy_text(arena, weights,
                                       slash != NULL ? (size_t)(slash + 1 - weights) : 0, error),
             *paths[RUN_FILE_COUNT];
  if (folder == NULL || !run_paths(folder, arena, paths, error)) return false;
  if (!file_is_same(weights, paths[RUN_MODEL]) || access(paths[RUN_RECORD], F_OK) != 0) return true;
  json_object *record = record_read(paths[RUN_RECORD], error);
  if (record == NULL || !arena_adopt(arena, json_release, record, error)) return false;
  const json_object *privacy = json_object_object_get(record, "privacy");
  if (privacy == NULL && may_share_data(record, request->data.paths)) {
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
