#include "analysis/risk_sets.h"

#include <string.h>

#include "base/sizes.h"

/* A bundle's sums have a column for each time, so it needs several rows for each to be worth them.
 */
enum { MOST_BUNDLES = 16, ROWS_A_TIME = 4, FEWEST_BUNDLE_ROWS = 4096 };

static RowRange range_of(const Fit *fit, FitPart part, size_t index) {
  return fit->rows.ranges[part.clients != NULL ? part.clients[index] : index];
}

/* Deals whole clients, in order, into at most that many bundles of about equal size. */
static bool bundle(Fit *fit, FitPart part, size_t rows, size_t count, FitSizes *sizes,
                   Error *error) {
  DesignRows *all = &fit->bundles;
  design_rows_destroy(all);
  *all = fit->rows;
  all->arena = (Arena){0};
  double *cluster = NULL;
  if ((all->used = arena_allocate(&all->arena, rows, sizeof *all->used, error)) == NULL ||
      (all->ranges = arena_allocate(&all->arena, count, sizeof *all->ranges, error)) == NULL ||
      (part.client_count > 1 && (cluster = arena_allocate(&all->arena, all->frame.row_count,
                                                          sizeof *cluster, error)) == NULL))
    return false;
  all->cluster = cluster;
  all->client_count = 1;
  all->used_count = 0;
  for (size_t i = 0, clusters = 0; i < part.client_count; i++) {
    RowRange own = range_of(fit, part, i);
    if (own.count == 0) continue;
    if (all->used_count * count >= all->client_count * rows)
      all->ranges[all->client_count++].first = (uint32_t)all->used_count, clusters = 0;
    memcpy(all->used + all->used_count, fit->rows.used + own.first, own.count * sizeof *all->used);
    for (size_t j = 0; cluster != NULL && j < own.count; j++)
      cluster[all->used[all->used_count + j]] = (double)clusters;
    all->used_count += own.count;
    all->ranges[all->client_count - 1].count += own.count;
    sizes->clusters = larger(++clusters, sizes->clusters);
  }
  return true;
}

/* Calls a function of the statistic that gives one of its sizes, or two. */
static bool measure(Fit *fit, const char *function, size_t *size, size_t *second, Error *error) {
  const Node *lambda = fit_program_trace_size(&fit->program, &fit->query.compilation, function);
  Value *found = lambda != NULL
                     ? query_call(&fit->query, lambda, fit_clients(fit, (FitPart){0}, error), error)
                     : NULL;
  if (found == NULL) return false;
  *size = (size_t)value_integer(found->items[0], 0);
  if (second != NULL) *second = (size_t)value_integer(found->items[0], 1);
  value_release(found);
  return true;
}

static bool resize(Fit *fit, FitSizes sizes) {

  if (memcmp(&fit->program.sizes, &sizes, sizeof sizes) == 0) return true;
  fit_program_destroy(&fit->program);
  fit->program = (FitProgram){.sizes = sizes};
  fit->query.compilation.builder.steps = 0; /* the limit is for one program, however many follow */
  return fit_program_build(&fit->program, &fit->query.compilation, &fit->request->fit, &fit->design,
                           fit->query.min_rows > 0);
}

static bool prepare_here(Fit *fit, FitPart part, bool is_cox, Error *error) {
  if (part.clients == NULL) part.client_count = fit->rows.client_count;
  size_t rows = 0;
  for (size_t i = 0; i < part.client_count; i++) rows += range_of(fit, part, i).count;
  /* So every client that is fitted alone has the same sizes, and the programs are built once. */
  bool is_alone = part.clients != NULL && part.client_count == 1;
  FitSizes sizes = {.clusters = 1};
  if (is_cox && !is_alone && rows >= 2 * FEWEST_BUNDLE_ROWS &&
      !(bundle(fit, part, rows, MOST_BUNDLES, &(FitSizes){0}, error) &&
        measure(fit, "slots", &sizes.slots, &sizes.ties, error)))
    return false;
  size_t bundle_rows = larger(ROWS_A_TIME * sizes.slots, FEWEST_BUNDLE_ROWS),
         count = is_alone ? 1 : smaller(larger(rows / bundle_rows, 1), MOST_BUNDLES);
  if (!bundle(fit, part, rows, count, &sizes, error)) return false;
  sizes.bundles = fit->bundles.client_count;
  fit->bundles.shares_times = sizes.slots > 0;
  return resize(fit, sizes);
}

static bool prepare_at_sites(Fit *fit, bool is_cox, Error *error) {
  Query *query = &fit->query;
  FitSizes sizes = {.bin = query->has_bands ? query->min_rows : 0};
  if (is_cox && (query->min_rows > 0 || query->execution->sites.chosen_count == 1))
    return resize(fit, sizes);
  if (fit->request->privacy.secure_aggregation &&
      !measure(fit, "capacity", &sizes.capacity, NULL, error))
    return false;
  if (sizes.capacity > MAX_CAPACITY) {
    error_set(error, HANSA_LIMIT_ERROR,
              "masks have room for %d exact times, and the sites have more", MAX_CAPACITY);
    return fail_hint(error, "use sites that do not trust their coordinator, or leave out "
                            "--secure-aggregation");
  }
  query->request->capacity = (uint32_t)sizes.capacity;
  return resize(fit, sizes) &&
         (!is_cox ||
          (measure(fit, "slots", &sizes.slots, &sizes.ties, error) && resize(fit, sizes)));
}

bool risk_sets_prepare(Fit *fit, FitPart part, Error *error) {
  bool is_cox = fit->request->fit.regression == REGRESSION_COX;
  return execution_has_sites(fit->query.execution) ? prepare_at_sites(fit, is_cox, error)
                                                   : prepare_here(fit, part, is_cox, error);
}
