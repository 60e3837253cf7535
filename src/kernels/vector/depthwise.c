/* Convolution in which each channel has one filter of its own, with the lanes along the channels.
 */
#include "kernels/vector/sweep.h"

/* Windows taken together: enough separate sums to keep the multipliers busy. */
enum { TILE_WINDOWS = 8 };

/* Some windows, for one vector of channels. Each pointer is at the first of those channels, and
 * `results` is at the first of those windows. */
typedef struct {
  Real *images, *filters, *results;
  const size_t *windows, *taps;
  size_t tap_count, channels;
  int count;
  bool edge; /* whether the vector is only `part` */
  Part part;
} Tile;

typedef void TileKernel(Tile tile);

INLINE Vector read_lanes(Tile tile, const Real *source) {
  return tile.edge ? load_part(source, tile.part) : load(source);
}

INLINE void write_lanes(Tile tile, Real *target, Vector value) {
  if (tile.edge)
    store_part(target, tile.part, value);
  else
    store(target, value);
}

INLINE void filter_tile(Tile tile) {
  Vector sums[TILE_WINDOWS] = {{0}};
  for (size_t t = 0; t < tile.tap_count; t++) {
    Vector weight = read_lanes(tile, tile.filters + t * tile.channels);
    const Real *under = tile.images + tile.taps[t];
    UNROLLED for (int w = 0; w < tile.count; w++) {
      sums[w] = multiply_add(read_lanes(tile, under + tile.windows[w]), weight, sums[w]);
    }
  }
  UNROLLED for (int w = 0; w < tile.count; w++) {
    write_lanes(tile, tile.results + w * tile.channels, sums[w]);
  }
}

INLINE void read_results(Tile tile, Vector *results) {
  UNROLLED for (int w = 0; w < tile.count; w++) {
    results[w] = read_lanes(tile, tile.results + w * tile.channels);
  }
}

INLINE void add_to_images(Tile tile) {
  Vector cotangents[TILE_WINDOWS];
  read_results(tile, cotangents);
  for (size_t t = 0; t < tile.tap_count; t++) {
    Vector weight = read_lanes(tile, tile.filters + t * tile.channels);
    Real *under = tile.images + tile.taps[t];
    UNROLLED for (int w = 0; w < tile.count; w++) {
      Real *total = under + tile.windows[w];
      write_lanes(tile, total, multiply_add(cotangents[w], weight, read_lanes(tile, total)));
    }
  }
}

INLINE void add_to_filters(Tile tile) {
  Vector cotangents[TILE_WINDOWS];
  read_results(tile, cotangents);
  for (size_t t = 0; t < tile.tap_count; t++) {
    const Real *under = tile.images + tile.taps[t];
    Vector sum = {0};
    UNROLLED for (int w = 0; w < tile.count; w++) {
      sum = multiply_add(read_lanes(tile, under + tile.windows[w]), cotangents[w], sum);
    }
    Real *total = tile.filters + t * tile.channels;
    write_lanes(tile, total, read_lanes(tile, total) + sum);
  }
}

INLINE void each_vector(Tile tile, int count, TileKernel *kernel) {
  size_t windows[TILE_WINDOWS]; /* a copy, which no store can change, stays in registers */
  UNROLLED for (int w = 0; w < count; w++) windows[w] = tile.windows[w];
  tile.windows = windows;
  tile.count = count;
  size_t left = tile.channels;
  for (tile.edge = false; left >= LANES; left -= LANES) {
    kernel(tile);
    tile.images += LANES, tile.filters += LANES, tile.results += LANES;
  }
  if (left == 0) return;
  tile.edge = true;
  tile.part = first_lanes(left);
  kernel(tile);
}

/* Each kernel writes only one of the three tensors. A tile that adds to the images stays within
 * one, so that its sums have the same order wherever it lies in the batch. */
INLINE void each_tile(const Sweep *sweep, TileKernel *kernel, const Real *padded,
                      const Real *filters, const Real *results) {
  Tile tile = {.images = (Real *)padded,
               .filters = (Real *)filters,
               .taps = sweep->taps,
               .tap_count = sweep->layout.taps,
               .channels = sweep->window->channels};
  for (size_t row = 0; row < sweep->rows;) {
    tile.windows = sweep->windows + row;
    tile.results = (Real *)results + sweep->out_start + row * tile.channels;
    size_t pixels = sweep->layout.pixels;
    if ((kernel == add_to_images ? pixels - row % pixels : sweep->rows - row) >= TILE_WINDOWS) {
      each_vector(tile, TILE_WINDOWS, kernel);
      row += TILE_WINDOWS;
    } else {
      each_vector(tile, 1, kernel);
      row++;
    }
  }
}

void VARIANT(depthwise)(const Window *window, void *out, const void *images, const void *filters,
                        void *scratch) {
  Sweep sweep = sweep_start(window, false, scratch);
  sweep_list_taps(&sweep);
  while (sweep_next(&sweep))
    each_tile(&sweep, filter_tile, sweep_read(&sweep, images), filters, out);
}

void VARIANT(depthwise_image_gradient)(const Window *window, void *out, const void *cotangent,
                                       const void *filters, void *scratch) {
  Sweep sweep = sweep_start(window, false, scratch);
  sweep_list_taps(&sweep);
  while (sweep_next(&sweep)) {
    each_tile(&sweep, add_to_images, sweep_clear(&sweep, out), filters, cotangent);
    sweep_write(&sweep, out);
  }
}

void VARIANT(depthwise_filter_gradient)(const Window *window, void *out, const void *images,
                                        const void *cotangent, void *scratch) {
  Sweep sweep = sweep_start(window, false, scratch);
  sweep_list_taps(&sweep);
  memset(out, 0, sweep.layout.taps * window->channels * sizeof(Real));
  while (sweep_next(&sweep))
    each_tile(&sweep, add_to_filters, sweep_read(&sweep, images), out, cotangent);
}
