#include "analysis/query_noise.h"

#include "analysis/answers.h"
#include "coordinator/proposal.h"

/* A site's one delta must last for all its thresholds, and a smaller one raises them little. */
#define THRESHOLD_SHARE_FOR_EXAMPLES 1e-3

static bool is_at_sites(const Analysis *analysis) {
  return analysis->request->data.paths.count == 0;
}
static bool is_distinct(const Analysis *analysis) {
  return strcmp(analysis->request->query.name, "distinct") == 0;
}
static bool gives_unlisted_keys(const Analysis *analysis) {
  return analysis_gives_keys(analysis) && !analysis->counts_listed;
}
static bool has_threshold(const Analysis *analysis) {
  return gives_unlisted_keys(analysis) || analysis->finds_groups;
}

/* Why the sites do not share the noise, or NULL if they do. */
static const char *obstacle_to_sharing(const Analysis *analysis) {
  if (!is_at_sites(analysis) || !privacy_can_share(&analysis->request->privacy))
    return "that takes sites, --epsilon and --secure-aggregation, with no --central-noise or "
           "--noise-seed";
  bool has_open_keys =
      analysis->query.per_example ? gives_unlisted_keys(analysis) : has_threshold(analysis);
  return has_open_keys || is_distinct(analysis)
             ? "shares cannot hide keys or groups that no --schema lists"
             : NULL;
}

static bool refuse_for_examples(const char *what, const char *why, Error *error) {
  error_set(error, HANSA_USAGE_ERROR, "%s does not go with --privacy-unit example, %s", what, why);
  return fail_hint(error, "leave one of them out");
}

static bool check_for_examples(const Analysis *analysis, Error *error) {
  const AnalysisRequest *request = analysis->request;
  bool at_sites = is_at_sites(analysis);
  const struct {
    bool is_asked;
    const char *what, *why;
  } refused[] = {
      {request->query.splits_words, "--words", "since one row may have any number of words"},
      {request->query.counted == COUNT_CLIENTS, "--count clients", "which counts rows"},
      {request->query.max_per_client > 0, "--max-per-client", "which takes every row"},
      {request->query.max_per_key > 0, "--max-per-key", "which takes every row"},
      {at_sites && request->privacy.has_noise_seed, "--noise-seed",
       "for which sites draw their own noise"},
      {at_sites && request->privacy.has_central_noise, "--central-noise",
       "for which sites draw their own noise"},
      {at_sites && is_distinct(analysis), "`distinct` at sites",
       "since it needs their exact keys"}};
  for (size_t i = 0; i < COUNT_OF(refused); i++)
    if (refused[i].is_asked) return refuse_for_examples(refused[i].what, refused[i].why, error);
  return true;
}

bool query_noise_check(Analysis *analysis, Error *error) {
  const Query *query = &analysis->query;
  bool knows_groups = query->has_listed_groups || query->options.group_by.count == 0,
       may_share = is_at_sites(analysis) && privacy_can_share(&analysis->request->privacy);
  analysis->counts_listed = (query->per_example || may_share) && analysis_gives_keys(analysis) &&
                            knows_groups && listed_keys_fit(&analysis->listed, query);
  if (query->is_private && analysis_gives_keys(analysis)) analysis->finds_groups = false;
  return (!query->per_example || check_for_examples(analysis, error)) &&
         privacy_check_sharing(query->flags, obstacle_to_sharing(analysis), error);
}

/* ---- Paying ---- */

static bool add_releases(void *state, double multiplier, Charges *charges, Error *error) {
  return charges_add(charges, (Charge){multiplier, 1, false, ((const Analysis *)state)->releases},
                     error);
}

static bool choose_quorum(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const AnalysisRequest *request = analysis->request;
  if (obstacle_to_sharing(analysis) == NULL)
    return privacy_choose_quorum(&request->privacy, query->execution->sites.count,
                                 request->execution.min_sites, &query->quorum, error);
  query->quorum.needed = query->per_example && is_at_sites(analysis);
  return true;
}

/* One site's refusal must come before the others have paid. */
static bool propose(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const char *function =
      analysis->counts_listed ? "count" : answers_function(query, analysis->request->query.name);
  Wire__Question groups = query_keys_question(query, false, true),
                 answer = gives_unlisted_keys(analysis) ? query_keys_question(query, true, true)
                                                        : query_rows_question(query, function),
                 *questions[] = {&answer, &groups};
  Proposal proposal = {query->request, .questions = questions,
                       .question_count = 1 + analysis->finds_groups};
  return proposal_send(&query->execution->sites, &proposal, error);
}

/* Where a threshold withholds keys, it gets a part of delta. Discrete noise is known to keep the
 * Gaussian's Renyi divergences, and not always its exact curve, so that is the accountant. */
bool query_noise_pay(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const AnalysisRequest *request = analysis->request;
  double delta = request->privacy.delta;
  analysis->releases = 1 + analysis->finds_groups;
  query->delta = delta * (query->per_example ? THRESHOLD_SHARE_FOR_EXAMPLES : 0.5);
  analysis->noise_delta = has_threshold(analysis) ? delta - query->delta : delta;
  query->multiplier = request->privacy.noise_multiplier;
  privacy_use_noise(&request->privacy, &analysis->noise);
  const char *neighbours = query->per_example ? "queries that " EXAMPLE_NEIGHBOURS
                                              : "queries that add or remove one client";
  Charges own = {0};
  bool ok =
      choose_quorum(analysis, error) &&
      (!request->privacy.has_epsilon ||
       accountant_calibrate(ACCOUNTANT_RDP, add_releases, analysis, request->privacy.epsilon,
                            analysis->noise_delta, &query->multiplier, error)) &&
      add_releases(analysis, query->multiplier, &own, error) &&
      accountant_epsilon(ACCOUNTANT_RDP, &own, analysis->noise_delta, &analysis->epsilon, error) &&
      (request->ledger == NULL ||
       ledger_open(&analysis->ledger, request->ledger, neighbours, error)) &&
      (!query->per_example || !is_at_sites(analysis) || propose(analysis, error)) &&
      ledger_charge(&analysis->ledger, own.items[0], has_threshold(analysis) ? query->delta : 0,
                    error);
  memory_free(own.items);
  return ok;
}

/* ---- Saying so ---- */

static void describe_unit(const Analysis *analysis, Text *text) {
  const Query *query = &analysis->query;
  text_add(text, "Epsilon %.4g at delta %g, for one ", analysis->epsilon,
           analysis->request->privacy.delta);
  if (query->per_example) {
    text_add(text, "example. The noise is about the most that %.3g rows could add.",
             query->multiplier);
    return;
  }
  text_add(text, "client, of whom at most %zu %s count.", query->most,
           gives_unlisted_keys(analysis) || is_distinct(analysis) ? "keys" : "rows");
  text_add(text,
           " The noise is about the most that %.3g clients could add, so an answer needs far more.",
           query->multiplier);
}

static void describe_source(const Analysis *analysis, Text *text) {
  const Query *query = &analysis->query;
  if (has_threshold(analysis))
    text_add(text, query->quorum.needed > 0 ? " Each site withholds the keys that are rare there."
                                            : " Rare keys are withheld.");
  if (query->quorum.needed > 1)
    privacy_describe_quorum(query->quorum, query->execution->sites.count, text);
  else if (query->quorum.needed == 1)
    text_add(text, " Each site adds that much itself, so the coordinator sees no exact sum.");
  else if (is_at_sites(analysis) && privacy_can_share(&analysis->request->privacy))
    text_add(text, " It trusts the coordinator, which adds the noise, since %s.",
             obstacle_to_sharing(analysis));
  else if (is_at_sites(analysis))
    text_add(text, " It trusts the coordinator, which adds the noise.");
}

static bool state_ledger(const Analysis *analysis, json_object *root, Text *text, Error *error) {
  double total = 0, total_delta = analysis->noise_delta + analysis->ledger.delta;
  if (!accountant_epsilon(ACCOUNTANT_RDP, &analysis->ledger.charges, analysis->noise_delta, &total,
                          error))
    return false;
  text_add(text, " The ledger stands at epsilon %.4g and delta %g.", total, total_delta);
  return json_attach_number(root, "ledger_epsilon", total, error) &&
         json_attach_number(root, "ledger_delta", total_delta, error);
}

bool query_noise_state(const Analysis *analysis, json_object *root, Text *text, Error *error) {
  const Query *query = &analysis->query;
  const PrivacyOptions *privacy = &analysis->request->privacy;
  bool is_private = !analysis->noise.seeded && query->multiplier > 0;
  text_add(text, "\n\n%s", is_private ? "" : "NOT PRIVATE, as the noise is seeded or zero. ");
  describe_unit(analysis, text);
  describe_source(analysis, text);
  return (analysis->ledger.file == NULL || state_ledger(analysis, root, text, error)) &&
         json_attach_number(root, "epsilon", analysis->epsilon, error) &&
         json_attach_number(root, "delta", privacy->delta, error) &&
         json_attach_number(root, "noise_multiplier", query->multiplier, error) &&
         json_attach_text(root, "unit", privacy_unit_name(privacy->unit), error) &&
         json_attach_flag(root, "private", is_private, error) &&
         (query->quorum.needed <= 1 ||
          privacy_attach_quorum(query->quorum, query->execution->sites.count, root, error));
}
