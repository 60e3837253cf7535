/* Compiles the functions by which a task turns a model's outputs into predictions and scores. A run
 * saves them, so using its model needs no source. They are written in library/tasks/serving.hansa.
 */
#ifndef HANSA_PROGRAMS_TASK_PROGRAM_H
#define HANSA_PROGRAMS_TASK_PROGRAM_H

#include "data/dataset.h"
#include "ir/computation.h"
#include "programs/compilation.h"

typedef enum {
  TASK_PREDICT, /* outputs -> a named struct of tensors, each with an axis of rows */
  TASK_EXPORT,  /* outputs -> one of those, in float32 and in a struct that names it */
  TASK_MEASURE, /* <outputs,batch> -> <sums of float64,rows to keep> */
  TASK_SCORE,   /* <all the sums,all the rows that were kept> -> named scalars */
  TASK_FUNCTION_COUNT
} TaskFunction;

/* The first two scores of any task. Its main one follows, if it has more. */
enum { SCORE_EXAMPLES, SCORE_LOSS, SCORE_MAIN, MAX_SCORES = 64 };

/* Start from {0}. Its names live in the arena of the compilation that made it. */
typedef struct {
  Value *functions[TASK_FUNCTION_COUNT];
  Names output_names; /* of the places along the last axis of a prediction */
  Names score_names;
} TaskProgram;

/* What a task's `create` is told of the data. */
const Term *task_describe_data(Compilation *compilation, const Dataset *dataset);

/* Sizes and shares that the task has settled for some data. */
typedef struct {
  int64_t output_count, output_rank;
  double least_share; /* of the rows, that decides any one output */
} TaskFacts;

/* In these two, `data` is from task_describe_data. */
bool task_find_facts(Compilation *compilation, const Term *module, const Term *data,
                     TaskFacts *facts, Names *output_names);
bool task_trace(Compilation *compilation, const Term *module, const Term *data, const Type *outputs,
                const Type *batch, const Node *lambdas[TASK_FUNCTION_COUNT]);
/* Checks functions that were traced or read from files, and sets all but the output names. */
bool task_program_start(TaskProgram *task, Compilation *compilation, const Node *const *lambdas);

void task_program_destroy(TaskProgram *task);

static inline const Type *task_result_type(const TaskProgram *task, TaskFunction function) {
  return computation_type(task->functions[function])->result;
}

#endif
