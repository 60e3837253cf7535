/* Times the float32 kernels on one thread, beside OpenBLAS where it has the same job. Arguments
 * keep only the rows whose names hold one of them. */
#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "kernels/dispatch.h"
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/reduce.h"
#include "kernels/softmax.h"
#include "kernels/window.h"

enum { BUFFER_ELEMENTS = 8 << 20, TURNS = 9 };
#define TURN_SECONDS 1e-3

/* Each starts at its own place in a page, as the buffers of a plan do. */
static struct { _Alignas(MEMORY_ALIGNMENT) float values[BUFFER_ELEMENTS + 208]; } buffers[4];
static float *const first = buffers[0].values, *const second = buffers[1].values;
static float *const out = buffers[2].values, *const scratch = buffers[3].values;
static char **filters;

typedef void Work(const void *job);

static double seconds_each(Work *work, const void *job, size_t calls) {
  double start = clock_seconds();
  for (size_t i = 0; i < calls; i++) work(job);
  return (clock_seconds() - start) / (double)calls;
}

static bool is_wanted(const char *name) {
  for (char **filter = filters; *filter != NULL; filter++)
    if (strstr(name, *filter) != NULL) return true;
  return filters[0] == NULL;
}

/* The two take turns, and the best turn of each counts. */
static void report(const char *name, double flops, const void *job, Work *ours, Work *blas) {
  if (!is_wanted(name)) return;
  size_t calls = 1;
  while (seconds_each(ours, job, calls) * (double)calls < TURN_SECONDS / 2) calls *= 2;
  double best = INFINITY, blas_best = INFINITY;
  for (int turn = 0; turn < TURNS; turn++) {
    best = fmin(best, seconds_each(ours, job, calls));
    if (blas != NULL) blas_best = fmin(blas_best, seconds_each(blas, job, calls));
  }
  printf("%-44s %10.3f", name, best * 1e6);
  if (flops > 0) printf(" %8.1f", flops / best / 1e9);
  if (blas != NULL) printf(" %8.1f %6.2f", flops / blas_best / 1e9, blas_best / best);
  printf("\n");
}

#define SMALL_SCALE 0x1p-20F

static void our_product(const void *job) {
  const Product *product = job;
  const float *addend = out + (product->addend == ADDEND_ROW) * (BUFFER_ELEMENTS / 2);
  product_run(product, &(Factors){out, first, second, addend, .scales = {SMALL_SCALE, 1}}, scratch);
}

/* OpenBLAS is spared the bias. */
static void blas_product(const void *job) {
  const Product *product = job;
  int rows = (int)product->rows, columns = (int)product->columns, depth = (int)product->depth;
  cblas_sgemm(CblasRowMajor, product->transpose_left ? CblasTrans : CblasNoTrans,
              product->transpose_right ? CblasTrans : CblasNoTrans, rows, columns, depth,
              SMALL_SCALE, first, product->transpose_left ? rows : depth, second,
              product->transpose_right ? depth : columns,
              product->addend == ADDEND_FULL ? 1.0F : 0.0F, out, columns);
}

static void time_dense(size_t batch, size_t inputs, size_t outputs) {
  const char *names[] = {"forward", "input gradient", "update"};
  Product products[] = {
      {DTYPE_FLOAT32, batch, outputs, inputs, false, true, .addend = ADDEND_ROW},
      {DTYPE_FLOAT32, batch, inputs, outputs, false, false, .addend = ADDEND_NONE},
      {DTYPE_FLOAT32, outputs, inputs, batch, true, false, .addend = ADDEND_FULL}};
  for (size_t i = 0; i < COUNT_OF(products); i++) {
    char name[100];
    snprintf(name, sizeof name, "dense %zu>%zu batch %zu %s", inputs, outputs, batch, names[i]);
    report(name, 2.0 * (double)(batch * inputs * outputs), &products[i], our_product, blas_product);
  }
}

static void convolve(const void *job) {
  convolution_run(&(Convolution){job, CONVOLUTION_OUTPUT, .tensors = {first, second, out}},
                  scratch);
}
static void to_images(const void *job) {
  convolution_run(&(Convolution){job, CONVOLUTION_IMAGES, .tensors = {out, second, first}},
                  scratch);
}
static void to_filters(const void *job) {
  convolution_run(&(Convolution){job, CONVOLUTION_FILTERS, .tensors = {first, out, second}},
                  scratch);
}

/* One product for each image. OpenBLAS is spared building the matrix of windows. */
static void blas_windows(const Window *window, int form) {
  size_t pixels = window->out[HEIGHT] * window->out[WIDTH], channels = window->out_channels;
  size_t taps = window->window[HEIGHT] * window->window[WIDTH] * window->channels;
  Product products[] = {
      {DTYPE_FLOAT32, pixels, channels, taps, false, false, .addend = ADDEND_NONE},
      {DTYPE_FLOAT32, pixels, taps, channels, false, true, .addend = ADDEND_NONE},
      {DTYPE_FLOAT32, taps, channels, pixels, true, false, .addend = ADDEND_FULL}};
  for (size_t image = 0; image < window->batch; image++) blas_product(&products[form]);
}
static void blas_convolve(const void *job) { blas_windows(job, 0); }
static void blas_to_images(const void *job) { blas_windows(job, 1); }
static void blas_to_filters(const void *job) { blas_windows(job, 2); }

static void report_window(const Window *window, const char *kind, const char *part, Work *ours,
                          Work *blas) {
  char name[100];
  snprintf(name, sizeof name, "%s%zu %zux%zux%zu>%zu %s", kind, window->window[HEIGHT],
           window->image[HEIGHT], window->image[WIDTH], window->channels, window->out_channels,
           part);
  size_t sums = window->batch * window->out[HEIGHT] * window->out[WIDTH] * window->out_channels;
  size_t taps = window->window[HEIGHT] * window->window[WIDTH] * window->channels;
  report(name, blas != NULL ? 2.0 * (double)(sums * taps) : 0, window, ours, blas);
}

static Window square_window(size_t side, size_t channels, size_t out_channels, size_t size,
                            size_t stride, size_t padding) {
  size_t out_side = (side + 2 * padding - size) / stride + 1;
  return (Window){.dtype = DTYPE_FLOAT32,
                  .batch = 20,
                  .channels = channels,
                  .out_channels = out_channels,
                  .groups = 1,
                  .image = {1, side, side},
                  .window = {1, size, size},
                  .stride = {1, stride, stride},
                  .dilation = {1, 1, 1},
                  .padding = {0, padding, padding},
                  .out = {1, out_side, out_side}};
}

static void time_convolution(Window window) {
  report_window(&window, "conv", "forward", convolve, blas_convolve);
  report_window(&window, "conv", "image gradient", to_images, blas_to_images);
  report_window(&window, "conv", "filter gradient", to_filters, blas_to_filters);
}

static void pool(const void *job) { max_pool_run(job, out, first); }
static void unpool(const void *job) { max_pool_scatter(job, out, first, second); }

static void time_pooling(Window window) {
  report_window(&window, "pool", "forward", pool, NULL);
  report_window(&window, "pool", "gradient", unpool, NULL);
}

static const int32_t labels[128] = {3, 1, 4, 1, 5, 9, 2, 6};
static void loss(const void *job) {
  cross_entropy_run(job, &(CrossEntropy){scratch, out, first, second, labels});
}
static void add_bias(const void *job) { broadcast_run(job, out, (const void *[]){first, second}); }
static void sum_rows(const void *job) { reduction_run(job, out, first, scratch); }

static void report_matrix(const Shape *shape, const char *part, const void *job, Work *work) {
  char name[100];
  snprintf(name, sizeof name, "%s %.50s", part, shape_label(shape).text);
  report(name, 0, job, work, NULL);
}

static void time_matrix(int64_t rows, int64_t columns) {
  Shape shape = {DTYPE_FLOAT32, 2, {rows, columns}}, row = {DTYPE_FLOAT32, 1, {columns}};
  Logits logits = {DTYPE_FLOAT32, (size_t)rows, (size_t)columns};
  if (logits.rows <= COUNT_OF(labels)) report_matrix(&shape, "cross-entropy", &logits, loss);
  Broadcast broadcast;
  ElementLoop *add = element_loop(ELEMENT_ADD, DTYPE_FLOAT32);
  broadcast_prepare(&broadcast, add, &shape, (const Shape *[]){&shape, &shape}, 2);
  report_matrix(&shape, "add", &broadcast, add_bias);
  broadcast_prepare(&broadcast, add, &shape, (const Shape *[]){&shape, &row}, 2);
  report_matrix(&shape, "add a row to", &broadcast, add_bias);
  Reduction reduction;
  reduction_prepare(&reduction, REDUCE_SUM, &shape, 1);
  report_matrix(&shape, "sum the rows of", &reduction, sum_rows);
}

int main(int argument_count, char **arguments) {
  filters = arguments + (argument_count > 0);
  Error error = {0};
  if (!kernels_start(&error)) {
    fprintf(stderr, "%s; %s\n", error.message, error.hint);
    return 1;
  }
  RandomStream stream = {.key = random_key(1)};
  for (size_t buffer = 0; buffer < COUNT_OF(buffers); buffer++)
    for (size_t i = 0; i < BUFFER_ELEMENTS; i++)
      buffers[buffer].values[i] = (float)random_uniform(&stream) - 0.5F;
  printf("Hansa on %s, OpenBLAS on %s\n%-44s %10s %8s %8s %6s\n",
         instruction_set_name(kernels_instruction_set()), openblas_get_corename(), "", "us",
         "GFLOP/s", "OpenBLAS", "ratio");

  /* The benchmark workloads and lenet come first, then sizes that no model of ours has. */
  static const size_t layers[][3] = {
      {10, 60, 10},      {10, 784, 10},     {10, 784, 200},  {10, 200, 200}, {10, 200, 10},
      {20, 9216, 128},   {32, 400, 120},    {32, 120, 84},   {1, 784, 200},  {3, 784, 200},
      {32, 784, 200},    {64, 784, 200},    {128, 784, 200}, {32, 784, 10},  {128, 784, 10},
      {32, 13, 1},       {32, 17, 3},       {7, 333, 77},    {50, 100, 50},  {16, 512, 512},
      {128, 1024, 1024}, {128, 784, 1024},  {64, 784, 300},  {32, 784, 512}, {256, 512, 512},
      {500, 500, 500},   {1024, 1024, 1024}};
  for (size_t i = 0; i < COUNT_OF(layers); i++)
    time_dense(layers[i][0], layers[i][1], layers[i][2]);
  time_convolution(square_window(28, 1, 32, 3, 1, 0));
  time_convolution(square_window(26, 32, 64, 3, 1, 0));
  time_convolution(square_window(28, 1, 6, 5, 1, 2));
  time_convolution(square_window(14, 6, 16, 5, 1, 0));
  time_convolution(square_window(32, 3, 16, 3, 1, 1));
  time_convolution(square_window(32, 16, 16, 3, 1, 1));
  time_convolution(square_window(17, 24, 40, 3, 2, 1));
  time_convolution(square_window(8, 128, 128, 3, 1, 1));
  /* ResNet-18's, on images of 128 and of 32. */
  time_convolution(square_window(128, 3, 64, 7, 2, 3));
  for (size_t first_side = 32; first_side >= 8; first_side /= 4)
    for (size_t side = first_side, width = 64; width <= 512; side /= 2, width *= 2) {
      time_convolution(square_window(side, width, width, 3, 1, 1));
      if (width < 512) time_convolution(square_window(side, width, 2 * width, 3, 2, 1));
    }
  time_pooling(square_window(24, 64, 64, 2, 2, 0));
  time_pooling(square_window(28, 6, 6, 2, 2, 0));
  static const int64_t matrices[][2] = {{10, 10}, {32, 10}, {10, 200}, {11520, 64}, {15680, 6}};
  for (size_t i = 0; i < COUNT_OF(matrices); i++) time_matrix(matrices[i][0], matrices[i][1]);
  return 0;
}
