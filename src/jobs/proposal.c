#include "jobs/proposal.h"

#include "jobs/inputs.h"
#include "jobs/withheld.h"

/* Gives "" unless the examples are protected, which is all that a site's budget pays for. */
static const char *plan_spending(Trainer *trainer, size_t rounds_saved, Error *error) {
  const Protection *protection = &trainer->protection;
  if (!trainer->is_private || protection->settings.unit != UNIT_EXAMPLE) return "";
  Spending planned = {0};
  size_t left = trainer->round_count > rounds_saved ? trainer->round_count - rounds_saved : 0;
  json_object *json = protection_plan(protection, left, &planned.charges, error)
                          ? spending_to_json(&planned, protection_neighbours(protection), error)
                          : NULL;
  memory_free(planned.charges.items);
  return json != NULL && arena_adopt(&trainer->recipes.arena, json_release, json, error)
             ? json_text(json, false, error)
             : NULL;
}

static bool ask_each(Trainer *trainer, Error *error) {
  const json_object *previous = trainer->folder != NULL ? trainer->folder->previous : NULL;
  const Sites *sites = &trainer->execution.sites;
  if (!inputs_check_sites(&trainer->options, trainer->dataset, previous, error)) return false;
  Wire__Proposal proposal = WIRE__PROPOSAL__INIT;
  proposal.recipe = trainer->recipe;
  proposal.has_begun = json_object_object_get_ex(previous, KNOWN_TO_SITES, NULL);
  proposal.spending = (char *)plan_spending(
      trainer, json_object_get_uint64(json_object_object_get(previous, "rounds_saved")), error);
  Inquiry *inquiries = packer_allocate(&trainer->recipes, sites->count, sizeof *inquiries);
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
static bool ask_what_is_withheld(Trainer *trainer, Error *error) {
  Dataset *dataset = trainer->dataset;
  size_t min_rows = sites_min_rows(&trainer->execution.sites);
  if (min_rows == 0) return true;
  if (trainer->data_privacy.has_noise ||
      option_is(&trainer->options, OPTION_PRIVACY_UNIT, "example"))
    return dataset->test.runs = NULL, true;
  Query query;
  bool has_test = false, ok = query_open(&query, trainer->job, &trainer->execution, error);
  query.recipe = trainer->recipe;
  query.min_rows = min_rows;
  ok = ok && withheld_ask_of_training(&query, dataset, &has_test, error);
  dataset->test.runs = has_test ? dataset->train.runs : NULL;
  trainer->metrics.withheld = json_object_get(query.withheld);
  for (size_t i = 0; ok && i < json_count(query.withheld); i++)
    job_say(trainer->job, HANSA_EVENT_NOTE, "Withheld: %s",
            json_object_get_string(json_item(query.withheld, i)));
  query_close(&query);
  return ok;
}

bool proposal_send(Trainer *trainer, Error *error) {
  sites_choose(&trainer->execution.sites, NULL, 0);
  return ask_each(trainer, error) && ask_what_is_withheld(trainer, error);
}
