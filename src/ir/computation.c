#include "ir/computation.h"

#include "base/shared.h"

typedef struct {
  Unit *unit;
  const Node *function;
} Computation;

Unit *unit_create(Error *error) {
  Unit *unit = memory_allocate(1, sizeof *unit, error);
  if (unit != NULL) unit->references = 1;
  return unit;
}

Unit *unit_retain(Unit *unit) {
  shared_retain(&unit->references);
  return unit;
}

void unit_release(Unit *unit) {
  if (unit == NULL || !shared_release(&unit->references)) return;
  arena_destroy(&unit->arena);
  memory_free(unit);
}

static void destroy(void *state) {
  unit_release(((Computation *)state)->unit);
  memory_free(state);
}

static const Backing backing = {.destroy = destroy};

Value *computation_create(Unit *unit, const Node *function, Error *error) {
  Computation *computation =
      function != NULL ? memory_allocate(1, sizeof *computation, error) : NULL;
  if (computation == NULL) return NULL;
  *computation = (Computation){unit_retain(unit), function};
  return value_backed(VALUE_FUNCTION, 0, &backing, computation, error);
}

const Node *computation_node(const Value *value) {
  return value->backing == &backing ? ((const Computation *)value->state)->function : NULL;
}

static void release_value(void *value) { value_release(value); }

Value *arena_keep(Arena *arena, Value *value, Error *error) {
  return value != NULL && arena_adopt(arena, release_value, value, error) ? value : NULL;
}

const Node *computation_borrow(Builder *builder, Value *computation) {
  if (builder_failed(builder)) return NULL;
  bool kept = arena_keep(builder->arena, value_retain(computation), builder->error) != NULL;
  return kept ? computation_node(computation) : NULL;
}
