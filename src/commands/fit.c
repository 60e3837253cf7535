/* `hansa fit` fits a regression to the clients' rows, and gives its estimates with intervals. */
#include "analysis/fit_by_site.h"
#include "analysis/fit_result.h"
#include "commands/command.h"
#include "jobs/data_options.h"
#include "runs/saved_fit.h"

static const Option masking_options_list[] = {
    {FLAG("secure-aggregation"), FIELD(PrivacyOptions, secure_aggregation), .reach = REACH_FREE,
     HELP("Execution", "mask each site's sums, so that only their total is seen")},
};
static const OptionGroup fit_masking_options = {masking_options_list,
                                                COUNT_OF(masking_options_list)};

static const RequestPart request_parts[] = {{&regression_options, offsetof(FitRequest, fit)},
                                            {&path_options, offsetof(FitRequest, data)},
                                            {&fit_options, offsetof(FitRequest, fit)},
                                            {&findings_options, offsetof(FitRequest, out)},
                                            {&reading_options, offsetof(FitRequest, data)},
                                            {&fit_masking_options, offsetof(FitRequest, privacy)},
                                            {&process_options, offsetof(FitRequest, execution)},
                                            {&coordinator_options, offsetof(FitRequest, execution)},
                                            {0}};

static bool check_flags(const Flags *flags, const FitRequest *request, Error *error) {
  static const char *const of_glm[] = {"family", "link"};
  for (size_t i = 0; request->fit.regression == REGRESSION_COX && i < COUNT_OF(of_glm); i++)
    if (flags_use(flags, of_glm[i]))
      return fail(error, HANSA_USAGE_ERROR, "--%s is for `fit glm`, and a Cox model has none",
                  of_glm[i]);
  if (request->fit.leaves_one_out && request->privacy.secure_aggregation) {
    error_set(error, HANSA_USAGE_ERROR,
              "--leave-one-out shows each site's own sums, which --secure-aggregation hides");
    return fail_hint(error, "leave out one of the two");
  }
  if (flags_use(flags, "min-sites")) {
    error_set(error, HANSA_USAGE_ERROR,
              "a fit needs the same rows in each of its steps, so it cannot go on without a site");
    return fail_hint(
        error,
        "leave out --min-sites, and name only the sites that are up, in --sites or --workers");
  }
  return fit_by_site_check(request, error) &&
         execution_check_flags(flags, request->data.paths.count == 0, error);
}

static bool emit(Fit *fit, const Flags *flags, RunFolder *folder, Error *error) {
  Job *job = fit->query.job;
  json_object *result = json_object_new_object(), *model = json_object_new_object();
  bool ok = fit_gather(fit, result, model, error) &&
            (folder == NULL || saved_fit_write(result, model, flags, folder, job, error)) &&
            fit_emit(result, job, error);
  json_object_put(result);
  json_object_put(model);
  return ok;
}

static bool run_fit(Job *job, const Flags *flags, Error *error) {
  FitRequest request = {0};
  flags_parse(flags, &request);
  job_equip_data(job, &request.data);
  RunFolder *folder = NULL;
  if (!check_flags(flags, &request, error) || !findings_open_folder(request.out, &folder, error))
    return false;
  Fit fit = {.request = &request};
  Execution execution;
  bool ok = execution_open(&execution, job, &request.execution, error) &&
            query_open(&fit.query, job, &execution, flags, error) && fit_prepare(&fit, error) &&
            emit(&fit, flags, folder, error);
  ok = execution_close(&execution, ok, error);
  fit_destroy(&fit);
  run_folder_close(folder);
  return ok;
}

const Command fit_command = {
    {"fit", "Fit a regression, with intervals, to the clients' rows",
     "hansa fit glm patients.csv --client-column hospital --formula "
     "'outcome ~ age + sex' --family binomial",
     COMMON("formula", "family", "client-column", "by-site", "hub", "secure-aggregation", "out")},
    request_parts,
    run_fit};
