#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "kernels/dispatch.h"
#include "kernels/half.h"
#include "kernels/product.h"
#include "trial.h"

typedef struct {
  Product product;
  Scales scales;
  bool in_place;
} Subject;

static uint16_t to_half(DType dtype, double value) {
  return dtype == DTYPE_FLOAT16 ? float16_from_double(value) : bfloat16_from_double(value);
}

static float from_half(DType dtype, uint16_t bits) {
  return dtype == DTYPE_FLOAT16 ? float16_to_float(bits) : bfloat16_to_float(bits);
}

/* Over the end of the floats, which is where a trial's guard page is. */
static const void *narrow_in_place(DType dtype, void *floats, size_t count) {
  char *halves = (char *)floats + count * sizeof(uint16_t);
  for (size_t i = count; i-- > 0;) {
    uint16_t bits = to_half(dtype, ((const float *)floats)[i]);
    memcpy(halves + i * sizeof bits, &bits, sizeof bits);
  }
  return halves;
}

static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Subject subject = *(const Subject *)trial->subject;
  subject.product.dtype = dtype;
  const void *addend = operands[2];
  if (subject.in_place) addend = memcpy(out, addend, trial->out_count * dtype_size(dtype));
  const void *right = operands[1];
  if (dtype != DTYPE_FLOAT32) subject.product.narrow_right = DTYPE_INVALID;
  if (subject.product.narrow_right != DTYPE_INVALID)
    right = narrow_in_place(subject.product.narrow_right, (void *)right, trial->counts[1]);
  product_run(&subject.product,
              &(Factors){out, operands[0], right, addend, .scales = subject.scales},
              trial_scratch(product_scratch_bytes(&subject.product)));
}

static double plain_dot(const Product *product, const Trial *trial, size_t i, size_t j) {
  double sum = 0;
  for (size_t k = 0; k < product->depth; k++) {
    size_t left = product->transpose_left ? k * product->rows + i : i * product->depth + k;
    size_t right = product->transpose_right ? j * product->depth + k : k * product->columns + j;
    sum += trial->operands[0][left] * trial->operands[1][right];
  }
  return sum;
}

/* `odd_one`, unless it is 0, replaces an element of each operand. */
static void check(Subject subject, double odd_one) {
  const Product *product = &subject.product;
  size_t rows = product->rows, columns = product->columns, depth = product->depth;
  size_t addends[] = {[ADDEND_NONE] = 0, [ADDEND_ROW] = columns, [ADDEND_FULL] = rows * columns};
  Trial trial = {.subject = &subject,
                 .run = run,
                 .counts = {rows * depth, depth * columns, addends[product->addend]},
                 .out_count = rows * columns,
                 .absolute = 2 + (double)depth};
  snprintf(trial.label, sizeof trial.label, "%zu x %zu x %zu, transposed %d %d, addend %d", rows,
           columns, depth, product->transpose_left, product->transpose_right, product->addend);
  trial_start(&trial);
  for (int i = 0; i < 2 && odd_one != 0; i++) trial.operands[i][pick(trial.counts[i])] = odd_one;
  DType narrow = product->narrow_right;
  for (size_t at = 0; narrow != DTYPE_INVALID && at < trial.counts[1]; at++)
    trial.operands[1][at] = from_half(narrow, to_half(narrow, trial.operands[1][at]));
  for (size_t at = 0; at < rows * columns; at++) {
    trial.expected[at] =
        subject.scales.product * plain_dot(product, &trial, at / columns, at % columns);
    if (trial.counts[2] > 0)
      trial.expected[at] += subject.scales.addend * trial.operands[2][at % trial.counts[2]];
  }
  trial_check(&trial);
}

static void check_stored_as(DType narrow, size_t rows, size_t columns, size_t depth,
                            double odd_one) {
  for (int form = 0; form < 4; form++) {
    Product product = {DTYPE_FLOAT32, rows,     columns, depth,
                       form & 1,      form & 2, pick(3), .narrow_right = narrow};
    bool in_place = product.addend == ADDEND_FULL && pick(2);
    check((Subject){product, {pick(2) ? 1 : -0.375, pick(2) ? 1 : 0.75}, in_place}, odd_one);
  }
}

static void check_forms(size_t rows, size_t columns, size_t depth, double odd_one) {
  check_stored_as(DTYPE_INVALID, rows, columns, depth, odd_one);
}

Test(kernels, products_of_every_small_size) {
  for (size_t rows = 0; rows <= 27; rows++)
    for (size_t columns = 0; columns <= 67; columns += 1 + (columns > 18) * pick(4))
      check_forms(rows, columns, pick(40), 0);
}

Test(kernels, products_that_span_several_blocks) {
  static const size_t sizes[][3] = {{10, 10, 784},   {10, 200, 210}, {200, 210, 10}, {1, 70, 2100},
                                    {70, 1, 1030},   {400, 17, 33},  {13, 530, 270}, {37, 9, 1100},
                                    {97, 131, 301},  {128, 65, 1},   {3, 9000, 5},   {1, 1, 5000},
                                    {20, 33, 4100},  {33, 4100, 20}, {20, 4100, 33}, {790, 10, 10},
                                    {257, 256, 259}, {512, 260, 41}, {1024, 70, 300}};
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    check_forms(sizes[i][0], sizes[i][1], sizes[i][2], 0);
}

Test(kernels, batches_of_products_with_a_subtrahend) {
  enum { BATCH = 3, ROWS = 29, COLUMNS = 45, DEPTH = 7, EACH = ROWS * COLUMNS };
  static float numbers[BATCH * EACH], out[BATCH * EACH];
  for (size_t i = 0; i < COUNT_OF(numbers); i++) numbers[i] = (float)(i * 7919 % 23) - 11;
  Product product = {DTYPE_FLOAT32, ROWS, COLUMNS, DEPTH, true, false, ADDEND_ROW, .batch = BATCH};
  for (InstructionSet set = 0; set <= INSTRUCTIONS_AVX512 && kernels_use(set); set++) {
    bool subtracts = product_subtracts(&product);
    product_run(
        &product,
        &(Factors){out, numbers, numbers + 1, numbers + 2, {2, 3}, subtracts ? numbers : NULL},
        trial_scratch(product_scratch_bytes(&product)));
    size_t wrong = 0;
    for (size_t at = 0; at < COUNT_OF(out); at++) {
      float sum = 0;
      for (size_t k = at / EACH * DEPTH; k < (at / EACH + 1) * DEPTH; k++)
        sum += numbers[k * ROWS + at % EACH / COLUMNS] * numbers[1 + k * COLUMNS + at % COLUMNS];
      wrong += out[at] != 2 * sum + 3 * numbers[2 + at % COLUMNS] - (subtracts ? numbers[at] : 0);
    }
    cr_assert(wrong == 0 && subtracts == (set > INSTRUCTIONS_PORTABLE), "%s",
              instruction_set_name(set));
  }
}

Test(kernels, products_spread_nan_and_infinity_only_where_they_belong) {
  for (int i = 0; i < 60; i++)
    check_forms(1 + pick(20), 1 + pick(70), 1 + pick(70), i % 2 ? NAN : INFINITY);
  check((Subject){{DTYPE_FLOAT32, 5, 7, 9, false, false, .addend = ADDEND_FULL}, {0, 1}, true},
        NAN);
}

Test(kernels, products_stream_a_right_operand_of_any_width) {
  static const size_t sizes[][3] = {
      {24, 128, 128}, {25, 131, 293}, {271, 130, 129}, {31, 129, 900}};
  static const DType stored[] = {DTYPE_INVALID, DTYPE_BFLOAT16, DTYPE_FLOAT16};
  for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(stored); i++)
    check_stored_as(stored[i % 3], sizes[i / 3][0], sizes[i / 3][1], sizes[i / 3][2],
                    i % 2 ? INFINITY : 0);
  for (size_t rows = 0; rows <= 40; rows++)
    for (int i = 1; i < 3; i++) {
      check_stored_as(stored[i], rows, pick(70), pick(40), 0);
      check_stored_as(stored[i], 1 + rows, 1 + pick(70), 1 + pick(40), rows % 2 ? NAN : INFINITY);
    }
}

Test(kernels, products_with_rows_that_fill_the_lanes) {
  static const size_t sizes[][3] = {{32, 128, 128}, {30, 131, 293},  {47, 145, 1030},
                                    {64, 193, 130}, {77, 129, 2100}, {128, 128, 129}};
  for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
    const size_t *size = sizes[i / 3];
    Product product = {DTYPE_FLOAT32, size[0], size[1], size[2], false, true, .addend = i % 3};
    check((Subject){product, {-0.375, 0.75}, i % 6 == ADDEND_FULL}, i % 4 ? 0 : INFINITY);
  }
}

/* Each number is alone in its column of the right operand, so the product by a row of ones gives
 * it. */
Test(kernels, products_widen_every_16_bit_number_exactly) {
  enum { COUNT = 1 << 16, RUN = 8 };
  static uint16_t right[COUNT * RUN];
  static float out[COUNT];
  static const float ones[RUN] = {1, 1, 1, 1, 1, 1, 1, 1};
  for (InstructionSet set = 0; set <= INSTRUCTIONS_AVX512 && kernels_use(set); set++)
    for (int form = 0; form < 4; form++) {
      DType narrow = form & 1 ? DTYPE_FLOAT16 : DTYPE_BFLOAT16;
      Product product = {DTYPE_FLOAT32, 1, COUNT, RUN, false, form & 2, .narrow_right = narrow};
      memset(right, 0, sizeof right);
      for (size_t i = 0; i < COUNT; i++)
        right[form & 2 ? i * RUN + i % RUN : i % RUN * COUNT + i] = (uint16_t)i;
      product_run(&product, &(Factors){out, ones, right, NULL, .scales = {1, 1}},
                  trial_scratch(product_scratch_bytes(&product)));
      size_t wrong = 0;
      for (size_t i = 0; i < COUNT; i++) {
        float expected = from_half(narrow, (uint16_t)i);
        wrong += isnan(expected) ? !isnan(out[i]) : out[i] != expected;
      }
      cr_assert_eq(wrong, 0, "%s, form %d", instruction_set_name(set), form);
    }
}

enum { SIDE = 96, ELEMENTS = SIDE * SIDE };

typedef struct {
  const double *operand, *expected;
  double out[ELEMENTS];
  bool differs;
} Repeats;

static void square(double *out, const double *operand) {
  static _Thread_local _Alignas(MEMORY_ALIGNMENT) double scratch[2 * ELEMENTS];
  Product product = {DTYPE_FLOAT64, SIDE, SIDE, SIDE, false, true, .addend = ADDEND_NONE};
  if (product_scratch_bytes(&product) <= sizeof scratch)
    product_run(&product, &(Factors){out, operand, operand, NULL, .scales = {1, 1}}, scratch);
}

static void *repeat_square(void *argument) {
  Repeats *repeats = argument;
  for (int i = 0; i < 100; i++) {
    square(repeats->out, repeats->operand);
    for (size_t at = 0; at < ELEMENTS; at++)
      repeats->differs |= repeats->out[at] != repeats->expected[at];
  }
  return NULL;
}

Test(kernels, openblas_gives_every_thread_the_same_bits) {
  cr_assert(kernels_start(&(Error){0}));
  Trial trial = {.counts = {ELEMENTS}, .out_count = ELEMENTS};
  trial_start(&trial);
  square(trial.expected, trial.operands[0]);
  cr_assert(trial.expected[0] > 0);
  static Repeats repeats[4];
  pthread_t threads[COUNT_OF(repeats)];
  for (size_t i = 0; i < COUNT_OF(repeats); i++) {
    repeats[i] = (Repeats){.operand = trial.operands[0], .expected = trial.expected};
    cr_assert(pthread_create(&threads[i], NULL, repeat_square, &repeats[i]) == 0);
  }
  for (size_t i = 0; i < COUNT_OF(repeats); i++)
    cr_assert(pthread_join(threads[i], NULL) == 0 && !repeats[i].differs);
}

Test(product, a_matrix_times_its_own_transpose) {
  enum { MOST = 370 };
  static double matrix[MOST * MOST], out[MOST * MOST];
  for (size_t i = 0; i < COUNT_OF(matrix); i++) matrix[i] = (double)(i * 7919 % 23) - 11;
  static const size_t sizes[][2] = {{1, 1}, {4, 7}, {5, 8}, {11, 29}, {51, 1100}, {MOST, MOST}};
  InstructionSet usual = kernels_instruction_set();
  for (InstructionSet set = INSTRUCTIONS_PORTABLE; set <= usual && kernels_use(set); set++)
    for (size_t form = 0; form < 2 * COUNT_OF(sizes); form++) {
      size_t count = sizes[form / 2][0], depth = sizes[form / 2][1], step = form % 2 ? count : 1,
             stride = form % 2 ? 1 : depth;
      Product product = {DTYPE_FLOAT64,
                         count,
                         count,
                         depth,
                         form % 2,
                         !(form % 2),
                         .addend = set % 2 ? ADDEND_FULL : ADDEND_NONE};
      product_run(&product, &(Factors){out, matrix, matrix, matrix, .scales = {-2, 1}}, NULL);
      size_t wrong = 0;
      for (size_t at = 0; at < count * count; at++) {
        double sum = 0;
        for (size_t k = 0; k < depth; k++)
          sum += matrix[at / count * stride + k * step] * matrix[at % count * stride + k * step];
        wrong += out[at] != (set % 2 ? matrix[at] : 0) - 2 * sum;
      }
      cr_assert_eq(wrong, 0, "%zu x %zu, form %zu", count, depth, form % 2);
    }
}
