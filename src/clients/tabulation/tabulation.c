#include "clients/tabulation/tabulation.h"

#include <string.h>

#include "formats/json.h"
#include "formats/json_value.h"

bool tabulation_finish(Tabulation *tabulation, Error *error) {
  if (tabulation->groups.count > MAX_TABULATED_GROUPS) {
    error_set(error, HANSA_LIMIT_ERROR, "the table has %zu groups, and the limit is %d",
              tabulation->groups.count, MAX_TABULATED_GROUPS);
    return fail_hint(error, "group by a column that has fewer values");
  }
  size_t slots = tabulation_slots(tabulation);
  tabulation->count_places = slots;
  tabulation->number_places = 0;
  for (size_t i = 0; i < tabulation->columns.count; i++) {
    Tabulated *column = &tabulation->columns.items[i];
    size_t *places = column->is_category ? &tabulation->count_places : &tabulation->number_places;
    column->first_place = *places;
    if ((*places = tabulated_place(column, slots, 0)) <= MAX_PLACES) continue;
    error_set(error, HANSA_LIMIT_ERROR, "with '%s', the table passes the limit of %d %s",
              column->name, MAX_PLACES, column->is_category ? "counts" : "means");
    return fail_hint(error, "choose fewer columns with --column, or fewer groups");
  }
  return true;
}

char *tabulation_write(const Tabulation *tabulation, Arena *arena, Error *error) {
  json_object *root = json_object_new_object(),
              *columns = json_attach(root, "columns", json_object_new_array(), error);
  bool ok = columns != NULL && json_attach_texts(root, "groups", tabulation->groups.items,
                                                 tabulation->groups.count, error);
  for (size_t i = 0; ok && i < tabulation->columns.count; i++) {
    const Tabulated *column = &tabulation->columns.items[i];
    json_object *entry = json_attach(columns, NULL, json_object_new_object(), error);
    ok = json_attach_text(entry, "name", column->name, error) &&
         (!column->is_category ||
          json_attach_texts(entry, "levels", column->levels.items, column->levels.count, error));
  }
  const char *text = ok ? json_text(root, false, error) : NULL;
  char *copy = text != NULL ? arena_copy_text(arena, text, strlen(text), error) : NULL;
  json_object_put(root);
  return copy;
}

static bool read_texts(const json_object *array, Arena *arena, Names *names, Error *error) {
  const char **texts = arena_allocate(arena, json_count(array), sizeof *texts, error);
  *names = (Names){texts, json_count(array)};
  for (size_t i = 0; texts != NULL && i < names->count; i++) {
    if (!json_object_is_type(json_item(array, i), json_type_string))
      return fail(error, HANSA_USAGE_ERROR, "the request has a level or a group that is not text");
    texts[i] = json_object_get_string(json_item(array, i));
  }
  return texts != NULL;
}

bool tabulation_read(Tabulation *tabulation, const char *text, Arena *arena, Error *error) {
  json_object *root = NULL;
  if (!json_parse(text, strlen(text), &root, error) ||
      (root != NULL && !arena_adopt(arena, json_release, root, error)) ||
      !read_texts(json_object_object_get(root, "groups"), arena, &tabulation->groups, error))
    return false;
  const json_object *columns = json_object_object_get(root, "columns");
  for (size_t i = 0; i < json_count(columns); i++) {
    const json_object *levels = json_object_object_get(json_item(columns, i), "levels");
    Tabulated column = {json_member_text(json_item(columns, i), "name"),
                        .is_category = levels != NULL};
    if (!read_texts(levels, arena, &column.levels, error) ||
        !list_push(&tabulation->columns, column, error))
      return false;
  }
  return tabulation_finish(tabulation, error);
}
