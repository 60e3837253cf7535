/* Reverse-mode differentiation. */
#ifndef HANSA_COMPILER_AUTODIFF_H
#define HANSA_COMPILER_AUTODIFF_H

#include "ir/builder.h"

/* Builds <value,gradient> of the lambda at x in the open scope, as ordinary IR. The lambda is
 * call-dominant, binds each variable once, and holds no `grad` and no operation that has `expand`.
 *
 * Code inside n nested branches or loops is built at most n + 1 times, and its gradient once. */
const Node *build_gradient(Builder *builder, const Node *lambda, const Node *x);

#endif
