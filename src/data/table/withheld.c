/* Holds a table's plan to the columns that its site offers. */
#include <strings.h>

#include "data/table/plan.h"

static bool mark_withheld(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  (void)error;
  return column->withheld = true;
}

static bool mark_offered(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  (void)error;
  column->withheld = false;
  return true;
}

static bool is_asked_for(const Table *table, const TableColumn *column, size_t free_filters) {
  bool asked = column->chosen || column->about.use == COLUMN_LABEL || column == table->observed ||
               column == table->text;
  for (size_t i = 0; i < table->groups.count; i++) asked |= table->groups.items[i].column == column;
  for (size_t i = free_filters; i < table->filters.count; i++)
    asked |= table->filters.items[i].column == column;
  return asked;
}

static bool refuse_withheld(const Table *table, const SiteLimits *site, Error *error) {
  for (const TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    if (!column->withheld || !is_asked_for(table, column, site->free_filter_count)) continue;
    error_set(error, HANSA_DATA_ERROR, "the site withholds the column '%s'", column->about.name);
    return fail_hint(error, "use another; a site keeps names, ids and free text to itself, and its "
                            "owner chooses what callers may use with --offer");
  }
  return true;
}

static void withhold_all(Table *table, bool withheld) {
  for (size_t i = 0; i < table->column_count; i++) table->columns[i].withheld = withheld;
}

/* An agreed description may use only what the job's flags choose, which is what gets approved. */
static bool check_description(Plan *plan, const SiteLimits *site, Error *error) {
  const DataOptions *options = plan->request->options;
  Table *table = plan->table;
  withhold_all(table, options->features.count > 0);
  for (size_t i = 0; i < table->labels.count; i++)
    table->labels.items[i]->withheld = options->labels.count > 0;
  for (const PlainSource *source = table->plain.items;
       source < table->plain.items + table->plain.count; source++) {
    const BatchColumn *target = &plan->dataset->batch.items[source->target];
    source->column->withheld = strcasecmp(source->column->about.name, target->name) != 0 &&
                               (target->is_input || options->labels.count > 0);
  }
  if (!plan_mark_each(plan, options->labels, "--label", mark_offered, error) ||
      !plan_mark_each(plan, options->features, "--features", mark_offered, error) ||
      !plan_mark_each(plan, options->categorical, "--categorical", mark_offered, error) ||
      !plan_mark_each(plan, options->numeric, "--numeric", mark_offered, error) ||
      !plan_mark_each(plan, options->drop, "--drop", mark_withheld, error))
    return false;
  SiteLimits any_filter = *site;
  any_filter.free_filter_count = table->filters.count;
  return refuse_withheld(table, &any_filter, error);
}

bool plan_withhold(Plan *plan, const SiteLimits *site, Error *error) {
  Table *table = plan->table;
  if (site->description != NULL && !check_description(plan, site, error)) return false;
  withhold_all(table, site->offers_some);
  if (!plan_mark_each(plan, site->labels, "--label", mark_offered, error) ||
      !plan_mark_each(plan, site->offered, "--offer", mark_offered, error) ||
      !plan_mark_each(plan, site->withheld, "--drop", mark_withheld, error) ||
      !refuse_withheld(table, site, error))
    return false;
  size_t kept = 0;
  for (size_t i = 0; i < table->stored.count; i++) {
    TableColumn *column = table->stored.items[i];
    if (column->withheld)
      column->about = (Column){column->about.name, COLUMN_LEFT_OUT, NOT_OFFERED,
                               .is_candidate = !column->unnamed};
    else
      table->stored.items[kept++] = column;
  }
  table->stored.count = kept;
  return true;
}
