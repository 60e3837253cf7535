#include "data/characters.h"

#include <string.h>
#include <utf8proc.h>

#include "data/public_schema.h"
#include "data/statistics.h"

enum { DEFAULT_LENGTH = 80, CODE_POINTS = 0x110000, REPLACEMENT = 0xFFFD };

/* Class 0: any character that the training rows lack. */
static const char other_class[] = "<other>";

typedef struct {
  const Examples *examples;
  const Rows *train;
  uint32_t *codes; /* by code point: its place among the summaries, and later its class */
  size_t length;
} Alphabet;

static String text_at(const Examples *examples, size_t row) {
  size_t start = row > 0 ? examples->text_ends.items[row - 1] : 0;
  return (String){examples->characters.items + start, examples->text_ends.items[row] - start};
}

static int32_t take_character(String *text) {
  utf8proc_int32_t character;
  utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text->bytes,
                                           (utf8proc_ssize_t)text->length, &character);
  size_t step = size > 0 ? (size_t)size : 1;
  *text = (String){text->bytes + step, text->length - step};
  return size > 0 && character > 0 ? character : REPLACEMENT;
}

static void summarise(const void *context, size_t client, Moments *counts) {
  const Alphabet *alphabet = context;
  RowRange range = alphabet->train->ranges[client];
  for (size_t i = 0; i < range.count; i++)
    for (String text = text_at(alphabet->examples, rows_at(alphabet->train, range.first + i));
         text.length > 0;)
      counts[alphabet->codes[take_character(&text)]].count++;
}

static bool fit_classes(Alphabet *alphabet, Dataset *dataset, Error *error) {
  const Examples *examples = alphabet->examples;
  size_t width = 1;
  for (size_t row = 0; row < examples->text_ends.count; row++)
    for (String text = text_at(examples, row); text.length > 0;) {
      uint32_t *code = &alphabet->codes[take_character(&text)];
      if (*code == 0) *code = (uint32_t)width++;
    }
  if (width > MAX_LEVELS)
    return fail(error, HANSA_LIMIT_ERROR, "the text passes the limit of %d different characters",
                MAX_LEVELS);
  Moments *counts = arena_allocate(&dataset->arena, width, sizeof *counts, error);
  const char **names = arena_allocate(&dataset->arena, width, sizeof *names, error);
  if (counts == NULL || names == NULL ||
      !statistics_pool(&(Summaries){dataset->client_count, width, summarise, alphabet, NULL},
                       counts, error))
    return false;
  dataset->class_names = names;
  names[dataset->class_count++] = other_class;
  for (int32_t character = 0; character < CODE_POINTS; character++) {
    uint32_t *code = &alphabet->codes[character];
    if (*code == 0) continue;
    *code = counts[*code].count > 0 ? (uint32_t)dataset->class_count : 0;
    if (*code == 0) continue;
    char *name = arena_allocate(&dataset->arena, 5, 1, error);
    if (name == NULL) return false;
    utf8proc_encode_char(character, (utf8proc_uint8_t *)name);
    names[dataset->class_count++] = name;
  }
  return true;
}

static void use_saved_classes(Alphabet *alphabet, const Dataset *dataset) {
  for (uint32_t code = 1; code < dataset->class_count; code++) {
    String name = {dataset->class_names[code], strlen(dataset->class_names[code])};
    if (name.length > 0) alphabet->codes[take_character(&name)] = code;
  }
}

static bool use_listed_classes(const char *path, Dataset *dataset, Error *error) {
  PublicSchema schema;
  if (!public_schema_read(path, &dataset->arena, &schema, error)) return false;
  const PublicColumn *known = public_schema_find(&schema, dataset->label_name);
  size_t count = known != NULL ? known->column.level_count : 0;
  if (count == 0)
    return fail(error, HANSA_DATA_ERROR, "'%s' does not list the characters of '%s' as \"levels\"",
                path, dataset->label_name);
  const char **names = arena_allocate(&dataset->arena, count + 1, sizeof *names, error);
  if (names == NULL) return false;
  names[0] = other_class;
  memcpy((void *)(names + 1), (const void *)known->column.levels, count * sizeof *names);
  dataset->class_names = names;
  dataset->class_count = count + 1;
  return dataset->is_public = true;
}

/* They would be of no use for text that is largely in other characters, which needs a schema. */
static bool use_ascii_classes(const Examples *examples, Dataset *dataset, Error *error) {
  enum { ASCII = 127 };
  const char **names = arena_allocate(&dataset->arena, ASCII, sizeof *names, error);
  char *texts = arena_allocate(&dataset->arena, ASCII, 2, error);
  if (names == NULL || texts == NULL) return false;
  dataset->class_names = names;
  names[dataset->class_count++] = other_class;
  for (size_t character = 1; character < ASCII; character++) {
    texts[2 * character] = (char)character;
    if (character >= ' ' || character == '\t' || character == '\n')
      names[dataset->class_count++] = &texts[2 * character];
  }
  size_t others = 0;
  for (size_t i = 0; i < examples->characters.count; i++)
    others += (unsigned char)examples->characters.items[i] > ASCII;
  dataset->is_public = 20 * others <= examples->characters.count;
  return true;
}

/* At least one, so that no client is left without a row. */
static size_t count_windows(String text, size_t length) {
  size_t characters = 0;
  for (; text.length > 0; characters++) take_character(&text);
  return characters > 1 ? (characters - 2) / length + 1 : 1;
}

/* Returns the number of windows. The features start as zeros. */
static size_t write_windows(const Alphabet *alphabet, String text, float *features,
                            int32_t *labels) {
  size_t at = 0;
  uint32_t code = text.length > 0 ? alphabet->codes[take_character(&text)] : 0;
  for (; text.length > 0; at++) {
    features[at] = (float)code;
    code = alphabet->codes[take_character(&text)];
    labels[at] = (int32_t)code;
  }
  while (at == 0 || at % alphabet->length != 0) labels[at++] = NO_CLASS;
  return at / alphabet->length;
}

/* `first_text` is the text that stored row 0 stands for. */
static bool encode_rows(const Alphabet *alphabet, size_t first_text, Rows *rows, Dataset *dataset,
                        Error *error) {
  const Examples *examples = alphabet->examples;
  size_t total = 0, length = alphabet->length;
  for (size_t i = 0; i < rows->count; i++)
    total += count_windows(text_at(examples, first_text + rows_at(rows, i)), length);
  if (total > MAX_ROWS)
    return fail(error, HANSA_LIMIT_ERROR, "the text passes the limit of %d sequences", MAX_ROWS);
  size_t range_count = rows->ranges != NULL ? dataset->client_count : 1;
  float *features = arena_allocate(&dataset->arena, total, length * sizeof *features, error);
  int32_t *labels = arena_allocate(&dataset->arena, total, length * sizeof *labels, error);
  RowRange *ranges = arena_allocate(&dataset->arena, range_count, sizeof *ranges, error);
  if (features == NULL || labels == NULL || ranges == NULL) return false;
  for (size_t client = 0, written = 0; client < range_count; client++) {
    RowRange texts = rows->ranges != NULL ? rows->ranges[client] : range_of_all(rows);
    size_t first = written;
    for (size_t i = 0; i < texts.count; i++)
      written +=
          write_windows(alphabet, text_at(examples, first_text + rows_at(rows, texts.first + i)),
                        features + written * length, labels + written * length);
    ranges[client] = (RowRange){(uint32_t)first, (uint32_t)(written - first)};
  }
  *rows = (Rows){{features, labels}, NULL, total, rows->ranges != NULL ? ranges : NULL, NULL};
  return true;
}

bool characters_encode(const DataRequest *request, const Examples *examples, Dataset *dataset,
                       Error *error) {
  if (!request->has_schema) {
    size_t asked = request->options->sequence_length;
    dataset->label_encoding = ENCODING_NEXT_CHARACTERS;
    dataset->label_name = examples->label_name;
    dataset->labels_per_row = asked > 0 ? asked : DEFAULT_LENGTH;
    dataset->example = (Shape){DTYPE_FLOAT32, 1, {(int64_t)dataset->labels_per_row}};
  }
  Alphabet alphabet = {examples, &dataset->train,
                       memory_allocate(CODE_POINTS, sizeof(uint32_t), error),
                       dataset->labels_per_row};
  if (alphabet.codes == NULL) return false;
  const DataOptions *options = request->options;
  bool fits = !request->has_schema && options->schema == NULL && !options->privacy.has_noise;
  bool ok = request->has_schema ||
            (fits                      ? fit_classes(&alphabet, dataset, error)
             : options->schema != NULL ? use_listed_classes(options->schema, dataset, error)
                                       : use_ascii_classes(examples, dataset, error));
  if (ok && !fits) use_saved_classes(&alphabet, dataset);
  ok = ok && encode_rows(&alphabet, 0, &dataset->train, dataset, error) &&
       encode_rows(&alphabet, examples->test_count > 0 ? examples->count : 0, &dataset->test,
                   dataset, error);
  memory_free(alphabet.codes);
  return ok;
}
