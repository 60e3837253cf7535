#include "coordinator/agreement.h"

#include <stdlib.h>

#include "clients/client_request.h"
#include "clients/query.h"
#include "coordinator/agreement_columns.h"
#include "coordinator/agreement_levels.h"
#include "data/description.h"
#include "data/labels.h"
#include "data/public_schema.h"
#include "formats/json_value.h"
#include "learning/protection.h"

typedef struct {
  Query query;
  const Options *options;
  DataPrivacy privacy;
  const Sites *sites;
  json_object **column_lists;
  Dataset *draft; /* its arena owns the column lists */
  bool is_public;
} Agreement;

static Wire__ClientRequest *start_request(Agreement *agreement) {
  Query *query = &agreement->query;
  Wire__ClientRequest *request = query->request =
      client_request_create(&query->packer, agreement->options, true);
  if (request == NULL) return NULL;
  request->protects = agreement->privacy.unit;
  request->has_noise = agreement->privacy.has_noise;
  request->regresses = agreement->draft->task == TASK_REGRESSION;
  return request;
}

static bool take_column_list(Agreement *agreement, size_t site, const Inquiry *inquiry,
                             Error *error) {
  const Wire__ColumnList *response = inquiry->response;
  if (response == NULL) return *error = inquiry->error, false;
  json_object **column_list = &agreement->column_lists[site];
  return (json_parse(response->json, strlen(response->json), column_list, error) &&
          arena_adopt(&agreement->draft->arena, json_release, *column_list, error)) ||
         fail_note(error, "from %s", inquiry->link->label);
}

static bool ask_for_column_lists(Agreement *agreement, Error *error) {
  Query *query = &agreement->query;
  size_t count = agreement->sites->count;
  start_request(agreement);
  Inquiry *inquiries = packer_allocate(&query->packer, count, sizeof *inquiries);
  agreement->column_lists = packer_allocate(&query->packer, count, sizeof(json_object *));
  if (agreement->column_lists == NULL) return false;
  for (size_t i = 0; i < count; i++) inquiries[i].request = query->request;
  sites_ask(agreement->sites, METHOD_LIST_COLUMNS, inquiries);
  bool ok = true;
  for (size_t i = 0; i < count; i++) {
    ok = ok && take_column_list(agreement, i, &inquiries[i], error);
    wire_free(inquiries[i].response);
  }
  return ok;
}

/* ---- By computing ---- */

static bool name_columns(Agreement *agreement) {
  const Dataset *draft = agreement->draft;
  Query *query = &agreement->query;
  Wire__ClientRequest *request = start_request(agreement);
  char **names = packer_allocate(&query->packer, draft->column_count, sizeof *names);
  if (names == NULL) return false;
  for (size_t i = 0; i < draft->column_count; i++) names[i] = (char *)draft->columns[i].name;
  request->names = names;
  request->n_names = draft->column_count;
  request->kind = WIRE__CLIENT_REQUEST__KIND__LEVELS;
  return true;
}

static bool all_say_the_same(const Agreement *agreement, const char *key) {
  for (size_t i = 1; i < agreement->sites->count; i++)
    if (strcmp(json_member_text(agreement->column_lists[i], key),
               json_member_text(agreement->column_lists[0], key)) != 0)
      return false;
  return true;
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
  Wire__ClientRequest *request = query->request;
  request->kind = WIRE__CLIENT_REQUEST__KIND__TALLIES;
  size_t width = tallies_count(draft->column_count);
  const Value *sums = query_sites(query, request, DTYPE_FLOAT64, width, error);
  if (sums == NULL ||
      (request->means = packer_allocate(&query->packer, width / 2, sizeof(double))) == NULL)
    return false;
  for (const double *pair = sums->data; request->n_means < width / 2; pair += 2)
    request->means[request->n_means++] = pair[1] / fmax(pair[0], 1);
  if ((sums = query_sites(query, request, DTYPE_FLOAT64, width, error)) == NULL) return false;
  for (size_t i = 0; i < width / 2; i++) {
    const double *pair = (const double *)sums->data + 2 * i;
    Column *column = i > 0 ? (Column *)&draft->columns[i - 1] : NULL;
    *(i > 0 ? &column->mean : &draft->label_mean) = request->means[i];
    *(i > 0 ? &column->scale : &draft->label_scale) = scale_of(pair[0], request->means[i], pair[1]);
  }
  return true;
}

static bool any_says(const Agreement *agreement, const char *key, const char *value) {
  for (size_t i = 0; i < agreement->sites->count; i++)
    if (strcmp(json_member_text(agreement->column_lists[i], key), value) == 0) return true;
  return false;
}

/* Each site may have few values of a number that has many in all. */
static bool is_quantity(const Agreement *agreement) {
  const Dataset *draft = agreement->draft;
  return texts_are_numbers(draft->class_names, draft->class_count) &&
         draft->class_count > FEW_CLASSES && draft->column_count > 0 &&
         !any_says(agreement, "asks_for_classes", "yes");
}

static bool check_classes(const Sites *sites, Dataset *draft, Error *error) {
  if (draft->class_count >= 2)
    return draft->positive == NULL || labels_name_positives(draft->positive, draft, error);
  size_t min_rows = sites_min_rows(sites);
  if (min_rows == 0)
    return fail(error, HANSA_DATA_ERROR, "the label '%s' is '%s' at every site", draft->label_name,
                draft->class_count > 0 ? draft->class_names[0] : "");
  error_set(error, HANSA_DATA_ERROR,
            "the label '%s' does not have two classes of at least %zu training rows at some site",
            draft->label_name, min_rows);
  return fail_hint(error, "rarer classes need --privacy-unit example, with --epsilon and --schema");
}

static bool agree_by_computing(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  if (any_says(agreement, "task", task_name(TASK_REGRESSION))) draft->task = TASK_REGRESSION;
  if (protection_needs_public_data(agreement->options, agreement->privacy))
    return protection_ask_for_schema(agreement->options, draft, error);
  if (!name_columns(agreement) ||
      !levels_agree(&agreement->query, draft, all_say_the_same(agreement, "positive"), error))
    return false;
  if (is_quantity(agreement)) draft->task = TASK_REGRESSION;
  if (draft->task == TASK_REGRESSION) return agree_on_scaling(agreement, error);
  return check_classes(agreement->sites, draft, error) &&
         (draft->column_count == 0 || agree_on_scaling(agreement, error));
}

/* ---- By a schema ---- */

static bool apply_schema(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  DataOptions data = job_data_options(agreement->query.job, agreement->options);
  data.label = draft->label_name;
  data.positive = draft->positive;
  if (!public_schema_apply(&data, draft, error)) return false;
  if (draft->example.rank > 0) draft->column_count = 0;
  return agreement->is_public = true;
}

/* That of the sites that have one, or NULL. */
static bool find_sites_schema(Agreement *agreement, json_object **description, Error *error) {
  for (size_t i = 0, first = 0; i < agreement->sites->count; i++) {
    json_object *own = json_object_object_get(agreement->column_lists[i], "description");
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
  if (!ask_for_column_lists(agreement, error) ||
      !find_sites_schema(agreement, &description, error) || description != NULL)
    return error->status == HANSA_OK ? description : NULL;
  ColumnLists column_lists = {agreement->sites->all, agreement->column_lists,
                              agreement->sites->count};
  if (!column_lists_combine(&column_lists, agreement->query.job, draft, error) ||
      !(option_given(agreement->options, OPTION_SCHEMA) ? apply_schema
                                                        : agree_by_computing)(agreement, error))
    return NULL;
  if (draft->example.rank == 0) {
    draft->example = (Shape){DTYPE_FLOAT32, 1, {0}};
    for (size_t i = 0; i < draft->column_count; i++)
      draft->example.dims[0] += (int64_t)column_feature_count(&draft->columns[i]);
  }
  if (shape_elements(&draft->example) > 0)
    return description_write(draft, error) ? draft->description : NULL;
  error_set(error, HANSA_DATA_ERROR, "no column has a number or a common level to learn from");
  error_set_hint(error, "choose others with --features");
  return NULL;
}

static bool make_clients(const Agreement *agreement, Dataset *dataset, Error *error) {
  const Sites *sites = agreement->sites;
  const char **ids = arena_allocate(&dataset->arena, sites->count, sizeof *ids, error);
  dataset->train.ranges = arena_allocate(&dataset->arena, sites->count, sizeof(RowRange), error);
  for (size_t i = 0; ids != NULL && i < sites->count; i++) {
    ids[i] = sites->all[i]->name;
    if (json_object_get_boolean(json_object_object_get(agreement->column_lists[i], "has_test")))
      dataset->test.ranges = dataset->train.ranges;
  }
  for (size_t i = 0; i < sites->count; i++)
    if (sites->all[i]->has_budget) dataset->test.ranges = NULL;
  dataset->client_ids = ids;
  dataset->client_count = sites->count;
  dataset->is_remote = true;
  dataset->is_public = agreement->is_public;
  return ids != NULL && dataset->train.ranges != NULL;
}

Dataset *agreement_reach(Job *job, DataPrivacy privacy, Execution *execution, Error *error) {
  Agreement agreement = {.options = job->options,
                         .privacy = privacy,
                         .sites = &execution->sites,
                         .draft = dataset_create(error)};
  Dataset *dataset = dataset_create(error);
  bool is_open = query_open(&agreement.query, job, execution, error);
  agreement.query.min_rows = sites_min_rows(&execution->sites);
  json_object *description = is_open ? settle(&agreement, error) : NULL;
  if (description == NULL || !description_read(description, dataset, error) ||
      !make_clients(&agreement, dataset, error)) {
    dataset_destroy(dataset);
    dataset = NULL;
  }
  query_close(&agreement.query);
  dataset_destroy(agreement.draft);
  return dataset;
}
