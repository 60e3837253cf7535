/* Secure aggregation by double masking (Bonawitz and others, 2017), with no transport. It adds
 * vectors of integers, which wrap. docs/protocol.md has each phase's notes. */
#ifndef HANSA_PRIVACY_MASKING_H
#define HANSA_PRIVACY_MASKING_H

#include <stdatomic.h>

#include "base/digest.h"
#include "compiler/shared_noise.h"
#include "formats/wire/wire.h"
#include "privacy/shares.h"
#include "privacy/words.h"
#include "service.pb-c.h"

enum { MAX_PARTIES = 1000 };

typedef enum {
  PHASE_ADVERTISE,
  PHASE_SHARE,
  PHASE_MASK,
  PHASE_CONFIRM,
  PHASE_UNMASK,
  PHASE_COUNT
} MaskPhase;

typedef struct {
  Wire__Note **items;
  size_t count;
} Notes;

/* The body of a party's first note. It is all bytes, so it is the same on every machine. */
typedef struct {
  unsigned char sealing_key[crypto_box_PUBLICKEYBYTES], masking_key[crypto_box_PUBLICKEYBYTES];
  Digest seed; /* shows whether the seed of its own mask has been recovered */
  Digest binding;
  unsigned char threshold[2]; /* the low byte first */
} Advert;

/* Who a party believes its peers to be. With a count of 0, it takes the coordinator's word. */
typedef struct Roster {
  size_t count;             /* itself included */
  size_t least;             /* survivors that it demands, if that is more than the threshold */
  bool is_whole;            /* a sum must be put to all of them, though some may then drop out */
  atomic_size_t most_asked; /* with no count, the largest roster that it has been told of */
  /* Sets the note's signature of the digest, and its certificate. */
  bool (*sign)(const struct Roster *roster, const Digest *digest, Packer *packer, Wire__Note *note);
  /* Gives the signer's place in the roster, or fails. */
  bool (*verify)(const struct Roster *roster, const Digest *digest, const Wire__Note *note,
                 size_t *place, Error *error);
} Roster;

static inline size_t masking_threshold(size_t roster_count) { return 2 * roster_count / 3 + 1; }
/* The most of a roster that are assumed to side with the coordinator. It is never 0, since each
 * site sees the result, and knows its own share of the noise. */
static inline size_t masking_colluders(size_t roster_count) {
  return roster_count > 3 ? (roster_count - 1) / 3 : 1;
}
/* The fewest signatures for which that many colluders cannot back two different lists of survivors.
 */
static inline size_t masking_threshold_against(size_t roster_count, size_t colluders) {
  return (roster_count + colluders) / 2 + 1;
}

/* Adds or takes away a party's own mask, or the one that it has with a peer. */
void masking_apply_own(const Share *seed, bool adds, uint64_t *words, const WordLayout *layout);
bool masking_apply_pair(const Share *key, const Advert *peer, bool adds, uint64_t *words,
                        const WordLayout *layout);

/* An empty note, added to notes that have room for it. */
Wire__Note *notes_add(Notes *notes, Packer *packer, uint32_t party, size_t body_bytes);

/* ---- One party, for one attempt ---- */

typedef struct Party Party;

/* Takes the words, also on failure. `binding` says what they are, and must be the same at all.
 * The quorum is that of any share of noise in them. */
Party *party_create(Roster *roster, const Digest *binding, Quorum quorum, uint64_t *words,
                    WordLayout layout, Error *error);
/* Wipes it. Accepts NULL. */
void party_destroy(Party *party);
/* Each phase is answered once, in order, and none after a failure. The packer owns the answer. */
bool party_answer(Party *party, MaskPhase phase, Notes asked, Packer *packer, Notes *answer);

/* ---- The coordinator ---- */

typedef struct {
  size_t party_count, least;
  WordLayout layout;
  /* Puts a phase to each party that is present, and clears that flag for one that drops out. The
   * answers must last as long as the packer. */
  bool (*exchange)(void *state, MaskPhase phase, const Notes *asked, Notes *answers, bool *present,
                   Packer *packer);
  void *state;
} Collector;

/* Gives the sum, for memory_free. `present` says at first who is asked, and then who is in it. */
uint64_t *masking_collect(const Collector *collector, bool *present, Error *error);

#endif
