#include "values/batching.h"

#include <string.h>

#include "base/lookahead.h"
#include "base/sizes.h"
#include "values/sequence.h"

typedef struct {
  const Batching *batching;
  RowRange range;
  RandomKey key;
  size_t count;
  RowRange following;
} Batches;

typedef struct {
  int64_t dims[MAX_RANK];
  char *gathered;
} ColumnReader;

/* What a reader keeps at the start of its scratch. The arrays follow it there. */
typedef struct {
  size_t epoch, offset; /* where the next batch starts */
  uint32_t *order;      /* the stored rows in this epoch's order; NULL if they can be viewed */
  ColumnReader columns[];
} Reader;

static Shape shape_with_rows(const Shape *row, int64_t rows) {
  Shape shape = {row->dtype, row->rank + 1, {rows}};
  memcpy(shape.dims + 1, row->dims, (size_t)row->rank * sizeof *row->dims);
  return shape;
}

const Type *batch_type(Types *types, const BatchLayout *layout, Error *error) {
  Field fields[MAX_BATCH_COLUMNS];
  for (size_t i = 0; i < layout->count; i++) {
    Shape shape = shape_with_rows(&layout->fields[i].row, UNKNOWN);
    fields[i] = (Field){.name = layout->fields[i].name, .type = type_tensor(types, &shape, error)};
  }
  return type_struct(types, fields, layout->count, error);
}

static bool is_wanted(const Cursor *cursor, size_t leaf) {
  return cursor->wanted == NULL || cursor->wanted[leaf];
}

static bool start_reading(const Batches *batches, Cursor *cursor, Error *error) {
  const Batching *batching = batches->batching;
  const BatchLayout *layout = batching->layout;
  size_t rows = smaller(batching->batch_size, batches->range.count), starts[MAX_BATCH_COLUMNS];
  bool gathers =
      batching->shuffle || batching->rows->order != NULL || batching->rows->maker != NULL;
  size_t order_at = memory_round_up(sizeof(Reader) + layout->count * sizeof(ColumnReader));
  for (size_t i = 0; i < layout->count; i++) {
    starts[i] = order_at;
    if (gathers) order_at += memory_round_up(rows * layout->fields[i].row_bytes);
  }
  size_t end = order_at + (gathers ? batches->range.count * sizeof(uint32_t) : 0);
  if (!scratch_reserve(&cursor->scratch, end, error)) return false;

  char *bytes = cursor->scratch.bytes;
  Reader *reader = (Reader *)bytes;
  *reader = (Reader){.order = gathers ? (uint32_t *)(bytes + order_at) : NULL};
  for (size_t i = 0; i < layout->count; i++) {
    const Shape *row = &layout->fields[i].row;
    reader->columns[i].gathered = bytes + starts[i];
    for (int axis = 0; axis < row->rank; axis++)
      reader->columns[i].dims[axis + 1] = row->dims[axis];
  }
  return true;
}

static void shuffle_epoch(const Batches *batches, size_t epoch, uint32_t *rows) {
  if (!batches->batching->shuffle) return;
  RandomStream stream = {.key = random_fold(batches->key, epoch)};
  random_shuffle(&stream, rows, batches->range.count);
}

static void order_epoch(const Batches *batches, Reader *reader) {
  RowRange range = batches->range;
  for (uint32_t i = 0; i < range.count; i++)
    reader->order[i] = (uint32_t)rows_at(batches->batching->rows, (size_t)range.first + i);
  shuffle_epoch(batches, reader->epoch, reader->order);
}

static inline void gather(char *out, const char *stored, size_t row_bytes, const uint32_t *rows,
                          size_t count) {
  enum { ROWS_AHEAD = 32 }; /* a small batch is fetched while the one before it is in use */
  for (size_t i = 0; i < count; i++) {
    if (i + ROWS_AHEAD < count) {
      const char *ahead = stored + rows[i + ROWS_AHEAD] * row_bytes;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + row_bytes / 2);
      __builtin_prefetch(ahead + row_bytes);
    }
    memcpy(out + i * row_bytes, stored + rows[i] * row_bytes, row_bytes);
  }
}

static void gather_column(const Rows *stored, const BatchField *field, const uint32_t *rows,
                          size_t count, char *out) {
  const char *column = stored->columns[field->stored];
  if (column == NULL)
    stored->maker->make(stored->maker, field->stored, rows, count, out);
  else if (field->row_bytes == sizeof(int32_t)) /* a constant size spares a call for each row */
    gather(out, column, sizeof(int32_t), rows, count);
  else
    gather(out, column, field->row_bytes, rows, count);
}

Value *batch_copy(const BatchLayout *layout, const Rows *rows, RowRange range, Error *error) {
  Value *batch = value_container(VALUE_STRUCT, layout->count, error);
  for (size_t i = 0; batch != NULL && i < layout->count; i++) {
    const BatchField *field = &layout->fields[i];
    Shape shape = shape_with_rows(&field->row, range.count);
    batch = value_fill(batch, i, value_tensor(&shape, error));
    for (size_t at = 0; batch != NULL && at < range.count; at++)
      gather_column(rows, field, &(uint32_t){(uint32_t)rows_at(rows, range.first + at)}, 1,
                    (char *)batch->items[i]->data + at * field->row_bytes);
  }
  return batch;
}

/* `order` names stored rows, or is NULL for those from `first` on. The first column is fetched
 * whole, as it is the model's input and usually much the widest. */
static void expect_rows(const Batching *batching, const uint32_t *order, size_t first,
                        size_t count) {
  const void *const *columns = batching->rows->columns;
  const BatchField *input = batching->layout->fields, *end = input + batching->layout->count;
  size_t together = order != NULL ? 1 : count;
  Lookahead *ahead = lookahead();
  lookahead_clear(ahead);
  for (size_t i = first; i < first + smaller(count, MAX_STRETCHES); i += together) {
    size_t row = order != NULL ? order[i] : i;
    lookahead_add(ahead, (const char *)columns[input->stored] + row * input->row_bytes,
                  together * input->row_bytes);
    for (const BatchField *other = input + 1; other < end; other++)
      __builtin_prefetch((const char *)columns[other->stored] + row * other->row_bytes);
  }
}

/* A small client's batch is over too soon to fetch the next in, so the whole of the following
 * client is fetched during this one. */
static bool is_small(const Batching *batching, RowRange range) {
  enum { MOST_BYTES = 16 * 1024 };
  return batching->rows->order == NULL &&
         range.count * batching->layout->fields->row_bytes <= MOST_BYTES;
}

static void expect_client(const Batching *batching, RowRange range) {
  Lookahead *ahead = lookahead();
  lookahead_clear(ahead);
  for (size_t i = batching->layout->count; i-- > 0;) {
    const BatchField *field = &batching->layout->fields[i];
    lookahead_add(ahead,
                  (const char *)batching->rows->columns[field->stored] +
                      range.first * field->row_bytes,
                  range.count * field->row_bytes);
  }
}

/* Which rows a shuffle will take first is not known yet, so several batches' worth are expected. */
static void expect_next_batch(const Batches *batches, const Reader *reader, bool is_last) {
  const Batching *batching = batches->batching;
  RowRange range = is_last ? batches->following : batches->range;
  if (is_last) {
    size_t count = smaller(range.count, batching->batch_size);
    if (batching->shuffle && range.count / 4 <= count) count = range.count;
    expect_rows(batching, batching->rows->order, range.first, count);
  } else if (reader->offset > 0) {
    expect_rows(batching, reader->order, reader->offset + (reader->order != NULL ? 0 : range.first),
                smaller(batching->batch_size, range.count - reader->offset));
  }
}

static bool read_batch(void *state, Cursor *cursor, Error *error) {
  const Batches *batches = state;
  const Batching *batching = batches->batching;
  if (cursor->index == 0 && !start_reading(batches, cursor, error)) return false;
  Reader *reader = (Reader *)cursor->scratch.bytes;
  size_t count = smaller(batching->batch_size, batches->range.count - reader->offset);

  bool needs_order = reader->order != NULL && reader->offset == 0;
  for (size_t i = 0; i < batching->layout->count; i++) {
    const BatchField *field = &batching->layout->fields[i];
    ColumnReader *column = &reader->columns[i];
    char *data = column->gathered;
    if (reader->order == NULL) {
      /* Readers never write through a view, so the stored rows stay constant. */
      data = (char *)batching->rows->columns[field->stored] +
             (batches->range.first + reader->offset) * field->row_bytes;
    } else if (is_wanted(cursor, i)) {
      if (needs_order) order_epoch(batches, reader);
      needs_order = false;
      gather_column(batching->rows, field, reader->order + reader->offset, count, data);
    }
    column->dims[0] = (int64_t)count;
    cursor->leaves[i] = (View){data, column->dims, field->row.rank + 1, NULL};
  }

  reader->offset += count;
  if (reader->offset == batches->range.count) {
    reader->offset = 0;
    reader->epoch++;
  }
  if (!is_wanted(cursor, 0) || batching->rows->maker != NULL) return true;
  if (!is_small(batching, batches->range) || !is_small(batching, batches->following))
    expect_next_batch(batches, reader, cursor->index + 1 == batches->count);
  else if (cursor->index == 0)
    expect_client(batching, batches->following);
  return true;
}

Value *batches_create(const Batching *batching, RowRange range, RandomKey key, Error *error) {
  static const Backing backing = {.read = read_batch, .destroy = memory_free};
  Batches *batches = memory_resize(NULL, 1, sizeof *batches, error);
  if (batches == NULL) return NULL;
  *batches = (Batches){batching, range, key, .count = batching_count(batching, range.count)};
  return value_backed(VALUE_SEQUENCE, batches->count, &backing, batches, error);
}

void batches_precede(Value *sequence, RowRange following) {
  ((Batches *)sequence->state)->following = following;
}

const Batching *batches_batching(const Value *sequence) {
  bool is_batches = sequence->backing != NULL && sequence->backing->read == read_batch;
  return is_batches ? ((const Batches *)sequence->state)->batching : NULL;
}

static size_t batches_in_epoch(const Batches *batches) {
  return batching_count_in_epoch(batches->batching, batches->range.count);
}

size_t batches_row_count(const Value *sequence) {
  const Batches *batches = sequence->state;
  size_t each = batches_in_epoch(batches);
  return sequence->count == 0 ? 0
                              : sequence->count / each * batches->range.count +
                                    sequence->count % each * batches->batching->batch_size;
}

bool batches_list_positions(const Value *sequence, int64_t *sizes, uint32_t *positions,
                            Error *error) {
  const Batches *batches = sequence->state;
  size_t row_count = batches->range.count, batch_size = batches->batching->batch_size;
  uint32_t *order = memory_resize(NULL, row_count + 1, sizeof *order, error);
  if (order == NULL) return false;
  for (size_t i = 0, each = batches_in_epoch(batches); i < sequence->count; i++) {
    size_t offset = i % each * batch_size, count = smaller(batch_size, row_count - offset);
    for (uint32_t at = 0; offset == 0 && at < row_count; at++)
      order[at] = batches->range.first + at;
    if (offset == 0) shuffle_epoch(batches, i / each, order);
    memcpy(positions, order + offset, count * sizeof *order);
    positions += count;
    sizes[i] = (int64_t)count;
  }
  memory_free(order);
  return true;
}

void batching_copy_rows(const Batching *batching, size_t field, const uint32_t *positions,
                        size_t count, void *out) {
  const BatchField *own = &batching->layout->fields[field];
  uint32_t stored[1024];
  for (size_t first = 0; first < count; first += COUNT_OF(stored)) {
    size_t together = smaller(count - first, COUNT_OF(stored));
    for (size_t i = 0; i < together; i++)
      stored[i] = (uint32_t)rows_at(batching->rows, positions[first + i]);
    gather_column(batching->rows, own, stored, together, (char *)out + first * own->row_bytes);
  }
}

bool batches_repeat(const Value *sequence) {
  return batches_batching(sequence) != NULL && sequence->count > batches_in_epoch(sequence->state);
}

Epochs batches_to_epochs(const Value *sequence, Error *error) {
  const Batches *batches = sequence->state;
  const Batching *own = batches->batching;
  return (Epochs){batch_copy(own->layout, own->rows, batches->range, error), own->batch_size,
                  sequence->count, own->shuffle, batches->key};
}

/* Batches that own their rows. */
typedef struct {
  Batches batches;
  Batching batching;
  BatchLayout layout;
  Rows rows;
  Value *storage;
} OwnBatches;

static void destroy_own(void *state) {
  value_release(((OwnBatches *)state)->storage);
  memory_free(state);
}

static size_t count_own_bytes(const void *state) {
  return value_byte_count(((const OwnBatches *)state)->storage);
}

static bool can_batch(const Epochs *epochs, const Type *element) {
  if (element->kind != TYPE_STRUCT || element->count == 0 || element->count > MAX_BATCH_COLUMNS ||
      epochs->batch_size == 0)
    return false;
  for (size_t i = 0; i < element->count; i++) {
    const Type *column = element->fields[i].type;
    const Value *rows = epochs->rows->items[i];
    if (column->kind != TYPE_TENSOR || column->shape.rank < 1 || column->shape.dims[0] != UNKNOWN ||
        rows->dtype == DTYPE_STRING || rows->count == 0 || rows->dims[0] > UINT32_MAX ||
        rows->dims[0] != epochs->rows->items[0]->dims[0])
      return false;
  }
  return true;
}

Value *batches_from_epochs(Epochs epochs, const Type *element, Error *error) {
  static const Backing backing = {
      .read = read_batch, .destroy = destroy_own, .byte_count = count_own_bytes};
  bool ok = epochs.rows != NULL && value_check(epochs.rows, element, error) &&
            (can_batch(&epochs, element) ||
             fail(error, HANSA_DATA_ERROR,
                  "epochs take a batch size, and columns of numbers with equally many rows"));
  OwnBatches *own = ok ? memory_allocate(1, sizeof *own, error) : NULL;
  if (own == NULL) return value_release(epochs.rows), NULL;
  size_t row_count = (size_t)epochs.rows->items[0]->dims[0];
  *own = (OwnBatches){
      {&own->batching, {0, (uint32_t)row_count}, epochs.key, .count = epochs.count},
      {&own->layout, &own->rows, smaller(epochs.batch_size, row_count), .shuffle = epochs.shuffle},
      .layout.count = element->count,
      .rows.count = row_count,
      .storage = epochs.rows};
  for (size_t i = 0; i < element->count; i++) {
    const Value *column = epochs.rows->items[i];
    Shape row = {column->dtype, .rank = column->rank - 1};
    memcpy(row.dims, column->dims + 1, (size_t)row.rank * sizeof *row.dims);
    own->layout.fields[i] = (BatchField){NULL, row, i, shape_bytes(&row)};
    own->rows.columns[i] = column->data;
  }
  return value_backed(VALUE_SEQUENCE, epochs.count, &backing, own, error);
}
