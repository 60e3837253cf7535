/* Presents a grouped frame to library/statistics/describe.hansa. Each cell that has a value comes
 * twice: at its group's place, and at that of all the rows. */
#include <math.h>

#include "clients/tabulation/tabulation.h"
#include "types/notation.h"
#include "values/sequence.h"

enum { CELLS_IN_BATCH = 8192 };

/* With no `chosen`, it counts the rows themselves. */
typedef struct {
  Tabulated column;
  const ChosenColumn *chosen;
  const uint32_t *levels; /* by its own codes, their places among the agreed ones */
} Feed;

typedef struct {
  const GroupedFrame *grouped;
  size_t last_slot;
  const uint32_t *slots; /* by the frame's groups */
  Feed *feeds;
  size_t count;
} Feeds;

typedef struct {
  const Feeds *all;
  RowRange rows;
} Client;

typedef struct {
  int64_t count;
  int32_t *places;
  double *values;
} Batch;

static void add_cell(const Feeds *all, const Feed *feed, size_t row, Batch *batch) {
  double value = feed->chosen != NULL ? feed->chosen->cells[row] : 0;
  if (isnan(value)) return;
  bool has_level = feed->chosen != NULL && feed->column.is_category;
  size_t level = has_level ? feed->levels[chosen_level(feed->chosen, row)] : 0;
  for (int pass = all->last_slot > 0 ? 0 : 1; pass < 2; pass++) {
    size_t slot = pass == 0 ? all->slots[all->grouped->group_of[row]] : all->last_slot;
    batch->places[batch->count] = (int32_t)tabulated_place(&feed->column, slot, level);
    batch->values[batch->count++] = value;
  }
}

/* The client's cells go column by column, and a batch may span several columns. */
static bool read_batch(void *state, Cursor *cursor, Error *error) {
  const Client *client = state;
  size_t rows = client->rows.count, first = cursor->index * CELLS_IN_BATCH,
         left = client->all->count * rows - first,
         count = left < CELLS_IN_BATCH ? left : CELLS_IN_BATCH;
  if (!scratch_reserve(&cursor->scratch,
                       sizeof(Batch) + 2 * count * (sizeof(double) + sizeof(int32_t)), error))
    return false;
  Batch *batch = (Batch *)cursor->scratch.bytes;
  double *values = (double *)(batch + 1);
  *batch = (Batch){0, (int32_t *)(values + 2 * count), values};
  const Feed *feed = client->all->feeds + first / rows;
  for (size_t i = 0, at = first % rows; i < count; i++) {
    add_cell(client->all, feed,
             rows_at(&client->all->grouped->dataset->train, client->rows.first + at), batch);
    if (++at == rows) at = 0, feed++;
  }
  cursor->leaves[0] = (View){batch->places, &batch->count, .rank = 1};
  cursor->leaves[1] = (View){batch->values, &batch->count, .rank = 1};
  return true;
}

static Value *load_client(void *state, size_t index, Error *error) {
  static const Backing backing = {.read = read_batch, .destroy = memory_free};
  const Feeds *all = state;
  Client *client = memory_allocate(1, sizeof *client, error);
  if (client == NULL) return NULL;
  *client = (Client){all, all->grouped->dataset->train.ranges[index]};
  size_t cells = all->count * client->rows.count;
  return value_backed(VALUE_SEQUENCE, (cells + CELLS_IN_BATCH - 1) / CELLS_IN_BATCH, &backing,
                      client, error);
}

static bool add_feed(Feeds *all, const Tabulated *column, Arena *arena, Error *error) {
  Feed *feed = &all->feeds[all->count++];
  const char *unknown;
  feed->column = *column;
  return grouped_frame_find(all->grouped, column->name, &feed->chosen, error) &&
         (!column->is_category ||
          (feed->levels = levels_match(&feed->chosen->levels, column->levels, MATCH_SPELLINGS,
                                       &unknown, arena, error)) != NULL);
}

const Type *cell_clients_type(Types *types, Error *error) {
  return type_parse(types, "{<group=int32[?],value=float64[?]>*}@CLIENTS", error);
}

Value *cell_clients(const GroupedFrame *grouped, const Tabulation *tabulation, bool of_counts,
                    Arena *arena, Error *error) {
  static const Backing backing = {.load = load_client};
  const char *unknown;
  Feeds *all = arena_allocate(arena, 1, sizeof *all, error);
  if (all == NULL) return NULL;
  *all = (Feeds){
      grouped, tabulation->groups.count,
      levels_match(&grouped->groups, tabulation->groups, MATCH_SPELLINGS, &unknown, arena, error),
      arena_allocate(arena, tabulation->columns.count + 1, sizeof(Feed), error), of_counts};
  if (all->slots == NULL || all->feeds == NULL) return NULL;
  for (size_t i = 0; i < tabulation->columns.count; i++)
    if (tabulation->columns.items[i].is_category == of_counts &&
        !add_feed(all, &tabulation->columns.items[i], arena, error))
      return NULL;
  return value_backed(VALUE_FEDERATED, grouped->dataset->client_count, &backing, all, error);
}
