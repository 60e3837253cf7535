#include "data/examples.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "data/cells/number.h"

bool cells_spell_numbers(Cell *cells, size_t count, size_t stride, Levels *words, Error *error) {
  for (size_t i = 0; i < count && words->texts.count <= MAX_CLASSES; i++) {
    Cell *cell = &cells[i * stride];
    uint32_t code;
    if (!cell_is_number(*cell)) continue;
    if (!levels_add_number(words, number_as_written(cell->number), &code, error)) return false;
    *cell = cell_of_word(code);
  }
  return true;
}

Examples examples_start(Arena *arena, BatchColumns *batch) {
  return (Examples){.arena = arena,
                    .label_words.arena = arena,
                    .clients.arena = arena,
                    .label_width = 1,
                    .batch = batch};
}

void examples_destroy(Examples *examples) {
  memory_free(examples->labels.items);
  memory_free(examples->owners.items);
  memory_free(examples->values.items);
  memory_free(examples->tags.items);
  memory_free(examples->characters.items);
  memory_free(examples->text_ends.items);
  for (size_t i = 0; i < MAX_BATCH_COLUMNS; i++) memory_free(examples->plain[i].items);
  levels_destroy(&examples->label_words);
  levels_destroy(&examples->clients);
}

bool examples_add_rows(Examples *examples, const char *path, const Shape *features, Error *error) {
  if (features->rank == 0 || shape_elements(features) == 0)
    return fail(error, HANSA_DATA_ERROR, "'%s' holds no examples: it is %s", path,
                shape_label(features).text);
  size_t count = (size_t)features->dims[0];
  if (count > MAX_ROWS - examples->count)
    return fail(error, HANSA_LIMIT_ERROR, "'%s' passes the limit of %d rows", path, MAX_ROWS);
  Shape example = {DTYPE_FLOAT32, features->rank > 1 ? features->rank - 1 : 1, {1}};
  for (int axis = 1; axis < features->rank; axis++) example.dims[axis - 1] = features->dims[axis];
  if (examples->count == 0) {
    examples->example = example;
    examples->count = count;
    return true;
  }
  examples->test_count = count;
  return shape_equal(&example, &examples->example) ||
         fail(error, HANSA_DATA_ERROR, "the examples of '%s' are %s, but those for training are %s",
              path, shape_label(&example).text, shape_label(&examples->example).text);
}

Cell *examples_add_labels(Examples *examples, size_t row_count, Error *error) {
  size_t first = examples->labels.count, end = first + row_count * examples->label_width;
  if (!list_reserve(&examples->labels, end, error)) return NULL;
  examples->labels.count = end;
  return examples->labels.items + first;
}

void *examples_add_plain(Examples *examples, size_t column, size_t byte_count, Error *error) {
  size_t first = examples->plain[column].count;
  if (!list_reserve(&examples->plain[column], first + byte_count, error)) return NULL;
  examples->plain[column].count += byte_count;
  return examples->plain[column].items + first;
}

void examples_set_features(Examples *examples, const float *features) {
  *(examples->test_count > 0 ? &examples->test_features : &examples->features) = features;
}

float *examples_allocate_features(Examples *examples, size_t row_count, Error *error) {
  float *features = memory_allocate_aligned(row_count, shape_bytes(&examples->example), error);
  return arena_take(examples->arena, features, error);
}

bool examples_count_row(Examples *examples, Error *error) {
  ++*(examples->reads_test ? &examples->test_count : &examples->count);
  return examples->count + examples->test_count <= MAX_ROWS ||
         fail(error, HANSA_LIMIT_ERROR, "the data passes the limit of %d rows", MAX_ROWS);
}

bool examples_add_owner(Examples *examples, const char *id, size_t length, Error *error) {
  /* A client's rows are usually together, which spares the hashing. */
  uint32_t code =
      examples->owners.count > 0 ? examples->owners.items[examples->owners.count - 1] : 0;
  const char *last = examples->owners.count > 0 ? examples->clients.texts.items[code] : NULL;
  bool same = last != NULL && strlen(last) == length && memcmp(last, id, length) == 0;
  return (same || levels_add(&examples->clients, id, length, &code, error)) &&
         list_push(&examples->owners, code, error);
}

bool examples_add_text(Examples *examples, const char *text, size_t length, Error *error) {
  if (!list_reserve(&examples->characters, examples->characters.count + length + 1, error))
    return false;
  memcpy(examples->characters.items + examples->characters.count, text, length);
  examples->characters.count += length;
  return list_push(&examples->text_ends, examples->characters.count, error);
}

static bool check_float(double number, Error *error) {
  return fabs(number) <= FLT_MAX ||
         fail(error, HANSA_DATA_ERROR, "the data holds %g, which is not a finite float32", number);
}

bool examples_add_number_label(Examples *examples, double number, Error *error) {
  return check_float(number, error) &&
         list_push(&examples->labels, (Cell){.number = (float)number}, error);
}

bool examples_add_word_label(Examples *examples, const char *word, size_t length, Error *error) {
  uint32_t code;
  return levels_add(&examples->label_words, word, length, &code, error) &&
         (code < MAX_CLASSES ||
          fail(error, HANSA_LIMIT_ERROR, "the labels pass the limit of %d classes", MAX_CLASSES)) &&
         list_push(&examples->labels, cell_of_word(code), error);
}

bool examples_add_value(Examples *examples, double value, Error *error) {
  return check_float(value, error) && list_push(&examples->values, (float)value, error);
}

bool examples_end_row(Examples *examples, Error *error) {
  size_t rows = examples->count + examples->test_count, texts = examples->text_ends.count;
  if (texts != 0 && texts != rows + 1)
    return fail(error, HANSA_DATA_ERROR, "some examples are text, and others are numbers");
  if (rows == 0) examples->example = (Shape){DTYPE_FLOAT32, 1, {(int64_t)examples->values.count}};
  size_t width = shape_elements(&examples->example), own = examples->values.count - rows * width;
  if (own == 0 && texts == 0) return fail(error, HANSA_DATA_ERROR, "an example has no features");
  if (own != width)
    return fail(error, HANSA_DATA_ERROR, "an example has %zu features, but the first has %zu", own,
                width);
  return examples_count_row(examples, error);
}

bool examples_keep_values(Examples *examples, Error *error) {
  float *values = examples->values.items;
  if (values == NULL) return true;
  examples->values.items = NULL;
  examples->features = values;
  examples->test_features = values + examples->count * shape_elements(&examples->example);
  return arena_adopt(examples->arena, memory_free, values, error);
}
