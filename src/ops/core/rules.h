/* What the rules of the core operations share. Like the builder's own functions, these accept NULL
 * once it has failed. */
#ifndef HANSA_OPS_CORE_RULES_H
#define HANSA_OPS_CORE_RULES_H

#include "base/activity.h"
#include "ops/core.h"
#include "ops/operator.h"
#include "ops/tensor.h"
#include "types/notation.h"

#define FUNCTION(text)                                                                             \
  { .name = (text), .kind = PARAMETER_FUNCTION }

/* One operand of an operation, as its errors name it. */
typedef struct {
  const Op *op;
  size_t index;
  const Type *type;
} Operand;

/* From the type of the operation's whole argument. */
static inline Operand operand_of(const Op *op, const Type *argument, size_t index) {
  return (Operand){op, index,
                   op_parameter_count(op) == 1 ? argument : argument->fields[index].type};
}
static inline Operand operand_from(const Op *op, const Node *node, size_t index) {
  return (Operand){op, index, node == NULL ? NULL : node->type};
}

/* Where an operation on many participants' members works: at the type's own placement if that has
 * such participants, and else at CLIENTS, which its error then asks for. Accepts NULL. */
const Placement *group_of(const Type *type);
/* T@SERVER, or {T}@CLIENTS. */
const Type *type_at(Builder *builder, const Type *member, const Placement *placement);
const Type *pair_of(Builder *builder, const Type *first, const Type *second);

/* Fails with "OP needs WANTED for `PARAMETER`, but got TYPE". */
void *fail_operand(Builder *builder, Operand operand, const char *wanted);
/* Says how a value of that type gets to the placement; NULL is no placement. Gives NULL. */
void *hint_placement(Builder *builder, const Type *type, const Placement *placement);

/* Each checks one operand, and gives the part of its type that the name says. */
const Type *expect_member(Builder *builder, Operand operand, const Placement *placement);
/* The same, at the operand's own group_of. */
const Type *expect_group_member(Builder *builder, Operand operand);
const Type *expect_element(Builder *builder, Operand operand);
const Type *expect_local(Builder *builder, Operand operand);
/* A local function that can be called on `given`, which is NULL for nothing. */
const Type *expect_result(Builder *builder, Operand operand, const Type *given);
/* The same, with a result of exactly the type `result`. */
const Type *expect_function(Builder *builder, Operand operand, const Type *given,
                            const Type *result);

/* Zips a struct of placed values, and gives anything else back as it is. */
const Node *build_zipped(Builder *builder, const Node *value);
/* Zips the first argument, and calls the operation. */
const Node *build_on_zipped(Builder *builder, const Op *op, const Argument *arguments);
/* Applies an operation where its first value is placed, to the members of all its values. */
const Node *build_at_placement(Builder *builder, const Op *op, const Argument *arguments);
/* For operations of one or two values, the first of them a sequence that may be placed. */
const Node *build_on_sequence(Builder *builder, const Op *op, const Argument *arguments);

/* A lambda that takes `parameter` and passes it on to the function. */
const Node *build_forwarder(Builder *builder, const Argument *function, const Type *parameter);
/* Like build_function, for a pair without names: a node that names its two is wrapped. */
const Node *build_pair_function(Builder *builder, const Argument *function, const Type *first,
                                const Type *second);

/* A function argument whose result is conformed to a type. */
typedef struct {
  const Argument *function;
  const Type *result;
  const char *what, *hint; /* for the error; the hint may be NULL */
} Conformed;

const Node *emit_conformed(void *state, Builder *builder, const Node *argument);
/* A callback is conformed. A node keeps its type, for the operation's rule to judge. */
Argument conformed_argument(Conformed *conformed);
/* A loop's step: (<carry,element> -> carry). */
const Node *build_step(Builder *builder, const Argument *function, const Type *carry,
                       const Type *element);
extern const char carry_hint[];

/* The shape that a tensor of that type has when there is nothing to go by: open sizes are 0. */
Shape shape_when_empty(const Shape *shape);
/* A tensor operation on two values. Takes both; NULL for either gives NULL. */
Value *run_binary(const Op *op, Value *x, Value *y, Error *error);
/* Takes the tensor; NULL gives NULL. */
Value *run_cast(Value *tensor, DType dtype, Error *error);

/* A sequence of each client's member. */
Value *list_members(Evaluator *evaluator, const Value *federated);
/* Calls a function on a pair. Takes `first`; NULL for either gives NULL. */
Value *call_on_pair(Evaluator *evaluator, Value *function, Value *first, Value *second);
/* Gives the container if it was filled, and otherwise releases it. */
Value *value_if(bool filled, Value *container);
/* Passes on the result of work on one client, whom a failure then names. */
static inline Value *at_client(Value *result, size_t client, Error *error) {
  if (result == NULL) error_add_note(error, "at %s %zu", activity_participant(), client);
  return result;
}

#endif
