/* Calls of rows written as text, and run on both the reference and the compiled path.
 *
 *   matmul; float32[1,2] 1 2; float32[1,2] 3 4; (); (1)
 *
 * A tensor is its type and its elements. If floats are left out, they are seeded random numbers
 * from 0.5 to 1.5. Compile-time integers stand in parentheses. */
#ifndef HANSA_TESTS_OPS_CALLS_H
#define HANSA_TESTS_OPS_CALLS_H

#include <criterion/criterion.h>

#include "ir/builder.h"
#include "ir/op.h"

/* How much the types of a call's operands say. */
typedef enum { KNOWN_SIZES, UNKNOWN_SIZES, UNKNOWN_RANK, KNOWLEDGE_COUNT } Knowledge;

typedef struct {
  const char *text;
  const Op *op;
  size_t count;
  Value *operands[MAX_PARAMETERS + 1]; /* a case may put its result after them */
} Call;

/* For a suite's .init and .fini. Nodes and values from here last until the test ends. */
void calls_start(void);
void calls_end(void);
extern Builder *const calls_builder;

Value *keep_value(Value *value);
Value *tensor_from_text(const char *text);
Call call_from_text(const char *text);
const Type *tensor_type_of(const Value *tensor, Knowledge knowledge);

/* A lambda of a struct of the operands whose dtype is in the set; the others become literals. NULL,
 * with the builder's error, if the types do not fit the row. */
const Node *call_lambda(const Call *call, Knowledge knowledge, unsigned dtypes, Value **argument);
/* The lambda of the source's entry point, or NULL with the builder's error. */
const Node *lambda_from_source(const char *source);

/* Both paths must agree, or both fail, which gives NULL with the builder's error. */
Value *run_both_ways(const Node *lambda, Value *argument);
/* The builder's error must have this in its message or hint. Clears the error. */
void assert_refused(const char *expected, const char *context);
void assert_values_close(const Value *actual, const Value *expected, const char *context);

/* For a lambda from float64 tensors to a loss: a lambda that gives its gradient. */
const Node *gradient_lambda(const Node *lambda);
/* Holds the gradient against central differences, and so too the gradient of the gradient. */
void assert_gradients(const Node *lambda, Value *argument, const char *context);

#endif
