/* Declares the options that say what `hansa analyze` asks. A site parses them too. */
#ifndef HANSA_JOBS_QUERY_OPTIONS_H
#define HANSA_JOBS_QUERY_OPTIONS_H

#include "jobs/option.h"

typedef enum { COUNT_OCCURRENCES, COUNT_CLIENTS } Counted;

/* A size is 0 if it was not given. */
typedef struct {
  const char *name; /* such as "mean" */
  const char *quantiles, *range;
  const char *time, *event, *entry;
  Names columns, group_by;
  size_t top, bins, max_per_client, max_per_key, capacity;
  bool splits_words;
  Counted counted;
} QueryOptions;

/* For a query that takes one column at most. NULL if it has none. */
static inline const char *query_column(const QueryOptions *options) {
  return options->columns.count > 0 ? options->columns.items[0] : NULL;
}

/* The first is the query's name, which a command line gives before DATA. */
extern const OptionGroup query_name_options, query_options;

#endif
