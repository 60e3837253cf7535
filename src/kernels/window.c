#include "kernels/window.h"

#include <string.h>

#include "base/memory.h"
#include "kernels/variant.h"

/* Small images are taken together, up to about this many output pixels, to reuse the filters. */
enum { PIXELS_AT_ONCE = 256 };

/* Winograd's method saves only where its transforms are shared by enough channels and tiles. */
enum { WINOGRAD_FEWEST_CHANNELS = 16, WINOGRAD_GROUP = 48 };

static size_t reserve(size_t *byte_count, size_t count, size_t size) {
  size_t offset = *byte_count;
  *byte_count += memory_round_up(count * size);
  return offset;
}

static bool is_depthwise(const Window *window) {
  return window->groups > 1 && window->groups == window->channels &&
         window->groups == window->out_channels;
}

/* Room for the filters in panels, whichever way round they are packed. */
static size_t packed_elements(const Window *window, const ConvolutionLayout *layout) {
  if (is_depthwise(window) || layout->run == 0) return 0;
  size_t outputs = window->out_channels / window->groups;
  size_t forward = layout->taps * round_up(outputs, WIDEST_PANEL);
  size_t backward = layout->taps / layout->run * outputs * round_up(layout->run, WIDEST_PANEL);
  return window->groups * larger(forward, backward);
}

ConvolutionLayout convolution_layout(const Window *window) {
  size_t inputs = window->channels / window->groups, size = dtype_size(window->dtype);
  bool has_whole_rows = window->groups == 1 && window->dilation[WIDTH] == 1;
  ConvolutionLayout layout = {.taps = window_volume(window->window) * inputs,
                              .run = (has_whole_rows ? window->window[WIDTH] : 1) * inputs,
                              .pixels = window_volume(window->out)};
  if (layout.pixels == 0) return layout;
  layout.at_once = smaller(window->batch, divide_up(PIXELS_AT_ONCE, layout.pixels));
  for (int axis = 0; axis < WINDOW_AXES; axis++) {
    size_t reach = (window->out[axis] - 1) * window->stride[axis] +
                   (window->window[axis] - 1) * window->dilation[axis] + 1;
    layout.padded[axis] = larger(reach, window->padding[axis] + window->image[axis]);
    layout.pads |= layout.padded[axis] != window->image[axis];
  }
  size_t padded = layout.at_once * window_volume(layout.padded) * window->channels;
  size_t rows = layout.at_once * layout.pixels;
  layout.tap_table =
      reserve(&layout.byte_count, larger(layout.taps, window->out_channels), sizeof(size_t));
  layout.window_table = reserve(&layout.byte_count, rows, sizeof(size_t));
  layout.pixel_table = reserve(&layout.byte_count, larger(rows, layout.taps), sizeof(size_t));
  layout.filters = reserve(&layout.byte_count, packed_elements(window, &layout), size);
  layout.images = reserve(&layout.byte_count, layout.pads ? padded : 0, size);
  return layout;
}

static size_t winograd_tiles(const Window *window) {
  return window->batch * divide_up(window->out[HEIGHT], 2) * divide_up(window->out[WIDTH], 2);
}

/* Each plane is a cache line longer than it needs, so that the planes fall into different sets. */
static Planes reserve_planes(size_t *byte_count, size_t rows, size_t row_stride, size_t size) {
  size_t stride = (memory_round_up(rows * row_stride * size) + MEMORY_ALIGNMENT) / size;
  return (Planes){reserve(byte_count, WINOGRAD_PLANES * stride, size), stride, row_stride};
}

WinogradLayout winograd_layout(const Window *window) {
  WinogradLayout layout = {.tiles = winograd_tiles(window), .group = WINOGRAD_GROUP};
  size_t size = dtype_size(window->dtype), *used = &layout.byte_count;
  size_t inputs = memory_round_up(window->channels * size) / size;
  size_t outputs = memory_round_up(window->out_channels * size) / size;
  layout.inputs = reserve_planes(used, layout.group, inputs, size);
  layout.outputs = reserve_planes(used, layout.group, outputs, size);
  layout.filters = reserve_planes(used, window->channels, window->out_channels, size);
  layout.outside = reserve(used, larger(inputs, outputs), size);
  layout.discard = reserve(used, larger(inputs, outputs), size);
  layout.turned = reserve(used, 9 * window->channels * window->out_channels, size);
  return layout;
}

static bool suits_winograd(const Window *window) {
  if (window->groups > 1 || window->image[DEPTH] > 1 || window->window[DEPTH] > 1 ||
      window->out[DEPTH] > 1 || window->padding[DEPTH] > 0)
    return false;
  for (int axis = HEIGHT; axis <= WIDTH; axis++)
    if (window->window[axis] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1 ||
        window->out[axis] < 4)
      return false;
  return smaller(window->channels, window->out_channels) >= WINOGRAD_FEWEST_CHANNELS &&
         larger(window->channels, window->out_channels) <= WINOGRAD_CHANNELS &&
         winograd_tiles(window) >= WINOGRAD_GROUP;
}

static const ConvolutionMethod *method_for(const Window *window) {
  const Variant *variant = variant_for(window->dtype);
  if (is_depthwise(window)) return &variant->depthwise;
  return suits_winograd(window) ? &variant->winograd : &variant->direct;
}

size_t convolution_scratch_bytes(const Window *window) {
  return suits_winograd(window) ? winograd_layout(window).byte_count
                                : convolution_layout(window).byte_count;
}

static size_t image_elements(const Window *window) {
  return window->batch * window_volume(window->image) * window->channels;
}

static size_t filter_elements(const Window *window) {
  return window_volume(window->window) * (window->channels / window->groups) * window->out_channels;
}

static size_t out_elements(const Window *window) {
  return window->batch * window_volume(window->out) * window->out_channels;
}

/* If any of the three tensors is empty, every sum is. The variants then need not think of it. */
static bool settle_if_empty(const Window *window, void *out, size_t count) {
  if (image_elements(window) > 0 && filter_elements(window) > 0 && out_elements(window) > 0)
    return false;
  if (count > 0) memset(out, 0, count * dtype_size(window->dtype));
  return true;
}

void convolution_run(const Window *window, void *out, const void *images, const void *filters,
                     void *scratch) {
  if (settle_if_empty(window, out, out_elements(window))) return;
  method_for(window)->forward(window, out, images, filters, scratch);
}

void convolution_image_gradient(const Window *window, void *out, const void *cotangent,
                                const void *filters, void *scratch) {
  if (settle_if_empty(window, out, image_elements(window))) return;
  method_for(window)->image_gradient(window, out, cotangent, filters, scratch);
}

void convolution_filter_gradient(const Window *window, void *out, const void *images,
                                 const void *cotangent, void *scratch) {
  if (settle_if_empty(window, out, filter_elements(window))) return;
  method_for(window)->filter_gradient(window, out, images, cotangent, scratch);
}

void max_pool_run(const Window *window, void *out, const void *images) {
  if (image_elements(window) > 0) variant_for(window->dtype)->max_pool(window, out, images);
}

void max_pool_scatter(const Window *window, void *out, const void *images, const void *cotangent) {
  if (image_elements(window) > 0)
    variant_for(window->dtype)->max_pool_scatter(window, out, images, cotangent);
}

void max_pool_gather(const Window *window, void *out, const void *images, const void *values) {
  if (image_elements(window) > 0)
    variant_for(window->dtype)->max_pool_gather(window, out, images, values);
}

void average_pool_run(const Window *window, void *out, const void *images) {
  if (image_elements(window) > 0) variant_for(window->dtype)->average_pool(window, out, images);
}

void average_pool_gradient(const Window *window, void *out, const void *cotangent) {
  if (image_elements(window) > 0)
    variant_for(window->dtype)->average_pool_gradient(window, out, cotangent);
}
