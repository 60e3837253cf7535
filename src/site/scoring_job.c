#include "site/scoring_job.h"

#include "clients/fit_program.h"
#include "data/description.h"
#include "formats/json_value.h"
#include "programs/client_type.h"
#include "site/disclosure/training_rows.h"
#include "site/job_cache.h"
#include "types/notation.h"

enum { BATCH_ROWS = 256 };

/* A value that the description's columns cannot hold would fail the reading, so the caller must not
 * choose those apart from the job. */
static bool check_description(const Wire__ClientRequest *request, const Dataset *described,
                              const DataOptions *data, Error *error) {
  return ((data->batch != NULL && batch_columns_equal(data->batch, &described->batch) &&
           (request->has_own_code || strcmp(data->task, described->task) == 0)) ||
          fail(error, HANSA_USAGE_ERROR, "the description is not one of the job's task")) &&
         (data->positive == NULL || described->positive != NULL ||
          fail(error, HANSA_USAGE_ERROR, "this site has a --positive, and the model has none"));
}

/* Gives the places of the only rows to score, or NULL for all that `data` then names. */
static const RowSet *choose_rows(History history, DataOptions *data, SiteJob *job) {

  if (!history.took_part) return NULL;
  const Dataset *trained = history.trained != NULL ? history.trained->dataset : NULL;
  if (trained == NULL || trained->test.count == 0) {
    job->remarks[REMARK_TRAINED_ROWS] = 1;
    return NULL;
  }
  job->remarks[REMARK_HELD_OUT] = 1;
  if (!trained->has_separate_test) return &history.trained->held_out;
  if (data->test_paths.count > 0) data->paths = data->test_paths;
  return NULL;
}

bool scoring_job_read(const Policy *policy, const Wire__ClientRequest *request, History history,
                      DataOptions data, SiteLimits *site, SiteJob *job, Error *error) {
  json_object *description = NULL;
  if (!json_parse(request->description, strlen(request->description), &description, error))
    return false;
  /* Sites that trained together have agreed on their spellings. */
  TrainingReview review = scoring_review(policy, job, !history.took_part);
  if ((review.only = choose_rows(history, &data, job)) != NULL) data.trained_rows = &job->held_out;
  site->review = &review.review;
  site->description = description;
  site->takes_any_label = policy->min_rows > 0;
  data.warn = NULL;
  Dataset *described = dataset_create(NULL, error);
  if (described != NULL && description_read(description, described, error) &&
      check_description(request, described, &data, error))
    job->dataset = dataset_apply(description, &data, true, error);
  if (error_is_named(error, NO_ROWS_ERROR)) {
    *error = (Error){0};
    job->remarks[REMARK_FEW_ROWS] = 1;
    job->dataset = described;
  } else {
    dataset_destroy(described);
  }
  site->review = NULL;
  json_object_put(description);
  return job->dataset != NULL;
}

typedef struct {
  SiteJob *job;
  double least;
  Batching batching; /* unless the job has a design */
} Scored;

static Value *load(void *state, size_t index, Error *error) {
  const Scored *scored = state;
  const SiteJob *job = scored->job;
  return value_tuple(
      error, value_scalar(DTYPE_FLOAT64, &scored->least, error),
      value_tensor_copy(&(Shape){DTYPE_INT64, 1, {REMARK_COUNT}}, job->remarks, error),
      job->use == USE_FIT ? design_batches(&job->design_rows, index, error)
                          : batches_create(&scored->batching, range_of_all(scored->batching.rows),
                                           random_key(0), error));
}

static void destroy(void *state) {
  site_job_release(((Scored *)state)->job);
  memory_free(state);
}

/* Nothing can check a lazy value, so its type must be the very one that this data has. */
static bool check_type(Types *types, const SiteJob *job, const Type *type, Error *error) {
  if (job->use == USE_FIT && job->design.coefficients.count == 0)
    return fail(error, HANSA_USAGE_ERROR, "the request has no design");
  const Type *own = job->use == USE_FIT
                        ? fit_scored_site_type(types, &job->design, error)
                        : scored_site_type(types, batches_type(types, job->dataset, error), error);
  return own != NULL && (own == type || fail(error, HANSA_USAGE_ERROR,
                                             "the program takes %s, but a site here is %s",
                                             type_label(type).text, type_label(own).text));
}

Value *scoring_job_resolve(const Policy *policy, SiteJob *job, const Type *type, Error *error) {
  static const Backing backing = {.load = load, .destroy = destroy};
  const Dataset *dataset = job->dataset;
  Scored *scored = check_type(policy->serve->types, job, type, error)
                       ? memory_allocate(1, sizeof *scored, error)
                       : NULL;
  if (scored == NULL) return site_job_release(job), NULL;
  size_t batch_size = batch_columns_batch_size(
      &dataset->batch, batch_columns_test_rows(&dataset->batch, BATCH_ROWS));
  *scored = (Scored){job, (double)policy->min_rows,
                     .batching = {&dataset->layout, &dataset->test, batch_size, .epochs = 1}};
  return value_backed(VALUE_FEDERATED, 1, &backing, scored, error);
}
