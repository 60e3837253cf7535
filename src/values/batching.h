/* A range of rows as a lazy sequence of batches, each a struct of features and labels. */
#ifndef HANSA_VALUES_BATCHING_H
#define HANSA_VALUES_BATCHING_H

#include "base/random.h"
#include "values/value.h"

/* The positions from `first` up to `first + count` of a Rows. */
typedef struct {
  uint32_t first, count;
} RowRange;

/* Makes a row whenever it is needed, the same each time. Gives its class. `features` may be NULL.
 */
typedef struct RowMaker {
  int32_t (*make)(const struct RowMaker *maker, size_t row, float *features);
} RowMaker;

/* `count` positions, each naming a stored row. The storage may hold other rows too, and may be
   a read-only mapping of a file, so it is only aligned to its elements. */
typedef struct {
  const float *features; /* a stored row is shape_elements(&example) floats */
  const void *labels;    /* labels_per_row for each: int32_t classes, or float for regression */
  const uint32_t *order; /* the stored row at each position; NULL if they are the same */
  size_t count;
  const RowRange *ranges; /* one for each client, in any order of `first`; see Dataset */
  const RowMaker *maker;  /* if not NULL, no rows are stored */
} Rows;

static inline size_t rows_at(const Rows *rows, size_t position) {
  return rows->order != NULL ? rows->order[position] : position;
}

void rows_copy_features(const Rows *rows, size_t position, size_t width, float *out);
/* The row's `count` labels, which may be put in `room`. NULL if the rows have none. */
const void *rows_labels(const Rows *rows, size_t position, size_t count, int32_t *room);

typedef struct {
  const Shape *example;
  size_t text_length; /* the labels of a row of text; 0 if a row has just one */
  const Rows *rows;
  size_t batch_size; /* the last batch of an epoch may be shorter */
  size_t epochs;
  size_t steps; /* if not 0, this many batches, over as many epochs as that takes */
  bool shuffle; /* anew for each epoch */
} Batching;

/* The number of batches from that many rows. */
static inline size_t batching_count(const Batching *batching, size_t rows) {
  return batching->steps > 0 && rows > 0
             ? batching->steps
             : batching->epochs * ((rows + batching->batch_size - 1) / batching->batch_size);
}

/* The batching outlives the sequence, and the key fixes its shuffles. */
Value *batches_create(const Batching *batching, RowRange range, RandomKey key, Error *error);
/* Says which rows the same thread will probably read next, so that they can be fetched in time. */
void batches_precede(Value *sequence, RowRange following);

/* Batches that pass over their rows more than once, in a size that does not grow with them. */
typedef struct {
  Value *rows; /* one batch of them all, in their stored order */
  size_t batch_size, count;
  bool shuffle;
  RandomKey key;
} Epochs;

bool batches_repeat(const Value *sequence);
/* Of a sequence that does. The caller owns the rows, which are NULL on failure. */
Epochs batches_to_epochs(const Value *sequence, const Type *element, Error *error);
/* Takes the rows, and checks everything. NULL rows give NULL. */
Value *batches_from_epochs(Epochs epochs, const Type *element, Error *error);

#endif
