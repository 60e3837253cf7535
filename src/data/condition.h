/* A test of a cell, as --where and --positive give it. */
#ifndef HANSA_DATA_CONDITION_H
#define HANSA_DATA_CONDITION_H

#include "base/error.h"

typedef struct {
  bool below, equal, above; /* the outcomes of a comparison that pass */
  const char *value;        /* borrowed */
  double number;            /* NaN if the value is not one */
} Condition;

/* Reads an operator (=, ==, !=, <, <=, > or >=; none means =) and a value. */
bool condition_parse(const char *flag, const char *text, Condition *condition, Error *error);

/* Whether it asks which is larger, which only numbers can answer. */
static inline bool condition_orders(const Condition *condition) {
  return condition->below != condition->above;
}

/* Compares at the precision of a stored cell. */
bool condition_accepts_number(const Condition *condition, float number);
/* "" is a missing cell: it equals every missing marker, and is neither larger nor smaller than
   anything. */
bool condition_accepts_text(const Condition *condition, const char *text);

#endif
