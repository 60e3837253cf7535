/* Reads a run's metrics.csv back, for resuming and for drawing curves. */
#ifndef HANSA_RUNS_METRICS_HISTORY_H
#define HANSA_RUNS_METRICS_HISTORY_H

#include "render/terminal.h"
#include "runs/metrics/metrics.h"

typedef struct {
  const char **names; /* as in Metrics */
  size_t column_count, round_count;
  double *values;    /* a row for each round; NaN where a cell is empty */
  size_t byte_count; /* of the lines that were read */
} History;

/* Reads at most that many rounds, into the arena. A last line that is unfinished is left out. */
bool history_read(const char *path, size_t round_limit, Arena *arena, History *history,
                  Error *error);
/* The column of that name, or column_count. */
size_t history_find(const History *history, const char *name);

/* Rounds count from 0 here. */
static inline double history_at(const History *history, size_t round, size_t column) {
  return history->values[round * history->column_count + column];
}

/* The mean and the standard deviation of a metric over several runs, at each round that they have
 * all measured. The points are in the arena. */
bool history_curve(const History *histories, size_t count, const char *name, Arena *arena,
                   Curve *curve, Error *error);

/* Makes the metrics those of a round. They have the history's columns. */
void history_recall(const History *history, size_t round, Metrics *metrics);

#endif
