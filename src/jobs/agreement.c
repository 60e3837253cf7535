#include "jobs/agreement.h"

#include <stdlib.h>

#include "data/labels.h"
#include "data/public_schema.h"
#include "data/schema.h"
#include "formats/json_value.h"
#include "jobs/agreement_columns.h"
#include "jobs/outline.h"
#include "jobs/query.h"
#include "jobs/recipes.h"

typedef struct {
  Query query;
  Options *options;
  const Sites *sites;
  json_object **outlines;
  Dataset *draft; /* its arena owns the outlines */
  bool is_public;
} Agreement;

static bool take_outline(Agreement *agreement, size_t site, const Inquiry *inquiry, Error *error) {
  const Wire__Outline *response = inquiry->response;
  if (response == NULL) return *error = inquiry->error, false;
  json_object **outline = &agreement->outlines[site];
  return (json_parse(response->json, strlen(response->json), outline, error) &&
          arena_adopt(&agreement->draft->arena, json_release, *outline, error)) ||
         fail_note(error, "from %s", inquiry->link->label);
}

static bool ask_for_outlines(Agreement *agreement, Error *error) {
  Query *query = &agreement->query;
  size_t count = agreement->sites->count;
  query->recipe = recipe_create(&query->recipes, agreement->options, true);
  Inquiry *inquiries = packer_allocate(&query->recipes, count, sizeof *inquiries);
  agreement->outlines = packer_allocate(&query->recipes, count, sizeof(json_object *));
  if (agreement->outlines == NULL) return false;
  for (size_t i = 0; i < count; i++) inquiries[i].request = query->recipe;
  sites_ask(agreement->sites, METHOD_OUTLINE, inquiries);
  bool ok = true;
  for (size_t i = 0; i < count; i++) {
    ok = ok && take_outline(agreement, i, &inquiries[i], error);
    wire_free(inquiries[i].response);
  }
  return ok;
}

/* ---- By computing ---- */

static bool name_columns(Agreement *agreement) {
  const Dataset *draft = agreement->draft;
  Query *query = &agreement->query;
  Wire__Recipe *recipe = query->recipe = recipe_create(&query->recipes, agreement->options, true);
  char **names = packer_allocate(&query->recipes, draft->column_count, sizeof *names);
  if (names == NULL) return false;
  for (size_t i = 0; i < draft->column_count; i++) names[i] = (char *)draft->columns[i].name;
  recipe->names = names;
  recipe->n_names = draft->column_count;
  recipe->kind = WIRE__RECIPE__KIND__LEVELS;
  return true;
}

static int in_order(const void *first, const void *second) {
  return compare_ids(*(const char *const *)first, *(const char *const *)second);
}

static bool take_levels(Dataset *draft, const KeyCount *keys, size_t count, Error *error) {
  const char **texts = arena_allocate(&draft->arena, count, sizeof *texts, error);
  if (texts == NULL) return false;
  for (size_t i = 0; i < count; i++) texts[i] = keys[i].key;
  qsort((void *)texts, count, sizeof *texts, in_order);
  size_t group = strtoul(keys->group, NULL, 10);
  if (group == 0) draft->class_names = texts, draft->class_count = count;
  if (group > 0 && group <= draft->column_count) {
    Column *column = (Column *)&draft->columns[group - 1];
    column->levels = texts;
    column->level_count = count;
  }
  return count <= MAX_LEVELS ||
         fail(error, HANSA_LIMIT_ERROR,
              "the sites have more than the limit of %d categories in one column", MAX_LEVELS);
}

static bool agree_on_levels(Agreement *agreement, Error *error) {
  Query *query = &agreement->query;
  KeyCounts found;
  query->observations.group_by = "the column";
  if (!name_columns(agreement) || !query_keys(query, true, false, &found, error)) return false;
  for (size_t first = 0, end = 0; first < found.count; first = end) {
    while (end < found.count && strcmp(found.items[end].group, found.items[first].group) == 0)
      end++;
    if (!take_levels(agreement->draft, found.items + first, end - first, error)) return false;
  }
  return query->undecoded == 0 ||
         fail(error, HANSA_LIMIT_ERROR, "the sites have too many categories");
}

/* A column that is the same everywhere may still be a rounding away from its mean. */
static double scale_of(double count, double mean, double squares) {
  return moments_scale(
      (Moments){count, mean, squares > count * pow(1e-13 * mean, 2) ? squares : 0});
}

/* The squares take a second trip, which keeps their accuracy. */
static bool agree_on_scaling(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  Query *query = &agreement->query;
  if (!name_columns(agreement)) return false;
  Wire__Recipe *recipe = query->recipe;
  recipe->kind = WIRE__RECIPE__KIND__TALLIES;
  size_t width = tallies_count(draft->column_count);
  const Value *sums = query_sites(query, recipe, DTYPE_FLOAT64, width, error);
  if (sums == NULL ||
      (recipe->means = packer_allocate(&query->recipes, width / 2, sizeof(double))) == NULL)
    return false;
  for (const double *pair = sums->data; recipe->n_means < width / 2; pair += 2)
    recipe->means[recipe->n_means++] = pair[1] / fmax(pair[0], 1);
  if ((sums = query_sites(query, recipe, DTYPE_FLOAT64, width, error)) == NULL) return false;
  for (size_t i = 0; i < width / 2; i++) {
    const double *pair = (const double *)sums->data + 2 * i;
    Column *column = i > 0 ? (Column *)&draft->columns[i - 1] : NULL;
    *(i > 0 ? &column->mean : &draft->label_mean) = recipe->means[i];
    *(i > 0 ? &column->scale : &draft->label_scale) = scale_of(pair[0], recipe->means[i], pair[1]);
  }
  return true;
}

static bool any_says(const Agreement *agreement, const char *key, const char *value) {
  for (size_t i = 0; i < agreement->sites->count; i++)
    if (strcmp(json_member_text(agreement->outlines[i], key), value) == 0) return true;
  return false;
}

static bool choose_task(Agreement *agreement, Task task, Error *error) {
  agreement->draft->task = task;
  return task != TASK_REGRESSION || options_set(agreement->options, "task", task_name(task), error);
}

/* Each site may have few values of a number that has many in all. */
static bool is_quantity(const Agreement *agreement) {
  const Dataset *draft = agreement->draft;
  return texts_are_numbers(draft->class_names, draft->class_count) &&
         draft->class_count > FEW_CLASSES && draft->column_count > 0 &&
         !any_says(agreement, "asks_for_classes", "yes");
}

static bool check_classes(Dataset *draft, Error *error) {
  if (draft->class_count >= 2)
    return draft->positive == NULL || labels_name_positives(draft->positive, draft, error);
  return fail(error, HANSA_DATA_ERROR, "the label '%s' is '%s' at every site", draft->label_name,
              draft->class_count > 0 ? draft->class_names[0] : "");
}

static bool agree_by_computing(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  bool regresses = any_says(agreement, "task", task_name(TASK_REGRESSION));
  if (!choose_task(agreement, regresses ? TASK_REGRESSION : TASK_CLASSIFICATION, error) ||
      !agree_on_levels(agreement, error) ||
      (is_quantity(agreement) && !choose_task(agreement, TASK_REGRESSION, error)))
    return false;
  if (draft->task == TASK_REGRESSION) return agree_on_scaling(agreement, error);
  return check_classes(draft, error) &&
         (draft->column_count == 0 || agree_on_scaling(agreement, error));
}

/* ---- By a schema ---- */

static bool apply_schema(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  DataOptions request = job_data_options(agreement->query.job, agreement->options);
  request.label = draft->label_name;
  request.positive = draft->positive;
  if (!public_schema_apply(&request, draft, error)) return false;
  if (draft->example.rank > 0) draft->column_count = 0;
  return agreement->is_public = true;
}

/* That of the sites that have one, or NULL. */
static bool find_sites_schema(Agreement *agreement, json_object **description, Error *error) {
  for (size_t i = 0, first = 0; i < agreement->sites->count; i++) {
    json_object *own = json_object_object_get(agreement->outlines[i], "description");
    if (own != NULL && *description == NULL) *description = own, first = i;
    if (own == NULL || json_object_equal(own, *description)) continue;
    error_set(error, HANSA_DATA_ERROR, "%s has other columns, bounds or labels than %s",
              agreement->sites->all[i]->link.label, agreement->sites->all[first]->link.label);
    return fail_hint(error, "start them with the same --schema and data flags");
  }
  if (*description != NULL && option_given(agreement->options, OPTION_SCHEMA))
    job_say(agreement->query.job, HANSA_EVENT_NOTE,
            "A site has a --schema of its own, which is the one that counts.");
  agreement->is_public = *description != NULL;
  return true;
}

static json_object *settle(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  json_object *description = NULL;
  /* A split by position would let one row move others, so a site with a budget makes none. */
  for (size_t i = 0; i < agreement->sites->count; i++)
    if (agreement->sites->all[i]->has_budget &&
        !option_given(agreement->options, OPTION_TEST_FRACTION) &&
        !option_given(agreement->options, OPTION_TEST_EVERY) &&
        !options_set(agreement->options, "test-fraction", "0", error))
      return NULL;
  if (!ask_for_outlines(agreement, error) || !find_sites_schema(agreement, &description, error) ||
      description != NULL)
    return error->status == HANSA_OK ? description : NULL;
  Outlines outlines = {agreement->sites->all, agreement->outlines, agreement->sites->count};
  if (!outlines_combine(&outlines, agreement->query.job, draft, error) ||
      !(option_given(agreement->options, OPTION_SCHEMA) ? apply_schema
                                                        : agree_by_computing)(agreement, error))
    return NULL;
  if (draft->example.rank == 0) {
    draft->example = (Shape){DTYPE_FLOAT32, 1, {0}};
    for (size_t i = 0; i < draft->column_count; i++)
      draft->example.dims[0] += (int64_t)column_feature_count(&draft->columns[i]);
  }
  return schema_describe(draft, error) ? draft->description : NULL;
}

static bool make_clients(const Agreement *agreement, Dataset *dataset, Error *error) {
  const Sites *sites = agreement->sites;
  const char **ids = arena_allocate(&dataset->arena, sites->count, sizeof *ids, error);
  dataset->train.runs = arena_allocate(&dataset->arena, sites->count, sizeof(Run), error);
  for (size_t i = 0; ids != NULL && i < sites->count; i++) {
    ids[i] = sites->all[i]->name;
    if (json_object_get_boolean(json_object_object_get(agreement->outlines[i], "has_test")))
      dataset->test.runs = dataset->train.runs;
  }
  for (size_t i = 0; i < sites->count; i++)
    if (sites->all[i]->has_budget) dataset->test.runs = NULL;
  dataset->client_ids = ids;
  dataset->client_count = sites->count;
  dataset->is_remote = true;
  dataset->is_public = agreement->is_public;
  return ids != NULL && dataset->train.runs != NULL;
}

Dataset *agreement_reach(Job *job, Options *options, Execution *execution, Error *error) {
  Agreement agreement = {
      .options = options, .sites = &execution->sites, .draft = dataset_create(error)};
  Dataset *dataset = dataset_create(error);
  json_object *description =
      query_open(&agreement.query, job, execution, error) ? settle(&agreement, error) : NULL;
  if (description == NULL || !schema_read(description, dataset, error) ||
      !make_clients(&agreement, dataset, error)) {
    dataset_destroy(dataset);
    dataset = NULL;
  }
  query_close(&agreement.query);
  dataset_destroy(agreement.draft);
  return dataset;
}
