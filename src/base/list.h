/* Growable arrays. Start from {0}, and end with memory_free(list.items). */
#ifndef HANSA_BASE_LIST_H
#define HANSA_BASE_LIST_H

#include "base/memory.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot be put in parentheses. */
#define LIST(Item)                                                                                 \
  struct {                                                                                         \
    Item *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

/* These evaluate `list` more than once. */
#define list_reserve(list, wanted, error)                                                          \
  list_grow(&(list)->items, &(list)->capacity, wanted, sizeof *(list)->items, error)
#define list_push(list, item, error)                                                               \
  (((list)->count < (list)->capacity || list_reserve(list, (list)->count + 1, error)) &&           \
   ((list)->items[(list)->count] = (item), (list)->count++, true))

bool list_grow(void *items_address, size_t *capacity, size_t wanted, size_t size, Error *error);

#endif
