#include "data/formula/expression.h"

#include <stdio.h>
#include <string.h>

#include "base/suggest.h"
#include "data/cells/spellings.h"
#include "data/cells/unicode.h"

static double same(double x) { return x; }

typedef struct {
  const char *name;
  double (*of_one)(double);
  double (*of_two)(double, double);
} Function;

static const Function functions[] = {
    {"I", .of_one = same},      {"as.numeric", .of_one = same}, {"log", .of_one = log},
    {"log2", .of_one = log2},   {"log10", .of_one = log10},     {"log1p", .of_one = log1p},
    {"exp", .of_one = exp},     {"sqrt", .of_one = sqrt},       {"abs", .of_one = fabs},
    {"floor", .of_one = floor}, {"pmin", .of_two = fmin},       {"pmax", .of_two = fmax}};

/* What to write in place of a function of R's that cannot stand here. */
static const struct {
  const char *names, *hint;
} others[] = {
    {" poly ", "write each power, as in x + I(x^2) + I(x^3)"},
    {" scale ", "give the centre and the unit, as in I((age - 50) / 10)"},
    {" relevel C ",
     "write factor(x), and choose its reference level with --reference COLUMN=LEVEL"},
    {" ns bs rcs s pspline ", "write a linear spline, as in age + pmax(age - 60, 0)"},
    {" cut ifelse ", "write a test, as in I(age >= 65)"},
    {" cluster frailty ", "cluster the errors by site with --errors clustered"},
    {" factor as.factor offset strata ", "it stands by itself, between the formula's + signs"},
    {" Surv cbind ", "it stands by itself, before the ~"}};

static const Function *find_function(const Form *call) {
  for (size_t i = 0; i < COUNT_OF(functions); i++)
    if (strcmp(functions[i].name, call->text) == 0) return &functions[i];
  return NULL;
}

static bool refuse_function(const Form *call, Error *error) {
  char word[32], hint[200];
  snprintf(word, sizeof word, " %s ", call->text);
  for (size_t i = 0; i < COUNT_OF(others); i++)
    if (strstr(others[i].names, word) != NULL)
      return form_fail(call, others[i].hint, error, "%s() cannot be used here", call->text);
  static const char *const special[] = {"factor", "offset", "strata", "Surv", "cbind"};
  Suggestion suggestion = {.typed = call->text};
  for (size_t i = 0; i < COUNT_OF(functions); i++) suggestion_offer(&suggestion, functions[i].name);
  for (size_t i = 0; i < COUNT_OF(special); i++) suggestion_offer(&suggestion, special[i]);
  if (suggestion.best != NULL)
    snprintf(hint, sizeof hint, "did you mean %s()?", suggestion.best);
  else
    snprintf(hint, sizeof hint,
             "use log, sqrt, exp, abs, pmin, pmax, factor or I; put a column's name that has "
             "brackets between backquotes");
  return form_fail(call, hint, error, "a formula has no function '%.100s'", call->text);
}

/* Of a column against a text, or a number that may be one of its words. */
static bool compares_column(const Form *form) {
  return form_compares(form) && form->left->kind == FORM_NAME &&
         (form->right->kind == FORM_TEXT || form->right->kind == FORM_NUMBER);
}

bool expression_check(const Form *form, Error *error) {
  if (compares_column(form)) return true;
  if (form->kind == FORM_TEXT)
    return form_fail(form,
                     "name a column without quotes, or between backquotes; a text is compared with "
                     "one, as in I(arm == \"drug\")",
                     error, "a text cannot stand here");
  if (form->kind == FORM_DOT || form->kind == FORM_COLON)
    return form_fail(form, "use it outside the brackets", error,
                     "a %s joins or lists terms, so it cannot be part of a calculation",
                     form->kind == FORM_DOT ? "dot" : "colon");
  if (form->kind == FORM_CALL) {
    const Function *function = find_function(form);
    if (function == NULL) return refuse_function(form, error);
    if (form_count_arguments(form) != (function->of_one != NULL ? 1U : 2U))
      return form_fail(form, NULL, error, "%s() takes %s", form->text,
                       function->of_one != NULL ? "one argument" : "two arguments");
  }
  for (const Form *each = form->left; each != NULL; each = each->next)
    if (!expression_check(each, error)) return false;
  return form->right == NULL || expression_check(form->right, error);
}

bool expressions_match(const Form *first, const Column *first_columns, const Form *second,
                       const Column *second_columns) {
  if (first == NULL || second == NULL) return first == second;
  if (first->kind != second->kind || first->number != second->number) return false;
  if (first->kind == FORM_NAME)
    return first_columns == second_columns ? first->column == second->column
                                           : strcmp(first_columns[first->column].name,
                                                    second_columns[second->column].name) == 0;
  if (first->text != NULL && strcmp(first->text, second->text) != 0) return false;
  const Form *a = first->left, *b = second->left;
  for (; a != NULL && b != NULL; a = a->next, b = b->next)
    if (!expressions_match(a, first_columns, b, second_columns)) return false;
  return a == b && expressions_match(first->right, first_columns, second->right, second_columns);
}

bool expressions_equal(const Form *first, const Form *second) {
  return expressions_match(first, NULL, second, NULL);
}

static double combine(FormKind kind, double a, double b) {
  switch (kind) {
  case FORM_OR: return a != 0 || b != 0;
  case FORM_AND: return a != 0 && b != 0;
  case FORM_EQUAL: return a == b;
  case FORM_UNEQUAL: return a != b;
  case FORM_LESS: return a < b;
  case FORM_AT_MOST: return a <= b;
  case FORM_GREATER: return a > b;
  case FORM_AT_LEAST: return a >= b;
  case FORM_PLUS: return a + b;
  case FORM_MINUS: return a - b;
  case FORM_TIMES: return a * b;
  case FORM_OVER: return a / b;
  default: return b == 2 ? a * a : pow(a, b);
  }
}

/* A column of words, as whether each means yes or, given a test, whether it passes. */
static bool read_words(const Form *name, const Form *test, const Frame *frame, double *numbers,
                       Error *error) {
  const Column *column = &frame->columns[name->column];
  Spelling spelling = number_spell(test != NULL ? test->right->number : 0);
  const char *wanted = test == NULL                     ? NULL
                       : test->right->kind == FORM_TEXT ? test->right->text
                                                        : spelling.text;
  double *values = memory_allocate(column->level_count, sizeof *values, error);
  bool ok = values != NULL;
  for (size_t i = 0; ok && i < column->level_count; i++) {
    int truth = spelling_truth(column->levels[i]);
    if (test != NULL && (test->kind == FORM_EQUAL || test->kind == FORM_UNEQUAL))
      values[i] = (test->kind == FORM_EQUAL) ==
                  (unicode_differ_at_most_in_case(column->levels[i], wanted) ||
                   (truth != 0 && truth == spelling_truth(wanted)));
    else if (test == NULL && truth != 0)
      values[i] = truth > 0;
    else
      ok = form_fail(name,
                     test != NULL ? "words have no order, so list those that count, as in I(stage "
                                    "== \"III\" | stage == \"IV\")"
                                  : "compare it with one of them, as in I(arm == \"drug\")",
                     error, "'%.200s' holds words, where a number is needed", column->name);
  }
  const double *cells = frame->cells.items[name->column].items;
  for (size_t row = 0; ok && row < frame->row_count; row++)
    numbers[row] = isnan(cells[row]) ? NAN : values[(size_t)cells[row]];
  memory_free(values);
  return ok;
}

/* A text that is compared with a column of numbers or of dates. */
static bool read_text(const Form *text, const Column *column, double *number, Error *error) {
  Date date;
  if (column->is_date && date_parse(text->text, ORDER_UNKNOWN, &date) && !date.is_ambiguous)
    return *number = date.days, true;
  return (!column->is_date && number_parse(text->text, number, &(DecimalMark){0})) ||
         form_fail(text,
                   column->is_date ? "write the date as 2024-12-31" : "compare it with a number",
                   error, "'%.200s' holds %s, and this is not one", column->name,
                   column->is_date ? "dates" : "numbers");
}

static bool evaluate_pair(const Form *form, const Frame *frame, double *numbers, Error *error) {
  const Form *right = form->right != NULL ? form->right : form->left->next;
  double (*function)(double, double) = form->kind == FORM_CALL ? find_function(form)->of_two : NULL;
  double constant = right->number, *seconds = NULL;
  bool ok = expression_evaluate(form->left, frame, numbers, error);
  if (ok && right->kind == FORM_TEXT)
    ok = read_text(right, &frame->columns[form->left->column], &constant, error);
  else if (ok && right->kind != FORM_NUMBER)
    ok = (seconds = memory_allocate(frame->row_count, sizeof *seconds, error)) != NULL &&
         expression_evaluate(right, frame, seconds, error);
  for (size_t row = 0; ok && row < frame->row_count; row++) {
    double a = numbers[row], b = seconds != NULL ? seconds[row] : constant;
    numbers[row] = isnan(a) || isnan(b) ? NAN
                   : function != NULL   ? function(a, b)
                                        : combine(form->kind, a, b);
  }
  memory_free(seconds);
  return ok;
}

static bool holds_words(const Form *name, const Frame *frame) {
  return frame->columns[name->column].use == COLUMN_CATEGORY;
}

bool expression_evaluate(const Form *form, const Frame *frame, double *numbers, Error *error) {
  size_t count = frame->row_count;
  if (count == 0) return true;
  if (form->kind == FORM_NAME && holds_words(form, frame))
    return read_words(form, NULL, frame, numbers, error);
  if (compares_column(form) && holds_words(form->left, frame))
    return read_words(form->left, form, frame, numbers, error);
  if (form->kind == FORM_NAME)
    return memcpy(numbers, frame->cells.items[form->column].items, count * sizeof *numbers), true;
  if (form->kind == FORM_NUMBER) {
    for (size_t row = 0; row < count; row++) numbers[row] = form->number;
    return true;
  }
  if (form->right != NULL || form->left->next != NULL)
    return evaluate_pair(form, frame, numbers, error);
  if (!expression_evaluate(form->left, frame, numbers, error)) return false;
  double (*function)(double) = form->kind == FORM_CALL ? find_function(form)->of_one : same;
  for (double *number = numbers; number < numbers + count; number++)
    *number = form->kind == FORM_NEGATE                   ? -*number
              : form->kind == FORM_NOT && !isnan(*number) ? (double)(*number == 0)
                                                          : function(*number);
  return true;
}

bool expression_mark_columns(const Form *form, bool *marks, bool mark) {
  if (form == NULL) return true;
  if (form->kind == FORM_NAME && form->column == NO_COLUMN) return false;
  if (form->kind == FORM_NAME) marks[form->column] = mark;
  bool has_all = expression_mark_columns(form->right, marks, mark);
  for (const Form *each = form->left; each != NULL; each = each->next)
    has_all &= expression_mark_columns(each, marks, mark);
  return has_all;
}
