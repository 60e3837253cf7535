#include "runs/supervision.h"

#include "programs/model_file.h"

/* Those that metrics.csv keeps. How long a private round took would tell of its rows. */
static bool list_metrics(const Run *run, Arena *arena, HansaRound *round, Error *error) {
  HansaMetric *metrics = arena_allocate(arena, run->metrics.measured, sizeof *metrics, error);
  for (size_t i = 0; metrics != NULL && i < run->metrics.measured; i++)
    if (i != METRIC_SECONDS || !run->is_private)
      metrics[round->metric_count++] = run->metrics.items[i];
  return (round->metrics = metrics) != NULL;
}

static bool list_weights(const Run *run, Arena *arena, HansaRound *round, Error *error) {
  const Type *type = run->program->model;
  Value *model = training_latest_model(&run->training);
  size_t count = round->weight_count = type->leaf_count;
  const NamedTensor *tensors = tensors_of(model, type, arena, error);
  const char **names = arena_allocate(arena, count, sizeof *names, error);
  Value **leaves = arena_allocate(arena, count, sizeof *leaves, error);
  if (tensors == NULL || names == NULL || leaves == NULL) return false;
  for (size_t i = 0; i < count; i++) names[i] = tensors[i].name;
  value_leaves(model, type, leaves);
  round->weight_names = names;
  round->weights = (HansaValue *const *)leaves;
  return true;
}

bool supervision_ask(Run *run, bool *finishes, Error *error) {
  const Job *job = run->job;
  Arena arena = {0};
  HansaRound round = {.round = run->training.round, .round_count = run->round_count};
  bool ok = list_metrics(run, &arena, &round, error) && list_weights(run, &arena, &round, error);
  if (ok) {
    locale_t ours = uselocale(job->listener_locale);
    *finishes = job->supervisor(job->supervisor_state, &round);
    uselocale(ours);
  }
  arena_destroy(&arena);
  return ok;
}
