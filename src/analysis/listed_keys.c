#include "analysis/listed_keys.h"

#include <strings.h>

#include "data/table/header.h"

bool listed_keys_fit(const ListedKeys *listed, const Query *query) {
  const QueryOptions *options = &query->options;
  size_t longest = texts_longest(listed->keys.items, listed->keys.count, 0) + 1 +
                   texts_longest(query->groups, query->group_count, 0);
  return listed->keys.count > 0 && listed->keys.count * query->group_count <= MAX_GROUPS &&
         longest <= LONGEST_PRIVATE_KEY && !options->splits_words &&
         options->max_per_client + options->max_per_key == 0 &&
         (options->group_by.count == 0 ||
          strcasecmp(options->group_by.items[0], query_column(options)) != 0);
}

static bool rewrite_flags(Flags *flags, const Flags *given, const char *column, Error *error) {
  flags->request = given->request;
  for (size_t i = 0; i < given->given.count; i++) {
    const char *name = given->given.items[i].option->info.name;
    if (strcmp(name, "column") != 0 && !flags_copy(flags, given, name, error)) return false;
  }
  return flags_set(flags, "query", "count", error) && flags_set(flags, "group-by", column, error);
}

static const char *name_cell(const ListedKeys *listed, size_t cell, Arena *arena, Error *error) {
  const char *key = listed->keys.items[cell % listed->keys.count];
  if (listed->options.group_by.count == 0) return key;
  const char *parts[] = {listed->groups.items[cell / listed->keys.count], key};
  Text name = {0};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    name_add_part(&name, (String){parts[i], strlen(parts[i])}, i, COUNT_OF(parts));
  return arena_take(arena, text_finish(&name, error), error);
}

bool listed_keys_begin(ListedKeys *listed, Query *query, Error *error) {
  Arena *arena = query->compilation.builder.arena;
  listed->options = query->options;
  listed->groups = (Names){query->groups, query->group_count};
  size_t count = listed->groups.count * listed->keys.count;
  const char **cells = arena_allocate(arena, count, sizeof *cells, error);
  if (cells == NULL ||
      !rewrite_flags(&listed->flags, query->flags, query_column(&query->options), error))
    return false;
  for (size_t i = 0; i < count; i++)
    if ((cells[i] = name_cell(listed, i, arena, error)) == NULL) return false;
  query->flags = &listed->flags;
  query->options.columns = (Names){0};
  query->options.group_by = flags_values(&listed->flags, "group-by");
  query->groups = cells;
  query->group_count = count;
  return true;
}

bool listed_keys_count(const ListedKeys *listed, Query *query, KeyCounts *counts, Error *error) {
  const Value *totals = query_rows(query, "count", NULL, error);
  query->options = listed->options;
  query->groups = listed->groups.items;
  query->group_count = listed->groups.count;
  query->observations.column = query_column(&listed->options);
  query->observations.group_by = listed->options.group_by;
  if (totals == NULL) return false;
  *counts = (KeyCounts){
      arena_allocate(query->compilation.builder.arena, totals->count, sizeof(KeyCount), error),
      totals->count};
  if (counts->items == NULL) return false;
  for (size_t i = 0; i < totals->count; i++)
    counts->items[i] =
        (KeyCount){listed->groups.items[i / listed->keys.count],
                   listed->keys.items[i % listed->keys.count], value_integer(totals, i)};
  query_sort_keys(*counts);
  return true;
}
