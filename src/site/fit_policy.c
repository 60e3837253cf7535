#include "site/fit_policy.h"

#include <stdio.h>
#include <strings.h>

#include "kernels/sort.h"
#include "site/settings.h"

/* A higher power is all but the greatest row's alone. */
enum { HIGHEST_DEGREE = 6 };

/* Whether it has no constant that a caller could move toward some row's value, to make the row's
 * logarithm or reciprocal huge. The usual shifts, as in log(x + 1), are too few for that. */
static bool is_unshifted(const Form *form, bool is_added) {
  form = form_inside(form);
  if (form->kind == FORM_NUMBER)
    return !is_added || form->number == 1 || form->number == 0.5 || form->number == 0.1 ||
           form->number == 0.01;
  if (form->kind == FORM_NAME) return true;
  if (form->kind == FORM_POWER) return !is_added && is_unshifted(form->left, false);
  if (form->kind == FORM_PLUS)
    return is_unshifted(form->left, true) && is_unshifted(form->right, true) &&
           form->left->kind != FORM_PLUS;
  return (form->kind == FORM_TIMES || form->kind == FORM_OVER) && !is_added &&
         is_unshifted(form->left, false) && is_unshifted(form->right, false);
}

static double constant_of(const Form *form) {
  form = form_inside(form);
  return form->kind == FORM_NUMBER   ? form->number
         : form->kind == FORM_NEGATE ? -constant_of(form->left)
                                     : NAN;
}

/* How fast it can grow, as a power of the columns. It is infinite for a test, a corner or a step.
 */
static double degree_of(const Form *form) {
  form = form_inside(form);
  switch (form->kind) {
  case FORM_NUMBER: return 0;
  case FORM_NAME: return 1;
  case FORM_NEGATE: return degree_of(form->left);
  case FORM_PLUS:
  case FORM_MINUS: return fmax(degree_of(form->left), degree_of(form->right));
  case FORM_TIMES: return degree_of(form->left) + degree_of(form->right);
  case FORM_OVER:
    return is_unshifted(form->right, false) ? degree_of(form->left) + degree_of(form->right)
                                            : INFINITY;
  case FORM_POWER: {
    double power = constant_of(form->right);
    bool is_smooth =
        (power >= 0 && power == floor(power)) || (!isnan(power) && is_unshifted(form->left, false));
    return is_smooth ? degree_of(form->left) * fmax(fabs(power), 1) : INFINITY;
  }
  case FORM_CALL:
    if (form_calls(form, "as.numeric")) return degree_of(form->left);
    return (form_calls(form, "sqrt") || strncmp(form->text, "log", 3) == 0) &&
                   is_unshifted(form->left, false)
               ? degree_of(form->left)
               : INFINITY;
  default: return INFINITY;
  }
}

static bool has_only_common_values(const Policy *policy, const Frame *frame, size_t column,
                                   bool *answer, Error *error) {
  double *numbers = memory_allocate(frame->row_count, sizeof *numbers, error);
  if (numbers == NULL) return false;
  size_t count = 0;
  for (size_t row = 0; row < frame->row_count; row++)
    if (!frame_filters_out(frame, row) &&
        !isnan(numbers[count] = frame->cells.items[column].items[row]))
      count++;
  sort_doubles(numbers, count);
  *answer = true;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && numbers[end] == numbers[first]) end++;
    *answer &= !policy_is_thin(policy, end - first);
  }
  memory_free(numbers);
  return true;
}

/* Two tests such as age > 73 and age > 74 could differ by one row. An equality names a cell, which
 * is judged as any level is. */
static bool is_safe_test(const Policy *policy, const SiteJob *job, const Form *test, bool *answer,
                         Error *error) {
  static const char *const signs[] = {
      [FORM_LESS] = "<", [FORM_AT_MOST] = "<=", [FORM_GREATER] = ">", [FORM_AT_LEAST] = ">="};
  const Form *right = test->right;
  *answer =
      test->left->kind == FORM_NAME && (right->kind == FORM_TEXT || !isnan(constant_of(right)));
  if (!*answer || test->kind == FORM_EQUAL || test->kind == FORM_UNEQUAL || constant_of(right) == 0)
    return true;
  char filter[512];
  snprintf(filter, sizeof filter, "%s%s%s", test->left->text, signs[test->kind],
           right->kind == FORM_TEXT ? right->text : number_spell(constant_of(right)).text);
  if (settings_offer_filter(policy, filter)) return true;
  size_t column;
  return columns_find(job->frame.columns, job->frame.column_count, test->left->text, &column,
                      error) &&
         (column == NO_COLUMN ||
          has_only_common_values(policy, &job->frame, column, answer, error));
}

static bool refuse_term(const Policy *policy, const SiteJob *job, const Covariate *covariate,
                        Error *error) {
  error_set_code(error, CODE_DENIED, "the term '%.200s' could pick out a few rows, as a filter can",
                 covariate->name);
  return policy_unless_approved(policy, job,
                                form_compares(form_inside(covariate->value))
                                    ? "use a test that the site gives to --offer-where"
                                    : "keep to logarithms, ratios and low powers of columns",
                                error);
}

static double degree_of_covariate(const Covariate *covariate) {
  return form_compares(form_inside(covariate->value)) ||
                 (covariate->is_factor && covariate->value->kind == FORM_NAME)
             ? 0
             : degree_of(covariate->value);
}

/* A sum to which only one site adds is that site's own, whatever masks it has. */
static bool unmasks(const Policy *policy, const SiteJob *job, const Covariate *covariate) {
  const Form *name = form_compares(form_inside(covariate->value))
                         ? form_inside(covariate->value)->left
                         : covariate->value;
  return policy_demands_masks(policy) && job->frame.client_name != NULL &&
         name->kind == FORM_NAME &&
         strcasecmp(job->design.columns[name->column].name, job->frame.client_name) == 0;
}

/* A negative time is refused, and so is an entry that is not before its exit. A caller who could
 * shift or scale them at will would find the least one by that refusal. So a time is a sum or a
 * difference of two columns, either of which may be in another unit. */
static bool is_plain_time(const Form *form, bool may_add) {
  static const double units[] = {7, 12, 24, 30, 30.44, 30.4375, 60, 365, 365.25};
  form = form_inside(form);
  if (form_calls(form, "as.numeric")) return is_plain_time(form->left, may_add);
  if (form->kind == FORM_PLUS || form->kind == FORM_MINUS)
    return may_add && is_plain_time(form->left, false) && is_plain_time(form->right, false);
  if (form->kind == FORM_NUMBER) return form->number == 0.5 || form->number == 1;
  if (form->kind != FORM_TIMES && form->kind != FORM_OVER) return form->kind == FORM_NAME;
  FormKind inner = form_inside(form->left)->kind;
  for (size_t i = 0; inner != FORM_TIMES && inner != FORM_OVER && i < COUNT_OF(units); i++)
    if (constant_of(form->right) == units[i]) return is_plain_time(form->left, may_add);
  return false;
}

static bool judge_time(const Policy *policy, const SiteJob *job, const Covariate *time,
                       Error *error) {
  if (time == NULL || is_plain_time(time->value, true)) return true;
  error_set_code(error, CODE_DENIED, "the time '%.200s' could be moved until it shows a row's own",
                 time->name);
  return policy_unless_approved(
      policy, job,
      "use a column, or a sum or difference of two, and divide only by a usual unit such as 365.25",
      error);
}

bool fit_policy_judge_formula(const Policy *policy, const SiteJob *job, Error *error) {
  const Design *design = &job->design;
  if (!judge_time(policy, job, design->time, error) ||
      !judge_time(policy, job, design->entry, error))
    return false;
  for (size_t i = 0; i < design->covariates.count; i++) {
    const Covariate *covariate = design->covariates.items[i];
    bool is_safe = degree_of_covariate(covariate) <= HIGHEST_DEGREE;
    if (form_compares(form_inside(covariate->value)) &&
        !is_safe_test(policy, job, form_inside(covariate->value), &is_safe, error))
      return false;
    if (!is_safe) return refuse_term(policy, job, covariate, error);
  }
  for (const ModelTerm *term = design->terms.items;
       term < design->terms.items + design->terms.count; term++) {
    double degree = 0;
    for (size_t i = 0; i < term->count; i++) {
      if ((degree += degree_of_covariate(term->parts[i])) > HIGHEST_DEGREE)
        return refuse_term(policy, job, term->parts[i], error);
      if (!unmasks(policy, job, term->parts[i])) continue;
      error_set_code(error, CODE_DENIED,
                     "this site gives only masked sums, and the term '%.200s' would show its own",
                     term->parts[i]->name);
      return policy_unless_approved(policy, job, "use (1 | site) or strata(site) in its place",
                                    error);
    }
  }
  return true;
}

/* Kish's effective number of rows. An offset on the scale of a logarithm is a weight too. */
static double count_effective_rows(const DesignRows *rows, bool counts_offsets) {
  const double *offset = counts_offsets ? rows->offset : NULL;
  double highest = -INFINITY, sum = 0, squares = 0;
  for (size_t i = 0; offset != NULL && i < rows->used_count; i++)
    highest = fmax(highest, offset[rows->used[i]]);
  for (const uint32_t *row = rows->used; row < rows->used + rows->used_count; row++) {
    double weight = (rows->weight != NULL ? rows->weight[*row] : 1) *
                    (offset != NULL ? exp(offset[*row] - highest) : 1);
    sum += weight, squares += weight * weight;
  }
  return sum * sum / squares;
}

/* A level that only other sites have is fitted to none of these rows. */
static bool count_fitted(const DesignRows *rows, size_t *count, Error *error) {
  double *numbers = memory_allocate(rows->used_count, sizeof *numbers, error);
  for (size_t i = 0; numbers != NULL && i < rows->design->coefficients.count; i++) {
    design_rows_fill(rows, &rows->design->coefficients.items[i], rows->used, rows->used_count,
                     numbers);
    size_t row = 0;
    while (row < rows->used_count && numbers[row] == 0) row++;
    *count += row < rows->used_count;
  }
  memory_free(numbers);
  return numbers != NULL;
}

bool fit_policy_judge_model(const Policy *policy, const SiteJob *job, Error *error) {
  const DesignRows *rows = &job->design_rows;
  const FitOptions *fit = &job->merged.fit;
  size_t fitted = 0, room = rows->used_count / ROWS_A_NUMBER;
  if (!job->only_scores && job->design.coefficients.count > room &&
      !count_fitted(rows, &fitted, error))
    return false;
  if (fitted > room) {
    error_set_code(error, CODE_DENIED,
                   "the model has %zu coefficients, and this site allows %zu: one for each %d rows",
                   fitted, room, ROWS_A_NUMBER);
    return policy_unless_approved(policy, job, "use fewer terms", error);
  }
  bool is_linear = fit->regression == REGRESSION_GLM && strcmp(fit->family, "gaussian") == 0;
  if (rows->used_count == 0 ||
      2 * count_effective_rows(rows, !is_linear) >= (double)policy->min_rows)
    return true;
  error_set_code(error, CODE_DENIED,
                 "the weights or the offset let a few of this site's rows outweigh all the others");
  return policy_unless_approved(
      policy, job, "use more even weights, and give an exposure as offset(log(COLUMN))", error);
}
