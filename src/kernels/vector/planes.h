/* Winograd's transforms, between a square of pixels and one place in each of the planes. */
#ifndef HANSA_KERNELS_VECTOR_PLANES_H
#define HANSA_KERNELS_VECTOR_PLANES_H

#include "kernels/vector/vector.h"

enum { MOST_POINTS = 6 };

typedef enum {
  INPUTS_TO_PLANES,
  OUTPUTS_TO_PLANES,
  OUTPUTS_FROM_PLANES,
  FILTERS_TO_PLANES,
  FILTERS_FROM_PLANES, /* it adds a multiple onto the pixels, if `adds` */
  TRANSFORM_COUNT
} Transform;

/* Each pixel, and each place in a plane, is a run of `count` channels. */
typedef struct {
  Real *pixels[MOST_POINTS][MOST_POINTS], *planes;
  size_t plane_stride, count;
  bool adds;
  Real scale;
} Square;

typedef void SquareKernel(const Square *square);

#define square_kernel VARIANT(square_kernel)

/* For tiles of outputs whose side is 2 or 4. */
SquareKernel *square_kernel(Transform transform, size_t side);

#endif
