/* Decides, from the sum of the inventories, which columns a table has and how each is shown. */
#include <stdlib.h>
#include <string.h>

#include "analysis/tabulation/tabulator.h"
#include "coordinator/withheld.h"
#include "data/cells/unicode.h"
#include "data/table/ids.h"

/* The counts are of sites. */
typedef struct {
  const char *name, *nearest;
  int64_t sites, places, with_words, with_many, absent, kept;
  Spellings levels;
} Candidate;

typedef struct {
  Tabulator *tabulator;
  Arena *arena;
  int64_t sites;
  LIST(Candidate *) candidates;
  Map by_name, by_folded_name;
  Spellings groups;
} Agreement;

static bool asks(const Agreement *agreement, const char *query) {
  return strcmp(agreement->tabulator->name, query) == 0;
}

/* ---- Gathering ---- */

/* Sites may spell a column's name in different cases. Two names that one site has are two columns.
 */
static Candidate *find_candidate(Agreement *agreement, const Item *item, Error *error) {
  Candidate *found = map_get_bytes(&agreement->by_name, item->column, strlen(item->column));
  if (found != NULL) return found;
  const char *folded = unicode_fold(item->column, agreement->arena, error);
  if (folded == NULL) return NULL;
  found = map_get_bytes(&agreement->by_folded_name, folded, strlen(folded));
  if (found == NULL || found->sites + item->count > agreement->sites) {
    Candidate fresh = {item->column, "", .levels.texts.arena = agreement->arena};
    found = arena_copy(agreement->arena, &fresh, 1, sizeof fresh, error);
    if (found == NULL || !list_push(&agreement->candidates, found, error) ||
        !map_put_bytes(&agreement->by_folded_name, folded, strlen(folded), found, error))
      return NULL;
  }
  return map_put_bytes(&agreement->by_name, item->column, strlen(item->column), found, error)
             ? found
             : NULL;
}

static bool take_item(Agreement *agreement, const Item *item, Error *error) {
  uint32_t code;
  if (item->kind == ITEM_SITE) return agreement->sites = item->count, true;
  if (item->kind == ITEM_GROUP_BY) return agreement->tabulator->group_by = item->value, true;
  if (item->kind == ITEM_COMBINED) return agreement->tabulator->has_combined_groups = true;
  if (item->kind == ITEM_GROUP)
    return spellings_add(&agreement->groups, item->value, (size_t)item->count, &code, error);
  Candidate *column = find_candidate(agreement, item, error);
  if (column == NULL) return false;
  switch (item->kind) {
  case ITEM_COLUMN: column->sites += item->count; break;
  case ITEM_PLACE: column->places += item->count; break;
  case ITEM_WORDS: column->with_words += item->count; break;
  case ITEM_MANY: column->with_many += item->count; break;
  case ITEM_KEPT: column->kept += item->count; break;
  case ITEM_ABSENT:
    column->absent += item->count;
    if (*item->value != '\0') column->nearest = item->value;
    break;
  case ITEM_LEVEL:
    return spellings_add(&column->levels, item->value, (size_t)item->count, &code, error);
  default: break;
  }
  return true;
}

/* The count of sites comes first, and then the columns, as the other items need them. */
static bool gather(Agreement *agreement, KeyCounts keys, Error *error) {
  for (int pass = 0; pass < 3; pass++)
    for (const KeyCount *key = keys.items; key < keys.items + keys.count; key++) {
      Item item;
      if (pass != (key->key[0] == ITEM_SITE ? 0 : key->key[0] == ITEM_COLUMN ? 1 : 2)) continue;
      if (!inventory_read(key, agreement->arena, &item, error) ||
          !take_item(agreement, &item, error))
        return false;
    }
  return true;
}

/* ---- Levels ---- */

/* Numbers by their values, then words, and last the rows that have neither. */
static int in_order(const void *first, const void *second) {
  const char *a = *(const char *const *)first, *b = *(const char *const *)second;
  double x = 0, y = 0;
  int a_is = *a == '\0' ? 2 : !number_parse(a, &x, &(DecimalMark){0}),
      b_is = *b == '\0' ? 2 : !number_parse(b, &y, &(DecimalMark){0});
  return a_is != b_is ? a_is - b_is : a_is == 0 && x != y ? (x > y) - (x < y) : strcmp(a, b);
}

/* One table's spellings have been joined as it was read, but several sites' have not. */
static bool list_levels(Agreement *agreement, Spellings *spellings, const char *column,
                        Names *levels, Error *error) {
  spellings->keeps_zeros = column != NULL && name_is_code(column);
  if (agreement->sites > 1 && !spellings_join(spellings, &(bool){false}, error)) return false;
  if (spellings->joined[0] != NULL)
    job_say(agreement->tabulator->query.job, HANSA_EVENT_WARNING, JOINED_SPELLINGS, column,
            spellings->joined[0], spellings->joined[1]);
  const char **names =
      arena_allocate(agreement->arena, spellings->uses.count, sizeof *names, error);
  if (names == NULL) return false;
  *levels = (Names){names, 0};
  for (uint32_t code = 0; code < spellings->uses.count; code++)
    if (spellings->uses.items[code].usual == code)
      names[levels->count++] = spellings_usual(spellings, code);
  qsort((void *)names, levels->count, sizeof *names, in_order);
  return true;
}

/* A flag is counted. So are a few numbers that recur, such as stages, but not the ages of a few. */
static bool reads_as_category(const Candidate *column) {
  if (column->with_words > 0) return true;
  size_t count = column->levels.uses.count, rows = 0, flags = 0;
  for (size_t i = 0; i < count; i++) {
    const char *level = column->levels.texts.texts.items[i];
    rows += column->levels.uses.items[i].weight;
    flags += strcmp(level, "0") == 0 || strcmp(level, "1") == 0;
  }
  return column->with_many == 0 && count > 0 && count <= FEW_NUMBERS &&
         (flags == count || rows > 2 * count);
}

/* ---- Columns ---- */

static int by_place(const void *first, const void *second) {
  const Candidate *a = *(const Candidate *const *)first, *b = *(const Candidate *const *)second;
  double x = (double)a->places / (double)(a->sites > 0 ? a->sites : 1),
         y = (double)b->places / (double)(b->sites > 0 ? b->sites : 1);
  return x != y ? (x > y) - (x < y) : strcmp(a->name, b->name);
}

static bool refuse_absent(const Candidate *column, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "no site has a column '%s', which --column needs",
            column->name);
  return *column->nearest != '\0'
             ? fail_hint(error, "did you mean '%s'?", column->nearest)
             : fail_hint(error, "`analyze describe` with no --column shows all that they offer");
}

static bool take_column(Agreement *agreement, Candidate *column, Error *error) {
  Query *query = &agreement->tabulator->query;
  if (column->absent == agreement->sites) return refuse_absent(column, error);
  if (column->sites == 0)
    return column->kept == 0 ||
           withheld_add(query, error, "No site offers '%.200s' for this query.", column->name);
  if (column->with_words > 0 && column->with_many > 0)
    return withheld_add(query, error,
                        "'%.200s' is left out, as it holds words at some sites and numbers at "
                        "others. To count its values, give it to --categorical.",
                        column->name);
  Tabulated entry = {column->name, .is_category = reads_as_category(column)};
  return (!entry.is_category ||
          list_levels(agreement, &column->levels, column->name, &entry.levels, error)) &&
         list_push(&agreement->tabulator->tabulation.columns, entry, error);
}

static bool check_enough(const Agreement *agreement, Error *error) {
  const Tabulator *tabulator = agreement->tabulator;
  bool needs_pair = asks(agreement, "correlation");
  if (tabulator->tabulation.columns.count > (needs_pair ? 1 : 0)) return true;
  error_set(error, HANSA_DATA_ERROR, "`analyze %s` has found %s", tabulator->name,
            needs_pair ? "fewer than two columns of numbers" : "no column that it can use");
  if (tabulator->query.withheld != NULL)
    return fail_hint(error, "%s A site's owner chooses its columns with --offer.",
                     json_object_get_string(json_item(tabulator->query.withheld, 0)));
  return fail_hint(error, "name %s with --column", needs_pair ? "two or more" : "some");
}

bool tabulator_agree(Tabulator *tabulator, KeyCounts keys, Error *error) {
  Arena *arena = tabulator_arena(tabulator);
  Agreement agreement = {tabulator, arena, .groups.texts.arena = arena};
  bool ok = gather(&agreement, keys, error);
  if (ok && agreement.candidates.count > 0)
    qsort((void *)agreement.candidates.items, agreement.candidates.count, sizeof(Candidate *),
          by_place);
  for (size_t i = 0; ok && i < agreement.candidates.count; i++)
    ok = take_column(&agreement, agreement.candidates.items[i], error);
  ok = ok && check_enough(&agreement, error) &&
       list_levels(&agreement, &agreement.groups, tabulator->group_by,
                   &tabulator->tabulation.groups, error) &&
       tabulation_finish(&tabulator->tabulation, error);
  for (size_t i = 0; i < agreement.candidates.count; i++)
    spellings_destroy(&agreement.candidates.items[i]->levels);
  spellings_destroy(&agreement.groups);
  memory_free((void *)agreement.candidates.items);
  map_destroy(&agreement.by_name);
  map_destroy(&agreement.by_folded_name);
  return ok;
}
