/* Chooses the clients that take part in each round, by sampling or from a file. */
#ifndef HANSA_DATA_SPLIT_COHORT_H
#define HANSA_DATA_SPLIT_COHORT_H

#include "data/dataset.h"

/* Not thread-safe. It keeps no pointer to the data set. */
typedef struct Cohorts Cohorts;

/* Draws `size` of `client_count` clients a round, uniformly and without replacement; every client
   if there are no more than that. A cohort depends only on these numbers and the round, and costs
   time and memory in proportion to its size. */
Cohorts *cohorts_sample(size_t client_count, size_t size, uint64_t seed, Error *error);
/* Reads an integer .npy of [rounds, cohort], or a text with one round's ids on each line. Ids are
   matched as text; one that is unknown, or repeated within a round, is an error. */
Cohorts *cohorts_read(const char *path, const Dataset *dataset, Error *error);
/* Takes NULL too. */
void cohorts_destroy(Cohorts *cohorts);

/* How many rounds a file holds; SIZE_MAX when sampling. */
size_t cohorts_round_count(const Cohorts *cohorts);
/* The size of the largest cohort. */
size_t cohorts_largest(const Cohorts *cohorts);
/* Indices into the data set's clients, valid until the next call. Rounds count from 0, may be
   asked for in any order, and must be below cohorts_round_count. */
const uint32_t *cohorts_round(Cohorts *cohorts, size_t round, size_t *count);

#endif
