/* The coordinator's side of secure aggregation: it passes notes on, and takes the masks off. */
#include <string.h>

#include "privacy/masking.h"

typedef struct {
  const Collector *collector;
  size_t count, least;
  Packer packer;
  Notes *asked, *answers[PHASE_COUNT];
  bool *present[PHASE_COUNT]; /* who answered each phase */
} Summing;

static size_t count_present(const Summing *summing, MaskPhase phase) {
  size_t count = 0;
  for (size_t i = 0; i < summing->count; i++) count += summing->present[phase][i];
  return count;
}

static const Advert *advert_of(const Summing *summing, size_t party) {
  return (const Advert *)summing->answers[PHASE_ADVERTISE][party].items[0]->body.data;
}

/* One note from each party that answered, marked with who that is: its first, or the one that it
 * wrote to `reader`. */
static bool relay(Summing *summing, MaskPhase from, size_t reader, Notes *notes) {
  Packer *packer = &summing->packer;
  *notes = (Notes){packer_allocate(packer, summing->count, sizeof(Wire__Note *)), 0};
  for (uint32_t writer = 0; writer < summing->count && !packer_failed(packer); writer++) {
    const Notes *written = &summing->answers[from][writer];
    for (size_t i = 0; summing->present[from][writer] && i < written->count; i++) {
      if (from == PHASE_SHARE && written->items[i]->party != reader) continue;
      Wire__Note *note = notes_add(notes, packer, writer, 0);
      if (note == NULL || from == PHASE_MASK) break;
      *note = *written->items[i];
      note->party = writer;
      break;
    }
  }
  return !packer_failed(packer);
}

static bool prepare(Summing *summing, MaskPhase phase) {
  Packer *packer = &summing->packer;
  Notes *asked = summing->asked;
  for (size_t i = 0; i < summing->count && !packer_failed(packer); i++) {
    if (i > 0 && phase != PHASE_MASK) {
      asked[i] = asked[0];
    } else if (phase != PHASE_ADVERTISE) {
      relay(summing, phase - 1, i, &asked[i]);
    } else {
      asked[i] = (Notes){packer_allocate(packer, 1, sizeof(Wire__Note *)), 0};
      notes_add(&asked[i], packer, (uint32_t)summing->count, 0);
    }
  }
  return !packer_failed(packer);
}

static bool is_well_formed(const Summing *summing, MaskPhase phase, const Notes *answer) {
  size_t sizes[PHASE_COUNT] = {sizeof(Advert), 0,
                               words_count(&summing->collector->layout) * sizeof(uint64_t),
                               sizeof(Digest), sizeof(Share)};
  if (phase == PHASE_SHARE) return true;
  for (size_t i = 0; i < answer->count; i++)
    if (answer->items[i]->body.len != sizes[phase]) return false;
  return answer->count == (phase == PHASE_UNMASK ? count_present(summing, PHASE_SHARE) : 1);
}

static bool run_phase(Summing *summing, MaskPhase phase, const bool *before) {
  const Collector *collector = summing->collector;
  Packer *packer = &summing->packer;
  Notes *answers = summing->answers[phase] =
      packer_allocate(packer, summing->count, sizeof *answers);
  bool *present = summing->present[phase] =
      packer_allocate(packer, summing->count, sizeof *present);
  if (present == NULL || !prepare(summing, phase)) return false;
  memcpy(present, before, summing->count * sizeof *present);
  if (!collector->exchange(collector->state, phase, summing->asked, answers, present, packer))
    return false;
  for (size_t i = 0; i < summing->count; i++) {
    if (!present[i]) continue;
    if (!is_well_formed(summing, phase, &answers[i]))
      return fail(packer->error, HANSA_DATA_ERROR, "a site's part of a secure sum is malformed");
    const unsigned char *demand = advert_of(summing, i)->threshold;
    if (demand[0] + 256U * demand[1] > summing->least)
      summing->least = demand[0] + 256U * demand[1];
  }
  size_t count = count_present(summing, phase);
  if (count >= summing->least) return true;
  error_set(packer->error, HANSA_RUN_ERROR, "secure aggregation has %zu sites left, and needs %zu",
            count, summing->least);
  return fail_hint(
      packer->error,
      "it needs more than two thirds of the pinned sites, and with shared noise all but "
      "--max-dropouts; bring the others back, and --resume a run that has an --out");
}

/* The secret at that place among those that were shared. */
static Share recover(const Summing *summing, const uint32_t *holders, const Share *weights,
                     size_t count, size_t place) {
  Share secret = {0};
  for (size_t i = 0; i < count; i++)
    shares_add(&secret,
               (const Share *)summing->answers[PHASE_UNMASK][holders[i]].items[place]->body.data,
               &weights[i]);
  return secret;
}

/* Adds a survivor's words without its own mask, or cancels the masks that others have with a party
 * that dropped out. False if that is not its secret. */
static bool settle(const Summing *summing, size_t party, const Share *secret, uint64_t *sum) {
  const WordLayout *layout = &summing->collector->layout;
  const bool *survives = summing->present[PHASE_MASK];
  if (survives[party]) {
    words_add(layout, sum, summing->answers[PHASE_MASK][party].items[0]->body.data);
    masking_apply_own(secret, false, sum, layout);
    return memcmp(digest_bytes(secret, sizeof *secret).text, &advert_of(summing, party)->seed,
                  sizeof(Digest)) == 0;
  }
  unsigned char key[crypto_box_PUBLICKEYBYTES];
  bool ok = crypto_scalarmult_base(key, secret->bytes) == 0 &&
            memcmp(key, advert_of(summing, party)->masking_key, sizeof key) == 0;
  for (size_t peer = 0; ok && peer < summing->count; peer++)
    ok = !survives[peer] ||
         masking_apply_pair(secret, advert_of(summing, peer), party < peer, sum, layout);
  return ok;
}

static bool take_masks_off(Summing *summing, uint64_t *sum) {
  Packer *packer = &summing->packer;
  uint32_t *holders = packer_allocate(packer, summing->count, sizeof *holders);
  Share *weights = packer_allocate(packer, summing->count, sizeof *weights);
  if (weights == NULL) return false;
  size_t count = 0;
  for (uint32_t party = 0; party < summing->count; party++)
    if (summing->present[PHASE_UNMASK][party]) holders[count++] = party;
  shares_weigh(holders, count, weights);
  for (size_t party = 0, place = 0; party < summing->count; party++) {
    if (!summing->present[PHASE_SHARE][party]) continue;
    Share secret = recover(summing, holders, weights, count, place++);
    if (!settle(summing, party, &secret, sum))
      return fail(packer->error, HANSA_DATA_ERROR,
                  "the sites' shares of a mask do not fit together");
  }
  return true;
}

uint64_t *masking_collect(const Collector *collector, bool *present, Error *error) {
  Summing summing = {collector, collector->party_count, collector->least, .packer.error = error};
  summing.asked = packer_allocate(&summing.packer, summing.count, sizeof(Notes));
  bool ok = true;
  for (MaskPhase phase = 0; ok && phase < PHASE_COUNT; phase++)
    ok = run_phase(&summing, phase, phase > 0 ? summing.present[phase - 1] : present);
  uint64_t *sum = ok ? memory_allocate(words_count(&collector->layout), sizeof *sum, error) : NULL;
  if (sum != NULL && take_masks_off(&summing, sum)) {
    memcpy(present, summing.present[PHASE_MASK], summing.count * sizeof *present);
  } else {
    memory_free(sum);
    sum = NULL;
  }
  packer_destroy(&summing.packer);
  return sum;
}
