/* TFF's SQLite data sets. They have no index, so a split is read in one scan, a record at a time.
 */
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "data/readers/sources.h"
#include "data/readers/tf_example.h"

typedef struct {
  sqlite3 *database;
  sqlite3_stmt *statement;
  const char *path;
  Error *error;
} Reading;

static bool refuse(const Reading *reading) {
  error_set(reading->error, HANSA_DATA_ERROR, "cannot read '%s': %s", reading->path,
            sqlite3_errmsg(reading->database));
  return fail_hint(reading->error,
                   "a TFF data set has a table `examples`; export any other as CSV");
}

/* The text, unless it is NULL, is the query's ?1. */
static bool ask(Reading *reading, const char *query, const char *text) {
  sqlite3_finalize(reading->statement);
  return (sqlite3_prepare_v2(reading->database, query, -1, &reading->statement, NULL) ==
              SQLITE_OK &&
          (text == NULL ||
           sqlite3_bind_text(reading->statement, 1, text, -1, SQLITE_TRANSIENT) == SQLITE_OK)) ||
         refuse(reading);
}

static bool next_row(Reading *reading) {
  int status = sqlite3_step(reading->statement);
  return status == SQLITE_ROW || (status != SQLITE_DONE && refuse(reading));
}

static const char *text_at(const Reading *reading, int column) {
  const char *text = (const char *)sqlite3_column_text(reading->statement, column);
  return text != NULL ? text : "";
}

/* A view could run for ever, so only tables are read. */
static bool open_file(Reading *reading) {
  return (sqlite3_open_v2(reading->path, &reading->database, SQLITE_OPEN_READONLY, NULL) ==
              SQLITE_OK &&
          sqlite3_db_config(reading->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) ==
              SQLITE_OK) ||
         refuse(reading);
}

static void close_file(Reading *reading) {
  sqlite3_finalize(reading->statement);
  sqlite3_close(reading->database);
}

static bool holds(const DataRequest *request, const char *path, bool test_part) {
  (void)request;
  if (!file_starts_with(path, "SQLite format 3", sizeof "SQLite format 3")) return false;
  Reading reading = {.path = path, .error = &(Error){0}};
  bool found =
      !test_part ||
      (open_file(&reading) &&
       ask(&reading, "SELECT 1 FROM client_metadata WHERE split_name LIKE '%test'", NULL) &&
       next_row(&reading));
  close_file(&reading);
  return found;
}

/* --split is a split's name, or the start of NAME_train and NAME_test. */
static bool choose_split(Reading *reading, const char *asked, bool test_part, Label *split) {
  const char *part = test_part ? "test" : "train";
  Label joined;
  snprintf(joined.text, sizeof joined.text, "%s%s%s", asked != NULL ? asked : "",
           asked != NULL ? "_" : "", part);
  Text names = {0};
  size_t count = 0;
  bool found = false;
  if (!ask(reading, "SELECT DISTINCT split_name FROM client_metadata ORDER BY 1", NULL))
    return false;
  while (!found && next_row(reading)) {
    snprintf(split->text, sizeof split->text, "%s", text_at(reading, 0));
    found = strcmp(split->text, joined.text) == 0 ||
            (asked != NULL && !test_part && strcmp(split->text, asked) == 0);
    if (count < 20) text_add(&names, "%s'%s'", count > 0 ? ", " : "", split->text);
    count++;
  }
  found = found || (asked == NULL && count == 1);
  if (!found && reading->error->status == HANSA_OK) {
    error_set(reading->error, HANSA_DATA_ERROR, "'%s' has no split '%s', but has %s", reading->path,
              joined.text, names.items != NULL ? names.items : "none");
    error_set_hint(
        reading->error,
        "--split NAME reads NAME_train and NAME_test, or with --test-fraction just NAME");
  }
  memory_free(names.items);
  return found;
}

static bool read_split(Reading *reading, const char *split, ExampleReader *reader) {
  Error *error = reading->error;
  if (!ask(reading, "SELECT count(*) FROM examples WHERE split_name = ?1", split) ||
      !next_row(reading))
    return false;
  reader->row_count = (size_t)sqlite3_column_int64(reading->statement, 0);
  if (!ask(reading,
           "SELECT client_id, serialized_example_proto FROM examples WHERE split_name = ?1", split))
    return false;
  while (next_row(reading)) {
    const char *client = text_at(reading, 0);
    const void *record = sqlite3_column_blob(reading->statement, 1);
    if (!examples_add_owner(reader->examples, client, strlen(client), error) ||
        !tf_example_add(reader, record != NULL ? record : "",
                        (size_t)sqlite3_column_bytes(reading->statement, 1), error))
      return fail_note(error, "in '%s', at client '%s'", reading->path, client);
  }
  return error->status == HANSA_OK &&
         (reader->added == reader->row_count ||
          fail(error, HANSA_DATA_ERROR, "'%s' shrank while it was read", reading->path));
}

static bool read_file(const DataRequest *request, const char *path, bool test_part,
                      Examples *examples, Error *error) {
  Reading reading = {.path = path, .error = error};
  Label split;
  bool ok = open_file(&reading) &&
            choose_split(&reading, request->options->split, test_part, &split) &&
            read_split(&reading, split.text,
                       &(ExampleReader){.request = request, .examples = examples, .path = path});
  close_file(&reading);
  return ok;
}

const Format tff_sqlite = {"sqlite", true, holds, read_file};
