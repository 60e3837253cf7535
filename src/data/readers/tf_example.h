/* Reads rows from serialised tf.train.Example records, which is what TFF's SQLite files hold. */
#ifndef HANSA_DATA_READERS_TF_EXAMPLE_H
#define HANSA_DATA_READERS_TF_EXAMPLE_H

#include "data/examples.h"
#include "data/request.h"

/* Set the first four members. Numbers go to a file that is mapped, so they may exceed memory. */
typedef struct {
  const DataRequest *request;
  Examples *examples;
  const char *path;
  size_t row_count; /* of the records that will be added */
  size_t added;
  float *features;
  Cell *labels;
} ExampleReader;

bool tf_example_add(ExampleReader *reader, const void *bytes, size_t length, Error *error);

#endif
