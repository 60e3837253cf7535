/* Scores a trained model on rows in this process, with the metrics of its task. */
#ifndef HANSA_LEARNING_SCORES_H
#define HANSA_LEARNING_SCORES_H

#include "learning/predictor.h"

/* In the order of SCORE_EXAMPLES and the others. One that is undefined is NaN. */
typedef struct {
  HansaMetric items[MAX_SCORES];
  size_t count;
} Scores;

/* The range is that of all the rows, or lies within one client's. */
bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error);
/* The same in two steps. The first gives <the sums,the rows that were kept>, of some rows. */
Value *scores_total(const Predictor *predictor, const Rows *rows, RowRange range, Error *error);
bool scores_from_totals(const Predictor *predictor, Value *sums, Value *kept, Scores *scores,
                        Error *error);
/* Where no rows were kept, the scores that need them are NaN. */
bool scores_from_sums(const Predictor *predictor, Value *sums, Scores *scores, Error *error);

/* The one to quote, such as the accuracy. */
static inline HansaMetric scores_main(const Scores *scores) {
  return scores->items[scores->count > SCORE_MAIN ? SCORE_MAIN : SCORE_LOSS];
}

#endif
