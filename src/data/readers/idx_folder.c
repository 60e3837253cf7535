/* Reads a folder in MNIST's format, with files such as train-images-idx3-ubyte.gz. */
#include <dirent.h>
#include <string.h>

#include "base/file.h"
#include "data/readers/sources.h"
#include "data/readers/stream.h"

enum { UNSIGNED_BYTES = 0x08, NAME_BYTES = 256, CHUNK_BYTES = 1024 * 1024 };

typedef struct {
  char name[NAME_BYTES]; /* "" if there is none */
  bool has_rival;        /* of another data set, not just the same file unpacked */
} Match;

typedef struct {
  char *path;
  Shape shape;
  LIST(uint8_t) bytes;
} IdxFile;

static size_t length_without_gz(const char *name) {
  size_t length = strlen(name);
  return length > 3 && strcmp(name + length - 3, ".gz") == 0 ? length - 3 : length;
}

static Match find_file(const char *folder, bool test_files, const char *role) {
  Match match = {0};
  DIR *listing = opendir(folder);
  if (listing == NULL) return match;
  for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
    const char *name = entry->d_name;
    bool is_test = strstr(name, "t10k") != NULL || strstr(name, "test") != NULL;
    size_t length = length_without_gz(name);
    if (name[0] == '.' || entry->d_type == DT_DIR || strstr(name, role) == NULL ||
        is_test != test_files || length < 5 || length + 3 >= NAME_BYTES ||
        strncmp(name + length - 5, "ubyte", 5) != 0)
      continue;
    match.has_rival |= match.name[0] != '\0' && length_without_gz(match.name) != length;
    match.has_rival |= match.name[0] != '\0' && strncmp(match.name, name, length - 10) != 0;
    if (match.name[0] == '\0' || name[length] == '\0') memcpy(match.name, name, strlen(name) + 1);
  }
  closedir(listing);
  return match;
}

static bool holds(const DataRequest *request, const char *folder, bool test_files) {
  (void)request;
  return find_file(folder, test_files, "images").name[0] != '\0' ||
         find_file(folder, test_files, "labels").name[0] != '\0';
}

static bool read_exactly(Stream *stream, void *bytes, size_t wanted, Error *error) {
  size_t count;
  return stream_read(stream, bytes, wanted, &count, error) &&
         (count == wanted || fail(error, HANSA_DATA_ERROR, "'%s' is cut short", stream->path));
}

static bool read_contents(Stream *stream, IdxFile *file, Error *error) {
  uint8_t word[4];
  if (!read_exactly(stream, word, sizeof word, error)) return false;
  if (word[0] != 0 || word[1] != 0 || word[2] != UNSIGNED_BYTES || word[3] < 1 || word[3] > 4)
    return fail(error, HANSA_DATA_ERROR, "'%s' is not an IDX file of unsigned bytes", file->path);
  file->shape = (Shape){.dtype = DTYPE_UINT8, .rank = word[3]};
  for (int axis = 0; axis < file->shape.rank; axis++) {
    if (!read_exactly(stream, word, sizeof word, error)) return false;
    file->shape.dims[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
  }
  if (!shape_check(&file->shape, error)) return fail_note(error, "while reading '%s'", file->path);
  /* Memory follows the bytes that are really there, not what the header claims. */
  for (size_t left = shape_bytes(&file->shape), count; left > 0; left -= count) {
    count = left < CHUNK_BYTES ? left : CHUNK_BYTES;
    if (!list_reserve(&file->bytes, file->bytes.count + count, error) ||
        !read_exactly(stream, file->bytes.items + file->bytes.count, count, error))
      return false;
    file->bytes.count += count;
  }
  /* Reading past the end makes zlib verify its checksum. */
  size_t extra;
  return stream_read(stream, word, 1, &extra, error) &&
         (extra == 0 ||
          fail(error, HANSA_DATA_ERROR, "'%s' is longer than its header says", file->path));
}

static bool read_file(const char *folder, bool test_files, const char *role, IdxFile *file,
                      Error *error) {
  Match match = find_file(folder, test_files, role);
  if (match.name[0] == '\0' || match.has_rival) {
    error_set(error, HANSA_DATA_ERROR, "'%s' has %s IDX file of %s %s", folder,
              match.has_rival ? "more than one" : "no", test_files ? "test" : "training", role);
    return fail_hint(error, "a folder holds one data set, named as in train-images-idx3-ubyte.gz");
  }
  file->path = file_join(folder, match.name, error);
  Stream stream = {0};
  bool ok = file->path != NULL && stream_open(&stream, file->path, error) &&
            read_contents(&stream, file, error);
  stream_close(&stream);
  return ok;
}

static bool add_images(const IdxFile *images, const IdxFile *classes, Examples *examples,
                       Error *error) {
  Shape shape = images->shape;
  if (shape.rank == 3) shape.dims[shape.rank++] = 1;
  size_t count = (size_t)shape.dims[0];
  if (classes->shape.rank != 1 || classes->bytes.count != count)
    return fail(error, HANSA_DATA_ERROR, "'%s' has %zu labels, but '%s' has %zu images",
                classes->path, classes->bytes.count, images->path, count);
  Cell *labels = examples_add_rows(examples, images->path, &shape, error)
                     ? examples_add_labels(examples, count, error)
                     : NULL;
  float *features = labels != NULL ? examples_allocate_features(examples, count, error) : NULL;
  if (features == NULL) return false;
  float scaled[UINT8_MAX + 1];
  for (int level = 0; level <= UINT8_MAX; level++) scaled[level] = (float)level / UINT8_MAX;
  for (size_t i = 0; i < images->bytes.count; i++) features[i] = scaled[images->bytes.items[i]];
  for (size_t i = 0; i < count; i++) labels[i].number = classes->bytes.items[i];
  examples_set_features(examples, features);
  examples->label_name = "labels";
  examples->labels_are_integers = true;
  return true;
}

static bool read_folder(const DataRequest *request, const char *folder, bool test_files,
                        Examples *examples, Error *error) {
  (void)request;
  IdxFile files[2] = {0};
  bool ok = read_file(folder, test_files, "labels", &files[1], error) &&
            read_file(folder, test_files, "images", &files[0], error) &&
            add_images(&files[0], &files[1], examples, error);
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    memory_free(files[i].path);
    memory_free(files[i].bytes.items);
  }
  return ok;
}

const Format idx_folder = {"idx", false, holds, read_folder};
