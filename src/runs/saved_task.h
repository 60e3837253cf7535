/* Keeps a run's task in its folder, so that the model can be used after the task's file has gone.
 */
#ifndef HANSA_RUNS_SAVED_TASK_H
#define HANSA_RUNS_SAVED_TASK_H

#include "formats/protobuf.h"
#include "ir/parameter.h"
#include "runs/folder.h"

/* Adds "predictions" to a record: the fields that the task predicts, and the names along their last
 * axis. */
bool saved_task_record(const TaskProgram *task, json_object *record, Error *error);
/* Writes the task's source, if it has any, and its compiled functions. */
bool saved_task_write(const RunFolder *folder, const TrainingProgram *program, Error *error);

/* `described` is from the record's description, and `outputs` is the type of the model's. */
bool saved_task_read(const char *const *paths, const json_object *record, const Dataset *described,
                     const Type *outputs, Resolver resolver, Compilation *compilation,
                     TaskProgram *task);

#endif
