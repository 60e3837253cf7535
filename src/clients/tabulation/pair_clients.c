#include "clients/tabulation/pair_clients.h"

#include "types/notation.h"
#include "values/sequence.h"

enum { ROWS_IN_BATCH = 1024 };

typedef struct {
  const Rows *rows;
  const double *const *columns;
  int32_t numbers[MAX_CORRELATED];
  int64_t count;
} Columns;

typedef struct {
  Columns *all;
  RowRange rows;
} Client;

const double **pair_columns(const GroupedFrame *grouped, const Tabulation *tabulation, Arena *arena,
                            Error *error) {
  size_t count = tabulation->columns.count;
  if (count > MAX_CORRELATED) {
    error_set(error, HANSA_LIMIT_ERROR, "there are %zu columns to correlate, and the limit is %d",
              count, MAX_CORRELATED);
    return error_set_hint(error, "choose some with --column"), NULL;
  }
  const double **columns = arena_allocate(arena, count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < count; i++) {
    const ChosenColumn *chosen;
    if (!grouped_frame_find(grouped, tabulation->columns.items[i].name, &chosen, error))
      return NULL;
    columns[i] = chosen != NULL && !chosen_has_words(chosen) ? chosen->cells : NULL;
  }
  return columns;
}

static bool read_batch(void *state, Cursor *cursor, Error *error) {
  const Client *client = state;
  Columns *all = client->all;
  size_t first = cursor->index * ROWS_IN_BATCH, left = client->rows.count - first,
         count = left < ROWS_IN_BATCH ? left : ROWS_IN_BATCH;
  if (!scratch_reserve(&cursor->scratch,
                       2 * sizeof(int64_t) + (size_t)all->count * count * sizeof(double), error))
    return false;
  int64_t *dims = (int64_t *)cursor->scratch.bytes;
  double *x = (double *)(dims + 2);
  dims[0] = all->count;
  dims[1] = (int64_t)count;
  for (size_t column = 0; column < (size_t)all->count; column++)
    for (size_t i = 0; i < count; i++)
      x[column * count + i] =
          all->columns[column][rows_at(all->rows, client->rows.first + first + i)];
  cursor->leaves[0] = (View){all->numbers, dims, .rank = 1};
  cursor->leaves[1] = (View){x, dims, .rank = 2};
  return true;
}

static Value *load_client(void *state, size_t index, Error *error) {
  static const Backing backing = {.read = read_batch, .destroy = memory_free};
  Columns *all = state;
  Client *client = memory_allocate(1, sizeof *client, error);
  if (client == NULL) return NULL;
  *client = (Client){all, all->rows->ranges[index]};
  return value_backed(VALUE_SEQUENCE, (client->rows.count + ROWS_IN_BATCH - 1) / ROWS_IN_BATCH,
                      &backing, client, error);
}

const Type *pair_clients_type(Types *types, Error *error) {
  return type_parse(types, "{<columns=int32[?],x=float64[?,?]>*}@CLIENTS", error);
}

Value *pair_clients(const GroupedFrame *grouped, const double *const *columns, size_t count,
                    Arena *arena, Error *error) {
  static const Backing backing = {.load = load_client};
  Columns *all = arena_allocate(arena, 1, sizeof *all, error);
  if (all == NULL) return NULL;
  *all = (Columns){&grouped->dataset->train, columns, .count = (int64_t)count};
  for (size_t i = 0; i < count; i++) all->numbers[i] = (int32_t)i;
  return value_backed(VALUE_FEDERATED, grouped->dataset->client_count, &backing, all, error);
}
