/* `hansa train`: runs the rounds, and reports on them. */
#include <math.h>

#include "base/clock.h"
#include "jobs/command.h"
#include "jobs/disclosure.h"
#include "jobs/privacy_statement.h"
#include "jobs/recipes.h"
#include "jobs/report.h"
#include "jobs/trainer.h"

enum { FAILED_ROUNDS_TO_STOP = 3, WARNED_ROUNDS = 3 };

static bool is_due(const Trainer *trainer, OptionId interval) {
  size_t every = option_integer(&trainer->options, interval), round = trainer->training.round;
  return round == trainer->round_count || (every > 0 && round % every == 0);
}

/* Takes the values. NULL is a failure. */
static bool measure(Trainer *trainer, Value *values) {
  if (values != NULL) metrics_record(&trainer->metrics, values);
  value_release(values);
  return values != NULL;
}

static bool measure_epsilon(Trainer *trainer, Error *error) {
  double epsilon;
  return !trainer->is_private ||
         (budget_epsilon(&trainer->options, &trainer->protection.ledger.charges, &epsilon, error) &&
          measure(trainer, value_scalar(DTYPE_FLOAT64, &epsilon, error)));
}

static bool is_finite(const Value *value) {
  for (size_t i = 0; i < value->count; i++)
    if (value->kind == VALUE_STRUCT ? !is_finite(value->items[i])
        : value->dtype == DTYPE_FLOAT32
            ? !isfinite(((const float *)value->data)[i])
            : value->dtype == DTYPE_FLOAT64 && !isfinite(((const double *)value->data)[i]))
      return false;
  return true;
}

static bool diverged(const Trainer *trainer, const char *what, const char *how, Error *error) {
  error_set(error, HANSA_RUN_ERROR, "training diverged: the %s became %s in round %zu", what, how,
            trainer->training.round);
  return fail_hint(error,
                   "lower --client-lr or --server-lr, or limit each step with --client-clip 1");
}

/* A bad round is survived. Only when every client keeps failing is the training itself at fault. */
static bool check_round(Trainer *trainer, Error *error) {
  double left_out = metrics_value(&trainer->metrics, "left_out", 0);
  bool empty = metrics_value(&trainer->metrics, "examples", 1) == 0;
  size_t round = trainer->training.round;
  /* Stopping, or saying so, would tell of the data. */
  if (trainer->is_private) return true;
  trainer->rounds_run++;
  if (!empty || left_out > 0) trainer->failed_in_a_row = empty ? trainer->failed_in_a_row + 1 : 0;
  if (trainer->failed_in_a_row == FAILED_ROUNDS_TO_STOP ||
      (round == trainer->round_count && trainer->failed_in_a_row == trainer->rounds_run))
    return diverged(trainer, "loss or the update of every client", "NaN or infinite", error);
  if ((left_out > 0 || empty) && trainer->bad_rounds++ < WARNED_ROUNDS) {
    if (left_out > 0)
      job_say(trainer->job, HANSA_EVENT_WARNING,
              "round %zu left out %.0f client(s) whose update was not finite", round, left_out);
    if (empty)
      job_say(trainer->job, HANSA_EVENT_WARNING,
              "round %zu had no examples, so no client changed the model", round);
  }
  const HansaMetric *broken = metrics_find_broken(&trainer->metrics);
  return broken == NULL || diverged(trainer, metric_title(broken->name).text,
                                    isnan(broken->value) ? "NaN" : "infinite", error);
}

static bool run_round(Trainer *trainer, Error *error) {
  Training *training = &trainer->training;
  double began = clock_seconds();
  size_t count;
  const uint32_t *cohort = cohorts_round(trainer->cohorts, training->round, &count);
  if (trainer->is_private &&
      !protection_begin_round(&trainer->protection, training->round, &cohort, &count, error))
    return false;
  Value *values = training_round(training, cohort, count, error);
  metrics_begin(&trainer->metrics, training->round, clock_seconds() - began);
  if (!measure(trainer, values) || !measure_epsilon(trainer, error) ||
      (dataset_has_test(trainer->dataset) && is_due(trainer, OPTION_EVAL_EVERY) &&
       !measure(trainer, training_test(training, error))))
    return false;
  return check_round(trainer, error) &&
         (trainer->folder == NULL ||
          run_folder_add_round(trainer->folder, &trainer->metrics, error)) &&
         metrics_emit(&trainer->metrics, trainer->job, HANSA_EVENT_ROUND, trainer->round_count,
                      error);
}

/* A loss is measured before its step, so the model can be broken while the loss is not. */
static bool save(Trainer *trainer, Error *error) {
  if (!is_finite(training_model(&trainer->training)))
    return diverged(trainer, "model's weights", "NaN or infinite", error);
  if (trainer->folder == NULL) return true;
  if (!trainer->is_private)
    return run_folder_save(trainer->folder, &trainer->training, (Metadatum){0}, error);
  json_object *spent = privacy_of_model(&trainer->protection, error);
  const char *text = spent != NULL ? json_text(spent, false, error) : NULL;
  bool ok = text != NULL && run_folder_save(trainer->folder, &trainer->training,
                                            (Metadatum){SPENDING_KEY, text}, error);
  json_object_put(spent);
  return ok;
}

static bool stop(Trainer *trainer, Error *error) {
  if (trainer->training.round > 0 && !save(trainer, error)) return false;
  error_set(error, HANSA_CANCELLED, "stopped after round %zu of %zu", trainer->training.round,
            trainer->round_count);
  if (trainer->folder == NULL) return fail_hint(error, "nothing was saved; --out DIR keeps a run");
  return fail_hint(error, "'%s' is saved; add --resume to the same command to carry on",
                   trainer->folder->path);
}

static bool run_rounds(Trainer *trainer, Error *error) {
  /* A run that was killed just after its last checkpoint may still lack its model. */
  if (trainer->training.round == trainer->round_count) return save(trainer, error);
  while (trainer->training.round < trainer->round_count) {
    if (trainer->job->cancelled || *trainer->job->interrupted) return stop(trainer, error);
    size_t done = trainer->training.round;
    if (!run_round(trainer, error))
      return error->status == HANSA_CANCELLED && trainer->training.round == done &&
             stop(trainer, error);
    /* A resumed run must not unmask a round again. */
    bool saves = trainer->execution.sites.masks || is_due(trainer, OPTION_CHECKPOINT_EVERY);
    if (saves && !save(trainer, error)) return false;
  }
  return true;
}

static bool finish(Trainer *trainer, Error *error) {
  if (trainer->bad_rounds > WARNED_ROUNDS)
    job_say(trainer->job, HANSA_EVENT_WARNING,
            "%zu rounds had no examples or left clients out; see `examples` and `left_out`",
            trainer->bad_rounds);
  if (option_given(&trainer->options, OPTION_NOISE_SEED))
    job_say(trainer->job, HANSA_EVENT_NOTE, "The noise was seeded, so no %s is protected.",
            option_text(&trainer->options, OPTION_PRIVACY_UNIT));
  else if (trainer->data_privacy.has_noise)
    job_say(trainer->job, HANSA_EVENT_NOTE, "The epsilon is for one %s%s.",
            option_text(&trainer->options, OPTION_PRIVACY_UNIT),
            dataset_has_test(trainer->dataset) ? ", and the scores are about the separate test set"
                                               : "");
  Baselines baselines;
  Report report = {trainer->folder, &trainer->training, &trainer->metrics,
                   trainer_cohort_size(trainer),
                   option_flag(&trainer->options, OPTION_BASELINES) ? &baselines : NULL};
  if (!metrics_emit(&trainer->metrics, trainer->job, HANSA_EVENT_RESULT, trainer->round_count,
                    error) ||
      (report.baselines != NULL &&
       !baselines_run(trainer->job, &trainer->training, report.cohort_size, &baselines,
                      trainer->folder != NULL ? trainer->folder->record : NULL, error)))
    return false;
  if (trainer->folder == NULL) return true;
  if (!report_write(&report, error)) return false;
  job_say(trainer->job, HANSA_EVENT_NOTE, "The report is '%s'.",
          trainer->folder->paths[RUN_REPORT]);
  return true;
}

static bool dry_run(Trainer *trainer, Error *error) {
  Learner *learner = trainer->learner;
  const char *folder = option_text(&trainer->options, OPTION_OUT);
  const Sites *sites = &trainer->execution.sites;
  DisclosureForm form = {.hides_stages = sites->count > 0};
  for (size_t i = 0; i < sites->count; i++) form.hides_stages &= sites->all[i]->min_rows > 0;
  if (!disclosure_emit(trainer->job, &learner->bench, "next", learner_lambda(learner, LEARNER_NEXT),
                       form))
    return false;
  Digest job;
  if (sites_min_rows(sites) > 0)
    job = recipe_job_digest(trainer->recipe, &trainer->options), form.job = &job;
  if (!disclosure_emit(trainer->job, &learner->bench, "test", learner_lambda(learner, LEARNER_TEST),
                       form))
    return false;
  disclosure_explain(trainer->job);
  return folder == NULL || learner_save(learner, folder, error);
}

static bool train(Trainer *trainer, Error *error) {
  if (!trainer_prepare(trainer, error)) return false;
  if (option_flag(&trainer->options, OPTION_DRY_RUN)) return dry_run(trainer, error);
  if (!trainer_start(trainer, error)) return false;
  bool ok = run_rounds(trainer, error) && finish(trainer, error);
  if (trainer->folder == NULL) return training_forget(&trainer->training), ok;
  if (ok) return run_folder_set_status(trainer->folder, "finished", error);
  run_folder_set_status(trainer->folder, error->status == HANSA_CANCELLED ? "stopped" : "failed",
                        &(Error){0});
  return false;
}

bool run_train(Job *job, Error *error) {
  Trainer trainer = {.job = job};
  const Options *given = job->options;
  bool ok = execution_open(&trainer.execution, job, error);
  job->options = &trainer.options;
  ok = ok && options_copy(&trainer.options, given, error) && train(&trainer, error);
  job->options = given;
  metrics_destroy(&trainer.metrics);
  protection_destroy(&trainer.protection);
  training_destroy(&trainer.training);
  ok = execution_close(&trainer.execution, ok, error);
  packer_destroy(&trainer.recipes);
  learner_destroy(trainer.learner);

  cohorts_destroy(trainer.cohorts);
  dataset_destroy(trainer.dataset);
  run_folder_close(trainer.folder);
  options_destroy(&trainer.options);
  return ok;
}
