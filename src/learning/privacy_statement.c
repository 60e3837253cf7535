#include "learning/privacy_statement.h"

static Spending spending_of(const Protection *protection) {
  return (Spending){protection->ledger.charges,
                    protection->inherited.is_void || protection->settings.multiplier == 0 ||
                        protection->options->has_noise_seed,
                    protection->inherited.is_conditional ||
                        json_member_flag(protection->previous, "conditional")};
}

static void describe_noise(const Protection *protection, Text *text) {
  const PrivacyOptions *options = protection->options;
  const PrivacySettings *settings = &protection->settings;
  text_add(text,
           "The unit of privacy is one %s, at a delta of %g, with a clip of %g, a noise multiplier "
           "of %.5g and ",
           privacy_unit_name(options->unit), options->delta, settings->clip, settings->multiplier);
  size_t sums = 0;
  for (size_t i = 0; i < protection->mechanisms.count; i++)
    sums += (size_t)protection->mechanisms.items[i].count;
  if (protection->has_own_round)
    text_add(text,
             "%zu noised sum%s a round from each client, on a Poisson sample at a rate of %g.",
             sums, sums == 1 ? "" : "s", settings->rate);
  else if (settings->unit == UNIT_EXAMPLE)
    text_add(text, "%zu steps a round on Poisson batches at a rate of %g.", settings->steps,
             settings->rate);
  else if (options->sampling == SAMPLING_TREE)
    text_add(text, "DP-FTRL's trees.");
  else
    text_add(text, "%s cohorts at a rate of %.4g.",
             options->sampling == SAMPLING_FIXED ? "fixed-size" : "Poisson",
             protection_client_rate(protection));
}

static void describe_reach(const Protection *protection, Text *text) {
  Quorum quorum = protection->settings.quorum;
  text_add(text, " The epsilon covers the model and all that the run saves%s.",
           protection->settings.unit != UNIT_CLIENT || quorum.needed > 0 ? ""
           : protection->at_sites ? ", and trusts the coordinator, which adds the noise"
                                  : ", and trusts whoever adds the noise");
  if (quorum.needed > 0) privacy_describe_quorum(quorum, protection->client_count, text);
  if (protection->has_test)
    text_add(text, " The test scores are about the separate test set, which it does not protect.");
  else
    text_add(text, " It could not cover losses or scores, so there are none; %s.",
             protection->at_sites ? "`hansa eval` scores the model where there are rows"
                                  : "--test gives scores on a separate set");
}

char *privacy_statement(const Protection *protection, Error *error) {
  Text text = {0};
  const Spending *inherited = &protection->inherited;
  if (protection->previous != NULL) {
    text_add(&text, "%s", json_member_text(protection->previous, "statement"));
    return text_finish(&text, error);
  }
  double before = 0;
  if (!privacy_epsilon(protection->options, &inherited->charges, &before, error)) return NULL;
  bool is_void = spending_of(protection).is_void;
  if (is_void)
    text_add(&text, "This run is NOT PRIVATE, as %s. ",
             inherited->is_void                     ? "its first weights were not"
             : protection->settings.multiplier == 0 ? "its noise is zero"
                                                    : "its noise is seeded");
  describe_noise(protection, &text);
  if (!is_void) describe_reach(protection, &text);
  if (inherited->charges.count > 0)
    text_add(&text, " The epsilon goes on from the %.4g that the first weights had spent.", before);
  else if (!is_void && protection->has_first_weights)
    text_add(&text, " The first weights count as public, since they carry no charges.");
  if (inherited->is_conditional)
    text_add(&text, " Theirs was conditional on their run's scaling or split, so this one is too.");
  return text_finish(&text, error);
}

bool privacy_record(const Protection *protection, json_object *record, Error *error) {
  const PrivacyOptions *options = protection->options;
  if (protection->previous != NULL)
    return json_attach(record, "privacy", json_object_get((json_object *)protection->previous),
                       error) != NULL;
  json_object *object = json_attach(record, "privacy", json_object_new_object(), error);
  char *statement = privacy_statement(protection, error);
  Spending spending = spending_of(protection);
  bool ok =
      statement != NULL && json_attach_text(object, "statement", statement, error) &&
      json_attach_text(object, "unit", privacy_unit_name(options->unit), error) &&
      json_attach_number(object, "noise_multiplier", protection->settings.multiplier, error) &&
      json_attach_number(object, "delta", options->delta, error) &&
      json_attach_flag(object, "private", !spending.is_void, error) &&
      json_attach_flag(object, "covers_output", protection->covers_output, error) &&
      (protection->settings.quorum.needed == 0 ||
       privacy_attach_quorum(protection->settings.quorum, protection->client_count, object,
                             error)) &&
      (!spending.is_conditional || json_attach_flag(object, "conditional", true, error)) &&
      (!protection->has_first_weights ||
       json_attach(
           object, "inherited",
           spending_to_json(&protection->inherited, privacy_neighbours(protection->options), error),
           error) != NULL);
  memory_free(statement);
  return ok;
}

json_object *privacy_of_model(const Protection *protection, Error *error) {
  Spending spending = spending_of(protection);
  return spending_to_json(&spending, privacy_neighbours(protection->options), error);
}
