#include "runtime/routine.h"

#include <string.h>

#include "kernels/dispatch.h"
#include "runtime/plan/plan.h"

struct Machine {
  Arena arena;
  Map routines; /* by lambda */
  LIST(Routine *) all;
  const atomic_bool *cancelled;
  Spares *spares;
  Unit *unit;
  Scratch memory; /* lent to each routine that is called from outside */
};

Machine *machine_create(Spares *spares, Unit *unit, Error *error) {
  Machine *machine = kernels_start(error) ? memory_allocate(1, sizeof *machine, error) : NULL;
  if (machine != NULL) *machine = (Machine){.spares = spares, .unit = unit};
  return machine;
}

Spares *machine_spares(const Machine *machine) { return machine->spares; }

Unit *machine_unit(const Machine *machine) { return machine->unit; }

void machine_destroy(Machine *machine) {
  if (machine == NULL) return;
  map_destroy(&machine->routines);
  memory_free((void *)machine->all.items);
  arena_destroy(&machine->arena);
  memory_free(machine->memory.bytes);
  memory_free(machine);
}

void machine_trim(Machine *machine) {
  enum { MOST_KEPT_BYTES = 2 * 1024 * 1024 };
  size_t byte_count = 0;
  for (size_t i = 0; i < machine->all.count; i++) byte_count += machine->all.items[i]->cached_bytes;
  for (size_t i = 0; byte_count > MOST_KEPT_BYTES && i < machine->all.count; i++)
    routine_forget_plans(machine->all.items[i]);
}

void machine_watch(Machine *machine, const atomic_bool *cancelled) {
  machine->cancelled = cancelled;
}

bool machine_check_cancelled(const Machine *machine, Error *error) {
  return check_cancelled(machine->cancelled, error);
}

static void routine_release(void *object) {
  Routine *routine = object;
  routine_forget_plans(routine);
  memory_free((void *)routine->plans.items);
  memory_free(routine->captures.items);
  memory_free(routine->open_inputs.items);
  memory_free(routine->open_carried.items);
  memory_free(routine->key.items);
  memory_free(routine->memory.bytes);
  memory_free(routine->cursor.scratch.bytes);
}

/* The shapes that choose a plan. That of an input which is never read may change at no cost. */
static bool list_open_inputs(Routine *routine, Error *error) {
  const Node *lambda = routine->lambda;
  CaptureList read = {0};
  bool ok = captures_find(lambda->lambda.body, &read, error);
  for (size_t i = 0; ok && i < read.count; i++)
    if (read.items[i].variable == lambda->lambda.parameter && type_is_open(read.items[i].type))
      ok = list_push(&routine->open_inputs, read.items[i].leaf, error);
  memory_free(read.items);
  for (size_t i = routine->parameter_count; ok && i < routine->input_count; i++)
    if (type_is_open(routine->input_types[i])) ok = list_push(&routine->open_inputs, i, error);
  return ok;
}

static bool describe_inputs(Routine *routine, Error *error) {
  const Type *parameter = routine->lambda->type->parameter;
  if (parameter != NULL) type_leaves(parameter, routine->input_types);
  for (size_t i = 0; i < routine->captures.count; i++)
    routine->input_types[routine->parameter_count + i] = routine->captures.items[i].type;
  for (size_t i = 0; i < routine->carried; i++)
    if (!type_is_fixed(routine->input_types[i]) && !list_push(&routine->open_carried, i, error))
      return false;
  return list_open_inputs(routine, error);
}

static bool routine_prepare(Routine *routine, Error *error) {
  Arena *arena = &routine->machine->arena;
  const Type *type = routine->lambda->type;
  if (!arena_adopt(arena, routine_release, routine, error) ||
      !captures_find(routine->lambda, &routine->captures, error))
    return false;
  routine->parameter_count = type->parameter != NULL ? type->parameter->leaf_count : 0;
  routine->input_count = routine->parameter_count + routine->captures.count;
  routine->output_count = type->result->leaf_count;
  routine->input_types = arena_allocate(arena, routine->input_count, sizeof(Type *), error);
  routine->inputs = arena_allocate(arena, routine->input_count, sizeof(View), error);
  routine->wanted = arena_allocate(arena, routine->input_count, sizeof(bool), error);
  routine->outputs = arena_allocate(arena, routine->output_count, sizeof(Value *), error);
  return routine->input_types != NULL && routine->inputs != NULL && routine->wanted != NULL &&
         routine->outputs != NULL && describe_inputs(routine, error);
}

Routine *machine_routine(Machine *machine, const Node *lambda, size_t carried, Error *error) {
  Routine *first = map_get(&machine->routines, lambda), *routine = first;
  while (routine != NULL && routine->carried != carried) routine = routine->sibling;
  if (routine != NULL) return routine;
  routine = arena_allocate(&machine->arena, 1, sizeof *routine, error);
  if (routine == NULL) return NULL;
  *routine = (Routine){.machine = machine, .lambda = lambda, .carried = carried, .sibling = first};
  bool ok = routine_prepare(routine, error) && list_push(&machine->all, routine, error) &&
            map_put(&machine->routines, lambda, routine, error);
  return ok ? routine : NULL;
}

void routine_round_products(Routine *routine) { routine->rounds = true; }

static void swap_memory(Routine *routine) {
  Scratch own = routine->memory;
  routine->memory = routine->machine->memory;
  routine->machine->memory = own;
}

/* A program's stages take turns, so they need only as much memory as the largest does. */
static bool advance_on_loan(Routine *routine, Error *error) {
  swap_memory(routine);
  bool ok = routine_advance(routine, error);
  swap_memory(routine);
  return ok;
}

Value *routine_call_closed(Routine *routine, Value *argument, Value *const *captures,
                           Error *error) {
  const Field *parts = routine->lambda->type->parameter->fields;
  if (argument != NULL) value_views(argument, parts[0].type, routine->inputs);
  for (size_t i = 0; i < parts[1].type->count; i++) {
    const Field *field = &parts[1].type->fields[i];
    value_views(captures[i], field->type,
                routine->inputs + parts[1].first_leaf + field->first_leaf);
  }
  if (!advance_on_loan(routine, error)) return NULL;
  return value_from_leaves(routine->lambda->type->result, routine->outputs, error);
}

bool routine_step(Routine *routine, Carry *carry, const View *inputs, Value **outputs,
                  Error *error) {
  size_t carried = routine->carried;
  memcpy(routine->inputs, carry->leaves, carried * sizeof(View));
  memcpy(routine->inputs + carried, inputs, (routine->input_count - carried) * sizeof(View));
  if (!advance_on_loan(routine, error)) return false;
  for (size_t i = 0; i < routine->open_carried.count; i++) {
    size_t leaf = routine->open_carried.items[i];
    carry->leaves[leaf] = routine->inputs[leaf];
  }
  for (size_t i = carried; i < routine->output_count; i++)
    outputs[i - carried] = routine->outputs[i];
  return true;
}
