/* The columns that a site lets its callers use: those of --offer, or else those that it would train
 * on, less any that look as if they identify people. */
#ifndef HANSA_SITE_OFFERS_H
#define HANSA_SITE_OFFERS_H

#include "site/policy.h"

/* Start from {0}. */
typedef struct {
  Arena arena;
  Digest stamp;        /* of the files as they were when this was found */
  Names columns, kept; /* those that it offers, and the others */
  size_t row_count;
  int64_t integer_limit; /* every int32 of a batch is a label below it, or it is INT64_MAX */
  bool lacks_label;      /* it has a schema, and nothing says which of its columns is the label */
} Offers;

/* Reads the site's data, unless its files are as they were. Their faults are for its owner. */
bool offers_update(Offers *offers, const Policy *policy, Error *error);
void offers_destroy(Offers *offers);

#endif
