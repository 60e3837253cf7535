#include "learning/baselines.h"

#include <math.h>

/* On the test rows of the federation's data set, which says who owns each. */
static bool score(const Training *training, const Dataset *dataset, HansaMetric *metric,
                  Error *error) {
  Predictor predictor = training_predictor(training);
  predictor.dataset = dataset;
  Scores scores;
  const Rows *rows = &predictor.dataset->test;
  if (!scores_measure(&predictor, rows, range_of_all(rows), &scores, error)) return false;
  *metric = scores_main(&scores);
  return true;
}

static bool says_converged(const TrainingProgram *program, const Value *metrics) {
  size_t place = type_find_field(program->metrics, METRIC_CONVERGED);
  return place < program->metrics->count && metrics->items[place]->kind == VALUE_TENSOR &&
         metric_number(metrics->items[place]) > 0;
}

/* Trains one client that holds those rows. */
static bool train_alone(Job *job, const Training *federated, TrainingProgram *plain, RowRange rows,
                        const ClientOptions *options, size_t rounds, double *result, Error *error) {
  Dataset own = *federated->clients.dataset;
  own.client_count = 1;
  own.train.ranges = &rows;
  Training training;
  bool ok = training_start(&training, plain, federated->execution, &own, options, error) &&
            training_start_memories(&training, NULL, error);
  for (bool has_converged = false; ok && !has_converged && training.round < rounds;) {
    Value *metrics = training_round(&training, &(uint32_t){0}, 1, error);
    ok = metrics != NULL &&
         (!job->cancelled || fail(error, HANSA_CANCELLED, "stopped in the baselines"));
    has_converged = ok && says_converged(plain, metrics);
    value_release(metrics);
  }
  HansaMetric metric = {0};
  ok = ok && score(&training, federated->clients.dataset, &metric, error);
  *result = metric.value;
  training_destroy(&training);
  return ok;
}

static size_t steps_in_round(const Clients *clients, size_t cohort_size) {
  const Batching *batching = &clients->training;
  const Dataset *dataset = clients->dataset;
  double total = 0;
  for (size_t i = 0; i < dataset->client_count; i++)
    total += (double)batching_count(batching, dataset->train.ranges[i].count);
  return (size_t)ceil(total * (double)cohort_size / (double)dataset->client_count);
}

bool baselines_run(Job *job, const TrainRequest *request, Training *federated, size_t cohort_size,
                   bool pools, size_t model_rounds, Baselines *baselines, Error *error) {
  const Dataset *dataset = federated->clients.dataset;
  size_t count =
      dataset->client_count < MAX_LONE_CLIENTS ? dataset->client_count : MAX_LONE_CLIENTS;
  job_say(job, HANSA_EVENT_NOTE, "Training on all rows pooled, and then %zu clients alone.", count);
  if (dataset->batch.compares_rows)
    job_say(job, HANSA_EVENT_NOTE,
            "The pooled model's loss compares the rows of all the clients with each other, so it "
            "is not stratified by client as this run's is. Every model is tested in the same way.");
  HansaMetric own = {0};
  ProgramSettings settings = request->program;
  if (!pools) settings.parts = parts_for_training_alone(&settings.parts);
  settings.fine_tunes = false;
  ClientOptions reliable = request->clients;
  reliable.dropout_rate = reliable.straggler_rate = 0;
  ClientOptions pooled = reliable;
  if (!pools) pooled.steps = steps_in_round(&federated->clients, cohort_size);
  /* A model that grows is compared at the size that it ended with. */
  size_t rounds = !federated->program->model->known ? model_rounds
                  : pools                           ? request->rounds
                                                    : federated->round;
  TrainingProgram *plain =
      score(federated, dataset, &own, error)
          ? training_program_create(job->types, &settings, dataset, NULL, error)
          : NULL;
  *baselines = (Baselines){own.name, own.value, .lone_count = count};
  bool ok = plain != NULL && train_alone(job, federated, plain, range_of_all(&dataset->train),
                                         &pooled, rounds, &baselines->pooled, error);
  for (size_t i = 0; ok && i < count; i++) {
    double alone;
    ok =
        train_alone(job, federated, plain, dataset->train.ranges[i * dataset->client_count / count],
                    &reliable, rounds, &alone, error);
    baselines->alone += alone / (double)count;
  }
  training_program_destroy(plain);
  return ok;
}
