/* Tells how the designs of two separate fits relate. */
#ifndef HANSA_DATA_FORMULA_NESTING_H
#define HANSA_DATA_FORMULA_NESTING_H

#include "data/formula/design.h"

/* These say whether two likelihoods are of the same thing. Which level is the event does not count.
 */
bool designs_share_outcome(const Design *first, const Design *second);
bool designs_share_weights(const Design *first, const Design *second);
bool designs_share_strata(const Design *first, const Design *second);

bool designs_share_offsets(const Design *first, const Design *second);
/* Whether the larger can give every linear predictor that the smaller can, whatever their reference
 * levels. So `x` is within `factor(x)`, and `a + b` within `a:b`. */
bool design_is_within(const Design *smaller, const Design *larger);

#endif
