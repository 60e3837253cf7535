/* `hansa data DATA --schema FILE` tells an owner whether a table fits a study's schema. */
#include <string.h>

#include "commands/data_request.h"
#include "data/cells/unicode.h"
#include "data/schema_check.h"

static void add_member(Text *text, const char *lead, const json_object *fault, const char *key) {
  if (*json_member_text(fault, key) == '\0') return;
  text_add(text, "%s", lead);
  unicode_show(text, json_member_text(fault, key), SIZE_MAX);
}

static char *list_faults(const DataOptions *data, const json_object *faults, Error *error) {
  Text text = {0};
  for (size_t i = 0; i < json_count(faults); i++) {
    const json_object *fault = json_item(faults, i);
    if (data->paths.count + data->test_paths.count > 1) add_member(&text, "\n  in ", fault, "file");
    add_member(&text, "\n  ", fault, "fault");
    add_member(&text, "\n    cure: ", fault, "cure");
    add_member(&text, "; or add ", fault, "flags");
  }
  return text_finish(&text, error);
}

/* An error has room for only a few, so a longer list goes just before it. */
static bool refuse(Job *job, const DataOptions *data, const json_object *faults, Error *error) {
  size_t count = json_count(faults);
  char *list = list_faults(data, faults, error);
  if (list == NULL) return false;
  Text text = {0};
  text_add(&text, "'%s' does not fit the schema '%s', and has %zu fault%s", data->paths.items[0],
           data->schema, count, count == 1 ? "" : "s");
  int length = (int)text.count;
  text_add(&text, ":%s", list);
  memory_free(list);
  char *message = text_finish(&text, error);
  if (message == NULL) return false;
  if (strlen(message) < sizeof error->message) {
    error_set(error, HANSA_DATA_ERROR, "%s", message);
  } else {
    job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_WARNING, .text = message});
    error_set(error, HANSA_DATA_ERROR, "%.*s, which the warning above lists", length, message);
  }
  memory_free(message);
  return false;
}

bool data_check_schema(Job *job, const DataOptions *data, Error *error) {
  json_object *report = json_object_new_object();
  bool ok = schema_check(data, report, error);
  const json_object *faults = json_object_object_get(report, "faults");
  bool fits = json_count(faults) == 0;
  Text text = {0};
  if (ok) text_add(&text, "%s", "");
  if (ok && fits) {
    text_add(&text, "The data fits the schema: %.0f rows and %.0f columns were checked.",
             json_member_number(report, "rows"), json_member_number(report, "columns"));
    if (data->labels.count == 0 && data->batch == NULL && data->text == NULL)
      text_add(&text, "\nA site with this schema also needs --label, if its data is a table.");
  }
  ok = ok && json_attach_flag(report, "fits", fits, error) &&
       job_result(job, &text, report, error) && (fits || refuse(job, data, faults, error));
  memory_free(text.items);
  json_object_put(report);
  return ok;
}
