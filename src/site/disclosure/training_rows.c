#include "site/disclosure/training_rows.h"

#include <math.h>
#include <string.h>

#include "clients/client_request.h"
#include "data/plain.h"
#include "data/split/held_out.h"
#include "site/disclosure/lump.h"
#include "site/spelling_check.h"

/* ---- Before the labels become classes ---- */

/* With --positive yes, a site that writes Y would have no positives, and nothing would show it. */
static bool note_label_words(const TrainingReview *own, const Examples *examples, Arena *arena,
                             Error *error) {
  const char *positive = own->job->merged.train.data.positive;
  if (positive == NULL) return true;
  Condition condition = condition_parse(positive);
  if (condition_orders(&condition)) return true;
  size_t count = examples->labels.count;
  Levels words = {.arena = arena};
  Cell *cells = arena_copy(arena, examples->labels.items, count, sizeof *cells, error);
  uint32_t code;
  bool ok = cells != NULL;
  for (size_t i = 0; ok && i < examples->label_words.texts.count; i++) {
    const char *word = examples->label_words.texts.items[i];
    ok = levels_add(&words, word, strlen(word), &code, error);
  }
  if (ok && cells_spell_numbers(cells, count, 1, &words, error))
    own->job->label_words =
        spelling_common_words(&words, cells, count, 1,
                              own->policy->min_rows > 0 ? own->policy->min_rows : 1, arena, error);
  levels_destroy(&words);
  return error->status == HANSA_OK;
}

static bool review_labels(Review *review, const Table *table, const Examples *examples,
                          const Dataset *dataset, Error *error) {
  const TrainingReview *own = (const TrainingReview *)review;
  return (own->job->use != USE_STATISTICS ||
          note_label_words(own, examples, examples->arena, error)) &&
         (!own->checks_spelling || spelling_check(own->policy, own->job->use == USE_SCORING, table,
                                                  examples, dataset, error));
}

/* ---- Choosing rows ---- */

typedef struct {
  const Policy *policy;
  Dataset *dataset;
  int64_t *withheld;
  uint32_t *train, *test; /* the data set's orders */
  size_t *class_rows;     /* in training */
} Choice;

static int32_t class_at(const Rows *rows, size_t position) {
  return ((const int32_t *)rows->columns[STORED_LABELS])[rows->order[position]];
}

static bool has_classes(const Dataset *dataset) {
  return dataset->train.columns[STORED_LABELS] != NULL && dataset->label_encoding == ENCODING_CLASS;
}

/* Gives how many rows it has dropped. */
static size_t keep_classes(const Choice *choice, Rows *rows, uint32_t *order, size_t least) {
  size_t kept = 0, before = rows->count;
  for (size_t i = 0; i < before; i++)
    if (class_at(rows, i) != NO_CLASS && choice->class_rows[class_at(rows, i)] >= least)
      order[kept++] = order[i];
  rows->count = kept;
  return before - kept;
}

/* The gradient of a class's weights would be the sum of its few rows. */
static size_t drop_rare_classes(const Choice *choice, size_t least) {
  Dataset *dataset = choice->dataset;
  if (!has_classes(dataset)) return 0;
  memset(choice->class_rows, 0, dataset->class_count * sizeof *choice->class_rows);
  for (size_t i = 0; i < dataset->train.count; i++)
    if (class_at(&dataset->train, i) != NO_CLASS)
      choice->class_rows[class_at(&dataset->train, i)]++;
  return keep_classes(choice, &dataset->train, choice->train, least) +
         keep_classes(choice, &dataset->test, choice->test, least);
}

/* Too few test rows give no score, so those that were held out are better used for training. */
static void give_up_small_test(const Choice *choice) {
  Dataset *dataset = choice->dataset;
  if (!policy_is_thin(choice->policy, dataset->test.count)) return;
  for (size_t i = 0; !dataset->has_separate_test && i < dataset->test.count; i++)
    choice->train[dataset->train.count++] = choice->test[i];
  dataset->test.count = 0;
  choice->withheld[WITHHELD_TEST] = 1;
}

static void drop_at_random(const Choice *choice, size_t count, RandomStream *random) {
  Rows *train = &choice->dataset->train;
  for (; count > 0 && train->count > 0; count--) {
    size_t place = random_below(random, (uint32_t)train->count--);
    memmove(choice->train + place, choice->train + place + 1,
            (train->count - place) * sizeof *choice->train);
  }
  choice->withheld[WITHHELD_ROWS] = 1;
}

/* A query sums all `total` rows, and the scaling sums those that train, so the rest must not be
 * few. Nor must those that neither train nor test, if that would count a rare class. */
static void choose_rows(const Choice *choice, size_t total) {
  const Policy *policy = choice->policy;
  Dataset *dataset = choice->dataset;
  RandomStream random = {.key = policy_secret_key(policy, (const char *[]){"training"}, 1)};
  for (bool has_changed = true; has_changed;) {
    give_up_small_test(choice);
    has_changed = drop_rare_classes(choice, policy->min_rows) > 0;
    choice->withheld[WITHHELD_LABELS] |= has_changed;
    size_t unused = total - dataset->train.count;
    if (choice->withheld[WITHHELD_LABELS] && !dataset->has_separate_test)
      unused -= dataset->test.count;
    if (has_changed || !policy_is_thin(policy, unused) || dataset->train.count == 0) continue;
    drop_at_random(choice, policy->min_rows - unused, &random);
    has_changed = true;
  }
}

static uint32_t *own_order(Rows *rows, size_t room, Arena *arena, Error *error) {
  uint32_t *order = arena_allocate(arena, room, sizeof *order, error);
  for (size_t i = 0; order != NULL && i < rows->count; i++) order[i] = (uint32_t)rows_at(rows, i);
  rows->order = order;
  return order;
}

static bool set_range(Rows *rows, Arena *arena, Error *error) {
  return (rows->ranges = arena_copy(arena, &(RowRange){0, (uint32_t)rows->count}, 1,
                                    sizeof(RowRange), error)) != NULL;
}

/* ---- Pooling values ---- */

/* One column's cells: those of every row that is stored, of which some train. */
typedef struct {
  const Policy *policy;
  Cell *cells;
  size_t stride, count;
  const Rows *train;
} Strip;

static Cell training_cell(const Strip *strip, size_t position) {
  return strip->cells[strip->train->order[position] * strip->stride];
}

/* A rare level counts as missing. If few rows are then missing, the bias less all the levels would
 * still show them, so they count as the commonest level. `rows` has room for each word, and more.
 */
static bool pool_levels(const Strip *strip, size_t word_count, size_t *rows) {
  memset(rows, 0, (word_count + 1) * sizeof *rows);
  size_t least = strip->policy->min_rows, blank = strip->train->count, commonest = 0;
  for (size_t i = 0; i < strip->train->count; i++)
    if (!cell_is_missing(training_cell(strip, i))) rows[cell_word(training_cell(strip, i))]++;
  for (size_t word = 0; word < word_count; word++) {
    blank -= rows[word] >= least ? rows[word] : 0;
    if (rows[word] > rows[commonest]) commonest = word;
  }
  Cell pooled = policy_is_thin(strip->policy, blank) && rows[commonest] >= least
                    ? cell_of_word((uint32_t)commonest)
                    : (Cell){.bits = CELL_MISSING};
  bool has_changed = false;
  for (Cell *cell = strip->cells; cell < strip->cells + strip->count * strip->stride;
       cell += strip->stride)
    if (cell->bits != pooled.bits && (cell_is_missing(*cell) || rows[cell_word(*cell)] < least))
      *cell = pooled, has_changed = true;
  return has_changed;
}

/* Few numbers count as missing, and few that differ from all the rest count as the rest. */
static bool pool_numbers(const Strip *strip, double *numbers) {
  size_t count = 0;
  for (size_t i = 0; i < strip->train->count; i++)
    if (cell_is_number(training_cell(strip, i))) numbers[count++] = training_cell(strip, i).number;
  Lump lump = lump_find(numbers, count);
  bool are_few = policy_is_thin(strip->policy, count);
  if (!are_few && !(lump.exists && policy_is_thin(strip->policy, count - lump.count))) return false;
  for (Cell *cell = strip->cells; cell < strip->cells + strip->count * strip->stride;
       cell += strip->stride)
    if (cell_is_number(*cell))
      *cell = are_few ? (Cell){.bits = CELL_MISSING} : (Cell){.number = (float)lump.value};
  return true;
}

/* The same for one place of a plain column's rows, which is never missing. */
static bool pool_plain(const Choice *choice, Examples *examples, size_t index, size_t place,
                       double *numbers) {
  const Rows *train = &choice->dataset->train;
  const Shape *row = &examples->batch->items[index].row;
  size_t stride = shape_bytes(row);
  char *first = examples->plain[index].items + place * dtype_size(row->dtype);
  for (size_t i = 0; i < train->count; i++)
    numbers[i] = plain_load(row->dtype, first + train->order[i] * stride);
  Lump lump = lump_find(numbers, train->count);
  if (!lump.exists || !policy_is_thin(choice->policy, train->count - lump.count)) return false;
  for (size_t i = 0; i < examples->count + examples->test_count; i++)
    plain_store(row->dtype, lump.value, first + i * stride);
  return true;
}

/* Each of a row's labels has weights of its own, so each is pooled alone. */
static void pool_labels(const Choice *choice, Examples *examples, double *numbers) {
  const Dataset *dataset = choice->dataset;
  int64_t *has_pooled = &choice->withheld[WITHHELD_LABEL_VALUES];
  for (size_t i = 0; dataset->label_columns != NULL && i < examples->label_width; i++)
    *has_pooled |=
        pool_numbers(&(Strip){choice->policy, examples->labels.items + i, examples->label_width,
                              examples->count + examples->test_count, &dataset->train},
                     numbers);
  for (size_t i = 0; i < dataset->batch.count; i++)
    for (size_t place = 0;
         examples->plain[i].count > 0 && place < shape_elements(&dataset->batch.items[i].row);
         place++)
      *has_pooled |= pool_plain(choice, examples, i, place, numbers);
}

static bool pool_values(const Choice *choice, Table *table, Examples *examples, Error *error) {
  const Dataset *dataset = choice->dataset;

  double *numbers = memory_allocate(dataset->train.count, sizeof *numbers, error);
  size_t *rows = numbers != NULL ? memory_allocate(MAX_LEVELS + 2, sizeof *rows, error) : NULL;
  if (rows != NULL) pool_labels(choice, examples, numbers);
  for (size_t slot = 0; rows != NULL && slot < table->stored.count; slot++) {
    const TableColumn *column = table->stored.items[slot];
    Strip strip = {choice->policy, table->cells.items + slot, table->stored.count,
                   examples->count + examples->test_count, &dataset->train};
    choice->withheld[WITHHELD_FIRST_COLUMN + slot] =
        column->about.use == COLUMN_NUMBER
            ? pool_numbers(&strip, numbers)
            : column->about.use == COLUMN_CATEGORY &&
                  pool_levels(&strip, column->stored.words.texts.count, rows);
  }
  memory_free(numbers);
  memory_free(rows);
  return rows != NULL;
}

/* ---- All of it ---- */

static bool protect(const TrainingReview *own, const Choice *choice, Table *table,
                    Examples *examples, Error *error) {
  const Policy *policy = own->policy;
  Dataset *dataset = choice->dataset;
  size_t total = table->columns != NULL ? own->job->rows_by_failures[0] : examples->count;
  if (policy_relies_on_noise(policy, own->job)) {
    dataset->test.count = 0;
    drop_rare_classes(choice, 0);
    return true;
  }
  if (!policy_judge_selection(policy, own->job, total, error)) return false;
  choose_rows(choice, total);
  choice->withheld[OFFERS_TEST] = dataset->test.count > 0;
  if (dataset->train.count >= policy->min_rows) return pool_values(choice, table, examples, error);
  error_set_code(error, CODE_DENIED,
                 "this site has fewer than %zu training rows, or no class that has so many",
                 policy->min_rows);
  return fail_hint(error,
                   "hold fewer rows out, or protect each row with --privacy-unit example and "
                   "--epsilon%s",
                   has_classes(dataset) ? "; if the label is a quantity, add --task regression"
                                        : "");
}

static bool start_choice(const TrainingReview *own, const Table *table, Dataset *dataset,
                         Choice *choice, Error *error) {
  *choice = (Choice){
      own->policy, dataset,
      .withheld = arena_allocate(
          &dataset->arena, WITHHELD_FIRST_COLUMN + table->stored.count + dataset->column_count,
          sizeof(int64_t), error),
      .class_rows = arena_allocate(&dataset->arena, dataset->class_count, sizeof(size_t), error)};
  return (own->job->withheld = choice->withheld) != NULL && choice->class_rows != NULL;
}

static bool choose_training_rows(const TrainingReview *own, Table *table, Examples *examples,
                                 Dataset *dataset, Error *error) {
  Arena *arena = &dataset->arena;
  Choice choice;
  if (!start_choice(own, table, dataset, &choice, error)) return false;
  /* A column list has no number from a row. */
  if (own->policy->min_rows == 0 || own->job->use == USE_COLUMN_LIST) {
    choice.withheld[OFFERS_TEST] = dataset->test.count > 0;
    return true;
  }
  return (choice.train = own_order(&dataset->train, examples->count, arena, error)) != NULL &&
         (choice.test = own_order(&dataset->test, dataset->test.count, arena, error)) != NULL &&
         protect(own, &choice, table, examples, error) &&
         set_range(&dataset->train, arena, error) && set_range(&dataset->test, arena, error);
}

static bool review_rows(Review *review, Table *table, Examples *examples, Dataset *dataset,
                        Error *error) {
  const TrainingReview *own = (const TrainingReview *)review;
  return choose_training_rows(own, table, examples, dataset, error) &&
         (!own->job->is_recalled ||
          held_out_note_rows(examples, &dataset->test, &own->job->held_out, error));
}

TrainingReview training_review(const Policy *policy, SiteJob *job, bool checks_spelling) {
  return (TrainingReview){{review_labels, review_rows}, policy, job, checks_spelling, NULL};
}

/* ---- Scoring a saved model ---- */

static void keep_only(const RowSet *places, const Examples *examples, const Choice *choice) {
  Rows *rows = &choice->dataset->train;
  size_t kept = 0;
  for (size_t i = 0; i < rows->count; i++)
    if (row_set_has(places, held_out_place(examples, choice->train[i])))
      choice->train[kept++] = choice->train[i];
  rows->count = kept;
}

/* The rest of a site's rows would flatter or shame the model, if it has lost all but one class. */
static bool has_lost_a_side(const Choice *choice) {
  size_t left = 0;
  for (size_t i = 0; i < choice->dataset->class_count; i++)
    left += choice->class_rows[i] >= choice->policy->min_rows;
  return choice->withheld[WITHHELD_LABELS] && left < 2;
}

static bool protect_scored(const TrainingReview *own, const Choice *choice, Table *table,
                           Examples *examples, Error *error) {
  int64_t *remarks = own->job->remarks;
  Rows *rows = &choice->dataset->train;
  size_t passing = table->columns != NULL ? own->job->rows_by_failures[0] : examples->count;
  if (rows->count < own->policy->min_rows ||
      !policy_judge_selection(own->policy, own->job, passing, &(Error){0}))
    return rows->count = 0, true;
  choose_rows(choice, own->only != NULL ? own->only->tags.count : passing);
  remarks[REMARK_FEW_EVENTS] = has_lost_a_side(choice);
  if (remarks[REMARK_FEW_EVENTS] || rows->count < own->policy->min_rows)
    return rows->count = 0, true;
  if (!pool_values(choice, table, examples, error)) return false;
  remarks[REMARK_RARE_CLASSES] = choice->withheld[WITHHELD_LABELS];
  remarks[REMARK_MORE_ROWS] = choice->withheld[WITHHELD_ROWS];
  remarks[REMARK_POOLED_LABELS] = choice->withheld[WITHHELD_LABEL_VALUES];
  for (size_t slot = 0; slot < table->stored.count; slot++)
    remarks[REMARK_POOLED_FEATURES] |= choice->withheld[WITHHELD_FIRST_COLUMN + slot];
  return true;
}

static bool review_scored_rows(Review *review, Table *table, Examples *examples, Dataset *dataset,
                               Error *error) {
  const TrainingReview *own = (const TrainingReview *)review;
  Choice choice;
  if (!start_choice(own, table, dataset, &choice, error) ||
      (choice.train = own_order(&dataset->train, examples->count, &dataset->arena, error)) == NULL)
    return false;
  choice.test = choice.train + dataset->train.count; /* there is none */
  if (own->only != NULL) keep_only(own->only, examples, &choice);
  if (own->policy->min_rows > 0 && !protect_scored(own, &choice, table, examples, error))
    return false;
  int64_t *remarks = own->job->remarks;
  remarks[REMARK_FEW_ROWS] = dataset->train.count == 0 && !remarks[REMARK_FEW_EVENTS] &&
                             (own->only == NULL || own->only->tags.count > 0);
  return set_range(&dataset->train, &dataset->arena, error);
}

TrainingReview scoring_review(const Policy *policy, SiteJob *job, bool checks_spelling) {
  return (TrainingReview){{review_labels, review_scored_rows}, policy, job, checks_spelling, NULL};
}
