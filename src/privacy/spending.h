/* Records the privacy that a model has spent, as JSON. A private run saves it in its weights'
 * metadata. A run that starts from those weights then adds to it, wherever the file has been
 * copied. */
#ifndef HANSA_PRIVACY_SPENDING_H
#define HANSA_PRIVACY_SPENDING_H

#include "formats/json.h"
#include "privacy/accountant.h"

#define SPENDING_KEY "hansa_privacy"

/* Start from {0}, and end with memory_free(charges.items). */
typedef struct {
  Charges charges;
  bool is_void;        /* some noise was seeded or zero */
  bool is_conditional; /* on scaling or a split that came from the rows, as early runs were */
} Spending;

/* `neighbours` says what the charges protect, as a ledger's header does. For json_object_put. */
json_object *spending_to_json(const Spending *spending, const char *neighbours, Error *error);
/* Refuses charges for other neighbours. NULL has spent nothing. */
bool spending_from_json(const json_object *json, const char *neighbours, Spending *spending,
                        Error *error);

/* Sets only the two flags, which a run's record has too. */
void spending_read_flaws(const json_object *json, Spending *spending);

#endif
