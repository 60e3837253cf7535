#include "site/job_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/shared.h"
#include "clients/query_clients.h"
#include "formats/json_value.h"
#include "site/disclosure/noised_query.h"
#include "site/disclosure/training_rows.h"
#include "site/fit.h"
#include "site/memory.h"
#include "site/records/status.h"
#include "site/scoring_job.h"
#include "site/settings.h"
#include "site/stages.h"

void site_job_release(SiteJob *job) {
  if (job == NULL || !shared_release(&job->references)) return;
  observations_clear(&job->observations);
  grouped_frame_destroy(&job->grouped);
  design_rows_destroy(&job->design_rows);
  design_destroy(&job->design);
  frame_destroy(&job->frame);
  dataset_destroy(job->dataset);
  value_release(job->permit);
  json_object_put(job->readings);
  memory_free(job->held_out.tags.items);
  settings_destroy(job);
  memory_free(job);
}

static void forget_resolution(JobCache *cache) {
  value_release(cache->resolution.clients);
  value_release(cache->resolution.permit);
  cache->resolution = (Resolution){0};
}

void job_cache_destroy(JobCache *cache) {
  forget_resolution(cache);
  site_job_release(cache->last);
  offers_destroy(&cache->offers);
}

Use client_request_use(const Wire__ClientRequest *request) {
  if (request->has_design) return USE_FIT;
  if (request->only_scores) return USE_SCORING;
  switch (request->kind) {
  case WIRE__CLIENT_REQUEST__KIND__ROUND:
  case WIRE__CLIENT_REQUEST__KIND__PERSONAL_TEST:
  case WIRE__CLIENT_REQUEST__KIND__TEST: return USE_TRAINING;
  case WIRE__CLIENT_REQUEST__KIND__ROWS:
  case WIRE__CLIENT_REQUEST__KIND__KEYS:
  case WIRE__CLIENT_REQUEST__KIND__KEY_FACTS: return USE_ANALYSIS;
  case WIRE__CLIENT_REQUEST__KIND__WITHHELD:
    return request->description[0] != '\0' ? USE_TRAINING : USE_ANALYSIS;
  default: return USE_STATISTICS;
  }
}

/* ---- Reading ---- */

/* Under noise, no row may change how another is read, or whether the query fails. */
static bool observe(const Policy *policy, DataOptions data, const Wire__ClientRequest *request,
                    SiteJob *job, Error *error) {
  bool is_noised = data.privacy.has_noise = policy_relies_on_noise(policy, job);
  job->observations = (Observations){
      request->observed <= OBSERVE_WORDS ? (ObservationKind)request->observed : OBSERVE_ROWS,
      query_column(&job->merged.query), job->merged.query.group_by,
      .longest = request->longest < LONGEST_KEY ? request->longest : LONGEST_KEY,
      .skips_faults = is_noised};
  if (job->merged.query.name == NULL ||
      (job->observations.kind != OBSERVE_ROWS && job->observations.column == NULL))
    return fail(error, HANSA_USAGE_ERROR, "the job needs a query and its --column");
  return (job->dataset = dataset_observe(&data, &job->observations, error)) != NULL &&
         (policy->min_rows == 0 || is_noised ||
          policy_judge_selection(policy, job, job->rows_by_failures[0], error));
}

static bool tabulate(const Policy *policy, const DataOptions *data, SiteJob *job, Error *error) {
  if (policy_relies_on_noise(policy, job)) return noised_query_refuse_exact(policy, error);
  return grouped_frame_read(&job->grouped, &job->merged.query, data, error) &&
         policy_judge_naming(policy, job, error) &&
         (policy->min_rows == 0 ||
          policy_judge_selection(policy, job, job->rows_by_failures[0], error));
}

/* Two splits that differ by one row would show that row, so where a caller chooses the share of
 * test rows, the site chooses them in secret, and afresh for each share. */
static uint64_t seed_of_split(const Policy *policy, const SiteJob *job) {
  const DataOptions *data = &job->merged.train.data;
  if (policy->min_rows == 0 || policy->own->data.has_test_fraction || !data->has_test_fraction)
    return data->seed;
  Spelling share = number_spell(data->test_fraction);
  RandomKey key =
      random_fold(policy_secret_key(policy, (const char *[]){"split", share.text}, 2), data->seed);
  return random_key_bits(key);
}

static bool load(const Policy *policy, DataOptions data, SiteLimits *site,
                 const Wire__ClientRequest *request, SiteJob *job, Error *error) {
  bool is_described = job->use == USE_TRAINING && data.schema == NULL;
  TrainingReview review = training_review(policy, job, is_described && request->has_schema);
  site->review = &review.review;
  site->takes_any_label = policy->min_rows > 0;
  data.seed = seed_of_split(policy, job);
  if (job->is_recalled) data.trained_rows = &job->held_out, data.warn = NULL;
  data.privacy =
      (DataPrivacy){policy_relies_on_noise(policy, job) && request->protects > 0 ? PROTECTS_EXAMPLES
                                                                                 : PROTECTS_NOTHING,
                    request->has_noise};
  if (job->use == USE_STATISTICS) {
    data.features = (Names){(const char *const *)request->names, request->n_names};
    data.warn = NULL;
  }
  if (is_described &&
      (!json_parse(request->description, strlen(request->description), &site->description, error) ||
       (site->description == NULL &&
        !fail(error, HANSA_USAGE_ERROR, "the request has no description"))))
    return false;
  job->dataset = dataset_load(&data, error);
  json_object_put(site->description);
  site->review = NULL;
  return job->dataset != NULL;
}

static bool read_sent_batch(const Wire__ClientRequest *request, Arena *arena, BatchColumns *batch,
                            Error *error) {
  json_object *json = NULL;
  return request->batch[0] == '\0' ||
         (json_parse(request->batch, strlen(request->batch), &json, error) &&
          arena_adopt(arena, json_release, json, error) &&
          batch_columns_read(json, arena, batch, error));
}

/* The columns are those of a task that is here, or else those that the caller has sent. */
static bool choose_columns(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                           DataOptions *data, Error *error) {
  Task *task = &job->task;
  BatchColumns sent = {0};
  bool has_task = task->batch.count > 0;
  if (!read_sent_batch(request, &task->arena, &sent, error)) return false;
  if (has_task && sent.count > 0 && !batch_columns_equal(&sent, &task->batch)) {
    error_set_code(error, CODE_DENIED, "this site's task, %s, has other columns than the job's",
                   task->name.text);
    return fail_hint(error, "give the coordinator and all the sites the same --task");
  }
  if (!has_task) task->batch = sent, task->name = (Label){OWN_TASK};
  if (policy->name != NULL &&
      !policy_judge_columns(policy, job, request, has_task, &task->batch, error))
    return false;
  task_choose_columns(task, data);
  data->keeps_cells = request->keeps_cells;
  return true;
}

static bool read_at_site(JobCache *cache, const Wire__ClientRequest *request, SiteJob *job,
                         Error *error);

/* The site reads its own record of the training, since a caller's could hold any filter. It gives
 * NULL, and fails only for want of memory, if that no longer leads to the same rows. */
static SiteJob *recall_training(JobCache *cache, const char *run, Error *error) {
  Error cause = {0};
  Wire__ClientRequest *request = site_memory_recall_job(cache->memory_folder, run, &cause);
  SiteJob *job = request != NULL ? memory_allocate(1, sizeof *job, &cause) : NULL;
  if (job != NULL) *job = (SiteJob){1, .use = USE_TRAINING, .is_recalled = true};
  bool ok = job != NULL && settings_merge(cache->policy, request, job, &cause) &&
            read_at_site(cache, request, job, &cause) &&
            site_memory_check_rows(cache->memory_folder, run, &job->rows, false, &cause);
  wire_free(request);
  if (cause.status == HANSA_NO_MEMORY) *error = cause;
  return ok ? job : (site_job_release(job), NULL);
}

static bool read_for_scoring(JobCache *cache, const Wire__ClientRequest *request,
                             const DataOptions *data, SiteLimits *site, SiteJob *job,
                             Error *error) {
  const Policy *policy = cache->policy;
  bool took_part = site_memory_knows(cache->memory_folder, request->scored_run);
  SiteJob *trained = took_part ? recall_training(cache, request->scored_run, error) : NULL;
  bool ok =
      error->status == HANSA_OK &&
      scoring_job_read(policy, request, (History){took_part, trained}, *data, site, job, error);
  site_job_release(trained);
  return ok && (policy->min_rows == 0 ||
                (job->permit = stages_permit_scoring(policy, job, request, error)) != NULL);
}

/* A budget's check of a program needs the classes that the site found when it started. */
static bool check_has_label(const JobCache *cache, const SiteJob *job, Error *error) {
  const DataOptions *data = &job->merged.train.data;
  bool is_told = job->use == USE_SCORING || data->labels.count > 0 || data->task != NULL;
  if (!cache->offers.lacks_label || (is_told && !policy_has_budget(cache->policy))) return true;
  error_set_code(error, CODE_DENIED,
                 "this site has a schema and no label, so it answers only queries");
  return fail_hint(error, "to train, %sstart the site with --label",
                   policy_has_budget(cache->policy) ? "" : "give --label here, or ");
}

static bool update_offers(JobCache *cache, Error *error) {
  Digest before = cache->offers.stamp;
  return offers_update(&cache->offers, cache->policy, error) &&
         (strcmp(before.text, cache->offers.stamp.text) == 0 ||
          site_status_update(cache->policy, &cache->offers, error));
}

static bool read_at_site(JobCache *cache, const Wire__ClientRequest *request, SiteJob *job,
                         Error *error) {
  const Policy *policy = cache->policy;
  const DataOptions *own = &policy->own->data;
  bool guards = policy->min_rows > 0,
       is_noised_query = job->use == USE_ANALYSIS && policy_relies_on_noise(policy, job);
  if (!job->is_recalled &&
      (!update_offers(cache, error) ||
       (guards && !policy_judge_request(policy, job, request, cache->offers.columns, error))))
    return false;
  if ((job->readings = json_object_new_array()) == NULL)
    return fail(error, HANSA_NO_MEMORY, "out of memory");
  SiteLimits site = {policy->name,
                     own->drop,
                     cache->offers.columns,
                     guards || own->features.count > 0,
                     own->labels,
                     job->own_filter_count,
                     job->free_filter_count,
                     .rows_by_failures = guards && !is_noised_query ? job->rows_by_failures : NULL,
                     .readings = job->readings,
                     .min_rows = policy->min_rows};
  DataOptions data = job->merged.train.data;
  data.site = &site;
  if (job->use == USE_FIT) return site_fit_read(policy, &data, request, job, error);
  if (job->use == USE_ANALYSIS && query_is_tabulated(job->merged.query.name))
    return tabulate(policy, &data, job, error);
  if (job->use == USE_ANALYSIS) return observe(policy, data, request, job, error);
  if (!check_has_label(cache, job, error) || !choose_columns(policy, request, job, &data, error))
    return false;
  if (job->use == USE_SCORING) return read_for_scoring(cache, request, &data, &site, job, error);
  if (!load(policy, data, &site, request, job, error)) return false;
  if (job->use != USE_TRAINING) return true;
  job->rows = digest_dataset(job->dataset);
  return !guards || job->is_recalled ||
         (job->permit = stages_permit_training(policy, job, request, error)) != NULL;
}

static bool read_at_rank(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                         Error *error) {
  DataOptions data = job->merged.train.data;
  data.privacy = (DataPrivacy){(Protects)request->protects, request->has_noise};
  data.warn = NULL;
  if ((request->description[0] != '\0' &&
       !(json_parse(request->description, strlen(request->description), &data.description, error) &&
         arena_adopt(&job->task.arena, json_release, data.description, error))) ||
      !choose_columns(policy, request, job, &data, error) ||
      (job->dataset = dataset_load(&data, error)) == NULL)
    return false;
  if (job->dataset->row_count == request->row_count) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has %zu rows here, and %" PRIu64 " at rank 0",
            data.paths.items[0], job->dataset->row_count, request->row_count);
  return fail_hint(error, "every rank needs the same files at the same paths");
}

static bool check_version(const Wire__ClientRequest *request, Error *error) {
  if (request->version == CLIENT_REQUEST_VERSION) return true;
  error_set_code(error, CODE_UNIMPLEMENTED, "a request has version %u, and this Hansa reads %d",
                 request->version, CLIENT_REQUEST_VERSION);
  return fail_hint(error, "use one release of Hansa at the coordinator and at every site");
}

static SiteJob *read_job(JobCache *cache, const Wire__ClientRequest *request, Use use,
                         const Digest *key, Error *error) {
  const Policy *policy = cache->policy;
  SiteJob *job = memory_allocate(1, sizeof *job, error);
  if (job == NULL) return NULL;
  *job = (SiteJob){1, *key, .use = use, .only_scores = request->only_scores};
  if (settings_merge(policy, request, job, error) && check_version(request, error) &&
      (policy->name != NULL ? read_at_site(cache, request, job, error)
                            : read_at_rank(policy, request, job, error)))
    return job;
  site_job_release(job);
  return NULL;
}

static bool digest_request(const Wire__ClientRequest *request, Digest *digest, Error *error) {
  size_t length = 0;
  char *bytes = packer_finish(&(Packer){.error = error}, request, &length);
  if (bytes != NULL) *digest = digest_bytes(bytes, length);
  memory_free(bytes);
  return bytes != NULL;
}

/* Covers all of the request but what changes from call to call. A site's file may be replaced
 * between runs, which is why a run has a name. */
static bool find_key(const Wire__ClientRequest *request, Use use, Digest *key, Error *error) {
  Wire__ClientRequest fixed = *request;
  fixed.kind = (Wire__ClientRequest__Kind)use;
  fixed.round = fixed.nonce = fixed.n_clients = fixed.memory.len = fixed.n_means = fixed.limbs = 0;
  fixed.n_code = 0;
  fixed.with_key = false;
  fixed.question = NULL;
  if (use != USE_STATISTICS) fixed.n_names = 0;
  return digest_request(&fixed, key, error);
}

SiteJob *job_cache_get(JobCache *cache, const Wire__ClientRequest *request, Use use, Error *error) {
  Digest key;
  if (!find_key(request, use, &key, error)) return NULL;
  pthread_mutex_lock(&cache->lock);
  if (cache->last == NULL || use == USE_COLUMN_LIST ||
      strcmp(cache->last->key.text, key.text) != 0) {
    forget_resolution(cache);
    site_job_release(cache->last);
    cache->last = read_job(cache, request, use, &key, error);
  }
  SiteJob *job = cache->last;
  if (job != NULL) shared_retain(&job->references);
  pthread_mutex_unlock(&cache->lock);
  return job;
}

bool job_cache_recall(JobCache *cache, const Wire__ClientRequest *request, Resolution *resolution,
                      Error *error) {
  if (!digest_request(request, &resolution->request, error)) return false;
  pthread_mutex_lock(&cache->lock);
  const Resolution *kept = &cache->resolution;
  if (kept->type == resolution->type && strcmp(kept->request.text, resolution->request.text) == 0) {
    resolution->clients = value_retain(kept->clients);
    resolution->permit = value_retain(kept->permit);
  }
  pthread_mutex_unlock(&cache->lock);
  return true;
}

void job_cache_keep(JobCache *cache, const SiteJob *job, const Resolution *resolution) {
  pthread_mutex_lock(&cache->lock);
  if (cache->last == job) {
    forget_resolution(cache);
    cache->resolution = *resolution;
    value_retain(resolution->clients);
    value_retain(resolution->permit);
  }
  pthread_mutex_unlock(&cache->lock);
}
