#include "data/formula/nesting.h"

#include "data/formula/expression.h"

typedef struct {
  const Design *first, *second;
} Pair;

static bool are_same(Pair pair, const Covariate *first, const Covariate *second) {
  return expressions_match(first->value, pair.first->columns, second->value, pair.second->columns);
}

static bool match(Pair pair, const Covariate *first, const Covariate *second) {
  return first == NULL || second == NULL ? first == second : are_same(pair, first, second);
}

static bool all_match(Pair pair, const Covariates *first, const Covariates *second) {
  for (size_t i = 0; i < first->count; i++) {
    size_t j = 0;
    while (j < second->count && !match(pair, first->items[i], second->items[j])) j++;
    if (j == second->count) return false;
  }
  return first->count == second->count;
}

bool designs_share_outcome(const Design *first, const Design *second) {
  Pair pair = {first, second};
  return match(pair, first->outcome, second->outcome) &&
         match(pair, first->non_events, second->non_events) &&
         match(pair, first->entry, second->entry) && match(pair, first->time, second->time);
}

bool designs_share_weights(const Design *first, const Design *second) {
  return match((Pair){first, second}, first->weights, second->weights);
}

bool designs_share_strata(const Design *first, const Design *second) {
  return all_match((Pair){first, second}, &first->strata, &second->strata);
}

bool designs_share_offsets(const Design *first, const Design *second) {
  return all_match((Pair){first, second}, &first->offsets, &second->offsets);
}

/* A factor's levels add up to 1, so the holder may have further factors, but no further number. */
static bool holds(Pair pair, const ModelTerm *term, const ModelTerm *holder) {
  size_t held = 0;
  for (const Covariate *const *part = holder->parts; part < holder->parts + holder->count; part++) {
    size_t i = 0;
    while (i < term->count && !(are_same(pair, term->parts[i], *part) &&
                                ((*part)->is_factor || !term->parts[i]->is_factor)))
      i++;
    if (i == term->count && !(*part)->is_factor) return false;
    held |= i < term->count ? 1U << i : 0;
  }
  return held == (1U << term->count) - 1;
}

static bool is_held(Pair pair, const ModelTerm *term) {
  for (size_t i = 0; i < pair.second->terms.count; i++)
    if (holds(pair, term, &pair.second->terms.items[i])) return true;
  return false;
}

bool design_is_within(const Design *smaller, const Design *larger) {
  Pair pair = {smaller, larger};
  for (size_t i = 0; i < smaller->terms.count; i++)
    if (!is_held(pair, &smaller->terms.items[i])) return false;
  return designs_share_offsets(smaller, larger) &&
         (!smaller->has_intercept || larger->has_intercept || is_held(pair, &(ModelTerm){0}));
}
