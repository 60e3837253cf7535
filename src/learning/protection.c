#include "learning/protection.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "data/schema_draft.h"
#include "types/notation.h"

enum { DEFAULT_STEPS = 10 };
#define DEFAULT_EXAMPLE_RATE 0.1

static bool is_tree(const Protection *protection) {
  return option_is(protection->options, OPTION_SAMPLING, "tree");
}
static bool is_fixed(const Protection *protection) {
  return option_is(protection->options, OPTION_SAMPLING, "fixed");
}

static bool refuse_pairing(OptionId id, const char *with, Error *error) {
  error_set(error, HANSA_USAGE_ERROR, "--%s has no accounting together with %s",
            option_info(id)->name, with);
  return fail_hint(error, "leave it out; docs/privacy.md lists what goes together");
}

static bool check_places(const Options *options, Error *error) {
  static const OptionId sampling[] = {OPTION_SAMPLING, OPTION_SAMPLING_RATE,
                                      OPTION_CLIENTS_PER_ROUND};
  if (option_is(options, OPTION_PRIVACY_UNIT, "example")) {
    bool is_spread = option_given(options, OPTION_WORKERS) || option_flag(options, OPTION_MPI);
    return !is_spread || !option_given(options, OPTION_NOISE_SEED) ||
           fail(error, HANSA_USAGE_ERROR,
                "workers draw their own noise, which --noise-seed cannot reach");
  }
  for (size_t i = 0; i < COUNT_OF(sampling) && !option_given(options, OPTION_DATA); i++)
    if (option_given(options, sampling[i]))
      return refuse_pairing(sampling[i], "privacy for sites, whose cohort depends on who answers",
                            error);
  return true;
}

static bool check_test_is_separate(const Options *options, Error *error) {
  Names tests = option_list(options, OPTION_TEST), data = option_list(options, OPTION_DATA);
  for (size_t i = 0; i < tests.count; i++)
    for (size_t j = 0; j < data.count; j++) {
      if (!file_is_same(tests.items[i], data.items[j])) continue;
      error_set(error, HANSA_USAGE_ERROR,
                "--test '%s' is also the training data, and the epsilon would not cover its scores",
                tests.items[i]);
      return fail_hint(error, "test on other rows, or leave --test out");
    }
  return true;
}

bool protection_check_options(const Options *options, Error *error) {
  static const OptionId dependent[] = {OPTION_DELTA,      OPTION_PRIVACY_UNIT,
                                       OPTION_SAMPLING,   OPTION_SAMPLING_RATE,
                                       OPTION_NOISE_SEED, OPTION_ACCOUNTANT};
  if (!protection_is_asked(options)) {
    for (size_t i = 0; i < COUNT_OF(dependent); i++)
      if (!options_check_needs(options, dependent[i], OPTION_EPSILON, error)) return false;
    return true;
  }
  if (option_given(options, OPTION_CLIP) && option_number(options, OPTION_CLIP) < 1e-20)
    return fail(error, HANSA_USAGE_ERROR, "--clip must be above 0");
  if (option_given(options, OPTION_SAMPLING_RATE) &&
      option_number(options, OPTION_SAMPLING_RATE) == 0)
    return fail(error, HANSA_USAGE_ERROR, "--sampling-rate must be above 0");
  if (!check_places(options, error) || !check_test_is_separate(options, error)) return false;
  if (option_flag(options, OPTION_BASELINES))
    return refuse_pairing(OPTION_BASELINES, "privacy", error);
  if (option_is(options, OPTION_PRIVACY_UNIT, "client"))
    return (!option_given(options, OPTION_COHORTS) ||
            refuse_pairing(OPTION_COHORTS, "privacy for clients, who are drawn in secret",
                           error)) &&
           options_check_apart(options, OPTION_SAMPLING_RATE, OPTION_CLIENTS_PER_ROUND, error);
  if (!option_is(options, OPTION_SAMPLING, "poisson"))
    return refuse_pairing(OPTION_SAMPLING, "privacy for examples, whose batches are Poisson",
                          error);
  if (option_given(options, OPTION_STRAGGLER_RATE))
    return refuse_pairing(OPTION_STRAGGLER_RATE, "privacy for examples", error);
  return !option_given(options, OPTION_EPOCHS) ||
         refuse_pairing(OPTION_EPOCHS,
                        "privacy for examples, which needs a fixed number of --steps", error);
}

/* ---- The data ---- */

/* A run that was saved without "covers_output" held rows out by position, and reported losses. It
 * must resume as it began. */
DataPrivacy protection_of_data(const Options *options, const json_object *previous) {
  if (!protection_is_asked(options) ||
      (previous != NULL && !json_object_object_get_ex(json_object_object_get(previous, "privacy"),
                                                      "covers_output", NULL)))
    return (DataPrivacy){0};
  return (DataPrivacy){option_is(options, OPTION_PRIVACY_UNIT, "client") ? PROTECTS_CLIENTS
                                                                         : PROTECTS_EXAMPLES,
                       option_given(options, OPTION_NOISE_MULTIPLIER)
                           ? option_number(options, OPTION_NOISE_MULTIPLIER) > 0
                           : option_given(options, OPTION_EPSILON)};
}

/* The draft goes beside the run's folder, which is removed as the run has not begun. */
bool protection_ask_for_schema(const Options *options, const Dataset *dataset, Error *error) {
  const char *out = option_text(options, OPTION_OUT);
  size_t length = out != NULL ? strlen(out) : 0;
  while (length > 1 && out[length - 1] == '/') length--;
  Path stem = {"schema"};
  if (length > 0 && out[length - 1] != '.')
    snprintf(stem.text, sizeof stem.text, "%.*s-schema", (int)length, out);
  Error cause = {0};
  char *path = schema_draft_write(dataset, stem.text, &cause);
  if (cause.status == HANSA_NO_MEMORY) return *error = cause, false;
  error_set(error, HANSA_DATA_ERROR,
            "a private run needs a schema, since the epsilon would not cover ranges, levels or "
            "classes that came from the rows");
  if (path != NULL)
    error_set_hint(error,
                   "a draft is in '%s'; fill it in from what is known without the rows, and "
                   "give it to --schema",
                   path);
  else
    error_set_hint(error,
                   "write one as docs/privacy.md shows, for --schema; no draft was saved (%s)",
                   cause.message);
  memory_free(path);
  return false;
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

static double expected_clients(const Options *options, const Dataset *dataset) {
  double rate = option_number(options, OPTION_SAMPLING_RATE), count = (double)dataset->client_count;
  return dataset->is_remote ? count
         : rate > 0         ? rate * count
                            : fmin(option_number(options, OPTION_CLIENTS_PER_ROUND), count);
}

PrivacySettings protection_settings(const Options *options, const Dataset *dataset) {
  double rate = option_number(options, OPTION_SAMPLING_RATE),
         expected = expected_clients(options, dataset);
  bool for_examples = option_is(options, OPTION_PRIVACY_UNIT, "example");
  return (PrivacySettings){
      for_examples ? UNIT_EXAMPLE : UNIT_CLIENT,
      option_number(options, OPTION_NOISE_MULTIPLIER),
      option_given(options, OPTION_CLIP) ? option_number(options, OPTION_CLIP) : 1,
      for_examples                                     ? option_number(options, OPTION_BATCH_SIZE)
      : option_is(options, OPTION_SAMPLING, "poisson") ? expected
                                                       : fmax(rint(expected), 1),
      rate > 0 ? rate : DEFAULT_EXAMPLE_RATE,
      .steps = option_given(options, OPTION_STEPS) ? option_integer(options, OPTION_STEPS)
                                                   : DEFAULT_STEPS};
}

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

static TrainingProgram *compile_checked(Protection *protection, Job *job, const Dataset *dataset,
                                        Error *error) {
  TrainingProgram *program = training_program_create(job->types, job->options, dataset,
                                                     &protection->settings, false, error);
  protection->mechanisms.count = 0;
  protection->traced_multiplier = protection->settings.multiplier;
  Demands demands = {protection->settings.unit,
                     .exempt = protection->covers_output ? SIZE_MAX : ROUND_METRICS};
  if (program != NULL &&
      mechanism_check(&program->compilation.builder, training_lambda(program, TRAINING_NEXT),
                      demands, &protection->mechanisms) &&
      check_memory(protection, program, error))
    return program;
  training_program_destroy(program);
  return NULL;
}

/* An algorithm whose own metrics go around the noise runs without them. */
static TrainingProgram *compile_covered(Protection *protection, Job *job, const Dataset *dataset,
                                        Error *error) {
  TrainingProgram *program = compile_checked(protection, job, dataset, error);
  if (program != NULL || !protection->covers_output || protection->settings.hides_metrics ||
      !error_is_named(error, "privacy"))
    return program;
  *error = (Error){0};
  protection->settings.hides_metrics = true;
  return compile_checked(protection, job, dataset, error);
}

static bool find_inherited(Protection *protection, Error *error) {
  const char *neighbours = protection_neighbours(protection);
  if (protection->previous != NULL)
    return spending_from_json(json_object_object_get(protection->previous, "inherited"), neighbours,
                              &protection->inherited, error);
  return !protection->covers_output ||
         spending_of_first_weights(protection->options, neighbours, &protection->inherited, error);
}

TrainingProgram *protection_compile(Protection *protection, Job *job, const Dataset *dataset,
                                    const json_object *previous, Error *error) {
  const Options *options = job->options;
  *protection = (Protection){options,
                             protection_settings(options, dataset),
                             dataset->client_count,
                             (size_t)fmax(rint(expected_clients(options, dataset)), 1),
                             json_object_object_get(previous, "privacy"),
                             protection_of_data(options, previous).has_noise,
                             .round_count = option_integer(options, OPTION_ROUNDS),
                             .at_sites = dataset->is_remote,
                             .has_test = dataset->has_separate_test};
  /* A site's budget would not cover its losses, however little noise there is. */
  protection->settings.hides_losses =
      protection->covers_output ||
      (dataset->is_remote && protection->settings.unit == UNIT_EXAMPLE);
  if (!find_inherited(protection, error)) return NULL;
  double *multiplier = &protection->settings.multiplier;
  if (previous != NULL) {
    *multiplier =
        json_object_get_double(json_object_object_get(protection->previous, "noise_multiplier"));
  } else if (option_given(options, OPTION_EPSILON) &&
             !option_given(options, OPTION_NOISE_MULTIPLIER)) {
    /* A first compilation shows how many sums the algorithm makes. */
    *multiplier = 1;
    TrainingProgram *trial = compile_covered(protection, job, dataset, error);
    if (trial == NULL) return NULL;
    training_program_destroy(trial);
    /* The margin covers rounding when the noise is shared out again. */
    if (!accountant_calibrate(budget_accountant(options), add_whole_run, protection,
                              option_number(options, OPTION_EPSILON) * (1 - 1e-6),
                              option_number(options, OPTION_DELTA), multiplier, error))
      return NULL;
  }
  return compile_covered(protection, job, dataset, error);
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
       budget_epsilon(protection->options, &charges, &epsilon, error);
  *answer = epsilon <= option_number(protection->options, OPTION_EPSILON);
  memory_free(charges.items);
  return ok;
}

static bool count_affordable(const Protection *protection, size_t wanted, size_t *count,
                             Error *error) {
  *count = option_given(protection->options, OPTION_EPSILON) ? 0 : wanted;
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
            "--epsilon %s pays for %zu more rounds, so the run will stop after round %zu",
            option_text(job->options, OPTION_EPSILON), low, *round_count);
  return low > 0 || fail(error, HANSA_LIMIT_ERROR,
                         "the budget of --epsilon %s does not pay for another round after the %zu "
                         "that are saved",
                         option_text(job->options, OPTION_EPSILON), done);
}

const char *protection_neighbours(const Protection *protection) {
  return protection->settings.unit == UNIT_EXAMPLE ? EXAMPLE_NEIGHBOURS
         : is_fixed(protection)                    ? "replace one client"
         : is_tree(protection)                     ? "zero one client"
                                                   : "add or remove one client";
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
       !ledger_open(&protection->ledger, path, protection_neighbours(protection), error)) ||
      (protection->order =
           memory_allocate(protection->client_count, sizeof *protection->order, error)) == NULL)
    return false;
  if (rounds_done > 0 && protection->ledger.charges.count == 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has lost the charges of the %zu rounds that are saved",
              path, rounds_done);
    return fail_hint(error, "restore it; an epsilon cannot be stated without it");
  }
  if (!charge_inherited(protection, error)) return false;
  budget_use_noise(job->options, &protection->noise);
  if (!limit_rounds(protection, job, rounds_done, round_count, error)) return false;
  protection->round_count = *round_count;
  return true;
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

void protection_destroy(Protection *protection) {
  if (activity()->noise == &protection->noise) activity()->noise = NULL;
  sodium_memzero(&protection->noise, sizeof protection->noise);
  ledger_close(&protection->ledger);
  memory_free(protection->mechanisms.items);
  memory_free(protection->inherited.charges.items);
  memory_free(protection->order);
}
