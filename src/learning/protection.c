#include "learning/protection.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "types/notation.h"

static bool is_tree(const Protection *protection) {
  return protection->options->sampling == SAMPLING_TREE;
}
static bool is_fixed(const Protection *protection) {
  return protection->options->sampling == SAMPLING_FIXED;
}

/* ---- The data ---- */

/* A run that was saved without "covers_output" held rows out by position, and reported losses. It
 * must resume as it began. */
DataPrivacy protection_of_data(const PrivacyOptions *options, const json_object *previous) {
  if (!privacy_is_asked(options) ||
      (previous != NULL && !json_object_object_get_ex(json_object_object_get(previous, "privacy"),
                                                      "covers_output", NULL)))
    return (DataPrivacy){0};
  return (DataPrivacy){options->unit == UNIT_CLIENT ? PROTECTS_CLIENTS : PROTECTS_EXAMPLES,
                       options->has_noise_multiplier ? options->noise_multiplier > 0
                                                     : options->has_epsilon};
}

/* ---- Charges ---- */

double protection_client_rate(const Protection *protection) {
  return is_tree(protection) ? 1
                             : protection->settings.denominator / (double)protection->client_count;
}

/* Sums over one cohort are one Gaussian mechanism. With none at all, nothing is spent. */
static double joint_multiplier(const Protection *protection, double scale) {
  double precision = 0;
  for (size_t i = 0; i < protection->mechanisms.count; i++)
    precision += pow(scale * protection->mechanisms.items[i].deviation, -2);
  return fmin(1 / sqrt(precision), 1e12);
}

static size_t next_tree_steps(const Protection *protection, size_t rounds_left) {
  size_t most = protection->client_count / protection->cohort_size;
  assert(most > 0);
  return rounds_left < most ? rounds_left : most;
}

/* What that many rounds cost from a fresh start, if the noise is `scale` times the traced one. */
static bool add_rounds(const Protection *protection, double scale, size_t rounds, Charges *charges,
                       Error *error) {
  bool ok = true;
  if (protection->settings.unit == UNIT_EXAMPLE) {
    for (size_t i = 0; ok && i < protection->mechanisms.count; i++) {
      const Mechanism *each = &protection->mechanisms.items[i];
      ok = charges_add(
          charges,
          (Charge){scale * each->deviation, each->rate, false, each->count * (double)rounds},
          error);
    }
    return ok;
  }
  double multiplier = joint_multiplier(protection, scale);
  /* Replacing one client can move a sum twice as far as adding one. */
  if (!is_tree(protection))
    return charges_add(charges,
                       (Charge){is_fixed(protection) ? multiplier / 2 : multiplier,
                                protection_client_rate(protection), is_fixed(protection),
                                (double)rounds},
                       error);
  size_t steps = next_tree_steps(protection, SIZE_MAX), tree_count = rounds / steps;
  Charge whole = charge_of_tree(multiplier, steps);
  whole.count *= (double)tree_count;
  return charges_add(charges, whole, error) &&
         charges_add(charges, charge_of_tree(multiplier, rounds % steps), error);
}

static bool add_whole_run(void *state, double multiplier, Charges *charges, Error *error) {
  const Protection *protection = state;
  return add_rounds(protection, multiplier / protection->traced_multiplier, protection->round_count,
                    charges, error);
}

/* ---- Compiling ---- */

static bool check_memory(const Protection *protection, const TrainingProgram *program,
                         Error *error) {
  if (protection->settings.unit == UNIT_EXAMPLE || protection_client_rate(protection) == 1 ||
      program->memory->leaf_count == 0)
    return true;
  error_set(error, HANSA_PROGRAM_ERROR,
            "clients remember %s between rounds, which can show who was drawn, so sampling cannot "
            "be counted on",
            type_label(program->memory).text);
  return fail_hint(
      error,
      "use parts with no client memory, or --sampling tree, or draw every client each round");
}

static TrainingProgram *compile_checked(Protection *protection, Types *types,
                                        const ProgramSettings *settings, const Dataset *dataset,
                                        Error *error) {
  TrainingProgram *program =
      training_program_create(types, settings, dataset, &protection->settings, error);
  protection->mechanisms.count = 0;
  protection->traced_multiplier = protection->settings.multiplier;
  Demands demands = {protection->settings.unit,
                     .exempt = protection->covers_output ? SIZE_MAX : ROUND_METRICS,
                     .distrusts_server = protection->settings.quorum.needed > 0};
  if (program != NULL &&
      mechanism_check(&program->compilation.builder, training_lambda(program, TRAINING_NEXT),
                      demands, &protection->mechanisms) &&
      check_memory(protection, program, error))
    return program;
  training_program_destroy(program);
  return NULL;
}

/* An algorithm whose own metrics go around the noise runs without them. */
static TrainingProgram *compile_covered(Protection *protection, Types *types,
                                        const ProgramSettings *settings, const Dataset *dataset,
                                        Error *error) {
  TrainingProgram *program = compile_checked(protection, types, settings, dataset, error);
  if (program != NULL || !protection->covers_output || protection->settings.hides_metrics ||
      !error_is_named(error, "privacy"))
    return program;
  *error = (Error){0};
  protection->settings.hides_metrics = true;
  return compile_checked(protection, types, settings, dataset, error);
}

TrainingProgram *protection_compile(Protection *protection, Types *types,
                                    const TrainRequest *request, const Dataset *dataset,
                                    const json_object *previous, Error *error) {
  const PrivacyOptions *options = &request->privacy;
  *protection = (Protection){options,
                             request->program.first_weights != NULL,
                             train_privacy_settings(request, dataset),
                             dataset->client_count,
                             (size_t)fmax(rint(train_expected_clients(request, dataset)), 1),
                             json_object_object_get(previous, "privacy"),
                             protection_of_data(options, previous).has_noise,
                             protection->inherited,
                             .round_count = request->rounds,
                             .at_sites = dataset->is_remote,
                             .has_test = dataset->has_separate_test,
                             .has_own_round = protection->has_own_round};
  /* A site's budget would not cover its losses, however little noise there is. */
  protection->settings.hides_losses =
      protection->covers_output ||
      (dataset->is_remote && protection->settings.unit == UNIT_EXAMPLE);
  if (!spending_from_json(json_object_object_get(protection->previous, "inherited"),
                          privacy_neighbours(options), &protection->inherited, error))
    return NULL;
  double *multiplier = &protection->settings.multiplier;
  if (previous != NULL) {
    *multiplier =
        json_object_get_double(json_object_object_get(protection->previous, "noise_multiplier"));
  } else if (options->has_epsilon && !options->has_noise_multiplier) {
    /* A first compilation shows how many sums the algorithm makes. */
    *multiplier = 1;
    TrainingProgram *trial = compile_covered(protection, types, &request->program, dataset, error);
    if (trial == NULL) return NULL;
    training_program_destroy(trial);
    /* The margin covers rounding when the noise is shared out again. */
    if (!accountant_calibrate(options->accountant, add_whole_run, protection,
                              options->epsilon * (1 - 1e-6), options->delta, multiplier, error))
      return NULL;
  }
  return compile_covered(protection, types, &request->program, dataset, error);
}

/* ---- Running ---- */

/* --epsilon bounds what this run adds to what its first weights had spent. */
static bool affords(const Protection *protection, size_t rounds, bool *answer, Error *error) {
  Charges charges = {0};
  double epsilon = INFINITY;
  bool ok = true;
  for (size_t i = 0; ok && i < protection->ledger.charges.count; i++) {
    Charge own = protection->ledger.charges.items[i];
    own.count -= charges_count(&protection->inherited.charges, own);
    ok = charges_add(&charges, own, error);
  }
  ok = ok && add_rounds(protection, 1, rounds, &charges, error) &&
       privacy_epsilon(protection->options, &charges, &epsilon, error);
  *answer = epsilon <= protection->options->epsilon;
  memory_free(charges.items);
  return ok;
}

static bool count_affordable(const Protection *protection, size_t wanted, size_t *count,
                             Error *error) {
  *count = protection->options->has_epsilon ? 0 : wanted;
  for (size_t tried = wanted, high = wanted + 1; *count + 1 < high;
       tried = *count + (high - *count) / 2) {
    bool affordable;
    if (!affords(protection, tried, &affordable, error)) return false;
    *(affordable ? count : &high) = tried;
  }
  return true;
}

bool protection_plan(const Protection *protection, size_t rounds, Charges *charges, Error *error) {
  size_t count;
  return count_affordable(protection, rounds, &count, error) &&
         add_rounds(protection, 1, count, charges, error);
}

static bool limit_rounds(Protection *protection, Job *job, size_t done, size_t *round_count,
                         Error *error) {
  size_t wanted = *round_count - done, low;
  if (!count_affordable(protection, wanted, &low, error)) return false;
  *round_count = done + low;
  if (low == wanted) return true;
  if (low > 0)
    job_say(job, HANSA_EVENT_WARNING,
            "--epsilon %.10g pays for %zu more rounds, so the run will stop after round %zu",
            protection->options->epsilon, low, *round_count);
  return low > 0 ||
         fail(error, HANSA_LIMIT_ERROR,
              "the budget of --epsilon %.10g does not pay for another round after the %zu "
              "that are saved",
              protection->options->epsilon, done);
}

/* A resumed run's ledger has them already, unless it was killed before they were written. */
static bool charge_inherited(Protection *protection, Error *error) {
  for (size_t i = 0; i < protection->inherited.charges.count; i++) {
    Charge owed = protection->inherited.charges.items[i];
    owed.count -= charges_count(&protection->ledger.charges, owed);
    if (owed.count > 0 && !ledger_charge(&protection->ledger, owed, 0, error)) return false;
  }
  return true;
}

bool protection_start(Protection *protection, Job *job, const char *path, size_t rounds_done,
                      size_t *round_count, Error *error) {
  if ((path != NULL &&
       !ledger_open(&protection->ledger, path, privacy_neighbours(protection->options), error)) ||
      (protection->order =
           memory_allocate(protection->client_count, sizeof *protection->order, error)) == NULL)
    return false;
  if (rounds_done > 0 && protection->ledger.charges.count == 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has lost the charges of the %zu rounds that are saved",
              path, rounds_done);
    return fail_hint(error, "restore it; an epsilon cannot be stated without it");
  }
  if (!charge_inherited(protection, error)) return false;
  privacy_use_noise(protection->options, &protection->noise);
  if (!limit_rounds(protection, job, rounds_done, round_count, error)) return false;
  protection->round_count = *round_count;
  return charges_add_all(&protection->planned, &protection->ledger.charges, error) &&
         add_rounds(protection, 1, *round_count - rounds_done, &protection->planned, error);
}

/* Puts that many clients, drawn without replacement, at the front. */
static void draw_front(Protection *protection, Secret *secret, size_t count) {
  uint32_t *order = protection->order;
  for (uint32_t i = 0; i < protection->client_count; i++) order[i] = i;
  for (size_t i = 0; i < count; i++) {
    size_t other = i + secret_below(secret, protection->client_count - i);
    uint32_t drawn = order[other];
    order[other] = order[i];
    order[i] = drawn;
  }
}

/* Each tree has a fresh key and its own clients, so a resumed run starts another and saves no key.
 */
static size_t step_tree(Protection *protection, Secret *secret, size_t round) {
  NoiseSource *noise = &protection->noise;
  if (noise->tree_step++ < protection->tree_steps) return 0;
  noise->tree_step = 1;
  protection->tree_steps = next_tree_steps(protection, protection->round_count - round);
  for (size_t i = 0; i < sizeof noise->tree_key; i++)
    noise->tree_key[i] = (unsigned char)secret_bits(secret);
  draw_front(protection, secret, protection->tree_steps * protection->cohort_size);
  return protection->tree_steps;
}

/* Gives the number of rounds to pay for now. */
static size_t draw_cohort(Protection *protection, size_t round, const uint32_t **cohort,
                          size_t *count) {
  Secret secret;
  noise_open(&secret, 'c', 0);
  size_t charged = is_tree(protection) ? step_tree(protection, &secret, round) : 1;
  *cohort = protection->order +
            (is_tree(protection) ? (protection->noise.tree_step - 1) * protection->cohort_size : 0);
  *count = protection->cohort_size;
  if (is_fixed(protection)) draw_front(protection, &secret, *count);
  if (!is_fixed(protection) && !is_tree(protection)) {
    double rate = protection_client_rate(protection);
    *count = 0;
    for (uint32_t client = 0; client < protection->client_count; client++)
      if (secret_chance(&secret, rate)) protection->order[(*count)++] = client;
  }
  secret_close(&secret);
  return charged;
}

bool protection_begin_round(Protection *protection, size_t round, const uint32_t **cohort,
                            size_t *count, Error *error) {
  protection->noise.round = round;
  protection->noise.draws = 0;
  Charges charges = {0};
  bool ok = add_rounds(
      protection, 1,
      protection->settings.unit == UNIT_CLIENT ? draw_cohort(protection, round, cohort, count) : 1,
      &charges, error);
  for (size_t i = 0; ok && i < charges.count; i++)
    ok = ledger_charge(&protection->ledger, charges.items[i], 0, error);
  memory_free(charges.items);
  return ok;
}

bool protection_epsilon(Protection *protection, bool is_final, double *epsilon, Error *error) {
  const PrivacyOptions *options = protection->options;
  return meter_read(&protection->meter, options->accountant, &protection->ledger.charges,
                    is_final ? NULL : &protection->planned, options->delta, epsilon, error);
}

void protection_destroy(Protection *protection) {
  if (activity()->noise == &protection->noise) activity()->noise = NULL;
  sodium_memzero(&protection->noise, sizeof protection->noise);
  ledger_close(&protection->ledger);
  memory_free(protection->planned.items);
  meter_destroy(&protection->meter);
  memory_free(protection->mechanisms.items);
  memory_free(protection->inherited.charges.items);
  memory_free(protection->order);
}
