/* Reductions of floats along one axis. */
#include "kernels/vector/vector.h"

/* Four totals run side by side to hide the latency of addition. Runs longer than a block are
 * halved, which makes a sum pairwise. */
enum { TOTALS = 4, BLOCK = 64 };

typedef Vector Combine(Vector a, Vector b);
/* Total t takes the vectors at input + t * gap + i * step, for each i below count. */
typedef struct {
  size_t gap, step;
  Part part;
} Walk;
typedef void Fold(const Walk *walk, const Real *input, size_t count, Vector *totals);
typedef struct {
  Combine *combine;
  Real identity;
  Fold *fold;
} Monoid;

INLINE void fold(Monoid monoid, const Walk *walk, const Real *input, size_t count, Vector *totals) {
  Vector own[TOTALS];
  if (count > BLOCK) {
    monoid.fold(walk, input, count / 2, totals);
    monoid.fold(walk, input + count / 2 * walk->step, count - count / 2, own);
    UNROLLED for (int t = 0; t < TOTALS; t++) totals[t] = monoid.combine(totals[t], own[t]);
    return;
  }
  UNROLLED for (int t = 0; t < TOTALS; t++) own[t] = splat(monoid.identity);
  for (size_t i = 0; i < count; i++) {
    UNROLLED for (int t = 0; t < TOTALS; t++) {
      Vector next = load_part(input + i * walk->step + t * walk->gap, walk->part);
      own[t] = monoid.combine(own[t], next);
    }
  }
  UNROLLED for (int t = 0; t < TOTALS; t++) totals[t] = own[t];
}

/* Combines `count` vectors that lie `step` apart. */
INLINE Vector fold_strip(Monoid monoid, const Real *input, size_t count, size_t step, Part part) {
  Vector total = splat(monoid.identity);
  size_t done = 0;
  if (count >= 4 * TOTALS) {
    Vector totals[TOTALS];
    monoid.fold(&(Walk){step, TOTALS * step, part}, input, count / TOTALS, totals);
    total =
        monoid.combine(monoid.combine(totals[0], totals[1]), monoid.combine(totals[2], totals[3]));
    done = count / TOTALS * TOTALS;
  }
  for (; done < count; done++) total = monoid.combine(total, load_part(input + done * step, part));
  return total;
}

INLINE Real reduce_row(Monoid monoid, const Real *input, size_t count) {
  size_t rest = count % LANES;
  Vector total = fold_strip(monoid, input, count / LANES, LANES, first_lanes(LANES));
  if (rest > 0)
    total = monoid.combine(
        total, load_part_or(input + count - rest, first_lanes(rest), splat(monoid.identity)));
  return across_lanes(total, monoid.combine)[0];
}

INLINE void reduce_columns(Monoid monoid, AxisView view, Real *out, const Real *input) {
  size_t at = 0;
  for (; at + TOTALS * LANES <= view.inner; at += TOTALS * LANES) {
    Vector totals[TOTALS];
    monoid.fold(&(Walk){LANES, view.inner, first_lanes(LANES)}, input + at, view.extent, totals);
    UNROLLED for (int t = 0; t < TOTALS; t++) store(out + at + t * LANES, totals[t]);
  }
  for (; at < view.inner; at += LANES) {
    Part part = first_lanes(smaller(LANES, view.inner - at));
    store_part(out + at, part, fold_strip(monoid, input + at, view.extent, view.inner, part));
  }
}

INLINE void reduce(Monoid monoid, AxisView view, Real *out, const Real *input) {
  if (view.extent == 0) {
    for (size_t i = 0; i < view.outer * view.inner; i++) out[i] = monoid.identity;
  } else if (view.extent == 1) {
    memcpy(out, input, view.outer * view.inner * sizeof(Real));
  } else if (view.inner == 1) {
    for (size_t i = 0; i < view.outer; i++)
      out[i] = reduce_row(monoid, input + i * view.extent, view.extent);
  } else {
    for (size_t i = 0; i < view.outer; i++)
      reduce_columns(monoid, view, out + i * view.inner, input + i * view.extent * view.inner);
  }
}

#define DEFINE_REDUCE(combine, identity)                                                           \
  static void fold_##combine(const Walk *walk, const Real *input, size_t count, Vector *totals) {  \
    fold((Monoid){combine, identity, fold_##combine}, walk, input, count, totals);                 \
  }                                                                                                \
  static void reduce_##combine(AxisView view, Real *out, const Real *input) {                      \
    reduce((Monoid){combine, identity, fold_##combine}, view, out, input);                         \
  }
DEFINE_REDUCE(add, 0)
DEFINE_REDUCE(minimum, INFINITY)
DEFINE_REDUCE(maximum, -INFINITY)

static __attribute__((noinline)) void reduce_any(ReduceFunction function, AxisView view, void *out,
                                                 const void *input) {
  switch (function) {
  case REDUCE_SUM: reduce_add(view, out, input); break;
  case REDUCE_MIN: reduce_minimum(view, out, input); break;
  case REDUCE_MAX: reduce_maximum(view, out, input); break;
  }
}

/* A short sum would spend longer in reaching the general loops than in them. */
void VARIANT(reduce)(ReduceFunction function, AxisView view, void *out, const void *input) {
  enum { LONGEST = 4 * TOTALS - 1 };
  const Real *source = input;
  if (function != REDUCE_SUM || view.outer != 1 || view.extent < 2 || view.inner - 1 >= LANES ||
      view.extent > (view.inner == 1 ? LANES : LONGEST)) {
    reduce_any(function, view, out, input);
  } else if (view.inner == 1) {
    *(Real *)out = across_lanes(splat(0) + load_part(source, first_lanes(view.extent)), add)[0];
  } else {
    Part part = first_lanes(view.inner);
    Vector total = splat(0);
    for (size_t i = 0; i < view.extent; i++) total += load_part(source + i * view.inner, part);
    store_part(out, part, total);
  }
}

void VARIANT(add_rows)(size_t rows, size_t width, void *out, const void *input) {
  Real *totals = out;
  const Real *source = input;
  if (width == 1) {
    *totals += reduce_row((Monoid){add, 0, fold_add}, source, rows);
    return;
  }
  size_t at = 0;
  for (; at + TOTALS * LANES <= width; at += TOTALS * LANES) {
    Vector own[TOTALS] = {{0}};
    for (size_t row = 0; row < rows; row++) {
      UNROLLED for (int t = 0; t < TOTALS; t++) own[t] +=
          load(source + row * width + at + t * LANES);
    }
    UNROLLED for (int t = 0; t < TOTALS; t++) {
      store(totals + at + t * LANES, load(totals + at + t * LANES) + own[t]);
    }
  }
  for (; at < width; at += LANES) {
    Part part = first_lanes(smaller(LANES, width - at));
    Vector sum = fold_strip((Monoid){add, 0, fold_add}, source + at, rows, width, part);
    store_part(totals + at, part, load_part(totals + at, part) + sum);
  }
}
