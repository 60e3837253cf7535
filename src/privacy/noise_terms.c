#include "privacy/noise_terms.h"

#include <math.h>
#include <string.h>

#include "privacy/masking.h"

/* Any other permit starts with a digest. */
static const char mark[] = "noise";

enum { NEEDED, COLLUDERS, MULTIPLIER, DELTA, IS_CHARGED, IS_APPROVED, NUMBER_COUNT };

bool noise_terms_attach(const NoiseTerms *terms, Value **permit, Error *error) {
  double numbers[NUMBER_COUNT] = {(double)terms->quorum.needed,
                                  (double)terms->quorum.colluders,
                                  terms->multiplier,
                                  terms->delta,
                                  terms->is_charged,
                                  terms->is_approved};
  const String *rest = *permit != NULL ? (*permit)->data : &(String){"", 0};
  size_t length = sizeof mark + sizeof numbers + rest->length;
  char *bytes = memory_allocate(length, 1, error);
  if (bytes == NULL) return false;
  memcpy(bytes, mark, sizeof mark);
  memcpy(bytes + sizeof mark, numbers, sizeof numbers);
  memcpy(bytes + sizeof mark + sizeof numbers, rest->bytes, rest->length);
  value_release(*permit);
  *permit = value_string(bytes, length, error);
  memory_free(bytes);
  return *permit != NULL;
}

String noise_terms_rest(const Value *permit) {
  String text = permit != NULL ? *(const String *)permit->data : (String){"", 0};
  size_t length = sizeof mark + NUMBER_COUNT * sizeof(double);
  return text.length >= length && memcmp(text.bytes, mark, sizeof mark) == 0
             ? (String){text.bytes + length, text.length - length}
             : text;
}

NoiseTerms noise_terms_of(const Value *permit) {
  double numbers[NUMBER_COUNT] = {0};
  const String *text = permit != NULL ? permit->data : NULL;
  if (text != NULL && noise_terms_rest(permit).length < text->length)
    memcpy(numbers, text->bytes + sizeof mark, sizeof numbers);
  return (NoiseTerms){{(size_t)numbers[NEEDED], (size_t)numbers[COLLUDERS]},
                      numbers[MULTIPLIER],
                      numbers[DELTA],
                      numbers[IS_CHARGED] != 0,
                      numbers[IS_APPROVED] != 0};
}

double noise_terms_assured(const NoiseTerms *terms, size_t roster_count) {
  double needed = (double)terms->quorum.needed, shares = needed - (double)terms->quorum.colluders,
         honest = roster_count > 0 ? needed - (double)masking_colluders(roster_count) : 1;
  return terms->multiplier * sqrt(fmin(fmax(honest, 1) / shares, 1));
}
