/* Runs a chain. Its rows fall into segments, which threads may share, and those into tiles. */
#include <string.h>

#include "base/lookahead.h"
#include "base/threads/sharing.h"
#include "runtime/plan/plan.h"

typedef struct {
  const View *views;
  Step *const *steps;
} Running;

/* Some of the chain's rows, and the running thread's tiles. */
typedef struct {
  const View *views;
  char *tiles;
  size_t segment, first, count;
  bool starts_segment;
} Tile;

static inline char *address_of(const Tile *tile, const Operand *operand) {
  if (operand->is_tile) return tile->tiles + operand->tile_offset;
  char *data = tile->views[operand->slot].data;
  return operand->stride > 0 ? data + tile->first * operand->stride : data;
}

static char *start_total(const Tile *tile, const Operand *result) {
  char *total = (char *)tile->views[result->slot].data + tile->segment * result->stride;
  return tile->starts_segment ? memset(total, 0, result->stride) : total;
}

/* A step has room for three operands, however many it uses. */
static inline void run_step(const Tile *tile, const Step *step, char *scratch) {
  const Operand *given = step->operands;
  RowSpan span = {tile->first * step->rows_in_one, tile->count * step->rows_in_one};
  const void *operands[] = {address_of(tile, &given[0]), address_of(tile, &given[1]),
                            address_of(tile, &given[2])};
  char *out = step->rows.adds ? start_total(tile, step->results) : address_of(tile, step->results);
  if (step->kind == STEP_ELEMENTS) {
    step->loop(span.count, out, operands, step->repeated);
  } else if (step->kind == STEP_PRODUCT) {
    Factors factors = {out,
                       operands[PRODUCT_LEFT],
                       operands[PRODUCT_RIGHT],
                       operands[PRODUCT_ADDEND],
                       step_scales(tile->views, step),
                       address_of(tile, &given[PRODUCT_SUBTRAHEND])};
    product_run_rows(&step->product, &step->rows, factors, span, scratch);
  } else {
    step->kernel->run_rows(step->kernel, out, operands, span);
  }
}

/* While a tile's steps work in the cache, the memory would otherwise be idle. */
static void run_tile(const Tile *tile, Step *const *steps) {
  enum { MOST_LINES = 64 };
  const Chain *chain = steps[0]->chain;
  Lookahead *ahead = lookahead();
  size_t line_count = 0;
  if (chain->stream_count > 0) lookahead_clear(ahead);
  for (size_t i = 0; i < chain->stream_count; i++) {
    const Operand *stream = chain->streams[i];
    lookahead_add(ahead, address_of(tile, stream) + tile->count * stream->stride,
                  chain->tile * stream->stride);
    line_count += chain->tile * stream->stride / CACHE_LINE;
  }
  line_count = line_count / chain->busy_count + 1;
  for (size_t i = 0; i < chain->step_count; i++) {
    const Step *step = steps[i];
    if (step->rows.repeats && step->results->is_tile && !tile->starts_segment) continue;
    lookahead_fetch_across(ahead, line_count < MOST_LINES ? line_count : MOST_LINES);
    run_step(tile, step, tile->tiles + chain->tile_bytes);
  }
}

static void run_segments(const void *state, size_t first, size_t end, void *scratch) {
  const Running *running = state;
  const Chain *chain = running->steps[0]->chain;
  Tile tile = {running->views, .tiles = scratch};
  for (tile.segment = first; tile.segment < end; tile.segment++) {
    size_t place = tile.segment % chain->segment_count * chain->segment;
    size_t left = chain->period - place < chain->segment ? chain->period - place : chain->segment;
    tile.first = tile.segment / chain->segment_count * chain->period + place;
    for (tile.starts_segment = true; left > 0; tile.starts_segment = false) {
      tile.count = left < chain->tile ? left : chain->tile;
      run_tile(&tile, running->steps);
      tile.first += tile.count;
      left -= tile.count;
    }
  }
}

void plan_run_chain(const Plan *plan, Step *const *steps, char *scratch) {
  const Chain *chain = steps[0]->chain;
  share_work((Work){run_segments, &(Running){plan->views, steps},
                    chain->rows / chain->period * chain->segment_count, chain->cost,
                    chain->scratch_bytes},
             scratch);
}
