/* Takes transposes out of loops. A model from another framework stores its filters with their axes
 * in that framework's order, so each step would turn every filter and turn its gradient back. */
#ifndef HANSA_COMPILER_TURN_H
#define HANSA_COMPILER_TURN_H

#include "ir/builder.h"

/* The same function, in which each fold keeps its tensors in the order that its body reads them.
 * The lambda is closed, and has been through compile_expand. */
const Node *compile_turned_loops(Builder *builder, const Node *lambda);

#endif
