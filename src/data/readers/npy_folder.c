/* Reads a folder of NumPy arrays, one for each column of the batch: usually x.npy and y.npy. It may
 * also have client.npy, and a test set in test_x.npy and test_y.npy. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mapping.h"
#include "data/plain.h"
#include "data/readers/sources.h"
#include "formats/npy.h"

enum { BLOCK = 1024 };

typedef struct {
  const char *path;
  NpyArray array;
} ArrayFile;

static bool has_file(const DataOptions *options, const char *folder, const char *name) {
  Path path = file_path(folder, name);
  return attached_tensor(options->attachments, path.text) != NULL || access(path.text, F_OK) == 0;
}

/* The file for a column of the batch. */
static Label file_name(const char *column, bool test_files) {
  Label name;
  snprintf(name.text, sizeof name.text, "%s%s.npy", test_files ? "test_" : "", column);
  return name;
}

static bool holds(const DataRequest *request, const char *folder, bool test_files) {
  return has_file(request->options, folder,
                  file_name(batch_columns_first_name(request->batch), test_files).text) ||
         has_file(request->options, folder, file_name("y", test_files).text);
}

static bool borrow_array(const Value *tensor, Arena *arena, ArrayFile *file, Error *error) {
  if (!dtype_in(tensor->dtype, DTYPES_ORDERED | DTYPES_BOOL) && tensor->dtype != DTYPE_FLOAT16 &&
      tensor->dtype != DTYPE_STRING)
    return fail(error, HANSA_DATA_ERROR, "'%s' is %s, but data is real numbers or text", file->path,
                dtype_name(tensor->dtype));
  file->array = (NpyArray){value_shape(tensor), tensor->data};
  if (tensor->dtype != DTYPE_STRING) return true;
  String *texts = arena_copy(arena, tensor->data, tensor->count, sizeof *texts, error);
  for (size_t i = 0; texts != NULL && i < tensor->count; i++)
    if ((texts[i].bytes = arena_copy_text(arena, texts[i].bytes, texts[i].length, error)) == NULL)
      return false;
  return (file->array.elements = texts) != NULL;
}

static bool open_array(const DataOptions *options, const char *folder, const char *name,
                       Arena *arena, ArrayFile *file, Error *error) {
  char *path = file_join(folder, name, error);
  file->path = path;
  if (arena_take(arena, path, error) == NULL) return false;
  const Value *tensor = attached_tensor(options->attachments, path);
  return tensor != NULL ? borrow_array(tensor, arena, file, error)
                        : npy_map(path, arena, &file->array, error);
}

static bool check_one_for_each_row(const ArrayFile *file, size_t count, Error *error) {
  const Shape *shape = &file->array.shape;
  if (shape->rank > 0 && (size_t)shape->dims[0] == count && shape_elements(shape) == count)
    return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' is %s, but should hold one value for each of %zu rows",
            file->path, shape_label(shape).text, count);
  return shape->rank == 2 && fail_hint(error, "turn one-hot labels into classes with .argmax(1), "
                                              "or choose a --task that takes several labels");
}

/* Reads the block that starts at `first`, and returns its size. */
static size_t read_block(const ArrayFile *file, size_t first, size_t total, double *numbers) {
  size_t count = total - first < BLOCK ? total - first : BLOCK;
  npy_numbers(&file->array, first, count, numbers);
  return count;
}

static bool refuse_number(const ArrayFile *file, size_t index, double number, Error *error) {
  const Shape *shape = &file->array.shape;
  error_set(error, HANSA_DATA_ERROR, "'%s' holds %g in row %zu, counting from 0", file->path,
            isnan(number) ? NAN : number, index / (size_t)shape_product(shape, 1, shape->rank));
  return fail_hint(error, "remove or fill in such rows before saving");
}

static bool convert_to_floats(const ArrayFile *file, bool takes_gaps, float *floats, Error *error) {
  size_t total = shape_elements(&file->array.shape);
  double numbers[BLOCK];
  for (size_t first = 0; first < total; first += BLOCK)
    for (size_t i = 0, count = read_block(file, first, total, numbers); i < count; i++) {
      if (!(fabs(numbers[i]) <= FLT_MAX) && !(takes_gaps && isnan(numbers[i])))
        return refuse_number(file, first + i, numbers[i], error) ||
               (isfinite(numbers[i]) && fail_note(error, "that is too large for float32"));
      floats[first + i] = (float)numbers[i];
    }
  return true;
}

/* It looks at the exponent's bits, in a loop with no branch, to keep up with memory. */
static bool block_is_finite(const float *floats) {
  enum { EXPONENT = 0x7F800000, LEAST_EXPONENT = 0x00800000 };
  uint32_t overflow = 0;
  for (size_t i = 0; i < BLOCK; i++) {
    uint32_t bits;
    memcpy(&bits, floats + i, sizeof bits);
    overflow |= (bits & EXPONENT) + LEAST_EXPONENT;
  }
  return overflow >> 31 == 0;
}

static bool check_floats(const ArrayFile *file, bool takes_gaps, Error *error) {
  const float *floats = file->array.elements;
  size_t total = shape_elements(&file->array.shape), at = 0;
  while (total - at >= BLOCK && block_is_finite(floats + at)) at += BLOCK;
  for (; at < total; at++)
    if (takes_gaps ? isinf(floats[at]) : !isfinite(floats[at]))
      return refuse_number(file, at, floats[at], error);
  return true;
}

static bool read_features(const DataRequest *request, const ArrayFile *file, Examples *examples,
                          Error *error) {
  const Shape *shape = &file->array.shape;
  if (shape->dtype == DTYPE_STRING)
    return fail(error, HANSA_DATA_ERROR, "'%s' holds text, but features are numbers", file->path);
  if (shape->dtype == DTYPE_FLOAT32) {
    examples_set_features(examples, file->array.elements);
    return check_floats(file, request->keeps_cells, error);
  }
  if (shape->dtype == DTYPE_UINT8 && examples->test_count == 0 && !request->keeps_cells &&
      memchr(file->array.elements, UINT8_MAX, shape_bytes(shape)) != NULL)
    data_warn(request->options,
              "'%s' holds bytes, which are not scaled; pixels train better divided by 255",
              file->path);
  float *features = examples_allocate_features(examples, (size_t)shape->dims[0], error);
  examples_set_features(examples, features);
  return features != NULL && convert_to_floats(file, request->keeps_cells, features, error);
}

static bool add_element(const ArrayFile *file, size_t index, Levels *levels, uint32_t *code,
                        Error *error) {
  char digits[NPY_DIGITS];
  const char *text = npy_text(&file->array, index, digits);
  return levels_add(levels, text, strlen(text), code, error);
}

static bool read_label_width(const ArrayFile *file, size_t count, bool takes_several,
                             Examples *examples, Error *error) {
  const Shape *shape = &file->array.shape;
  if (takes_several && shape->rank > 2) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s' is %s, but the task takes a list of labels for each row", file->path,
              shape_label(shape).text);
    return fail_hint(error, "save it with .reshape(len(y), -1)");
  }
  if (!takes_several || shape->rank != 2 || shape->dims[1] == 0 ||
      (size_t)shape->dims[0] != count || shape->dtype == DTYPE_STRING)
    return check_one_for_each_row(file, count * examples->label_width, error);
  if (examples->test_count == 0) examples->label_width = (size_t)shape->dims[1];
  return (size_t)shape->dims[1] == examples->label_width ||
         fail(error, HANSA_DATA_ERROR, "'%s' is %s, but a training row has %zu labels", file->path,
              shape_label(shape).text, examples->label_width);
}

static bool read_labels(const ArrayFile *file, size_t count, bool takes_several, Examples *examples,
                        Error *error) {
  Cell *labels = read_label_width(file, count, takes_several, examples, error)
                     ? examples_add_labels(examples, count, error)
                     : NULL;
  if (labels == NULL) return false;
  DType dtype = file->array.shape.dtype;
  if (examples->test_count == 0) examples->labels_are_integers = dtype_in(dtype, DTYPES_INTEGER);
  if (dtype != DTYPE_STRING) return convert_to_floats(file, false, &labels->number, error);
  for (size_t row = 0; row < count; row++) {
    uint32_t code;
    if (!add_element(file, row, &examples->label_words, &code, error)) return false;
    if (code >= MAX_CLASSES)
      return fail(error, HANSA_LIMIT_ERROR, "'%s' has more than the limit of %d classes",
                  file->path, MAX_CLASSES);
    labels[row] = cell_of_word(code);
  }
  return true;
}

/* The first file for a column gives the shape of its rows, unless a description has. */
static bool check_plain_shape(const ArrayFile *file, size_t count, bool is_known,
                              BatchColumn *column, Error *error) {
  const Shape *shape = &file->array.shape;
  if (shape->dtype == DTYPE_STRING || shape->rank == 0 || (size_t)shape->dims[0] != count ||
      shape_elements(shape) == 0)
    return fail(error, HANSA_DATA_ERROR, "'%s' is %s, but should hold numbers for each of %zu rows",
                file->path, shape_label(shape).text, count);
  Shape row = {column->dtype, shape->rank - 1, {1}};
  memcpy(row.dims, shape->dims + 1, (size_t)row.rank * sizeof *row.dims);
  if (column->takes_several && row.rank == 0) row.rank = 1;
  if (!is_known) column->row = row;
  return shape_equal(&row, &column->row) ||
         fail(error, HANSA_DATA_ERROR, "a row of '%s' is %s, but one for training is %s",
              file->path, shape_label(&row).text, shape_label(&column->row).text);
}

static bool read_plain(const ArrayFile *file, const BatchColumn *column, char *out, Error *error) {
  size_t total = shape_elements(&file->array.shape), size = dtype_size(column->dtype);
  /* Integers of the column's own dtype are exact, however large. */
  bool is_exact =
      file->array.shape.dtype == column->dtype && dtype_in(column->dtype, DTYPES_INTEGER);
  BatchColumn checked = *column;
  if (is_exact) checked.dtype = DTYPE_FLOAT64, memcpy(out, file->array.elements, total * size);
  double numbers[BLOCK];
  Label words;
  for (size_t first = 0; first < total; first += BLOCK)
    for (size_t i = 0, count = read_block(file, first, total, numbers); i < count; i++) {
      const char *wanted = plain_objection(&checked, numbers[i], &words);
      if (wanted != NULL)
        return refuse_number(file, first + i, numbers[i], error) ||
               fail_note(error, "the task takes %s", wanted);
      if (!is_exact) plain_store(column->dtype, numbers[i], out + (first + i) * size);
    }
  return true;
}

/* One part of a folder: its training files, or its test files. */
typedef struct {
  const DataRequest *request;
  const char *folder;
  bool test_files;
  Examples *examples;
  size_t row_count;
} Part;

static bool open_column(const Part *part, const char *name, Arena *arena, ArrayFile *file,
                        Error *error) {
  return open_array(part->request->options, part->folder, file_name(name, part->test_files).text,
                    arena, file, error);
}

static bool add_plain(const Part *part, size_t index, Arena *scratch, Error *error) {
  Examples *examples = part->examples;
  BatchColumn *column = &examples->batch->items[index];
  ArrayFile file;
  if (!open_column(part, column->name, scratch, &file, error) ||
      !check_plain_shape(&file, part->row_count,
                         part->request->is_described || examples->test_count > 0, column, error))
    return false;
  column->sources.count = 0;
  char *out =
      examples_add_plain(examples, index, part->row_count * shape_bytes(&column->row), error);
  return out != NULL && read_plain(&file, column, out, error);
}

static bool add_labels(const Part *part, Arena *scratch, Error *error) {
  const DataRequest *request = part->request;
  Examples *examples = part->examples;
  const BatchColumn *column = batch_columns_find(examples->batch, request->label_encoding);
  const char *name = column != NULL ? column->name : "y";
  Label own = file_name(name, false);
  bool is_there = examples->test_count > 0 ? examples->labels.count > 0
                                           : has_file(request->options, part->folder,
                                                      file_name(name, part->test_files).text);
  if (!request->reads_label || (!request->needs_label && !is_there)) return true;
  ArrayFile file;
  return (examples->label_name =
              arena_copy_text(examples->arena, own.text, strlen(own.text), error)) != NULL &&
         open_column(part, name, scratch, &file, error) &&
         read_labels(&file, part->row_count, column != NULL && column->takes_several, examples,
                     error);
}

static bool read_numbered_owners(const ArrayFile *file, Examples *examples, Error *error) {
  bool is_integer = dtype_in(file->array.shape.dtype, DTYPES_INTEGER);
  uint32_t code = 0;
  double numbers[BLOCK], previous = NAN;
  for (size_t first = 0; first < examples->count; first += BLOCK)
    for (size_t i = 0, count = read_block(file, first, examples->count, numbers); i < count; i++) {
      double id = numbers[i];
      if (is_integer && fabs(id) >= 1e15) { /* a double may not tell it from its neighbours */
        previous = NAN;
        if (!add_element(file, first + i, &examples->clients, &code, error)) return false;
      } else if (id != previous) {
        previous = id;
        if (!isfinite(id)) return refuse_number(file, first + i, id, error);
        if (!levels_add_number(&examples->clients, id, &code, error)) return false;
      }
      examples->owners.items[first + i] = code;
    }
  return true;
}

static bool read_owners(const ArrayFile *file, Examples *examples, Error *error) {
  if (!check_one_for_each_row(file, examples->count, error) ||
      !list_reserve(&examples->owners, examples->count, error))
    return false;
  examples->owners.count = examples->count;
  if (file->array.shape.dtype != DTYPE_STRING) return read_numbered_owners(file, examples, error);
  for (size_t row = 0; row < examples->count; row++)
    if (!add_element(file, row, &examples->clients, &examples->owners.items[row], error))
      return false;
  return true;
}

/* The features stay mapped; the other files go with `scratch`. */
static bool read_arrays(const DataRequest *request, const char *folder, bool test_files,
                        Examples *examples, Arena *scratch, Error *error) {
  const DataOptions *options = request->options;
  const BatchColumns *batch = examples->batch;
  bool has_features = batch_columns_have_features(batch);
  Part part = {request, folder, test_files, .examples = examples};
  ArrayFile first, client;
  if (!open_column(&part, batch_columns_first_name(batch), has_features ? examples->arena : scratch,
                   &first, error) ||
      !examples_add_rows(examples, first.path, &first.array.shape, error) ||
      (has_features && !read_features(request, &first, examples, error)))
    return false;
  part.row_count = (size_t)first.array.shape.dims[0];
  for (size_t i = 0; i < batch->count; i++)
    if (batch->items[i].encoding == ENCODING_PLAIN && request_reads(request, &batch->items[i]) &&
        !add_plain(&part, i, scratch, error))
      return false;
  if (request->purpose == FOR_PREDICTION) return true;
  if (!add_labels(&part, scratch, error) || !mappings_check(NULL, NULL, error)) return false;
  arena_destroy(scratch);
  return test_files || examples->test_count > 0 || !has_file(options, folder, "client.npy") ||
         (open_array(options, folder, "client.npy", scratch, &client, error) &&
          read_owners(&client, examples, error));
}

static bool read_folder(const DataRequest *request, const char *folder, bool test_files,
                        Examples *examples, Error *error) {
  Arena scratch = {0};
  bool ok = read_arrays(request, folder, test_files, examples, &scratch, error);
  ok = mappings_check(NULL, NULL, error) && ok;
  arena_destroy(&scratch);
  return ok;
}

const Format npy_folder = {"npy", false, holds, read_folder};
