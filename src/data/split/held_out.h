/* Chooses test rows by what they hold, and lets a later evaluation tell them from those that
 * trained. */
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

/* Adds the training rows, and closes the set. */
bool held_out_note_trained(const Examples *examples, const Dataset *dataset, RowSet *trained_rows,
                           Error *error);
/* Takes those out of the data set's `train`. */
bool held_out_keep_untrained(const RowSet *trained_rows, const Examples *examples, Dataset *dataset,
                             Error *error);

#endif
