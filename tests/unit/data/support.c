#include "data/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

static char folder[] = "/tmp/hansa-data-XXXXXX";
static Arena kept;
static Text warnings;

void data_test_start(void) { cr_assert(mkdtemp(folder) != NULL && chdir(folder) == 0); }

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

void data_test_end(void) {
  nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  arena_destroy(&kept);
  memory_free(warnings.items);
}

const char *write_bytes(const char *path, const void *bytes, size_t length) {
  gzFile file = gzopen(path, strstr(path, ".gz") != NULL ? "wb" : "wbT");
  cr_assert(file != NULL && gzfwrite(bytes, 1, length, file) == length && gzclose(file) == Z_OK);
  return path;
}

const char *write_text(const char *path, const char *text) {
  return write_bytes(path, text, strlen(text));
}

const char *write_npy(const char *path, const char *descr, const char *shape, const void *bytes,
                      size_t length) {
  char dictionary[118];
  snprintf(dictionary, sizeof dictionary,
           "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, shape);
  Text file = {0};
  text_add_bytes(&file, "\x93NUMPY\1\0\x76\0", 10);
  text_add(&file, "%-117s\n", dictionary);
  text_add_bytes(&file, bytes, length);
  write_bytes(path, file.items, file.count);
  memory_free(file.items);
  return path;
}

const char *shared_data(const char *name) {
  Error error = {0};
  char *path = file_join(HANSA_SOURCE_ROOT "/../shared/data", name, &error);
  cr_assert(path != NULL && arena_adopt(&kept, memory_free, path, &error));
  if (access(path, R_OK) != 0) cr_skip_test("there is no %s", path);
  return path;
}

static void remember(void *context, const char *message) { text_add(context, "%s\n", message); }

static void release_dataset(void *dataset) { dataset_destroy(dataset); }

static Dataset *try_load(DataOptions options, Error *error) {
  memory_free(warnings.items);
  warnings = (Text){0};
  options.warn = remember;
  options.warn_context = &warnings;
  Dataset *dataset = dataset_load(&options, error);
  cr_assert(arena_adopt(&kept, release_dataset, dataset, error));
  return dataset;
}

const Dataset *load(DataOptions options) {
  Error error = {0};
  const Dataset *dataset = try_load(options, &error);
  cr_assert(dataset != NULL, "%s; %s", error.message, error.hint);
  return dataset;
}

void refuse(DataOptions options, const char *expected) {
  Error error = {0};
  cr_assert(try_load(options, &error) == NULL, "it loads, instead of saying: %s", expected);
  cr_assert(strstr(error.message, expected) != NULL || strstr(error.hint, expected) != NULL,
            "\"%s; %s\" does not say: %s", error.message, error.hint, expected);
}

bool warned(const char *expected) {
  return warnings.items != NULL && strstr(warnings.items, expected) != NULL;
}

const float *features_at(const Dataset *dataset, const Rows *rows, size_t position) {
  return (const float *)rows->columns[STORED_FEATURES] +
         rows_at(rows, position) * shape_elements(&dataset->example);
}

int32_t class_at(const Rows *rows, size_t position) {
  int32_t bits;
  memcpy(&bits, (const char *)rows->columns[STORED_LABELS] + rows_at(rows, position) * sizeof bits,
         sizeof bits);
  return bits;
}

static bool same_range(const Dataset *dataset, const Rows *a, const Rows *b, size_t client) {
  RowRange left = a->ranges != NULL ? a->ranges[client] : (RowRange){0, (uint32_t)a->count};
  RowRange right = b->ranges != NULL ? b->ranges[client] : (RowRange){0, (uint32_t)b->count};
  bool same = left.count == right.count;
  for (size_t i = 0; same && i < left.count; i++)
    same = class_at(a, left.first + i) == class_at(b, right.first + i) &&
           memcmp((const void *)features_at(dataset, a, left.first + i),
                  (const void *)features_at(dataset, b, right.first + i),
                  shape_bytes(&dataset->example)) == 0;
  return same;
}

void assert_same_data(const Dataset *a, const Dataset *b, const char *context) {
  cr_assert(shape_equal(&a->example, &b->example) && a->client_count == b->client_count &&
                a->class_count == b->class_count,
            "the shape differs with %s", context);
  for (size_t i = 0; i < a->client_count; i++)
    cr_assert(strcmp(a->client_ids[i], b->client_ids[i]) == 0 &&
                  same_range(a, &a->train, &b->train, i) && same_range(a, &a->test, &b->test, i),
              "client '%s' differs with %s", a->client_ids[i], context);
}
