/* Declares what a site's owner gives to `hansa serve`: the data, and the limits on what may leave.
 */
#ifndef HANSA_SITE_OPTIONS_H
#define HANSA_SITE_OPTIONS_H

#include "data/batch_columns.h"
#include "jobs/data_options.h"
#include "jobs/flags.h"
#include "jobs/privacy_options.h"

typedef struct {
  DataOptions data;       /* with no paths, it is a worker that has no data */
  PrivacyOptions privacy; /* has the delta of the budget */
  const char *name, *state;
  Names allowed, offered, offered_filters;
  size_t min_rows, least_peers;
  bool trusts_coordinator, requires_masking, has_budget, approves_each;
  double max_epsilon;
  const Flags *flags; /* as typed, to be merged with a caller's */
} SiteOptions;

/* A worker takes the first group too. */
extern const OptionGroup approval_options, site_options;

/* Refuses flags that do not go together. */
bool site_check_options(const SiteOptions *options, const Attachments *attachments, Error *error);

/* Whether the site's rows are a host's, and in no file. */
bool site_data_is_in_memory(const SiteOptions *options, const Attachments *attachments);
/* The site's arrays in memory, if no task and no schema says how to read them, and they are not the
 * usual x and y. Otherwise the count is 0. */
BatchColumns site_named_arrays(const SiteOptions *options, const Attachments *attachments);

#endif
