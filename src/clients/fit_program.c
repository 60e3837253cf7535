#include "clients/fit_program.h"

#include <string.h>

#include "data/formula/design_rows.h"
#include "programs/scoring_program.h"

bool fit_start_design(const FitOptions *options, Design *design, Error *error) {
  if (options->formula == NULL) {
    error_set(error, HANSA_USAGE_ERROR, "a fit needs --formula");
    return fail_hint(error, "name the outcome and the terms, as in --formula '%s ~ age + sex'",
                     options->regression == REGRESSION_COX ? "Surv(time, status)" : "weight");
  }
  OutcomeKind kind = options->regression == REGRESSION_COX      ? OUTCOME_SURVIVAL
                     : strcmp(options->family, "binomial") == 0 ? OUTCOME_EVENT
                                                                : OUTCOME_NUMBER;
  return design_start(design, "formula", options->formula, options->weights, kind, error);
}

bool fit_options_for_one_client(FitOptions *options, const Design *design) {
  bool is_clustered = strcmp(options->errors, "clustered") == 0;
  options->has_one_client = true;
  if (is_clustered) options->errors = "robust";
  return is_clustered || design->client != NULL;
}

static bool attach_count(json_object *asked, const char *key, size_t count, Error *error) {
  return json_attach(asked, key, json_object_new_int64((int64_t)count), error) != NULL;
}

static bool describe(const FitOptions *options, const Design *design, bool is_guarded,
                     json_object *asked, Error *error) {
  return json_attach_text(asked, "family", options->family, error) &&
         json_attach_text(asked, "link", options->link != NULL ? options->link : "", error) &&
         json_attach_text(asked, "errors", options->errors, error) &&
         json_attach_number(asked, "level", options->level, error) &&
         json_attach_number(asked, "ridge", options->ridge, error) &&
         json_attach_number(asked, "lasso", options->lasso, error) &&
         attach_count(asked, "terms", design->coefficients.count, error) &&
         attach_count(asked, "strata", design->stratum_count, error) &&
         json_attach_flag(asked, "intercept", design->has_intercept, error) &&
         json_attach_flag(asked, "weighted", design->weights != NULL || design->non_events != NULL,
                          error) &&
         json_attach_flag(asked, "offset", design->offsets.count > 0, error) &&
         json_attach_flag(asked, "entry", design->entry != NULL, error) &&
         json_attach_flag(asked, "compared", options->against != NULL, error) &&
         json_attach_flag(asked, "guarded", is_guarded, error);
}

bool fit_program_build(FitProgram *program, Compilation *compilation, const FitOptions *options,
                       const Design *design, bool is_guarded) {
  Error *error = compilation->builder.error;
  Types *types = compilation->builder.types;
  if (design->coefficients.count == 0)
    return form_fail(design->formula.terms, "add a column after the ~", error,
                     "the model has nothing to estimate");
  program->module = options->regression == REGRESSION_COX                ? "cox"
                    : design->client != NULL && !options->has_one_client ? "mixed"
                                                                         : "glm";
  if (!describe(options, design, is_guarded, program->asked = json_object_new_object(), error) ||
      (program->about = statistic_about(compilation, program->module, program->asked)) == NULL)
    return false;
  json_object *refusal = json_object_object_get(program->about, "refusal");
  if (refusal != NULL) return statistic_fail(refusal, HANSA_USAGE_ERROR, error);
  const Type *uses =
      type_tensor(types, &(Shape){DTYPE_BOOL, 1, {(int64_t)design->coefficients.count}}, error);
  return statistic_build(compilation, program->module, program->asked, uses,
                         design_clients_type(types, design, error), &program->statistic);
}

void fit_program_destroy(FitProgram *program) {
  for (size_t i = 0; i < STATISTIC_PARTS; i++) value_release(program->computations[i]);
  json_object_put(program->asked);
  json_object_put(program->about);
}

const Type *fit_scored_site_type(Types *types, const Design *design, Error *error) {
  const Type *clients = design_clients_type(types, design, error);
  return clients != NULL ? scored_site_type(types, clients->member, error) : NULL;
}

const Node *fit_program_trace_scoring(Compilation *compilation, const FitOptions *options,
                                      const Design *design, bool at_sites) {
  Error *error = compilation->builder.error;
  Types *types = compilation->builder.types;
  const Type *real = type_scalar(types, DTYPE_FLOAT64, error);
  Shape shape = {DTYPE_FLOAT64, 1, {(int64_t)design->coefficients.count}};
  Field fields[] = {{.name = "coefficients", .type = type_tensor(types, &shape, error)},
                    {.name = "theta", .type = real},
                    {.name = "least", .type = real}};
  const Type *model = type_struct(types, fields, COUNT_OF(fields), error),
             *sites = fit_scored_site_type(types, design, error);
  if (model == NULL || sites == NULL) return NULL;
  const Type *here[] = {model, sites->member->fields[2].type},
             *there[] = {type_federated(types, model, &placement_server, true, error), sites};
  json_object *asked = json_object_new_object();
  const Node *lambda =
      there[0] != NULL && describe(options, design, false, asked, error)
          ? statistic_trace(compilation, "fit_scores", at_sites ? "at_sites" : "of_rows", asked,
                            at_sites ? there : here, 2)
          : NULL;
  json_object_put(asked);
  return lambda;
}
