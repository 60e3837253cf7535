/* Secure aggregation with no transport, and a coordinator that may lie. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/memory.h"
#include "privacy/masking.h"

enum { SITES = 7, THRESHOLD = 5, WORDS = 3 };

static const WordLayout layout = {{WORDS}};

typedef struct {
  Roster roster;
  unsigned char secret[crypto_sign_SECRETKEYBYTES];
} Signer;

typedef struct {
  Quorum quorum;
  Signer signers[SITES];
  Party *parties[SITES];
  MaskPhase leaves_at[SITES];
  /* Changes what is put to one site. */
  Notes (*lie)(MaskPhase phase, size_t site, Notes asked);
  Error refusals[SITES];
  bool present[SITES], has_unmasked[SITES];
} World;

static unsigned char pinned[SITES][crypto_sign_PUBLICKEYBYTES];

static bool sign(const Roster *roster, const Digest *digest, Packer *packer, Wire__Note *note) {
  note->signature =
      (ProtobufCBinaryData){crypto_sign_BYTES, packer_allocate(packer, 1, crypto_sign_BYTES)};
  return crypto_sign_detached(note->signature.data, NULL, (const unsigned char *)digest,
                              sizeof *digest, ((const Signer *)roster)->secret) == 0;
}

static bool verify(const Roster *roster, const Digest *digest, const Wire__Note *note,
                   size_t *place, Error *error) {
  for (*place = 0; *place < roster->count; ++*place)
    if (crypto_sign_verify_detached(note->signature.data, (const unsigned char *)digest,
                                    sizeof *digest, pinned[*place]) == 0)
      return true;
  return fail(error, HANSA_DATA_ERROR, "not pinned");
}

static uint64_t word_of(size_t site, size_t index) { return (UINT64_MAX / 3) * (site + 1) + index; }

static void begin(World *world) {
  cr_assert_geq(sodium_init(), 0);
  Digest binding = digest_bytes("a program", 9);
  for (size_t site = 0; site < SITES; site++) {
    Error error = {0};
    Signer *signer = &world->signers[site];
    signer->roster = (Roster){.count = SITES, .sign = sign, .verify = verify};
    crypto_sign_keypair(pinned[site], signer->secret);
    uint64_t *words = memory_allocate(WORDS, sizeof *words, &error);
    for (size_t i = 0; i < WORDS; i++) words[i] = word_of(site, i);
    world->parties[site] =
        party_create(&signer->roster, &binding, world->quorum, words, layout, &error);
    world->leaves_at[site] = PHASE_COUNT;
    world->present[site] = true;
  }
}

static bool exchange(void *state, MaskPhase phase, const Notes *asked, Notes *answers,
                     bool *present, Packer *packer) {
  World *world = state;
  Error *own = packer->error;
  for (size_t site = 0; site < SITES; site++) {
    if (!present[site]) continue;
    packer->error = &world->refusals[site];
    Notes told = world->lie != NULL ? world->lie(phase, site, asked[site]) : asked[site];
    present[site] = phase < world->leaves_at[site] &&
                    party_answer(world->parties[site], phase, told, packer, &answers[site]);
    world->has_unmasked[site] = present[site] && phase == PHASE_UNMASK;
  }
  packer->error = own;
  return true;
}

static uint64_t *finish(World *world, Error *error) {
  uint64_t *sum =
      masking_collect(&(Collector){SITES, 0, layout, exchange, world}, world->present, error);
  for (size_t site = 0; site < SITES; site++) party_destroy(world->parties[site]);
  return sum;
}

static void check_dropouts(MaskPhase first, MaskPhase second) {
  World world = {0};
  Error error = {0};
  begin(&world);
  world.leaves_at[1] = first;
  world.leaves_at[SITES - 1] = second;
  uint64_t *sum = finish(&world, &error);
  cr_assert_not_null(sum, "%s", error.message);
  for (size_t site = 0; site < SITES; site++) {
    cr_assert_eq(world.present[site], world.leaves_at[site] > PHASE_MASK);
    for (size_t i = 0; world.present[site] && i < WORDS; i++) sum[i] -= word_of(site, i);
  }
  cr_assert_arr_eq(sum, (uint64_t[WORDS]){0}, WORDS * sizeof *sum);
  memory_free(sum);
}

Test(masking, any_two_dropouts_leave_the_exact_sum) {
  for (MaskPhase first = 0; first <= PHASE_COUNT; first++)
    for (MaskPhase second = 0; second <= PHASE_COUNT; second++) check_dropouts(first, second);
}

Test(masking, a_third_dropout_is_refused) {
  for (MaskPhase phase = 0; phase < PHASE_COUNT; phase++) {
    World world = {0};
    Error error = {0};
    begin(&world);
    for (size_t site = THRESHOLD - 1; site < SITES; site++) world.leaves_at[site] = phase;
    cr_assert_null(finish(&world, &error));
    cr_assert_str_eq(error.message, "secure aggregation has 4 sites left, and needs 5");
  }
}

static void check_refused(World *world, const char *reason) {
  Error error = {0};
  cr_assert_null(finish(world, &error));
  for (size_t site = 0; site < SITES; site++) cr_assert_not(world->has_unmasked[site]);
  cr_assert(strstr(world->refusals[0].message, reason), "%s", world->refusals[0].message);
}

/* Believed, it would bring both kinds of share of the last site. */
static Notes hide_a_survivor_from_some(MaskPhase phase, size_t site, Notes asked) {
  return (Notes){asked.items, asked.count - (phase == PHASE_CONFIRM && site < 3)};
}

static Notes show_few_signatures(MaskPhase phase, size_t site, Notes asked) {
  (void)site;
  return phase == PHASE_UNMASK ? (Notes){asked.items, THRESHOLD - 1} : asked;
}

static Notes repeat_a_signature(MaskPhase phase, size_t site, Notes asked) {
  (void)site;
  if (phase == PHASE_UNMASK) asked.items[1]->signature = asked.items[0]->signature;
  return asked;
}

static Notes swap_a_key(MaskPhase phase, size_t site, Notes asked) {
  if (phase == PHASE_SHARE && site == 0) asked.items[2]->body.data[0] ^= 1;
  return asked;
}

static Notes alter_a_share(MaskPhase phase, size_t site, Notes asked) {
  (void)site;
  if (phase == PHASE_MASK) asked.items[0]->body.data[20] ^= 1;
  return asked;
}

Test(masking, no_share_is_released_after_a_lie) {
  const struct {
    Notes (*lie)(MaskPhase, size_t, Notes);
    const char *reason;
  } cases[] = {{hide_a_survivor_from_some, "different survivors"},
               {show_few_signatures, "it has 4 sites, and needs 5"},
               {repeat_a_signature, "a signature is repeated"},
               {swap_a_key, "not pinned"},
               {alter_a_share, "forged"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    World world = {.lie = cases[i].lie};
    begin(&world);
    check_refused(&world, cases[i].reason);
  }
}

static Notes hide_a_survivor_from_all(MaskPhase phase, size_t site, Notes asked) {
  (void)site;
  return (Notes){asked.items, asked.count - (phase == PHASE_CONFIRM)};
}

/* Six would do for the masks. With five colluders, two lists of six could each be signed. */
Test(masking, a_share_of_noise_goes_to_no_smaller_sum_than_it_assumed) {
  const Quorum quorums[] = {{SITES, 0}, {THRESHOLD, 5}};
  for (size_t i = 0; i < COUNT_OF(quorums); i++) {
    World world = {.quorum = quorums[i], .lie = hide_a_survivor_from_all};
    begin(&world);
    check_refused(&world, "it has 6 sites, and needs 7");
  }
}

/* The test plays the only peer. Were the nonce to follow from the numbers, a coordinator could tell
 * both of a pair that they come first, and have two messages sealed with one key and one nonce. */
Test(masking, a_share_has_its_senders_nonce_whatever_the_numbers) {
  cr_assert_geq(sodium_init(), 0);
  for (uint32_t own = 0; own < 2; own++) {
    Error error = {0};
    Packer packer = {.error = &error};
    Roster roster = {0};
    Party *party = party_create(&roster, &(Digest){"a program"}, (Quorum){0},
                                memory_allocate(WORDS, sizeof(uint64_t), &error), layout, &error);
    Notes advertised = {0}, shared = {0};
    cr_assert(party_answer(party, PHASE_ADVERTISE,
                           (Notes){(Wire__Note *[]){&(Wire__Note){.party = 2}}, 1}, &packer,
                           &advertised));
    Advert sender = *(const Advert *)advertised.items[0]->body.data, peer = sender;
    unsigned char secret[crypto_box_SECRETKEYBYTES], opened[2 * sizeof(Share)];
    crypto_box_keypair(peer.sealing_key, secret);
    Wire__Note first = {.party = 0, .body = {sizeof peer, (uint8_t *)(own == 0 ? &sender : &peer)}},
               second = {.party = 1,
                         .body = {sizeof peer, (uint8_t *)(own == 0 ? &peer : &sender)}};
    cr_assert(party_answer(party, PHASE_SHARE, (Notes){(Wire__Note *[]){&first, &second}, 2},
                           &packer, &shared));
    cr_assert_eq(shared.items[0]->body.len, sizeof opened + crypto_box_MACBYTES);
    cr_assert_eq(crypto_box_open_easy(opened, shared.items[0]->body.data, shared.items[0]->body.len,
                                      sender.sealing_key, sender.sealing_key, secret),
                 0);
    party_destroy(party);
    packer_destroy(&packer);
  }
}

/* 5 + 2x + 3x^2 is 10, 21 and 61 at 1, 2 and 4, which are these parties' points. */
Test(shares, recover_a_polynomial_at_zero) {
  const uint32_t parties[] = {0, 1, 3};
  const Share shares[] = {{{10}}, {{21}}, {{61}}};
  Share weights[3], secret = {0};
  shares_weigh(parties, 3, weights);
  for (size_t i = 0; i < 3; i++) shares_add(&secret, &shares[i], &weights[i]);
  cr_assert_arr_eq(&secret, &(Share){{5}}, sizeof secret);
}

Test(shares, of_a_high_degree_recover_at_any_places) {
  enum { COUNT = 300 };
  uint32_t parties[COUNT];
  Share shares[COUNT], weights[COUNT], secret, found = {0};
  cr_assert_geq(sodium_init(), 0);
  crypto_core_ristretto255_scalar_random(secret.bytes);
  for (uint32_t i = 0; i < COUNT; i++) parties[i] = i < 280 ? i : UINT32_MAX - (i - 280);
  cr_assert(shares_split(&secret, COUNT, parties, COUNT, shares, &(Error){0}));
  shares_weigh(parties, COUNT, weights);
  for (size_t i = 0; i < COUNT; i++) shares_add(&found, &shares[i], &weights[i]);
  cr_assert_arr_eq(&found, &secret, sizeof secret);
}

Test(shares, need_the_threshold) {
  const uint32_t parties[] = {0, 1, 2, 3, 4};
  Share shares[5], weights[5], secret = {{42}};
  cr_assert_geq(sodium_init(), 0);
  cr_assert(shares_split(&secret, 3, parties, 5, shares, &(Error){0}));
  for (size_t count = 1; count <= 5; count++) {
    Share found = {0};
    shares_weigh(parties + 5 - count, count, weights);
    for (size_t i = 0; i < count; i++) shares_add(&found, &shares[5 - count + i], &weights[i]);
    cr_assert_eq(memcmp(&found, &secret, sizeof found) == 0, count >= 3);
  }
}
