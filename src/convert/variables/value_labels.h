/* The labels of a variable's values, and what they make of it. If nearly all its values have one,
 * the variable holds categories. Otherwise it holds numbers, and a label may mark a value that
 * stands for no answer, as 99 does among ages. */
#ifndef HANSA_CONVERT_VARIABLES_VALUE_LABELS_H
#define HANSA_CONVERT_VARIABLES_VALUE_LABELS_H

#include <readstat.h>

#include "base/arena.h"
#include "base/map.h"

typedef struct ValueLabel {
  readstat_value_t value; /* a string's is its text */
  double number;
  const char *text;
  bool says_no_answer;
  const struct ValueLabel *next;
} ValueLabel;

/* Several variables may share one. Start from {0}, and end with map_destroy(&by_value). */
typedef struct {
  Map by_value;
  const ValueLabel *first;
  double top; /* the highest labelled number that is no code for a gap, or 0 */
} LabelSet;

/* The label, and any string in the value, must live as long as the arena. */
bool label_set_add(LabelSet *set, readstat_value_t value, const char *label, Arena *arena,
                   Error *error);
/* Each gives NULL if the value has none. */
const ValueLabel *label_of_number(const LabelSet *set, double number);
const ValueLabel *label_of_string(const LabelSet *set, const char *string);

/* What has been seen of one variable's numbers. End with map_destroy(&unlabelled). */
typedef struct {
  size_t labels;  /* but for those of missing values */
  size_t answers; /* those of them that do not say that there is no answer */
  double first_answer, last_answer;
  bool has_answer; /* a row has one */
  bool has_steps;  /* values with no label lie between those two, as on a scale */
  Map unlabelled;  /* different values, until there are too many for categories */
} LabelUse;

LabelUse label_use_start(const LabelSet *set, readstat_variable_t *variable);
bool label_use_add(LabelUse *use, const LabelSet *set, double number, Arena *arena, Error *error);
bool label_use_is_categories(const LabelUse *use);
/* In a variable that holds numbers. It does not depend on the rows. */
bool label_marks_missing(const LabelSet *set, const ValueLabel *label);

#endif
