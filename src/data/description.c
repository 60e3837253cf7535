#include "data/description.h"

#include <math.h>
#include <string.h>

#include "formats/json.h"

enum { DESCRIPTION_VERSION = 1 };

static const char *const task_names[] = {[TASK_CLASSIFICATION] = "classification",
                                         [TASK_REGRESSION] = "regression",
                                         [TASK_NEXT_CHARACTER] = "next-character",
                                         [TASK_CLUSTERING] = "clustering"};

const char *task_name(Task task) { return task_names[task]; }

static const char *const kind_names[] = {
    [COLUMN_NUMBER] = "number", [COLUMN_CATEGORY] = "category", [COLUMN_TEXT] = "text"};

static bool attach_scaling(json_object *parent, double mean, double scale, Error *error) {
  return json_attach(parent, "mean", json_object_new_double(mean), error) != NULL &&
         json_attach(parent, "scale", json_object_new_double(scale), error) != NULL;
}

static bool describe_label(const Dataset *dataset, json_object *label, Error *error) {
  if (!json_attach_text(label, "name", dataset->label_name, error)) return false;
  if (dataset->task == TASK_REGRESSION)
    return attach_scaling(label, dataset->label_mean, dataset->label_scale, error);
  return json_attach_texts(label, "classes", dataset->class_names, dataset->class_count, error) &&
         (dataset->positive == NULL ||
          json_attach_text(label, "positive", dataset->positive, error));
}

static bool describe_column(const Column *column, json_object *columns, Error *error) {
  if (column->use >= COUNT_OF(kind_names)) return true;
  json_object *entry = json_attach(columns, NULL, json_object_new_object(), error);
  return json_attach_text(entry, "name", column->name, error) &&
         json_attach_text(entry, "kind", kind_names[column->use], error) &&
         (column->use != COLUMN_NUMBER ||
          attach_scaling(entry, column->mean, column->scale, error)) &&
         (column->use != COLUMN_CATEGORY ||
          json_attach_texts(entry, "levels", column->levels, column->level_count, error));
}

bool description_write(Dataset *dataset, Error *error) {
  json_object *root = dataset->description = json_object_new_object();
  const Shape *example = &dataset->example;
  if (!arena_adopt(&dataset->arena, json_release, root, error) ||
      json_attach(root, "version", json_object_new_int(DESCRIPTION_VERSION), error) == NULL ||
      !json_attach_text(root, "format", dataset->format, error) ||
      !json_attach_text(root, "task", task_names[dataset->task], error) ||
      !json_attach_integers(root, "example", example->dims, (size_t)example->rank, error) ||
      !describe_label(dataset, json_attach(root, "label", json_object_new_object(), error), error))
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

static bool read_scaling(json_object *parent, double *mean, double *scale, Error *error) {
  return read_number(parent, "mean", mean, error) && read_number(parent, "scale", scale, error) &&
         (*scale > 0 || refuse("scale", error));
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

static bool read_label(json_object *root, Dataset *dataset, Error *error) {
  json_object *label = member(root, "label", json_type_object, error);
  if (label == NULL || !read_text(label, "name", &dataset->label_name, error)) return false;
  dataset->label_scale = 1;
  dataset->labels_per_row =
      dataset->task == TASK_NEXT_CHARACTER ? shape_elements(&dataset->example) : 1;
  if (dataset->task == TASK_REGRESSION)
    return read_scaling(label, &dataset->label_mean, &dataset->label_scale, error);
  return read_texts(label, "classes", &dataset->arena, &dataset->class_names, &dataset->class_count,
                    error) &&
         (dataset->class_count >= 2 || refuse("classes", error)) &&
         (!json_object_object_get_ex(label, "positive", NULL) ||
          read_text(label, "positive", &dataset->positive, error));
}

static bool read_column(json_object *entry, Arena *arena, Column *column, Error *error) {
  size_t kind;
  if (!read_text(entry, "name", &column->name, error) ||
      !read_choice(entry, "kind", kind_names, COUNT_OF(kind_names), &kind, error))
    return false;
  column->use = (ColumnUse)kind;
  if (kind == COLUMN_NUMBER) return read_scaling(entry, &column->mean, &column->scale, error);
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
    width +=
        columns[i].use == COLUMN_TEXT ? dataset->labels_per_row : column_feature_count(&columns[i]);
  }
  dataset->columns = columns;
  dataset->column_count = count;
  return strcmp(dataset->format, "table") != 0 || width == shape_elements(&dataset->example) ||
         refuse("columns", error);
}

bool description_read(json_object *description, Dataset *dataset, Error *error) {
  json_object *version = member(description, "version", json_type_int, error);
  if (version == NULL) return false;
  if (json_object_get_int(version) != DESCRIPTION_VERSION) {
    error_set(error, HANSA_DATA_ERROR,
              "the data's description has version %d, and this Hansa reads %d",
              json_object_get_int(version), DESCRIPTION_VERSION);
    return fail_hint(error, "use the release that wrote it, or a later one");
  }
  dataset->description = json_object_get(description);
  size_t task;
  if (!arena_adopt(&dataset->arena, json_release, description, error) ||
      !read_choice(description, "task", task_names, COUNT_OF(task_names), &task, error))
    return false;
  dataset->task = (Task)task;
  return read_text(description, "format", &dataset->format, error) &&
         read_example(description, &dataset->example, error) &&
         read_label(description, dataset, error) && read_columns(description, dataset, error);
}
