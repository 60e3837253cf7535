/* The secret is the polynomial's value at 0, so no party has that place. */
#include "privacy/shares.h"

#include "base/memory.h"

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

bool shares_split(const Share *secret, size_t threshold, const uint32_t *parties, size_t count,
                  Share *shares, Error *error) {
  Share *terms = memory_allocate(threshold, sizeof *terms, error);
  if (terms == NULL) return false;
  terms[0] = *secret;
  for (size_t i = 1; i < threshold; i++) crypto_core_ristretto255_scalar_random(terms[i].bytes);
  for (size_t i = 0; i < count; i++) {
    Share place = place_of(parties[i]);
    shares[i] = (Share){0};
    for (size_t power = threshold; power-- > 0;) {
      Share next = terms[power];
      shares_add(&next, &shares[i], &place);
      shares[i] = next;
    }
  }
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
