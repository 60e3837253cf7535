/* Applies a trained model to rows in this process, a batch at a time. Its task then turns the
 * outputs into predictions or scores. */
#ifndef HANSA_LEARNING_PREDICTOR_H
#define HANSA_LEARNING_PREDICTOR_H

#include "programs/task_program.h"
#include "runtime/engine.h"

typedef struct {
  Engine *engine;
  Value *outputs, *model; /* see TRAINING_OUTPUTS */
  const TaskProgram *task;
  const Dataset *dataset;
} Predictor;

/* Is given the function's result for that many rows. */
typedef bool BatchVisitor(void *state, Value *result, size_t row_count, Error *error);

/* The function is TASK_PREDICT, for which the rows need no labels, or TASK_MEASURE. A task
 * that compares rows measures the whole range as one batch. */
bool predictor_visit(const Predictor *predictor, TaskFunction function, const Rows *rows,
                     RowRange range, BatchVisitor *visit, void *state, Error *error);
/* Takes the argument. NULL gives NULL. */
Value *predictor_call(const Predictor *predictor, Value *function, Value *argument, Error *error);

#endif
