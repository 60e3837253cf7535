/* `hansa eval` scores a saved model, overall and for each client, on files or at sites. */
#include "commands/command.h"
#include "learning/evaluation.h"
#include "render/scores_text.h"
#include "runs/evaluation/at_sites.h"
#include "runs/evaluation/of_fit.h"
#include "runs/inputs.h"
#include "runs/saved_run.h"
#include "runs/training_rows.h"

typedef struct {
  const char *run;
  DataOptions data;
  ExecutionOptions execution;
  bool takes_all_rows, masks;
} EvalRequest;

static const Option eval_options_list[] = {
    {FLAG("all-rows"), FIELD(EvalRequest, takes_all_rows),
     HELP("Data",
          "score the rows that the run trained on too, and not only those that it held out")},
};
static const OptionGroup eval_options = {eval_options_list, COUNT_OF(eval_options_list)};

static const Option masking_option = {
    FLAG("secure-aggregation"), FIELD(EvalRequest, masks),
    HELP("Execution", "mask each site's sums, so that there are only scores of them all")};
static const OptionGroup eval_masking_options = {&masking_option, 1};

static const RequestPart request_parts[] = {{&saved_run_options, offsetof(EvalRequest, run)},
                                            {&path_options, offsetof(EvalRequest, data)},
                                            {&eval_options, 0},
                                            {&reading_options, offsetof(EvalRequest, data)},
                                            {&eval_masking_options, 0},
                                            {&process_options, offsetof(EvalRequest, execution)},
                                            {&sites_options, offsetof(EvalRequest, execution)},
                                            {0}};

/* Scores on the rows that trained a model flatter it. */
static bool choose_rows(Job *job, SavedRun *run, DataOptions data, RowSet *trained_rows,
                        Acquaintance *found, Error *error) {
  data.pipes = &run->pipes;
  if (!training_rows_recognise(run, job, &data, trained_rows, found, error)) return false;
  if (*found == ROWS_WERE_SPLIT) {
    run->trained_rows = trained_rows;
    job_say(job, HANSA_EVENT_NOTE,
            "The run trained on this data, so only the rows that it held out are scored. "
            "--all-rows scores the others too.");
  } else if (*found == ROWS_MAY_BE_A_SITES) {
    job_say(job, HANSA_EVENT_NOTE,
            "The run trained at sites, so all these rows are scored. If they are a site's own, "
            "most have trained the model.");
  } else if (*found != ROWS_ARE_NEW) {
    job_say(job, HANSA_EVENT_WARNING,
            *found == ROWS_WERE_TRAINED
                ? "the run trained on all these rows, so new rows will score worse"
                : "the run trained on a file of this name, which has changed since; all its rows "
                  "are scored, and any that trained the model flatter it");
  }
  return true;
}

static bool evaluate_here(Job *job, const Flags *flags, const EvalRequest *request, SavedRun *run,
                          json_object *result, Error *error) {
  RowSet trained_rows = {0};
  Acquaintance found = ROWS_ARE_NEW;
  bool ok = (request->takes_all_rows ||
             choose_rows(job, run, request->data, &trained_rows, &found, error)) &&
            saved_run_read_data(run, job, flags, true, error);
  if (ok && found == ROWS_ARE_NEW && !request->takes_all_rows &&
      inputs_have_same_rows_in_any_order(run->record, run->predictor.dataset))
    job_say(job, HANSA_EVENT_WARNING,
            "these are the run's own rows, in another order or without their clients, so all are "
            "scored and those that trained the model flatter it; give the table as it was for "
            "training");
  ScoredModel model = {&run->compilation, run->graph, &run->task, run->described};
  activity()->printer = job_printer(job);
  ok = ok && evaluation_of_rows(&run->predictor, &model, result, error);
  memory_free(trained_rows.tags.items);
  return ok;
}

static bool reach_sites(Job *job, const EvalRequest *request, Execution *execution, Error *error) {
  return request->data.paths.count > 0 ||
         execution_connect(execution, job, client_source(&request->data, request->masks), error);
}

static bool evaluate_run(Job *job, const Flags *flags, const EvalRequest *request,
                         Execution *execution, json_object *result, Error *error) {
  SavedRun run;
  bool ok = saved_run_open(&run, job, request->run, error) &&
            (request->data.paths.count > 0
                 ? evaluate_here(job, flags, request, &run, result, error)
                 : reach_sites(job, request, execution, error) &&
                       evaluation_at_sites(&run, job, execution, flags, result, error));
  saved_run_close(&run);
  return ok;
}

static bool evaluate(Job *job, const Flags *flags, const EvalRequest *request, json_object *result,
                     Error *error) {
  Execution execution;
  SavedFit fit = {0};
  bool ok =
      execution_open(&execution, job, &request->execution, error) &&
      saved_fit_open(&fit, request->run, true, error) &&
      (fit.record == NULL ? evaluate_run(job, flags, request, &execution, result, error)
                          : reach_sites(job, request, &execution, error) &&
                                evaluation_of_fit(&fit, job, &execution, flags, result, error));
  saved_fit_close(&fit);
  return execution_close(&execution, ok, error);
}

static bool check_flags(const Flags *flags, bool at_sites, Error *error) {
  if (at_sites || !flags_use(flags, "workers"))
    return (flags_use(flags, "hub") ||
            flags_check_needs(flags, "secure-aggregation", "workers", error)) &&
           execution_check_flags(flags, at_sites, error);
  error_set(error, HANSA_USAGE_ERROR, "`eval` scores either DATA or the rows of sites");
  return fail_hint(error, "leave out DATA, or --workers");
}

static bool run_eval(Job *job, const Flags *flags, Error *error) {
  EvalRequest request = {0};
  flags_parse(flags, &request);
  json_object *result = json_object_new_object();
  Text text = {0};
  bool ok = check_flags(flags, request.data.paths.count == 0, error) &&
            evaluate(job, flags, &request, result, error);
  if (ok) scores_draw(result, &text);
  ok = ok && job_result(job, &text, result, error);
  json_object_put(result);
  return ok;
}

const Command eval_command = {
    {"eval", "Score a run's model or a fit, on files or at sites, overall and for each client",
     "hansa eval runs/first new_patients.csv", COMMON("client-column", "where", "all-rows", "hub")},
    request_parts,
    run_eval};
