/* Finds or compiles the plan for a routine's present inputs, and runs it. */
#include <string.h>

#include "runtime/plan/plan.h"

/* Enough for every short last batch of a large batch size. A full cache starts again. */
enum { MAX_PLANS = 512, MAX_CACHED_BYTES = 32 * 1024 * 1024 };

static void plan_destroy(Plan *plan) {
  memory_free(plan->slots.items);
  memory_free((void *)plan->steps.items);
  memory_free(plan->boxes.items);
  arena_destroy(&plan->arena);
  memory_free(plan);
}

void routine_forget_plans(Routine *routine) {
  for (size_t i = 0; i < routine->plans.count; i++) plan_destroy(routine->plans.items[i]);
  map_destroy(&routine->plans_by_key);
  routine->plans_by_key = (Map){0};
  routine->plans.count = routine->cached_bytes = 0;
  routine->plan = NULL;
}

static bool plan_compile(Plan *plan, Routine *routine, Error *error) {
  if (!plan_trace(plan, routine, error) || !plan_rewrite(plan, routine, error)) return false;
  for (size_t i = 0; i < routine->input_count; i++) {
    const Slot *slot = &plan->slots.items[FIRST_INPUT + i];
    routine->wanted[i] = routine->wanted[i] || slot->reads > 0 || slot->escapes;
  }
  if (!plan_form_chains(plan, error) || !plan_lay_out(plan, routine, error)) return false;
  plan_shorten_calls(plan);
  plan->views = arena_allocate(&plan->arena, plan->slots.count, sizeof(View), error);
  if (plan->views == NULL) return false;
  for (size_t i = 0; i < plan->slots.count; i++)
    if (plan->slots.items[i].constant != NULL)
      plan->views[i] = view_of(plan->slots.items[i].constant);
  plan->key =
      arena_copy(&plan->arena, routine->key.items, routine->key.count, sizeof(int64_t), error);
  return plan->key != NULL;
}

static Plan *add_plan(Routine *routine, Error *error) {
  if (routine->plans.count == MAX_PLANS || routine->cached_bytes > MAX_CACHED_BYTES)
    routine_forget_plans(routine);
  if (!list_reserve(&routine->plans, routine->plans.count + 1, error)) return NULL;
  Plan *plan = memory_allocate(1, sizeof *plan, error);
  if (plan == NULL) return NULL;
  size_t key_bytes = routine->key.count * sizeof(int64_t);
  if (!plan_compile(plan, routine, error) ||
      !map_put_bytes(&routine->plans_by_key, plan->key, key_bytes, plan, error)) {
    plan_destroy(plan);
    return NULL;
  }
  routine->plans.items[routine->plans.count++] = plan;
  routine->cached_bytes += plan->arena.byte_count;
  return plan;
}

static bool plan_fits(const Plan *plan, const Routine *routine) {
  if (plan->linked != routine->memory.bytes ||
      plan->arena_bytes + plan->scratch_bytes > routine->memory.capacity)
    return false;
  const int64_t *key = plan->key;
  for (size_t i = 0; i < routine->open_inputs.count; i++) {
    const View *view = &routine->inputs[routine->open_inputs.items[i]];
    if (*key++ != view->rank) return false;
    for (int axis = 0; axis < view->rank; axis++)
      if (*key++ != view->dims[axis]) return false;
  }
  return true;
}

static Plan *find_plan(Routine *routine, Error *error) {
  if (!list_reserve(&routine->key, 1 + routine->open_inputs.count * (1 + MAX_RANK), error))
    return NULL;
  int64_t *key = routine->key.items;
  for (size_t i = 0; i < routine->open_inputs.count; i++) {
    const View *view = &routine->inputs[routine->open_inputs.items[i]];
    *key++ = view->rank;
    for (int axis = 0; axis < view->rank; axis++) *key++ = view->dims[axis];
  }
  routine->key.count = (size_t)(key - routine->key.items);
  Plan *plan =
      map_get_bytes(&routine->plans_by_key, routine->key.items, routine->key.count * sizeof *key);
  return plan != NULL ? plan : add_plan(routine, error);
}

/* Gives the memory that the plan is to run in. */
static char *reserve_memory(Routine *routine, const Plan *plan, Error *error) {
  Spares *spares = machine_spares(routine->machine);
  size_t byte_count = 0;
  if (__builtin_add_overflow(plan->arena_bytes, plan->scratch_bytes, &byte_count))
    byte_count = SIZE_MAX;
  if (spares == NULL || byte_count < LEAST_SPARE_BYTES)
    return scratch_reserve(&routine->memory, byte_count, error) ? routine->memory.bytes : NULL;
  return spares_borrow(spares, byte_count, plan->nests, &routine->borrowed, error)
             ? routine->borrowed.bytes
             : NULL;
}

static bool select_plan(Routine *routine, Error *error) {
  Plan *plan = find_plan(routine, error);
  char *memory = plan != NULL ? reserve_memory(routine, plan, error) : NULL;
  routine->plan = memory != NULL ? plan : NULL;
  if (memory == NULL) return false;
  if (plan->linked == memory) return true;
  plan->linked = memory;
  for (size_t i = 0; i < plan->slots.count; i++)
    if (plan->slots.items[i].kind == SLOT_ARENA && !plan->slots.items[i].tiled)
      plan->views[i].data = memory + plan->slots.items[i].offset;
  return true;
}

bool routine_run(Routine *routine, Error *error) {
  if ((routine->plan == NULL || !plan_fits(routine->plan, routine)) && !select_plan(routine, error))
    return false;
  Plan *plan = routine->plan;
  memcpy(plan->views + FIRST_INPUT, routine->inputs, routine->input_count * sizeof(View));
  if (plan_run(plan, plan->linked + plan->arena_bytes, error)) return true;
  routine_finish(routine);
  return false;
}

void routine_finish(Routine *routine) {
  const Plan *plan = routine->plan;
  for (size_t i = 0; i < plan->boxes.count; i++) {
    View *view = &plan->views[plan->boxes.items[i]];
    value_release(view->value);
    view->value = NULL;
  }
  if (routine->borrowed.bytes == NULL) return;
  spares_return(machine_spares(routine->machine), routine->borrowed);
  routine->borrowed = (Scratch){0};
}

/* The outputs that leave as values: the carried ones that are not fixed, and then the rest. */
static size_t boxed_leaf(const Routine *routine, size_t index) {
  size_t open = routine->open_carried.count;
  return index < open ? routine->open_carried.items[index] : routine->carried + index - open;
}

static bool box_outputs(Routine *routine, Error *error) {
  const Plan *plan = routine->plan;
  size_t count = routine->open_carried.count + routine->output_count - routine->carried;
  for (size_t i = 0; i < count; i++) {
    size_t leaf = boxed_leaf(routine, i);
    View view = operand_view(plan, &plan->outputs[leaf]);
    routine->outputs[leaf] = view_value(&view, plan->outputs[leaf].dtype, error);
    if (routine->outputs[leaf] != NULL) continue;
    while (i-- > 0) value_release(routine->outputs[boxed_leaf(routine, i)]);
    return false;
  }
  return true;
}

bool routine_advance(Routine *routine, Error *error) {
  if (!routine_run(routine, error)) return false;
  bool ok = box_outputs(routine, error);
  routine_finish(routine);
  for (size_t i = 0; ok && i < routine->open_carried.count; i++) {
    size_t leaf = routine->open_carried.items[i];
    value_release(routine->inputs[leaf].value);
    routine->inputs[leaf] = view_of(routine->outputs[leaf]);
  }
  return ok;
}
