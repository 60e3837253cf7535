/* The method for many channels. Each tap of the window is one matrix of the filters, which meets
 * only the pixels that it has over the image. So padding costs nothing, and on a small image most
 * of the filters are never read. */
#include <string.h>

#include "base/threads/sharing.h"
#include "kernels/variant.h"

enum { FEWEST_CHANNELS = 48, MOST_PAIRS = 2 * STREAM_ROWS };

/* Pixels of the images and of the output, by ConvolutionResult, that one tap joins. */
typedef struct {
  size_t count, pixels[2][MOST_PAIRS];
} Pairs;

static size_t side_of(ConvolutionResult tensor) { return tensor == CONVOLUTION_OUTPUT; }

static size_t channels_of(const Window *window, ConvolutionResult tensor) {
  return tensor == CONVOLUTION_OUTPUT ? window->out_channels : window->channels;
}

static const size_t *sizes_of(const Window *window, ConvolutionResult tensor) {
  return tensor == CONVOLUTION_OUTPUT ? window->out : window->image;
}

static ConvolutionResult other_than(ConvolutionResult tensor) {
  return tensor == CONVOLUTION_OUTPUT ? CONVOLUTION_IMAGES : CONVOLUTION_OUTPUT;
}

/* Along one axis, the place in the other tensor that a tap joins with this one; or SIZE_MAX. */
static size_t place_across(const Window *window, ConvolutionResult from, int axis, size_t place,
                           size_t tap) {
  size_t shift = tap * window->dilation[axis] - window->padding[axis],
         stride = window->stride[axis];
  if (from == CONVOLUTION_OUTPUT)
    return place * stride + shift < window->image[axis] ? place * stride + shift : SIZE_MAX;
  place -= shift;
  if (place >= window->out[axis] * stride) return SIZE_MAX;
  return stride == 1 ? place : place % stride == 0 ? place / stride : SIZE_MAX;
}

/* Goes through the pixels of `from` until the list is full, and gives where it stopped. */
static size_t list_pairs(const Window *window, ConvolutionResult from, size_t tap, size_t pixel,
                         size_t end, Pairs *pairs) {
  const size_t *own = sizes_of(window, from), *other = sizes_of(window, other_than(from));
  size_t taps[] = {tap / window->window[WIDTH] / window->window[HEIGHT],
                   tap / window->window[WIDTH] % window->window[HEIGHT],
                   tap % window->window[WIDTH]};
  for (pairs->count = 0; pixel < end && pairs->count < MOST_PAIRS;) {
    size_t line = pixel / own[WIDTH], plane = line / own[HEIGHT];
    size_t depth = place_across(window, from, DEPTH, plane % own[DEPTH], taps[DEPTH]);
    size_t height = place_across(window, from, HEIGHT, line % own[HEIGHT], taps[HEIGHT]);
    size_t start =
        ((plane / own[DEPTH] * other[DEPTH] + depth) * other[HEIGHT] + height) * other[WIDTH];
    size_t line_end = smaller((line + 1) * own[WIDTH], end);
    if (depth == SIZE_MAX || height == SIZE_MAX) pixel = line_end;
    for (; pixel < line_end && pairs->count < MOST_PAIRS; pixel++) {
      size_t width = place_across(window, from, WIDTH, pixel - line * own[WIDTH], taps[WIDTH]);
      if (width == SIZE_MAX) continue;
      pairs->pixels[side_of(from)][pairs->count] = pixel;
      pairs->pixels[1 - side_of(from)][pairs->count++] = start + width;
    }
  }
  return pixel;
}

/* ---- The paired pixels of one tensor, as a matrix ---- */

typedef struct {
  char *tensor, *copy;
  const size_t *pixels;
  size_t count, pixel_bytes;
} Matrix;

static size_t copy_bytes(const Window *window) {
  return memory_round_up(MOST_PAIRS * larger(window->channels, window->out_channels) *
                         dtype_size(window->dtype));
}

static Matrix matrix_of(const Convolution *call, ConvolutionResult tensor, const Pairs *pairs,
                        char *scratch) {
  const Window *window = call->window;
  return (Matrix){call->tensors[tensor], scratch + side_of(tensor) * copy_bytes(window),
                  pairs->pixels[side_of(tensor)], pairs->count,
                  channels_of(window, tensor) * dtype_size(window->dtype)};
}

/* NULL unless the pixels are neighbours. They are always in order. */
static char *in_place(Matrix matrix) {
  return matrix.pixels[matrix.count - 1] - matrix.pixels[0] == matrix.count - 1
             ? matrix.tensor + matrix.pixels[0] * matrix.pixel_bytes
             : NULL;
}

static size_t run_length(Matrix matrix, size_t first) {
  size_t length = 1;
  while (first + length < matrix.count &&
         matrix.pixels[first + length] == matrix.pixels[first] + length)
    length++;
  return length;
}

static const void *gathered(Matrix matrix) {
  if (in_place(matrix) != NULL) return in_place(matrix);
  for (size_t i = 0, length; i < matrix.count; i += length) {
    length = run_length(matrix, i);
    memcpy(matrix.copy + i * matrix.pixel_bytes,
           matrix.tensor + matrix.pixels[i] * matrix.pixel_bytes, length * matrix.pixel_bytes);
  }
  return matrix.copy;
}

static void add_copy(Matrix matrix, DType dtype) {
  ElementLoop *add = element_loop(ELEMENT_ADD, dtype);
  size_t channels = matrix.pixel_bytes / dtype_size(dtype);
  for (size_t i = 0, length; i < matrix.count; i += length) {
    length = run_length(matrix, i);
    char *target = matrix.tensor + matrix.pixels[i] * matrix.pixel_bytes;
    add(length * channels, target, (const void *[]){target, matrix.copy + i * matrix.pixel_bytes},
        0);
  }
}

/* ---- The three results ---- */

static Product product_for(const Window *window, ConvolutionResult result, size_t pairs) {
  if (result == CONVOLUTION_FILTERS)
    return (Product){window->dtype, window->channels, window->out_channels, pairs,
                     .transpose_left = true};
  return (Product){window->dtype, pairs, channels_of(window, result),
                   channels_of(window, other_than(result)),
                   .transpose_right = result == CONVOLUTION_IMAGES};
}

static char *filters_at(const Convolution *call, size_t tap) {
  const Window *window = call->window;
  return (char *)call->tensors[CONVOLUTION_FILTERS] +
         tap * window->channels * window->out_channels * dtype_size(window->dtype);
}

/* With a stride, a tap meets only some of an image's pixels. */
static size_t block_pixels(const Window *window, ConvolutionResult result) {
  size_t total = window->batch * window_volume(sizes_of(window, result));
  size_t most = STREAM_ROWS * (result == CONVOLUTION_IMAGES ? window_volume(window->stride) : 1);
  return divide_up(total, larger(total / most, 1));
}

/* Along one axis. */
static size_t count_pairs(const Window *window, int axis, size_t tap) {
  size_t count = 0;
  for (size_t place = 0; place < window->out[axis]; place++)
    count += place_across(window, CONVOLUTION_OUTPUT, axis, place, tap) != SIZE_MAX;
  return count;
}

/* Of one image. */
static size_t pairs_of_tap(const Window *window, size_t tap) {
  size_t count = 1;
  for (int axis = WIDTH; axis >= DEPTH; tap /= window->window[axis--])
    count *= count_pairs(window, axis, tap % window->window[axis]);
  return count;
}

/* It chooses by the tap alone, so that no image's bits depend on its place in the batch. */
static void add_tap(const Convolution *call, size_t tap, const Pairs *pairs, char *scratch) {
  Matrix result = matrix_of(call, call->result, pairs, scratch);
  Product product = product_for(call->window, call->result, pairs->count);
  size_t each = pairs_of_tap(call->window, tap);
  product.usual_rows = smaller(each * call->window->batch, MOST_PAIRS);
  char *out = each == window_volume(sizes_of(call->window, call->result)) ? in_place(result) : NULL;
  if (out != NULL) product.addend = ADDEND_FULL;
  Factors factors = {out != NULL ? out : result.copy,
                     gathered(matrix_of(call, other_than(call->result), pairs, scratch)),
                     filters_at(call, tap), out, .scales = {1, 1}};
  product_run(&product, &factors, scratch + 2 * copy_bytes(call->window));
  if (out == NULL) add_copy(result, product.dtype);
}

static void run_blocks(const void *state, size_t first, size_t end, void *scratch) {
  const Convolution *call = state;
  const Window *window = call->window;
  size_t length = block_pixels(window, call->result);
  size_t total = window->batch * window_volume(sizes_of(window, call->result));
  size_t pixel_bytes = channels_of(window, call->result) * dtype_size(window->dtype);
  Pairs pairs;
  for (size_t start = first * length; start < smaller(end * length, total); start += length) {
    size_t stop = smaller(start + length, total);
    memset((char *)call->tensors[call->result] + start * pixel_bytes, 0,
           (stop - start) * pixel_bytes);
    for (size_t tap = 0; tap < window_volume(window->window); tap++)
      for (size_t pixel = start; pixel < stop;) {
        pixel = list_pairs(window, call->result, tap, pixel, stop, &pairs);
        if (pairs.count > 0) add_tap(call, tap, &pairs, scratch);
      }
  }
}

static void run_filters(const void *state, size_t first, size_t end, void *scratch) {
  const Convolution *call = state;
  const Window *window = call->window;
  size_t total = window->batch * window_volume(window->out);
  Pairs pairs;
  for (size_t tap = first; tap < end; tap++) {
    char *out = filters_at(call, tap);
    bool adds = call->adds;
    for (size_t pixel = 0; pixel < total;) {
      pixel = list_pairs(window, CONVOLUTION_OUTPUT, tap, pixel, total, &pairs);
      if (pairs.count == 0) continue;
      Product product = product_for(window, CONVOLUTION_FILTERS, pairs.count);
      product.addend = adds ? ADDEND_FULL : ADDEND_NONE;
      Factors factors = {out, gathered(matrix_of(call, CONVOLUTION_IMAGES, &pairs, scratch)),
                         gathered(matrix_of(call, CONVOLUTION_OUTPUT, &pairs, scratch)), out,
                         .scales = {call->adds ? call->scale : 1, 1}};
      product_run(&product, &factors, (char *)scratch + 2 * copy_bytes(window));
      adds = true;
    }
    if (!adds) memset(out, 0, (size_t)(filters_at(call, tap + 1) - out));
  }
}

/* ---- The method ---- */

static size_t taps_cost(const Window *window, ConvolutionResult result) {
  (void)result;
  enum { COPY_COST = 4 };
  size_t inputs = window->channels, outputs = window->out_channels, pairs = window->batch;
  if (window->groups > 1 || smaller(inputs, outputs) < FEWEST_CHANNELS) return 0;
  for (int axis = 0; axis < WINDOW_AXES; axis++) {
    size_t along = 0;
    for (size_t tap = 0; tap < window->window[axis]; tap++) along += count_pairs(window, axis, tap);
    pairs *= along;
  }
  return 1 + pairs * (inputs * outputs + COPY_COST * (inputs + outputs)) / 16;
}

static size_t taps_scratch_bytes(const Window *window, ConvolutionResult result) {
  Product product = product_for(window, result, MOST_PAIRS);
  return 2 * copy_bytes(window) + product_scratch_bytes(&product);
}

/* With few parts, threads do better to share each product. */
static void run_by_taps(const Convolution *call, void *scratch) {
  enum { FEWEST_PARTS = 4 };
  const Window *window = call->window;
  Work work = {run_filters, call, window_volume(window->window), taps_cost(window, call->result),
               taps_scratch_bytes(window, call->result)};
  if (call->result != CONVOLUTION_FILTERS) {
    work.task = run_blocks;
    work.part_count = divide_up(window->batch * window_volume(sizes_of(window, call->result)),
                                block_pixels(window, call->result));
  }
  if (work.part_count < FEWEST_PARTS || window_volume(window->image) == 1) work.cost = 0;
  share_work(work, scratch);
}

const ConvolutionMethod method_by_taps = {taps_cost, taps_scratch_bytes, run_by_taps};
