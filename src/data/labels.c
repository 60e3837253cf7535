#include "data/labels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "data/plain.h"
#include "data/statistics.h"

/* Whole numbers are taken for classes when they are small and there are this few of them. */
enum { FEW_INTEGER_CLASSES = 1000, PLAUSIBLE_CLASSES = 100, SMALL = 1 << 14 };

static double label_origin(const Examples *examples, size_t place) {
  return examples->label_origins != NULL ? examples->label_origins[place] : 0;
}

/* 0 unless every label is a small whole number. */
static size_t count_whole_values(const Examples *examples) {
  bool seen[2 * SMALL] = {0};
  for (size_t i = 0; i < examples->labels.count; i++) {
    float number = examples->labels.items[i].number;
    if (!(fabsf(number) < SMALL) || number != (float)(int)number) return 0;
    seen[SMALL + (int)number] = true;
  }
  size_t count = 0;
  for (size_t i = 0; i < COUNT_OF(seen); i++) count += seen[i];
  return count;
}

/* Whether labels too large to be taken for classes still look like codes. */
static bool has_few_large_values(const Examples *examples, size_t *count) {
  float seen[FEW_CLASSES];
  *count = 0;
  for (size_t i = 0; i < examples->labels.count; i++) {
    float number = examples->labels.items[i].number;
    size_t place = 0;
    while (place < *count && seen[place] != number) place++;
    if (place < *count) continue;
    if (place == COUNT_OF(seen) || number != truncf(number)) return false;
    seen[(*count)++] = number;
  }
  return *count > 0 && 2 * *count <= examples->labels.count;
}

static Encoding choose_encoding(const DataRequest *request, const Examples *examples) {
  if (request->label_encoding != ENCODING_NONE) return request->label_encoding;
  if (request->options->positive != NULL || examples->label_words.texts.count > 0)
    return ENCODING_CLASS;
  if (label_origin(examples, 0) != 0) return ENCODING_STANDARDISED;
  size_t values = count_whole_values(examples);
  size_t few = examples->labels_are_integers ? FEW_INTEGER_CLASSES : FEW_CLASSES;
  /* At a small site, classes need not repeat. */
  bool repeat =
      values <= 2 || 2 * values <= examples->labels.count || request->options->site != NULL;
  if (values > 0 && values <= few && repeat) return ENCODING_CLASS;
  if (values > 0 ? values <= PLAUSIBLE_CLASSES : has_few_large_values(examples, &values))
    data_warn(request->options,
              "the label '%s' takes %zu whole values, and is predicted as a number; add "
              "--task classification if they are classes",
              examples->label_name, values);
  return ENCODING_STANDARDISED;
}

static bool require_numbers(const Examples *examples, const char *purpose, Error *error) {
  const Levels *words = &examples->label_words;
  return words->texts.count == 0 ||
         fail(error, HANSA_DATA_ERROR, "%s needs numbers, but the label '%s' holds '%s'", purpose,
              examples->label_name, words->texts.items[0]);
}

static bool refuse_long_codes(const Examples *examples, Error *error) {
  for (size_t i = 0; i < examples->labels.count; i++) {
    Cell cell = examples->labels.items[i];
    if (!cell_is_number(cell) || !is_long_code(cell.number)) continue;
    error_set(error, HANSA_DATA_ERROR,
              "the label '%s' has codes near %.7g, which are too long to be told apart as numbers",
              examples->label_name, cell.number);
    return fail_hint(error, "for a table, add --task classification; otherwise save them as text");
  }
  return true;
}

bool labels_name_positives(const char *positive, Dataset *dataset, Error *error) {
  size_t size = strlen(positive) + sizeof "not ";
  char *negative = arena_allocate(&dataset->arena, size, 1, error);
  const char **names = arena_allocate(&dataset->arena, 2, sizeof *names, error);
  if (negative == NULL || names == NULL) return false;
  snprintf(negative, size, "not %s", positive);
  names[0] = negative;
  names[1] = negative + strlen("not ");
  dataset->class_names = names;
  dataset->class_count = 2;
  dataset->positive = names[1];
  return true;
}

static bool mark_positives(const DataRequest *request, Examples *examples, Dataset *dataset,
                           Error *error) {
  const Condition *condition = &request->positive;
  const char *typed = request->options->positive;
  const Levels *words = &examples->label_words;
  if (condition_orders(condition) && !require_numbers(examples, "--positive", error)) return false;
  if (!condition_orders(condition) && is_long_code(condition->number) &&
      !refuse_long_codes(examples, error))
    return false;
  /* At the precision of a stored cell. */
  float bound = (float)(condition->number - label_origin(examples, 0));
  size_t positives = 0;
  for (size_t i = 0; i < examples->labels.count; i++) {
    Cell *cell = &examples->labels.items[i];
    cell->class_index =
        cell_is_number(*cell)
            ? condition_compares(condition, cell->number, bound)
            : condition_accepts_word(condition, words->texts.items[cell_word(*cell)]);
    positives += (size_t)cell->class_index;
  }
  if (request->knows_labels) return true;
  if ((positives > 0 && positives < examples->labels.count) || request->options->site != NULL)
    return labels_name_positives(typed, dataset, error);
  error_set(error, HANSA_DATA_ERROR, "--positive '%s' matches %s row of the label '%s'", typed,
            positives == 0 ? "no" : "every", examples->label_name);
  if (words->texts.count == 0) return false;
  return fail_hint(error, "its values are %s",
                   list_names(words->texts.items, words->texts.count).text);
}

static bool spell_labels(Examples *examples, Error *error) {
  Levels *words = &examples->label_words;
  if (!refuse_long_codes(examples, error) ||
      !cells_spell_numbers(examples->labels.items, examples->labels.count, 1, words, error))
    return false;
  if (words->texts.count <= MAX_CLASSES) return true;
  error_set(error, HANSA_LIMIT_ERROR, "the label '%s' has more than the limit of %d classes",
            examples->label_name, MAX_CLASSES);
  return fail_hint(error, "if it is a quantity, use --task regression");
}

static bool find_classes(const DataRequest *request, Examples *examples, uint32_t *places,
                         Dataset *dataset, Error *error) {
  for (size_t i = 0; i < examples->labels.count; i++)
    places[cell_word(examples->labels.items[i])] = 1;
  if (!levels_sort(&examples->label_words, places, &dataset->class_names, &dataset->class_count,
                   error))
    return false;
  return dataset->class_count >= 2 || !request->needs_label ||
         fail(error, HANSA_DATA_ERROR, "the label '%s' is '%s' in every row", examples->label_name,
              dataset->class_names[0]);
}

static bool number_classes(const DataRequest *request, Examples *examples, Dataset *dataset,
                           Error *error) {
  if (!spell_labels(examples, error)) return false;
  const Levels *words = &examples->label_words;
  const SiteLimits *site = request->options->site;
  const char *unknown;
  uint32_t *places =
      request->knows_labels
          ? levels_match(words, dataset_classes(dataset), dataset->matching, &unknown,
                         &dataset->arena, error)
          : arena_allocate(&dataset->arena, words->texts.count, sizeof *places, error);
  if (places == NULL ||
      (!request->knows_labels && !find_classes(request, examples, places, dataset, error)))
    return false;
  for (size_t i = 0; i < examples->labels.count; i++) {
    Cell *cell = &examples->labels.items[i];
    if (places[cell_word(*cell)] == NO_LEVEL && (site == NULL || !site->takes_any_label)) {
      error_set(error, HANSA_DATA_ERROR,
                "the label '%s' is '%s' in some rows, a class that the model lacks",
                examples->label_name, words->texts.items[cell_word(*cell)]);
      return fail_hint(
          error,
          "its classes are %s; --map reads a label as one of them, and --where leaves rows out",
          list_names(dataset->class_names, dataset->class_count).text);
    }
    cell->class_index =
        places[cell_word(*cell)] != NO_LEVEL ? (int32_t)places[cell_word(*cell)] : NO_CLASS;
  }
  return true;
}

/* Where an array has several labels for a row, their names are numbers. */
static bool fit_label_columns(const DataRequest *request, const Examples *examples,
                              Dataset *dataset, Error *error) {
  size_t width = examples->label_width;
  if (request->knows_labels && dataset->labels_per_row == width) return true;
  if (request->knows_labels && (request->is_described || dataset->labels_per_row > 1))
    return fail(error, HANSA_DATA_ERROR,
                "the model has %zu labels for each row, but this data has %zu",
                dataset->labels_per_row, width);
  Names names = examples->label_columns;
  if (names.count == 0)
    names = (Names){
        width == 1 ? &dataset->label_name : spell_numbers(width, &dataset->arena, error), width};
  return names.items != NULL &&
         (request->knows_labels ? dataset_share_label_scaling
                                : dataset_set_label_columns)(dataset, names, error);
}

static bool check_bounds(const Examples *examples, const Dataset *dataset, Error *error) {
  const BatchColumn *column = batch_columns_find(&dataset->batch, ENCODING_STANDARDISED);
  Label words;
  for (size_t i = 0; column != NULL && i < examples->labels.count; i++) {
    double number =
        examples->labels.items[i].number + label_origin(examples, i % examples->label_width);
    const char *wanted = plain_objection(column, number, &words);
    if (wanted == NULL) continue;
    error_set(error, HANSA_DATA_ERROR, "the label '%s' is %g in some rows, where the task takes %s",
              dataset->label_columns[i % examples->label_width].name, number, wanted);
    return fail_hint(error, "correct them; or use --missing-marker to take that value as missing, "
                            "or --where to leave the rows out");
  }
  return true;
}

bool labels_resolve(const DataRequest *request, Examples *examples, Dataset *dataset,
                    Error *error) {
  if (!request->knows_labels) {
    dataset->label_encoding = choose_encoding(request, examples);
    dataset->label_name = examples->label_name;
  }
  dataset->train.columns[STORED_LABELS] = examples->labels.items;
  dataset->test.columns[STORED_LABELS] =
      examples->labels.items + examples->count * examples->label_width;
  if (dataset->label_encoding == ENCODING_STANDARDISED)
    return require_numbers(examples, dataset->task != NULL ? dataset->task : "regression", error) &&
           fit_label_columns(request, examples, dataset, error) &&
           check_bounds(examples, dataset, error);
  return request->options->positive != NULL ? mark_positives(request, examples, dataset, error)
                                            : number_classes(request, examples, dataset, error);
}

static void summarise(const void *context, size_t client, Moments *summaries) {
  const Dataset *dataset = context;
  const Rows *train = &dataset->train;
  RowRange range = train->ranges[client];
  for (size_t i = 0; i < range.count; i++) {
    const float *labels = dataset_labels(dataset, train, range.first + i, NULL);
    for (size_t j = 0; j < dataset->labels_per_row; j++) moments_add(&summaries[j], labels[j]);
  }
}

static bool fit_scales(const DataRequest *request, const Examples *examples, Dataset *dataset,
                       Error *error) {
  size_t width = dataset->labels_per_row;
  Moments *totals = arena_allocate(&dataset->arena, width, sizeof *totals, error);
  if (totals == NULL ||
      !statistics_pool(&(Summaries){dataset->client_count, width, summarise, dataset, NULL}, totals,
                       error))
    return false;
  for (size_t i = 0; i < width; i++) {
    Column *label = &dataset->label_columns[i];
    label->moments = totals[i];
    label->origin = label_origin(examples, i);
    label->mean = label->moments.mean += label->origin;
    label->scale = moments_scale(totals[i]);
    if (totals[i].squares == 0 && request->needs_label)
      return fail(error, HANSA_DATA_ERROR, "the label '%s' is %g in every training row",
                  label->name, label->mean);
  }
  return true;
}

bool labels_standardise(const DataRequest *request, Examples *examples, Dataset *dataset,
                        Error *error) {
  if (!request->knows_labels && !fit_scales(request, examples, dataset, error)) return false;
  const Column *labels = dataset->label_columns;
  for (Cell *row = examples->labels.items; row < examples->labels.items + examples->labels.count;
       row += dataset->labels_per_row)
    for (size_t i = 0; i < dataset->labels_per_row; i++)
      row[i].number =
          standardise(row[i].number, labels[i].mean - label_origin(examples, i), labels[i].scale);
  return true;
}

bool labels_report_untrained(const DataRequest *request, const Dataset *dataset, Error *error) {
  if (dataset->label_encoding != ENCODING_CLASS || request->is_new_data || dataset->test.count == 0)
    return true;
  enum { IS_TESTED = 1, IS_TRAINED };
  uint8_t *uses = memory_allocate(dataset->class_count, 1, error);
  const char **names =
      uses != NULL ? memory_allocate(dataset->class_count, sizeof *names, error) : NULL;
  size_t count = 0;
  for (uint8_t use = IS_TESTED; names != NULL && use <= IS_TRAINED; use++) {
    const Rows *rows = use == IS_TESTED ? &dataset->test : &dataset->train;
    for (size_t i = 0; i < rows->count; i++) {
      int32_t label = *(const int32_t *)dataset_labels(dataset, rows, i, NULL);
      if (label != NO_CLASS) uses[label] = use;
    }
  }
  for (size_t i = 0; names != NULL && i < dataset->class_count; i++)
    if (uses[i] == IS_TESTED) names[count++] = dataset->class_names[i];
  if (count > 0)
    data_warn(request->options,
              "the label '%s' is %s in test rows, and in no training row, so training cannot learn "
              "that; if "
              "it is another spelling of a class, use --map",
              dataset->label_name, list_names(names, count).text);
  memory_free(uses);
  memory_free((void *)names);
  return names != NULL;
}

bool labels_number_at(const Dataset *dataset, size_t index, NumberLabel *label) {
  size_t width = dataset->label_encoding == ENCODING_STANDARDISED ? dataset->labels_per_row : 0;
  if (index < width) {
    const Column *column = &dataset->label_columns[index];
    *label = (NumberLabel){column->name,  STORED_LABELS, index,        width,
                           DTYPE_FLOAT32, column->mean,  column->scale};
    return true;
  }
  index -= width;
  for (size_t i = 0; strcmp(dataset->format, "table") == 0 && i < dataset->batch.count; i++) {
    const BatchColumn *column = &dataset->batch.items[i];
    width = column->encoding == ENCODING_PLAIN && !column->is_input ? column->sources.count : 0;
    if (index < width) {
      *label = (NumberLabel){
          column->sources.items[index], STORED_PLAIN + i, index, width, column->dtype, .scale = 1};
      return true;
    }
    index -= width;
  }
  return false;
}

double labels_load_number(const NumberLabel *label, const Rows *rows, size_t position) {
  size_t at = rows_at(rows, position) * label->width + label->place;
  return plain_load(label->dtype,
                    (const char *)rows->columns[label->stored] + at * dtype_size(label->dtype));
}

static bool varies(const NumberLabel *label, const Rows *rows) {
  for (size_t i = 1; i < rows->count; i++)
    if (labels_load_number(label, rows, i) != labels_load_number(label, rows, 0)) return true;
  return false;
}

bool labels_check_plain_vary(const DataRequest *request, const Dataset *dataset, Error *error) {
  NumberLabel label;
  bool any_varies = dataset->label_encoding != ENCODING_NONE;
  for (size_t i = 0; !any_varies && labels_number_at(dataset, i, &label); i++)
    any_varies = varies(&label, &dataset->train);
  for (size_t i = 0; labels_number_at(dataset, i, &label); i++) {
    if (label.stored == STORED_LABELS || varies(&label, &dataset->train)) continue;
    if (!any_varies)
      return fail(
          error, HANSA_DATA_ERROR, "the label '%s' is the same in every training row%s", label.name,
          labels_number_at(dataset, 1, &(NumberLabel){0}) ? ", and so is each other label" : "");
    data_warn(request->options, "the label '%s' is the same in every training row", label.name);
  }
  return true;
}

size_t labels_case_class(const Dataset *dataset, size_t commonest) {
  static const char *const affirmative[] = {"1", "true", "yes", "positive"};
  for (size_t i = 0; i < COUNT_OF(affirmative); i++)
    if (strcasecmp(dataset->class_names[1], affirmative[i]) == 0) return 1;
  return dataset->positive != NULL || commonest == 0;
}
