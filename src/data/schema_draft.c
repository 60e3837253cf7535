#include "data/schema_draft.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json.h"

static const char bounds[] = "{\"min\": null, \"max\": null}",
                  dates[] = "{\"min\": \"YYYY-MM-DD\", \"max\": \"YYYY-MM-DD\"}",
                  levels[] = "{\"levels\": []}";

static bool add_entry(const char *name, const char *blank, Text *text, Error *error) {
  json_object *quoted = json_object_new_string(name);
  const char *key = quoted != NULL ? json_text(quoted, false, error) : NULL;
  if (key != NULL)
    text_add(text, "%s\n  %s: %s", text->count > 0 ? "," : "{\"columns\": {", key, blank);
  json_object_put(quoted);
  return key != NULL || fail(error, HANSA_NO_MEMORY, "out of memory while drafting a schema");
}

static char *draft(const Dataset *dataset, Error *error) {
  Text text = {0};
  bool ok = true;
  for (const Column *column = dataset->columns;
       ok && column < dataset->columns + dataset->column_count; column++)
    ok = column->use > COLUMN_CATEGORY || add_entry(column->name,
                                                    column->is_date                ? dates
                                                    : column->use == COLUMN_NUMBER ? bounds
                                                                                   : levels,
                                                    &text, error);
  /* The schema knows an array's labels as "label", however many a row has. */
  bool is_table = strcmp(dataset->format, "table") == 0,
       are_numbers = dataset->label_columns != NULL;
  size_t count = dataset->positive != NULL || dataset->label_encoding == ENCODING_NONE ? 0
                 : is_table && are_numbers ? dataset->labels_per_row
                                           : 1;
  for (size_t i = 0; ok && i < count; i++)
    ok = add_entry(is_table ? dataset_label_name(dataset, i) : "label",
                   are_numbers ? bounds : levels, &text, error);
  if (text.count == 0) text_add(&text, "{\"columns\": {");
  text_add(&text, "\n}}\n");
  if (ok) return text_finish(&text, error);
  memory_free(text.items);
  return NULL;
}

static bool may_take(const char *path, const char *contents) {
  size_t length;
  char *found = file_read(path, strlen(contents), &length, &(Error){0});
  bool is_same = found != NULL && strcmp(found, contents) == 0;
  memory_free(found);
  return is_same || access(path, F_OK) != 0;
}

/* Writes it as STEM.json, or as STEM-2.json and so on where that would replace other text. Gives
 * the path, for memory_free. */
static char *write_draft(const Dataset *dataset, const char *stem, Error *error) {
  char *contents = draft(dataset, error), *path = NULL;
  for (int number = 1; contents != NULL; number++) {
    Text name = {0};
    text_add(&name, number == 1 ? "%s.json" : "%s-%d.json", stem, number);
    if ((path = text_finish(&name, error)) == NULL || may_take(path, contents)) break;
    memory_free(path);
  }
  bool ok = path != NULL && file_replace(path, contents, strlen(contents), error);
  memory_free(contents);
  if (ok) return path;
  memory_free(path);
  return NULL;
}

/* The draft goes beside the run's folder, which is removed as the run has not begun. */
bool schema_draft_ask(const char *out, const Dataset *dataset, Error *error) {
  size_t length = out != NULL ? strlen(out) : 0;
  while (length > 1 && out[length - 1] == '/') length--;
  Path stem = {"schema"};
  if (length > 0 && out[length - 1] != '.')
    snprintf(stem.text, sizeof stem.text, "%.*s-schema", (int)length, out);
  Error cause = {0};
  char *path = write_draft(dataset, stem.text, &cause);
  if (cause.status == HANSA_NO_MEMORY) return *error = cause, false;
  error_set(error, HANSA_DATA_ERROR,
            "a private run needs a schema, since the epsilon would not cover ranges, levels or "
            "classes that came from the rows");
  if (path != NULL)
    error_set_hint(error,
                   "a draft is in '%s'; fill it in from what is known without the rows, and "
                   "give it to --schema",
                   path);
  else
    error_set_hint(error,
                   "write one as docs/privacy.md shows, for --schema; no draft was saved (%s)",
                   cause.message);
  memory_free(path);
  return false;
}
