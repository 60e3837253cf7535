#include "formats/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/json.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are stored little-endian");

/* The limit on the header is the format's own. */
enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 * 1000 * 1000 };
#define MAX_FILE_BYTES ((size_t)1 << 36)

static const char metadata_key[] = "__metadata__";
static const char *const dtype_codes[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = "BOOL",     [DTYPE_UINT8] = "U8",     [DTYPE_INT8] = "I8",
    [DTYPE_UINT16] = "U16",    [DTYPE_INT16] = "I16",    [DTYPE_UINT32] = "U32",
    [DTYPE_INT32] = "I32",     [DTYPE_UINT64] = "U64",   [DTYPE_INT64] = "I64",
    [DTYPE_FLOAT16] = "F16",   [DTYPE_FLOAT32] = "F32",  [DTYPE_FLOAT64] = "F64",
    [DTYPE_BFLOAT16] = "BF16", [DTYPE_COMPLEX64] = "C64"};

/* Where a tensor lies in the data. */
typedef struct {
  int64_t begin, end;
} Extent;

/* Wider elements go first, so that every tensor is aligned although the format has no padding. */
static bool lay_out(const Safetensors *contents, Extent *extents, FilePart *parts, Error *error) {
  for (size_t i = 0; i < contents->tensor_count; i++) {
    const NamedTensor *tensor = &contents->tensors[i];
    if (!shape_check(&tensor->shape, error)) return false;
    if (!shape_is_known(&tensor->shape) || dtype_codes[tensor->shape.dtype] == NULL)
      return fail(error, HANSA_USAGE_ERROR, "safetensors cannot hold '%s', which is %s",
                  tensor->name, shape_label(&tensor->shape).text);
  }
  size_t total = 0;
  for (size_t width = 8; width > 0; width /= 2)
    for (size_t i = 0; i < contents->tensor_count; i++) {
      const Shape *shape = &contents->tensors[i].shape;
      if (dtype_size(shape->dtype) != width) continue;
      extents[i].begin = (int64_t)total;
      total += shape_bytes(shape);
      extents[i].end = (int64_t)total;
      *parts++ = (FilePart){contents->tensors[i].bytes, shape_bytes(shape)};
    }
  return true;
}

static bool build_header(const Safetensors *contents, const Extent *extents, json_object *header,
                         Error *error) {
  json_object *metadata = json_attach(header, metadata_key, json_object_new_object(), error);
  if (metadata == NULL) return false;
  for (size_t i = 0; i < contents->metadata_count; i++)
    if (!json_attach_text(metadata, contents->metadata[i].key, contents->metadata[i].value, error))
      return false;
  for (size_t i = 0; i < contents->tensor_count; i++) {
    const NamedTensor *tensor = &contents->tensors[i];
    const Shape *shape = &tensor->shape;
    if (json_object_object_get_ex(header, tensor->name, NULL))
      return fail(error, HANSA_USAGE_ERROR, "the tensor name '%s' is already taken", tensor->name);
    json_object *entry = json_attach(header, tensor->name, json_object_new_object(), error);
    const int64_t offsets[] = {extents[i].begin, extents[i].end};
    if (!json_attach_text(entry, "dtype", dtype_codes[shape->dtype], error) ||
        !json_attach_integers(entry, "shape", shape->dims, (size_t)shape->rank, error) ||
        !json_attach_integers(entry, "data_offsets", offsets, 2, error))
      return false;
  }
  /* Some readers take empty metadata for that of an unknown framework. */
  if (contents->metadata_count == 0) json_object_object_del(header, metadata_key);
  return true;
}

/* The length and the header, in the arena. */
static bool write_header(const Safetensors *contents, const Extent *extents, Arena *arena,
                         FilePart *part, Error *error) {
  json_object *header = json_object_new_object();
  if (!arena_adopt(arena, json_release, header, error) ||
      !build_header(contents, extents, header, error))
    return false;
  size_t text_bytes = 0;
  const char *text = json_object_to_json_string_length(
      header, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &text_bytes);
  if (text == NULL)
    return fail(error, HANSA_NO_MEMORY, "out of memory while writing a safetensors header");
  uint64_t header_bytes = (text_bytes + 7) / 8 * 8;
  char *bytes = arena_allocate(arena, LENGTH_BYTES + header_bytes, 1, error);
  if (bytes == NULL) return false;
  memcpy(bytes, &header_bytes, LENGTH_BYTES);
  memset(bytes + LENGTH_BYTES, ' ', header_bytes);
  memcpy(bytes + LENGTH_BYTES, text, text_bytes);
  *part = (FilePart){bytes, LENGTH_BYTES + header_bytes};
  return true;
}

/* The header, and then each tensor's own bytes. */
static const FilePart *file_parts(const Safetensors *contents, Arena *arena, Error *error) {
  Extent *extents = arena_allocate(arena, contents->tensor_count, sizeof *extents, error);
  FilePart *parts = arena_allocate(arena, 1 + contents->tensor_count, sizeof *parts, error);
  bool ok = extents != NULL && parts != NULL && lay_out(contents, extents, parts + 1, error) &&
            write_header(contents, extents, arena, parts, error);
  return ok ? parts : NULL;
}

void *safetensors_encode(const Safetensors *contents, size_t *length, Error *error) {
  Arena arena = {0};
  Text joined = {0};
  const FilePart *parts = file_parts(contents, &arena, error);
  for (size_t i = 0; parts != NULL && i <= contents->tensor_count; i++)
    if (parts[i].length > 0) text_add_bytes(&joined, parts[i].bytes, parts[i].length);
  *length = joined.count;
  char *bytes = parts != NULL ? text_finish(&joined, error) : NULL;
  arena_destroy(&arena);
  return bytes;
}

bool safetensors_write(const char *path, const Safetensors *contents, Error *error) {
  Arena arena = {0};
  const FilePart *parts = file_parts(contents, &arena, error);
  bool ok = parts != NULL && file_replace_parts(path, parts, 1 + contents->tensor_count, error);
  arena_destroy(&arena);
  return ok;
}

#define malformed(error, ...) fail(error, HANSA_DATA_ERROR, "not valid safetensors: " __VA_ARGS__)

/* How many numbers an entry's array holds; -1 unless they fit and are whole and not negative. */
static int read_sizes(json_object *entry, const char *key, int64_t *sizes, size_t capacity) {
  json_object *array = json_object_object_get(entry, key);
  if (!json_object_is_type(array, json_type_array)) return -1;
  size_t count = json_object_array_length(array);
  if (count > capacity) return -1;
  for (size_t i = 0; i < count; i++) {
    json_object *item = json_object_array_get_idx(array, i);
    sizes[i] = json_object_get_int64(item);
    if (!json_object_is_type(item, json_type_int) || sizes[i] < 0) return -1;
  }
  return (int)count;
}

static bool read_entry(const char *name, json_object *entry, Shape *shape, Extent *extent,
                       Error *error) {
  json_object *dtype = json_object_object_get(entry, "dtype");
  if (!json_object_is_type(dtype, json_type_string))
    return malformed(error, "'%s' has no dtype", name);
  const char *code = json_object_get_string(dtype);
  for (int i = 0; i < DTYPE_LIMIT; i++)
    if (dtype_codes[i] != NULL && strcmp(dtype_codes[i], code) == 0) shape->dtype = (DType)i;
  if (shape->dtype == DTYPE_INVALID)
    return fail(error, HANSA_DATA_ERROR, "'%s' has the unsupported dtype %s", name, code);
  shape->rank = read_sizes(entry, "shape", shape->dims, MAX_RANK);
  if (shape->rank < 0)
    return malformed(error, "the shape of '%s' is not a list of up to %d sizes", name, MAX_RANK);
  if (!shape_check(shape, error)) return false;
  int64_t offsets[2];
  if (read_sizes(entry, "data_offsets", offsets, 2) != 2 ||
      offsets[1] - offsets[0] != (int64_t)shape_bytes(shape))
    return malformed(error, "the offsets of '%s' do not fit %s", name, shape_label(shape).text);
  *extent = (Extent){offsets[0], offsets[1]};
  return true;
}

static bool read_metadata(json_object *object, Arena *arena, Safetensors *contents, Error *error) {
  if (object == NULL) return true;
  if (!json_object_is_type(object, json_type_object))
    return malformed(error, "the metadata is not an object");
  Metadatum *items =
      arena_allocate(arena, (size_t)json_object_object_length(object), sizeof *items, error);
  if (items == NULL) return false;
  contents->metadata = items;
  json_object_iter member;
  json_object_object_foreachC(object, member) {
    if (!json_object_is_type(member.val, json_type_string))
      return malformed(error, "the metadata '%s' is not a string", member.key);
    items[contents->metadata_count++] = (Metadatum){member.key, json_object_get_string(member.val)};
  }
  return true;
}

static int compare_extents(const void *left, const void *right) {
  const Extent *a = left, *b = right;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return (a->end > b->end) - (a->end < b->end);
}

/* The tensors must tile the data, which also bounds the memory that copying them takes. */
static bool check_extents(const Extent *extents, size_t count, size_t data_bytes, Arena *arena,
                          Error *error) {
  Extent *sorted = arena_copy(arena, extents, count, sizeof *extents, error);
  if (sorted == NULL) return false;
  qsort(sorted, count, sizeof *sorted, compare_extents);
  int64_t end = 0;
  for (size_t i = 0; i < count; end = sorted[i++].end)
    if (sorted[i].begin != end) return malformed(error, "the tensors overlap or leave a gap");
  return (size_t)end == data_bytes ||
         malformed(error, "the header describes %zu bytes of data, but there are %zu", (size_t)end,
                   data_bytes);
}

static bool read_tensors(json_object *header, const uint8_t *data, size_t data_bytes, Arena *arena,
                         Safetensors *contents, Error *error) {
  size_t capacity = (size_t)json_object_object_length(header), count = 0;
  NamedTensor *tensors = arena_allocate(arena, capacity, sizeof *tensors, error);
  Extent *extents = arena_allocate(arena, capacity, sizeof *extents, error);
  if (tensors == NULL || extents == NULL) return false;
  json_object_iter member;
  json_object_object_foreachC(header, member) {
    if (strcmp(member.key, metadata_key) == 0) continue;
    if (!read_entry(member.key, member.val, &tensors[count].shape, &extents[count], error))
      return false;
    tensors[count++].name = member.key;
  }
  if (!check_extents(extents, count, data_bytes, arena, error)) return false;
  for (size_t i = 0; i < count; i++) {
    const uint8_t *bytes = data + extents[i].begin;
    size_t byte_count = shape_bytes(&tensors[i].shape);
    for (size_t at = 0; tensors[i].shape.dtype == DTYPE_BOOL && at < byte_count; at++)
      if (bytes[at] > 1) return malformed(error, "a bool of '%s' is not 0 or 1", tensors[i].name);
    tensors[i].bytes = bytes;
  }
  contents->tensors = tensors;
  contents->tensor_count = count;
  return true;
}

bool safetensors_view(const void *bytes, size_t length, Arena *arena, Safetensors *contents,
                      Error *error) {
  *contents = (Safetensors){0};
  uint64_t header_bytes = 0;
  if (length >= LENGTH_BYTES) memcpy(&header_bytes, bytes, LENGTH_BYTES);
  if (header_bytes == 0 || header_bytes > length - LENGTH_BYTES)
    return malformed(error, "it is cut short, or in another format");
  if (header_bytes > MAX_HEADER_BYTES)
    return fail(error, HANSA_LIMIT_ERROR, "its header is past the limit of %d bytes",
                MAX_HEADER_BYTES);
  const char *text = (const char *)bytes + LENGTH_BYTES;
  json_tokener *tokener = json_tokener_new();
  if (tokener == NULL) return fail(error, HANSA_NO_MEMORY, "out of memory while reading JSON");
  json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
  json_object *header = json_tokener_parse_ex(tokener, text, (int)header_bytes);
  json_tokener_free(tokener);
  /* Names and metadata point into the parsed header. */
  if (!arena_adopt(arena, json_release, header, error)) return false;
  if (!json_object_is_type(header, json_type_object))
    return malformed(error, "the header is not a JSON object");
  return read_metadata(json_object_object_get(header, metadata_key), arena, contents, error) &&
         read_tensors(header, (const uint8_t *)text + header_bytes,
                      length - LENGTH_BYTES - header_bytes, arena, contents, error);
}

bool safetensors_decode(const void *bytes, size_t length, Arena *arena, Safetensors *contents,
                        Error *error) {
  if (!safetensors_view(bytes, length, arena, contents, error)) return false;
  NamedTensor *tensors = (NamedTensor *)contents->tensors;
  for (NamedTensor *tensor = tensors; tensor < tensors + contents->tensor_count; tensor++) {
    tensor->bytes = arena_copy(arena, tensor->bytes, shape_bytes(&tensor->shape), 1, error);
    if (tensor->bytes == NULL) return false;
  }
  return true;
}

bool safetensors_read(const char *path, Arena *arena, Safetensors *contents, Error *error) {
  size_t length;
  char *bytes = file_read(path, MAX_FILE_BYTES, &length, error);
  if (bytes == NULL) return false;
  bool ok = safetensors_decode(bytes, length, arena, contents, error) ||
            fail_note(error, "while reading '%s'", path);
  memory_free(bytes);
  return ok;
}

const NamedTensor *safetensors_find(const Safetensors *contents, const char *name) {
  for (size_t i = 0; i < contents->tensor_count; i++)
    if (strcmp(contents->tensors[i].name, name) == 0) return &contents->tensors[i];
  return NULL;
}

const char *safetensors_metadata(const Safetensors *contents, const char *key) {
  for (size_t i = 0; i < contents->metadata_count; i++)
    if (strcmp(contents->metadata[i].key, key) == 0) return contents->metadata[i].value;
  return NULL;
}
