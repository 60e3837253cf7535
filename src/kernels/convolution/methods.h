/* The ways to work out a convolution and its gradients. Private to the kernels. */
#ifndef HANSA_KERNELS_CONVOLUTION_METHODS_H
#define HANSA_KERNELS_CONVOLUTION_METHODS_H

#include "base/memory.h"
#include "kernels/window.h"

/* No tensor of the call is empty. A cost is in cycles, roughly, and is 0 where the method does not
 * apply. Neither it nor the scratch size depends on the instruction set. */
typedef struct {
  size_t (*cost)(const Window *window, ConvolutionResult result);
  size_t (*scratch_bytes)(const Window *window, ConvolutionResult result);
  void (*run)(const Convolution *call, void *scratch);
} ConvolutionMethod;

extern const ConvolutionMethod method_direct, method_by_taps, method_winograd;

static inline size_t filter_elements(const Window *window) {
  return window_volume(window->window) * (window->channels / window->groups) * window->out_channels;
}

/* Gives the offset of room for that many elements, at the end of a growing scratch space. */
static inline size_t reserve(size_t *byte_count, size_t count, size_t size) {
  size_t offset = *byte_count;
  *byte_count += memory_round_up(count * size);
  return offset;
}

/* ---- For the variants ---- */

/* How a direct convolution takes its images and divides its scratch space. */
typedef struct {
  size_t at_once;             /* images */
  size_t padded[WINDOW_AXES]; /* the image with every pixel that a window reads */
  size_t taps;                /* elements under one window, in one group of channels */
  size_t run;                 /* how many of them at a time are neighbours in the image */
  size_t pixels;              /* of one output image */
  bool pads;
  size_t tap_table, window_table, pixel_table, filters, images, byte_count; /* offsets in bytes */
} ConvolutionLayout;

ConvolutionLayout convolution_layout(const Window *window);

/* It bounds the channels on either side, and the tiles in a group. */
enum { WINOGRAD_MOST = 512 };

/* A matrix for each place in a tile's square of inputs. The offset is in bytes, and the strides are
 * in elements. */
typedef struct {
  size_t offset, stride, row_stride;
} Planes;

/* For an image gradient, `window` is the convolution that gives it from the cotangent. The filters
 * lie at the start of the scratch space, and the other offsets count from the end of them. */
typedef struct {
  Window window;
  size_t side, plane_count; /* of a tile of outputs */
  size_t tiles, group;      /* in all, and taken at once */
  Planes filters, inputs, outputs;
  size_t filter_bytes, group_bytes;
} WinogradLayout;

#endif
