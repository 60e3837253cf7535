#include "runs/metrics/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "data/moments.h"

static size_t count_of(const char *text, size_t length, char wanted) {
  size_t count = 0;
  for (size_t i = 0; i < length; i++) count += text[i] == wanted;
  return count;
}

static bool read_row(char *line, const History *history, double *values) {
  for (size_t column = 0; column < history->column_count; column++) {
    char *cell = strsep(&line, ","), *end = cell;
    if (cell == NULL) return false;
    values[column] = cell[0] != '\0' ? strtod(cell, &end) : NAN;
    if (*end != '\0') return false;
  }
  return line == NULL && values[METRIC_ROUND] == (double)(history->round_count + 1);
}

/* Cuts off the next line, or gives NULL if there is no whole one. */
static char *next_line(char **rest) {
  if (strchr(*rest, '\n') == NULL) return NULL;
  char *line = strsep(rest, "\n");
  line[strcspn(line, "\r")] = '\0';
  return line;
}

static bool refuse(const char *path, size_t line, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "line %zu of '%s' is not as Hansa wrote it", line, path);
  return fail_hint(error, "restore the file; to work on it in a spreadsheet, use a copy");
}

bool history_read(const char *path, size_t round_limit, Arena *arena, History *history,
                  Error *error) {
  size_t length;
  char *text = file_read(path, SIZE_MAX / 2, &length, error), *rest = text;
  if (arena_take(arena, text, error) == NULL) return false;
  size_t lines = count_of(text, length, '\n'), commas = count_of(text, length, ',');
  char *line = next_line(&rest);
  if (line == NULL || strncmp(line, "round,seconds", strlen("round,seconds")) != 0)
    return refuse(path, 1, error);
  *history = (History){.column_count = count_of(line, strlen(line), ',') + 1};
  history->names = arena_allocate(arena, history->column_count, sizeof(char *), error);
  /* Each cell that is read ends with a comma or a line end. */
  history->values = arena_allocate(arena, commas + lines, sizeof(double), error);
  if (history->names == NULL || history->values == NULL) return false;
  for (size_t i = 0; i < history->column_count; i++) history->names[i] = strsep(&line, ",");

  for (; history->round_count < round_limit && (line = next_line(&rest)) != NULL;
       history->round_count++)
    if (!read_row(line, history, history->values + history->round_count * history->column_count))
      return refuse(path, history->round_count + 2, error);
  history->byte_count = (size_t)(rest - text);
  return true;
}

size_t history_find(const History *history, const char *name) {
  size_t column = 0;
  while (column < history->column_count && strcmp(history->names[column], name) != 0) column++;
  return column;
}

void history_recall(const History *history, size_t round, Metrics *metrics) {
  for (size_t column = 0; column < metrics->count; column++) {
    double value = history_at(history, round, column);
    if (isnan(value)) continue;
    metrics->items[column].value = value;
    metrics->measured = column + 1;
  }
  if (metrics->measured > metrics->known) metrics->known = metrics->measured;
}

bool history_curve(const History *histories, size_t count, const char *name, Arena *arena,
                   Curve *curve, Error *error) {
  *curve = (Curve){name, arena_allocate(arena, histories->round_count, sizeof(Point), error), 0};
  for (size_t round = 0; curve->points != NULL && round < histories->round_count; round++) {
    Moments values = {0};
    for (const History *history = histories; history < histories + count; history++) {
      size_t column = history_find(history, name);
      if (column < history->column_count && round < history->round_count &&
          isfinite(history_at(history, round, column)))
        moments_add(&values, history_at(history, round, column));
    }
    if (values.count == (double)count)
      curve->points[curve->count++] =
          (Point){(double)round + 1, values.mean,
                  count > 1 ? sqrt(values.squares / (values.count - 1)) : 0};
  }
  return curve->points != NULL;
}
