#include "values/batching.h"

#include <string.h>

#include "base/lookahead.h"
#include "values/sequence.h"

/* Classes are int32 and regression labels are float32. */
enum { FEATURES, LABELS, LABEL_BYTES = 4 };

typedef struct {
  const Batching *batching;
  RowRange range;
  RandomKey key;
  size_t count;
  RowRange following;
} Batches;

/* What a reader keeps at the start of its scratch. The arrays follow it there. */
typedef struct {
  int64_t dims[MAX_RANK];
  int64_t label_dims[2];
  size_t row_bytes, label_bytes;
  size_t epoch, offset; /* where the next batch starts */
  uint32_t *order;      /* the stored rows in this epoch's order; NULL if they can be viewed */
  char *features, *labels;
} Reader;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

void rows_copy_features(const Rows *rows, size_t position, size_t width, float *out) {
  if (rows->maker != NULL)
    rows->maker->make(rows->maker, position, out);
  else
    memcpy(out, rows->features + rows_at(rows, position) * width, width * sizeof *out);
}

const void *rows_labels(const Rows *rows, size_t position, size_t count, int32_t *room) {
  if (rows->maker == NULL)
    return rows->labels != NULL ? (const int32_t *)rows->labels + rows_at(rows, position) * count
                                : NULL;
  *room = rows->maker->make(rows->maker, position, NULL);
  return room;
}

static bool is_wanted(const Cursor *cursor, size_t leaf) {
  return cursor->wanted == NULL || cursor->wanted[leaf];
}

static bool start_reading(const Batches *batches, Cursor *cursor, Error *error) {
  const Batching *batching = batches->batching;
  size_t row_bytes = shape_bytes(batching->example);
  size_t label_bytes = LABEL_BYTES * (batching->text_length > 0 ? batching->text_length : 1);
  size_t rows = smaller(batching->batch_size, batches->range.count);
  bool gathers =
      batching->shuffle || batching->rows->order != NULL || batching->rows->maker != NULL;
  size_t features_at = memory_round_up(sizeof(Reader));
  size_t labels_at = features_at + memory_round_up(rows * row_bytes);
  size_t order_at = labels_at + memory_round_up(rows * label_bytes);
  size_t end = gathers ? order_at + batches->range.count * sizeof(uint32_t) : sizeof(Reader);
  if (!scratch_reserve(&cursor->scratch, end, error)) return false;

  char *bytes = cursor->scratch.bytes;
  Reader *reader = (Reader *)bytes;
  *reader = (Reader){.label_dims[1] = (int64_t)batching->text_length,
                     .row_bytes = row_bytes,
                     .label_bytes = label_bytes};
  for (int axis = 0; axis < batching->example->rank; axis++)
    reader->dims[axis + 1] = batching->example->dims[axis];
  if (gathers) {
    reader->features = bytes + features_at;
    reader->labels = bytes + labels_at;
    reader->order = (uint32_t *)(bytes + order_at);
  }
  return true;
}

static void order_epoch(const Batches *batches, Reader *reader) {
  RowRange range = batches->range;
  for (uint32_t i = 0; i < range.count; i++)
    reader->order[i] = (uint32_t)rows_at(batches->batching->rows, (size_t)range.first + i);
  if (!batches->batching->shuffle) return;
  RandomStream stream = {.key = random_fold(batches->key, reader->epoch)};
  random_shuffle(&stream, reader->order, range.count);
}

static inline void gather(char *out, const char *stored, size_t row_bytes, const uint32_t *rows,
                          size_t count) {
  for (size_t i = 0; i < count; i++)
    memcpy(out + i * row_bytes, stored + rows[i] * row_bytes, row_bytes);
}

static void gather_batch(const Batching *batching, const Cursor *cursor, const Reader *reader,
                         size_t count) {
  const Rows *stored = batching->rows;
  const uint32_t *rows = reader->order + reader->offset;
  if (stored->maker != NULL) {
    for (size_t i = 0; i < count; i++)
      ((int32_t *)reader->labels)[i] = stored->maker->make(
          stored->maker, rows[i], (float *)(reader->features + i * reader->row_bytes));
    return;
  }
  if (is_wanted(cursor, FEATURES))
    gather(reader->features, (const char *)stored->features, reader->row_bytes, rows, count);
  /* A size that is a constant spares a call for each row. */
  if (batching->text_length == 0)
    gather(reader->labels, stored->labels, LABEL_BYTES, rows, count);
  else if (is_wanted(cursor, LABELS))
    gather(reader->labels, stored->labels, reader->label_bytes, rows, count);
}

/* `order` names stored rows, or is NULL for those from `first` on. */
static void expect_rows(const Batches *batches, const Reader *reader, const uint32_t *order,
                        size_t first, size_t count) {
  const Rows *rows = batches->batching->rows;
  const char *features = (const char *)rows->features, *labels = rows->labels;
  size_t together = order != NULL ? 1 : count;
  Lookahead *ahead = lookahead();
  lookahead_clear(ahead);
  for (size_t i = first; i < first + smaller(count, MAX_STRETCHES); i += together) {
    size_t row = order != NULL ? order[i] : i;
    lookahead_add(ahead, features + row * reader->row_bytes, together * reader->row_bytes);
    __builtin_prefetch(labels + row * reader->label_bytes);
  }
}

/* Which rows a shuffle will take first is not known yet, so several batches' worth are expected. */
static void expect_next_batch(const Batches *batches, const Reader *reader, bool is_last) {
  const Batching *batching = batches->batching;
  RowRange range = is_last ? batches->following : batches->range;
  if (is_last) {
    size_t count = smaller(range.count, batching->batch_size);
    if (batching->shuffle && range.count / 4 <= count) count = range.count;
    expect_rows(batches, reader, batching->rows->order, range.first, count);
  } else if (reader->offset > 0) {
    expect_rows(batches, reader, reader->order,
                reader->offset + (reader->order != NULL ? 0 : range.first),
                smaller(batching->batch_size, range.count - reader->offset));
  }
}

static bool read_batch(void *state, Cursor *cursor, Error *error) {
  const Batches *batches = state;
  const Batching *batching = batches->batching;
  if (cursor->index == 0 && !start_reading(batches, cursor, error)) return false;
  Reader *reader = (Reader *)cursor->scratch.bytes;
  size_t count = smaller(batching->batch_size, batches->range.count - reader->offset);

  /* Readers never write through a view, so the stored rows stay constant. */
  char *features = (char *)batching->rows->features, *labels = (char *)batching->rows->labels;
  if (reader->order == NULL) {
    size_t first = batches->range.first + reader->offset;
    features += first * reader->row_bytes;
    labels += first * reader->label_bytes;
  } else if (is_wanted(cursor, FEATURES) || is_wanted(cursor, LABELS)) {
    if (reader->offset == 0) order_epoch(batches, reader);
    gather_batch(batching, cursor, reader, count);
    features = reader->features;
    labels = reader->labels;
  }
  reader->dims[0] = reader->label_dims[0] = (int64_t)count;
  cursor->leaves[FEATURES] = (View){features, reader->dims, batching->example->rank + 1, NULL};
  cursor->leaves[LABELS] =
      (View){labels, reader->label_dims, batching->text_length > 0 ? 2 : 1, NULL};

  reader->offset += count;
  if (reader->offset == batches->range.count) {
    reader->offset = 0;
    reader->epoch++;
  }
  if (is_wanted(cursor, FEATURES) && batching->rows->maker == NULL)
    expect_next_batch(batches, reader, cursor->index + 1 == batches->count);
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

bool batches_repeat(const Value *sequence) {
  if (sequence->backing == NULL || sequence->backing->read != read_batch) return false;
  const Batches *batches = sequence->state;
  size_t batch_size = batches->batching->batch_size;
  return sequence->count > (batches->range.count + batch_size - 1) / batch_size;
}

Epochs batches_to_epochs(const Value *sequence, const Type *element, Error *error) {
  const Batches *batches = sequence->state;
  const Batching *own = batches->batching;
  Batching whole = {own->example, own->text_length, own->rows, batches->range.count, .epochs = 1};
  Value *lazy = batches_create(&whole, batches->range, batches->key, error);
  Value *listed = lazy != NULL ? sequence_listed(lazy, element, error) : NULL;
  Value *rows = listed != NULL ? value_retain(listed->items[0]) : NULL;
  value_release(lazy);
  value_release(listed);
  return (Epochs){rows, own->batch_size, sequence->count, own->shuffle, batches->key};
}

/* Batches that own their rows. */
typedef struct {
  Batches batches;
  Batching batching;
  Shape example;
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
  if (element->kind != TYPE_STRUCT || element->count != 2 || epochs->batch_size == 0) return false;
  for (size_t i = 0; i < element->count; i++) {
    const Type *column = element->fields[i].type;
    if (column->kind != TYPE_TENSOR || column->shape.rank < 1 || column->shape.dims[0] != UNKNOWN)
      return false;
  }
  const Value *x = epochs->rows->items[FEATURES], *y = epochs->rows->items[LABELS];
  return x->dtype == DTYPE_FLOAT32 && (y->dtype == DTYPE_FLOAT32 || y->dtype == DTYPE_INT32) &&
         y->rank <= 2 && y->count > 0 && x->dims[0] == y->dims[0] && x->dims[0] <= UINT32_MAX;
}

Value *batches_from_epochs(Epochs epochs, const Type *element, Error *error) {
  static const Backing backing = {
      .read = read_batch, .destroy = destroy_own, .byte_count = count_own_bytes};
  bool ok = epochs.rows != NULL && value_check(epochs.rows, element, error) &&
            (can_batch(&epochs, element) ||
             fail(error, HANSA_DATA_ERROR,
                  "epochs take a batch size, and rows of float32 features with 32-bit labels"));
  OwnBatches *own = ok ? memory_allocate(1, sizeof *own, error) : NULL;
  if (own == NULL) return value_release(epochs.rows), NULL;
  const Value *x = epochs.rows->items[FEATURES], *y = epochs.rows->items[LABELS];
  size_t row_count = (size_t)x->dims[0];
  *own = (OwnBatches){{&own->batching, {0, (uint32_t)row_count}, epochs.key, .count = epochs.count},
                      {&own->example, y->rank == 2 ? (size_t)y->dims[1] : 0, &own->rows,
                       smaller(epochs.batch_size, row_count), .shuffle = epochs.shuffle},
                      {DTYPE_FLOAT32, .rank = x->rank - 1},
                      {x->data, y->data, .count = row_count},
                      epochs.rows};
  memcpy(own->example.dims, x->dims + 1, (size_t)own->example.rank * sizeof *x->dims);
  return value_backed(VALUE_SEQUENCE, epochs.count, &backing, own, error);
}
