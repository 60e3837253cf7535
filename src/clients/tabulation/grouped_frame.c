#include "clients/tabulation/grouped_frame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "data/cells/unicode.h"
#include "data/table/ids.h"

static bool asks(const GroupedFrame *grouped, const char *query) {
  return strcmp(grouped->query->name, query) == 0;
}

bool query_is_tabulated(const char *name) {
  static const char *const names[] = {"describe", "crosstab", "correlation"};
  return name != NULL && names_hold((Names){names, COUNT_OF(names)}, name);
}

static Names names_of(const NameList *list) { return (Names){list->items, list->count}; }

/* ---- Choosing, once the header is known ---- */

static bool is_absent(const Header *header, const char *name) {
  return !levels_find(&header->names, name, strlen(name), &(uint32_t){0});
}

static bool stands_for_client(const Header *header, const char *name) {
  return strcasecmp(name, CLIENT_COLUMN) == 0 && is_absent(header, name);
}

/* Adds each name once, as the header spells it, or as it was typed if the header lacks it. */
static bool split(GroupedFrame *grouped, Header *header, Names lists, NameList *names,
                  Error *error) {
  for (size_t i = 0; i < lists.count; i++) {
    char *list = arena_copy_text(&grouped->arena, lists.items[i], strlen(lists.items[i]), error);
    if (list == NULL) return false;
    while (list[strspn(list, " ")] != '\0') {
      const char *name;
      if (!header_take_name(header, &list, &name, error)) return false;
      if (stands_for_client(header, name)) name = CLIENT_COLUMN;
      if (!names_hold(names_of(names), name) && !list_push(names, name, error)) return false;
    }
  }
  return true;
}

static bool ask(GroupedFrame *grouped, const char *name, const char *asker, AskedKind kind,
                Error *error) {
  return list_push(&grouped->asks, ((ColumnAsk){name, asker, .kind = kind}), error);
}

/* At a site, a column that cannot be given leaves the others to be. */
static bool keep_offered(GroupedFrame *grouped, const Header *header, const char *name,
                         bool *is_offered, Error *error) {
  const SiteLimits *site = grouped->data->site;
  *is_offered = site == NULL || names_hold(site->offered, name) || stands_for_client(header, name);
  if (*is_offered) return true;
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < site->offered.count; i++)
    suggestion_offer(&suggestion, site->offered.items[i]);
  Unanswered each = {name, is_absent(header, name), suggestion.best != NULL ? suggestion.best : ""};
  each.nearest = arena_copy_text(&grouped->arena, each.nearest, strlen(each.nearest), error);
  return each.nearest != NULL && list_push(&grouped->unanswered, each, error);
}

typedef struct {
  NameList categorical, numeric, dropped;
} Overrides;

static bool ask_for_column(GroupedFrame *grouped, const Overrides *overrides, const char *name,
                           const char *asker, Error *error) {
  bool is_words = names_hold(names_of(&overrides->categorical), name),
       is_numbers = names_hold(names_of(&overrides->numeric), name);
  if (is_words && is_numbers)
    return fail(error, HANSA_USAGE_ERROR, "'%s' cannot be both --numeric and --categorical", name);
  return ask(grouped, name, asker,
             is_numbers                                                    ? ASK_NUMBERS
             : is_words || asks(grouped, "crosstab") || name_is_code(name) ? ASK_WORDS
                                                                           : ASK_ANY,
             error);
}

static bool ask_for_named(GroupedFrame *grouped, Header *header, const Overrides *overrides,
                          Error *error) {
  for (size_t i = 0; i < grouped->names.count; i++) {
    const char *name = grouped->names.items[i];
    bool is_offered;
    if (names_hold(names_of(&grouped->group_by), name)) {
      error_set(error, HANSA_USAGE_ERROR, "'%s' is both a --column and the --group-by", name);
      return fail_hint(error, "leave it out of --column");
    }
    if (!keep_offered(grouped, header, name, &is_offered, error) ||
        (is_offered && !ask_for_column(grouped, overrides, name, "--column", error)))
      return false;
  }
  return true;
}

/* With no --column, the frame takes the rest by itself. */
static bool ask_for_overridden(GroupedFrame *grouped, Header *header, const Overrides *overrides,
                               Error *error) {
  const NameList *lists[] = {&overrides->categorical, &overrides->numeric, &overrides->dropped};
  static const char *const flags[] = {"--categorical", "--numeric", "--drop"};
  const SiteLimits *site = grouped->data->site;
  for (size_t i = 0; i < COUNT_OF(lists); i++)
    for (size_t j = 0; j < lists[i]->count; j++) {
      const char *name = lists[i]->items[j];
      if (site == NULL && !header_require(header, name, flags[i], &(size_t){0}, error))
        return false;
      if (!grouped->frame.takes_rest || names_hold(names_of(&grouped->group_by), name) ||
          (site != NULL && !names_hold(site->offered, name)))
        continue;
      if (names_hold(names_of(&overrides->dropped), name)
              ? !ask(grouped, name, flags[i], ASK_NOTHING, error)
              : !ask_for_column(grouped, overrides, name, flags[i], error))
        return false;
    }
  return true;
}

/* Its second column is its groups, however that was named. */
static bool arrange_crosstab(GroupedFrame *grouped, Error *error) {
  NameList *names = &grouped->names;
  if (names->count == 1 && grouped->group_by.count == 1) return true;
  if (names->count == 2 && grouped->group_by.count == 0)
    return list_push(&grouped->group_by, names->items[--names->count], error);
  error_set(error, HANSA_USAGE_ERROR, "crosstab takes two different columns");
  return fail_hint(error, "give --column ROWS,COLUMNS, or --column ROWS --group-by COLUMNS");
}

static bool choose(Frame *frame, Header *header, Error *error) {
  GroupedFrame *grouped = (GroupedFrame *)frame;
  const DataOptions *data = grouped->data;
  Overrides overrides = {0};
  bool ok = split(grouped, header, grouped->query->columns, &grouped->names, error) &&
            split(grouped, header, grouped->query->group_by, &grouped->group_by, error) &&
            split(grouped, header, data->categorical, &overrides.categorical, error) &&
            split(grouped, header, data->numeric, &overrides.numeric, error) &&
            split(grouped, header, data->drop, &overrides.dropped, error) &&
            (!asks(grouped, "crosstab") || arrange_crosstab(grouped, error));
  frame->takes_rest = grouped->names.count == 0;
  for (size_t i = 0; ok && i < grouped->group_by.count; i++)
    ok = ask(grouped, grouped->group_by.items[i],
             grouped->query->group_by.count > 0 ? "--group-by" : "--column", ASK_WORDS, error);
  ok = ok && ask_for_named(grouped, header, &overrides, error) &&
       ask_for_overridden(grouped, header, &overrides, error);
  frame->asks = grouped->asks.items;
  frame->ask_count = grouped->asks.count;
  memory_free((void *)overrides.categorical.items);
  memory_free((void *)overrides.numeric.items);
  memory_free((void *)overrides.dropped.items);
  return ok;
}

/* ---- Once the rows are read ---- */

static size_t index_of(const Frame *frame, const char *name) {
  size_t index = 0;
  while (index < frame->column_count && strcmp(frame->columns[index].name, name) != 0) index++;
  return index;
}

static bool find_groups(GroupedFrame *grouped, Error *error) {
  const Frame *frame = &grouped->frame;
  size_t count = grouped->group_by.count,
         *indices = arena_allocate(&grouped->arena, count, sizeof *indices, error);
  grouped->group_of = arena_allocate(&grouped->arena, frame->row_count, sizeof(uint32_t), error);
  bool ok = indices != NULL && grouped->group_of != NULL;
  for (size_t i = 0; ok && i < count; i++) indices[i] = index_of(frame, grouped->group_by.items[i]);
  Text name = {0};
  for (size_t row = 0; ok && count > 0 && row < frame->row_count; row++) {
    name.count = 0;
    text_add_bytes(&name, "", 0);
    for (size_t i = 0; i < count; i++) {
      double cell = frame->cells.items[indices[i]].items[row];
      const char *part = isnan(cell) ? "" : frame->columns[indices[i]].levels[(size_t)cell];
      name_add_part(&name, (String){part, strlen(part)}, i, count);
    }
    ok = name.failed
             ? text_finish(&name, error) != NULL
             : levels_add(&grouped->groups, name.items, name.count, &grouped->group_of[row], error);
  }
  memory_free(name.items);
  return ok;
}

/* Two numbers that would be spelled alike cannot be levels. */
static bool find_few_numbers(const Frame *frame, ChosenColumn *column, Error *error) {
  size_t count = 0;
  for (size_t row = 0; !column->has_many && row < frame->row_count; row++) {
    double number = column->cells[row];
    size_t code = 0;
    while (code < count && column->few[code] != number) code++;
    if (code < count || isnan(number) || frame_filters_out(frame, row)) continue;
    column->has_many = count == FEW_NUMBERS || strtod(number_spell(number).text, NULL) != number;
    if (!column->has_many) column->few[count++] = number;
  }
  for (size_t i = 0; !column->has_many && i < count; i++)
    if (!levels_add_number(&column->levels, column->few[i], &(uint32_t){0}, error)) return false;
  return true;
}

/* Where numbers are wanted, words that all mean yes or no are 1 and 0. */
static void read_truths(Frame *frame, size_t index) {
  Column *column = &frame->columns[index];
  for (size_t i = 0; i < column->level_count; i++)
    if (spelling_truth(column->levels[i]) == 0) return;
  double *cells = frame->cells.items[index].items;
  for (size_t row = 0; row < frame->row_count; row++)
    if (!isnan(cells[row])) cells[row] = spelling_truth(column->levels[(size_t)cells[row]]) > 0;
  column->use = COLUMN_NUMBER;
}

static const ColumnAsk *find_ask(const GroupedFrame *grouped, const char *name) {
  for (size_t i = 0; i < grouped->asks.count; i++)
    if (strcmp(grouped->asks.items[i].name, name) == 0) return &grouped->asks.items[i];
  return NULL;
}

/* One that was not named is just left out. */
static bool pass_over(GroupedFrame *grouped, const Column *column, Error *error) {
  if (grouped->frame.takes_rest) return true;
  if (grouped->data->site != NULL)
    return list_push(&grouped->unanswered, ((Unanswered){column->name, false, ""}), error);
  error_set(error, HANSA_DATA_ERROR, "'%s' holds %s, which `analyze %s` does not take",
            column->name, column->is_date ? "dates" : "categories", grouped->query->name);
  return fail_hint(error, asks(grouped, "describe") ? "to count each date, give it to --categorical"
                          : column->is_date         ? "leave it out of --column"
                                                    : "use `analyze crosstab`, or give it to "
                                                      "--numeric if its codes are numbers");
}

static bool add_column(GroupedFrame *grouped, size_t index, size_t place, Error *error) {
  Frame *frame = &grouped->frame;
  const Column *about = &frame->columns[index];
  const ColumnAsk *asked = find_ask(grouped, about->name);
  bool wants_numbers =
      asks(grouped, "correlation") || (asked != NULL && asked->kind == ASK_NUMBERS);
  if (wants_numbers && about->use == COLUMN_CATEGORY) read_truths(frame, index);
  if ((about->is_date && !frame->takes_rest) || (wants_numbers && about->use == COLUMN_CATEGORY))
    return pass_over(grouped, about, error);
  ChosenColumn fresh = {about, frame->cells.items[index].items, place, wants_numbers,
                        .levels.arena = &grouped->arena};
  if (!list_push(&grouped->columns, fresh, error)) return false;
  ChosenColumn *column = &grouped->columns.items[grouped->columns.count - 1];
  if (!chosen_has_words(column)) return find_few_numbers(frame, column, error);
  for (size_t i = 0; i < about->level_count; i++)
    if (!levels_add(&column->levels, about->levels[i], strlen(about->levels[i]), &(uint32_t){0},
                    error))
      return false;
  return true;
}

/* Of the columns that nobody has named, dates and people's numbers have no useful mean. */
static bool leave_out_unnamed(GroupedFrame *grouped, Error *error) {
  IdentifyingNames identifying;
  if (!identifying_names_open(&identifying, error)) return false;
  NameList left_out = {0};
  size_t kept = 0;
  bool ok = true;
  for (size_t i = 0; i < grouped->columns.count; i++) {
    ChosenColumn column = grouped->columns.items[i];
    bool is_out = column.about->is_date;
    if (ok && !is_out && column.has_many && find_ask(grouped, column.about->name) == NULL)
      ok = identifying_names_match(&identifying, column.about->name, &is_out, error);
    if (is_out) {
      levels_destroy(&column.levels);
      ok = ok && list_push(&left_out, column.about->name, error);
    } else {
      grouped->columns.items[kept++] = column;
    }
  }
  grouped->columns.count = kept;
  if (ok && left_out.count > 0)
    data_warn(grouped->data, "columns left out as dates or ids: %s",
              list_names(left_out.items, left_out.count).text);
  memory_free((void *)left_out.items);
  identifying_names_close(&identifying);
  return ok;
}

static bool list_columns(GroupedFrame *grouped, Error *error) {
  const Frame *frame = &grouped->frame;
  size_t count = frame->takes_rest ? frame->column_count : grouped->names.count;
  for (size_t place = 0; place < count; place++) {
    size_t index = frame->takes_rest ? place : index_of(frame, grouped->names.items[place]);
    if (index < frame->column_count &&
        !names_hold(names_of(&grouped->group_by), frame->columns[index].name) &&
        !add_column(grouped, index, place, error))
      return false;
  }
  return !frame->takes_rest || leave_out_unnamed(grouped, error);
}

bool grouped_frame_read(GroupedFrame *grouped, const QueryOptions *query, const DataOptions *data,
                        Error *error) {
  *grouped = (GroupedFrame){{.choose = choose, .keeps_empty = true},
                            .groups.arena = &grouped->arena,
                            .query = query,
                            .data = data};
  bool ok = (grouped->dataset = dataset_read_frame(data, &grouped->frame, error)) != NULL &&
            find_groups(grouped, error) && list_columns(grouped, error);
  grouped->query = NULL;
  grouped->data = NULL;
  return ok;
}

void grouped_frame_destroy(GroupedFrame *grouped) {
  for (size_t i = 0; i < grouped->columns.count; i++)
    levels_destroy(&grouped->columns.items[i].levels);
  void *lists[] = {grouped->columns.items, grouped->unanswered.items, grouped->asks.items,
                   (void *)grouped->group_by.items, (void *)grouped->names.items};
  for (size_t i = 0; i < COUNT_OF(lists); i++) memory_free(lists[i]);
  levels_destroy(&grouped->groups);
  frame_destroy(&grouped->frame);
  dataset_destroy(grouped->dataset);
  arena_destroy(&grouped->arena);
}

bool grouped_frame_find(const GroupedFrame *grouped, const char *name, const ChosenColumn **column,
                        Error *error) {
  const Frame *frame = &grouped->frame;
  size_t index;
  *column = NULL;
  if (!columns_find(frame->columns, frame->column_count, name, &index, error)) return false;
  for (size_t i = 0; index != NO_COLUMN && i < grouped->columns.count; i++)
    if (grouped->columns.items[i].about == &frame->columns[index])
      *column = &grouped->columns.items[i];
  return true;
}
