#include "privacy/meter.h"

#include <math.h>

enum { COUNT_BITS = 6 };

/* A distribution takes milliseconds to compose, and longer the more runs it has. More runs never
 * spend less, so one that is composed for a rounder count serves all the counts up to that. */
static double round_count(Charge charge, const Charges *ahead) {
  if (ahead == NULL || charge.count == 0) return charge.count;
  double step = fmax(1, ldexp(1, ilogb(charge.count) + 1 - COUNT_BITS));
  return fmax(charge.count, fmin(ceil(charge.count / step) * step, charges_count(ahead, charge)));
}

static bool compose(Meter *meter, const Charges *charges, const Charges *ahead, double delta,
                    Error *error) {
  bool is_sampled = false;
  for (size_t i = 0; i < charges->count; i++) is_sampled |= charges->items[i].rate < 1;
  /* With no sampling there is a formula, which costs little. */
  if (!is_sampled) ahead = NULL;
  bool is_known = meter->delta == delta && meter->composed.count == charges->count;
  for (size_t i = 0; is_known && i < charges->count; i++)
    is_known =
        charges_count(&meter->composed, charges->items[i]) == round_count(charges->items[i], ahead);
  if (is_known) return true;
  meter->composed.count = 0;
  meter->delta = NAN;
  for (size_t i = 0; i < charges->count; i++) {
    Charge rounded = charges->items[i];
    rounded.count = round_count(rounded, ahead);
    if (!list_push(&meter->composed, rounded, error)) return false;
  }
  if (!pld_epsilon(&meter->composed, delta, &meter->epsilon, error)) return false;
  meter->delta = delta;
  return true;
}

bool meter_read(Meter *meter, Accountant accountant, const Charges *charges, const Charges *ahead,
                double delta, double *epsilon, Error *error) {
  bool by_pld = accountant == ACCOUNTANT_PLD && delta >= 1e-12, noised = delta > 0;
  for (size_t i = 0; i < charges->count; i++) {
    noised = noised && charges->items[i].multiplier > 1e-6;
    by_pld = by_pld && !charges->items[i].fixed_size;
  }
  *epsilon = charges->count == 0 ? 0 : INFINITY;
  if (charges->count == 0 || !noised) return true;
  if (!rdp_epsilon(&meter->moments, charges, delta, accountant == ACCOUNTANT_RDP_INTEGERS, epsilon,
                   error))
    return false;
  if (!by_pld || !(*epsilon > 0 && *epsilon < 1e7)) return true;
  if (!compose(meter, charges, ahead, delta, error)) return false;
  *epsilon = fmin(*epsilon, meter->epsilon);
  return true;
}

void meter_destroy(Meter *meter) {
  memory_free(meter->moments.items);
  memory_free(meter->composed.items);
}
