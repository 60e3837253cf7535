/* A trained model at work on rows, in this process. */
#ifndef HANSA_JOBS_PREDICTOR_H
#define HANSA_JOBS_PREDICTOR_H

#include "jobs/batches.h"
#include "runtime/engine.h"

typedef struct {
  Engine *engine;
  Value *outputs, *model; /* see LEARNER_OUTPUTS */
  const Dataset *dataset;
} Predictor;

/* Is given output_count numbers: probabilities, or a value in the user's units. `label` is NULL if
 * the rows have none. Each place of a text is a visit. */
typedef bool PredictionVisitor(void *state, const double *prediction, const void *label,
                               Error *error);

bool predictor_visit(const Predictor *predictor, const Rows *rows, Run run,
                     PredictionVisitor *visit, void *state, Error *error);

static inline Run run_of_all(const Rows *rows) { return (Run){0, (uint32_t)rows->count}; }

#endif
