/* What a site says of itself in its state folder, for `hansa site status`: its data, its rules and
 * where it serves. */
#ifndef HANSA_SITE_RECORDS_STATUS_H
#define HANSA_SITE_RECORDS_STATUS_H

#include "site/offers.h"

/* Notes the start in the log too. The site counts as running until the file that it gives, or -1
 * after a failure, is closed. */
int site_status_begin(const Policy *policy, const Offers *offers, Error *error);
/* Notes columns that have changed with the site's file. */
bool site_status_update(const Policy *policy, const Offers *offers, Error *error);

/* For json_object_put. It also has "running", and what is spent and left of the budget. */
json_object *site_status_read(const char *state, Error *error);

#endif
