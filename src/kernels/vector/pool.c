/* Pooling, with the lanes along the channels. */
#include "kernels/vector/vector.h"

/* The real pixels under one window, for one vector of channels. Offsets are in elements. */
typedef struct {
  size_t start, height, width, row_step, pixel_step;
  size_t pooled; /* where the window's result lies */
  Part part;
} Patch;

typedef struct {
  Real *out;
  const Real *images, *values;
} Buffers;

typedef void PatchKernel(Patch patch, Buffers buffers);

/* Gives how many real pixels window `index` covers along an axis, and the first of them. */
INLINE size_t clip(const Window *window, int axis, size_t index, size_t *first) {
  size_t begin = index * window->stride[axis], padding = window->padding[axis];
  *first = larger(begin, padding) - padding;
  return smaller(begin + window->window[axis] - padding, window->image[axis]) - *first;
}

/* With `clears`, `out` is an image that is zeroed just ahead of the windows, while it is cached. */
INLINE void each_patch(Window window, PatchKernel *kernel, bool clears, Buffers buffers) {
  size_t channels = window.channels, row_step = window.image[WIDTH] * channels, cleared = 0,
         pooled = 0;
  Patch patch = {.row_step = row_step, .pixel_step = channels};
  for (size_t image = 0; image < window.batch; image++)
    for (size_t y = 0, top; y < window.out[HEIGHT]; y++) {
      patch.height = clip(&window, HEIGHT, y, &top);
      size_t row = (image * window.image[HEIGHT] + top) * row_step,
             end = row + patch.height * row_step;
      if (clears) memset(buffers.out + cleared, 0, (end - cleared) * sizeof(Real));
      cleared = end;
      for (size_t x = 0, left; x < window.out[WIDTH]; x++, pooled += channels) {
        patch.width = clip(&window, WIDTH, x, &left);
        for (size_t channel = 0; channel < channels; channel += LANES) {
          patch.start = row + left * channels + channel;
          patch.pooled = pooled + channel;
          patch.part = first_lanes(smaller(LANES, channels - channel));
          if (patch.height == 2 && patch.width == 2)
            kernel((Patch){patch.start, 2, 2, row_step, channels, patch.pooled, patch.part},
                   buffers); /* the usual size, as constants that unroll the kernel's loops */
          else
            kernel(patch, buffers);
        }
      }
    }
  size_t size = window.batch * window.image[HEIGHT] * row_step;
  if (clears) memset(buffers.out + cleared, 0, (size - cleared) * sizeof(Real));
}

/* Visits the patch in row-major order, with `at` as each pixel's offset. */
#define EACH_PIXEL(patch)                                                                          \
  _Pragma("GCC unroll 2") for (size_t y = 0; y < (patch).height; y++)                              \
      _Pragma("GCC unroll 2") for (size_t x = 0, at = (patch).start + y * (patch).row_step;        \
                                   x < (patch).width; x++, at += (patch).pixel_step)

INLINE Vector combine_patch(Patch patch, const Real *images, Vector (*combine)(Vector, Vector),
                            Real identity) {
  Vector total = splat(identity);
  EACH_PIXEL(patch) total = combine(total, load_part(images + at, patch.part));
  return total;
}

/* The lanes still `open` in which this pixel is the maximum. It closes them. */
INLINE Bits claim(Vector pixel, Vector peak, Bits *open) {
  Bits claimed = ((pixel == peak) | is_nan(pixel)) & *open;
  *open ^= claimed;
  return claimed;
}

static inline void take_maximum(Patch patch, Buffers buffers) {
  store_part(buffers.out + patch.pooled, patch.part,
             combine_patch(patch, buffers.images, maximum, -INFINITY));
}

INLINE void deposit(Real *target, Part part, bool adds, Vector value) {
  store_part(target, part, adds ? load_part(target, part) + value : value);
}

INLINE void scatter(Patch patch, Buffers buffers, bool adds) {
  Vector peak = combine_patch(patch, buffers.images, maximum, -INFINITY);
  Bits value = (Bits)load_part(buffers.values + patch.pooled, patch.part), open = ~(Bits){0};
  EACH_PIXEL(patch) {
    Bits claimed = claim(load_part(buffers.images + at, patch.part), peak, &open);
    deposit(buffers.out + at, patch.part, adds, (Vector)(claimed & value));
  }
}

static inline void add_at_maximum(Patch patch, Buffers buffers) { scatter(patch, buffers, true); }
static inline void put_at_maximum(Patch patch, Buffers buffers) { scatter(patch, buffers, false); }

static inline void gather_from_maximum(Patch patch, Buffers buffers) {
  Vector peak = combine_patch(patch, buffers.images, maximum, -INFINITY);
  Bits value = {0}, open = ~value;
  EACH_PIXEL(patch) {
    Bits claimed = claim(load_part(buffers.images + at, patch.part), peak, &open);
    value |= claimed & (Bits)load_part(buffers.values + at, patch.part);
  }
  store_part(buffers.out + patch.pooled, patch.part, (Vector)value);
}

static inline void take_average(Patch patch, Buffers buffers) {
  Vector total = combine_patch(patch, buffers.images, add, 0);
  store_part(buffers.out + patch.pooled, patch.part, total / (Real)(patch.height * patch.width));
}

INLINE void spread(Patch patch, Buffers buffers, bool adds) {
  Vector share =
      load_part(buffers.values + patch.pooled, patch.part) / (Real)(patch.height * patch.width);
  EACH_PIXEL(patch) deposit(buffers.out + at, patch.part, adds, share);
}

static inline void add_shares(Patch patch, Buffers buffers) { spread(patch, buffers, true); }
static inline void put_shares(Patch patch, Buffers buffers) { spread(patch, buffers, false); }

/* If each pixel lies under exactly one window, a gradient is written once and never read. */
static bool covers_once(const Window *window) {
  for (int axis = HEIGHT; axis <= WIDTH; axis++)
    if (window->stride[axis] != window->window[axis] ||
        window->out[axis] * window->stride[axis] < window->padding[axis] + window->image[axis])
      return false;
  return true;
}

void VARIANT(max_pool)(const Window *window, void *out, const void *images, const void *values) {
  each_patch(*window, take_maximum, false, (Buffers){out, images, values});
}

void VARIANT(max_pool_scatter)(const Window *window, void *out, const void *images,
                               const void *values) {
  if (covers_once(window))
    each_patch(*window, put_at_maximum, false, (Buffers){out, images, values});
  else
    each_patch(*window, add_at_maximum, true, (Buffers){out, images, values});
}

void VARIANT(max_pool_gather)(const Window *window, void *out, const void *images,
                              const void *values) {
  each_patch(*window, gather_from_maximum, false, (Buffers){out, images, values});
}

void VARIANT(average_pool)(const Window *window, void *out, const void *images,
                           const void *values) {
  each_patch(*window, take_average, false, (Buffers){out, images, values});
}

void VARIANT(average_pool_gradient)(const Window *window, void *out, const void *images,
                                    const void *values) {
  if (covers_once(window))
    each_patch(*window, put_shares, false, (Buffers){out, images, values});
  else
    each_patch(*window, add_shares, true, (Buffers){out, images, values});
}
