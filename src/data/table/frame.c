#include "data/table/frame.h"

#include <string.h>

#include "data/cells/unicode.h"
#include "data/table/table.h"

static void release_cells(FrameCells cells) {
  if (cells.capacity > 0) memory_free(cells.items);
}

void frame_destroy(Frame *frame) {
  for (size_t i = 0; i < frame->cells.count; i++) release_cells(frame->cells.items[i]);
  memory_free(frame->cells.items);
  memory_free(frame->origins.items);
  memset(&frame->cells, 0, sizeof frame->cells);
  memset(&frame->origins, 0, sizeof frame->origins);
}

/* A first block is aligned, which gives it huge pages. */
bool frame_cells_reserve(FrameCells *cells, size_t count, Error *error) {
  if (cells->items != NULL) return list_reserve(cells, count, error);
  cells->capacity = count + 1;
  return (cells->items = memory_allocate_aligned(count + 1, sizeof(double), error)) != NULL;
}

typedef struct {
  Frame *frame;
  const uint32_t *places; /* where each row goes */
  atomic_size_t next;     /* column */
  atomic_bool has_failed;
} Regrouping;

static void regroup_columns(void *state, size_t thread) {
  (void)thread;
  Regrouping *work = state;
  size_t count = work->frame->row_count;
  FrameCells spare = {0};
  Error error = {0};
  for (size_t i; (i = work->next++) < work->frame->column_count;) {
    if (spare.capacity == 0) spare = (FrameCells){0};
    if (!frame_cells_reserve(&spare, count, &error)) {
      work->has_failed = true;
      break;
    }
    FrameCells mixed = work->frame->cells.items[i];
    for (size_t row = 0; row < count; row++) spare.items[work->places[row]] = mixed.items[row];
    spare.count = count;
    work->frame->cells.items[i] = spare;
    spare = mixed;
  }
  release_cells(spare);
}

bool frame_gather_clients(Frame *frame, Dataset *dataset, Pool *pool, Error *error) {
  const uint32_t *order = dataset->train.order;
  size_t count = frame->row_count, jumps = 0;
  for (size_t i = 1; order != NULL && i < count; i++) jumps += order[i] != order[i - 1] + 1;
  if (order == NULL || jumps < dataset->client_count || frame->origins.count > 0) return true;
  uint32_t *places = memory_allocate(count, sizeof *places, error);
  if (places == NULL) return false;
  for (size_t i = 0; i < count; i++) places[order[i]] = (uint32_t)i;
  Regrouping work = {frame, .places = places};
  pool_run(pool, frame->column_count, regroup_columns, &work);
  memory_free(places);
  dataset->train.order = NULL;
  return !work.has_failed || fail(error, HANSA_NO_MEMORY, "out of memory");
}

bool columns_find(const Column *columns, size_t count, const char *name, size_t *index,
                  Error *error) {
  for (*index = 0; *index < count; ++*index)
    if (strcmp(columns[*index].name, name) == 0) return true;
  Arena scratch = {0};
  const char *wanted = unicode_fold(name, &scratch, error), *own = wanted;
  for (*index = 0; own != NULL && *index < count; ++*index)
    if ((own = unicode_fold(columns[*index].name, &scratch, error)) != NULL &&
        strcmp(own, wanted) == 0)
      break;
  if (*index >= count) *index = NO_COLUMN;
  arena_destroy(&scratch);
  return own != NULL;
}

/* Takes the table's stored columns, less those that turned out to be of no use. */
static bool keep_columns(const Table *table, Dataset *dataset, Frame *frame, Error *error) {
  Arena *arena = &dataset->arena;
  frame->columns = arena_allocate(arena, table->stored.count + 1, sizeof(Column), error);
  if (frame->columns == NULL) return false;
  frame->column_count = 0;
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    const TableColumn *stored = table->stored.items[slot];
    FrameCells cells = slot < frame->cells.count ? frame->cells.items[slot] : (FrameCells){0};
    if (slot == frame->cells.count && !list_push(&frame->cells, cells, error)) return false;
    frame->cells.items[slot] = (FrameCells){0};
    if (stored->about.use == COLUMN_LEFT_OUT) {
      release_cells(cells);
      continue;
    }
    frame->cells.items[frame->column_count] = cells;
    Column *column = &frame->columns[frame->column_count++];
    *column = stored->about;
    column->level_count = stored->stored.words.texts.count;
    column->levels = arena_copy(arena, (const void *)stored->stored.words.texts.items,
                                column->level_count, sizeof(char *), error);
    if (column->levels == NULL) return false;
  }
  frame->cells.count = frame->column_count;
  return true;
}

static bool add_client_names(Dataset *dataset, Frame *frame, Error *error) {
  frame->client_name =
      arena_copy_text(&dataset->arena, frame->client_name, strlen(frame->client_name), error);
  if (frame->client_name == NULL || !list_push(&frame->cells, (FrameCells){0}, error)) return false;
  FrameCells *cells = &frame->cells.items[frame->column_count];
  if (!list_reserve(cells, frame->row_count + 1, error)) return false;
  for (size_t client = 0; client < dataset->client_count; client++) {
    RowRange range = dataset->train.ranges[client];
    for (size_t i = 0; i < range.count; i++)
      cells->items[rows_at(&dataset->train, range.first + i)] = (double)client;
  }
  cells->count = frame->row_count;
  frame->columns[frame->column_count++] =
      (Column){frame->client_name, COLUMN_CATEGORY, .levels = dataset->client_ids,
               .level_count = dataset->client_count};
  return true;
}

bool frame_finish(Frame *frame, const Table *table, Dataset *dataset, Error *error) {
  frame->row_count = dataset->train.count;
  return keep_columns(table, dataset, frame, error) &&
         (frame->client_name == NULL || add_client_names(dataset, frame, error));
}
