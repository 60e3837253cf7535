#include "data/readers/sources.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "data/readers/synthetic.h"

bool file_starts_with(const char *path, const char *magic, size_t length) {
  if (!file_is_regular(path)) return false;
  char start[32];
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool found =
      read(file, start, sizeof start) >= (ssize_t)length && memcmp(start, magic, length) == 0;
  close(file);
  return found;
}

/* NULL is a table. */
static bool identify(const DataRequest *request, const char *path, const Format **format,
                     bool *may_have_sheets, Error *error) {
  static const Format *const formats[] = {&npy_folder, &idx_folder, &tff_sqlite, &leaf_json};
  *format = NULL;
  if (attached_tensor(request->options->attachments, path) != NULL) return true;
  struct stat status = {0};
  if (!npy_folder.holds(request, path, false) && stat(path, &status) != 0)
    return fail_file("open", path, error);
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    *format = formats[i];
    if (formats[i]->holds(request, path, false) || formats[i]->holds(request, path, true))
      return true;
  }
  *format = NULL;
  TableKind kind;
  if (!table_kind_of(path, NULL, &kind, error)) return false;
  *may_have_sheets |= kind == TABLE_WORKBOOK || S_ISFIFO(status.st_mode);
  if (!S_ISDIR(status.st_mode)) return true;
  error_set(error, HANSA_DATA_ERROR, "the folder '%s' holds no %s.npy, IDX files or LEAF JSON",
            path, batch_columns_first_name(request->batch));
  return fail_hint(error, "to read the tables in it, name them, as in %s/*.csv", path);
}

static bool identify_all(const DataRequest *request, const Format **format, Error *error) {
  const DataOptions *options = request->options;
  const char *first = options->paths.items[0];
  bool may_have_sheets = false;
  if (!identify(request, first, format, &may_have_sheets, error)) return false;
  size_t count = options->paths.count;
  for (size_t i = 1; i < count + options->test_paths.count; i++) {
    const char *path = i < count ? options->paths.items[i] : options->test_paths.items[i - count];
    const Format *other;
    if (!identify(request, path, &other, &may_have_sheets, error)) return false;
    if (other != *format)
      return fail(error, HANSA_USAGE_ERROR, "'%s' and '%s' are different kinds of data", first,
                  path);
  }
  /* A run lends its flags to new data, which may be of another kind. */
  if (options->sheet != NULL && !may_have_sheets && !request->is_new_data &&
      options->trained_rows == NULL)
    return fail(error, HANSA_USAGE_ERROR, "--sheet is for workbooks, and '%s' is not one", first);
  bool takes_several = *format == NULL || *format == &leaf_json;
  return takes_several || (count == 1 && options->test_paths.count <= 1) ||
         fail(error, HANSA_USAGE_ERROR, "give one %s data set at a time", (*format)->name);
}

/* Reads each path's test part if that is wanted and there, or if it has no other. */
static bool read_paths(const DataRequest *request, const Format *format, Names paths,
                       bool wants_test, Examples *examples, Error *error) {
  const DataOptions *options = request->options;
  for (size_t i = 0; i < paths.count; i++) {
    const char *path = paths.items[i];
    bool test_part = wants_test && format->holds(request, path, true);
    if (test_part && request->is_new_data && format->holds(request, path, false))
      data_warn(options, "'%s' has a test set, so that is what is read", path);
    if (!format->read(request, path, test_part, examples, error)) return false;
  }
  return (examples->reads_test ? examples->test_count : examples->count) > 0 ||
         fail(error, HANSA_DATA_ERROR, "'%s' holds no examples", paths.items[0]);
}

static bool read_format(const DataRequest *request, const Format *format, Examples *examples,
                        Error *error) {
  const DataOptions *options = request->options;
  if (!request_refuse_table_flags(request, format->has_fields, error) ||
      !read_paths(request, format, options->paths,
                  request->is_new_data && options->trained_rows == NULL, examples, error))
    return false;
  Names test = options->test_paths;
  if (test.count == 0 && !request->asks_for_split && !request->is_new_data &&
      options->paths.count == 1 && format->holds(request, options->paths.items[0], true))
    test = options->paths;
  examples->reads_test = true;
  return (test.count == 0 || read_paths(request, format, test, true, examples, error)) &&
         examples_keep_values(examples, error);
}

/* Features of a table mean nothing apart from its columns, and the reverse. */
static bool set_format(const DataRequest *request, const char *name, Dataset *dataset,
                       Error *error) {
  if (request->purpose == FOR_ANALYSIS && strcmp(name, "table") != 0)
    return fail(error, HANSA_DATA_ERROR, "analysis needs a table, but '%s' is %s data",
                request->options->paths.items[0], name);
  if (strcmp(name, "table") != 0 && strcmp(name, npy_folder.name) != 0 &&
      !request_refuse_plain_columns(request, error))
    return false;
  if (!request->is_new_data) dataset->format = name;
  bool was_table = strcmp(dataset->format, "table") == 0;
  return was_table == (strcmp(name, "table") == 0) ||
         fail(error, HANSA_DATA_ERROR, "the model was trained on %s data, but '%s' is %s data",
              dataset->format, request->options->paths.items[0], name);
}

bool sources_read(const DataRequest *request, Dataset *dataset, Table *table, Examples *examples,
                  Error *error) {
  const DataOptions *options = request->options;
  if (synthetic_is_named(options->paths.items[0])) {
    if (options->paths.count + options->test_paths.count > 1)
      return fail(error, HANSA_USAGE_ERROR, "'synthetic' does not go with other data");
    return set_format(request, "synthetic", dataset, error) &&
           request_refuse_table_flags(request, false, error) &&
           synthetic_generate(options->seed, examples, error);
  }
  const Format *format;
  if (!identify_all(request, &format, error) ||
      !set_format(request, format != NULL ? format->name : "table", dataset, error))
    return false;
  if (options->split != NULL && format != &tff_sqlite && !request->has_schema)
    return fail(error, HANSA_USAGE_ERROR, "--split is for SQLite files, and '%s' is not one",
                options->paths.items[0]);
  return format != NULL ? read_format(request, format, examples, error)
                        : table_read(request, dataset, table, examples, error);
}

bool sources_are_tables(const DataOptions *options, const Dataset *dataset, bool *are_tables,
                        Error *error) {
  DataRequest request;
  const Format *format = NULL;
  bool ok = request_parse(options, FOR_INSPECTION, dataset, &request, error) &&
            identify(&request, options->paths.items[0], &format, &(bool){false}, error);
  *are_tables = format == NULL;
  return ok;
}
