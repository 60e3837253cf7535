#include "values/iterable.h"

#include "base/activity.h"
#include "base/list.h"

static void end_source(const HansaIterable *source) {
  if (source->release != NULL) source->release(source->state);
}

static void destroy(void *source) {
  end_source(source);
  memory_free(source);
}

static size_t count_bytes(const void *source) {
  return ((const HansaIterable *)source)->byte_count;
}

static const Backing backing = {.destroy = destroy, .byte_count = count_bytes};

Value *iterable_create(const HansaIterable *source, Error *error) {
  HansaIterable *kept = memory_allocate(1, sizeof *kept, error);
  if (kept == NULL) return end_source(source), NULL;
  *kept = *source;
  return value_backed(VALUE_SEQUENCE, SIZE_MAX, &backing, kept, error);
}

const HansaIterable *iterable_source(const Value *value) {
  return value->backing == &backing ? value->state : NULL;
}

bool iterator_next(const Value *iterable, const Type *element, Iterator *iterator, Value **next,
                   Error *error) {
  const HansaIterable *source = iterable_source(iterable);
  HansaError message;
  message.message[0] = '\0';
  *next = NULL;
  if (!check_cancelled(activity()->cancelled, error)) return false;
  if (iterator->source == NULL) {
    if (!status_import(source->open(source->state, &iterator->state, &message), &message, error))
      return false;
    iterator->source = source;
  }
  HansaValue *made = NULL;
  if (!status_import(source->next(iterator->state, &made, &message), &message, error)) return false;
  if (made != NULL && !value_check((Value *)made, element, error)) {
    value_release((Value *)made);
    return fail_note(error, "in an element of an iterable");
  }
  *next = (Value *)made;
  return true;
}

void iterator_close(Iterator *iterator) {
  if (iterator->source != NULL && iterator->source->close != NULL)
    iterator->source->close(iterator->state);
  *iterator = (Iterator){0};
}

static bool check_room(HansaExtent extent, size_t count, size_t byte_count, Error *error) {
  if (extent == HANSA_FINITE) return true;
  if (extent == HANSA_ENDLESS)
    error_set(error, HANSA_DATA_ERROR, "all of a sequence is needed at once, but it never ends");
  else if (count > MAX_LISTED_ELEMENTS || byte_count > MAX_LISTED_BYTES)
    error_set(error, HANSA_LIMIT_ERROR,
              "all of a sequence is needed at once, but it has not ended within %d elements and "
              "%d MiB",
              MAX_LISTED_ELEMENTS, MAX_LISTED_BYTES >> 20);
  else
    return true;
  return fail_hint(error, "take only its first elements or, if it does end, give it as a list");
}

Value *iterable_listed(const Value *iterable, const Type *element, Error *error) {
  HansaExtent extent = (HansaExtent)iterable_source(iterable)->extent;
  LIST(Value *) items = {0};
  Iterator iterator = {0};
  size_t byte_count = 0;
  Value *next = NULL, *listed = NULL;
  while (check_room(extent, items.count, byte_count, error) &&
         iterator_next(iterable, element, &iterator, &next, error)) {
    if (next == NULL) {
      listed = value_container(VALUE_SEQUENCE, items.count, error);
      break;
    }
    byte_count += value_byte_count(next);
    if (list_push(&items, next, error)) continue;
    value_release(next);
    break;
  }
  iterator_close(&iterator);
  for (size_t i = 0; i < items.count; i++)
    if (listed != NULL)
      listed->items[i] = items.items[i];
    else
      value_release(items.items[i]);
  memory_free((void *)items.items);
  return listed;
}
