/* Applies a trained model to rows in this process, and has its task turn the outputs into
 * predictions. */
#ifndef HANSA_LEARNING_PREDICTOR_H
#define HANSA_LEARNING_PREDICTOR_H

#include "programs/batches.h"
#include "runtime/engine.h"

typedef struct {
  Engine *engine;
  Value *outputs, *model; /* see TRAINING_OUTPUTS */
  const Dataset *dataset;
} Predictor;

/* Is given output_count numbers: probabilities, or a value in the user's units. `label` is NULL if
 * the rows have none. Each place of a text is a visit. */
typedef bool PredictionVisitor(void *state, const double *prediction, const void *label,
                               Error *error);

bool predictor_visit(const Predictor *predictor, const Rows *rows, RowRange range,
                     PredictionVisitor *visit, void *state, Error *error);

static inline RowRange range_of_all(const Rows *rows) {
  return (RowRange){0, (uint32_t)rows->count};
}

#endif
