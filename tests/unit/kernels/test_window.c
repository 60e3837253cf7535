#include <stdio.h>

#include "kernels/product.h"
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
  bool updates; /* the filters, by a multiple of their gradient */
} Subject;

#define UPDATE_SCALE (-0.75)

static void convolve(const Subject *subject, void *out, const void *const *operands, size_t count) {
  static const ConvolutionResult results[] = {CONVOLUTION_OUTPUT, CONVOLUTION_IMAGES,
                                              CONVOLUTION_FILTERS};
  const Window *window = &subject->window;
  Convolution call = {window, results[subject->kind], .adds = subject->updates,
                      .scale = UPDATE_SCALE};
  memcpy(call.tensors, operands, sizeof call.tensors);
  call.tensors[call.result] = out;
  if (call.adds && count > 0) memcpy(out, operands[FILTERS], count * dtype_size(window->dtype));
  convolution_run(&call, trial_scratch(convolution_scratch_bytes(window, call.result)));
}

static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  Subject subject = *(const Subject *)trial->subject;
  Window *window = &subject.window;
  window->dtype = dtype;
  const void *images = operands[IMAGES], *filters = operands[FILTERS];
  const void *cotangent = operands[COTANGENT];
  switch (subject.kind) {
  case CONVOLUTION:
  case IMAGE_GRADIENT:
  case FILTER_GRADIENT: convolve(&subject, out, operands, trial->out_count); break;
  case MAX_POOL: max_pool_run(window, out, images); break;
  case MAX_SCATTER: max_pool_scatter(window, out, images, cotangent); break;
  case MAX_GATHER: max_pool_gather(window, out, images, filters); break;
  case AVERAGE_POOL: average_pool_run(window, out, images); break;
  case AVERAGE_GRADIENT: average_pool_gradient(window, out, cotangent); break;
  }
}

/* The image pixel under one place of an output pixel's window, or -1 for padding. */
static int64_t pixel_under(const Window *window, size_t out_pixel, size_t place) {
  size_t pixel = 0, step = 1;
  for (int axis = WIDTH; axis >= DEPTH; axis--) {
    size_t at = out_pixel % window->out[axis] * window->stride[axis] +
                place % window->window[axis] * window->dilation[axis] - window->padding[axis];
    if (at >= window->image[axis]) return -1;
    pixel += at * step;
    step *= window->image[axis];
    out_pixel /= window->out[axis];
    place /= window->window[axis];
  }
  return (int64_t)(out_pixel * step + pixel);
}

static void plain_convolution(const Subject *subject, const Trial *trial, size_t out_pixel) {
  const Window *window = &subject->window;
  double *const *in = trial->operands;
  size_t inputs = window->channels / window->groups,
         outputs = window->out_channels / window->groups;
  for (size_t place = 0; place < window_volume(window->window); place++) {
    int64_t pixel = pixel_under(window, out_pixel, place);
    for (size_t c = 0; pixel >= 0 && c < window->channels; c++)
      for (size_t o = c / inputs * outputs, end = o + outputs; o < end; o++) {
        size_t x = (size_t)pixel * window->channels + c, y = out_pixel * window->out_channels + o;
        size_t w = (place * inputs + c % inputs) * window->out_channels + o;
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
    for (size_t place = 0; place < window_volume(window->window); place++) {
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
  size_t pixels = window.batch * window_volume(window.out);
  size_t images = window.batch * window_volume(window.image) * window.channels;
  size_t area = window_volume(window.window), outs = pixels * window.out_channels;
  size_t inputs = window.channels / window.groups;
  size_t filters = pools ? images : area * inputs * window.out_channels;
  size_t results[] = {outs, images, filters, outs, images, outs, outs, images};
  size_t terms[] = {area * inputs, area * window.out_channels / window.groups, pixels};
  Subject subject = {window, kind, kind == FILTER_GRADIENT && pick(2)};
  Trial trial = {.subject = &subject,
                 .run = run,
                 .counts = {images, filters, outs},
                 .out_count = results[kind],
                 .absolute = 2 + (double)(pools ? area : terms[kind])};
  snprintf(trial.label, sizeof trial.label,
           "kind %d, %zu of %zux%zux%zu to %zux%zux%zu, window %zux%zu, stride %zux%zu, depth %zu, "
           "%zu groups",
           kind, window.batch, window.image[HEIGHT], window.image[WIDTH], window.channels,
           window.out[HEIGHT], window.out[WIDTH], window.out_channels, window.window[HEIGHT],
           window.window[WIDTH], window.stride[HEIGHT], window.stride[WIDTH], window.image[DEPTH],
           window.groups);
  trial_start(&trial);
  static const double ties[] = {0, 0, 0, 0.5, 0.5, -INFINITY, NAN};
  for (size_t i = 0; pools && i < images; i++)
    if (pick(2)) trial.operands[IMAGES][i] = ties[pick(COUNT_OF(ties) - 2 * (pick(4) > 0))];
  for (size_t pixel = 0; pixel < pixels; pixel++)
    (pools ? plain_pool : plain_convolution)(&subject, &trial, pixel);
  for (size_t i = 0; subject.updates && i < filters; i++)
    trial.expected[i] = trial.operands[FILTERS][i] + UPDATE_SCALE * trial.expected[i];
  trial_check(&trial);
}

typedef struct {
  size_t image, window, stride, padding, out;
} Side;

static Window square(size_t batch, size_t channels, size_t out_channels, Side side) {
  return (Window){.batch = batch,
                  .channels = channels,
                  .out_channels = out_channels,
                  .groups = 1,
                  .image = {1, side.image, side.image},
                  .window = {1, side.window, side.window},
                  .stride = {1, side.stride, side.stride},
                  .dilation = {1, 1, 1},
                  .padding = {0, side.padding, side.padding},
                  .out = {1, side.out, side.out}};
}

/* Each side is padded by less than a window, so every window holds a real pixel. */
static Window any_window(void) {
  static const size_t widths[] = {1, 1, 2, 3, 6, 8, 16, 17, 32, 70};
  Window window = square(pick(4), 0, 0, (Side){0});
  window.channels = widths[pick(COUNT_OF(widths))];
  window.out_channels = widths[pick(COUNT_OF(widths))];
  bool pads = pick(2), halves = pick(4) == 0;
  for (int axis = HEIGHT; axis <= WIDTH; axis++) {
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

Test(kernels, convolutions_with_depth_dilation_and_groups) {
  static const size_t shares[][3] = {{1, 3, 5}, {1, 17, 18}, {2, 3, 17}, {3, 20, 2},
                                     {4, 1, 3}, {3, 1, 1},   {16, 1, 1}, {37, 1, 1}};
  for (size_t i = 0; i < 12 * COUNT_OF(shares); i++) {
    const size_t *share = shares[i % COUNT_OF(shares)]; /* groups, and the channels of each */
    Window window =
        square(1 + pick(4), share[0] * share[1], share[0] * share[2], (Side){1, 1, 1, 0, 1});
    window.groups = share[0];
    size_t most_padding = 3 * pick(2);
    for (size_t axis = pick(WINDOW_AXES); axis < WINDOW_AXES; axis++) {
      window.window[axis] = 1 + pick(3);
      window.stride[axis] = 1 + pick(2) * pick(3);
      window.dilation[axis] = 1 + pick(2) * pick(3);
      window.padding[axis] = pick(most_padding + 1);
      size_t room = pick(5), padding = window.padding[axis] + pick(most_padding + 1);
      window.image[axis] = (window.window[axis] - 1) * window.dilation[axis] + 1 + room;
      window.out[axis] = (room + padding) / window.stride[axis] + 1;
    }
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(window, kind);
  }
}

/* Each would suit Winograd's method, but for one thing. */
Test(kernels, wide_convolutions_that_are_not_plain) {
  Window plain = square(2, 32, 32, (Side){10, 3, 1, 1, 10}),
         windows[] = {plain, plain, plain, plain};
  windows[0].groups = 2;
  windows[1].dilation[WIDTH] = 2;
  windows[2].image[DEPTH] = windows[2].out[DEPTH] = 2;
  windows[3].padding[DEPTH] = 1;
  for (size_t i = 0; i < COUNT_OF(windows); i++)
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(windows[i], kind);
}

Test(kernels, convolutions_that_span_several_blocks) {
  const Window windows[] = {
      square(2, 1, 32, (Side){28, 3, 1, 0, 26}),  square(1, 32, 64, (Side){26, 3, 1, 0, 24}),
      square(2, 1, 6, (Side){28, 5, 1, 2, 28}),   square(7, 6, 16, (Side){14, 5, 1, 0, 10}),
      square(2, 130, 150, (Side){4, 3, 1, 1, 4}), square(37, 5, 9, (Side){8, 3, 2, 0, 4}),
      square(2, 4, 4, (Side){2, 3, 1, 0, 0}),     square(2, 0, 4, (Side){3, 1, 1, 0, 3}),
  };
  for (size_t i = 0; i < COUNT_OF(windows); i++)
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(windows[i], kind);
}

Test(kernels, wide_convolutions_of_3x3_windows) {
  for (int i = 0; i < 25; i++) {
    Window window = square(4 + pick(5), 16, 16, (Side){.window = 3, .stride = 1});
    window.channels += pick(2) * pick(40);
    window.out_channels += pick(2) * pick(70);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
      window.out[axis] = 5 + pick(6);
      window.padding[axis] = pick(3);
      window.image[axis] = window.out[axis] + 2 - window.padding[axis] - pick(3);
    }
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(window, kind);
  }
}

Test(kernels, convolutions_of_many_channels_over_few_pixels) {
  for (int i = 0; i < 40; i++) {
    Window window = any_window();
    window.batch += i % 8 == 0 ? 30 : 1;
    window.channels = 48 + pick(2) * pick(90);
    window.out_channels = 48 + pick(2) * pick(90);
    if (i % 4 == 1) {
      window.window[DEPTH] = window.dilation[DEPTH] = window.stride[DEPTH] = window.out[DEPTH] = 2;
      window.image[DEPTH] = 3;
      window.padding[DEPTH] = 1;
    }
    for (Kind kind = CONVOLUTION; kind <= FILTER_GRADIENT; kind++) check(window, kind);
  }
}

static void assert_images_alike(const Window *window, ConvolutionResult result, float *numbers) {
  enum { ROOM = 1 << 20 };
  size_t sizes[] = {window_volume(window->image) * window->channels, ROOM,
                    window_volume(window->out) * window->out_channels};
  Convolution call = {window, result, .tensors = {numbers, numbers + ROOM, numbers + 2 * ROOM}};
  for (size_t i = 0; i < 3 * ROOM; i++)
    numbers[i] = i % ROOM < sizes[i / ROOM] ? (float)(i * 7919 % 1009) / 777 - 0.6F
                                            : numbers[i - sizes[i / ROOM]];
  convolution_run(&call, trial_scratch(convolution_scratch_bytes(window, result)));
  const float *out = call.tensors[result];
  cr_assert_arr_eq(out, out + sizes[result], (window->batch - 1) * sizes[result] * sizeof *out,
                   "result %d of %zu channels over %zu by %zu", result, window->channels,
                   window->image[HEIGHT], window->image[WIDTH]);
}

/* Privacy for examples rests on this: see compiler/examples/clipping.c. */
Test(kernels, an_image_has_the_same_bits_wherever_it_lies_in_a_batch) {
  static float numbers[3 << 20];
  Window windows[] = {
      square(10, 30, 20, (Side){5, 3, 2, 1, 3}),  square(10, 128, 140, (Side){11, 3, 2, 1, 6}),
      square(9, 300, 130, (Side){8, 2, 1, 0, 7}), square(10, 32, 32, (Side){7, 3, 1, 1, 7}),
      square(10, 24, 24, (Side){5, 3, 1, 1, 5}),  square(3, 300, 128, (Side){1, 1, 1, 0, 1})};
  windows[4].groups = 24;
  windows[5].image[WIDTH] = windows[5].out[WIDTH] = 700;
  windows[5].window[WIDTH] = 3;
  windows[5].padding[WIDTH] = 1;
  for (InstructionSet set = 0; set <= INSTRUCTIONS_AVX512 && kernels_use(set); set++)
    for (size_t i = 0; product_ignores_place(DTYPE_FLOAT32) && i < 2 * COUNT_OF(windows); i++) {
      windows[i / 2].dtype = DTYPE_FLOAT32;
      assert_images_alike(&windows[i / 2], i % 2 ? CONVOLUTION_IMAGES : CONVOLUTION_OUTPUT,
                          numbers);
    }
}

/* A relu or a maximum after the convolution would turn rounding noise into a gradient. */
Test(kernels, a_convolution_reads_nothing_outside_its_window) {
  Subject subject = {square(1, 16, 16, (Side){18, 3, 1, 0, 16}), CONVOLUTION, false};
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
