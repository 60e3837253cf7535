#include "kernels/product.h"

#include <cblas.h>
#include <limits.h>
#include <string.h>

#include "kernels/dispatch.h"
#include "kernels/variant.h"

/* OpenBLAS first copies both operands, which pays only when every side is long. */
enum { LONG_SIDE = 256 };

static bool suits_blas(const Product *product) {
  size_t shortest = smaller(smaller(product->rows, product->columns), product->depth);
  if (shortest < LONG_SIDE && product->dtype == DTYPE_FLOAT32 &&
      kernels_instruction_set() != INSTRUCTIONS_PORTABLE)
    return false;
  return shortest > 0 && larger(larger(product->rows, product->columns), product->depth) <= INT_MAX;
}

/* Streaming copies both operands too, but hides the wait for a right one that is not cached. */
static bool may_stream(const Product *product) {
  enum { FEWEST_ROWS = 24, SHORTEST_SIDE = 128 };
  if (product->narrow_right != DTYPE_INVALID) return product->depth > 0;
  return product->rows >= FEWEST_ROWS && product->dtype == DTYPE_FLOAT32 &&
         !product->transpose_left && smaller(product->columns, product->depth) >= SHORTEST_SIDE;
}

static bool suits_stream(const Product *product) {
  return may_stream(product) && (product->narrow_right != DTYPE_INVALID ||
                                 kernels_instruction_set() != INSTRUCTIONS_PORTABLE);
}

/* A matrix times its own transpose is symmetric, which halves the work. */
static bool is_own_square(const Product *product, const void *left, const void *right) {
  return product->dtype == DTYPE_FLOAT64 && left == right &&
         product->transpose_left != product->transpose_right && product->rows == product->columns;
}

static void mirror_lower_half(double *matrix, size_t count) {
  for (size_t row = 0; row < count; row++)
    for (size_t column = 0; column < row; column++)
      matrix[column * count + row] = matrix[row * count + column];
}

static void blas_product(const Product *product, void *out, const void *left, const void *right,
                         Scales scales, const void *addend) {
  size_t row_bytes = product->columns * dtype_size(product->dtype);
  if (product->addend == ADDEND_FULL && addend != out)
    memcpy(out, addend, product->rows * row_bytes);
  if (product->addend == ADDEND_ROW)
    for (size_t row = 0; row < product->rows; row++)
      memcpy((char *)out + row * row_bytes, addend, row_bytes);

  int rows = (int)product->rows, columns = (int)product->columns, depth = (int)product->depth;
  enum CBLAS_TRANSPOSE left_form = product->transpose_left ? CblasTrans : CblasNoTrans;
  enum CBLAS_TRANSPOSE right_form = product->transpose_right ? CblasTrans : CblasNoTrans;
  int left_stride = product->transpose_left ? rows : depth;
  int right_stride = product->transpose_right ? depth : columns;
  double scale = scales.product, kept = product->addend == ADDEND_NONE ? 0 : scales.addend;
  bool is_square = is_own_square(product, left, right);
  if (is_square && product->transpose_right && product->rows <= LONG_SIDE &&
      (kept == 0 || kept == 1)) {
    if (kept == 0) memset(out, 0, product->rows * row_bytes);
    variant_for(DTYPE_FLOAT32)->gram(out, left, scale, product->rows, product->depth);
  } else if (is_square && kept == 0) {
    cblas_dsyrk(CblasRowMajor, CblasLower, left_form, rows, depth, scale, left, left_stride, 0, out,
                columns);
    mirror_lower_half(out, product->rows);
  } else if (product->dtype == DTYPE_FLOAT32)
    cblas_sgemm(CblasRowMajor, left_form, right_form, rows, columns, depth, (float)scale, left,
                left_stride, right, right_stride, (float)kept, out, columns);
  else
    cblas_dgemm(CblasRowMajor, left_form, right_form, rows, columns, depth, scale, left,
                left_stride, right, right_stride, kept, out, columns);
}

size_t product_scratch_bytes(const Product *product) {
  size_t depth = smaller(product->depth, PACKED_ELEMENTS);
  size_t packed = smaller(depth * round_up(product->columns, WIDEST_PANEL), PACKED_ELEMENTS);
  size_t rows = smaller(round_up(product->rows, 2 * TILE_ROWS), STREAM_ROWS);
  if (may_stream(product)) packed = larger(packed, (STREAM_WIDEST_PANEL + rows) * STREAM_DEPTH);
  return packed * dtype_size(product->dtype);
}

size_t product_strip_rows(const Product *product) {
  /* Every strip reads the whole right operand, and a deep product dwarfs the work on its result. */
  enum { DEEPEST = 64, MOST_RIGHT_ELEMENTS = 256 * 1024, STRIP_ELEMENTS = 2048 };
  if (suits_stream(product) || suits_blas(product) || product->transpose_right ||
      product->columns == 0 || product->depth > DEEPEST ||
      product->depth * product->columns > MOST_RIGHT_ELEMENTS)
    return 0;
  size_t most = larger(STRIP_ELEMENTS / product->columns / TILE_ROWS, 1) * TILE_ROWS;
  return product->rows <= most ? product->rows
                               : divide_up(product->rows, divide_up(product->rows, most));
}

void product_run(const Product *product, void *out, const void *left, const void *right,
                 Scales scales, const void *addend, void *scratch) {
  if (product->rows == 0 || product->columns == 0) return;
  /* With a scale of 0, OpenBLAS would not read the operands, and so would hide a NaN. */
  bool has_zero_scale = scales.product == 0 || scales.addend == 0;
  if (suits_stream(product))
    variant_for(product->dtype)->stream(product, out, left, right, scales, addend, scratch);
  else if (product->whole_rows == 0 && suits_blas(product) && !has_zero_scale)
    blas_product(product, out, left, right, scales, addend);
  else
    variant_for(product->dtype)->product(product, out, left, right, scales, addend, scratch);
}
