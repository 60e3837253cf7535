#include "site/disclosure/follow_up.h"

#include <stdlib.h>

#include "clients/fit_program.h"
#include "data/levels.h"
#include "site/disclosure/time_bands.h"

/* ---- Choosing rows ---- */

/* Until the sites have agreed, it is not known which of the two is the event. */
typedef enum { ENDING_COMMONER, ENDING_RARER, ENDING_UNKNOWN, ENDING_COUNT } Ending;

typedef struct {
  size_t rows, by_ending[ENDING_COUNT];
} Counts;

typedef struct {
  Counts shown, hidden;
} Group;

typedef struct {
  uint32_t row, secret_order;
  Ending ending;
  double levels; /* of its group, as one number, or -1 if it has none */
  Group *group;
  bool is_hidden, is_tested;
} Person;

typedef struct {
  const Policy *policy;
  SiteJob *job;
  Arena arena;
  Person *people, *end; /* in the secret order */
  Group *groups;
  size_t group_count;
  Counts hidden; /* by the present step */
} Screen;

static bool is_thin(const Screen *screen, Counts counts) {
  return policy_is_thin(screen->policy, counts.rows) ||
         policy_is_thin(screen->policy, counts.by_ending[ENDING_COMMONER]) ||
         policy_is_thin(screen->policy, counts.by_ending[ENDING_RARER]);
}

static void count(Counts *counts, Ending ending) { counts->rows++, counts->by_ending[ending]++; }

static void hide(Screen *screen, Person *person) {
  if (person->is_hidden) return;
  person->is_hidden = true;
  count(&screen->hidden, person->ending);
  if (person->group == NULL) return;
  count(&person->group->hidden, person->ending);
  person->group->shown.rows--, person->group->shown.by_ending[person->ending]--;
}

static const double *values_of(const Screen *screen, const Covariate *covariate) {
  return screen->job->design_rows.cells[covariate->place].values;
}

/* A level's place, or 0, 1 or 2. Any other number is 3. */
static size_t code_of(const Covariate *outcome, double value) {
  return outcome->is_factor || value == 0 || value == 1 || value == 2 ? (size_t)value : 3;
}

/* A rare third value is a slip, and counts as missing. A common one will be refused. */
static bool find_endings(Screen *screen, Error *error) {
  const Covariate *outcome = screen->job->design.outcome;
  const double *values = values_of(screen, outcome);
  size_t codes = screen->job->design_rows.cells[outcome->place].levels.count + 4, first = 0,
         *rows = arena_allocate(&screen->arena, codes, sizeof *rows, error);
  if (rows == NULL) return false;
  for (const Person *each = screen->people; each < screen->end; each++)
    if (!isnan(values[each->row])) rows[code_of(outcome, values[each->row])]++;
  for (size_t code = 0; code < codes; code++) first = rows[code] > rows[first] ? code : first;
  size_t second = first == 0;
  for (size_t code = 0; code < codes; code++)
    second = code != first && rows[code] > rows[second] ? code : second;
  for (Person *each = screen->people; each < screen->end; each++) {
    size_t code = isnan(values[each->row]) ? codes : code_of(outcome, values[each->row]);
    bool is_known = code == second || (code < codes && !policy_is_thin(screen->policy, rows[code]));
    each->ending = code == first ? ENDING_COMMONER : is_known ? ENDING_RARER : ENDING_UNKNOWN;
  }
  return true;
}

static int by_levels(const void *first, const void *second) {
  double a = ((const Person *)first)->levels, b = ((const Person *)second)->levels;
  return (a > b) - (a < b);
}

static int in_secret_order(const void *first, const void *second) {
  const Person *a = first, *b = second;
  return a->secret_order != b->secret_order ? (a->secret_order > b->secret_order ? 1 : -1)
                                            : (a->row > b->row) - (a->row < b->row);
}

static bool list_people(Screen *screen, Error *error) {
  const DesignRows *rows = &screen->job->design_rows;
  const Covariates *strata = &rows->design->strata;
  size_t all = rows->frame.row_count;
  if ((screen->people = arena_allocate(&screen->arena, all, sizeof(Person), error)) == NULL ||
      (screen->groups = arena_allocate(&screen->arena, all, sizeof(Group), error)) == NULL)
    return false;
  screen->end = screen->people + all;
  RandomKey secret = policy_secret_key(screen->policy, (const char *[]){"survival"}, 1);
  for (uint32_t row = 0; row < all; row++)
    screen->people[row] = (Person){row, random_fold(secret, row).words[0], .levels = -1};
  for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++) {
    double levels = 0;
    for (size_t i = 0; i < strata->count; i++)
      levels = levels * (double)rows->cells[strata->items[i]->place].levels.count +
               values_of(screen, strata->items[i])[*row];
    screen->people[*row].levels = levels;
  }
  if (!find_endings(screen, error)) return false;
  qsort(screen->people, all, sizeof(Person), by_levels);
  for (Person *each = screen->people; each < screen->end; each++) {
    if (each->levels < 0) continue;
    screen->group_count += each == screen->people || each->levels != each[-1].levels;
    each->group = &screen->groups[screen->group_count - 1];
    count(&each->group->shown, each->ending);
  }
  qsort(screen->people, all, sizeof(Person), in_secret_order);
  return true;
}

/* What a step has hidden is itself a count, to whoever subtracts. Rows that are taken at random
 * make it up without biasing a curve. With `spares_groups`, none is taken that a group needs. */
static void cover(Screen *screen, bool spares_groups) {
  for (Person *each = screen->people; each < screen->end && is_thin(screen, screen->hidden);
       each++) {
    if (each->is_hidden ||
        (spares_groups && each->group->shown.by_ending[each->ending] <= screen->policy->min_rows))
      continue;
    hide(screen, each);
    screen->job->withheld[WITHHELD_COVER] = 1;
  }
}

/* These steps take no notice of groups, so that they hide the same rows with and without them. */
static void hide_unused(Screen *screen) {
  const Design *design = &screen->job->design;
  const double *time = values_of(screen, design->time),
               *entry = design->entry != NULL ? values_of(screen, design->entry) : time;
  for (Person *each = screen->people; each < screen->end; each++)
    if (each->ending == ENDING_UNKNOWN || isnan(time[each->row]) || isnan(entry[each->row]))
      hide(screen, each);
  if (policy_decision(screen->policy, &screen->job->digests) != DECISION_APPROVED)
    cover(screen, false);
  screen->hidden = (Counts){0};
  for (Person *each = screen->people; each < screen->end; each++)
    if (frame_filters_out(&screen->job->frame, each->row)) hide(screen, each);
  cover(screen, false);
  screen->hidden = (Counts){0};
  for (size_t i = 0; i < screen->group_count; i++) screen->groups[i].hidden = (Counts){0};
}

/* Hides each thin group, and also `chosen` unless that is NULL. A group that has begun to go stays
 * thin until it has gone, so the verdicts come first. */
static bool hide_groups(Screen *screen, const Group *chosen, Error *error) {
  bool *goes = arena_allocate(&screen->arena, screen->group_count, sizeof *goes, error);
  for (size_t i = 0; goes != NULL && i < screen->group_count; i++) {
    goes[i] = &screen->groups[i] == chosen || is_thin(screen, screen->groups[i].shown);
    screen->job->withheld[WITHHELD_GROUPS] |= goes[i];
  }
  for (Person *each = screen->people; goes != NULL && each < screen->end; each++)
    if (each->group == NULL || goes[each->group - screen->groups]) hide(screen, each);
  return goes != NULL;
}

/* Groups of several columns have totals along each side, so each must hide some rows. */
static void shave_each_group(Screen *screen) {
  for (Person *each = screen->people; each < screen->end; each++)
    if (!each->is_hidden &&
        (each->group->hidden.rows == 0 || is_thin(screen, each->group->hidden))) {
      hide(screen, each);
      screen->job->withheld[WITHHELD_COVER] = 1;
    }
}

static const Group *smallest_group(const Screen *screen) {
  const Group *smallest = NULL;
  for (const Group *each = screen->groups; each < screen->groups + screen->group_count; each++)
    if (each->shown.rows > 0 && (smallest == NULL || each->shown.rows < smallest->shown.rows))
      smallest = each;
  return smallest;
}

static bool hide_thin_groups(Screen *screen, Error *error) {
  if (!hide_groups(screen, NULL, error)) return false;
  if (screen->job->design.strata.count > 1 && screen->hidden.rows > 0) {
    shave_each_group(screen);
    if (!hide_groups(screen, NULL, error)) return false;
  }
  cover(screen, true);
  while (is_thin(screen, screen->hidden) && smallest_group(screen) != NULL)
    if (!hide_groups(screen, smallest_group(screen), error)) return false;
  return true;
}

/* The rows in each group that has enough, if the sites have agreed on a curve for its levels. */
static bool list_tested(Screen *screen, Error *error) {
  const DesignRows *rows = &screen->job->design_rows;
  const Covariates *strata = &rows->design->strata;
  if (rows->design->stratum_count < 2) return true;
  for (Person *each = screen->people; each < screen->end; each++)
    each->is_tested = !each->is_hidden && each->group != NULL &&
                      !policy_is_thin(screen->policy, each->group->shown.rows);
  for (size_t i = 0; i < strata->count; i++) {
    CovariateCells cells = rows->cells[strata->items[i]->place];
    const char *unknown;
    Levels own = {
        .texts = {.items = (const char **)cells.levels.items, .count = cells.levels.count}};
    const uint32_t *places = levels_match(&own, strata->items[i]->levels, MATCH_SPELLINGS, &unknown,
                                          &screen->arena, error);
    if (places == NULL) return false;
    for (Person *each = screen->people; each < screen->end; each++)
      each->is_tested = each->is_tested && places[(size_t)cells.values[each->row]] != NO_LEVEL;
  }
  return true;
}

/* A test that lost the groups with few events would find too many in the rest. So it keeps them, as
 * Cox's model does, unless they are too few rows or the site has too few events. The rows that it
 * still lacks are made up to enough, in the secret order. */
static void settle_tested(Screen *screen, size_t usable) {
  Counts tested = {0};
  size_t added = 0, lacking = usable;
  bool adds_a_group = false;
  for (const Person *each = screen->people; each < screen->end; each++) lacking -= each->is_tested;
  for (Person *each = screen->people; each < screen->end; each++) {
    if (each->is_tested && each->is_hidden && policy_is_thin(screen->policy, lacking))
      each->is_tested = false, lacking++;
    if (each->is_tested) count(&tested, each->ending), added += each->is_hidden;
    adds_a_group |= each->is_tested && each->group->shown.rows == 0;
  }
  if (!adds_a_group || is_thin(screen, tested) || policy_is_thin(screen->policy, added))
    for (Person *each = screen->people; each < screen->end; each++) each->is_tested = false;
}

static bool leave_out(const Screen *screen, bool *marks, Error *error) {
  DesignRows *rows = &screen->job->design_rows;
  double *told = arena_allocate(&rows->arena, rows->frame.row_count, sizeof *told, error);
  if ((rows->told_time = told) == NULL) return false;
  for (const Person *each = screen->people; each < screen->end; each++) {
    marks[each->row] = each->is_hidden && !each->is_tested;
    told[each->row] = each->is_hidden ? NAN : 0;
    rows->left_out[0] += each->is_hidden && each->is_tested;
  }
  design_rows_leave_out(rows, marks);
  return true;
}

bool follow_up_choose_rows(const Policy *policy, SiteJob *job, Error *error) {
  if (job->design_rows.used_count == 0) return true;
  Screen screen = {policy, job, .group_count = 0};
  bool *marks = arena_allocate(&screen.arena, job->frame.row_count, sizeof *marks, error);
  bool ok = marks != NULL && list_people(&screen, error);
  if (ok) hide_unused(&screen);
  size_t usable = 0;
  for (const Person *each = screen.people; ok && each < screen.end; each++)
    usable += !each->is_hidden;
  ok = ok && list_tested(&screen, error) && hide_thin_groups(&screen, error);
  if (ok) settle_tested(&screen, usable);
  ok = ok && leave_out(&screen, marks, error);
  arena_destroy(&screen.arena);
  return ok;
}

/* ---- Banding times ---- */

/* One row's time. Those with the same `set` are banded together. */
typedef struct {
  double set, time;
  uint32_t row;
} Moment;

typedef struct {
  const DesignRows *rows;
  size_t least;
  Moment *moments;
  double *times, *banded; /* of the moments */
  bool has_changed;
} Banding;

static int in_order(const void *first, const void *second) {
  const Moment *a = first, *b = second;
  return a->set != b->set ? (a->set > b->set ? 1 : -1) : (a->time > b->time) - (a->time < b->time);
}

/* The sets are the groups or, with `by_ending`, each group's events and its censorings. */
static void sort_times(Banding *banding, const double *times, bool by_ending) {
  const DesignRows *rows = banding->rows;
  for (size_t i = 0; i < rows->used_count; i++) {
    uint32_t row = rows->used[i];
    double group = rows->stratum != NULL ? rows->stratum[row] : 0;
    banding->moments[i] = (Moment){2 * group + (by_ending ? rows->y[row] : 0), times[row], row};
  }
  qsort(banding->moments, rows->used_count, sizeof(Moment), in_order);
  for (size_t i = 0; i < rows->used_count; i++) banding->times[i] = banding->moments[i].time;
}

static size_t count_set(const Banding *banding, size_t first) {
  size_t end = first;
  while (end < banding->rows->used_count &&
         banding->moments[end].set == banding->moments[first].set)
    end++;
  return end - first;
}

/* Exact counts of one group could be taken from the exact counts of all the rows, so times stay as
 * they are only if every row is used, and every group has enough at each. Gives false if a set is
 * too small, which only a design that the site's own rows do not suggest can cause. */
static bool band_sets(Banding *banding) {
  size_t all = banding->rows->used_count;
  bool is_exact = all == banding->rows->frame.row_count;
  for (size_t first = 0, size; first < all; first += size) {
    if ((size = count_set(banding, first)) < banding->least) return false;
    is_exact = is_exact && times_are_common(banding->times + first, size, banding->least);
    double *own = banding->banded + first,
           last = times_band(banding->times + first, size, banding->least, own);
    /* A group's events follow its censorings here. Where follow-up outlasts them, their stand-ins
     * must not outlast it, or the curve would fall to 0. */
    bool are_events = first > 0 &&
                      banding->moments[first].set == banding->moments[first - 1].set + 1 &&
                      fmod(banding->moments[first].set, 2) == 1;
    for (size_t i = 0; are_events && last <= own[-1] && i < size; i++)
      own[i] = fmin(own[i], own[-1]);
  }
  for (size_t i = 0; i < all; i++) {
    if (is_exact) banding->banded[i] = banding->times[i];
    banding->has_changed |= banding->banded[i] != banding->times[i];
  }
  return true;
}

static void write_times(const Banding *banding, double *by_row) {
  for (size_t i = 0; i < banding->rows->used_count; i++)
    by_row[banding->moments[i].row] = banding->banded[i];
}

static void band_entries(Banding *banding, const double *exits, double *entries) {
  sort_times(banding, banding->rows->entry, false);
  band_sets(banding);
  sort_times(banding, exits, false);
  for (size_t first = 0, size; first < banding->rows->used_count; first += size) {
    size = count_set(banding, first);
    times_enter_early(banding->banded + first, banding->times + first, size, banding->least);
  }
  write_times(banding, entries);
}

bool follow_up_band_times(const Policy *policy, SiteJob *job, Error *error) {
  DesignRows *rows = &job->design_rows;
  size_t all = rows->frame.row_count;
  Arena arena = {0};
  DesignRows told = *rows;
  told.used = arena_allocate(&arena, all, sizeof *told.used, error);
  told.used_count = 0;
  Banding banding = {&told, policy->min_rows,
                     .moments = arena_allocate(&arena, all, sizeof(Moment), error)};
  double *stand_ins = NULL;
  bool ok = told.used != NULL && banding.moments != NULL &&
            (banding.times = arena_allocate(&arena, 2 * all, sizeof(double), error)) != NULL &&
            (stand_ins = arena_allocate(&rows->arena, 2 * all, sizeof(double), error)) != NULL;
  if (ok) {
    for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++) {
      stand_ins[*row] = rows->told_time[*row];
      if (!isnan(stand_ins[*row])) told.used[told.used_count++] = *row;
    }
    banding.banded = banding.times + all;
    sort_times(&banding, rows->time, true);
    if (!(ok = band_sets(&banding)))
      error_set_code(error, CODE_DENIED, "the design's events are not those of this site's rows");
  }
  if (ok) {
    write_times(&banding, stand_ins);
    if (rows->entry != NULL) band_entries(&banding, stand_ins, stand_ins + all);
    rows->told_time = stand_ins;
    if (rows->entry != NULL) rows->told_entry = stand_ins + all;
    job->withheld[WITHHELD_TIMES] = banding.has_changed;
  }
  arena_destroy(&arena);
  return ok;
}
