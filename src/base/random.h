/* Repeatable random numbers from Philox4x32-10, a counter-based generator. Not for secrets. */
#ifndef HANSA_BASE_RANDOM_H
#define HANSA_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Programs see a key as a uint32[2] tensor with this layout. */
typedef struct {
  uint32_t words[2];
} RandomKey;

void random_philox(RandomKey key, const uint32_t counter[4], uint32_t out[4]);

RandomKey random_key(uint64_t seed);
static inline uint64_t random_key_bits(RandomKey key) {
  return key.words[0] | (uint64_t)key.words[1] << 32;
}
/* A key that is independent of its parent, and of those folded with other numbers. */
RandomKey random_fold(RandomKey key, uint64_t number);
RandomKey random_fold_text(RandomKey key, const char *text, size_t length);
/* The key that a seed gives for one purpose, such as "split". */
RandomKey random_key_for(uint64_t seed, const char *purpose);

/* Draws from one key in turn. Start from {.key = key}. */
typedef struct {
  RandomKey key;
  uint64_t drawn;
  uint32_t block[4];
} RandomStream;

uint32_t random_bits(RandomStream *stream);
/* Uniform on [0, bound), with no bias. The bound is at least 1. */
uint32_t random_below(RandomStream *stream, uint32_t bound);
/* Uniform on [0, 1), with 53 random bits. */
double random_uniform(RandomStream *stream);
/* Two independent standard normal numbers. */
void random_normal_pair(RandomStream *stream, double out[2]);
void random_shuffle(RandomStream *stream, uint32_t *items, size_t count);

#endif
