#include "jobs/trainer.h"

#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/protobuf.h"
#include "jobs/agreement.h"
#include "jobs/command.h"
#include "jobs/inputs.h"
#include "jobs/parts.h"
#include "jobs/privacy_statement.h"
#include "jobs/proposal.h"
#include "jobs/recipes.h"
#include "jobs/record.h"
#include "jobs/withheld.h"

static const json_object *previous_record(const Trainer *trainer) {
  return trainer->folder != NULL ? trainer->folder->previous : NULL;
}

/* --init may name a run's folder. */
static bool find_first_weights(Options *options, Error *error) {
  if (!option_given(options, OPTION_INIT)) return true;
  Path inside = file_path(option_text(options, OPTION_INIT), "model.safetensors");
  return access(inside.text, F_OK) != 0 || options_set(options, "init", inside.text, error);
}

static bool settle_options(Trainer *trainer, Error *error) {
  Options *options = &trainer->options;
  if (!options_check_needs(options, OPTION_RESUME, OPTION_OUT, error) ||
      !options_check_needs(options, OPTION_TENSORBOARD, OPTION_OUT, error) ||
      !options_check_needs(options, OPTION_CHECKPOINT_EVERY, OPTION_OUT, error) ||
      !options_check_apart(options, OPTION_EPOCHS, OPTION_STEPS, error) ||
      !parts_check(options, error) || !find_first_weights(options, error))
    return false;
  if (!option_given(options, OPTION_OUT) || option_flag(options, OPTION_DRY_RUN)) return true;
  trainer->folder = run_folder_open(options, error);
  if (trainer->folder != NULL && trainer->folder->previous == NULL &&
      option_flag(options, OPTION_RESUME))
    job_say(trainer->job, HANSA_EVENT_NOTE,
            "There is no run in '%s' to resume, so this starts one.",
            option_text(options, OPTION_OUT));
  return trainer->folder != NULL &&
         (trainer->folder->previous == NULL ||
          record_resume_options(trainer->folder->previous, options, error));
}

static bool load_data(Trainer *trainer, Error *error) {
  DataOptions request = job_data_options(trainer->job, &trainer->options);
  trainer->is_private = protection_is_asked(&trainer->options);
  request.privacy = trainer->data_privacy =
      protection_of_data(&trainer->options, previous_record(trainer));
  bool at_sites = !option_given(&trainer->options, OPTION_DATA);
  if (at_sites && !option_given(&trainer->options, OPTION_WORKERS))
    return fail(error, HANSA_USAGE_ERROR, "DATA or --workers is missing: '%s' names no data",
                option_text(&trainer->options, OPTION_OUT));
  if (!protection_check_options(&trainer->options, error) ||
      !parts_count_clusters(trainer->job->types, &trainer->options, &request.clusters, error))
    return false;
  if (at_sites && request.clusters > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "sites train only to classify or to regress, not to cluster");
  if (!execution_connect(&trainer->execution, trainer->job, at_sites, error)) return false;
  trainer->dataset =
      at_sites ? agreement_reach(trainer->job, request.privacy, &trainer->execution, error)
               : dataset_load(&request, error);
  if (trainer->dataset == NULL) return false;
  /* Scores on rows that were held out would be exact, and about those whom the epsilon protects. */
  if (request.privacy.has_noise && !trainer->dataset->has_separate_test)
    trainer->dataset->test = (Rows){0};
  return true;
}

static bool declare_metrics(Trainer *trainer, Error *error) {
  const Learner *learner = trainer->learner;
  Value *personal = learner->functions[LEARNER_PERSONAL_TEST];
  if (learner->is_personal && personal == NULL && !trainer->data_privacy.has_noise)
    job_say(trainer->job, HANSA_EVENT_WARNING,
            "the clients' own models are not tested, as clients have no test rows of their own; "
            "add --test-every 5");
  const Type *real = type_scalar(trainer->job->types, DTYPE_FLOAT64, error);
  return real != NULL && metrics_declare(&trainer->metrics, learner->metrics, "", error) &&
         (!trainer->is_private || metrics_declare(&trainer->metrics, real, "epsilon", error)) &&
         (!dataset_has_test(trainer->dataset) ||
          (metrics_declare(&trainer->metrics, learner->test_metrics, "test", error) &&
           (personal == NULL ||
            metrics_declare(&trainer->metrics, computation_type(personal)->result->member, "test",
                            error))));
}

static bool choose_cohorts(Trainer *trainer, Error *error) {
  const Options *options = &trainer->options;
  const char *path = option_text(options, OPTION_COHORTS);
  trainer->round_count = option_integer(options, OPTION_ROUNDS);
  trainer->cohorts = path != NULL
                         ? cohorts_read(path, trainer->dataset, error)
                         : cohorts_sample(trainer->dataset->client_count,
                                          option_integer(options, OPTION_CLIENTS_PER_ROUND),
                                          option_integer(options, OPTION_SEED), error);
  if (trainer->cohorts == NULL) return false;
  size_t available = cohorts_round_count(trainer->cohorts);
  if (available >= trainer->round_count) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has cohorts for %zu rounds, and --rounds is %zu", path,
            available, trainer->round_count);
  return fail_hint(error, "add --rounds %zu, or more cohorts", available);
}

static bool compile(Trainer *trainer, Error *error) {
  if (option_flag(&trainer->options, OPTION_BASELINES) &&
      (trainer->dataset->test.count == 0 || trainer->dataset->task == TASK_CLUSTERING))
    return fail(error, HANSA_USAGE_ERROR, "--baselines needs test rows with labels");
  if (trainer->dataset->task == TASK_NEXT_CHARACTER &&
      !option_given(&trainer->options, OPTION_MODEL) &&
      !options_set(&trainer->options, "model", "lstm", error))
    return false;
  Learner *learner = trainer->is_private
                         ? protection_compile(&trainer->protection, trainer->job, trainer->dataset,
                                              previous_record(trainer), error)
                         : learner_create(trainer->job->types, &trainer->options, trainer->dataset,
                                          NULL, false, error);
  trainer->learner = learner;
  if (learner == NULL) return false;
  return trainer->dataset->is_public || option_flag(&trainer->options, OPTION_DRY_RUN) ||
         !protection_needs_public_data(&trainer->options, trainer->data_privacy) ||
         protection_ask_for_schema(&trainer->options, trainer->dataset, error);
}

/* Sites keep their memory under a name that lasts as long as the run. */
static char *name_run(Trainer *trainer) {
  const char *name =
      trainer->folder != NULL ? json_member_text(trainer->folder->previous, "run_id") : "";
  return name[0] != '\0' ? (char *)name : recipe_name_run(&trainer->recipes);
}

/* A site cannot build stages from code that it lacks, so the job lists them for its owner. */
static bool list_own_stages(Trainer *trainer, Error *error) {
  Wire__Recipe *recipe = trainer->recipe;
  Digests digests = {0};
  bool ok = learner_digest_stages(trainer->learner, &digests, error);
  Digest *kept = arena_take(&trainer->recipes.arena, digests.items, error);
  recipe->stages = packer_allocate(&trainer->recipes, digests.count, sizeof *recipe->stages);
  for (; ok && recipe->stages != NULL && recipe->n_stages < digests.count; recipe->n_stages++)
    recipe->stages[recipe->n_stages] = kept[recipe->n_stages].text;
  return ok && recipe->stages != NULL;
}

/* Workers with no data are sent their clients, so they need none. */
static bool write_recipe(Trainer *trainer, Error *error) {
  const Dataset *dataset = trainer->dataset;
  if (!dataset->is_remote && trainer->job->rank_count < 2) return true;
  trainer->recipes.error = error;
  Wire__Recipe *recipe = recipe_create(&trainer->recipes, &trainer->options, dataset->is_remote);
  if ((trainer->recipe = recipe) == NULL) return false;
  recipe->row_count = dataset->row_count;
  recipe->protects = trainer->data_privacy.unit;
  recipe->has_noise = trainer->data_privacy.has_noise;
  recipe->clusters = dataset->task == TASK_CLUSTERING ? (uint32_t)dataset->class_count : 0;
  if (!dataset->is_remote) return true;
  recipe->has_schema = dataset->is_public;
  recipe->client_count = (uint32_t)dataset->client_count;
  recipe->noise_multiplier = trainer->protection.settings.multiplier;
  recipe->hides_losses = trainer->protection.settings.hides_losses;
  recipe->hides_metrics = trainer->protection.settings.hides_metrics;
  if (recipe->has_own_code && !list_own_stages(trainer, error)) return false;
  const char *text = json_text(dataset->description, false, error);
  return text != NULL &&
         (recipe->description =
              arena_copy_text(&trainer->recipes.arena, text, strlen(text), error)) != NULL &&
         (recipe->run = name_run(trainer)) != NULL;
}

static bool record_sites(const Trainer *trainer, json_object *record, Error *error) {
  return json_attach_text(record, "run_id", trainer->recipe->run, error) &&
         json_attach_flag(record, KNOWN_TO_SITES, true, error) &&
         withheld_attach(trainer->metrics.withheld, record, error);
}

static bool start_folder(Trainer *trainer, Error *error) {
  Inputs inputs = {&trainer->options,
                   trainer->dataset,
                   trainer->cohorts,
                   trainer->learner,
                   training_model(&trainer->training),
                   trainer->data_privacy.has_noise};
  trainer->folder->is_private = trainer->data_privacy.has_noise;
  json_object *record = record_create(&trainer->options, trainer->dataset, error);
  if (record != NULL &&
      (!trainer->is_private || privacy_record(&trainer->protection, record, error)) &&
      (!trainer->dataset->is_remote || record_sites(trainer, record, error)) &&
      inputs_record(&inputs, record, trainer->folder->previous, error))
    return run_folder_start(trainer->folder, record, error) &&
           protobuf_write_file(trainer->folder->paths[RUN_GRAPH], trainer->job->types,
                               learner_lambda(trainer->learner, LEARNER_OUTPUTS), error);
  json_object_put(record);
  return false;
}

static void warn_of_noise(Trainer *trainer) {
  const PrivacySettings *settings = &trainer->protection.settings;
  if (settings->unit == UNIT_CLIENT && settings->multiplier > settings->denominator)
    job_say(trainer->job, HANSA_EVENT_WARNING,
            "with %.3g clients a round, the noise on each weight outweighs a whole update; to "
            "protect the rows of a few clients, use --privacy-unit example",
            settings->denominator);
  double usual = settings->rate * (double)trainer->dataset->train.count /
                 (double)trainer->dataset->client_count;
  if (settings->unit == UNIT_EXAMPLE && !trainer->dataset->is_remote &&
      !trainer->data_privacy.has_noise && fabs(log(usual / settings->denominator)) > log(4))
    job_say(trainer->job, HANSA_EVENT_WARNING,
            "a step draws about %.3g rows but divides by --batch-size %.0f; try --batch-size %.0f, "
            "or another --sampling-rate",
            usual, settings->denominator, ceil(usual));
}

static bool start_protection(Trainer *trainer, Error *error) {
  if (!trainer->execution.sites.masks &&
      (option_flag(&trainer->options, OPTION_SECURE_AGGREGATION) ||
       strstr(option_text(&trainer->options, OPTION_AGGREGATOR), "secure") != NULL))
    job_say(trainer->job, HANSA_EVENT_NOTE,
            "Here a secure sum is exact arithmetic with no cryptography, which takes sites and "
            "--secure-aggregation. It has only the updates; --dry-run lists what else leaves a "
            "client.");
  if (!trainer->is_private) return true;
  /* A round that ran again would release again, so only --resume may repeat one. */
  trainer->execution.context.attempts = 1;
  char *statement = privacy_statement(&trainer->protection, error);
  if (statement == NULL) return false;
  job_say(trainer->job, HANSA_EVENT_NOTE, "%s", statement);
  memory_free(statement);
  warn_of_noise(trainer);
  return protection_start(&trainer->protection, trainer->job,
                          trainer->folder != NULL ? trainer->folder->paths[RUN_LEDGER] : NULL,
                          trainer->training.round, &trainer->round_count, error);
}

size_t trainer_cohort_size(const Trainer *trainer) {
  return trainer->is_private && trainer->protection.settings.unit == UNIT_CLIENT
             ? trainer->protection.cohort_size
             : cohorts_largest(trainer->cohorts);
}

static void announce(Trainer *trainer) {
  const Dataset *dataset = trainer->dataset;
  char rows[100] = "";
  if (!dataset->is_remote && !trainer->data_privacy.has_noise)
    snprintf(rows, sizeof rows, ", %zu training and %zu test rows", dataset->train.count,
             dataset->test.count);
  job_say(trainer->job, HANSA_EVENT_NOTE, "Training %s with %s: %zu of %zu %s a round%s.",
          option_text(&trainer->options, OPTION_MODEL),
          option_text(&trainer->options, OPTION_ALGORITHM), trainer_cohort_size(trainer),
          dataset->client_count, dataset->is_remote ? "sites" : "clients",
          trainer->execution.sites.masks ? ", with every sum masked" : rows);
}

bool trainer_prepare(Trainer *trainer, Error *error) {
  return settle_options(trainer, error) && load_data(trainer, error) &&
         choose_cohorts(trainer, error) && compile(trainer, error) &&
         write_recipe(trainer, error) &&
         (!trainer->dataset->is_remote || option_flag(&trainer->options, OPTION_DRY_RUN) ||
          proposal_send(trainer, error)) &&
         declare_metrics(trainer, error);
}

bool trainer_start(Trainer *trainer, Error *error) {
  RunFolder *folder = trainer->folder;
  /* What a client remembers has been through no noise, where the server adds that. */
  bool saves_memory =
      !trainer->data_privacy.has_noise || trainer->data_privacy.unit != PROTECTS_CLIENTS;
  if (!training_start(&trainer->training, trainer->learner, &trainer->execution, trainer->dataset,
                      &trainer->options, error) ||
      (folder != NULL && !start_folder(trainer, error)) ||
      !training_start_memories(&trainer->training,
                               folder != NULL && saves_memory ? folder->paths[RUN_MEMORY] : NULL,
                               error) ||
      (folder != NULL &&
       !run_folder_rewind(folder, trainer->job, &trainer->training, &trainer->metrics, error)))
    return false;
  trainer->training.recipe = trainer->recipe;
  announce(trainer);
  if (folder != NULL && folder->previous != NULL)
    job_say(trainer->job, HANSA_EVENT_NOTE, "Resuming '%s', which has %zu rounds saved.",
            folder->path, trainer->training.round);
  if (trainer->training.round > 0 && !saves_memory && trainer->training.clients.memories != NULL)
    job_say(trainer->job, HANSA_EVENT_NOTE,
            "The clients' memory starts afresh, since a private run's folder does not hold it.");
  return start_protection(trainer, error);
}
