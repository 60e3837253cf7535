#include "analysis/fit_scores.h"

#include "learning/evaluation.h"

/* Of what library/statistics/fit_scores.hansa gives. */
enum { FOUND_SCORES, FOUND_UNFIT, FOUND_REMARKS };

bool fit_scorer_start(FitScorer *scorer, const FitOptions *options) {
  Compilation *compilation = &scorer->query->compilation;
  scorer->function = compilation_computation(
      compilation, fit_program_trace_scoring(compilation, options, scorer->design,
                                             execution_has_sites(scorer->query->execution)));
  return scorer->function != NULL;
}

void fit_scorer_destroy(FitScorer *scorer) {
  value_release(scorer->function);
  remarks_destroy(&scorer->remarks);
}

static Value *make_model(const FitScorer *scorer, const json_object *fitted, Error *error) {
  size_t count = scorer->design->coefficients.count;
  const json_object *list = json_object_object_get(fitted, "coefficients");
  double theta = json_member_number(fitted, "theta"), least = (double)scorer->query->min_rows;
  Value *estimates = value_tensor(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)count}}, error);
  for (size_t i = 0; estimates != NULL && i < count; i++)
    if (!isfinite(((double *)estimates->data)[i] =
                      json_member_number(json_item(list, i), "estimate"))) {
      error_set(error, HANSA_DATA_ERROR, "the fit has no estimate of '%.200s'",
                scorer->design->coefficients.items[i].name);
      return value_release(estimates), NULL;
    }
  return value_tuple(error, estimates, value_scalar(DTYPE_FLOAT64, &theta, error),
                     value_scalar(DTYPE_FLOAT64, &least, error));
}

/* Each takes the model. */
static Value *score_here(const FitScorer *scorer, Value *model, const uint32_t *client,
                         Error *error) {
  DesignRows pooled = *scorer->rows;
  pooled.ranges = &(RowRange){0, (uint32_t)pooled.used_count};
  Value *batches = client != NULL ? design_batches(scorer->rows, *client, error)
                                  : design_batches(&pooled, 0, error);
  return execution_call_here(scorer->query->execution, scorer->function,
                             value_tuple(error, model, batches), error);
}

static Value *score_at_sites(FitScorer *scorer, Value *model, const uint32_t *client,
                             Error *error) {
  Execution *execution = scorer->query->execution;
  Wire__ClientRequest request = *scorer->query->request;
  request.kind = WIRE__CLIENT_REQUEST__KIND__SCORES;
  sites_choose(&execution->sites, client, 1);
  Value *placed =
      execution_call(execution, scorer->function,
                     value_tuple(error, value_all_equal(&placement_server, model, error),
                                 query_site_clients(scorer->query, &request, error)),
                     error);
  sites_choose(&execution->sites, NULL, 0);
  bool ok =
      placed != NULL &&
      remarks_add(&scorer->remarks, client != NULL ? execution->sites.all[*client]->name : NULL,
                  placed->items[0]->items[FOUND_REMARKS]->data, error);
  Value *found = ok ? value_retain(placed->items[0]) : NULL;
  value_release(placed);
  return found;
}

bool fit_scorer_score(FitScorer *scorer, const json_object *fitted, const uint32_t *client,
                      json_object *scores, Error *error) {
  const Type *type = computation_type(scorer->function)->result;
  bool at_sites = type->kind == TYPE_FEDERATED;
  Value *model = scores != NULL ? make_model(scorer, fitted, error) : NULL,
        *found = model == NULL ? NULL
                 : at_sites    ? score_at_sites(scorer, model, client, error)
                               : score_here(scorer, model, client, error);
  if (found != NULL && value_integer(found->items[FOUND_UNFIT], 0)) {
    error_set(error, HANSA_DATA_ERROR, "'%.200s' has values that the fit's family does not take",
              scorer->design->outcome->name);
    error_set_hint(error, "if a number stands for a gap, name it with --missing-marker");
  }
  bool ok =
      found != NULL && error->status == HANSA_OK &&
      evaluation_attach(&(Scores){0}, found->items[FOUND_SCORES],
                        (at_sites ? type->member : type)->fields[FOUND_SCORES].type, scores, error);
  value_release(found);
  return ok;
}
