/* Values as 64-bit words whose wrapping sum is the sum of the values.
 *
 * An integer is one word. A float is signed digits of 48 bits, half of them after the point: two
 * for float32 and four for float64. A last word counts the floats that do not fit. */
#ifndef HANSA_PRIVACY_DIGITS_H
#define HANSA_PRIVACY_DIGITS_H

#include "values/value.h"

/* 0 unless the type holds only integers and floats of known shapes, unplaced or at the server. */
size_t digits_count(const Type *type);
/* For memory_free. */
uint64_t *digits_encode(const Value *value, const Type *type, Error *error);
Value *digits_decode(const uint64_t *words, const Type *type, Error *error);

#endif
