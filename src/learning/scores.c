#include "learning/scores.h"

#include <stdlib.h>

#include "data/moments.h"

enum { MAX_AUC_CLASSES = 100 };

typedef struct {
  float probability;
  bool positive;
} Ranked;

typedef struct {
  const Dataset *dataset;
  double count, loss, correct;
  Moments labels;
  Ranked *ranked; /* a run of `capacity` for each class, or NULL */
  size_t capacity;
} Tally;

static bool add_example(void *state, const double *prediction, const void *label, Error *error) {
  (void)error;
  Tally *tally = state;
  const Dataset *dataset = tally->dataset;
  if (dataset->task == TASK_REGRESSION) {
    double truth = *(const float *)label,
           miss = (*prediction - dataset->label_mean) / dataset->label_scale - truth;
    tally->loss += miss * miss;
    moments_add(&tally->labels, truth);
  } else {
    int32_t truth = *(const int32_t *)label;
    if (truth == NO_CLASS) return true;
    tally->loss -= log(fmax(prediction[truth], DBL_MIN));
    tally->correct += likeliest_class(prediction, dataset->class_count) == (size_t)truth;
    for (size_t i = 0; tally->ranked != NULL && i < dataset->class_count; i++)
      tally->ranked[i * tally->capacity + (size_t)tally->count] =
          (Ranked){(float)fmax(prediction[i], 0), i == (size_t)truth};
  }
  tally->count++;
  return true;
}

static int by_probability(const void *first, const void *second) {
  float a = ((const Ranked *)first)->probability, b = ((const Ranked *)second)->probability;
  return (a > b) - (a < b);
}

/* The chance that a positive outranks a negative, where a tie counts half. */
static double area_under_curve(Ranked *ranked, size_t count) {
  qsort(ranked, count, sizeof *ranked, by_probability);
  double positives = 0, negatives = 0, wins = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    double tied = 0;
    for (; end < count && ranked[end].probability == ranked[first].probability; end++)
      tied += ranked[end].positive;
    double others = (double)(end - first) - tied;
    wins += tied * (negatives + others / 2);
    positives += tied;
    negatives += others;
  }
  return positives * negatives > 0 ? wins / (positives * negatives) : NAN;
}

static double mean_area(const Tally *tally) {
  Moments areas = {0};
  size_t count = tally->dataset->class_count;
  for (size_t i = count == 2; tally->ranked != NULL && i < count; i++) {
    double area = area_under_curve(tally->ranked + i * tally->capacity, (size_t)tally->count);
    if (!isnan(area)) moments_add(&areas, area);
  }
  return areas.count > 0 ? areas.mean : NAN;
}

bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error) {
  const Dataset *dataset = predictor->dataset;
  Tally tally = {dataset, .capacity = range.count};
  if (dataset->task == TASK_CLASSIFICATION && dataset->class_count <= MAX_AUC_CLASSES &&
      (tally.ranked = memory_allocate(range.count * dataset->class_count, sizeof(Ranked), error)) ==
          NULL)
    return false;
  bool ok = predictor_visit(predictor, rows, range, add_example, &tally, error);
  double count = tally.count > 0 ? tally.count : NAN, loss = tally.loss / count;
  *scores = (Scores){{{"examples", tally.count},
                      {"loss", loss},
                      {"accuracy", tally.correct / count},
                      {"auc", mean_area(&tally)}}};
  if (dataset->task == TASK_REGRESSION) {
    scores->items[SCORE_MAIN] = (HansaMetric){"rmse", dataset->label_scale * sqrt(loss)};
    scores->items[SCORE_OTHER] =
        (HansaMetric){"r2", tally.labels.squares > 0 ? 1 - tally.loss / tally.labels.squares : NAN};
  }
  memory_free(tally.ranked);
  return ok;
}
