/* Metrics as TensorBoard's event files. The caller flushes the file and checks it for errors. */
#ifndef HANSA_JOBS_TENSORBOARD_H
#define HANSA_JOBS_TENSORBOARD_H

#include <stdio.h>

#include "jobs/metrics.h"

void tensorboard_begin(FILE *file);
void tensorboard_add_round(FILE *file, const Metrics *metrics);

#endif
