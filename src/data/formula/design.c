/* Starts a design: lists the columns that its formula needs, and reads them. */
#include "data/formula/design.h"

#include <string.h>

#include "data/formula/terms.h"

void design_destroy(Design *design) {
  void *lists[] = {design->asks.items,        (void *)design->asked_at.items,
                   design->covariates.items,  design->offsets.items,
                   design->strata.items,      design->terms.items,
                   design->coefficients.items};
  for (size_t i = 0; i < COUNT_OF(lists); i++) memory_free(lists[i]);
  arena_destroy(&design->arena);
}

static bool add_ask(Design *design, const Form *name, AskedKind kind, Error *error) {
  const char *asker = name == design->weights_form ? "--weights" : "the formula";
  return list_push(&design->asks, ((ColumnAsk){name->text, asker, kind, NULL}), error) &&
         list_push(&design->asked_at, name, error);
}

/* `kind` is how a name is read if it stands here by itself. */
static bool ask_for_value(Design *design, const Form *form, AskedKind kind, Error *error) {
  if (form->kind == FORM_NAME) return add_ask(design, form, kind, error);
  bool is_equality = form->kind == FORM_EQUAL || form->kind == FORM_UNEQUAL;
  AskedKind inner = form_is_factor(form) || form_calls(form, "strata") ? ASK_WORDS
                    : is_equality && form->right->kind == FORM_TEXT    ? ASK_WORDS
                    : is_equality && form->right->kind == FORM_NUMBER  ? ASK_ANY
                                                                       : ASK_NUMBERS;
  for (const Form *each = form->left; each != NULL; each = each->next)
    if (!ask_for_value(design, each, inner, error)) return false;
  return form->right == NULL || ask_for_value(design, form->right, ASK_NUMBERS, error);
}

static bool ask_for_terms(Design *design, const Form *form, bool is_removed, Error *error) {
  design->has_dot |= form->kind == FORM_DOT;
  if (form_is_random(form)) {
    design->client_column = form->left->right->text;
    return form->left->right->kind != FORM_NAME ||
           add_ask(design, form->left->right, ASK_WORDS, error);
  }
  if (!form_joins_terms(form))
    return ask_for_value(design, form, is_removed ? ASK_NOTHING : ASK_ANY, error);
  return ask_for_terms(design, form->left, is_removed || form->kind == FORM_NEGATE, error) &&
         (form->right == NULL ||
          ask_for_terms(design, form->right, is_removed || form->kind == FORM_MINUS, error));
}

static bool check_outcome(const Design *design, Error *error) {
  const Form *outcome = design->formula.outcome;
  if (outcome == NULL)
    return design->outcome_kind == OUTCOME_NONE ||
           form_fail(design->formula.terms, "name it before the ~, as in 'ill ~ age + sex'", error,
                     "the formula has no outcome");
  bool is_survival = form_calls(outcome, "Surv");
  size_t count = outcome->kind == FORM_CALL ? form_count_arguments(outcome) : 0;
  if (design->outcome_kind == OUTCOME_SURVIVAL && !(is_survival && (count == 2 || count == 3)))
    return form_fail(outcome,
                     "write Surv(time, event), or Surv(entry, time, event) for delayed entry",
                     error, "a Cox model's outcome is a time and an event");
  if (design->outcome_kind != OUTCOME_SURVIVAL && is_survival)
    return form_fail(outcome, "use `hansa fit cox`", error, "this outcome is a survival time");
  if (form_calls(outcome, "cbind") && (design->outcome_kind != OUTCOME_EVENT || count != 2))
    return form_fail(outcome, "write cbind(events, others), with --family binomial", error,
                     "cbind() gives a binomial model its two counts");
  return !form_calls(outcome, "cbind") || design->weights_form == NULL ||
         form_fail(outcome, "leave out --weights", error, "the two counts are the row's weight");
}

static bool ask_for_outcome(Design *design, Error *error) {
  const Form *outcome = design->formula.outcome;
  if (outcome == NULL) return true;
  if (design->outcome_kind != OUTCOME_SURVIVAL)
    return ask_for_value(design, outcome,
                         design->outcome_kind == OUTCOME_EVENT ? ASK_ANY : ASK_NUMBERS, error);
  for (const Form *each = outcome->left; each != NULL; each = each->next)
    if (!ask_for_value(design, each, each->next == NULL ? ASK_ANY : ASK_NUMBERS, error))
      return false;
  return true;
}

bool design_start(Design *design, const char *name, const char *formula, const char *weights,
                  OutcomeKind kind, Error *error) {
  design->outcome_kind = kind;
  if (weights != NULL) {
    Form form = {FORM_NAME,
                 .text = arena_copy_text(&design->arena, weights, strlen(weights), error)};
    if (form.text == NULL ||
        (design->weights_form = arena_copy(&design->arena, &form, 1, sizeof form, error)) == NULL)
      return false;
  }
  return formula_parse(name, formula, &design->arena, &design->formula, error) &&
         check_outcome(design, error) && terms_check(design, error) &&
         ask_for_outcome(design, error) &&
         (weights == NULL || add_ask(design, design->weights_form, ASK_NUMBERS, error)) &&
         ask_for_terms(design, design->formula.terms, false, error);
}

Dataset *design_read_frame(Design *design, const DataOptions *options, Frame *frame, Error *error) {
  bool is_expanded = design->columns != NULL;
  *frame =
      (Frame){design->asks.items, design->asks.count, .takes_rest = design->has_dot && !is_expanded,
              .is_for_prediction = design->is_for_prediction};
  Dataset *dataset = dataset_read_frame(options, frame, error);
  if (frame->unfound != NULL && !is_expanded)
    error_locate(error, design->asked_at.items[frame->unfound - frame->asks]->span);
  if (dataset == NULL || is_expanded ||
      design_expand(design, frame->columns, frame->column_count, error))
    return dataset;
  dataset_destroy(dataset);
  return NULL;
}
