#include "coordinator/agreement.h"

#include <stdlib.h>

#include "clients/client_request.h"
#include "clients/query.h"
#include "coordinator/agreement_columns.h"
#include "coordinator/agreement_levels.h"
#include "coordinator/agreement_scaling.h"
#include "data/description.h"
#include "data/inheritance.h"
#include "data/labels.h"
#include "data/public_schema.h"
#include "data/schema_draft.h"
#include "formats/json_value.h"
#include "programs/task.h"

typedef struct {
  Query query;
  const TrainRequest *request;
  const DataOptions *data;
  const Sites *sites;
  json_object **column_lists;
  Dataset *draft; /* its arena owns the column lists */
  bool is_public;
} Agreement;

static Wire__ClientRequest *start_request(Agreement *agreement) {
  Query *query = &agreement->query;
  Wire__ClientRequest *request = query->request =
      client_request_create(&query->packer, query->job, query->flags, true);
  if (request == NULL) return NULL;
  request->protects = agreement->data->privacy.unit;
  request->has_noise = agreement->data->privacy.has_noise;
  request->keeps_cells = agreement->data->keeps_cells;
  return client_request_set_batch(&query->packer, request, &agreement->draft->batch) ? request
                                                                                     : NULL;
}

static bool ask_for_column_lists(Agreement *agreement, Error *error) {
  start_request(agreement);
  agreement->column_lists = column_lists_ask(&agreement->query, &agreement->draft->arena, error);
  return agreement->column_lists != NULL;
}

/* ---- By computing ---- */

static bool name_columns(Agreement *agreement) {
  Wire__ClientRequest *request = start_request(agreement);
  if (request == NULL) return false;
  request->kind = WIRE__CLIENT_REQUEST__KIND__LEVELS;
  return client_request_name_columns(&agreement->query.packer, request, agreement->draft);
}

static bool all_say_the_same(const Agreement *agreement, const char *key) {
  for (size_t i = 1; i < agreement->sites->count; i++)
    if (strcmp(json_member_text(agreement->column_lists[i], key),
               json_member_text(agreement->column_lists[0], key)) != 0)
      return false;
  return true;
}

static bool agree_on_scaling(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  if (!name_columns(agreement) || !scaling_agree(&agreement->query, draft, error)) return false;
  for (size_t i = 0; i < tallied_label_count(draft); i++) {
    const Column *column = &draft->label_columns[i];
    if (column->moments.squares > 0) continue;
    error_set(error, HANSA_DATA_ERROR,
              "the label '%.200s' is %g in every row that the sites train on", column->name,
              column->mean);
    return fail_hint(
        error,
        "a site hides any other values if few rows have them; choose another label, or add sites");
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
         !any_says(agreement, "task", usual_task(ENCODING_CLASS));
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

static bool make_quantity(Dataset *draft, Error *error) {
  draft->batch = batch_columns_usual(ENCODING_STANDARDISED);
  draft->task = usual_task(ENCODING_STANDARDISED);
  draft->class_count = 0;
  return dataset_set_label_columns(draft, (Names){&draft->label_name, 1}, error);
}

static bool agree_by_computing(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  if (draft->batch.count == 0 && any_says(agreement, "is_quantity", "true") &&
      !make_quantity(draft, error))
    return false;
  /* Arrays that are read as they are take nothing from the rows, so they need no schema. */
  agreement->is_public = strcmp(draft->format, "table") != 0 && draft->batch.count > 0 &&
                         batch_columns_label_encoding(&draft->batch) == ENCODING_NONE;
  if (agreement->is_public) return true;
  if (privacy_needs_public_data(&agreement->request->privacy, agreement->data->privacy))
    return schema_draft_ask(agreement->request->saving.folder, draft, error);
  if (!name_columns(agreement) ||
      !levels_agree(&agreement->query, draft, all_say_the_same(agreement, "positive"), error) ||
      (draft->batch.count == 0 && is_quantity(agreement) && !make_quantity(draft, error)))
    return false;
  return (draft->label_encoding != ENCODING_CLASS ||
          check_classes(agreement->sites, draft, error)) &&
         agree_on_scaling(agreement, error);
}

/* ---- By a schema ---- */

/* As --label would name them, though the sites may have named them themselves. */
static bool list_labels(Dataset *draft, Names *labels, Error *error) {
  LIST(const char *) names = {0};
  BatchColumns batch = draft->batch.count > 0 ? draft->batch : batch_columns_usual(ENCODING_CLASS);
  bool ok = true;
  for (const BatchColumn *column = batch.items + batch_columns_input_count(&batch);
       column < batch.items + batch.count; column++) {
    bool is_plain = column->encoding == ENCODING_PLAIN;
    for (size_t i = 0; ok && i < (is_plain ? column->sources.count : draft->labels_per_row); i++)
      ok = list_push(&names, is_plain ? column->sources.items[i] : dataset_label_name(draft, i),
                     error);
  }
  *labels = (Names){names.items, names.count};
  return arena_adopt(&draft->arena, memory_free, (void *)names.items, error) && ok;
}

static bool apply_schema(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  DataOptions data = *agreement->data;
  Names labels;
  bool is_table = strcmp(draft->format, "table") == 0;
  size_t width = draft->labels_per_row;
  if (!list_labels(draft, &labels, error)) return false;
  if (is_table) data.labels = labels;
  data.positive = draft->positive;
  if (!public_schema_apply(&data, draft, error)) return false;
  if (!is_table) draft->column_count = 0;
  agreement->is_public = true;
  if (draft->labels_per_row == width) return true;
  const char **numbers = spell_numbers(width, &draft->arena, error);
  return numbers != NULL && dataset_share_label_scaling(draft, (Names){numbers, width}, error);
}

/* That of the sites that have one, or NULL. */
static bool find_sites_schema(Agreement *agreement, json_object **description, Error *error) {
  for (size_t i = 0, first = 0; i < agreement->sites->count; i++) {
    json_object *own = json_object_object_get(agreement->column_lists[i], "description");
    if (own != NULL && *description == NULL) *description = own, first = i;
    /* A site knows no name for a task that only the coordinator has. */
    if (own != NULL && !json_attach_text(own, "task", OWN_TASK, error)) return false;
    if (own == NULL || json_object_equal(own, *description)) continue;
    error_set(error, HANSA_DATA_ERROR, "%s has other columns, bounds or labels than %s",
              agreement->sites->all[i]->link.label, agreement->sites->all[first]->link.label);
    return fail_hint(error, "start them with the same --schema and data flags");
  }
  if (*description != NULL && agreement->data->schema != NULL)
    job_say(agreement->query.job, HANSA_EVENT_NOTE,
            "A site has a --schema of its own, which is the one that counts.");
  agreement->is_public = *description != NULL;
  return true;
}

/* A site's own --task always applies, so the job must be for the same. */
static bool check_tasks(const Agreement *agreement, Error *error) {
  for (size_t i = 0; agreement->data->batch == NULL && i < agreement->sites->count; i++) {
    const char *task = json_member_text(agreement->column_lists[i], "task");
    if (task[0] == '\0' || strcmp(task, usual_task(ENCODING_CLASS)) == 0 ||
        strcmp(task, usual_task(ENCODING_STANDARDISED)) == 0)
      continue;
    const char *site = agreement->sites->all[i]->link.label;
    if (strcmp(task, OWN_TASK) == 0) {
      error_set(error, HANSA_USAGE_ERROR, "%s was started with a task file", site);
      return fail_hint(error, "give --task a copy of that file");
    }
    error_set(error, HANSA_USAGE_ERROR, "%s was started for the task '%.100s'", site, task);
    return fail_hint(error, "add --task %.100s", task);
  }
  return true;
}

static bool take_sites_schema(Agreement *agreement, json_object *description, Error *error) {
  Dataset *draft = agreement->draft;
  if (!description_read(description, draft, error)) return false;
  BatchColumns found = draft->batch;
  draft->batch = agreement->data->batch != NULL ? *agreement->data->batch : (BatchColumns){0};
  draft->task = agreement->data->task;
  return column_lists_take_sources(&found, &draft->batch, error);
}

static bool combine_and_agree(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  bool has_schema = agreement->data->schema != NULL;
  ColumnLists lists = {agreement->sites->all, agreement->column_lists, agreement->sites->count,
                       false};
  if (!column_lists_combine(&lists, agreement->query.job, has_schema, draft, error) ||
      !(has_schema ? apply_schema : agree_by_computing)(agreement, error))
    return false;
  if (!dataset_has_features(draft)) return true;
  if (draft->example.rank == 0) {
    draft->example = (Shape){DTYPE_FLOAT32, 1, {0}};
    for (size_t i = 0; i < draft->column_count; i++)
      draft->example.dims[0] += (int64_t)dataset_column_width(draft, &draft->columns[i]);
  }
  if (shape_elements(&draft->example) > 0) return true;
  error_set(error, HANSA_DATA_ERROR, "no column has a number or a common level to learn from");
  return fail_hint(error, "choose others with --features");
}

/* A site with a schema reads its rows by that, whatever it is sent. */
static bool check_inherited(Agreement *agreement, json_object *sites_own, Error *error) {
  static const char *const members[] = {"columns", "label", "labels"};
  const DataOptions *data = agreement->data;
  Dataset earlier = {0};
  bool ok = description_read(data->description, &earlier, error),
       is_same = ok && inheritance_has_labels(&earlier, data);
  arena_destroy(&earlier.arena);
  for (size_t i = 0; sites_own != NULL && !description_has_earlier_rules(data->description) &&
                     i < COUNT_OF(members);
       i++)
    is_same &= json_object_equal(json_object_object_get(sites_own, members[i]),
                                 json_object_object_get(data->description, members[i])) != 0;
  agreement->is_public |= data->schema != NULL || !description_has_earlier_rules(data->description);
  if (!ok || is_same) return ok;
  error_set(error, HANSA_DATA_ERROR, "the run that --init names has another %s",
            sites_own != NULL ? "scaling, or other levels or labels, than the sites' schema"
                              : "label or task");
  return fail_hint(error, "to take only its weights, give --init a copy of its model.safetensors");
}

static json_object *settle(Agreement *agreement, Error *error) {
  Dataset *draft = agreement->draft;
  json_object *description = NULL;
  if (!ask_for_column_lists(agreement, error) || !check_tasks(agreement, error) ||
      !find_sites_schema(agreement, &description, error))
    return NULL;
  if (agreement->data->description != NULL)
    return check_inherited(agreement, description, error) ? agreement->data->description : NULL;
  return (description != NULL ? take_sites_schema(agreement, description, error)
                              : combine_and_agree(agreement, error)) &&
                 dataset_lay_out(draft, error) && description_write(draft, error)
             ? draft->description
             : NULL;
}

static bool make_clients(const Agreement *agreement, Dataset *dataset, Error *error) {
  const Sites *sites = agreement->sites;
  const char **ids = arena_allocate(&dataset->arena, sites->count, sizeof *ids, error);
  dataset->train.ranges = arena_allocate(&dataset->arena, sites->count, sizeof(RowRange), error);
  for (size_t i = 0; ids != NULL && i < sites->count; i++) {
    ids[i] = sites->all[i]->name;
    if (json_member_flag(agreement->column_lists[i], "has_test"))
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

Dataset *agreement_reach(Job *job, Execution *execution, const Flags *flags,
                         const TrainRequest *request, Error *error) {
  const DataOptions *data = &request->data;
  Agreement agreement = {.request = request,
                         .data = data,
                         .sites = &execution->sites,
                         .draft = dataset_create(data, error)};
  Dataset *dataset = dataset_create(NULL, error);
  bool is_open = query_open(&agreement.query, job, execution, flags, error);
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
