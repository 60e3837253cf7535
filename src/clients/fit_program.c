#include "clients/fit_program.h"

#include <string.h>

#include "data/formula/design_rows.h"
#include "programs/scoring_program.h"

/* A flag's value is a column's name, unless it is plainly a test or arithmetic. */
static void add_value(Text *formula, const char *before, const char *value) {
  static const char *const signs[] = {"`", "==", "!=", "<", ">", " - ", " + ", " / ", " * "};
  bool is_name = true;
  for (size_t i = 0; i < COUNT_OF(signs); i++) is_name &= strstr(value, signs[i]) == NULL;
  text_add(formula, is_name ? "%s`%s`" : "%s%s", before, value);
}

/* Commas part several names. */
static void add_groups(Text *formula, Names lists) {
  const char *before = "strata(";
  for (size_t i = 0; i < lists.count; i++)
    for (const char *at = lists.items[i]; *(at += strspn(at, ", ")) != '\0'; before = ", ") {
      size_t length = strcspn(at, ",");
      text_add(formula, "%s`%.*s`", before, (int)length, at);
      at += length;
    }
  text_add(formula, *before == ',' ? ")" : "1");
}

bool fit_options_for_curves(const QueryOptions *query, Arena *arena, double level,
                            FitOptions *options, Error *error) {
  if (query->time == NULL || query->event == NULL) {
    error_set(error, HANSA_USAGE_ERROR, "survival needs --time and --event");
    return fail_hint(error, "name their columns, as in --time days --event died");
  }
  Text formula = {0};
  if (query->entry != NULL) add_value(&formula, "Surv(", query->entry);
  add_value(&formula, query->entry != NULL ? ", " : "Surv(", query->time);
  add_value(&formula, ", ", query->event);
  text_add(&formula, ") ~ ");
  add_groups(&formula, query->group_by);
  *options =
      (FitOptions){REGRESSION_KAPLAN_MEIER, arena_take(arena, text_finish(&formula, error), error),
                   .family = "", .errors = "model", .level = level};
  return options->formula != NULL;
}

bool fit_start_design(const FitOptions *options, Design *design, Error *error) {
  if (options->formula == NULL) {
    error_set(error, HANSA_USAGE_ERROR, "a fit needs --formula");
    return fail_hint(error, "name the outcome and the terms, as in --formula '%s ~ age + sex'",
                     options->regression == REGRESSION_COX ? "Surv(time, status)" : "weight");
  }
  OutcomeKind kind = options->regression != REGRESSION_GLM      ? OUTCOME_SURVIVAL
                     : strcmp(options->family, "binomial") == 0 ? OUTCOME_EVENT
                                                                : OUTCOME_NUMBER;
  design->order = options->order;
  if (!design_start(design, "formula", options->formula, options->weights, kind, error))
    return false;
  for (size_t i = 0; options->regression == REGRESSION_KAPLAN_MEIER && i < design->asks.count; i++)
    design->asks.items[i].asker = "the survival curve";
  return true;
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

/* `owners` has, for each coefficient, the place of its term in the formula. */
static bool describe_survival(const Design *design, FitSizes sizes, json_object *asked,
                              Error *error) {
  json_object *owners = json_attach(asked, "owners", json_object_new_array(), error);
  for (size_t i = 0; i < design->coefficients.count; i++)
    if (!attach_count(owners, NULL,
                      (size_t)(design->coefficients.items[i].term - design->terms.items), error))
      return false;
  return owners != NULL && attach_count(asked, "slots", sizes.slots, error) &&
         attach_count(asked, "ties", sizes.ties, error) &&
         json_attach_flag(asked, "alone", sizes.bundles == 1, error) &&
         json_attach_flag(asked, "local", sizes.slots == 0, error) &&
         attach_count(asked, "bin", sizes.bin, error) &&
         attach_count(asked, "capacity", sizes.capacity, error) &&
         attach_count(asked, "clusters", sizes.clusters > 0 ? sizes.clusters : 1, error);
}

static bool check_curves(const Design *design, Error *error) {
  if (design->terms.count + design->offsets.count > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "--time, --event and --entry each take a column, or one expression");
  if (design->stratum_count <= MAX_CURVES) return true;
  error_set(error, HANSA_LIMIT_ERROR, "--group-by makes more than the limit of %d survival curves",
            MAX_CURVES);
  return fail_hint(error, "group by a column that has few values, or use `hansa fit cox`");
}

/* The library's module `cox` is the task of that name. */
static const char *source_of(const FitProgram *program) {
  return strcmp(program->module, "cox") == 0 ? "cox_regression" : program->module;
}

bool fit_program_build(FitProgram *program, Compilation *compilation, const FitOptions *options,
                       const Design *design, bool is_guarded) {
  Error *error = compilation->builder.error;
  Types *types = compilation->builder.types;
  bool makes_curves = options->regression == REGRESSION_KAPLAN_MEIER;
  if (makes_curves && !check_curves(design, error)) return false;
  if (design->coefficients.count == 0 && !makes_curves)
    return form_fail(design->formula.terms, "add a column after the ~", error,
                     "the model has nothing to estimate");
  program->module = makes_curves                                         ? "kaplan_meier"
                    : options->regression == REGRESSION_COX              ? "cox"
                    : design->client != NULL && !options->has_one_client ? "mixed"
                                                                         : "glm";
  if (!describe(options, design, is_guarded, program->asked = json_object_new_object(), error) ||
      (design->time != NULL && !describe_survival(design, program->sizes, program->asked, error)) ||
      (program->about = statistic_about(compilation, source_of(program), program->asked)) == NULL)
    return false;
  json_object *refusal = json_object_object_get(program->about, "refusal");
  if (refusal != NULL) return statistic_fail(refusal, HANSA_USAGE_ERROR, error);
  const Type *uses =
      type_tensor(types, &(Shape){DTYPE_BOOL, 1, {(int64_t)design->coefficients.count}}, error);
  return statistic_build(compilation, source_of(program), program->asked, uses,
                         design_clients_type(types, design, error), &program->statistic);
}

const Node *fit_program_trace_size(const FitProgram *program, Compilation *compilation,
                                   const char *function) {
  const Type *clients = program->statistic.parts[STATISTIC_START]->type->parameter->fields[1].type;
  return statistic_trace(compilation, source_of(program), function, program->asked, &clients, 1);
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
          ? statistic_trace(compilation, design->time != NULL ? "cox_scores" : "fit_scores",
                            at_sites ? "at_sites" : "of_rows", asked, at_sites ? there : here, 2)
          : NULL;
  json_object_put(asked);
  return lambda;
}
