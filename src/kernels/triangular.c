#include "kernels/triangular.h"

#include <cblas.h>
#include <f77blas.h>
#include <math.h>
#include <string.h>

/* Solves in place for a block of rows by columns. */
static void solve_block(const Triangle *triangle, enum CBLAS_SIDE side, const void *lower,
                        void *block, size_t rows, size_t columns) {
  if (rows == 0 || columns == 0) return;
  enum CBLAS_TRANSPOSE form = triangle->transposed ? CblasTrans : CblasNoTrans;
  int size = (int)triangle->size, stride = (int)triangle->columns;
  if (triangle->dtype == DTYPE_FLOAT32)
    cblas_strsm(CblasRowMajor, side, CblasLower, form, CblasNonUnit, (int)rows, (int)columns, 1,
                lower, size, block, stride);
  else
    cblas_dtrsm(CblasRowMajor, side, CblasLower, form, CblasNonUnit, (int)rows, (int)columns, 1,
                lower, size, block, stride);
}

void triangle_solve(const Triangle *triangle, void *out, const void *lower, const void *right) {
  size_t count = triangle->size * triangle->columns;
  if (count > 0) memcpy(out, right, count * dtype_size(triangle->dtype));
  solve_block(triangle, CblasLeft, lower, out, triangle->size, triangle->columns);
}

/* Factors the leading block in place, and gives how many of its columns have a positive pivot. */
static size_t factor_block(const Triangle *triangle, void *matrix, size_t block) {
  blasint count = (blasint)block, stride = (blasint)triangle->size, failed_at = 0;
  char upper = 'U'; /* to LAPACK, which reads by columns */
  bool single = triangle->dtype == DTYPE_FLOAT32;
  if (single)
    spotrf_(&upper, &count, matrix, &stride, &failed_at);
  else
    dpotrf_(&upper, &count, matrix, &stride, &failed_at);
  size_t done = failed_at > 0 ? (size_t)failed_at - 1 : block;
  /* OpenBLAS lets a pivot of NaN pass. */
  for (size_t i = 0, at = 0; i < done; i++, at += triangle->size + 1)
    if (single ? isnan(((float *)matrix)[at]) : isnan(((double *)matrix)[at])) return i;
  return done;
}

static void fill(DType dtype, void *elements, size_t from, size_t to, float value) {
  for (size_t at = from; at < to; at++)
    if (dtype == DTYPE_FLOAT32)
      ((float *)elements)[at] = value;
    else
      ((double *)elements)[at] = value;
}

void cholesky_run(const Triangle *triangle, void *out, const void *input) {
  size_t size = triangle->size, row_bytes = size * dtype_size(triangle->dtype), good = size;
  /* LAPACK promises nothing of a matrix that it fails on, so the good block is factored again. */
  for (size_t tried = 0; good > 0 && good != tried; good = factor_block(triangle, out, tried)) {
    memcpy(out, input, size * row_bytes);
    tried = good;
  }
  if (good < size)
    solve_block(&(Triangle){triangle->dtype, size, size, true}, CblasRight, out,
                (char *)out + good * row_bytes, size - good, good);
  for (size_t row = 0; row < size; row++) {
    fill(triangle->dtype, out, row * size + row + 1, row * size + good, 0);
    fill(triangle->dtype, out, row * size + good, (row + 1) * size, NAN);
  }
}
