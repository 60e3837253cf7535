#include "privacy/accountant.h"

#include <math.h>

#include "privacy/meter.h"

static Charge *find(const Charges *charges, Charge charge) {
  for (size_t i = 0; i < charges->count; i++)
    if (charges_are_alike(&charges->items[i], &charge)) return &charges->items[i];
  return NULL;
}

bool charges_add(Charges *charges, Charge charge, Error *error) {
  if (charge.count == 0 || charge.rate == 0) return true;
  charge.fixed_size = charge.fixed_size && charge.rate < 1;
  Charge *own = find(charges, charge);
  if (own != NULL) own->count += charge.count;
  return own != NULL || list_push(charges, charge, error);
}

bool charges_add_all(Charges *charges, const Charges *more, Error *error) {
  for (size_t i = 0; i < more->count; i++)
    if (!charges_add(charges, more->items[i], error)) return false;
  return true;
}

double charges_count(const Charges *charges, Charge charge) {
  const Charge *own = find(charges, charge);
  return own != NULL ? own->count : 0;
}

Charge charge_of_tree(double multiplier, size_t steps) {
  Charge charge = {multiplier, .rate = 1};
  for (; steps > 0; steps /= 2) charge.count++;
  return charge;
}

bool accountant_epsilon(Accountant accountant, const Charges *charges, double delta,
                        double *epsilon, Error *error) {
  Meter meter = {0};
  bool ok = meter_read(&meter, accountant, charges, NULL, delta, epsilon, error);
  meter_destroy(&meter);
  return ok;
}

bool accountant_calibrate(Accountant accountant, ChargeMaker *make, void *state, double epsilon,
                          double delta, double *multiplier, Error *error) {
  double low = 0, high = INFINITY;
  for (double tried = 1; high > low * 1.001 && high > 1e-3;) {
    Charges charges = {0};
    double found = 0;
    bool ok = make(state, tried, &charges, error) &&
              accountant_epsilon(accountant, &charges, delta, &found, error);
    memory_free(charges.items);
    if (!ok) return false;
    *(found > epsilon ? &low : &high) = tried;
    tried = low == 0 ? high / 1.5 : isinf(high) ? 4 * low : sqrt(low * high);
    if (low > 1e7) {
      error_set(error, HANSA_USAGE_ERROR,
                "no amount of noise gives an epsilon of %g at a delta of %g", epsilon, delta);
      return fail_hint(error, "raise --epsilon or --delta");
    }
  }
  *multiplier = high;
  return true;
}
