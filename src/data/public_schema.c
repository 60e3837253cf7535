#include "data/public_schema.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/cells/spellings.h"
#include "data/labels.h"
#include "data/plain.h"
#include "formats/json.h"
#include "formats/json_value.h"

static bool read_bound(json_object *entry, const char *key, bool is_date, double *bound) {
  json_object *number = json_object_object_get(entry, key);
  Date date;
  if (is_date)
    return date_parse(json_member_text(entry, key), ORDER_UNKNOWN, &date) &&
           (*bound = date.days, !date.is_ambiguous);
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
  bool whole = count > 0 && count <= MAX_CLASSES;
  for (size_t i = 0; whole && i < count; i++)
    whole = (texts[i] = json_object_get_string(json_item(levels, i))) != NULL;
  known->column = (Column){name, COLUMN_CATEGORY, .levels = texts, .level_count = count};
  if (whole) return true;
  bool is_date = json_object_is_type(json_object_object_get(entry, "min"), json_type_string);
  if (!read_bound(entry, "min", is_date, &known->low) ||
      !read_bound(entry, "max", is_date, &known->high) || known->low >= known->high)
    return fail(error, HANSA_DATA_ERROR,
                "the column '%s' needs a list of \"levels\", or a \"min\" below a \"max\"", name);
  known->column = (Column){name, COLUMN_NUMBER, .mean = (known->low + known->high) / 2,
                           .scale = (known->high - known->low) / 4, .is_date = is_date};
  known->is_whole = json_object_is_type(json_object_object_get(entry, "min"), json_type_int) &&
                    json_object_is_type(json_object_object_get(entry, "max"), json_type_int);
  known->column.origin = origin_for_scaling(known->column.mean, known->column.scale);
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

const char public_schema_empty[] = "a schema with no columns";

bool public_schema_read(const char *path, Arena *arena, PublicSchema *schema, Error *error) {
  if (path == public_schema_empty) return *schema = (PublicSchema){0}, true;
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

/* An item of --label is one of the schema's columns, or else a list with commas. */
static bool split_labels(Names typed, const PublicSchema *schema, Arena *arena, Names *labels,
                         Error *error) {
  LIST(const char *) names = {0};
  bool ok = true;
  for (size_t i = 0; i < typed.count; i++)
    for (const char *rest = typed.items[i]; ok && *(rest += strspn(rest, ", ")) != '\0';) {
      size_t length = public_schema_find(schema, rest) != NULL ? strlen(rest) : strcspn(rest, ",");
      const char *name = arena_copy_text(arena, rest, length, error);
      ok = name != NULL && list_push(&names, name, error);
      rest += length;
    }
  *labels = (Names){names.items, names.count};
  return arena_adopt(arena, memory_free, (void *)names.items, error) && ok;
}

static const Column *find_label(const DataOptions *options, const PublicSchema *schema,
                                const char *name, Encoding wanted, Error *error) {
  const PublicColumn *known = public_schema_find(schema, name);
  size_t levels = known != NULL ? known->column.level_count : 1;
  if (levels > 1 ? wanted != ENCODING_STANDARDISED : levels == 0 && wanted != ENCODING_CLASS)
    return &known->column;
  error_set(error, HANSA_DATA_ERROR, "'%s' does not describe the label '%s'%s", options->schema,
            name, levels != 1 ? " as the task takes it" : "");
  error_set_hint(error,
                 "give its classes as \"levels\", or for a quantity its \"min\" and \"max\"");
  return NULL;
}

static bool check_label_bounds(const DataOptions *options, const PublicColumn *label,
                               const Dataset *dataset, Error *error) {
  const BatchColumn *column = batch_columns_find(&dataset->batch, ENCODING_STANDARDISED);
  Label words;
  const char *wanted = column != NULL ? plain_objection(column, label->low, &words) : NULL;
  if (column != NULL && wanted == NULL) wanted = plain_objection(column, label->high, &words);
  if (wanted == NULL) return true;
  error_set(error, HANSA_DATA_ERROR,
            "'%s' gives the label '%s' bounds of %g and %g, where the task takes %s",
            options->schema, label->column.name, label->low, label->high, wanted);
  return fail_hint(error, "correct its \"min\" or \"max\"");
}

static bool apply_label(const DataOptions *options, const PublicSchema *schema, Names names,
                        Dataset *dataset, Error *error) {
  Encoding wanted = batch_columns_label_encoding(&dataset->batch);
  dataset->label_name = names.items[0];
  dataset->label_encoding = ENCODING_CLASS;
  if (options->positive != NULL) return labels_name_positives(options->positive, dataset, error);
  for (size_t i = 0; i < names.count; i++) {
    const Column *known = find_label(options, schema, names.items[i], wanted, error);
    if (known == NULL) return false;
    dataset->class_names = known->levels;
    if ((dataset->class_count = known->level_count) > 0) return true;
    if (i == 0 && !dataset_set_label_columns(dataset, names, error)) return false;
    if (!check_label_bounds(options, public_schema_find(schema, names.items[i]), dataset, error))
      return false;
    dataset->label_columns[i].mean = known->mean;
    dataset->label_columns[i].scale = known->scale;
    dataset->label_columns[i].origin = known->origin;
  }
  return true;
}

/* Gives the labels, and shares them among the batch's columns. Arrays have no names, so the schema
 * knows their `y` as "label". */
static bool apply_labels(const DataOptions *options, const PublicSchema *schema, Dataset *dataset,
                         Names *labels, Error *error) {
  static const char *const unnamed[] = {"label"};
  BatchColumns *batch = &dataset->batch;
  if (!split_labels(options->labels, schema, &dataset->arena, labels, error) ||
      !batch_columns_take_labels(batch, *labels, &dataset->arena, error))
    return false;
  const BatchColumn *encoded = batch_columns_find(batch, batch_columns_label_encoding(batch));
  if (encoded != NULL && encoded->sources.count > 0)
    return apply_label(options, schema, encoded->sources, dataset, error);
  if (labels->count == 0) *labels = (Names){unnamed, 1};
  return (batch->count > 0 && encoded == NULL) ||
         apply_label(options, schema, *labels, dataset, error);
}

static bool is_target(const Dataset *dataset, Names labels, const char *name) {
  bool found = names_list(labels, name);
  for (size_t i = 0; i < dataset->batch.count; i++)
    found |= names_list(dataset->batch.items[i].sources, name);
  return found;
}

bool public_schema_apply(const DataOptions *options, Dataset *dataset, Error *error) {
  PublicSchema schema;
  Names labels;
  if (!public_schema_read(options->schema, &dataset->arena, &schema, error) ||
      !apply_labels(options, &schema, dataset, &labels, error))
    return false;
  Column *columns = arena_allocate(&dataset->arena, schema.count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < schema.count; i++) {
    const char *name = schema.columns[i].column.name;
    if (dataset_has_features(dataset) && !is_target(dataset, labels, name) &&
        !names_list(options->client_columns, name) && !names_list(options->drop, name) &&
        (options->features.count == 0 || names_list(options->features, name)))
      columns[dataset->column_count++] = schema.columns[i].column;
  }
  for (size_t i = 0; columns != NULL && i < dataset->column_count; i++)
    if (columns[i].level_count > MAX_LEVELS)
      return fail(error, HANSA_LIMIT_ERROR,
                  "'%s' gives the feature '%s' more than the limit of %d levels", options->schema,
                  columns[i].name, MAX_LEVELS);
  dataset->columns = columns;
  dataset->is_public = true;
  return columns != NULL;
}
