#include "formats/npy.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mapping.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, MAX_HEADER_BYTES = 64 * 1024, MAX_STRING_UNITS = 1 << 12 };

typedef struct {
  const char *bytes;
  size_t length;
} Mapping;

/* How elements are stored. */
typedef struct {
  char kind;         /* NumPy's letter */
  size_t item_bytes; /* of one element */
  bool big_endian, fortran_order;
} Storage;

/* What follows a key of the header, which is a Python dict; "" if the key is not there. */
static const char *value_of(const char *header, const char *quoted_key) {
  const char *at = strstr(header, quoted_key);
  if (at == NULL) return "";
  at += strlen(quoted_key);
  return at + strspn(at, ": ");
}

static bool parse_dtype(const char *text, Shape *shape, Storage *storage, Error *error) {
  static const char *const codes[DTYPE_LIMIT] = {
      [DTYPE_BOOL] = "b1'",    [DTYPE_INT8] = "i1'",    [DTYPE_INT16] = "i2'",
      [DTYPE_INT32] = "i4'",   [DTYPE_INT64] = "i8'",   [DTYPE_UINT8] = "u1'",
      [DTYPE_UINT16] = "u2'",  [DTYPE_UINT32] = "u4'",  [DTYPE_UINT64] = "u8'",
      [DTYPE_FLOAT16] = "f2'", [DTYPE_FLOAT32] = "f4'", [DTYPE_FLOAT64] = "f8'"};
  if (text[0] == '\'' && strspn(text + 1, "<>|=") == 1 && text[2] != '\0') {
    storage->big_endian = text[1] == '>';
    storage->kind = text[2];
    size_t size = strtoul(text + 3, NULL, 10);
    storage->item_bytes = storage->kind == 'U' ? 4 * size : size;
    for (int i = 0; i < DTYPE_LIMIT; i++)
      if (codes[i] != NULL && strncmp(text + 2, codes[i], 3) == 0) shape->dtype = (DType)i;
    if ((storage->kind == 'U' || storage->kind == 'S') && size > 0 && size <= MAX_STRING_UNITS)
      shape->dtype = DTYPE_STRING;
  }
  if (shape->dtype != DTYPE_INVALID) return true;
  error_set(error, HANSA_DATA_ERROR,
            "the array's dtype, %.*s, is not plain numbers, or text of up to %d characters",
            (int)strcspn(text, ",}\n"), text, MAX_STRING_UNITS);
  return fail_hint(error, "convert it before saving, with .astype(np.float32) or .astype(str)");
}

static bool parse_shape(const char *text, Shape *shape) {
  if (*text++ != '(') return false;
  for (;;) {
    text += strspn(text, " ,L");
    if (*text == ')') return true;
    if (*text < '0' || *text > '9' || shape->rank == MAX_RANK) return false;
    char *end;
    shape->dims[shape->rank++] = strtoll(text, &end, 10);
    text = end;
  }
}

/* Gives the offset of the data. */
static bool parse_header(const Mapping *file, Arena *arena, Shape *shape, Storage *storage,
                         size_t *offset, Error *error) {
  if (file->length < MAGIC_BYTES + 6 || memcmp(file->bytes, magic, MAGIC_BYTES) != 0) {
    error_set(error, HANSA_DATA_ERROR, "the file is not a NumPy array");
    return fail_hint(error, "write it with np.save");
  }
  int version = (uint8_t)file->bytes[MAGIC_BYTES];
  if (version < 1 || version > 3)
    return fail(error, HANSA_DATA_ERROR, "version %d of the .npy format is unknown", version);
  size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
  uint32_t length = 0;
  memcpy(&length, file->bytes + MAGIC_BYTES + 2, length_bytes);
  if (length > file->length - start)
    return fail(error, HANSA_DATA_ERROR, "the array's header is cut short or damaged");
  if (length > MAX_HEADER_BYTES)
    return fail(error, HANSA_LIMIT_ERROR, "the array's header is past the limit of %d bytes",
                MAX_HEADER_BYTES);
  *offset = start + length;
  const char *header = arena_copy_text(arena, file->bytes + start, length, error);
  if (header == NULL) return false;
  const char *order = value_of(header, "'fortran_order'");
  storage->fortran_order = *order == 'T';
  if ((*order != 'T' && *order != 'F') || !parse_shape(value_of(header, "'shape'"), shape))
    return fail(error, HANSA_DATA_ERROR, "the array's header is damaged");
  return parse_dtype(value_of(header, "'descr'"), shape, storage, error) &&
         shape_check(shape, error);
}

/* Where Fortran order keeps the element with this row-major index. */
static size_t fortran_index(const Shape *shape, size_t index) {
  size_t stored = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    size_t size = (size_t)shape->dims[axis];
    stored = stored * size + index % size;
    index /= size;
  }
  return stored;
}

static bool copy_to_native(NpyArray *array, const Storage *storage, Arena *arena, Error *error) {
  size_t count = shape_elements(&array->shape), size = storage->item_bytes;
  size_t unit = storage->kind == 'U' ? 4 : storage->kind == 'S' ? 1 : size;
  size_t flip = storage->big_endian ? unit - 1 : 0;
  char *copy = arena_allocate(arena, count, size, error);
  if (copy == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    size_t stored = storage->fortran_order ? fortran_index(&array->shape, i) : i;
    const char *element = (const char *)array->elements + stored * size;
    for (size_t byte = 0; byte < size; byte++) copy[i * size + byte] = element[byte ^ flip];
  }
  array->elements = copy;
  return true;
}

static bool decode_strings(NpyArray *array, const Storage *storage, Arena *arena, Error *error) {
  size_t count = shape_elements(&array->shape), size = storage->item_bytes;
  String *strings = arena_allocate(arena, count, sizeof *strings, error);
  char *text = arena_allocate(arena, count, size + 1, error);
  if (strings == NULL || text == NULL) return false;
  iconv_t converter = iconv_open("UTF-8", storage->kind == 'U' ? "UTF-32LE" : "UTF-8");
  if ((intptr_t)converter == -1)
    return fail(error, HANSA_SYSTEM_ERROR, "this system cannot convert NumPy's text to UTF-8");
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) {
    char *in = (char *)array->elements + i * size, *out = text;
    size_t in_left = size, out_left = size;
    ok = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1 ||
         fail(error, HANSA_DATA_ERROR, "element %zu of the array is not valid Unicode", i);
    *out = '\0';
    strings[i] = (String){text, strlen(text)};
    text += strings[i].length + 1;
  }
  iconv_close(converter);
  array->elements = strings;
  return ok;
}

static bool read_array(const Mapping *file, Arena *arena, NpyArray *array, Error *error) {
  Storage storage = {0};
  size_t offset;
  if (!parse_header(file, arena, &array->shape, &storage, &offset, error)) return false;
  size_t needed = shape_elements(&array->shape) * storage.item_bytes;
  if (needed > file->length - offset)
    return fail(error, HANSA_DATA_ERROR, "the file is cut short: %s takes %zu bytes, not %zu",
                shape_label(&array->shape).text, needed, file->length - offset);
  array->elements = file->bytes + offset;
  bool native = !storage.big_endian && !storage.fortran_order && offset % 8 == 0;
  return (native || copy_to_native(array, &storage, arena, error)) &&
         (array->shape.dtype != DTYPE_STRING || decode_strings(array, &storage, arena, error));
}

bool npy_map(const char *path, Arena *arena, NpyArray *array, Error *error) {
  *array = (NpyArray){0};
  Mapping file;
  file.bytes = mapping_create(path, MAPPED_DATA, SIZE_MAX, arena, &file.length, error);
  return file.bytes != NULL &&
         (read_array(&file, arena, array, error) || fail_note(error, "while reading '%s'", path));
}

bool npy_recognise(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  char start[MAGIC_BYTES];
  bool found =
      pread(file, start, sizeof start, 0) == MAGIC_BYTES && memcmp(start, magic, MAGIC_BYTES) == 0;
  close(file);
  return found;
}

static double half_to_double(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

void npy_numbers(const NpyArray *array, size_t first, size_t count, double *numbers) {
#define CONVERT(Element, convert)                                                                  \
  for (size_t i = 0; i < count; i++)                                                               \
    numbers[i] = convert(((const Element *)array->elements)[first + i]);                           \
  break
  switch (array->shape.dtype) {
  case DTYPE_INT8: CONVERT(int8_t, (double));
  case DTYPE_INT16: CONVERT(int16_t, (double));
  case DTYPE_INT32: CONVERT(int32_t, (double));
  case DTYPE_INT64: CONVERT(int64_t, (double));
  case DTYPE_UINT16: CONVERT(uint16_t, (double));
  case DTYPE_UINT32: CONVERT(uint32_t, (double));
  case DTYPE_UINT64: CONVERT(uint64_t, (double));
  case DTYPE_FLOAT16: CONVERT(uint16_t, half_to_double);
  case DTYPE_FLOAT32: CONVERT(float, (double));
  case DTYPE_FLOAT64: CONVERT(double, (double));
  default: CONVERT(uint8_t, (double));
  }
#undef CONVERT
}

const char *npy_text(const NpyArray *array, size_t index, char digits[NPY_DIGITS]) {
  DType dtype = array->shape.dtype;
  if (dtype == DTYPE_STRING) return ((const String *)array->elements)[index].bytes;
  if (dtype == DTYPE_INT64) {
    snprintf(digits, NPY_DIGITS, "%" PRId64, ((const int64_t *)array->elements)[index]);
  } else if (dtype == DTYPE_UINT64) {
    snprintf(digits, NPY_DIGITS, "%" PRIu64, ((const uint64_t *)array->elements)[index]);
  } else {
    double number;
    npy_numbers(array, index, 1, &number);
    snprintf(digits, NPY_DIGITS, "%.0f", number);
  }
  return digits;
}
