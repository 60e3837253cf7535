#include "data/cells/condition.h"

#include <math.h>
#include <string.h>

#include "data/cells/number.h"
#include "data/cells/unicode.h"

Condition condition_parse(const char *text) {
  bool differs = strncmp(text, "!=", 2) == 0;
  Condition condition = {.below = *text == '<' || differs, .above = *text == '>' || differs};
  const char *at = text + (condition.below || condition.above || *text == '=');
  condition.equal = !differs && (!condition_orders(&condition) || *at == '=');
  at += *at == '=';
  condition.value = at + strspn(at, " ");
  DecimalMark mark;
  if (!number_parse_formatted(condition.value, &condition.number, &mark) ||
      mark == MARK_PERHAPS_COMMA)
    condition.number = NAN;
  return condition;
}

bool condition_check(const char *flag, const Condition *condition, Error *error) {
  if (!condition_orders(condition) || !isnan(condition->number)) return true;
  error_set(error, HANSA_USAGE_ERROR, "%s compares with '%s', which is not a number", flag,
            condition->value);
  return fail_hint(error, "write a number as in 1200.5, or a date as in 2024-02-01");
}

bool condition_compares(const Condition *condition, double number, double bound) {
  if (number == bound) return condition->equal;
  return number < bound ? condition->below : condition->above;
}

bool condition_accepts_word(const Condition *condition, const char *word) {
  bool is_same = condition->keeps_case ? strcmp(word, condition->value) == 0
                                       : unicode_differ_at_most_in_case(word, condition->value);
  return is_same == condition->equal;
}
