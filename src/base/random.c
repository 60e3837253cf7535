#include "base/random.h"

#include <math.h>
#include <string.h>

#include "base/map.h"

/* The last counter word keeps derived keys apart from drawn numbers. */
enum { DOMAIN_DRAW = 0, DOMAIN_FOLD = 1 };

void random_philox(RandomKey key, const uint32_t counter[4], uint32_t out[4]) {
  uint32_t a = counter[0], b = counter[1], c = counter[2], d = counter[3];
  for (int round = 0; round < 10; round++) {
    uint64_t first = UINT64_C(0xD2511F53) * a, second = UINT64_C(0xCD9E8D57) * c;
    a = (uint32_t)(second >> 32) ^ b ^ key.words[0];
    b = (uint32_t)second;
    c = (uint32_t)(first >> 32) ^ d ^ key.words[1];
    d = (uint32_t)first;
    key.words[0] += 0x9E3779B9;
    key.words[1] += 0xBB67AE85;
  }
  memcpy(out, (uint32_t[]){a, b, c, d}, 4 * sizeof *out);
}

static void generate(RandomKey key, uint64_t number, uint32_t domain, uint32_t out[4]) {
  random_philox(key, (uint32_t[]){(uint32_t)number, (uint32_t)(number >> 32), 0, domain}, out);
}

RandomKey random_key(uint64_t seed) {
  return (RandomKey){{(uint32_t)seed, (uint32_t)(seed >> 32)}};
}

RandomKey random_fold(RandomKey key, uint64_t number) {
  uint32_t block[4];
  generate(key, number, DOMAIN_FOLD, block);
  return (RandomKey){{block[0], block[1]}};
}

RandomKey random_fold_text(RandomKey key, const char *text, size_t length) {
  return random_fold(key, hash_bytes(text, length));
}

uint32_t random_bits(RandomStream *stream) {
  if (stream->drawn % 4 == 0) generate(stream->key, stream->drawn / 4, DOMAIN_DRAW, stream->block);
  return stream->block[stream->drawn++ % 4];
}

uint32_t random_below(RandomStream *stream, uint32_t bound) {
  /* Multiply and shift, rejecting the few draws that would favour some results. */
  for (;;) {
    uint64_t product = (uint64_t)random_bits(stream) * bound;
    uint32_t low = (uint32_t)product;
    if (low >= bound || low >= (0U - bound) % bound) return (uint32_t)(product >> 32);
  }
}

double random_uniform(RandomStream *stream) {
  uint64_t high = random_bits(stream);
  return (double)((high << 32 | random_bits(stream)) >> 11) * 0x1p-53;
}

void random_normal_pair(RandomStream *stream, double out[2]) {
  double radius = sqrt(-2 * log(1 - random_uniform(stream)));
  double angle = 2 * M_PI * random_uniform(stream);
  out[0] = radius * cos(angle);
  out[1] = radius * sin(angle);
}

void random_shuffle(RandomStream *stream, uint32_t *items, size_t count) {
  for (size_t left = count; left > 1; left--) {
    uint32_t chosen = random_below(stream, (uint32_t)left), item = items[chosen];
    items[chosen] = items[left - 1];
    items[left - 1] = item;
  }
}

RandomKey random_key_for(uint64_t seed, const char *purpose) {
  return random_fold_text(random_key(seed), purpose, strlen(purpose));
}
