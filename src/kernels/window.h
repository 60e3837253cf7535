/* Convolution and pooling over images stored [batch, height, width, channels], in FLOAT. */
#ifndef HANSA_KERNELS_WINDOW_H
#define HANSA_KERNELS_WINDOW_H

#include "types/dtype.h"

/* Pairs are height, then width. Output pixel p reads from p * stride - padding onward. Whatever
 * falls outside the image, on any side, is padding. */
typedef struct {
  DType dtype;
  size_t batch, channels, out_channels; /* pooling ignores out_channels */
  size_t image[2], window[2], stride[2], padding[2], out[2];
} Window;

/* Filters are [height, width, channels, out_channels], and padding is zeros. The scratch size
 * serves all three. */
size_t convolution_scratch_bytes(const Window *window);
void convolution_run(const Window *window, void *out, const void *images, const void *filters,
                     void *scratch);
void convolution_image_gradient(const Window *window, void *out, const void *cotangent,
                                const void *filters, void *scratch);
void convolution_filter_gradient(const Window *window, void *out, const void *images,
                                 const void *cotangent, void *scratch);

/* Pooling skips padding, and every window holds at least one real pixel. The first of equal maxima
 * in row-major order is the one chosen, and NaN passes through the maximum. */
void max_pool_run(const Window *window, void *out, const void *images);
/* Adds each cotangent at the place of its window's maximum; the rest of `out` is zeros. */
void max_pool_scatter(const Window *window, void *out, const void *images, const void *cotangent);
/* The adjoint of that: reads `values` at the place of each window's maximum. */
void max_pool_gather(const Window *window, void *out, const void *images, const void *values);
void average_pool_run(const Window *window, void *out, const void *images);
void average_pool_gradient(const Window *window, void *out, const void *cotangent);

#endif
