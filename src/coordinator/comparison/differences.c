#include "coordinator/comparison/differences.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "coordinator/agreement_levels.h"
#include "data/table/readings.h"

/* The sites that say the same of one thing. */
typedef struct {
  const char *value;
  size_t first, count;
} Camp;

/* One thing about one column, or about the sites as wholes. */
typedef struct {
  SiteColumns *all;
  const SharedColumn *column; /* or NULL */
  size_t marker;              /* among the doubtful ones */
  uint32_t *firsts;           /* for each site, the first of its camp, or NO_LEVEL */
  Camp *camps;                /* largest first */
  size_t count;
  json_object *differences;
} Division;

/* Adds what the site says, or nothing if it has no say. */
typedef void Aspect(const Division *division, size_t site, Text *value);

static int larger_first(const void *first, const void *second) {
  const Camp *a = first, *b = second;
  return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                              : (a->first > b->first) - (a->first < b->first);
}

static bool divide(Division *division, Aspect *aspect, Error *error) {
  SiteColumns *all = division->all;
  Levels values = {.arena = &all->arena};
  Text value = {0};
  bool ok = true;
  division->count = 0;
  for (size_t site = 0; ok && site < all->site_count; site++) {
    uint32_t code;
    value.count = 0;
    division->firsts[site] = NO_LEVEL;
    if (all->sites[site].refusal == NULL) aspect(division, site, &value);
    ok = (!value.failed || text_finish(&value, error) != NULL) &&
         (value.count == 0 || levels_add(&values, value.items, value.count, &code, error));
    if (!ok || value.count == 0) continue;
    if (code == division->count)
      division->camps[division->count++] = (Camp){values.texts.items[code], site, 0};
    division->camps[code].count++;
    division->firsts[site] = (uint32_t)division->camps[code].first;
  }
  qsort(division->camps, division->count, sizeof(Camp), larger_first);
  memory_free(value.items);
  levels_destroy(&values);
  return ok;
}

/* With no cure, it does no harm. Gives its `groups`. */
static json_object *start_difference(const Division *division, const char *about, const char *what,
                                     const char *cure, Error *error) {
  json_object *entry = json_attach(division->differences, NULL, json_object_new_object(), error);
  return (division->column == NULL ||
          json_attach_text(entry, "column", division->column->name, error)) &&
                 json_attach_text(entry, "about", about, error) &&
                 json_attach_text(entry, "what", what, error) &&
                 (cure == NULL || json_attach_text(entry, "cure", cure, error))
             ? json_attach(entry, "groups", json_object_new_array(), error)
             : NULL;
}

static json_object *add_camp(const Division *division, const Camp *camp, json_object *groups,
                             Error *error) {
  json_object *group = json_attach(groups, NULL, json_object_new_object(), error),
              *sites = json_attach_text(group, "value", camp->value, error)
                           ? json_attach(group, "sites", json_object_new_array(), error)
                           : NULL;
  for (size_t site = 0; sites != NULL && site < division->all->site_count; site++)
    if (division->firsts[site] == camp->first &&
        !json_attach_text(sites, NULL, division->all->sites[site].worker->name, error))
      return NULL;
  return sites != NULL ? group : NULL;
}

/* If the sites were found to be divided. */
static bool report(const Division *division, const char *about, const char *what, const char *cure,
                   Error *error) {
  if (division->count < 2) return true;
  json_object *groups = start_difference(division, about, what, cure, error);
  for (size_t i = 0; groups != NULL && i < division->count; i++)
    if (add_camp(division, &division->camps[i], groups, error) == NULL) return false;
  return groups != NULL;
}

static void add_names(Text *text, Names names) {
  for (size_t i = 0; i < names.count; i++)
    text_add(text, "%s'%s'", i > 0 ? ", " : "", names.items[i]);
}

/* ---- The sites as wholes ---- */

/* A label's spelling is a matter for its column. */
static void say_label(const Division *division, size_t place, Text *value) {
  const SiteColumns *all = division->all;
  const ListedSite *site = &all->sites[place];
  for (size_t i = 0; i < all->columns.count; i++)
    if (all->columns.items[i]->at[place].is_label)
      text_add(value, "%s'%s'", value->count > 0 ? ", " : "", all->columns.items[i]->name);
  if (value->count == 0) text_add(value, "no label");
  if (site->positive != NULL) text_add(value, ", with --positive '%s'", site->positive);
}

static void say_task(const Division *division, size_t place, Text *value) {
  text_add(value, "%s", json_member_text(division->all->sites[place].list, "task"));
}

static void say_shape(const Division *division, size_t place, Text *value) {
  json_object *list = division->all->sites[place].list,
              *dims = json_object_object_get(list, "example");
  bool is_table = strcmp(json_member_text(list, "format"), "table") == 0;
  text_add(value, is_table ? "a table" : "arrays");
  for (size_t i = 0; !is_table && i < json_count(dims); i++)
    text_add(value, i == 0 ? " of %.0f" : " by %.0f", json_number(json_item(dims, i)));
}

static bool compare_sites(Division *division, Error *error) {
  return divide(division, say_shape, error) &&
         report(division, "shape", "The sites' examples have different shapes",
                "Save the data in one layout", error) &&
         divide(division, say_label, error) &&
         report(division, "label", "The sites have different labels",
                "Start the sites with the same --label and --positive, or with none", error) &&
         divide(division, say_task, error) &&
         report(division, "task", "The sites have different tasks",
                "Start the sites with the same --task, or with none", error);
}

/* ---- One column ---- */

static const SiteColumn *at(const Division *division, size_t site) {
  return &division->column->at[site];
}

static void say_presence(const Division *division, size_t site, Text *value) {
  const SiteColumn *column = at(division, site);
  if (column->name == NULL)
    text_add(value, division->all->sites[site].has_schema ? "not in the schema" : "absent");
  else if (site_column_is_usable(column))
    text_add(value, "offered");
  else
    text_add(value, strcmp(column->kind, NOT_OFFERED) == 0 ? "%s" : "left out (%s)", column->kind);
}

/* One that a site has in place of the column, and that a site with the column lacks. */
static const char *find_other_name(const Division *division, size_t lacking, size_t holder) {
  const SiteColumns *all = division->all;
  Suggestion suggestion = {.typed = division->column->name};
  for (size_t i = 0; i < all->columns.count; i++) {
    const SiteColumn *other = all->columns.items[i]->at;
    if (other[lacking].name != NULL && other[holder].name == NULL)
      suggestion_offer(&suggestion, other[lacking].name);
  }
  return suggestion.best;
}

/* Of the sites that do not list the column. */
static bool all_have_schemas(const Division *division) {
  const SiteColumns *all = division->all;
  for (size_t i = 0; i < all->site_count; i++)
    if (all->sites[i].refusal == NULL && at(division, i)->name == NULL && !all->sites[i].has_schema)
      return false;
  return true;
}

static bool compare_presence(Division *division, Error *error) {
  if (!divide(division, say_presence, error)) return false;
  size_t lacking = SIZE_MAX, holder = 0;
  for (size_t i = division->count; i-- > 0;)
    *(at(division, division->camps[i].first)->name == NULL ? &lacking : &holder) =
        division->camps[i].first;
  if (lacking == SIZE_MAX)
    return report(division, "presence", "is not offered by every site",
                  "A training leaves it out, unless each site names it with --offer", error);
  const char *other = find_other_name(division, lacking, holder);
  char cure[400] = "Add it or rename it there, or name the columns that all have with --features";
  if (all_have_schemas(division))
    snprintf(cure, sizeof cure,
             "A training leaves it out, unless the sites add it to their schema");
  else if (other != NULL)
    snprintf(cure, sizeof cure,
             "Site '%s' has '%s'. If that is the same column, give both one name",
             division->all->sites[lacking].worker->name, other);
  return report(division, "presence", "is not at every site", cure, error);
}

static void say_name(const Division *division, size_t site, Text *value) {
  if (at(division, site)->name != NULL) text_add(value, "'%s'", at(division, site)->name);
}

static bool compare_names(Division *division, Error *error) {
  if (!divide(division, say_name, error)) return false;
  bool is_of_case = true;
  for (size_t i = 1; i < division->count; i++)
    is_of_case &= strcasecmp(division->camps[0].value, division->camps[i].value) == 0;
  return report(division, "name",
                is_of_case ? "is named in different cases" : "is spelled in different ways",
                is_of_case ? NULL : "Give it one name at every site", error);
}

/* A label's classes may be a feature's numbers. */
static void say_kind(const Division *division, size_t site, Text *value) {
  const SiteColumn *column = at(division, site);
  if (site_column_is_usable(column) && strcmp(column->kind, KIND_EMPTY) != 0 && !column->is_label)
    text_add(value, "%s", column->kind);
}

static void say_label_kind(const Division *division, size_t site, Text *value) {
  if (at(division, site)->is_label) text_add(value, "%s", at(division, site)->kind);
}

static void say_filling(const Division *division, size_t site, Text *value) {
  const SiteColumn *column = at(division, site);
  if (site_column_is_usable(column))
    text_add(value, strcmp(column->kind, KIND_EMPTY) == 0 ? KIND_EMPTY : "has values");
}

static void say_unit(const Division *division, size_t site, Text *value) {
  json_object *unit = json_object_object_get(at(division, site)->reading, "unit");
  if (unit != NULL)
    text_add(value, "%s", *json_object_get_string(unit) ? json_object_get_string(unit) : "no unit");
}

static bool compare_units(Division *division, Error *error) {
  if (!divide(division, say_unit, error)) return false;
  bool clash = false;
  for (size_t i = 0; i < division->count; i++)
    for (size_t j = 0; j < i; j++)
      clash |=
          units_clash(json_member_text(at(division, division->camps[i].first)->reading, "unit"),
                      json_member_text(at(division, division->camps[j].first)->reading, "unit"));
  return report(division, "unit", clash ? "is in different units" : "names its unit at some sites",
                clash ? "Convert it to one unit, or leave it out with --drop" : NULL, error);
}

static void say_marker(const Division *division, size_t site, Text *value) {
  const char *marker = doubtful_markers[division->marker];
  int use = json_object_get_int(json_object_object_get(at(division, site)->reading, marker));
  if (use != MARKER_UNTOLD)
    text_add(value, "'%s' is %s", marker, use == MARKER_IS_MISSING ? "missing" : "a word");
}

static void say_schema(const Division *division, size_t site, Text *value) {
  const SiteColumn *column = at(division, site);
  if (!division->all->sites[site].has_schema || column->name == NULL) return;
  add_names(value, column->levels);
  if (column->has_bounds && strcmp(column->kind, KIND_DATE) == 0)
    text_add(value, "%s to %s", date_spell(column->low).text, date_spell(column->high).text);
  else if (column->has_bounds)
    text_add(value, "%.12g to %.12g", column->low, column->high);
}

/* ---- Levels ---- */

static void say_levels(const Division *division, size_t site, Text *value) {
  add_names(value, at(division, site)->levels);
}

/* The camps' sets come first, and then those of a masked sum. */
static Names set_at(const Division *division, size_t index) {
  return index < division->count ? at(division, division->camps[index].first)->levels
                                 : division->column->unowned.items[index - division->count].levels;
}

static bool add_set(const Division *division, size_t index, const LevelSet *sets, bool clash,
                    json_object *groups, Error *error) {
  Text value = {0}, maps = {0};
  add_names(&value, set_at(division, index));
  json_object *group = index < division->count
                           ? add_camp(division, &division->camps[index], groups, error)
                           : json_attach(groups, NULL, json_object_new_object(), error);
  const char *name = index < division->count ? at(division, division->camps[index].first)->name
                                             : division->column->name;
  Names own = set_at(division, index);
  if (clash) levels_add_maps(&maps, name, own, sets[0].levels, error);
  bool ok =
      group != NULL && error->status == HANSA_OK &&
      (!maps.failed || text_finish(&maps, error) != NULL) &&
      (index < division->count || json_attach_built(group, "value", &value, error)) &&
      (index == 0 || maps.count == 0 || json_attach_text(group, "flags", maps.items + 1, error));
  memory_free(value.items);
  memory_free(maps.items);
  return ok;
}

/* A site often lacks a level, or has too few rows to show it, so only spellings count. */
static bool compare_levels(Division *division, Error *error) {
  Arena *arena = &division->all->arena;
  if (!divide(division, say_levels, error)) return false;
  size_t count = division->count + division->column->unowned.count;
  if (count < 2) return true;
  LevelSet *sets = arena_allocate(arena, count, sizeof *sets, error);
  for (size_t i = 0; sets != NULL && i < count; i++) {
    Names own = set_at(division, i);
    sets[i].levels = (Names){
        arena_copy(arena, (const void *)own.items, own.count, sizeof(char *), error), own.count};
    if (sets[i].levels.items == NULL) return false;
  }
  bool clash, is_respelt = false;
  if (sets == NULL || !level_sets_clash(division->column->name, sets, count, arena, &clash, error))
    return false;
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < sets[i].levels.count; j++)
      is_respelt |= strcmp(sets[i].levels.items[j], set_at(division, i).items[j]) != 0;
  if (!clash && !is_respelt) return true;
  json_object *groups = start_difference(
      division, "levels",
      clash ? "has levels that are spelled differently" : "has levels that are read as the same",
      clash ? "Restart the sites that differ with --map. If the values really differ, list them "
              "all in a --schema"
            : NULL,
      error);
  for (size_t i = 0; groups != NULL && i < count; i++)
    if (!add_set(division, i, sets, clash, groups, error)) return false;
  return groups != NULL;
}

static bool compare_column(Division *division, Error *error) {
  bool ok = compare_presence(division, error) && compare_names(division, error) &&
            divide(division, say_kind, error) &&
            report(division, "kind", "holds different kinds of value",
                   "Correct it, or give the sites --categorical or --numeric", error) &&
            divide(division, say_label_kind, error) &&
            report(division, "kind", "is a quantity at some sites, and has classes at others",
                   "Say which it is with --task", error) &&
            divide(division, say_filling, error) &&
            report(division, "empty", "is empty at some sites", NULL, error) &&
            compare_units(division, error);
  for (division->marker = 0; ok && division->marker < DOUBTFUL_MARKER_COUNT; division->marker++)
    ok = divide(division, say_marker, error) &&
         report(division, "missing", "has a marker that is missing at only some sites",
                "Start every site with a --map that reads it as a word, or as nothing", error);
  if (!ok || !divide(division, say_schema, error)) return false;
  return division->count > 1 ? report(division, "schema", "differs between the sites' schemas",
                                      "Start the sites with the same --schema", error)
                             : compare_levels(division, error);
}

bool differences_attach(SiteColumns *all, json_object *result, Error *error) {
  Division division = {
      all, .firsts = arena_allocate(&all->arena, all->site_count, sizeof(uint32_t), error),
      .camps = arena_allocate(&all->arena, all->site_count, sizeof(Camp), error),
      .differences = json_attach(result, "differences", json_object_new_array(), error)};
  bool ok = division.firsts != NULL && division.camps != NULL && division.differences != NULL &&
            compare_sites(&division, error);
  for (size_t i = 0; ok && i < all->columns.count; i++) {
    division.column = all->columns.items[i];
    ok = compare_column(&division, error);
  }
  return ok;
}
