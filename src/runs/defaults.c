/* Settles what the flags leave open: the algorithm, the rounds, and when they end. It does so by
 * setting flags, so run.json records the outcome, and a resumed run takes it from there. */
#include "runs/run.h"

#define ROUNDS_TO_CONVERGE "1000"
#define CACHED_BATCH_SIZE "4096"
/* With one sum a round, all the rows would gain little accuracy and take four times as long. */
#define OWN_ROUND_SAMPLING_RATE "0.25"

enum { MOST_POOLED_NUMBERS = 20000000, MOST_POOLED_WEIGHTS = 2000000 };

/* The flags that say how to train, and whether each still has a use when the algorithm pools. */
typedef enum { POOLED_NEVER, POOLED_IN_TUNING, POOLED_ALWAYS } PooledUse;
static const struct {
  const char *name;
  PooledUse use;
} shaping[] = {{"algorithm", POOLED_ALWAYS},
               {"batch-size", POOLED_ALWAYS},
               {"no-shuffle", POOLED_ALWAYS},
               {"client-optimizer", POOLED_IN_TUNING},
               {"client-lr", POOLED_IN_TUNING},
               {"client-momentum", POOLED_IN_TUNING},
               {"client-clip", POOLED_IN_TUNING},
               {"server-optimizer", POOLED_NEVER},
               {"server-lr", POOLED_NEVER},
               {"aggregator", POOLED_NEVER},
               {"epochs", POOLED_NEVER},
               {"steps", POOLED_NEVER},
               {"clients-per-round", POOLED_NEVER},
               {"cohorts", POOLED_NEVER},
               {"dropout-rate", POOLED_NEVER},
               {"straggler-rate", POOLED_NEVER}};

const char *defaults_find_shaping_flag(const Flags *flags) {
  for (size_t i = 0; i < COUNT_OF(shaping); i++)
    if (flags_use(flags, shaping[i].name)) return shaping[i].name;
  return NULL;
}

static bool has_several_sites(const TrainRequest *request) {
  return request->data.paths.count == 0 && execution_count_workers(&request->execution) > 1;
}

static bool follow_algorithm(Run *run, Error *error) {
  const TrainRequest *request = &run->request;
  AlgorithmFacts facts;
  if (!algorithm_find_facts(run->job->types, &request->program.parts, &facts, error)) return false;
  bool has_noise = run->is_private && facts.has_private_round;
  if ((has_noise && !run_take_default(run, "privacy-unit", "example", error)) ||
      (has_noise && !run_take_default(run, "sampling-rate", OWN_ROUND_SAMPLING_RATE, error)) ||
      (facts.has_cache && !run->is_private &&
       !run_take_default(run, "batch-size", CACHED_BATCH_SIZE, error)) ||
      (facts.prefers_masks && has_several_sites(request) &&
       flags_values(&run->flags, "secure-aggregation").count == 0 &&
       !run_take_default(run, "secure-aggregation", "true", error)))
    return false;
  if (!has_noise || request->privacy.unit == UNIT_EXAMPLE) return true;
  error_set(error, HANSA_USAGE_ERROR, "%s can protect each example, but not a whole client",
            request->program.parts.names[PART_ALGORITHM]);
  return fail_hint(error, "leave out --privacy-unit");
}

bool defaults_follow_model(Run *run, Error *error) {
  const Parts *parts = &run->request.program.parts;
  ModelFacts of_algorithm;
  if (!preferences_find_model_facts(run->job->types, parts, PART_MODEL, &run->model, error) ||
      !preferences_find_model_facts(run->job->types, parts, PART_ALGORITHM, &of_algorithm, error))
    return false;
  if (!run->model.trains_itself && !of_algorithm.trains_itself) return true;
  PartId leader = of_algorithm.trains_itself ? PART_ALGORITHM : PART_MODEL;
  const char *other = leader == PART_MODEL ? "algorithm" : "model";
  if (run->model.trains_itself != of_algorithm.trains_itself) {
    if (flags_use(&run->flags, other)) {
      error_set(error, HANSA_USAGE_ERROR,
                "%s is both a model and its algorithm, so it takes no --%s", parts->names[leader],
                other);
      return fail_hint(error, "leave that out; to change it, edit what `hansa show` prints");
    }
    if (!run_set_flag(run, other, parts->names[leader], error)) return false;
  }
  if (leader == PART_ALGORITHM) run->model = of_algorithm;
  if (!run->request.program.fine_tunes) return follow_algorithm(run, error);
  error_set(error, HANSA_USAGE_ERROR, "%s has no weights for --fine-tune to move",
            parts->names[leader]);
  return fail_hint(error, "to go on from a run with one client's rows, use --init");
}

/* Reading every client in each round must not make a large population take much longer than its
 * usual cohort would, though a table is always worth it. Nor may the copies of the weights that
 * such an algorithm keeps fill the memory. */
static bool can_pool(const Run *run) {
  const Dataset *dataset = run->dataset;
  double width = (double)dataset_feature_count(dataset);
  return width * (double)dataset->class_count <= MOST_POOLED_WEIGHTS &&
         (dataset->is_remote || dataset->column_count > 0 ||
          dataset->client_count <= run->request.clients_per_round ||
          width * (double)dataset->train.count <= MOST_POOLED_NUMBERS);
}

static bool refuse_with_pooling(const Run *run, const char *what, const char *name, Error *error) {
  error_set(error, HANSA_USAGE_ERROR, "%s takes %s every client, so it does not go with %s%s",
            run->request.program.parts.names[PART_ALGORITHM],
            run->protection.has_own_round ? "noised sums from" : "exact sums over all the rows of",
            what, name);
  return fail_hint(error, run->model.trains_itself
                              ? "leave that out; `hansa show` prints the settings that --set takes"
                              : "leave that out, or use --algorithm " DEFAULT_ALGORITHM);
}

static bool check_pooling(const Run *run, const AlgorithmFacts *facts, bool sets_steps,
                          Error *error) {
  PooledUse least = run->request.program.fine_tunes ? POOLED_IN_TUNING : POOLED_ALWAYS;
  for (size_t i = 0; i < COUNT_OF(shaping); i++)
    if (shaping[i].use < least && flags_use(&run->flags, shaping[i].name))
      return refuse_with_pooling(run, "--", shaping[i].name, error);
  if (run->protection.has_own_round && flags_use(&run->flags, "batch-size")) {
    error_set(error, HANSA_USAGE_ERROR, "with privacy, %s has no batches for --batch-size to set",
              run->request.program.parts.names[PART_ALGORITHM]);
    return fail_hint(error, "--sampling-rate sets the share of the rows that a round reads");
  }
  if (sets_steps && least == POOLED_ALWAYS)
    return refuse_with_pooling(run, "a setting of an optimizer or an aggregator", "", error);
  return !run->is_private || facts->has_private_round ||
         refuse_with_pooling(run, "privacy", "", error);
}

/* Takes the algorithm that the model prefers, or says what has kept the run from it. */
static bool take_preferred(Run *run, const char *obstacle, AlgorithmFacts *facts, Error *error) {
  Label name;
  Parts parts = run->request.program.parts;
  if (!preferences_find_algorithm(run->job->types, &parts, &name, error)) return false;
  if (name.text[0] == '\0') return true;
  parts.names[PART_ALGORITHM] = name.text;
  AlgorithmFacts preferred;
  if (!parts_check(&parts, error) ||
      !algorithm_find_facts(run->job->types, &parts, &preferred, error))
    return false;
  if (preferred.pools && !can_pool(run)) return true;
  if (obstacle != NULL) {
    job_say(run->job, HANSA_EVENT_NOTE,
            "Because of --%s, this trains with %s, which may stop short of the best fit. The "
            "model's default is %s.",
            obstacle, DEFAULT_ALGORITHM, name.text);
    return true;
  }
  *facts = preferred;
  return run_set_flag(run, "algorithm", name.text, error);
}

bool defaults_choose_algorithm(Run *run, AlgorithmFacts *facts, Error *error) {
  Types *types = run->job->types;
  const Parts *parts = &run->request.program.parts;
  bool is_open = !run->is_private && run_previous_record(run) == NULL, sets_steps = false,
       task_sets_steps = false;
  if (!preferences_find_steps(types, parts, NULL, &sets_steps, error) ||
      !preferences_find_steps(types, parts, &run->task, &task_sets_steps, error))
    return false;
  const char *obstacle = run->shaping_flag != NULL ? run->shaping_flag : sets_steps ? "set" : NULL;
  run->chooses_defaults = is_open && obstacle == NULL && !run->model.trains_itself;
  if (is_open && !flags_use(&run->flags, "algorithm") && (sets_steps || !task_sets_steps) &&
      !take_preferred(run, obstacle, facts, error))
    return false;
  run->pools = facts->pools;
  run->protection.has_own_round =
      facts->has_private_round && run->request.privacy.unit == UNIT_EXAMPLE;
  return !run->pools || check_pooling(run, facts, sets_steps, error);
}

/* Images and texts are so slow to train on that more rounds must be the user's choice. */
static bool has_quick_rounds(const Dataset *dataset) {
  return dataset->layout.fields[0].row.rank <= 1 &&
         dataset->label_encoding != ENCODING_NEXT_CHARACTERS;
}

bool defaults_choose_rounds(Run *run, Error *error) {
  const json_object *previous = run_previous_record(run);
  const Metrics *metrics = &run->metrics;
  bool has_verdict = !run->is_private && metrics_find(metrics, METRIC_CONVERGED) < metrics->count,
       has_loss = metrics_find(metrics, "train_loss") < metrics->count,
       judges = has_verdict || (run->chooses_defaults && has_loss);
  const TrainRequest *request = &run->request;
  bool is_open =
      previous == NULL && judges && !flags_use(&run->flags, "rounds") && request->cohorts == NULL;
  if (is_open && flags_values(&run->flags, "until-converged").count == 0 &&
      !run_set_flag(run, "until-converged", "true", error))
    return false;
  if (previous == NULL && request->until_converged && request->cohorts == NULL &&
      (has_verdict || has_quick_rounds(run->dataset)) &&
      !run_take_default(run, "rounds", ROUNDS_TO_CONVERGE, error))
    return false;
  if (request->patience > 0 && !run_take_default(run, "eval-every", "1", error)) return false;
  run->round_count = request->rounds;
  run->stopping = (Stopping){.judges = judges || request->until_converged ||
                                       json_object_object_get_ex(previous, METRIC_CONVERGED, NULL),
                             .ends_converged = request->until_converged,
                             .patience = request->patience,
                             .eval_every = request->eval_every};
  return true;
}
