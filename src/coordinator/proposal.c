#include "coordinator/proposal.h"

#include "coordinator/withheld.h"
#include "runs/inputs.h"

/* Gives "" unless the examples are protected, which is all that a site's budget pays for. */
static const char *plan_spending(Run *run, size_t rounds_saved, Error *error) {
  const Protection *protection = &run->protection;
  if (!run->is_private || protection->settings.unit != UNIT_EXAMPLE) return "";
  Spending planned = {0};
  size_t left = run->round_count > rounds_saved ? run->round_count - rounds_saved : 0;
  json_object *json = protection_plan(protection, left, &planned.charges, error)
                          ? spending_to_json(&planned, protection_neighbours(protection), error)
                          : NULL;
  memory_free(planned.charges.items);
  return json != NULL && arena_adopt(&run->packer.arena, json_release, json, error)
             ? json_text(json, false, error)
             : NULL;
}

static bool ask_each(Run *run, Error *error) {
  const json_object *previous = run->folder != NULL ? run->folder->previous : NULL;
  const Sites *sites = &run->execution.sites;
  if (!inputs_check_sites(&run->options, run->dataset, previous, error)) return false;
  Wire__Proposal proposal = WIRE__PROPOSAL__INIT;
  proposal.request = run->request;
  proposal.has_begun = json_object_object_get_ex(previous, KNOWN_TO_SITES, NULL);
  proposal.spending = (char *)plan_spending(
      run, json_object_get_uint64(json_object_object_get(previous, "rounds_saved")), error);
  Inquiry *inquiries = packer_allocate(&run->packer, sites->count, sizeof *inquiries);
  if (proposal.spending == NULL || inquiries == NULL) return false;
  for (size_t i = 0; i < sites->count; i++) inquiries[i].request = &proposal;
  sites_ask(sites, METHOD_PROPOSE, inquiries);
  for (size_t i = 0; i < sites->count; i++) {
    if (inquiries[i].response == NULL && error->status == HANSA_OK) *error = inquiries[i].error;
    wire_free(inquiries[i].response);
  }
  return error->status == HANSA_OK;
}

/* What a site keeps back is an exact fact about it, so a private run does not ask. */
static bool ask_what_is_withheld(Run *run, Error *error) {
  Dataset *dataset = run->dataset;
  size_t min_rows = sites_min_rows(&run->execution.sites);
  if (min_rows == 0) return true;
  if (run->data_privacy.has_noise || option_is(&run->options, OPTION_PRIVACY_UNIT, "example"))
    return dataset->test.ranges = NULL, true;
  Query query;
  bool has_test = false, ok = query_open(&query, run->job, &run->execution, error);
  query.request = run->request;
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

bool proposal_send(Run *run, Error *error) {
  sites_choose(&run->execution.sites, NULL, 0);
  return ask_each(run, error) && ask_what_is_withheld(run, error);
}
