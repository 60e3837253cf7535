/* Binning, and sums by bin. */
#include "kernels/bins.h"
#include "ops/tensor/rules.h"

bool check_bins(const TensorCall *call, size_t operand, Error *error) {
  DType dtype = call->shapes[operand].dtype == DTYPE_UINT16 ? DTYPE_UINT16 : DTYPE_UINT8;
  Shape bins = shape_ranked(&call->shapes[operand], 2);
  return (check_operand(call, operand, &(Shape){dtype, 2, {UNKNOWN, UNKNOWN}}, error) ||
          fail_hint(error, "bins are uint8 or uint16, as find_bins gives them")) &&
         (bins.dims[0] <= INT32_MAX ||
          fail_shape(call, error, "needs fewer than 2^31 rows, but found %s",
                     LABEL(call, operand)));
}

/* ---- find_bins ---- */

typedef struct {
  BinTable table;
  size_t edge_count;
} Binning;

static bool find_bins_shape(const TensorCall *call, Shape *result, Error *error) {
  if (!check_operand(call, 0, &(Shape){DTYPE_FLOAT32, 2, {UNKNOWN, UNKNOWN}}, error)) return false;
  *result = shape_ranked(&call->shapes[0], 2);
  if (!check_operand(call, 1, &(Shape){DTYPE_FLOAT32, 2, {result->dims[1], UNKNOWN}}, error))
    return false;
  int64_t edge_count = shape_ranked(&call->shapes[1], 2).dims[1], dtype = DTYPE_UINT16;
  if (!read_integer(call, 2, &dtype, error)) return false;
  if (dtype != DTYPE_UINT8 && dtype != DTYPE_UINT16)
    return fail_shape(call, error, "gives uint8 or uint16");
  result->dtype = (DType)dtype;
  int most = dtype == DTYPE_UINT8 ? UINT8_MAX : UINT16_MAX;
  return edge_count <= most || fail_shape(call, error, "takes up to %d edges for %s, but found %s",
                                          most, dtype_name(result->dtype), LABEL(call, 1));
}

static const char *run_find_bins(const Kernel *kernel, void *out, const void *const *operands,
                                 void *scratch) {
  const Binning *binning = kernel_state(kernel);
  bins_find(binning->table, binning->edge_count, out, operands[0], operands[1], scratch);
  return NULL;
}

static void find_bins_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Binning binning = {bin_table(result), (size_t)call->shapes[1].dims[1]};
  kernel_set(kernel, run_find_bins, binning, bins_scratch_bytes(binning.edge_count));
}

const Op op_find_bins = {
    .name = "find_bins",
    .summary =
        "Counts, for each float32 of x [rows, columns], the rising edges [columns, edges] of "
        "its column that are at most it, as uint16 or uint8. NaN gives 0.",
    .parameters = {VALUE("x"), VALUE("edges"), {"dtype", PARAMETER_DTYPE, true}},
    .shape = find_bins_shape,
    .prepare = find_bins_prepare,
};

/* ---- histogram ---- */

enum { VALUES, KEYS, TOTALS, BINS, STARTS };
static_assert((int)TOTALS == (int)SUM_ONTO, "the totals stand where a plan expects them");

static bool histogram_shape(const TensorCall *call, Shape *result, Error *error) {
  Shape like = shape_ranked(&call->shapes[TOTALS], 4), bins = shape_ranked(&call->shapes[BINS], 2);
  *result = shape_with_dtype(&like, DTYPE_INT64);
  if (like.rank != 4)
    return fail_shape(call, error, "needs [groups, keys, cells, channels] for `like`, but found %s",
                      LABEL(call, TOTALS));
  return check_bins(call, BINS, error) &&
         check_operand(call, VALUES,
                       &(Shape){DTYPE_INT64, 3, {like.dims[0], like.dims[3], bins.dims[0]}},
                       error) &&
         check_operand(call, KEYS, &(Shape){DTYPE_INT32, 2, {like.dims[0], bins.dims[0]}}, error) &&
         check_operand(call, STARTS, &(Shape){DTYPE_INT32, 1, {bins.dims[1]}}, error);
}

static const char *add_onto(const Kernel *kernel, void *out, const void *start,
                            const void *const *operands, void *scratch) {
  const Histogram *histogram = kernel_state(kernel);
  size_t byte_count = histogram->group_count * histogram->key_count * histogram->cell_count *
                      histogram->channel_count * sizeof(int64_t);
  if (byte_count == 0) return NULL;
  if (start == NULL) memset(out, 0, byte_count);
  if (start != NULL && start != out) memcpy(out, start, byte_count);
  histogram_add(
      histogram, out,
      &(HistogramRows){operands[VALUES], operands[KEYS], operands[BINS], operands[STARTS]},
      scratch);
  return NULL;
}

static const char *run_histogram(const Kernel *kernel, void *out, const void *const *operands,
                                 void *scratch) {
  return add_onto(kernel, out, NULL, operands, scratch);
}

static const char *run_histogram_onto(const Kernel *kernel, void *out, const void *const *operands,
                                      void *scratch) {
  return add_onto(kernel, out, operands[TOTALS], operands, scratch);
}

static void histogram_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Histogram histogram = {bin_table(&call->shapes[BINS]), (size_t)result->dims[0],
                         (size_t)result->dims[1], (size_t)result->dims[2], (size_t)result->dims[3]};
  kernel_set(kernel, run_histogram, histogram, histogram_scratch_bytes(&histogram));
  kernel->run_onto = run_histogram_onto;
}

const Op op_histogram = {
    .name = "histogram",
    .summary = "Adds int64 values [groups, channels, rows] into zeros like [groups, keys, cells, "
               "channels]: at the row's int32 key [groups, rows], and for each column of the bins, "
               "at its start plus the row's bin. It passes over a key or a cell out of range.",
    .parameters = {VALUE("values"), VALUE("keys"), LIKE, VALUE("bins"), VALUE("starts")},
    .shape = histogram_shape,
    .prepare = histogram_prepare,
};
