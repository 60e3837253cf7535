/* Judges from a run's metrics whether it has converged, which of its tests was best, and whether it
 * should end before its last round. A resumed run passes its saved metrics through it again, and so
 * decides as an unbroken one does. */
#ifndef HANSA_RUNS_METRICS_STOPPING_H
#define HANSA_RUNS_METRICS_STOPPING_H

#include "base/list.h"
#include "runs/metrics/history.h"

typedef enum {
  PROGRESS_GOES_ON,
  PROGRESS_CONVERGED, /* so the algorithm says */
  PROGRESS_LEVEL,     /* the training loss has stopped falling */
  PROGRESS_OVERFITS   /* only the test loss has */
} Progress;

/* Set the first four fields, call stopping_start, and end with stopping_destroy. */
typedef struct {
  bool judges;         /* whether it has converged */
  bool ends_converged; /* that ends the run */
  size_t patience, eval_every;

  /* The places of metrics in a row. One that the run lacks is at `column_count`. */
  size_t column_count, train_loss, test_loss, verdict;
  double *row, *best_row; /* the latest round's, and that of the best test that was due */
  LIST(double) totals;    /* of the training losses so far, after each round that had one */
  Progress progress;
  double least_fall, marked_loss; /* the test loss that last fell by so much, and its round */
  size_t marked_round;
  size_t tests_since_best;
  bool is_latest_best; /* no test is known to have been better than this round's model */
} Stopping;

/* The metrics have all been declared. */
bool stopping_start(Stopping *stopping, const Metrics *metrics, Error *error);
void stopping_destroy(Stopping *stopping);

/* Call these in turn for each round: after its training, and after any test. The second says
 * whether the round's model is to be kept as the best. */
bool stopping_note_training(Stopping *stopping, const Metrics *metrics, Error *error);
bool stopping_note_test(Stopping *stopping, const Metrics *metrics);
/* Does both for each round of a history that has the same metrics. */
bool stopping_replay(Stopping *stopping, const History *history, Error *error);

/* The round whose model the run keeps. */
size_t stopping_best_round(const Stopping *stopping);
/* Makes the metrics those of that round. */
void stopping_recall_best(const Stopping *stopping, Metrics *metrics);

static inline bool stopping_has_converged(const Stopping *stopping) {
  return stopping->progress != PROGRESS_GOES_ON;
}

static inline bool stopping_lost_patience(const Stopping *stopping) {
  return stopping->patience > 0 && stopping->tests_since_best >= stopping->patience;
}

static inline bool stopping_is_over(const Stopping *stopping) {
  return (stopping->ends_converged && stopping_has_converged(stopping)) ||
         stopping_lost_patience(stopping);
}

#endif
