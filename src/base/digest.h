/* Fingerprints: 256-bit BLAKE2b hashes, in hexadecimal. They are stored, so they never change. */
#ifndef HANSA_BASE_DIGEST_H
#define HANSA_BASE_DIGEST_H

#include <sodium.h>

typedef struct {
  char text[2 * crypto_generichash_BYTES + 1];
} Digest;

typedef crypto_generichash_state Hash;

void hash_begin(Hash *hash);
void hash_add(Hash *hash, const void *bytes, size_t length);
void hash_add_count(Hash *hash, uint64_t count);
void hash_add_text(Hash *hash, const char *text);
Digest hash_finish(Hash *hash);
Digest digest_bytes(const void *bytes, size_t length);

#endif
