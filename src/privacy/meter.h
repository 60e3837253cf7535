/* Gives the epsilon of charges that keep growing, as a training's or a site's do each round, for
 * far less work than asking the accountant afresh. */
#ifndef HANSA_PRIVACY_METER_H
#define HANSA_PRIVACY_METER_H

#include "privacy/accountant.h"

/* Start from {0}, and end with meter_destroy. */
typedef struct {
  RdpMoments moments;
  Charges composed; /* by the last privacy loss distribution, which gave these */
  double delta, epsilon;
} Meter;

/* An upper bound. `ahead` is what the charges are to become. Once they have, or if it is NULL, the
 * bound is accountant_epsilon's. Before that it may be that of up to 1/32 more runs of each
 * mechanism, but never of more than are ahead. */
bool meter_read(Meter *meter, Accountant accountant, const Charges *charges, const Charges *ahead,
                double delta, double *epsilon, Error *error);
void meter_destroy(Meter *meter);

#endif
