/* Chooses between the native engine and the PyTorch one, which only the Python package can lend. */
#ifndef HANSA_JOBS_ENGINE_CHOICE_H
#define HANSA_JOBS_ENGINE_CHOICE_H

#include "jobs/execution_options.h"
#include "jobs/job.h"

/* Opens the lent engine and hands it the clients, if the options ask for it or the program that has
 * been compiled needs it. *device is NULL until that has been done, and is then the device's name.
 */
bool engine_choose(Engine *engine, const Job *job, const ExecutionOptions *options,
                   const char **device, Error *error);

/* Such as "the torch engine on cuda:0 in bfloat16". */
Label engine_label(const ExecutionOptions *options, const char *device);
/* Adds the same to a run's record. */
bool engine_record(const ExecutionOptions *options, const char *device, json_object *record,
                   Error *error);

#endif
