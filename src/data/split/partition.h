/* Deals rows to simulated clients, in the ways that --partition names. */
#ifndef HANSA_DATA_SPLIT_PARTITION_H
#define HANSA_DATA_SPLIT_PARTITION_H

#include "base/random.h"
#include "data/dataset.h"

typedef struct {
  const struct Partitioner *method;
  uint32_t client_count;
  double parameter; /* ALPHA, K or SIGMA */
} Partition;

/* Reads a text such as "dirichlet:100,0.5". */
bool partition_parse(const char *text, Partition *partition, Error *error);
/* For data with no clients of its own, when none was asked for. */
Partition partition_default(size_t row_count);

/* Shuffles `order`, which names the data set's training rows, and gives the client of each of its
   positions. Every client gets at least one. With `row_keys`, which may be NULL, nothing is
   shuffled and no row's client depends on another row, so a client may get none. */
bool partition_deal(const Partition *partition, const Dataset *dataset, RandomKey key,
                    const RandomKey *row_keys, uint32_t *order, uint32_t *owners, Error *error);

#endif
