/* One panel of a streamed product's right operand, and how it becomes floats. */
#ifndef HANSA_KERNELS_VECTOR_PANEL_H
#define HANSA_KERNELS_VECTOR_PANEL_H

#include "kernels/vector/tile.h"

enum { STREAM_PANEL = 2 * LANES };

typedef struct {
  DType dtype; /* float32, bfloat16 or float16 */
  bool transposed;
  const char *source;
  size_t depth, columns;
  size_t stride; /* bytes to the next step of depth or, if it is transposed, to the next column */
} Panel;

#define pack_panel VARIANT(pack_panel)

/* Writes `depth` rows of STREAM_PANEL floats, with zeros wherever the panel is smaller. */
void pack_panel(const Panel *panel, Real *packed, size_t depth);

#endif
