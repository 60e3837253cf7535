/* Chooses test rows by what they hold, and lets a later evaluation find the same rows again. */
#ifndef HANSA_DATA_SPLIT_HELD_OUT_H
#define HANSA_DATA_SPLIT_HELD_OUT_H

#include "data/dataset.h"
#include "data/examples.h"
#include "data/request.h"
#include "data/split/row_set.h"

/* Whether each row is tested, for memory_free: by its --test-group if there is one, and else by its
 * key. */
bool *held_out_choose(const DataRequest *request, const RandomKey *row_keys,
                      const Examples *examples, Error *error);
/* A client with no training rows is no client. Any test rows then belong to none. */
bool held_out_drop_empty_clients(Dataset *dataset, Error *error);

/* Adds the test rows that were split off, and closes the set. */
bool held_out_list(const Examples *examples, const Dataset *dataset, RowSet *held_out,
                   Error *error);
/* Leaves only those among the data set's `train`. */
bool held_out_keep_only(const RowSet *held_out, const Examples *examples, Dataset *dataset,
                        Error *error);

#endif
