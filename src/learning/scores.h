/* Scores a trained model on labelled rows in this process, with the metrics of its task. */
#ifndef HANSA_LEARNING_SCORES_H
#define HANSA_LEARNING_SCORES_H

#include "learning/predictor.h"

enum { SCORE_EXAMPLES, SCORE_LOSS, SCORE_MAIN, SCORE_OTHER, SCORE_COUNT };

/* examples, loss, and then accuracy and auc, or rmse and r2. One that is undefined is NaN. With
 * more than two classes, the AUC is the mean over each class against the rest. */
typedef struct {
  HansaMetric items[SCORE_COUNT];
} Scores;

bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error);

static inline size_t likeliest_class(const double *probabilities, size_t count) {
  size_t best = 0;
  for (size_t i = 1; i < count; i++) best = probabilities[i] > probabilities[best] ? i : best;
  return best;
}

#endif
