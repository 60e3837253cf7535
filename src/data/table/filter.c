#include "data/table/filter.h"

#include <math.h>
#include <string.h>

bool filter_parse(const DataRequest *request, const char *typed, const char *test, bool holds_codes,
                  Filter *filter, Error *error) {
  *filter = (Filter){typed, .condition = condition_parse(test)};
  Condition *condition = &filter->condition;
  condition->keeps_case = request->has_earlier_rules;
  Date date;
  filter->is_date = date_parse(condition->value, request->date_order, &date) &&
                    (!date.is_ambiguous || request->date_order != ORDER_UNKNOWN) &&
                    !request->has_earlier_rules;
  if (filter->is_date) condition->number = date.days, filter->has_time = date.has_time;
  filter->reader.convention =
      convention_usual(!condition_orders(condition)
                           ? (holds_codes && !request->has_earlier_rules ? WANTS_WORDS : WANTS_ANY)
                       : filter->is_date ? WANTS_DATES
                                         : WANTS_NUMBERS);
  filter->reader.convention.reads_dates = filter->is_date;
  /* Beside percentages, 90 could be meant as 90% and 0.9 could not. */
  const char *unit =
      isnan(condition->number) || filter->is_date ? NULL : number_unit(condition->value);
  filter->reader.unit = unit != NULL                                      ? unit
                        : !filter->is_date && fabs(condition->number) > 1 ? ""
                                                                          : NULL;
  filter->reader.unit_owner = "--where";
  return condition_check("--where", condition, error);
}

/* Digits that a number would lose are compared as text, so that 007 is not 7. */
static bool accepts_number(const Condition *condition, const Content *cell) {
  bool is_text = isnan(condition->number) || numeral_is_code(cell->text) ||
                 numeral_is_code(condition->value) || fabs(cell->number) >= 0x1p53;
  return is_text && !condition_orders(condition)
             ? condition_accepts_word(condition, cell->text)
             : condition_compares(condition, cell->number, condition->number);
}

/* Where the reader has taken the .0 off a word, the value loses it too. */
static bool accepts_word(const Filter *filter, const char *word) {
  const Condition *condition = &filter->condition;
  const ColumnReader *reader = &filter->reader;
  bool keeps_zeros = reader->convention.keeps_zeros && !reader->spellings.has_joined_zeros;
  size_t whole = keeps_zeros ? 0 : numeral_whole_length(condition->value);
  bool is_same = whole > 0 && strlen(word) == whole && strncmp(word, condition->value, whole) == 0;
  return is_same ? condition->equal : condition_accepts_word(condition, word);
}

FilterVerdict filter_judge(const Filter *filter, const CellReader *reader, const Content *cell) {
  const Condition *condition = &filter->condition;
  bool orders = condition_orders(condition), passes;
  if (cell->holds == HOLDS_NOTHING) {
    bool is_asked = cell_is_marker(reader, &filter->reader.convention, condition->value);
    passes =
        !orders && (condition->equal ? is_asked : !is_asked && reader->request->has_earlier_rules);
  } else if (cell->holds == HOLDS_DATE) {
    passes = condition_compares(condition, filter->has_time ? cell->number : floor(cell->number),
                                condition->number);
  } else if (cell->holds == HOLDS_NUMBER && !filter->is_date) {
    passes = accepts_number(condition, cell);
  } else if (orders) {
    return FILTER_CANNOT_TELL;
  } else {
    passes = accepts_word(filter, cell->text);
  }
  return passes ? FILTER_PASSES : FILTER_FAILS;
}
