/* Presents stored rows as a lazy sequence of batches. A batch is a struct of named tensors, one for
 * each column, whose first axis is the rows. */
#ifndef HANSA_VALUES_BATCHING_H
#define HANSA_VALUES_BATCHING_H

#include "base/random.h"
#include "values/value.h"

/* The positions from `first` up to `first + count` of a Rows. */
typedef struct {
  uint32_t first, count;
} RowRange;

/* A data set may store a few columns that its batches do not have. */
enum { MAX_BATCH_COLUMNS = 16, MAX_STORED_COLUMNS = MAX_BATCH_COLUMNS + 2 };

/* Makes rows whenever they are needed, the same each time. */
typedef struct RowMaker {
  /* Writes that column of those rows, one after another. */
  void (*make)(const struct RowMaker *maker, size_t column, const uint32_t *rows, size_t count,
               void *out);
  /* The smaller rows that it makes them from, or NULL if they follow from a seed. */
  const void *source;
  size_t source_row_bytes;
} RowMaker;

/* `count` positions, each naming a stored row. The storage may hold other rows too, and may be
   a read-only mapping of a file, so it is only aligned to its elements. */
typedef struct {
  const void *columns[MAX_STORED_COLUMNS]; /* NULL where there is none */
  const uint32_t *order; /* the stored row at each position; NULL if they are the same */
  size_t count;
  const RowRange *ranges; /* one for each client, in any order of `first`; see Dataset */
  const RowMaker *maker;  /* of the columns that are not stored, or NULL */
} Rows;

static inline size_t rows_at(const Rows *rows, size_t position) {
  return rows->order != NULL ? rows->order[position] : position;
}

static inline RowRange range_of_all(const Rows *rows) {
  return (RowRange){0, (uint32_t)rows->count};
}

/* One tensor of a batch. */
typedef struct {
  const char *name;
  Shape row;     /* its dtype, and its sizes without the axis of rows */
  size_t stored; /* which of the Rows' columns holds it */
  size_t row_bytes;
} BatchField;

typedef struct {
  BatchField fields[MAX_BATCH_COLUMNS];
  size_t count;
} BatchLayout;

/* The type of one batch, such as <x=float32[?,13],y=int32[?]>. */
const Type *batch_type(Types *types, const BatchLayout *layout, Error *error);
/* A copy of those rows, as one batch. */
Value *batch_copy(const BatchLayout *layout, const Rows *rows, RowRange range, Error *error);

typedef struct {
  const BatchLayout *layout;
  const Rows *rows;
  size_t batch_size; /* the last batch of an epoch may be shorter */
  size_t epochs;
  size_t steps;  /* if not 0, this many batches, over as many epochs as that takes */
  bool shuffle;  /* anew for each epoch */
  int64_t table; /* if not 0, a number that no other rows or layout of this process ever have */
} Batching;

static inline size_t batching_count_in_epoch(const Batching *batching, size_t rows) {
  return (rows + batching->batch_size - 1) / batching->batch_size;
}

/* The number of batches from that many rows. */
static inline size_t batching_count(const Batching *batching, size_t rows) {
  return batching->steps > 0 && rows > 0
             ? batching->steps
             : batching->epochs * batching_count_in_epoch(batching, rows);
}

/* The batching outlives the sequence, and the key fixes its shuffles. */
Value *batches_create(const Batching *batching, RowRange range, RandomKey key, Error *error);
/* Says which rows the same thread will probably read next, so that they can be fetched in time. */
void batches_precede(Value *sequence, RowRange following);

/* NULL unless batches_create or batches_from_epochs has made the sequence. */
const Batching *batches_batching(const Value *sequence);
/* In all its batches together. */
size_t batches_row_count(const Value *sequence);
/* Writes each batch's count of rows, and then the positions of all those rows, without reading any.
 */
bool batches_list_positions(const Value *sequence, int64_t *sizes, uint32_t *positions,
                            Error *error);
/* Copies one field of the rows at those positions. */
void batching_copy_rows(const Batching *batching, size_t field, const uint32_t *positions,
                        size_t count, void *out);

/* Batches that pass over their rows more than once, in a size that does not grow with them. */
typedef struct {
  Value *rows; /* one batch of them all, in their stored order */
  size_t batch_size, count;
  bool shuffle;
  RandomKey key;
} Epochs;

bool batches_repeat(const Value *sequence);
/* Of a sequence that does. The caller owns the rows, which are NULL on failure. */
Epochs batches_to_epochs(const Value *sequence, Error *error);
/* Takes the rows, and checks everything. NULL rows give NULL. */
Value *batches_from_epochs(Epochs epochs, const Type *element, Error *error);

#endif
