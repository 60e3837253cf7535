#include "coordinator/agreement_design.h"

#include <string.h>

#include "clients/client_request.h"
#include "clients/fit_program.h"
#include "coordinator/agreement_columns.h"
#include "coordinator/agreement_levels.h"
#include "coordinator/withheld.h"

/* A site's message has no caret, so one is put under the column that it names. */
static bool point_at_column(const Design *design, Error *error) {
  static const char lacks[] = "has no column '";
  const char *name = strstr(error->message, lacks);
  for (size_t i = 0; name != NULL && i < design->asks.count; i++) {
    const char *own = design->asks.items[i].name, *rest = name + strlen(lacks);
    if (strncmp(rest, own, strlen(own)) == 0 && rest[strlen(own)] == '\'')
      error_locate(error, design->asked_at.items[i]->span);
  }
  return false;
}

static bool agree_on_columns(Query *query, Design *design, Error *error) {
  const Sites *sites = &query->execution->sites;
  Dataset *draft = query->dataset;
  json_object **lists = column_lists_ask(query, &draft->arena, error);
  if (lists == NULL) return point_at_column(design, error);
  for (size_t i = 0; i < sites->count; i++)
    design->outcome_values |=
        (unsigned)json_object_get_int(json_object_object_get(lists[i], "outcome_values"));
  return column_lists_combine_columns(&(ColumnLists){sites->all, lists, sites->count, true},
                                      query->job, draft, error) &&
         design_expand(design, draft->columns, draft->column_count, error);
}

bool design_refuse_curves(const Query *query, Error *error) {
  error_set(error, HANSA_DATA_ERROR,
            "there is no curve: at every site, each group has fewer than %zu events, or fewer than "
            "%zu rows without one",
            query->min_rows, query->min_rows);
  return fail_hint(error, "use fewer groups, or ask the sites' owners for a lower --min-rows");
}

/* Each factor stands as a column of the draft, since the design has its own by now. */
static bool agree_on_levels(Query *query, Design *design, Error *error) {
  Dataset *draft = query->dataset;
  Column *factors = arena_allocate(&draft->arena, design->covariates.count, sizeof *factors, error);
  if ((draft->columns = factors) == NULL) return false;
  draft->column_count = 0;
  for (size_t i = 0; i < design->covariates.count; i++)
    if (design_has_levels(design, design->covariates.items[i]))
      factors[draft->column_count++] =
          (Column){design->covariates.items[i]->name, .use = COLUMN_CATEGORY};
  query->request->kind = WIRE__CLIENT_REQUEST__KIND__LEVELS;
  if (draft->column_count > 0 &&
      !client_request_name_columns(&query->packer, query->request, draft))
    return false;
  /* Sites know a factor by its term, and their flags by its column. */
  for (size_t i = 0, place = 0; i < design->covariates.count; i++) {
    const Covariate *each = design->covariates.items[i];
    if (design_has_levels(design, each))
      factors[place++].name = each->value->kind == FORM_NAME ? each->value->text : each->name;
  }
  if (draft->column_count > 0 && !levels_agree(query, draft, false, error)) return false;
  for (size_t i = 0; i < design->covariates.count; i++) {
    Covariate *each = design->covariates.items[i];
    if (design_has_levels(design, each) && (each->levels = column_levels(factors++)).count == 0)
      return design->time != NULL && design->terms.count == 0 && query->min_rows > 0
                 ? design_refuse_curves(query, error)
                 : fail(error, HANSA_DATA_ERROR,
                        "no site has a row with every column of the model");
  }
  return true;
}

bool design_send(Query *query, const Design *design, Error *error) {
  json_object *json = json_object_new_object();
  const char *text = design_write(design, json, error) ? json_text(json, false, error) : NULL;
  char *copy =
      text != NULL ? arena_copy_text(&query->packer.arena, text, strlen(text), error) : NULL;
  json_object_put(json);
  if (copy != NULL) query->request->description = copy;
  query->request->n_names = 0;
  query->question.function = NULL;
  return copy != NULL;
}

bool design_agree(Query *query, Design *design, Names references, Error *error) {
  if (!query_start_request(query) || (query->dataset = dataset_create(NULL, error)) == NULL)
    return false;
  query->request->has_design = true;
  return agree_on_columns(query, design, error) && agree_on_levels(query, design, error) &&
         design_finish(design, references, error) && design_send(query, design, error);
}

static bool tell_of_curves(Query *query, const Value *counts, Error *error) {
  int binned = (int)value_integer(counts, WITHHELD_TIMES),
      thin = (int)value_integer(counts, WITHHELD_GROUPS);
  query->has_bands = binned > 0;
  return (binned == 0 ||
          withheld_add(
              query, error,
              "%d of the sites binned their times. They sorted each group's events, and its "
              "censorings, into bands of %zu or a few more, and gave one round time for each band. "
              "The curve and the medians are estimates from those, so their intervals are wider.",
              binned, query->min_rows)) &&
         (thin == 0 ||
          withheld_add(query, error,
                       "%d of the sites left out a group, or all their rows, since fewer than %zu "
                       "of its rows there had the event, or fewer than %zu did not. The answer is "
                       "about the rest, and may differ from that for everyone.",
                       thin, query->min_rows, query->min_rows));
}

bool design_ask_withheld(Query *query, const Design *design, size_t *left_out, Error *error) {
  const Value *counts =
      query_withheld(query, WITHHELD_FIRST_COVARIATE + design->covariates.count, error);
  if (counts == NULL) return false;
  *left_out = (size_t)value_integer(counts, LEFT_OUT_ROWS);
  for (size_t i = 0; i < design->covariates.count; i++) {
    int sites = (int)value_integer(counts, WITHHELD_FIRST_COVARIATE + i);
    if (sites > 0 && !withheld_add(query, error,
                                   "%d of the sites left out rows whose value of '%.200s', alone "
                                   "or with another term's, is shared by fewer than %zu.",
                                   sites, design->covariates.items[i]->name, query->min_rows))
      return false;
  }
  if (!tell_of_curves(query, counts, error)) return false;
  int sites = (int)value_integer(counts, WITHHELD_COVER);
  return sites == 0 ||
         withheld_add(
             query, error,
             "%d of the sites had a few rows that the model could not use, and left out some more "
             "at random so that subtraction cannot recover those. The answer is about the rest. A "
             "site whose owner approves the job leaves out no more for missing values.",
             sites);
}
