#include "runs/training_rows.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "jobs/train_request.h"
#include "learning/protection.h"
#include "runs/inputs.h"
#include "runs/record.h"

static size_t count_shared(Names given, Names trained) {
  size_t count = 0;
  for (size_t i = 0; i < given.count; i++)
    for (size_t j = 0; j < trained.count; j++)
      count += file_is_same(given.items[i], trained.items[j]);
  return count;
}

/* Data that cannot be read as the run's was is simply other data. So is a source with a test set of
 * its own, which is scored on that. A private run's record has no digest of its rows, so there the
 * names of the files must do. */
static bool read_as_trained(const SavedRun *run, DataOptions data, bool is_named,
                            Acquaintance *found, Error *error) {
  Error cause = {0};
  data.trained_rows->tags.count = 0;
  Dataset *dataset = dataset_load(&data, &cause);
  if (cause.status == HANSA_NO_MEMORY) return *error = cause, false;
  bool is_same =
           dataset != NULL && is_named && json_object_object_get_ex(run->record, "privacy", NULL),
       ok = dataset == NULL || is_same || inputs_have_rows(run->record, dataset, &is_same, error);
  if (dataset != NULL && dataset->has_separate_test && data.test_paths.count == 0)
    *found = ROWS_ARE_NEW;
  else if (dataset != NULL && is_same)
    *found = dataset->test.count > 0 && !dataset->has_separate_test ? ROWS_WERE_SPLIT
                                                                    : ROWS_WERE_TRAINED;
  dataset_destroy(dataset);
  return ok;
}

static bool is_recognised(Acquaintance found) {
  return found == ROWS_WERE_SPLIT || found == ROWS_WERE_TRAINED;
}

/* A copy may be laid out otherwise. */
static void take_layout(const DataOptions *given, DataOptions *data) {
  if (given->sheet != NULL) data->sheet = given->sheet;
  if (given->encoding != NULL) data->encoding = given->encoding;
  if (given->delimiter != NULL) data->delimiter = given->delimiter;
  if (given->decimal != NULL) data->decimal = given->decimal;
  if (given->has_skip_lines) data->has_skip_lines = true, data->skip_lines = given->skip_lines;
  data->no_header |= given->no_header;
}

static bool compare(const SavedRun *run, DataOptions data, const DataOptions *options,
                    Acquaintance *found, Error *error) {
  Names trained = data.paths, given = options->paths;
  bool is_other_sheet =
      options->sheet != NULL && (data.sheet == NULL || strcmp(options->sheet, data.sheet) != 0);
  size_t shared = is_other_sheet ? 0 : count_shared(given, trained);
  take_layout(options, &data);
  *found = trained.count == 0 ? ROWS_MAY_BE_A_SITES : shared > 0 ? ROWS_HAVE_CHANGED : ROWS_ARE_NEW;
  if (shared > 0 && !read_as_trained(run, data, true, found, error)) return false;
  data.paths = given;
  data.may_lack_sheet = options->sheet == NULL;
  if (!is_recognised(*found) && shared < given.count && given.count == trained.count &&
      !read_as_trained(run, data, false, found, error))
    return false;
  if (is_recognised(*found) && shared > 0 && shared < given.count) {
    error_set(error, HANSA_USAGE_ERROR,
              "the run trained on some of these files, and not on others");
    return fail_hint(error,
                     "score the two kinds apart, or add --all-rows to score the training rows too");
  }
  /* Another filter may reach rows that the run's own left out. */
  if (*found == ROWS_WERE_TRAINED && options->where.count > 0 && data.where.count > 0)
    *found = ROWS_WERE_SPLIT;
  return true;
}

/* A run that has been moved away from its data may still be used where it was trained. */
static bool locate(const SavedRun *run, Names *paths, Arena *arena, Error *error) {
  const char **found = arena_allocate(arena, paths->count, sizeof *found, error);
  for (size_t i = 0; found != NULL && i < paths->count; i++) {
    Path path = record_locate(run->record, run->paths[RUN_RECORD], paths->items[i]);
    bool is_there = access(path.text, F_OK) == 0 && !file_is_same(path.text, paths->items[i]);
    found[i] =
        is_there ? arena_copy_text(arena, path.text, strlen(path.text), error) : paths->items[i];
    if (found[i] == NULL) return false;
  }
  return (paths->items = found) != NULL;
}

bool training_rows_recognise(const SavedRun *run, Job *job, const DataOptions *given,
                             RowSet *trained_rows, Acquaintance *found, Error *error) {
  Flags flags = {.request = train_request_parts};
  TrainRequest request = {0};
  bool ok = record_lend_options(run->record, &flags, error);
  train_request_parse(&flags, job, &request);
  DataOptions data = request.data;
  data.privacy = protection_of_data(&request.privacy, run->record);
  data.description = run->described->description;
  data.batch = &run->described->batch;
  data.task = run->described->task;
  data.trained_rows = trained_rows;
  data.pipes = given->pipes;
  data.warn = NULL;
  Arena arena = {0};
  ok = ok && locate(run, &data.paths, &arena, error) &&
       locate(run, &data.test_paths, &arena, error) && compare(run, data, given, found, error);
  arena_destroy(&arena);
  flags_destroy(&flags);
  return ok;
}
