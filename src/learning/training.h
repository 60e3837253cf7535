/* Runs a compiled training program on a data set, one round or one test at a time. It holds the
 * server's state, and knows nothing of files or reports. */
#ifndef HANSA_LEARNING_TRAINING_H
#define HANSA_LEARNING_TRAINING_H

#include <string.h>

#include "clients/clients.h"
#include "jobs/execution.h"
#include "programs/training_program.h"
#include "service/methods.h"

/* With this metric above 0, an algorithm says that more rounds would not help. */
#define METRIC_CONVERGED "converged"

/* One of a round's metrics, which is a float or a signed integer. */
static inline double metric_number(const Value *value) {
  return value->dtype == DTYPE_FLOAT32   ? *(const float *)value->data
         : value->dtype == DTYPE_FLOAT64 ? *(const double *)value->data
                                         : (double)value_integer(value, 0);
}

/* The number of that name among a struct of metrics, or NULL. */
static inline const Value *metric_find(const Type *type, const Value *metrics, const char *name) {
  size_t field = type_find_field(type, name);
  return field < type->count && type->fields[field].type->kind == TYPE_TENSOR
             ? metrics->items[field]
             : NULL;
}

/* It must not move once started. */
typedef struct {
  TrainingProgram *program;
  Execution *execution;
  Clients clients;
  Value *state;
  Value *cache;      /* at the clients, if the algorithm keeps one and they still have it */
  bool is_prepared;  /* see TRAINING_PREPARE */
  Value *best;       /* with --patience, the model that has tested best; else NULL */
  bool prefers_best; /* to the latest model */
  size_t round;      /* how many are done */
  uint64_t saved_rounds[KEPT_CHECKPOINTS]; /* of the checkpoints, newest first */
  Memories *saved_memories;                /* the clients', if checkpoints hold them */
  const Wire__ClientRequest *request;      /* if sites or ranks hold these clients themselves */
  Printer printer;                         /* optional: for what rounds and tests print */
  /* Optional: is shown a round's metrics while the state and the memory are still as they were. */
  void (*inspect)(void *inspector, const Value *metrics);
  void *inspector;
} Training;

/* Call training_destroy whether or not it succeeds. */
bool training_start(Training *training, TrainingProgram *program, Execution *execution,
                    const Dataset *dataset, const ClientOptions *options, Error *error);
/* Comes before the first round. For the path, see memories_create. */
bool training_start_memories(Training *training, const char *path, Error *error);
void training_destroy(Training *training);

static inline void training_note_checkpoint(Training *training) {
  if (training->saved_rounds[0] == training->round) return;
  memmove(training->saved_rounds + 1, training->saved_rounds,
          (KEPT_CHECKPOINTS - 1) * sizeof(uint64_t));
  training->saved_rounds[0] = training->round;
}

/* Has any sites forget the run or, if it is saved, all of it that --resume would not need. */
void training_leave_sites(Training *training, bool is_saved);

/* `items` are the cohort's clients. Gives the round's metrics. A failure leaves the state and the
 * clients' memory as they were. */
Value *training_round(Training *training, const uint32_t *items, size_t count, Error *error);
/* Gives the model's metrics on the test rows, of which there are some, and then any personal ones.
 */
Value *training_test(Training *training, Error *error);

/* Both are borrowed until the next round. The second is the one that the run ends with. */
static inline Value *training_latest_model(const Training *training) {
  return training->state->items[training->program->model_field];
}

static inline Value *training_model(const Training *training) {
  return training->prefers_best ? training->best : training_latest_model(training);
}

static inline void training_keep_as_best(Training *training) {
  value_release(training->best);
  training->best = value_retain(training_latest_model(training));
}

#endif
