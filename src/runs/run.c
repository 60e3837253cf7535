#include "runs/run.h"

#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "clients/client_request.h"
#include "commands/command.h"
#include "coordinator/agreement.h"
#include "coordinator/proposal.h"
#include "coordinator/withheld.h"
#include "formats/protobuf.h"
#include "learning/privacy_statement.h"
#include "programs/parts.h"
#include "runs/inputs.h"
#include "runs/record.h"

static const json_object *previous_record(const Run *run) {
  return run->folder != NULL ? run->folder->previous : NULL;
}

/* --init may name a run's folder. */
static bool find_first_weights(Options *options, Error *error) {
  if (!option_given(options, OPTION_INIT)) return true;
  Path inside = file_path(option_text(options, OPTION_INIT), "model.safetensors");
  return access(inside.text, F_OK) != 0 || options_set(options, "init", inside.text, error);
}

static bool settle_options(Run *run, Error *error) {
  Options *options = &run->options;
  if (!options_check_needs(options, OPTION_RESUME, OPTION_OUT, error) ||
      !options_check_needs(options, OPTION_TENSORBOARD, OPTION_OUT, error) ||
      !options_check_needs(options, OPTION_CHECKPOINT_EVERY, OPTION_OUT, error) ||
      !options_check_apart(options, OPTION_EPOCHS, OPTION_STEPS, error) ||
      !parts_check(options, error) || !find_first_weights(options, error))
    return false;
  if (!option_given(options, OPTION_OUT) || option_flag(options, OPTION_DRY_RUN)) return true;
  run->folder = run_folder_open(options, error);
  if (run->folder != NULL && run->folder->previous == NULL && option_flag(options, OPTION_RESUME))
    job_say(run->job, HANSA_EVENT_NOTE, "There is no run in '%s' to resume, so this starts one.",
            option_text(options, OPTION_OUT));
  return run->folder != NULL && (run->folder->previous == NULL ||
                                 record_resume_options(run->folder->previous, options, error));
}

static bool load_data(Run *run, Error *error) {
  DataOptions data = job_data_options(run->job, &run->options);
  run->is_private = protection_is_asked(&run->options);
  data.privacy = run->data_privacy = protection_of_data(&run->options, previous_record(run));
  bool at_sites = !option_given(&run->options, OPTION_DATA);
  if (at_sites && !option_given(&run->options, OPTION_WORKERS))
    return fail(error, HANSA_USAGE_ERROR, "DATA or --workers is missing: '%s' names no data",
                option_text(&run->options, OPTION_OUT));
  if (!protection_check_options(&run->options, error) ||
      !parts_count_clusters(run->job->types, &run->options, &data.clusters, error))
    return false;
  if (at_sites && data.clusters > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "sites train only to classify or to regress, not to cluster");
  if (!execution_connect(&run->execution, run->job, at_sites, error)) return false;
  run->dataset = at_sites ? agreement_reach(run->job, data.privacy, &run->execution, error)
                          : dataset_load(&data, error);
  if (run->dataset == NULL) return false;
  /* Scores on rows that were held out would be exact, and about those whom the epsilon protects. */
  if (data.privacy.has_noise && !run->dataset->has_separate_test) run->dataset->test = (Rows){0};
  return true;
}

static bool declare_metrics(Run *run, Error *error) {
  const TrainingProgram *program = run->program;
  Value *personal = program->functions[TRAINING_PERSONAL_TEST];
  if (program->is_personal && personal == NULL && !run->data_privacy.has_noise)
    job_say(run->job, HANSA_EVENT_WARNING,
            "the clients' own models are not tested, as clients have no test rows of their own; "
            "add --test-every 5");
  const Type *real = type_scalar(run->job->types, DTYPE_FLOAT64, error);
  return real != NULL && metrics_declare(&run->metrics, program->metrics, "", error) &&
         (!run->is_private || metrics_declare(&run->metrics, real, "epsilon", error)) &&
         (!dataset_has_test(run->dataset) ||
          (metrics_declare(&run->metrics, program->test_metrics, "test", error) &&
           (personal == NULL ||
            metrics_declare(&run->metrics, computation_type(personal)->result->member, "test",
                            error))));
}

static bool choose_cohorts(Run *run, Error *error) {
  const Options *options = &run->options;
  const char *path = option_text(options, OPTION_COHORTS);
  run->round_count = option_integer(options, OPTION_ROUNDS);
  run->cohorts = path != NULL ? cohorts_read(path, run->dataset, error)
                              : cohorts_sample(run->dataset->client_count,
                                               option_integer(options, OPTION_CLIENTS_PER_ROUND),
                                               option_integer(options, OPTION_SEED), error);
  if (run->cohorts == NULL) return false;
  size_t available = cohorts_round_count(run->cohorts);
  if (available >= run->round_count) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has cohorts for %zu rounds, and --rounds is %zu", path,
            available, run->round_count);
  return fail_hint(error, "add --rounds %zu, or more cohorts", available);
}

static bool compile(Run *run, Error *error) {
  if (option_flag(&run->options, OPTION_BASELINES) &&
      (run->dataset->test.count == 0 || run->dataset->task == TASK_CLUSTERING))
    return fail(error, HANSA_USAGE_ERROR, "--baselines needs test rows with labels");
  if (run->dataset->task == TASK_NEXT_CHARACTER && !option_given(&run->options, OPTION_MODEL) &&
      !options_set(&run->options, "model", "lstm", error))
    return false;
  TrainingProgram *program = run->is_private
                                 ? protection_compile(&run->protection, run->job, run->dataset,
                                                      previous_record(run), error)
                                 : training_program_create(run->job->types, &run->options,
                                                           run->dataset, NULL, false, error);
  run->program = program;
  if (program == NULL) return false;
  return run->dataset->is_public || option_flag(&run->options, OPTION_DRY_RUN) ||
         !protection_needs_public_data(&run->options, run->data_privacy) ||
         protection_ask_for_schema(&run->options, run->dataset, error);
}

/* Sites keep their memory under a name that lasts as long as the run. */
static char *name_run(Run *run) {
  const char *name = run->folder != NULL ? json_member_text(run->folder->previous, "run_id") : "";
  return name[0] != '\0' ? (char *)name : client_request_name_run(&run->packer);
}

/* A site cannot build stages from code that it lacks, so the job lists them for its owner. */
static bool list_own_stages(Run *run, Error *error) {
  Wire__ClientRequest *request = run->request;
  Digests digests = {0};
  bool ok = training_program_digest_stages(run->program, &digests, error);
  Digest *kept = arena_take(&run->packer.arena, digests.items, error);
  request->stages = packer_allocate(&run->packer, digests.count, sizeof *request->stages);
  for (; ok && request->stages != NULL && request->n_stages < digests.count; request->n_stages++)
    request->stages[request->n_stages] = kept[request->n_stages].text;
  return ok && request->stages != NULL;
}

/* Workers with no data are sent their clients, so they need none. */
static bool write_request(Run *run, Error *error) {
  const Dataset *dataset = run->dataset;
  if (!dataset->is_remote && run->job->rank_count < 2) return true;
  run->packer.error = error;
  Wire__ClientRequest *request =
      client_request_create(&run->packer, &run->options, dataset->is_remote);
  if ((run->request = request) == NULL) return false;
  request->row_count = dataset->row_count;
  request->protects = run->data_privacy.unit;
  request->has_noise = run->data_privacy.has_noise;
  request->clusters = dataset->task == TASK_CLUSTERING ? (uint32_t)dataset->class_count : 0;
  if (!dataset->is_remote) return true;
  request->has_schema = dataset->is_public;
  request->client_count = (uint32_t)dataset->client_count;
  request->noise_multiplier = run->protection.settings.multiplier;
  request->hides_losses = run->protection.settings.hides_losses;
  request->hides_metrics = run->protection.settings.hides_metrics;
  if (request->has_own_code && !list_own_stages(run, error)) return false;
  const char *text = json_text(dataset->description, false, error);
  return text != NULL &&
         (request->description = arena_copy_text(&run->packer.arena, text, strlen(text), error)) !=
             NULL &&
         (request->run = name_run(run)) != NULL;
}

static bool record_sites(const Run *run, json_object *record, Error *error) {
  return json_attach_text(record, "run_id", run->request->run, error) &&
         json_attach_flag(record, KNOWN_TO_SITES, true, error) &&
         withheld_attach(run->metrics.withheld, record, error);
}

static bool start_folder(Run *run, Error *error) {
  Inputs inputs = {&run->options,
                   run->dataset,
                   run->cohorts,
                   run->program,
                   training_model(&run->training),
                   run->data_privacy.has_noise};
  run->folder->is_private = run->data_privacy.has_noise;
  json_object *record = record_create(&run->options, run->dataset, error);
  if (record != NULL && (!run->is_private || privacy_record(&run->protection, record, error)) &&
      (!run->dataset->is_remote || record_sites(run, record, error)) &&
      inputs_record(&inputs, record, run->folder->previous, error))
    return run_folder_start(run->folder, record, error) &&
           training_program_save_parameters(run->program, run->folder->path, error) &&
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
  if (settings->unit == UNIT_EXAMPLE && !run->dataset->is_remote && !run->data_privacy.has_noise &&
      fabs(log(usual / settings->denominator)) > log(4))
    job_say(run->job, HANSA_EVENT_WARNING,
            "a step draws about %.3g rows but divides by --batch-size %.0f; try --batch-size %.0f, "
            "or another --sampling-rate",
            usual, settings->denominator, ceil(usual));
}

static bool start_protection(Run *run, Error *error) {
  if (!run->execution.sites.masks &&
      (option_flag(&run->options, OPTION_SECURE_AGGREGATION) ||
       strstr(option_text(&run->options, OPTION_AGGREGATOR), "secure") != NULL))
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

size_t run_cohort_size(const Run *run) {
  return run->is_private && run->protection.settings.unit == UNIT_CLIENT
             ? run->protection.cohort_size
             : cohorts_largest(run->cohorts);
}

static void announce(Run *run) {
  const Dataset *dataset = run->dataset;
  char rows[100] = "";
  if (!dataset->is_remote && !run->data_privacy.has_noise)
    snprintf(rows, sizeof rows, ", %zu training and %zu test rows", dataset->train.count,
             dataset->test.count);
  job_say(run->job, HANSA_EVENT_NOTE, "Training %s with %s: %zu of %zu %s a round%s.",
          option_text(&run->options, OPTION_MODEL), option_text(&run->options, OPTION_ALGORITHM),
          run_cohort_size(run), dataset->client_count, dataset->is_remote ? "sites" : "clients",
          run->execution.sites.masks ? ", with every sum masked" : rows);
}

bool run_prepare(Run *run, Error *error) {
  return settle_options(run, error) && load_data(run, error) && choose_cohorts(run, error) &&
         compile(run, error) && write_request(run, error) &&
         (!run->dataset->is_remote || option_flag(&run->options, OPTION_DRY_RUN) ||
          proposal_send(run, error)) &&
         declare_metrics(run, error);
}

bool run_start(Run *run, Error *error) {
  RunFolder *folder = run->folder;
  /* What a client remembers has been through no noise, where the server adds that. */
  bool saves_memory = !run->data_privacy.has_noise || run->data_privacy.unit != PROTECTS_CLIENTS;
  if (!training_start(&run->training, run->program, &run->execution, run->dataset, &run->options,
                      error) ||
      (folder != NULL && !start_folder(run, error)) ||
      !training_start_memories(&run->training,
                               folder != NULL && saves_memory ? folder->paths[RUN_MEMORY] : NULL,
                               error) ||
      (folder != NULL &&
       !run_folder_rewind(folder, run->job, &run->training, &run->metrics, error)))
    return false;
  run->training.request = run->request;
  announce(run);
  if (folder != NULL && folder->previous != NULL)
    job_say(run->job, HANSA_EVENT_NOTE, "Resuming '%s', which has %zu rounds saved.", folder->path,
            run->training.round);
  if (run->training.round > 0 && !saves_memory && run->training.clients.memories != NULL)
    job_say(run->job, HANSA_EVENT_NOTE,
            "The clients' memory starts afresh, since a private run's folder does not hold it.");
  return start_protection(run, error);
}
