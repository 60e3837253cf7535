/* Measures how much a data set's clients differ in size and in their labels, for `hansa data` and
 * the report. It covers training and test rows together. */
#ifndef HANSA_DATA_SUMMARY_H
#define HANSA_DATA_SUMMARY_H

#include "data/dataset.h"
#include "data/moments.h"

enum { LISTED_CLIENTS = 12, SIZE_BUCKETS = 32 };

typedef struct {
  size_t client, size;
  size_t commonest_class, commonest_count;
  Moments labels; /* for regression, in the user's units */
} ClientSummary;

typedef struct {
  size_t smallest, median, largest;
  size_t buckets[SIZE_BUCKETS];         /* clients, by the floor of log2 of their size */
  ClientSummary listed[LISTED_CLIENTS]; /* the largest, from the top */
  size_t listed_count;
  size_t *class_counts; /* over all rows; for memory_free */
  Moments labels;
  /* From 0 to 1. For classes, the total variation distance between a client's mix and the mix of
   * all, averaged by size. For regression, the share of the variance that is between clients. */
  double skew;
} DataSummary;

/* Whether the summary says anything of the labels. */
static inline bool dataset_has_one_label(const Dataset *dataset) {
  return dataset->label_encoding != ENCODING_NONE &&
         (dataset->label_encoding != ENCODING_STANDARDISED || dataset->labels_per_row == 1);
}

bool data_summarise(const Dataset *dataset, DataSummary *summary, Error *error);

#endif
