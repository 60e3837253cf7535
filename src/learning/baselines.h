/* Trains the same model on all rows pooled, and on single clients alone, to show what federating
 * gained or cost. */
#ifndef HANSA_LEARNING_BASELINES_H
#define HANSA_LEARNING_BASELINES_H

#include "learning/scores.h"
#include "learning/training.h"

enum { MAX_LONE_CLIENTS = 20 };

/* Each score is on all the test rows. */
typedef struct {
  const char *metric;
  double federated, pooled, alone; /* the last is a mean over the clients that were tried */
  size_t lone_count;
} Baselines;

/* Pooled training takes as many steps as the federation did. An algorithm that `pools` trains the
 * baselines too, each until it has converged, or for the `model_rounds` of a model that grows. */
bool baselines_run(Job *job, const TrainRequest *request, Training *federated, size_t cohort_size,
                   bool pools, size_t model_rounds, Baselines *baselines, Error *error);

static inline Predictor training_predictor(const Training *training) {
  return (Predictor){training->execution->engine, training->program->functions[TRAINING_OUTPUTS],
                     training_model(training), &training->program->task, training->clients.dataset};
}

#endif
