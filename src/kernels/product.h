/* Matrix products. */
#ifndef HANSA_KERNELS_PRODUCT_H
#define HANSA_KERNELS_PRODUCT_H

#include "types/dtype.h"

typedef enum {
  ADDEND_NONE,
  ADDEND_ROW, /* [columns], added to every row */
  ADDEND_FULL /* [rows, columns]; it may be exactly `out` */
} AddendKind;

/* out[rows, columns] = addend + left[rows, depth] * right[depth, columns], each with its scale. A
 * transposed operand is stored the other way round. */
typedef struct {
  DType dtype; /* FLOAT */
  size_t rows, columns, depth;
  bool transpose_left, transpose_right;
  AddendKind addend;
  size_t whole_rows; /* 0, or the rows of a product that this is a strip of */
  /* 0, or the 16-bit float that a float32 product's right operand is stored as. */
  DType narrow_right;
} Product;

static inline DType product_right_dtype(const Product *product) {
  return product->narrow_right != DTYPE_INVALID ? product->narrow_right : product->dtype;
}

typedef struct {
  double product, addend;
} Scales;

size_t product_scratch_bytes(const Product *product);
/* How many rows to take at a time, for work on the result to find it in the cache. 0 if the product
 * is faster whole. A strip's left operand starts at its first row, and is laid out as the whole. */
size_t product_strip_rows(const Product *product);
void product_run(const Product *product, void *out, const void *left, const void *right,
                 Scales scales, const void *addend, void *scratch);

#endif
