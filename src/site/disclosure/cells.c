#include "site/disclosure/cells.h"

#include <stdlib.h>
#include <string.h>

#include "site/disclosure/lump.h"
#include "site/disclosure/shown_numbers.h"

typedef struct {
  uint32_t group, key;
  uint32_t order, row; /* within a cell, rows are withheld in a secret order */
  uint32_t item;
  bool is_out; /* the caller has left it out, and could ask again with it */
  bool is_unusual, is_hidden;
} Entry;

/* Rows that are left out, and of the others, how many there are and how many differ from a lump. */
typedef struct {
  size_t out, rows, unusual;
} RowCounts;

typedef struct {
  Entry *first, *end;
  Entry *next;      /* no row before it is left to be taken at random */
  RowCounts counts; /* of those that are not hidden */
} QueryCell;

typedef struct {
  const Policy *policy;
  const Observations *all;
  Shown *shown;
  Arena arena;
  Entry *entries;
  QueryCell *cells;
  size_t cell_count;
  Lump lump;
  RowCounts hidden;
  RandomKey secret;
  bool is_in_secret_order;
  bool *is_counted; /* by row, in `hidden`. With words, a row is in several cells */
} Screen;

static bool may_leave(const Screen *screen, RowCounts counts) {
  const Policy *policy = screen->policy;
  return !policy_is_thin(policy, counts.out) && !policy_is_thin(policy, counts.rows) &&
         !policy_is_thin(policy, counts.unusual) &&
         !(screen->lump.exists && screen->lump.is_two_valued &&
           policy_is_thin(policy, counts.rows - counts.unusual));
}

static bool starts_row(const QueryCell *cell, const Entry *entry) {
  return entry == cell->first || entry[-1].row != entry->row;
}

static void add_row(RowCounts *counts, const Entry *entry) {
  counts->out += entry->is_out;
  counts->rows += !entry->is_out;
  counts->unusual += !entry->is_out && entry->is_unusual;
}

static void hide(Screen *screen, QueryCell *cell, Entry *entry) {
  if (entry->is_hidden) return;
  entry->is_hidden = true;
  cell->counts.rows -= !entry->is_out && starts_row(cell, entry);
  if (!screen->is_counted[entry->row]) add_row(&screen->hidden, entry);
  screen->is_counted[entry->row] = true;
}

static void hide_cell(Screen *screen, QueryCell *cell) {
  for (Entry *entry = cell->first; entry < cell->end; entry++) hide(screen, cell, entry);
}

static int in_order(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  return a->order != b->order ? (a->order > b->order) - (a->order < b->order)
                              : (a->row > b->row) - (a->row < b->row);
}

/* Most queries withhold no part of a cell, and are spared this. */
static void put_in_secret_order(Screen *screen) {
  if (screen->is_in_secret_order) return;
  screen->is_in_secret_order = true;
  for (QueryCell *cell = screen->cells; cell < screen->cells + screen->cell_count; cell++) {
    for (Entry *entry = cell->first; entry < cell->end; entry++)
      entry->order = random_fold(screen->secret, entry->row).words[0];
    qsort(cell->first, (size_t)(cell->end - cell->first), sizeof(Entry), in_order);
  }
}

/* Leaves the cell that many rows, or none if they would be too few or a biased part of a lump. */
static void shave(Screen *screen, QueryCell *cell, size_t taken) {
  size_t left = cell->counts.rows > taken ? cell->counts.rows - taken : 0;
  if (left < screen->policy->min_rows || screen->lump.exists) {
    hide_cell(screen, cell);
    return;
  }
  put_in_secret_order(screen);
  for (Entry *entry = cell->first; entry < cell->end; entry++)
    if (!entry->is_out &&
        (starts_row(cell, entry) ? cell->counts.rows > left : entry[-1].is_hidden))
      hide(screen, cell, entry);
}

/* ---- Finding the cells ---- */

/* A limit that would leave out only a few rows is lowered until it leaves out enough. */
static size_t count_taken(const Screen *screen, size_t most) {
  size_t count = 0, least = screen->policy->min_rows;
  for (size_t i = 0; i < screen->all->origins.count; i++)
    count += !screen->all->origins.items[i].is_filtered_out;
  if (most == 0 || count <= most) return count;
  return count - most >= least ? most : count > least ? count - least : 0;
}

static bool list_entries(Screen *screen, bool by_key, size_t most, Error *error) {
  const Observations *all = screen->all;
  size_t count = all->items.count, room = count_taken(screen, most);
  screen->entries = arena_allocate(&screen->arena, count, sizeof(Entry), error);
  screen->cells = arena_allocate(&screen->arena, count, sizeof(QueryCell), error);
  screen->is_counted =
      arena_allocate(&screen->arena, count > 0 ? all->origins.items[count - 1].row + (size_t)1 : 0,
                     sizeof(bool), error);
  if (screen->entries == NULL || screen->cells == NULL || screen->is_counted == NULL) return false;
  screen->secret = policy_secret_key(
      screen->policy,
      (const char *[]){"cells", all->found_groups, by_key ? all->found_column : NULL}, 3);
  for (uint32_t i = 0; i < count; i++) {
    Origin origin = all->origins.items[i];
    bool is_out = origin.is_filtered_out || room == 0;
    room -= !is_out;
    screen->entries[i] = (Entry){all->items.items[i].group, by_key ? all->items.items[i].key : 0,
                                 .row = origin.row, .item = i, .is_out = is_out};
  }
  return true;
}

static bool mark_numbers(Screen *screen, Error *error) {
  size_t count = screen->all->items.count, kept = 0;
  double *numbers = arena_allocate(&screen->arena, count, sizeof *numbers, error);
  if (numbers == NULL) return false;
  for (size_t i = 0; i < count; i++)
    if (!screen->entries[i].is_out)
      numbers[kept++] = observation_number(&screen->all->items.items[i]);
  screen->lump = lump_find(numbers, kept);
  for (size_t i = 0; screen->lump.exists && i < count; i++)
    screen->entries[i].is_unusual =
        observation_number(&screen->all->items.items[i]) != screen->lump.value;
  return true;
}

/* Sorts the entries by their groups or their keys, and otherwise keeps their order. */
static bool sort_entries(Screen *screen, bool by_group, Error *error) {
  const Observations *all = screen->all;
  size_t count = all->items.count, codes = (by_group ? &all->groups : &all->keys)->texts.count;
  if (codes < 2) return true;
  size_t *starts = arena_allocate(&screen->arena, codes + 1, sizeof *starts, error);
  Entry *sorted = arena_allocate(&screen->arena, count, sizeof *sorted, error);
  if (starts == NULL || sorted == NULL) return false;
  for (const Entry *entry = screen->entries; entry < screen->entries + count; entry++)
    starts[(by_group ? entry->group : entry->key) + 1]++;
  for (size_t code = 1; code < codes; code++) starts[code] += starts[code - 1];
  for (const Entry *entry = screen->entries; entry < screen->entries + count; entry++)
    sorted[starts[by_group ? entry->group : entry->key]++] = *entry;
  screen->entries = sorted;
  return true;
}

static void find_cells(Screen *screen) {
  Entry *end = screen->entries + screen->all->items.count;
  for (Entry *entry = screen->entries; entry < end;) {
    QueryCell *cell = &screen->cells[screen->cell_count++];
    for (cell->first = cell->next = entry;
         entry < end && entry->group == cell->first->group && entry->key == cell->first->key;
         entry++)
      if (starts_row(cell, entry)) add_row(&cell->counts, entry);
    cell->end = entry;
  }
}

/* ---- Withholding ---- */

/* Takes the next row, in the secret order, of the cells that can spare one. */
static bool hide_at_random(Screen *screen) {
  QueryCell *chosen = NULL;
  put_in_secret_order(screen);
  for (QueryCell *cell = screen->cells; cell < screen->cells + screen->cell_count; cell++) {
    if (cell->counts.rows <= screen->policy->min_rows) continue;
    while (cell->next->is_out || cell->next->is_hidden) cell->next++;
    if (chosen == NULL || cell->next->order < chosen->next->order) chosen = cell;
  }
  if (chosen == NULL) return false;
  for (Entry *entry = chosen->next; entry < chosen->end && entry->row == chosen->next->row; entry++)
    hide(screen, chosen, entry);
  return true;
}

/* What is hidden is itself a cell, to whoever subtracts, so it is made up to a size that does not
 * show how small it was. Counts lose a few rows each, and keep their proportions. A sum that lost
 * only a few would show them beside the same sum under a filter, so one cell loses them all. */
static void cover_the_hidden(Screen *screen) {
  size_t least = screen->policy->min_rows;
  while (screen->all->kind != OBSERVE_NUMBERS &&
         policy_is_thin(screen->policy, screen->hidden.rows) && hide_at_random(screen))
    continue;
  while (!may_leave(screen, screen->hidden)) {
    QueryCell *smallest = NULL, *largest = NULL;
    for (QueryCell *cell = screen->cells; cell < screen->cells + screen->cell_count; cell++) {
      if (cell->counts.rows == 0) continue;
      if (smallest == NULL || cell->counts.rows < smallest->counts.rows) smallest = cell;
      if (largest == NULL || cell->counts.rows > largest->counts.rows) largest = cell;
    }
    if (smallest == NULL) return;
    screen->shown->withheld[WITHHELD_CELLS] = 1;
    size_t taken = screen->hidden.rows < least ? 2 * least - screen->hidden.rows : least;
    if (!screen->lump.exists && largest->counts.rows >= taken + least) {
      shave(screen, largest, taken);
      return;
    }
    hide_cell(screen, smallest);
  }
}

/* A table of groups by keys, or by other groups, has totals along each side, so where it hides any
 * cell, every cell hides some rows. Each keeps a multiple of the fewest. */
static void withhold(Screen *screen, bool is_table) {
  size_t least = screen->policy->min_rows;
  QueryCell *end = screen->cells + screen->cell_count;
  for (QueryCell *cell = screen->cells; cell < end; cell++) {
    bool is_empty = cell->counts.rows == 0;
    if (is_empty || !may_leave(screen, cell->counts)) hide_cell(screen, cell);
    if (!is_empty && cell->counts.rows == 0) screen->shown->withheld[WITHHELD_CELLS] = 1;
  }
  bool shaves_all = is_table && screen->shown->withheld[WITHHELD_CELLS];
  for (QueryCell *cell = screen->cells; shaves_all && cell < end; cell++)
    shave(screen, cell, least + cell->counts.rows % least);
  if (!shaves_all) cover_the_hidden(screen);
}

/* The rows of a group come together. */
static bool list_shown(Screen *screen, const Wire__Question *question, Error *error) {
  Observations *shown = &screen->shown->observations;
  if (!list_reserve(&shown->items, screen->all->items.count + 1, error)) return false;
  for (const QueryCell *cell = screen->cells; cell < screen->cells + screen->cell_count; cell++) {
    size_t first = shown->items.count;
    for (const Entry *entry = cell->first; entry < cell->end; entry++)
      if (!entry->is_hidden && !entry->is_out)
        shown->items.items[shown->items.count++] = screen->all->items.items[entry->item];
    if (shown->kind == OBSERVE_NUMBERS && shown->items.count > first &&
        !shown_numbers_replace(question, screen->policy->min_rows, shown->items.items + first,
                               shown->items.count - first, screen->shown->withheld, error))
      return false;
  }
  screen->shown->withheld[GIVES_ROWS] = shown->items.count > 0;
  return true;
}

bool cells_show(const Policy *policy, const Observations *all, const Wire__Question *question,
                bool with_key, Shown *shown, Error *error) {
  bool is_keyed = strcmp(question->function, "keyed") == 0,
       by_key = is_keyed && with_key && all->kind >= OBSERVE_KEYS;
  shown->observations = *all;
  memset(&shown->observations.items, 0, sizeof shown->observations.items);
  Screen screen = {policy, all, .shown = shown};
  bool ok = list_entries(&screen, by_key, is_keyed ? 0 : question->most, error) &&
            (all->kind != OBSERVE_NUMBERS || mark_numbers(&screen, error)) &&
            sort_entries(&screen, false, error) && sort_entries(&screen, true, error);
  if (ok) {
    find_cells(&screen);
    withhold(&screen, by_key + all->group_count > 1);
    ok = list_shown(&screen, question, error);
  }
  arena_destroy(&screen.arena);
  return ok;
}

static size_t longest_common(const Levels *levels, const size_t *counts, size_t least) {
  size_t longest = 0;
  for (size_t i = 0; i < levels->texts.count; i++)
    if (counts[i] >= least) longest = texts_longest(&levels->texts.items[i], 1, longest);
  return longest;
}

/* Numbers that are mostly too rare to be shown one by one are better shown in bins. */
bool cells_describe_keys(const Policy *policy, const Observations *all, int64_t facts[FACT_COUNT],
                         Error *error) {
  size_t *groups =
      memory_allocate(all->groups.texts.count + all->keys.texts.count + 1, sizeof *groups, error);
  if (groups == NULL) return false;
  size_t *keys = groups + all->groups.texts.count, rare = 0;
  for (size_t i = 0; i < all->items.count; i++)
    groups[all->items.items[i].group]++, keys[all->items.items[i].key]++;
  for (size_t i = 0; i < all->keys.texts.count; i++)
    rare += keys[i] < policy->min_rows ? keys[i] : 0;
  keys_describe(&all->keys,
                longest_common(&all->groups, groups, policy->min_rows) +
                    longest_common(&all->keys, keys, policy->min_rows),
                facts);
  facts[FACT_HAS_MANY] |= 2 * rare > all->items.count;
  memory_free(groups);
  return true;
}
