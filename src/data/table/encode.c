/* Turns a table's cells into features, in place. A number is standardised, and a category becomes a
 * 0 or 1 for each level, unless the data set keeps its cells. */

#include <string.h>

#include "data/statistics.h"
#include "data/table/table.h"

/* A cell has room for the place of each. */
enum { MAX_FEATURES = 4000000 };
enum { ROWS_AHEAD = 8, BYTES_AHEAD = 512, CELLS_A_TURN = 32 * 1024 };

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
  bool keeps_cells;
  Arena scratch;
} Encoder;

/* A number has one summary. A category has one for each word, which only counts it. */
static void summarise(const void *context, size_t client, Moments *summaries) {
  const Encoder *encoder = context;
  const Table *table = encoder->table;
  RowRange range = encoder->train->ranges[client];
  size_t row_bytes = table->stored.count * sizeof(Cell);
  for (size_t i = 0; i < range.count; i++) {
    /* A client's rows may lie far apart. */
    size_t later =
        rows_at(encoder->train, range.first + (i + ROWS_AHEAD < range.count ? i + ROWS_AHEAD : i));
    for (size_t at = 0; at < row_bytes + MEMORY_ALIGNMENT && at < BYTES_AHEAD;
         at += MEMORY_ALIGNMENT)
      __builtin_prefetch((const char *)table->cells.items + later * row_bytes +
                         (at < row_bytes ? at : row_bytes - 1));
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
    about->mean = about->moments.mean += about->origin;
    about->scale = moments_scale(*pooled);
    return true;
  }
  size_t count = input->words->texts.count;
  input->places = arena_allocate(&encoder->scratch, count, sizeof *input->places, error);
  if (input->places == NULL) return false;
  for (size_t i = 0; i < count; i++) input->places[i] = pooled[i].count > 0;
  return levels_sort(input->words, input->places, &about->levels, &about->level_count, error);
}

/* Scaled beside such a number, all the others look the same. */
static void report_outliers(const DataRequest *request, const Encoder *encoder) {
  enum { FEWEST_ROWS = 30 };
  for (const Input *input = encoder->inputs; input < encoder->inputs + encoder->input_count;
       input++) {
    const TableColumn *column = encoder->table->stored.items[input->slot];
    Moments moments = input->about->moments;
    double low = column->stored.low, high = column->stored.high,
           far = high - moments.mean > moments.mean - low ? high : low;
    if (moments.count >= FEWEST_ROWS && column->reader.evidence.noted_count > FEW_LEVELS &&
        pow(far - moments.mean, 2) > 0.98 * moments.squares)
      data_warn(request->options,
                "'%s' has %s, which is so far from its other numbers that a model may not tell "
                "those apart; correct it, or "
                "if it stands for a missing value, name it with --missing-marker",
                input->about->name,
                input->about->is_date ? date_spell(far).text : number_spell(far).text);
  }
}

static bool fit(const DataRequest *request, Encoder *encoder, const Dataset *dataset,
                Error *error) {
  size_t width = 0;
  for (size_t i = 0; i < encoder->input_count; i++) {
    Input *input = &encoder->inputs[i];
    input->first = width;
    width += input->about->use == COLUMN_NUMBER ? 1 : input->words->texts.count;
  }
  Moments *pooled = arena_allocate(&encoder->scratch, width, sizeof *pooled, error);
  Summaries summaries = {dataset->client_count, width, summarise, encoder, encoder->table->pool};
  if (pooled == NULL || (width > 0 && !statistics_pool(&summaries, pooled, error))) return false;
  for (size_t i = 0; i < encoder->input_count; i++)
    if (!fit_column(encoder, &encoder->inputs[i], pooled + encoder->inputs[i].first, error))
      return false;
  if (!encoder->keeps_cells) report_outliers(request, encoder);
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

static bool match_saved_levels(const DataRequest *request, Matching matching, Encoder *encoder,
                               Error *error) {
  for (size_t i = 0; i < encoder->input_count; i++) {
    Input *input = &encoder->inputs[i];
    const Column *about = input->about;
    if (about->use != COLUMN_CATEGORY) continue;
    const char *unknown;
    input->places = levels_match(input->words, column_levels(about), matching, &unknown,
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

/* Leaves one cell for each input: a standardised number, or the place of the feature that is 1. */
static void compact_row(const Encoder *encoder, const Cell *cells, Cell *compact) {
  for (size_t i = 0; i < encoder->input_count; i++) {
    const Input *input = &encoder->inputs[i];
    const Column *about = input->about;
    Cell cell = cells[input->slot];
    if (about->use == COLUMN_NUMBER) {
      compact[i].number = cell_is_number(cell)
                              ? standardise(cell.number, about->mean - about->origin, about->scale)
                              : 0;
    } else {
      uint32_t place = cell_is_missing(cell) ? NO_LEVEL : input->places[cell_word(cell)];
      compact[i] = place != NO_LEVEL ? cell_of_word((uint32_t)input->first + place)
                                     : (Cell){.bits = CELL_MISSING};
    }
  }
}

static void keep_cells(const Encoder *encoder, const Cell *cells, Cell *kept) {
  for (size_t i = 0; i < encoder->input_count; i++) {
    const Input *input = &encoder->inputs[i];
    Cell cell = cells[input->slot];
    if (input->about->use == COLUMN_NUMBER) {
      kept[i].number = cell_is_number(cell) ? cell.number : NAN;
    } else {
      uint32_t place = cell_is_missing(cell) ? NO_LEVEL : input->places[cell_word(cell)];
      kept[i].number = place != NO_LEVEL ? (float)place : NAN;
    }
  }
}

/* Makes features from compact rows. */
typedef struct {
  RowMaker maker;
  const uint32_t *firsts; /* each input's first feature */
  size_t input_count, width;
} Expander;

static void expand_row(const Expander *expander, const Cell *compact, float *features) {
  memset(features, 0, expander->width * sizeof *features);
  for (size_t i = 0; i < expander->input_count; i++)
    if (cell_is_number(compact[i]))
      features[expander->firsts[i]] = compact[i].number;
    else if (!cell_is_missing(compact[i]))
      features[cell_word(compact[i])] = 1;
}

static void expand_rows(const RowMaker *maker, size_t column, const uint32_t *rows, size_t count,
                        void *out) {
  (void)column;
  const Expander *expander = (const Expander *)maker;
  for (size_t i = 0; i < count; i++)
    expand_row(expander, (const Cell *)maker->source + rows[i] * expander->input_count,
               (float *)out + i * expander->width);
}

/* Rows that threads encode at once, since none overwrites another that is yet to be read. */
typedef struct {
  const Encoder *encoder;
  const Expander *expander; /* with none, rows stay compact */
  Cell *cells, *spare;      /* the second has a row for each thread */
  size_t stored, width;
  atomic_size_t next;
  size_t end;
} Wave;

static size_t spare_row_cells(const Wave *wave) { return wave->stored + MEMORY_ALIGNMENT; }

static void encode_wave(void *state, size_t thread) {
  Wave *wave = state;
  size_t turn = CELLS_A_TURN / wave->width + 1;
  Cell *compact = wave->spare + thread * spare_row_cells(wave);
  for (size_t first; (first = atomic_fetch_add(&wave->next, turn)) < wave->end;)
    for (size_t row = first; row < first + turn && row < wave->end; row++) {
      Cell *out = wave->cells + row * wave->width;
      (wave->encoder->keeps_cells ? keep_cells : compact_row)(
          wave->encoder, wave->cells + row * wave->stored, compact);
      if (wave->expander != NULL)
        expand_row(wave->expander, compact, &out->number);
      else
        memcpy(out, compact, wave->width * sizeof *out);
    }
}

/* Rows that grow are written from the last, and rows that shrink from the first. */
static bool encode(Encoder *encoder, const Expander *expander, Table *table, size_t row_count,
                   Error *error) {
  size_t stored = table->stored.count,
         width = expander != NULL ? expander->width : encoder->input_count;
  Wave wave = {encoder, expander, .stored = stored, .width = width};
  wave.spare = arena_allocate(&encoder->scratch, pool_thread_count(table->pool),
                              spare_row_cells(&wave) * sizeof(Cell), error);
  if (wave.spare == NULL || !list_reserve(&table->cells, row_count * width, error)) return false;
  wave.cells = table->cells.items;
  for (size_t done = 0, count; done < row_count && width > 0; done += count) {
    size_t left = row_count - done;
    count = width > stored   ? left * (width - stored) / width
            : width < stored ? done * (stored - width) / width
                             : left;
    count = count < 1 ? 1 : count < left ? count : left;
    wave.next = width > stored ? left - count : done;
    wave.end = wave.next + count;
    pool_run(table->pool, count * width / CELLS_A_TURN + 1, encode_wave, &wave);
  }
  table->cells.count = row_count * width;
  return true;
}

static bool lay_out(Encoder *encoder, Expander *expander, Arena *arena, Error *error) {
  uint32_t *firsts = arena_allocate(arena, encoder->input_count, sizeof *firsts, error);
  if (firsts == NULL) return false;
  *expander = (Expander){{expand_rows, .source_row_bytes = encoder->input_count * sizeof(Cell)},
                         firsts,
                         encoder->input_count,
                         0};
  for (size_t i = 0; i < encoder->input_count; i++) {
    encoder->inputs[i].first = firsts[i] = (uint32_t)expander->width;
    expander->width += encoder->keeps_cells ? 1 : column_feature_count(encoder->inputs[i].about);
    if (expander->width <= MAX_FEATURES) continue;
    error_set(error, HANSA_LIMIT_ERROR, "the table makes more than the limit of %d features",
              MAX_FEATURES);
    return fail_hint(error, "each category is a feature, so --drop the columns that have most");
  }
  return true;
}

static bool point_at(Rows *rows, const Cell *cells, Expander *expander, Arena *arena,
                     Error *error) {
  rows->columns[STORED_FEATURES] = expander == NULL ? cells : NULL;
  if (expander == NULL) return true;
  expander->maker.source = cells;
  return (rows->maker = arena_copy(arena, expander, 1, sizeof *expander, error)) != NULL;
}

/* Rows that would be mostly zeros are expanded a batch at a time. A run from before version 3 has a
 * digest of its whole rows. */
static bool hand_over(const DataRequest *request, Encoder *encoder, Table *table,
                      const Examples *examples, Dataset *dataset, Error *error) {
  enum { MOST_GROWTH = 8, NARROW = 128 };
  Arena *arena = &dataset->arena;
  Expander expander;
  if (!lay_out(encoder, &expander, arena, error)) return false;
  bool is_sparse = expander.width > NARROW && expander.width > MOST_GROWTH * encoder->input_count &&
                   (request->is_new_data || !dataset->has_earlier_rules);
  if (!encode(encoder, is_sparse || encoder->keeps_cells ? NULL : &expander, table,
              examples->count + examples->test_count, error))
    return false;
  Cell *cells = memory_resize(table->cells.items, table->cells.count, sizeof *cells, error);
  if (cells == NULL) return false;
  table->cells.items = NULL;
  dataset->example = (Shape){DTYPE_FLOAT32, 1, {(int64_t)expander.width}};
  size_t test = examples->test_count > 0
                    ? examples->count * (is_sparse ? encoder->input_count : expander.width)
                    : 0;
  return arena_adopt(arena, memory_free, cells, error) &&
         point_at(&dataset->train, cells, is_sparse ? &expander : NULL, arena, error) &&
         point_at(&dataset->test, cells + test, is_sparse ? &expander : NULL, arena, error);
}

static bool find_inputs(const DataRequest *request, Encoder *encoder, Error *error) {
  const Table *table = encoder->table;
  encoder->inputs = arena_allocate(&encoder->scratch, table->stored.count, sizeof(Input), error);
  if (encoder->inputs == NULL) return false;
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    TableColumn *column = table->stored.items[slot];
    if (column->about.use != COLUMN_LEFT_OUT)
      encoder->inputs[encoder->input_count++] =
          (Input){.slot = slot, .about = &column->about, .words = &column->stored.words};
  }
  if (encoder->input_count > 0 || request->purpose == FOR_INSPECTION) return true;
  error_set(error, HANSA_DATA_ERROR, "no column is left to %s from",
            request->needs_label ? "predict the label" : "learn");
  return fail_hint(error, "name some with --features, or use --text to predict characters");
}

bool table_encode(const DataRequest *request, Table *table, const Examples *examples,
                  Dataset *dataset, Error *error) {
  Encoder encoder = {.table = table, .train = &dataset->train, .keeps_cells = dataset->keeps_cells};
  bool ok = find_inputs(request, &encoder, error) &&
            (request->has_schema ? match_saved_levels(request, dataset->matching, &encoder, error)
                                 : fit(request, &encoder, dataset, error) &&
                                       table_report_leaks(request, table, dataset, error)) &&
            hand_over(request, &encoder, table, examples, dataset, error);
  arena_destroy(&encoder.scratch);
  return ok;
}
