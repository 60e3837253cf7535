#include "values/sequence.h"

#include "base/lookahead.h"

Shape view_shape(const View *view, DType dtype) {
  Shape shape = {.dtype = dtype, .rank = view->rank};
  for (int axis = 0; axis < view->rank; axis++) shape.dims[axis] = view->dims[axis];
  return shape;
}

Value *view_value(const View *view, DType dtype, Error *error) {
  if (view->value != NULL) return value_retain(view->value);
  Shape shape = view_shape(view, dtype);
  return value_tensor_copy(&shape, view->data, error);
}

void value_views(Value *value, const Type *type, View *views) {
  if (type->kind != TYPE_STRUCT) *views = view_of(value);
  for (size_t i = 0; i < type->count; i++)
    value_views(value->items[i], type->fields[i].type, views + type->fields[i].first_leaf);
}

Value *value_from_views(const Type *type, const View *views, Error *error) {
  if (type->kind != TYPE_STRUCT) return view_value(views, type->shape.dtype, error);
  Value *value = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; value != NULL && i < type->count; i++) {
    const Field *field = &type->fields[i];
    value->items[i] = value_from_views(field->type, views + field->first_leaf, error);
    if (value->items[i] != NULL) continue;
    value_release(value);
    value = NULL;
  }
  return value;
}

static _Thread_local const Value *following;

void sequence_expect(const Value *value) { following = value; }

/* Of a sequence, only the first element. */
static void expect_leaves(Lookahead *ahead, const Value *value) {
  if (value->kind == VALUE_TENSOR)
    lookahead_add(ahead, value->data, value->count * dtype_size(value->dtype));
  size_t count = value->kind == VALUE_STRUCT ? value->count : value->count > 0;
  for (size_t i = 0; value->items != NULL && i < count; i++) expect_leaves(ahead, value->items[i]);
}

static void read_item(const Value *sequence, const Type *element, Cursor *cursor) {
  value_views(sequence->items[cursor->index], element, cursor->leaves);
  size_t index = cursor->index + 1;
  const Value *next = index < sequence->count ? sequence->items[index] : following;
  if (next == NULL) return;
  Lookahead *ahead = lookahead();
  lookahead_clear(ahead);
  expect_leaves(ahead, next);
}

static ReadResult read_iterable(const Value *iterable, const Type *element, Cursor *cursor,
                                Error *error) {
  value_release(cursor->current);
  if (!iterator_next(iterable, element, &cursor->iterator, &cursor->current, error))
    return READ_FAILED;
  if (cursor->current == NULL) return READ_ENDED;
  value_views(cursor->current, element, cursor->leaves);
  cursor->index++;
  return READ_ELEMENT;
}

ReadResult sequence_read(const Value *sequence, const Type *element, Cursor *cursor, Error *error) {
  if (cursor->index == sequence->count) return READ_ENDED;
  if (sequence->items != NULL)
    read_item(sequence, element, cursor);
  else if (sequence->backing->read == NULL)
    return read_iterable(sequence, element, cursor, error);
  else if (!sequence->backing->read(sequence->state, cursor, error))
    return READ_FAILED;
  cursor->index++;
  return READ_ELEMENT;
}

void cursor_rewind(Cursor *cursor) {
  cursor->index = 0;
  if (cursor->iterator.source == NULL) return;
  value_release(cursor->current);
  cursor->current = NULL;
  iterator_close(&cursor->iterator);
}

Value *sequence_listed(Value *sequence, const Type *element, Error *error) {
  if (sequence->items != NULL) return value_retain(sequence);
  if (iterable_source(sequence) != NULL) return iterable_listed(sequence, element, error);
  Cursor cursor = {.leaves = memory_allocate(element->leaf_count, sizeof(View), error)};
  Value *listed =
      cursor.leaves != NULL ? value_container(VALUE_SEQUENCE, sequence->count, error) : NULL;
  for (size_t i = 0; listed != NULL && i < sequence->count; i++) {
    if (sequence_read(sequence, element, &cursor, error) == READ_ELEMENT)
      listed->items[i] = value_from_views(element, cursor.leaves, error);
    if (listed->items[i] != NULL) continue;
    value_release(listed);
    listed = NULL;
  }
  memory_free(cursor.leaves);
  memory_free(cursor.scratch.bytes);
  return listed;
}
