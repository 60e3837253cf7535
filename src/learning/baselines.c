#include "learning/baselines.h"

#include <math.h>

#include "runs/metrics.h"

static bool score(const Training *training, HansaMetric *metric, Error *error) {
  Predictor predictor = training_predictor(training);
  Scores scores;
  const Rows *rows = &predictor.dataset->test;
  if (!scores_measure(&predictor, rows, range_of_all(rows), &scores, error)) return false;
  *metric = scores.items[SCORE_MAIN];
  return true;
}

/* Trains one client that holds those rows. With no steps, it takes as many as the options say. */
static bool train_alone(Job *job, const Training *federated, TrainingProgram *plain, RowRange rows,
                        size_t steps, double *result, Error *error) {
  Dataset own = *federated->clients.dataset;
  own.client_count = 1;
  own.train.ranges = &rows;
  Training training;
  bool ok = training_start(&training, plain, federated->execution, &own, job->options, error) &&
            training_start_memories(&training, NULL, error);
  training.clients.dropout_rate = training.clients.straggler_rate = 0;
  if (steps > 0) training.clients.training.steps = steps;
  while (ok && training.round < federated->round) {
    Value *metrics = training_round(&training, &(uint32_t){0}, 1, error);
    ok = metrics != NULL &&
         (!job->cancelled || fail(error, HANSA_CANCELLED, "stopped in the baselines"));
    value_release(metrics);
  }
  HansaMetric metric = {0};
  ok = ok && score(&training, &metric, error);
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

static bool emit(Job *job, const Baselines *baselines, json_object *record, Error *error) {
  HansaMetric scores[] = {{"federated", baselines->federated},
                          {"pooled", baselines->pooled},
                          {"local_only", baselines->alone}};
  Text text = {0};
  text_add(&text, "test %s", baselines->metric);
  for (size_t i = 0; i < COUNT_OF(scores); i++)
    text_add(&text, "%s %s %s", i == 0 ? ":" : ",", metric_title(scores[i].name).text,
             metric_display(baselines->metric, scores[i].value).text);
  text_add(&text, " (the mean of %zu clients)", baselines->lone_count);
  json_object *root = json_object_new_object(),
              *object = json_attach(root, "baselines", json_object_new_object(), error);
  bool ok = json_attach_text(object, "metric", baselines->metric, error) &&
            metrics_to_json(scores, COUNT_OF(scores), object, error) &&
            (record == NULL || json_attach(record, "baselines", json_object_get(object), error)) &&
            job_result(job, &text, root, error);
  json_object_put(root);
  memory_free(text.items);
  return ok;
}

bool baselines_run(Job *job, Training *federated, size_t cohort_size, Baselines *baselines,
                   json_object *record, Error *error) {
  const Dataset *dataset = federated->clients.dataset;
  size_t count =
      dataset->client_count < MAX_LONE_CLIENTS ? dataset->client_count : MAX_LONE_CLIENTS;
  job_say(job, HANSA_EVENT_NOTE, "Training on all rows pooled, and then %zu clients alone.", count);
  HansaMetric own = {0};
  TrainingProgram *plain =
      score(federated, &own, error)
          ? training_program_create(job->types, job->options, dataset, NULL, true, error)
          : NULL;
  *baselines = (Baselines){own.name, own.value, .lone_count = count};
  bool ok = plain != NULL && train_alone(job, federated, plain, range_of_all(&dataset->train),
                                         steps_in_round(&federated->clients, cohort_size),
                                         &baselines->pooled, error);
  for (size_t i = 0; ok && i < count; i++) {
    double alone;
    ok = train_alone(job, federated, plain,
                     dataset->train.ranges[i * dataset->client_count / count], 0, &alone, error);
    baselines->alone += alone / (double)count;
  }
  training_program_destroy(plain);
  return ok && emit(job, baselines, record, error);
}
