/* Moves steps next to one another, so that each chain of them makes one pass over memory, a tile of
 * rows at a time. No slot is overwritten yet, so any order that keeps writers first is right. */
#include "base/sizes.h"
#include "base/threads/sharing.h"
#include "ops/tensor.h"
#include "runtime/plan/plan.h"

/* In elements. Joining may lengthen rows only this far, since they soon leave the first cache. */
enum { LONGEST_JOINED_ROW = 4 * TILE };
/* A segment has at least this many tiles, and this many times the elements of a total. */
enum { SEGMENT_TILES = 16, SEGMENT_TOTALS = 32 };

/* What some steps have in common: their rows and groups, and the elements of the largest tensor
 * that has the rows. */
typedef struct {
  size_t rows, groups, elements;
  size_t most_groups; /* more would make calls too short, or totals too many */
} Division;

static size_t common_divisor(size_t a, size_t b) { return b == 0 ? a : common_divisor(b, a % b); }

static RowSplit rows_of(const Step *step) {
  if (step->kind == STEP_PRODUCT) return product_rows(&step->product);
  if (step->kind == STEP_ELEMENTS)
    return (RowSplit){step->count, 1,
                      .operands = ~step->repeated & ((1U << step->operand_count) - 1)};
  return step->kind == STEP_KERNEL && step->kernel->run_rows != NULL ? step->kernel->rows
                                                                     : (RowSplit){0};
}

static Division division_of(const Step *step) {
  if (step->rows.count == 0) return (Division){0};
  size_t elements = step->rows.adds ? 0 : operand_elements(step->results);
  for (size_t i = 0; i < step->operand_count; i++)
    if (step_reads_rows(step, i)) elements = larger(elements, operand_elements(&step->operands[i]));
  size_t groups = step->rows.groups, most = step->rows.count / larger(step->rows.least, 1);
  if (step->rows.adds && step->count > 0)
    most = smaller(most, elements / (step->count / groups) / 8);
  return (Division){elements > 0 ? step->rows.count : 0, groups, elements, larger(most, groups)};
}

static bool unite(Division *chain, Division other) {
  if (chain->rows == 0 || other.rows == 0) return false;
  Division both = {common_divisor(chain->rows, other.rows),
                   chain->groups / common_divisor(chain->groups, other.groups) * other.groups,
                   larger(chain->elements, other.elements),
                   smaller(chain->most_groups, other.most_groups)};
  size_t longest = larger(chain->elements / chain->rows, other.elements / other.rows);
  if (both.rows % both.groups != 0 || both.groups > both.most_groups ||
      both.elements / both.rows > larger(longest, LONGEST_JOINED_ROW) ||
      (both.groups > 1 && both.elements / both.groups < SHORTEST_GROUP))
    return false;
  *chain = both;
  return true;
}

/* ---- Steps go down to their first readers ---- */

/* The earliest anchor among a slot's readers, and whether they all take it by rows. */
typedef struct {
  Step *anchor;
  bool by_rows;
} FirstRead;

static void note_read(FirstRead *first, Step *anchor, bool by_rows) {
  if (first->anchor == NULL || anchor->index < first->anchor->index)
    *first = (FirstRead){anchor, by_rows};
  else if (anchor == first->anchor)
    first->by_rows = first->by_rows && by_rows;
}

static void sink_steps(Plan *plan, Division *divisions, FirstRead *reads) {
  for (size_t i = plan->steps.count; i-- > 0;) {
    Step *step = plan->steps.items[i];
    step->rows = rows_of(step);
    divisions[i] = division_of(step);
    FirstRead read = divisions[i].rows > 0 ? reads[step->results->slot] : (FirstRead){0};
    if (read.by_rows && !step->rows.adds && !step_contracts(step) &&
        unite(&divisions[read.anchor->index], divisions[i]))
      step->anchor = read.anchor->index;
    for (size_t j = 0; j < step->operand_count; j++)
      note_read(&reads[step->operands[j].slot], plan->steps.items[step->anchor],
                step_reads_rows(step, j));
  }
}

/* ---- Chains that give little go up to what they read ---- */

/* The latest chain that the steps read from, if they read it only by rows. Otherwise SIZE_MAX. */
static size_t latest_source(const Plan *plan, Step *const *steps, size_t count, size_t *elements) {
  size_t latest = SIZE_MAX;
  bool by_rows = false;
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < steps[i]->operand_count; j++) {
      const Step *producer = plan->slots.items[steps[i]->operands[j].slot].producer;
      if (producer == NULL || producer->anchor == steps[i]->anchor) continue;
      if (latest == SIZE_MAX || producer->anchor > latest) {
        latest = producer->anchor;
        by_rows = true;
        *elements = 0;
      }
      if (producer->anchor != latest) continue;
      by_rows = by_rows && step_reads_rows(steps[i], j) && !producer->rows.adds;
      if (by_rows) *elements = larger(*elements, operand_elements(&steps[i]->operands[j]));
    }
  return by_rows ? latest : SIZE_MAX;
}

/* Such as a second sum over one tensor. A larger result would be kept for longer than it must. */
static void lift_chain(const Plan *plan, Division *divisions, Step *const *steps, size_t count) {
  size_t elements = 0, anchor = steps[0]->anchor;
  if (divisions[anchor].rows == 0) return;
  size_t source = latest_source(plan, steps, count, &elements);
  if (source == SIZE_MAX || elements <= TILE ||
      operand_elements(steps[count - 1]->results) > elements / 2 ||
      !unite(&divisions[source], divisions[anchor]))
    return;
  for (size_t i = 0; i < count; i++) steps[i]->anchor = source;
}

static size_t chain_end(Step *const *steps, size_t count, size_t first) {
  size_t end = first;
  while (end < count && steps[end]->anchor == steps[first]->anchor) end++;
  return end;
}

/* ---- Tiles and segments ---- */

static size_t cost_of(const Step *step) {
  const Product *product = &step->product;
  return step->kind == STEP_PRODUCT ? step->count * product->depth / 16
                                    : division_of(step).elements / 4;
}

/* Its tile is 0 if the steps are as well run one after another. */
static Chain cut_chain(Step *const *steps, size_t count, Division division) {
  Chain chain = {count, division.rows, .period = division.rows / division.groups};
  size_t length = larger(division.elements / division.rows, 1);
  size_t tile = larger(TILE / length, 1), segment = 0;
  size_t whole = 1; /* rows that leave no vector part empty */
  while (whole * length % 16 != 0) whole *= 2;
  if (tile > whole) tile -= tile % whole;
  for (size_t i = 0; i < count; i++) {
    const RowSplit *rows = &steps[i]->rows;
    tile = larger(tile, divide_up(rows->least, rows->count / chain.rows));
    if (rows->adds)
      segment = larger(segment, SEGMENT_TOTALS * steps[i]->count / rows->groups / length);
    chain.cost += cost_of(steps[i]);
  }
  chain.segment = larger(divide_up(segment, tile), SEGMENT_TILES) * tile;
  chain.segment_count = divide_up(chain.period, chain.segment);
  if (count > 1 && tile < chain.rows) chain.tile = tile < chain.period ? tile : chain.period;
  /* Alone, a step is cut only so that threads can share it, and a product sees to that itself. */
  if (count == 1 && chain.cost >= LEAST_SHARED_COST && steps[0]->kind != STEP_PRODUCT)
    chain.tile = chain.segment < chain.period ? chain.segment : chain.period;
  return chain;
}

/* The step then gives a total for each segment, and a new step adds those of each group. */
static bool add_last_sum(Plan *plan, Step *step, size_t segment_count, Error *error) {
  size_t groups = step->rows.groups;
  Operand result = *step->results;
  Shape totals = {
      result.dtype,
      3,
      {(int64_t)groups, (int64_t)(segment_count / groups), (int64_t)(step->count / groups)}};
  TensorCall call = {&op_reduce_sum, {totals, {DTYPE_INT64, 1, {1}}}, {NULL, (int64_t[]){1}}};
  Shape shape = operand_shape(&result);
  Kernel *kernel = arena_allocate(&plan->arena, 1, sizeof *kernel, error);
  Step *sum = kernel != NULL ? plan_add_step(plan, STEP_KERNEL, 1, 1, error) : NULL;
  if (sum == NULL) return false;
  op_reduce_sum.prepare(&call, &shape, kernel);
  sum->kernel = kernel;
  sum->call = step->call;
  sum->count = step->count;
  *sum->results = result;
  plan->slots.items[result.slot].producer = sum;
  step->results->rank = totals.rank;
  step->results->dims = arena_copy(&plan->arena, totals.dims, 3, sizeof(int64_t), error);
  if (step->results->dims == NULL || !plan_add_result(plan, step, 0, SLOT_ARENA, error))
    return false;
  *sum->operands = *step->results;
  return true;
}

static bool append_chain(Plan *plan, Step *const *steps, size_t count, Division division,
                         Error *error) {
  for (size_t i = 0; i < count; i++)
    if (!list_push(&plan->steps, steps[i], error)) return false;
  Chain chain = division.rows > 0 ? cut_chain(steps, count, division) : (Chain){0};
  if (chain.tile == 0) return true;
  steps[0]->chain = arena_copy(&plan->arena, &chain, 1, sizeof chain, error);
  if (steps[0]->chain == NULL) return false;
  size_t segment_count = division.groups * chain.segment_count;
  for (size_t i = 0; i < count; i++) {
    Step *step = steps[i];
    step->rows_in_one = step->rows.count / chain.rows;
    if (step->rows.adds && segment_count > step->rows.groups &&
        !add_last_sum(plan, step, segment_count, error))
      return false;
  }
  return true;
}

static bool append_chains(Plan *plan, const Division *divisions, Error *error) {
  Step **steps = plan->steps.items;
  size_t count = plan->steps.count;
  bool ok = true;
  plan->steps.items = NULL;
  plan->steps.count = plan->steps.capacity = 0;
  for (size_t first = 0, end; ok && first < count; first = end) {
    end = chain_end(steps, count, first);
    ok = append_chain(plan, steps + first, end - first, divisions[steps[first]->anchor], error);
  }
  memory_free((void *)steps);
  return ok;
}

bool plan_form_chains(Plan *plan, Error *error) {
  Division *divisions = memory_allocate(plan->steps.count, sizeof *divisions, error);
  FirstRead *reads = memory_allocate(plan->slots.count, sizeof *reads, error);
  bool ok = divisions != NULL && reads != NULL;
  if (ok) {
    sink_steps(plan, divisions, reads);
    plan_sort_steps(plan);
    for (size_t first = 0, end; first < plan->steps.count; first = end) {
      end = chain_end(plan->steps.items, plan->steps.count, first);
      lift_chain(plan, divisions, plan->steps.items + first, end - first);
    }
    plan_sort_steps(plan);
    ok = append_chains(plan, divisions, error);
  }
  memory_free(divisions);
  memory_free(reads);
  return ok;
}
