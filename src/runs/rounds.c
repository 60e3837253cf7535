#include "runs/run.h"

#include <math.h>

#include "base/clock.h"
#include "learning/diagnosis.h"
#include "learning/privacy_statement.h"
#include "runs/report.h"
#include "runs/supervision.h"

enum { FAILED_ROUNDS_TO_STOP = 3, WARNED_ROUNDS = 3 };

static bool is_due(const Run *run, size_t every) {
  size_t round = run->training.round;
  return round == run->round_count || (every > 0 && round % every == 0);
}

/* Takes the values. NULL is a failure. */
static bool measure(Run *run, Value *values) {
  if (values != NULL) metrics_record(&run->metrics, values);
  value_release(values);
  return values != NULL;
}

static bool measure_epsilon(Run *run, Error *error) {
  double epsilon;
  return !run->is_private || (protection_epsilon(&run->protection, false, &epsilon, error) &&
                              measure(run, value_scalar(DTYPE_FLOAT64, &epsilon, error)));
}

/* A round may turn out to be the last only once it has been measured. */
static bool tighten_epsilon(Run *run, Error *error) {
  bool is_last = run->training.round == run->round_count;
  return !run->is_private || !is_last ||
         protection_epsilon(&run->protection, true,
                            &run->metrics.items[metrics_find(&run->metrics, "epsilon")].value,
                            error);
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

static bool may_diagnose(const Run *run) { return !run->is_private && !run->dataset->is_remote; }

static const char *diagnosis_text(const Run *run) {
  return run->diagnosis.count > 0 && !run->diagnosis.failed ? run->diagnosis.items : "";
}

static const char *diagnosis_colon(const Run *run) {
  return *diagnosis_text(run) != '\0' ? ": " : "";
}

static double round_metric(const Run *run, const Value *metrics, const char *name,
                           double fallback) {
  const Value *found = metric_find(run->program->metrics, metrics, name);
  return found != NULL ? metric_number(found) : fallback;
}

/* Whether the run ends if that round, whose clients have all been left out, follows these. */
static bool has_failed_too_often(const Run *run, size_t round) {
  return run->failed_in_a_row + 1 == FAILED_ROUNDS_TO_STOP ||
         (round == run->round_count && run->failed_in_a_row == run->rounds_run);
}

/* Only a round that check_round will speak of is looked into. */
static void inspect_round(void *state, const Value *metrics) {
  Run *run = state;
  const Training *training = &run->training;
  double left_out = round_metric(run, metrics, "left_out", 0);
  bool empty = round_metric(run, metrics, "examples", 1) == 0;
  run->diagnosis.count = 0;
  if (!empty && !isfinite(round_metric(run, metrics, "train_loss", 0)))
    diagnose_training_loss(training, &run->diagnosis);
  else if (left_out >= 1 && left_out <= (double)training->clients.cohort.count &&
           ((empty && has_failed_too_often(run, training->round + 1)) ||
            (run->bad_rounds < WARNED_ROUNDS && diagnosis_is_harmless(training))))
    diagnose_left_out(training, (size_t)left_out, &run->diagnosis);
}

static void diagnose_model(Run *run, void (*diagnose)(const Training *training, Text *text)) {
  run->diagnosis.count = 0;
  if (may_diagnose(run)) diagnose(&run->training, &run->diagnosis);
}

static bool diverged(const Run *run, const char *what, const char *how, Error *error) {
  error_set(error, HANSA_RUN_ERROR, "training diverged: the %s became %s in round %zu%s%s", what,
            how, run->training.round, diagnosis_colon(run), diagnosis_text(run));
  text_hide_controls(error->message);
  return fail_hint(
      error, run->model.trains_itself
                 ? "check that the task's loss is finite for these labels, or scale them"
                 : "lower --client-lr or --server-lr, or limit each step with --client-clip 1");
}

static bool is_training_loss(const HansaMetric *metric) {
  return metric != NULL && strcmp(metric->name, "train_loss") == 0;
}

static bool check_losses(Run *run, Error *error) {
  const HansaMetric *broken = metrics_find_broken(&run->metrics);
  if (broken == NULL) return true;
  if (!is_training_loss(broken))
    diagnose_model(run,
                   strcmp(broken->name, "test_loss") == 0 ? diagnose_test_loss : diagnose_weights);
  return diverged(run, metric_title(broken->name).text, isnan(broken->value) ? "NaN" : "infinite",
                  error);
}

/* A bad round is survived. Only when every client keeps failing is the training itself at fault. */
static bool check_round(Run *run, Error *error) {
  double left_out = metrics_value(&run->metrics, "left_out", 0);
  bool empty = metrics_value(&run->metrics, "examples", 1) == 0;
  size_t round = run->training.round;
  /* Stopping, or saying so, would tell of the data. */
  if (run->is_private) return true;
  if (empty && left_out > 0 && has_failed_too_often(run, round))
    return diverged(run, "loss or the update of every client", "NaN or infinite", error);
  run->rounds_run++;
  if (!empty || left_out > 0) run->failed_in_a_row = empty ? run->failed_in_a_row + 1 : 0;
  bool is_loss_diagnosed = is_training_loss(metrics_find_broken(&run->metrics));
  if ((left_out > 0 || empty) && run->bad_rounds++ < WARNED_ROUNDS) {
    if (left_out > 0)
      job_say(run->job, HANSA_EVENT_WARNING,
              "round %zu left out %.0f client(s) whose update was not finite%s%s", round, left_out,
              is_loss_diagnosed ? "" : diagnosis_colon(run),
              is_loss_diagnosed ? "" : diagnosis_text(run));
    if (empty)
      job_say(run->job, HANSA_EVENT_WARNING,
              "round %zu had no examples, so no client changed the model", round);
  }
  return check_losses(run, error);
}

bool run_attach_outcome(const Run *run, json_object *object, Error *error) {
  const Stopping *stopping = &run->stopping;
  /* A run that patience has ended was not meant to converge. */
  bool has_verdict =
      stopping->judges && (stopping_has_converged(stopping) || !stopping_lost_patience(stopping));
  if (!has_verdict) json_object_object_del(object, METRIC_CONVERGED);
  return (!has_verdict ||
          json_attach_flag(object, METRIC_CONVERGED, stopping_has_converged(stopping), error)) &&
         (stopping->patience == 0 ||
          json_attach(object, "best_round", json_object_new_uint64(stopping_best_round(stopping)),
                      error) != NULL);
}

static bool test_if_due(Run *run, Error *error) {
  Training *training = &run->training;
  if (dataset_has_test(run->dataset) && is_due(run, run->request.eval_every) &&
      !measure(run, training_test(training, error)))
    return false;
  if (stopping_note_test(&run->stopping, &run->metrics)) training_keep_as_best(training);
  training->prefers_best = !run->stopping.is_latest_best;
  return true;
}

/* A round that ends the run is tested, so the training is judged first. */
static bool test_and_judge(Run *run, Error *error) {
  Stopping *stopping = &run->stopping;
  Training *training = &run->training;
  if (!stopping_note_training(stopping, &run->metrics, error)) return false;
  if (stopping_is_over(stopping)) run->round_count = training->round;
  if (!test_if_due(run, error)) return false;
  if (stopping_is_over(stopping)) run->round_count = training->round;
  return true;
}

/* It comes before the round is recorded, since a round that becomes the last may need its test. */
static bool supervise(Run *run, Error *error) {
  if (run->job->supervisor == NULL) return true;
  bool finishes = false, was_due = is_due(run, run->request.eval_every);
  if (!supervision_ask(run, &finishes, error)) return false;
  if (!finishes || run->training.round == run->round_count) return true;
  run->is_cut_short = true;
  run->round_count = run->training.round;
  return was_due || (test_if_due(run, error) && (run->is_private || check_losses(run, error)));
}

static bool emit_round(Run *run, Error *error) {
  bool is_last = run->training.round == run->round_count;
  json_object *outcome = is_last ? json_object_new_object() : NULL;
  bool ok =
      (!is_last || run_attach_outcome(run, outcome, error)) &&
      metrics_emit(&run->metrics, run->job, HANSA_EVENT_ROUND, run->round_count, outcome, error);
  json_object_put(outcome);
  return ok;
}

static bool run_round(Run *run, Error *error) {
  Training *training = &run->training;
  double began = clock_seconds();
  size_t count;
  const uint32_t *cohort = cohorts_round(run->cohorts, training->round, &count);
  if (run->is_private &&
      !protection_begin_round(&run->protection, training->round, &cohort, &count, error))
    return false;
  Value *values = training_round(training, cohort, count, error);
  metrics_begin(&run->metrics, training->round, clock_seconds() - began);
  return measure(run, values) && measure(run, traffic_metrics(&run->traffic, error)) &&
         measure_epsilon(run, error) && test_and_judge(run, error) && check_round(run, error) &&
         supervise(run, error) && tighten_epsilon(run, error) &&
         (run->folder == NULL || run_folder_add_round(run->folder, &run->metrics, error)) &&
         emit_round(run, error);
}

/* A loss is measured before its step, so the model can be broken while the loss is not. */
static bool save(Run *run, Error *error) {
  if (!is_finite(training_latest_model(&run->training))) {
    diagnose_model(run, diagnose_weights);
    return diverged(run, "model's weights", "NaN or infinite", error);
  }
  if (run->folder == NULL) return true;
  if (!run_attach_outcome(run, run->folder->record, error)) return false;
  if (!run->is_private) return run_folder_save(run->folder, &run->training, (Metadatum){0}, error);
  json_object *spent = privacy_of_model(&run->protection, error);
  const char *text = spent != NULL ? json_text(spent, false, error) : NULL;
  bool ok = text != NULL &&
            run_folder_save(run->folder, &run->training, (Metadatum){SPENDING_KEY, text}, error);
  json_object_put(spent);
  return ok;
}

static bool stop(Run *run, Error *error) {
  if (run->training.round > 0 && !save(run, error)) return false;
  error_set(error, HANSA_CANCELLED, "stopped after round %zu of %zu", run->training.round,
            run->round_count);
  if (run->folder == NULL) return fail_hint(error, "nothing was saved; --out DIR keeps a run");
  return fail_hint(error, "'%s' is saved; add --resume to the same command to carry on",
                   run->folder->path);
}

/* After a round that has changed nothing. A device or a module may fail for a reason that can be
 * mended, so the rounds before are not lost. Always false. */
static bool end_early(Run *run, Error *error) {
  if (error->status == HANSA_CANCELLED) return stop(run, error);
  if (run->execution.device != NULL && run->folder != NULL && run->training.round > 0)
    save(run, &(Error){0});
  return false;
}

static bool run_remaining(Run *run, Error *error) {
  /* A run that was killed just after its last checkpoint may still lack its model. */
  if (run->training.round == run->round_count) return save(run, error);
  while (run->training.round < run->round_count) {
    if (run->job->cancelled || *run->job->interrupted) return stop(run, error);
    size_t done = run->training.round;
    if (!run_round(run, error)) return run->training.round == done && end_early(run, error);
    /* A resumed run must not unmask a round again. */
    bool saves = run->execution.sites.masks || is_due(run, run->request.saving.checkpoint_every);
    if (saves && !save(run, error)) return false;
  }
  return true;
}

static bool emit_baselines(Job *job, const Baselines *baselines, json_object *record,
                           Error *error) {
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

static void warn_of_no_convergence(Run *run) {
  size_t rounds = run->training.round, more = rounds < 250 ? 1000 : 4 * rounds;
  job_say(run->job, HANSA_EVENT_WARNING,
          "training had not converged after %zu round%s, so the model may be far from the best; "
          "%s --rounds %zu%s",
          rounds, rounds == 1 ? "" : "s",
          run->folder != NULL ? "to carry on, add --resume" : "train again with", more,
          run->stopping.ends_converged ? "" : " --until-converged");
}

static void say_how_it_ended(Run *run) {
  static const char *const endings[] = {
      [PROGRESS_CONVERGED] = "training has converged",
      [PROGRESS_LEVEL] = "training has converged: its loss has levelled off",
      [PROGRESS_OVERFITS] =
          "the loss on the test rows has stopped falling, so more rounds would not help"};
  const Stopping *stopping = &run->stopping;
  if (stopping_lost_patience(stopping))
    job_say(run->job, HANSA_EVENT_NOTE,
            "Stopped after round %zu, as the test loss had stopped falling.", run->training.round);
  else if (stopping_has_converged(stopping))
    job_say(run->job, HANSA_EVENT_NOTE, "After %zu rounds, %s.", run->training.round,
            endings[stopping->progress]);
  else if (run->is_cut_short)
    job_say(run->job, HANSA_EVENT_NOTE, "Stopped after round %zu, as a callback asked.",
            run->training.round);
  else if (stopping->judges)
    warn_of_no_convergence(run);
  if (stopping->patience > 0)
    job_say(run->job, HANSA_EVENT_NOTE,
            "The model is that of round %zu, whose test loss was lowest. The test rows chose it, "
            "so its scores on them are a little too good.",
            stopping_best_round(stopping));
}

static bool finish(Run *run, Error *error) {
  say_how_it_ended(run);
  stopping_recall_best(&run->stopping, &run->metrics);
  if (run->bad_rounds > WARNED_ROUNDS)
    job_say(run->job, HANSA_EVENT_WARNING,
            "%zu rounds had no examples or left clients out; see `examples` and `left_out`",
            run->bad_rounds);
  if (run->request.privacy.has_noise_seed)
    job_say(run->job, HANSA_EVENT_NOTE, "The noise was seeded, so no %s is protected.",
            privacy_unit_name(run->request.privacy.unit));
  else if (run->request.data.privacy.has_noise)
    job_say(run->job, HANSA_EVENT_NOTE, "The epsilon is for one %s%s.",
            privacy_unit_name(run->request.privacy.unit),
            dataset_has_test(run->dataset) ? ", and the scores are about the separate test set"
                                           : "");
  Baselines baselines;
  Report report = {run->folder,          &run->flags,
                   &run->training,       &run->metrics,
                   run_cohort_size(run), run->request.saving.runs_baselines ? &baselines : NULL};
  if (!metrics_emit(&run->metrics, run->job, HANSA_EVENT_RESULT, run->round_count, NULL, error) ||
      (report.baselines != NULL &&
       !(baselines_run(run->job, &run->request, &run->training, report.cohort_size, run->pools,
                       run->stopping.patience > 0 ? stopping_best_round(&run->stopping)
                                                  : run->training.round,
                       &baselines, error) &&
         emit_baselines(run->job, &baselines, run->folder != NULL ? run->folder->record : NULL,
                        error))))
    return false;
  if (run->folder == NULL) return true;
  if (!report_write(&report, error)) return false;
  job_say(run->job, HANSA_EVENT_NOTE, "The report is '%s'.", run->folder->paths[RUN_REPORT]);
  return true;
}

bool run_rounds(Run *run, Error *error) {
  run->training.inspect = may_diagnose(run) ? inspect_round : NULL;
  run->training.inspector = run;
  bool ok = run_remaining(run, error) && finish(run, error);
  memory_free(run->diagnosis.items);
  if (ok || run->folder == NULL) training_leave_sites(&run->training, run->folder != NULL);
  if (run->folder == NULL) return ok;
  if (ok) return run_folder_set_status(run->folder, "finished", error);
  run_folder_set_status(run->folder, error->status == HANSA_CANCELLED ? "stopped" : "failed",
                        &(Error){0});
  return false;
}
