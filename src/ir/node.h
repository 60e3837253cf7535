/* The IR: immutable, typed trees. Work is shared only through blocks and references.
 *
 * The constructors here check types and build exactly the node asked for. Front ends and passes
 * use ir/builder.h on top of them. */
#ifndef HANSA_IR_NODE_H
#define HANSA_IR_NODE_H

#include "base/arena.h"
#include "base/digest.h"
#include "values/value.h"

/* These bound the stack, and the time and memory that one builder may spend. */
enum { MAX_NODE_DEPTH = 256, MAX_BUILD_STEPS = 4000000 };

typedef struct Node Node;
typedef struct Op Op;

/* Bound once, by a lambda or a block. Identity is the address; the name is only for people. */
typedef struct {
  const char *name; /* may be NULL */
  const Type *type;
} Variable;

typedef struct {
  const Variable *variable;
  const Node *value;
} Local;

/* An opaque leaf: a function that a host runs, or data that a backend resolves. */
typedef struct {
  const char *name; /* says who understands the payload: a type url on the wire */
  String payload;
  /* Optional. Thread-safe. The argument is NULL for data, and if there is no parameter. */
  Value *(*run)(void *state, Value *argument, Error *error);
  void *state;
  bool pure;
} External;

/* What a parameter leaf stands for: a constant that is stored and sent apart from its program, such
 * as a model's frozen weights. See ir/parameter.h. */
typedef struct {
  const char *name;
  Digest digest; /* of the tensor's type and bytes */
  Value *tensor;
} FrozenTensor;

typedef enum {
  NODE_REFERENCE,
  NODE_LAMBDA,
  NODE_CALL,
  NODE_BLOCK,
  NODE_STRUCT,
  NODE_SELECTION,
  NODE_INTRINSIC,
  NODE_LITERAL,
  NODE_PARAMETER,
  NODE_EXTERNAL,
  NODE_PLACEMENT
} NodeKind;

/* A number as it was written, until what it meets gives it a dtype. */
typedef struct {
  bool is_float;
  int64_t integer;
  double real;
} Untyped;

struct Node {
  NodeKind kind;
  unsigned depth;
  const Type *type;
  Span span;
  bool prints; /* an operation that prints occurs in it */
  union {
    const Variable *reference;
    struct {
      const Variable *parameter; /* or NULL */
      const Node *body;
    } lambda;
    struct {
      const Node *function, *argument; /* or NULL */
    } call;
    struct {
      const Local *locals;
      size_t count;
      const Node *result;
    } block;
    const Node *const *fields; /* the type has their count and names */
    struct {
      const Node *source;
      size_t index;
    } selection;
    const Op *op;
    struct {
      Value *value;
      const Untyped *untyped; /* or NULL */
    } literal;
    const FrozenTensor *frozen;
    const External *external;
    const Placement *placement;
  };
};

/* Set the first three members, and zero the rest. Nodes live as long as the arena. They point to
 * types, to sources and to nodes of other arenas, all of which must outlive them.
 *
 * Failure is sticky. Once the error is set, whatever takes a builder gives NULL and accepts NULL
 * for any node or type, so a run of calls needs one check at its end. */
typedef struct {
  Arena *arena;
  Types *types;
  Error *error;
  Span span;           /* given to new nodes and to errors */
  struct Scope *scope; /* see ir/builder.h */
  size_t steps, nesting;
  bool muted;
} Builder;

static inline bool builder_failed(const Builder *builder) {
  return builder->error->status != HANSA_OK;
}
/* Records a program error of that name at the builder's span, unless one came first. Gives NULL. */
void *builder_fail(Builder *builder, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* The cure for the builder_fail just before it. Gives NULL. */
void *builder_hint(Builder *builder, const char *format, ...) PRINTF_LIKE(2, 3);
/* Counts work toward MAX_BUILD_STEPS. False after any failure. */
bool builder_spend(Builder *builder, size_t steps);
/* Zeroed memory from the arena. Counts toward MAX_BUILD_STEPS. */
void *builder_allocate(Builder *builder, size_t count, size_t size);

const Variable *variable_create(Builder *builder, const char *name, const Type *type);
const Node *node_reference(Builder *builder, const Variable *variable);
const Node *node_lambda(Builder *builder, const Variable *parameter, const Node *body);
/* Whether it is a function, given an argument exactly when it takes one. */
bool check_call(Builder *builder, const Node *function, const Node *argument);
const Node *node_call(Builder *builder, const Node *function, const Node *argument);
/* Copies the locals. Each variable has its value's type. */
const Node *node_block(Builder *builder, const Local *locals, size_t count, const Node *result);
/* `names` may be NULL, as may each name. Copies both arrays. */
const Node *node_struct(Builder *builder, const Node *const *fields, const char *const *names,
                        size_t count);
const Node *node_selection(Builder *builder, const Node *source, size_t index);
/* Checks the function type against the operation. A tensor operation is checked when it is called.
 */
const Node *node_intrinsic(Builder *builder, const Op *op, const Type *type);
/* Takes the tensor, also on failure. */
const Node *node_literal(Builder *builder, Value *tensor);
/* Copies the record and its name, and retains its tensor. The digest is trusted. */
const Node *node_parameter(Builder *builder, const FrozenTensor *frozen);
/* Copies the record, its name and its payload. */
const Node *node_external(Builder *builder, const External *external, const Type *type);
const Node *node_placement(Builder *builder, const Placement *placement);

/* Runs an external function, or resolves external data, and checks the type of what comes back. */
Value *external_run(const Node *node, Value *argument, Error *error);
/* The same where that may be placed, and so must suit the number of clients. */
Value *external_run_for(const Node *node, Value *argument, size_t client_count, Error *error);

/* The operation that the node calls, or NULL if it is not a call of an intrinsic. */
static inline const Op *node_called_op(const Node *node) {
  bool direct = node->kind == NODE_CALL && node->call.function->kind == NODE_INTRINSIC;
  return direct ? node->call.function->op : NULL;
}

#endif
