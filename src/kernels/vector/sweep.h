/* Takes a convolution through its batch, a few images at a time, and pads them. The element under
 * tap t of window w then lies at windows[w] + taps[t]. Sizes and offsets are in elements. */
#ifndef HANSA_KERNELS_VECTOR_SWEEP_H
#define HANSA_KERNELS_VECTOR_SWEEP_H

#include "kernels/vector/vector.h"

typedef struct {
  const Window *window;
  ConvolutionLayout layout;
  size_t inputs, outputs;                 /* the channels of one group */
  size_t steps[WINDOW_AXES], padded_size; /* of a padded image */
  size_t *taps, *windows;
  size_t *pixels; /* where each window's result lies, from `out_start` */
  Real *filters, *padded;
  size_t first, count;    /* the images in hand */
  size_t rows, out_start; /* their windows, and where their results begin */
} Sweep;

#define sweep_start VARIANT(sweep_start)
#define sweep_offset VARIANT(sweep_offset)
#define sweep_list_taps VARIANT(sweep_list_taps)
#define sweep_next VARIANT(sweep_next)
#define sweep_read VARIANT(sweep_read)
#define sweep_clear VARIANT(sweep_clear)
#define sweep_write VARIANT(sweep_write)

/* Lists the windows and their pixels, along rows or down columns. */
Sweep sweep_start(const Window *window, bool down_columns, void *scratch);
/* How far a place of the window, counted in row-major order, lies from the window's corner. */
size_t sweep_offset(const Sweep *sweep, size_t place);
/* Lists the taps of the first group of channels. */
void sweep_list_taps(const Sweep *sweep);

/* Takes the next images in hand. False after the last. */
bool sweep_next(Sweep *sweep);
/* Gives those of the images that are in hand, with their padding. */
const Real *sweep_read(const Sweep *sweep, const Real *images);
/* Gives padded zeros to add into, which sweep_write then makes the images in hand. */
Real *sweep_clear(const Sweep *sweep, Real *images);
void sweep_write(const Sweep *sweep, Real *images);

#endif
