/* A float64 matrix times its own transpose, whatever the variant's own dtype. Regressions spend
 * most of their time here, on a few long rows, which BLAS would first copy twice. */
#include "kernels/vector/doubles.h"

enum { SIDE = VECTOR_BYTES == 64 ? 5 : 3 };

/* So much of each row stays in the second cache while all the pairs of rows are taken. */
enum { STRETCH = 512 };

/* The products of SIDE rows from `row` on with as many from `column` on. */
static void add_square(double *out, const double *matrix, double scale, size_t count, size_t stride,
                       size_t depth, size_t row, size_t column) {
  const double *left[SIDE], *right[SIDE];
  Doubles sums[SIDE][SIDE];
  UNROLLED for (int i = 0; i < SIDE; i++) {
    left[i] = matrix + smaller(row + i, count - 1) * stride;
    right[i] = matrix + smaller(column + i, count - 1) * stride;
    UNROLLED for (int j = 0; j < SIDE; j++) sums[i][j] = (Doubles){0};
  }
  size_t whole = depth - depth % DOUBLES;
  for (size_t k = 0; k < whole; k += DOUBLES) {
    Doubles factors[SIDE];
    UNROLLED for (int i = 0; i < SIDE; i++) factors[i] = *(const Doubles *)(left[i] + k);
    UNROLLED for (int j = 0; j < SIDE; j++) {
      Doubles other = *(const Doubles *)(right[j] + k);
      IN_REGISTER(other);
      UNROLLED for (int i = 0; i < SIDE; i++) sums[i][j] =
          MULTIPLY_ADD(factors[i], other, sums[i][j]);
    }
  }
  double totals[SIDE][SIDE] = {0};
  UNROLLED for (int i = 0; i < SIDE; i++) {
    UNROLLED for (int j = 0; j < SIDE; j++) {
      UNROLLED for (int lane = 0; lane < DOUBLES; lane++) totals[i][j] += sums[i][j][lane];
    }
  }
  for (size_t i = 0; i < smaller(SIDE, count - row); i++)
    for (size_t j = 0; j < smaller(SIDE, count - column); j++) {
      for (size_t k = whole; k < depth; k++) totals[i][j] += left[i][k] * right[j][k];
      out[(row + i) * count + column + j] += scale * totals[i][j];
      if (column < row) out[(column + j) * count + row + i] += scale * totals[i][j];
    }
}

void VARIANT(gram)(double *out, const double *matrix, double scale, size_t count, size_t depth) {
  for (size_t first = 0; first < depth; first += STRETCH)
    for (size_t row = 0; row < count; row += SIDE)
      for (size_t column = 0; column <= row; column += SIDE)
        add_square(out, matrix + first, scale, count, depth, smaller(STRETCH, depth - first), row,
                   column);
}
