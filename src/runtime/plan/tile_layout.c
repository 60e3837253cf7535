/* Places a chain's tiles in the scratch space, of which each thread has its own, and finds the
 * large tensors that it should fetch ahead. */
#include "runtime/plan/layout.h"

static void set_place(const Plan *plan, Operand *operand, size_t rows) {
  const Slot *slot = &plan->slots.items[operand->slot];
  operand->is_tile = slot->tiled;
  operand->tile_offset = slot->offset;
  operand->stride = rows > 0 ? operand_elements(operand) * dtype_size(operand->dtype) / rows : 0;
}

static Extent tile_extent(const Slot *slot) {
  return (Extent){slot->offset, memory_round_up(slot->byte_count)};
}

/* A tile that repeats is made only now and then, so it shares its memory with no other. */
static bool free_tiles(Layout *layout, Blocks *tiles, const Step *step, bool in_place) {
  for (size_t i = 0; i < step->operand_count; i++) {
    size_t index = step->operands[i].slot;
    const Slot *slot = &layout->plan->slots.items[index];
    Life *life = &layout->lives[index];
    if (!slot->tiled || !life->holds_block || life->last_read > during(step->index) ||
        in_place != step_may_overwrite(step, index))
      continue;
    life->holds_block = false;
    Slot *result = &layout->plan->slots.items[step->results->slot];
    Life *heir = &layout->lives[step->results->slot];
    if (in_place && result->tiled && !heir->holds_block) {
      result->offset = slot->offset;
      heir->holds_block = true;
    } else if (!list_push(&layout->dying, index, layout->error)) {
      return false;
    }
  }
  for (; !in_place && layout->dying.count > 0; layout->dying.count--) {
    const Slot *slot = &layout->plan->slots.items[layout->dying.items[layout->dying.count - 1]];
    if (!blocks_free(tiles, tile_extent(slot), layout->error)) return false;
  }
  return true;
}

static bool place_tile(Layout *layout, Blocks *tiles, const Step *step) {
  Slot *slot = &layout->plan->slots.items[step->results->slot];
  Life *life = &layout->lives[step->results->slot];
  if (!free_tiles(layout, tiles, step, true)) return false;
  if (slot->tiled && !step->rows.repeats && !life->holds_block) {
    slot->offset = blocks_take(tiles, tile_extent(slot).byte_count);
    life->holds_block = true;
  }
  return free_tiles(layout, tiles, step, false);
}

bool chain_lay_out_tiles(Layout *layout, Step *const *steps, Chain *chain) {
  Plan *plan = layout->plan;
  Blocks tiles = {0};
  size_t end = after(steps[chain->step_count - 1]->index), scratch_bytes = 0;
  for (size_t i = 0; i < chain->step_count; i++) {
    Slot *slot = &plan->slots.items[steps[i]->results->slot];
    slot->tiled = slot->kind == SLOT_ARENA && !slot->escapes && !steps[i]->rows.adds &&
                  layout->lives[steps[i]->results->slot].last_read < end;
    if (slot->tiled) slot->byte_count = slot->byte_count / chain->rows * chain->tile;
    if (slot->tiled && steps[i]->rows.repeats)
      slot->offset = blocks_take(&tiles, tile_extent(slot).byte_count);
  }
  bool ok = true;
  for (size_t i = 0; ok && i < chain->step_count; i++) {
    Step *step = steps[i];
    ok = place_tile(layout, &tiles, step);
    size_t segments = chain->rows / chain->period * chain->segment_count;
    set_place(plan, step->results, step->rows.adds ? segments : chain->rows);
    for (size_t j = 0; j < step->operand_count; j++)
      set_place(plan, &step->operands[j], step_reads_rows(step, j) ? chain->rows : 0);
    if (scratch_of(step) > scratch_bytes) scratch_bytes = scratch_of(step);
  }
  chain->tile_bytes = tiles.byte_count;
  chain->scratch_bytes = tiles.byte_count + scratch_bytes;
  note_scratch(plan, chain->scratch_bytes);
  memory_free(tiles.holes.items);
  return ok;
}

/* A tensor that fits the second cache is most likely there, and a lone step needs no help. */
static void note_stream(const Plan *plan, Chain *chain, const Operand *operand) {
  enum { LEAST_BYTES = 1024 * 1024 };
  const Slot *slot = &plan->slots.items[operand->slot];
  if (slot->tiled || operand->stride * chain->rows < LEAST_BYTES || chain->step_count == 1) return;
  for (size_t i = 0; i < chain->stream_count; i++) {
    const Slot *other = &plan->slots.items[chain->streams[i]->slot];
    if (other == slot ||
        (other->kind == SLOT_ARENA && slot->kind == SLOT_ARENA && other->offset == slot->offset))
      return;
  }
  if (chain->stream_count < MOST_STREAMS) chain->streams[chain->stream_count++] = operand;
}

void chain_list_streams(const Plan *plan, Step *const *steps, Chain *chain) {
  chain->busy_count = 1;
  for (size_t i = 0; i < chain->step_count; i++) {
    for (size_t j = 0; j < steps[i]->operand_count; j++)
      note_stream(plan, chain, &steps[i]->operands[j]);
    if (!steps[i]->rows.adds) note_stream(plan, chain, steps[i]->results);
    chain->busy_count += i > 0 && !steps[i]->rows.repeats;
  }
}
