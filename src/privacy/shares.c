/* The secret is the polynomial's value at 0, so no party has that place. */
#include "privacy/shares.h"

#include <string.h>

#include "base/memory.h"

enum { SCALAR_LIMBS = 4, WIDE_LIMBS = 8, SPARE_BITS = 256 };

__extension__ typedef unsigned __int128 Wide;

static Share place_of(uint32_t party) {
  Share place = {0};
  for (int i = 0; i < 8; i++) place.bytes[i] = (unsigned char)(((uint64_t)party + 1) >> 8 * i);
  return place;
}

void shares_add(Share *secret, const Share *share, const Share *weight) {
  Share product;
  crypto_core_ristretto255_scalar_mul(product.bytes, share->bytes, weight->bytes);
  crypto_core_ristretto255_scalar_add(secret->bytes, secret->bytes, product.bytes);
}

static void reduce(uint64_t limbs[WIDE_LIMBS], Share *result) {
  crypto_core_ristretto255_scalar_reduce(result->bytes, (const unsigned char *)limbs);
  memset(limbs, 0, WIDE_LIMBS * sizeof *limbs);
  memcpy(limbs, result, sizeof *result);
}

/* Horner's rule. A place is small, so many steps fit in 512 bits before they need reducing. How
 * many depends only on the place, which is public. */
static Share evaluate(const Share *terms, size_t count, uint64_t place) {
  size_t steps = SPARE_BITS / (size_t)(64 - __builtin_clzll(place));
  uint64_t limbs[WIDE_LIMBS] = {0}, term[WIDE_LIMBS] = {0};
  Share value = {0};
  while (count-- > 0) {
    memcpy(term, &terms[count], SCALAR_LIMBS * sizeof *term);
    Wide carry = 0;
    for (size_t i = 0; i < WIDE_LIMBS; i++, carry >>= 64) {
      carry += (Wide)limbs[i] * place + term[i];
      limbs[i] = (uint64_t)carry;
    }
    if (count % steps == 0) reduce(limbs, &value);
  }
  sodium_memzero(limbs, sizeof limbs);
  sodium_memzero(term, sizeof term);
  return value;
}

bool shares_split(const Share *secret, size_t threshold, const uint32_t *parties, size_t count,
                  Share *shares, Error *error) {
  Share *terms = memory_allocate(threshold, sizeof *terms, error);
  if (terms == NULL) return false;
  terms[0] = *secret;
  for (size_t i = 1; i < threshold; i++) crypto_core_ristretto255_scalar_random(terms[i].bytes);
  for (size_t i = 0; i < count; i++)
    shares[i] = evaluate(terms, threshold, (uint64_t)parties[i] + 1);
  sodium_memzero(terms, threshold * sizeof *terms);
  memory_free(terms);
  return true;
}

void shares_weigh(const uint32_t *parties, size_t count, Share *weights) {
  for (size_t i = 0; i < count; i++) {
    Share own = place_of(parties[i]), above = {{1}}, below = {{1}}, gap;
    for (size_t j = 0; j < count; j++) {
      if (j == i) continue;
      Share other = place_of(parties[j]);
      crypto_core_ristretto255_scalar_sub(gap.bytes, other.bytes, own.bytes);
      crypto_core_ristretto255_scalar_mul(above.bytes, above.bytes, other.bytes);
      crypto_core_ristretto255_scalar_mul(below.bytes, below.bytes, gap.bytes);
    }
    crypto_core_ristretto255_scalar_invert(gap.bytes, below.bytes);
    crypto_core_ristretto255_scalar_mul(weights[i].bytes, above.bytes, gap.bytes);
  }
}
