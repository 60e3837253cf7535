/* Several aggregations as one fold, whose accumulator has a field for each. */
#ifndef HANSA_COMPILER_FOLDS_H
#define HANSA_COMPILER_FOLDS_H

#include "compiler/stages.h"

/* Says which aggregations take part. */
typedef bool FoldFilter(const Exchange *exchange);

/* Whether it has a fold and is not a secure sum. */
bool exchange_is_plain(const Exchange *exchange);
/* The aggregation's own fold, made in the open scope. */
bool exchange_fold(Builder *builder, const Exchange *exchange, Fold *fold);
/* What a client gives to it: a member, or <value,weight>. */
const Node *exchange_member(Builder *builder, const Exchange *exchange);

/* Each gives a lambda that may read what the aggregations' unplaced operands read. U is the type of
 * folds_members, and R has a field for each aggregation. */
const Node *folds_zero(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter);
/* (<A,U> -> A), or (<A,A> -> A) if `members` is NULL. */
const Node *folds_step(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                       const Type *state, const Type *members);
/* (A -> R) */
const Node *folds_report(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter,
                         const Type *state);
/* A struct of each one's exchange_member. */
const Node *folds_members(Builder *builder, const ExchangeList *exchanges, FoldFilter *filter);

#endif
