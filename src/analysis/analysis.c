#include "analysis/analysis.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/answers.h"
#include "analysis/bounds.h"
#include "analysis/keys.h"
#include "analysis/query_noise.h"
#include "coordinator/agreement_columns.h"
#include "coordinator/withheld.h"
#include "data/public_schema.h"

enum { DEFAULT_BINS = 10 };

static bool is(const Analysis *analysis, const char *name) {
  return strcmp(analysis->request->query.name, name) == 0;
}
static bool by_keys(const Analysis *analysis) { return analysis->kind >= OBSERVE_KEYS; }

bool analysis_gives_keys(const Analysis *analysis) {
  return by_keys(analysis) && !is(analysis, "distinct") && !is(analysis, "count");
}

/* Gives how many there are, or 0 if the text is not such a list. */
static size_t read_numbers(const char *text, double *numbers, size_t most) {
  for (size_t count = 0; count < most; text++) {
    char *end = NULL;
    numbers[count] = strtod(text, &end);
    if (end == text || !isfinite(numbers[count++]) || (*end != ',' && *end != '\0')) return 0;
    if (*(text = end) == '\0') return count;
  }
  return 0;
}

static bool read_public_facts(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const AnalysisRequest *request = analysis->request;
  PublicSchema schema = {0};
  if (request->data.schema != NULL &&
      !public_schema_read(request->data.schema, query->compilation.builder.arena, &schema, error))
    return false;
  const PublicColumn *column = public_schema_find(&schema, query_column(&request->query)),
                     *group = request->query.group_by.count == 1
                                  ? public_schema_find(&schema, request->query.group_by.items[0])
                                  : NULL;
  double range[2] = {column != NULL ? column->low : 0, column != NULL ? column->high : 0};
  if (request->query.range != NULL &&
      (read_numbers(request->query.range, range, 2) != 2 || range[0] >= range[1]))
    return fail(error, HANSA_USAGE_ERROR,
                "--range takes a low number and a higher one, as in 0,100");
  query->low = range[0];
  query->high = range[1];
  query->is_bounded = range[0] < range[1];
  if (column != NULL) analysis->listed.keys = column_levels(&column->column);
  query->spread = (range[1] - range[0]) / 10;
  static const char *const whole[] = {""};
  bool listed = group != NULL && group->column.level_count > 0;
  query->has_listed_groups = listed;
  query->groups = listed ? group->column.levels : whole;
  query->group_count = listed ? group->column.level_count : 1;
  analysis->finds_groups = !listed && request->query.group_by.count > 0;
  query->share_count = read_numbers(request->query.quantiles, query->shares, MAX_SHARES);
  bool fit = query->share_count > 0;
  for (size_t i = 0; i < query->share_count; i++)
    fit = fit && query->shares[i] >= 0 && query->shares[i] <= 1;
  return fit || fail(error, HANSA_USAGE_ERROR, "--quantiles takes up to %d numbers from 0 to 1",
                     MAX_SHARES);
}

static ObservationKind choose_kind(const Analysis *analysis) {
  bool words = analysis->request->query.splits_words;
  bool has_bins = analysis->query.is_bounded || analysis->request->query.bins > 0;
  if (is(analysis, "count")) return words ? OBSERVE_WORDS : OBSERVE_ROWS;
  if (is(analysis, "distinct") || is(analysis, "heavy-hitters") ||
      (is(analysis, "histogram") && (words || !has_bins)))
    return words ? OBSERVE_WORDS : OBSERVE_KEYS;
  return OBSERVE_NUMBERS;
}

static bool refuse_idle_flags(const Analysis *analysis, Error *error) {
  bool is_private = analysis->query.is_private;
  const Flags *given = analysis->query.flags;
  const struct {
    const char *name;
    bool applies;
  } flags[] = {{"top", is(analysis, "heavy-hitters")},
               {"bins", is(analysis, "histogram")},
               {"quantiles", is(analysis, "quantiles")},
               {"max-per-key", analysis_gives_keys(analysis)},
               {"delta", is_private},
               {"ledger", is_private},
               {"privacy-unit", is_private},
               {"central-noise", is_private},
               {"noise-seed", is_private}};
  for (size_t i = 0; i < COUNT_OF(flags); i++)
    if (!flags[i].applies && flags_use(given, flags[i].name))
      return fail(error, HANSA_USAGE_ERROR, "--%s has no effect on this %s%s", flags[i].name,
                  analysis->request->query.name, is_private ? "" : ", which has no --epsilon");
  return flags_check_apart(given, "noise-seed", "ledger", error);
}

static bool settle(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const AnalysisRequest *request = analysis->request;
  query->options = request->query;
  query->is_private = privacy_is_asked(&request->privacy);
  query->by_clients = request->query.counted == COUNT_CLIENTS;
  query->per_example = query->is_private && request->privacy.unit == UNIT_EXAMPLE;
  bool bounds_clients = query->is_private && !query->per_example;
  query->most = request->query.max_per_client > 0 || !bounds_clients ? request->query.max_per_client
                                                                     : PRIVATE_MOST;
  query->most_per_key = request->query.max_per_key > 0 || !bounds_clients
                            ? request->query.max_per_key
                            : PRIVATE_MOST_PER_KEY;
  query->bins = request->query.bins > 0 ? request->query.bins : DEFAULT_BINS;
  if (!read_public_facts(analysis, error) ||
      !flags_check_apart(query->flags, "epsilon", "noise-multiplier", error) ||
      !execution_check_flags(query->flags, request->data.paths.count == 0, error))
    return false;
  analysis->kind = choose_kind(analysis);
  if (analysis->kind != OBSERVE_ROWS && query_column(&request->query) == NULL)
    return fail(error, HANSA_USAGE_ERROR, "%s needs --column", analysis->request->query.name);
  if (request->query.columns.count > 1) {
    error_set(error, HANSA_USAGE_ERROR, "%s takes one --column", request->query.name);
    return fail_hint(error, "ask for each in turn, or use `hansa analyze describe`");
  }
  if (!refuse_idle_flags(analysis, error) || !query_noise_check(analysis, error)) return false;
  if (analysis->kind == OBSERVE_NUMBERS && (query->by_clients || request->query.splits_words))
    return fail(error, HANSA_USAGE_ERROR,
                "--words and --count clients do not go with this %s of numbers",
                analysis->request->query.name);
  if (!query->is_private || analysis->kind != OBSERVE_NUMBERS || query->is_bounded) return true;
  error_set(error, HANSA_USAGE_ERROR, "a private %s needs public bounds on '%s'",
            analysis->request->query.name, query_column(&request->query));
  return fail_hint(error, "give --range LOW,HIGH, or a --schema that has them");
}

/* ---- Finding out what the user has not said ---- */

static bool find_groups(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  KeyCounts counts;
  if (!keys_find(query, false, query->is_private, &counts, error)) return false;
  if (counts.count > MAX_GROUPS)
    return fail(error, HANSA_LIMIT_ERROR, "%s has more than the limit of %d groups",
                list_names(query->options.group_by.items, query->options.group_by.count).text,
                MAX_GROUPS);
  const char **groups =
      arena_allocate(query->compilation.builder.arena, counts.count, sizeof *groups, error);
  for (size_t i = 0; groups != NULL && i < counts.count; i++) groups[i] = counts.items[i].group;
  query->groups = groups;
  query->group_count = counts.count;
  return groups != NULL;
}

static bool read_data(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const DataOptions *data = &analysis->request->data;
  if (analysis->counts_listed)
    return listed_keys_begin(&analysis->listed, query, error) &&
           query_read(query, data, OBSERVE_ROWS, error);
  if (!query_read(query, data, analysis->kind, error)) return false;
  if (query->is_private && !query->per_example && data->paths.count == 1 &&
      data->client_columns.count == 0) {
    error_set(error, HANSA_USAGE_ERROR,
              "privacy protects each client, so name them with --client-column");
    return fail_hint(error, "or protect each row, with --privacy-unit example");
  }
  int64_t facts[FACT_COUNT] = {0};
  if (is(analysis, "histogram") && analysis->kind == OBSERVE_KEYS && !query->is_private &&
      !query->by_clients && !query_facts(query, facts, error))
    return false;
  if (facts[FACT_HAS_MANY] && !facts[FACT_HAS_WORDS] &&
      !query_read(query, data, analysis->kind = OBSERVE_NUMBERS, error))
    return false;
  analysis->finds_groups = analysis->finds_groups && !analysis_gives_keys(analysis);
  return column_lists_check_query(query, error);
}

/* ---- Answering ---- */

/* Whether a site has kept anything back is an exact fact about it, which no noise would cover. */
static bool list_withheld(Query *query, json_object *answers, Error *error) {
  if (query->min_rows == 0 || query->question.function == NULL || query->per_example) return true;
  if (query->is_private)
    return withheld_add(query, error,
                        "Sites may have left out what rests on fewer than %zu rows. A private "
                        "query does not say which did.",
                        query->min_rows);
  bool is_all = false, ok = withheld_ask(query, &is_all, error);
  /* A sum of no rows would read as 0. */
  if (is_all && query->observations.kind == OBSERVE_NUMBERS &&
      query->observations.group_by.count == 0)
    json_object_object_del(answers, "");
  return ok;
}

static bool answer(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  if (!analysis_gives_keys(analysis))
    return answers_find(query, analysis->request->query.name, analysis->answers, error);
  KeyCounts counts;
  return (analysis->counts_listed ? listed_keys_count(&analysis->listed, query, &counts, error)
                                  : keys_find(query, true, query->is_private, &counts, error)) &&
         answers_add_keys(query, counts, is(analysis, "histogram"), analysis->answers, error);
}

bool analysis_run(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const AnalysisRequest *request = analysis->request;
  if (!settle(analysis, error) ||
      !execution_connect(query->execution, query->job,
                         client_source(&request->data, request->privacy.secure_aggregation), error))
    return false;
  /* A call that ran again would release again. */
  if (query->is_private) query->execution->context.attempts = 1;
  if (!read_data(analysis, error) || (query->is_private && !query_noise_pay(analysis, error)) ||
      (analysis->finds_groups && !find_groups(analysis, error)))
    return false;
  if (analysis->request->privacy.secure_aggregation && query->request == NULL)
    job_say(query->job, HANSA_EVENT_NOTE,
            "Keys go through a secure sum, and numbers through a plain one. Only with sites is "
            "there any cryptography.");
  /* The sites' estimates of quantiles are rounded to suit their spread. */
  bool needs_bounds =
      analysis->kind == OBSERVE_NUMBERS &&
      (is(analysis, "histogram") || (is(analysis, "quantiles") && query->min_rows > 0));
  if (needs_bounds && !query->is_bounded && query->group_count > 0 &&
      !bounds_find(query, is(analysis, "histogram"), error))
    return false;

  analysis->answers = json_object_new_object();
  return (analysis->answers != NULL || fail(error, HANSA_NO_MEMORY, "out of memory")) &&
         answer(analysis, error) && list_withheld(query, analysis->answers, error);
}

void analysis_destroy(Analysis *analysis) {
  json_object_put(analysis->answers);
  query_close(&analysis->query);
  ledger_close(&analysis->ledger);
  flags_destroy(&analysis->listed.flags);
}
