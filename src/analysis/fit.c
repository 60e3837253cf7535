#include "analysis/fit.h"

#include <string.h>
#include <strings.h>

#include "analysis/fit_problem.h"
#include "analysis/risk_sets.h"
#include "coordinator/agreement_design.h"

void fit_destroy(Fit *fit) {
  fit_program_destroy(&fit->program);
  design_rows_destroy(&fit->bundles);
  design_rows_destroy(&fit->rows);
  design_destroy(&fit->design);
  frame_destroy(&fit->frame);
  query_close(&fit->query);
}

static bool is_at_sites(const Fit *fit) { return execution_has_sites(fit->query.execution); }

size_t fit_count_clients(const Fit *fit) {
  return is_at_sites(fit) ? fit->query.execution->sites.count : fit->rows.client_count;
}

const char *fit_name_client(const Fit *fit, size_t client) {
  return is_at_sites(fit) ? fit->query.execution->sites.all[client]->name
                          : fit->query.dataset->client_ids[client];
}

static bool refuse_no_rows(const Fit *fit, Error *error) {
  const Frame *frame = &fit->rows.frame;
  const Column *emptiest = frame->columns;
  for (size_t i = 0; i < frame->column_count; i++)
    if (frame->columns[i].missing_count > emptiest->missing_count) emptiest = &frame->columns[i];
  if (frame->column_count == 0 || emptiest->missing_count == 0) {
    error_set(error, HANSA_DATA_ERROR, "no row is left to fit");
    return fail_hint(error, frame->row_count > 0
                                ? "every row has a weight of 0, or no trials; check that column"
                            : fit->request->data.where.count > 0
                                ? "no row passes --where; `hansa data` shows each column's values"
                                : "check that the table has rows, and that each names its client");
  }
  error_set(error, HANSA_DATA_ERROR, "no row has every column of the model");
  return fail_hint(error, "leave out '%.200s', which %zu of the %zu rows lack", emptiest->name,
                   emptiest->missing_count, frame->row_count);
}

static bool read_here(Fit *fit, Error *error) {
  Design *design = &fit->design;
  DataOptions data = fit->request->data;
  design_name_clients(design, &data);
  if ((fit->query.dataset = design_read_frame(design, &data, &fit->frame, error)) == NULL ||
      !frame_gather_clients(&fit->frame, fit->query.dataset,
                            engine_pool(fit->query.execution->engine), error) ||
      !design_rows_select(&fit->rows, design, &fit->frame, fit->query.dataset, error))
    return false;
  fit->left_out = fit->frame.row_count - fit->rows.used_count;
  return fit->rows.used_count > 0
             ? design_rows_describe(&fit->rows, design, error) &&
                   design_finish(design, fit->request->fit.references, error) &&
                   design_rows_encode(&fit->rows, error)
             : refuse_no_rows(fit, error);
}

bool fit_prepare(Fit *fit, Error *error) {
  const FitRequest *request = fit->request;
  Query *query = &fit->query;
  if (!fit_start_design(&request->fit, &fit->design, error) ||
      (query->execution->context.factory == NULL &&
       !execution_connect(query->execution, query->job,
                          client_source(&request->data, request->privacy.secure_aggregation),
                          error)) ||
      !(is_at_sites(fit) ? design_agree(query, &fit->design, request->fit.references, error)
                         : read_here(fit, error)))
    return false;
  return fit_program_build(&fit->program, &query->compilation, &request->fit, &fit->design,
                           query->min_rows > 0) &&
         (!is_at_sites(fit) || design_ask_withheld(query, &fit->design, &fit->left_out, error));
}

/* ---- Running the statistic ---- */

Value *fit_clients(Fit *fit, FitPart part, Error *error) {
  if (!is_at_sites(fit) && fit->design.time != NULL)
    return design_clients(&fit->bundles, NULL, fit->bundles.client_count, error);
  if (!is_at_sites(fit))
    return design_clients(&fit->rows, part.clients,
                          part.clients != NULL ? part.client_count : fit->rows.client_count, error);
  Wire__ClientRequest request = *fit->query.request;
  request.kind = WIRE__CLIENT_REQUEST__KIND__BATCHES;
  return query_site_clients(&fit->query, &request, error);
}

/* Takes the first argument, which is at the server. NULL gives NULL. */
static Value *call(Fit *fit, FitPart part, StatisticPart which, Value *first, Error *error) {
  if (first == NULL) return NULL;
  Value **kept = &fit->program.computations[which];
  if (*kept == NULL)
    *kept = compilation_computation(&fit->query.compilation, fit->program.statistic.parts[which]);
  if (*kept == NULL) return value_release(first), NULL;
  return execution_call(fit->query.execution, *kept,
                        value_tuple(error, first, fit_clients(fit, part, error)), error);
}

static Value *make_uses(const Fit *fit, const bool *uses, Error *error) {
  Value *tensor =
      value_tensor(&(Shape){DTYPE_BOOL, 1, {(int64_t)fit->design.coefficients.count}}, error);
  for (size_t i = 0; tensor != NULL && i < tensor->count; i++)
    ((bool *)tensor->data)[i] = uses == NULL || uses[i];
  return value_all_equal(&placement_server, tensor, error);
}

static size_t field_named(const Type *state, const char *name) {
  size_t place = 0;
  while (strcmp(state->fields[place].name, name) != 0) place++;
  return place;
}

/* A compiled program keeps its working memory, which for a large survival model may be several
 * times its data. */
static void end_part(Fit *fit) {
  enum { MANY_ROWS = 50000 };
  if (fit->bundles.used_count >= MANY_ROWS) engine_forget(fit->query.execution->engine, NULL);
}

static bool run(Fit *fit, FitPart part, Estimate *estimate, Error *error) {
  const Statistic *statistic = &fit->program.statistic;
  const Type *type = statistic->parts[STATISTIC_START]->type->result->member;
  size_t done = field_named(type, "done"), problem = field_named(type, "problem"),
         blamed = field_named(type, "blamed");
  Value *state = call(fit, part, STATISTIC_START, make_uses(fit, part.uses, error), error);
  end_part(fit);
  while (state != NULL && !value_integer(state->items[0]->items[done], 0))
    state = call(fit, part, STATISTIC_STEP, state, error);
  end_part(fit);
  if (state == NULL) return false;
  size_t found = (size_t)value_integer(state->items[0]->items[problem], 0);
  if (found > 0) {
    json_object *words =
        json_item(json_object_object_get(fit->program.about, "problems"), found - 1);
    estimate->blamed =
        value_to_json(state->items[0]->items[blamed], type->fields[blamed].type, error);
    bool ok =
        estimate->blamed != NULL &&
        fit_problem_describe(&fit->design, words, estimate->blamed, &estimate->problem, error);
    if (!ok || !part.outlasts_separation || json_object_object_get(words, "runs_away") == NULL)
      return value_release(state), ok;
  }
  Value *result = call(fit, part, STATISTIC_FINISH, state, error);
  if (result != NULL)
    estimate->result =
        value_to_json(result, statistic->parts[STATISTIC_FINISH]->type->result, error);
  value_release(result);
  end_part(fit);
  return estimate->result != NULL;
}

bool fit_estimate(Fit *fit, FitPart part, Estimate *estimate, Error *error) {
  Sites *sites = &fit->query.execution->sites;
  if (is_at_sites(fit)) sites_choose(sites, part.clients, part.client_count);
  bool ok = (fit->design.time == NULL || risk_sets_prepare(fit, part, error)) &&
            run(fit, part, estimate, error);
  if (is_at_sites(fit)) sites_choose(sites, NULL, 0);
  return ok;
}

void estimate_destroy(Estimate *estimate) {
  json_object_put(estimate->result);
  json_object_put(estimate->blamed);
}
