/* A test of a cell, as --where and --positive give it. */
#ifndef HANSA_DATA_CELLS_CONDITION_H
#define HANSA_DATA_CELLS_CONDITION_H

#include "base/error.h"

typedef struct {
  bool below, equal, above; /* the outcomes of a comparison that pass */
  const char *value;        /* borrowed */
  double number;            /* NaN if the value is not one */
  bool keeps_case;          /* so that Yes is not yes */
} Condition;

/* Reads an operator (=, ==, !=, <, <=, > or >=; none means =) and a value. */
Condition condition_parse(const char *text);
/* Refuses one that asks which is larger, unless its value is plainly a number. */
bool condition_check(const char *flag, const Condition *condition, Error *error);

/* Whether it asks which is larger, which words cannot answer. */
static inline bool condition_orders(const Condition *condition) {
  return condition->below != condition->above;
}

bool condition_compares(const Condition *condition, double number, double bound);
/* For one that does not order. */
bool condition_accepts_word(const Condition *condition, const char *word);

#endif
