/* Renyi differential privacy. Each function gives the log of a moment: (order - 1) * divergence. */
#include <math.h>

#include "privacy/accountant.h"

enum { MAX_CENTRAL_MOMENT = 256 };

static double log_add(double a, double b) {
  return fmin(a, b) == -INFINITY ? fmax(a, b) : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* log |exp(x) - 1| */
static double log_expm1(double x) { return x > 1 ? x + log1p(-exp(-x)) : log(fabs(expm1(x))); }

static double gaussian_moment(double order, double sigma) {
  return order * (order - 1) / (2 * sigma * sigma);
}

/* log E[f(L)^power], where L is the likelihood ratio, and f(L) is 1 - rate + rate * L or, with no
 * rate, L - 1. On a smooth bell, the trapezoid rule converges faster than any power of its step. */
static double integrate(double power, double sigma, double rate) {
  double step = fmin(0.25, sigma / 2), total = -INFINITY, reach = 14 + sqrt(power);
  for (long i = (long)(-reach / step); (double)i * step < power / sigma + reach; i++) {
    double z = (double)i * step, ratio = z / sigma - 1 / (2 * sigma * sigma);
    total = log_add(
        total, power * (rate > 0 ? log_add(log1p(-rate), log(rate) + ratio) : log_expm1(ratio)) -
                   z * z / 2);
  }
  return total + log(step / sqrt(2 * M_PI));
}

/* Mironov, Talwar and Zhang (2019). The sum is of what exceeds 1, so small rates keep their digits.
 */
static double poisson_moment(const Charge *charge, double order) {
  double rate = charge->rate, sigma = charge->multiplier, excess = -INFINITY, choose = log(order);
  /* The margin covers rounding. */
  if (order != floor(order)) return sigma > 0.1 ? integrate(order, sigma, rate) + 1e-13 : INFINITY;
  for (int i = 2; i <= order; i++) {
    choose += log((order - i + 1) / i);
    excess = log_add(excess, choose + i * log(rate) + (order - i) * log1p(-rate) +
                                 log_expm1(gaussian_moment(i, sigma)));
  }
  return log_add(0, excess);
}

/* Theorem 27 of Wang, Balle and Kasiviswanathan (2019). `central` keeps the even central moments.
 */
static double fixed_size_moment(const Charge *charge, double order, double *central) {
  if (order != floor(order)) return INFINITY;
  double sigma = charge->multiplier, total = 0, choose = log(order);
  for (int i = 2; i <= order; i++) {
    double bound = log(2) + gaussian_moment(i, sigma);
    if (i == 2 || (order <= MAX_CENTRAL_MOMENT && sigma > 0.2)) {
      int above = (i + 1) / 2;
      if (central[above] == 0)
        central[above] =
            i == 2 ? log_expm1(gaussian_moment(2, sigma)) : integrate(2.0 * above, sigma, 0);
      bound = fmin(bound, log(4) + (central[i / 2] + central[above]) / 2);
    }
    choose += log((order - i + 1) / i);
    total = log_add(total, choose + i * log(charge->rate) + bound);
  }
  return total;
}

enum { FRACTIONS = 99, SMALL_ORDERS = 63, ORDER_COUNT = FRACTIONS + SMALL_ORDERS + 4 };

/* 1.1 to 10.9, then 2 to 64, then 128 to 1024. */
static double order_at(int index) {
  if (index < FRACTIONS) return (11 + index) / 10.0;
  return index < FRACTIONS + SMALL_ORDERS ? 2 + index - FRACTIONS
                                          : 128 << (index - FRACTIONS - SMALL_ORDERS);
}

/* Canonne, Kamath and Steinke (2020), and the bound of total variation by KL divergence. */
static double epsilon_at(double order, double divergence, double delta) {
  return delta * delta > -expm1(-divergence)
             ? 0
             : fmax(0, divergence + log1p(-1 / order) - log(delta * order) / (order - 1));
}

typedef struct RdpMechanism {
  Charge charge;
  double moments[ORDER_COUNT];
} RdpMechanism;

static const double *find_moments(RdpMoments *known, const Charge *charge, Error *error) {
  for (size_t i = 0; i < known->count; i++)
    if (charges_are_alike(&known->items[i].charge, charge)) return known->items[i].moments;
  if (!list_push(known, ((RdpMechanism){.charge = *charge}), error)) return NULL;
  double central[MAX_CENTRAL_MOMENT / 2 + 1] = {0},
                                          *moments = known->items[known->count - 1].moments;
  for (int i = 0; i < ORDER_COUNT; i++)
    moments[i] = charge->rate == 1    ? gaussian_moment(order_at(i), charge->multiplier)
                 : charge->fixed_size ? fixed_size_moment(charge, order_at(i), central)
                                      : poisson_moment(charge, order_at(i));
  return moments;
}

bool rdp_epsilon(RdpMoments *known, const Charges *charges, double delta, bool integers_only,
                 double *epsilon, Error *error) {
  double totals[ORDER_COUNT] = {0};
  for (const Charge *charge = charges->items; charge < charges->items + charges->count; charge++) {
    const double *moments = find_moments(known, charge, error);
    if (moments == NULL) return false;
    for (int i = 0; i < ORDER_COUNT; i++) totals[i] += charge->count * moments[i];
  }
  *epsilon = INFINITY;
  for (int i = integers_only ? FRACTIONS : 0; i < ORDER_COUNT; i++)
    *epsilon = fmin(*epsilon, epsilon_at(order_at(i), totals[i] / (order_at(i) - 1), delta));
  return true;
}
