/* What `hansa data` is asked, and the parts of it that data.c hands on. */
#ifndef HANSA_COMMANDS_DATA_REQUEST_H
#define HANSA_COMMANDS_DATA_REQUEST_H

#include "coordinator/comparison/site_columns.h"

typedef struct {
  DataOptions data; /* with the task's columns */
  ExecutionOptions execution;
  const char *output;
  size_t made_up_count;
  bool masks;
} DataCommandRequest;

/* Checks DATA against the schema, and fails if it has faults. */
bool data_check_schema(Job *job, const DataOptions *data, Error *error);
/* Writes made-up rows that are like the sites' or, if those are NULL, fit the schema. */
bool data_make_up(Job *job, const DataCommandRequest *request, SiteColumns *sites, Error *error);
/* Compares the sites' columns, or makes up rows like theirs. */
bool data_ask_sites(Job *job, const Flags *flags, const DataCommandRequest *request, Error *error);

#endif
