/* When Winograd's method pays, with which tiles, and where it keeps things. vector/winograd.c has
 * the method itself. */
#include "kernels/variant.h"

enum { FEWEST_CHANNELS = 16, FEWEST_TILES = 24 };
/* What stays in the second cache, and in the third. */
enum { NEAR_BYTES = 512 * 1024, MOST_FILTER_BYTES = 20 * 1024 * 1024 };

static bool applies(const Window *window) {
  if (window->groups > 1 || window->image[DEPTH] > 1 || window->window[DEPTH] > 1 ||
      window->out[DEPTH] > 1 || window->padding[DEPTH] > 0)
    return false;
  for (int axis = HEIGHT; axis <= WIDTH; axis++)
    if (window->window[axis] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1)
      return false;
  return smaller(window->channels, window->out_channels) >= FEWEST_CHANNELS &&
         larger(window->channels, window->out_channels) <= WINOGRAD_MOST;
}

/* Its filters are the first's, turned half round and with their channels swapped. A padding below
 * zero wraps, as the sums that it goes into do. */
static Window reversed(const Window *window) {
  Window back = *window;
  back.channels = window->out_channels;
  back.out_channels = window->channels;
  for (int axis = HEIGHT; axis <= WIDTH; axis++) {
    back.image[axis] = window->out[axis];
    back.out[axis] = window->image[axis];
    back.padding[axis] = 2 - window->padding[axis];
  }
  return back;
}

/* Each plane is a cache line longer than it needs, so that the planes fall into different sets. So
 * is a row that would otherwise put its neighbours into a few. */
static Planes reserve_planes(const WinogradLayout *layout, size_t *byte_count, size_t rows,
                             size_t columns) {
  size_t size = dtype_size(layout->window.dtype), row_bytes = memory_round_up(columns * size);
  if (row_bytes % (8 * MEMORY_ALIGNMENT) == 0) row_bytes += MEMORY_ALIGNMENT;
  size_t stride = (rows * row_bytes + MEMORY_ALIGNMENT) / size;
  return (Planes){reserve(byte_count, layout->plane_count * stride, size), stride,
                  row_bytes / size};
}

static WinogradLayout layout_for(const Window *given, ConvolutionResult result, size_t side) {
  WinogradLayout layout = {result == CONVOLUTION_IMAGES ? reversed(given) : *given, side,
                           .plane_count = (side + 2) * (side + 2)};
  const Window *window = &layout.window;
  size_t inputs = window->channels, outputs = window->out_channels;
  layout.tiles =
      window->batch * divide_up(window->out[HEIGHT], side) * divide_up(window->out[WIDTH], side);
  layout.filters =
      reserve_planes(&layout, &layout.filter_bytes, inputs,
                     outputs > 16 ? round_up(outputs, outputs > 32 ? WIDEST_PANEL : 32) : 16);
  /* Each group reads all the filters, so those that are far away need large groups. */
  size_t tile_bytes = layout.plane_count * (inputs + outputs) * dtype_size(window->dtype);
  size_t least = layout.filter_bytes > 2 * NEAR_BYTES ? 4 * FEWEST_TILES : FEWEST_TILES;
  if (result == CONVOLUTION_FILTERS) least *= 2;
  size_t group = smaller(larger(NEAR_BYTES / 2 / tile_bytes, least), WINOGRAD_MOST / 2);
  layout.group = round_up(divide_up(layout.tiles, larger(layout.tiles / group, 1)), TILE_ROWS);
  layout.group = smaller(layout.group, WINOGRAD_MOST);
  layout.inputs = reserve_planes(&layout, &layout.group_bytes, layout.group, inputs);
  layout.outputs = reserve_planes(&layout, &layout.group_bytes, layout.group, outputs);
  return layout;
}

static size_t cost_of(const WinogradLayout *layout) {
  enum { TILE_COST = 7, NEAR_FILTER_COST = 6, FAR_FILTER_COST = 24 };
  size_t inputs = layout->window.channels, outputs = layout->window.out_channels;
  if (layout->tiles < FEWEST_TILES || layout->filter_bytes > MOST_FILTER_BYTES) return SIZE_MAX;
  size_t filter_cost = layout->filter_bytes > NEAR_BYTES ? FAR_FILTER_COST : NEAR_FILTER_COST;
  return layout->plane_count *
         (layout->tiles * (inputs * outputs + TILE_COST * (inputs + outputs)) +
          filter_cost * inputs * outputs) /
         16;
}

/* With tiles of 4, an output would depend, by rounding, on inputs outside its window. A window of
 * zeros would no longer give exactly 0, nor equal neighbours tie, and a relu or a maximum would
 * turn that noise into a gradient. Nothing branches on a gradient, so those may take either, if
 * the sum is long enough for the larger tiles to round no worse than a plain sum may. */
static WinogradLayout best_layout(const Window *window, ConvolutionResult result) {
  WinogradLayout small = layout_for(window, result, 2);
  if (result == CONVOLUTION_OUTPUT ||
      (result == CONVOLUTION_IMAGES && window->out_channels < 2 * FEWEST_CHANNELS))
    return small;
  WinogradLayout large = layout_for(window, result, 4);
  return cost_of(&large) < cost_of(&small) ? large : small;
}

static size_t winograd_cost(const Window *window, ConvolutionResult result) {
  if (!applies(window)) return 0;
  WinogradLayout layout = best_layout(window, result);
  return cost_of(&layout);
}

static size_t winograd_scratch_bytes(const Window *window, ConvolutionResult result) {
  WinogradLayout layout = best_layout(window, result);
  return layout.filter_bytes + layout.group_bytes;
}

static void run_winograd(const Convolution *call, void *scratch) {
  WinogradLayout layout = best_layout(call->window, call->result);
  variant_for(call->window->dtype)->winograd(call, &layout, scratch);
}

const ConvolutionMethod method_winograd = {winograd_cost, winograd_scratch_bytes, run_winograd};
