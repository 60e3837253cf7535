#include "coordinator/proposal.h"

#include "privacy/ledger.h"

static const char *write_spending(const Spending *planned, Arena *arena, Error *error) {
  if (planned == NULL) return "";
  json_object *json = spending_to_json(planned, EXAMPLE_NEIGHBOURS, error);
  return json != NULL && arena_adopt(arena, json_release, json, error)
             ? json_text(json, false, error)
             : NULL;
}

bool proposal_send(Sites *sites, const Proposal *proposal, Error *error) {
  Arena arena = {0};
  Wire__Proposal message = WIRE__PROPOSAL__INIT;
  message.request = (Wire__ClientRequest *)proposal->request;
  message.has_begun = proposal->has_begun;
  message.questions = proposal->questions;
  message.n_questions = proposal->question_count;
  message.spending = (char *)write_spending(proposal->planned, &arena, error);
  Inquiry *inquiries = message.spending != NULL
                           ? arena_allocate(&arena, sites->count, sizeof *inquiries, error)
                           : NULL;
  if (inquiries != NULL) {
    for (size_t i = 0; i < sites->count; i++) inquiries[i].request = &message;
    sites_choose(sites, NULL, 0);
    sites_ask(sites, METHOD_PROPOSE, inquiries);
    for (size_t i = 0; i < sites->count; i++) {
      if (inquiries[i].response == NULL && error->status == HANSA_OK) *error = inquiries[i].error;
      wire_free(inquiries[i].response);
    }
  }
  arena_destroy(&arena);
  return error->status == HANSA_OK;
}
