/* `hansa analyze`: settles what a query needs, pays for it, and gives the answer. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/answers.h"
#include "analysis/bounds.h"
#include "commands/command.h"
#include "coordinator/withheld.h"
#include "data/public_schema.h"
#include "data/unicode.h"
#include "privacy/ledger.h"
#include "render/terminal.h"

enum { DEFAULT_BINS = 10 };

typedef struct {
  Query query;
  const Options *options;
  const char *name;
  ObservationKind kind;
  bool finds_groups;
  double releases, epsilon;
  NoiseSource noise;
  Ledger ledger;
} Analysis;

static bool is(const Analysis *analysis, const char *name) {
  return strcmp(analysis->name, name) == 0;
}
static bool by_keys(const Analysis *analysis) { return analysis->kind >= OBSERVE_KEYS; }

static bool gives_keys(const Analysis *analysis) {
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
  const Options *options = analysis->options;
  PublicSchema schema = {0};
  if (option_given(options, OPTION_SCHEMA) &&
      !public_schema_read(option_text(options, OPTION_SCHEMA), query->compilation.builder.arena,
                          &schema, error))
    return false;
  const PublicColumn *column = public_schema_find(&schema, option_text(options, OPTION_COLUMN)),
                     *group = public_schema_find(&schema, option_text(options, OPTION_GROUP_BY));
  double range[2] = {column != NULL ? column->low : 0, column != NULL ? column->high : 0};
  if (option_given(options, OPTION_RANGE) &&
      (read_numbers(option_text(options, OPTION_RANGE), range, 2) != 2 || range[0] >= range[1]))
    return fail(error, HANSA_USAGE_ERROR,
                "--range takes a low number and a higher one, as in 0,100");
  query->low = range[0];
  query->high = range[1];
  query->is_bounded = range[0] < range[1];
  query->spread = (range[1] - range[0]) / 10;
  static const char *const whole[] = {""};
  bool listed = group != NULL && group->column.level_count > 0;
  query->has_listed_groups = listed;
  query->groups = listed ? group->column.levels : whole;
  query->group_count = listed ? group->column.level_count : 1;
  analysis->finds_groups = !listed && option_given(options, OPTION_GROUP_BY);
  query->share_count =
      read_numbers(option_text(options, OPTION_QUANTILES), query->shares, MAX_SHARES);
  bool fit = query->share_count > 0;
  for (size_t i = 0; i < query->share_count; i++)
    fit = fit && query->shares[i] >= 0 && query->shares[i] <= 1;
  return fit || fail(error, HANSA_USAGE_ERROR, "--quantiles takes up to %d numbers from 0 to 1",
                     MAX_SHARES);
}

static ObservationKind choose_kind(const Analysis *analysis) {
  bool words = option_flag(analysis->options, OPTION_WORDS);
  bool has_bins = analysis->query.is_bounded || option_given(analysis->options, OPTION_BINS);
  if (is(analysis, "count")) return words ? OBSERVE_WORDS : OBSERVE_ROWS;
  if (is(analysis, "distinct") || is(analysis, "heavy-hitters") ||
      (is(analysis, "histogram") && (words || !has_bins)))
    return words ? OBSERVE_WORDS : OBSERVE_KEYS;
  return OBSERVE_NUMBERS;
}

static bool refuse_idle_flags(const Analysis *analysis, Error *error) {
  bool is_private = analysis->query.is_private;
  const struct {
    OptionId id;
    bool applies;
  } flags[] = {{OPTION_TOP, is(analysis, "heavy-hitters")},
               {OPTION_BINS, is(analysis, "histogram")},
               {OPTION_QUANTILES, is(analysis, "quantiles")},
               {OPTION_MAX_PER_KEY, gives_keys(analysis)},
               {OPTION_DELTA, is_private},
               {OPTION_LEDGER, is_private},
               {OPTION_NOISE_SEED, is_private}};
  for (size_t i = 0; i < COUNT_OF(flags); i++)
    if (!flags[i].applies && option_given(analysis->options, flags[i].id))
      return fail(error, HANSA_USAGE_ERROR, "--%s has no effect on this %s%s",
                  option_info(flags[i].id)->name, analysis->name,
                  is_private ? "" : ", which has no --epsilon");
  return options_check_apart(analysis->options, OPTION_NOISE_SEED, OPTION_LEDGER, error);
}

static bool settle(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const Options *options = analysis->options;
  query->is_private = budget_is_asked(options);
  query->by_clients = option_is(options, OPTION_COUNTED, "clients");
  query->most = option_given(options, OPTION_MAX_PER_CLIENT) || !query->is_private
                    ? option_integer(options, OPTION_MAX_PER_CLIENT)
                    : PRIVATE_MOST;
  query->most_per_key = option_given(options, OPTION_MAX_PER_KEY) || !query->is_private
                            ? option_integer(options, OPTION_MAX_PER_KEY)
                            : PRIVATE_MOST_PER_KEY;
  query->bins =
      option_given(options, OPTION_BINS) ? option_integer(options, OPTION_BINS) : DEFAULT_BINS;
  if (!read_public_facts(analysis, error) ||
      !options_check_apart(options, OPTION_EPSILON, OPTION_NOISE_MULTIPLIER, error))
    return false;
  analysis->kind = choose_kind(analysis);
  if (analysis->kind != OBSERVE_ROWS && !option_given(options, OPTION_COLUMN))
    return fail(error, HANSA_USAGE_ERROR, "%s needs --column", analysis->name);
  if (!refuse_idle_flags(analysis, error)) return false;
  if (analysis->kind == OBSERVE_NUMBERS &&
      (query->by_clients || option_flag(options, OPTION_WORDS)))
    return fail(error, HANSA_USAGE_ERROR,
                "--words and --count clients do not go with this %s of numbers", analysis->name);
  if (!query->is_private || analysis->kind != OBSERVE_NUMBERS || query->is_bounded) return true;
  error_set(error, HANSA_USAGE_ERROR, "a private %s needs public bounds on '%s'", analysis->name,
            option_text(options, OPTION_COLUMN));
  return fail_hint(error, "give --range LOW,HIGH, or a --schema that has them");
}

/* ---- Paying ---- */

static bool add_releases(void *state, double multiplier, Charges *charges, Error *error) {
  return charges_add(charges, (Charge){multiplier, 1, false, ((const Analysis *)state)->releases},
                     error);
}

/* Where a threshold withholds keys, it gets half of delta. Discrete noise is known to keep the
 * Gaussian's Renyi divergences, and not its exact curve, so that is the accountant. */
static bool pay(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  const Options *options = analysis->options;
  bool withholds = gives_keys(analysis) || analysis->finds_groups;
  analysis->releases = 1 + analysis->finds_groups;
  query->delta = option_number(options, OPTION_DELTA) / (withholds ? 2 : 1);
  query->multiplier = option_number(options, OPTION_NOISE_MULTIPLIER);
  budget_use_noise(options, &analysis->noise);
  Charges own = {0};
  bool ok = (!option_given(options, OPTION_EPSILON) ||
             accountant_calibrate(ACCOUNTANT_RDP, add_releases, analysis,
                                  option_number(options, OPTION_EPSILON), query->delta,
                                  &query->multiplier, error)) &&
            add_releases(analysis, query->multiplier, &own, error) &&
            accountant_epsilon(ACCOUNTANT_RDP, &own, query->delta, &analysis->epsilon, error) &&
            (!option_given(options, OPTION_LEDGER) ||
             ledger_open(&analysis->ledger, option_text(options, OPTION_LEDGER),
                         "queries that add or remove one client", error)) &&
            ledger_charge(&analysis->ledger, own.items[0], withholds ? query->delta : 0, error);
  memory_free(own.items);
  return ok;
}

/* ---- Finding out what the user has not said ---- */

static bool find_groups(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  KeyCounts counts;
  if (!query_keys(query, false, query->is_private, &counts, error)) return false;
  if (counts.count > MAX_GROUPS)
    return fail(error, HANSA_LIMIT_ERROR, "'%s' has more than the limit of %d groups",
                query->observations.group_by, MAX_GROUPS);
  const char **groups =
      arena_allocate(query->compilation.builder.arena, counts.count, sizeof *groups, error);
  for (size_t i = 0; groups != NULL && i < counts.count; i++) groups[i] = counts.items[i].group;
  query->groups = groups;
  query->group_count = counts.count;
  return groups != NULL;
}

static bool read_data(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  if (!query_read(query, analysis->kind, error)) return false;
  if (query->is_private && analysis->options->values[OPTION_DATA].count == 1 &&
      !option_given(analysis->options, OPTION_CLIENT_COLUMN))
    return fail(error, HANSA_USAGE_ERROR,
                "privacy protects each client, so name them with --client-column");
  int64_t facts[FACT_COUNT] = {0};
  if (is(analysis, "histogram") && analysis->kind == OBSERVE_KEYS && !query->is_private &&
      !query->by_clients && !query_facts(query, facts, error))
    return false;
  if (facts[FACT_HAS_MANY] && !facts[FACT_HAS_WORDS] &&
      !query_read(query, analysis->kind = OBSERVE_NUMBERS, error))
    return false;
  analysis->finds_groups = analysis->finds_groups && !gives_keys(analysis);
  return true;
}

/* ---- Answering ---- */

static bool add_privacy(const Analysis *analysis, json_object *root, Text *text, Error *error) {
  const Query *query = &analysis->query;
  double delta = option_number(analysis->options, OPTION_DELTA), total = 0;
  bool is_private = !analysis->noise.seeded && query->multiplier > 0;
  text_add(text, "\n\n%sEpsilon %.4g at delta %g, for one client, of whom at most %zu %s count.",
           is_private ? "" : "NOT PRIVATE, as the noise is seeded or zero. ", analysis->epsilon,
           delta, query->most, gives_keys(analysis) || is(analysis, "distinct") ? "keys" : "rows");
  text_add(text,
           " The noise is about the most that %.3g clients could add, so an answer needs far more.",
           query->multiplier);
  if (gives_keys(analysis) || analysis->finds_groups) text_add(text, " Rare keys are withheld.");
  if (query->request != NULL) text_add(text, " It trusts the coordinator, which adds the noise.");
  if (analysis->ledger.file != NULL) {
    double total_delta = query->delta + analysis->ledger.delta;
    if (!accountant_epsilon(ACCOUNTANT_RDP, &analysis->ledger.charges, query->delta, &total,
                            error) ||
        !json_attach_number(root, "ledger_epsilon", total, error) ||
        !json_attach_number(root, "ledger_delta", total_delta, error))
      return false;
    text_add(text, " The ledger stands at epsilon %.4g and delta %g.", total, total_delta);
  }
  return json_attach_number(root, "epsilon", analysis->epsilon, error) &&
         json_attach_number(root, "delta", delta, error) &&
         json_attach_number(root, "noise_multiplier", query->multiplier, error) &&
         json_attach_text(root, "unit", "client", error) &&
         json_attach_flag(root, "private", is_private, error);
}

/* Whether a site has kept anything back is an exact fact about it, which no noise would cover. */
static bool list_withheld(Query *query, json_object *answers, Error *error) {
  if (query->min_rows == 0 || query->question.function == NULL) return true;
  if (query->is_private)
    return withheld_add(query, error,
                        "Sites may have left out what rests on fewer than %zu rows. A private "
                        "query does not say which did.",
                        query->min_rows);
  bool is_all = false, ok = withheld_ask(query, &is_all, error);
  /* A sum of no rows would read as 0. */
  if (is_all && query->observations.kind == OBSERVE_NUMBERS && query->observations.group_by == NULL)
    json_object_object_del(answers, "");
  return ok;
}

static bool emit(const Analysis *analysis, json_object *answers, Error *error) {
  const Query *query = &analysis->query;
  bool grouped = query->observations.group_by != NULL;
  Text text = {0};
  text_add(&text, "%s%s", analysis->name, query->observations.column != NULL ? " of " : "");
  if (query->observations.column != NULL)
    unicode_show(&text, query->observations.column, NAME_WIDTH);
  answers_draw(answers, grouped, &text);
  for (size_t i = 0; i < json_count(query->withheld); i++)
    text_add(&text, "%sWithheld: %s", i == 0 ? "\n\n" : "\n",
             json_object_get_string(json_item(query->withheld, i)));
  json_object *root = json_object_new_object(),
              *result = grouped ? answers : json_object_object_get(answers, "");
  bool ok =
      json_attach_text(root, "query", analysis->name, error) &&
      (result != NULL ? json_attach(root, "result", json_object_get(result), error) != NULL
                      : json_attach_number(root, "result", NAN, error)) &&
      (query->is_private ? add_privacy(analysis, root, &text, error)
                         : json_attach(root, "undecoded", json_object_new_int64(query->undecoded),
                                       error) != NULL) &&
      withheld_attach(query->withheld, root, error) && job_result(query->job, &text, root, error);
  if (ok && !query->is_private && query->undecoded != 0)
    job_say(query->job, HANSA_EVENT_WARNING,
            "keys that count %" PRId64
            " in all failed to decode, and are left out; raise --capacity",
            query->undecoded);
  json_object_put(root);
  memory_free(text.items);
  return ok;
}

static bool analyze(Analysis *analysis, Error *error) {
  Query *query = &analysis->query;
  if (!settle(analysis, error) ||
      !execution_connect(query->execution, query->job,
                         !option_given(analysis->options, OPTION_DATA), error))
    return false;
  /* A call that ran again would release again. */
  if (query->is_private) query->execution->context.attempts = 1;
  if (!read_data(analysis, error) || (query->is_private && !pay(analysis, error)) ||
      (analysis->finds_groups && !find_groups(analysis, error)))
    return false;
  if (option_flag(analysis->options, OPTION_SECURE_AGGREGATION) && query->request == NULL)
    job_say(query->job, HANSA_EVENT_NOTE,
            "Keys go through a secure sum, and numbers through a plain one. Only with sites is "
            "there any cryptography.");
  bool needs_bounds =
      analysis->kind == OBSERVE_NUMBERS && (is(analysis, "histogram") || is(analysis, "quantiles"));
  if (needs_bounds && !query->is_bounded && query->group_count > 0 &&
      !bounds_find(query, is(analysis, "histogram"), error))
    return false;

  json_object *answers = json_object_new_object();
  bool ok = (answers != NULL || fail(error, HANSA_NO_MEMORY, "out of memory")) &&
            answers_find(query, analysis->name, gives_keys(analysis), answers, error) &&
            list_withheld(query, answers, error) && emit(analysis, answers, error);
  json_object_put(answers);
  return ok;
}

bool run_analyze(Job *job, Error *error) {
  Analysis analysis = {.options = job->options, .name = option_text(job->options, OPTION_QUERY)};
  Execution execution;
  bool ok = execution_open(&execution, job, error) &&
            query_open(&analysis.query, job, &execution, error) && analyze(&analysis, error);
  ok = execution_close(&execution, ok, error);
  query_close(&analysis.query);
  ledger_close(&analysis.ledger);
  return ok;
}
