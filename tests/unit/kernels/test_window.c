#include <stdio.h>

#include "kernels/window.h"
#include "trial.h"

typedef enum {
  CONVOLUTION,
  IMAGE_GRADIENT,
  FILTER_GRADIENT,
  MAX_POOL,
  MAX_SCATTER,
  MAX_GATHER,
  AVERAGE_POOL,
  AVERAGE_GRADIENT
} Kind;

/* Every trial has all three operands, whichever it reads. */
enum { IMAGES, FILTERS, COTANGENT };

typedef struct {
  Window window;
  Kind kind;
} Subject;

static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Subject subject = *(const Subject *)trial->subject;
  Window *window = &subject.window;
  window->dtype = dtype;
  const void *images = operands[IMAGES], *filters = operands[FILTERS];
  const void *cotangent = operands[COTANGENT];
  void *scratch = trial_scratch(convolution_scratch_bytes(window));
  switch (subject.kind) {
  case CONVOLUTION: convolution_run(window, out, images, filters, scratch); break;
  case IMAGE_GRADIENT: convolution_image_gradient(window, out, cotangent, filters, scratch); break;
  case FILTER_GRADIENT: convolution_filter_gradient(window, out, images, cotangent, scratch); break;
  case MAX_POOL: max_pool_run(window, out, images); break;
  case MAX_SCATTER: max_pool_scatter(window, out, images, cotangent); break;
  case MAX_GATHER: max_pool_gather(window, out, images, filters); break;
  case AVERAGE_POOL: average_pool_run(window, out, images); break;
  case AVERAGE_GRADIENT: average_pool_gradient(window, out, cotangent); break;
  }
}

/* The image pixel under one place of an output pixel's window, or -1 for padding. */
static int64_t pixel_under(const Window *window, size_t out_pixel, size_t place) {
  size_t image = out_pixel / window->out[1] / window->out[0];
  size_t y = out_pixel / window->out[1] % window->out[0] * window->stride[0] +
             place / window->window[1] - window->padding[0];
  size_t x = out_pixel % window->out[1] * window->stride[1] + place % window->window[1] -
             window->padding[1];
  if (y >= window->image[0] || x >= window->image[1]) return -1;
  return (int64_t)((image * window->image[0] + y) * window->image[1] + x);
}

static void plain_convolution(const Subject *subject, const Trial *trial, size_t out_pixel) {
  const Window *window = &subject->window;
  double *const *in = trial->operands;
  for (size_t place = 0; place < window->window[0] * window->window[1]; place++) {
    int64_t pixel = pixel_under(window, out_pixel, place);
    for (size_t c = 0; pixel >= 0 && c < window->channels; c++)
      for (size_t o = 0; o < window->out_channels; o++) {
        size_t x = (size_t)pixel * window->channels + c, y = out_pixel * window->out_channels + o;
        size_t w = (place * window->channels + c) * window->out_channels + o;
        if (subject->kind == CONVOLUTION) trial->expected[y] += in[IMAGES][x] * in[FILTERS][w];
        if (subject->kind == IMAGE_GRADIENT)
          trial->expected[x] += in[COTANGENT][y] * in[FILTERS][w];
        if (subject->kind == FILTER_GRADIENT)
          trial->expected[w] += in[IMAGES][x] * in[COTANGENT][y];
      }
  }
}

static void plain_pool(const Subject *subject, const Trial *trial, size_t out_pixel) {
  const Window *window = &subject->window;
  const double *images = trial->operands[IMAGES], *cotangent = trial->operands[COTANGENT];
  for (size_t c = 0; c < window->channels; c++) {
    size_t under[64] = {0}, count = 0, y = out_pixel * window->channels + c;
    for (size_t place = 0; place < window->window[0] * window->window[1]; place++) {
      int64_t pixel = pixel_under(window, out_pixel, place);
      if (pixel >= 0) under[count++] = (size_t)pixel * window->channels + c;
    }
    size_t best = under[0];
    for (size_t i = 0; i < count; i++) {
      size_t x = under[i];
      if (!isnan(images[best]) && !(images[x] <= images[best])) best = x;
      if (subject->kind == AVERAGE_POOL) trial->expected[y] += images[x] / (double)count;
      if (subject->kind == AVERAGE_GRADIENT) trial->expected[x] += cotangent[y] / (double)count;
    }
    if (subject->kind == MAX_POOL) trial->expected[y] = images[best];
    if (subject->kind == MAX_SCATTER) trial->expected[best] += cotangent[y];
    if (subject->kind == MAX_GATHER) trial->expected[y] = trial->operands[FILTERS][best];
  }
}

static void check(Window window, Kind kind) {
  bool pools = kind >= MAX_POOL;
  if (pools) window.out_channels = window.channels;
  size_t pixels = window.batch * window.out[0] * window.out[1];
  size_t images = window.batch * window.image[0] * window.image[1] * window.channels;
  size_t area = window.window[0] * window.window[1], outs = pixels * window.out_channels;
  size_t filters = pools ? images : area * window.channels * window.out_channels;
  size_t results[] = {outs, images, filters, outs, images, outs, outs, images};
  size_t terms[] = {area * window.channels, area * window.out_channels, pixels};
  Subject subject = {window, kind};
  Trial trial = {.subject = &subject,
                 .run = run,
                 .counts = {images, filters, outs},
                 .out_count = results[kind],
                 .absolute = 2 + (double)(pools ? area : terms[kind])};
  snprintf(trial.label, sizeof trial.label,
           "kind %d, %zu of %zux%zux%zu to %zux%zux%zu, window %zux%zu, stride %zux%zu", kind,
           window.batch, window.image[0], window.image[1], window.channels, window.out[0],
           window.out[1], window.out_channels, window.window[0], window.window[1], window.stride[0],
           window.stride[1]);
  trial_start(&trial);
  static const double ties[] = {0, 0, 0, 0.5, 0.5, -INFINITY, NAN};
  for (size_t i = 0; pools && i < images; i++)
    if (pick(2)) trial.operands[IMAGES][i] = ties[pick(COUNT_OF(ties) - 2 * (pick(4) > 0))];
  for (size_t pixel = 0; pixel < pixels; pixel++)
    (pools ? plain_pool : plain_convolution)(&subject, &trial, pixel);
  trial_check(&trial);
}

/* Each side is padded by less than a window, so every window holds a real pixel. */
static Window any_window(void) {
  static const size_t widths[] = {1, 1, 2, 3, 6, 8, 16, 17, 32, 70};
  Window window = {.batch = pick(4),
                   .channels = widths[pick(COUNT_OF(widths))],
                   .out_channels = widths[pick(COUNT_OF(widths))]};
  bool pads = pick(2), halves = pick(4) == 0;
  for (int axis = 0; axis < 2; axis++) {
    size_t size = window.window[axis] = halves ? 2 : 1 + pick(5);
    window.stride[axis] = halves ? 2 : 1 + pick(2) * pick(4);
    window.padding[axis] = pads ? pick(size) : 0;
    size_t padding = window.padding[axis] + (pads ? pick(size) : 0);
    window.image[axis] = (padding < size ? size - padding : 1) + pick(9);
    window.out[axis] = (window.image[axis] + padding - size) / window.stride[axis] + 1;
  }
  return window;
}

Test(kernels, convolutions_and_their_gradients) {
  for (int i = 0; i < 150; i++) {
    Window window = any_window();
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(window, kind);
  }
}

Test(kernels, convolutions_that_span_several_blocks) {
  static const Window windows[] = {
      {0, 2, 1, 32, {28, 28}, {3, 3}, {1, 1}, {0, 0}, {26, 26}},
      {0, 1, 32, 64, {26, 26}, {3, 3}, {1, 1}, {0, 0}, {24, 24}},
      {0, 2, 1, 6, {28, 28}, {5, 5}, {1, 1}, {2, 2}, {28, 28}},
      {0, 7, 6, 16, {14, 14}, {5, 5}, {1, 1}, {0, 0}, {10, 10}},
      {0, 2, 130, 150, {4, 4}, {3, 3}, {1, 1}, {1, 1}, {4, 4}},
      {0, 37, 5, 9, {8, 8}, {3, 3}, {2, 2}, {0, 0}, {4, 4}},
      {0, 2, 4, 4, {2, 2}, {3, 3}, {1, 1}, {0, 0}, {0, 0}},
      {0, 2, 0, 4, {3, 3}, {1, 1}, {1, 1}, {0, 0}, {3, 3}},
  };
  for (size_t i = 0; i < COUNT_OF(windows); i++)
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(windows[i], kind);
}

Test(kernels, wide_convolutions_of_3x3_windows) {
  for (int i = 0; i < 25; i++) {
    Window window = {0,
                     4 + pick(5),
                     16 + pick(2) * pick(40),
                     16 + pick(2) * pick(70),
                     .window = {3, 3},
                     .stride = {1, 1}};
    for (int axis = 0; axis < 2; axis++) {
      window.out[axis] = 5 + pick(6);
      window.padding[axis] = pick(3);
      window.image[axis] = window.out[axis] + 2 - window.padding[axis] - pick(3);
    }
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(window, kind);
  }
}

/* A relu or a maximum after the convolution would turn rounding noise into a gradient. */
Test(kernels, a_convolution_reads_nothing_outside_its_window) {
  Subject subject = {{0, 1, 16, 16, {18, 18}, {3, 3}, {1, 1}, {0, 0}, {16, 16}}, CONVOLUTION};
  Trial trial = {"window of zeros", &subject, run, {5184, 2304, 0}, .out_count = 4096};
  for (size_t pixel = 100; pixel < 140; pixel += 3) {
    trial_start(&trial);
    memset(trial.operands[IMAGES], 0, trial.counts[IMAGES] * sizeof(double));
    trial.operands[IMAGES][pixel * 16] = NAN;
    for (size_t out = 0; out < 256; out++) plain_convolution(&subject, &trial, out);
    trial_check(&trial);
  }
}

Test(kernels, pooling_with_ties_nan_and_padding) {
  for (int i = 0; i < 150; i++) {
    Window window = any_window();
    for (Kind kind = MAX_POOL; kind <= AVERAGE_GRADIENT; kind++) check(window, kind);
  }
}
