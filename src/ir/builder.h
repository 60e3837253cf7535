/* Builds IR as a tracer would, in call-dominant form:
 *
 * - A lambda's body is an atom, or one flat block whose result is an atom.
 * - Each local is a call of an intrinsic or of an external function, or is external data.
 * - An atom is a reference, a literal, a parameter, a lambda, a struct of atoms, or a selection
 * from a reference.
 * - A call's argument has exactly its parameter's type. For an operation with several parameters it
 * is a struct node, and each function in it is a lambda node.
 *
 * Functions here take and give atoms. Unused locals are dropped when their scope closes, unless
 * they print. */
#ifndef HANSA_IR_BUILDER_H
#define HANSA_IR_BUILDER_H

#include "base/list.h"
#include "base/map.h"
#include "ir/node.h"

typedef struct Scope {
  struct Scope *outer;
  const Variable *parameter;
  LIST(Local) locals;
  bool local; /* placed values are refused; inherited, and may be set after scope_open */
} Scope;

/* Starts a lambda, and gives its parameter; NULL if the type is NULL, for a lambda with none. Every
 * scope must be closed, innermost first, even after a failure. */
const Node *scope_open(Builder *builder, Scope *scope, const char *name, const Type *parameter);
/* Gives the lambda. */
const Node *scope_close(Builder *builder, Scope *scope, const Node *result);

/* Inlines a lambda. Binds any other call in the open scope. The argument is conformed first. */
const Node *build_call(Builder *builder, const Node *function, const Node *argument);
/* Gives a function atom as a lambda, by wrapping it in one if need be. Others are given back. */
const Node *build_lambda(Builder *builder, const Node *atom);
/* The argument as build_call would pass it. */
const Node *call_argument(Builder *builder, const Node *function, const Node *argument);
/* Calls an operation as it stands, on one operand for each of its parameters: no defaults, no
 * auto-zip. */
const Node *build_intrinsic(Builder *builder, const Op *op, const Node *const *operands);
/* The same for an operation of one parameter that has `type_at`. */
const Node *build_intrinsic_at(Builder *builder, const Op *op, const Node *operand,
                               const Placement *placement);
/* Binds a value that is not an atom in the open scope, and gives a reference to it. */
const Node *build_local(Builder *builder, const Node *value);
/* The operation's call that the atom refers to, if it is among the open scope's latest; or NULL. */
const Node *find_recent_call(const Builder *builder, const Node *atom, const Op *op);
/* A field of a struct. Looks through struct nodes. */
const Node *build_select(Builder *builder, const Node *source, size_t index);
/* A struct without names: build_tuple(builder, a, b, c). */
#define build_tuple(builder, ...)                                                                  \
  node_struct(builder, (const Node *[]){__VA_ARGS__}, NULL,                                        \
              COUNT_OF(((const Node *[]){__VA_ARGS__})))

/* A struct with the names of `like`, which is a struct type. */
const Node *build_struct_like(Builder *builder, const Type *like, const Node *const *fields);

/* The type's leaf_count leaves, in the arena, and the reverse. The reverse takes only its names and
 * nesting from the type. */
const Node **build_leaves(Builder *builder, const Node *value);
const Node *build_from_leaves(Builder *builder, const Type *type, const Node *const *leaves);

/* Untyped numbers. Until one is conformed it is int32 (int64 if it must be) or float32. */
const Node *build_integer(Builder *builder, int64_t value);
const Node *build_float(Builder *builder, double value);
const Node *build_bool(Builder *builder, bool value);
/* An int64 vector: how axes, sizes and dtypes are written. */
const Node *build_integers(Builder *builder, const int64_t *values, size_t count);
static inline bool node_is_untyped(const Node *node) {
  return node->kind == NODE_LITERAL && node->literal.untyped != NULL;
}

/* The same value with exactly that type, which must accept it. Gives untyped numbers their dtype,
 * where they fit it. `what` names the value in the error, as in "the argument". */
const Node *build_conform(Builder *builder, const Node *value, const Type *type, const char *what);

/* Says how a value gets from one placement to another, unless it cannot. Either may be NULL. */
bool hint_move(Builder *builder, const Placement *from, const Placement *to);

/* Replays IR of any form through the builder, which puts it in call-dominant form and keeps its
 * types. Start from {.builder = builder}, and end with map_destroy(&replay.bindings). */
typedef struct Replay {
  Builder *builder;
  Map bindings; /* variable to atom; a variable with no entry stands for itself */
  /* Optional: stands in for build_call, for each call of an intrinsic or an external function. */
  const Node *(*call)(struct Replay *replay, const Node *function, const Node *argument);
  void *state;
  bool drops_prints;
} Replay;

bool replay_bind(Replay *replay, const Variable *variable, const Node *atom);
const Node *replay_node(Replay *replay, const Node *node);
/* Replays a lambda's body in the open scope, for an argument of exactly its parameter's type. */
const Node *replay_inline(Replay *replay, const Node *lambda, const Node *argument);

#endif
