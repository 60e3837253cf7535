#include "base/suggest.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"

enum { LONGEST_NAME = 96 };

static int lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

/* Edits between the names, ignoring case. Swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
  size_t rows[3][LONGEST_NAME + 1];
  for (size_t j = 0; j <= b_length; j++) rows[0][j] = j;
  for (size_t i = 1; i <= a_length; i++) {
    size_t *row = rows[i % 3];
    const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (size_t j = 1; j <= b_length; j++) {
      size_t replace = above[j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
      row[j] = smaller(replace, smaller(above[j], row[j - 1]) + 1);
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = smaller(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
  size_t typed_length = strlen(suggestion->typed), length = strlen(candidate);
  if (typed_length > LONGEST_NAME || length > LONGEST_NAME) return;
  size_t distance = edit_distance(suggestion->typed, typed_length, candidate, length);
  size_t allowed = (typed_length + 1) / 3;
  /* An abbreviation counts too, behind any true misspelling. */
  if (distance > allowed) {
    if (typed_length < 3 || strncasecmp(suggestion->typed, candidate, typed_length) != 0) return;
    distance = allowed + 1;
  }
  if (suggestion->best != NULL && distance >= suggestion->distance) return;
  suggestion->best = candidate;
  suggestion->distance = distance;
}
