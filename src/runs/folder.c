#include "runs/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/parameter_file.h"
#include "programs/model_file.h"
#include "runs/checkpoint.h"
#include "runs/metrics/tensorboard.h"
#include "runs/record.h"

static const char *const file_names[RUN_FILE_COUNT] = {
    [RUN_RECORD] = "run.json",
    [RUN_METRICS] = "metrics.csv",
    [RUN_MODEL] = "model.safetensors",
    [RUN_GRAPH] = "model.pb",
    [RUN_PARAMETERS] = PARAMETER_FILE_NAME,
    [RUN_TASK] = "task.hansa",
    [RUN_TASK_FOLDER] = "task",
    [RUN_TASK_FUNCTIONS + TASK_PREDICT] = "task/predict.pb",
    [RUN_TASK_FUNCTIONS + TASK_EXPORT] = "task/export.pb",
    [RUN_TASK_FUNCTIONS + TASK_MEASURE] = "task/measure.pb",
    [RUN_TASK_FUNCTIONS + TASK_SCORE] = "task/score.pb",
    [RUN_REPORT] = "report.html",
    [RUN_EVENTS] = "events.out.tfevents.hansa",
    [RUN_LEDGER] = "ledger.csv",
    [RUN_CHECKPOINTS] = "checkpoints",
    [RUN_MEMORY] = "checkpoints/memory.bin"};

bool run_paths(const char *folder, Arena *arena, const char *paths[RUN_FILE_COUNT], Error *error) {
  for (size_t i = 0; i < RUN_FILE_COUNT; i++) {
    char *path = file_join(folder, file_names[i], error);
    if (arena_take(arena, path, error) == NULL) return false;
    paths[i] = path;
  }
  return true;
}

static bool exists(const char *path) { return lstat(path, &(struct stat){0}) == 0; }

/* The system drops the lock when the process ends, however it ends. */
static bool lock(RunFolder *folder, Error *error) {
  bool made = !exists(folder->path);
  if (!file_make_folders(folder->path, error)) return false;
  folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder->lock < 0) return fail_file("open the folder", folder->path, error);
  if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0) return folder->made = made, true;
  if (errno != EWOULDBLOCK) return fail_file("lock", folder->path, error);
  error_set(error, HANSA_UNAVAILABLE, "'%s' is in use: another run has it locked", folder->path);
  return fail_hint(error, "wait for that run to end, or give --out another folder");
}

static bool claim(RunFolder *folder, FolderUse use, Error *error) {
  bool recorded = exists(folder->paths[RUN_RECORD]);
  if (recorded && use == FOLDER_FOR_RESUMING)
    return (folder->previous = record_read(folder->paths[RUN_RECORD], error)) != NULL;
  for (size_t i = 0; i < RUN_FILE_COUNT; i++) {
    if (!exists(folder->paths[i])) continue;
    error_set(error, HANSA_DATA_ERROR, "'%s' already holds %s", folder->path,
              recorded ? "a run" : file_names[i]);
    return fail_hint(error, "%sgive --out a new folder, or remove what is there",
                     recorded && use == FOLDER_FOR_TRAINING ? "add --resume to carry it on, " : "");
  }
  return true;
}

RunFolder *run_folder_open(const char *path, FolderUse use, Error *error) {
  RunFolder *folder = memory_allocate(1, sizeof *folder, error);
  if (folder == NULL) return NULL;
  *folder = (RunFolder){.path = path, .lock = -1};
  if (run_paths(folder->path, &folder->arena, folder->paths, error) && lock(folder, error) &&
      claim(folder, use, error))
    return folder;
  run_folder_close(folder);
  return NULL;
}

void run_folder_close(RunFolder *folder) {
  if (folder == NULL) return;
  if (folder->metrics != NULL) fclose(folder->metrics);
  if (folder->events != NULL) fclose(folder->events);
  /* This removes only an empty folder. */
  if (folder->made) rmdir(folder->path);
  if (folder->lock >= 0) close(folder->lock);
  json_object_put(folder->previous);
  json_object_put(folder->record);
  arena_destroy(&folder->arena);
  memory_free(folder);
}

/* What file_replace leaves of one of our files, when it is killed halfway. */
static void remove_partial_files(const char *path) {
  static const char pattern[] =
      "@(run.json|model.*|parameters.*|task.hansa|report.html|round-*).+([0-9]).partial";
  DIR *listing = opendir(path);
  if (listing == NULL) return;
  for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
    if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
      unlinkat(dirfd(listing), entry->d_name, 0);
  closedir(listing);
}

bool run_folder_start(RunFolder *folder, json_object *record, Error *error) {
  folder->record = record;
  remove_partial_files(folder->path);
  remove_partial_files(folder->paths[RUN_CHECKPOINTS]);
  return (folder->previous != NULL || json_write_file(folder->paths[RUN_RECORD], record, error)) &&
         file_make_folders(folder->paths[RUN_CHECKPOINTS], error);
}

static bool flush(FILE *file, const char *path, Error *error) {
  return (fflush(file) == 0 && !ferror(file)) || fail_file("write", path, error);
}

static bool rewind_metrics(RunFolder *folder, size_t round_count, const Metrics *metrics,
                           History *history, Error *error) {
  const char *path = folder->paths[RUN_METRICS];
  if (round_count > 0) {
    if (!history_read(path, round_count, &folder->arena, history, error)) return false;
    if (history->round_count < round_count || history->column_count != metrics->count) {
      error_set(error, HANSA_DATA_ERROR, "'%s' lacks some of the %zu rounds that are saved", path,
                round_count);
      return fail_hint(error, "restore it, or start a new run from this one's model with --init");
    }
  }
  folder->metrics = fopen(path, "ae");
  if (folder->metrics == NULL ||
      ftruncate(fileno(folder->metrics), (off_t)history->byte_count) != 0)
    return fail_file("write", path, error);
  /* Names are made of the language's identifiers, so none needs quoting. */
  for (size_t i = 0; round_count == 0 && i < metrics->count; i++)
    fprintf(folder->metrics, "%s%c", metrics->items[i].name, i + 1 < metrics->count ? ',' : '\n');
  return flush(folder->metrics, path, error);
}

static bool set_rounds_saved(RunFolder *folder, size_t count, Error *error) {
  return json_attach(folder->record, "rounds_saved", json_object_new_uint64(count), error) != NULL;
}

bool run_folder_rewind(RunFolder *folder, Job *job, const TrainRequest *request, Training *training,
                       Metrics *metrics, History *history, Error *error) {
  if (!checkpoint_restore(folder->paths[RUN_CHECKPOINTS], training, job, error)) return false;
  size_t wanted = request->rounds;
  if (training->round > wanted) {
    error_set(error, HANSA_DATA_ERROR, "--rounds is %zu, and '%s' has already done %zu", wanted,
              folder->path, training->round);
    return fail_hint(error, "--rounds counts from the start of the run; give a larger number");
  }
  *history = (History){0};
  if (!rewind_metrics(folder, training->round, metrics, history, error)) return false;
  if (request->saving.writes_events) {
    folder->events = fopen(folder->paths[RUN_EVENTS], "we");
    if (folder->events == NULL) return fail_file("write", folder->paths[RUN_EVENTS], error);
    tensorboard_begin(folder->events);
  }
  for (size_t round = 0; round < history->round_count; round++) {
    history_recall(history, round, metrics);
    if (folder->events != NULL) tensorboard_add_round(folder->events, metrics);
  }
  return set_rounds_saved(folder, training->round, error) &&
         run_folder_set_status(folder, "running", error);
}

bool run_folder_add_round(RunFolder *folder, const Metrics *metrics, Error *error) {
  for (size_t i = 0; i < metrics->count; i++)
    fprintf(folder->metrics, "%s%c",
            i < metrics->measured && !(i == METRIC_SECONDS && folder->is_private)
                ? metric_label(metrics->items[i].value).text
                : "",
            i + 1 < metrics->count ? ',' : '\n');
  if (folder->events != NULL) tensorboard_add_round(folder->events, metrics);
  return flush(folder->metrics, folder->paths[RUN_METRICS], error) &&
         (folder->events == NULL || flush(folder->events, folder->paths[RUN_EVENTS], error));
}

bool run_folder_save(RunFolder *folder, Training *training, Metadatum about_model, Error *error) {
  /* A checkpoint is of no use without the metrics that lead up to it. */
  if (fsync(fileno(folder->metrics)) != 0)
    return fail_file("write", folder->paths[RUN_METRICS], error);
  return checkpoint_save(folder->paths[RUN_CHECKPOINTS], training, error) &&
         model_write(folder->paths[RUN_MODEL], training_model(training), training->program->model,
                     about_model, error) &&
         set_rounds_saved(folder, training->round, error) &&
         json_write_file(folder->paths[RUN_RECORD], folder->record, error);
}

bool run_folder_set_status(RunFolder *folder, const char *status, Error *error) {
  return json_attach_text(folder->record, "status", status, error) &&
         json_write_file(folder->paths[RUN_RECORD], folder->record, error);
}
