#include "kernels/special.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "base/error.h"

/* From LARGE up, the asymptotic series are good to the last bit with these Bernoulli numbers. */
enum { LARGE = 12, HIGHEST_ORDER = 170, MOST_TERMS = 1 << 20 };
static const double even_bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                        5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/* The sum over even k of B(k) (s + k - 2)! / (s! k! x^k), for s of at least 0. Stirling's series
 * and its derivatives are multiples of it. */
static double bernoulli_series(double s, double x) {
  double total = 0, factor = 1 / (2 * x * x);
  for (size_t i = 0; i < COUNT_OF(even_bernoulli); i++) {
    double k = 2 * (double)i + 2;
    total += even_bernoulli[i] * factor;
    factor *= (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * x * x);
  }
  return total;
}

double log_gamma(double x) { return lgamma_r(x, &(int){0}); }

double digamma(double x) {
  if (x == 0) return -1 / x;
  if (x < 0) return x == floor(x) ? NAN : digamma(1 - x) - M_PI / tan(M_PI * remainder(x, 1));
  double below = 0;
  while (x < LARGE) below += 1 / x++;
  return log(x) - 0.5 / x - bernoulli_series(1, x) - below;
}

/* Hurwitz's: the sum of 1 / (x + k)^s over k from 0, for a whole s above 1. */
static double zeta(double s, double x) {
  if (x < 0) {
    double part = x - floor(x);
    return zeta(s, part) + pow(-1, s) * (zeta(s, 1 - part) - zeta(s, 1 - x));
  }
  double below = 0;
  while (x < LARGE + s) below += pow(x++, -s);
  return pow(x, 1 - s) * (1 / (s - 1) + 0.5 / x + s * bernoulli_series(s, x)) + below;
}

double polygamma(double order, double x) {
  double s = floor(order) + 1;
  if (!(s >= 1 && s <= HIGHEST_ORDER)) return NAN;
  return s == 1 ? digamma(x) : pow(-1, s) * tgamma(s) * zeta(s, x);
}

/* What Stirling's formula lacks of log_gamma(x). */
static double stirling_error(double x) {
  if (x < LARGE) return log_gamma(x) - (x - 0.5) * log(x) + x - 0.5 * log(2 * M_PI);
  return x > 1e100 ? 0 : x * bernoulli_series(0, x);
}

/* a log(a / mean) + gap, where gap is mean - a. Densities written with this and stirling_error
 * subtract no two large numbers. */
static double deviance(double a, double mean, double gap) {
  double v = gap / (a + mean);
  if (fabs(v) > 0.25) {
    double ratio = mean / a;
    return gap - a * (isnormal(ratio) ? log(ratio) : log(mean) - log(a));
  }
  double series = 0; /* of atanh(v) / v - 1 */
  for (int n = 29; n > 1; n -= 2) series = (series + 1.0 / n) * v * v;
  return v * (gap - 2 * a * series);
}

/* A continued fraction, evaluated from the front by Lentz's method. */
typedef struct {
  double value, above, below;
} Fraction;

static Fraction fraction_start(double first) { return (Fraction){first, first, INFINITY}; }

/* Adds a level, and tells whether the value has settled. */
static bool fraction_extend(Fraction *fraction, double numerator, double denominator) {
  fraction->above = denominator + numerator / fraction->above;
  fraction->below = denominator + numerator / fraction->below;
  double change = fraction->above / fraction->below;
  fraction->value *= change;
  return !(fabs(change - 1) > DBL_EPSILON);
}

double upper_incomplete_gamma(double a, double x) {
  if (!(a > 0 && x >= 0) || isinf(a)) return NAN;
  if (x == 0 || isinf(x)) return x == 0;
  double front = sqrt(a / (2 * M_PI)) * exp(-stirling_error(a) - deviance(a, x, x - a));
  if (front == 0) return x < a;
  if (x < a + 1) {
    double term = 1, total = 1;
    for (int n = 1; n < MOST_TERMS; n++) {
      term *= x / (a + n);
      if (total + term == total) return fmax(1 - front * total / a, 0);
      total += term;
    }
    return NAN;
  }
  Fraction fraction = fraction_start(x - a + 1);
  for (int n = 1; n < MOST_TERMS; n++)
    if (fraction_extend(&fraction, n * (a - n), x - a + 1 + 2 * n)) return front / fraction.value;
  return NAN;
}

/* For y = 1 - x, and an x that is not far above the mean. This is DiDonato and Morris's form of the
 * continued fraction, which stays accurate where x is near 1. */
static double lower_beta(double a, double b, double x, double y) {
  double sum = a + b, gap = a * y - b * x;
  double exponent = stirling_error(sum) - stirling_error(a) - stirling_error(b) -
                    deviance(a, sum * x, -gap) - deviance(b, sum * y, gap);
  double front = sqrt(a / sum * b / (2 * M_PI)) * exp(exponent);
  if (front == 0) return 0;
  Fraction fraction = fraction_start(a / (a + 1) * (gap + 1));
  for (int n = 1; n < MOST_TERMS; n++) {
    double part = n * (b - n) * x / (a + (2 * n - 1));
    double numerator = (a + (n - 1)) / (a + (2 * n - 1)) * (sum + (n - 1)) * x * part;
    double denominator = n + part + (a + n) / (a + (2 * n + 1)) * (gap + 1 + n * (1 + y));
    if (fraction_extend(&fraction, numerator, denominator)) {
      double value = front / fraction.value;
      return value > 1 ? 1 : value;
    }
  }
  return NAN;
}

double incomplete_beta(double a, double b, double x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1) || isinf(a + b)) return NAN;
  if (x == 0 || x == 1) return x;
  return x < (a + 1) / (a + b + 2) ? lower_beta(a, b, x, 1 - x) : 1 - lower_beta(b, a, 1 - x, x);
}
