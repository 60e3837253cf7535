/* A data set's batches, of type <x=float32[?,...],y=...[?]>*. */
#ifndef HANSA_PROGRAMS_BATCHES_H
#define HANSA_PROGRAMS_BATCHES_H

#include "data/dataset.h"
#include "values/batching.h"

/* How many numbers a model gives for each example. */
static inline size_t output_count(const Dataset *dataset) {
  return dataset->task == TASK_REGRESSION ? 1 : dataset->class_count;
}

/* One epoch of those rows, in order. */
static inline Batching batching_of(const Dataset *dataset, const Rows *rows, size_t batch_size) {
  return (Batching){&dataset->example,
                    dataset->task == TASK_NEXT_CHARACTER ? dataset->labels_per_row : 0, rows,
                    batch_size, .epochs = 1};
}

const Type *batches_type(Types *types, const Dataset *dataset, Error *error);

#endif
