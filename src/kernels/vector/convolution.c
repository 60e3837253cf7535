/* Direct convolution. The element of an image under tap t of window w lies at windows[w] + taps[t],
 * so a Block can read the matrix of windows without anyone building it:
 *   out             = that matrix * filters
 *   filter gradient = its transpose * cotangent
 *   image gradient  = cotangent * transposed filters, added in place at each window. */
#include "kernels/movement.h"
#include "kernels/vector/tile.h"

typedef struct {
  const Window *window;
  ConvolutionLayout layout;
  size_t image_size, padded_row, padded_size; /* in elements */
  size_t *taps, *windows, *pixels;
  Real *filters, *padded;
} Convolution;

static Convolution start(const Window *window, char *scratch) {
  ConvolutionLayout layout = convolution_layout(window);
  return (Convolution){.window = window,
                       .layout = layout,
                       .image_size = window->image[0] * window->image[1] * window->channels,
                       .padded_row = layout.padded[1] * window->channels,
                       .padded_size = layout.padded[0] * layout.padded[1] * window->channels,
                       .taps = (size_t *)(scratch + layout.tap_table),
                       .windows = (size_t *)(scratch + layout.window_table),
                       .pixels = (size_t *)(scratch + layout.pixel_table),
                       .filters = (Real *)(scratch + layout.filters),
                       .padded = (Real *)(scratch + layout.images)};
}

static void list_taps(const Convolution *job) {
  size_t *next = job->taps, span = job->window->window[1] * job->window->channels;
  for (size_t y = 0; y < job->window->window[0]; y++)
    for (size_t i = 0; i < span; i++) *next++ = y * job->padded_row + i;
}

/* Lists each window of a group, and its pixel of the output, along rows or down columns. */
static void list_windows(const Convolution *job, bool down_columns) {
  const Window *window = job->window;
  size_t steps[2] = {window->stride[0] * job->padded_row, window->stride[1] * window->channels};
  size_t at[2], listed = 0;
  int slow = down_columns, fast = !down_columns;
  for (size_t image = 0; image < job->layout.group; image++)
    for (at[slow] = 0; at[slow] < window->out[slow]; at[slow]++)
      for (at[fast] = 0; at[fast] < window->out[fast]; at[fast]++, listed++) {
        size_t pixel = image * job->layout.pixels + at[0] * window->out[1] + at[1];
        job->windows[listed] = image * job->padded_size + at[0] * steps[0] + at[1] * steps[1];
        job->pixels[listed] = pixel * window->out_channels;
      }
}

static Real *inside_padding(const Convolution *job, size_t image) {
  return job->padded + image * job->padded_size + job->window->padding[0] * job->padded_row +
         job->window->padding[1] * job->window->channels;
}

/* Gives `count` images from `first` on, with their padding. */
static const Real *padded_images(const Convolution *job, const Real *images, size_t first,
                                 size_t count) {
  images += first * job->image_size;
  if (!job->layout.pads) return images;
  if (first == 0) memset(job->padded, 0, count * job->padded_size * sizeof(Real));
  size_t row_bytes = job->window->image[1] * job->window->channels * sizeof(Real);
  for (size_t i = 0; i < count; i++)
    copy_rows(job->window->image[0], row_bytes, inside_padding(job, i),
              job->padded_row * sizeof(Real), images + i * job->image_size, row_bytes);
  return job->padded;
}

static void strip_padding(const Convolution *job, Real *images, size_t count) {
  size_t row_bytes = job->window->image[1] * job->window->channels * sizeof(Real);
  for (size_t i = 0; i < count; i++)
    copy_rows(job->window->image[0], row_bytes, images + i * job->image_size, row_bytes,
              inside_padding(job, i), job->padded_row * sizeof(Real));
}

/* Takes the depth in pieces whose share of the right operand stays in the cache. */
static void multiply_in_pieces(Block block) {
  size_t limit = larger(PACKED_ELEMENTS / block.columns, 64);
  for (size_t remaining = block.depth;;) {
    block.depth = even_piece(remaining, limit);
    multiply_block(&block);
    if ((remaining -= block.depth) == 0) return;
    block.depth_offsets += block.depth;
    block.right += block.depth * block.right_stride;
    block.addend = block.out;
  }
}

void VARIANT(convolution)(const Window *window, void *out, const void *images, const void *filters,
                          void *scratch) {
  Convolution job = start(window, scratch);
  list_taps(&job);
  list_windows(&job, false);
  Block block = {.columns = window->out_channels,
                 .depth = job.layout.taps,
                 .row_offsets = job.windows,
                 .depth_offsets = job.taps,
                 .out_offsets = job.pixels,
                 .scale = 1};
  pack_right(&block, job.filters, filters, window->out_channels, false);
  for (size_t first = 0; first < window->batch; first += job.layout.group) {
    size_t count = smaller(job.layout.group, window->batch - first);
    block.rows = count * job.layout.pixels;
    block.left = padded_images(&job, images, first, count);
    block.out = (Real *)out + first * job.layout.pixels * window->out_channels;
    multiply_in_pieces(block);
  }
}

void VARIANT(filter_gradient)(const Window *window, void *out, const void *images,
                              const void *cotangent, void *scratch) {
  Convolution job = start(window, scratch);
  list_taps(&job);
  list_windows(&job, false);
  fill_offsets(job.pixels, job.layout.taps, window->out_channels);
  Block block = {.rows = job.layout.taps,
                 .columns = window->out_channels,
                 .out = out,
                 .row_offsets = job.taps,
                 .depth_offsets = job.windows,
                 .out_offsets = job.pixels,
                 .right_stride = window->out_channels,
                 .panel_stride = PANEL,
                 .scale = 1};
  for (size_t first = 0; first < window->batch; first += job.layout.group) {
    size_t count = smaller(job.layout.group, window->batch - first);
    block.depth = count * job.layout.pixels;
    block.left = padded_images(&job, images, first, count);
    block.right = (const Real *)cotangent + first * job.layout.pixels * window->out_channels;
    multiply_in_pieces(block);
    block.addend = out;
  }
}

/* One row of a window is contiguous in the image, so each row of the filters is one product.
 * Windows go down columns, so that a tile's rows do not wait on each other's stores. */
void VARIANT(image_gradient)(const Window *window, void *out, const void *cotangent,
                             const void *filters, void *scratch) {
  Convolution job = start(window, scratch);
  list_windows(&job, true);
  fill_offsets(job.taps, window->out_channels, 1);
  Block block = {.columns = window->window[1] * window->channels,
                 .depth = window->out_channels,
                 .row_offsets = job.pixels,
                 .depth_offsets = job.taps,
                 .out_offsets = job.windows,
                 .rows_overlap = true,
                 .scale = 1};
  size_t packed_size = block.depth * round_up(block.columns, PANEL);
  for (size_t y = 0; y < window->window[0]; y++)
    pack_right(&block, job.filters + y * packed_size,
               (const Real *)filters + y * block.columns * block.depth, block.depth, true);
  for (size_t first = 0; first < window->batch; first += job.layout.group) {
    size_t count = smaller(job.layout.group, window->batch - first);
    Real *images = (Real *)out + first * job.image_size;
    Real *totals = job.layout.pads ? job.padded : images;
    memset(totals, 0, count * job.padded_size * sizeof(Real));
    block.rows = count * job.layout.pixels;
    block.left = (const Real *)cotangent + first * job.layout.pixels * window->out_channels;
    for (size_t y = 0; y < window->window[0]; y++) {
      block.right = job.filters + y * packed_size;
      block.addend = block.out = totals + y * job.padded_row;
      multiply_in_pieces(block);
    }
    if (job.layout.pads) strip_padding(&job, images, count);
  }
}
