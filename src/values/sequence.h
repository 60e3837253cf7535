/* Reading a sequence in order, without allocating for each element. */
#ifndef HANSA_VALUES_SEQUENCE_H
#define HANSA_VALUES_SEQUENCE_H

#include "values/iterable.h"

/* A borrowed leaf. A tensor has data, rank and dims, and may have the value that holds them too. A
 * `str` tensor or a sequence always has its value. */
typedef struct {
  void *data;
  const int64_t *dims;
  int rank;
  Value *value;
} View;

static inline View view_of(Value *leaf) { return (View){leaf->data, leaf->dims, leaf->rank, leaf}; }
Shape view_shape(const View *view, DType dtype);
/* The view's value, or else a copy of its data. */
Value *view_value(const View *view, DType dtype, Error *error);

/* One reader's place. The reader sets the first three members, and frees scratch.bytes at the end.
 * After each sequence it calls cursor_rewind, and may then read another.
 *
 * Backing.read describes element `index` in `leaves`. It is called for index 0, 1, 2 and so on, and
 * its views stay valid until the next call. They and its own state may live in `scratch`, which
 * holds nothing of its own at index 0. */
struct Cursor {
  View *leaves;
  const bool *wanted; /* NULL, or per leaf: false if only the shape is needed, not the data */
  size_t index;
  Scratch scratch;
  Iterator iterator;
  Value *current; /* the element that `leaves` describe */
};

typedef enum { READ_FAILED, READ_ENDED, READ_ELEMENT } ReadResult;

/* Describes the next element, and moves on. */
ReadResult sequence_read(const Value *sequence, const Type *element, Cursor *cursor, Error *error);
void cursor_rewind(Cursor *cursor);
/* Says what this thread will probably read after its current sequence, so that it can be fetched in
 * time. The value must last until this is called again, as it is with NULL at the end. */
void sequence_expect(const Value *value);
/* A sequence with the same elements that holds them as items: itself, unless it is lazy. */
Value *sequence_listed(Value *sequence, const Type *element, Error *error);
/* Writes views of the type's leaf_count leaves. */
void value_views(Value *value, const Type *type, View *views);
/* The reverse, through view_value. */
Value *value_from_views(const Type *type, const View *views, Error *error);

#endif
