#include "base/secret.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/activity.h"

void secret_open(Secret *secret) {
  /* This only picks the fastest code. */
  (void)!sodium_init();
  secret->blocks = secret->left = 0;
  randombytes_buf(secret->key, sizeof secret->key);
}

void secret_write_hex(char *text, size_t digit_count) {
  randombytes_buf(text, digit_count);
  for (size_t i = 0; i < digit_count; i++) text[i] = "0123456789abcdef"[text[i] & 15];
  text[digit_count] = '\0';
}

void secret_derive(Secret *secret, const unsigned char key[SECRET_KEY_BYTES], const void *label,
                   size_t length) {
  secret->blocks = secret->left = 0;
  crypto_generichash(secret->key, sizeof secret->key, label, length, key, SECRET_KEY_BYTES);
}

void secret_close(Secret *secret) { sodium_memzero(secret, sizeof *secret); }

void noise_open(Secret *secret, char purpose, uint64_t label) {
  const NoiseSource *source = activity()->noise;
  if (source == NULL || !source->seeded)
    secret_open(secret);
  else
    secret_derive(secret, source->seed, (uint64_t[]){(uint64_t)purpose, source->round, label},
                  3 * sizeof label);
}

uint64_t secret_bits(Secret *secret) {
  if (secret->left == 0) {
    crypto_stream_chacha20((unsigned char *)secret->words, sizeof secret->words,
                           (const unsigned char *)&secret->blocks, secret->key);
    secret->blocks++;
    secret->left = SECRET_BLOCK_WORDS;
  }
  return secret->words[--secret->left];
}

__extension__ typedef unsigned __int128 Wide;

static Wide wide_below(Secret *secret, Wide bound) {
  uint64_t high = (uint64_t)((bound - 1) >> 64), top = high != 0 ? high : (uint64_t)(bound - 1);
  Wide mask = top != 0 ? UINT64_MAX >> __builtin_clzll(top) : 0, drawn;
  if (high != 0) mask = mask << 64 | UINT64_MAX;
  do {
    drawn = secret_bits(secret);
    if (mask > UINT64_MAX) drawn = drawn << 64 | secret_bits(secret);
  } while ((drawn & mask) >= bound);
  return drawn & mask;
}

uint64_t secret_below(Secret *secret, uint64_t bound) {
  return (uint64_t)wide_below(secret, bound);
}

bool secret_chance(Secret *secret, double chance) {
  return chance >= 1 || (chance > 0 && secret_bits(secret) < (uint64_t)(chance * 0x1p64));
}

/* True with the chance exp(-above / below). */
static bool exponential_chance(Secret *secret, Wide above, Wide below) {
  for (; above > below; above -= below)
    if (!exponential_chance(secret, 1, 1)) return false;
  uint64_t trial = 1;
  while (wide_below(secret, below) < above && secret_below(secret, trial) == 0) trial++;
  return trial % 2 == 1;
}

static int64_t discrete_laplace(Secret *secret, uint64_t scale) {
  for (;;) {
    uint64_t size = secret_below(secret, scale);
    if (!exponential_chance(secret, size, scale)) continue;
    while (exponential_chance(secret, 1, 1)) size += scale;
    bool negative = secret_bits(secret) % 2 == 1;
    if (!negative || size > 0) return negative ? -(int64_t)size : (int64_t)size;
  }
}

int64_t secret_discrete_normal(Secret *secret, double deviation) {
  enum { STEPS = 256 };
  if (deviation <= 0) return 0;
  /* The variance is scale * centre / STEPS, which keeps every quantity a whole number. */
  uint64_t scale = (uint64_t)deviation + 1,
           centre = (uint64_t)(deviation * deviation * STEPS / (double)scale * (1 + 0x1p-40)) + 1;
  for (;;) {
    int64_t drawn = discrete_laplace(secret, scale);
    Wide size = (Wide)llabs(drawn) * STEPS, gap = size > centre ? size - centre : centre - size;
    if (exponential_chance(secret, gap * gap, (Wide)2 * STEPS * scale * centre)) return drawn;
  }
}
