#include "data/made_up.h"

#include <string.h>

#include "base/random.h"
#include "data/cells/condition.h"
#include "data/cells/number.h"
#include "data/cells/spellings.h"
#include "data/public_schema.h"
#include "formats/csv_text.h"

enum { MAX_CELLS = 50000000 };

/* ---- What a column holds ---- */

/* Enough for three digits of the range. */
static int count_decimals(double width) {
  return width > 0 ? (int)fmin(fmax(2 - floor(log10(width)), 1), 40) : 6;
}

/* A whole number that is usually large is taken for a length of time too. Neither may be 0, or its
 * logarithm and a survival model would fail. */
static void keep_positive(MadeUpColumn *column, double mean) {
  static const char *const times[] = {"time", "day",  "week",   "month",
                                      "year", "surv", "follow", "duration"};
  bool is_time = mean >= 5 || column->decimals > 0;
  for (size_t i = 0; i < COUNT_OF(times); i++)
    is_time |= column->high > 2 && strcasestr(column->name, times[i]) != NULL;
  if (is_time && column->least == 0 && !column->is_date) column->least = pow(10, -column->decimals);
}

MadeUpColumn made_up_between(const char *name, double low, double high, bool is_whole,
                             bool is_date) {
  double margin = is_whole || is_date ? 0.5 : 0;
  MadeUpColumn column = {name,
                         .low = low - margin,
                         .high = high + margin,
                         .power = 1,
                         .least = low,
                         .most = high,
                         .decimals = margin > 0 ? 0 : count_decimals(high - low),
                         .is_date = is_date};
  keep_positive(&column, (low + high) / 2);
  return column;
}

static bool is_nearly_whole(double sum) {
  return fabs(sum - rint(sum)) <= 1e-6 + 1e-12 * fabs(sum);
}

/* Numbers that are spread evenly stay close to the mean, where real ones lie. Where they would then
 * reach below 0, they are skewed instead, with the same mean and variance. */
MadeUpColumn made_up_like(const char *name, Moments moments, bool is_date) {
  const double rarest_flag = 0.1, most_skewed = 5;
  double mean = moments.mean, variance = moments.squares / moments.count,
         share = mean - floor(mean);
  bool is_whole = is_date || (is_nearly_whole(moments.count * share) &&
                              is_nearly_whole(moments.squares + moments.count * share * share));
  double reach = sqrt(3 * variance + (is_whole ? 0.25 : 0));
  /* No whole numbers vary less than those on either side of their mean. */
  if (is_whole && variance > 0 && variance <= share * (1 - share) + 1e-9)
    mean = floor(mean) + fmin(fmax(share, rarest_flag), 1 - rarest_flag), reach = 0.5;
  double ratio = mean > 0 ? sqrt(variance) / mean : INFINITY;
  MadeUpColumn column = {name,
                         .low = mean - reach,
                         .high = mean + reach,
                         .power = 1,
                         .least = -INFINITY,
                         .most = INFINITY,
                         .decimals = is_whole ? 0 : count_decimals(2 * reach),
                         .is_date = is_date};
  if (is_date || ratio > most_skewed) return column;
  column.least = 0;
  if (reach > 0.5 * is_whole && 3 * ratio * ratio > 1) {
    column.power = ratio * (ratio + sqrt(ratio * ratio + 1));
    column.low = 0;
    column.high = mean * (column.power + 1);
  }
  keep_positive(&column, mean);
  return column;
}

MadeUpColumn made_up_for_task(const char *name, const BatchColumn *plain) {
  enum { USUAL_WIDTH = 100 };
  if (plain->dtype == DTYPE_BOOL) return made_up_between(name, 0, 1, true, false);
  double low = isfinite(plain->least) ? plain->least : fmin(0, plain->most - USUAL_WIDTH),
         high = fmin(plain->most, low + USUAL_WIDTH);
  return made_up_between(name, low, high, high - low > 1 || dtype_in(plain->dtype, DTYPES_INTEGER),
                         false);
}

MadeUpColumn made_up_for_test(const char *name, const char *positive, Arena *arena, Error *error) {
  Condition test = condition_parse(positive);
  const char **levels = arena_allocate(arena, 2, sizeof *levels, error);
  if (levels == NULL) return (MadeUpColumn){0};
  bool is_above = condition_orders(&test) ? test.above != test.equal : test.number == 0;
  int truth = spelling_truth(test.value);
  Spelling other = number_spell(test.number + (is_above ? 1 : -1));
  levels[0] = test.value;
  levels[1] = !isnan(test.number) ? arena_copy_text(arena, other.text, strlen(other.text), error)
              : truth != 0        ? (truth > 0 ? "no" : "yes")
              : strcmp(test.value, "other") != 0 ? "other"
                                                 : "rest";
  return (MadeUpColumn){levels[1] != NULL ? name : NULL, .levels = {levels, 2}};
}

/* ---- From a schema ---- */

void made_up_destroy(MadeUpRows *rows) {
  memory_free(rows->columns.items);
  arena_destroy(&rows->arena);
}

/* The schema's own column, if it has one of that name, stands in place of this. */
static bool add_needed(MadeUpRows *rows, const PublicSchema *schema, const char *name,
                       MadeUpColumn column, bool is_label, Error *error) {
  const PublicColumn *known = public_schema_find(schema, name);
  column.is_label = is_label;
  if (known == NULL) return column.name != NULL && list_push(&rows->columns, column, error);
  rows->columns.items[known - schema->columns].is_label = is_label;
  return true;
}

static void release_dataset(void *dataset) { dataset_destroy(dataset); }

static bool add_labels(const DataOptions *options, const PublicSchema *schema, MadeUpRows *rows,
                       Error *error) {
  Dataset *dataset = dataset_create(options, error);
  if (dataset == NULL || !arena_adopt(&rows->arena, release_dataset, dataset, error) ||
      !public_schema_apply(options, dataset, error))
    return false;
  bool ok = true;
  for (size_t i = 0; ok && dataset->label_name != NULL && i < dataset->labels_per_row; i++) {
    const char *name = dataset_label_name(dataset, i);
    ok = add_needed(rows, schema, name,
                    options->positive != NULL
                        ? made_up_for_test(name, options->positive, &rows->arena, error)
                        : (MadeUpColumn){0},
                    true, error);
  }
  for (const BatchColumn *plain = dataset->batch.items;
       plain < dataset->batch.items + dataset->batch.count; plain++)
    for (size_t i = 0; ok && plain->encoding == ENCODING_PLAIN && i < plain->sources.count; i++)
      ok = add_needed(rows, schema, plain->sources.items[i],
                      made_up_for_task(plain->sources.items[i], plain), !plain->is_input, error);
  return ok && error->status == HANSA_OK;
}

bool made_up_from_schema(const DataOptions *options, MadeUpRows *rows, Error *error) {
  PublicSchema schema;
  if (!public_schema_read(options->schema, &rows->arena, &schema, error)) return false;
  for (const PublicColumn *known = schema.columns; known < schema.columns + schema.count; known++) {
    const Column *column = &known->column;
    MadeUpColumn made = column->use == COLUMN_CATEGORY
                            ? (MadeUpColumn){column->name, .levels = column_levels(column)}
                            : made_up_between(column->name, known->low, known->high,
                                              known->is_whole, column->is_date);
    if (!list_push(&rows->columns, made, error)) return false;
  }
  rows->positive = options->positive;
  return (options->labels.count == 0 && options->batch == NULL) ||
         add_labels(options, &schema, rows, error);
}

/* ---- Drawing ---- */

static void add_cell(Text *text, const MadeUpColumn *column, double chance) {
  if (column->levels.count > 0) {
    size_t place = (size_t)(chance * (double)column->levels.count);
    csv_add_cell(text, column->levels.items[place - (place == column->levels.count)]);
    return;
  }
  double units = pow(10, column->decimals),
         number = column->low + (column->high - column->low) * pow(chance, column->power);
  number = fmin(fmax(rint(number * units) / units, column->least), column->most);
  if (column->is_date)
    csv_add_cell(text, date_spell(number).text);
  else
    csv_add_number(text, number);
}

/* Each column deals the rows evenly over its range, in an order of its own. So even a short table
 * has every level, and both values of a flag. */
bool made_up_write(const MadeUpRows *rows, size_t count, uint64_t seed, Text *text, Error *error) {
  const MadeUpColumn *columns = rows->columns.items;
  size_t width = rows->columns.count;
  if (count * width > MAX_CELLS) {
    error_set(error, HANSA_LIMIT_ERROR, "made-up rows may have at most %d cells in all", MAX_CELLS);
    return fail_hint(error, "give --made-up at most %zu", MAX_CELLS / width);
  }
  uint32_t *places = memory_allocate(count * width, sizeof *places, error);
  if (places == NULL) return false;
  RandomStream random = {.key = random_key_for(seed, "made-up rows")};
  for (size_t i = 0; i < width; i++) {
    for (uint32_t row = 0; row < count; row++) places[i * count + row] = row;
    random_shuffle(&random, places + i * count, count);
    csv_add_cell(text, columns[i].name);
    text_add(text, i + 1 < width ? "," : "\n");
  }
  for (size_t row = 0; row < count; row++)
    for (size_t i = 0; i < width; i++) {
      add_cell(text, &columns[i],
               (places[i * count + row] + random_uniform(&random)) / (double)count);
      text_add_bytes(text, i + 1 < width ? "," : "\n", 1);
    }
  memory_free(places);
  return true;
}
