/* From noise that has been added to an epsilon. */
#ifndef HANSA_PRIVACY_ACCOUNTANT_H
#define HANSA_PRIVACY_ACCOUNTANT_H

#include "base/list.h"

/* A Gaussian mechanism, run `count` times on a sample of the units. */
typedef struct {
  double multiplier; /* the noise's deviation over the sensitivity */
  double rate;       /* 1 if there is no sampling */
  bool fixed_size;   /* drawn without replacement, and not each unit by itself */
  double count;
} Charge;

/* Whether they differ in their counts alone. At a rate of 1, both ways of sampling take all. */
static inline bool charges_are_alike(const Charge *a, const Charge *b) {
  return a->multiplier == b->multiplier && a->rate == b->rate &&
         (a->fixed_size == b->fixed_size || a->rate >= 1);
}

/* Start from {0}, and end with memory_free(items). */
typedef LIST(Charge) Charges;

/* Merges it with an equal mechanism, if there is one. */
bool charges_add(Charges *charges, Charge charge, Error *error);
bool charges_add_all(Charges *charges, const Charges *more, Error *error);
/* How often they have run the charge's mechanism. */
double charges_count(const Charges *charges, Charge charge);
/* One of DP-FTRL's trees, to which each unit gives at most once. */
Charge charge_of_tree(double multiplier, size_t steps);

typedef enum {
  ACCOUNTANT_PLD, /* or RDP where that is lower, for fixed sizes, and for a delta below 1e-12 */
  ACCOUNTANT_RDP,
  ACCOUNTANT_RDP_INTEGERS /* on whole orders alone */
} Accountant;

/* An upper bound, which may be infinite. */
bool accountant_epsilon(Accountant accountant, const Charges *charges, double delta,
                        double *epsilon, Error *error);

/* Adds the charges that a multiplier would bring. */
typedef bool ChargeMaker(void *state, double multiplier, Charges *charges, Error *error);
/* Finds a multiplier within 0.1% of the least that keeps to the epsilon. */
bool accountant_calibrate(Accountant accountant, ChargeMaker *make, void *state, double epsilon,
                          double delta, double *multiplier, Error *error);

/* The Renyi moments of one run of each mechanism that has been met. Start from {0}, and end with
 * memory_free(items). */
typedef LIST(struct RdpMechanism) RdpMoments;

/* The two methods, for charges that have noise, a rate and a count above 0. */
bool rdp_epsilon(RdpMoments *known, const Charges *charges, double delta, bool integers_only,
                 double *epsilon, Error *error);
bool pld_epsilon(const Charges *charges, double delta, double *epsilon, Error *error);

#endif
