/* What every front end shares: defaults, auto-zip, the typing of numbers and struct arithmetic. */
#ifndef HANSA_OPS_OPERATOR_H
#define HANSA_OPS_OPERATOR_H

#include "ir/builder.h"
#include "ir/op.h"

/* Applies an operation as a user means it. Arguments go by parameter, and those past `count` are
 * left out. Integers may be given as a number, a bool, an integer literal or a struct of numbers; a
 * dtype as its number. Elementwise operations map over structs leaf by leaf. */
const Node *build_operator(Builder *builder, const Op *op, const Argument *arguments, size_t count);

/* The same for nodes alone: apply(builder, &op_add, a, b). */
const Node *build_operator_on(Builder *builder, const Op *op, const Node *const *nodes,
                              size_t count);
#define apply(builder, op, ...)                                                                    \
  build_operator_on(builder, op, (const Node *[]){__VA_ARGS__},                                    \
                    COUNT_OF(((const Node *[]){__VA_ARGS__})))

/* A function argument as a local function. A callback is traced for that parameter type, which is
 * NULL for none; a node is given back as it is. */
const Node *build_function(Builder *builder, const Argument *function, const Type *parameter);

/* A field of a struct, or of a placed struct, which stays placed. */
const Node *build_field(Builder *builder, const Node *source, size_t index);
/* Like build_conform, but zips a struct of placed values where one placed value is wanted. */
const Node *build_argument(Builder *builder, const Node *value, const Type *type, const char *what);

#endif
