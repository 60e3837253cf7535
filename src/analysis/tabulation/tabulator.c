#include "analysis/tabulation/tabulator.h"

#include <math.h>

#include "coordinator/agreement_columns.h"
#include "coordinator/withheld.h"
#include "ir/computation.h"

/* With no column, they are the groups. */
static bool add_levels_here(const GroupedFrame *grouped, const ChosenColumn *column,
                            Inventory *inventory, Error *error) {
  const Levels *names = column != NULL ? &column->levels : &grouped->groups;
  if (names->texts.count == 0) return true;
  int64_t *rows = arena_allocate(inventory->arena, names->texts.count, sizeof *rows, error);
  for (size_t row = 0; rows != NULL && row < grouped->frame.row_count; row++)
    if (column == NULL)
      rows[grouped->group_of[row]]++;
    else if (!isnan(column->cells[row]))
      rows[chosen_level(column, row)]++;
  return rows != NULL && inventory_add_levels(inventory, column, names, rows, error);
}

static bool agree_here(Tabulator *tabulator, const AnalysisRequest *request, Error *error) {
  const GroupedFrame *grouped = &tabulator->grouped;
  Inventory inventory = {.arena = tabulator_arena(tabulator)};
  bool ok = grouped_frame_read(&tabulator->grouped, &request->query, &request->data, error) &&
            inventory_add_columns(&inventory, grouped, error) &&
            add_levels_here(grouped, NULL, &inventory, error);
  for (size_t i = 0; ok && i < grouped->columns.count; i++)
    ok = add_levels_here(grouped, &grouped->columns.items[i], &inventory, error);
  ok = ok &&
       tabulator_agree(tabulator, (KeyCounts){inventory.keys.items, inventory.keys.count}, error);
  memory_free(inventory.keys.items);
  return ok;
}

static bool agree_with_sites(Tabulator *tabulator, const AnalysisRequest *request, Error *error) {
  Query *query = &tabulator->query;
  Arena *arena = tabulator_arena(tabulator);
  KeyCounts keys;
  char **names = arena_allocate(arena, 1, sizeof *names, error);
  if (names == NULL || !query_read(query, &request->data, OBSERVE_KEYS, error) ||
      !column_lists_check_query(query, error) || !query_keys(query, true, false, &keys, error) ||
      (query->undecoded != 0 &&
       !fail(error, HANSA_LIMIT_ERROR, "the columns have too many different values to list")) ||
      !tabulator_agree(tabulator, keys, error) ||
      (*names = tabulation_write(&tabulator->tabulation, arena, error)) == NULL)
    return false;
  query->request->names = names;
  query->request->n_names = 1;
  return true;
}

bool tabulator_open(Tabulator *tabulator, Job *job, Execution *execution, const Flags *flags,
                    const AnalysisRequest *request, Error *error) {
  *tabulator = (Tabulator){
      .name = request->query.name, .level = request->level, .notes = json_object_new_array()};
  return query_open(&tabulator->query, job, execution, flags, error) &&
         (execution_has_sites(execution) ? agree_with_sites : agree_here)(tabulator, request,
                                                                          error);
}

void tabulator_close(Tabulator *tabulator) {
  for (size_t i = 0; i < tabulator->compiled.count; i++)
    value_release(tabulator->compiled.items[i].computation);
  memory_free(tabulator->compiled.items);
  json_object_put(tabulator->notes);
  memory_free(tabulator->tabulation.columns.items);
  query_close(&tabulator->query);
  grouped_frame_destroy(&tabulator->grouped);
}

const Value *tabulator_ask(Tabulator *tabulator, const char *function, bool of_counts,
                           Error *error) {
  Query *query = &tabulator->query;
  const Tabulation *tabulation = &tabulator->tabulation;
  query->group_count = of_counts ? tabulation->count_places : tabulation->number_places;
  Value *here = NULL;
  if (!tabulator_has_sites(tabulator) &&
      (here = cell_clients(&tabulator->grouped, tabulation, of_counts, tabulator_arena(tabulator),
                           error)) == NULL)
    return NULL;
  return query_clients(query, function, cell_clients_type(query->job->types, error), here, error);
}

/* ---- At the server ---- */

static Value *find_computation(Tabulator *tabulator, const char *module, const char *function,
                               Error *error) {
  for (size_t i = 0; i < tabulator->compiled.count; i++)
    if (strcmp(tabulator->compiled.items[i].name, function) == 0)
      return tabulator->compiled.items[i].computation;
  Compilation *compilation = &tabulator->query.compilation;
  Workspace *workspace = compilation->workspace;
  const Node *lambda = module_compile(workspace, module_from_library(workspace, module), function);
  Value *made = compilation_computation(compilation, lambda);
  if (made != NULL && list_push(&tabulator->compiled, ((Compiled){function, made}), error))
    return made;
  return value_release(made), NULL;
}

Computed tabulator_compute(Tabulator *tabulator, const char *module, const char *function,
                           Value *argument, Error *error) {
  Value *computation =
      argument != NULL ? find_computation(tabulator, module, function, error) : NULL;
  if (computation == NULL) return value_release(argument), (Computed){0};
  Value *result = execution_call_here(tabulator->query.execution, computation, argument, error);
  return (Computed){arena_keep(tabulator_arena(tabulator), result, error),
                    computation_type(computation)->result};
}

Computed computed_field(Computed computed, const char *name) {
  size_t index = type_find_field(computed.type, name);
  return (Computed){computed.value->items[index], computed.type->fields[index].type};
}

const double *computed_numbers(Computed computed, const char *name) {
  return computed_field(computed, name).value->data;
}

json_object *computed_attach(json_object *parent, const char *key, const char *name,
                             Computed computed, Error *error) {
  json_object *object = json_attach(parent, key, json_object_new_object(), error);
  bool ok = object != NULL && (name == NULL || json_attach_text(object, "name", name, error));
  for (size_t i = 0; ok && i < computed.type->count; i++)
    ok = json_attach_number(object, computed.type->fields[i].name,
                            *(const double *)computed.value->items[i]->data, error);
  return ok ? object : NULL;
}

/* ---- The answer ---- */

json_object *tabulator_begin_answer(const Tabulator *tabulator, Error *error) {
  json_object *answer = json_object_new_object();
  if (json_attach_text(answer, "query", tabulator->name, error) &&
      (tabulator->group_by == NULL ||
       json_attach_text(answer, "group_by", tabulator->group_by, error)))
    return answer;
  return json_object_put(answer), NULL;
}

bool tabulator_end_answer(const Tabulator *tabulator, json_object *answer, Text *method,
                          Error *error) {
  size_t sites = tabulator->query.execution->sites.count;
  if (sites > 0)
    text_add(method, " The rows stayed at %zu site%s, which gave only counts and sums.", sites,
             sites == 1 ? "" : "s");
  if (tabulator->query.withheld != NULL)
    text_add(method, " Some values were withheld or estimated, to protect individuals.");
  return json_attach_built(answer, "method", method, error) &&
         (json_count(tabulator->notes) == 0 ||
          json_attach(answer, "notes", json_object_get(tabulator->notes), error) != NULL) &&
         withheld_attach(tabulator->query.withheld, answer, error);
}
