#include "jobs/outline.h"

#include <string.h>
#include <strings.h>

#include "formats/json.h"
#include "jobs/query_clients.h"

static const char *kind_of(const Column *column, size_t row_count) {
  if (column->use == COLUMN_CATEGORY) return KIND_CATEGORY;
  if (column->use == COLUMN_NUMBER)
    return column->missing_count >= row_count && column->moments.count == 0 ? KIND_EMPTY
                                                                            : KIND_NUMBER;
  return column->use == COLUMN_LEFT_OUT && column->is_candidate ? column->reason : NULL;
}

static bool add_columns(const Dataset *dataset, json_object *root, Error *error) {
  json_object *columns = json_attach(root, "columns", json_object_new_array(), error);
  for (size_t i = 0; i < dataset->column_count; i++) {
    const char *kind = kind_of(&dataset->columns[i], dataset->row_count);
    json_object *entry =
        kind != NULL ? json_attach(columns, NULL, json_object_new_object(), error) : NULL;
    if (kind != NULL && !(json_attach_text(entry, "name", dataset->columns[i].name, error) &&
                          json_attach_text(entry, "kind", kind, error)))
      return false;
  }
  return columns != NULL;
}

static bool describe(const Dataset *dataset, json_object *root, Error *error) {
  if (json_attach(root, "has_test", json_object_new_boolean(dataset->test.count > 0), error) ==
      NULL)
    return false;
  if (dataset->is_public)
    return json_attach(root, "description", json_object_get(dataset->description), error) != NULL;
  return json_attach_text(root, "format", dataset->format, error) &&
         json_attach_text(root, "task", task_name(dataset->task), error) &&
         json_attach_integers(root, "example", dataset->example.dims,
                              dataset->column_count > 0 ? 0 : (size_t)dataset->example.rank,
                              error) &&
         (dataset->label_name == NULL ||
          json_attach_text(root, "label", dataset->label_name, error)) &&
         (dataset->positive == NULL ||
          json_attach_text(root, "positive", dataset->positive, error)) &&
         add_columns(dataset, root, error);
}

char *outline_write(const Dataset *dataset, bool asks_for_classes, Error *error) {
  json_object *root = json_object_new_object();
  const char *text =
      describe(dataset, root, error) &&
              (!asks_for_classes || json_attach_text(root, "asks_for_classes", "yes", error))
          ? json_text(root, false, error)
          : NULL;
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

Value *outline_tallies(const Dataset *dataset, const Wire__Recipe *recipe, Error *error) {
  Value *tallies =
      value_tensor(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)tallies_count(recipe->n_names)}}, error);
  for (size_t i = 0; tallies != NULL && i <= recipe->n_names; i++) {
    Moments own =
        i == 0 ? dataset->label_moments : find_column(dataset, recipe->names[i - 1])->moments;
    double *pair = (double *)tallies->data + 2 * i,
           gap = i < recipe->n_means ? own.mean - recipe->means[i] : 0;
    pair[0] = own.count;
    pair[1] = recipe->n_means > 0 ? own.squares + own.count * gap * gap : own.count * own.mean;
  }
  return tallies;
}

typedef LIST(KeyCount) Keys;

static bool add_classes(const Dataset *dataset, Keys *keys, Error *error) {
  bool *present = memory_allocate(dataset->class_count, sizeof *present, error);
  bool ok = present != NULL;
  for (int part = 0; ok && dataset->class_count > 0 && part < 2; part++) {
    const Rows *rows = part == 0 ? &dataset->train : &dataset->test;
    for (size_t i = 0; i < rows->count; i++)
      present[((const int32_t *)rows->labels)[rows_at(rows, i)]] = true;
  }
  for (size_t i = 0; ok && i < dataset->class_count; i++)
    ok = !present[i] || list_push(keys, ((KeyCount){"0", dataset->class_names[i], 1}), error);
  memory_free(present);
  return ok;
}

Value *outline_levels(const Dataset *dataset, const Wire__Recipe *recipe, Error *error) {
  Keys keys = {0};
  Spelling *groups = memory_allocate(recipe->n_names, sizeof *groups, error);
  bool ok = groups != NULL && add_classes(dataset, &keys, error);
  for (size_t i = 0; ok && i < recipe->n_names; i++) {
    const Column *column = find_column(dataset, recipe->names[i]);
    groups[i] = number_spell((double)i + 1);
    for (size_t level = 0; ok && level < column->level_count; level++)
      ok = list_push(&keys, ((KeyCount){groups[i].text, column->levels[level], 1}), error);
  }
  Value *packed =
      ok ? keys_pack(
               &(QueryClients){.with_group = true, .with_key = true, .limb_count = recipe->limbs},
               keys.items, keys.count, error)
         : NULL;
  memory_free(keys.items);
  memory_free(groups);
  return packed;
}

Value *outline_level_facts(const Dataset *dataset, Error *error) {
  enum { GROUP_DIGITS = 7 };
  size_t longest = texts_longest(dataset->class_names, dataset->class_count, 0);
  for (size_t i = 0; i < dataset->column_count; i++)
    longest = texts_longest(dataset->columns[i].levels, dataset->columns[i].level_count, longest);
  int64_t facts[FACT_COUNT];
  keys_describe(&(Levels){0}, GROUP_DIGITS + longest, facts);
  return value_tensor_copy(&(Shape){DTYPE_INT64, 1, {FACT_COUNT}}, facts, error);
}
