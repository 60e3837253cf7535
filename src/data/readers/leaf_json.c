/* LEAF's format: {"users": [...], "user_data": {"id": {"x": [...], "y": [...]}, ...}}.
   json-c takes 16 times the text's size, so it is given one client at a time. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "data/readers/json_stream.h"
#include "data/readers/sources.h"

enum { FEMNIST_SIDE = 28, RECORD_SEARCH_BYTES = 64 * 1024 };

typedef struct {
  const DataRequest *request;
  Examples *examples;
  JsonStream json;
  bool found_data;
} Reader;

static bool is_number(json_object *value) {
  return json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
}

static bool add_values(Examples *examples, json_object *x, Error *error) {
  if (is_number(x)) return examples_add_value(examples, json_object_get_double(x), error);
  if (!json_object_is_type(x, json_type_array))
    return fail(error, HANSA_DATA_ERROR, "x holds %.80s, which is not a number",
                json_object_to_json_string(x));
  for (size_t i = 0, count = json_object_array_length(x); i < count; i++)
    if (!add_values(examples, json_object_array_get_idx(x, i), error)) return false;
  return true;
}

static bool add_label(Examples *examples, json_object *y, Error *error) {
  if (is_number(y)) return examples_add_number_label(examples, json_object_get_double(y), error);
  if (!json_object_is_type(y, json_type_string) && !json_object_is_type(y, json_type_boolean))
    return fail(error, HANSA_DATA_ERROR, "y holds %.80s, which is not a label",
                json_object_to_json_string(y));
  const char *word = json_object_get_string(y);
  return examples_add_word_label(examples, word, strlen(word), error);
}

/* Text, as in LEAF's Shakespeare, has the character that follows it as its label. */
static bool add_text(Examples *examples, json_object *x, json_object *y, Error *error) {
  if (y != NULL && !json_object_is_type(y, json_type_string))
    return fail(error, HANSA_DATA_ERROR, "x is text, but y is not the character that follows it");
  Text text = {0};
  text_add(&text, "%s%s", json_object_get_string(x), y != NULL ? json_object_get_string(y) : "");
  char *joined = text_finish(&text, error);
  bool ok = joined != NULL && examples_add_text(examples, joined, strlen(joined), error);
  memory_free(joined);
  return ok;
}

static bool add_client(Reader *reader, const char *id, json_object *client, Error *error) {
  Examples *examples = reader->examples;
  json_object *xs = json_object_object_get(client, "x"), *ys = json_object_object_get(client, "y");
  bool labelled = reader->request->purpose != FOR_PREDICTION;
  if (!json_object_is_type(xs, json_type_array) ||
      (labelled && !json_object_is_type(ys, json_type_array)))
    return fail(error, HANSA_DATA_ERROR, "a client's data lacks the list x or the list y");
  size_t count = json_object_array_length(xs);
  if (labelled && json_object_array_length(ys) != count)
    return fail(error, HANSA_DATA_ERROR, "x has %zu rows, but y has %zu", count,
                json_object_array_length(ys));
  for (size_t i = 0; i < count; i++) {
    json_object *x = json_object_array_get_idx(xs, i);
    json_object *y = labelled ? json_object_array_get_idx(ys, i) : NULL;
    bool ok = json_object_is_type(x, json_type_string)
                  ? add_text(examples, x, y, error)
                  : add_values(examples, x, error) && (!labelled || add_label(examples, y, error));
    if (!ok || !examples_end_row(examples, error) ||
        (labelled && !examples->reads_test && !examples_add_owner(examples, id, strlen(id), error)))
      return fail_note(error, "in row %zu, counting from 0", i);
  }
  return true;
}

static bool take_client(void *context, const char *id, Error *error) {
  Reader *reader = context;
  json_object *client = NULL;
  bool ok = json_stream_take_value(&reader->json, &client, error) &&
            (add_client(reader, id, client, error) ||
             fail_note(error, "at client '%s' of '%s'", id, reader->json.text.bytes.path));
  json_object_put(client);
  return ok;
}

static bool take_top_member(void *context, const char *key, Error *error) {
  Reader *reader = context;
  if (strcmp(key, "user_data") == 0) {
    reader->found_data = true;
    return json_stream_take_object(&reader->json, take_client, reader, error);
  }
  json_object *unused = NULL;
  bool ok = json_stream_take_value(&reader->json, &unused, error);
  json_object_put(unused);
  return ok;
}

static bool read_file(const DataRequest *request, const char *path, Examples *examples,
                      Error *error) {
  static const char cure[] = "LEAF is one object, whose user_data maps each client to its x and y. "
                             "A table is an array of objects, or has one object on each line";
  Reader reader = {request, .examples = examples};
  JsonStream *json = &reader.json;
  Stream bytes;
  char rest;
  bool ok = stream_open(&bytes, path, error) &&
            json_stream_start(json, bytes, NULL, "LEAF JSON", cure, error) &&
            json_stream_take_object(json, take_top_member, &reader, error) &&
            json_stream_peek(json, &rest, error) &&
            (rest == '\0' || json_stream_refuse(json, "more after the object", error)) &&
            (reader.found_data || json_stream_refuse(json, "no user_data by its end", error));
  json_stream_close(json);
  return ok;
}

/* Whether the file starts with an array, or with several objects, and so is a table. Within one
 * value, an object never follows another without a comma, and no string holds a line's end. */
static bool holds_records(const char *path) {
  char start[RECORD_SEARCH_BYTES + 1];
  size_t length = 0;
  Stream stream;
  Error ignored; /* reading the file reports it */
  if (!file_is_regular(path) || !stream_open(&stream, path, &ignored)) return false;
  if (!stream_read(&stream, start, RECORD_SEARCH_BYTES, &length, &ignored)) length = 0;
  stream_close(&stream);
  start[length] = '\0';
  if (start[strspn(start, "\ufeff \t\r\n")] == '[') return true;
  for (const char *at = start; (at = strchr(at, '}')) != NULL;) {
    size_t gap = strspn(++at, " \t\r\n");
    if (at[gap] == '{' && memchr(at, '\n', gap) != NULL) return true;
  }
  return false;
}

static bool is_json_name(const char *name) {
  const char *suffix = NULL;
  for (const char *at = name; (at = strcasestr(at, ".json")) != NULL; at++) suffix = at;
  return suffix != NULL && (suffix[5] == '\0' || strcasecmp(suffix + 5, ".gz") == 0);
}

static bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
  return compare_ids((*a)->d_name, (*b)->d_name);
}

typedef LIST(char *) Paths;

/* A part is the folder's subfolder train or test. Without one, test files have "test" in their
   names. */
static bool list_part(const char *root, bool test_part, Paths *paths, Error *error) {
  char *inner = file_join(root, test_part ? "test" : "train", error);
  if (inner == NULL) return false;
  const char *folder = is_folder(inner) ? inner : root;
  struct dirent **entries = NULL;
  int count = scandir(folder, &entries, NULL, compare_names);
  bool ok = true;
  for (int i = 0; i < count; i++) {
    const char *name = entries[i]->d_name;
    if (ok && *name != '.' && is_json_name(name) &&
        (folder == inner || (strstr(name, "test") != NULL) == test_part))
      ok = list_push(paths, NULL, error) &&
           (paths->items[paths->count - 1] = file_join(folder, name, error)) != NULL;
    free(entries[i]);
  }
  free(entries);
  memory_free(inner);
  return ok;
}

static void free_paths(Paths *paths) {
  for (size_t i = 0; i < paths->count; i++) memory_free(paths->items[i]);
  memory_free(paths->items);
}

static bool holds(const DataRequest *request, const char *path, bool test_part) {
  (void)request;
  if (!is_folder(path)) return !test_part && is_json_name(path) && !holds_records(path);
  Paths paths = {0};
  Error ignored; /* reading the part reports a lack of memory */
  bool found = !list_part(path, test_part, &paths, &ignored) || paths.count > 0;
  free_paths(&paths);
  return found;
}

static bool read_part(const DataRequest *request, const char *path, bool test_part,
                      Examples *examples, Error *error) {
  Paths paths = {0};
  bool ok = is_folder(path) ? list_part(path, test_part, &paths, error)
                            : read_file(request, path, examples, error);
  for (size_t i = 0; ok && i < paths.count; i++)
    ok = read_file(request, paths.items[i], examples, error);
  free_paths(&paths);
  examples->label_name = "y";
  /* LEAF's labels are classes, also where they are written as 4.0. */
  examples->labels_are_integers = true;
  if (examples->example.dims[0] == FEMNIST_SIDE * FEMNIST_SIDE)
    examples->example = (Shape){DTYPE_FLOAT32, 3, {FEMNIST_SIDE, FEMNIST_SIDE, 1}};
  return ok;
}

const Format leaf_json = {"leaf", false, holds, read_part};
