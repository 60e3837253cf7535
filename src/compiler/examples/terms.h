/* What each leaf of a private sum's terms is made of, for a few examples at once. */
#ifndef HANSA_COMPILER_EXAMPLES_TERMS_H
#define HANSA_COMPILER_EXAMPLES_TERMS_H

#include "compiler/examples/lockstep.h"
#include "ops/tensor.h"

enum { MOST_TURNS = 4 };

/* One leaf of the terms. It is a core, which is then only scaled, reshaped and transposed. */
typedef struct {
  const Node *core, *scale;
  const Node *turns[MOST_TURNS]; /* the transposes, last first */
  size_t turn_count, elements;
  size_t copies;            /* that the function makes after the core */
  const Node *left, *right; /* [examples, depth, rows] and [examples, depth, columns] */
  const Node *whole;        /* in their place: [examples, 1, elements] */
  bool varies;              /* if not, `whole` has one row for all the examples */
} Term;

typedef struct {
  Builder *builder;
  Lockstep examples;
  Term *terms;
  size_t count;
} Clipping;

/* Builds the function on the rows in the open scope, and describes each leaf of its result. */
void clipping_read_terms(Clipping *clipping, const Node *function, const Node *rows);

static inline const Node *integers(Builder *builder, int64_t first, int64_t second, int64_t third) {
  return build_integers(builder, (int64_t[]){first, second, third}, 3);
}

static inline const Node *widened(Builder *builder, const Node *x) {
  return build_cast(builder, x, DTYPE_FLOAT64);
}
static inline const Node *real(Builder *builder, double x) {
  return build_scalar(builder, DTYPE_FLOAT64, x);
}

static inline const Shape *shape_of(Clipping *clipping, const Node *atom) {
  const Node *first = lockstep_first(&clipping->examples, atom);
  return first != NULL && type_is_fixed(first->type) ? &first->type->shape : NULL;
}

#endif
