/* Was federating worth it? The same model, trained on all rows pooled and by clients alone. */
#ifndef HANSA_JOBS_BASELINES_H
#define HANSA_JOBS_BASELINES_H

#include "jobs/scores.h"
#include "jobs/training.h"

enum { MAX_LONE_CLIENTS = 20 };

/* Each score is on all the test rows. */
typedef struct {
  const char *metric;
  double federated, pooled, alone; /* the last is a mean over the clients that were tried */
  size_t lone_count;
} Baselines;

/* Pooled training takes as many steps as the federation did. Emits a result, and adds it to the
   run's record if there is one. */
bool baselines_run(Job *job, Training *federated, size_t cohort_size, Baselines *baselines,
                   json_object *record, Error *error);

static inline Predictor training_predictor(const Training *training) {
  return (Predictor){training->execution->engine, training->learner->functions[LEARNER_OUTPUTS],
                     training_model(training), training->clients.dataset};
}

#endif
