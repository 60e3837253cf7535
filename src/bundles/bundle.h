/* A bundle is a few named functions whose types fit together: a process or a deployment form. */
#ifndef HANSA_BUNDLES_BUNDLE_H
#define HANSA_BUNDLES_BUNDLE_H

#include "ir/builder.h"

enum { MAX_PARTS = 11, MAX_LABELS = 3 };

typedef struct Bundle Bundle;

typedef struct {
  const char *name;
  const char *parts[MAX_PARTS + 1]; /* ends with NULL */
  size_t required_count;            /* the parts after these may be left out */
  /* Fails the builder. Every part is a function, and the required ones are there. */
  void (*check)(Builder *builder, const Bundle *bundle);
  /* Forms only: fills the parts from an expanded lambda, and the reverse. */
  void (*split)(Builder *builder, const Node *lambda, Bundle *bundle);
  const Node *(*join)(Builder *builder, const Bundle *bundle);
} BundleKind;

struct Bundle {
  const BundleKind *kind;
  const Node *parts[MAX_PARTS];
  /* The names that a form's round gives its parameters and its results. Each may be NULL. */
  const char *parameter_names[MAX_LABELS], *result_names[MAX_LABELS];
};

/* `kinds` ends with NULL. */
const BundleKind *bundle_find_kind(Builder *builder, const BundleKind *const *kinds,
                                   const char *name);
/* The index of the part, or MAX_PARTS. */
size_t bundle_find_part(const BundleKind *kind, const char *name);
bool bundle_set(Builder *builder, Bundle *bundle, const char *name, const Node *function);
bool bundle_check(Builder *builder, const Bundle *bundle);

/* ---- For the kinds' checks. A slot is a piece of a part's type, and how to speak of it. ---- */

typedef struct {
  const Type *type; /* NULL for the parameter of a function with none, and after a failure */
  char text[96];
} Slot;

Slot slot_parameter(const Bundle *bundle, size_t part);
Slot slot_result(const Bundle *bundle, size_t part);
/* Refuses a slot that is not a struct of `count` fields. */
Slot slot_field(Builder *builder, Slot slot, size_t index, size_t count);
/* Refuses a slot that is not at that placement. */
Slot slot_member(Builder *builder, Slot slot, const Placement *placement);
void slot_expect(Builder *builder, Slot slot, bool holds, const char *expected);
void slot_feeds(Builder *builder, Slot source, Slot target);
void slot_is_absent(Builder *builder, Slot slot);

/* Whether every leaf is at the placement, or with NULL at any. */
bool leaves_are_placed(const Type *type, const Placement *placement);
/* Zips a struct of placed values, which may have none. Gives a placed value back as it is. */
const Node *build_placed(Builder *builder, const Node *value, const Placement *placement);
/* federated_map, on a function that is a node. */
const Node *build_mapped(Builder *builder, const Node *function, const Node *value);

#endif
