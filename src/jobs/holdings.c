#include "jobs/holdings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/shared.h"
#include "formats/json_value.h"
#include "jobs/query_clients.h"
#include "jobs/recipes.h"
#include "service/methods.h"

typedef enum { USE_OUTLINE, USE_STATISTICS, USE_TRAINING, USE_ANALYSIS } Use;

void holding_release(Holding *holding) {
  if (holding == NULL || !shared_release(&holding->references)) return;
  observations_destroy(&holding->observations);
  dataset_destroy(holding->dataset);
  options_destroy(&holding->options);
  memory_free(holding);
}

void holdings_destroy(Holdings *holdings) { holding_release(holdings->last); }

/* ---- Whose flags count ---- */

/* A path is never compared, or a caller could guess at it. */
static bool is_already_so(const Options *options, OptionId id, const char *value) {
  if (option_reach(id) == REACH_NONE) return false;
  if (id == OPTION_TEST_FRACTION && option_given(options, OPTION_MAX_EPSILON))
    return strtod(value, NULL) == 0;
  Names values = option_list(options, id);
  for (size_t i = 0; i < values.count; i++)
    if (option_info(id)->kind == HANSA_OPTION_NUMBER
            ? strtod(values.items[i], NULL) == strtod(value, NULL)
            : strcmp(values.items[i], value) == 0)
      return true;
  return false;
}

/* A coordinator's filters and drops narrow the site's own. Otherwise the site's word stands. */
static bool check_setting(const Holdings *holdings, OptionId id, Error *error) {
  const Options *own = holdings->job->options;
  Reach reach = option_reach(id);
  const char *name = option_info(id)->name;
  if (reach == REACH_NONE)
    return fail_code(error, CODE_DENIED, "a site takes no --%s from its coordinator", name);
  bool is_settled = option_given(own, id) && id != OPTION_WHERE && id != OPTION_DROP;
  if (!is_settled && (reach == REACH_FREE || (reach == REACH_ROWS && !holdings->is_strict)))
    return true;
  error_set_code(error, CODE_DENIED,
                 is_settled ? "this site has a --%s of its own, which differs"
                            : "only this site may give itself --%s",
                 name);
  return fail_hint(error, "leave it out here, or start the site with the same");
}

static bool take_setting(const Holdings *holdings, const Wire__Setting *setting, Options *options,
                         Error *error) {
  OptionId id = 0;
  while (id < OPTION_COUNT &&
         !(option_in(id, options->groups) && strcmp(option_info(id)->name, setting->name) == 0))
    id++;
  if (id == OPTION_COUNT)
    return fail_code(error, CODE_UNIMPLEMENTED, "this Hansa has no option '%.100s'", setting->name);
  String given = bytes_of(setting->value);
  char *value = memory_copy_text(given.bytes, given.length, error);
  bool is_site = holdings->site_name != NULL;
  bool ok = value != NULL && ((is_site && is_already_so(holdings->job->options, id, value)) ||
                              ((!is_site || check_setting(holdings, id, error)) &&
                               options_set(options, setting->name, value, error)));
  memory_free(value);
  return ok;
}

static bool merge_options(const Holdings *holdings, const Wire__Recipe *recipe, Options *options,
                          Error *error) {
  const Options *own = holdings->job->options;
  options->groups = TRAIN_GROUPS | GROUP_ANALYZE;
  options->attachments = own->attachments;
  for (OptionId id = 0; holdings->site_name != NULL && id < OPTION_COUNT; id++)
    for (size_t i = 0; (id == OPTION_SITE_DATA || id == OPTION_SCHEMA ||
                        option_in(id, GROUP_DATA | GROUP_EXAMPLES)) &&
                       i < own->values[id].count;
         i++)
      if (!options_set(options, option_info(id)->name, own->values[id].items[i], error))
        return false;
  for (size_t i = 0; i < recipe->n_options; i++)
    if (!take_setting(holdings, recipe->options[i], options, error)) return false;
  /* Each row then comes once and moves no other, as the accounting assumes. */
  return !option_given(own, OPTION_MAX_EPSILON) ||
         (options_set(options, "privacy-unit", "example", error) &&
          options_set(options, "test-fraction", "0", error));
}

/* ---- Reading ---- */

static Dataset *observe(const DataOptions *request, const Wire__Recipe *recipe, Holding *holding,
                        Error *error) {
  holding->observations = (Observations){
      recipe->observed <= OBSERVE_WORDS ? (ObservationKind)recipe->observed : OBSERVE_ROWS,
      option_text(&holding->options, OPTION_COLUMN),
      option_text(&holding->options, OPTION_GROUP_BY),
      .longest = recipe->longest < LONGEST_KEY ? recipe->longest : LONGEST_KEY};
  if (holding->observations.kind != OBSERVE_ROWS && holding->observations.column == NULL)
    return error_set(error, HANSA_USAGE_ERROR, "the query needs --column"), NULL;
  return dataset_observe(request, &holding->observations, error);
}

static Dataset *read_at_site(const Holdings *holdings, const Wire__Recipe *recipe, Use use,
                             Holding *holding, Error *error) {
  const Options *own = holdings->job->options;
  DataOptions request = job_data_options(holdings->job, &holding->options);
  SiteOptions site = {holdings->site_name, option_list(own, OPTION_DROP),
                      option_list(own, OPTION_FEATURES), option_text(own, OPTION_LABEL),
                      .filter_count = own->values[OPTION_WHERE].count};
  request.site = &site;
  if (use == USE_ANALYSIS) return observe(&request, recipe, holding, error);
  if (use == USE_STATISTICS) {
    request.features = (Names){(const char *const *)recipe->names, recipe->n_names};
    request.warn = NULL;
  }
  if (use == USE_TRAINING && request.schema == NULL &&
      (!json_parse(recipe->description, strlen(recipe->description), &site.description, error) ||
       (site.description == NULL &&
        !fail(error, HANSA_USAGE_ERROR, "the recipe has no description"))))
    return NULL;
  Dataset *dataset = dataset_load(&request, error);
  json_object_put(site.description);
  return dataset;
}

static Dataset *read_at_rank(const Holdings *holdings, const Wire__Recipe *recipe, Holding *holding,
                             Error *error) {
  DataOptions request = job_data_options(holdings->job, &holding->options);
  request.clusters = recipe->clusters;
  request.privacy = (DataPrivacy){(Protects)recipe->protects, recipe->has_noise};
  request.warn = NULL;
  Dataset *dataset = dataset_load(&request, error);
  if (dataset == NULL || dataset->row_count == recipe->row_count) return dataset;
  error_set(error, HANSA_DATA_ERROR, "'%s' has %zu rows here, and %" PRIu64 " at rank 0",
            request.paths.items[0], dataset->row_count, recipe->row_count);
  error_set_hint(error, "every rank needs the same files at the same paths");
  dataset_destroy(dataset);
  return NULL;
}

/* A site's file may be replaced between runs, so a run's name is part of the key. */
static Digest key_of(const Wire__Recipe *recipe, Use use) {
  Hash hash;
  hash_begin(&hash);
  hash_add_count(&hash, use);
  hash_add_text(&hash, recipe->run);
  hash_add_text(&hash, recipe->description);
  for (size_t i = 0; i < recipe->n_options; i++) {
    hash_add_text(&hash, recipe->options[i]->name);
    hash_add_count(&hash, recipe->options[i]->value.len);
    hash_add(&hash, recipe->options[i]->value.data, recipe->options[i]->value.len);
  }
  for (size_t i = 0; use == USE_STATISTICS && i < recipe->n_names; i++)
    hash_add_text(&hash, recipe->names[i]);
  hash_add_count(&hash, recipe->observed);
  hash_add_count(&hash, recipe->longest);
  return hash_finish(&hash);
}

static Holding *read_holding(const Holdings *holdings, const Wire__Recipe *recipe, Use use,
                             Error *error) {
  Holding *holding = memory_allocate(1, sizeof *holding, error);
  if (holding == NULL) return NULL;
  *holding = (Holding){1, .key = key_of(recipe, use)};
  if (merge_options(holdings, recipe, &holding->options, error) &&
      (holding->dataset = holdings->site_name != NULL
                              ? read_at_site(holdings, recipe, use, holding, error)
                              : read_at_rank(holdings, recipe, holding, error)) != NULL)
    return holding;
  holding_release(holding);
  return NULL;
}

Holding *holdings_get(Holdings *holdings, const Wire__Recipe *recipe, bool outlines, Error *error) {
  if (recipe->version != RECIPE_VERSION)
    return error_set_code(error, CODE_UNIMPLEMENTED,
                          "a recipe has version %u, and this Hansa reads %d", recipe->version,
                          RECIPE_VERSION),
           NULL;
  Use use = outlines                  ? USE_OUTLINE
            : recipe_trains(recipe)   ? USE_TRAINING
            : recipe_observes(recipe) ? USE_ANALYSIS
                                      : USE_STATISTICS;
  pthread_mutex_lock(&holdings->lock);
  if (holdings->last == NULL || outlines ||
      strcmp(holdings->last->key.text, key_of(recipe, use).text) != 0) {
    holding_release(holdings->last);
    holdings->last = read_holding(holdings, recipe, use, error);
  }
  Holding *holding = holdings->last;
  if (holding != NULL) shared_retain(&holding->references);
  pthread_mutex_unlock(&holdings->lock);
  return holding;
}
