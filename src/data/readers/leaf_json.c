/* LEAF's format: {"users": [...], "user_data": {"id": {"x": [...], "y": [...]}, ...}}.
   json-c takes 16 times the text's size, so it is given one client at a time. */
#include <dirent.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "data/readers/sources.h"

enum { FEMNIST_SIDE = 28 };

typedef struct {
  const DataRequest *request;
  Examples *examples;
  TextStream text;
  size_t offset, line;
  json_tokener *tokener;
  bool found_data;
} Reader;

static bool refuse(const Reader *reader, const char *fault, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "'%s' is not LEAF JSON: %s on line %zu",
            reader->text.bytes.path, fault, reader->line);
  return fail_hint(error, "LEAF is one object, whose user_data maps each client to its x and y");
}

static void advance(Reader *reader, size_t count) {
  for (; count > 0; count--) reader->line += reader->text.chunk[reader->offset++] == '\n';
}

/* The next character that is not a space, which is NUL at the end. */
static bool peek(Reader *reader, bool skips_spaces, char *next, Error *error) {
  TextStream *text = &reader->text;
  for (;;) {
    for (; reader->offset < text->length; advance(reader, 1)) {
      *next = text->chunk[reader->offset];
      if (*next == '\0') return refuse(reader, "a NUL byte", error);
      if (!skips_spaces || strchr(" \t\r\n", *next) == NULL) return true;
    }
    *next = '\0';
    if (text->invalid) return refuse(reader, "text that is not UTF-8", error);
    if (text->ended) return true;
    reader->offset = 0;
    if (!text_stream_next(text, error)) return false;
  }
}

static bool take(Reader *reader, const char *allowed, char *taken, Error *error) {
  if (!peek(reader, true, taken, error)) return false;
  if (*taken == '\0') return refuse(reader, "the file ends too soon", error);
  if (strchr(allowed, *taken) == NULL) return refuse(reader, "an unexpected character", error);
  advance(reader, 1);
  return true;
}

/* JSON's null is NULL. */
static bool take_value(Reader *reader, json_object **value, Error *error) {
  json_tokener_reset(reader->tokener);
  for (char next;;) {
    if (!peek(reader, false, &next, error)) return false;
    if (next == '\0') return refuse(reader, "the file ends too soon", error);
    *value = json_tokener_parse_ex(reader->tokener, reader->text.chunk + reader->offset,
                                   (int)(reader->text.length - reader->offset));
    advance(reader, json_tokener_get_parse_end(reader->tokener));
    enum json_tokener_error status = json_tokener_get_error(reader->tokener);
    if (status == json_tokener_success) return true;
    if (status != json_tokener_continue)
      return refuse(reader, json_tokener_error_desc(status), error);
  }
}

typedef bool MemberReader(Reader *reader, const char *key, Error *error);

static bool take_object(Reader *reader, MemberReader *take_member, Error *error) {
  char mark;
  if (!take(reader, "{", &mark, error) || !peek(reader, true, &mark, error)) return false;
  if (mark == '}') advance(reader, 1);
  while (mark != '}') {
    json_object *key = NULL;
    bool ok = take_value(reader, &key, error) &&
              (json_object_is_type(key, json_type_string) ||
               refuse(reader, "a key that is not text", error)) &&
              take(reader, ":", &mark, error) &&
              take_member(reader, json_object_get_string(key), error) &&
              take(reader, ",}", &mark, error);
    json_object_put(key);
    if (!ok) return false;
  }
  return true;
}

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

static bool take_client(Reader *reader, const char *id, Error *error) {
  json_object *client = NULL;
  bool ok = take_value(reader, &client, error) &&
            (add_client(reader, id, client, error) ||
             fail_note(error, "at client '%s' of '%s'", id, reader->text.bytes.path));
  json_object_put(client);
  return ok;
}

static bool take_top_member(Reader *reader, const char *key, Error *error) {
  if (strcmp(key, "user_data") == 0) {
    reader->found_data = true;
    return take_object(reader, take_client, error);
  }
  json_object *unused = NULL;
  bool ok = take_value(reader, &unused, error);
  json_object_put(unused);
  return ok;
}

static bool read_file(const DataRequest *request, const char *path, Examples *examples,
                      Error *error) {
  Reader reader = {request, examples, .line = 1, .tokener = json_tokener_new()};
  if (reader.tokener == NULL)
    return fail(error, HANSA_NO_MEMORY, "out of memory while reading JSON");
  char rest;
  bool ok = text_stream_open(&reader.text, path, NULL, NULL, error) &&
            take_object(&reader, take_top_member, error) && peek(&reader, true, &rest, error) &&
            (rest == '\0' || refuse(&reader, "more after the object", error)) &&
            (reader.found_data || refuse(&reader, "no user_data by its end", error));
  text_stream_close(&reader.text);
  json_tokener_free(reader.tokener);
  return ok;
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
  if (!is_folder(path)) return !test_part && is_json_name(path);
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
