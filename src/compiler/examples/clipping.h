/* Makes a private sum over examples cheap. As it is written, it stores a whole gradient for every
 * example of a sample, and works each one out alone. */
#ifndef HANSA_COMPILER_EXAMPLES_CLIPPING_H
#define HANSA_COMPILER_EXAMPLES_CLIPPING_H

#include "ir/builder.h"

/* The same function, in which each private_sum of a map over a private_sample is a fold over a few
 * examples at a time. It is for running, and neither for checking nor for sending. The lambda is
 * closed, and has been through compile_expand. */
const Node *compile_clipped_sums(Builder *builder, const Node *lambda);

#endif
