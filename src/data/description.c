#include "data/description.h"

#include <math.h>
#include <string.h>

#include "formats/json.h"

/* Only data that keeps its cells, or whose rows are compared, needs the latest. */
enum { DESCRIPTION_VERSION = 4, USUAL_VERSION = 3 };

static const char *const kind_names[] = {
    [COLUMN_NUMBER] = "number", [COLUMN_CATEGORY] = "category", [COLUMN_TEXT] = "text"};

static const char date_kind[] = "date", by_value[] = "levels_match_by_value";

static bool attach_scaling(json_object *parent, const Column *column, Error *error) {
  return json_attach(parent, "mean", json_object_new_double(column->mean), error) != NULL &&
         json_attach(parent, "scale", json_object_new_double(column->scale), error) != NULL &&
         (column->origin == 0 ||
          json_attach(parent, "origin", json_object_new_double(column->origin), error) != NULL);
}

/* A label from several columns is a list, "labels", and any other is the one object "label". */
static bool describe_label(const Dataset *dataset, json_object *root, Error *error) {
  if (dataset->label_encoding == ENCODING_NONE) return true;
  if (dataset->label_encoding != ENCODING_STANDARDISED) {
    json_object *label = json_attach(root, "label", json_object_new_object(), error);
    return json_attach_text(label, "name", dataset->label_name, error) &&
           json_attach_texts(label, "classes", dataset->class_names, dataset->class_count, error) &&
           (dataset->positive == NULL ||
            json_attach_text(label, "positive", dataset->positive, error));
  }
  bool is_list = batch_columns_find(&dataset->batch, ENCODING_STANDARDISED)->takes_several;
  json_object *parent =
      is_list ? json_attach(root, "labels", json_object_new_array(), error) : root;
  for (const Column *column = dataset->label_columns;
       column < dataset->label_columns + dataset->labels_per_row; column++) {
    json_object *label =
        json_attach(parent, is_list ? NULL : "label", json_object_new_object(), error);
    if (!json_attach_text(label, "name", column->name, error) ||
        !attach_scaling(label, column, error))
      return false;
  }
  return true;
}

static bool describe_column(const Column *column, json_object *columns, Error *error) {
  if (column->use >= COUNT_OF(kind_names)) return true;
  json_object *entry = json_attach(columns, NULL, json_object_new_object(), error);
  return json_attach_text(entry, "name", column->name, error) &&
         json_attach_text(entry, "kind", column->is_date ? date_kind : kind_names[column->use],
                          error) &&
         (column->use != COLUMN_NUMBER || attach_scaling(entry, column, error)) &&
         (column->unit == NULL || json_attach_text(entry, "unit", column->unit, error)) &&
         (column->date_order == ORDER_UNKNOWN ||
          json_attach_text(entry, "order", date_order_name(column->date_order), error)) &&
         (column->use != COLUMN_CATEGORY ||
          json_attach_texts(entry, "levels", column->levels, column->level_count, error));
}

bool description_write(Dataset *dataset, Error *error) {
  json_object *root = dataset->description = json_object_new_object();
  const Shape *example = &dataset->example;
  int version =
      dataset->keeps_cells || dataset->batch.compares_rows ? DESCRIPTION_VERSION : USUAL_VERSION;
  if (!arena_adopt(&dataset->arena, json_release, root, error) ||
      json_attach(root, "version", json_object_new_int(version), error) == NULL ||
      (dataset->keeps_cells && !json_attach_flag(root, "keeps_cells", true, error)) ||
      (!dataset->has_loose_na && !json_attach_flag(root, "strict_na", true, error)) ||
      !json_attach_text(root, "format", dataset->format, error) ||
      !json_attach_text(root, "task", dataset->task, error) ||
      !batch_columns_attach(root, "batch", &dataset->batch, error) ||
      (dataset_has_features(dataset) &&
       !json_attach_integers(root, "example", example->dims, (size_t)example->rank, error)) ||
      !describe_label(dataset, root, error) ||
      (dataset->matching == MATCH_VALUES && !json_attach_flag(root, by_value, true, error)))
    return false;
  json_object *columns = json_attach(root, "columns", json_object_new_array(), error);
  for (size_t i = 0; i < dataset->column_count; i++)
    if (!describe_column(&dataset->columns[i], columns, error)) return false;
  return columns != NULL;
}

static bool refuse(const char *key, Error *error) {
  return fail(error, HANSA_DATA_ERROR,
              "in the saved description of the data, '%s' is missing or wrong", key);
}

static json_object *member(json_object *parent, const char *key, json_type type, Error *error) {
  json_object *found = json_object_object_get(parent, key);
  if (json_object_is_type(found, type)) return found;
  refuse(key, error);
  return NULL;
}

static bool read_text(json_object *parent, const char *key, const char **text, Error *error) {
  *text = json_object_get_string(member(parent, key, json_type_string, error));
  return *text != NULL;
}

static bool read_choice(json_object *parent, const char *key, const char *const *names,
                        size_t count, size_t *choice, Error *error) {
  const char *text;
  if (!read_text(parent, key, &text, error)) return false;
  for (*choice = 0; *choice < count; ++*choice)
    if (strcmp(text, names[*choice]) == 0) return true;
  return refuse(key, error);
}

static bool read_texts(json_object *parent, const char *key, Arena *arena,
                       const char *const **texts, size_t *count, Error *error) {
  json_object *array = member(parent, key, json_type_array, error);
  if (array == NULL) return false;
  *count = json_object_array_length(array);
  const char **items = arena_allocate(arena, *count, sizeof *items, error);
  for (size_t i = 0; items != NULL && i < *count; i++) {
    json_object *item = json_object_array_get_idx(array, i);
    if (!json_object_is_type(item, json_type_string)) return refuse(key, error);
    items[i] = json_object_get_string(item);
  }
  *texts = items;
  return items != NULL;
}

static bool read_number(json_object *parent, const char *key, double *number, Error *error) {
  json_object *found = json_object_object_get(parent, key);
  *number = json_object_get_double(found);
  return ((json_object_is_type(found, json_type_double) ||
           json_object_is_type(found, json_type_int)) &&
          isfinite(*number)) ||
         refuse(key, error);
}

static bool read_scaling(json_object *parent, Column *column, Error *error) {
  return read_number(parent, "mean", &column->mean, error) &&
         read_number(parent, "scale", &column->scale, error) &&
         (column->scale > 0 || refuse("scale", error)) &&
         (!json_object_object_get_ex(parent, "origin", NULL) ||
          read_number(parent, "origin", &column->origin, error));
}

static bool read_example(json_object *root, Shape *example, Error *error) {
  json_object *dims = member(root, "example", json_type_array, error);
  size_t rank = dims != NULL ? json_object_array_length(dims) : 0;
  if (rank == 0 || rank >= MAX_RANK) return refuse("example", error);
  *example = (Shape){.dtype = DTYPE_FLOAT32, .rank = (int)rank};
  for (size_t axis = 0; axis < rank; axis++) {
    example->dims[axis] = json_object_get_int64(json_object_array_get_idx(dims, axis));
    if (example->dims[axis] < 1) return refuse("example", error);
  }
  return shape_check(example, error);
}

static bool read_label_columns(json_object *root, bool is_list, Dataset *dataset, Error *error) {
  json_object *list = json_object_object_get(root, "labels");
  size_t count = is_list ? json_count(list) : 1;
  if (count == 0) return refuse("labels", error);
  Column *columns = arena_allocate(&dataset->arena, count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < count; i++) {
    json_object *label = is_list ? json_item(list, i) : json_object_object_get(root, "label");
    columns[i].use = COLUMN_LABEL;
    if (!read_text(label, "name", &columns[i].name, error) ||
        !read_scaling(label, &columns[i], error))
      return false;
  }
  if ((dataset->label_columns = columns) == NULL) return false;
  dataset->labels_per_row = count;
  dataset->label_name = columns->name;
  return true;
}

static bool read_label(json_object *root, Dataset *dataset, Error *error) {
  Encoding encoding = dataset->label_encoding = batch_columns_label_encoding(&dataset->batch);
  dataset->labels_per_row =
      encoding == ENCODING_NEXT_CHARACTERS ? shape_elements(&dataset->example) : 1;
  if (encoding == ENCODING_NONE) return true;
  if (encoding == ENCODING_STANDARDISED)
    return read_label_columns(root, batch_columns_find(&dataset->batch, encoding)->takes_several,
                              dataset, error);
  json_object *label = member(root, "label", json_type_object, error);
  return label != NULL && read_text(label, "name", &dataset->label_name, error) &&
         read_texts(label, "classes", &dataset->arena, &dataset->class_names, &dataset->class_count,
                    error) &&
         (dataset->class_count >= 2 || refuse("classes", error)) &&
         (!json_object_object_get_ex(label, "positive", NULL) ||
          read_text(label, "positive", &dataset->positive, error));
}

/* Version 1 has no "batch", as its tasks all had the usual columns. */
static bool read_batch(json_object *root, int version, Dataset *dataset, Error *error) {
  if (!read_text(root, "task", &dataset->task, error)) return false;
  if (version > 1)
    return batch_columns_read(json_object_object_get(root, "batch"), &dataset->arena,
                              &dataset->batch, error);
  for (Encoding label = 0; label < ENCODING_COUNT; label++)
    if (usual_task(label) != NULL && strcmp(usual_task(label), dataset->task) == 0)
      return dataset->batch = batch_columns_usual(label), true;
  return refuse("task", error);
}

static bool read_column(json_object *entry, Arena *arena, Column *column, Error *error) {
  size_t kind = COLUMN_NUMBER;
  column->is_date = strcmp(json_member_text(entry, "kind"), date_kind) == 0;
  column->unit = json_object_get_string(json_object_object_get(entry, "unit"));
  column->date_order = date_order_named(json_member_text(entry, "order"));
  if (!read_text(entry, "name", &column->name, error) ||
      (!column->is_date &&
       !read_choice(entry, "kind", kind_names, COUNT_OF(kind_names), &kind, error)))
    return false;
  column->use = (ColumnUse)kind;
  if (kind == COLUMN_NUMBER) return read_scaling(entry, column, error);
  return kind != COLUMN_CATEGORY ||
         read_texts(entry, "levels", arena, &column->levels, &column->level_count, error);
}

static bool read_columns(json_object *root, Dataset *dataset, Error *error) {
  json_object *array = member(root, "columns", json_type_array, error);
  if (array == NULL) return false;
  size_t count = json_object_array_length(array), width = 0;
  Column *columns = arena_allocate(&dataset->arena, count, sizeof *columns, error);
  if (columns == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    if (!read_column(json_object_array_get_idx(array, i), &dataset->arena, &columns[i], error))
      return false;
    width += columns[i].use == COLUMN_TEXT ? dataset->labels_per_row
                                           : dataset_column_width(dataset, &columns[i]);
  }
  dataset->columns = columns;
  dataset->column_count = count;
  return strcmp(dataset->format, "table") != 0 ||
         width == (dataset_has_features(dataset) ? shape_elements(&dataset->example) : 0) ||
         refuse("columns", error);
}

bool description_has_earlier_rules(const json_object *description) {
  return json_object_get_int(json_object_object_get(description, "version")) < 3 &&
         strcmp(json_member_text(description, "format"), "table") == 0;
}

bool description_read(json_object *description, Dataset *dataset, Error *error) {
  json_object *version = member(description, "version", json_type_int, error);
  if (version == NULL) return false;
  if (json_object_get_int(version) < 1 || json_object_get_int(version) > DESCRIPTION_VERSION) {
    error_set(error, HANSA_DATA_ERROR,
              "the data's description has version %d, and this Hansa reads %d",
              json_object_get_int(version), DESCRIPTION_VERSION);
    return fail_hint(error, "use the release that wrote it, or a later one");
  }
  dataset->description = json_object_get(description);
  dataset->keeps_cells = json_object_object_get(description, "keeps_cells") != NULL;
  dataset->has_loose_na = json_object_object_get(description, "strict_na") == NULL;
  dataset->has_earlier_rules = description_has_earlier_rules(description);
  if (dataset->has_earlier_rules || json_object_object_get_ex(description, by_value, NULL))
    dataset->matching = MATCH_VALUES;
  return arena_adopt(&dataset->arena, json_release, description, error) &&
         read_batch(description, json_object_get_int(version), dataset, error) &&
         read_text(description, "format", &dataset->format, error) &&
         (!dataset_has_features(dataset) || read_example(description, &dataset->example, error)) &&
         read_label(description, dataset, error) && read_columns(description, dataset, error) &&
         dataset_lay_out(dataset, error);
}

json_object *description_migrate(json_object *description, Error *error) {
  Dataset *dataset = dataset_create(NULL, error);
  bool ok = dataset != NULL && description_read(description, dataset, error) &&
            description_write(dataset, error);
  json_object *migrated = ok ? json_object_get(dataset->description) : NULL;
  dataset_destroy(dataset);
  return migrated;
}
