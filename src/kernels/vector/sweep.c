#include "kernels/vector/sweep.h"

#include "kernels/movement.h"

static void list_windows(const Sweep *sweep, bool down_columns) {
  const Window *window = sweep->window;
  size_t steps[WINDOW_AXES], at[WINDOW_AXES], listed = 0;
  for (int axis = 0; axis < WINDOW_AXES; axis++)
    steps[axis] = window->stride[axis] * sweep->steps[axis];
  int slow = down_columns ? WIDTH : HEIGHT, fast = down_columns ? HEIGHT : WIDTH;
  for (size_t plane = 0; plane < sweep->layout.at_once * window->out[DEPTH]; plane++) {
    size_t corner =
        plane / window->out[DEPTH] * sweep->padded_size + plane % window->out[DEPTH] * steps[DEPTH];
    for (at[slow] = 0; at[slow] < window->out[slow]; at[slow]++)
      for (at[fast] = 0; at[fast] < window->out[fast]; at[fast]++, listed++) {
        size_t pixel = (plane * window->out[HEIGHT] + at[HEIGHT]) * window->out[WIDTH] + at[WIDTH];
        sweep->windows[listed] = corner + at[HEIGHT] * steps[HEIGHT] + at[WIDTH] * steps[WIDTH];
        sweep->pixels[listed] = pixel * window->out_channels;
      }
  }
}

Sweep sweep_start(const Window *window, bool down_columns, void *scratch) {
  ConvolutionLayout layout = convolution_layout(window);
  size_t row = layout.padded[WIDTH] * window->channels;
  Sweep sweep = {.window = window,
                 .layout = layout,
                 .inputs = window->channels / window->groups,
                 .outputs = window->out_channels / window->groups,
                 .steps = {layout.padded[HEIGHT] * row, row, window->channels},
                 .padded_size = window_volume(layout.padded) * window->channels,
                 .taps = (size_t *)((char *)scratch + layout.tap_table),
                 .windows = (size_t *)((char *)scratch + layout.window_table),
                 .pixels = (size_t *)((char *)scratch + layout.pixel_table),
                 .filters = (Real *)((char *)scratch + layout.filters),
                 .padded = (Real *)((char *)scratch + layout.images)};
  list_windows(&sweep, down_columns);
  return sweep;
}

size_t sweep_offset(const Sweep *sweep, size_t place) {
  const Window *window = sweep->window;
  size_t offset = 0;
  for (int axis = WIDTH; axis >= DEPTH; place /= window->window[axis--])
    offset += place % window->window[axis] * window->dilation[axis] * sweep->steps[axis];
  return offset;
}

void sweep_list_taps(const Sweep *sweep) {
  size_t run = sweep->layout.run;
  for (size_t tap = 0; tap < sweep->layout.taps; tap += run) {
    size_t offset = sweep_offset(sweep, tap / sweep->inputs);
    for (size_t i = 0; i < run; i++) sweep->taps[tap + i] = offset + i;
  }
}

bool sweep_next(Sweep *sweep) {
  sweep->first += sweep->count;
  sweep->count = smaller(sweep->layout.at_once, sweep->window->batch - sweep->first);
  sweep->rows = sweep->count * sweep->layout.pixels;
  sweep->out_start = sweep->first * sweep->layout.pixels * sweep->window->out_channels;
  return sweep->count > 0;
}

static size_t image_start(const Sweep *sweep) {
  return sweep->first * window_volume(sweep->window->image) * sweep->window->channels;
}

/* Copies the images in hand into their padding, or out of it. */
static void copy_inside(const Sweep *sweep, Real *images, bool inward) {
  const Window *window = sweep->window;
  size_t height = window->image[HEIGHT], row = window->image[WIDTH] * window->channels, corner = 0;
  size_t row_bytes = row * sizeof(Real), padded_bytes = sweep->steps[HEIGHT] * sizeof(Real);
  for (int axis = 0; axis < WINDOW_AXES; axis++)
    corner += window->padding[axis] * sweep->steps[axis];
  images += image_start(sweep);
  for (size_t image = 0; image < sweep->count; image++)
    for (size_t plane = 0; plane < window->image[DEPTH]; plane++, images += height * row) {
      Real *inside =
          sweep->padded + image * sweep->padded_size + plane * sweep->steps[DEPTH] + corner;
      if (inward)
        copy_rows(height, row_bytes, inside, padded_bytes, images, row_bytes);
      else
        copy_rows(height, row_bytes, images, row_bytes, inside, padded_bytes);
    }
}

const Real *sweep_read(const Sweep *sweep, const Real *images) {
  if (!sweep->layout.pads) return images + image_start(sweep);
  if (sweep->first == 0) memset(sweep->padded, 0, sweep->count * sweep->padded_size * sizeof(Real));
  copy_inside(sweep, (Real *)images, true);
  return sweep->padded;
}

Real *sweep_clear(const Sweep *sweep, Real *images) {
  Real *totals = sweep->layout.pads ? sweep->padded : images + image_start(sweep);
  return memset(totals, 0, sweep->count * sweep->padded_size * sizeof(Real));
}

void sweep_write(const Sweep *sweep, Real *images) {
  if (sweep->layout.pads) copy_inside(sweep, images, false);
}
