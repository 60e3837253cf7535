/* Shamir's secret sharing, over the scalars of libsodium's Ristretto group. */
#ifndef HANSA_PRIVACY_SHARES_H
#define HANSA_PRIVACY_SHARES_H

#include <sodium.h>

#include "base/error.h"

typedef struct {
  unsigned char bytes[crypto_core_ristretto255_SCALARBYTES];
} Share;

/* Gives each party a share, of which any `threshold` recover the secret and fewer tell nothing. */
bool shares_split(const Share *secret, size_t threshold, const uint32_t *parties, size_t count,
                  Share *shares, Error *error);

/* What each of these distinct parties' shares counts for, when they all take part. */
void shares_weigh(const uint32_t *parties, size_t count, Share *weights);
/* Adds a share to a secret that started at zero. */
void shares_add(Share *secret, const Share *share, const Share *weight);

#endif
