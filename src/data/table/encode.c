/* Turns a table's cells into features, in place. A number is standardised, and a category becomes a
 * 0 or 1 for each level. */

#include <string.h>
#include <unistd.h>

#include "data/statistics.h"
#include "data/table/table.h"

/* A stored column that is in use. */
typedef struct {
  size_t slot;
  Column *about;
  const Levels *words;
  size_t first;     /* among the summaries, and later among the features */
  uint32_t *places; /* each word's level, or NO_LEVEL */
} Input;

typedef struct {
  const Table *table;
  const Rows *train;
  Input *inputs;
  size_t input_count;
  Arena scratch;
} Encoder;

/* A number has one summary. A category has one for each word, which only counts it. */
static void summarise(const void *context, size_t client, Moments *summaries) {
  const Encoder *encoder = context;
  const Table *table = encoder->table;
  RowRange range = encoder->train->ranges[client];
  for (size_t i = 0; i < range.count; i++) {
    size_t row = rows_at(encoder->train, range.first + i);
    const Cell *cells = table->cells.items + row * table->stored.count;
    for (size_t j = 0; j < encoder->input_count; j++) {
      const Input *input = &encoder->inputs[j];
      Cell cell = cells[input->slot];
      if (cell_is_number(cell))
        moments_add(&summaries[input->first], cell.number);
      else if (!cell_is_missing(cell))
        summaries[input->first + cell_word(cell)].count++;
    }
  }
}

static bool fit_column(Encoder *encoder, Input *input, const Moments *pooled, Error *error) {
  Column *about = input->about;
  if (about->use == COLUMN_NUMBER) {
    about->moments = *pooled;
    about->mean = pooled->mean;
    about->scale = moments_scale(*pooled);
    return true;
  }
  size_t count = input->words->texts.count;
  input->places = arena_allocate(&encoder->scratch, count, sizeof *input->places, error);
  if (input->places == NULL) return false;
  for (size_t i = 0; i < count; i++) input->places[i] = pooled[i].count > 0;
  return levels_sort(input->words, input->places, &about->levels, &about->level_count, error);
}

static bool fit(Encoder *encoder, const Dataset *dataset, Error *error) {
  size_t width = 0;
  for (size_t i = 0; i < encoder->input_count; i++) {
    Input *input = &encoder->inputs[i];
    input->first = width;
    width += input->about->use == COLUMN_NUMBER ? 1 : input->words->texts.count;
  }
  Moments *pooled = arena_allocate(&encoder->scratch, width, sizeof *pooled, error);
  Summaries summaries = {dataset->client_count, width, summarise, encoder};
  if (pooled == NULL || (width > 0 && !statistics_pool(&summaries, pooled, error))) return false;
  for (size_t i = 0; i < encoder->input_count; i++)
    if (!fit_column(encoder, &encoder->inputs[i], pooled + encoder->inputs[i].first, error))
      return false;
  return true;
}

/* A private run gives no warning of unknown levels, so one that would lose a whole column stops. */
static bool check_some_match(const Input *input, Error *error) {
  const Levels *words = input->words;
  for (size_t i = 0; i < words->texts.count; i++)
    if (input->places[i] != NO_LEVEL) return true;
  if (words->texts.count == 0) return true;
  error_set(error, HANSA_DATA_ERROR, "no row of '%s' has one of the schema's levels, %s",
            input->about->name, list_names(input->about->levels, input->about->level_count).text);
  return fail_hint(error, "spell them as the data does, which `hansa data` shows, or use --map");
}

static bool match_saved_levels(const DataRequest *request, Encoder *encoder, Error *error) {
  for (size_t i = 0; i < encoder->input_count; i++) {
    Input *input = &encoder->inputs[i];
    const Column *about = input->about;
    if (about->use != COLUMN_CATEGORY) continue;
    const char *unknown;
    input->places = levels_match(input->words, about->levels, about->level_count, &unknown,
                                 &encoder->scratch, error);
    if (input->places == NULL) return false;
    if (request->options->privacy.has_noise && request->options->site == NULL &&
        !check_some_match(input, error))
      return false;
    if (unknown != NULL)
      data_warn(request->options,
                "'%s' has values that the model never saw, such as '%s'; they "
                "count as missing",
                about->name, unknown);
  }
  return true;
}

static void encode_row(const Encoder *encoder, const Cell *cells, Cell *features, size_t width) {
  memset(features, 0, width * sizeof *features);
  for (size_t i = 0; i < encoder->input_count; i++) {
    const Input *input = &encoder->inputs[i];
    Cell cell = cells[input->slot];
    if (cell_is_number(cell))
      features[input->first].number =
          standardise(cell.number, input->about->mean, input->about->scale);
    else if (!cell_is_missing(cell) && input->places[cell_word(cell)] != NO_LEVEL)
      features[input->first + input->places[cell_word(cell)]].number = 1;
  }
}

/* The system would grant the memory, and end the process when it came to be used. */
static bool check_room(size_t row_count, size_t width, Error *error) {
  double bytes = (double)row_count * (double)width * sizeof(float);
  if (bytes < (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE)) return true;
  error_set(error, HANSA_LIMIT_ERROR, "%zu rows of %zu features take %.0f GB, more than there is",
            row_count, width, bytes / 1e9);
  return fail_hint(error, "each category is a feature, so --drop the columns that have most");
}

/* Rows that grow are written from the last, so none overwrites one that is yet to be read. */
static bool encode(Encoder *encoder, Table *table, size_t row_count, size_t width, Error *error) {
  size_t stored = table->stored.count;
  Cell *cells = arena_allocate(&encoder->scratch, stored, sizeof *cells, error);
  if (cells == NULL || !check_room(row_count, width, error) ||
      !list_reserve(&table->cells, row_count * width, error))
    return false;
  for (size_t i = 0; i < row_count && width > 0; i++) {
    size_t row = width > stored ? row_count - 1 - i : i;
    memcpy(cells, table->cells.items + row * stored, stored * sizeof *cells);
    encode_row(encoder, cells, table->cells.items + row * width, width);
  }
  return true;
}

static bool hand_over(Encoder *encoder, Table *table, const Examples *examples, Dataset *dataset,
                      Error *error) {
  size_t width = 0, row_count = examples->count + examples->test_count;
  for (size_t i = 0; i < encoder->input_count; i++) {
    encoder->inputs[i].first = width;
    width += column_feature_count(encoder->inputs[i].about);
  }
  if (!encode(encoder, table, row_count, width, error)) return false;
  float *features = memory_resize(table->cells.items, row_count * width, sizeof *features, error);
  if (features == NULL) return false;
  table->cells.items = NULL;
  dataset->example = (Shape){DTYPE_FLOAT32, 1, {(int64_t)width}};
  dataset->train.columns[STORED_FEATURES] = features;
  dataset->test.columns[STORED_FEATURES] =
      features + (examples->test_count > 0 ? examples->count * width : 0);
  return arena_adopt(&dataset->arena, memory_free, features, error);
}

static bool find_inputs(const DataRequest *request, Encoder *encoder, Error *error) {
  const Table *table = encoder->table;
  encoder->inputs = arena_allocate(&encoder->scratch, table->stored.count, sizeof(Input), error);
  if (encoder->inputs == NULL) return false;
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    TableColumn *column = table->stored.items[slot];
    if (column->about.use != COLUMN_LEFT_OUT)
      encoder->inputs[encoder->input_count++] =
          (Input){.slot = slot, .about = &column->about, .words = &column->words};
  }
  if (encoder->input_count > 0 || request->purpose == FOR_INSPECTION) return true;
  error_set(error, HANSA_DATA_ERROR, "no column is left to %s from",
            request->needs_label ? "predict the label" : "learn");
  return fail_hint(error, "name some with --features, or use --text to predict characters");
}

bool table_encode(const DataRequest *request, Table *table, const Examples *examples,
                  Dataset *dataset, Error *error) {
  Encoder encoder = {.table = table, .train = &dataset->train};
  bool ok = find_inputs(request, &encoder, error) &&
            (request->has_schema ? match_saved_levels(request, &encoder, error)
                                 : fit(&encoder, dataset, error) &&
                                       table_report_leaks(request, table, dataset, error)) &&
            hand_over(&encoder, table, examples, dataset, error);
  arena_destroy(&encoder.scratch);
  return ok;
}
