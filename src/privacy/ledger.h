/* What has been spent, on disk before it is spent. docs/formats.md has the layout. */
#ifndef HANSA_PRIVACY_LEDGER_H
#define HANSA_PRIVACY_LEDGER_H

#include <stdio.h>

#include "privacy/accountant.h"

/* The `neighbours` of a ledger that protects examples. */
#define EXAMPLE_NEIGHBOURS "add or remove one example"

/* Start from {0}, which is a ledger that is kept only in memory. */
typedef struct {
  Charges charges;
  double delta; /* spent apart from the noise, as on thresholds */
  FILE *file;
  const char *path;
} Ledger;

/* Makes the file if need be, locks it, and reads it. The path is borrowed. `neighbours` says what
 * is protected, and must be what the file says. Close the ledger even if this fails. */
bool ledger_open(Ledger *ledger, const char *path, const char *neighbours, Error *error);
/* The same for a ledger that is there, and that will not be charged. */
bool ledger_read(Ledger *ledger, const char *path, const char *neighbours, Error *error);
bool ledger_charge(Ledger *ledger, Charge charge, double delta, Error *error);
void ledger_close(Ledger *ledger);

#endif
