/* Recognises what kind of data the user's paths name, and calls the reader for it. A new reader
 * defines a Format. */
#ifndef HANSA_DATA_READERS_SOURCES_H
#define HANSA_DATA_READERS_SOURCES_H

#include "data/table/table.h"

/* Sets the data set's format. A table's cells go to `table`; other features are ready to use. */
bool sources_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                  Error *error);

/* A kind of file or folder other than a table. It holds training rows, test rows or both. */
typedef struct {
  const char *name;
  bool has_fields; /* which --label and --features can name */
  bool (*holds)(const DataRequest *request, const char *path, bool test_part);
  /* Reads the training or the test part, as the examples' training rows or, once
     examples->reads_test is set, as their test rows. */
  bool (*read)(const DataRequest *request, const char *path, bool test_part, Examples *examples,
               Error *error);
} Format;

extern const Format npy_folder, idx_folder, leaf_json, tff_sqlite;

/* Whether a regular file has these first bytes. */
bool file_starts_with(const char *path, const char *magic, size_t length);

/* Whether sources_read would read tables. The data is not synthetic. */
bool sources_are_tables(const DataOptions *options, const Dataset *dataset, bool *are_tables,
                        Error *error);

#endif
