#include "data/cells/spellings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "data/cells/number.h"
#include "data/cells/unicode.h"

enum { LONGEST_ABBREVIATION = 3 };

bool names_hold(Names names, const char *name) {
  for (size_t i = 0; i < names.count; i++)
    if (strcmp(names.items[i], name) == 0) return true;
  return false;
}

int spelling_truth(const char *word) {
  static const char *const pairs[][2] = {
      {"yes", "no"}, {"y", "n"}, {"true", "false"}, {"t", "f"}, {"1", "0"}};
  for (size_t i = 0; i < COUNT_OF(pairs); i++) {
    if (strcasecmp(word, pairs[i][0]) == 0) return 1;
    if (strcasecmp(word, pairs[i][1]) == 0) return -1;
  }
  return 0;
}

/* A short code is not the word that it starts, or A would stand for AB, and I for III. */
static bool abbreviates(const char *start, const char *whole) {
  size_t length = strlen(start);
  return length <= LONGEST_ABBREVIATION && strlen(whole) > LONGEST_ABBREVIATION &&
         isalpha((unsigned char)start[0]) && strncmp(start, whole, length) == 0 &&
         isalpha((unsigned char)whole[length]);
}

bool spellings_are_alike(const char *first, const char *second, Error *error) {
  Arena arena = {0};
  const char *a = unicode_fold(first, &arena, error), *b = unicode_fold(second, &arena, error);
  bool alike = a != NULL && b != NULL &&
               (strcmp(a, b) == 0 || abbreviates(a, b) || abbreviates(b, a) ||
                (spelling_truth(a) != 0 && spelling_truth(a) == spelling_truth(b)));
  arena_destroy(&arena);
  return alike;
}

const char *spellings_find_alike(const char *name, Names candidates, Names others, Error *error) {
  for (size_t i = 0; i < candidates.count && error->status == HANSA_OK; i++)
    if (spellings_are_alike(name, candidates.items[i], error) &&
        !names_hold(others, candidates.items[i]))
      return candidates.items[i];
  return NULL;
}

bool spellings_add(Spellings *spellings, const char *text, size_t weight, uint32_t *code,
                   Error *error) {
  if (!levels_add(&spellings->texts, text, strlen(text), code, error) ||
      (*code == spellings->uses.count &&
       !list_push(&spellings->uses, ((SpellingUse){0, *code}), error)))
    return false;
  spellings->uses.items[*code].weight += weight;
  return true;
}

/* One that already stands for others goes on doing so. */
static bool is_commoner(const Spellings *spellings, uint32_t first, uint32_t second) {
  const SpellingUse *a = &spellings->uses.items[first], *b = &spellings->uses.items[second];
  const char *const *texts = spellings->texts.texts.items;
  if (a->usual == second || b->usual == first) return b->usual == first;
  return a->weight != b->weight ? a->weight > b->weight : strcmp(texts[first], texts[second]) > 0;
}

static size_t count_points(const char *text) {
  size_t count = 0;
  for (; *text != '\0'; text++) count += *text == '.';
  return count;
}

/* 1 stands for 1.0, however rare it is. */
static bool stands_for(const Spellings *spellings, uint32_t first, uint32_t second) {
  size_t a = count_points(spellings->texts.texts.items[first]),
         b = count_points(spellings->texts.texts.items[second]);
  return a != b ? a < b : is_commoner(spellings, first, second);
}

bool spellings_join(Spellings *spellings, bool *has_changed, Error *error) {
  size_t count = spellings->uses.count;
  if (count < 2) return true;
  Arena arena = {0};
  Levels folded = {.arena = &arena};
  Text space = {0};
  uint32_t *kinds = arena_allocate(&arena, 2 * count, sizeof *kinds, error);
  bool has_codes = spellings->keeps_zeros,
       ok = kinds != NULL &&
            (has_codes ||
             levels_hold_codes((Names){spellings->texts.texts.items, count}, &has_codes, error));
  for (uint32_t code = 0; ok && code < count; code++) {
    const char *text = unicode_fold_case(spellings->texts.texts.items[code], &space, error);
    size_t known = folded.texts.count;
    if (text != NULL && !has_codes) level_drop_zeros(space.items);
    ok = text != NULL && levels_add(&folded, text, strlen(text), &kinds[code], error);
    uint32_t *commonest = &kinds[count + kinds[code]];
    if (ok && (kinds[code] == known || stands_for(spellings, code, *commonest))) *commonest = code;
  }
  for (uint32_t code = 0; ok && code < count; code++) {
    SpellingUse *use = &spellings->uses.items[code];
    if (use->usual == kinds[count + kinds[code]]) continue;
    use->usual = kinds[count + kinds[code]];
    const char *own = spellings->texts.texts.items[code], *usual = spellings_usual(spellings, code);
    bool is_of_zeros = count_points(own) != count_points(usual);
    if (!is_of_zeros) spellings->joined[0] = own, spellings->joined[1] = usual;
    spellings->has_joined_zeros |= is_of_zeros;
    *has_changed = true;
  }
  memory_free(space.items);
  levels_destroy(&folded);
  arena_destroy(&arena);
  return ok;
}

void spellings_destroy(Spellings *spellings) {
  levels_destroy(&spellings->texts);
  memory_free(spellings->uses.items);
}

bool names_list(Names lists, const char *name) {
  size_t length = strlen(name);
  for (size_t i = 0; i < lists.count; i++)
    for (const char *at = lists.items[i]; at != NULL; at = strchr(at, ',')) {
      at += strspn(at, ", ");
      if (strncasecmp(at, name, length) == 0 && (at[length] == ',' || at[length] == '\0'))
        return true;
    }
  return false;
}
