/* Scores a trained model on rows in this process, with the metrics of its task. */
#ifndef HANSA_LEARNING_SCORES_H
#define HANSA_LEARNING_SCORES_H

#include "learning/predictor.h"

/* In the order of SCORE_EXAMPLES and the others. One that is undefined is NaN. */
typedef struct {
  HansaMetric items[MAX_SCORES];
  size_t count;
} Scores;

bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error);

/* The one to quote, such as the accuracy. */
static inline HansaMetric scores_main(const Scores *scores) {
  return scores->items[scores->count > SCORE_MAIN ? SCORE_MAIN : SCORE_LOSS];
}

#endif
