#include "runs/remote.h"

#include <math.h>

#include "clients/client_request.h"
#include "clients/own_code.h"
#include "coordinator/class_rows.h"
#include "coordinator/proposal.h"
#include "coordinator/withheld.h"
#include "runs/inputs.h"

bool remote_choose_quorum(Run *run, Error *error) {
  const TrainRequest *request = &run->request;
  size_t count = run->execution.sites.count;
  Quorum quorum;
  if (!train_can_share_noise(request) || run_previous_record(run) != NULL) return true;
  return privacy_choose_quorum(&request->privacy, count, request->execution.min_sites, &quorum,
                               error) &&
         run_set_flag(run, "max-dropouts", number_spell((double)(count - quorum.needed)).text,
                      error) &&
         run_set_flag(run, "max-colluders", number_spell((double)quorum.colluders).text, error);
}

/* Only the library's parts are known to weigh an update by no more than its rows. */
static bool has_own_weights(const Parts *parts) {
  static const PartId weighing[] = {PART_TASK, PART_ALGORITHM, PART_AGGREGATOR};
  for (size_t i = 0; i < COUNT_OF(weighing); i++) {
    const char *name = parts->names[weighing[i]];
    if (name != NULL &&
        (part_names_file(name) || attached_module(parts->attachments, name) != NULL ||
         (strchr(name, ',') != NULL && parts_are_attached(parts->attachments))))
      return true;
  }
  return false;
}

bool remote_bound_rows(Run *run, Error *error) {
  const TrainRequest *request = &run->request;
  const ClientOptions *clients = &request->clients;
  const json_object *previous = run_previous_record(run);
  double *bound = &run->request.program.round_rows, rows,
         batches = (double)run->dataset->client_count * (double)clients->batch_size;
  if (previous != NULL) return *bound = fmax(json_member_number(previous, ROUND_ROWS), 0), true;
  if (!run->execution.sites.masks || run->pools || has_own_weights(&request->program.parts))
    return true;
  if (run->is_private) {
    PrivacySettings privacy = train_privacy_settings(request, run->dataset);
    if (privacy.unit == UNIT_EXAMPLE) *bound = (double)privacy.steps * batches;
    return true;
  }
  if (!row_bound_ask(run->job, &run->execution, &run->flags, run->dataset, &rows, error))
    return false;
  *bound = clients->steps == 0
               ? rows * (double)clients->epochs
               : (double)clients->steps *
                     (run->dataset->batch.compares_rows ? rows : fmin(rows, batches));
  return true;
}

/* Sites keep their memory under a name that lasts as long as the run. */
static char *name_run(Run *run) {
  const char *name = run->folder != NULL ? json_member_text(run->folder->previous, "run_id") : "";
  return name[0] != '\0' ? (char *)name : client_request_name_run(&run->packer);
}

static bool send_description(Run *run, json_object *description, Error *error) {
  const char *text = json_text(description, false, error);
  return text != NULL && (run->client_request->description = arena_copy_text(
                              &run->packer.arena, text, strlen(text), error)) != NULL;
}

/* Workers with no data are sent their clients, so they need none. */
bool remote_describe_job(Run *run, Error *error) {
  const Dataset *dataset = run->dataset;
  if (!dataset->is_remote && run->job->rank_count < 2) return true;
  run->packer.error = error;
  Wire__ClientRequest *request =
      client_request_create(&run->packer, run->job, &run->flags, dataset->is_remote);
  if ((run->client_request = request) == NULL) return false;
  request->row_count = dataset->row_count;
  request->keeps_cells = dataset->keeps_cells;
  request->protects = run->request.data.privacy.unit;
  request->has_noise = run->request.data.privacy.has_noise;
  /* A rank must judge the label as rank 0 did, which can depend on whether it was told the task. */
  if (!dataset->is_remote)
    return client_request_set_batch(&run->packer, request, run->request.data.batch) &&
           (run->request.data.description == NULL ||
            send_description(run, run->request.data.description, error));
  if (!client_request_set_batch(&run->packer, request, &dataset->batch)) return false;
  request->has_schema = dataset->is_public;
  request->class_rows = (double *)run->request.program.class_weighting.rows;
  request->n_class_rows = request->class_rows != NULL ? dataset->class_count : 0;
  request->round_rows = run->request.program.round_rows;
  request->client_count = (uint32_t)dataset->client_count;
  request->noise_multiplier = run->protection.settings.multiplier;
  request->hides_losses = run->protection.settings.hides_losses;
  request->hides_metrics = run->protection.settings.hides_metrics;
  if (request->has_own_code && !own_code_of_training(&run->packer, request, run->program,
                                                     &run->flags, run->job->attachments))
    return false;
  return send_description(run, dataset->description, error) &&
         (request->run = name_run(run)) != NULL;
}

static bool propose(Run *run, Error *error) {
  const json_object *previous = run_previous_record(run);
  size_t saved = json_object_get_uint64(json_object_object_get(previous, "rounds_saved"));
  Spending planned = {0};
  Proposal proposal = {
      run->client_request, json_object_object_get_ex(previous, KNOWN_TO_SITES, NULL),
      .planned =
          run->is_private && run->protection.settings.unit == UNIT_EXAMPLE ? &planned : NULL};
  bool ok =
      inputs_check_sites(&run->request, run->dataset, previous, error) &&
      (proposal.planned == NULL ||
       protection_plan(&run->protection, run->round_count > saved ? run->round_count - saved : 0,
                       &planned.charges, error)) &&
      proposal_send(&run->execution.sites, &proposal, error);
  memory_free(planned.charges.items);
  /* It is only for the owners to read, and the rounds need not carry it. */
  run->client_request->n_code = 0;
  return ok;
}

/* What a site keeps back is an exact fact about it, so a private run does not ask. */
static bool ask_what_is_withheld(Run *run, Error *error) {
  Dataset *dataset = run->dataset;
  size_t min_rows = sites_min_rows(&run->execution.sites);
  if (min_rows == 0) return true;
  if (run->request.data.privacy.has_noise || run->request.privacy.unit == UNIT_EXAMPLE)
    return dataset->test.ranges = NULL, true;
  Query query;
  bool has_test = false, ok = query_open(&query, run->job, &run->execution, &run->flags, error);
  query.request = run->client_request;
  query.min_rows = min_rows;
  ok = ok && withheld_ask_of_training(&query, dataset, &has_test, error);
  dataset->test.ranges = has_test ? dataset->train.ranges : NULL;
  run->metrics.withheld = json_object_get(query.withheld);
  for (size_t i = 0; ok && i < json_count(query.withheld); i++)
    job_say(run->job, HANSA_EVENT_NOTE, "Withheld: %s",
            json_object_get_string(json_item(query.withheld, i)));
  query_close(&query);
  return ok;
}

bool remote_propose(Run *run, Error *error) {
  return propose(run, error) && ask_what_is_withheld(run, error);
}
