/* Convolution and pooling in ONNX, which has channels first. */
#include "formats/onnx/translation.h"

enum { MOST_AXES = 3 };

/* `pads` has the amount before each axis, and then the amount after each. */
typedef struct {
  size_t axes;
  int64_t window[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[2 * MOST_AXES];
} Sliding;

/* From the strides on. Pooling has its window before them, and by default strides by it. */
static Sliding read_sliding(const Translation *at, size_t strides, bool pools) {
  size_t axes = (size_t)shape_of(at, 0)->rank - 2;
  bool dilates = op_parameter_count(node_called_op(at->call)) > strides + 2;
  Sliding sliding = {.axes = axes};
  for (size_t i = 0; i < axes; i++) {
    sliding.window[i] = pools ? spread(at, strides - 1, i, axes, 2) : shape_of(at, 1)->dims[i];
    sliding.strides[i] = spread(at, strides, i, axes, pools ? sliding.window[i] : 1);
    sliding.pads[i] = spread(at, strides + 1, 2 * i, 2 * axes, 0);
    sliding.pads[axes + i] = spread(at, strides + 1, 2 * i + 1, 2 * axes, 0);
    sliding.dilations[i] = dilates ? spread(at, strides + 2, i, axes, 1) : 1;
  }
  return sliding;
}

/* Moves the last axis to just after the first, or back. */
static const char *move_channels(Graph *graph, const char *images, size_t axes, bool back) {
  int64_t order[MOST_AXES + 2] = {0}, count = (int64_t)axes + 1;
  for (int64_t i = 0; i < count; i++) order[1 + i] = 1 + (i + (back ? 1 : count - 1)) % count;
  return permute(graph, images, order, axes + 2);
}

/* The rule's operator, on images and perhaps filters. */
static const char *slide(const Translation *at, const Sliding *sliding, size_t images,
                         bool filters) {
  Graph *graph = at->graph;
  size_t axes = sliding->axes;
  const char *inputs[] = {move_channels(graph, at->operands[images], axes, false), NULL};
  if (filters)
    inputs[1] = permute(graph, at->operands[1],
                        (int64_t[]){(int64_t)axes + 1, (int64_t)axes, 0, 1, 2}, axes + 2);
  const char *name = graph_node(graph, at->type, inputs, filters ? 2 : 1);
  graph_set_integers(graph, "strides", sliding->strides, axes);
  graph_set_integers(graph, "pads", sliding->pads, 2 * axes);
  return name;
}

static const char *pool(const Translation *at) {
  Sliding sliding = read_sliding(at, 2, true);
  const char *name = slide(at, &sliding, 0, false);
  graph_set_integers(at->graph, "kernel_shape", sliding.window, sliding.axes);
  return move_channels(at->graph, name, sliding.axes, true);
}

/* A convolution, or its images' cotangent, which has one more operand. */
static const char *convolve(const Translation *at) {
  const Op *op = node_called_op(at->call);
  bool transposed = op == &op_convolve_image_gradient || op == &op_conv2d_image_gradient;
  Sliding sliding = read_sliding(at, transposed ? 3 : 2, false);
  size_t axes = sliding.axes;
  const int64_t *images = shape_of(at, 0)->dims;
  int64_t channels = images[axes + 1], inputs = shape_of(at, 1)->dims[axes],
          unread[MOST_AXES] = {0};
  if (op != &op_conv2d && (channels == UNKNOWN || inputs < 1)) return NULL;
  for (size_t i = 0; transposed && i < axes; i++) {
    if (images[1 + i] == UNKNOWN || sliding.window[i] == UNKNOWN) return NULL;
    int64_t reach = (sliding.window[i] - 1) * sliding.dilations[i] + 1;
    unread[i] =
        (images[1 + i] + sliding.pads[i] + sliding.pads[axes + i] - reach) % sliding.strides[i];
  }
  const char *name = slide(at, &sliding, transposed ? 2 : 0, true);
  graph_set_integers(at->graph, "dilations", sliding.dilations, axes);
  if (op != &op_conv2d) graph_set_integer(at->graph, "group", channels / inputs);
  if (transposed) graph_set_integers(at->graph, "output_padding", unread, axes);
  return move_channels(at->graph, name, axes, true);
}

const Rule window_rules[] = {{&op_convolve, "Conv", convolve},
                             {&op_conv2d, "Conv", convolve},
                             {&op_convolve_image_gradient, "ConvTranspose", convolve},
                             {&op_conv2d_image_gradient, "ConvTranspose", convolve},
                             {&op_max_pool2d, "MaxPool", pool},
                             {&op_average_pool2d, "AveragePool", pool},
                             {0}};
