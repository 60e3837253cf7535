#include "data/batch_columns.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "data/levels.h"

static const char *const encoding_names[ENCODING_PLAIN] = {[ENCODING_FEATURES] = "features",
                                                           [ENCODING_CHARACTERS] = "characters",
                                                           [ENCODING_CLASS] = "class",
                                                           [ENCODING_STANDARDISED] = "standardised",
                                                           [ENCODING_NEXT_CHARACTERS] =
                                                               "next characters"};

Encoding encoding_named(const char *name) {
  for (Encoding encoding = ENCODING_FEATURES; encoding < ENCODING_PLAIN; encoding++)
    if (strcmp(encoding_names[encoding], name) == 0) return encoding;
  return ENCODING_NONE;
}

BatchColumns batch_columns_usual(Encoding label) {
  Encoding input = label == ENCODING_NEXT_CHARACTERS ? ENCODING_CHARACTERS : ENCODING_FEATURES;
  return (BatchColumns){{{"x", input, .is_input = true, .least = -INFINITY, .most = INFINITY},
                         {"y", label, .least = -INFINITY, .most = INFINITY}},
                        .count = label != ENCODING_NONE ? 2 : 1};
}

const char *usual_task(Encoding label) {
  static const char *const names[ENCODING_COUNT] = {[ENCODING_NONE] = "clustering",
                                                    [ENCODING_CLASS] = "classification",
                                                    [ENCODING_STANDARDISED] = "regression",
                                                    [ENCODING_NEXT_CHARACTERS] = "next-character"};
  return names[label];
}

const BatchColumn *batch_columns_find(const BatchColumns *batch, Encoding encoding) {
  for (size_t i = 0; i < batch->count; i++)
    if (batch->items[i].encoding == encoding) return &batch->items[i];
  return NULL;
}

Encoding batch_columns_label_encoding(const BatchColumns *batch) {
  for (size_t i = 0; i < batch->count; i++)
    if (!batch->items[i].is_input && batch->items[i].encoding != ENCODING_PLAIN)
      return batch->items[i].encoding;
  return ENCODING_NONE;
}

size_t batch_columns_input_count(const BatchColumns *batch) {
  size_t count = 0;
  while (count < batch->count && batch->items[count].is_input) count++;
  return count;
}

/* A name is also that of a file in a folder of arrays, so it must not lead out of the folder. */
static bool is_identifier(const char *name) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return name[0] != '\0' && name[strspn(name, allowed)] == '\0';
}

/* NULL if there is none. */
static const char *find_fault(const BatchColumns *batch, size_t index) {
  const BatchColumn *column = &batch->items[index];
  Encoding encoding = column->encoding;
  bool is_plain = encoding == ENCODING_PLAIN,
       holds_numbers = is_plain || encoding == ENCODING_STANDARDISED;
  if (!is_identifier(column->name)) return "needs a name of letters, digits and underscores";
  if (encoding == ENCODING_NONE || (is_plain && !dtype_in(column->dtype, DTYPES_PLAIN)))
    return "needs an encoding, or a dtype of real numbers or bool";
  if (!is_plain && column->is_input != (encoding <= ENCODING_CHARACTERS))
    return column->is_input ? "has the encoding of a label" : "has the encoding of an input";
  if (column->is_input && index >= batch_columns_input_count(batch)) return "comes after a label";
  if (!is_plain && column->is_input && index > 0) return "must be the first input";
  if (column->takes_several && (column->is_input || !holds_numbers))
    return "cannot take several labels";
  if (!(column->least <= column->most) ||
      (!holds_numbers && (isfinite(column->least) || isfinite(column->most))))
    return "cannot have those bounds";
  for (const BatchColumn *other = batch->items; other < column; other++) {
    if (strcmp(other->name, column->name) == 0) return "is named twice";
    if (other->takes_several && column->takes_several)
      return "is the second to take several labels";
    if (!is_plain && !other->is_input && other->encoding != ENCODING_PLAIN)
      return "is the second label with an encoding, so it needs a dtype in its place";
  }
  return NULL;
}

bool batch_columns_check(const BatchColumns *batch, Error *error) {
  for (size_t i = 0; i < batch->count; i++) {
    const char *fault = find_fault(batch, i);
    if (fault == NULL) continue;
    error_set(error, HANSA_PROGRAM_ERROR, "the task's column '%s' %s", batch->items[i].name, fault);
    return fail_hint(error, "docs/tasks.md lists what a column may be");
  }
  if (batch_columns_input_count(batch) == 0)
    return fail(error, HANSA_PROGRAM_ERROR, "a task needs at least one input");
  bool reads_text = batch_columns_find(batch, ENCODING_CHARACTERS) != NULL;
  return (reads_text == (batch_columns_find(batch, ENCODING_NEXT_CHARACTERS) != NULL) &&
          (!reads_text || batch->count == 2)) ||
         fail(error, HANSA_PROGRAM_ERROR,
              "\"characters\" and \"next characters\" go together, and with no other column");
}

bool batch_columns_check_for_sites(const BatchColumns *batch, Error *error) {
  if (batch_columns_have_labels(batch) && batch_columns_find(batch, ENCODING_CHARACTERS) == NULL)
    return true;
  error_set(error, HANSA_USAGE_ERROR,
            "sites train only on rows with labels, and do not cluster or read text");
  return fail_hint(error, "choose another task or algorithm, or train on data that is here");
}

bool batch_columns_equal(const BatchColumns *first, const BatchColumns *second) {
  if (first->count != second->count || first->compares_rows != second->compares_rows ||
      first->test_rows != second->test_rows)
    return false;
  for (const BatchColumn *a = first->items, *b = second->items; a < first->items + first->count;
       a++, b++)
    if (strcmp(a->name, b->name) != 0 || a->encoding != b->encoding || a->dtype != b->dtype ||
        a->is_input != b->is_input || a->takes_several != b->takes_several ||
        a->least != b->least || a->most != b->most)
      return false;
  return true;
}

bool batch_columns_are_usual(const BatchColumns *batch) {
  BatchColumns usual = batch_columns_usual(batch_columns_label_encoding(batch));
  return batch_columns_equal(batch, &usual);
}

void batch_columns_widen(BatchColumns *batch) {
  for (BatchColumn *column = batch->items; column < batch->items + batch->count; column++) {
    column->least = -INFINITY;
    column->most = INFINITY;
    if (column->encoding == ENCODING_PLAIN && column->dtype != DTYPE_BOOL)
      column->dtype = DTYPE_FLOAT64;
  }
}

BatchColumns batch_columns_of_arrays(const Attachments *attachments, const char *folder) {
  BatchColumns arrays = {0};
  size_t start = strlen(folder) + 1;
  for (size_t i = 0; attachments != NULL && i < attachments->count; i++) {
    const Attachment *each = &attachments->items[i];
    const char *dot = strrchr(each->name, '.');
    if (each->tensor == NULL || each->tensor->dtype == DTYPE_STRING || dot == NULL ||
        strcmp(dot, ".npy") != 0 || strncmp(each->name, folder, start - 1) != 0 ||
        each->name[start - 1] != '/')
      continue;
    DType dtype = each->tensor->dtype;
    BatchColumn column = {.encoding = ENCODING_PLAIN,
                          .dtype =
                              dtype_in(dtype, DTYPES_INTEGER | DTYPES_BOOL) ? dtype : DTYPE_FLOAT32,
                          .is_input = true,
                          .least = -INFINITY,
                          .most = INFINITY};
    snprintf(column.name, sizeof column.name, "%.*s", (int)(dot - each->name - start),
             each->name + start);
    if (strcmp(column.name, "client") != 0 && strncmp(column.name, "test_", 5) != 0 &&
        arrays.count < MAX_BATCH_COLUMNS)
      arrays.items[arrays.count++] = column;
  }
  return arrays;
}

static bool holds_all_of(const BatchColumn *column, DType own) {
  if (column->encoding != ENCODING_PLAIN) return column->encoding == ENCODING_FEATURES;
  return !isfinite(column->least) && !isfinite(column->most) &&
         (column->dtype == own || column->dtype == DTYPE_FLOAT32 ||
          (column->dtype == DTYPE_INT64 && own != DTYPE_FLOAT32 && own != DTYPE_UINT64));
}

const BatchColumn *batch_columns_find_unsafe(const BatchColumns *batch,
                                             const BatchColumns *arrays) {
  for (const BatchColumn *column = batch->items; column < batch->items + batch->count; column++) {
    const BatchColumn *own = arrays->items, *end = own + arrays->count;
    while (own < end && strcmp(own->name, column->name) != 0) own++;
    if (own == end || !holds_all_of(column, own->dtype)) return column;
  }
  return NULL;
}

static bool refuse_label_count(const BatchColumns *batch, Names labels, Error *error) {
  const char *names[MAX_BATCH_COLUMNS];
  size_t count = 0;
  for (size_t i = batch_columns_input_count(batch); i < batch->count; i++)
    names[count++] = batch->items[i].name;
  if (count > 1) {
    error_set(error, HANSA_USAGE_ERROR, "the task has %zu labels, and --label names %zu", count,
              labels.count);
    return fail_hint(error, "name a column for each of %s, in that order",
                     list_names(names, count).text);
  }
  error_set(error, HANSA_USAGE_ERROR, "the task takes one label, and --label names %s",
            list_names(labels.items, labels.count).text);
  return fail_hint(error,
                   "name one, or choose a --task that takes several; `hansa show` lists them");
}

bool batch_columns_take_labels(BatchColumns *batch, Names labels, Arena *arena, Error *error) {
  size_t wanted = batch->count - batch_columns_input_count(batch), taken = 0;
  bool takes_several = false;
  for (size_t i = 0; i < batch->count; i++) takes_several |= batch->items[i].takes_several;
  /* Without a task, or with one that has no labels, a label may still be set aside. */
  size_t expected = wanted > 0 ? wanted : 1;
  if (labels.count > 0 && (takes_several ? labels.count < expected : labels.count != expected))
    return refuse_label_count(batch, labels, error);
  for (BatchColumn *column = batch->items; column < batch->items + batch->count; column++) {
    if (!column->is_input && labels.count > 0) {
      column->sources =
          (Names){labels.items + taken, column->takes_several ? labels.count - wanted + 1 : 1};
      taken += column->sources.count;
    } else if (column->is_input ? column->encoding == ENCODING_PLAIN
                                : wanted > 1 || strcmp(column->name, "y") != 0) {
      const char *name = arena_copy_text(arena, column->name, strlen(column->name), error);
      column->sources = (Names){arena_copy(arena, (const void *)&name, 1, sizeof name, error), 1};
      if (name == NULL || column->sources.items == NULL) return false;
    }
  }
  return true;
}

/* ---- As JSON ---- */

/* The batch is a bare array, so each column says how many rows it holds. */
static bool attach_column(json_object *array, const BatchColumn *column, const BatchColumns *batch,
                          Error *error) {
  json_object *entry = json_attach(array, NULL, json_object_new_object(), error);
  bool is_plain = column->encoding == ENCODING_PLAIN;
  return json_attach_text(entry, "name", column->name, error) &&
         json_attach_text(entry, "encoding",
                          is_plain ? dtype_name(column->dtype) : encoding_names[column->encoding],
                          error) &&
         (!column->is_input || json_attach_flag(entry, "input", true, error)) &&
         (!column->takes_several || json_attach_flag(entry, "several", true, error)) &&
         (!batch->compares_rows || json_attach_flag(entry, "whole_client", true, error)) &&
         (batch->test_rows == 0 ||
          json_attach_number(entry, "test_rows", (double)batch->test_rows, error)) &&
         (!isfinite(column->least) || json_attach_number(entry, "min", column->least, error)) &&
         (!isfinite(column->most) || json_attach_number(entry, "max", column->most, error)) &&
         (!is_plain ||
          (json_attach_texts(entry, "from", column->sources.items, column->sources.count, error) &&
           json_attach_integers(entry, "shape", column->row.dims, (size_t)column->row.rank,
                                error)));
}

bool batch_columns_attach(json_object *parent, const char *key, const BatchColumns *batch,
                          Error *error) {
  json_object *array = json_attach(parent, key, json_object_new_array(), error);
  for (size_t i = 0; i < batch->count; i++)
    if (!attach_column(array, &batch->items[i], batch, error)) return false;
  return array != NULL;
}

static double read_bound(const json_object *entry, const char *key, double fallback) {
  const json_object *bound = json_object_object_get(entry, key);
  return bound != NULL ? json_object_get_double(bound) : fallback;
}

static bool read_plain(const json_object *entry, Arena *arena, BatchColumn *column, Error *error) {
  const json_object *from = json_object_object_get(entry, "from"),
                    *shape = json_object_object_get(entry, "shape");
  const char **sources = arena_allocate(arena, json_count(from), sizeof *sources, error);
  if (sources == NULL) return false;
  column->encoding = ENCODING_PLAIN;
  column->sources = (Names){sources, json_count(from)};
  bool fits = json_count(shape) < MAX_RANK;
  for (size_t i = 0; fits && i < json_count(from); i++)
    fits = (sources[i] = json_object_get_string(json_item(from, i))) != NULL;
  column->row = (Shape){.dtype = column->dtype};
  for (; fits && (size_t)column->row.rank < json_count(shape); column->row.rank++)
    fits = (column->row.dims[column->row.rank] =
                json_object_get_int64(json_item(shape, (size_t)column->row.rank))) > 0;
  return fits ? shape_check(&column->row, error)
              : fail(error, HANSA_DATA_ERROR, "the description of the column '%s' is damaged",
                     column->name);
}

bool batch_columns_read(const json_object *array, Arena *arena, BatchColumns *batch, Error *error) {
  *batch = (BatchColumns){.count = json_count(array)};
  if (batch->count > MAX_BATCH_COLUMNS)
    return fail(error, HANSA_LIMIT_ERROR, "a batch has at most %d columns", MAX_BATCH_COLUMNS);
  for (size_t i = 0; i < batch->count; i++) {
    const json_object *entry = json_item(array, i);
    const char *encoding = json_member_text(entry, "encoding");
    BatchColumn *column = &batch->items[i];
    *column = (BatchColumn){.encoding = encoding_named(encoding),
                            .dtype = dtype_from_name(encoding, strlen(encoding)),
                            .is_input = json_member_flag(entry, "input"),
                            .takes_several = json_member_flag(entry, "several"),
                            .least = read_bound(entry, "min", -INFINITY),
                            .most = read_bound(entry, "max", INFINITY)};
    batch->compares_rows |= json_member_flag(entry, "whole_client");
    batch->test_rows = json_object_get_uint64(json_object_object_get(entry, "test_rows"));
    snprintf(column->name, sizeof column->name, "%s", json_member_text(entry, "name"));
    if (column->dtype != DTYPE_INVALID && !read_plain(entry, arena, column, error)) return false;
  }
  if (batch_columns_check(batch, error)) return true;
  error->status = HANSA_DATA_ERROR;
  return false;
}
