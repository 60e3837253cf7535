/* Convolution with a 3x3 window and a stride of 1, by Winograd's method. A tile of 2x2 outputs
 * comes from 4x4 inputs d and the filters g as A' ((G g G') . (B' d B)) A, which takes 16
 * multiplications where the plain sum takes 36. A tile of 4x4 takes 36, for 144. Over all tiles and
 * channels, each of those is one matrix product of "planes". The images' gradient is another such
 * convolution, and the filters' runs the same steps backwards. */
#include "base/threads/sharing.h"
#include "kernels/vector/planes.h"
#include "kernels/vector/tile.h"

/* Cycles for one vector of one plane in a transform, and the filters' rows that it takes at once.
 */
enum { TRANSFORM_COST = 7, FILTER_ROWS = 8 };

typedef struct {
  const Convolution *call;
  const WinogradLayout *layout;
  Real *inputs, *outputs; /* the tensors, as the layout's window sees them */
  Real *filter_planes;
  char *group;         /* the scratch space of the tiles in hand */
  size_t first, count; /* those tiles */
} Winograd;

static Real *plane_at(const Winograd *job, Planes planes, size_t plane) {
  return (Real *)(job->group + planes.offset) + plane * planes.stride;
}

/* ---- Filters ---- */

static Square filter_square(const Winograd *job, Real *first, size_t tap_stride) {
  Square square = {.plane_stride = job->layout->filters.stride};
  for (size_t tap = 0; tap < 9; tap++) square.pixels[tap / 3][tap % 3] = first + tap * tap_stride;
  return square;
}

/* In a plane, the columns from that one on are a panel, with rows as long as they need. */
static size_t panel_width(const Window *window, size_t column) {
  return round_up(smaller(PANEL, window->out_channels - column), LANES);
}

static void filters_to_planes(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Winograd *job = state;
  const Window *window = &job->layout->window;
  size_t inputs = window->channels, outputs = window->out_channels;
  bool turned = job->call->result == CONVOLUTION_IMAGES;
  const Real *filters = job->call->tensors[CONVOLUTION_FILTERS];
  _Alignas(VECTOR_BYTES) Real packed[9][FILTER_ROWS * PANEL];
  Square square = filter_square(job, packed[0], FILTER_ROWS * PANEL);
  for (size_t row = first * FILTER_ROWS; row < smaller(end * FILTER_ROWS, inputs);
       row += FILTER_ROWS)
    for (size_t column = 0; column < outputs; column += PANEL) {
      Block block = {.columns = smaller(PANEL, outputs - column),
                     .depth = smaller(FILTER_ROWS, inputs - row)};
      size_t corner = turned ? column * inputs + row : row * outputs + column;
      for (size_t tap = 0; tap < 9; tap++)
        pack_right(&block, packed[turned ? 8 - tap : tap],
                   filters + tap * inputs * outputs + corner, turned ? inputs : outputs, turned);
      square.planes = job->filter_planes + column * inputs + row * block.right_stride;
      square.count = block.depth * block.right_stride;
      square_kernel(FILTERS_TO_PLANES, job->layout->side)(&square);
    }
}

static void filters_from_planes(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Winograd *job = state;
  size_t inputs = job->layout->window.channels, outputs = job->layout->window.out_channels;
  for (size_t row = first; row < end; row++) {
    Square square = filter_square(
        job, (Real *)job->call->tensors[CONVOLUTION_FILTERS] + row * outputs, inputs * outputs);
    square.planes = job->filter_planes + row * job->layout->filters.row_stride;
    square.count = outputs;
    square.adds = job->call->adds;
    square.scale = (Real)job->call->scale;
    square_kernel(FILTERS_FROM_PLANES, job->layout->side)(&square);
  }
}

/* ---- Tiles ---- */

/* Every pixel outside the image is one spare pixel: zeros to read, or another that nobody reads. */
static void transform_tiles(const Winograd *job, Transform transform, size_t first, size_t end) {
  static const Real zeros[WINOGRAD_MOST];
  Real discarded[WINOGRAD_MOST];
  const Window *window = &job->layout->window;
  bool inputs = transform == INPUTS_TO_PLANES;
  size_t side = job->layout->side, span = side + 2 * inputs;
  size_t height = (inputs ? window->image : window->out)[HEIGHT];
  size_t width = (inputs ? window->image : window->out)[WIDTH];
  Planes planes = inputs ? job->layout->inputs : job->layout->outputs;
  Square square = {.planes = plane_at(job, planes, 0) + first * planes.row_stride,
                   .plane_stride = planes.stride,
                   .count = inputs ? window->channels : window->out_channels};
  Real *tensor = inputs ? job->inputs : job->outputs;
  Real *outside = transform == OUTPUTS_FROM_PLANES ? discarded : (Real *)zeros;
  SquareKernel *kernel = square_kernel(transform, side);
  size_t down = divide_up(window->out[HEIGHT], side), across = divide_up(window->out[WIDTH], side);
  size_t tile = job->first + first, image = tile / across / down, row = tile / across % down;
  for (size_t column = tile % across; first < end; first++) {
    size_t top = side * row - inputs * window->padding[HEIGHT];
    size_t edge = side * column - inputs * window->padding[WIDTH];
    for (size_t y = 0; y < span; y++) {
      size_t at = ((image * height + top + y) * width + edge) * square.count;
      size_t limit = top + y < height ? width : 0;
      for (size_t x = 0; x < span; x++, at += square.count)
        square.pixels[y][x] = edge + x < limit ? tensor + at : outside;
    }
    kernel(&square);
    square.planes += planes.row_stride;
    if (++column < across) continue;
    column = 0;
    if (++row < down) continue;
    row = 0;
    image++;
  }
}

static void tiles_to_planes(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Winograd *job = state;
  transform_tiles(job, INPUTS_TO_PLANES, first, end);
  if (job->call->result == CONVOLUTION_FILTERS) transform_tiles(job, OUTPUTS_TO_PLANES, first, end);
}

static void tiles_from_planes(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  transform_tiles(state, OUTPUTS_FROM_PLANES, first, end);
}

/* ---- Products ---- */

typedef struct {
  size_t rows[WINOGRAD_MOST], depths[WINOGRAD_MOST], outs[WINOGRAD_MOST];
} Offsets;

static void set_offsets(Block *block, Offsets *offsets, size_t row_stride, size_t depth_stride,
                        size_t out_stride) {
  fill_offsets(offsets->rows, block->rows, row_stride);
  fill_offsets(offsets->depths, block->depth, depth_stride);
  fill_offsets(offsets->outs, block->rows, out_stride);
  block->row_offsets = offsets->rows;
  block->depth_offsets = offsets->depths;
  block->out_offsets = offsets->outs;
  block->panel_stride = PANEL;
  block->scale = 1;
}

/* outputs = inputs * filters, in each plane. */
static void multiply_tiles(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Winograd *job = state;
  const WinogradLayout *layout = job->layout;
  const Window *window = &layout->window;
  Offsets offsets;
  Block block = {.rows = job->count, .depth = window->channels};
  set_offsets(&block, &offsets, layout->inputs.row_stride, 1, layout->outputs.row_stride);
  for (size_t plane = first; plane < end; plane++)
    for (size_t column = 0; column < window->out_channels; column += PANEL) {
      block.columns = smaller(PANEL, window->out_channels - column);
      block.right_stride = panel_width(window, column);
      block.left = plane_at(job, layout->inputs, plane);
      block.right = job->filter_planes + plane * layout->filters.stride + column * block.depth;
      block.out = plane_at(job, layout->outputs, plane) + column;
      multiply_block(&block);
    }
}

/* filters += inputs' * outputs, in each plane. */
static void multiply_across(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Winograd *job = state;
  const WinogradLayout *layout = job->layout;
  const Window *window = &layout->window;
  Offsets offsets;
  Block block = {.rows = window->channels, .depth = job->count};
  set_offsets(&block, &offsets, 1, layout->inputs.row_stride, layout->filters.row_stride);
  block.right_stride = layout->outputs.row_stride;
  for (size_t plane = first; plane < end; plane++)
    for (size_t column = 0; column < window->out_channels; column += PANEL) {
      block.columns = smaller(PANEL, window->out_channels - column);
      block.left = plane_at(job, layout->inputs, plane);
      block.right = plane_at(job, layout->outputs, plane) + column;
      block.out = job->filter_planes + plane * layout->filters.stride + column;
      block.addend = job->first > 0 ? block.out : NULL;
      multiply_block(&block);
    }
}

/* ---- Groups of tiles ---- */

static void share(const Winograd *job, SharedTask *task, size_t part_count, size_t cost) {
  share_work((Work){task, job, part_count, .cost = job->layout->plane_count * cost / 16}, NULL);
}

static void run_groups(const void *state, size_t first, size_t end, void *scratch) {
  Winograd job = *(const Winograd *)state;
  const WinogradLayout *layout = job.layout;
  size_t inputs = layout->window.channels, outputs = layout->window.out_channels;
  bool for_filters = job.call->result == CONVOLUTION_FILTERS;
  job.group = scratch;
  for (size_t group = first; group < end; group++) {
    job.first = group * layout->group;
    job.count = smaller(layout->group, layout->tiles - job.first);
    share(&job, tiles_to_planes, job.count,
          TRANSFORM_COST * job.count * (inputs + for_filters * outputs));
    share(&job, for_filters ? multiply_across : multiply_tiles, layout->plane_count,
          job.count * inputs * outputs);
    if (!for_filters)
      share(&job, tiles_from_planes, job.count, TRANSFORM_COST * job.count * outputs);
  }
}

/* Threads take whole groups if there are enough, and otherwise share each step of a group. */
void VARIANT(winograd)(const Convolution *call, const WinogradLayout *layout, void *scratch) {
  enum { FEWEST_GROUPS = 6 };
  bool back = call->result == CONVOLUTION_IMAGES;
  size_t inputs = layout->window.channels, outputs = layout->window.out_channels;
  Winograd job = {call, layout, call->tensors[back ? CONVOLUTION_OUTPUT : CONVOLUTION_IMAGES],
                  call->tensors[back ? CONVOLUTION_IMAGES : CONVOLUTION_OUTPUT],
                  .filter_planes = scratch};
  Work groups = {run_groups, &job, divide_up(layout->tiles, layout->group),
                 .scratch_bytes = layout->group_bytes};
  size_t filter_cost = TRANSFORM_COST * inputs * outputs;
  if (call->result != CONVOLUTION_FILTERS) {
    share(&job, filters_to_planes, divide_up(inputs, FILTER_ROWS), filter_cost);
    if (groups.part_count >= FEWEST_GROUPS)
      groups.cost = layout->plane_count * layout->tiles * inputs * outputs / 16;
  }
  share_work(groups, (char *)scratch + layout->filter_bytes);
  if (call->result == CONVOLUTION_FILTERS) share(&job, filters_from_planes, inputs, filter_cost);
}
