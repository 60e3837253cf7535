/* Puts into words what sites have said about the rows on which they scored a model. */
#ifndef HANSA_COORDINATOR_REMARKS_H
#define HANSA_COORDINATOR_REMARKS_H

#include "base/list.h"
#include "formats/json.h"
#include "programs/scoring_program.h"

/* Start from {0}, and end with remarks_destroy. */
typedef struct {
  int64_t counts[REMARK_COUNT];           /* of all the sites */
  LIST(const char *) names[REMARK_COUNT]; /* of those that were asked alone */
} Remarks;

void remarks_destroy(Remarks *remarks);
/* Takes note of a vector from the site of that name, which it borrows, or with NULL of the sum of
 * them all. */
bool remarks_add(Remarks *remarks, const char *site, const int64_t *vector, Error *error);
/* Adds a sentence to the result's "withheld" for each kind of thing that was held back. */
bool remarks_attach(const Remarks *remarks, size_t min_rows, json_object *result, Error *error);

#endif
