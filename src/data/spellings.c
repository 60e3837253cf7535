#include "data/spellings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "data/unicode.h"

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
