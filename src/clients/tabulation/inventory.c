#include "clients/tabulation/inventory.h"

#include <stdlib.h>
#include <string.h>

/* A key is the kind, the length of the column's name, a colon, the name and the value. */
static bool add_item(Inventory *inventory, Item item, Error *error) {
  if (item.count == 0) return true;
  Text text = {0};
  text_add(&text, "%c%zu:%s%s", item.kind, strlen(item.column), item.column, item.value);
  const char *key = arena_take(inventory->arena, text_finish(&text, error), error);
  return key != NULL && list_push(&inventory->keys, ((KeyCount){"", key, item.count}), error);
}

bool inventory_read(const KeyCount *key, Arena *arena, Item *item, Error *error) {
  *item = (Item){.column = "", .value = ""};
  if (key->key[0] == '\0') return true;
  char *end = NULL;
  size_t length = strtoul(key->key + 1, &end, 10);
  if (*end++ != ':' || length > strlen(end)) return true;
  *item = (Item){(ItemKind)key->key[0], arena_copy_text(arena, end, length, error), end + length,
                 key->count};
  return item->column != NULL;
}

static bool add_group_by(Inventory *inventory, const NameList *names, Error *error) {
  Text text = {0};
  for (size_t i = 0; i < names->count; i++)
    text_add(&text, "%s%s", i > 0 ? "/" : "", names->items[i]);
  const char *joined = arena_take(inventory->arena, text_finish(&text, error), error);
  return joined != NULL &&
         add_item(inventory, (Item){ITEM_GROUP_BY, "", joined, names->count > 0}, error) &&
         add_item(inventory, (Item){ITEM_COMBINED, "", "", names->count > 1}, error);
}

bool inventory_add_columns(Inventory *inventory, const GroupedFrame *grouped, Error *error) {
  for (size_t i = 0; i < grouped->columns.count; i++) {
    const ChosenColumn *column = &grouped->columns.items[i];
    const char *name = column->about->name;
    const Item items[] = {{ITEM_COLUMN, name, "", 1},
                          {ITEM_PLACE, name, "", (int64_t)column->place + 1},
                          {ITEM_WORDS, name, "", chosen_has_words(column)},
                          {ITEM_MANY, name, "", column->has_many}};
    for (size_t j = 0; j < COUNT_OF(items); j++)
      if (!add_item(inventory, items[j], error)) return false;
  }
  for (size_t i = 0; i < grouped->unanswered.count; i++) {
    Unanswered each = grouped->unanswered.items[i];
    Item item = {each.is_absent ? ITEM_ABSENT : ITEM_KEPT, each.name, each.nearest, 1};
    if (!add_item(inventory, item, error)) return false;
  }
  return add_group_by(inventory, &grouped->group_by, error) &&
         add_item(inventory, (Item){ITEM_SITE, "", "", 1}, error);
}

bool inventory_add_levels(Inventory *inventory, const ChosenColumn *column, const Levels *levels,
                          const int64_t *rows, Error *error) {
  for (size_t i = 0; i < levels->texts.count; i++) {
    Item item = {column != NULL ? ITEM_LEVEL : ITEM_GROUP,
                 column != NULL ? column->about->name : "", levels->texts.items[i], rows[i]};
    if (!add_item(inventory, item, error)) return false;
  }
  return true;
}
