/* One party's side of secure aggregation. It trusts nothing that the coordinator sends. */
#include <string.h>

#include "privacy/masking.h"

typedef struct {
  Share key, seed;
} SharePair;

enum { SEALED_BYTES = crypto_box_MACBYTES + sizeof(SharePair) };

typedef struct {
  uint32_t number;
  size_t place; /* in the roster */
  Advert advert;
  unsigned char sealing[crypto_box_BEFORENMBYTES]; /* the key of shares in both directions */
  SharePair held;
  bool has_shared, survives;
} Peer;

struct Party {
  Roster *roster;
  MaskPhase next;
  Quorum quorum;
  size_t threshold;
  Advert advert;
  unsigned char sealing_key[crypto_box_SECRETKEYBYTES];
  SharePair secrets;
  uint64_t *words;
  WordLayout layout;
  Peer *peers, *self; /* by number */
  size_t peer_count;
  Digest view; /* of all that it has been told of who takes part */
};

Party *party_create(Roster *roster, const Digest *binding, Quorum quorum, uint64_t *words,
                    WordLayout layout, Error *error) {
  Party *party = memory_allocate(1, sizeof *party, error);
  if (party == NULL) return memory_free(words), NULL;
  *party = (Party){.roster = roster,
                   .quorum = quorum,
                   .advert.binding = *binding,
                   .words = words,
                   .layout = layout};
  crypto_box_keypair(party->advert.sealing_key, party->sealing_key);
  crypto_core_ristretto255_scalar_random(party->secrets.key.bytes);
  crypto_core_ristretto255_scalar_random(party->secrets.seed.bytes);
  crypto_scalarmult_base(party->advert.masking_key, party->secrets.key.bytes);
  party->advert.seed = digest_bytes(&party->secrets.seed, sizeof(Share));
  return party;
}

void party_destroy(Party *party) {
  if (party == NULL) return;
  if (party->peers != NULL) sodium_memzero(party->peers, party->peer_count * sizeof(Peer));
  memory_free(party->peers);
  memory_free(party->words);
  sodium_memzero(party, sizeof *party);
  memory_free(party);
}

static bool refuse(const char *what, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "secure aggregation was refused: %s", what);
  return fail_hint(error, "run the command again, with every site of the roster");
}

static bool check_enough(const Party *party, size_t count, Error *error) {
  if (count >= party->threshold) return true;
  error_set(error, HANSA_DATA_ERROR,
            "secure aggregation was refused: it has %zu sites, and needs %zu", count,
            party->threshold);
  return fail_hint(error, "bring the others back, and run the command again");
}

/* The phase is signed too, so that no note can stand for another kind. */
static Digest digest_note(MaskPhase phase, const Wire__Note *note) {
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, "hansa secure aggregation 1");
  hash_add_count(&hash, phase);
  hash_add(&hash, note->body.data, note->body.len);
  return hash_finish(&hash);
}

static bool add_signed(const Party *party, MaskPhase phase, const void *body, size_t length,
                       Packer *packer, Notes *answer) {
  Wire__Note *note = notes_add(answer, packer, 0, length);
  if (note == NULL) return false;
  memcpy(note->body.data, body, length);
  Digest digest = digest_note(phase, note);
  return party->roster->count == 0 || party->roster->sign(party->roster, &digest, packer, note);
}

static bool find_signer(const Party *party, MaskPhase phase, const Wire__Note *note, size_t *place,
                        Error *error) {
  Digest digest = digest_note(phase, note);
  *place = note->party;
  return party->roster->count == 0 ||
         party->roster->verify(party->roster, &digest, note, place, error);
}

static Peer *find_peer(const Party *party, uint32_t number) {
  for (size_t i = 0; i < party->peer_count; i++)
    if (party->peers[i].number == number) return &party->peers[i];
  return NULL;
}

/* A sum that leaves a site out could be subtracted from one that has it. */
static bool check_whole(Roster *roster, size_t asked, Error *error) {
  size_t whole = roster->most_asked;
  while (whole < asked && !atomic_compare_exchange_weak(&roster->most_asked, &whole, asked))
    continue;
  if (roster->count > 0) whole = roster->count;
  if (!roster->is_whole || asked >= whole) return true;
  error_set(error, HANSA_DATA_ERROR,
            "this site gives only sums over all %zu sites of its roster, and %zu were asked", whole,
            asked);
  return fail_hint(error, "list every site in --workers, and leave out --clients-per-round");
}

/* The one note's `party` is the size of the coordinator's roster. */
static bool advertise(Party *party, Notes asked, Packer *packer, Notes *answer) {
  Roster *roster = party->roster;
  size_t told = asked.count == 1 ? asked.items[0]->party : 0,
         count = roster->count > 0 ? roster->count : told;
  if (count < 2 || count > MAX_PARTIES)
    return refuse("it takes from 2 to 1000 sites", packer->error);
  if (!check_whole(roster, told, packer->error)) return false;
  size_t demands[] = {masking_threshold(count), roster->least, party->quorum.needed,
                      masking_threshold_against(count, party->quorum.colluders)};
  for (size_t i = 0; i < COUNT_OF(demands); i++)
    if (demands[i] > party->threshold) party->threshold = demands[i];
  party->advert.threshold[0] = (unsigned char)party->threshold;
  party->advert.threshold[1] = (unsigned char)(party->threshold >> 8);
  return add_signed(party, PHASE_ADVERTISE, &party->advert, sizeof(Advert), packer, answer);
}

static bool meet_peer(Party *party, const Wire__Note *note, Error *error) {
  Peer *peer = &party->peers[party->peer_count];
  if (note->body.len != sizeof(Advert)) return refuse("a site's keys are malformed", error);
  *peer = (Peer){.number = note->party, .advert = *(const Advert *)note->body.data};
  if (!find_signer(party, PHASE_ADVERTISE, note, &peer->place, error)) return false;
  if (memcmp(&peer->advert.binding, &party->advert.binding, sizeof(Digest)) != 0)
    return refuse("another site was sent a different program or broadcast", error);
  for (const Peer *other = party->peers; other < peer; other++)
    if (other->number >= peer->number || other->place == peer->place ||
        memcmp(other->advert.sealing_key, peer->advert.sealing_key, crypto_box_NONCEBYTES) == 0)
      return refuse("a site is listed twice, or out of order", error);
  if (memcmp(&peer->advert, &party->advert, sizeof(Advert)) == 0) party->self = peer;
  party->peer_count++;
  return true;
}

static bool meet_peers(Party *party, Notes adverts, Error *error) {
  if (!check_enough(party, adverts.count, error) ||
      (party->peers = memory_allocate(adverts.count, sizeof(Peer), error)) == NULL)
    return false;
  Hash hash;
  hash_begin(&hash);
  for (size_t i = 0; i < adverts.count; i++) {
    if (!meet_peer(party, adverts.items[i], error)) return false;
    hash_add_count(&hash, party->peers[i].number);
    hash_add(&hash, &party->peers[i].advert, sizeof(Advert));
  }
  party->view = hash_finish(&hash);
  return party->self != NULL || refuse("this site's own keys are not among them", error);
}

/* Keys serve one attempt, so a pair needs only a nonce for each direction. It is the start of the
 * sender's key, since the coordinator picks the numbers, and could give two parties the same order.
 */
static const unsigned char *nonce_of(const Peer *sender) {
  _Static_assert(crypto_box_NONCEBYTES <= crypto_box_PUBLICKEYBYTES, "a key holds a nonce");
  return sender->advert.sealing_key;
}

static bool seal(Party *party, Peer *peer, SharePair pair, Packer *packer, Notes *answer) {
  if (peer == party->self) return peer->held = pair, peer->has_shared = true;
  Wire__Note *note = notes_add(answer, packer, peer->number, SEALED_BYTES);
  if (note == NULL) return false;
  if (crypto_box_beforenm(peer->sealing, peer->advert.sealing_key, party->sealing_key) != 0)
    return refuse("a site's key is weak", packer->error);
  return crypto_box_easy_afternm(note->body.data, (const unsigned char *)&pair, sizeof pair,
                                 nonce_of(party->self), peer->sealing) == 0;
}

static bool share(Party *party, Notes asked, Packer *packer, Notes *answer) {
  Error *error = packer->error;
  if (!meet_peers(party, asked, error)) return false;
  size_t count = party->peer_count;
  uint32_t *numbers = packer_allocate(packer, count, sizeof *numbers);
  Share *shares = packer_allocate(packer, 2 * count, sizeof *shares);
  if (shares == NULL) return false;
  for (size_t i = 0; i < count; i++) numbers[i] = party->peers[i].number;
  bool ok =
      shares_split(&party->secrets.key, party->threshold, numbers, count, shares, error) &&
      shares_split(&party->secrets.seed, party->threshold, numbers, count, shares + count, error);
  for (size_t i = 0; ok && i < count; i++)
    ok = seal(party, &party->peers[i], (SharePair){shares[i], shares[count + i]}, packer, answer);
  sodium_memzero(shares, 2 * count * sizeof *shares);
  return ok;
}

static bool take_share(Party *party, const Wire__Note *note) {
  Peer *peer = find_peer(party, note->party);
  if (peer == NULL || peer->has_shared || note->body.len != SEALED_BYTES) return false;
  peer->has_shared = true;
  return crypto_box_open_easy_afternm((unsigned char *)&peer->held, note->body.data, SEALED_BYTES,
                                      nonce_of(peer), peer->sealing) == 0 &&
         masking_apply_pair(&party->secrets.key, &peer->advert, party->self < peer, party->words,
                            &party->layout);
}

static bool mask(Party *party, Notes asked, Packer *packer, Notes *answer) {
  if (!check_enough(party, asked.count + 1, packer->error)) return false;
  for (size_t i = 0; i < asked.count; i++)
    if (!take_share(party, asked.items[i]))
      return refuse("a share is forged or repeated", packer->error);
  masking_apply_own(&party->secrets.seed, true, party->words, &party->layout);
  /* The answer takes the words, which may be many. */
  uint8_t *bytes = arena_take(&packer->arena, party->words, packer->error);
  party->words = NULL;
  Wire__Note *note = bytes != NULL ? notes_add(answer, packer, 0, 0) : NULL;
  if (note != NULL)
    note->body = (ProtobufCBinaryData){words_count(&party->layout) * sizeof(uint64_t), bytes};
  return note != NULL;
}

static bool confirm(Party *party, Notes asked, Packer *packer, Notes *answer) {
  for (size_t i = 0; i < asked.count; i++) {
    Peer *peer = find_peer(party, asked.items[i]->party);
    if (peer == NULL || !peer->has_shared || peer->survives)
      return refuse("a survivor never took part, or is listed twice", packer->error);
    peer->survives = true;
  }
  if (!party->self->survives) return refuse("this site is not among the survivors", packer->error);
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, party->view.text);
  for (const Peer *peer = party->peers; peer < party->peers + party->peer_count; peer++)
    hash_add_count(&hash, peer->has_shared + peer->survives);
  party->view = hash_finish(&hash);
  return check_enough(party, asked.count, packer->error) &&
         add_signed(party, PHASE_CONFIRM, &party->view, sizeof(Digest), packer, answer);
}

static bool check_agreement(const Party *party, Notes signed_views, Error *error) {
  for (size_t i = 0, place; i < signed_views.count; i++) {
    const Wire__Note *note = signed_views.items[i];
    const Peer *peer = find_peer(party, note->party);
    if (note->body.len != sizeof(Digest) ||
        memcmp(note->body.data, &party->view, sizeof(Digest)) != 0)
      return refuse("another site was told of different survivors", error);
    if (!find_signer(party, PHASE_CONFIRM, note, &place, error)) return false;
    if (peer == NULL || !peer->survives || peer->place != place ||
        (i > 0 && signed_views.items[i - 1]->party >= note->party))
      return refuse("a signature is repeated, or is not a survivor's", error);
  }
  return check_enough(party, signed_views.count, error);
}

/* For each peer it gives one kind of share, and the phase is never answered again. */
static bool unmask(Party *party, Notes asked, Packer *packer, Notes *answer) {
  if (!check_agreement(party, asked, packer->error)) return false;
  for (const Peer *peer = party->peers; peer < party->peers + party->peer_count; peer++) {
    Wire__Note *note =
        peer->has_shared ? notes_add(answer, packer, peer->number, sizeof(Share)) : NULL;
    if (note != NULL) *(Share *)note->body.data = peer->survives ? peer->held.seed : peer->held.key;
  }
  return !packer_failed(packer);
}

bool party_answer(Party *party, MaskPhase phase, Notes asked, Packer *packer, Notes *answer) {
  static bool (*const steps[PHASE_COUNT])(Party *, Notes, Packer *,
                                          Notes *) = {advertise, share, mask, confirm, unmask};
  bool is_next = phase == party->next && phase < PHASE_COUNT;
  party->next = PHASE_COUNT;
  if (!is_next) return refuse("that phase is over, or has not begun", packer->error);
  if (asked.count > MAX_PARTIES) return refuse("there are too many sites", packer->error);
  *answer = (Notes){packer_allocate(packer, MAX_PARTIES, sizeof(Wire__Note *)), 0};
  if (answer->items == NULL || !steps[phase](party, asked, packer, answer)) return false;
  party->next = phase + 1;
  return true;
}
