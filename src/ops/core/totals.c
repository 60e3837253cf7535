/* The operations of sums, means, extremes and secure sums, and their types. */
#include "ops/core/totals.h"

#include <string.h>

enum {
  AVERAGED = DTYPES_FLOAT | DTYPES_COMPLEX | 1 << DTYPE_FLOAT16,
  REAL = DTYPES_INTEGER | DTYPES_FLOAT | 1 << DTYPE_FLOAT16
};

Total total_of(const Op *op) {
  Total total = {.combine = &op_add, .weighted = op == &op_federated_weighted_mean};
  if (op == &op_federated_min) total.combine = &op_minimum;
  if (op == &op_federated_max) total.combine = &op_maximum;
  if (op == &op_federated_secure_sum_bitwidth) total.rule = SECURE_BITWIDTH;
  if (op == &op_federated_secure_modular_sum) total.rule = SECURE_MODULUS;
  total.mean = total.weighted || op == &op_federated_unweighted_mean;
  total.secure = op->secure;
  return total;
}

static const Type *expect_tensors(Builder *builder, Operand operand, const Type *member) {
  unsigned dtypes = operand.op->dtypes;
  if (member == NULL || type_is_tensors(member, dtypes)) return member;
  fail_operand(builder, operand,
               dtypes == AVERAGED         ? "tensors of floats"
               : dtypes == DTYPES_INTEGER ? "tensors of integers"
               : dtypes == REAL           ? "tensors of integers or floats"
                                          : "tensors of numbers");
  return builder_hint(builder, type_contains(member, TYPE_SEQUENCE)
                                   ? "reduce each sequence first, as with sequence_sum"
                                   : "convert them first with cast");
}

static const Type *expect_known(Builder *builder, Operand operand, const Type *member) {
  if (member == NULL || member->known) return member;
  fail_operand(builder, operand, "tensors of known sizes");
  return builder_hint(builder, "reduce the axes that vary first, as with reduce_sum");
}

static const Type *total_type(Builder *builder, const Op *op, const Type *argument) {
  Operand value = operand_of(op, argument, 0);
  const Type *member = expect_tensors(builder, value, expect_group_member(builder, value));
  if (op == &op_federated_sum) member = expect_known(builder, value, member);
  return type_at(builder, member, group_of(value.type)->outer);
}

static const Type *weighted_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *result = total_type(builder, op, argument);
  const Type *weight = expect_member(builder, operand_of(op, argument, 1),
                                     group_of(operand_of(op, argument, 0).type));
  if (weight == NULL) return NULL;
  if (dtype_in(weight->shape.dtype, REAL) && weight->shape.rank == 0) return result;
  return fail_operand(builder, operand_of(op, argument, 1), "one number at each client");
}

static const Node *build_mean(Builder *builder, const Op *op, const Argument *arguments) {
  (void)op;
  if (arguments[1].node == NULL)
    return build_on_zipped(builder, &op_federated_unweighted_mean, arguments);
  const Node *operands[] = {build_zipped(builder, arguments[0].node), arguments[1].node};
  return build_intrinsic(builder, &op_federated_weighted_mean, operands);
}

static bool bounds_fit(const Type *bound, const Type *member) {
  if (bound->kind == TYPE_TENSOR)
    return dtype_in(bound->shape.dtype, DTYPES_INTEGER) && bound->known &&
           shape_elements(&bound->shape) == 1;
  if (bound->kind != TYPE_STRUCT || member->kind != TYPE_STRUCT || bound->count != member->count)
    return false;
  for (size_t i = 0; i < bound->count; i++) {
    const char *name = bound->fields[i].name, *wanted = member->fields[i].name;
    bool same = name == NULL || wanted == NULL ? name == wanted : strcmp(name, wanted) == 0;
    if (!same || !bounds_fit(bound->fields[i].type, member->fields[i].type)) return false;
  }
  return true;
}

static const Type *secure_type(Builder *builder, const Op *op, const Type *argument) {
  const Type *result = total_type(builder, op, argument);
  Operand bound = operand_of(op, argument, 1);
  if (result == NULL || bounds_fit(bound.type, result->member)) return result;
  fail_operand(builder, bound, "one integer, or a struct of them with the value's fields");
  return builder_hint(builder, "every participant knows it, so it has no placement");
}

static const Node *build_secure(Builder *builder, const Op *op, const Argument *arguments) {
  const Node *operands[] = {build_zipped(builder, arguments[0].node), arguments[1].node};
  return build_intrinsic(builder, op, operands);
}

static const Type *sequence_sum_type(Builder *builder, const Op *op, const Type *argument) {
  Operand sequence = operand_of(op, argument, 0);
  return expect_known(builder, sequence,
                      expect_tensors(builder, sequence, expect_element(builder, sequence)));
}

static const Node *emit_sum(void *state, Builder *builder, const Node *pair) {
  (void)state;
  return apply(builder, &op_add, build_select(builder, pair, 0), build_select(builder, pair, 1));
}

static const Node *expand_sequence_sum(Builder *builder, const Op *op,
                                       const Node *const *operands) {
  (void)op;
  Argument arguments[] = {{.node = operands[0]},
                          {.node = build_zeros(builder, operands[0]->type->member)},
                          {.emit = emit_sum}};
  return build_operator(builder, &op_sequence_reduce, arguments, COUNT_OF(arguments));
}

const Op op_sequence_sum = {
    .name = "sequence_sum",
    .summary = "Adds up the elements of a sequence.",
    .kind = OP_LOCAL,
    .parameters = {{.name = "sequence"}},
    .build = build_on_sequence,
    .dtypes = DTYPES_NUMBER,
    .type = sequence_sum_type,
    .evaluate = total_evaluate,
    .expand = expand_sequence_sum,
};

const Op op_federated_mean = {
    .name = "federated_mean",
    .summary = "Averages the clients' values, with weights if given; with no clients, gives NaN.",
    .kind = OP_OPERATOR,
    .parameters = {{.name = "value"}, {.name = "weight", .optional = true}},
    .build = build_mean,
};

/* clang-format off */
#define ROW(uri, set, text, ...)                                                                   \
  {.name = #uri, .summary = (text), .kind = OP_FEDERATED_AGGREGATE, .dtypes = (set),               \
   .evaluate = total_evaluate, .fold = total_fold, __VA_ARGS__}
#define PLAIN .parameters = {{.name = "value"}}, .build = build_on_zipped, .type = total_type
#define SECURE(bound)                                                                              \
  .parameters = {{.name = "value"}, {.name = (bound)}}, .build = build_secure, .type = secure_type, .secure = true
/* clang-format on */

const Op op_federated_sum =
    ROW(federated_sum, DTYPES_NUMBER, "Adds up the clients' values; integers wrap.", PLAIN);
const Op op_federated_min =
    ROW(federated_min, REAL, "The least of the clients' values, element by element.", PLAIN);
const Op op_federated_max =
    ROW(federated_max, REAL, "The greatest of the clients' values, element by element.", PLAIN);
const Op op_federated_unweighted_mean =
    ROW(federated_mean, AVERAGED, "Averages the clients' values.", PLAIN, .internal = true);
const Op op_federated_weighted_mean = ROW(
    federated_weighted_mean, AVERAGED, "Averages the clients' values, with weights.",
    .parameters = {{.name = "value"}, {.name = "weight"}}, .type = weighted_type, .internal = true);

const Op op_federated_secure_sum =
    ROW(federated_secure_sum, DTYPES_INTEGER,
        "Marks a sum of integers from 0 to max_input whose terms a backend should hide.",
        SECURE("max_input"));
const Op op_federated_secure_sum_bitwidth =
    ROW(federated_secure_sum_bitwidth, DTYPES_INTEGER,
        "Like federated_secure_sum, for integers from 0 to 2^bitwidth - 1.", SECURE("bitwidth"));
const Op op_federated_secure_modular_sum =
    ROW(federated_secure_modular_sum, DTYPES_INTEGER,
        "Like federated_secure_sum, for any integers, modulo the modulus.", SECURE("modulus"));
