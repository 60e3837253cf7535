/* Writes metrics as TensorBoard's event files. The caller flushes the file and checks it for
 * errors. */
#ifndef HANSA_RUNS_METRICS_TENSORBOARD_H
#define HANSA_RUNS_METRICS_TENSORBOARD_H

#include <stdio.h>

#include "runs/metrics/metrics.h"

void tensorboard_begin(FILE *file);
void tensorboard_add_round(FILE *file, const Metrics *metrics);

#endif
