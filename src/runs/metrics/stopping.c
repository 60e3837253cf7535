#include "runs/metrics/stopping.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Where the algorithm gives no verdict, the losses do, but not before this many rounds. Progress is
 * a fall by this share of the loss's first value. */
enum { FEWEST_ROUNDS = 60 };
#define LEAST_PROGRESS 0.004

bool stopping_start(Stopping *stopping, const Metrics *metrics, Error *error) {
  size_t count = stopping->column_count = metrics->count;
  stopping->train_loss = metrics_find(metrics, "train_loss");
  stopping->test_loss = metrics_find(metrics, "test_loss");
  stopping->verdict = metrics_find(metrics, METRIC_CONVERGED);
  stopping->judges &= stopping->verdict < count || stopping->train_loss < count;
  stopping->is_latest_best = true;
  if (stopping->ends_converged && !stopping->judges) {
    error_set(error, HANSA_USAGE_ERROR,
              "--until-converged needs an algorithm that reports `converged` or `train_loss`");
    return fail_hint(error, "leave it out, and give --rounds");
  }
  if (stopping->patience > 0 && stopping->test_loss == count) {
    error_set(error, HANSA_USAGE_ERROR,
              "--patience needs test rows, and a task that reports a loss");
    return fail_hint(error, "hold rows out with --test-fraction or --test-every, or give --test");
  }
  stopping->row = memory_allocate(2 * count, sizeof *stopping->row, error);
  if (stopping->row != NULL) stopping->best_row = stopping->row + count;
  return stopping->row != NULL && list_push(&stopping->totals, 0.0, error);
}

void stopping_destroy(Stopping *stopping) {
  memory_free(stopping->row);
  memory_free(stopping->totals.items);
}

/* Holds the last quarter of the rounds against the quarter before. */
static bool has_levelled_off(const double *totals, size_t rounds) {
  if (rounds < FEWEST_ROUNDS) return false;
  size_t quarter = rounds / 4;
  double last = totals[rounds] - totals[rounds - quarter],
         before = totals[rounds - quarter] - totals[rounds - 2 * quarter],
         first = totals[1] * (double)quarter;
  /* A loss that has ended above its start has gone astray, and has not settled. */
  double margin = LEAST_PROGRESS * fabs(first);
  return before - last <= margin && last <= first + margin;
}

static bool judge_training(Stopping *stopping, Error *error) {
  if (!stopping->judges) return true;
  if (stopping->verdict < stopping->column_count) {
    stopping->progress =
        stopping->row[stopping->verdict] > 0 ? PROGRESS_CONVERGED : PROGRESS_GOES_ON;
    return true;
  }
  double loss = stopping->row[stopping->train_loss],
         total = stopping->totals.items[stopping->totals.count - 1];
  if (isfinite(loss) && !list_push(&stopping->totals, total + loss, error)) return false;
  stopping->progress = has_levelled_off(stopping->totals.items, stopping->totals.count - 1)
                           ? PROGRESS_LEVEL
                           : PROGRESS_GOES_ON;
  return true;
}

/* A flexible model goes on lowering its training loss long after it has begun to learn noise. That
 * is taken to be so once the later half of the run has brought the test loss no progress. */
static void look_for_overfitting(Stopping *stopping, double loss, size_t round) {
  if (stopping->marked_round == 0) stopping->least_fall = LEAST_PROGRESS * fabs(loss);
  if (stopping->marked_round == 0 || loss < stopping->marked_loss - stopping->least_fall) {
    stopping->marked_loss = loss;
    stopping->marked_round = round;
  }
  double first = stopping->totals.count > 1 ? stopping->totals.items[1] : 0;
  if (stopping->progress == PROGRESS_GOES_ON && round >= FEWEST_ROUNDS &&
      round >= 2 * stopping->marked_round && stopping->row[stopping->train_loss] < first)
    stopping->progress = PROGRESS_OVERFITS;
}

/* A run's last round is tested even if no test is due. A longer run would not have made that test,
 * so it may choose the model, but counts for nothing later. */
static bool judge_test(Stopping *stopping) {
  const double *row = stopping->row;
  double loss = stopping->test_loss < stopping->column_count ? row[stopping->test_loss] : NAN;
  size_t round = (size_t)row[METRIC_ROUND];
  bool counts = !isnan(loss) && stopping->eval_every > 0 && round % stopping->eval_every == 0;
  if (stopping->patience == 0) {
    if (counts && stopping->judges && stopping->verdict == stopping->column_count)
      look_for_overfitting(stopping, loss, round);
    return false;
  }
  stopping->is_latest_best =
      stopping->best_row[METRIC_ROUND] == 0 || loss < stopping->best_row[stopping->test_loss];
  if (!counts) return false;
  stopping->tests_since_best = stopping->is_latest_best ? 0 : stopping->tests_since_best + 1;
  if (stopping->is_latest_best)
    memcpy(stopping->best_row, row, stopping->column_count * sizeof *row);
  return stopping->is_latest_best;
}

/* With the digits that metrics.csv keeps, which are all that a resumed run has. */
static void take_row(Stopping *stopping, const Metrics *metrics) {
  for (size_t i = 0; i < stopping->column_count; i++)
    stopping->row[i] =
        i < metrics->measured ? strtod(metric_label(metrics->items[i].value).text, NULL) : NAN;
}

bool stopping_note_training(Stopping *stopping, const Metrics *metrics, Error *error) {
  if (stopping->judges) take_row(stopping, metrics);
  return judge_training(stopping, error);
}

bool stopping_note_test(Stopping *stopping, const Metrics *metrics) {
  if (stopping->judges || stopping->patience > 0) take_row(stopping, metrics);
  return judge_test(stopping);
}

bool stopping_replay(Stopping *stopping, const History *history, Error *error) {
  for (size_t round = 0; round < history->round_count; round++) {
    for (size_t i = 0; i < stopping->column_count; i++)
      stopping->row[i] = history_at(history, round, i);
    if (!judge_training(stopping, error)) return false;
    judge_test(stopping);
  }
  return true;
}

size_t stopping_best_round(const Stopping *stopping) {
  return (size_t)(stopping->is_latest_best ? stopping->row : stopping->best_row)[METRIC_ROUND];
}

void stopping_recall_best(const Stopping *stopping, Metrics *metrics) {
  if (stopping->is_latest_best) return;
  for (size_t i = FIRST_MEASURE; i < stopping->column_count; i++)
    metrics->items[i].value = stopping->best_row[i];
}
