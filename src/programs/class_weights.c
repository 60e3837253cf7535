#include "programs/class_weights.h"

#include <stdlib.h>

#define MOST_WEIGHT 1e9

bool class_weighting_check(const ClassWeighting *weighting, const Dataset *dataset, Error *error) {
  if (weighting->text == NULL || dataset->label_encoding == ENCODING_CLASS) return true;
  error_set(error, HANSA_USAGE_ERROR,
            "--class-weight needs a label that is one of several classes, and this task has none");
  return fail_hint(error, "leave it out, or add --task classification if the label is a class");
}

void class_rows_count(const Dataset *dataset, double *counts) {
  for (size_t row = 0; row < dataset->train.count; row++)
    counts[*(const int32_t *)dataset_labels(dataset, &dataset->train, row, &(int32_t){0})]++;
}

/* Each class that has rows then weighs the same in all, and the rows weigh 1 on average. */
static void balance(double *rows, size_t count) {
  double total = 0, present = 0;
  for (size_t i = 0; i < count; i++) total += rows[i], present += rows[i] > 0;
  for (size_t i = 0; i < count; i++) rows[i] = rows[i] > 0 ? total / (present * rows[i]) : 1;
}

static bool refuse_item(const char *item, const Dataset *dataset, Error *error) {
  size_t length = strcspn(item, ",");
  if (memchr(item, '=', length) == NULL)
    return fail(error, HANSA_USAGE_ERROR,
                "--class-weight takes balanced, or a list such as no=1,yes=5, not '%.*s'",
                (int)length, item);
  error_set(error, HANSA_USAGE_ERROR, "--class-weight has '%.*s', which names no class",
            (int)length, item);
  return fail_hint(error, "the classes are '%.100s', '%.100s'%s", dataset->class_names[0],
                   dataset->class_names[1], dataset->class_count > 2 ? " and so on" : "");
}

/* A name may itself hold commas or equals signs, so the longest that fits is taken. Gives the count
 * of classes if none does. */
static size_t find_class(const char *item, const Dataset *dataset) {
  size_t found = dataset->class_count, longest = 0;
  for (size_t i = 0; i < dataset->class_count; i++) {
    size_t length = strlen(dataset->class_names[i]);
    if (length >= longest && strncmp(item, dataset->class_names[i], length) == 0 &&
        item[length] == '=')
      found = i, longest = length;
  }
  return found;
}

/* The weights start as zeros. A class that is not listed weighs 1. */
static bool read_list(const char *item, const Dataset *dataset, double *weights, Error *error) {
  for (char *end;; item = end + 1 + strspn(end + 1, " ")) {
    size_t place = find_class(item, dataset);
    if (place == dataset->class_count) return refuse_item(item, dataset, error);
    const char *name = dataset->class_names[place];
    if (weights[place] > 0)
      return fail(error, HANSA_USAGE_ERROR, "--class-weight names '%.100s' twice", name);
    weights[place] = strtod(item + strlen(name) + 1, &end);
    if (!(weights[place] > 0 && weights[place] <= MOST_WEIGHT) || (*end != ',' && *end != '\0'))
      return fail(error, HANSA_USAGE_ERROR,
                  "in --class-weight, the weight of '%.100s' must be a number above 0, up to %g",
                  name, MOST_WEIGHT);
    if (*end == '\0') break;
  }
  for (size_t i = 0; i < dataset->class_count; i++) weights[i] = weights[i] > 0 ? weights[i] : 1;
  return true;
}

double *class_weights(const ClassWeighting *weighting, const Dataset *dataset, Arena *arena,
                      Error *error) {
  size_t count = dataset->class_count;
  double *weights = class_weighting_check(weighting, dataset, error)
                        ? arena_allocate(arena, count, sizeof *weights, error)
                        : NULL;
  if (weights == NULL) return NULL;
  if (!class_weighting_is_balanced(weighting))
    return read_list(weighting->text, dataset, weights, error) ? weights : NULL;
  if (weighting->rows != NULL)
    memcpy(weights, weighting->rows, count * sizeof *weights);
  else
    class_rows_count(dataset, weights);
  balance(weights, count);
  return weights;
}
