/* Operators, and the arithmetic that operations cannot do: on exact integers, and on other
 * constants. */
#include <string.h>

#include "lang/workspace.h"
#include "ops/tensor.h"

static bool constants_equal(const Term *a, const Term *b) {
  if (a->kind != b->kind)
    return term_is_number(a) && term_is_number(b) && term_real(a) == term_real(b);
  if (a->count != b->count) return false;
  switch (a->kind) {
  case TERM_INTEGER: return a->integer == b->integer;
  case TERM_FLOAT: return a->real == b->real;
  case TERM_BOOL: return a->truth == b->truth;
  case TERM_TEXT: return memcmp(a->text, b->text, a->count) == 0;
  case TERM_DTYPE: return a->dtype == b->dtype;
  case TERM_PLACEMENT: return a->placement == b->placement;
  default: break;
  }
  for (size_t i = 0; i < a->count; i++) {
    const char *first = name_at(a->names, i), *second = name_at(b->names, i);
    bool same_name = first != NULL && second != NULL ? strcmp(first, second) == 0 : first == second;
    if (!same_name || !constants_equal(a->items[i], b->items[i])) return false;
  }
  return true;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
  for (*result = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

static const Term *fold_integers(Workspace *workspace, const Op *op, int64_t a, int64_t b) {
  Builder *builder = workspace->builder;
  if (op == &op_divide || (op == &op_power && b < 0))
    return op_on(workspace, op, term_float(workspace, (double)a), term_float(workspace, (double)b));
  if ((op == &op_floor_divide || op == &op_modulo) && b == 0) {
    builder_fail(builder, "arithmetic", "this divides an integer by zero");
    return builder_hint(builder,
                        "check the divisor first, or keep it from zero with maximum(n, 1)");
  }
  int64_t result = 0;
  bool overflows = false;
  if (op == &op_add)
    overflows = __builtin_add_overflow(a, b, &result);
  else if (op == &op_subtract)
    overflows = __builtin_sub_overflow(a, b, &result);
  else if (op == &op_multiply)
    overflows = __builtin_mul_overflow(a, b, &result);
  else if (op == &op_power)
    overflows = power_overflows(a, b, &result);
  else if (op == &op_floor_divide && a == INT64_MIN && b == -1)
    overflows = true;
  else
    return NULL;
  if (!overflows) return term_integer(workspace, result);
  builder_fail(builder, "arithmetic", "the result is too large for an int64");
  return builder_hint(builder, "write one of the numbers as a float, such as 2.0");
}

static const Term *join_texts(Workspace *workspace, const Term *a, const Term *b) {
  size_t length = a->count + b->count;
  char *text = builder_allocate(workspace->builder, length + 1, 1);
  if (text == NULL) return NULL;
  memcpy(text, a->text, a->count);
  memcpy(text + a->count, b->text, b->count);
  return term_create(workspace, (Term){TERM_TEXT, .count = length, .text = text});
}

static const Term *fold_pair(Workspace *workspace, const Op *op, const Term *a, const Term *b) {
  if ((op == &op_equal || op == &op_not_equal) && a->constant && b->constant) {
    if (!builder_spend(workspace->builder, (a->size + a->count) / 16)) return NULL;
    return term_bool(workspace, constants_equal(a, b) == (op == &op_equal));
  }
  if (a->kind != b->kind) return NULL;
  if (a->kind == TERM_INTEGER) return fold_integers(workspace, op, a->integer, b->integer);
  if (a->kind == TERM_TEXT && op == &op_add) return join_texts(workspace, a, b);
  if (a->kind != TERM_BOOL) return NULL;
  if (op == &op_logical_and) return a->truth ? b : a;
  return op == &op_logical_or ? (a->truth ? a : b) : NULL;
}

const Term *fold_op(Workspace *workspace, const Op *op, const Term *const *operands, size_t count) {
  const Term *first = count > 0 ? operands[0] : NULL;
  if (first == NULL || op->element == ELEMENT_NONE) return NULL;
  if (count == 2 && operands[1] != NULL) return fold_pair(workspace, op, first, operands[1]);
  if (op == &op_logical_not && first->kind == TERM_BOOL) return term_bool(workspace, !first->truth);
  if (op == &op_negate && first->kind == TERM_INTEGER)
    return fold_integers(workspace, &op_subtract, 0, first->integer);
  return NULL;
}

const Term *apply_binary(Workspace *workspace, TokenKind symbol, const Term *left,
                         const Term *right) {
  static const Op *const ops[TOKEN_KIND_COUNT] = {[TOKEN_AND] = &op_logical_and,
                                                  [TOKEN_OR] = &op_logical_or,
                                                  [TOKEN_POWER] = &op_power,
                                                  [TOKEN_FLOOR_DIVIDE] = &op_floor_divide,
                                                  [TOKEN_EQUAL] = &op_equal,
                                                  [TOKEN_NOT_EQUAL] = &op_not_equal,
                                                  [TOKEN_LESS_EQUAL] = &op_less_equal,
                                                  [TOKEN_GREATER_EQUAL] = &op_less_equal,
                                                  [TOKEN_LESS] = &op_less,
                                                  [TOKEN_GREATER] = &op_less,
                                                  [TOKEN_PLUS] = &op_add,
                                                  [TOKEN_MINUS] = &op_subtract,
                                                  [TOKEN_STAR] = &op_multiply,
                                                  [TOKEN_SLASH] = &op_divide,
                                                  [TOKEN_PERCENT] = &op_modulo};
  bool swapped = symbol == TOKEN_GREATER || symbol == TOKEN_GREATER_EQUAL;
  return op_on(workspace, ops[symbol], swapped ? right : left, swapped ? left : right);
}
