/* Convolution with a 3x3 window and a stride of 1, by Winograd's F(2x2, 3x3). A tile of 2x2 outputs
 * comes from 4x4 inputs d and the filters g as
 *   A' ((G g G') . (B' d B)) A,
 * which takes 16 multiplications where the plain sum takes 36. Over all tiles and channels, each
 * of the 16 is one matrix product of "planes". The gradients run the same steps backwards.
 *
 * Larger tiles would save more, but an output would then depend, by rounding, on inputs outside its
 * window. Here a window of zeros still gives exactly 0, and equal neighbours still tie. */
#include "kernels/movement.h"
#include "kernels/vector/tile.h"

/* Takes `size` values to 4. */
typedef struct {
  int size;
  Real entries[4][4];
} Basis;

static const Basis input_basis = {4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}};
static const Basis filter_basis = {3,
                                   {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
static const Basis output_basis = {2, {{1, 0}, {1, 1}, {1, -1}, {0, -1}}};

/* Back from the planes is by the basis's transpose. */
typedef enum { TO_PLANES, FROM_PLANES, ADD_FROM_PLANES } Direction;

/* A square of pixels, and its place in the first plane. Each is a run of `count` channels. */
typedef struct {
  Real *pixels[4][4], *planes;
  size_t plane_stride, count;
} Square;

/* Row i of the matrix times a column. The entries are constants, so only additions are left. */
INLINE Vector combine(const Basis *basis, Direction direction, int i, const Vector *column) {
  Vector sum = splat(-0.0F);
  int count = direction == TO_PLANES ? basis->size : 4;
  UNROLLED for (int j = 0; j < count; j++) {
    Real entry = direction == TO_PLANES ? basis->entries[i][j] : basis->entries[j][i];
    if (entry != 0) sum += entry * column[j];
  }
  return sum;
}

INLINE Vector read_pixel(const Real *source, size_t count) {
  return count == LANES ? load(source) : load_part(source, first_lanes(count));
}

INLINE void write_pixel(Real *target, size_t count, bool adds, Vector value) {
  if (adds) value += read_pixel(target, count);
  if (count == LANES)
    store(target, value);
  else
    store_part(target, first_lanes(count), value);
}

INLINE void transform_lanes(const Basis *basis, Direction direction, const Square *square,
                            size_t at, size_t count) {
  bool forward = direction == TO_PLANES;
  int from = forward ? basis->size : 4, to = forward ? 4 : basis->size;
  Real *plane = square->planes + at;
  size_t stride = square->plane_stride;
  OPAQUE(square);
  Vector half[4][4];
  UNROLLED for (int y = 0; y < from; y++) {
    Vector row[4];
    UNROLLED for (int x = 0; x < from; x++) {
      OPAQUE(plane);
      row[x] = read_pixel(forward ? square->pixels[y][x] + at : plane, count);
      if (!forward) plane += stride;
    }
    UNROLLED for (int x = 0; x < to; x++) half[x][y] = combine(basis, direction, x, row);
  }
  UNROLLED for (int y = 0; y < to; y++) {
    UNROLLED for (int x = 0; x < to; x++) {
      OPAQUE(plane);
      write_pixel(forward ? plane : square->pixels[y][x] + at, count, direction == ADD_FROM_PLANES,
                  combine(basis, direction, y, half[x]));
      if (forward) plane += stride;
    }
  }
}

INLINE void transform(const Basis *basis, Direction direction, const Square *square) {
  size_t at = 0, count = square->count;
  for (; at + LANES <= count; at += LANES) transform_lanes(basis, direction, square, at, LANES);
  if (at < count) transform_lanes(basis, direction, square, at, count % LANES);
}

INLINE void transform_filters(Direction direction, const Window *window, Planes planes,
                              const void *filters, char *scratch) {
  Square square = {.planes = (Real *)(scratch + planes.offset),
                   .plane_stride = planes.stride,
                   .count = window->channels * window->out_channels};
  for (size_t tap = 0; tap < 9; tap++)
    square.pixels[tap / 3][tap % 3] = (Real *)filters + tap * square.count;
  transform(&filter_basis, direction, &square);
}

typedef struct {
  const Window *window;
  WinogradLayout layout;
  char *scratch;
  size_t first, count; /* the group of tiles in hand */
} Winograd;

static Winograd start(const Window *window, char *scratch) {
  Winograd job = {.window = window, .layout = winograd_layout(window), .scratch = scratch};
  memset(scratch + job.layout.outside, 0,
         larger(window->channels, window->out_channels) * sizeof(Real));
  return job;
}

static bool next_group(Winograd *job) {
  job->first += job->count;
  job->count = smaller(job->layout.group, job->layout.tiles - job->first);
  return job->count > 0;
}

/* Every pixel outside the image is one spare pixel: zeros to read, or another that nobody reads. */
INLINE void transform_tiles(const Basis *basis, Direction direction, const Winograd *job,
                            const void *tensor) {
  const Window *window = job->window;
  bool inputs = basis == &input_basis;
  const size_t *size = inputs ? window->image : window->out;
  Planes planes = inputs ? job->layout.inputs : job->layout.outputs;
  Square square = {.planes = (Real *)(job->scratch + planes.offset),
                   .plane_stride = planes.stride,
                   .count = inputs ? window->channels : window->out_channels};
  Real *outside =
      (Real *)(job->scratch + (direction == TO_PLANES ? job->layout.outside : job->layout.discard));
  size_t down = divide_up(window->out[HEIGHT], 2), across = divide_up(window->out[WIDTH], 2);
  size_t image = job->first / across / down, row = job->first / across % down;
  for (size_t left = job->count, column = job->first % across; left > 0; left--) {
    size_t top = 2 * row - inputs * window->padding[HEIGHT];
    size_t edge = 2 * column - inputs * window->padding[WIDTH];
    UNROLLED for (int y = 0; y < basis->size; y++) {
      UNROLLED for (int x = 0; x < basis->size; x++) {
        size_t at = ((image * size[HEIGHT] + top + y) * size[WIDTH] + edge + x) * square.count;
        bool inside = top + y < size[HEIGHT] && edge + x < size[WIDTH];
        square.pixels[y][x] = inside ? (Real *)tensor + at : outside;
      }
    }
    transform(basis, direction, &square);
    square.planes += planes.row_stride;
    if (++column < across) continue;
    column = 0;
    if (++row < down) continue;
    row = 0;
    image++;
  }
}

static void inputs_to_planes(const Winograd *job, const void *images) {
  transform_tiles(&input_basis, TO_PLANES, job, images);
}

static void outputs_to_planes(const Winograd *job, const void *cotangent) {
  transform_tiles(&output_basis, TO_PLANES, job, cotangent);
}

/* out = left * right in each plane, or out += left' * right. The block gives the sizes. */
static void multiply_planes(const Winograd *job, Block block, Planes out, Planes left, Planes right,
                            bool transpose_left) {
  size_t rows[WINOGRAD_CHANNELS], depths[WINOGRAD_CHANNELS], outs[WINOGRAD_CHANNELS];
  fill_offsets(rows, block.rows, transpose_left ? 1 : left.row_stride);
  fill_offsets(depths, block.depth, transpose_left ? left.row_stride : 1);
  fill_offsets(outs, block.rows, out.row_stride);
  block.row_offsets = rows;
  block.depth_offsets = depths;
  block.out_offsets = outs;
  block.right_stride = right.row_stride;
  block.panel_stride = PANEL;
  block.scale = 1;
  for (size_t plane = 0; plane < WINOGRAD_PLANES; plane++) {
    block.left = (Real *)(job->scratch + left.offset) + plane * left.stride;
    block.right = (Real *)(job->scratch + right.offset) + plane * right.stride;
    block.out = (Real *)(job->scratch + out.offset) + plane * out.stride;
    block.addend = transpose_left && job->first > 0 ? block.out : NULL;
    multiply_block(&block);
  }
}

void VARIANT(winograd)(const Window *window, void *out, const void *images, const void *filters,
                       void *scratch) {
  Winograd job = start(window, scratch);
  const WinogradLayout *layout = &job.layout;
  transform_filters(TO_PLANES, window, layout->filters, filters, scratch);
  while (next_group(&job)) {
    inputs_to_planes(&job, images);
    Block sizes = {.rows = job.count, .columns = window->out_channels, .depth = window->channels};
    multiply_planes(&job, sizes, layout->outputs, layout->inputs, layout->filters, false);
    transform_tiles(&output_basis, FROM_PLANES, &job, out);
  }
}

void VARIANT(winograd_image_gradient)(const Window *window, void *out, const void *cotangent,
                                      const void *filters, void *scratch) {
  Winograd job = start(window, scratch);
  const WinogradLayout *layout = &job.layout;
  char *turned = job.scratch + layout->turned;
  Shape shape = {window->dtype, 3, {9, (int64_t)window->channels, (int64_t)window->out_channels}};
  transpose_run(&shape, (int[]){0, 2, 1}, turned, filters);
  job.layout.filters.row_stride = window->channels;
  transform_filters(TO_PLANES, window, layout->filters, turned, scratch);
  size_t image_bytes =
      window->image[HEIGHT] * window->image[WIDTH] * window->channels * sizeof(Real);
  for (size_t cleared = 0; next_group(&job);) {
    outputs_to_planes(&job, cotangent);
    Block sizes = {.rows = job.count, .columns = window->channels, .depth = window->out_channels};
    multiply_planes(&job, sizes, layout->inputs, layout->outputs, layout->filters, false);
    for (; cleared * (layout->tiles / window->batch) < job.first + job.count; cleared++)
      memset((char *)out + cleared * image_bytes, 0, image_bytes);
    transform_tiles(&input_basis, ADD_FROM_PLANES, &job, out);
  }
}

void VARIANT(winograd_filter_gradient)(const Window *window, void *out, const void *images,
                                       const void *cotangent, void *scratch) {
  Winograd job = start(window, scratch);
  const WinogradLayout *layout = &job.layout;
  while (next_group(&job)) {
    inputs_to_planes(&job, images);
    outputs_to_planes(&job, cotangent);
    Block sizes = {.rows = window->channels, .columns = window->out_channels, .depth = job.count};
    multiply_planes(&job, sizes, layout->filters, layout->inputs, layout->outputs, true);
  }
  transform_filters(FROM_PLANES, window, layout->filters, out, scratch);
}
