#include "data/schema_draft.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json.h"

static bool add_entry(const char *name, bool is_number, Text *text, Error *error) {
  json_object *quoted = json_object_new_string(name);
  const char *key = quoted != NULL ? json_text(quoted, false, error) : NULL;
  if (key != NULL)
    text_add(text, "%s\n  %s: %s", text->count > 0 ? "," : "{\"columns\": {", key,
             is_number ? "{\"min\": null, \"max\": null}" : "{\"levels\": []}");
  json_object_put(quoted);
  return key != NULL || fail(error, HANSA_NO_MEMORY, "out of memory while drafting a schema");
}

static char *draft(const Dataset *dataset, Error *error) {
  Text text = {0};
  bool ok = true;
  for (const Column *column = dataset->columns;
       ok && column < dataset->columns + dataset->column_count; column++)
    ok = column->use > COLUMN_CATEGORY ||
         add_entry(column->name, column->use == COLUMN_NUMBER, &text, error);
  if (ok && dataset->positive == NULL && dataset->task != TASK_CLUSTERING)
    ok = add_entry(dataset->label_name, dataset->task == TASK_REGRESSION, &text, error);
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

char *schema_draft_write(const Dataset *dataset, const char *stem, Error *error) {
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
