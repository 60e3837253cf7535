#include "data/condition.h"

#include <math.h>
#include <string.h>

#include "data/number.h"

bool condition_parse(const char *flag, const char *text, Condition *condition, Error *error) {
  bool differs = strncmp(text, "!=", 2) == 0;
  *condition = (Condition){.below = *text == '<' || differs, .above = *text == '>' || differs};
  const char *at = text + (condition->below || condition->above || *text == '=');
  condition->equal = !differs && (!condition_orders(condition) || *at == '=');
  at += *at == '=';
  condition->value = at + strspn(at, " ");
  DecimalMark mark;
  if (number_parse(condition->value, &condition->number, &mark)) return true;
  condition->number = NAN;
  return !condition_orders(condition) ||
         fail(error, HANSA_USAGE_ERROR, "%s compares with '%s', which is not a number", flag,
              condition->value);
}

static bool accepts(const Condition *condition, double number, double bound) {
  if (number == bound) return condition->equal;
  return number < bound ? condition->below : condition->above;
}

bool condition_accepts_number(const Condition *condition, float number) {
  return accepts(condition, number, (float)condition->number);
}

bool condition_accepts_text(const Condition *condition, const char *text) {
  double number;
  DecimalMark mark;
  bool is_number = number_parse(text, &number, &mark);
  if (condition_orders(condition))
    return is_number && accepts(condition, number, condition->number);
  /* Plain digits are compared as text, so that 007 is not 7. */
  bool same = strcmp(text, condition->value) == 0 ||
              (is_number && number == condition->number &&
               (mark != MARK_NONE || strpbrk(condition->value, ".,eE") != NULL)) ||
              (*text == '\0' && text_is_missing(condition->value));
  return same == condition->equal;
}
