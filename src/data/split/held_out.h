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

/* Where a row stands in its source. The options that read it must have had `trained_rows`. */
uint64_t held_out_place(const Examples *examples, size_t row);
/* Adds those rows' places, and closes the set. */
bool held_out_note_rows(const Examples *examples, const Rows *rows, RowSet *places, Error *error);
/* Takes such a set out of the data set's `train`. */
bool held_out_keep_untrained(const RowSet *trained_rows, const Examples *examples, Dataset *dataset,
                             Error *error);

#endif
