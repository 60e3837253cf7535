/* Decides what each column of a table is for, from the flags or from a saved description. */
#include "data/table/plan.h"

#include <string.h>
#include <strings.h>

#include "data/table/frame.h"
#include "data/table/ids.h"

static TableColumn *require(Plan *plan, const char *name, const char *asker, Error *error) {
  size_t index;
  return header_require(plan->header, name, asker, &index, error) ? &plan->table->columns[index]
                                                                  : NULL;
}

/* A check goes on without a column that the table lacks, so as to list all its faults. */
static bool note_if_absent(Plan *plan, const char *name, bool *is_absent, Error *error) {
  size_t index = 0;
  if (plan->request->is_checked && !header_find(plan->header, name, &index, error)) return false;
  *is_absent = index == NO_COLUMN;
  return !*is_absent || list_push(&plan->table->absent, name, error);
}

static TableColumn *claim(Plan *plan, const char *name, const char *asker, ColumnUse use,
                          Error *error) {
  TableColumn *column = require(plan, name, asker, error);
  if (column == NULL) return NULL;
  /* Clients that each hold one class are a fair thing to ask for. */
  if (column->about.use != COLUMN_CLIENT || use == COLUMN_LABEL) column->about.use = use;
  return column;
}

bool plan_mark_each(Plan *plan, Names lists, const char *flag, Marker *mark, Error *error) {
  for (size_t i = 0; i < lists.count; i++) {
    char *list =
        arena_copy_text(&plan->header->scratch, lists.items[i], strlen(lists.items[i]), error);
    if (list == NULL) return false;
    while (list[strspn(list, " ")] != '\0') {
      const char *name;
      TableColumn *column = header_take_name(plan->header, &list, &name, error)
                                ? require(plan, name, flag, error)
                                : NULL;
      if (column == NULL || !mark(plan, column, error)) return false;
    }
  }
  return true;
}

static bool mark_feature(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  if (column->about.use == COLUMN_LABEL)
    return fail(error, HANSA_USAGE_ERROR, "'%s' is the label, so it cannot be among --features",
                column->about.name);
  column->about.use = COLUMN_NUMBER;
  column->chosen = true;
  return true;
}

static bool mark_categorical(Plan *plan, TableColumn *column, Error *error) {
  column->reader.convention = convention_usual(WANTS_WORDS);
  return column->about.use == COLUMN_LABEL || column->about.use == COLUMN_CLIENT ||
         mark_feature(plan, column, error);
}

static bool mark_numeric(Plan *plan, TableColumn *column, Error *error) {
  if (column->reader.convention.wanted == WANTS_WORDS)
    return fail(error, HANSA_USAGE_ERROR,
                "'%s' cannot be both --numeric and a column of categories", column->about.name);
  column->reader.convention = convention_usual(WANTS_NUMBERS);
  return column->about.use == COLUMN_LABEL || mark_feature(plan, column, error);
}

static bool mark_dropped(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  if (column->about.use == COLUMN_LABEL)
    return fail(error, HANSA_USAGE_ERROR, "'%s' is the label, so --drop cannot leave it out",
                column->about.name);
  if (column->about.use != COLUMN_CLIENT) column->about.use = COLUMN_LEFT_OUT;
  column->about.reason = "--drop";
  return true;
}

static Wanted label_wants(const Plan *plan) {
  const DataRequest *request = plan->request;
  if (request->options->positive != NULL)
    return condition_orders(&request->positive)     ? WANTS_NUMBERS
           : is_long_code(request->positive.number) ? WANTS_WORDS
                                                    : WANTS_ANY;
  Encoding encoding =
      request->knows_labels ? plan->dataset->label_encoding : request->label_encoding;
  return encoding == ENCODING_CLASS          ? WANTS_WORDS
         : encoding == ENCODING_STANDARDISED ? WANTS_NUMBERS
                                             : WANTS_ANY;
}

static bool list_label(Plan *plan, TableColumn *column, Error *error) {
  return list_push(&plan->table->labels, column, error);
}

/* The names that --label lists, as the header spells them. */
static bool find_named_labels(Plan *plan, Names *names, Error *error) {
  Table *table = plan->table;
  if (!plan_mark_each(plan, plan->request->options->labels, "--label", list_label, error))
    return false;
  const char **items =
      arena_allocate(&plan->dataset->arena, table->labels.count, sizeof *items, error);
  for (size_t i = 0; items != NULL && i < table->labels.count; i++)
    items[i] = table->labels.items[i]->about.name;
  *names = (Names){items, table->labels.count};
  table->labels.count = 0;
  return items != NULL;
}

static TableColumn *claim_label(Plan *plan, const char *name, const char *asker, Error *error) {
  TableColumn *column = require(plan, name, asker, error);
  if (column != NULL && column->about.use == COLUMN_LABEL)
    return error_set(error, HANSA_USAGE_ERROR, "'%s' is a label twice", column->about.name), NULL;
  if (column != NULL && column->chosen)
    return error_set(error, HANSA_USAGE_ERROR,
                     "the model takes '%s' as a feature, so it cannot be a label",
                     column->about.name),
           NULL;
  return column != NULL ? claim(plan, name, asker, COLUMN_LABEL, error) : NULL;
}

static bool plan_label(Plan *plan, const char *name, const char *asker, Error *error) {
  bool is_absent;
  if (!note_if_absent(plan, name, &is_absent, error)) return false;
  if (is_absent) return true;
  TableColumn *column = claim_label(plan, name, asker, error);
  if (column == NULL) return false;
  Wanted wanted = label_wants(plan);
  column->reader.convention =
      convention_usual(wanted == WANTS_ANY && name_is_code(name) ? WANTS_WORDS : wanted);
  column->reader.convention.reads_dates = false;
  if (plan->request->knows_labels && plan->dataset->label_columns != NULL)
    column->about.origin = plan->dataset->label_columns[plan->table->labels.count].origin;
  return list_label(plan, column, error);
}

static bool ask_for_label(Plan *plan, Error *error) {
  if (plan->request->purpose == FOR_INSPECTION) return true;
  error_set(error, HANSA_USAGE_ERROR, "name the column to predict with --label");
  return fail_hint(error, "the columns are %s",
                   list_names(plan->header->names.texts.items, plan->table->column_count).text);
}

static bool plan_plain(Plan *plan, const char *asker, Error *error) {
  BatchColumns *batch = &plan->dataset->batch;
  for (size_t i = 0; i < batch->count; i++) {
    BatchColumn *column = &batch->items[i];
    if (column->encoding != ENCODING_PLAIN || !request_reads(plan->request, column)) continue;
    if (column->sources.count == 0 && !ask_for_label(plan, error)) return false;
    column->row = (Shape){column->dtype, column->takes_several, {(int64_t)column->sources.count}};
    if (column->sources.count == 0) column->row.dims[0] = 1;
    if (column->sources.count > 1 && !column->takes_several)
      return fail(error, HANSA_DATA_ERROR, "the description gives '%s' several columns",
                  column->name);
    for (size_t j = 0; j < column->sources.count; j++) {
      bool is_absent;
      if (!note_if_absent(plan, column->sources.items[j], &is_absent, error)) return false;
      if (is_absent) continue;
      PlainSource source = {claim_label(plan, column->sources.items[j], asker, error), i};
      if (source.column == NULL || !list_push(&plan->table->plain, source, error)) return false;
      source.column->reader.convention = convention_usual(WANTS_NUMBERS);
    }
  }
  return true;
}

static bool plan_labels_by_flags(Plan *plan, Error *error) {
  const DataRequest *request = plan->request;
  BatchColumns *batch = &plan->dataset->batch;
  Names names;
  if (!find_named_labels(plan, &names, error) ||
      !batch_columns_take_labels(batch, names, &plan->dataset->arena, error))
    return false;
  const BatchColumn *encoded = batch_columns_find(batch, request->label_encoding);
  if (encoded != NULL) names = encoded->sources;
  if (request->needs_label && names.count == 0) return ask_for_label(plan, error);
  for (size_t i = 0; request->reads_label && i < names.count; i++)
    if (!plan_label(plan, names.items[i], "the task", error)) return false;
  return plan_plain(plan, "the task", error);
}

static bool plan_by_flags(Plan *plan, Error *error) {
  const DataOptions *options = plan->request->options;
  Table *table = plan->table;
  if (options->text != NULL)
    return (table->text = claim(plan, options->text, "--text", COLUMN_TEXT, error)) != NULL;
  if (plan->request->label_encoding == ENCODING_NEXT_CHARACTERS)
    return fail(error, HANSA_USAGE_ERROR, "the task reads text, so name its column with --text");
  if (!plan_labels_by_flags(plan, error)) return false;
  if (!dataset_has_features(plan->dataset)) return true;
  for (size_t i = 0; i < table->column_count && options->features.count == 0; i++)
    if (table->columns[i].about.use == COLUMN_LEFT_OUT) table->columns[i].about.use = COLUMN_NUMBER;
  if (!plan_mark_each(plan, options->features, "--features", mark_feature, error) ||
      !plan_mark_each(plan, options->categorical, "--categorical", mark_categorical, error) ||
      !plan_mark_each(plan, options->numeric, "--numeric", mark_numeric, error) ||
      !plan_mark_each(plan, options->drop, "--drop", mark_dropped, error))
    return false;
  for (TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    if (column->about.use != COLUMN_NUMBER) continue;
    if (table->ids.count > 0 && column == table->ids.items[0] && !column->chosen) {
      column->about = (Column){column->about.name, COLUMN_LEFT_OUT, .reason = "--test-group"};
      continue;
    }
    if (column->reader.convention.wanted == WANTS_ANY &&
        (name_is_id(column->about.name) || name_is_code(column->about.name)))
      column->reader.convention = convention_usual(WANTS_WORDS);
    if (!list_push(&table->stored, column, error)) return false;
  }
  return true;
}

static bool refuse_for_model(const TableColumn *column, const char *what, Error *error) {
  error_set(error, HANSA_USAGE_ERROR,
            "--init keeps the columns of the run that it starts from, which %s '%s'", what,
            column->about.name);
  return fail_hint(error, "leave out that flag, or train without --init");
}

static bool require_in_model(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  return column->chosen || refuse_for_model(column, "does not use", error);
}

static bool require_category(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  return !column->chosen || column->about.use != COLUMN_NUMBER ||
         refuse_for_model(column, "has numbers in", error);
}

static bool forbid_in_model(Plan *plan, TableColumn *column, Error *error) {
  (void)plan;
  return !column->chosen || refuse_for_model(column, "uses", error);
}

/* A schema has chosen its columns by the flags, and an earlier run has not. */
static bool check_flags_fit_model(Plan *plan, Error *error) {
  const DataOptions *options = plan->request->options;
  if (options->description == NULL || plan->request->has_earlier_rules) return true;
  Names drop = options->drop;
  for (size_t i = 0; options->features.count > 0 && i < plan->table->stored.count; i++) {
    const TableColumn *column = plan->table->stored.items[i];
    if (!names_list(options->features, column->about.name) &&
        !names_list(options->categorical, column->about.name) &&
        !names_list(options->numeric, column->about.name))
      return refuse_for_model(column, "uses", error);
  }
  return plan_mark_each(plan, options->categorical, "--categorical", require_category, error) &&
         (drop.count > 0 ||
          plan_mark_each(plan, options->features, "--features", require_in_model, error)) &&
         plan_mark_each(plan, drop, "--drop", forbid_in_model, error);
}

static bool plan_by_schema(Plan *plan, Error *error) {
  const Dataset *dataset = plan->dataset;
  Table *table = plan->table;
  for (size_t i = 0; i < dataset->column_count; i++) {
    const Column *saved = &dataset->columns[i];
    bool is_absent;
    if (!note_if_absent(plan, saved->name, &is_absent, error)) return false;
    if (is_absent) continue;
    TableColumn *column = require(plan, saved->name, "the model", error);
    if (column == NULL) return false;
    column->about = *saved;
    column->chosen = true;
    column->reader.convention = convention_usual(saved->use == COLUMN_CATEGORY ? WANTS_WORDS
                                                 : saved->is_date              ? WANTS_DATES
                                                                               : WANTS_NUMBERS);
    column->reader.unit = saved->unit;
    if (saved->use == COLUMN_TEXT)
      table->text = column;
    else if (!list_push(&table->stored, column, error))
      return false;
  }
  if (table->text != NULL) return true;
  if (!check_flags_fit_model(plan, error)) return false;
  if (!plan->request->knows_labels) return plan_labels_by_flags(plan, error);
  for (size_t i = 0; plan->request->reads_label && i < dataset->labels_per_row; i++)
    if (!plan_label(plan, dataset_label_name(dataset, i), "the model's label", error)) return false;
  return plan_plain(plan, "the model", error);
}

static bool mark_group(Plan *plan, TableColumn *column, Error *error) {
  NameParts *groups = &plan->table->groups;
  for (size_t i = 0; i < groups->count; i++)
    if (groups->items[i].column == column)
      return fail(error, HANSA_USAGE_ERROR, "--group-by names '%s' twice", column->about.name);
  column->is_needed = true;
  return list_push(groups, (NamePart){.column = column}, error);
}

static bool name_groups(const Plan *plan, Observations *asked, Error *error) {
  const Table *table = plan->table;
  Text names = {0};
  asked->group_count = table->groups.count;
  for (const TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++)
    for (size_t i = 0; i < table->groups.count; i++)
      if (table->groups.items[i].column == column)
        text_add(&names, "%s%s", names.count > 0 ? "," : "", column->about.name);
  return (asked->found_groups =
              arena_take(&plan->dataset->arena, text_finish(&names, error), error)) != NULL;
}

static bool plan_analysis(Plan *plan, Error *error) {
  Observations *asked = plan->request->observations;
  if (!plan_mark_each(plan, asked->group_by, "--group-by", mark_group, error) ||
      !name_groups(plan, asked, error))
    return false;
  if (asked->column == NULL) return true;
  TableColumn *column = plan->table->observed =
      claim(plan, asked->column, "--column", COLUMN_TEXT, error);
  if (column == NULL) return false;
  column->is_needed = true;
  column->reader.convention =
      convention_usual(asked->kind == OBSERVE_NUMBERS ? WANTS_NUMBERS : WANTS_WORDS);
  asked->found_column = column->about.name;
  return true;
}

/* Comes first, so that a formula can point at its own mistake. */
static bool check_asks(Plan *plan, Error *error) {
  const DataOptions *options = plan->request->options;
  Frame *frame = plan->request->frame;
  bool has_clients =
      options->site != NULL || options->client_columns.count > 0 || options->paths.count > 1;
  if (frame->choose != NULL && !frame->choose(frame, plan->header, error)) return false;
  for (const ColumnAsk *ask = frame->asks; ask < frame->asks + frame->ask_count; ask++) {
    size_t index;
    if (!header_find(plan->header, ask->name, &index, error)) return false;
    if (index != NO_COLUMN || (ask->kind == ASK_NOTHING && options->site != NULL)) continue;
    if (!has_clients || strcasecmp(ask->name, CLIENT_COLUMN) != 0)
      return frame->unfound = ask, require(plan, ask->name, ask->asker, error) != NULL;
    if (ask->kind != ASK_NOTHING) frame->client_name = ask->name;
  }
  return true;
}

/* A column that is asked for in two ways is read as its own cells suggest. */
static void take_ask(const ColumnAsk *ask, TableColumn *column) {
  Wanted wanted = ask->kind == ASK_NUMBERS ? WANTS_NUMBERS
                  : ask->kind == ASK_WORDS ? WANTS_WORDS
                                           : WANTS_ANY;
  if (column->chosen && column->reader.convention.wanted != wanted)
    wanted = wanted == WANTS_NUMBERS || column->reader.convention.wanted == WANTS_NUMBERS
                 ? WANTS_NUMBERS
                 : WANTS_ANY;
  column->reader.convention = convention_usual(wanted);
  column->reader.convention.reads_dates = wanted != WANTS_WORDS;
  column->about.use = COLUMN_NUMBER;
  column->chosen = column->is_needed = true;
  if (ask->known == NULL) return;
  column->about.levels = ask->known->levels;
  column->about.level_count = ask->known->level_count;
  column->about.date_order = ask->known->date_order;
  column->reader.unit = ask->known->unit;
}

static bool plan_frame(Plan *plan, Error *error) {
  Frame *frame = plan->request->frame;
  Table *table = plan->table;
  for (size_t i = 0; frame->takes_rest && i < table->column_count; i++) {
    TableColumn *column = &table->columns[i];
    if (column->about.use != COLUMN_LEFT_OUT) continue;
    column->about.use = COLUMN_NUMBER;
    if (name_is_id(column->about.name) || name_is_code(column->about.name))
      column->reader.convention = convention_usual(WANTS_WORDS);
  }
  for (const ColumnAsk *ask = frame->asks; ask < frame->asks + frame->ask_count; ask++) {
    size_t index;
    if (!header_find(plan->header, ask->name, &index, error)) return false;
    if (index != NO_COLUMN && ask->kind != ASK_NOTHING)
      take_ask(ask, &table->columns[index]);
    else if (index != NO_COLUMN && !table->columns[index].chosen)
      table->columns[index].about.use = COLUMN_LEFT_OUT;
  }
  const DataOptions *options = plan->request->options;
  for (TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    if (column->about.use != COLUMN_NUMBER) continue;
    /* A site's owner has said how its columns are to be read. */
    if (options->site != NULL && column->reader.convention.wanted == WANTS_ANY &&
        names_list(options->categorical, column->about.name))
      column->reader.convention = convention_usual(WANTS_WORDS);
    if (!list_push(&table->stored, column, error)) return false;
  }
  return true;
}

/* COLUMN OPERATOR VALUE. A name may hold an operator, so each is tried as the end of the name. */
static bool add_filter(Plan *plan, const char *typed, Error *error) {
  char *name = arena_copy_text(&plan->header->scratch, typed, strlen(typed), error);
  if (name == NULL) return false;
  size_t index = NO_COLUMN, length = 0, shortest = strcspn(typed, "!=<>");
  if (typed[shortest] == '\0') {
    error_set(error, HANSA_USAGE_ERROR, "--where '%s' compares nothing", typed);
    return fail_hint(error, "write it in quotes, as in --where 'age>=18' or --where 'site!=B'");
  }
  for (size_t end = shortest; index == NO_COLUMN && typed[end] != '\0';
       end += 1 + strcspn(typed + end + 1, "!=<>")) {
    name[length = end] = '\0';
    if (!header_find(plan->header, name, &index, error)) return false;
    name[end] = typed[end];
  }
  name[index != NO_COLUMN ? length : shortest] = '\0';
  ColumnFilter filter = {.column = require(plan, name, "--where", error)};
  if (filter.column == NULL) return false;
  filter.column->is_needed = true;
  return filter_parse(plan->request, typed, typed + length, name_is_code(filter.column->about.name),
                      &filter.filter, error) &&
         list_push(&plan->table->filters, filter, error);
}

/* COLUMN:FROM=TO. A name may hold a colon, so each is tried as the end of the name. */
static bool add_respelling(Plan *plan, const char *typed, Error *error) {
  Arena *arena = plan->header->names.arena;
  char *name = arena_copy_text(arena, typed, strlen(typed), error);
  Respelling *respelling = arena_allocate(arena, 1, sizeof *respelling, error);
  if (name == NULL || respelling == NULL) return false;
  char *first = strchr(name, ':');
  for (char *colon = first; colon != NULL && strchr(colon, '=') != NULL;
       colon = strchr(colon + 1, ':')) {
    size_t index;
    *colon = '\0';
    if (!header_find(plan->header, name, &index, error)) return false;
    *colon = ':';
    if (index == NO_COLUMN) continue;
    char *equals = strchr(colon, '=');
    *equals = '\0';
    *respelling = (Respelling){colon + 1, equals + 1, plan->table->columns[index].respellings};
    plan->table->columns[index].respellings = respelling;
    return true;
  }
  if (first == NULL || strchr(first, '=') == NULL)
    return fail(error, HANSA_USAGE_ERROR, "--map takes COLUMN:FROM=TO, as in 'ill:Y=yes', not '%s'",
                typed);
  *first = '\0';
  return request_predicts(plan->request) || require(plan, name, "--map", error) != NULL;
}

/* A prediction needs a row's client only for a term that the clients' names answer. */
static bool find_need_of_clients(Plan *plan, bool *is_needed, Error *error) {
  const Frame *frame = plan->request->frame;
  *is_needed = !request_predicts(plan->request);
  for (size_t i = 0, index; !*is_needed && frame != NULL && i < frame->ask_count; i++) {
    if (!header_find(plan->header, frame->asks[i].name, &index, error)) return false;
    *is_needed = index == NO_COLUMN && strcasecmp(frame->asks[i].name, CLIENT_COLUMN) == 0;
  }
  return true;
}

static bool plan_clients(Plan *plan, Error *error) {
  const DataOptions *options = plan->request->options;
  Table *table = plan->table;
  bool is_needed;
  if (!find_need_of_clients(plan, &is_needed, error)) return false;
  if (!is_needed) return true;
  if (options->client_columns.count == 0 && options->paths.count > 1)
    return list_push(&table->clients, (NamePart){0}, error);
  for (size_t i = 0; i < options->client_columns.count; i++) {
    const char *name = options->client_columns.items[i];
    bool is_file = strcmp(name, "@file") == 0;
    size_t index = 0;
    if (!is_file && plan->request->purpose == FOR_EVALUATION &&
        !header_find(plan->header, name, &index, error))
      return false;
    if (index == NO_COLUMN) { /* a model can be scored on rows of no client */
      table->clients.count = 0;
      break;
    }
    TableColumn *column =
        is_file ? NULL : claim(plan, name, "--client-column", COLUMN_CLIENT, error);
    if ((!is_file && column == NULL) ||
        !list_push(&table->clients, (NamePart){.column = column}, error))
      return false;
  }
  return true;
}

static bool plan_test_group(Plan *plan, Error *error) {
  const char *name = plan->request->options->test_group;
  if (name == NULL || plan->request->is_new_data) return true;
  TableColumn *column = require(plan, name, "--test-group", error);
  if (column != NULL) column->is_needed = true;
  return column != NULL && list_push(&plan->table->ids, column, error);
}

static bool plan_all(Plan *plan, Error *error) {
  const DataRequest *request = plan->request;
  const DataOptions *options = request->options;
  if (request->frame != NULL && !check_asks(plan, error)) return false;
  for (size_t i = 0; i < options->where.count; i++)
    if (!add_filter(plan, options->where.items[i], error)) return false;
  for (size_t i = 0; i < options->maps.count; i++)
    if (!add_respelling(plan, options->maps.items[i], error)) return false;
  return plan_clients(plan, error) && plan_test_group(plan, error) &&
         (request->frame != NULL             ? plan_frame(plan, error)
          : request->purpose == FOR_ANALYSIS ? plan_analysis(plan, error)
          : request->has_schema              ? plan_by_schema(plan, error)
                                             : plan_by_flags(plan, error)) &&
         (options->site == NULL || plan_withhold(plan, options->site, error)) &&
         ids_choose(request, plan->table, error);
}

bool table_plan(const DataRequest *request, Dataset *dataset, const TableFile *file, Header *header,
                Table *table, Error *error) {
  const DataOptions *options = request->options;
  Arena *arena = header->names.arena;
  table->columns = arena_allocate(arena, file->column_count, sizeof *table->columns, error);
  if (table->columns == NULL) return false;
  table->column_count = file->column_count;
  for (size_t i = 0; i < table->column_count; i++)
    table->columns[i] = (TableColumn){.about = {.name = header->names.texts.items[i],
                                                .use = COLUMN_LEFT_OUT,
                                                .reason = "not asked for"},
                                      .unnamed = *file->names[i] == '\0',
                                      .reader.convention = convention_usual(WANTS_ANY),
                                      .stored.words.arena = arena};
  if (plan_all(&(Plan){request, header, table, dataset}, error)) return true;
  if (options->site != NULL) error->name = COLUMN_ERROR;
  return false;
}
