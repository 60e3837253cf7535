/* Warns of a column that alone predicts the label too well. It looks at a sample of the training
 * rows. */
#include <stdlib.h>

#include "data/labels.h"
#include "data/moments.h"
#include "data/table/table.h"

enum { SAMPLED_ROWS = 2000, CHECKED_LABELS = 20, FEWEST_ROWS = 30, ROWS_A_GROUP = 5 };
static const double suspect_share = 0.85; /* of a numeric label's variance */

typedef struct {
  float value, label; /* either may be a code */
} Pair;

static int compare_values(const void *left, const void *right) {
  const Pair *a = left, *b = right;
  return (a->value > b->value) - (a->value < b->value);
}

/* With no `label`, it is the class. */
static size_t take_sample(const Table *table, size_t slot, const Dataset *dataset,
                          const NumberLabel *label, Pair *pairs) {
  const Rows *train = &dataset->train;
  size_t count = 0;
  for (size_t i = 0; i < train->count; i += train->count / SAMPLED_ROWS + 1) {
    size_t row = rows_at(train, i);
    Cell cell = table->cells.items[row * table->stored.count + slot];

    if (cell_is_missing(cell)) continue;
    pairs[count++] =
        (Pair){cell_is_number(cell) ? cell.number : (float)cell_word(cell),
               label != NULL ? (float)labels_load_number(label, train, i)
                             : (float)((const int32_t *)train->columns[STORED_LABELS])[row]};
  }
  return count;
}

/* Whether each value has one class, and the values fall into few stretches of one class each. */
static bool settles_class(Pair *pairs, size_t count, bool is_number, size_t class_count) {
  qsort(pairs, count, sizeof *pairs, compare_values);
  size_t values = 1, stretches = 1, since_change = 1;
  for (size_t i = 1; i < count; i++) {
    bool new_value = pairs[i].value != pairs[i - 1].value;
    bool new_class = pairs[i].label != pairs[i - 1].label;
    if (new_class && !new_value) return false;
    values += new_value;
    stretches += new_class;
    since_change = new_class ? 1 : since_change + 1;
  }
  if (stretches == 1 || since_change + ROWS_A_GROUP > count) return false;
  return (is_number && stretches <= class_count) || values * ROWS_A_GROUP <= count;
}

/* The share of the labels' variance that a line through the values explains. */
static double explained_by_line(const Pair *pairs, size_t count, Moments labels) {
  Moments values = {0};
  double products = 0;
  for (size_t i = 0; i < count; i++) moments_add(&values, pairs[i].value);
  for (size_t i = 0; i < count; i++)
    products += (pairs[i].value - values.mean) * (pairs[i].label - labels.mean);
  return values.squares > 0 ? products / values.squares * products / labels.squares : 0;
}

/* The share that each category's mean explains. */
static double explained_by_groups(Pair *pairs, size_t count, Moments labels) {
  qsort(pairs, count, sizeof *pairs, compare_values);
  double within = 0;
  size_t groups = 0;
  for (size_t i = 0; i < count; groups++) {
    Moments group = {0};
    for (float value = pairs[i].value; i < count && pairs[i].value == value; i++)
      moments_add(&group, pairs[i].label);
    within += group.squares;
  }
  return groups * ROWS_A_GROUP <= count ? 1 - within / labels.squares : 0;
}

static void check_column(const DataRequest *request, const Column *column, const Dataset *dataset,
                         const NumberLabel *label, Pair *pairs, size_t count) {
  static const char advice[] = "--drop it unless it is known before the label is";
  bool is_number = column->use == COLUMN_NUMBER;
  const char *name = label != NULL ? label->name : dataset->label_name;
  if (label == NULL || label->dtype == DTYPE_BOOL) {
    if (settles_class(pairs, count, is_number, label != NULL ? 2 : dataset->class_count))
      data_warn(request->options, "the column '%s' gives the label away: it alone settles '%s'; %s",
                column->name, name, advice);
    return;
  }
  Moments labels = {0};
  for (size_t i = 0; i < count; i++) moments_add(&labels, pairs[i].label);
  if (labels.squares == 0) return;
  double share = is_number ? explained_by_line(pairs, count, labels)
                           : explained_by_groups(pairs, count, labels);
  if (share >= suspect_share)
    data_warn(request->options,
              "the column '%s' may give the label away: it alone explains %.0f%% of '%s'; %s",
              column->name, 100 * share, name, advice);
}

static void check_columns(const DataRequest *request, const Table *table, const Dataset *dataset,
                          const NumberLabel *label, Pair *pairs) {
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    const Column *column = &table->stored.items[slot]->about;
    size_t count =
        column->use != COLUMN_LEFT_OUT ? take_sample(table, slot, dataset, label, pairs) : 0;
    if (count >= FEWEST_ROWS) check_column(request, column, dataset, label, pairs, count);
  }
}

bool table_report_leaks(const DataRequest *request, const Table *table, const Dataset *dataset,
                        Error *error) {
  Pair *pairs = memory_allocate(SAMPLED_ROWS, sizeof *pairs, error);
  if (pairs == NULL) return false;
  if (table->labels.count == 1 && dataset->label_encoding == ENCODING_CLASS)
    check_columns(request, table, dataset, NULL, pairs);
  NumberLabel label;
  for (size_t i = 0; i < CHECKED_LABELS && labels_number_at(dataset, i, &label); i++)
    check_columns(request, table, dataset, &label, pairs);
  memory_free(pairs);
  return true;
}
