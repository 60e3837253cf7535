#include "data/public_schema.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/labels.h"
#include "formats/json.h"
#include "formats/json_value.h"

static bool read_bound(json_object *entry, const char *key, double *bound) {
  json_object *number = json_object_object_get(entry, key);
  *bound = json_object_get_double(number);
  return (json_object_is_type(number, json_type_double) ||
          json_object_is_type(number, json_type_int)) &&
         fabs(*bound) <= FLT_MAX;
}

/* A value that is spread evenly between its bounds gets a deviation near 1. */
static bool read_column(const char *name, json_object *entry, Arena *arena, PublicColumn *known,
                        Error *error) {
  json_object *levels = json_object_object_get(entry, "levels");
  size_t count = json_count(levels);
  const char **texts = arena_allocate(arena, count, sizeof *texts, error);
  if (texts == NULL) return false;
  bool whole = count > 0 && count <= MAX_LEVELS;
  for (size_t i = 0; whole && i < count; i++)
    whole = (texts[i] = json_object_get_string(json_item(levels, i))) != NULL;
  known->column = (Column){name, COLUMN_CATEGORY, .levels = texts, .level_count = count};
  if (whole) return true;
  if (!read_bound(entry, "min", &known->low) || !read_bound(entry, "max", &known->high) ||
      known->low >= known->high)
    return fail(error, HANSA_DATA_ERROR,
                "the column '%s' needs a list of \"levels\", or a \"min\" below a \"max\"", name);
  known->column = (Column){name, COLUMN_NUMBER, .mean = (known->low + known->high) / 2,
                           .scale = (known->high - known->low) / 4};
  return true;
}

static bool read_columns(json_object *root, Arena *arena, PublicSchema *schema, Error *error) {
  json_object *columns = json_object_object_get(root, "columns");
  if (!json_object_is_type(columns, json_type_object))
    return fail(error, HANSA_DATA_ERROR, "there is no object \"columns\"");
  *schema = (PublicSchema){arena_allocate(arena, (size_t)json_object_object_length(columns),
                                          sizeof(PublicColumn), error),
                           0};
  for (struct lh_entry *entry = lh_table_head(json_object_get_object(columns));
       schema->columns != NULL && entry != NULL; entry = lh_entry_next(entry))
    if (!read_column(lh_entry_k(entry), lh_entry_v(entry), arena, &schema->columns[schema->count++],
                     error))
      return false;
  return schema->columns != NULL;
}

bool public_schema_read(const char *path, Arena *arena, PublicSchema *schema, Error *error) {
  size_t length = 0;
  char *text = file_read(path, MAX_JSON_BYTES, &length, error);
  if (text == NULL) return false;
  json_object *root = NULL;
  bool ok = json_parse(text, length, &root, error) &&
            arena_adopt(arena, json_release, root, error) &&
            read_columns(root, arena, schema, error);
  memory_free(text);
  if (ok) return true;
  error_set_hint(error, "write {\"columns\": {\"age\": {\"min\": 0, \"max\": 100}, \"arm\": "
                        "{\"levels\": [\"a\", \"b\"]}}}");
  return fail_note(error, "in '%s'", path);
}

const PublicColumn *public_schema_find(const PublicSchema *schema, const char *name) {
  for (size_t i = 0; name != NULL && i < schema->count; i++)
    if (strcasecmp(schema->columns[i].column.name, name) == 0) return &schema->columns[i];
  return NULL;
}

static bool is_listed(Names lists, const char *name) {
  size_t length = strlen(name);
  for (size_t i = 0; i < lists.count; i++)
    for (const char *at = lists.items[i]; at != NULL; at = strchr(at, ',')) {
      at += strspn(at, ", ");
      if (strncasecmp(at, name, length) == 0 && (at[length] == ',' || at[length] == '\0'))
        return true;
    }
  return false;
}

static bool apply_label(const DataOptions *options, const PublicSchema *schema, Dataset *dataset,
                        Error *error) {
  const char *name = options->label != NULL ? options->label : "label";
  if ((dataset->label_name = arena_copy_text(&dataset->arena, name, strlen(name), error)) == NULL)
    return false;
  if (options->clusters > 0) return true;
  if (options->positive != NULL) return labels_name_positives(options->positive, dataset, error);
  const PublicColumn *known = public_schema_find(schema, name);
  if (known == NULL || known->column.level_count == 1) {
    error_set(error, HANSA_DATA_ERROR, "'%s' does not describe the label '%s'", options->schema,
              name);
    return fail_hint(error,
                     "give its classes as \"levels\", or for regression its \"min\" and \"max\"");
  }
  dataset->class_names = known->column.levels;
  dataset->class_count = known->column.level_count;
  if (dataset->class_count > 0) return true;
  dataset->task = TASK_REGRESSION;
  dataset->label_mean = known->column.mean;
  dataset->label_scale = known->column.scale;
  return true;
}

bool public_schema_apply(const DataOptions *options, Dataset *dataset, Error *error) {
  PublicSchema schema;
  if (!public_schema_read(options->schema, &dataset->arena, &schema, error) ||
      !apply_label(options, &schema, dataset, error))
    return false;
  Column *columns = arena_allocate(&dataset->arena, schema.count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < schema.count; i++) {
    const char *name = schema.columns[i].column.name;
    if (strcasecmp(name, dataset->label_name) != 0 && !is_listed(options->client_columns, name) &&
        !is_listed(options->drop, name) &&
        (options->features.count == 0 || is_listed(options->features, name)))
      columns[dataset->column_count++] = schema.columns[i].column;
  }
  dataset->columns = columns;
  dataset->is_public = true;
  return columns != NULL;
}
