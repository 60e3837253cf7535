#include "coordinator/agreement_readings.h"

#include <string.h>

#include "data/cells/unicode.h"
#include "data/table/readings.h"
#include "service/fleet.h"

/* What the sites so far have made of one column. Each place holds a site's label, or NULL. */
typedef struct {
  const char *unit, *unit_site;
  const char *uses[DOUBTFUL_MARKER_COUNT][MARKER_IS_WORD + 1];
  const char *name;
} Reading;

static bool take_unit(Reading *all, json_object *entry, const char *site, Error *error) {
  const char *own = json_object_get_string(json_object_object_get(entry, "unit"));
  if (own == NULL) return true;
  if (all->unit != NULL && units_clash(all->unit, own)) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is in %s at %s, but in %s at %s", all->name,
              *all->unit != '\0' ? all->unit : "no unit", all->unit_site,
              *own != '\0' ? own : "no unit", site);
    return fail_hint(error, "convert it at one of them, or leave it out");
  }
  if (all->unit == NULL || *all->unit == '\0') all->unit = own, all->unit_site = site;
  return true;
}

static bool take_markers(Reading *all, json_object *entry, const char *site, Error *error) {
  for (size_t i = 0; i < DOUBTFUL_MARKER_COUNT; i++) {
    const char *marker = doubtful_markers[i], **uses = all->uses[i];
    int use = json_object_get_int(json_object_object_get(entry, marker));
    if (use > MARKER_UNTOLD && use <= MARKER_IS_WORD) uses[use] = site;
    const char *word_site =
        uses[MARKER_IS_WORD] != NULL ? uses[MARKER_IS_WORD] : uses[MARKER_WOULD_BE_WORD];
    if (word_site == NULL || uses[MARKER_IS_MISSING] == NULL) continue;
    error_set(error, HANSA_DATA_ERROR,
              "in '%.200s', '%s' is a word like the others at %s, but a missing value at %s",
              all->name, marker, word_site, uses[MARKER_IS_MISSING]);
    return fail_hint(error,
                     "start every site with --map '%.100s:%s=' if it is missing, or with --map "
                     "'%.100s:%s=WORD' if it is real",
                     all->name, marker, all->name, marker);
  }
  return true;
}

typedef struct {
  Arena arena;
  Text space;
  Map by_name; /* in any case */
  LIST(Reading *) items;
} Readings;

static Reading *find_reading(Readings *readings, const char *name, Error *error) {
  const char *key = unicode_fold_case(name, &readings->space, error);
  if (key == NULL) return NULL;
  Reading *found = map_get_bytes(&readings->by_name, key, strlen(key));
  if (found != NULL) return found;
  if ((key = arena_copy_text(&readings->arena, key, strlen(key), error)) == NULL) return NULL;
  found = arena_copy(&readings->arena, &(Reading){.name = name}, 1, sizeof *found, error);
  return found != NULL && list_push(&readings->items, found, error) &&
                 map_put_bytes(&readings->by_name, key, strlen(key), found, error)
             ? found
             : NULL;
}

bool readings_compare(Query *query, json_object *const *lists, Error *error) {
  const Sites *sites = &query->execution->sites;
  Readings readings = {0};
  bool ok = true;
  for (size_t site = 0; ok && site < sites->count; site++) {
    json_object *listed = json_object_object_get(lists[site], "readings");
    const char *label = sites->all[site]->link.label;
    for (size_t i = 0; ok && i < json_count(listed); i++) {
      json_object *entry = json_item(listed, i);
      Reading *all = find_reading(&readings, json_member_text(entry, "column"), error);
      ok = all != NULL && take_unit(all, entry, label, error) &&
           take_markers(all, entry, label, error);
    }
  }
  for (size_t i = 0; ok && i < readings.items.count; i++)
    if (readings.items.items[i]->uses[0][MARKER_IS_WORD] != NULL)
      job_say(query->job, HANSA_EVENT_WARNING,
              NA_IS_A_WORD "start every site with --missing-marker NA",
              readings.items.items[i]->name);
  memory_free((void *)readings.items.items);
  memory_free(readings.space.items);
  map_destroy(&readings.by_name);
  arena_destroy(&readings.arena);
  return ok;
}
