#include "data/split/held_out.h"

#include <math.h>

#include "data/split/row_keys.h"

/* A row that names no group is a group by itself. */
static uint64_t group_of(const Examples *examples, const RandomKey *row_keys, size_t row) {
  uint64_t tag = examples_tag(examples, row, 0);
  if (tag != NO_TAG) return tag;
  return 2 * (row_keys != NULL ? random_key_bits(row_keys[row]) : row);
}

static uint64_t draw(RandomKey key, uint64_t group) {
  return random_key_bits(random_fold(key, group));
}

/* The groups with the lowest draws: that share of them, but never none or all. */
static bool choose_share(const DataRequest *request, RandomKey key, const Examples *examples,
                         bool *is_tested, Error *error) {
  RowSet draws = {0};
  bool ok = true;
  for (size_t row = 0; ok && row < examples->count; row++)
    ok = row_set_add(&draws, draw(key, group_of(examples, NULL, row)), error);
  row_set_close(&draws);
  double groups = (double)draws.tags.count;
  size_t count = (size_t)fmin(fmax(rint(groups * request->test_fraction), 1), groups - 1);
  for (size_t row = 0; ok && row < examples->count; row++)
    is_tested[row] = draw(key, group_of(examples, NULL, row)) < draws.tags.items[count];
  memory_free(draws.tags.items);
  return ok;
}

/* In the order in which the groups first come. */
static bool choose_every(uint32_t every, const Examples *examples, bool *is_tested, Error *error) {
  Arena arena = {0};
  Levels groups = {.arena = &arena};
  bool ok = true;
  for (size_t row = 0; ok && row < examples->count; row++) {
    uint64_t group = group_of(examples, NULL, row);
    uint32_t code = 0;
    ok = levels_add(&groups, (const char *)&group, sizeof group, &code, error);
    is_tested[row] = code % every == every - 1;
  }
  levels_destroy(&groups);
  arena_destroy(&arena);
  return ok;
}

static bool choose_groups(const DataRequest *request, RandomKey key, const Examples *examples,
                          bool *is_tested, Error *error) {
  const DataOptions *options = request->options;
  if (!(options->test_every > 0 ? choose_every(options->test_every, examples, is_tested, error)
                                : choose_share(request, key, examples, is_tested, error)))
    return false;
  for (size_t row = 0; row < examples->count; row++)
    if (is_tested[row]) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has too few values for --test-group to hold one out",
            options->test_group);
  return fail_hint(error, "name the column that says whom a row is about");
}

/* With privacy, or at a site, each group goes by its own chance, whatever others there are. */
bool *held_out_choose(const DataRequest *request, const RandomKey *row_keys,
                      const Examples *examples, Error *error) {
  const DataOptions *options = request->options;
  RandomKey key = random_key_for(options->seed, "split");
  bool *is_tested = memory_allocate(examples->count, sizeof *is_tested, error);
  if (is_tested == NULL) return NULL;
  if (options->privacy.unit == PROTECTS_NOTHING && options->site == NULL)
    return choose_groups(request, key, examples, is_tested, error) ? is_tested
                                                                   : (memory_free(is_tested), NULL);
  double share = options->test_every > 0 ? 1.0 / options->test_every : request->test_fraction;
  for (size_t row = 0; row < examples->count; row++)
    is_tested[row] =
        row_chance(options->test_group != NULL ? random_key(group_of(examples, row_keys, row))
                                               : row_keys[row],
                   key) < share;
  return is_tested;
}

bool held_out_drop_empty_clients(Dataset *dataset, Error *error) {
  if (dataset->train.ranges == NULL) return true;
  const char **ids = arena_allocate(&dataset->arena, dataset->client_count, sizeof *ids, error);
  RowRange *ranges = arena_allocate(&dataset->arena, dataset->client_count, sizeof *ranges, error);
  if (ids == NULL || ranges == NULL) return false;
  size_t kept = 0;
  for (size_t client = 0; client < dataset->client_count; client++) {
    ids[kept] = dataset->client_ids[client];
    ranges[kept] = dataset->train.ranges[client];
    kept += ranges[kept].count > 0;
  }
  if (kept < dataset->client_count) dataset->test.ranges = NULL;
  dataset->client_ids = ids;
  dataset->train.ranges = ranges;
  dataset->client_count = kept;
  return true;
}

/* Rows that are not a table's are never left out, so their number is where they stand. */
uint64_t held_out_place(const Examples *examples, size_t row) {
  return examples->tag_width > 0 ? examples_tag(examples, row, examples->tag_width - 1) : row;
}

bool held_out_note_rows(const Examples *examples, const Rows *rows, RowSet *places, Error *error) {
  for (size_t i = 0; i < rows->count; i++)
    if (!row_set_add(places, held_out_place(examples, rows_at(rows, i)), error)) return false;
  row_set_close(places);
  return true;
}

bool held_out_keep_untrained(const RowSet *trained_rows, const Examples *examples, Dataset *dataset,
                             Error *error) {
  const Rows all = dataset->train;
  size_t range_count = all.ranges != NULL ? dataset->client_count : 1;
  uint32_t *order = arena_allocate(&dataset->arena, all.count, sizeof *order, error), kept = 0;
  RowRange *ranges = arena_allocate(&dataset->arena, range_count, sizeof *ranges, error);
  if (order == NULL || ranges == NULL) return false;
  for (size_t client = 0; client < range_count; client++) {
    RowRange range = all.ranges != NULL ? all.ranges[client] : range_of_all(&all);
    ranges[client].first = kept;
    for (size_t i = range.first; i < range.first + range.count; i++) {
      order[kept] = (uint32_t)rows_at(&all, i);
      kept += !row_set_has(trained_rows, held_out_place(examples, order[kept]));
    }
    ranges[client].count = kept - ranges[client].first;
  }
  dataset->train.order = order;
  dataset->train.count = kept;
  dataset->train.ranges = all.ranges != NULL ? ranges : NULL;
  if (kept > 0) return held_out_drop_empty_clients(dataset, error);
  error_set(error, HANSA_DATA_ERROR,
            "the run trained on all these rows, so none is left to score it on");
  return fail_hint(error, "give it other rows, or add --all-rows to see how well it fits these");
}
