/* Says which data a state's ledger is for, so that the same rows find it under another name. */
#ifndef HANSA_SITE_SOURCE_H
#define HANSA_SITE_SOURCE_H

#include <limits.h>
#include <stdint.h>

#include "base/digest.h"
#include "base/error.h"

enum { SAMPLE_LINES = 64 };

typedef struct {
  Digest contents;
  /* The least hashes of the file's lines, in order. Any file with those lines would choose them. */
  uint64_t sample[SAMPLE_LINES];
  size_t sample_count;
  char path[PATH_MAX];
} DataSource;

/* Each gives false, and no error, if there is nothing to read. */
bool source_describe(const char *path, DataSource *source);
bool source_read(const char *state, DataSource *source);
bool source_write(const char *state, const DataSource *source, Error *error);

/* Whether they have the same bytes, or many of the same lines, as two exports of a table do. */
bool source_overlaps(const DataSource *first, const DataSource *second);

#endif
