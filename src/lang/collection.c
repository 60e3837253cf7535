/* Structs, lists and the arguments of calls, with what is spread into them. */
#include <string.h>

#include "lang/workspace.h"

typedef struct {
  const Term *value;
  const char *name;
  bool written; /* it did not come from a spread */
} Entry;

typedef struct {
  Workspace *workspace;
  LIST(Entry) entries;
  Map positions; /* name to a position in the arena */
} Collection;

/* A name that comes again replaces the earlier value, in its place. */
static bool add_entry(Collection *collection, Entry entry) {
  Builder *builder = collection->workspace->builder;
  if (builder_failed(builder)) return false;
  if (entry.name == NULL) return list_push(&collection->entries, entry, builder->error);
  size_t length = strlen(entry.name);
  size_t *position = map_get_bytes(&collection->positions, entry.name, length);
  if (position != NULL && collection->entries.items != NULL) {
    Entry *earlier = &collection->entries.items[*position];
    if (earlier->written && entry.written) {
      builder_fail(builder, "duplicate", "'%s' is given twice", entry.name);
      builder_hint(builder, "remove one of them");
      return false;
    }
    *earlier = entry;
    return true;
  }
  if ((position = builder_allocate(builder, 1, sizeof *position)) == NULL) return false;
  *position = collection->entries.count;
  return map_put_bytes(&collection->positions, entry.name, length, position, builder->error) &&
         list_push(&collection->entries, entry, builder->error);
}

static bool spread(Collection *collection, const Term *value, bool keep_names) {
  Workspace *workspace = collection->workspace;
  if (value->kind == TERM_MODULE && keep_names) {
    for (Declaration *member = value->module->declarations; member != NULL; member = member->next)
      if (member->is_public && !add_entry(collection, (Entry){declaration_value(workspace, member),
                                                              member->name, false}))
        return false;
    return true;
  }
  const Term *items = term_items(workspace, value, "'..'");
  if (items == NULL || !builder_spend(workspace->builder, items->count / 8)) return false;
  for (size_t i = 0; i < items->count; i++)
    if (!add_entry(collection,
                   (Entry){items->items[i], keep_names ? name_at(items->names, i) : NULL, false}))
      return false;
  return true;
}

static const Term *finish(const Collection *collection, TermKind kind) {
  Workspace *workspace = collection->workspace;
  size_t count = collection->entries.count;
  const Term **items = terms_allocate(workspace, count);
  const char **names = NULL;
  if (collection->positions.count > 0)
    names = builder_allocate(workspace->builder, count, sizeof *names);
  for (size_t i = 0; items != NULL && i < count; i++) {
    items[i] = collection->entries.items[i].value;
    if (names != NULL) names[i] = collection->entries.items[i].name;
  }
  return term_collect(workspace, kind, items, names, count);
}

const Term *evaluate_items(Workspace *workspace, TermKind kind, const Item *items, Frame *frame) {
  Collection collection = {.workspace = workspace};
  Span whole = workspace->builder->span;
  bool ok = true;
  for (const Item *item = items; ok && item != NULL; item = item->next) {
    const Term *value = evaluate(workspace, item->value, frame);
    point_at(workspace, item->span);
    ok = value != NULL && (item->spread ? spread(&collection, value, kind == TERM_STRUCT)
                                        : add_entry(&collection, (Entry){value, item->name, true}));
  }
  point_at(workspace, whole);
  const Term *result = ok ? finish(&collection, kind) : NULL;
  memory_free(collection.entries.items);
  map_destroy(&collection.positions);
  return result;
}
