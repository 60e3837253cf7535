/* Writes a design as JSON, for sites and for a saved fit, and reads it back. */
#include <string.h>

#include "data/formula/design.h"
#include "data/formula/expression.h"
#include "formats/json.h"

static const char *const outcome_names[] = {"number", "event", "survival", "none"};

static bool write_column(const Column *column, json_object *entry, Error *error) {
  return json_attach_text(entry, "name", column->name, error) &&
         json_attach_text(entry, "kind",
                          column->use == COLUMN_CATEGORY ? KIND_CATEGORY
                          : column->is_date              ? KIND_DATE
                                                         : KIND_NUMBER,
                          error) &&
         (column->date_order == ORDER_UNKNOWN ||
          json_attach_text(entry, "order", date_order_name(column->date_order), error)) &&
         (column->unit == NULL || json_attach_text(entry, "unit", column->unit, error));
}

bool design_write(const Design *design, json_object *json, Error *error) {
  if (!json_attach_text(json, "formula", design_formula(design), error) ||
      !json_attach_text(json, "outcome", outcome_names[design->outcome_kind], error) ||
      (design->weights != NULL &&
       !json_attach_text(json, "weights", design->weights->name, error)) ||
      (!isnan(design->event) && !json_attach_number(json, "event", design->event, error)))
    return false;
  json_object *columns = json_attach(json, "columns", json_object_new_array(), error),
              *factors = json_attach(json, "factors", json_object_new_array(), error);
  for (size_t i = 0; i < design->column_count; i++)
    if (!write_column(&design->columns[i],
                      json_attach(columns, NULL, json_object_new_object(), error), error))
      return false;
  for (size_t i = 0; i < design->covariates.count; i++) {
    const Covariate *each = design->covariates.items[i];
    if (!design_has_levels(design, each)) continue;
    json_object *entry = json_attach(factors, NULL, json_object_new_object(), error);
    if (!json_attach_text(entry, "name", each->name, error) ||
        !json_attach_texts(entry, "levels", each->levels.items, each->levels.count, error))
      return false;
  }
  return columns != NULL && factors != NULL;
}

static bool refuse(const char *part, Error *error) {
  return fail(error, HANSA_DATA_ERROR, "the model's design is damaged, in its '%s'", part);
}

static bool read_columns(Design *design, json_object *json, Error *error) {
  json_object *listed = json_object_object_get(json, "columns");
  size_t count = json_count(listed);
  if (count > (size_t)2 * MAX_COEFFICIENTS) return refuse("columns", error);
  Column *columns = arena_allocate(&design->arena, count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < count; i++) {
    json_object *entry = json_item(listed, i);
    const char *kind = json_member_text(entry, "kind"), *unit = json_member_text(entry, "unit");
    columns[i] =
        (Column){json_member_text(entry, "name"),
                 strcmp(kind, KIND_CATEGORY) == 0 ? COLUMN_CATEGORY : COLUMN_NUMBER,
                 .unit = *unit != '\0' ? unit : NULL, .is_date = strcmp(kind, KIND_DATE) == 0,
                 .date_order = date_order_named(json_member_text(entry, "order"))};
  }
  return columns != NULL && design_expand(design, columns, count, error);
}

static bool read_levels(Design *design, json_object *entry, Covariate *factor, Error *error) {
  json_object *listed = json_object_object_get(entry, "levels");
  size_t count = json_count(listed);
  if (count == 0 || strcmp(json_member_text(entry, "name"), factor->name) != 0)
    return refuse("factors", error);
  const char **levels = arena_allocate(&design->arena, count, sizeof *levels, error);
  for (size_t i = 0; levels != NULL && i < count; i++)
    if ((levels[i] = json_object_get_string(json_item(listed, i))) == NULL)
      return refuse("factors", error);
  factor->levels = (Names){levels, count};
  /* A reader takes a marker such as NA for a word where it is a known level. */
  Column *column =
      factor->value->kind == FORM_NAME ? (Column *)&design->columns[factor->value->column] : NULL;
  if (column != NULL && column->use == COLUMN_CATEGORY)
    column->levels = levels, column->level_count = count;
  return levels != NULL;
}

static void keep_event_names(Design *design) {
  static const char *const numbers[] = {"0", "1", "2"};
  const Covariate *outcome = design->outcome;
  if (design->outcome_kind != OUTCOME_EVENT || outcome == NULL || isnan(design->event)) return;
  size_t event = (size_t)design->event;
  if (outcome->is_factor && outcome->levels.count == 2) {
    design->event_names[0] = outcome->levels.items[1 - event];
    design->event_names[1] = outcome->levels.items[event];
  } else if (!outcome->is_factor) {
    design->event_names[0] = numbers[event - 1];
    design->event_names[1] = numbers[event];
  }
}

static void forget_outcome(Design *design) {
  keep_event_names(design);
  size_t kept = 0;
  design->is_for_prediction = true;
  /* A stratum has its own baseline, and no part in a relative risk. */
  for (; design->strata.count > 0; design->strata.count--)
    design->strata.items[design->strata.count - 1]->is_outcome = true;
  memset(design->is_used, 0, design->column_count);
  for (size_t i = 0; i < design->covariates.count; i++) {
    if (design->covariates.items[i]->is_outcome) continue;
    design->covariates.items[i]->place = kept;
    design->covariates.items[kept++] = design->covariates.items[i];
    expression_mark_columns(design->covariates.items[i]->form, design->is_used, true);
  }
  design->covariates.count = kept;
  design->outcome = design->non_events = design->entry = design->time = NULL;
  design->weights = design->client = NULL;
}

/* Each column is to be read as it was before. */
static bool ask_for_columns(Design *design, Error *error) {
  design->asks.count = 0;
  for (size_t i = 0; i < design->column_count; i++) {
    const Column *column = &design->columns[i];
    ColumnAsk ask = {column->name, "the model",
                     column->use == COLUMN_CATEGORY ? ASK_WORDS : ASK_NUMBERS, column};
    if (design->is_used[i] && !list_push(&design->asks, ask, error)) return false;
  }
  return true;
}

bool design_read(Design *design, json_object *json, bool reads_outcome, Error *error) {
  if (!json_object_is_type(json, json_type_object)) return refuse("design", error);
  if (!arena_adopt(&design->arena, json_release, json_object_get(json), error)) return false;
  size_t kind = 0, place = 0;
  while (kind < COUNT_OF(outcome_names) &&
         strcmp(outcome_names[kind], json_member_text(json, "outcome")) != 0)
    kind++;
  if (kind == COUNT_OF(outcome_names)) return refuse("outcome", error);
  if (!design_start(design, "the model's formula", json_member_text(json, "formula"),
                    json_object_get_string(json_object_object_get(json, "weights")),
                    (OutcomeKind)kind, error) ||
      !read_columns(design, json, error))
    return false;
  json_object *factors = json_object_object_get(json, "factors"),
              *event = json_object_object_get(json, "event");
  for (size_t i = 0; i < design->covariates.count; i++) {
    Covariate *each = design->covariates.items[i];
    if (design_has_levels(design, each) &&
        !read_levels(design, json_item(factors, place++), each, error))
      return false;
  }
  design->event = event != NULL ? json_object_get_double(event) : NAN;
  bool is_level = design->outcome != NULL && design->outcome->is_factor;
  if (is_level ? design->event != 0 && design->event != 1
               : event != NULL && design->event != 1 && design->event != 2)
    return refuse("event", error);
  if (!reads_outcome) forget_outcome(design);
  return design_list_coefficients(design, error) && ask_for_columns(design, error);
}
