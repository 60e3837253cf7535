/* Direct convolution. With the tables of sweep.h, a Block can read the matrix of windows without
 * anyone building it. For each group of channels:
 *   out             = that matrix * filters
 *   filter gradient = its transpose * cotangent
 *   image gradient  = cotangent * transposed filters, added in place at each window. */
#include "kernels/vector/sweep.h"
#include "kernels/vector/tile.h"

/* Takes the depth in pieces whose share of the right operand stays in the cache. */
static void multiply_in_pieces(Block block) {
  size_t limit = larger(PACKED_ELEMENTS / block.columns, 64);
  for (size_t remaining = block.depth;;) {
    block.depth = even_piece(remaining, limit);
    multiply_block(&block);
    if ((remaining -= block.depth) == 0) return;
    block.depth_offsets += block.depth;
    block.right += block.depth * block.right_stride;
    block.addend = block.out;
  }
}

void VARIANT(convolution)(const Window *window, void *out, const void *images, const void *filters,
                          void *scratch) {
  Sweep sweep = sweep_start(window, false, scratch);
  Block block = {.columns = sweep.outputs,
                 .depth = sweep.layout.taps,
                 .row_offsets = sweep.windows,
                 .depth_offsets = sweep.taps,
                 .out_offsets = sweep.pixels,
                 .scale = 1};
  sweep_list_taps(&sweep);
  size_t packed_size = block.depth * round_up(block.columns, PANEL);
  for (size_t group = 0; group < window->groups; group++)
    pack_right(&block, sweep.filters + group * packed_size,
               (const Real *)filters + group * sweep.outputs, window->out_channels, false);
  while (sweep_next(&sweep)) {
    const Real *padded = sweep_read(&sweep, images);
    block.rows = sweep.rows;
    for (size_t group = 0; group < window->groups; group++) {
      block.left = padded + group * sweep.inputs;
      block.right = sweep.filters + group * packed_size;
      block.out = (Real *)out + sweep.out_start + group * sweep.outputs;
      multiply_in_pieces(block);
    }
  }
}

void VARIANT(filter_gradient)(const Window *window, void *out, const void *images,
                              const void *cotangent, void *scratch) {
  Sweep sweep = sweep_start(window, false, scratch);
  sweep_list_taps(&sweep);
  fill_offsets(sweep.pixels, sweep.layout.taps, window->out_channels);
  Block block = {.rows = sweep.layout.taps,
                 .columns = sweep.outputs,
                 .row_offsets = sweep.taps,
                 .depth_offsets = sweep.windows,
                 .out_offsets = sweep.pixels,
                 .right_stride = window->out_channels,
                 .panel_stride = PANEL,
                 .scale = 1};
  while (sweep_next(&sweep)) {
    const Real *padded = sweep_read(&sweep, images);
    block.depth = sweep.rows;
    for (size_t group = 0; group < window->groups; group++) {
      block.left = padded + group * sweep.inputs;
      block.right = (const Real *)cotangent + sweep.out_start + group * sweep.outputs;
      block.out = (Real *)out + group * sweep.outputs;
      block.addend = sweep.first > 0 ? block.out : NULL;
      multiply_in_pieces(block);
    }
  }
}

/* Where rows overlap, one panel at a time keeps the additions to a pixel in the order of the rows.
 */
static void multiply_by_panels(Block block) {
  for (size_t left = block.columns; left > 0; left -= block.columns) {
    block.columns = smaller(left, PANEL);
    multiply_in_pieces(block);
    block.right += block.panel_stride;
    block.addend = block.out += block.columns;
  }
}

/* Each run of taps that are neighbours in the image is one product. Windows go down columns, so
 * that a tile's rows do not wait on each other's stores. */
void VARIANT(image_gradient)(const Window *window, void *out, const void *cotangent,
                             const void *filters, void *scratch) {
  Sweep sweep = sweep_start(window, true, scratch);
  fill_offsets(sweep.taps, sweep.outputs, 1);
  Block block = {.columns = sweep.layout.run,
                 .depth = sweep.outputs,
                 .row_offsets = sweep.pixels,
                 .depth_offsets = sweep.taps,
                 .out_offsets = sweep.windows,
                 .rows_overlap = true,
                 .scale = 1};
  size_t packed_size = block.depth * round_up(block.columns, PANEL);
  Real *packed = sweep.filters;
  for (size_t group = 0; group < window->groups; group++)
    for (size_t tap = 0; tap < sweep.layout.taps; tap += block.columns, packed += packed_size)
      pack_right(&block, packed,
                 (const Real *)filters + tap * window->out_channels + group * sweep.outputs,
                 window->out_channels, true);
  while (sweep_next(&sweep)) {
    Real *totals = sweep_clear(&sweep, out);
    block.rows = sweep.rows;
    block.right = sweep.filters;
    for (size_t group = 0; group < window->groups; group++)
      for (size_t tap = 0; tap < sweep.layout.taps;
           tap += block.columns, block.right += packed_size) {
        block.left = (const Real *)cotangent + sweep.out_start + group * sweep.outputs;
        block.addend = block.out =
            totals + group * sweep.inputs + sweep_offset(&sweep, tap / sweep.inputs);
        multiply_by_panels(block);
      }
    sweep_write(&sweep, out);
  }
}
