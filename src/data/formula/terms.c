#include "data/formula/terms.h"

#include <string.h>

#include "data/formula/expression.h"

/* ---- Checking ---- */

static bool check_value(const Form *form, Error *error) {
  if (!form_is_factor(form)) return expression_check(form, error);
  return form_count_arguments(form) == 1
             ? expression_check(form->left, error)
             : form_fail(form, "choose the reference level with --reference COLUMN=LEVEL", error,
                         "factor() takes one argument");
}

static bool check_arguments(const Form *call, Error *error) {
  for (const Form *each = call->left; each != NULL; each = each->next)
    if (!check_value(each, error)) return false;
  return true;
}

/* These are no terms, and can only be added. */
static bool is_special(const Form *form) {
  return form_is_random(form) || form_calls(form, "offset") || form_calls(form, "strata");
}

static bool check_special(const Design *design, const Form *form, size_t *random_count,
                          Error *error) {
  bool is_survival = design->outcome_kind == OUTCOME_SURVIVAL;
  if (form_calls(form, "offset"))
    return form_count_arguments(form) == 1
               ? expression_check(form->left, error)
               : form_fail(form, NULL, error, "offset() takes one argument");
  if (form_calls(form, "strata"))
    return is_survival && form->left != NULL
               ? check_arguments(form, error)
               : form_fail(
                     form, is_survival ? "name a column in it" : "write factor() in its place",
                     error, "strata() gives a Cox model a baseline for each level of a column");
  const Form *left = form->left->left;
  if (is_survival)
    return form_fail(form, "write strata(site), or add --errors clustered", error,
                     "a Cox model takes no random intercept");
  return (left->kind == FORM_NUMBER && left->number == 1 && form->left->right->kind == FORM_NAME &&
          ++*random_count == 1) ||
         form_fail(form, "write (1 | COLUMN) once, with the column that names the client", error,
                   "the only random effect is an intercept for each client");
}

/* `is_added` says that only + and - stand above it. */
static bool check_terms(const Design *design, const Form *form, bool is_added, size_t *random_count,
                        Error *error) {
  bool is_constant = form->kind == FORM_NUMBER && (form->number == 0 || form->number == 1);
  if ((is_special(form) || is_constant || form->kind == FORM_NEGATE) && !is_added)
    return form_fail(form, "add it by itself, with +; write arithmetic inside I()", error,
                     "this cannot be part of an interaction");
  if (is_special(form)) return check_special(design, form, random_count, error);
  if (is_constant || form->kind == FORM_DOT) return true;
  if (form->kind == FORM_NUMBER)
    return form_fail(form,
                     "write arithmetic inside I(), as in I(age / 10), and a column whose name is a "
                     "number between backquotes",
                     error, "a number cannot be a term");
  if (form->kind == FORM_OR)
    return form_fail(form, "write (1 | site) in brackets, or a test inside I()", error,
                     "a | cannot stand here");
  if (!form_joins_terms(form)) return check_value(form, error);
  if (form->kind == FORM_POWER)
    return (form->left->kind == FORM_BRACKETS || form->left->kind == FORM_DOT) &&
                   form->right->kind == FORM_NUMBER && form->right->number >= 1 &&
                   form->right->number == floor(form->right->number)
               ? check_terms(design, form->left, false, random_count, error)
               : form_fail(form, "for a power of a number, write it inside I(), as in I(age^2)",
                           error, "outside I(), ^ crosses a sum of terms, as in (a + b + c)^2");
  bool adds = form->kind == FORM_PLUS || form->kind == FORM_MINUS || form->right == NULL;
  const Form *removed = form->kind == FORM_MINUS    ? form->right
                        : form->kind == FORM_NEGATE ? form->left
                                                    : NULL;
  if (removed != NULL && is_special(removed))
    return form_fail(removed, "leave it out", error, "this can only be added");
  return check_terms(design, form->left, is_added && adds, random_count, error) &&
         (form->right == NULL ||
          check_terms(design, form->right, is_added && adds, random_count, error));
}

bool terms_check(const Design *design, Error *error) {
  const Form *outcome = design->formula.outcome;
  return (outcome == NULL || (form_calls(outcome, "Surv") || form_calls(outcome, "cbind")
                                  ? check_arguments(outcome, error)
                                  : check_value(outcome, error))) &&
         check_terms(design, design->formula.terms, true, &(size_t){0}, error);
}

/* ---- Covariates ---- */

/* The places of covariates, in rising order, and then zeros. */
typedef struct {
  uint16_t count, places[MAX_INTERACTION];
} Product;

typedef LIST(Product) Products;

/* No formula that is within the other limits compares more terms than this. */
enum { MOST_COMPARISONS = 50 * 1000 * 1000 };

typedef struct {
  Design *design;
  bool *is_in_dot; /* for each column */
  size_t comparisons;
  Error *error;
} Expansion;

static bool refuse_size(const Form *form, Error *error) {
  form_fail(form, "use fewer columns or interactions", error,
            "the formula has more than the limit of %d terms, or an interaction of more than %d",
            MAX_COEFFICIENTS, MAX_INTERACTION);
  error->status = HANSA_LIMIT_ERROR;
  return false;
}

/* A name that is only taken away may have no column. */
static bool find_columns(const Expansion *expansion, Form *form) {
  const Design *design = expansion->design;
  if (form == NULL) return true;
  if (form->kind == FORM_NAME)
    return columns_find(design->columns, design->column_count, form->text, &form->column,
                        expansion->error);
  for (Form *each = form->left; each != NULL; each = each->next)
    if (!find_columns(expansion, each)) return false;
  return find_columns(expansion, form->right);
}

/* The dot leaves out the columns that have another part to play, or are made factors. */
static void narrow_dot(const Expansion *expansion, const Form *form) {
  if (is_special(form) || form_is_factor(form)) {
    expression_mark_columns(form, expansion->is_in_dot, false);
  } else if (form_joins_terms(form)) {
    narrow_dot(expansion, form->left);
    if (form->right != NULL) narrow_dot(expansion, form->right);
  }
}

static Covariate *make_covariate(const Expansion *expansion, const Form *form, bool is_factor) {
  Design *design = expansion->design;
  Covariate *covariate = arena_allocate(&design->arena, 1, sizeof *covariate, expansion->error);
  if (covariate == NULL) return NULL;
  *covariate = (Covariate){form, form_is_factor(form) ? form->left : form, .name = form->text,
                           .is_factor = is_factor || form_is_factor(form)};
  if (form->kind == FORM_NAME)
    covariate->is_factor |=
        form->column != NO_COLUMN && design->columns[form->column].use == COLUMN_CATEGORY;
  else
    covariate->name = arena_copy_text(&design->arena, form->span.source->text + form->span.offset,
                                      form->span.length, expansion->error);
  return covariate->name != NULL && list_push(&design->covariates, covariate, expansion->error)
             ? covariate
             : NULL;
}

/* One that is used as a number, even if it is yes or no. */
static Covariate *make_number(const Expansion *expansion, const Form *form, bool is_outcome) {
  if (form_is_factor(form)) {
    form_fail(form, "leave out factor(); for an outcome of two kinds, add --family binomial",
              expansion->error, "a number is needed here");
    return NULL;
  }
  Covariate *covariate = make_covariate(expansion, form, false);
  if (covariate != NULL) covariate->is_factor = false, covariate->is_outcome = is_outcome;
  return covariate;
}

/* ---- Terms ---- */

static bool add_product(Expansion *expansion, const Form *form, Products *products, Product added) {
  expansion->comparisons += products->count + 1;
  if (expansion->comparisons > MOST_COMPARISONS) return refuse_size(form, expansion->error);
  for (size_t i = 0; i < products->count; i++)
    if (memcmp(&products->items[i], &added, sizeof added) == 0) return true;
  return products->count < MAX_COEFFICIENTS ? list_push(products, added, expansion->error)
                                            : refuse_size(form, expansion->error);
}

static bool add_covariate(Expansion *expansion, const Form *form, Products *products) {
  const Covariates *all = &expansion->design->covariates;
  size_t place = 0;
  while (place < all->count && !expressions_equal(all->items[place]->form, form)) place++;
  expansion->comparisons += place;
  if (place > (size_t)2 * MAX_COEFFICIENTS) return refuse_size(form, expansion->error);
  return (place < all->count || make_covariate(expansion, form, false) != NULL) &&
         add_product(expansion, form, products, (Product){1, {(uint16_t)place}});
}

static bool add_dot(Expansion *expansion, const Form *dot, Products *products) {
  Design *design = expansion->design;
  for (size_t i = 0; i < design->column_count; i++) {
    if (!expansion->is_in_dot[i]) continue;
    Form name = {FORM_NAME, dot->span, .text = design->columns[i].name, .column = i};
    const Form *kept = arena_copy(&design->arena, &name, 1, sizeof name, expansion->error);
    if (kept == NULL || !add_covariate(expansion, kept, products)) return false;
  }
  return true;
}

static bool multiply(const Form *form, Product *product, Product other, Error *error) {
  Product own = *product;
  *product = (Product){0};
  for (size_t i = 0, j = 0; i < own.count || j < other.count;) {
    uint16_t a = i < own.count ? own.places[i] : UINT16_MAX,
             b = j < other.count ? other.places[j] : UINT16_MAX;
    if (product->count == MAX_INTERACTION) return refuse_size(form, error);
    product->places[product->count++] = a < b ? a : b;
    i += a <= b, j += b <= a;
  }
  return true;
}

static bool add_all(Expansion *expansion, const Form *form, Products *products, Products added) {
  for (size_t i = 0; i < added.count; i++)
    if (!add_product(expansion, form, products, added.items[i])) return false;
  return true;
}

static bool add_crossed(Expansion *expansion, const Form *form, Products *products, Products left,
                        Products right) {
  for (size_t i = 0; i < left.count; i++)
    for (size_t j = 0; j < right.count; j++) {
      Product product = left.items[i];
      if (!multiply(form, &product, right.items[j], expansion->error) ||
          !add_product(expansion, form, products, product))
        return false;
    }
  return true;
}

/* a / b is a, and b within all of a. */
static bool add_nested(Expansion *expansion, const Form *form, Products *products, Products left,
                       Products right) {
  Product all = {0};
  for (size_t i = 0; i < left.count; i++)
    if (!multiply(form, &all, left.items[i], expansion->error)) return false;
  return add_all(expansion, form, products, left) &&
         add_crossed(expansion, form, products, (Products){&all, 1, 1}, right);
}

static bool add_power(Expansion *expansion, const Form *form, Products *products, Products base) {
  Products power = {0};
  bool ok = add_all(expansion, form, &power, base);
  for (int times = 1; ok && times < form->right->number && times <= MAX_INTERACTION; times++) {
    Products next = {0};
    ok = add_crossed(expansion, form, &next, base, power);
    memory_free(power.items);
    power = next;
  }
  ok = ok && add_all(expansion, form, products, power);
  memory_free(power.items);
  return ok;
}

static void remove_all(Expansion *expansion, Products *products, Products removed) {
  size_t kept = 0;
  for (size_t i = 0; i < products->count; i++) {
    size_t j = 0;
    while (j < removed.count &&
           memcmp(&products->items[i], &removed.items[j], sizeof(Product)) != 0)
      j++;
    if (j == removed.count) products->items[kept++] = products->items[i];
  }
  expansion->comparisons += products->count * removed.count;
  products->count = kept;
}

static bool expand(Expansion *expansion, const Form *form, bool is_removed, Products *products);

/* For an operator other than +. */
static bool expand_operator(Expansion *expansion, const Form *form, bool is_removed,
                            Products *products) {
  Products left = {0}, right = {0};
  bool ok = expand(expansion, form->left, is_removed != (form->kind == FORM_NEGATE), &left) &&
            (form->right == NULL || form->kind == FORM_POWER ||
             expand(expansion, form->right, is_removed != (form->kind == FORM_MINUS), &right));
  if (form->kind == FORM_NEGATE) remove_all(expansion, products, left);
  if (form->kind == FORM_MINUS) remove_all(expansion, &left, right);
  if (form->kind == FORM_MINUS || form->kind == FORM_TIMES || form->kind == FORM_BRACKETS)
    ok = ok && add_all(expansion, form, products, left);
  if (form->kind == FORM_TIMES) ok = ok && add_all(expansion, form, products, right);
  if (form->kind == FORM_TIMES || form->kind == FORM_COLON)
    ok = ok && add_crossed(expansion, form, products, left, right);
  if (form->kind == FORM_OVER) ok = ok && add_nested(expansion, form, products, left, right);
  if (form->kind == FORM_POWER) ok = ok && add_power(expansion, form, products, left);
  memory_free(left.items);
  memory_free(right.items);
  return ok;
}

static bool expand(Expansion *expansion, const Form *form, bool is_removed, Products *products) {
  if (is_special(form)) return true;
  if (form->kind == FORM_NUMBER)
    return expansion->design->has_intercept = (form->number == 1) != is_removed, true;
  if (form->kind == FORM_DOT) return add_dot(expansion, form, products);
  if (form->kind == FORM_PLUS)
    return expand(expansion, form->left, is_removed, products) &&
           expand(expansion, form->right, is_removed, products);
  return form_joins_terms(form) ? expand_operator(expansion, form, is_removed, products)
                                : add_covariate(expansion, form, products);
}

/* Main effects come first, and a covariate that no term has is forgotten. */
static bool keep_terms(const Expansion *expansion, Products products) {
  Design *design = expansion->design;
  Covariates *all = &design->covariates;
  bool *is_kept = arena_allocate(&design->arena, all->count, sizeof(bool), expansion->error);
  if (is_kept == NULL) return false;
  for (size_t order = 1; order <= MAX_INTERACTION; order++)
    for (size_t i = 0; i < products.count; i++) {
      if (products.items[i].count != order) continue;
      ModelTerm term = {.count = order};
      for (size_t j = 0; j < order; j++) {
        term.parts[j] = all->items[products.items[i].places[j]];
        is_kept[products.items[i].places[j]] = true;
      }
      if (!list_push(&design->terms, term, expansion->error)) return false;
    }
  size_t kept = 0;
  for (size_t i = 0; i < all->count; i++)
    if (is_kept[i]) all->items[kept++] = all->items[i];
  all->count = kept;
  return true;
}

/* ---- All else that a row gives ---- */

static bool add_specials(const Expansion *expansion, const Form *form) {
  Design *design = expansion->design;
  Covariate *made;
  if (form_is_random(form)) {
    design->client = make_covariate(expansion, form->left->right, true);
    return design->client != NULL && (design->client->is_outcome = true);
  }
  if (form_calls(form, "offset"))
    return (made = make_number(expansion, form->left, false)) != NULL &&
           list_push(&design->offsets, made, expansion->error);
  for (const Form *each = form->left; form_calls(form, "strata") && each != NULL; each = each->next)
    if ((made = make_covariate(expansion, each, true)) == NULL ||
        !list_push(&design->strata, made, expansion->error))
      return false;
  return !form_joins_terms(form) || (add_specials(expansion, form->left) &&
                                     (form->right == NULL || add_specials(expansion, form->right)));
}

static bool add_outcome(const Expansion *expansion) {
  Design *design = expansion->design;
  const Form *form = design->formula.outcome;
  if (form == NULL) return true;
  if (form_calls(form, "cbind"))
    return (design->outcome = make_number(expansion, form->left, true)) != NULL &&
           (design->non_events = make_number(expansion, form->left->next, true)) != NULL;
  if (design->outcome_kind == OUTCOME_SURVIVAL) {
    for (form = form->left; form->next != NULL; form = form->next) {
      design->entry = design->time;
      if ((design->time = make_number(expansion, form, true)) == NULL) return false;
    }
  }
  design->outcome = design->outcome_kind == OUTCOME_NUMBER ? make_number(expansion, form, true)
                                                           : make_covariate(expansion, form, false);
  return design->outcome != NULL && (design->outcome->is_outcome = true);
}

static bool check_covariates(const Design *design, Error *error) {
  for (size_t i = 0; i < design->covariates.count; i++) {
    Covariate *each = design->covariates.items[i];
    each->place = i;
    if (!expression_mark_columns(each->form, design->is_used, true))
      return form_fail(each->form, NULL, error, "the data has no column for '%.200s'", each->name);
    if (!each->is_outcome && design->outcome != NULL && design->non_events == NULL &&
        expressions_equal(each->value, design->outcome->value))
      return form_fail(each->form, "leave it out after the ~", error,
                       "'%.200s' is the outcome, so it cannot explain it too", each->name);
  }
  return true;
}

bool design_expand(Design *design, const Column *columns, size_t count, Error *error) {
  design->columns = columns;
  design->column_count = count;
  design->has_intercept = true;
  if ((design->is_used = arena_allocate(&design->arena, 2 * count, sizeof(bool), error)) == NULL)
    return false;
  Expansion expansion = {design, design->is_used + count, 0, error};
  Formula formula = design->formula;
  if (!find_columns(&expansion, formula.outcome) || !find_columns(&expansion, formula.terms) ||
      !find_columns(&expansion, design->weights_form))
    return false;
  memset(expansion.is_in_dot, true, count);
  expression_mark_columns(formula.outcome, expansion.is_in_dot, false);
  expression_mark_columns(design->weights_form, expansion.is_in_dot, false);
  narrow_dot(&expansion, formula.terms);
  Products products = {0};
  bool ok = expand(&expansion, formula.terms, false, &products) && keep_terms(&expansion, products);
  memory_free(products.items);
  design->has_intercept &= design->outcome_kind != OUTCOME_SURVIVAL;
  return ok && add_specials(&expansion, formula.terms) && add_outcome(&expansion) &&
         (design->weights_form == NULL ||
          (design->weights = make_number(&expansion, design->weights_form, true)) != NULL) &&
         check_covariates(design, error);
}
