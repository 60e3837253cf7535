/* Which tensors of a function lie on a path from its parameter to its loss. Only those get a
 * cotangent. */
#ifndef HANSA_COMPILER_AUTODIFF_ACTIVITY_H
#define HANSA_COMPILER_AUTODIFF_ACTIVITY_H

#include "ir/builder.h"

/* A part of a value. Parts form a tree that follows structs and looks through sequences, so
 * <a,b>* has two leaves, as <a,b> does. A leaf is a strand: a tensor, or the tensors at one
 * position in every element. The cotangent of a strand is a tensor, or a sequence of tensors. */
typedef struct Part {
  const Type *type;     /* of an element, if it is a sequence */
  const Node *root;     /* the atom that it is a part of */
  struct Part *parent;  /* within that atom */
  size_t field, serial; /* its place in the parent, and in order of creation */
  size_t strand_count;
  bool in_sequence;
  struct Part **fields;
  struct Flow *flows[2]; /* out of it, and into it */
  bool reached[2];       /* from the parameter, and from the loss */
  const Node *cotangent; /* gathered so far; NULL is zero */
} Part;

typedef struct {
  Part **items;
  size_t count;
} Strands;

typedef struct {
  Builder *builder;
  Map parts;  /* variable to Part */
  Map bodies; /* call to what its functions hold */
  LIST(struct Flow *) flows;
  size_t part_count;
} Activity;

/* The lambda is call-dominant, and binds each variable once. Start from {.builder = builder}. */
bool activity_analyze(Activity *activity, const Node *lambda);
void activity_destroy(Activity *activity);

Part *part_of(Activity *activity, const Node *atom);
Part *part_of_variable(Activity *activity, const Variable *variable);
Strands strands_of(Activity *activity, Part *part);
/* The active strands from outside that the functions in a call use. */
Strands captured_strands(Activity *activity, const Node *call);

static inline bool strand_is_active(const Part *strand) {
  return strand->reached[0] && strand->reached[1];
}

/* What a function that is differentiated gives: the loss, or a struct that starts with it. */
static inline Part *loss_part(Part *result) {
  return result != NULL && result->fields != NULL ? result->fields[0] : result;
}

/* A call of sequence_map, sequence_reduce or sequence_scan, as the scan that it is a case of. What
 * the operation lacks is an empty struct. */
typedef struct {
  const Node *step;
  Part *sequence, *zero; /* operands */
  Part *element, *carry; /* what the step takes */
  Part *next, *output;   /* what the step gives */
  Part *last, *outputs;  /* results */
} Loop;

bool loop_describe(Activity *activity, const Local *local, Loop *loop);
/* Whether the operation only moves whole strands, each to the same position of its result. */
bool op_rearranges(const Op *op);

#endif
