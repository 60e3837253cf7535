/* Tells whether a column's words are the codes of countries or continents, among which NA is
 * Namibia or North America. Only which words it has counts, and not how often. */
#ifndef HANSA_DATA_CELLS_PLACES_H
#define HANSA_DATA_CELLS_PLACES_H

#include <stdbool.h>
#include <stdint.h>

/* Start from {0}. */
typedef struct {
  uint32_t pairs[26]; /* by a word's first letter, a bit for its second */
  bool has_other_word;
} PlaceCodes;

void place_codes_add_word(PlaceCodes *places, const char *word);
bool place_codes_are_shown(const PlaceCodes *places);

#endif
