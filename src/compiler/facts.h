/* What is known of how a value depends on clients' data. Facts live in the builder's arena. */
#ifndef HANSA_COMPILER_FACTS_H
#define HANSA_COMPILER_FACTS_H

#include "ir/node.h"

typedef enum {
  EXPOSES_NOTHING, /* public, or already through the mechanism */
  EXPOSES_OWN,     /* one client's data */
  EXPOSES_OTHERS   /* several clients', combined with no noise */
} Exposure;

/* The calls that a dependence came through, latest first. */
typedef struct Trail {
  const Node *call;
  const struct Trail *before;
} Trail;

typedef struct {
  Exposure exposure;
  const Trail *trail;
} Taint;

/* A Poisson sample, which may feed one private sum in the same run of the same function. */
typedef struct {
  double rate;
  size_t run;
  bool used;
} Sample;

/* What every element of an int32 or int64 tensor lies between. Either may be infinite. */
typedef struct {
  bool are_known;
  double least, most;
} Bounds;

/* With no parts, the taint holds for all that is in the value. */
typedef struct Fact {
  Taint taint;               /* with parts, only of a sequence's length */
  const struct Fact **parts; /* a struct's fields, or one for all of a sequence's elements */
  size_t count;
  int64_t length;     /* of a sequence, if it is fixed; else 0 */
  bool is_data;       /* the client's batches as they came, with each example once */
  const Shape *shape; /* of a tensor, if its type leaves sizes open that are the same on any data */
  Bounds bounds;
  Sample *sample; /* each element depends on one of its examples, and on nothing else private */
} Fact;

static inline Taint taint_join(Taint a, Taint b) { return b.exposure > a.exposure ? b : a; }

/* Each gives a clean fact after a failure. */
const Fact *fact_create(Builder *builder, Fact fact);
const Fact *fact_of_parts(Builder *builder, Fact fact, const Fact *const *parts, size_t count);
const Fact *fact_part(Builder *builder, const Fact *fact, size_t index);
/* What holds of a value that may be either. */
const Fact *fact_join(Builder *builder, const Fact *a, const Fact *b);
/* The same value, once it also depends on that. */
const Fact *fact_tainted(Builder *builder, const Fact *fact, Taint taint);

Taint fact_total(const Fact *fact);
/* Whether `fact` claims no more than `other` does. */
bool fact_covers(const Fact *fact, const Fact *other);

#endif
