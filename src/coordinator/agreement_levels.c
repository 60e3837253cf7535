#include "coordinator/agreement_levels.h"

#include <stdlib.h>
#include <string.h>

#include "clients/client_request.h"
#include "data/cells/spellings.h"
#include "data/labels.h"
#include "data/table/ids.h"

typedef struct {
  Job *job; /* who is warned, or NULL */
  const char *name;
  bool is_strict; /* sets with nothing in common are refused, however long */
  bool is_of_array, is_for_formula;
  LevelSet *sets;
  size_t count;
} Comparison;

static int by_place(const void *first, const void *second) {
  const LevelSet *a = first, *b = second;
  return a->place != b->place ? (a->place > b->place) - (a->place < b->place)
                              : compare_ids(b->levels.items[0], a->levels.items[0]);
}

void levels_add_maps(Text *maps, const char *column, Names own, Names wanted, Error *error) {
  for (size_t i = 0, start = maps->count; i < own.count && maps->count < start + 200; i++) {
    const char *twin = names_hold(wanted, own.items[i])
                           ? NULL
                           : spellings_find_alike(own.items[i], wanted, own, error);
    if (twin == NULL) continue;
    /* The words are a site's, and someone will paste them into a shell. */
    const char *parts[] = {column, ":", own.items[i], "=", twin};
    text_add(maps, " --map '");
    for (size_t part = 0; part < COUNT_OF(parts); part++)
      for (const char *at = parts[part]; *at != '\0'; at++)
        text_add(maps, *at == '\'' ? "'\\'%c" : "%c", *at);
    text_add(maps, "'");
  }
}

static bool refuse(const Comparison *comparison, Names first, Names second, Error *error) {
  Text maps = {0};
  levels_add_maps(&maps, comparison->name, second, first, error);
  if (maps.count == 0) text_add(&maps, " --map '%s:FROM=TO'", comparison->name);
  error_set(error, HANSA_DATA_ERROR,
            "the sites spell '%s' differently: some have %s, and others %s", comparison->name,
            list_names(first.items, first.count).text, list_names(second.items, second.count).text);
  error_set_hint(error, "start the latter with%s%s", maps.items != NULL ? maps.items : "",
                 comparison->is_for_formula
                     ? ""
                     : "; if the values really differ, list them all in a --schema");
  memory_free(maps.items);
  return false;
}

static bool meet(const Comparison *comparison, const char *first, const char *second) {
  for (const LevelSet *set = comparison->sets; set < comparison->sets + comparison->count; set++)
    if (names_hold(set->levels, first) && names_hold(set->levels, second)) return true;
  return false;
}

/* Two levels that look alike are one, unless some site has both. */
static bool check_lookalikes(const Comparison *comparison, Names first, Names second,
                             Error *error) {
  for (size_t i = 0; i < second.count; i++) {
    const char *own = second.items[i],
               *twin =
                   names_hold(first, own) ? NULL : spellings_find_alike(own, first, second, error);
    if (twin != NULL && !meet(comparison, own, twin))
      return refuse(comparison, first, second, error);
  }
  return error->status == HANSA_OK;
}

static void join_camps(const Comparison *comparison, LevelSet *first, const LevelSet *second) {
  bool share = false;
  for (size_t i = 0; i < second->levels.count; i++)
    share |= names_hold(first->levels, second->levels.items[i]);
  for (size_t i = 0, old = second->camp; share && i < comparison->count; i++)
    if (comparison->sets[i].camp == old) comparison->sets[i].camp = first->camp;
}

/* One level to a site, such as its town, is no disagreement, and nor are arrays' numbered classes.
 * Where sites trust their coordinator, a feature's longer lists only get a warning. */
static bool check_camps(const Comparison *comparison, const LevelSet *first, const LevelSet *second,
                        bool *has_warned, Error *error) {
  Names a = first->levels, b = second->levels;
  if (first->camp == second->camp || a.count < 2 || b.count < 2 ||
      (comparison->is_of_array && texts_are_numbers(a.items, a.count)))
    return true;
  if (comparison->is_strict || a.count + b.count == 4) return refuse(comparison, a, b, error);
  if (!*has_warned)
    job_say(comparison->job, HANSA_EVENT_WARNING,
            "some sites have no level of '%s' in common; if they only spell them differently, use "
            "--map",
            comparison->name);
  return *has_warned = true;
}

static bool compare(const Comparison *comparison, Error *error) {
  LevelSet *sets = comparison->sets, *end = sets + comparison->count;
  for (LevelSet *set = sets; set < end; set++) set->camp = (size_t)(set - sets);
  for (LevelSet *set = sets; set < end; set++)
    for (const LevelSet *other = set + 1; other < end; other++) join_camps(comparison, set, other);
  bool has_warned = false;
  for (const LevelSet *set = sets; set < end; set++)
    for (const LevelSet *other = set + 1; other < end; other++)
      if (!check_lookalikes(comparison, set->levels, other->levels, error) ||
          !check_camps(comparison, set, other, &has_warned, error))
        return false;
  return true;
}

/* Rewrites each set in the spellings that most sets have, and gives all their levels. */
static bool unite(const Comparison *comparison, Arena *arena, Names *all, Error *error) {
  const LevelSet *end = comparison->sets + comparison->count;
  Spellings spellings = {.texts.arena = arena,
                         .keeps_zeros = comparison->name != NULL && name_is_code(comparison->name)};
  uint32_t code;
  bool ok = true;
  for (const LevelSet *set = comparison->sets; set < end; set++)
    for (size_t i = 0; ok && i < set->levels.count; i++)
      ok = spellings_add(&spellings, set->levels.items[i], 1, &code, error);
  uint32_t *marks = ok && spellings_join(&spellings, &(bool){false}, error)
                        ? arena_allocate(arena, spellings.uses.count, sizeof *marks, error)
                        : NULL;
  for (const LevelSet *set = comparison->sets; marks != NULL && set < end; set++)
    for (const char **level = (const char **)set->levels.items;
         level < set->levels.items + set->levels.count; level++) {
      levels_find(&spellings.texts, *level, strlen(*level), &code);
      marks[spellings.uses.items[code].usual] = 1;
      *level = spellings_usual(&spellings, code);
    }
  if (spellings.joined[0] != NULL && comparison->job != NULL)
    job_say(comparison->job, HANSA_EVENT_WARNING, JOINED_SPELLINGS, comparison->name,
            spellings.joined[0], spellings.joined[1]);
  ok = marks != NULL && levels_sort(&spellings.texts, marks, &all->items, &all->count, error);
  spellings_destroy(&spellings);
  if (!ok) return false;
  bool are_classes = comparison->count > 0 && comparison->sets->place == PLACE_CLASSES &&
                     !comparison->is_for_formula;
  size_t most = are_classes ? MAX_CLASSES : MAX_LEVELS;
  return all->count <= most ||
         fail(error, HANSA_LIMIT_ERROR,
              "the sites have more than the limit of %zu categories in one column", most);
}

bool level_sets_clash(const char *column, LevelSet *sets, size_t count, Arena *arena, bool *clash,
                      Error *error) {
  Comparison comparison = {.name = column, .is_strict = true, .sets = sets, .count = count};
  Names all;
  Error cause = {0};
  *clash = !unite(&comparison, arena, &all, &cause) ||
           (all.count <= MOST_COMPARED && !compare(&comparison, &cause));
  if (cause.status == HANSA_NO_MEMORY) *error = cause;
  return cause.status != HANSA_NO_MEMORY;
}

static bool take_place(Query *query, Dataset *draft, LevelSet *sets, size_t count, Error *error) {
  Column *column = sets->place >= PLACE_FIRST_COLUMN
                       ? (Column *)&draft->columns[sets->place - PLACE_FIRST_COLUMN]
                       : NULL;
  Comparison comparison = {query->job,
                           column != NULL ? column->name : draft->label_name,
                           column == NULL || query->min_rows > 0,
                           draft->column_count == 0,
                           query->request->has_design,
                           sets,
                           count};
  Names all;
  if (!unite(&comparison, &draft->arena, &all, error)) return false;
  if (column != NULL) column->levels = all.items, column->level_count = all.count;
  if (sets->place == PLACE_CLASSES) draft->class_names = all.items, draft->class_count = all.count;
  /* Many numbers are a quantity, and the classes that --positive makes are checked by their words.
   */
  bool are_classes =
      column != NULL || ((sets->place == PLACE_CLASSES) == (draft->positive == NULL) &&
                         (all.count <= FEW_CLASSES || !texts_are_numbers(all.items, all.count)));
  return !are_classes || all.count > MOST_COMPARED || compare(&comparison, error);
}

/* The keys come in order of their groups. */
static LevelSet *list_sets(KeyCounts keys, Arena *arena, size_t *count, Error *error) {
  LevelSet *sets = arena_allocate(arena, keys.count, sizeof *sets, error);
  const char **texts = arena_allocate(arena, keys.count, sizeof *texts, error);
  if (sets == NULL || texts == NULL) return NULL;
  *count = 0;
  for (size_t i = 0; i < keys.count; i++) {
    if (i == 0 || strcmp(keys.items[i - 1].group, keys.items[i].group) != 0)
      sets[(*count)++] =
          (LevelSet){strtoul(keys.items[i].group, NULL, 10), .levels.items = texts + i,
                     .site_count = (size_t)keys.items[i].count};
    texts[i] = keys.items[i].key;
    sets[*count - 1].levels.count++;
  }
  qsort(sets, *count, sizeof *sets, by_place);
  return sets;
}

LevelSet *level_sets_ask(Query *query, Arena *arena, size_t *count, Error *error) {
  KeyCounts keys;
  static const char *const by_column[] = {"the column"};
  query->observations.group_by = (Names){by_column, 1};
  query->undecoded = 0;
  if (!query_keys(query, true, false, &keys, error)) return NULL;
  if (query->undecoded == 0) return list_sets(keys, arena, count, error);
  error_set(error, HANSA_LIMIT_ERROR, "the sites have too many categories");
  return NULL;
}

bool levels_agree(Query *query, Dataset *draft, bool checks_positive, Error *error) {
  size_t count;
  LevelSet *sets = level_sets_ask(query, &draft->arena, &count, error);
  if (sets == NULL) return false;
  for (size_t first = 0, end = 0; first < count; first = end) {
    size_t place = sets[first].place;
    while (end < count && sets[end].place == place) end++;
    if (place < PLACE_FIRST_COLUMN + draft->column_count &&
        (place != PLACE_LABEL_WORDS || checks_positive) &&
        !take_place(query, draft, sets + first, end - first, error))
      return false;
  }
  return true;
}
