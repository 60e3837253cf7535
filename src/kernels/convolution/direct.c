/* The method for any convolution, and the best for few channels. Threads share it by images. */
#include "base/threads/sharing.h"
#include "kernels/variant.h"

/* Small images are taken together, up to about this many output pixels, to reuse the filters. */
enum { PIXELS_AT_ONCE = 256 };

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

static size_t direct_cost(const Window *window, ConvolutionResult result) {
  /* Padding the images, and loading for tiles that are seldom full. */
  enum { PERCENT = 115, PERCENT_FOR_IMAGES = 130, DEPTHWISE_PERCENT = 400 };
  size_t percent = is_depthwise(window)           ? DEPTHWISE_PERCENT
                   : result == CONVOLUTION_IMAGES ? PERCENT_FOR_IMAGES
                                                  : PERCENT;
  return 1 + window->batch * window_volume(window->out) * filter_elements(window) / 1600 * percent;
}

/* The images fall into runs, each of whole handfuls. For the filters' gradient each run has a total
 * of its own, so there their number must follow from the shapes alone. */
typedef struct {
  const Convolution *call;
  size_t length, count;
  char *totals;
} Runs;

static Runs runs_of(const Window *window, ConvolutionResult result) {
  enum { MOST_TOTALS = 16, FEWEST_PIXELS = 1024 };
  ConvolutionLayout layout = convolution_layout(window);
  size_t length = larger(layout.at_once, 1);
  if (result == CONVOLUTION_FILTERS)
    length = round_up(
        larger(divide_up(window->batch, MOST_TOTALS), FEWEST_PIXELS / layout.pixels + 1), length);
  return (Runs){.length = length, .count = divide_up(window->batch, length)};
}

static size_t totals_bytes(const Window *window, ConvolutionResult result) {
  if (result != CONVOLUTION_FILTERS) return 0;
  return memory_round_up((runs_of(window, result).count + 1) * filter_elements(window) *
                         dtype_size(window->dtype));
}

static size_t direct_scratch_bytes(const Window *window, ConvolutionResult result) {
  return totals_bytes(window, result) + convolution_layout(window).byte_count;
}

static void run_images(const void *state, size_t first, size_t end, void *scratch) {
  const Runs *runs = state;
  const Convolution *call = runs->call;
  Window window = *call->window;
  const Variant *variant = variant_for(window.dtype);
  ConvolutionKernel *kernel =
      (is_depthwise(&window) ? variant->depthwise : variant->direct)[call->result];
  size_t size = dtype_size(window.dtype), step = runs->totals != NULL ? 1 : end - first;
  for (; first < end; first += step) {
    size_t image = first * runs->length;
    window.batch = smaller(step * runs->length, call->window->batch - image);
    char *images = (char *)call->tensors[CONVOLUTION_IMAGES] +
                   image * window_volume(window.image) * window.channels * size;
    char *output = (char *)call->tensors[CONVOLUTION_OUTPUT] +
                   image * window_volume(window.out) * window.out_channels * size;
    const void *filters = call->tensors[CONVOLUTION_FILTERS];
    if (call->result == CONVOLUTION_OUTPUT)
      kernel(&window, output, images, filters, scratch);
    else if (call->result == CONVOLUTION_IMAGES)
      kernel(&window, images, output, filters, scratch);
    else
      kernel(&window, runs->totals + first * filter_elements(&window) * size, images, output,
             scratch);
  }
}

static void add_totals(const Runs *runs) {
  const Convolution *call = runs->call;
  DType dtype = call->window->dtype;
  size_t count = filter_elements(call->window);
  void *filters = call->tensors[CONVOLUTION_FILTERS];
  void *sum = call->adds ? runs->totals + runs->count * count * dtype_size(dtype) : filters;
  variant_for(dtype)->reduce(REDUCE_SUM, (AxisView){1, runs->count, count}, sum, runs->totals);
  if (!call->adds) return;
  float narrow = (float)call->scale;
  const void *operands[] = {dtype == DTYPE_FLOAT32 ? (const void *)&narrow : &call->scale, sum,
                            filters};
  element_loop(ELEMENT_MULTIPLY_ADD, dtype)(count, filters, operands, 1);
}

static void run_direct(const Convolution *call, void *scratch) {
  const Window *window = call->window;
  Runs runs = runs_of(window, call->result);
  runs.call = call;
  if (call->result == CONVOLUTION_FILTERS) runs.totals = scratch;
  share_work((Work){run_images, &runs, runs.count, direct_cost(window, call->result),
                    convolution_layout(window).byte_count},
             (char *)scratch + totals_bytes(window, call->result));
  if (runs.totals != NULL) add_totals(&runs);
}

const ConvolutionMethod method_direct = {direct_cost, direct_scratch_bytes, run_direct};
