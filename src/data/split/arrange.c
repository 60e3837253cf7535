#include "data/split/arrange.h"

#include <string.h>

#include "data/cells/number.h"
#include "data/split/groups.h"
#include "data/split/held_out.h"
#include "data/split/row_keys.h"

/* Clients are numbered in the order of their ids, so their place in the source has no effect. */
static bool group_by_owner(Examples *examples, Dataset *dataset, Error *error) {
  uint32_t *owners = examples->owners.items;
  uint32_t *places = memory_allocate(examples->clients.texts.count, sizeof *places, error);
  if (places == NULL) return false;
  for (size_t row = 0; row < examples->count; row++) places[owners[row]] = 1;
  bool ok =
      levels_sort(&examples->clients, places, &dataset->client_ids, &dataset->client_count, error);
  for (size_t row = 0; ok && row < examples->count; row++) owners[row] = places[owners[row]];
  memory_free(places);
  levels_destroy(&examples->clients);
  if (!ok) return false;
  Groups groups;
  if (!group_positions(owners, examples->count, dataset->client_count, false, &dataset->arena,
                       &groups, error))
    return false;
  dataset->train.order = groups.order;
  dataset->train.ranges = groups.ranges;
  return true;
}

/* Never all of them. A fraction is rounded at random, or small clients would never be tested. */
static uint32_t count_test_rows(const DataRequest *request, uint32_t count, RandomStream *random) {
  if (request->options->test_every > 0) return count / request->options->test_every;
  uint32_t wanted = (uint32_t)(count * request->test_fraction + random_uniform(random));
  return wanted < count ? wanted : count - 1;
}

/* Writes a range's training rows to `order` and its test rows after them, each as they came, and
   returns the number of the first. */
static uint32_t split_range(const DataRequest *request, const Rows *rows, RowRange range,
                            RandomKey key, uint32_t *order) {
  RandomStream random = {.key = key};
  uint32_t every = request->options->test_every;
  uint32_t kept = range.count - count_test_rows(request, range.count, &random), train = 0,
           test = kept;
  for (uint32_t i = 0; i < range.count; i++) {
    bool tested = every > 0 ? i % every == every - 1
                            : random_below(&random, range.count - i) < range.count - test;
    order[tested ? test++ : train++] = (uint32_t)rows_at(rows, range.first + i);
  }
  return kept;
}

/* The same, where it is settled already which rows are tested. */
static uint32_t split_marked(const Rows *rows, RowRange range, const bool *is_tested,
                             uint32_t *order) {
  uint32_t kept = 0;
  for (uint32_t i = 0; i < range.count; i++) kept += !is_tested[rows_at(rows, range.first + i)];
  for (uint32_t i = 0, train = 0, test = kept; i < range.count; i++) {
    size_t row = rows_at(rows, range.first + i);
    order[is_tested[row] ? test++ : train++] = (uint32_t)row;
  }
  return kept;
}

/* Rows with no clients are split as one run, so every partition has the same test rows. */
static bool split(const DataRequest *request, const bool *is_tested, Dataset *dataset,
                  Error *error) {
  const Rows all = dataset->train;
  bool has_clients = all.ranges != NULL;
  size_t range_count = has_clients ? dataset->client_count : 1;
  Arena *arena = &dataset->arena;
  uint32_t *order = arena_allocate(arena, all.count, sizeof *order, error);
  RowRange *train = arena_allocate(arena, 2 * range_count, sizeof *train, error);
  LIST(uint32_t) tested = {0};
  if (order == NULL || train == NULL) return false;
  RowRange *test = train + range_count;
  RandomKey key = random_key_for(request->options->seed, "split");
  uint32_t train_count = 0;
  for (size_t i = 0; i < range_count; i++) {
    RowRange range = has_clients ? all.ranges[i] : range_of_all(&all);
    const char *id = has_clients ? dataset->client_ids[i] : "";
    uint32_t kept = is_tested != NULL
                        ? split_marked(&all, range, is_tested, order + train_count)
                        : split_range(request, &all, range, random_fold_text(key, id, strlen(id)),
                                      order + train_count);
    train[i] = (RowRange){train_count, kept};
    test[i] = (RowRange){(uint32_t)tested.count, range.count - kept};
    train_count += kept;
    if (!list_reserve(&tested, tested.count + test[i].count + 1, error)) {
      memory_free(tested.items);
      return false;
    }
    memcpy(tested.items + tested.count, order + train_count, test[i].count * sizeof *order);
    tested.count += test[i].count;
  }
  if (tested.items != NULL) memcpy(order + train_count, tested.items, tested.count * sizeof *order);
  memory_free(tested.items);
  dataset->test = all;
  dataset->train.order = order;
  dataset->train.count = train_count;
  dataset->train.ranges = has_clients ? train : NULL;
  dataset->test.order = order + train_count;
  dataset->test.count = tested.count;
  dataset->test.ranges = has_clients ? test : NULL;
  if (tested.count == 0 && request->options->test_group == NULL)
    data_warn(request->options, "there are no test rows, as every client has too few to spare one");
  return true;
}

static bool number_clients(Dataset *dataset, size_t count, Error *error) {
  dataset->client_count = count;
  return (dataset->client_ids = spell_numbers(count, &dataset->arena, error)) != NULL;
}

static bool make_clients(const DataRequest *request, const RandomKey *row_keys, Dataset *dataset,
                         Error *error) {
  Rows *train = &dataset->train;
  Partition partition = request->partition;
  if (request->options->partition == NULL) {
    partition = partition_default(request->options->privacy.has_noise ? MAX_ROWS : train->count);
    data_warn(request->options,
              "the data names no clients, so its rows are dealt out as --partition iid:%u%s",
              partition.client_count,
              strcmp(dataset->format, "table") == 0 ? "; name a column with --client-column" : "");
  }
  uint32_t *rows = memory_allocate(train->count, 2 * sizeof *rows, error);
  if (rows == NULL) return false;
  uint32_t *owners = rows + train->count;
  for (size_t i = 0; i < train->count; i++) rows[i] = (uint32_t)rows_at(train, i);
  Groups groups;
  bool ok = partition_deal(&partition, dataset, random_key_for(request->options->seed, "partition"),
                           row_keys, rows, owners, error) &&
            group_positions(owners, train->count, partition.client_count, true, &dataset->arena,
                            &groups, error) &&
            number_clients(dataset, partition.client_count, error);
  if (ok) {
    for (size_t i = 0; i < train->count; i++) groups.order[i] = rows[groups.order[i]];
    train->order = groups.order;
    train->ranges = groups.ranges;
  }
  memory_free(rows);
  return ok;
}

static bool make_one_client(const char *name, Dataset *dataset, Error *error) {
  const char *id = arena_copy_text(&dataset->arena, name, strlen(name), error);
  dataset->client_ids = arena_copy(&dataset->arena, (const void *)&id, 1, sizeof id, error);
  dataset->client_count = 1;
  dataset->train.ranges = arena_copy(
      &dataset->arena, &(RowRange){0, (uint32_t)dataset->train.count}, 1, sizeof(RowRange), error);
  return id != NULL && dataset->client_ids != NULL && dataset->train.ranges != NULL;
}

static bool hold_out(const DataRequest *request, const RandomKey *row_keys,
                     const Examples *examples, Dataset *dataset, Error *error) {
  if (row_keys == NULL && request->options->test_group == NULL)
    return split(request, NULL, dataset, error);
  bool *is_tested = held_out_choose(request, row_keys, examples, error);
  bool ok = is_tested != NULL && split(request, is_tested, dataset, error);
  memory_free(is_tested);
  return ok && (request->options->privacy.unit != PROTECTS_NOTHING ||
                request->options->site != NULL || held_out_drop_empty_clients(dataset, error));
}

static bool arrange(const DataRequest *request, const RandomKey *row_keys, bool has_clients,
                    Examples *examples, Dataset *dataset, Error *error) {
  const DataOptions *options = request->options;
  bool splits = !request->is_new_data && examples->test_count == 0 && request->test_fraction > 0;
  if (options->site != NULL)
    return make_one_client(options->site->name, dataset, error) &&
           (!splits || hold_out(request, row_keys, examples, dataset, error));
  if (request->is_new_data)
    return (!has_clients || group_by_owner(examples, dataset, error)) &&
           (options->trained_rows == NULL ||
            held_out_keep_untrained(options->trained_rows, examples, dataset, error));
  bool deals_first = !has_clients && options->test_every > 0,
       deals_last = !has_clients && !deals_first;
  return (!has_clients || group_by_owner(examples, dataset, error)) &&
         (!deals_first || make_clients(request, row_keys, dataset, error)) &&
         (!splits || hold_out(request, row_keys, examples, dataset, error)) &&
         (!deals_last || make_clients(request, row_keys, dataset, error)) &&
         (options->trained_rows == NULL ||
          held_out_note_rows(examples, &dataset->train, options->trained_rows, error));
}

bool clients_arrange(const DataRequest *request, const Table *table, Examples *examples,
                     Dataset *dataset, Error *error) {
  const DataOptions *options = request->options;
  bool has_clients = examples->owners.count > 0;
  if (has_clients && options->partition != NULL) {
    data_warn(options, "--partition replaces the data's own %zu clients",
              examples->clients.texts.count);
    has_clients = false;
  }
  dataset->train.count = examples->count;
  dataset->test.count = examples->test_count;
  /* A real client's own rows may go by position, where that client is the unit. */
  bool by_keys =
      options->privacy.unit == PROTECTS_EXAMPLES ||
      (options->privacy.unit == PROTECTS_CLIENTS && !has_clients && options->site == NULL);
  RandomKey *row_keys = by_keys ? row_keys_create(request, table, examples, error) : NULL;
  bool ok = (!by_keys || row_keys != NULL) &&
            arrange(request, row_keys, has_clients, examples, dataset, error);
  memory_free(row_keys);
  return ok;
}
