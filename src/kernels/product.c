#include "kernels/product.h"

#include <cblas.h>
#include <limits.h>
#include <string.h>

#include "base/threads/sharing.h"
#include "kernels/dispatch.h"
#include "kernels/variant.h"

enum { LONG_SIDE = 256 };

static size_t batch_of(const Product *product) { return larger(product->batch, 1); }

/* Only float32 has kernels for the wider instruction sets, and the rest is left to OpenBLAS. */
bool product_ignores_place(DType dtype) {
  return dtype == DTYPE_FLOAT32 && kernels_instruction_set() != INSTRUCTIONS_PORTABLE;
}

static bool suits_blas(const Product *product) {
  size_t shortest = smaller(smaller(product->rows, product->columns), product->depth);
  if (product_ignores_place(product->dtype)) return false;
  return shortest > 0 && larger(larger(product->rows, product->columns), product->depth) <= INT_MAX;
}

/* Streaming copies both operands, but hides the wait for a right one that is not cached. */
static bool may_stream(const Product *product) {
  enum { FEWEST_ROWS = 24, SHORTEST_SIDE = 128, SHORTEST_ROUNDED = 32 };
  if (product->narrow_right != DTYPE_INVALID) return product->depth > 0;
  return product_usual_rows(product) >= FEWEST_ROWS && product->dtype == DTYPE_FLOAT32 &&
         smaller(product->columns, product->depth) >=
             (product->rounds ? SHORTEST_ROUNDED : SHORTEST_SIDE);
}

static bool suits_stream(const Product *product) {
  return may_stream(product) && (product->narrow_right != DTYPE_INVALID ||
                                 kernels_instruction_set() != INSTRUCTIONS_PORTABLE);
}

/* Where the rows nearly fill some vectors, and are too few to pay for turning the right operand. */
static bool may_flip(const Product *product) {
  enum { WIDEST_VECTOR = 16, MOST_ROWS = 128 };
  size_t rows = product_usual_rows(product);
  return may_stream(product) && product->narrow_right == DTYPE_INVALID && !product->rounds &&
         product->transpose_right && !product->transpose_left && rows <= MOST_ROWS &&
         round_up(rows, WIDEST_VECTOR) - rows <= rows / 12;
}

/* ---- OpenBLAS ---- */

/* A matrix times its own transpose is symmetric, which halves the work. */
static bool is_own_square(const Product *product, const Factors *factors) {
  return product->dtype == DTYPE_FLOAT64 && factors->left == factors->right &&
         product->transpose_left != product->transpose_right && product->rows == product->columns;
}

static void mirror_lower_half(double *matrix, size_t count) {
  for (size_t row = 0; row < count; row++)
    for (size_t column = 0; column < row; column++)
      matrix[column * count + row] = matrix[row * count + column];
}

/* The part has every column. */
static void blas_product(const ProductPart *part) {
  const Product *product = part->whole;
  void *out = part->factors.out;
  const void *left = part->factors.left, *right = part->factors.right;
  size_t row_bytes = product->columns * dtype_size(product->dtype);
  if (product->addend == ADDEND_FULL && part->factors.addend != out)
    memcpy(out, part->factors.addend, part->rows * row_bytes);
  if (product->addend == ADDEND_ROW)
    for (size_t row = 0; row < part->rows; row++)
      memcpy((char *)out + row * row_bytes, part->factors.addend, row_bytes);

  int rows = (int)part->rows, columns = (int)product->columns, depth = (int)product->depth;
  enum CBLAS_TRANSPOSE left_form = product->transpose_left ? CblasTrans : CblasNoTrans;
  enum CBLAS_TRANSPOSE right_form = product->transpose_right ? CblasTrans : CblasNoTrans;
  int left_stride = product->transpose_left ? (int)product->rows : depth;
  int right_stride = product->transpose_right ? depth : columns;
  double scale = part->factors.scales.product;
  double kept = product->addend == ADDEND_NONE ? 0 : part->factors.scales.addend;
  bool is_square = is_own_square(product, &part->factors) && part->rows == product->rows;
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

/* ---- Whole products ---- */

size_t product_scratch_bytes(const Product *product) {
  size_t depth = smaller(product->depth, PACKED_ELEMENTS);
  size_t packed = smaller(depth * round_up(product->columns, WIDEST_PANEL), PACKED_ELEMENTS);
  size_t rows = smaller(round_up(product->rows, 2 * TILE_ROWS), STREAM_ROWS);
  if (may_stream(product)) packed = larger(packed, (STREAM_WIDEST_PANEL + rows + 1) * STREAM_DEPTH);
  if (may_flip(product))
    packed = larger(packed, WIDEST_PANEL * smaller(product->depth, FLIPPED_DEPTH));
  return packed * dtype_size(product->dtype);
}

/* The products of a batch are each cut into slices, of rows or of columns. */
typedef struct {
  const Product *product;
  const Factors *factors;
  ProductKernel *kernel; /* NULL for OpenBLAS */
  bool by_columns;
  size_t slice, slice_count;
} Slicing;

static ProductPart part_at(const Slicing *slicing, size_t index, size_t row, size_t column) {
  const Product *product = slicing->product;
  size_t rows = product->rows, columns = product->columns, depth = product->depth;
  size_t size = dtype_size(product->dtype),
         place = ((index * rows + row) * columns + column) * size;
  Factors at = *slicing->factors;
  at.out = (char *)at.out + place;
  at.left = (const char *)at.left +
            (index * rows * depth + row * (product->transpose_left ? 1 : depth)) * size;
  at.right = (const char *)at.right +
             (index * depth * columns + column * (product->transpose_right ? depth : 1)) *
                 dtype_size(product_right_dtype(product));
  if (product->addend != ADDEND_NONE)
    at.addend = (const char *)at.addend + (product->addend == ADDEND_FULL ? place : column * size);
  if (at.subtrahend != NULL) at.subtrahend = (const char *)at.subtrahend + place;
  return (ProductPart){product, rows - row, columns - column, at};
}

/* OpenBLAS's bits depend on the sizes of a call, so it takes one slice at a time. */
static void run_slices(const void *state, size_t first, size_t end, void *scratch) {
  const Slicing *slicing = state;
  for (size_t count; first < end; first += count) {
    size_t slice = first % slicing->slice_count, start = slice * slicing->slice;
    count = slicing->kernel == NULL ? 1 : smaller(end - first, slicing->slice_count - slice);
    ProductPart part = part_at(slicing, first / slicing->slice_count,
                               slicing->by_columns ? 0 : start, slicing->by_columns ? start : 0);
    size_t *length = slicing->by_columns ? &part.columns : &part.rows;
    *length = smaller(*length, count * slicing->slice);
    if (slicing->kernel == NULL)
      blas_product(&part);
    else
      slicing->kernel(&part, scratch);
  }
}

static bool suits_shallow(const Product *product) {
  return product->transpose_left && !product->transpose_right && product->depth > 0 &&
         product->depth <= SHALLOW_DEPTH;
}

bool product_subtracts(const Product *product) {
  return suits_shallow(product) && !suits_stream(product) && !suits_blas(product);
}

static ProductKernel *kernel_for(const Product *product, Scales scales) {
  const Variant *variant = variant_for(product->dtype);
  if (suits_stream(product)) return may_flip(product) ? variant->flipped : variant->stream;
  /* With a scale of 0, OpenBLAS would not read the operands, and so would hide a NaN. */
  if (suits_blas(product) && scales.product != 0 && scales.addend != 0) return NULL;
  return suits_shallow(product) ? variant->shallow : variant->product;
}

static size_t cost_of(const Product *product) {
  return batch_of(product) * product->rows * product->columns * product->depth / 16;
}

ProductKernel *product_small_kernel(const Product *product) {
  bool is_small = product->batch == 0 && cost_of(product) < LEAST_SHARED_COST;
  return is_small && product->rows > 0 && product->columns > 0 ? kernel_for(product, (Scales){1, 1})
                                                               : NULL;
}

void product_run(const Product *product, const Factors *factors, void *scratch) {
  if (product->rows == 0 || product->columns == 0) return;
  Slicing slicing = {product, factors, .kernel = kernel_for(product, factors->scales)};
  /* Each slice copies the other operand, so the longer side is the one to cut. */
  slicing.by_columns = slicing.kernel != NULL && product->columns > product->rows;
  slicing.slice = slicing.by_columns ? WIDEST_PANEL : 4 * TILE_ROWS;
  if (slicing.kernel == NULL)
    slicing.slice = is_own_square(product, factors) ? product->rows : 2 * LONG_SIDE;
  slicing.slice_count =
      divide_up(slicing.by_columns ? product->columns : product->rows, slicing.slice);
  share_work((Work){run_slices, &slicing, batch_of(product) * slicing.slice_count, cost_of(product),
                    product_scratch_bytes(product)},
             scratch);
}

/* ---- A few rows at a time ---- */

/* A matrix beyond the second cache, which a product makes from far smaller ones or into them, is
 * better passed on in strips, even though each strip copies the right operand. */
static bool has_large_side(const Product *product, size_t large, size_t small) {
  enum { LEAST_ELEMENTS = 256 * 1024, NARROW = 64, NARROW_IN_A_BATCH = 128 };
  return batch_of(product) * large >= LEAST_ELEMENTS &&
         small <= (product->batch > 0 ? NARROW_IN_A_BATCH : NARROW);
}

RowSplit product_rows(const Product *product) {
  enum {
    DEEPEST = 64,
    MOST_RIGHT_ELEMENTS = 256 * 1024,
    STRIP_ELEMENTS = 2048,
    STRIP = 48,
    TOTALS = 32
  };
  size_t rows = product->rows, columns = product->columns, depth = product->depth;
  size_t batch = batch_of(product);
  if (rows * columns * depth == 0 || product->narrow_right != DTYPE_INVALID) return (RowSplit){0};
  unsigned with_rows = (unsigned)!product->transpose_left << PRODUCT_LEFT |
                       (unsigned)(product->addend == ADDEND_FULL) << PRODUCT_ADDEND |
                       1U << PRODUCT_SUBTRAHEND;
  if (!product->transpose_left && rows >= STRIP &&
      has_large_side(product, rows * larger(columns, depth), smaller(columns, depth)))
    return (RowSplit){batch * rows, batch, STRIP, .operands = with_rows};
  if (product->transpose_left && !product->transpose_right && product->addend == ADDEND_NONE &&
      depth >= STRIP && depth >= (product->batch > 0 ? 1 : TOTALS) * smaller(rows, columns) &&
      has_large_side(product, larger(rows, columns) * depth, smaller(rows, columns)))
    return (RowSplit){batch * depth, batch, STRIP, 1U << PRODUCT_LEFT | 1U << PRODUCT_RIGHT,
                      .adds = true};
  /* A deep product dwarfs the work on its result. */
  if (product->batch > 0 || suits_stream(product) || suits_blas(product) ||
      product->transpose_right || depth > DEEPEST || depth * columns > MOST_RIGHT_ELEMENTS)
    return (RowSplit){0};
  size_t height = suits_shallow(product) ? 2 * TILE_ROWS : TILE_ROWS;
  size_t most = larger(STRIP_ELEMENTS / columns / height, 1) * height;
  return (RowSplit){rows, 1, divide_up(rows, divide_up(rows, most)), .operands = with_rows};
}

void product_run_rows(const Product *product, const RowSplit *rows, Factors factors, RowSpan span,
                      void *scratch) {
  Product one = *product;
  size_t size = dtype_size(product->dtype);
  one.batch = 0;
  if (rows->adds) {
    one.depth = span.count;
    one.addend = ADDEND_FULL;
    factors.addend = factors.out;
    factors.scales.addend = 1;
  } else if (product->transpose_left) {
    factors.left = (const char *)factors.left + span.first * size;
  } else {
    one.rows = span.count;
    one.usual_rows = product->rows;
    if (product->batch > 0)
      factors.right = (const char *)factors.right +
                      span.first / product->rows * product->depth * product->columns * size;
  }
  ProductKernel *kernel = kernel_for(&one, factors.scales);
  ProductPart part = {&one, rows->adds ? one.rows : span.count, one.columns, factors};
  if (kernel != NULL)
    kernel(&part, scratch);
  else
    blas_product(&part);
}
