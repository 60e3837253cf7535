/* What both ends of secure aggregation do. */
#include "privacy/masking.h"

#include <string.h>

#include "base/secret.h"

static void apply(const unsigned char key[SECRET_KEY_BYTES], const char *label, bool adds,
                  uint64_t *words, size_t count) {
  Secret stream;
  secret_derive(&stream, key, label, strlen(label));
  for (size_t i = 0; i < count; i++)
    words[i] += adds ? secret_bits(&stream) : -secret_bits(&stream);
  secret_close(&stream);
}

void masking_apply_own(const Share *seed, bool adds, uint64_t *words, size_t count) {
  apply(seed->bytes, "own mask", adds, words, count);
}

bool masking_apply_pair(const Share *key, const Advert *peer, bool adds, uint64_t *words,
                        size_t count) {
  unsigned char agreed[crypto_box_BEFORENMBYTES];
  if (crypto_box_beforenm(agreed, peer->masking_key, key->bytes) != 0) return false;
  apply(agreed, "pair mask", adds, words, count);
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
