#include "site/disclosure/tabulated_cells.h"

#include <math.h>
#include <string.h>

#include "clients/tabulation/inventory.h"
#include "clients/tabulation/tabulation.h"
#include "site/disclosure/cells.h"
#include "site/disclosure/pairs.h"

enum { CELLS_IN_BATCH = 65536 };

typedef struct {
  const Policy *policy;
  const GroupedFrame *grouped;
  const char *function; /* of the plain query whose rules the numbers follow */
  Arena arena;
  Tabulation tabulation;
  LIST(int32_t) places;
  LIST(double) values;
  LIST(Value *) batches;
} CellMaker;

/* ---- One column, as a plain query sees it ---- */

/* End with view_destroy. */
typedef struct {
  Arena arena;
  Observations all;
  Shown shown;
  const Observations *seen; /* what may leave */
} ColumnView;

static void view_destroy(ColumnView *view) {
  memory_free(view->shown.observations.items.items);
  observations_clear(&view->all);
  arena_destroy(&view->arena);
}

/* The site's own name divides none of its rows, so it is not one of the columns. */
static bool name_groups(const GroupedFrame *grouped, ColumnView *view, Error *error) {
  const Frame *frame = &grouped->frame;
  Names group_by = {grouped->group_by.items, grouped->group_by.count};
  Text names = {0};
  for (size_t i = 0; i < frame->column_count - (frame->client_name != NULL); i++)
    if (names_hold(group_by, frame->columns[i].name))
      text_add(&names, "%s%s", view->all.group_count++ > 0 ? "," : "", frame->columns[i].name);
  view->all.found_groups = arena_take(&view->arena, text_finish(&names, error), error);
  return view->all.found_groups != NULL;
}

static bool observe_row(const GroupedFrame *grouped, const ChosenColumn *column, const char *group,
                        size_t row, Observations *all, Error *error) {
  double cell = column != NULL ? column->cells[row] : 0;
  if (isnan(cell)) return true;
  bool is_key = column != NULL && all->kind == OBSERVE_KEYS;
  Spelling number = is_key && !chosen_has_words(column) ? number_spell(cell) : (Spelling){""};
  Content key = {HOLDS_WORD, .text = is_key && chosen_has_words(column)
                                         ? column->about->levels[(size_t)cell]
                                         : number.text};
  if (!observations_add(all, NULL, (GroupName){group, NULL}, is_key ? &key : NULL, error))
    return false;
  if (all->kind == OBSERVE_NUMBERS) all->items.items[all->items.count - 1].rest = cell;
  return grouped->frame.origins.count == 0 ||
         list_push(&all->origins, grouped->frame.origins.items[row], error);
}

/* With no column, it is of the rows themselves. Destroy the view even if this fails. */
static bool view_column(const CellMaker *maker, const ChosenColumn *column, bool as_levels,
                        bool by_group, ColumnView *view, Error *error) {
  const GroupedFrame *grouped = maker->grouped;
  *view = (ColumnView){
      .all = {column == NULL ? OBSERVE_ROWS
              : as_levels    ? OBSERVE_KEYS
                             : OBSERVE_NUMBERS,
              .longest = LONGEST_KEY, .groups.arena = &view->arena, .keys.arena = &view->arena,
              .found_column = column != NULL ? column->about->name : NULL, .found_groups = ""},
      .seen = &view->all};
  if (by_group && !name_groups(grouped, view, error)) return false;
  for (size_t row = 0; row < grouped->frame.row_count; row++)
    if (!observe_row(grouped, column,
                     by_group ? grouped->groups.texts.items[grouped->group_of[row]] : "", row,
                     &view->all, error))
      return false;
  if (maker->policy->min_rows == 0) return true;
  Wire__Question question = WIRE__QUESTION__INIT;
  question.function = (char *)(view->all.kind == OBSERVE_NUMBERS ? maker->function : "keyed");
  view->seen = &view->shown.observations;
  return cells_show(maker->policy, &view->all, &question, true, &view->shown, error);
}

/* ---- The inventory ---- */

/* Adds the column's levels or, with none, the groups. */
static bool add_shown_names(const CellMaker *maker, const ChosenColumn *column,
                            Inventory *inventory, Error *error) {
  ColumnView view;
  bool ok = view_column(maker, column, true, column == NULL, &view, error);
  const Levels *names = column != NULL ? &view.all.keys : &view.all.groups;
  int64_t *rows = ok ? arena_allocate(&view.arena, names->texts.count, sizeof *rows, error) : NULL;
  ok = rows != NULL;
  for (size_t i = 0; ok && i < view.seen->items.count; i++)
    rows[column != NULL ? view.seen->items.items[i].key : view.seen->items.items[i].group]++;
  ok = ok && inventory_add_levels(inventory, column, names, rows, error);
  view_destroy(&view);
  return ok;
}

static Value *pack_inventory(const Inventory *inventory, const Wire__ClientRequest *request,
                             Error *error) {
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__KEYS)
    return keys_pack(&(QueryClients){.with_key = true, .limb_count = request->limbs},
                     inventory->keys.items, inventory->keys.count, error);
  size_t longest = 0;
  for (size_t i = 0; i < inventory->keys.count; i++)
    longest = texts_longest(&inventory->keys.items[i].key, 1, longest);
  int64_t facts[FACT_COUNT];
  keys_describe(&(Levels){0}, longest, facts);
  return value_tensor_copy(&(Shape){DTYPE_INT64, 1, {FACT_COUNT}}, facts, error);
}

static Value *make_inventory(CellMaker *maker, const Wire__ClientRequest *request, Error *error) {
  const GroupedFrame *grouped = maker->grouped;
  Inventory inventory = {.arena = &maker->arena};
  bool ok = inventory_add_columns(&inventory, grouped, error) &&
            (grouped->group_by.count == 0 || add_shown_names(maker, NULL, &inventory, error));
  for (size_t i = 0; ok && i < grouped->columns.count; i++)
    ok = grouped->columns.items[i].has_many ||
         add_shown_names(maker, &grouped->columns.items[i], &inventory, error);
  Value *keys = ok ? pack_inventory(&inventory, request, error) : NULL;
  memory_free(inventory.keys.items);
  return keys;
}

/* ---- The cells ---- */

/* Sets NULL if the site has no such column, or has it as another kind. */
static bool find_column(const CellMaker *maker, const Tabulated *column,
                        const ChosenColumn **chosen, Error *error) {
  if (!grouped_frame_find(maker->grouped, column->name, chosen, error)) return false;
  if (*chosen != NULL && (column->is_category ? (*chosen)->has_many : chosen_has_words(*chosen)))
    *chosen = NULL;
  return true;
}

static bool end_batch(CellMaker *maker, Error *error) {
  int64_t count = (int64_t)maker->places.count;
  maker->places.count = maker->values.count = 0;
  if (count == 0) return true;
  Value *batch = value_tuple(
      error, value_tensor_copy(&(Shape){DTYPE_INT32, 1, {count}}, maker->places.items, error),
      value_tensor_copy(&(Shape){DTYPE_FLOAT64, 1, {count}}, maker->values.items, error));
  if (batch != NULL && list_push(&maker->batches, batch, error)) return true;
  return value_release(batch), false;
}

static bool add_view(CellMaker *maker, const Tabulated *column, ColumnView *view, bool by_group,
                     Error *error) {
  const char *unknown;
  const uint32_t *slots = levels_match(&view->all.groups, maker->tabulation.groups, MATCH_SPELLINGS,
                                       &unknown, &view->arena, error),
                 *levels = levels_match(&view->all.keys, column->levels, MATCH_SPELLINGS, &unknown,
                                        &view->arena, error);
  if (slots == NULL || levels == NULL) return false;
  for (size_t i = 0; i < view->seen->items.count; i++) {
    const Observation *seen = &view->seen->items.items[i];
    size_t slot = by_group ? slots[seen->group] : maker->tabulation.groups.count,
           level = column->is_category ? levels[seen->key] : 0;
    if (slot != NO_LEVEL && level != NO_LEVEL &&
        !(list_push(&maker->places, (int32_t)tabulated_place(column, slot, level), error) &&
          list_push(&maker->values, observation_number(seen), error)))
      return false;
  }
  return maker->places.count < CELLS_IN_BATCH || end_batch(maker, error);
}

static bool add_column(CellMaker *maker, const Tabulated *column, const ChosenColumn *chosen,
                       Error *error) {
  bool ok = true;
  for (int by_group = 0; ok && by_group <= (maker->grouped->group_by.count > 0); by_group++) {
    ColumnView view;
    ok = view_column(maker, chosen, column->is_category, by_group, &view, error) &&
         add_view(maker, column, &view, by_group, error);
    view_destroy(&view);
  }
  return ok;
}

static Value *make_cells(CellMaker *maker, bool of_counts, Error *error) {
  bool ok = !of_counts || add_column(maker, &(Tabulated){0}, NULL, error);
  for (size_t i = 0; ok && i < maker->tabulation.columns.count; i++) {
    const Tabulated *column = &maker->tabulation.columns.items[i];
    const ChosenColumn *chosen;
    ok = column->is_category != of_counts ||
         (find_column(maker, column, &chosen, error) &&
          (chosen == NULL || add_column(maker, column, chosen, error)));
  }
  Value *cells = ok && end_batch(maker, error)
                     ? value_container(VALUE_SEQUENCE, maker->batches.count, error)
                     : NULL;
  for (size_t i = 0; cells != NULL && i < cells->count; i++)
    cells->items[i] = value_retain(maker->batches.items[i]);
  return cells;
}

/* ---- What was withheld ---- */

/* The rows that a filter leaves out count too, as the caller could ask again with them. */
static bool find_few_missing(CellMaker *maker, const ChosenColumn *column, int64_t *remarks,
                             Error *error) {
  const GroupedFrame *grouped = maker->grouped;
  size_t groups = grouped->groups.texts.count,
         (*missing)[2] = memory_allocate(groups + 1, sizeof *missing, error);
  if (missing == NULL) return false;
  for (size_t row = 0; row < grouped->frame.row_count; row++) {
    if (!isnan(column->cells[row])) continue;
    missing[groups][frame_filters_out(&grouped->frame, row)]++;
    if (groups > 0) missing[grouped->group_of[row]][frame_filters_out(&grouped->frame, row)]++;
  }
  for (size_t slot = 0; slot <= groups; slot++)
    remarks[slot < groups ? FEW_MISSING_OF_GROUPS : FEW_MISSING_OF_ALL] |=
        policy_is_thin(maker->policy, missing[slot][0]) ||
        policy_is_thin(maker->policy, missing[slot][1]);
  memory_free(missing);
  return true;
}

static bool add_remarks(CellMaker *maker, const ChosenColumn *column, bool as_levels,
                        int64_t *remarks, Error *error) {
  remarks[GIVES_COLUMN] = 1;
  if (maker->policy->min_rows == 0) return true;
  bool ok = column == NULL || find_few_missing(maker, column, remarks, error);
  for (int by_group = 0; ok && by_group <= (maker->grouped->group_by.count > 0); by_group++) {
    ColumnView view;
    ok = view_column(maker, column, as_levels, by_group, &view, error);
    remarks[by_group ? HIDES_OF_GROUPS : HIDES_OF_ALL] = view.shown.withheld[WITHHELD_CELLS];
    remarks[SMOOTHS_NUMBERS] |= view.shown.withheld[WITHHELD_DETAIL];
    view_destroy(&view);
  }
  return ok;
}

static Value *make_remarks(CellMaker *maker, Error *error) {
  size_t count = maker->tabulation.columns.count;
  int64_t(*remarks)[COLUMN_REMARK_COUNT] =
      arena_allocate(&maker->arena, count + 1, sizeof *remarks, error);
  bool ok = remarks != NULL && add_remarks(maker, NULL, false, remarks[0], error);
  for (size_t i = 0; ok && i < count; i++) {
    const Tabulated *column = &maker->tabulation.columns.items[i];
    const ChosenColumn *chosen;
    ok = find_column(maker, column, &chosen, error) &&
         (chosen == NULL || add_remarks(maker, chosen, column->is_category, remarks[i + 1], error));
  }
  Shape shape = {DTYPE_INT64, 1, {(int64_t)(count + 1) * COLUMN_REMARK_COUNT}};
  return ok ? value_tensor_copy(&shape, remarks, error) : NULL;
}

static Value *make_from_tabulation(CellMaker *maker, SiteJob *job,
                                   const Wire__ClientRequest *request, const Type *type,
                                   Error *error) {
  if (!tabulation_read(&maker->tabulation, request->n_names == 1 ? request->names[0] : "",
                       &maker->arena, error))
    return NULL;
  bool are_remarks = request->kind == WIRE__CLIENT_REQUEST__KIND__WITHHELD;
  if (strcmp(job->merged.query.name, "correlation") == 0)
    return are_remarks ? pairs_make_remarks(maker->policy, job, &maker->tabulation, error)
                       : pairs_make_batches(maker->policy, job, &maker->tabulation, type, error);
  const char *asked = request->question != NULL ? request->question->function : "";
  if (are_remarks || strcmp(asked, "describe.neighbours") == 0) maker->function = "quantiles";
  return are_remarks ? make_remarks(maker, error)
                     : make_cells(maker, strcmp(asked, "describe.counts") == 0, error);
}

Value *tabulated_cells_make(const Policy *policy, SiteJob *job, const Wire__ClientRequest *request,
                            const Type *type, Error *error) {
  CellMaker maker = {policy, &job->grouped, .function = "variance"};
  bool is_inventory = request->kind == WIRE__CLIENT_REQUEST__KIND__KEYS ||
                      request->kind == WIRE__CLIENT_REQUEST__KIND__KEY_FACTS;
  Value *member = is_inventory ? make_inventory(&maker, request, error)
                               : make_from_tabulation(&maker, job, request, type, error);
  for (size_t i = 0; i < maker.batches.count; i++) value_release(maker.batches.items[i]);
  void *lists[] = {(void *)maker.batches.items, maker.places.items, maker.values.items,
                   maker.tabulation.columns.items};
  for (size_t i = 0; i < COUNT_OF(lists); i++) memory_free(lists[i]);
  arena_destroy(&maker.arena);
  return member;
}
