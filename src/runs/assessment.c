#include "runs/assessment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/activity.h"
#include "data/labels.h"
#include "data/plain.h"

/* Past these limits, rows are taken evenly, a stretch at a time. */
enum { MAX_TEST_ROWS = 100000, MAX_PREDICTED_NUMBERS = 20000000, MAX_TRAINING_ROWS = 1000000 };
enum { STRETCH_ROWS = 64, CLASSES_IN_OWN_ORDER = 10 };
enum { ROC_STEPS = 200, MOST_GROUPS = 10, LEAST_GROUP_ROWS = 20 };

typedef struct {
  double predicted, truth;
} Pair;

typedef struct {
  size_t index, row_count;
} ClassCount;

typedef struct {
  const Predictor *predictor;
  const Dataset *dataset;
  Assessment *assessment;
  const BatchColumn *label;
  size_t label_count;             /* in a row */
  int guess_field, chances_field; /* of what the task predicts, or -1 */
  size_t position;                /* of the next test row */
  size_t room;                    /* for rows, in each list of pairs */
  size_t places[MAX_OUTCOMES];    /* each outcome's, among the classes or the labels */
  Pair *guesses;                  /* for each outcome in turn, or once for classes */
  Pair *chances;                  /* for each outcome, and then for the likeliest class */
  Arena scratch;
} Work;

/* ---- What there is to assess ---- */

/* The place of a field with that many numbers for each row, or -1. */
static int find_field(const Type *type, const char *name, size_t width, bool has_axis) {
  for (size_t i = 0; i < type->count; i++) {
    const Shape *shape = &type->fields[i].type->shape;
    if (strcmp(type->fields[i].name, name) == 0 && dtype_in(shape->dtype, DTYPES_PLAIN) &&
        (has_axis ? shape->rank == 2 && (size_t)shape->dims[1] == width : shape->rank == 1))
      return (int)i;
  }
  return -1;
}

static AssessedKind find_kind(Work *work) {
  const Dataset *dataset = work->dataset;
  const BatchColumns *batch = &dataset->batch;
  if (batch->count != batch_columns_input_count(batch) + 1) return ASSESSED_NOTHING;
  const BatchColumn *label = work->label = &batch->items[batch->count - 1];
  const Type *type = task_result_type(work->predictor->task, TASK_PREDICT);
  const Shape *row = &dataset->layout.fields[batch->count - 1].row;
  size_t count = work->label_count = shape_elements(row);
  bool is_class = label->encoding == ENCODING_CLASS;
  if (row->rank > !is_class) return ASSESSED_NOTHING;
  work->guess_field = find_field(type, "prediction", count, row->rank > 0);
  work->chances_field = find_field(type, "probabilities", is_class ? dataset->class_count : count,
                                   is_class || row->rank > 0);
  DType guess =
      work->guess_field >= 0 ? type->fields[work->guess_field].type->shape.dtype : DTYPE_INVALID;
  bool is_plain = label->encoding == ENCODING_PLAIN;
  if (is_class || (is_plain && label->dtype == DTYPE_BOOL)) {
    if (guess != (is_class ? DTYPE_INT32 : DTYPE_BOOL)) work->guess_field = -1;
    if (work->guess_field < 0 && work->chances_field < 0) return ASSESSED_NOTHING;
    return is_class ? ASSESSED_CLASSES : ASSESSED_FLAGS;
  }
  work->chances_field = -1;
  return label->encoding == ENCODING_STANDARDISED && dtype_in(guess, DTYPES_FLOAT)
             ? ASSESSED_NUMBERS
             : ASSESSED_NOTHING;
}

/* A class's place, or a number in the user's units. */
static double label_at(const Work *work, const Rows *rows, size_t position, size_t index) {
  const Dataset *dataset = work->dataset;
  if (work->label->encoding == ENCODING_PLAIN) {
    const BatchField *field = &dataset->layout.fields[dataset->batch.count - 1];
    const bool *flags = rows->columns[field->stored];
    return flags[rows_at(rows, position) * work->label_count + index];
  }
  int32_t room;
  const void *labels = dataset_labels(dataset, rows, position, &room);
  if (work->label->encoding == ENCODING_CLASS) return *(const int32_t *)labels;
  float number;
  memcpy(&number, (const float *)labels + index, sizeof number);
  return number * dataset->label_columns[index].scale + dataset->label_columns[index].mean;
}

static size_t spaced_count(const Rows *rows) {
  return rows->count < MAX_TRAINING_ROWS ? rows->count : MAX_TRAINING_ROWS;
}

static double spaced_label(const Work *work, const Rows *rows, size_t i, size_t index) {
  return label_at(work, rows, i * rows->count / spaced_count(rows), index);
}

/* Gives class_count for what is no class's place. */
static size_t class_of(const Work *work, double place) {
  size_t count = work->dataset->class_count;
  return place >= 0 && place < (double)count ? (size_t)place : count;
}

static int compare_counts(const void *left, const void *right) {
  const ClassCount *a = left, *b = right;
  if (a->row_count != b->row_count) return a->row_count > b->row_count ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

/* From the commonest down. */
static ClassCount *rank_classes(Work *work, const Rows *rows, Error *error) {
  size_t count = work->dataset->class_count;
  ClassCount *classes = arena_allocate(&work->scratch, count + 1, sizeof *classes, error);
  if (classes == NULL) return NULL;
  for (size_t i = 0; i < count; i++) classes[i].index = i;
  for (size_t i = 0; i < spaced_count(rows); i++)
    classes[class_of(work, spaced_label(work, rows, i, 0))].row_count++;
  qsort(classes, count, sizeof *classes, compare_counts);
  return classes;
}

static const char *label_name(const Work *work, size_t index, Error *error) {
  Names sources = work->label->sources;
  if (sources.count == work->label_count) return sources.items[index];
  if (work->label->encoding != ENCODING_PLAIN) return dataset_label_name(work->dataset, index);
  Text name = {0};
  text_add(&name, "%s %zu", work->label->name, index);
  return arena_take(&work->assessment->arena, text_finish(&name, error), error);
}

static bool choose_outcomes(Work *work, Error *error) {
  Assessment *assessment = work->assessment;
  const Dataset *dataset = work->dataset;
  bool are_classes = assessment->kind == ASSESSED_CLASSES;
  size_t total = assessment->total_count = are_classes ? dataset->class_count : work->label_count;
  assessment->count = total < MAX_OUTCOMES ? total : MAX_OUTCOMES;
  const ClassCount *ranked = NULL;
  if (are_classes && total > CLASSES_IN_OWN_ORDER &&
      (ranked = rank_classes(work, &dataset->test, error)) == NULL)
    return false;
  for (size_t i = 0; i < assessment->count; i++) {
    size_t place = work->places[i] = ranked != NULL ? ranked[i].index : i;
    const char *name = are_classes ? dataset->class_names[place] : label_name(work, place, error);
    if (name == NULL) return false;
    assessment->outcomes[i] =
        (Outcome){name, .auc = NAN, .roc.name = name, .calibration.name = name};
  }
  return true;
}

/* ---- Predicting ---- */

static Pair *pairs_of(const Work *work, Pair *all, size_t outcome) {
  return all + outcome * work->room;
}

static void add_class_row(Work *work, const Value *result, size_t in_batch, size_t row) {
  const Assessment *assessment = work->assessment;
  size_t first = in_batch * assessment->total_count, likeliest = 0;
  double truth = label_at(work, &work->dataset->test, work->position, 0), most = 0;
  for (size_t i = 0; assessment->has_chances && i < assessment->total_count; i++) {
    double chance = plain_element(result->items[work->chances_field], first + i);
    if (chance > most) most = chance, likeliest = i;
  }
  work->guesses[row] =
      (Pair){work->guess_field >= 0 ? plain_element(result->items[work->guess_field], in_batch)
                                    : (double)likeliest,
             truth};
  if (!assessment->has_chances) return;
  pairs_of(work, work->chances, assessment->count)[row] = (Pair){most, truth == (double)likeliest};
  for (size_t i = 0; i < assessment->count; i++)
    pairs_of(work, work->chances, i)[row] =
        (Pair){plain_element(result->items[work->chances_field], first + work->places[i]),
               truth == (double)work->places[i]};
}

static void add_label_row(Work *work, const Value *result, size_t in_batch, size_t row) {
  for (size_t i = 0; i < work->assessment->count; i++) {
    size_t index = in_batch * work->label_count + i;
    double truth = label_at(work, &work->dataset->test, work->position, i), chance = 0;
    if (work->assessment->has_chances) {
      chance = plain_element(result->items[work->chances_field], index);
      pairs_of(work, work->chances, i)[row] = (Pair){chance, truth};
    }
    pairs_of(work, work->guesses, i)[row] =
        (Pair){work->guess_field >= 0 ? plain_element(result->items[work->guess_field], index)
                                      : chance > 0.5,
               truth};
  }
}

static bool add_batch(void *state, Value *result, size_t row_count, Error *error) {
  Work *work = state;
  Assessment *assessment = work->assessment;
  for (int i = 0; i < (int)result->count; i++)
    if ((i == work->guess_field || i == work->chances_field) &&
        (size_t)result->items[i]->dims[0] != row_count) {
      /* `hansa predict` says what is wrong with such a task. */
      assessment->kind = ASSESSED_NOTHING;
    }
  for (size_t i = 0; assessment->kind != ASSESSED_NOTHING && i < row_count; i++, work->position++)
    (assessment->kind == ASSESSED_CLASSES ? add_class_row : add_label_row)(work, result, i,
                                                                           assessment->row_count++);
  return check_cancelled(activity()->cancelled, error);
}

static bool predict(Work *work, Error *error) {
  const Assessment *assessment = work->assessment;
  const Rows *rows = &work->dataset->test;
  size_t most = (size_t)fmin(MAX_TEST_ROWS,
                             fmax(MAX_PREDICTED_NUMBERS / (double)assessment->total_count, 1000)),
         all = (rows->count + STRETCH_ROWS - 1) / STRETCH_ROWS,
         taken = rows->count <= most ? all : most / STRETCH_ROWS;
  work->room = taken * STRETCH_ROWS;
  work->guesses =
      arena_allocate(&work->scratch, assessment->kind == ASSESSED_CLASSES ? 1 : assessment->count,
                     work->room * sizeof(Pair), error);
  work->chances =
      arena_allocate(&work->scratch, assessment->has_chances ? assessment->count + 1 : 1,
                     work->room * sizeof(Pair), error);
  bool ok = work->guesses != NULL && work->chances != NULL;
  for (size_t i = 0; ok && i < taken; i++) {
    size_t first = work->position = i * all / taken * STRETCH_ROWS, left = rows->count - first;
    RowRange range = {(uint32_t)first, (uint32_t)(left < STRETCH_ROWS ? left : STRETCH_ROWS)};
    ok = predictor_visit(work->predictor, TASK_PREDICT, rows, range, add_batch, work, error);
  }
  return ok;
}

/* ---- Curves ---- */

static int compare_pairs(const void *left, const void *right) {
  double a = ((const Pair *)left)->predicted, b = ((const Pair *)right)->predicted;
  return (a > b) - (a < b);
}

/* False if some prediction has no place in an order, or on a chart. */
static bool sort_pairs(Pair *pairs, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!isfinite(pairs[i].predicted)) return false;
  qsort(pairs, count, sizeof *pairs, compare_pairs);
  return true;
}

/* Cuts the sorted rows at quantiles of the prediction. Equal predictions stay together. */
static bool find_calibration(const Pair *pairs, size_t count, Arena *arena, Curve *curve,
                             Error *error) {
  size_t groups = (size_t)fmax(fmin(floor((double)count / LEAST_GROUP_ROWS), MOST_GROUPS), 2);
  if ((curve->points = arena_allocate(arena, groups, sizeof(Point), error)) == NULL) return false;
  for (size_t group = 1, first = 0, end = 0; group <= groups; group++, first = end) {
    double edge = pairs[(count - 1) * group / groups].predicted;
    Point sum = {0};
    for (; end < count && pairs[end].predicted <= edge; end++)
      sum.x += pairs[end].predicted, sum.y += pairs[end].truth;
    double size = (double)(end - first);
    if (end > first) curve->points[curve->count++] = (Point){sum.x / size, sum.y / size, 0};
  }
  return true;
}

/* The area is exact, and the curve leaves out steps that are too small to see. */
static bool find_roc(const Pair *pairs, size_t count, Arena *arena, Outcome *outcome,
                     Error *error) {
  double trues = (double)outcome->row_count, falses = (double)count - trues, found = 0, alarms = 0,
         area = 0;
  if (trues == 0 || falses == 0) return true;
  Curve *roc = &outcome->roc;
  if ((roc->points = arena_allocate(arena, 2 * ROC_STEPS + 3, sizeof(Point), error)) == NULL)
    return false;
  roc->count = 1;
  for (size_t left = count; left > 0;) {
    double threshold = pairs[left - 1].predicted, found_before = found, alarms_before = alarms;
    for (; left > 0 && pairs[left - 1].predicted == threshold; left--)
      found += pairs[left - 1].truth, alarms += 1 - pairs[left - 1].truth;
    area += (alarms - alarms_before) * (found + found_before) / 2;
    Point last = roc->points[roc->count - 1], point = {alarms / falses, found / trues, 0};
    if (left == 0 || point.x - last.x + point.y - last.y >= 1.0 / ROC_STEPS)
      roc->points[roc->count++] = point;
  }
  outcome->auc = area / (trues * falses);
  return true;
}

static bool find_curves(Work *work, Error *error) {
  Assessment *assessment = work->assessment;
  Arena *arena = &assessment->arena;
  size_t count = assessment->row_count;
  for (size_t i = 0; i < assessment->count; i++) {
    Outcome *outcome = &assessment->outcomes[i];
    Pair *pairs = pairs_of(work, assessment->has_chances ? work->chances : work->guesses, i);
    if (sort_pairs(pairs, count) &&
        (!find_calibration(pairs, count, arena, &outcome->calibration, error) ||
         (assessment->has_chances && !find_roc(pairs, count, arena, outcome, error))))
      return false;
  }
  if (assessment->kind != ASSESSED_CLASSES) return true;
  Pair *likeliest = pairs_of(work, work->chances, assessment->count);
  return !sort_pairs(likeliest, count) ||
         find_calibration(likeliest, count, arena, &assessment->confidence, error);
}

/* ---- Counts and errors ---- */

typedef struct {
  size_t truly, called, found;
} Hits;

static double share_of(size_t part, size_t whole) {
  return whole > 0 ? (double)part / (double)whole : NAN;
}

static void take_hits(Outcome *outcome, Hits hits) {
  outcome->row_count = hits.truly;
  outcome->precision = share_of(hits.found, hits.called);
  outcome->recall = share_of(hits.found, hits.truly);
}

static size_t outcome_of(const Work *work, size_t class_index) {
  size_t i = 0;
  while (i < work->assessment->count && work->places[i] != class_index) i++;
  return i;
}

static bool count_classes(Work *work, Error *error) {
  Assessment *assessment = work->assessment;
  size_t total = assessment->total_count, right = 0, occurring = 0;
  const ClassCount *trained = rank_classes(work, &work->dataset->train, error);
  Hits *all_hits = arena_allocate(&work->scratch, total + 1, sizeof *all_hits, error);
  if (trained == NULL || all_hits == NULL) return false;
  for (const Pair *pair = work->guesses; pair < work->guesses + assessment->row_count; pair++) {
    size_t truth = class_of(work, pair->truth), guess = class_of(work, pair->predicted);
    all_hits[truth].truly++;
    all_hits[guess].called++;
    all_hits[truth].found += truth == guess;
    assessment->confusion[outcome_of(work, truth)][outcome_of(work, guess)]++;
  }
  for (const Hits *hits = all_hits; hits < all_hits + total; hits++) {
    right += hits->found;
    occurring += hits->truly + hits->called > 0;
    if (hits->found == 0) continue;
    assessment->mean_precision += share_of(hits->found, hits->called);
    assessment->mean_recall += share_of(hits->found, hits->truly);
  }
  assessment->mean_precision /= (double)occurring;
  assessment->mean_recall /= (double)occurring;
  for (size_t i = 0; i < assessment->count; i++)
    take_hits(&assessment->outcomes[i], all_hits[work->places[i]]);
  assessment->commonest = work->dataset->class_names[trained->index];
  assessment->case_class = labels_case_class(work->dataset, trained->index);
  assessment->accuracy = share_of(right, assessment->row_count);
  assessment->baseline_accuracy = share_of(all_hits[trained->index].truly, assessment->row_count);
  return true;
}

static double training_mean(const Work *work, size_t index) {
  const Rows *rows = &work->dataset->train;
  double sum = 0;
  for (size_t i = 0; i < spaced_count(rows); i++) sum += spaced_label(work, rows, i, index);
  return sum / (double)spaced_count(rows);
}

static void count_flags(Work *work) {
  Assessment *assessment = work->assessment;
  size_t count = assessment->row_count, right = 0, usual = 0;
  for (size_t i = 0; i < assessment->count; i++) {
    Hits hits = {0};
    const Pair *pairs = pairs_of(work, work->guesses, i);
    for (const Pair *pair = pairs; pair < pairs + count; pair++) {
      hits.truly += pair->truth > 0;
      hits.called += pair->predicted > 0;
      hits.found += pair->truth > 0 && pair->predicted > 0;
      right += pair->truth == pair->predicted;
    }
    take_hits(&assessment->outcomes[i], hits);
    usual += training_mean(work, i) > 0.5 ? hits.truly : count - hits.truly;
  }
  assessment->accuracy = share_of(right, count * assessment->count);
  assessment->baseline_accuracy = share_of(usual, count * assessment->count);
}

static void measure_errors(const Work *work, size_t index, Outcome *outcome) {
  size_t count = work->assessment->row_count;
  const Pair *pairs = pairs_of(work, work->guesses, index);
  outcome->mean = training_mean(work, index);
  for (const Pair *pair = pairs; pair < pairs + count; pair++) {
    double miss = pair->predicted - pair->truth, plain_miss = outcome->mean - pair->truth;
    outcome->rmse += miss * miss / (double)count;
    outcome->mae += fabs(miss) / (double)count;
    outcome->baseline_rmse += plain_miss * plain_miss / (double)count;
    outcome->baseline_mae += fabs(plain_miss) / (double)count;
  }
  outcome->rmse = sqrt(outcome->rmse);
  outcome->baseline_rmse = sqrt(outcome->baseline_rmse);
}

static bool summarise(Work *work, Error *error) {
  Assessment *assessment = work->assessment;
  switch (assessment->kind) {
  case ASSESSED_NOTHING: return true;
  case ASSESSED_CLASSES:
    if (!count_classes(work, error)) return false;
    break;
  case ASSESSED_FLAGS: count_flags(work); break;
  case ASSESSED_NUMBERS:
    for (size_t i = 0; i < assessment->count; i++)
      measure_errors(work, i, &assessment->outcomes[i]);
    return find_curves(work, error);
  }
  return !assessment->has_chances || find_curves(work, error);
}

bool assessment_make(const Predictor *predictor, Assessment *assessment, Error *error) {
  Work work = {predictor, predictor->dataset, .assessment = assessment};
  if ((assessment->kind = find_kind(&work)) == ASSESSED_NOTHING) return true;
  assessment->has_chances = work.chances_field >= 0;
  bool ok = choose_outcomes(&work, error) && predict(&work, error) && summarise(&work, error);
  arena_destroy(&work.scratch);
  return ok;
}
