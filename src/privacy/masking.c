/* What both ends of secure aggregation do. */
#include "privacy/masking.h"

#include <string.h>

static void apply(const unsigned char key[SECRET_KEY_BYTES], const char *label, bool adds,
                  uint64_t *words, const WordLayout *layout) {
  unsigned char own[SECRET_KEY_BYTES];
  crypto_generichash(own, sizeof own, (const unsigned char *)label, strlen(label), key,
                     SECRET_KEY_BYTES);
  words_add_stream(layout, words, own, adds);
  sodium_memzero(own, sizeof own);
}

void masking_apply_own(const Share *seed, bool adds, uint64_t *words, const WordLayout *layout) {
  apply(seed->bytes, "own mask", adds, words, layout);
}

bool masking_apply_pair(const Share *key, const Advert *peer, bool adds, uint64_t *words,
                        const WordLayout *layout) {
  unsigned char agreed[crypto_box_BEFORENMBYTES];
  if (crypto_box_beforenm(agreed, peer->masking_key, key->bytes) != 0) return false;
  apply(agreed, "pair mask", adds, words, layout);
  sodium_memzero(agreed, sizeof agreed);
  return true;
}

Wire__Note *notes_add(Notes *notes, Packer *packer, uint32_t party, size_t body_bytes) {
  Wire__Note *note = new_message(packer, note);
  uint8_t *body = packer_allocate(packer, body_bytes, 1);
  if (body == NULL) return NULL;
  note->party = party;
  note->body = (ProtobufCBinaryData){body_bytes, body};
  return notes->items[notes->count++] = note;
}
