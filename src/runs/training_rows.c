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

/* Data that cannot be read as the run's was is simply other data. A private run's record has no
 * digest of its rows, so there the names of the files must do. */
static bool read_as_trained(const SavedRun *run, DataOptions data, bool is_named, bool *is_same,
                            bool *has_own_test, Error *error) {
  Error cause = {0};
  data.held_out->tags.count = 0;
  Dataset *dataset = dataset_load(&data, &cause);
  if (cause.status == HANSA_NO_MEMORY) return *error = cause, false;
  *is_same = dataset != NULL && is_named && json_object_object_get_ex(run->record, "privacy", NULL);
  /* A source with a test set of its own is scored on that. */
  if (dataset != NULL && dataset->has_separate_test && data.test_paths.count == 0)
    *has_own_test = true;
  bool ok = dataset == NULL || *is_same || inputs_have_rows(run->record, dataset, is_same, error);
  dataset_destroy(dataset);
  return ok;
}

static bool compare(const SavedRun *run, DataOptions data, Names given, Acquaintance *found,
                    Error *error) {
  Names trained = data.paths;
  size_t shared = count_shared(given, trained);
  bool is_same = false, has_own_test = false;
  if (shared > 0 && !read_as_trained(run, data, true, &is_same, &has_own_test, error)) return false;
  data.paths = given;
  if (!is_same && shared < given.count && given.count == trained.count &&
      !read_as_trained(run, data, false, &is_same, &has_own_test, error))
    return false;
  if (is_same && shared > 0 && shared < given.count) {
    error_set(error, HANSA_USAGE_ERROR,
              "the run trained on some of these files, and not on others");
    return fail_hint(error,
                     "score the two kinds apart, or add --all-rows to score the training rows too");
  }
  *found = has_own_test         ? ROWS_ARE_NEW
           : trained.count == 0 ? ROWS_MAY_BE_A_SITES
           : is_same    ? data.held_out->tags.count > 0 ? ROWS_WERE_SPLIT : ROWS_WERE_TRAINED
           : shared > 0 ? ROWS_HAVE_CHANGED
                        : ROWS_ARE_NEW;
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
                             RowSet *held_out, Acquaintance *found, Error *error) {
  Flags flags = {.request = train_request_parts};
  TrainRequest request = {0};
  const Option *option;
  bool ok = true;
  for (size_t i = 0; ok && (option = option_at(train_request_parts, i)) != NULL; i++)
    ok = option->recording == RECORD_NOTHING ||
         record_lend_option(run->record, option, &flags, error);
  train_request_parse(&flags, job, &request);
  DataOptions data = request.data;
  data.privacy = protection_of_data(&request.privacy, run->record);
  data.description = run->described->description;
  data.batch = &run->described->batch;
  data.task = run->described->task;
  data.held_out = held_out;
  data.pipes = given->pipes;
  data.warn = NULL;
  Arena arena = {0};
  ok = ok && locate(run, &data.paths, &arena, error) &&
       locate(run, &data.test_paths, &arena, error) &&
       compare(run, data, given->paths, found, error);
  arena_destroy(&arena);
  flags_destroy(&flags);
  return ok;
}
