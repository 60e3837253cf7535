/* Convolution and pooling over images, and their adjoints. */
#include "kernels/window.h"
#include "ops/tensor/rules.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS, IMAGE_RANK };

/* Pairs are height, then width. Sizes may be UNKNOWN. */
typedef struct {
  Shape images, out;
  int64_t window[2], strides[2];
  int64_t padding[4]; /* top, bottom, left, right */
} Geometry;

/* Fills `count` values, each of the numbers given standing for an equal share of them. */
static bool read_spread(const TensorCall *call, size_t parameter, int64_t lowest, int64_t *values,
                        size_t count, Error *error) {
  size_t given = integer_count(call, parameter);
  const char *name = call->op->parameters[parameter].name;
  if (given == 0) return true;
  if (count % given != 0) {
    rule_error(call, "shape", error, "needs %s numbers for `%s`, but found %zu",
               count == 2 ? "1 or 2" : "1, 2 or 4", name, given);
    return fail_hint(error, "two numbers are height and width%s",
                     count == 2 ? "" : "; four are top, bottom, left and right");
  }
  for (size_t i = 0; i < count; i++) {
    values[i] = call->integers[parameter][i * given / count];
    if (values[i] < lowest || values[i] > INT32_MAX)
      return fail_shape(call, error, "needs `%s` from %" PRId64 " to 2^31 - 1, but found %" PRId64,
                        name, lowest, values[i]);
  }
  return true;
}

static bool read_rank_four(const TensorCall *call, size_t operand, const char *axes, Shape *shape,
                           Error *error) {
  if (!check_dtype(call, operand, DTYPES_FLOAT, error)) return false;
  *shape = shape_ranked(&call->shapes[operand], IMAGE_RANK);
  if (shape->rank == IMAGE_RANK) return true;
  rule_error(call, "shape", error, "needs the axes [%s] for `%s`, but found %s", axes,
             call->op->parameters[operand].name, LABEL(call, operand));
  return fail_hint(error, "reshape or insert_axes can add an axis of size 1");
}

/* Reads the images, and the strides and padding, which are the last two parameters. Then slides the
 * window. */
static bool slide(const TensorCall *call, Geometry *geometry, Error *error) {
  size_t last = op_parameter_count(call->op) - 1;
  if (!read_rank_four(call, 0, "batch, height, width, channels", &geometry->images, error) ||
      !read_spread(call, last - 1, 1, geometry->strides, 2, error) ||
      !read_spread(call, last, 0, geometry->padding, 4, error))
    return false;
  geometry->out = geometry->images;
  for (int i = 0; i < 2; i++) {
    int64_t size = geometry->images.dims[HEIGHT + i], window = geometry->window[i];
    int64_t padded = size + geometry->padding[2 * i] + geometry->padding[2 * i + 1];
    geometry->out.dims[HEIGHT + i] = UNKNOWN;
    if (size == UNKNOWN || window == UNKNOWN) continue;
    if (size == 0 || window == 0 || window > padded) {
      rule_error(call, "shape", error, "cannot slide a window of %s %" PRId64 " over %s",
                 i == 0 ? "height" : "width", window, LABEL(call, 0));
      return fail_hint(error, "neither may be empty, and the window must fit the padded image");
    }
    geometry->out.dims[HEIGHT + i] = (padded - window) / geometry->strides[i] + 1;
  }
  return true;
}

static Window window_of(const Geometry *geometry) {
  const int64_t *images = geometry->images.dims, *out = geometry->out.dims;
  Window window = {.dtype = geometry->images.dtype,
                   .batch = (size_t)images[BATCH],
                   .channels = (size_t)images[CHANNELS],
                   .out_channels = (size_t)out[CHANNELS]};
  for (int i = 0; i < 2; i++) {
    window.image[i] = (size_t)images[HEIGHT + i];
    window.window[i] = (size_t)geometry->window[i];
    window.stride[i] = (size_t)geometry->strides[i];
    window.padding[i] = (size_t)geometry->padding[2 * i];
    window.out[i] = (size_t)out[HEIGHT + i];
  }
  return window;
}

typedef struct {
  const Op *op;
  Window window;
} Sliding;

/* ---- Convolution ---- */

/* Kernels lay one image's patches out as a matrix, and BLAS counts in 32 bits. */
static bool patches_fit(const Geometry *geometry) {
  int64_t sizes[] = {geometry->out.dims[HEIGHT], geometry->out.dims[WIDTH], geometry->window[0],
                     geometry->window[1], geometry->images.dims[CHANNELS]};
  int64_t count = 1;
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    if (sizes[i] > 0 && (__builtin_mul_overflow(count, sizes[i], &count) || count > INT32_MAX))
      return false;
  return geometry->out.dims[CHANNELS] <= INT32_MAX;
}

static bool read_convolution(const TensorCall *call, Geometry *geometry, Error *error) {
  Shape filters;
  if (!read_rank_four(call, 1, "height, width, channels, outputs", &filters, error)) return false;
  *geometry = (Geometry){.window = {filters.dims[0], filters.dims[1]}, .strides = {1, 1}};
  if (!slide(call, geometry, error) || !check_same_dtype(call, 0, 1, error)) return false;
  if (!sizes_agree(geometry->images.dims[CHANNELS], filters.dims[2])) {
    rule_error(call, "shape", error,
               "needs equal channels, but %s has %" PRId64 " and the filters %s take %" PRId64,
               LABEL(call, 0), geometry->images.dims[CHANNELS], LABEL(call, 1), filters.dims[2]);
    return fail_hint(error, "images are [batch, height, width, channels], and filters are "
                            "[height, width, channels, outputs]");
  }
  geometry->out.dims[CHANNELS] = filters.dims[3];
  return patches_fit(geometry) ||
         fail_shape(call, error, "would need 2^31 numbers or more for the patches of one image");
}

static bool convolution_shape(const TensorCall *call, Shape *result, Error *error) {
  Geometry geometry;
  if (!read_convolution(call, &geometry, error)) return false;
  if (call->op == &op_conv2d) {
    *result = geometry.out;
    return true;
  }
  *result = call->shapes[call->op == &op_conv2d_image_gradient ? 0 : 1];
  return check_operand(call, 2, &geometry.out, error);
}

static const char *run_convolution(const Kernel *kernel, void *out, const void *const *operands,
                                   void *scratch) {
  const Sliding *sliding = kernel_state(kernel);
  if (sliding->op == &op_conv2d)
    convolution_run(&sliding->window, out, operands[0], operands[1], scratch);
  else if (sliding->op == &op_conv2d_image_gradient)
    convolution_image_gradient(&sliding->window, out, operands[2], operands[1], scratch);
  else
    convolution_filter_gradient(&sliding->window, out, operands[0], operands[2], scratch);
  return NULL;
}

static void convolution_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  Geometry geometry = {0};
  read_convolution(call, &geometry, CHECKED);
  Sliding sliding = {call->op, window_of(&geometry)};
  kernel_set(kernel, run_convolution, sliding, convolution_scratch_bytes(&sliding.window));
}

/* The three rows are the derivatives of one form that is linear in the images, the filters and the
 * output. So each gradient is another of them, with the cotangent in the place of the result. */
static const Node *convolution_gradient(const Backward *backward, size_t operand) {
  const Op *op = backward->op;
  const Node *const *operands = backward->operands;
  const Node *parts[] = {operands[0], operands[1], operands[2]};
  parts[op == &op_conv2d_image_gradient ? 0 : op == &op_conv2d ? 2 : 1] = backward->cotangent;
  size_t last = op_parameter_count(op) - 1;
  const Node *strides = operands[last - 1], *padding = operands[last];
  if (operand == 2)
    return call_op(backward->builder, &op_conv2d, parts[0], parts[1], strides, padding);
  return call_op(backward->builder,
                 operand == 0 ? &op_conv2d_image_gradient : &op_conv2d_filter_gradient, parts[0],
                 parts[1], parts[2], strides, padding);
}

#define CONVOLUTION(row, is_internal, text, ...)                                                   \
  const Op op_##row = {.name = #row,                                                               \
                       .summary = (text),                                                          \
                       .internal = (is_internal),                                                  \
                       .parameters = {__VA_ARGS__, OPTIONAL("strides"), OPTIONAL("padding")},      \
                       .shape = convolution_shape,                                                 \
                       .prepare = convolution_prepare,                                             \
                       .gradient = convolution_gradient}

CONVOLUTION(conv2d, false,
            "Slides filters [height, width, channels, outputs] over images [batch, height, width, "
            "channels], by default with stride 1 and no padding.",
            VALUE("images"), VALUE("filters"));
CONVOLUTION(conv2d_image_gradient, true, "Gives the cotangent of conv2d's images.", LIKE,
            VALUE("filters"), VALUE("cotangent"));
CONVOLUTION(conv2d_filter_gradient, true, "Gives the cotangent of conv2d's filters.",
            VALUE("images"), LIKE, VALUE("cotangent"));

/* ---- Pooling ---- */

static bool read_pooling(const TensorCall *call, Geometry *geometry, Error *error) {
  *geometry = (Geometry){.window = {2, 2}};
  if (!read_spread(call, op_parameter_count(call->op) - 3, 1, geometry->window, 2, error))
    return false;
  memcpy(geometry->strides, geometry->window, sizeof geometry->strides);
  if (!slide(call, geometry, error)) return false;
  for (int side = 0; side < 4; side++)
    if (geometry->padding[side] >= geometry->window[side / 2])
      return fail_shape(call, error,
                        "needs padding below the window's size of %" PRId64 ", but found %" PRId64,
                        geometry->window[side / 2], geometry->padding[side]);
  return true;
}

static bool pooling_shape(const TensorCall *call, Shape *result, Error *error) {
  Geometry geometry;
  if (!read_pooling(call, &geometry, error)) return false;
  *result = geometry.out;
  if (call->op == &op_max_pool2d || call->op == &op_average_pool2d) return true;
  if (call->op == &op_max_pool2d_gather) return check_operand(call, 1, &geometry.images, error);
  *result = call->shapes[0];
  return check_operand(call, 1, &geometry.out, error);
}

static const char *run_pooling(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  (void)scratch;
  const Sliding *sliding = kernel_state(kernel);
  if (sliding->op == &op_max_pool2d)
    max_pool_run(&sliding->window, out, operands[0]);
  else if (sliding->op == &op_max_pool2d_scatter)
    max_pool_scatter(&sliding->window, out, operands[0], operands[1]);
  else if (sliding->op == &op_max_pool2d_gather)
    max_pool_gather(&sliding->window, out, operands[0], operands[1]);
  else if (sliding->op == &op_average_pool2d)
    average_pool_run(&sliding->window, out, operands[0]);
  else
    average_pool_gradient(&sliding->window, out, operands[1]);
  return NULL;
}

static void pooling_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  Geometry geometry;
  read_pooling(call, &geometry, CHECKED);
  Sliding sliding = {call->op, window_of(&geometry)};
  kernel_set(kernel, run_pooling, sliding, 0);
}

static const Node *pooling_gradient(const Backward *backward, size_t operand) {
  const Op *op = backward->op;
  size_t first = op_parameter_count(op) - 3;
  /* The adjoints of the maximum look at the images only to choose a place. */
  if (operand != first - 1) return NULL;
  const Node *const *settings = backward->operands + first;
  if (op == &op_average_pool2d_gradient)
    return call_op(backward->builder, &op_average_pool2d, backward->cotangent, settings[0],
                   settings[1], settings[2]);
  const Op *adjoint = op == &op_average_pool2d       ? &op_average_pool2d_gradient
                      : op == &op_max_pool2d_scatter ? &op_max_pool2d_gather
                                                     : &op_max_pool2d_scatter;
  return call_op(backward->builder, adjoint, backward->operands[0], backward->cotangent,
                 settings[0], settings[1], settings[2]);
}

#define POOLING(row, is_internal, text, ...)                                                       \
  const Op op_##row = {                                                                            \
      .name = #row,                                                                                \
      .summary = (text),                                                                           \
      .internal = (is_internal),                                                                   \
      .parameters = {__VA_ARGS__, OPTIONAL("window"), OPTIONAL("strides"), OPTIONAL("padding")},   \
      .shape = pooling_shape,                                                                      \
      .prepare = pooling_prepare,                                                                  \
      .gradient = pooling_gradient}

POOLING(max_pool2d, false,
        "Gives each window's largest pixel; by default windows are 2 by 2 and do not overlap.",
        VALUE("images"));
POOLING(average_pool2d, false,
        "Gives the mean of each window's pixels, leaving padding out; defaults are max_pool2d's.",
        VALUE("images"));
POOLING(max_pool2d_scatter, true, "Adds each value at the place of its window's maximum.",
        VALUE("images"), VALUE("values"));
POOLING(max_pool2d_gather, true, "Reads the values at the place of each window's maximum.",
        VALUE("images"), VALUE("values"));
POOLING(average_pool2d_gradient, true, "Shares each value out over its window.", LIKE,
        VALUE("values"));
