/* Saves and restores a run's checkpoints. Each round-N.safetensors holds the server's state, the
 * table of the clients' memory, and a checksum of both. The records that the table names are in
 * memory.bin. */
#ifndef HANSA_RUNS_CHECKPOINT_H
#define HANSA_RUNS_CHECKPOINT_H

#include "jobs/job.h"
#include "learning/training.h"

/* Saves the training atomically, and then removes all but the last KEPT_CHECKPOINTS. */
bool checkpoint_save(const char *folder, Training *training, Error *error);
/* Moves a training that has just started to the last checkpoint that is whole, and warns of later
 * ones that are not. With no checkpoint it stays as it is; with only damaged ones it fails. */
bool checkpoint_restore(const char *folder, Training *training, Job *job, Error *error);

#endif
