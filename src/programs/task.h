/* Reads what a task module declares before any data is loaded: the columns of its batches, and the
 * defaults that it prefers. docs/tasks.md describes the module. */
#ifndef HANSA_PROGRAMS_TASK_H
#define HANSA_PROGRAMS_TASK_H

#include "data/batch_columns.h"
#include "programs/parts.h"

#define OWN_TASK "own"

/* Start from {0}, and end with arena_destroy. It must not move while `data` refers to it. */
typedef struct {
  Arena arena;
  Label name; /* for the data's description: the library's, or OWN_TASK, since a file may move */
  BatchColumns batch;
  const char *model, *algorithm; /* to use if the user names none; either may be NULL */
  Override *defaults;            /* of the other parts' settings */
  size_t default_count;
} Task;

/* Loads the task that the parts name. If they name none, it stays empty. */
bool task_read(Task *task, Types *types, const Parts *parts, Error *error);
/* Has the data read for that task, unless it is empty. */
void task_choose_columns(const Task *task, DataOptions *data);

#endif
