#include "analysis/keys.h"

#include <stdlib.h>

#include "data/cells/spellings.h"
#include "data/table/ids.h"

static int by_key(const void *first, const void *second) {
  const KeyCount *a = first, *b = second;
  int order = compare_ids(a->group, b->group);
  return order != 0 ? order : compare_ids(a->key, b->key);
}

void keys_sort_by_name(KeyCounts counts) {
  qsort(counts.items, counts.count, sizeof(KeyCount), by_key);
}

static bool respell(Query *query, KeyCounts counts, bool of_keys, bool is_told, bool *has_joined,
                    Error *error) {
  const char *column = of_keys ? query->observations.column : query->options.group_by.items[0];
  Spellings spellings = {.texts.arena = query->compilation.builder.arena,
                         .keeps_zeros = query->is_private || name_is_code(column)};
  uint32_t code;
  bool ok = true;
  for (KeyCount *each = counts.items; ok && each < counts.items + counts.count; each++)
    ok = spellings_add(&spellings, of_keys ? each->key : each->group, (size_t)each->count, &code,
                       error);
  /* The groups may have their names already. */
  for (size_t i = 0; ok && !of_keys && i < query->group_count; i++)
    ok = spellings_add(&spellings, query->groups[i], SIZE_MAX / 4, &code, error);
  ok = ok && spellings_join(&spellings, has_joined, error);
  for (KeyCount *each = counts.items; ok && *has_joined && each < counts.items + counts.count;
       each++) {
    const char **text = of_keys ? &each->key : &each->group;
    levels_find(&spellings.texts, *text, strlen(*text), &code);
    *text = spellings_usual(&spellings, code);
  }
  if (ok && is_told && spellings.joined[0] != NULL)
    job_say(query->job, HANSA_EVENT_WARNING, JOINED_SPELLINGS, column, spellings.joined[0],
            spellings.joined[1]);
  spellings_destroy(&spellings);
  return ok;
}

bool keys_find(Query *query, bool with_key, bool noised, KeyCounts *counts, Error *error) {
  if (!query_keys(query, with_key, noised, counts, error)) return false;
  if (query->request == NULL && !query->is_private) return true;
  bool has_joined = false, is_told = noised || !query->is_private;
  if ((query->options.group_by.count > 0 &&
       !respell(query, *counts, false, is_told, &has_joined, error)) ||
      (with_key && !respell(query, *counts, true, is_told, &has_joined, error)))
    return false;
  if (!has_joined) return true;
  keys_sort_by_name(*counts);
  size_t kept = 0;
  for (const KeyCount *each = counts->items; each < counts->items + counts->count; each++)
    if (kept > 0 && by_key(each, &counts->items[kept - 1]) == 0)
      counts->items[kept - 1].count += each->count;
    else
      counts->items[kept++] = *each;
  counts->count = kept;
  query_sort_keys(*counts);
  return true;
}
