#include "data/readers/synthetic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"

static const char name[] = "synthetic";
enum { CLIENTS = 100, FEATURES = 60, CLASSES = 10, FEWEST_ROWS = 20, MOST_ROWS = 600 };
/* In units of the noise. The clouds overlap, so no model is always right. */
static const double centre_spread = 0.4, client_spread = 0.3;
static const double median_rows = 100, log_rows_spread = 0.6;

static void draw_normals(RandomStream *random, double spread, double out[FEATURES]) {
  for (size_t i = 0; i < FEATURES; i += 2) random_normal_pair(random, out + i);
  for (size_t i = 0; i < FEATURES; i++) out[i] *= spread;
}

static uint32_t draw_size(RandomStream *random) {
  double pair[2];
  random_normal_pair(random, pair);
  return (uint32_t)fmin(fmax(median_rows * exp(log_rows_spread * pair[0]), FEWEST_ROWS), MOST_ROWS);
}

/* Half of a client's rows are of its two favourite classes. */
static void draw_rows(RandomStream *random, double centres[CLASSES][FEATURES], size_t count,
                      float *features, Cell *labels) {
  double shift[FEATURES], noise[FEATURES];
  draw_normals(random, client_spread, shift);
  uint32_t favourites[2];
  for (size_t i = 0; i < COUNT_OF(favourites); i++) favourites[i] = random_below(random, CLASSES);
  for (size_t row = 0; row < count; row++) {
    uint32_t choice = random_below(random, 2 * CLASSES);
    uint32_t label = choice < CLASSES ? choice : favourites[choice % 2];
    labels[row].number = (float)label;
    draw_normals(random, 1, noise);
    for (size_t i = 0; i < FEATURES; i++)
      *features++ = (float)(centres[label][i] + shift[i] + noise[i]);
  }
}

static RandomStream draw_centres(uint64_t seed, double centres[CLASSES][FEATURES]) {
  RandomStream random = {.key = random_key_for(seed, name)};
  for (size_t label = 0; label < CLASSES; label++)
    draw_normals(&random, centre_spread, centres[label]);
  return random;
}

bool synthetic_is_named(const char *path) {
  return strncmp(path, name, sizeof name - 1) == 0 && strchr(":", path[sizeof name - 1]) != NULL;
}

bool synthetic_generate(uint64_t seed, Examples *examples, Error *error) {
  double centres[CLASSES][FEATURES];
  RandomStream random = draw_centres(seed, centres);
  uint32_t sizes[CLIENTS];
  for (size_t client = 0; client < CLIENTS; client++) {
    uint32_t code;
    sizes[client] = draw_size(&random);
    if (!levels_add_number(&examples->clients, (double)client, &code, error)) return false;
    for (size_t i = 0; i < sizes[client]; i++)
      if (!list_push(&examples->owners, code, error)) return false;
  }
  size_t count = examples->owners.count;
  Shape shape = {DTYPE_FLOAT32, 2, {(int64_t)count, FEATURES}};
  Cell *labels = examples_add_rows(examples, name, &shape, error)
                     ? examples_add_labels(examples, count, error)
                     : NULL;
  float *features = labels != NULL ? examples_allocate_features(examples, count, error) : NULL;
  if (features == NULL) return false;
  for (size_t client = 0, row = 0; client < CLIENTS; row += sizes[client++])
    draw_rows(&random, centres, sizes[client], features + row * FEATURES, labels + row);
  examples_set_features(examples, features);
  examples->label_name = "class";
  return true;
}

/* ---- A population ---- */

enum { MAX_POPULATION = 100 * 1000 * 1000, CLIENT_ROWS = 20, TEST_ROWS = 10000, PLACES = 4096 };

/* Drawing a row's noise would take ten times as long as training on it. So the noise and a client's
 * shift are each a stretch of one list of normal numbers, from a place that a hash picks. */
typedef struct {
  RowMaker maker;
  uint64_t salt;
  float centres[CLASSES][FEATURES], normals[PLACES + FEATURES];
} Population;

static uint64_t scramble(uint64_t bits) {
  for (int i = 0; i < 2; i++) bits = (bits ^ bits >> 32) * UINT64_C(0x9E3779B97F4A7C15);
  return bits ^ bits >> 32;
}

static int32_t make_row(const RowMaker *maker, size_t row, float *restrict features) {
  const Population *population = (const Population *)maker;
  uint64_t own = scramble(population->salt + row);
  uint64_t client = scramble(~population->salt - row / CLIENT_ROWS);
  uint64_t choice = (own >> 32) % (2 * CLASSES);
  uint64_t label = choice < CLASSES ? choice : (client >> (choice % 2 ? 16 : 40)) % CLASSES;
  if (features == NULL) return (int32_t)label;
  const float *centre = population->centres[label], *noise = population->normals + own % PLACES;
  const float *shift = population->normals + client % PLACES;
  for (size_t i = 0; i < FEATURES; i++)
    features[i] = centre[i] + (float)client_spread * shift[i] + noise[i];
  return (int32_t)label;
}

static void make_column(const RowMaker *maker, size_t column, const uint32_t *rows, size_t count,
                        void *out) {
  for (size_t i = 0; i < count; i++)
    if (column == STORED_LABELS)
      ((int32_t *)out)[i] = make_row(maker, rows[i], NULL);
    else
      make_row(maker, rows[i], (float *)out + i * FEATURES);
}

static const RowMaker *create_maker(uint64_t seed, Arena *arena, Error *error) {
  Population *population = arena_allocate(arena, 1, sizeof *population, error);
  if (population == NULL) return NULL;
  double centres[CLASSES][FEATURES], pair[2];
  RandomStream random = draw_centres(seed, centres);
  for (size_t i = 0; i < CLASSES * FEATURES; i++)
    population->centres[i / FEATURES][i % FEATURES] = (float)centres[i / FEATURES][i % FEATURES];
  for (size_t i = 0; i < COUNT_OF(population->normals); i++) {
    random_normal_pair(&random, pair);
    population->normals[i] = (float)pair[0];
  }
  population->salt = scramble(random_bits(&random));
  population->maker.make = make_column;
  return &population->maker;
}

/* They come from clients past the largest population. */
static bool add_test_rows(Dataset *dataset, Error *error) {
  float *features = arena_allocate(&dataset->arena, TEST_ROWS, FEATURES * sizeof(float), error);
  int32_t *labels = arena_allocate(&dataset->arena, TEST_ROWS, sizeof *labels, error);
  if (features == NULL || labels == NULL) return false;
  for (size_t i = 0; i < TEST_ROWS; i++)
    labels[i] = make_row(dataset->train.maker, (size_t)MAX_POPULATION * CLIENT_ROWS + i,
                         features + i * FEATURES);
  dataset->test = (Rows){{features, labels}, .count = TEST_ROWS};
  return true;
}

static bool check_request(const DataRequest *request, Error *error) {
  const DataOptions *options = request->options;
  bool has_classes =
      request->label_encoding == ENCODING_NONE || request->label_encoding == ENCODING_CLASS;
  if (options->paths.count + options->test_paths.count == 1 && options->partition == NULL &&
      options->positive == NULL && options->site == NULL && options->sequence_length == 0 &&
      !request->asks_for_split && has_classes && !request->has_schema)
    return request_refuse_table_flags(request, false, error) &&
           request_refuse_plain_columns(request, error);
  error_set(error, HANSA_USAGE_ERROR, "'%s' has its own clients, classes and test rows",
            options->paths.items[0]);
  return fail_hint(error, "leave out the flags that set those, or use plain `synthetic`");
}

bool population_is_wanted(const DataRequest *request) {
  const char *path = request->options->paths.items[0];
  return synthetic_is_named(path) && strcmp(path, name) != 0 && !request->is_new_data;
}

bool population_load(const DataRequest *request, Dataset *dataset, Error *error) {
  const char *typed = request->options->paths.items[0] + sizeof name;
  size_t count = strtoull(typed, NULL, 10);
  if (typed[strspn(typed, "0123456789")] != '\0' || count < 1 || count > MAX_POPULATION)
    return fail(error, HANSA_USAGE_ERROR, "synthetic:CLIENTS takes a number from 1 to %d, not '%s'",
                MAX_POPULATION, typed);
  if (!check_request(request, error)) return false;
  Arena *arena = &dataset->arena;
  RowRange *ranges = arena_allocate(arena, count, sizeof *ranges, error);
  if (ranges == NULL) return false;
  for (uint32_t i = 0; i < count; i++) ranges[i] = (RowRange){i * CLIENT_ROWS, CLIENT_ROWS};
  dataset->train = (Rows){.count = count * CLIENT_ROWS, .ranges = ranges};
  dataset->example = (Shape){DTYPE_FLOAT32, 1, {FEATURES}};
  dataset->format = name;
  dataset->has_separate_test = true;
  dataset->label_encoding = ENCODING_CLASS;
  dataset->label_name = "class";
  dataset->class_count = CLASSES;
  dataset->client_count = count;
  dataset->row_count = dataset->train.count + TEST_ROWS;
  return (dataset->class_names = spell_numbers(CLASSES, arena, error)) != NULL &&
         (dataset->client_ids = spell_numbers(count, arena, error)) != NULL &&
         (dataset->train.maker = create_maker(request->options->seed, arena, error)) != NULL &&
         add_test_rows(dataset, error);
}
