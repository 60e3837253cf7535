#ifndef HANSA_TESTS_SUPPORT_COMPARE_H
#define HANSA_TESTS_SUPPORT_COMPARE_H

#include "values/value.h"

/* Floats may differ by tolerance * (1 + |expected|), and NaN matches NaN. All else is exact. On a
 * difference, the error shows both values. */
bool values_agree(Value *found, Value *expected, const Type *type, double tolerance, Error *error);

#endif
