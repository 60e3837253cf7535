/* Expands the right side of a formula into terms, by R's rules. It defines design_expand. */
#ifndef HANSA_DATA_FORMULA_TERMS_H
#define HANSA_DATA_FORMULA_TERMS_H

#include "data/formula/design.h"

static inline bool form_is_factor(const Form *form) {
  return form_calls(form, "factor") || form_calls(form, "as.factor");
}
/* (1 | COLUMN), or something like it. */
static inline bool form_is_random(const Form *form) {
  return form->kind == FORM_BRACKETS && form->left->kind == FORM_OR;
}
/* Whether it is an operator on terms, where it stands outside any call. */
static inline bool form_joins_terms(const Form *form) {
  return form->kind >= FORM_PLUS || form->kind == FORM_BRACKETS || form->kind == FORM_NEGATE;
}

/* Refuses every mistake that shows without the data. */
bool terms_check(const Design *design, Error *error);

#endif
