#include "runs/evaluation/at_sites.h"

#include <math.h>

#include "clients/client_request.h"
#include "clients/own_code.h"
#include "coordinator/remarks.h"
#include "data/plain.h"
#include "learning/evaluation.h"
#include "programs/task.h"
#include "runs/record.h"

typedef struct {
  SavedRun *run;
  Job *job;
  Execution *execution;
  Flags flags; /* of the job that sites are sent, as `hansa train` has them */
  Packer packer;
  Wire__ClientRequest *request;
  TrainingProgram *rebuilt; /* unless the run has code of its own */
  ScoredModel model;
  ScoringProgram program;
  Value *grid; /* at the server */
  bool flips;
  Remarks remarks;
} Scoring;

/* ---- The job ---- */

static bool is_of_library(const json_object *record, const char *part) {
  const char *name = json_object_get_string(record_option(record, part));
  Label module;
  if (name == NULL) return true;
  snprintf(module.text, sizeof module.text, "%.*s", (int)strcspn(name, ":"), name);
  return library_find(module.text) != NULL;
}

/* An algorithm may have a model of its own. No other part has a say in a prediction. */
static bool has_own_code(const SavedRun *run) {
  return strcmp(run->described->task, OWN_TASK) == 0 || !is_of_library(run->record, "model") ||
         !is_of_library(run->record, "algorithm");
}

static bool was_at_sites(const SavedRun *run) {
  return json_object_object_get_ex(run->record, "run_id", NULL);
}

static bool lend(Scoring *scoring, const char *name, Error *error) {
  return record_lend_option(scoring->run->record, option_named(train_request_parts, name),
                            &scoring->flags, error);
}

/* How the run's own files were laid out and spelt says nothing of a site's. */
static bool choose_flags(Scoring *scoring, const Flags *given, Error *error) {
  const SavedRun *run = scoring->run;
  for (size_t i = 0; i < reading_options.count; i++)
    if (!flags_copy(&scoring->flags, given, reading_options.options[i].info.name, error))
      return false;
  return lend(scoring, "where", error) && lend(scoring, "missing", error) &&
         lend(scoring, "tokens", error) && (!was_at_sites(run) || lend(scoring, "map", error)) &&
         (has_own_code(run) || (lend(scoring, "model", error) && lend(scoring, "set", error) &&
                                flags_set(&scoring->flags, "task", run->described->task, error)));
}

/* A site runs only stages that it builds from its own library, which the saved ones need not be. */
static bool compile(Scoring *scoring, Error *error) {
  SavedRun *run = scoring->run;
  scoring->model = (ScoredModel){&run->compilation, run->graph, &run->task, run->described};
  if (!has_own_code(run)) {
    TrainRequest request = {0};
    train_request_parse(&scoring->flags, scoring->job, &request);
    scoring->rebuilt = scoring_rebuild(scoring->job->types, &request.program.parts, run->described,
                                       &scoring->model, error);
    if (scoring->rebuilt == NULL) return false;
    if (!value_check(run->predictor.model, scoring->rebuilt->model, error))
      return fail_note(error, "the run's weights are not those of the model that it names");
  }
  return scoring_program_for_sites(&scoring->program, &scoring->model);
}

static bool describe_job(Scoring *scoring, bool takes_all_rows, Error *error) {
  const SavedRun *run = scoring->run;
  Wire__ClientRequest *request = scoring->request =
      client_request_create(&scoring->packer, scoring->job, &scoring->flags, true);
  if (request == NULL) return false;
  request->kind = WIRE__CLIENT_REQUEST__KIND__SCORES;
  request->only_scores = true;
  request->has_own_code = has_own_code(run);
  request->run = client_request_name_run(&scoring->packer);
  if (!takes_all_rows) request->scored_run = (char *)json_member_text(run->record, "run_id");
  return (!request->has_own_code ||
          own_code_of_scoring(&scoring->packer, request, &scoring->program, scoring->job->types)) &&
         request->run != NULL &&
         client_request_set_batch(&scoring->packer, request, &run->described->batch) &&
         (request->description = (char *)json_text(run->described->description, false, error)) !=
             NULL;
}

/* ---- The scores ---- */

/* On the sites that are chosen. */
static Value *ask(Scoring *scoring, ScoringFunction function, Error *error) {
  Value *model =
            value_all_equal(&placement_server, value_retain(scoring->run->predictor.model), error),
        *sites = clients_by_request(&(RequestedClients){.request = *scoring->request},
                                    scoring->execution->sites.chosen_count, error);
  return execution_call(scoring->execution, scoring->program.functions[function],
                        function == SCORING_LOCATE
                            ? value_tuple(error, model, sites)
                            : value_tuple(error, model, value_retain(scoring->grid), sites),
                        error);
}

static Value *summarise(const Scoring *scoring, Value *tally, Error *error) {
  double least = (double)sites_min_rows(&scoring->execution->sites);
  return execution_call_here(
      scoring->execution, scoring->program.functions[SCORING_SUMMARISE_TALLY],
      value_tuple(error, value_retain(tally), value_retain(scoring->grid->items[0]),
                  value_scalar(DTYPE_BOOL, &scoring->flips, error),
                  value_scalar(DTYPE_FLOAT64, &least, error)),
      error);
}

static void take_summaries(const Value *summaries, const Type *type, Scores *scores) {
  for (HansaMetric *score = scores->items; score < scores->items + scores->count; score++) {
    size_t place = type_find_field(type, score->name);
    if (isnan(score->value) && place < type->count)
      score->value = plain_element(summaries->items[place], 0);
  }
}

/* All the sites, whose name is NULL, come first and settle which class is the event. */
static bool attach_scores(Scoring *scoring, const Value *totals, const char *site,
                          json_object *object, Error *error) {
  const Field *types =
      computation_type(scoring->program.functions[SCORING_SUMMARISE_TALLY])->result->fields;
  Value *found = summarise(scoring, totals->items[TOTAL_TALLY], error);
  if (found != NULL && site == NULL &&
      (scoring->flips = evaluation_flips(scoring->model.dataset, found->items[1], types[1].type))) {
    value_release(found);
    found = summarise(scoring, totals->items[TOTAL_TALLY], error);
  }
  Predictor predictor = {scoring->execution->engine, .task = scoring->model.task};
  Scores scores;
  bool ok = found != NULL &&
            scores_from_sums(&predictor, totals->items[TOTAL_SUMS], &scores, error) &&
            remarks_add(&scoring->remarks, site, totals->items[TOTAL_REMARKS]->data, error);
  if (ok) take_summaries(found->items[0], types[0].type, &scores);
  ok = ok && evaluation_attach(&scores, found->items[1], types[1].type, object, error);
  value_release(found);
  return ok;
}

static bool score(Scoring *scoring, const char *site, json_object *object, Error *error) {
  Value *totals = ask(scoring, SCORING_TOTAL, error);
  bool ok = totals != NULL && attach_scores(scoring, totals->items[0], site, object, error);
  value_release(totals);
  return ok;
}

static bool score_each(Scoring *scoring, json_object *root, Error *error) {
  Sites *sites = &scoring->execution->sites;
  json_object *clients = json_attach(root, "clients", json_object_new_object(), error);
  for (uint32_t i = 0; !sites->masks && i < sites->count; i++) {
    const char *name = sites->all[i]->name;
    if (sites->all[i]->is_out) continue;
    sites_choose(sites, &i, 1);
    if (!score(scoring, name, json_attach(clients, name, json_object_new_object(), error), error))
      return false;
  }
  return clients != NULL;
}

/* Scores on the rows that trained a model flatter it. */
static void say_which_rows(const Scoring *scoring) {
  const int64_t *counts = scoring->remarks.counts;
  int held_out = (int)counts[REMARK_HELD_OUT], trained = (int)counts[REMARK_TRAINED_ROWS],
      others = (int)scoring->execution->sites.count - held_out - trained;
  if (trained > 0)
    job_say(scoring->job, HANSA_EVENT_WARNING,
            "%d of the sites held no rows out of this training, or can no longer tell which, so "
            "they score all their rows, and those that trained the model flatter it",
            trained);
  if (held_out > 0)
    job_say(scoring->job, HANSA_EVENT_NOTE,
            "%d of the sites trained this model, so they score only the rows that they held out. "
            "--all-rows scores the others too.",
            held_out);
  if (others > 0 && scoring->request->scored_run[0] != '\0')
    job_say(scoring->job, HANSA_EVENT_NOTE,
            "%d of the sites have no record of training this model, so they score all their rows.",
            others);
}

static bool score_all(Scoring *scoring, json_object *root, Error *error) {
  if ((scoring->grid = ask(scoring, SCORING_LOCATE, error)) == NULL) return false;
  if (!score(scoring, NULL, root, error)) return false;
  /* Only now have the sites surely had the code, since finding a grid may need none of them. */
  scoring->request->n_code = 0;
  say_which_rows(scoring);
  return evaluation_attach_event(scoring->model.dataset, scoring->flips, root, error) &&
         score_each(scoring, root, error) &&
         remarks_attach(&scoring->remarks, sites_min_rows(&scoring->execution->sites), root, error);
}

bool evaluation_at_sites(SavedRun *run, Job *job, Execution *execution, const Flags *flags,
                         json_object *result, Error *error) {
  Scoring scoring = {run, job, execution, .flags.request = train_request_parts,
                     .packer.error = error};
  bool ok = batch_columns_check_for_sites(&run->described->batch, error) &&
            choose_flags(&scoring, flags, error) && compile(&scoring, error) &&
            describe_job(&scoring, flags_use(flags, "all-rows"), error) &&
            score_all(&scoring, result, error);
  remarks_destroy(&scoring.remarks);
  value_release(scoring.grid);
  scoring_program_destroy(&scoring.program);
  training_program_destroy(scoring.rebuilt);
  packer_destroy(&scoring.packer);
  flags_destroy(&scoring.flags);
  return ok;
}
