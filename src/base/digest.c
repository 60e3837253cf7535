#include "base/digest.h"

#include <string.h>

void hash_begin(Hash *hash) {
  /* This only picks the fastest code; the portable one gives the same hash. */
  (void)!sodium_init();
  crypto_generichash_init(hash, NULL, 0, crypto_generichash_BYTES);
}

void hash_add(Hash *hash, const void *bytes, size_t length) {
  if (length > 0) crypto_generichash_update(hash, bytes, length);
}

void hash_add_count(Hash *hash, uint64_t count) { hash_add(hash, &count, sizeof count); }

void hash_add_text(Hash *hash, const char *text) { hash_add(hash, text, strlen(text) + 1); }

Digest hash_finish(Hash *hash) {
  unsigned char bytes[crypto_generichash_BYTES];
  Digest digest;
  crypto_generichash_final(hash, bytes, sizeof bytes);
  sodium_bin2hex(digest.text, sizeof digest.text, bytes, sizeof bytes);
  return digest;
}

Digest digest_bytes(const void *bytes, size_t length) {
  Hash hash;
  hash_begin(&hash);
  hash_add(&hash, bytes, length);
  return hash_finish(&hash);
}
