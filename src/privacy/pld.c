/* Privacy loss distributions, discretised by connecting the dots (Doroshenko and others, 2022) and
 * composed with a Fourier transform. Whatever is cut off or rounded counts against us. */
#include <complex.h>
#include <math.h>
#include <string.h>

#include "privacy/accountant.h"

enum { MAX_POINTS = 1 << 20, SLOPES = 24 };

static double normal_below(double z) { return erfc(-z / M_SQRT2) / 2; }

/* Each tail is accurate only from its own side. */
static double normal_between(double low, double high) {
  return low > 0 ? normal_below(-low) - normal_below(-high)
                 : normal_below(high) - normal_below(low);
}

/* Balle and Wang (2018), for noise of 1 / mu. */
static double gaussian_epsilon(double mu, double delta) {
  double low = 0, high = mu * mu / 2 + 10 * mu;
  if (normal_between(-mu / 2, mu / 2) <= delta) return 0;
  for (int i = 0; i < 100; i++) {
    double middle = (low + high) / 2,
           spent = normal_below(mu / 2 - middle / mu) -
                   exp(middle + log(normal_below(-mu / 2 - middle / mu)));
    *(spent > delta ? &low : &high) = middle;
  }
  return high * (1 + 1e-9) + 1e-11;
}

/* The loss of one run, on the points first, first + 1 and so on, times the step. */
typedef struct {
  double *masses, infinite;
  long first;
  size_t count;
} Losses;

typedef struct {
  const Charges *charges;
  double delta, step, reach; /* the last in deviations of the noise */
  bool removal;              /* the neighbour lacks the unit, and does not gain it */
  Losses *losses;            /* one for each charge */
  long first;                /* of the composed losses that matter */
  size_t count;
} Composition;

/* The loss at an output, for removal. */
static double loss_at(const Charge *charge, double output) {
  double exponent = (2 * output - 1) / (2 * charge->multiplier * charge->multiplier);
  return exponent > 30 || charge->rate == 1
             ? exponent + log(charge->rate) +
                   (charge->rate < 1 ? log1p((1 / charge->rate - 1) * exp(-exponent)) : 0)
             : log1p(charge->rate * expm1(exponent));
}

static double output_at(const Charge *charge, double loss) {
  double ratio = charge->rate == 1             ? loss
                 : loss > 30                   ? loss - log(charge->rate)
                 : expm1(loss) > -charge->rate ? log1p(expm1(loss) / charge->rate)
                                               : -INFINITY;
  return charge->multiplier * charge->multiplier * ratio + 0.5;
}

/* The chance of a loss between two bounds, and the same under the neighbour. */
static double mass_between(const Charge *charge, bool removal, double low, double high,
                           double *other) {
  double sigma = charge->multiplier, from = output_at(charge, removal ? low : -high),
         to = output_at(charge, removal ? high : -low);
  double without = normal_between(from / sigma, to / sigma);
  double with = (1 - charge->rate) * without +
                charge->rate * normal_between((from - 1) / sigma, (to - 1) / sigma);
  *other = removal ? without : with;
  return removal ? with : without;
}

static void find_range(const Composition *composition, const Charge *charge, double *low,
                       double *high) {
  double reach = composition->reach * charge->multiplier, least = loss_at(charge, -reach);
  *low = composition->removal ? least : -loss_at(charge, reach);
  *high = composition->removal ? loss_at(charge, 1 + reach) : -least;
}

/* Each interval's mass goes to its two ends, shared so that the neighbour's mass stays the same. */
static bool discretise(const Composition *composition, const Charge *charge, Losses *losses,
                       Error *error) {
  double step = composition->step, low, high, other;
  find_range(composition, charge, &low, &high);
  losses->first = (long)floor(low / step);
  losses->count = (size_t)((long)ceil(high / step) - losses->first) + 2;
  memory_free(losses->masses);
  if ((losses->masses = memory_allocate(losses->count, sizeof(double), error)) == NULL)
    return false;
  losses->masses[0] =
      mass_between(charge, composition->removal, -INFINITY, (double)losses->first * step, &other);
  for (size_t i = 0; i + 1 < losses->count; i++) {
    low = (double)(losses->first + (long)i) * step;
    high = (double)(losses->first + (long)i + 1) * step;
    double mass = mass_between(charge, composition->removal, low, high, &other);
    double upper = fmin(mass, fmax(0, (mass - exp(low + log(other))) / -expm1(-step)));
    losses->masses[i] += mass - upper;
    losses->masses[i + 1] += upper;
  }
  losses->infinite = mass_between(charge, composition->removal, high, INFINITY, &other);
  return true;
}

static double log_moment(const Losses *losses, double slope) {
  size_t top = slope > 0 ? losses->count - 1 : 0;
  double total = 0, decay = exp(-fabs(slope));
  for (size_t i = losses->count; i-- > 0;)
    total = total * decay + losses->masses[slope > 0 ? top - i : i];
  return log(total) + slope * (double)(losses->first + (long)top);
}

static double negligible(const Composition *composition) { return composition->delta * 1e-4; }

/* A point that the total passes, in that direction, only with a negligible chance (Chernoff). */
static double find_edge(const Composition *composition, double direction) {
  double edge = INFINITY;
  for (int i = 0; i < SLOPES; i++) {
    double slope = ldexp(1, -i), bound = -log(negligible(composition));
    for (size_t j = 0; j < composition->charges->count; j++)
      bound += composition->charges->items[j].count *
               log_moment(&composition->losses[j], direction * slope);
    if (isfinite(bound)) edge = fmin(edge, bound / slope);
  }
  return direction * edge;
}

/* As fine as the spread of one run needs, and never finer than 1e-4. */
static double first_step(const Composition *composition) {
  double wanted = INFINITY, least = 1e-4;
  for (size_t i = 0; i < composition->charges->count; i++) {
    const Charge *charge = &composition->charges->items[i];
    double low, high,
        variance = log1p(charge->rate * charge->rate *
                         expm1(fmin(1 / (charge->multiplier * charge->multiplier), 2)));
    find_range(composition, charge, &low, &high);
    wanted = fmin(wanted, sqrt(variance) / 20);
    least = fmax(least, 4 * (high - low) / MAX_POINTS);
  }
  return fmax(wanted, least);
}

static bool choose_grid(Composition *composition, Error *error) {
  for (composition->step = first_step(composition); composition->step < 1e3;) {
    for (size_t i = 0; i < composition->charges->count; i++)
      if (!discretise(composition, &composition->charges->items[i], &composition->losses[i], error))
        return false;
    double low = floor(find_edge(composition, -1)), width = find_edge(composition, 1) - low + 1;
    if (width <= MAX_POINTS) {
      composition->first = (long)low;
      for (composition->count = 2; (double)composition->count < width;) composition->count *= 2;
      return true;
    }
    composition->step *= fmin(1.1 * width / MAX_POINTS, 100);
  }
  return true;
}

/* From `count` numbers to their spectrum in bit-reversed order, or back. `turns` are the roots. */
static void transform(double complex *numbers, size_t count, const double complex *turns,
                      size_t stride, bool back) {
  size_t half = count / 2;
  if (half == 0) return;
  for (size_t i = 0; !back && i < half; i++) {
    double complex gap = numbers[i] - numbers[half + i];
    numbers[i] += numbers[half + i];
    numbers[half + i] = gap * turns[i * stride];
  }
  transform(numbers, half, turns, 2 * stride, back);
  transform(numbers + half, half, turns, 2 * stride, back);
  for (size_t i = 0; back && i < half; i++) {
    double complex turned = numbers[half + i] * conj(turns[i * stride]);
    numbers[half + i] = numbers[i] - turned;
    numbers[i] += turned;
  }
}

static double complex multiply_by_power(double complex product, double complex base,
                                        uint64_t power) {
  for (; power > 0; power /= 2, base *= base) {
    if (power % 2 == 1) product *= base;
    /* Numbers that small would only slow the arithmetic down. */
    if (power > 1 && fabs(creal(base)) + fabs(cimag(base)) <= 1e-40) return 0;
  }
  return product;
}

/* `room` holds three runs of `count`, and the composed masses are left in the first. */
static void compose(const Composition *composition, double complex *room) {
  size_t count = composition->count;
  double complex *own = room + count, *turns = own + count;
  for (size_t i = 0; i < count; i++) room[i] = 1 / (double)count;
  for (size_t i = 0; i < count / 2; i++) turns[i] = cexp(-2 * M_PI * I * (double)i / (double)count);
  for (size_t j = 0; j < composition->charges->count; j++) {
    const Losses *losses = &composition->losses[j];
    memset(own, 0, count * sizeof *own);
    for (size_t i = 0; i < losses->count; i++)
      own[((size_t)losses->first + i) % count] += losses->masses[i];
    transform(own, count, turns, 1, false);
    uint64_t runs = (uint64_t)composition->charges->items[j].count;
    for (size_t i = 0; i < count; i++) room[i] = multiply_by_power(room[i], own[i], runs);
  }
  transform(room, count, turns, 1, true);
}

/* Delta at a point is `above` less `discounted`, which are sums over the points past it. */
static double read_epsilon(const Composition *composition, const double complex *masses) {
  double above = negligible(composition), discounted = 0, delta = composition->delta,
         decay = exp(-composition->step);
  for (size_t i = 0; i < composition->charges->count; i++)
    above += composition->charges->items[i].count * composition->losses[i].infinite;
  long point = composition->first + (long)composition->count - 1;
  for (; point >= 0 && above - discounted <= delta; point--) {
    double mass =
        point >= composition->first ? creal(masses[(size_t)point % composition->count]) : 0;
    if (point < composition->first) return (double)composition->first * composition->step;
    above += mass;
    discounted = (discounted + mass) * decay;
  }
  if (above - discounted <= delta) return 0;
  return fmax(0, (double)point * composition->step +
                     fmin(log((above - delta) / discounted), composition->step));
}

static bool one_direction(Composition *composition, double *epsilon, Error *error) {
  composition->count = 0;
  if (!choose_grid(composition, error)) return false;
  if (composition->count == 0) return *epsilon = INFINITY, true;
  double complex *room = memory_allocate(composition->count, 3 * sizeof *room, error);
  if (room == NULL) return false;
  compose(composition, room);
  *epsilon = fmax(*epsilon, read_epsilon(composition, room));
  memory_free(room);
  return true;
}

bool pld_epsilon(const Charges *charges, double delta, double *epsilon, Error *error) {
  double runs = 0, precision = 0;
  bool sampled = false;
  for (const Charge *charge = charges->items; charge < charges->items + charges->count; charge++) {
    runs += charge->count;
    precision += charge->count / (charge->multiplier * charge->multiplier);
    sampled = sampled || charge->rate < 1;
  }
  *epsilon = sampled ? 0 : gaussian_epsilon(sqrt(precision), delta);
  if (!sampled) return true;
  Composition composition = {charges, delta, .reach = sqrt(2 * log(runs * 1e4 / delta)),
                             .losses = memory_allocate(charges->count, sizeof(Losses), error)};
  bool ok = composition.losses != NULL && one_direction(&composition, epsilon, error);
  composition.removal = true;
  ok = ok && one_direction(&composition, epsilon, error);
  for (size_t i = 0; composition.losses != NULL && i < charges->count; i++)
    memory_free(composition.losses[i].masses);
  memory_free(composition.losses);
  return ok;
}
