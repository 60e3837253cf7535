/* Generates the data named `synthetic`, for trying things out. Each class is a cloud around its own
 * centre. Clients differ in their mix of classes, and by a shift of their features. */
#ifndef HANSA_DATA_READERS_SYNTHETIC_H
#define HANSA_DATA_READERS_SYNTHETIC_H

#include "data/dataset.h"
#include "data/examples.h"
#include "data/request.h"

/* Whether the path is `synthetic` or `synthetic:CLIENTS`. */
bool synthetic_is_named(const char *path);
/* A hundred clients of different sizes. */
bool synthetic_generate(uint64_t seed, Examples *examples, Error *error);

/* Whether the request is to train on, or look at, `synthetic:CLIENTS`. */
bool population_is_wanted(const DataRequest *request);
/* That many small clients, whose rows are made whenever they are needed. */
bool population_load(const DataRequest *request, Dataset *dataset, Error *error);

#endif
