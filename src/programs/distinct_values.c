#include "programs/distinct_values.h"

#include <math.h>
#include <string.h>

typedef struct {
  Builder *builder;
  const Dataset *dataset;
} Counter;

/* An open hash set of floats' bits. Those of a NaN, which is no value, mark an empty place. */
enum { PLACE_BITS = 9, PLACES = 1 << PLACE_BITS };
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

static const Term *count_all(void *state, Workspace *workspace, const Term *const *arguments) {
  (void)arguments;
  const Counter *counter = state;
  const Dataset *dataset = counter->dataset;
  const float *numbers = dataset->is_remote ? NULL : dataset->train.columns[STORED_FEATURES];
  size_t width = shape_elements(&dataset->layout.fields[0].row);
  const Term **counts = builder_allocate(counter->builder, width + 1, sizeof *counts);
  for (size_t i = 0; counts != NULL && i < width; i++)
    counts[i] = term_integer(
        workspace, numbers != NULL ? count_column(&dataset->train, numbers + i, width) : -1);
  return term_list(workspace, counts, width);
}

const Term *distinct_values(Builder *builder, Workspace *workspace, const Dataset *dataset) {
  Counter *counter = builder_allocate(builder, 1, sizeof *counter);
  if (counter == NULL) return NULL;
  *counter = (Counter){builder, dataset};
  return term_host(workspace, &(HostFunction){"distinct", .emit = count_all, .state = counter});
}
