/* Softmax and cross-entropy. A row is some whole vectors, then a last one of 1 to LANES lanes. */
#include "kernels/vector/exponential.h"

typedef struct {
  size_t body; /* elements before the last vector */
  Part part;
} Row;

INLINE Row row_of(size_t classes) {
  size_t body = (classes - 1) / LANES * LANES;
  return (Row){body, first_lanes(classes - body)};
}

/* Weights too small to change a sum become 0. Left alone, they would turn into subnormal numbers
 * in the products that follow, which some processors handle a hundred times more slowly. */
static inline Vector flushed_exponential(Vector x) {
  Bits negligible = x < NEGLIGIBLE_EXPONENT;
  return choose(negligible, splat(0),
                moderate_exponential(greater_of(splat(NEGLIGIBLE_EXPONENT), x)));
}

static inline Vector exact_exponential(Vector x) { return exponential(x); }

/* The same in every lane. */
INLINE Vector peak_of(Row row, const Real *logits) {
  Vector peak = load_part_or(logits + row.body, row.part, splat(-INFINITY));
  for (size_t at = 0; at < row.body; at += LANES) peak = greater_of(peak, load(logits + at));
  return across_lanes(peak, greater_of);
}

typedef struct {
  Vector total; /* whose lanes are still to be added */
  Vector last;  /* the last vector's weights */
} Weights;

/* A weight is exp(logit - peak). Those of the body go to `out`, unless it is NULL. */
INLINE Weights weigh(Row row, Vector (*weight)(Vector), Real *out, const Real *logits,
                     Vector peak) {
  Vector last = weight(load_part_or(logits + row.body, row.part, splat(-INFINITY)) - peak);
  Vector total = last;
  for (size_t at = 0; at < row.body; at += LANES) {
    Vector next = weight(load(logits + at) - peak);
    if (out != NULL) store(out + at, next);
    total += next;
  }
  return (Weights){total, last};
}

/* ---- Two classes would leave most lanes idle, so there each lane takes a row ---- */

typedef struct {
  Vector first, second;
} Pairs;

INLINE Pairs load_pairs(const Real *source, size_t count) {
  Real first[LANES] = {0}, second[LANES] = {0};
  for (size_t i = 0; i < count; i++) first[i] = source[2 * i], second[i] = source[2 * i + 1];
  return (Pairs){load(first), load(second)};
}

INLINE void store_pairs(Real *target, size_t count, Pairs pairs) {
  Real first[LANES], second[LANES];
  store(first, pairs.first);
  store(second, pairs.second);
  for (size_t i = 0; i < count; i++) target[2 * i] = first[i], target[2 * i + 1] = second[i];
}

INLINE void softmax_pairs(Real *out, const Real *logits, size_t count) {
  Pairs own = load_pairs(logits, count);
  Vector peak = greater_of(own.first, own.second), first = exact_exponential(own.first - peak),
         second = exact_exponential(own.second - peak);
  store_pairs(out, count, (Pairs){first / (first + second), second / (first + second)});
}

INLINE void cross_entropy_pairs(CrossEntropy buffers, size_t row, size_t count) {
  Pairs own = load_pairs((const Real *)buffers.logits + 2 * row, count);
  Real labels[LANES] = {0};
  for (size_t i = 0; i < count; i++) labels[i] = (Real)buffers.labels[row + i];
  Bits is_second = load(labels) != 0;
  Part part = first_lanes(count);
  Vector peak = greater_of(own.first, own.second), first = flushed_exponential(own.first - peak),
         second = flushed_exponential(own.second - peak), total = first + second;
  if (buffers.gradient != NULL) {
    Vector scale = load_part((const Real *)buffers.cotangent + row, part), share = 1 / total;
    first *= share, second *= share;
    store_pairs((Real *)buffers.gradient + 2 * row, count,
                (Pairs){choose(is_second, first, first - 1) * scale,
                        choose(is_second, second - 1, second) * scale});
  }
  if (buffers.losses != NULL)
    store_part((Real *)buffers.losses + row, part,
               logarithm(total) + (peak - choose(is_second, own.second, own.first)));
}

/* ---- Any number of classes ---- */

void VARIANT(softmax)(const Logits *shape, void *out, const void *logits) {
  if (shape->classes == 2) {
    size_t row = 0, count = shape->rows;
    for (; row + LANES <= count; row += LANES)
      softmax_pairs((Real *)out + 2 * row, (const Real *)logits + 2 * row, LANES);
    if (row < count)
      softmax_pairs((Real *)out + 2 * row, (const Real *)logits + 2 * row, count - row);
    return;
  }
  Row row = row_of(shape->classes);
  for (size_t i = 0; i < shape->rows; i++) {
    Real *target = (Real *)out + i * shape->classes;
    const Real *source = (const Real *)logits + i * shape->classes;
    Weights weights = weigh(row, exact_exponential, target, source, peak_of(row, source));
    Vector share = 1 / across_lanes(weights.total, add);
    for (size_t at = 0; at < row.body; at += LANES) store(target + at, load(target + at) * share);
    store_part(target + row.body, row.part, weights.last * share);
  }
}

INLINE Bits lane_numbers(void) {
  static const Whole numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Bits lanes;
  memcpy(&lanes, numbers, sizeof lanes);
  return lanes;
}

INLINE Vector less_one_at(Vector chances, size_t lane) {
  return choose(lane_numbers() == (Whole)lane, chances - 1, chances);
}

/* Rows are taken in groups, and each pass goes over a whole group, since a row's own steps wait on
 * one another. They also share their logarithms, with a lane each. */
enum { GROUP = 16 };
/* Longer rows go one at a time, to stay in the cache from one pass to the next. */
enum { LONGEST_GROUPED = 4096 };

typedef struct {
  Row row;
  size_t classes, count;
  const Real *logits;
  const int32_t *labels;
  Real *gradient;
} Group;

/* Gives each row's last weights, the total of its weights, and how far its label is below its peak.
 */
INLINE void weigh_group(Group group, Vector *lasts, Real *totals, Real *shortfalls) {
  Vector sums[GROUP];
  for (size_t i = 0; i < group.count; i++)
    lasts[i] = peak_of(group.row, group.logits + i * group.classes);
  for (size_t i = 0; i < group.count; i++) {
    const Real *source = group.logits + i * group.classes;
    Real *target = group.gradient != NULL ? group.gradient + i * group.classes : NULL;
    shortfalls[i] = lasts[i][0] - source[group.labels[i]];
    Weights weights = weigh(group.row, flushed_exponential, target, source, lasts[i]);
    sums[i] = weights.total;
    lasts[i] = weights.last;
  }
  for (size_t i = group.count; i % 4 != 0; i++) sums[i] = splat(1);
  for (size_t i = 0; i < group.count; i += 4) {
    Quad four = lane_sums(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
    memcpy(totals + i, &four, sizeof four);
  }
}

INLINE void write_gradient(Group group, size_t i, Vector last, Real share, Real scale) {
  Real *target = group.gradient + i * group.classes;
  size_t label = (size_t)group.labels[i], body = group.row.body;
  for (size_t at = 0; at < body; at += LANES)
    store(target + at, less_one_at(load(target + at) * share, label - at) * scale);
  store_part(target + body, group.row.part, less_one_at(last * share, label - body) * scale);
}

INLINE void run_group(Row row, size_t classes, CrossEntropy buffers, size_t first, size_t count) {
  Group group = {row,
                 classes,
                 count,
                 (const Real *)buffers.logits + first * classes,
                 buffers.labels + first,
                 buffers.gradient != NULL ? (Real *)buffers.gradient + first * classes : NULL};
  Vector lasts[GROUP];
  Real totals[GROUP], shortfalls[GROUP];
  weigh_group(group, lasts, totals, shortfalls);
  for (size_t i = 0; group.gradient != NULL && i < count; i++)
    write_gradient(group, i, lasts[i], 1 / totals[i], ((const Real *)buffers.cotangent)[first + i]);
  for (size_t i = 0; buffers.losses != NULL && i < count; i += LANES) {
    Part part = first_lanes(smaller(LANES, count - i));
    Vector logs = logarithm(load_part_or(totals + i, part, splat(1)));
    store_part((Real *)buffers.losses + first + i, part, logs + load_part(shortfalls + i, part));
  }
}

void VARIANT(cross_entropy)(const Logits *shape, const CrossEntropy *buffers) {
  if (shape->classes == 2) {
    size_t first = 0;
    for (; first + LANES <= shape->rows; first += LANES)
      cross_entropy_pairs(*buffers, first, LANES);
    if (first < shape->rows) cross_entropy_pairs(*buffers, first, shape->rows - first);
    return;
  }
  Row row = row_of(shape->classes);
  size_t group = shape->classes > LONGEST_GROUPED ? 1 : GROUP;
  for (size_t first = 0; first < shape->rows; first += group) {
    size_t count = smaller(group, shape->rows - first);
    if (row.body == 0) /* as a constant, which removes the inner loops */
      run_group((Row){0, row.part}, shape->classes, *buffers, first, count);
    else
      run_group(row, shape->classes, *buffers, first, count);
  }
}
