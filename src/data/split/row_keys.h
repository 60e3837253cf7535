/* Gives each row a random key that depends only on what the row holds. Private runs split and deal
 * rows by these keys, so that adding or removing one row moves no other. */
#ifndef HANSA_DATA_SPLIT_ROW_KEYS_H
#define HANSA_DATA_SPLIT_ROW_KEYS_H

#include "data/table/table.h"

/* One key for each of the examples' training rows, for memory_free. The labels have been resolved,
 * and a table's cells are not yet encoded. */
RandomKey *row_keys_create(const DataRequest *request, const Table *table, const Examples *examples,
                           Error *error);

/* Uniform on [0, 1), and independent for each purpose. */
static inline double row_chance(RandomKey row, RandomKey purpose) {
  return random_uniform(&(RandomStream){.key = random_fold(row, random_key_bits(purpose))});
}

#endif
