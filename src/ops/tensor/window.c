/* Convolution and pooling over images, and their adjoints. */
#include <math.h>

#include "kernels/window.h"
#include "ops/tensor/rules.h"

/* An image has 1 to WINDOW_AXES axes between its batch and its channels. The arrays have a number
 * for each of them, and `padding` has two: before, then after. Sizes may be UNKNOWN. */
typedef struct {
  int axes;
  Shape images, out;
  int64_t groups;
  int64_t window[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
  int64_t padding[2 * WINDOW_AXES];
} Geometry;

static Geometry plain_geometry(int axes) {
  return (Geometry){.axes = axes, .groups = 1, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
}

static const char *axis_names(int axes) {
  return axes == 1 ? "width" : axes == 2 ? "height, width" : "depth, height, width";
}

static bool refuse_count(const TensorCall *call, size_t parameter, size_t axes, size_t count,
                         Error *error) {
  static const char *const counts[][2] = {{"1 number", "1 or 2 numbers"},
                                          {"1 or 2 numbers", "1, 2 or 4 numbers"},
                                          {"1 or 3 numbers", "1, 3 or 6 numbers"}};
  rule_error(call, "shape", error, "needs %s for `%s`, but found %zu",
             counts[axes - 1][count > axes], call->op->parameters[parameter].name,
             integer_count(call, parameter));
  if (axes == 2)
    return fail_hint(error, "two numbers are height and width%s",
                     count == axes ? "" : "; four are top, bottom, left and right");
  return fail_hint(error, "give one number for all, or one for each of [%s]%s",
                   axis_names((int)axes),
                   count == axes ? "" : ", or one before and one after each");
}

/* Fills `each` values for each axis, every number given standing for an equal share of them. */
static bool read_spread(const TensorCall *call, size_t parameter, int64_t lowest, int64_t *values,
                        int axes, size_t each, Error *error) {
  size_t given = integer_count(call, parameter), count = (size_t)axes * each;
  if (given == 0) return true;
  if (given != 1 && given != (size_t)axes && given != count)
    return refuse_count(call, parameter, (size_t)axes, count, error);
  for (size_t i = 0; i < count; i++) {
    values[i] = call->integers[parameter][i * given / count];
    if (values[i] < lowest || values[i] > INT32_MAX)
      return fail_shape(call, error, "needs `%s` from %" PRId64 " to 2^31 - 1, but found %" PRId64,
                        call->op->parameters[parameter].name, lowest, values[i]);
  }
  return true;
}

/* Operand 0 is laid out as images are, and operand 1 as filters. */
static bool read_ranked(const TensorCall *call, size_t operand, int axes, Shape *shape,
                        Error *error) {
  if (!check_dtype(call, operand, DTYPES_FLOAT, error)) return false;
  *shape = shape_ranked(&call->shapes[operand], axes + 2);
  if (shape->rank == axes + 2) return true;
  rule_error(call, "shape", error, "needs the axes [%s%s, channels%s] for `%s`, but found %s",
             operand == 0 ? "batch, " : "", axis_names(axes), operand == 0 ? "" : ", outputs",
             call->op->parameters[operand].name, LABEL(call, operand));
  return fail_hint(error, "reshape or insert_axes can add an axis of size 1");
}

/* Reads the images, the strides and the padding that follows them. Then slides the window. */
static bool slide(const TensorCall *call, size_t strides, Geometry *geometry, Error *error) {
  static const char *const names[] = {"depth", "height", "width"};
  int axes = geometry->axes;
  if (!read_ranked(call, 0, axes, &geometry->images, error) ||
      !read_spread(call, strides, 1, geometry->strides, axes, 1, error) ||
      !read_spread(call, strides + 1, 0, geometry->padding, axes, 2, error))
    return false;
  geometry->out = geometry->images;
  for (int i = 0; i < axes; i++) {
    int64_t size = geometry->images.dims[1 + i], window = geometry->window[i];
    int64_t padded = size + geometry->padding[2 * i] + geometry->padding[2 * i + 1];
    int64_t dilation = geometry->dilations[i];
    geometry->out.dims[1 + i] = UNKNOWN;
    if (size == UNKNOWN || window == UNKNOWN) continue;
    if (size == 0 || window == 0 || window - 1 > (padded - 1) / dilation) {
      rule_error(call, "shape", error, "cannot slide a %swindow of %s %" PRId64 " over %s",
                 dilation > 1 ? "dilated " : "", names[WINDOW_AXES - axes + i], window,
                 LABEL(call, 0));
      return fail_hint(error, "neither may be empty, and the window must fit the padded image");
    }
    geometry->out.dims[1 + i] = (padded - 1 - (window - 1) * dilation) / geometry->strides[i] + 1;
  }
  return true;
}

static Window window_of(const Geometry *geometry) {
  const int64_t *images = geometry->images.dims, *out = geometry->out.dims;
  Window window = {.dtype = geometry->images.dtype,
                   .batch = (size_t)images[0],
                   .channels = (size_t)images[geometry->axes + 1],
                   .out_channels = (size_t)out[geometry->axes + 1],
                   .groups = (size_t)geometry->groups,
                   .image = {1, 1, 1},
                   .window = {1, 1, 1},
                   .stride = {1, 1, 1},
                   .dilation = {1, 1, 1},
                   .out = {1, 1, 1}};
  for (int i = 0, axis = WINDOW_AXES - geometry->axes; axis < WINDOW_AXES; i++, axis++) {
    window.image[axis] = (size_t)images[1 + i];
    window.window[axis] = (size_t)geometry->window[i];
    window.stride[axis] = (size_t)geometry->strides[i];
    window.dilation[axis] = (size_t)geometry->dilations[i];
    window.padding[axis] = (size_t)geometry->padding[2 * i];
    window.out[axis] = (size_t)out[1 + i];
  }
  return window;
}

typedef struct {
  const Op *op;
  Window window;
} Sliding;

/* ---- Convolution ---- */

/* A convolution and its two adjoints are the derivatives of one form that is linear in the images,
 * the filters and the output. A family lists them by the part that each gives. */
typedef enum { IMAGES, FILTERS, OUTPUT } Part;

static const Op *const flat_family[] = {&op_conv2d_image_gradient, &op_conv2d_filter_gradient,
                                        &op_conv2d};
static const Op *const general_family[] = {&op_convolve_image_gradient,
                                           &op_convolve_filter_gradient, &op_convolve};

static bool is_general(const Op *op) {
  return op == general_family[IMAGES] || op == general_family[FILTERS] ||
         op == general_family[OUTPUT];
}

static const Op *const *family_of(const Op *op) {
  return is_general(op) ? general_family : flat_family;
}

static Part part_given(const Op *op) {
  const Op *const *family = family_of(op);
  return op == family[IMAGES] ? IMAGES : op == family[FILTERS] ? FILTERS : OUTPUT;
}

/* The strides, which the padding and any dilations follow. */
static size_t first_setting(const Op *op) { return part_given(op) == OUTPUT ? 2 : 3; }

/* Kernels copy an image with its padding, and its size must not overflow. */
static bool check_padded_size(const TensorCall *call, const Geometry *geometry, Error *error) {
  const int64_t *images = geometry->images.dims;
  double count = fmax((double)images[geometry->axes + 1], 1);
  for (int i = 0; i < geometry->axes; i++)
    count *=
        fmax((double)(images[1 + i] + geometry->padding[2 * i] + geometry->padding[2 * i + 1]), 1);
  return count < 0x1p40 ||
         fail_shape(call, error, "would need 2^40 numbers or more for one padded image");
}

static bool read_groups(const TensorCall *call, const Shape *filters, Geometry *geometry,
                        Error *error) {
  int axes = geometry->axes;
  int64_t channels = geometry->images.dims[axes + 1];
  int64_t inputs = filters->dims[axes], outputs = filters->dims[axes + 1];
  if (sizes_agree(channels, inputs)) return true;
  bool general = is_general(call->op);
  if (!general || inputs == 0 || channels == 0 || channels % inputs != 0) {
    rule_error(call, "shape", error,
               "needs %s, but %s has %" PRId64 " and the filters %s take %" PRId64,
               general ? "channels in whole groups" : "equal channels", LABEL(call, 0), channels,
               LABEL(call, 1), inputs);
    return fail_hint(error,
                     "images are [batch, %s, channels], and filters are [%s, channels%s, outputs]",
                     axis_names(axes), axis_names(axes), general ? " / groups" : "");
  }
  geometry->groups = channels / inputs;
  if (outputs == UNKNOWN || outputs % geometry->groups == 0) return true;
  rule_error(call, "shape", error,
             "cannot share the %" PRId64 " outputs of the filters %s among %" PRId64 " groups",
             outputs, LABEL(call, 1), geometry->groups);
  return fail_hint(error,
                   "there are as many groups as the filters' %" PRId64
                   " channels go into the images' %" PRId64,
                   inputs, channels);
}

/* Leaves the output's rank UNKNOWN if nothing tells how many axes there are. */
static bool read_convolution(const TensorCall *call, Geometry *geometry, Error *error) {
  bool general = is_general(call->op);
  int rank = general ? (int)size_known(call->shapes[0].rank, call->shapes[1].rank) : 4;
  *geometry = plain_geometry(rank - 2);
  if (rank == UNKNOWN) {
    geometry->out = call->shapes[0];
    return check_dtype(call, 0, DTYPES_FLOAT, error) && check_same_dtype(call, 0, 1, error);
  }
  int axes = geometry->axes;
  if (axes < 1 || axes > WINDOW_AXES) {
    rule_error(call, "shape", error, "needs images and filters of 3 to 5 axes, but found %s and %s",
               LABEL(call, 0), LABEL(call, 1));
    return fail_hint(error, "images are [batch, ..sizes, channels], with 1 to 3 sizes");
  }
  Shape filters;
  size_t strides = first_setting(call->op);
  if (!read_ranked(call, 1, axes, &filters, error)) return false;
  memcpy(geometry->window, filters.dims, (size_t)axes * sizeof *filters.dims);
  if ((general && !read_spread(call, strides + 2, 1, geometry->dilations, axes, 1, error)) ||
      !slide(call, strides, geometry, error) || !check_same_dtype(call, 0, 1, error))
    return false;
  geometry->out.dims[axes + 1] = filters.dims[axes + 1];
  return read_groups(call, &filters, geometry, error) && check_padded_size(call, geometry, error);
}

static bool convolution_shape(const TensorCall *call, Shape *result, Error *error) {
  Geometry geometry;
  if (!read_convolution(call, &geometry, error)) return false;
  Part part = part_given(call->op);
  *result = part == OUTPUT ? geometry.out : call->shapes[part];
  return part == OUTPUT || check_operand(call, OUTPUT, &geometry.out, error);
}

static_assert((int)IMAGES == (int)CONVOLUTION_IMAGES && (int)FILTERS == (int)CONVOLUTION_FILTERS,
              "the kernel takes its tensors in the order of the operands");

static Convolution convolution_of(const Kernel *kernel, void *out, const void *const *operands) {
  const Sliding *sliding = kernel_state(kernel);
  Convolution call = {&sliding->window, .result = (ConvolutionResult)part_given(sliding->op)};
  for (ConvolutionResult i = 0; i < COUNT_OF(call.tensors); i++)
    call.tensors[i] = i == call.result ? out : (void *)operands[i];
  return call;
}

static const char *run_convolution(const Kernel *kernel, void *out, const void *const *operands,
                                   void *scratch) {
  Convolution call = convolution_of(kernel, out, operands);
  convolution_run(&call, scratch);
  return NULL;
}

static void update_filters(const Kernel *kernel, void *out, const void *const *operands,
                           double scale, void *scratch) {
  Convolution call = convolution_of(kernel, out, operands);
  call.adds = true;
  call.scale = scale;
  convolution_run(&call, scratch);
}

static void convolution_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  (void)result;
  Geometry geometry = {0};
  read_convolution(call, &geometry, CHECKED);
  Sliding sliding = {call->op, window_of(&geometry)};
  Part part = part_given(call->op);
  kernel_set(kernel, run_convolution, sliding,
             convolution_scratch_bytes(&sliding.window, (ConvolutionResult)part));
  if (part == FILTERS) kernel->run_update = update_filters;
}

bool convolution_product(const Kernel *kernel, Product *product, size_t *left, size_t *right) {
  const Sliding *sliding = kernel_state(kernel);
  if (kernel->run != run_convolution || !convolution_is_product(&sliding->window)) return false;
  const Window *window = &sliding->window;
  size_t pixels = window->batch * window_volume(window->out);
  size_t inputs = window->channels, outputs = window->out_channels;
  Product products[] = {
      [IMAGES] = {window->dtype, pixels, inputs, outputs, .transpose_right = true},
      [FILTERS] = {window->dtype, inputs, outputs, pixels, .transpose_left = true},
      [OUTPUT] = {window->dtype, pixels, outputs, .depth = inputs}};
  Part part = part_given(sliding->op);
  *product = products[part];
  *left = part == IMAGES ? OUTPUT : IMAGES;
  *right = part == FILTERS ? OUTPUT : FILTERS;
  return true;
}

/* Each gradient is another of the family, with the cotangent in the place of the result. */
static const Node *convolution_gradient(const Backward *backward, size_t operand) {
  const Op *op = backward->op, *adjoint = family_of(op)[operand];
  const Node *operands[MAX_PARAMETERS] = {backward->operands[0], backward->operands[1],
                                          backward->operands[2]};
  operands[part_given(op)] = backward->cotangent;
  size_t count = first_setting(adjoint);
  for (size_t i = first_setting(op); i < op_parameter_count(op); i++)
    operands[count++] = backward->operands[i];
  return build_op(backward->builder, adjoint, operands, count);
}

#define CONVOLUTION(row, is_internal, text, ...)                                                   \
  const Op op_##row = {.name = #row,                                                               \
                       .summary = (text),                                                          \
                       .internal = (is_internal),                                                  \
                       .parameters = {__VA_ARGS__},                                                \
                       .shape = convolution_shape,                                                 \
                       .prepare = convolution_prepare,                                             \
                       .gradient = convolution_gradient}
#define FLAT_SETTINGS OPTIONAL("strides"), OPTIONAL("padding")
#define SETTINGS FLAT_SETTINGS, OPTIONAL("dilations")

CONVOLUTION(convolve, false,
            "Slides filters [..window, channels / groups, outputs] over images [batch, ..sizes, "
            "channels] with 1 to 3 sizes. Padding may have a number before and after each size.",
            VALUE("images"), VALUE("filters"), SETTINGS);
CONVOLUTION(convolve_image_gradient, false,
            "Gives the cotangent of convolve's images, which is a transposed convolution.", LIKE,
            VALUE("filters"), VALUE("cotangent"), SETTINGS);
CONVOLUTION(convolve_filter_gradient, true, "Gives the cotangent of convolve's filters.",
            VALUE("images"), LIKE, VALUE("cotangent"), SETTINGS);
CONVOLUTION(conv2d, false,
            "Slides filters [height, width, channels, outputs] over images [batch, height, width, "
            "channels], by default with stride 1 and no padding.",
            VALUE("images"), VALUE("filters"), FLAT_SETTINGS);
CONVOLUTION(conv2d_image_gradient, true, "Gives the cotangent of conv2d's images.", LIKE,
            VALUE("filters"), VALUE("cotangent"), FLAT_SETTINGS);
CONVOLUTION(conv2d_filter_gradient, true, "Gives the cotangent of conv2d's filters.",
            VALUE("images"), LIKE, VALUE("cotangent"), FLAT_SETTINGS);

/* ---- Pooling ---- */

static bool read_pooling(const TensorCall *call, Geometry *geometry, Error *error) {
  size_t window = op_parameter_count(call->op) - 3;
  *geometry = plain_geometry(2);
  geometry->window[0] = geometry->window[1] = 2;
  if (!read_spread(call, window, 1, geometry->window, 2, 1, error)) return false;
  memcpy(geometry->strides, geometry->window, sizeof geometry->strides);
  if (!slide(call, window + 1, geometry, error)) return false;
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
