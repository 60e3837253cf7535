/* `hansa data --made-up N` writes random rows with the columns of a study. */
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "commands/data_request.h"
#include "coordinator/comparison/differences.h"
#include "coordinator/comparison/likeness.h"
#include "coordinator/withheld.h"
#include "data/cells/spellings.h"
#include "formats/csv_text.h"
#include "programs/task.h"
#include "render/terminal.h"

static bool has_column(const MadeUpRows *rows, const char *name) {
  for (size_t i = 0; i < rows->columns.count; i++)
    if (strcasecmp(rows->columns.items[i].name, name) == 0) return true;
  return false;
}

/* It holds the sites' names, or else a few that are made up too. */
static bool add_client_columns(Names columns, const SiteColumns *sites, MadeUpRows *rows,
                               Error *error) {
  static const char *const usual[] = {"east", "north", "south", "west"};
  Names clients = {usual, COUNT_OF(usual)};
  if (sites != NULL) {
    const char **names = arena_allocate(&rows->arena, sites->site_count, sizeof *names, error);
    if (names == NULL) return false;
    for (size_t i = 0; i < sites->site_count; i++) names[i] = sites->sites[i].worker->name;
    clients = (Names){names, sites->site_count};
  }
  for (size_t i = 0; i < columns.count; i++)
    if (!has_column(rows, columns.items[i]) &&
        !list_push(&rows->columns, ((MadeUpColumn){columns.items[i], .levels = clients}), error))
      return false;
  return true;
}

static void add_flag(Text *flags, const char *name, const char *value) {
  text_add(flags, "%s--%s%c", flags->count > 0 ? " " : "", name, *value == '-' ? '=' : ' ');
  text_add_shell_word(flags, value);
}

/* The file has a ' before any level that a spreadsheet would run, such as ++. */
static void add_maps(Text *flags, const MadeUpColumn *column) {
  Text cell = {0};
  for (size_t i = 0; i < column->levels.count && !cell.failed; i++, cell.count = 0) {
    const char *level = column->levels.items[i];
    csv_add_cell(&cell, level);
    if (cell.count == 0 || cell.items[*cell.items == '"'] != '\'' || *level == '\'' ||
        strchr(level, '=') != NULL)
      continue;
    cell.count = 0;
    text_add(&cell, "%s:'%s=%s", column->name, level, level);
    if (!cell.failed) add_flag(flags, "map", cell.items);
  }
  flags->failed |= cell.failed;
  memory_free(cell.items);
}

/* Sites give themselves these, and a job on the file must be told. */
static char *list_flags(const MadeUpRows *rows, Names client_columns, Error *error) {
  Text flags = {0};
  text_add(&flags, "%s", "");
  for (size_t i = 0; i < client_columns.count; i++)
    add_flag(&flags, "client-column", client_columns.items[i]);
  for (size_t i = 0; i < rows->columns.count; i++) {
    const MadeUpColumn *column = &rows->columns.items[i];
    if (column->is_label)
      add_flag(&flags, "label", column->name);
    else if (column->levels.count > 0 && !names_hold(client_columns, column->name) &&
             texts_are_numbers(column->levels.items, column->levels.count))
      add_flag(&flags, "categorical", column->name);
    add_maps(&flags, column);
  }
  if (rows->positive != NULL) add_flag(&flags, "positive", rows->positive);
  if (rows->task != NULL && strcmp(rows->task, OWN_TASK) != 0) add_flag(&flags, "task", rows->task);
  return text_finish(&flags, error);
}

/* A job that runs on the rows would still be refused there. */
static bool warn_of_differences(Job *job, SiteColumns *sites, Error *error) {
  json_object *found = json_object_new_object();
  bool ok = differences_attach(sites, found, error);
  const json_object *differences = json_object_object_get(found, "differences");
  size_t count = 0;
  for (size_t i = 0; i < json_count(differences); i++)
    count += json_object_object_get(json_item(differences, i), "cure") != NULL;
  if (ok && count > 0)
    job_say(job, HANSA_EVENT_WARNING,
            "the sites' columns differ in %zu way%s, so a job that runs on these rows may still be "
            "refused; leave out --made-up and --output to see how",
            count, count == 1 ? "" : "s");
  json_object_put(found);
  return ok;
}

static bool tell(Job *job, const DataCommandRequest *request, const MadeUpRows *rows,
                 json_object *withheld, Error *error) {
  char *flags = list_flags(rows, request->data.client_columns, error);
  if (flags == NULL) return false;
  json_object *result = json_object_new_object(), *columns = NULL;
  bool ok =
      json_attach_text(result, "output", request->output, error) &&
      json_attach(result, "rows", json_object_new_uint64(request->made_up_count), error) != NULL &&
      json_attach_text(result, "flags", flags, error) && withheld_attach(withheld, result, error) &&
      (columns = json_attach(result, "columns", json_object_new_array(), error)) != NULL;
  for (size_t i = 0; ok && i < rows->columns.count; i++)
    ok = json_attach_text(columns, NULL, rows->columns.items[i].name, error);
  Text text = {0};
  text_add(&text, "Wrote %zu made-up rows of %zu columns to '%s'.", request->made_up_count,
           rows->columns.count, request->output);
  if (*flags != '\0')
    draw_line(&text, "To train on them as the study would, add:"), draw_line(&text, flags);
  ok = ok && job_result(job, &text, result, error);
  memory_free(text.items);
  memory_free(flags);
  json_object_put(result);
  return ok;
}

static bool check_has_columns(const MadeUpRows *rows, bool at_sites, Error *error) {
  if (rows->columns.count > 0) return true;
  if (!at_sites) return fail(error, HANSA_DATA_ERROR, "the schema lists no columns");
  error_set(error, HANSA_DATA_ERROR, "there is no column that all the sites offer alike");
  return fail_hint(error, "leave out --made-up and --output, to see how they differ");
}

bool data_make_up(Job *job, const DataCommandRequest *request, SiteColumns *sites, Error *error) {
  MadeUpRows rows = {.task = request->data.task};
  Text csv = {0};
  bool ok =
      (sites != NULL ? likeness_find(sites, &rows, error) && warn_of_differences(job, sites, error)
                     : made_up_from_schema(&request->data, &rows, error)) &&
      check_has_columns(&rows, sites != NULL, error) &&
      add_client_columns(request->data.client_columns, sites, &rows, error) &&
      made_up_write(&rows, request->made_up_count, request->data.seed, &csv, error) &&
      file_replace_text(request->output, &csv, error) &&
      tell(job, request, &rows, sites != NULL ? sites->query.withheld : NULL, error);
  memory_free(csv.items);
  made_up_destroy(&rows);
  return ok;
}
