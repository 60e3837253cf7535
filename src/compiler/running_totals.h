/* Lets a loop that scatters into zeros scatter into the total that its result is added to. */
#ifndef HANSA_COMPILER_RUNNING_TOTALS_H
#define HANSA_COMPILER_RUNNING_TOTALS_H

#include "ir/builder.h"

/* Rewrites
 *
 *     total + (for x in xs with own = zeros { own + scatter_add(...) })
 *
 * as the same loop with `own = total`, where `total` is a part of the lambda's parameter. It then
 * costs the rows that it adds, however large the total is. The lambda is call-dominant. */
const Node *compile_running_totals(Builder *builder, const Node *lambda);

#endif
