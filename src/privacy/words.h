/* A vector of integers of 8, 4, 2 and 1 bytes, which each wrap when two such vectors are added.
 * Secure aggregation masks and sends exactly these bytes.
 *
 * The integers of each size lie together, the widest first, and fill a whole number of 64-bit
 * words. */
#ifndef HANSA_PRIVACY_WORDS_H
#define HANSA_PRIVACY_WORDS_H

#include "base/secret.h"

enum { WORD_SIZES = 4 };

typedef struct {
  size_t counts[WORD_SIZES]; /* of the words that hold integers of 8 >> i bytes */
} WordLayout;

static inline size_t words_count(const WordLayout *layout) {
  size_t count = 0;
  for (size_t i = 0; i < WORD_SIZES; i++) count += layout->counts[i];
  return count;
}

/* `other` has the same layout, and need not be aligned. */
void words_add(const WordLayout *layout, uint64_t *words, const void *other);
/* Adds or takes away the ChaCha20 stream of that key. */
void words_add_stream(const WordLayout *layout, uint64_t *words,
                      const unsigned char key[SECRET_KEY_BYTES], bool adds);

#endif
