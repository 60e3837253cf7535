#ifndef HANSA_COMPILER_EXPAND_H
#define HANSA_COMPILER_EXPAND_H

#include "ir/builder.h"

/* Takes a closed lambda of any form. Gives one of the same type in call-dominant form, with `grad`
 * and every operation that has `expand` replaced by simpler operations. */
const Node *compile_expand(Builder *builder, const Node *lambda);

#endif
