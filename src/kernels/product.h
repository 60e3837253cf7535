/* Matrix products. */
#ifndef HANSA_KERNELS_PRODUCT_H
#define HANSA_KERNELS_PRODUCT_H

#include "kernels/row_split.h"
#include "types/dtype.h"

typedef enum {
  ADDEND_NONE,
  ADDEND_ROW, /* [columns], added to every row */
  ADDEND_FULL /* as large as `out`, which it may exactly be */
} AddendKind;

/* out[rows, columns] = addend + left[rows, depth] * right[depth, columns], each with its scale. A
 * transposed operand is stored the other way round. */
typedef struct {
  DType dtype; /* FLOAT */
  size_t rows, columns, depth;
  bool transpose_left, transpose_right;
  AddendKind addend;
  /* 0, or the 16-bit float that a float32 product's right operand is stored as. */
  DType narrow_right;
  /* Only if kernels_have_bfloat16: where that is faster, the factors of a float32 product are
   * rounded to bfloat16. Their products are still added in float32. */
  bool rounds;
  size_t batch;      /* 0 for one product, or how many lie one after another in each tensor */
  size_t usual_rows; /* 0, or the rows to choose a kernel for, if this is one of several like it */
} Product;

static inline size_t product_usual_rows(const Product *product) {
  return product->usual_rows > 0 ? product->usual_rows : product->rows;
}

static inline DType product_right_dtype(const Product *product) {
  return product->narrow_right != DTYPE_INVALID ? product->narrow_right : product->dtype;
}

typedef struct {
  double product, addend;
} Scales;

typedef struct {
  void *out;
  const void *left, *right, *addend;
  Scales scales;
  const void *subtrahend; /* NULL, or if product_subtracts, a last term as large as `out` */
} Factors;

/* Some rows and columns of one product. The factors point at the first of them, and are laid out as
 * for the whole. No bit of a result depends on which others are in the part. */
typedef struct {
  const Product *whole;
  size_t rows, columns;
  Factors factors;
} ProductPart;

typedef void ProductKernel(const ProductPart *part, void *scratch);

/* The bits of RowSplit.operands. */
enum { PRODUCT_LEFT, PRODUCT_RIGHT, PRODUCT_ADDEND, PRODUCT_SUBTRAHEND };

/* Whether a row of a product, or an image of a convolution, has the same bits wherever it lies
 * among the others. With OpenBLAS it may not. */
bool product_ignores_place(DType dtype);
bool product_subtracts(const Product *product);
size_t product_scratch_bytes(const Product *product);
void product_run(const Product *product, const Factors *factors, void *scratch);
/* For a product so small that choosing its kernel in each call would show, that kernel. Or NULL. */
ProductKernel *product_small_kernel(const Product *product);

/* It has no rows if it is faster whole. With a transposed left operand that is far larger than the
 * result, the rows are the steps of depth. */
RowSplit product_rows(const Product *product);
void product_run_rows(const Product *product, const RowSplit *rows, Factors factors, RowSpan span,
                      void *scratch);

#endif
