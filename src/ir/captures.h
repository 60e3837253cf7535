/* What a function uses from outside, and turning that into parameters. */
#ifndef HANSA_IR_CAPTURES_H
#define HANSA_IR_CAPTURES_H

#include "ir/builder.h"

/* One leaf of a variable, or all of it if `type` is the variable's. */
typedef struct {
  const Variable *variable;
  size_t leaf;
  const Type *type;
} Capture;

/* The captures of one variable are neighbours. */
typedef LIST(Capture) CaptureList;

/* Appends the leaves that call-dominant IR reads and does not bind, once each. */
bool captures_find(const Node *node, CaptureList *captures, Error *error);
/* The same for IR of any form, by whole variables. */
bool captures_find_whole(const Node *node, CaptureList *captures, Error *error);
/* A struct without names, with a field for each capture, and the captures as such a struct. */
const Type *captures_type(Builder *builder, const CaptureList *captures);
const Node *captures_atom(Builder *builder, const CaptureList *captures);
/* From here on, the replay reads the captures from `values`, an atom of that type. */
void captures_bind(Replay *replay, const CaptureList *captures, const Node *values);

/* The lambda with the parameter <P,G1,G2,...>. P is its own, or <> if it has none, and each G holds
 * one group of captures. The groups must cover all that it reads from outside. */
const Node *build_closed(Builder *builder, const Node *lambda, const CaptureList *groups,
                         size_t group_count);

#endif
