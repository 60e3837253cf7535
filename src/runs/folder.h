/* Writes the folder that --out names while a run goes on, and keeps other runs out of it. */
#ifndef HANSA_RUNS_FOLDER_H
#define HANSA_RUNS_FOLDER_H

#include <stdio.h>

#include "formats/safetensors.h"
#include "learning/training.h"
#include "runs/metrics/history.h"

typedef enum {
  RUN_RECORD,
  RUN_METRICS,
  RUN_MODEL,
  RUN_GRAPH, /* the model's forward pass, as a Computation */
  RUN_PARAMETERS,
  RUN_TASK, /* a copy of its source */
  RUN_TASK_FOLDER,
  RUN_TASK_FUNCTIONS, /* a file in that folder for each TaskFunction */
  RUN_REPORT = RUN_TASK_FUNCTIONS + TASK_FUNCTION_COUNT,
  RUN_EVENTS,
  RUN_LEDGER,
  RUN_CHECKPOINTS,
  RUN_MEMORY,
  RUN_FILE_COUNT
} RunFile;

/* The paths live in the arena. */
bool run_paths(const char *folder, Arena *arena, const char *paths[RUN_FILE_COUNT], Error *error);

typedef struct {
  Arena arena;
  const char *path, *paths[RUN_FILE_COUNT];
  int lock;
  bool made;             /* the folder did not exist */
  bool is_private;       /* it holds only what an epsilon covers, and so no timings */
  json_object *previous; /* the record of the run to resume, or NULL */
  json_object *record;   /* set once it has started */
  FILE *metrics, *events;
} RunFolder;

typedef enum { FOLDER_FOR_TRAINING, FOLDER_FOR_RESUMING, FOLDER_FOR_ANALYSIS } FolderUse;

/* Makes the folder and locks it. Refuses one that holds a run, unless that is to be resumed. */
RunFolder *run_folder_open(const char *path, FolderUse use, Error *error);
/* Accepts NULL. A folder that was made for a run that never started is removed. */
void run_folder_close(RunFolder *folder);

/* Takes the record, also on failure, and writes it if the run is new. Call it before
 * training_start, whose memory goes in the folder. */
bool run_folder_start(RunFolder *folder, json_object *record, Error *error);
/* Restores the last checkpoint, if there is one, and cuts the logs back to it. The metrics become
 * those of its round, and the history, which the folder owns, those of all up to it. */
bool run_folder_rewind(RunFolder *folder, Job *job, const TrainRequest *request, Training *training,
                       Metrics *metrics, History *history, Error *error);

bool run_folder_add_round(RunFolder *folder, const Metrics *metrics, Error *error);
/* Saves a checkpoint and the model, which gets that metadata unless its key is NULL. */
bool run_folder_save(RunFolder *folder, Training *training, Metadatum about_model, Error *error);
/* Rewrites run.json with how the run stands, such as "finished". */
bool run_folder_set_status(RunFolder *folder, const char *status, Error *error);

#endif
