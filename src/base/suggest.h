/* Finds the name that a user probably meant. */
#ifndef HANSA_BASE_SUGGEST_H
#define HANSA_BASE_SUGGEST_H

#include <stddef.h>

/* Start from {.typed = name}, offer each known name, then read `best`: NULL if none is close. */
typedef struct {
  const char *typed;
  const char *best;
  size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

#endif
