/* Cutting a function out of a flat list of locals: what is wanted, given some of the variables. */
#ifndef HANSA_COMPILER_CUT_H
#define HANSA_COMPILER_CUT_H

#include "compiler/stages.h"
#include "ir/captures.h"

/* Set the first three members. `drawn` is optional and shared between the parts of one form, so
 * that no impure call is copied into two of them. */
typedef struct {
  Builder *builder;
  LocalList locals;
  Map *drawn;
  Scope scope;
  Replay replay; /* bind the given variables here */
} Cut;

/* As scope_open. */
const Node *cut_open(Cut *cut, const Type *parameter);
/* Copies the locals that the node needs and that are not given, and gives the node as an atom. */
const Node *cut_take(Cut *cut, const Node *wanted);
/* As scope_close. */
const Node *cut_close(Cut *cut, const Node *result);

static inline LocalList locals_of(const Node *lambda) {
  const Node *body = lambda->lambda.body;
  bool block = body->kind == NODE_BLOCK;
  return (LocalList){block ? (Local *)body->block.locals : NULL, block ? body->block.count : 0, 0};
}

bool node_is_closed(Builder *builder, const Node *node);
/* For messages: "sum", or "secure sum bitwidth". */
Label call_noun(const Node *call);
/* Fails at the call: "this broadcast depends on the sum on line 12". */
void refuse_dependency(Builder *builder, const Node *call, const Node *cause);

#endif
