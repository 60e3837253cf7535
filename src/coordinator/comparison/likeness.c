#include "coordinator/comparison/likeness.h"

#include <string.h>

#include "clients/client_request.h"
#include "coordinator/agreement_scaling.h"

static bool is_of_kind(const SiteColumn *column, const char *kind) {
  return strcmp(column->kind, kind) == 0;
}

/* The site that says most of the column: one with a schema, or else one whose label it is. Gives
 * false if some site cannot use the column, or has it as another kind. */
static bool find_witness(const SiteColumns *all, const SharedColumn *column, size_t *witness) {
  const char *kind = NULL;
  int best = 0;
  for (size_t i = 0; i < all->site_count; i++) {
    const SiteColumn *own = &column->at[i];
    if (!site_column_is_usable(own)) return false;
    if (is_of_kind(own, KIND_EMPTY)) continue;
    if (!own->is_label && kind != NULL && !is_of_kind(own, kind)) return false;
    if (!own->is_label) kind = own->kind;
    int worth =
        1 + 4 * all->sites[i].has_schema + own->is_label * (1 + is_of_kind(own, KIND_NUMBER));
    if (worth > best) best = worth, *witness = i;
  }
  return best > 0;
}

static bool has_quantity(const ListedSite *site) {
  return json_member_flag(site->list, "is_quantity");
}

static bool have_same_labels(const SiteColumns *all, size_t first, size_t second) {
  bool same = true;
  for (size_t i = 0; i < all->columns.count; i++)
    same &= all->columns.items[i]->at[first].is_label == all->columns.items[i]->at[second].is_label;
  return same;
}

/* The features, as a training at all the sites would name them. */
static bool list_features(SiteColumns *all, Dataset *draft, Error *error) {
  Column *columns = arena_allocate(&all->arena, all->columns.count, sizeof *columns, error);
  for (size_t i = 0, witness; columns != NULL && i < all->columns.count; i++) {
    const SharedColumn *column = all->columns.items[i];
    if (find_witness(all, column, &witness) && !column->at[witness].is_label &&
        column->at[witness].plain == NULL)
      columns[draft->column_count++] = (Column){column->name, .use = COLUMN_NUMBER};
  }
  return (draft->columns = columns) != NULL;
}

/* A sum has a place for each label that is a quantity, so only sites with the same can share one.
 */
static bool measure(SiteColumns *all, Dataset *draft, Error *error) {
  Query *query = &all->query;
  size_t first = 0, count = 0;
  while (first < all->site_count && !has_quantity(&all->sites[first])) first++;
  uint32_t *chosen = arena_allocate(&all->arena, all->site_count, sizeof *chosen, error);
  if (chosen == NULL || !list_features(all, draft, error) ||
      !site_columns_start_request(all, (Names){0}) ||
      !client_request_name_columns(&query->packer, query->request, draft) ||
      (first < all->site_count &&
       !dataset_set_label_columns(draft, all->sites[first].labels, error)))
    return false;
  BatchColumns quantity = batch_columns_usual(ENCODING_STANDARDISED);
  for (uint32_t i = 0; i < all->site_count; i++) {
    if (first < all->site_count && !have_same_labels(all, first, i)) continue;
    chosen[count++] = i;
    if (first < all->site_count && !has_quantity(&all->sites[i]) &&
        !client_request_set_batch(&query->packer, query->request, &quantity))
      return false;
  }
  sites_choose(&query->execution->sites, chosen, count);
  bool ok = scaling_agree(query, draft, error);
  sites_choose(&query->execution->sites, NULL, 0);
  return ok;
}

static Moments moments_of(const Dataset *draft, const SharedColumn *column, const SiteColumn *own) {
  for (size_t i = 0; i < draft->column_count; i++)
    if (draft->columns[i].name == column->name) return draft->columns[i].moments;
  for (size_t i = 0; i < tallied_label_count(draft); i++)
    if (strcmp(draft->label_columns[i].name, own->name) == 0)
      return draft->label_columns[i].moments;
  return (Moments){0};
}

/* Leaves `made` with no name if too little is known. */
static bool describe(SiteColumns *all, const Dataset *draft, const SharedColumn *column,
                     MadeUpRows *rows, MadeUpColumn *made, Error *error) {
  size_t witness;
  if (!find_witness(all, column, &witness)) return true;
  const SiteColumn *own = &column->at[witness];
  const ListedSite *site = &all->sites[witness];
  const char *positive = own->is_label ? site->positive : NULL;
  bool is_date = is_of_kind(own, KIND_DATE);
  Names levels = own->levels;
  if ((!site->has_schema || levels.count == 0) &&
      !shared_column_levels(all, column, &levels, error))
    return false;
  Moments moments = moments_of(draft, column, own);
  if (own->plain != NULL)
    *made = made_up_for_task(column->name, own->plain);
  else if (own->has_bounds)
    *made = made_up_between(column->name, own->low, own->high,
                            own->low == rint(own->low) && own->high == rint(own->high), is_date);
  else if (positive != NULL && levels.count < 2)
    *made = made_up_for_test(column->name, positive, &rows->arena, error);
  else if (is_of_kind(own, KIND_CATEGORY) && levels.count > 0)
    *made = (MadeUpColumn){column->name, .levels = levels};
  else if (!is_of_kind(own, KIND_CATEGORY) && moments.count > 0)
    *made = made_up_like(column->name, moments, is_date);
  return error->status == HANSA_OK;
}

/* Where the sites' labels differ, the rows have those of the first that names any. */
static size_t find_labelled_site(const SiteColumns *all) {
  for (size_t site = 0; site < all->site_count; site++)
    for (size_t i = 0; i < all->columns.count; i++)
      if (all->columns.items[i]->at[site].is_label) return site;
  return 0;
}

static bool add_columns(SiteColumns *all, const Dataset *draft, MadeUpRows *rows, Error *error) {
  const char **left_out = arena_allocate(&all->arena, all->columns.count, sizeof(char *), error);
  size_t count = 0, labelled = find_labelled_site(all);
  const char *task = json_member_text(all->sites[labelled].list, "task");
  rows->positive = all->sites[labelled].positive;
  if (rows->task == NULL && *task != '\0') rows->task = task;
  for (size_t i = 0; left_out != NULL && i < all->columns.count; i++) {
    MadeUpColumn made = {0};
    if (!describe(all, draft, all->columns.items[i], rows, &made, error)) return false;
    made.is_label = all->columns.items[i]->at[labelled].is_label;
    if (made.name != NULL && !list_push(&rows->columns, made, error)) return false;
    if (made.name == NULL) left_out[count++] = all->columns.items[i]->name;
  }
  if (count > 0)
    job_say(all->query.job, HANSA_EVENT_WARNING,
            "columns left out, as some site lacks or withholds them, has another kind, or shows no "
            "value: %s",
            list_names(left_out, count).text);
  return left_out != NULL;
}

bool likeness_find(SiteColumns *all, MadeUpRows *rows, Error *error) {
  bool has_schema = false;
  for (const ListedSite *site = all->sites; site < all->sites + all->site_count; site++) {
    if (site->refusal != NULL) return *error = *site->refusal, false;
    if (strcmp(json_member_text(site->list, "format"), "table") != 0) {
      error_set(error, HANSA_DATA_ERROR, "%s has arrays, and made-up rows are a table",
                site->worker->link.label);
      return fail_hint(error, "try the job on `synthetic`, or on arrays of your own");
    }
    has_schema |= site->has_schema;
  }
  /* A schema covers every column that all the sites have, so there is nothing to ask. */
  Dataset draft = {0};
  bool ok = (has_schema || measure(all, &draft, error)) && add_columns(all, &draft, rows, error);
  arena_destroy(&draft.arena);
  return ok;
}
