/* The shape of an operation: all that Hansa knows about one intrinsic or tensor operation. */
#ifndef HANSA_IR_OP_H
#define HANSA_IR_OP_H

#include "ir/node.h"
#include "kernels/elementwise.h"
#include "kernels/row_split.h"

enum { MAX_PARAMETERS = 6, KERNEL_STATE_BYTES = 512, SUM_ONTO = 2 };

typedef enum {
  PARAMETER_VALUE,
  PARAMETER_SHAPE,    /* a tensor of which only the shape and dtype are read */
  PARAMETER_INTEGERS, /* known when compiling: an int64 vector literal in the IR */
  PARAMETER_DTYPE,    /* likewise, holding one DType */
  PARAMETER_FUNCTION,
  PARAMETER_PLACEMENT
} ParameterKind;

typedef struct {
  const char *name;
  ParameterKind kind;
  bool optional; /* integers and dtypes that are left out are an empty vector */
} Parameter;

static inline bool parameter_is_literal(const Parameter *parameter) {
  return parameter->kind == PARAMETER_INTEGERS || parameter->kind == PARAMETER_DTYPE;
}

/* What a front end hands to an operator. A function is a node, or else a callback that emits its
 * body for an argument (NULL if it takes none). {0} is an argument that was left out. */
typedef struct {
  const Node *node;
  const Node *(*emit)(void *state, Builder *builder, const Node *argument);
  void *state;
} Argument;

/* What a tensor operation's rules see of a call, indexed by parameter. */
typedef struct {
  const Op *op;
  Shape shapes[MAX_PARAMETERS];            /* integers have an int64 vector here too */
  const int64_t *integers[MAX_PARAMETERS]; /* for integers and dtypes; else NULL */
} TensorCall;

/* A tensor operation made ready for known shapes. It points into nothing but static data. */
typedef struct Kernel {
  /* Operands are indexed by parameter; only those of PARAMETER_VALUE may be read. `out` overlaps
   * none of them, unless the operation is elementwise. Gives NULL, or a static text of what went
   * wrong. NULL in place of the function says that the result is the first operand's bytes,
   * unchanged. */
  const char *(*run)(const struct Kernel *kernel, void *out, const void *const *operands,
                     void *scratch);
  /* Optional, for a sum into zeros: adds onto the operand SUM_ONTO instead, which `out` may be. */
  const char *(*run_onto)(const struct Kernel *kernel, void *out, const void *const *operands,
                          void *scratch);
  /* Optional: adds a multiple of the result to `out`. It cannot fail. */
  void (*run_update)(const struct Kernel *kernel, void *out, const void *const *operands,
                     double scale, void *scratch);
  /* Optional, with `rows`. It cannot fail, and needs no scratch space. */
  void (*run_rows)(const struct Kernel *kernel, void *out, const void *const *operands,
                   RowSpan span);
  RowSplit rows;
  size_t scratch_bytes;
  _Alignas(8) unsigned char state[KERNEL_STATE_BYTES];
} Kernel;

static inline const void *kernel_state(const Kernel *kernel) { return kernel->state; }

/* A call that reverse mode has reached, as atoms of the open scope. The cotangent has the result's
 * type. A scalar may stand for every element: any rule may give one, and reduce_sum and the
 * operations with `element` may get one. */
typedef struct {
  Builder *builder;
  const Op *op;
  const Node *const *operands;
  const Node *result, *cotangent;
} Backward;

/* An aggregation as local functions. The zero is neutral, and merge is associative. */
typedef struct {
  const Node *zero;       /* an atom of type A */
  const Node *accumulate; /* (<A,member> -> A); a weighted member is <value,weight> */
  const Node *merge;      /* (<A,A> -> A) */
  const Node *report;     /* (A -> result) */
} Fold;

/* How an operation's `evaluate` reaches the executor that runs it. */
typedef struct Evaluator {
  Value *(*call)(struct Evaluator *evaluator, Value *function, Value *argument);
  size_t client_count; /* or at a custom placement, the size of one group of its participants */
  Error *error;
} Evaluator;

typedef enum {
  OP_TENSOR,          /* tensors to one tensor: has shape and prepare */
  OP_IDENTITY,        /* gives its argument, under a type that accepts it */
  OP_LOCAL,           /* other work in one place, with no function among its operands */
  OP_IF,              /* <bool,( -> T),( -> T)> to T */
  OP_WHILE,           /* <T,(T -> bool),(T -> T)> to T */
  OP_SCAN,            /* <E*,C,(<C,E> -> <C,O>)> to <C,O*> */
  OP_REDUCE,          /* <E*,C,(<C,E> -> C)> to C */
  OP_MAP,             /* <(E -> O),E*> to O* */
  OP_GRAD,            /* the compiler expands it */
  OP_CUSTOM_GRADIENT, /* the compiler drops it, once no OP_GRAD is left */
  OP_OPERATOR,        /* only builds other operations, and never appears in the IR */
  OP_FEDERATED_BROADCAST,
  OP_FEDERATED_VALUE,
  OP_FEDERATED_EVAL,
  OP_FEDERATED_MAP,
  OP_FEDERATED_ZIP,
  OP_FEDERATED_AGGREGATE, /* has `fold` */
  OP_FEDERATED_COLLECT,
  OP_FEDERATED_SELECT
} OpKind;

/* With one parameter, an operation's argument is that operand; with more, a struct without names.
 */
struct Op {
  const char *name;    /* in the language, and its uri on the wire */
  const char *summary; /* one sentence, for the reference */
  OpKind kind;
  bool internal; /* front ends do not offer it by name */
  bool secure;   /* a backend should hide what each client gives to it */
  bool impure;   /* each call draws from the operating system's randomness */
  bool prints;   /* each call shows a value, so it runs even though nothing reads its result */
  Parameter parameters[MAX_PARAMETERS];

  /* Optional: turns a front end's arguments, one for each parameter, into calls of operations.
   * Integers and dtypes have already become vectors, and whatever is required is there. */
  const Node *(*build)(Builder *builder, const Op *op, const Argument *arguments);

  /* Tensor operations. `shape` serves both the type checker, where sizes or ranks may be unknown,
   * and the run time, where it must check all that the kernel relies on. */
  bool (*shape)(const TensorCall *call, Shape *result, Error *error);
  void (*prepare)(const TensorCall *call, const Shape *result, Kernel *kernel);
  ElementFunction element; /* set if each element depends only on those at its place */
  unsigned dtypes;         /* for rules that several operations share */

  /* Other operations: the result type for an argument type, which has the right number of fields.
   */
  const Type *(*type)(Builder *builder, const Op *op, const Type *argument);
  /* In its place, for an operation whose argument does not show where its result is. */
  const Type *(*type_at)(Builder *builder, const Op *op, const Type *argument,
                         const Placement *placement);
  /* The plain meaning. `type` is the intrinsic's function type. */
  Value *(*evaluate)(Evaluator *evaluator, const Op *op, const Type *type, Value *argument);
  /* Optional: the same call written in simpler operations, which the compiler puts in its place. */
  const Node *(*expand)(Builder *builder, const Op *op, const Node *const *operands);
  /* Aggregations. `type` is the intrinsic's function type; operands that are placed are NULL. */
  bool (*fold)(Builder *builder, const Op *op, const Type *type, const Node *const *operands,
               Fold *fold);

  /* The cotangent of one operand of floats. NULL, with no error, is zero. */
  const Node *(*gradient)(const Backward *backward, size_t operand);
};

/* Whether the operation moves values between the server and the clients, or places one there. */
static inline bool op_is_exchange(const Op *op) {
  return op->kind == OP_FEDERATED_BROADCAST || op->kind == OP_FEDERATED_VALUE ||
         op->kind == OP_FEDERATED_AGGREGATE || op->kind == OP_FEDERATED_COLLECT ||
         op->kind == OP_FEDERATED_SELECT;
}

size_t op_parameter_count(const Op *op);
/* Operand `index` of a call-dominant call. */
const Node *call_operand(const Node *call, size_t index);
/* The result type for an argument node, by the operation's shape or type rule. */
const Type *op_result_type(Builder *builder, const Op *op, const Node *argument);
/* The shape rule, and then the limits on shapes. */
bool op_result_shape(const TensorCall *call, Shape *result, Error *error);
/* Reports what a kernel gave back. Always false. */
bool kernel_fail(const Op *op, const char *problem, Error *error);
/* Runs a tensor operation on values, one for each parameter. */
Value *op_run_tensor(const Op *op, Value *const *operands, Error *error);
/* The same on bare data. `first` is NULL, or holds operand 0 and may be given back. */
Value *op_run_call(const TensorCall *call, const void *const *data, Value *first, Error *error);

/* How build_conform widens a type. */
extern const Op op_identity;

#endif
