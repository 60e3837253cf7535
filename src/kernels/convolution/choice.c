/* Gives each convolution to the method that should take the least time. */
#include <string.h>

#include "kernels/convolution/methods.h"

static const ConvolutionMethod *method_for(const Window *window, ConvolutionResult result) {
  static const ConvolutionMethod *const methods[] = {&method_direct, &method_by_taps,
                                                     &method_winograd};
  const ConvolutionMethod *best = &method_direct;
  for (size_t i = 0, least = SIZE_MAX; i < COUNT_OF(methods); i++) {
    size_t cost = methods[i]->cost(window, result);
    if (cost == 0 || cost >= least) continue;
    best = methods[i];
    least = cost;
  }
  return best;
}

static size_t elements_of(const Window *window, ConvolutionResult result) {
  if (result == CONVOLUTION_FILTERS) return filter_elements(window);
  return result == CONVOLUTION_IMAGES
             ? window->batch * window_volume(window->image) * window->channels
             : window->batch * window_volume(window->out) * window->out_channels;
}

/* If any of the three tensors is empty, every sum is. */
static bool is_empty(const Window *window) {
  return elements_of(window, CONVOLUTION_IMAGES) == 0 || filter_elements(window) == 0 ||
         elements_of(window, CONVOLUTION_OUTPUT) == 0;
}

size_t convolution_scratch_bytes(const Window *window, ConvolutionResult result) {
  return is_empty(window) ? 0 : method_for(window, result)->scratch_bytes(window, result);
}

void convolution_run(const Convolution *call, void *scratch) {
  const Window *window = call->window;
  size_t count = elements_of(window, call->result);
  if (!is_empty(window))
    method_for(window, call->result)->run(call, scratch);
  else if (count > 0 && !call->adds)
    memset(call->tensors[call->result], 0, count * dtype_size(window->dtype));
}

bool convolution_is_product(const Window *window) {
  bool is_plain = window->groups == 1;
  for (int axis = 0; axis < WINDOW_AXES; axis++)
    is_plain = is_plain && window->window[axis] == 1 && window->stride[axis] == 1 &&
               window->padding[axis] == 0 && window->out[axis] == window->image[axis];
  return is_plain;
}
