#include "coordinator/comparison/site_columns.h"

#include <string.h>

#include "clients/client_request.h"
#include "coordinator/agreement_columns.h"
#include "coordinator/withheld.h"
#include "data/cells/spellings.h"
#include "data/cells/unicode.h"

void site_columns_destroy(SiteColumns *all) {
  for (size_t i = 0; i < all->columns.count; i++) memory_free(all->columns.items[i]->unowned.items);
  memory_free((void *)all->columns.items);
  map_destroy(&all->by_name);
  arena_destroy(&all->arena);
  query_close(&all->query);
}

bool site_column_is_usable(const SiteColumn *column) {
  static const char *const kinds[] = {KIND_NUMBER, KIND_DATE, KIND_CATEGORY, KIND_EMPTY};
  return column->name != NULL && names_hold((Names){kinds, COUNT_OF(kinds)}, column->kind);
}

/* NULL if no site has it, and after a failure. */
static SharedColumn *site_columns_find(SiteColumns *all, const char *name, Error *error) {
  const char *key = unicode_fold(name, &all->arena, error);
  return key != NULL ? map_get_bytes(&all->by_name, key, strlen(key)) : NULL;
}

bool site_columns_start_request(SiteColumns *all, Names names) {
  Query *query = &all->query;
  query->request = client_request_create(&query->packer, query->job, query->flags, true);
  if (query->request == NULL) return false;
  query->request->only_describes = true;
  query->request->names = (char **)names.items;
  query->request->n_names = names.count;
  return client_request_set_batch(&query->packer, query->request, all->batch);
}

bool shared_column_levels(SiteColumns *all, const SharedColumn *column, Names *levels,
                          Error *error) {
  Spellings spellings = {.texts.arena = &all->arena};
  bool ok = true;
  for (size_t i = 0; i < all->site_count + column->unowned.count; i++) {
    Names own = i < all->site_count ? column->at[i].levels
                                    : column->unowned.items[i - all->site_count].levels;
    for (size_t j = 0; ok && j < own.count; j++)
      ok = spellings_add(&spellings, own.items[j], 1, &(uint32_t){0}, error);
  }
  uint32_t *marks = ok && spellings_join(&spellings, &(bool){false}, error)
                        ? arena_allocate(&all->arena, spellings.uses.count, sizeof *marks, error)
                        : NULL;
  for (size_t i = 0; marks != NULL && i < spellings.uses.count; i++)
    marks[spellings.uses.items[i].usual] = 1;
  ok = marks != NULL && levels_sort(&spellings.texts, marks, &levels->items, &levels->count, error);
  spellings_destroy(&spellings);
  return ok;
}

/* ---- The lists ---- */

/* A site's second column of much the same name, such as Age beside age, goes by its exact one. */
static SiteColumn *add_column(SiteColumns *all, size_t site, const char *name, const char *kind,
                              Error *error) {
  const char *key = unicode_fold(name, &all->arena, error);
  if (key == NULL) return NULL;
  size_t length = strlen(key);
  SharedColumn *shared = map_get_bytes(&all->by_name, key, length);
  if (shared != NULL && shared->at[site].name != NULL)
    shared = map_get_bytes(&all->by_name, key = name, length = strlen(name) + 1);
  if (shared == NULL && ((shared = arena_copy(&all->arena, &(SharedColumn){.name = name}, 1,
                                              sizeof *shared, error)) == NULL ||
                         (shared->at = arena_allocate(&all->arena, all->site_count,
                                                      sizeof(SiteColumn), error)) == NULL ||
                         !list_push(&all->columns, shared, error) ||
                         !map_put_bytes(&all->by_name, key, length, shared, error)))
    return NULL;
  shared->at[site] = (SiteColumn){name, .kind = kind};
  return &shared->at[site];
}

/* A schema's number is centred between its bounds, and scaled by a quarter of their distance. */
static bool take_schema_entry(Arena *arena, json_object *entry, const char *key, SiteColumn *column,
                              Error *error) {
  double mean = json_member_number(entry, "mean"), scale = json_member_number(entry, "scale");
  column->has_bounds = isfinite(mean) && isfinite(scale);
  column->low = mean - 2 * scale;
  column->high = mean + 2 * scale;
  json_object *levels = json_object_object_get(entry, key);
  const char **texts = arena_allocate(arena, json_count(levels), sizeof *texts, error);
  column->levels.items = texts;
  for (size_t i = 0; texts != NULL && i < json_count(levels); i++)
    if (json_item(levels, i) != NULL)
      texts[column->levels.count++] = json_object_get_string(json_item(levels, i));
  return texts != NULL;
}

/* A list has a label's name, and a description an object. Several come in an array. */
static bool take_labels(SiteColumns *all, size_t place, Error *error) {
  ListedSite *site = &all->sites[place];
  json_object *label = json_object_object_get(site->list, "labels");
  if (label == NULL) label = json_object_object_get(site->list, "label");
  size_t count = json_count(label) > 0 ? json_count(label) : label != NULL;
  const char **names = arena_allocate(&all->arena, count, sizeof *names, error);
  site->labels = (Names){names, count};
  site->positive = json_object_get_string(
      json_object_object_get(site->has_schema ? label : site->list, "positive"));
  for (size_t i = 0; names != NULL && i < count; i++) {
    json_object *entry = json_count(label) > 0 ? json_item(label, i) : label;
    names[i] = json_object_is_type(entry, json_type_string) ? json_object_get_string(entry)
                                                            : json_member_text(entry, "name");
    bool is_quantity = json_object_object_get(entry, "scale") != NULL ||
                       json_member_flag(site->list, "is_quantity");
    SiteColumn *column =
        add_column(all, place, names[i], is_quantity ? KIND_NUMBER : KIND_CATEGORY, error);
    if (column == NULL || (site->positive == NULL &&
                           !take_schema_entry(&all->arena, entry, "classes", column, error)))
      return false;
    column->is_label = true;
  }
  return names != NULL;
}

static bool take_plain_columns(SiteColumns *all, size_t place, Error *error) {
  ListedSite *site = &all->sites[place];
  json_object *batch = json_object_object_get(site->list, "batch");
  if (json_count(batch) > 0 && !batch_columns_read(batch, &all->arena, &site->batch, error))
    return fail_note(error, "from %s", site->worker->link.label);
  for (const BatchColumn *plain = site->batch.items; plain < site->batch.items + site->batch.count;
       plain++)
    for (size_t i = 0; plain->encoding == ENCODING_PLAIN && i < plain->sources.count; i++) {
      SiteColumn *column = add_column(all, place, plain->sources.items[i], KIND_NUMBER, error);
      if (column == NULL) return false;
      column->is_label = !plain->is_input;
      column->plain = plain;
    }
  return true;
}

static bool take_list(SiteColumns *all, size_t place, Error *error) {
  ListedSite *site = &all->sites[place];
  json_object *description = json_object_object_get(site->list, "description"),
              *readings = json_object_object_get(site->list, "readings");
  if ((site->has_schema = description != NULL)) site->list = description;
  json_object *columns = json_object_object_get(site->list, "columns");
  for (size_t i = 0; i < json_count(columns); i++) {
    json_object *entry = json_item(columns, i);
    SiteColumn *column = add_column(all, place, json_member_text(entry, "name"),
                                    json_member_text(entry, "kind"), error);
    if (column == NULL || !take_schema_entry(&all->arena, entry, "levels", column, error))
      return false;
  }
  if (!take_labels(all, place, error) || !take_plain_columns(all, place, error)) return false;
  for (size_t i = 0; i < json_count(readings) && error->status == HANSA_OK; i++) {
    json_object *reading = json_item(readings, i);
    SharedColumn *shared = site_columns_find(all, json_member_text(reading, "column"), error);
    if (shared != NULL) shared->at[place].reading = reading;
  }
  return error->status == HANSA_OK;
}

/* Whether the failure is a site's, and the others' answers still stand. */
static bool is_of_site(const Error *error) {
  return error->status != HANSA_NO_MEMORY && error->status != HANSA_CANCELLED;
}

static bool ask_for_lists(SiteColumns *all, Error *error) {
  Inquiry *inquiries =
      site_columns_start_request(all, (Names){0}) ? column_lists_inquire(&all->query) : NULL;
  size_t refused = 0;
  bool ok = inquiries != NULL;
  for (size_t i = 0; inquiries != NULL && i < all->site_count; i++) {
    ListedSite *site = &all->sites[i];
    site->worker = all->query.execution->sites.all[i];
    if (ok && inquiries[i].response == NULL && is_of_site(&inquiries[i].error))
      site->refusal = &inquiries[i].error, refused++;
    else
      ok = ok && column_list_take(&inquiries[i], &all->arena, &site->list, error) &&
           take_list(all, i, error);
    wire_free(inquiries[i].response);
  }
  if (ok && refused == all->site_count) *error = inquiries->error;
  return ok && refused < all->site_count;
}

/* ---- The levels ---- */

/* The column whose levels are at that place, or NULL. A label is known only if the sites have the
 * same. With --positive, the classes are the test's, and the label's own words come apart. */
static SharedColumn *column_at(SiteColumns *all, const uint32_t *chosen, size_t count, Names names,
                               size_t place, Error *error) {
  if (place >= PLACE_FIRST_COLUMN)
    return place - PLACE_FIRST_COLUMN < names.count
               ? site_columns_find(all, names.items[place - PLACE_FIRST_COLUMN], error)
               : NULL;
  SharedColumn *found = NULL;
  for (size_t i = 0; i < count; i++) {
    const ListedSite *site = &all->sites[chosen[i]];
    if (site->labels.count == 0) continue;
    SharedColumn *own = site_columns_find(all, site->labels.items[0], error);
    if ((found != NULL && own != found) || (site->positive != NULL && place == PLACE_CLASSES))
      return NULL;
    found = own;
  }
  return found;
}

/* Those that a training at these sites would read. */
static Names list_features(SiteColumns *all, const uint32_t *chosen, size_t count, Error *error) {
  const char **names = arena_allocate(&all->arena, all->columns.count, sizeof *names, error);
  size_t found = 0;
  for (size_t i = 0; names != NULL && i < all->columns.count; i++) {
    const SiteColumn *at = all->columns.items[i]->at;
    bool is_feature = true;
    for (size_t j = 0; j < count; j++)
      is_feature &= site_column_is_usable(&at[chosen[j]]) && !at[chosen[j]].is_label &&
                    at[chosen[j]].plain == NULL;
    if (is_feature) names[found++] = at[chosen[0]].name;
  }
  return (Names){names, found};
}

static bool has_categories(const SiteColumns *all, size_t site) {
  bool found = false;
  for (size_t i = 0; i < all->columns.count; i++) {
    const SiteColumn *column = &all->columns.items[i]->at[site];
    found |= column->name != NULL && strcmp(column->kind, KIND_CATEGORY) == 0;
  }
  return found;
}

static bool add_unowned(SharedColumn *shared, LevelSet set, Error *error) {
  if (!list_push(&shared->unowned, set, error)) return false;
  LevelSet *first = shared->unowned.items;
  if (set.site_count > first->site_count) first[shared->unowned.count - 1] = *first, *first = set;
  return true;
}

static bool ask_for_levels(SiteColumns *all, const uint32_t *chosen, size_t count, Error *error) {
  Query *query = &all->query;
  Sites *sites = &query->execution->sites;
  Names names = list_features(all, chosen, count, error);
  if (names.items == NULL || !site_columns_start_request(all, names)) return false;
  query->request->kind = WIRE__CLIENT_REQUEST__KIND__LEVELS;
  size_t set_count = 0;
  sites_choose(sites, chosen, count);
  const LevelSet *sets = level_sets_ask(query, &all->arena, &set_count, error);
  sites_choose(sites, NULL, 0);
  if (sets == NULL) {
    Error cause = *error;
    if (!is_of_site(error)) return false;
    *error = (Error){0};
    return withheld_add(query, error, "Some levels are not shown: %s.", cause.message);
  }
  for (const LevelSet *set = sets; set < sets + set_count && error->status == HANSA_OK; set++) {
    SharedColumn *shared = column_at(all, chosen, count, names, set->place, error);
    if (shared != NULL && !sites->masks) shared->at[chosen[0]].levels = set->levels;
    if (shared != NULL && sites->masks && !add_unowned(shared, *set, error)) return false;
  }
  return error->status == HANSA_OK;
}

/* Under masks no site is asked alone, since its levels could then be taken from the sum. One with a
 * schema has listed its levels already, and one with a budget gives no exact sum. */
static bool find_levels(SiteColumns *all, Error *error) {
  bool masks = all->query.execution->sites.masks, is_needed = false;
  uint32_t *chosen = arena_allocate(&all->arena, all->site_count, sizeof *chosen, error);
  size_t count = 0;
  for (uint32_t i = 0; chosen != NULL && i < all->site_count; i++) {
    const ListedSite *site = &all->sites[i];
    if (site->refusal != NULL || site->worker->has_budget) continue;
    bool is_unknown = !site->has_schema && has_categories(all, i);
    is_needed |= is_unknown;
    chosen[count++] = i;
    if (!masks && is_unknown && !ask_for_levels(all, &i, 1, error)) return false;
  }
  return chosen != NULL &&
         (!masks || !is_needed ||
          (withheld_add(&all->query, error,
                        "The sums are masked, so levels are known only for the columns that all "
                        "the sites offer, and not which site has which.") &&
           ask_for_levels(all, chosen, count, error)));
}

bool site_columns_ask(SiteColumns *all, Job *job, Execution *execution, const Flags *flags,
                      const BatchColumns *batch, Error *error) {
  *all = (SiteColumns){.batch = batch, .site_count = execution->sites.count};
  if (!query_open(&all->query, job, execution, flags, error)) return false;
  all->query.min_rows = sites_min_rows(&execution->sites);
  all->sites = arena_allocate(&all->arena, all->site_count, sizeof *all->sites, error);
  return all->sites != NULL && ask_for_lists(all, error) && find_levels(all, error);
}
