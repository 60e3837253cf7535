#include "runs/run.h"

#include <unistd.h>

#include "base/file.h"
#include "coordinator/agreement.h"
#include "coordinator/class_rows.h"
#include "data/schema_draft.h"
#include "runs/first_weights.h"
#include "runs/inputs.h"
#include "runs/record.h"
#include "runs/remote.h"

/* ---- The request ---- */

static void parse(Run *run) {
  train_request_parse(&run->flags, run->job, &run->request);
  if (run->task_name != NULL) run->request.program.parts.names[PART_TASK] = run->task_name;
}

bool run_set_flag(Run *run, const char *name, const char *value, Error *error) {
  bool ok = flags_set(&run->flags, name, value, error);
  parse(run);
  return ok;
}

bool run_take_default(Run *run, const char *name, const char *value, Error *error) {
  return value == NULL || flags_use(&run->flags, name) || run_previous_record(run) != NULL ||
         run_set_flag(run, name, value, error);
}

/* --init may name a run's folder. Reading its record refuses that of a fit, which has no weights.
 */
static bool find_first_weights(Run *run, Error *error) {
  const char *given = run->request.program.first_weights;
  if (given == NULL) return true;
  Path inside = file_path(given, "model.safetensors"), record_path = file_path(given, "run.json");
  if (access(inside.text, F_OK) == 0) return run_set_flag(run, "init", inside.text, error);
  if (access(record_path.text, F_OK) != 0) return true;
  json_object *record = record_read(record_path.text, error);
  bool ok = record != NULL;
  json_object_put(record);
  return ok;
}

static bool open_folder(Run *run, Error *error) {
  const SavingOptions *saving = &run->request.saving;
  if (saving->folder == NULL || saving->is_dry_run) return true;
  FolderUse use = saving->resumes ? FOLDER_FOR_RESUMING : FOLDER_FOR_TRAINING;
  if ((run->folder = run_folder_open(saving->folder, use, error)) == NULL) return false;
  if (run->folder->previous == NULL) {
    if (saving->resumes)
      job_say(run->job, HANSA_EVENT_NOTE, "There is no run in '%s' to resume, so this starts one.",
              saving->folder);
    return true;
  }
  if (!record_resume_flags(run->folder->previous, &run->flags, error)) return false;
  Names task = flags_values(&run->flags, "task");
  if (task.count > 0 && part_names_file(task.items[0]) && access(task.items[0], F_OK) != 0)
    run->task_name = run->folder->paths[RUN_TASK];
  parse(run);
  return true;
}

static bool settle_request(Run *run, Error *error) {
  const TrainRequest *request = &run->request;
  if (!find_first_weights(run, error) || !open_folder(run, error)) return false;
  if (run->folder != NULL && request->data.paths.count == 0 && !execution_is_remote(&run->flags))
    return fail(error, HANSA_USAGE_ERROR,
                "DATA or --workers (or --hub) is missing: '%s' names no data",
                request->saving.folder);
  run->is_private = privacy_is_asked(&request->privacy);
  run->shaping_flag = defaults_find_shaping_flag(&run->flags);
  if (!parts_check(&request->program.parts, error) || !defaults_follow_model(run, error))
    return false;
  run->request.data.privacy = protection_of_data(&request->privacy, run_previous_record(run));
  return train_request_check(&run->flags, request, error);
}

/* ---- The task and the data ---- */

static bool read_task(Run *run, const char *name, Error *error) {
  if (name != NULL) run->task_name = name, parse(run);
  return task_read(&run->task, run->job->types, &run->request.program.parts, error);
}

/* `given` has only the user's own flags, since a model may have set a batch size. */
static bool check_compared_rows(const Run *run, const Flags *given, Error *error) {
  if (!run->task.batch.compares_rows) return true;
  const char *name = run->request.program.parts.names[PART_TASK];
  if (run->is_private && run->request.privacy.unit == UNIT_EXAMPLE) {
    error_set(error, HANSA_USAGE_ERROR,
              "the task %s compares rows, so an example has no loss of its own for "
              "--privacy-unit example to protect",
              name);
    return fail_hint(error, "choose a task with a loss for each row, or protect whole clients with "
                            "--privacy-unit client and a model that takes it, such as linear");
  }
  if (!flags_use(given, "batch-size")) return true;
  error_set(error, HANSA_USAGE_ERROR,
            "the task %s compares rows, so a batch is always all of a client's rows", name);
  return fail_hint(error, "leave out --batch-size");
}

/* If neither the flags nor the algorithm settle it, the label does when it is read. */
static bool choose_task(Run *run, AlgorithmFacts *algorithm, Error *error) {
  const Parts *parts = &run->request.program.parts;
  if (!read_task(run, NULL, error) ||
      !run_take_default(run, "algorithm", run->task.algorithm, error) ||
      !algorithm_find_facts(run->job->types, parts, algorithm, error))
    return false;
  if (algorithm->has_model && !run->model.trains_itself && flags_use(&run->flags, "model"))
    return fail(error, HANSA_USAGE_ERROR, "%s has a model of its own, so it takes no --model",
                parts->names[PART_ALGORITHM]);
  return parts->names[PART_TASK] != NULL || !algorithm->needs_no_labels ||
         read_task(run, usual_task(ENCODING_NONE), error);
}

static bool read_data(Run *run, const AlgorithmFacts *algorithm, Error *error) {
  const TrainRequest *request = &run->request;
  task_choose_columns(&run->task, &run->request.data);
  run->request.data.keeps_cells = run->model.reads_cells;
  const DataOptions *data = &request->data;
  bool at_sites = data->paths.count == 0;
  if (!inputs_find_description(request, run_previous_record(run), &run->task.arena,
                               &run->request.data.description, error) ||
      (at_sites && data->batch != NULL && !batch_columns_check_for_sites(data->batch, error)) ||
      !execution_connect(&run->execution, run->job,
                         client_source(data, request->privacy.secure_aggregation), error) ||
      !remote_choose_quorum(run, error))
    return false;
  run->dataset = at_sites ? agreement_reach(run->job, &run->execution, &run->flags, request, error)
                          : dataset_load(data, error);
  if (run->dataset == NULL && algorithm->why_labels.status != HANSA_OK && data->labels.count == 0 &&
      error->status == HANSA_USAGE_ERROR)
    error_add_note(error, "the algorithm does not run without labels: %s",
                   algorithm->why_labels.message);
  return run->dataset != NULL;
}

static bool load_data(Run *run, const Flags *given, Error *error) {
  AlgorithmFacts algorithm;
  if (!choose_task(run, &algorithm, error) || !check_compared_rows(run, given, error) ||
      !read_data(run, &algorithm, error))
    return false;
  Dataset *dataset = run->dataset;
  /* Scores on rows that were held out would be exact, and about those whom the epsilon protects. */
  if (run->request.data.privacy.has_noise && !dataset->has_separate_test) dataset->test = (Rows){0};
  if (dataset->batch.compares_rows && dataset->client_count > 1 && dataset->test.count > 0 &&
      dataset->test.ranges == NULL)
    job_say(run->job, HANSA_EVENT_NOTE,
            "The test rows are not those of the clients that train, so the task compares them as "
            "if they were one client's.");
  return inputs_keep_description(dataset, run_previous_record(run), error) &&
         (run->task.batch.count > 0 ||
          read_task(run, usual_task(dataset->label_encoding), error)) &&
         (algorithm.has_model || run_take_default(run, "model", run->task.model, error)) &&
         defaults_choose_algorithm(run, &algorithm, error) &&
         (run_previous_record(run) != NULL ||
          first_weights_check_trees(run->job->types, &run->request, dataset, error));
}

static bool count_classes_at_sites(Run *run, Error *error) {
  ClassWeighting *weighting = &run->request.program.class_weighting;
  if (!run->dataset->is_remote || !class_weighting_is_balanced(weighting)) return true;
  return class_weighting_check(weighting, run->dataset, error) &&
         (weighting->rows =
              class_rows_ask(run->job, &run->execution, &run->flags, run->dataset, error)) != NULL;
}

static bool check_cohort_sizes(const Run *run, Error *error) {
  size_t asked = run->request.clients_per_round, count;
  for (size_t round = 0; round < run->request.rounds; round++) {
    cohorts_round(run->cohorts, round, &count);
    if (count == asked || (count < asked && count == run->dataset->client_count)) continue;
    error_set(error, HANSA_DATA_ERROR,
              "'%s' has a cohort of %zu for round %zu, but --clients-per-round is %zu",
              run->request.cohorts, count, round + 1, asked);
    return fail_hint(error, "leave out --clients-per-round");
  }
  return true;
}

static bool choose_cohorts(Run *run, const Flags *given, Error *error) {
  const char *path = run->request.cohorts;
  size_t rounds = run->request.rounds, count = run->dataset->client_count;
  run->cohorts = path != NULL
                     ? cohorts_read(path, run->dataset, error)
                     : cohorts_sample(count, run->pools ? count : run->request.clients_per_round,
                                      run->request.data.seed, error);
  if (run->cohorts == NULL) return false;
  size_t available = cohorts_round_count(run->cohorts);
  if (available >= rounds)
    return path == NULL || !flags_use(given, "clients-per-round") || check_cohort_sizes(run, error);
  error_set(error, HANSA_DATA_ERROR, "'%s' has cohorts for %zu rounds, and --rounds is %zu", path,
            available, rounds);
  return fail_hint(error, "add --rounds %zu, or more cohorts", available);
}

/* ---- The program ---- */

static TrainingProgram *compile_private(Run *run, Error *error) {
  const json_object *previous = run_previous_record(run);
  if (previous == NULL && run->request.data.privacy.has_noise &&
      !first_weights_find_spending(&run->request, &run->protection.inherited, error))
    return NULL;
  return protection_compile(&run->protection, run->job->types, &run->request, run->dataset,
                            previous, error);
}

static bool compile(Run *run, Error *error) {
  const TrainRequest *request = &run->request;
  const Dataset *dataset = run->dataset;
  if (request->saving.runs_baselines &&
      (dataset->test.count == 0 || !batch_columns_have_labels(&dataset->batch)))
    return fail(error, HANSA_USAGE_ERROR, "--baselines needs test rows with labels");
  run->program = run->is_private ? compile_private(run, error)
                                 : training_program_create(run->job->types, &request->program,
                                                           dataset, NULL, error);
  return run->program != NULL &&
         (dataset->is_public || request->saving.is_dry_run ||
          !privacy_needs_public_data(&request->privacy, request->data.privacy) ||
          schema_draft_ask(request->saving.folder, dataset, error));
}

static bool declare_other_metrics(Run *run, Error *error) {
  const TrainingProgram *program = run->program;
  Value *personal = program->functions[TRAINING_PERSONAL_TEST];
  if (program->is_personal && personal == NULL && !run->request.data.privacy.has_noise)
    job_say(run->job, HANSA_EVENT_WARNING,
            "the clients' own models are not tested, as clients have no test rows of their own; "
            "add --test-every 5");
  const Type *real = type_scalar(run->job->types, DTYPE_FLOAT64, error);
  return real != NULL &&
         (!run->is_private || metrics_declare(&run->metrics, real, "epsilon", error)) &&
         (!dataset_has_test(run->dataset) ||
          (metrics_declare(&run->metrics, program->test_metrics, "test", error) &&
           (personal == NULL ||
            metrics_declare(&run->metrics, computation_type(personal)->result->member, "test",
                            error))));
}

bool run_prepare(Run *run, const Flags *flags, Error *error) {
  train_request_parse(flags, run->job, &run->request);
  run->flags.request = flags->request;
  if (!execution_open(&run->execution, run->job, &run->request.execution, error) ||
      !flags_add_all(&run->flags, flags, error))
    return false;
  return settle_request(run, error) && load_data(run, flags, error) &&
         count_classes_at_sites(run, error) && remote_bound_rows(run, error) &&
         choose_cohorts(run, flags, error) && compile(run, error) &&
         engine_choose(run->execution.engine, run->job, &run->execution.options,
                       &run->execution.device, error) &&
         metrics_declare(&run->metrics, run->program->metrics, "", error) &&
         traffic_declare(&run->traffic, run->program, &run->metrics, error) &&
         defaults_choose_rounds(run, error) && remote_describe_job(run, error) &&
         (!run->dataset->is_remote || run->request.saving.is_dry_run ||
          remote_propose(run, error)) &&
         declare_other_metrics(run, error) && stopping_start(&run->stopping, &run->metrics, error);
}

bool run_close(Run *run, bool ok, Error *error) {
  stopping_destroy(&run->stopping);
  metrics_destroy(&run->metrics);
  protection_destroy(&run->protection);
  training_destroy(&run->training);
  ok = execution_close(&run->execution, ok, error);
  packer_destroy(&run->packer);
  training_program_destroy(run->program);
  cohorts_destroy(run->cohorts);
  dataset_destroy(run->dataset);
  run_folder_close(run->folder);
  arena_destroy(&run->task.arena);
  flags_destroy(&run->flags);
  return ok;
}
