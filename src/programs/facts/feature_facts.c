#include "programs/facts/feature_facts.h"

#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "data/cells/number.h"

typedef struct {
  Builder *builder;
  const Dataset *dataset;
} Facts;

/* The column of each feature. An array's features have none. */
static const Column **list_sources(const Facts *facts) {
  const Dataset *dataset = facts->dataset;
  size_t count = dataset_feature_count(dataset), place = 0,
         column_count = dataset_has_features(dataset) ? dataset->column_count : 0;
  const Column **sources = builder_allocate(facts->builder, count + 1, sizeof *sources);
  for (const Column *column = dataset->columns; sources != NULL && column_count-- > 0; column++)
    for (size_t i = 0; i < dataset_column_width(dataset, column) && place < count; i++)
      sources[place++] = column;
  return sources;
}

static bool is_category(const Column *source) {
  return source != NULL && source->use == COLUMN_CATEGORY;
}

const bool *feature_mark_categories(Builder *builder, const Dataset *dataset) {
  size_t count = dataset_feature_count(dataset);
  const Column **sources = list_sources(&(Facts){builder, dataset});
  bool *marks = builder_allocate(builder, count + 1, sizeof *marks);
  for (size_t i = 0; marks != NULL && i < count; i++) marks[i] = is_category(sources[i]);
  return marks;
}

const Term *feature_vector(Builder *builder, Workspace *workspace, DType dtype, const void *numbers,
                           size_t count) {
  if (builder_failed(builder)) return NULL;
  Value *value = value_tensor_copy(&(Shape){dtype, 1, {(int64_t)count}}, numbers, builder->error);
  return value != NULL ? term_node(workspace, node_literal(builder, value)) : NULL;
}

static int32_t count_levels(const Column *source) {
  return is_category(source) ? (int32_t)source->level_count : 0;
}

static const Term *list_categories(void *state, Workspace *workspace,
                                   const Term *const *arguments) {
  (void)arguments;
  const Facts *facts = state;
  Builder *builder = facts->builder;
  size_t count = dataset_feature_count(facts->dataset);
  const Column **sources = list_sources(facts);
  int32_t *numbers = builder_allocate(builder, count + 1, sizeof *numbers), category = 0;
  if (numbers == NULL) return NULL;
  for (size_t i = 0; i < count; i++)
    if (is_category(sources[i])) numbers[i] = category += i == 0 || sources[i] != sources[i - 1];
  return feature_vector(builder, workspace, DTYPE_INT32, numbers, count);
}

/* Bounds that are not a schema's would tell of the rows, so they are left at those of an array. */
static float bound_of(const Dataset *dataset, const Column *source, double side) {
  bool has_bounds = source != NULL && source->use == COLUMN_NUMBER && dataset->is_public;
  return (float)(has_bounds ? source->mean - source->origin + 2 * side * source->scale : 2 * side);
}

static const Term *describe_cells(void *state, Workspace *workspace, const Term *const *arguments) {
  (void)arguments;
  const Facts *facts = state;
  Builder *builder = facts->builder;
  size_t count = dataset_feature_count(facts->dataset), category_count = 0;
  const Column **sources = list_sources(facts);
  int32_t *levels = builder_allocate(builder, 2 * count + 1, sizeof *levels);
  float *bounds = builder_allocate(builder, 2 * count + 1, sizeof *bounds);
  if (bounds == NULL) return NULL;
  int64_t most = 0, all = 0;
  int32_t *categories = levels + count;
  for (size_t i = 0; i < count; i++) {
    levels[i] = count_levels(sources[i]);
    if (levels[i] > 0) categories[category_count++] = (int32_t)i;
    if (levels[i] > most) most = levels[i];
    all += levels[i];
    bounds[i] = bound_of(facts->dataset, sources[i], -1);
    bounds[count + i] = bound_of(facts->dataset, sources[i], 1);
  }
  static const char *const names[] = {"levels",     "lows",        "highs",
                                      "categories", "most_levels", "all_levels"};
  const Term *items[] = {
      feature_vector(builder, workspace, DTYPE_INT32, levels, count),
      feature_vector(builder, workspace, DTYPE_FLOAT32, bounds, count),
      feature_vector(builder, workspace, DTYPE_FLOAT32, bounds + count, count),
      feature_vector(builder, workspace, DTYPE_INT32, categories, category_count),
      term_integer(workspace, most),
      term_integer(workspace, all)};
  return term_struct(workspace, items, names, COUNT_OF(items));
}

/* SIZE_MAX if there is none. An array's features go by their places. */
static size_t find_feature(const Column *const *sources, size_t count, Suggestion *name) {
  for (size_t i = 0; i < count; i++) {
    if (sources[i] != NULL) suggestion_offer(name, sources[i]->name);
    if (strcasecmp(name->typed,
                   sources[i] != NULL ? sources[i]->name : number_spell((double)i).text) == 0)
      return i;
  }
  return SIZE_MAX;
}

static const Term *refuse_name(Builder *builder, const Suggestion *name, bool is_table) {
  builder_fail(builder, "contract", "no feature is named '%s'", name->typed);
  if (name->best != NULL) return builder_hint(builder, "did you mean '%s'?", name->best);
  return builder_hint(builder, is_table ? "`hansa data` lists the features"
                                        : "name an array's features by their places, from 0");
}

/* The text is one feature's name, or else a list with commas. */
static const Term *list_named(void *state, Workspace *workspace, const Term *const *arguments) {
  const Facts *facts = state;
  Builder *builder = facts->builder;
  if (arguments[0]->kind != TERM_TEXT)
    return builder_fail(builder, "contract", "`named` takes text");
  size_t count = dataset_feature_count(facts->dataset);
  const Column **sources = list_sources(facts);
  const Term **items = builder_allocate(builder, strlen(arguments[0]->text) + 1, sizeof *items);
  if (items == NULL) return NULL;
  size_t found = 0;
  for (const char *rest = arguments[0]->text; *(rest += strspn(rest, ", ")) != '\0';) {
    bool is_whole = find_feature(sources, count, &(Suggestion){.typed = rest}) != SIZE_MAX;
    size_t length = is_whole ? strlen(rest) : strcspn(rest, ",");
    Suggestion name = {.typed = arena_copy_text(builder->arena, rest, length, builder->error)};
    if (name.typed == NULL) return NULL;
    size_t place = find_feature(sources, count, &name);
    if (place == SIZE_MAX) return refuse_name(builder, &name, sources[0] != NULL);
    const Term *fields[] = {term_integer(workspace, (int64_t)place),
                            term_integer(workspace, count_levels(sources[place]))};
    items[found++] = term_struct(workspace, fields, (const char *[]){"place", "levels"}, 2);
    rest += length;
  }
  return term_list(workspace, items, found);
}

const Term *feature_facts(Builder *builder, Workspace *workspace, const Dataset *dataset) {
  static const char *const names[] = {"names"};
  Facts *facts = builder_allocate(builder, 1, sizeof *facts);
  if (facts == NULL) return NULL;
  *facts = (Facts){builder, dataset};
  const Term *items[] = {
      term_bool(workspace, dataset->keeps_cells),
      term_host(workspace, &(HostFunction){"categories", .emit = list_categories, .state = facts}),
      term_host(workspace, &(HostFunction){"cells", .emit = describe_cells, .state = facts}),
      term_host(workspace, &(HostFunction){"named", names, 1, list_named, facts, 0})};
  return term_struct(workspace, items,
                     (const char *[]){"are_cells", "categories", "cells", "named"},
                     COUNT_OF(items));
}
