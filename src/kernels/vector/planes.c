#include "kernels/vector/planes.h"

/* Takes `size` values to `points`: the values of a polynomial at 0, at pairs of opposite numbers
 * and at infinity. Only the first row of each pair is listed, since the second has the same entries
 * with every other sign changed. */
typedef struct {
  int size, points;
  Real first[MOST_POINTS], pairs[2][MOST_POINTS], last[MOST_POINTS];
} Basis;

static const Basis small_inputs = {4, 4, {1, 0, -1, 0}, {{0, 1, 1, 0}}, {0, 1, 0, -1}};
static const Basis small_filters = {3, 4, {1, 0, 0}, {{0.5F, 0.5F, 0.5F}}, {0, 0, 1}};
static const Basis small_outputs = {2, 4, {1, 0}, {{1, 1}}, {0, -1}};

/* These round far less than the usual 1 and 2. */
#define A 0.625F
#define B 1.5F
#define AT(x, y) (1 / (2.0 * (x) * (x) * ((x) * (x) - (y) * (y))))

static const Basis large_inputs = {6,
                                   6,
                                   {A * A * B * B, 0, -(A *A + B * B), 0, 1, 0},
                                   {{0, -A *B *B, -B *B, A, 1, 0}, {0, -B *A *A, -A *A, B, 1, 0}},
                                   {0, A *A *B *B, 0, -(A *A + B * B), 0, 1}};
static const Basis large_filters = {3,
                                    6,
                                    {(Real)(1.0 / (A * A * B * B)), 0, 0},
                                    {{(Real)AT(A, B), (Real)(A *AT(A, B)), (Real)(A *A *AT(A, B))},
                                     {(Real)AT(B, A), (Real)(B *AT(B, A)), (Real)(B *B *AT(B, A))}},
                                    {0, 0, 1}};
static const Basis large_outputs = {
    4, 6, {1, 0, 0, 0}, {{1, A, A *A, A *A *A}, {1, B, B *B, B *B *B}}, {0, 0, 0, 1}};

/* The entries are constants, so the tests leave nothing behind. */
typedef struct {
  Vector value;
  bool started;
} Sum;

INLINE void add_term(Sum *sum, Real entry, Vector x) {
  if (entry == 0) return;
  if (!sum->started)
    sum->value = entry * x;
  else if (entry == 1 || entry == -1)
    sum->value += entry * x;
  else
    sum->value = multiply_add(splat(entry), x, sum->value);
  sum->started = true;
}

INLINE Vector combine(const Real *entries, const Vector *values, int last, int step) {
  Sum sum = {{0}, false};
  UNROLLED for (int j = last; j >= 0; j -= step) add_term(&sum, entries[j], values[j]);
  return sum.value;
}

INLINE void to_points(const Basis *basis, const Vector *values, Vector *points) {
  int last = basis->size - 1;
  points[0] = combine(basis->first, values, last, 1);
  UNROLLED for (int p = 0; p < basis->points / 2 - 1; p++) {
    Vector even = combine(basis->pairs[p], values, last - last % 2, 2);
    Vector odd = combine(basis->pairs[p], values, last - 1 + last % 2, 2);
    points[2 * p + 1] = even + odd;
    points[2 * p + 2] = even - odd;
  }
  points[basis->points - 1] = combine(basis->last, values, last, 1);
}

/* By the basis's transpose. */
INLINE void from_points(const Basis *basis, const Vector *points, Vector *values) {
  UNROLLED for (int j = 0; j < basis->size; j++) {
    Sum sum = {{0}, false};
    add_term(&sum, basis->last[j], points[basis->points - 1]);
    add_term(&sum, basis->first[j], points[0]);
    UNROLLED for (int p = 0; p < basis->points / 2 - 1; p++) {
      Vector one = points[2 * p + 1], other = points[2 * p + 2];
      add_term(&sum, basis->pairs[p][j], j % 2 == 0 ? one + other : one - other);
    }
    values[j] = sum.value;
  }
}

/* A plane has room for whole vectors, and a pixel need not. */
INLINE void square_to_planes(const Basis *basis, const Square *square, size_t at, Part part) {
  Vector half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], points[MOST_POINTS];
  OPAQUE(square);
  UNROLLED for (int x = 0; x < basis->size; x++) {
    UNROLLED for (int y = 0; y < basis->size; y++) line[y] =
        load_part(square->pixels[y][x] + at, part);
    to_points(basis, line, points);
    UNROLLED for (int y = 0; y < basis->points; y++) half[y][x] = points[y];
  }
  Real *plane = square->planes + at;
  size_t stride = square->plane_stride;
  UNROLLED for (int y = 0; y < basis->points; y++) {
    to_points(basis, half[y], points);
    UNROLLED for (int x = 0; x < basis->points; x++, plane += stride) {
      OPAQUE(plane);
      store(plane, points[x]);
    }
  }
}

INLINE void square_from_planes(const Basis *basis, const Square *square, size_t at, Part part) {
  Vector half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], points[MOST_POINTS];
  const Real *plane = square->planes + at;
  size_t stride = square->plane_stride;
  OPAQUE(square);
  UNROLLED for (int y = 0; y < basis->points; y++) {
    UNROLLED for (int x = 0; x < basis->points; x++, plane += stride) {
      OPAQUE(plane);
      points[x] = load_part(plane, part);
    }
    from_points(basis, points, line);
    UNROLLED for (int x = 0; x < basis->size; x++) half[x][y] = line[x];
  }
  bool adds = basis->size == 3 && square->adds;
  UNROLLED for (int x = 0; x < basis->size; x++) {
    from_points(basis, half[x], line);
    UNROLLED for (int y = 0; y < basis->size; y++) {
      Real *pixel = square->pixels[y][x] + at;
      if (adds) line[y] = multiply_add(line[y], splat(square->scale), load_part(pixel, part));
      store_part(pixel, part, line[y]);
    }
  }
}

#define EACH_TRANSFORM(X, size)                                                                    \
  X(INPUTS_TO_PLANES, size##_inputs, square_to_planes)                                             \
  X(OUTPUTS_TO_PLANES, size##_outputs, square_to_planes)                                           \
  X(OUTPUTS_FROM_PLANES, size##_outputs, square_from_planes)                                       \
  X(FILTERS_TO_PLANES, size##_filters, square_to_planes)                                           \
  X(FILTERS_FROM_PLANES, size##_filters, square_from_planes)

#define DEFINE_KERNEL(transform, basis, direction)                                                 \
  static void direction##_##basis(const Square *square) {                                          \
    size_t at = 0, count = square->count;                                                          \
    for (; at + LANES <= count; at += LANES) direction(&(basis), square, at, first_lanes(LANES));  \
    if (at < count) direction(&(basis), square, at, first_lanes(count - at));                      \
  }
EACH_TRANSFORM(DEFINE_KERNEL, small)
EACH_TRANSFORM(DEFINE_KERNEL, large)

#define LIST_KERNEL(transform, basis, direction) [transform] = direction##_##basis,

SquareKernel *square_kernel(Transform transform, size_t side) {
  static SquareKernel *const kernels[][TRANSFORM_COUNT] = {{EACH_TRANSFORM(LIST_KERNEL, small)},
                                                           {EACH_TRANSFORM(LIST_KERNEL, large)}};
  return kernels[side == 4][transform];
}
