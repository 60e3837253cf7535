/* Says what a grouped frame holds, as keys whose counts add up over the sites. The coordinator so
 * learns the columns, levels and groups from one secure sum, and not which site has which. */
#ifndef HANSA_CLIENTS_TABULATION_INVENTORY_H
#define HANSA_CLIENTS_TABULATION_INVENTORY_H

#include "clients/query_clients.h"
#include "clients/tabulation/grouped_frame.h"

/* Each is the first byte of a key. A count is of sites, unless its comment says otherwise. */
typedef enum {
  ITEM_SITE = 's',
  ITEM_COLUMN = 'c',
  ITEM_PLACE = 'p', /* the column's, from 1 */
  ITEM_WORDS = 'w',
  ITEM_MANY = 'm',
  ITEM_LEVEL = 'l',    /* rows */
  ITEM_GROUP = 'g',    /* rows */
  ITEM_GROUP_BY = 'b', /* the value is the names, joined */
  ITEM_COMBINED = 'x', /* the groups are combinations of several columns */
  ITEM_ABSENT = 'a',   /* the value is the nearest name */
  ITEM_KEPT = 'k'
} ItemKind;

typedef struct {
  ItemKind kind;
  const char *column, *value; /* "" where the kind has none */
  int64_t count;
} Item;

/* Start from {.arena = arena}, and end with memory_free(keys.items). */
typedef struct {
  Arena *arena;
  LIST(KeyCount) keys;
} Inventory;

/* Adds all but the levels and the groups, which rest on rows that a site may withhold. */
bool inventory_add_columns(Inventory *inventory, const GroupedFrame *grouped, Error *error);
/* Adds the column's levels or, with no column, the groups. Those with no rows are left out. */
bool inventory_add_levels(Inventory *inventory, const ChosenColumn *column, const Levels *levels,
                          const int64_t *rows, Error *error);
/* The item's texts are in the arena. A key that is not one has no known kind. */
bool inventory_read(const KeyCount *key, Arena *arena, Item *item, Error *error);

#endif
