#include "privacy/words.h"

#include <sodium.h>
#include <string.h>

enum { CHUNK_WORDS = 2048 };

/* The top bit of each integer in a word. Adding those apart keeps a carry out of its neighbour. */
static const uint64_t top_bits[WORD_SIZES] = {0x8000000000000000, 0x8000000080000000,
                                              0x8000800080008000, 0x8080808080808080};

static void add_words(uint64_t *restrict words, const unsigned char *restrict other, size_t count,
                      uint64_t tops, bool adds) {
  /* a - b is ~(~a + b). */
  uint64_t flip = adds ? 0 : UINT64_MAX;
  for (size_t i = 0; i < count; i++) {
    uint64_t a = words[i] ^ flip, b;
    memcpy(&b, other + i * sizeof b, sizeof b);
    words[i] = ((a & ~tops) + (b & ~tops)) ^ ((a ^ b) & tops) ^ flip;
  }
}

void words_add(const WordLayout *layout, uint64_t *words, const void *other) {
  for (size_t size = 0, at = 0; size < WORD_SIZES; at += layout->counts[size++])
    add_words(words + at, (const unsigned char *)other + at * sizeof *words, layout->counts[size],
              top_bits[size], true);
}

void words_add_stream(const WordLayout *layout, uint64_t *words,
                      const unsigned char key[SECRET_KEY_BYTES], bool adds) {
  unsigned char stream[CHUNK_WORDS * sizeof *words];
  uint64_t nonce = 0;
  size_t used = 0;
  for (size_t size = 0; size < WORD_SIZES; size++)
    for (size_t left = layout->counts[size]; left > 0; nonce++) {
      size_t count = left < CHUNK_WORDS ? left : CHUNK_WORDS;
      crypto_stream_chacha20(stream, count * sizeof *words, (const unsigned char *)&nonce, key);
      add_words(words, stream, count, top_bits[size], adds);
      words += count, left -= count;
      if (count > used) used = count;
    }
  sodium_memzero(stream, used * sizeof *words);
}
