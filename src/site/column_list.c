#include "site/column_list.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "clients/client_request.h"
#include "clients/query_clients.h"
#include "formats/json.h"

static const char *kind_of(const Column *column, size_t row_count) {
  if (column->use == COLUMN_CATEGORY) return KIND_CATEGORY;
  if (column->use == COLUMN_NUMBER)
    return column->missing_count >= row_count && column->moments.count == 0 ? KIND_EMPTY
           : column->is_date                                                ? KIND_DATE
                                                                            : KIND_NUMBER;
  return column->use == COLUMN_LEFT_OUT && column->is_candidate ? column->reason : NULL;
}

static bool add_columns(const Column *columns, size_t count, size_t row_count, json_object *root,
                        Error *error) {
  json_object *entries = json_attach(root, "columns", json_object_new_array(), error);
  for (const Column *column = columns; count-- > 0; column++) {
    const char *kind = kind_of(column, row_count);
    json_object *entry =
        kind != NULL ? json_attach(entries, NULL, json_object_new_object(), error) : NULL;
    if (kind != NULL && !(json_attach_text(entry, "name", column->name, error) &&
                          json_attach_text(entry, "kind", kind, error) &&
                          (column->use != COLUMN_NUMBER || column->unit == NULL ||
                           json_attach_text(entry, "unit", column->unit, error))))
      return false;
  }
  return entries != NULL;
}

/* One name as text, and several as a list. */
static bool add_label(const Dataset *dataset, json_object *root, Error *error) {
  if (dataset->label_encoding == ENCODING_NONE) return true;
  if (tallied_label_count(dataset) < 2)
    return json_attach_text(root, "label", dataset->label_name, error);
  json_object *names = json_attach(root, "label", json_object_new_array(), error);
  for (size_t i = 0; i < dataset->labels_per_row; i++)
    if (!json_attach_text(names, NULL, dataset->label_columns[i].name, error)) return false;
  return true;
}

static bool describe(const SiteJob *job, json_object *root, Error *error) {
  const Dataset *dataset = job->dataset;
  if (json_attach(root, "readings", json_object_get(job->readings), error) == NULL) return false;
  if (job->use == USE_ANALYSIS) return true;
  if (job->use == USE_FIT)
    return json_attach(root, "outcome_values", json_object_new_int64(job->design.outcome_values),
                       error) != NULL &&
           add_columns(job->frame.columns, job->frame.column_count, job->frame.row_count, root,
                       error);
  if (!json_attach_flag(root, "has_test", dataset->test.count > 0, error) ||
      (job->merged.train.data.task != NULL &&
       !json_attach_text(root, "task", job->task.name.text, error)))
    return false;
  if (dataset->is_public)
    return json_attach(root, "description", json_object_get(dataset->description), error) != NULL;
  /* Some sites may have read it so, and all must say the same. */
  BatchColumns batch = dataset->batch;
  batch_columns_widen(&batch);
  bool has_array = dataset->column_count == 0 && dataset_has_features(dataset);
  return json_attach_text(root, "format", dataset->format, error) &&
         json_attach_flag(root, "is_quantity", dataset->label_encoding == ENCODING_STANDARDISED,
                          error) &&
         batch_columns_attach(root, "batch", &batch, error) &&
         json_attach_integers(root, "example", dataset->example.dims,
                              has_array ? (size_t)dataset->example.rank : 0, error) &&
         add_label(dataset, root, error) &&
         (dataset->positive == NULL ||
          json_attach_text(root, "positive", dataset->positive, error)) &&
         add_columns(dataset->columns, dataset->column_count, dataset->row_count, root, error);
}

char *column_list_write(const SiteJob *job, Error *error) {
  json_object *root = json_object_new_object();
  const char *text = describe(job, root, error) ? json_text(root, false, error) : NULL;
  char *copy = text != NULL ? memory_copy_text(text, strlen(text), error) : NULL;
  json_object_put(root);
  return copy;
}

static const Column *find_column(const Dataset *dataset, const char *name) {
  static const Column none;
  const Column *found = &none;
  for (const Column *column = dataset->columns;
       column != NULL && column < dataset->columns + dataset->column_count; column++) {
    if (strcmp(column->name, name) == 0) return column;
    if (strcasecmp(column->name, name) == 0) found = column;
  }
  return found;
}

Value *column_list_tallies(const Dataset *dataset, const Wire__ClientRequest *request,
                           Error *error) {
  size_t labels = tallied_label_count(dataset), count = labels + request->n_names;
  Value *tallies = value_tensor(&(Shape){DTYPE_FLOAT64, 1, {2 * (int64_t)count}}, error);
  for (size_t i = 0; tallies != NULL && i < count; i++) {
    Moments own =
        (i < labels ? &dataset->label_columns[i] : find_column(dataset, request->names[i - labels]))
            ->moments;
    double *pair = (double *)tallies->data + 2 * i,
           gap = i < request->n_means ? own.mean - request->means[i] : 0;
    pair[0] = own.count;
    pair[1] = request->n_means > 0 ? own.squares + own.count * gap * gap : own.count * own.mean;
  }
  return tallies;
}

typedef struct {
  Arena arena;
  LIST(KeyCount) keys;
} LevelKeys;

static int in_order(const void *first, const void *second) {
  return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static bool add_levels(LevelKeys *found, size_t place, Names levels, Error *error) {
  enum { GROUP_BYTES = 32 };
  if (levels.count == 0) return true;
  const char **sorted =
      arena_copy(&found->arena, (const void *)levels.items, levels.count, sizeof *sorted, error);
  char *group = arena_allocate(&found->arena, GROUP_BYTES, 1, error);
  if (sorted == NULL || group == NULL) return false;
  qsort((void *)sorted, levels.count, sizeof *sorted, in_order);
  Hash hash;
  hash_begin(&hash);
  for (size_t i = 0; i < levels.count; i++) hash_add_text(&hash, sorted[i]);
  snprintf(group, GROUP_BYTES, "%zu:%.8s", place, hash_finish(&hash).text);
  for (size_t i = 0; i < levels.count; i++)
    if (!list_push(&found->keys, ((KeyCount){group, sorted[i], 1}), error)) return false;
  return true;
}

/* Only those that some row still has. */
static bool add_classes(LevelKeys *found, const Dataset *dataset, Error *error) {
  const char **names = arena_allocate(&found->arena, dataset->class_count, sizeof *names, error);
  if (names == NULL) return false;
  for (int part = 0; dataset->class_count > 0 && part < 2; part++) {
    const Rows *rows = part == 0 ? &dataset->train : &dataset->test;
    for (size_t i = 0; i < rows->count; i++) {
      int32_t label = ((const int32_t *)rows->columns[STORED_LABELS])[rows_at(rows, i)];
      names[label] = dataset->class_names[label];
    }
  }
  size_t count = 0;
  for (size_t i = 0; i < dataset->class_count; i++)
    if (names[i] != NULL) names[count++] = names[i];
  return add_levels(found, PLACE_CLASSES, (Names){names, count}, error);
}

static Names levels_of_factor(const Design *design, const char *name) {
  for (size_t i = 0; i < design->covariates.count; i++)
    if (design_has_levels(design, design->covariates.items[i]) &&
        strcasecmp(design->covariates.items[i]->name, name) == 0)
      return design->covariates.items[i]->levels;
  return (Names){0};
}

static bool list_keys(const SiteJob *job, const Wire__ClientRequest *request, LevelKeys *found,
                      Error *error) {
  bool ok = add_classes(found, job->dataset, error) &&
            add_levels(found, PLACE_LABEL_WORDS, job->label_words, error);
  for (size_t i = 0; ok && i < request->n_names; i++) {
    Names levels = job->use == USE_FIT
                       ? levels_of_factor(&job->design, request->names[i])
                       : column_levels(find_column(job->dataset, request->names[i]));
    ok = add_levels(found, PLACE_FIRST_COLUMN + i, levels, error);
  }
  return ok;
}

static void destroy_keys(LevelKeys *found) {
  memory_free(found->keys.items);
  arena_destroy(&found->arena);
}

Value *column_list_levels(const SiteJob *job, const Wire__ClientRequest *request, Error *error) {
  LevelKeys found = {0};
  QueryClients how = {.with_group = true, .with_key = true, .limb_count = request->limbs};
  Value *packed = list_keys(job, request, &found, error)
                      ? keys_pack(&how, found.keys.items, found.keys.count, error)
                      : NULL;
  destroy_keys(&found);
  return packed;
}

Value *column_list_level_facts(const SiteJob *job, const Wire__ClientRequest *request,
                               Error *error) {
  LevelKeys found = {0};
  bool ok = list_keys(job, request, &found, error);
  size_t longest = 0;
  for (size_t i = 0; i < found.keys.count; i++) {
    size_t length = strlen(found.keys.items[i].group) + 1 + strlen(found.keys.items[i].key);
    if (length > longest) longest = length;
  }
  destroy_keys(&found);
  int64_t facts[FACT_COUNT];
  keys_describe(&(Levels){0}, longest, facts);
  return ok ? value_tensor_copy(&(Shape){DTYPE_INT64, 1, {FACT_COUNT}}, facts, error) : NULL;
}
