#include "data/formula/design_rows.h"

#include <string.h>

#include "data/cells/spellings.h"
#include "data/examples.h"
#include "data/formula/expression.h"

void design_rows_destroy(DesignRows *rows) { arena_destroy(&rows->arena); }

static double *allocate_numbers(DesignRows *rows, Error *error) {
  return arena_allocate(&rows->arena, rows->frame.row_count, sizeof(double), error);
}

static const double *values_of(const DesignRows *rows, const Covariate *covariate) {
  return covariate != NULL ? rows->cells[covariate->place].values : NULL;
}

/* The message quotes no cell, so a site may pass it on. */
static bool refuse(const Covariate *covariate, const char *cause, const char *hint, Error *error) {
  form_fail(covariate->form, hint, error, "'%.200s' %s", covariate->name, cause);
  error->status = HANSA_DATA_ERROR;
  return false;
}

/* ---- Choosing rows ---- */

static bool order_columns(DesignRows *rows, const Frame *frame, Error *error) {
  const Design *design = rows->design;
  size_t count = design->column_count;
  Frame *own = &rows->frame;
  *own = *frame;
  own->column_count = own->cells.count = count;
  if ((own->columns = arena_allocate(&rows->arena, count, sizeof(Column), error)) == NULL ||
      (own->cells.items = arena_allocate(&rows->arena, count, sizeof(FrameCells), error)) == NULL)
    return false;
  for (size_t i = 0, found; i < count; i++) {
    if (!design->is_used[i]) continue;
    const Column *wanted = &design->columns[i];
    if (!columns_find(frame->columns, frame->column_count, wanted->name, &found, error))
      return false;
    if (found == NO_COLUMN || (frame->columns[found].missing_count < frame->row_count &&
                               (frame->columns[found].use != wanted->use ||
                                frame->columns[found].is_date != wanted->is_date)))
      return fail(error, HANSA_DATA_ERROR, "the model needs a column '%.200s' of %s", wanted->name,
                  wanted->use == COLUMN_CATEGORY ? "words"
                  : wanted->is_date              ? "dates"
                                                 : "numbers");
    own->columns[i] = frame->columns[found];
    own->cells.items[i] = frame->cells.items[found];
  }
  return true;
}

void design_rows_leave_out(DesignRows *rows, const bool *marks) {
  uint32_t kept = 0;
  for (size_t client = 0; client < rows->client_count; client++) {
    RowRange old = rows->ranges[client];
    rows->ranges[client].first = kept;
    for (size_t i = old.first; i < old.first + old.count; i++)
      if (!marks[rows->used[i]]) rows->used[kept++] = rows->used[i];
    rows->ranges[client].count = kept - rows->ranges[client].first;
    rows->left_out[client] += old.count - rows->ranges[client].count;
  }
  rows->used_count = kept;
}

static bool list_rows(DesignRows *rows, const Dataset *dataset, Error *error) {
  size_t count = rows->client_count = dataset->client_count;
  Arena *arena = &rows->arena;
  if ((rows->used = arena_allocate(arena, rows->frame.row_count, sizeof(uint32_t), error)) ==
          NULL ||
      (rows->ranges = arena_allocate(arena, count, sizeof(RowRange), error)) == NULL ||
      (rows->left_out = arena_allocate(arena, count, sizeof(uint32_t), error)) == NULL)
    return false;
  for (size_t client = 0; client < count && rows->frame.row_count > 0; client++) {
    RowRange range = dataset->train.ranges[client];
    rows->ranges[client].first = (uint32_t)rows->used_count;
    for (size_t i = 0; i < range.count; i++) {
      size_t row = rows_at(&dataset->train, range.first + i);
      if (!frame_filters_out(&rows->frame, row)) rows->used[rows->used_count++] = (uint32_t)row;
    }
    rows->ranges[client].count = (uint32_t)rows->used_count - rows->ranges[client].first;
  }
  return true;
}

/* Each different number becomes a level. */
static bool spell_levels(DesignRows *rows, const Covariate *covariate, double *numbers,
                         Error *error) {
  Levels levels = {.arena = &rows->arena};
  bool ok = true;
  for (size_t i = 0; ok && i < rows->used_count; i++) {
    uint32_t code = 0;
    ok = levels_add_number(&levels, numbers[rows->used[i]] + 0.0, &code, error) &&
         (code < MAX_LEVELS ||
          refuse(covariate, "has too many levels for a factor", "use it as a number", error));
    numbers[rows->used[i]] = code;
  }
  Names *own = &rows->cells[covariate->place].levels;
  own->count = levels.texts.count;
  ok = ok && (own->items = arena_copy(&rows->arena, (const void *)levels.texts.items, own->count,
                                      sizeof(char *), error)) != NULL;
  levels_destroy(&levels);
  return ok;
}

/* Only words that mean yes or no can stand for numbers. */
static bool check_truths(const Design *design, const Covariate *covariate, const Column *column,
                         Error *error) {
  const char *cure =
      covariate == design->outcome && design->outcome_kind == OUTCOME_NUMBER
          ? "for an outcome of two kinds, add --family binomial; with more, test for "
            "one of them, as in I(stage == \"IV\")"
          : "name a column of numbers in its place";
  for (size_t i = 0; i < column->level_count; i++)
    if (spelling_truth(column->levels[i]) == 0)
      return refuse(covariate, "holds words, where a number is needed", cure, error);
  return true;
}

/* Such a row gets no prediction, and the others keep theirs. */
static void leave_out_undefined(DesignRows *rows, const Covariate *covariate, const double *numbers,
                                bool *marks) {
  for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++) {
    if (isfinite(numbers[*row])) continue;
    marks[*row] = true;
    if (rows->undefined.count++ == 0 || *row < rows->undefined.first)
      rows->undefined.first = *row, rows->undefined.term = covariate->name;
  }
  design_rows_leave_out(rows, marks);
}

static bool evaluate(DesignRows *rows, const Covariate *covariate, bool *marks, Error *error) {
  const Form *value = covariate->value;
  CovariateCells *cells = &rows->cells[covariate->place];
  const Column *column = value->kind == FORM_NAME ? &rows->frame.columns[value->column] : NULL;
  if (column != NULL && covariate->is_factor == (column->use == COLUMN_CATEGORY)) {
    *cells = (CovariateCells){rows->frame.cells.items[value->column].items, column_levels(column)};
    return true;
  }
  if (column != NULL && column->use == COLUMN_CATEGORY && rows->used_count > 0 &&
      !check_truths(rows->design, covariate, column, error))
    return false;
  double *numbers = allocate_numbers(rows, error);
  if ((cells->values = numbers) == NULL ||
      (rows->used_count > 0 && !expression_evaluate(value, &rows->frame, numbers, error)))
    return false;
  if (rows->design->is_for_prediction) leave_out_undefined(rows, covariate, numbers, marks);
  for (size_t i = 0; i < rows->used_count; i++)
    if (!isfinite(numbers[rows->used[i]]))
      return refuse(
          covariate, "is infinite or undefined for some rows",
          "keep to the rows where it has a value with --where, or change it, as in log(x + 1)",
          error);
  return !covariate->is_factor || spell_levels(rows, covariate, numbers, error);
}

/* Marks the rows that count for nothing. */
static bool check_weights(const DesignRows *rows, bool *marks, Error *error) {
  const Design *design = rows->design;
  const Covariate *first = design->non_events != NULL ? design->outcome : design->weights;
  const double *weights = values_of(rows, first), *others = values_of(rows, design->non_events);
  for (size_t i = 0; weights != NULL && i < rows->used_count; i++) {
    double weight = weights[rows->used[i]], other = others != NULL ? others[rows->used[i]] : 0;
    if (weight < 0 || other < 0)
      return refuse(
          weight < 0 ? first : design->non_events, "is negative in some rows",
          "correct them; if a number stands for a missing value, name it with --missing-marker",
          error);
    marks[rows->used[i]] = weight + other == 0;
  }
  return true;
}

bool design_rows_select(DesignRows *rows, const Design *design, const Frame *frame,
                        const Dataset *dataset, Error *error) {
  rows->design = design;
  bool *marks = arena_allocate(&rows->arena, frame->row_count, sizeof *marks, error);
  if (marks == NULL || !order_columns(rows, frame, error) || !list_rows(rows, dataset, error) ||
      (rows->cells = arena_allocate(&rows->arena, design->covariates.count, sizeof(CovariateCells),
                                    error)) == NULL)
    return false;
  for (size_t i = 0; i < design->column_count; i++) {
    const double *cells = rows->frame.cells.items[i].items;
    for (size_t row = 0; rows->frame.columns[i].missing_count > 0 && row < frame->row_count; row++)
      marks[row] |= isnan(cells[row]) != 0;
  }
  design_rows_leave_out(rows, marks);
  for (size_t i = 0; i < design->covariates.count; i++)
    if (!evaluate(rows, design->covariates.items[i], marks, error)) return false;
  if (!check_weights(rows, marks, error)) return false;
  design_rows_leave_out(rows, marks);
  return true;
}

/* ---- What the rows have ---- */

static bool list_levels(DesignRows *rows, Covariate *factor, Error *error) {
  const CovariateCells *cells = &rows->cells[factor->place];
  const char **levels = arena_allocate(&rows->arena, cells->levels.count, sizeof *levels, error);
  if (levels == NULL) return false;
  for (size_t i = 0; i < rows->used_count; i++) {
    size_t code = (size_t)cells->values[rows->used[i]];
    levels[code] = cells->levels.items[code];
  }
  factor->levels = (Names){levels, 0};
  for (size_t i = 0; i < cells->levels.count; i++)
    if (levels[i] != NULL) levels[factor->levels.count++] = levels[i];
  return true;
}

bool design_rows_describe(DesignRows *rows, Design *design, Error *error) {
  for (size_t i = 0; i < design->covariates.count; i++)
    if (design_has_levels(design, design->covariates.items[i]) &&
        !list_levels(rows, design->covariates.items[i], error))
      return false;
  bool may_be_event = design->outcome != NULL && design->outcome_kind != OUTCOME_NUMBER &&
                      !design->outcome->is_factor && design->non_events == NULL;
  for (size_t i = 0; may_be_event && i < rows->used_count; i++) {
    double y = values_of(rows, design->outcome)[rows->used[i]];
    design->outcome_values |= y == 0 ? HAS_ZERO : y == 1 ? HAS_ONE : y == 2 ? HAS_TWO : HAS_OTHER;
  }
  return true;
}

/* ---- Encoding ---- */

static bool match_levels(DesignRows *rows, const Covariate *factor, Error *error) {
  CovariateCells *cells = &rows->cells[factor->place];
  const char *unknown;
  Levels own = {.texts = {(const char **)cells->levels.items, cells->levels.count, 0}};
  const uint32_t *places =
      levels_match(&own, factor->levels, MATCH_SPELLINGS, &unknown, &rows->arena, error);
  double *matched = places != NULL ? allocate_numbers(rows, error) : NULL;
  for (size_t i = 0; matched != NULL && i < rows->used_count; i++) {
    size_t code = (size_t)cells->values[rows->used[i]];
    matched[rows->used[i]] = places[code];
    if (places[code] != NO_LEVEL) continue;
    error_set(error, HANSA_DATA_ERROR,
              "'%.200s' has the level '%.200s', which the model has not met", factor->name,
              cells->levels.items[code]);
    return fail_hint(
        error,
        "read it as another with --map, or as missing with --missing-marker; the model has %s",
        list_names(factor->levels.items, factor->levels.count).text);
  }
  *cells = (CovariateCells){matched, factor->levels};
  return matched != NULL;
}

static bool encode_outcome(DesignRows *rows, Error *error) {
  const Design *design = rows->design;
  const double *outcome = rows->y = values_of(rows, design->outcome),
               *others = values_of(rows, design->non_events);
  rows->weight = values_of(rows, design->weights);
  if (outcome == NULL || (isnan(design->event) && others == NULL)) return true;
  double *y = allocate_numbers(rows, error), *trials = NULL;
  if ((rows->y = y) == NULL ||
      (others != NULL && (rows->weight = trials = allocate_numbers(rows, error)) == NULL))
    return false;
  for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++) {
    if (others != NULL) trials[*row] = outcome[*row] + others[*row];
    y[*row] =
        others != NULL ? outcome[*row] / trials[*row] : (double)(outcome[*row] == design->event);
    if (others == NULL && !design->outcome->is_factor && y[*row] == 0 &&
        outcome[*row] != design->event - 1)
      return refuse(design->outcome, "does not write its events as the model's data did",
                    design->event == 1 ? "write 1 for an event, and 0 for none"
                                       : "write 2 for an event, and 1 for none",
                    error);
  }
  return true;
}

/* The offsets' sum, or the strata's levels as the digits of one number. */
static bool combine(DesignRows *rows, const Covariates *parts, const double **combined,
                    Error *error) {
  if (parts->count == 0) return true;
  double *all = allocate_numbers(rows, error);
  for (size_t i = 0; all != NULL && i < parts->count; i++) {
    const double *part = values_of(rows, parts->items[i]);
    double base =
        parts->items[i]->is_factor ? (double)rows->cells[parts->items[i]->place].levels.count : 1;
    for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++)
      all[*row] = all[*row] * base + part[*row];
  }
  return (*combined = all) != NULL;
}

/* Each client has one value of the column, which no other has. */
static bool check_clients(DesignRows *rows, Error *error) {
  const CovariateCells *cells = &rows->cells[rows->design->client->place];
  bool *is_taken = arena_allocate(&rows->arena, cells->levels.count, sizeof *is_taken, error);
  for (size_t client = 0; is_taken != NULL && client < rows->client_count; client++) {
    const uint32_t *used = rows->used + rows->ranges[client].first;
    for (size_t i = 0; i < rows->ranges[client].count; i++) {
      size_t level = (size_t)cells->values[used[i]];
      if (is_taken[level] != (i > 0) || cells->values[used[i]] != cells->values[used[0]])
        return refuse(rows->design->client,
                      "does not name the clients, and only they can have a random intercept",
                      "give the same column to --client-column; at sites, write (1 | site)", error);
      is_taken[level] = true;
    }
  }
  return is_taken != NULL;
}

/* Times that differ by less than this share count as equal, as in
 * library/statistics/risk_sets.hansa. */
#define TIED_TIMES 4e-12

/* The dates that it adds, less those that it takes away. A length of time has none. */
static int count_dates(const Design *design, const Form *form) {
  if (form == NULL || form_compares(form)) return 0;
  if (form->kind == FORM_NAME) return design->columns[form->column].is_date;
  int left = count_dates(design, form->left), right = count_dates(design, form->right);
  if (form->kind == FORM_PLUS) return left + right;
  if (form->kind == FORM_MINUS) return left - right;
  if (form->kind == FORM_NEGATE) return -left;
  return left != 0 ? left : right;
}

static bool check_dates(const Design *design, Error *error) {
  if (design->time == NULL) return true;
  /* Whoever takes a number from a date has chosen that day as the start. */
  const Form *time = design->time->value;
  while (form_calls(time, "I")) time = time->left;
  if (time->kind == FORM_MINUS && design->entry == NULL) return true;
  bool is_date = count_dates(design, time) > 0,
       starts_on_date = design->entry != NULL && count_dates(design, design->entry->value) > 0;
  if (is_date == starts_on_date) return true;
  return is_date ? refuse(design->time, "is a date, and not how long a row was followed",
                          "take the date of the start from it, as in 'exit - start'", error)
                 : refuse(design->entry, "is a date, and the time of exit is not",
                          "give both as dates, or both as the time since one start", error);
}

static bool check_times(const DesignRows *rows, Error *error) {
  const Design *design = rows->design;
  if (!check_dates(design, error)) return false;
  for (size_t i = 0; rows->time != NULL && i < rows->used_count; i++) {
    double time = rows->time[rows->used[i]];
    if (time < 0)
      return refuse(design->time, "is negative in some rows, and a time cannot be",
                    "correct them, or leave them out with --where; if a number stands for a "
                    "missing value, name it with --missing-marker",
                    error);
    if (time > 1e300)
      return refuse(design->time, "is too large in some rows", "give it in a larger unit", error);
    if (rows->entry != NULL && rows->entry[rows->used[i]] >= time * (1 - TIED_TIMES))
      return refuse(design->entry,
                    "is not before the time of exit in some rows, so they are never at risk",
                    "check that the entry and the exit are on one scale; move an exit on the day "
                    "of entry half a day later, or leave such rows out",
                    error);
  }
  return true;
}

static bool keeps_own_levels(const DesignRows *rows, const Covariate *factor) {
  const Covariates *strata = &rows->design->strata;
  double combinations = 1;
  bool is_stratum = false;
  for (size_t i = 0; i < strata->count; i++) {
    combinations *= (double)rows->cells[strata->items[i]->place].levels.count;
    is_stratum |= strata->items[i] == factor;
  }
  return rows->has_own_strata && is_stratum && combinations <= MAX_STRATA;
}

bool design_rows_encode(DesignRows *rows, Error *error) {
  const Design *design = rows->design;
  for (size_t i = 0; i < design->covariates.count; i++)
    if (design_has_levels(design, design->covariates.items[i]) &&
        !keeps_own_levels(rows, design->covariates.items[i]) &&
        !match_levels(rows, design->covariates.items[i], error))
      return false;
  rows->entry = values_of(rows, design->entry);
  rows->time = values_of(rows, design->time);
  return check_times(rows, error) && encode_outcome(rows, error) &&
         combine(rows, &design->offsets, &rows->offset, error) &&
         combine(rows, &design->strata, &rows->stratum, error) &&
         (design->client == NULL || check_clients(rows, error));
}
