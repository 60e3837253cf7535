/* What a site holds itself to when it adds noise for a job. The terms ride at the front of the
 * permit of the job's rows, so they reach every call on those rows, and every result. */
#ifndef HANSA_PRIVACY_NOISE_TERMS_H
#define HANSA_PRIVACY_NOISE_TERMS_H

#include "compiler/shared_noise.h"
#include "values/value.h"

typedef struct {
  Quorum quorum; /* if it needs more than one site, a result leaves only in such a masked sum */
  /* The rest is for a query that protects examples, each of whose calls is charged. */
  double multiplier; /* of the whole noise */
  double delta;      /* that a threshold spends */
  bool is_charged, is_approved;
} NoiseTerms;

/* Puts them in front of the permit, which may be NULL. */
bool noise_terms_attach(const NoiseTerms *terms, Value **permit, Error *error);
/* What follows them, which is empty for NULL. */
String noise_terms_rest(const Value *permit);
/* All zero for a permit that has none, and for NULL. */
NoiseTerms noise_terms_of(const Value *permit);

/* The multiplier that holds against the coordinator, whatever it has said of colluders. A site
 * counts on the peers that it has pinned, less a third of them. With none, it has only its share.
 */
double noise_terms_assured(const NoiseTerms *terms, size_t roster_count);

#endif
