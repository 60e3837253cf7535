/* Values as integers whose wrapping sum is the sum of the values.
 *
 * An integer keeps its size, so a program sends no more than its dtypes hold. A float is signed
 * digits of 48 bits in 8 bytes each, half of them after the point: two for float32 and four for
 * float64. The first word counts the floats that do not fit. */
#ifndef HANSA_PRIVACY_DIGITS_H
#define HANSA_PRIVACY_DIGITS_H

#include "privacy/words.h"
#include "values/value.h"

/* False unless the type holds only integers and floats of known shapes, unplaced or at the server.
 */
bool digits_lay_out(const Type *type, WordLayout *layout);
/* For memory_free. */
uint64_t *digits_encode(const Value *value, const WordLayout *layout, Error *error);
Value *digits_decode(const uint64_t *words, const Type *type, const WordLayout *layout,
                     Error *error);

#endif
