#include "runs/run.h"

#include <math.h>

#include "coordinator/withheld.h"
#include "formats/protobuf.h"
#include "learning/privacy_statement.h"
#include "runs/first_weights.h"
#include "runs/inputs.h"
#include "runs/record.h"
#include "runs/saved_task.h"

static bool record_sites(const Run *run, json_object *record, Error *error) {
  double rows = run->request.program.round_rows;
  return (rows == 0 || json_attach_number(record, ROUND_ROWS, rows, error)) &&
         json_attach_text(record, "run_id", run->client_request->run, error) &&
         json_attach_flag(record, KNOWN_TO_SITES, true, error) &&
         withheld_attach(run->metrics.withheld, record, error);
}

static bool start_folder(Run *run, Error *error) {
  Inputs inputs = {&run->request,
                   run->dataset,
                   run->cohorts,
                   run->program,
                   training_model(&run->training),
                   run->request.data.privacy.has_noise};
  run->folder->is_private = run->request.data.privacy.has_noise;
  json_object *record = record_create(&run->flags, run->dataset, error);
  if (record != NULL && saved_task_record(&run->program->task, record, error) &&
      record_attach_working_folder(record, run->folder->path, error) &&
      run_attach_outcome(run, record, error) &&
      (execution_is_remote(&run->flags) ||
       engine_record(&run->execution.options, run->execution.device, record, error)) &&
      (!run->is_private || privacy_record(&run->protection, record, error)) &&
      (!run->dataset->is_remote || record_sites(run, record, error)) &&
      inputs_record(&inputs, record, run->folder->previous, error))
    return run_folder_start(run->folder, record, error) &&
           training_program_save_parameters(run->program, run->job->attachments, run->folder->path,
                                            error) &&
           saved_task_write(run->folder, run->program, error) &&
           protobuf_write_file(run->folder->paths[RUN_GRAPH], run->job->types,
                               training_lambda(run->program, TRAINING_OUTPUTS), error);
  json_object_put(record);
  return false;
}

static void warn_of_noise(Run *run) {
  const PrivacySettings *settings = &run->protection.settings;
  if (settings->unit == UNIT_CLIENT && settings->multiplier > settings->denominator)
    job_say(run->job, HANSA_EVENT_WARNING,
            "with %.3g clients a round, the noise on each weight outweighs a whole update; to "
            "protect the rows of a few clients, use --privacy-unit example",
            settings->denominator);
  double usual =
      settings->rate * (double)run->dataset->train.count / (double)run->dataset->client_count;
  if (settings->unit == UNIT_EXAMPLE && !run->protection.has_own_round &&
      !run->dataset->is_remote && !run->request.data.privacy.has_noise &&
      fabs(log(usual / settings->denominator)) > log(4))
    job_say(run->job, HANSA_EVENT_WARNING,
            "a step draws about %.3g rows but divides by --batch-size %.0f; try --batch-size %.0f, "
            "or another --sampling-rate",
            usual, settings->denominator, ceil(usual));
}

static bool start_protection(Run *run, Error *error) {
  if (!run->execution.sites.masks &&
      (run->request.privacy.secure_aggregation ||
       strstr(run->request.program.parts.names[PART_AGGREGATOR], "secure") != NULL))
    job_say(run->job, HANSA_EVENT_NOTE,
            "Here a secure sum is exact arithmetic with no cryptography, which takes sites and "
            "--secure-aggregation. It has only the updates; --dry-run lists what else leaves a "
            "client.");
  if (!run->is_private) return true;
  /* A round that ran again would release again, so only --resume may repeat one. */
  run->execution.context.attempts = 1;
  char *statement = privacy_statement(&run->protection, error);
  if (statement == NULL) return false;
  job_say(run->job, HANSA_EVENT_NOTE, "%s", statement);
  memory_free(statement);
  warn_of_noise(run);
  return protection_start(&run->protection, run->job,
                          run->folder != NULL ? run->folder->paths[RUN_LEDGER] : NULL,
                          run->training.round, &run->round_count, error);
}

static bool warn_of_other_split(Run *run, Error *error) {
  if (run->request.program.first_weights == NULL || !dataset_has_test(run->dataset) ||
      run->dataset->has_separate_test)
    return true;
  json_object *record = record_create(&run->flags, run->dataset, error);
  const char *flag = NULL;
  bool ok = record != NULL && first_weights_find_other_split(&run->request, record, &flag, error);
  json_object_put(record);
  if (flag != NULL)
    job_say(run->job, HANSA_EVENT_WARNING,
            "the run in --init trained on this data with another --%s, so it has seen some of "
            "these test rows, and their "
            "scores will be too good; give the same --%s",
            flag, flag);
  return ok;
}

static bool check_least_rows(Run *run, Error *error) {
  const Dataset *dataset = run->dataset;
  size_t least = run->program->least_rows, size = run->training.clients.training.batch_size;
  if (size < least) {
    error_set(error, HANSA_USAGE_ERROR, "the model cannot train on batches of fewer than %zu rows",
              least);
    return fail_hint(error, "raise --batch-size, or replace each batch norm with a group norm");
  }
  size_t count = 0;
  bool may_count = least > 1 && !dataset->is_remote && !run->is_private;
  for (size_t i = 0; may_count && i < dataset->client_count; i++) {
    size_t last = dataset->train.ranges[i].count % size;
    count += last > 0 && last < least;
  }
  if (count > 0)
    job_say(run->job, HANSA_EVENT_WARNING,
            "the model needs %zu rows in a batch, as a batch norm does, so %zu client(s) leave out "
            "the last batch of each epoch; another --batch-size may avoid that",
            least, count);
  return true;
}

static void announce(Run *run) {
  const Dataset *dataset = run->dataset;
  char rows[100] = "";
  if (!dataset->is_remote && !run->request.data.privacy.has_noise)
    snprintf(rows, sizeof rows, ", %zu training and %zu test rows", dataset->train.count,
             dataset->test.count);
  const char *const *names = run->request.program.parts.names;
  bool is_one = run->model.trains_itself;
  const Execution *execution = &run->execution;
  bool runs_here = !execution_is_remote(&run->flags);
  job_say(run->job, HANSA_EVENT_NOTE, "Training %s%s%s: %zu of %zu %s a round%s%s%s.",
          names[is_one ? PART_ALGORITHM : PART_MODEL], is_one ? "" : " with ",
          is_one ? "" : names[PART_ALGORITHM], run_cohort_size(run), dataset->client_count,
          dataset->is_remote ? "sites" : "clients",
          run->execution.sites.masks ? ", with every sum masked" : rows, runs_here ? ", with " : "",
          runs_here ? engine_label(&execution->options, execution->device).text : "");
  const Traffic *traffic = &run->traffic;
  if (traffic->metric_count > 0)
    job_say(run->job, HANSA_EVENT_NOTE,
            "A round takes %.0f exchange%s, in which a client sends %s.", traffic->exchanges,
            traffic->exchanges == 1 ? "" : "s", byte_label(traffic->sent).text);
}

static bool rewind_folder(Run *run, Error *error) {
  History history;
  if (!run_folder_rewind(run->folder, run->job, &run->request, &run->training, &run->metrics,
                         &history, error) ||
      !stopping_replay(&run->stopping, &history, error))
    return false;
  run->training.prefers_best = !run->stopping.is_latest_best;
  if (stopping_is_over(&run->stopping)) run->round_count = run->training.round;
  return true;
}

bool run_start(Run *run, Error *error) {
  RunFolder *folder = run->folder;
  /* What a client remembers has been through no noise, where the server adds that. */
  bool saves_memory =
      !run->request.data.privacy.has_noise || run->request.data.privacy.unit != PROTECTS_CLIENTS;
  if (!warn_of_other_split(run, error) ||
      !training_start(&run->training, run->program, &run->execution, run->dataset,
                      &run->request.clients, error) ||
      !check_least_rows(run, error))
    return false;
  if (run->request.patience > 0) training_keep_as_best(&run->training);
  if ((folder != NULL && !start_folder(run, error)) ||
      !training_start_memories(&run->training,
                               folder != NULL && saves_memory ? folder->paths[RUN_MEMORY] : NULL,
                               error) ||
      (folder != NULL && !rewind_folder(run, error)))
    return false;
  run->training.request = run->client_request;
  run->training.printer = job_printer(run->job);
  announce(run);
  execution_warn_of_prints(&run->execution, run->job, training_lambda(run->program, TRAINING_NEXT));
  if (folder != NULL && folder->previous != NULL)
    job_say(run->job, HANSA_EVENT_NOTE, "Resuming '%s', which has %zu rounds saved.", folder->path,
            run->training.round);
  if (run->training.round > 0 && !saves_memory && run->training.clients.memories != NULL)
    job_say(run->job, HANSA_EVENT_NOTE,
            "The clients' memory starts afresh, since a private run's folder does not hold it.");
  return start_protection(run, error);
}
