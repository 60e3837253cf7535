#include "site/fit.h"

#include <string.h>

#include "clients/fit_program.h"
#include "formats/json_value.h"
#include "site/budget.h"
#include "site/disclosure/fit_rows.h"
#include "site/disclosure/follow_up.h"
#include "site/fit_policy.h"
#include "site/job_cache.h"
#include "site/stages.h"

static bool texts_are_equal(const char *first, const char *second) {
  return first == NULL || second == NULL ? first == second : strcmp(first, second) == 0;
}

/* A caller's design may add only other sites' levels to what the job says. */
static bool take_agreed(const Design *own, const char *description, Design *agreed, Error *error) {
  json_object *json = NULL;
  bool ok = json_parse(description, strlen(description), &json, error) &&
            design_read(agreed, json, true, error);
  json_object_put(json);
  if (!ok ||
      (texts_are_equal(design_formula(own), design_formula(agreed)) &&
       texts_are_equal(own->weights != NULL ? own->weights->name : NULL,
                       agreed->weights != NULL ? agreed->weights->name : NULL) &&
       own->outcome_kind == agreed->outcome_kind && own->column_count == agreed->column_count))
    return ok;
  error_set_code(error, CODE_DENIED, "the design is not the one that the job describes");
  return fail_hint(error, "use the release of Hansa that the site has");
}

/* The rows are always read as the site's own cells suggest. */
static bool read_frame(const DataOptions *data, const char *description, SiteJob *job,
                       Error *error) {
  Design own = {0}, *reading = *description != '\0' ? &own : &job->design;
  bool ok = fit_start_design(&job->merged.fit, reading, error) &&
            (job->dataset = design_read_frame(reading, data, &job->frame, error)) != NULL &&
            (reading != &own || take_agreed(&own, description, &job->design, error));
  design_destroy(&own);
  return ok;
}

static bool makes_curves(const SiteJob *job) {
  return job->merged.fit.regression == REGRESSION_KAPLAN_MEIER;
}

static size_t count_withheld(const SiteJob *job) {
  return WITHHELD_FIRST_COVARIATE + job->design.covariates.count;
}

/* Where a fit is only scored, a site with too few rows gives nothing, and the others' scores stand.
 */
static bool excuse(SiteJob *job, Remark why, Error *error) {
  DesignRows *rows = &job->design_rows;
  if (!job->only_scores || error_code(error) != CODE_DENIED) return false;
  *error = (Error){0};
  job->remarks[why] = 1;
  rows->used_count = rows->ranges[0].count = rows->left_out[0] = 0;
  memset(job->withheld, 0, count_withheld(job) * sizeof *job->withheld);
  return true;
}

static bool protect(const Policy *policy, SiteJob *job, Error *error) {
  if (!policy_judge_selection(policy, job, job->rows_by_failures[0], error))
    return excuse(job, REMARK_FEW_ROWS, error);
  if (makes_curves(job)) return follow_up_choose_rows(policy, job, error);
  return fit_rows_protect(policy, job, error) ||
         excuse(job,
                job->design_rows.used_count < policy->min_rows ? REMARK_FEW_ROWS
                                                               : REMARK_FEW_EVENTS,
                error);
}

static bool read_rows(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                      Error *error) {
  DesignRows *rows = &job->design_rows;
  bool guards = policy->min_rows > 0, is_agreed = request->description[0] != '\0';
  if ((guards && !((job->only_scores ||
                    policy_judge_selection(policy, job, job->rows_by_failures[0], error)) &&
                   fit_policy_judge_formula(policy, job, error))) ||
      !design_rows_select(rows, &job->design, &job->frame, job->dataset, error) ||
      (job->withheld = arena_allocate(&rows->arena, count_withheld(job), sizeof(int64_t), error)) ==
          NULL ||
      (guards && !protect(policy, job, error)))
    return false;
  job->remarks[REMARK_FEW_ROWS] = rows->used_count == 0 && !job->remarks[REMARK_FEW_EVENTS];
  rows->has_own_strata = job->only_scores;
  job->withheld[LEFT_OUT_ROWS] = rows->left_out[0];
  if (!is_agreed) return design_rows_describe(rows, &job->design, error);
  return design_rows_encode(rows, error) &&
         (!guards ||
          (fit_policy_judge_model(policy, job, error) &&
           (!makes_curves(job) || follow_up_band_times(policy, job, error)) &&
           (job->permit = stages_permit_fit(policy, job, request->capacity, error)) != NULL));
}

bool site_fit_read(const Policy *policy, const DataOptions *data,
                   const Wire__ClientRequest *request, SiteJob *job, Error *error) {
  if (policy_has_budget(policy)) return site_budget_refuse(error), false;
  const QueryOptions *query = &job->merged.query;
  /* The level of the intervals is no part of any stage. */
  if (query->name != NULL && strcmp(query->name, "survival") == 0 &&
      !fit_options_for_curves(query, &job->design_rows.arena, 0.95, &job->merged.fit, error))
    return false;
  bool ok =
      read_frame(data, request->description, job, error) && read_rows(policy, request, job, error);
  /* An error that points into the formula quotes no cell. */
  if (!ok && error->position[0] != '\0') error->name = COLUMN_ERROR;
  return ok;
}

static Value *load(void *job, size_t index, Error *error) {
  return design_batches(&((SiteJob *)job)->design_rows, index, error);
}

static void destroy(void *job) { site_job_release(job); }

Value *site_fit_clients(const Policy *policy, SiteJob *job, const Type *type, Error *error) {
  static const Backing backing = {.load = load, .destroy = destroy};
  /* Nothing can check a lazy value, so its type must be the very one that this design has. */
  const Type *own = design_clients_type(policy->serve->types, &job->design, error);
  if (own == type && job->design.stratum_count > 0)
    return value_backed(VALUE_FEDERATED, 1, &backing, job, error);
  if (own != NULL)
    error_set(error, HANSA_USAGE_ERROR, "the program does not take the design's rows");
  site_job_release(job);
  return NULL;
}
