/* `hansa analyze` works out a statistic over the clients' rows, with or without privacy. */
#include <inttypes.h>
#include <math.h>

#include "analysis/query_noise.h"
#include "commands/command.h"
#include "commands/study_query.h"
#include "coordinator/withheld.h"
#include "data/cells/unicode.h"
#include "jobs/data_options.h"
#include "render/answer_text.h"
#include "render/terminal.h"

static const Option ledger_options_list[] = {
    {TEXT("ledger", "FILE", NULL), FIELD(AnalysisRequest, ledger), WRITES(A_FILE),
     HELP("Privacy", "charge the query to this file first, and report the total")},
};
static const OptionGroup ledger_options = {ledger_options_list, COUNT_OF(ledger_options_list)};

static const Option study_options_list[] = {
    {TEXTS("categorical", "COLUMNS"), FIELD(AnalysisRequest, data.categorical), .reach = REACH_ROWS,
     HELP("Study", "count these columns' values, even if they are numbers")},
    {TEXTS("numeric", "COLUMNS"), FIELD(AnalysisRequest, data.numeric), .reach = REACH_ROWS,
     HELP("Study",
          "take these columns as numbers, even if they have few values or look like codes")},
    {TEXTS("drop", "COLUMNS"), FIELD(AnalysisRequest, data.drop), .reach = REACH_ROWS,
     HELP("Study", "with no --column, leave these columns out")},
    {KIND(NUMBER, "level", "X", "0.95"), .least = 0.5, .most = 0.999999,
     FIELD(AnalysisRequest, level), HELP("Study", "the confidence of intervals")},
    {TEXT("out", "DIR", NULL), FIELD(AnalysisRequest, out), WRITES(A_RUN),
     HELP("Study", "keep a report, the table as CSV and a paragraph of method in this folder")},
};
static const OptionGroup study_options = {study_options_list, COUNT_OF(study_options_list)};

static const StudyQuery *const study_queries[] = {&describe_query, &crosstab_query,
                                                  &correlation_query, &survival_query, NULL};

static const RequestPart request_parts[] = {
    {&query_name_options, offsetof(AnalysisRequest, query)},
    {&path_options, offsetof(AnalysisRequest, data)},
    {&query_options, offsetof(AnalysisRequest, query)},
    {&study_options, 0},
    {&reading_options, offsetof(AnalysisRequest, data)},
    {&budget_options, offsetof(AnalysisRequest, privacy)},
    {&delta_options, offsetof(AnalysisRequest, privacy)},
    {&unit_options, offsetof(AnalysisRequest, privacy)},
    {&ledger_options, 0},
    {&schema_options, offsetof(AnalysisRequest, data)},
    {&noise_options, offsetof(AnalysisRequest, privacy)},
    {&sharing_options, offsetof(AnalysisRequest, privacy)},
    {&process_options, offsetof(AnalysisRequest, execution)},
    {&coordinator_options, offsetof(AnalysisRequest, execution)},
    {0}};

static bool emit(const Analysis *analysis, Error *error) {
  json_object *answers = analysis->answers;
  const Query *query = &analysis->query;
  bool grouped = query->observations.group_by.count > 0;
  Text text = {0};
  text_add(&text, "%s%s", analysis->request->query.name,
           query->observations.column != NULL ? " of " : "");
  if (query->observations.column != NULL)
    unicode_show(&text, query->observations.column, NAME_WIDTH);
  answers_draw(answers, grouped, &text);
  draw_sentences(&text, "Withheld", query->withheld);
  json_object *root = json_object_new_object(),
              *result = grouped ? answers : json_object_object_get(answers, "");
  bool ok =
      json_attach_text(root, "query", analysis->request->query.name, error) &&
      (result != NULL ? json_attach(root, "result", json_object_get(result), error) != NULL
                      : json_attach_number(root, "result", NAN, error)) &&
      (query->is_private ? query_noise_state(analysis, root, &text, error)
                         : json_attach(root, "undecoded", json_object_new_int64(query->undecoded),
                                       error) != NULL) &&
      withheld_attach(query->withheld, root, error) && job_result(query->job, &text, root, error);
  if (ok && query->undecoded != 0)
    job_say(query->job, HANSA_EVENT_WARNING,
            "keys that count %" PRId64
            " in all failed to decode, and are left out; raise --capacity",
            query->undecoded);
  json_object_put(root);
  memory_free(text.items);
  return ok;
}

static bool is_in_section(const HansaOption *option, const char *section) {
  return strcmp(option->section, section) == 0;
}

static bool takes(const StudyQuery *study, const HansaOption *option) {
  if (study == NULL) return !is_in_section(option, "Study");
  for (size_t i = 0; i < COUNT_OF(study->flags) && study->flags[i] != NULL; i++)
    if (strcmp(study->flags[i], option->name) == 0) return true;
  return strcmp(option->name, "secure-aggregation") == 0 ||
         !(is_in_section(option, "Query") || is_in_section(option, "Study") ||
           is_in_section(option, "Privacy"));
}

/* `study` is NULL for any other query. */
static bool check_flags(const StudyQuery *study, const Flags *flags, const AnalysisRequest *request,
                        Error *error) {
  if (study != NULL && privacy_is_asked(&request->privacy)) {
    error_set(error, HANSA_USAGE_ERROR, "%s has no differentially private form", study->name);
    return fail_hint(error,
                     "leave out --%s, or ask for each count, mean or histogram by itself with it",
                     request->privacy.has_epsilon ? "epsilon" : "noise-multiplier");
  }
  if (study != NULL && flags_use(flags, "min-sites")) {
    error_set(error, HANSA_USAGE_ERROR, "%s needs the same sites in each of its steps",
              study->name);
    return fail_hint(
        error,
        "leave out --min-sites, and name only the sites that are up, in --sites or --workers");
  }
  for (size_t i = 0; i < flags->given.count; i++) {
    const HansaOption *option = &flags->given.items[i].option->info;
    if (takes(study, option) || !flags_use(flags, option->name)) continue;
    error_set(error, HANSA_USAGE_ERROR, "--%s has no effect on `analyze %s`", option->name,
              request->query.name);
    return fail_hint(error, "leave it out");
  }
  return true;
}

static bool run_study(const StudyQuery *study, Job *job, Execution *execution, const Flags *flags,
                      const AnalysisRequest *request, Error *error) {
  ClientSource source = client_source(&request->data, request->privacy.secure_aggregation);
  return execution_check_flags(flags, request->data.paths.count == 0, error) &&
         execution_connect(execution, job, source, error) &&
         study->run(job, execution, flags, request, error);
}

static bool run_analyze(Job *job, const Flags *flags, Error *error) {
  AnalysisRequest request = {0};
  flags_parse(flags, &request);
  job_equip_data(job, &request.data);
  const StudyQuery *const *study = study_queries;
  while (*study != NULL && strcmp((*study)->name, request.query.name) != 0) study++;
  if (!check_flags(*study, flags, &request, error)) return false;
  Analysis analysis = {.request = &request};
  Execution execution;
  bool ok = execution_open(&execution, job, &request.execution, error) &&
            (*study != NULL ? run_study(*study, job, &execution, flags, &request, error)
                            : query_open(&analysis.query, job, &execution, flags, error) &&
                                  analysis_run(&analysis, error) && emit(&analysis, error));
  ok = execution_close(&execution, ok, error);
  analysis_destroy(&analysis);
  return ok;
}

const Command analyze_command = {
    {"analyze", "Work out a statistic over the clients' rows, with or without privacy",
     "hansa analyze mean patients.csv --client-column hospital --column age --group-by sex",
     COMMON("client-column", "column", "group-by", "time", "event", "where", "epsilon", "hub",
            "out")},
    request_parts,
    run_analyze};
