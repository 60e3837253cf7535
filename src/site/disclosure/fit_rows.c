#include "site/disclosure/fit_rows.h"

#include <stdlib.h>
#include <string.h>

#include "clients/fit_program.h"
#include "site/disclosure/lump.h"

/* More combinations than this are far more coefficients than a model may have. */
enum { MOST_CELLS = 1 << 20, SMALL_COUNT = 20 };

/* How a covariate divides the rows: by its levels, or by whether they have its commonest number. */
typedef struct {
  const double *values;
  size_t count; /* of classes, or 1 if it does not divide them */
  bool is_factor;
  bool is_sparse; /* the rows that differ have numbers of their own, and not just small counts */
  double usual;
} Classes;

typedef struct {
  const Policy *policy;
  SiteJob *job;
  DesignRows *rows;
  Classes *classes; /* by covariate */
  double *numbers;  /* room for each row */
  size_t *tallies;  /* room for MOST_CELLS */
  bool *marks;      /* by the frame's row: it is to be left out */
  size_t marked;
} Screen;

static size_t class_of(const Classes *classes, uint32_t row) {
  return classes->count == 1  ? 0
         : classes->is_factor ? (size_t)classes->values[row]
                              : classes->values[row] != classes->usual;
}

static Classes classify(const Screen *screen, const Covariate *covariate) {
  const DesignRows *rows = screen->rows;
  const CovariateCells *cells = &rows->cells[covariate->place];
  if (covariate->is_factor) return (Classes){cells->values, cells->levels.count, .is_factor = true};
  for (size_t i = 0; i < rows->used_count; i++) screen->numbers[i] = cells->values[rows->used[i]];
  Lump lump = lump_find(screen->numbers, rows->used_count);
  Classes classes = {cells->values, 1 + (lump.exists && lump.count < rows->used_count),
                     .usual = lump.value};
  for (size_t i = 0; classes.count > 1 && !lump.is_two_valued && i < rows->used_count; i++) {
    double number = screen->numbers[i];
    classes.is_sparse |=
        number != lump.value && (number != floor(number) || fabs(number) > SMALL_COUNT);
  }
  return classes;
}

static void mark(Screen *screen, uint32_t row, const Covariate *blamed) {
  screen->marked += !screen->marks[row];
  screen->marks[row] = true;
  screen->job->withheld[WITHHELD_FIRST_COVARIATE + blamed->place] = 1;
}

static size_t cell_of(const Screen *screen, const ModelTerm *term, uint32_t row) {
  size_t cell = 0;
  for (size_t i = 0; i < term->count; i++) {
    const Classes *classes = &screen->classes[term->parts[i]->place];
    cell = cell * classes->count + class_of(classes, row);
  }
  return cell;
}

/* Counts the rows in each combination of the parts' classes. Gives how many combinations there are,
 * or 0 if too many. */
static size_t tally(const Screen *screen, const ModelTerm *term) {
  size_t count = 1;
  for (size_t i = 0; i < term->count; i++)
    if ((count *= screen->classes[term->parts[i]->place].count) > MOST_CELLS) return 0;
  memset(screen->tallies, 0, count * sizeof *screen->tallies);
  for (size_t i = 0; count > 1 && i < screen->rows->used_count; i++)
    screen->tallies[cell_of(screen, term, screen->rows->used[i])]++;
  return count;
}

static void mark_small_cells(Screen *screen, const ModelTerm *term) {
  size_t count = tally(screen, term);
  for (size_t i = 0; count != 1 && i < screen->rows->used_count; i++) {
    uint32_t row = screen->rows->used[i];
    if (count == 0 || policy_is_thin(screen->policy, screen->tallies[cell_of(screen, term, row)]))
      mark(screen, row, term->parts[0]);
  }
}

/* Where two classes have nearly the same rows, or nearly the opposite ones, the difference of their
 * coefficients rests on the few others. */
static void mark_small_differences(Screen *screen, const ModelTerm *pair) {
  const DesignRows *rows = screen->rows;
  const Classes *first = &screen->classes[pair->parts[0]->place],
                *second = &screen->classes[pair->parts[1]->place];
  if (first->count < 2 || second->count < 2 ||
      (first->count + 1) * (second->count + 1) > MOST_CELLS)
    return;
  size_t *both = screen->tallies, *of_first = both + tally(screen, pair),
         *of_second = of_first + first->count;
  memset(of_first, 0, (first->count + second->count) * sizeof *of_first);
  for (size_t cell = 0; cell < first->count * second->count; cell++)
    of_first[cell / second->count] += both[cell], of_second[cell % second->count] += both[cell];
  for (size_t cell = 0; cell < first->count * second->count; cell++) {
    size_t a = cell / second->count, b = cell % second->count,
           differing = of_first[a] + of_second[b] - 2 * both[cell];
    bool few_differ = policy_is_thin(screen->policy, differing);
    if (of_first[a] == 0 || of_second[b] == 0 ||
        (!few_differ && !policy_is_thin(screen->policy, rows->used_count - differing)))
      continue;
    for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++)
      if (((class_of(first, *row) == a) != (class_of(second, *row) == b)) == few_differ)
        mark(screen, *row, pair->parts[0]);
  }
}

/* The sum of a sparse column within a class is the sum of its few rows there. Gives whether there
 * are any such, and marks them if asked. */
static bool find_sparse_cells(Screen *screen, const ModelTerm *pair, bool marks) {
  const Classes *sparse = &screen->classes[pair->parts[0]->place];
  bool is_found = false;
  if (!sparse->is_sparse || screen->classes[pair->parts[1]->place].count < 2 ||
      tally(screen, pair) == 0)
    return false;
  for (size_t i = 0; i < screen->rows->used_count; i++) {
    uint32_t row = screen->rows->used[i];
    if (class_of(sparse, row) == 0 ||
        !policy_is_thin(screen->policy, screen->tallies[cell_of(screen, pair, row)]))
      continue;
    if (marks) mark(screen, row, pair->parts[0]);
    is_found = true;
  }
  return is_found;
}

/* A word that is neither of the outcome's two is a slip, and goes as a rare level does. */
static bool has_stray_outcomes(const Screen *screen, const ModelTerm *outcome) {
  size_t common = 0;
  for (size_t i = tally(screen, outcome); i-- > 0;)
    common += screen->tallies[i] >= screen->policy->min_rows;
  return outcome->parts[0]->is_factor && common >= 2;
}

/* Each step waits until those before it find nothing. */
static void mark_rare_rows(Screen *screen) {
  const Design *design = screen->rows->design;
  Covariate *const *all = design->covariates.items;
  size_t count = design->covariates.count;
  for (size_t i = 0; i < count; i++) screen->classes[i] = classify(screen, all[i]);
  for (size_t i = 0; i < count; i++) {
    ModelTerm alone = {1, {all[i]}};
    if (!all[i]->is_outcome || all[i] == design->weights ||
        (all[i] == design->outcome && has_stray_outcomes(screen, &alone)))
      mark_small_cells(screen, &alone);
  }
  for (size_t i = 0; screen->marked == 0 && i < design->terms.count; i++)
    if (design->terms.items[i].count > 1) mark_small_cells(screen, &design->terms.items[i]);
  for (size_t i = 0; screen->marked == 0 && i < count; i++)
    for (size_t j = 0; !all[i]->is_outcome && j < count; j++) {
      ModelTerm pair = {2, {all[i], all[j]}};
      if (all[j]->is_outcome || j == i) continue;
      if (i < j) mark_small_differences(screen, &pair);
      find_sparse_cells(screen, &pair, true);
    }
}

/* ---- Rows that could be found by subtraction ---- */

static int by_pattern(const void *first, const void *second) {
  uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
  return (a > b) - (a < b);
}

/* A formula with fewer columns regains the rows that lack only those. Gives the fewest that any
 * such formula would regain, if that is too few, and else 0. A row's pattern has a bit for each
 * column that it lacks; columns past the 63rd share the last. */
static size_t count_regained(const Screen *screen, uint64_t *patterns) {
  const DesignRows *rows = screen->rows;
  const Frame *frame = &rows->frame;
  size_t count = 0, least = screen->policy->min_rows, fewest = 0;
  for (size_t i = 0, bit = 0; i < frame->column_count; i++) {
    if (frame->columns[i].missing_count == 0) continue;
    for (size_t row = 0; row < frame->row_count; row++)
      patterns[row] |= (uint64_t)(isnan(frame->cells.items[i].items[row]) != 0) << bit;
    bit += bit < 63;
  }
  for (size_t row = 0; row < frame->row_count; row++)
    if (patterns[row] != 0 && !frame_filters_out(frame, row)) patterns[count++] = patterns[row];
  size_t weightless = rows->left_out[0] - count;
  if (policy_is_thin(screen->policy, weightless)) fewest = weightless;
  qsort(patterns, count, sizeof *patterns, by_pattern);
  for (size_t end = 1; end <= count && fewest == 0; end++) {
    if (end < count && patterns[end] == patterns[end - 1]) continue;
    size_t regained = 0;
    for (size_t i = end; i-- > 0 && regained < least;)
      regained += (patterns[i] & ~patterns[end - 1]) == 0;
    if (regained < least) fewest = 1 + (count < least ? count - 1 : 0);
  }
  return fewest;
}

/* Leaves out more rows, so that at least the fewest have gone and their number shows nothing. The
 * same rows always get the same cover, and any others an unrelated one. */
static void cover(Screen *screen, size_t gone) {
  DesignRows *rows = screen->rows;
  size_t least = screen->policy->min_rows, added = gone < least ? least - gone : 0;
  added += (least - (rows->left_out[0] + added) % least) % least;
  Digest kept = digest_bytes(rows->used, rows->used_count * sizeof *rows->used);
  RandomStream random = {
      .key = policy_secret_key(screen->policy, (const char *[]){"fit", kept.text}, 2)};
  screen->job->withheld[WITHHELD_COVER] = 1;
  for (size_t i = 0; i < rows->used_count; i++) {
    bool is_taken = random_below(&random, (uint32_t)(rows->used_count - i)) < added;
    screen->marks[rows->used[i]] = is_taken;
    added -= is_taken;
  }
  design_rows_leave_out(rows, screen->marks);
}

/* ---- All of it ---- */

static bool judge_outcome(Screen *screen, const Covariate *outcome, Error *error) {
  const Covariates *all = &screen->rows->design->covariates;
  bool is_thin = false;
  for (size_t i = tally(screen, &(ModelTerm){1, {outcome}}); i-- > 0;)
    is_thin |= policy_is_thin(screen->policy, screen->tallies[i]);
  for (size_t i = 0; i < all->count; i++)
    is_thin |= !all->items[i]->is_outcome &&
               find_sparse_cells(screen, &(ModelTerm){2, {outcome, all->items[i]}}, false);
  if (!is_thin) return true;
  error_set_code(error, CODE_DENIED,
                 "fewer than %zu of this site's rows, or of those in some level, differ from the "
                 "usual value of '%.200s'",
                 screen->policy->min_rows, outcome->name);
  return fail_hint(error, "leave the site out, or ask its owner for a lower --min-rows");
}

static bool protect(Screen *screen, uint64_t *patterns, Error *error) {
  DesignRows *rows = screen->rows;
  const Design *design = rows->design;
  if (rows->used_count == 0) return true;
  size_t gone = policy_decision(screen->policy, &screen->job->digests) == DECISION_APPROVED
                    ? 0
                    : count_regained(screen, patterns);
  for (;; gone = 0) {
    do {
      screen->marked = 0;
      mark_rare_rows(screen);
      design_rows_leave_out(rows, screen->marks);
      gone += screen->marked;
    } while (screen->marked > 0);
    if (gone == 0) break;
    cover(screen, gone);
  }
  if (rows->used_count >= screen->policy->min_rows)
    return judge_outcome(screen, design->outcome, error) &&
           (design->non_events == NULL || judge_outcome(screen, design->non_events, error));
  error_set_code(
      error, CODE_DENIED,
      "fewer than %zu of this site's rows have every column of the model, and no rare value of one",
      screen->policy->min_rows);
  return fail_hint(error, "use fewer terms, or leave the site out");
}

bool fit_rows_protect(const Policy *policy, SiteJob *job, Error *error) {
  Arena arena = {0};
  size_t count = job->frame.row_count;
  Screen screen = {policy, job, .rows = &job->design_rows};
  uint64_t *patterns = arena_allocate(&arena, count, sizeof *patterns, error);
  bool ok = patterns != NULL &&
            (screen.classes = arena_allocate(&arena, job->design.covariates.count, sizeof(Classes),
                                             error)) != NULL &&
            (screen.numbers = arena_allocate(&arena, count, sizeof(double), error)) != NULL &&
            (screen.tallies = arena_allocate(&arena, MOST_CELLS, sizeof(size_t), error)) != NULL &&
            (screen.marks = arena_allocate(&arena, count, sizeof(bool), error)) != NULL &&
            protect(&screen, patterns, error);
  arena_destroy(&arena);
  return ok;
}
