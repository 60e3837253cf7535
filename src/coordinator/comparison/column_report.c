#include "coordinator/comparison/column_report.h"

#include <string.h>

#include "coordinator/comparison/differences.h"
#include "coordinator/withheld.h"

static bool attach_site(const ListedSite *site, json_object *sites, Error *error) {
  json_object *entry = json_attach(sites, NULL, json_object_new_object(), error);
  const Worker *worker = site->worker;
  return json_attach_text(entry, "name", worker->name, error) &&
         json_attach(entry, "min_rows", json_object_new_uint64(worker->min_rows), error) != NULL &&
         json_attach_flag(entry, "requires_masks", worker->requires_masking, error) &&
         json_attach_flag(entry, "has_budget", worker->has_budget, error) &&
         json_attach_flag(entry, "has_schema", site->has_schema, error) &&
         (site->positive == NULL || json_attach_text(entry, "positive", site->positive, error)) &&
         (site->refusal == NULL ||
          (json_attach_text(entry, "error", site->refusal->message, error) &&
           json_attach_text(entry, "hint", site->refusal->hint, error)));
}

static bool attach_bound(json_object *entry, const char *key, const SiteColumn *column,
                         double bound, Error *error) {
  return strcmp(column->kind, KIND_DATE) == 0
             ? json_attach_text(entry, key, date_spell(bound).text, error)
             : json_attach_number(entry, key, bound, error);
}

static bool attach_own(const SiteColumn *column, const char *site, json_object *sites,
                       Error *error) {
  json_object *entry = json_attach(sites, site, json_object_new_object(), error);
  if (column->name == NULL) return json_attach_text(entry, "kind", "absent", error);
  const char *unit = json_member_text(column->reading, "unit");
  return json_attach_text(entry, "name", column->name, error) &&
         json_attach_text(entry, "kind", column->kind, error) &&
         (!column->is_label || json_attach_flag(entry, "label", true, error)) &&
         (*unit == '\0' || json_attach_text(entry, "unit", unit, error)) &&
         (column->levels.count == 0 ||
          json_attach_texts(entry, "levels", column->levels.items, column->levels.count, error)) &&
         (!column->has_bounds || (attach_bound(entry, "min", column, column->low, error) &&
                                  attach_bound(entry, "max", column, column->high, error)));
}

static bool attach_column(SiteColumns *all, const SharedColumn *column, json_object *columns,
                          Error *error) {
  json_object *entry = json_attach(columns, NULL, json_object_new_object(), error);
  Names levels;
  if (!shared_column_levels(all, column, &levels, error) ||
      !json_attach_text(entry, "name", column->name, error) ||
      (levels.count > 0 && !json_attach_texts(entry, "levels", levels.items, levels.count, error)))
    return false;
  json_object *sites = json_attach(entry, "sites", json_object_new_object(), error);
  for (size_t i = 0; i < all->site_count; i++)
    if (all->sites[i].refusal == NULL &&
        !attach_own(&column->at[i], all->sites[i].worker->name, sites, error))
      return false;
  return sites != NULL;
}

bool column_report_attach(SiteColumns *all, json_object *result, Error *error) {
  json_object *sites = json_attach(result, "sites", json_object_new_array(), error),
              *columns = json_attach(result, "columns", json_object_new_array(), error);
  bool ok = sites != NULL && columns != NULL;
  for (size_t i = 0; ok && i < all->site_count; i++) ok = attach_site(&all->sites[i], sites, error);
  for (size_t i = 0; ok && i < all->columns.count; i++)
    ok = attach_column(all, all->columns.items[i], columns, error);
  return ok && differences_attach(all, result, error) &&
         withheld_attach(all->query.withheld, result, error);
}
