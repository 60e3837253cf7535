#include "programs/facts/feature_values.h"

#include <math.h>
#include <string.h>

#include "programs/facts/feature_facts.h"

typedef struct {
  Builder *builder;
  const Dataset *dataset;
  const Term *found;
} Counter;

/* An open hash set of floats' bits. Those of a NaN, which is no value, mark an empty place. */
enum { MOST_DISTINCT_VALUES = 128, PLACE_BITS = 9, PLACES = 1 << PLACE_BITS };
#define EMPTY UINT32_MAX

static int64_t count_column(const Rows *rows, const float *numbers, size_t width) {
  uint32_t seen[PLACES], bits;
  memset(seen, 0xFF, sizeof seen);
  int64_t count = 0;
  for (size_t i = 0; i < rows->count; i++) {
    const float *number = numbers + rows_at(rows, i) * width;
    if (isnan(*number)) continue;
    memcpy(&bits, number, sizeof bits);
    size_t place = bits * 2654435761U >> (32 - PLACE_BITS);
    while (seen[place] != EMPTY && seen[place] != bits) place = (place + 1) % PLACES;
    if (seen[place] == EMPTY && ++count > MOST_DISTINCT_VALUES) return -1;
    seen[place] = bits;
  }
  return count;
}

static void find_gaps(const Rows *rows, const float *numbers, size_t width, bool *has_gaps) {
  for (size_t i = 0; i < rows->count; i++) {
    const float *row = numbers + rows_at(rows, i) * width;
    for (size_t column = 0; column < width; column++)
      if (isnan(row[column])) has_gaps[column] = true;
  }
}

/* A group is numbered by its distinct values, from -1 up, and then by whether it has gaps. */
enum { GROUP_COUNT = 2 * (MOST_DISTINCT_VALUES + 2), NO_GROUP = -1 };

static const int64_t *find_groups(const Counter *counter, size_t width) {
  const Dataset *dataset = counter->dataset;
  const float *numbers = dataset->is_remote ? NULL : dataset->train.columns[STORED_FEATURES];
  const bool *is_category = feature_mark_categories(counter->builder, dataset);
  bool *has_gaps = builder_allocate(counter->builder, width + 1, sizeof *has_gaps);
  int64_t *groups = builder_allocate(counter->builder, width + 1, sizeof *groups);
  if (groups == NULL) return NULL;
  if (numbers != NULL) find_gaps(&dataset->train, numbers, width, has_gaps);
  for (size_t i = 0; i < width; i++)
    groups[i] = is_category[i] ? NO_GROUP
                : numbers == NULL
                    ? 1
                    : 2 * (count_column(&dataset->train, numbers + i, width) + 1) + has_gaps[i];
  return groups;
}

static const Term *count_all(const Counter *counter, Workspace *workspace) {
  static const char *const names[] = {"places", "distinct", "has_gaps"};
  size_t width = dataset_feature_count(counter->dataset), found = 0;
  const int64_t *groups = find_groups(counter, width);
  int32_t *places = builder_allocate(counter->builder, width + 1, sizeof *places);
  if (places == NULL) return NULL;
  const Term *items[GROUP_COUNT];
  for (int64_t group = 0; group < GROUP_COUNT; group++) {
    size_t count = 0;
    for (size_t i = 0; i < width; i++)
      if (groups[i] == group) places[count++] = (int32_t)i;
    if (count == 0) continue;
    const Term *fields[] = {feature_vector(counter->builder, workspace, DTYPE_INT32, places, count),
                            term_integer(workspace, group / 2 - 1),
                            term_bool(workspace, group % 2 == 1)};
    items[found++] = term_struct(workspace, fields, names, COUNT_OF(fields));
  }
  return term_list(workspace, items, found);
}

/* Each of a training's functions asks, and the rows are read only for the first. */
static const Term *recall_all(void *state, Workspace *workspace, const Term *const *arguments) {
  (void)arguments;
  Counter *counter = state;
  if (counter->found == NULL) counter->found = count_all(counter, workspace);
  return counter->found;
}

const Term *feature_values(Builder *builder, Workspace *workspace, const Dataset *dataset) {
  Counter *counter = builder_allocate(builder, 1, sizeof *counter);
  if (counter == NULL) return NULL;
  *counter = (Counter){builder, dataset, NULL};
  return term_host(workspace, &(HostFunction){"values", .emit = recall_all, .state = counter});
}
