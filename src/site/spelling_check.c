#include "site/spelling_check.h"

#include <string.h>

#include "data/cells/spellings.h"

Names spelling_common_words(const Levels *words, const Cell *cells, size_t count, size_t stride,
                            size_t least, Arena *arena, Error *error) {
  size_t *rows = arena_allocate(arena, words->texts.count, sizeof *rows, error), found = 0;
  const char **texts = arena_allocate(arena, words->texts.count, sizeof *texts, error);
  if (rows == NULL || texts == NULL) return (Names){0};
  for (const Cell *cell = cells; count-- > 0; cell += stride)
    if (!cell_is_number(*cell) && cell_word(*cell) < words->texts.count &&
        ++rows[cell_word(*cell)] == least)
      texts[found++] = words->texts.items[cell_word(*cell)];
  return (Names){texts, found};
}

/* A feature may have levels that the schema leaves out, if they are not its own under other names.
 */
static bool compare(bool is_of_model, const char *column, bool is_label, Names own, Names listed,
                    Arena *arena, Error *error) {
  Levels words = {.arena = arena};
  uint32_t code;
  bool ok = own.items != NULL;
  for (size_t i = 0; ok && i < own.count; i++)
    ok = levels_add(&words, own.items[i], strlen(own.items[i]), &code, error);
  const char *unknown = NULL, *twin = NULL;
  const uint32_t *places =
      ok ? levels_match(&words, listed, MATCH_SPELLINGS, &unknown, arena, error) : NULL;
  levels_destroy(&words);
  if (places == NULL) return false;
  size_t lacked = 0;
  for (size_t i = 0; i < own.count; i++) {
    lacked += places[i] == NO_LEVEL;
    if (places[i] == NO_LEVEL && twin == NULL && listed.count + own.count <= 2 * MOST_COMPARED &&
        (twin = spellings_find_alike(own.items[i], listed, own, error)) != NULL)
      unknown = own.items[i];
  }
  if (lacked == 0 || (!is_label && twin == NULL && lacked < own.count))
    return error->status == HANSA_OK;
  error_set_code(error, CODE_DENIED, "this site spells '%s' as %s, and the %s as %s", column,
                 list_names(own.items, own.count).text, is_of_model ? "model" : "schema",
                 list_names(listed.items, listed.count).text);
  return fail_hint(error, "start the site with --map '%s:%s=%s'%s", column, unknown,
                   twin != NULL ? twin : "LEVEL",
                   is_of_model ? "" : ", or list its values in the schema");
}

bool spelling_check(const Policy *policy, bool is_of_model, const Table *table,
                    const Examples *examples, const Dataset *dataset, Error *error) {
  size_t least = policy->own->min_rows;
  Arena arena = {0};
  bool ok = dataset->class_count == 0 || dataset->positive != NULL ||
            compare(is_of_model, dataset->label_name, true,
                    spelling_common_words(&examples->label_words, examples->labels.items,
                                          examples->labels.count, 1, least, &arena, error),
                    (Names){dataset->class_names, dataset->class_count}, &arena, error);
  for (size_t slot = 0; ok && slot < table->stored.count; slot++) {
    const TableColumn *column = table->stored.items[slot];
    ok = column->about.use != COLUMN_CATEGORY ||
         compare(is_of_model, column->about.name, false,
                 spelling_common_words(&column->stored.words, table->cells.items + slot,
                                       examples->count, table->stored.count, least, &arena, error),
                 (Names){column->about.levels, column->about.level_count}, &arena, error);
  }
  arena_destroy(&arena);
  return ok;
}
