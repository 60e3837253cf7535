/* Closed functions as run-time values, which is how programs reach executors. */
#ifndef HANSA_IR_COMPUTATION_H
#define HANSA_IR_COMPUTATION_H

#include "ir/node.h"

/* An arena of nodes that several computations share. Only its maker adds to it. */
typedef struct {
  atomic_size_t references;
  Arena arena;
} Unit;

Unit *unit_create(Error *error);
Unit *unit_retain(Unit *unit);
/* Accepts NULL. */
void unit_release(Unit *unit);

/* Retains the unit. Gives NULL for a NULL node, and leaves the error alone. */
Value *computation_create(Unit *unit, const Node *function, Error *error);
/* NULL if the value is anything else. */
const Node *computation_node(const Value *value);
static inline const Type *computation_type(const Value *computation) {
  return computation_node(computation)->type;
}
/* The node, which the builder's arena keeps alive from now on. */
const Node *computation_borrow(Builder *builder, Value *computation);
/* Releases the value when the arena is destroyed, or at once if this fails. NULL gives NULL. */
Value *arena_keep(Arena *arena, Value *value, Error *error);

#endif
