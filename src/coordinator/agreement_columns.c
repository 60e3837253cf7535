#include "coordinator/agreement_columns.h"

#include <strings.h>

#include "clients/client_request.h"
#include "coordinator/agreement_readings.h"
#include "data/cells/spellings.h"
#include "formats/json_value.h"

bool column_list_take(const Inquiry *inquiry, Arena *arena, json_object **list, Error *error) {
  const Wire__ColumnList *response = inquiry->response;
  if (response == NULL) return *error = inquiry->error, false;
  return (json_parse(response->json, strlen(response->json), list, error) &&
          arena_adopt(arena, json_release, *list, error)) ||
         fail_note(error, "from %s", inquiry->link->label);
}

Inquiry *column_lists_inquire(Query *query) {
  Sites *sites = &query->execution->sites;
  Inquiry *inquiries = packer_allocate(&query->packer, sites->count, sizeof *inquiries);
  if (inquiries == NULL) return NULL;
  for (size_t i = 0; i < sites->count; i++) inquiries[i].request = query->request;
  sites_ask(sites, METHOD_LIST_COLUMNS, inquiries);
  return inquiries;
}

json_object **column_lists_ask(Query *query, Arena *arena, Error *error) {
  const Sites *sites = &query->execution->sites;
  json_object **lists = packer_allocate(&query->packer, sites->count, sizeof(json_object *));
  Inquiry *inquiries = lists != NULL ? column_lists_inquire(query) : NULL;
  if (inquiries == NULL) return NULL;
  bool ok = true;
  for (size_t i = 0; i < sites->count; i++) {
    ok = ok && column_list_take(&inquiries[i], arena, &lists[i], error);
    wire_free(inquiries[i].response);
  }
  return ok && readings_compare(query, lists, error) ? lists : NULL;
}

bool column_lists_check_query(Query *query, Error *error) {
  if (query->request == NULL || query->is_private) return true;
  Arena scratch = {0};
  Wire__ClientRequest *own = query->request, asked = *own;
  asked.kind = WIRE__CLIENT_REQUEST__KIND__KEY_FACTS;
  query->request = &asked;
  bool ok = column_lists_ask(query, &scratch, error) != NULL;
  query->request = own;
  arena_destroy(&scratch);
  return ok;
}

static json_object *columns_of(const ColumnLists *lists, size_t site) {
  return json_object_object_get(lists->items[site], "columns");
}

/* NULL if the site lacks it. The place is where it is most likely to be. */
static json_object *entry_at(const ColumnLists *lists, size_t site, const char *name,
                             size_t place) {
  json_object *columns = columns_of(lists, site);
  for (size_t i = 0, count = json_count(columns); i < count; i++) {
    json_object *entry = json_item(columns, (place + i) % count);
    if (strcasecmp(json_member_text(entry, "name"), name) == 0) return entry;
  }
  return NULL;
}

static const char *label_of(const ColumnLists *lists, size_t site) {
  return lists->sites[site]->link.label;
}

/* Blames whichever side has fewer sites. */
static bool check_everywhere(const ColumnLists *lists, size_t holder, const char *name,
                             size_t place, Error *error) {
  size_t lacking = 0, first = 0;
  for (size_t site = lists->count; site-- > 0;)
    if (entry_at(lists, site, name, place) == NULL) lacking++, first = site;
  if (lacking == 0) return true;
  if (2 * lacking > lists->count)
    error_set(error, HANSA_DATA_ERROR, "%s has a column '%s', which most sites lack",
              label_of(lists, holder), name);
  else
    error_set(error, HANSA_DATA_ERROR, "%s lacks the column '%s', which other sites have",
              label_of(lists, first), name);
  return fail_hint(error, "rename it at that site, or %s",
                   lists->is_for_formula ? "take it out of the formula's dot with a minus sign"
                                         : "name the columns that all have with --features");
}

static bool check_same(const ColumnLists *lists, const char *key, Error *error) {
  json_object *first = json_object_object_get(lists->items[0], key);
  for (size_t site = 1; site < lists->count; site++) {
    json_object *own = json_object_object_get(lists->items[site], key);
    if (strcasecmp(json_object_to_json_string(first), json_object_to_json_string(own)) == 0 ||
        (strcmp(key, "positive") == 0 && first != NULL && own != NULL &&
         spellings_are_alike(json_object_get_string(first), json_object_get_string(own), error)))
      continue;
    error_set(error, HANSA_DATA_ERROR, "the %s is %s at %s, but %s at %s", key,
              json_object_to_json_string(own), label_of(lists, site),
              json_object_to_json_string(first), label_of(lists, 0));
    return fail_hint(error, "start the sites with the same data flags");
  }
  return true;
}

/* A column that one site would leave out is left out, unless it is only empty there. */
static bool combine_kinds(const ColumnLists *lists, size_t place, Column *column, Error *error) {
  enum { WORDS, NUMBERS, DATES, KINDS };
  static const char *const kinds[KINDS] = {KIND_CATEGORY, KIND_NUMBER, KIND_DATE},
                           *const names[KINDS] = {"words", "numbers", "dates"};
  size_t first = KINDS, second = KINDS, sites[KINDS];
  for (size_t site = 0; site < lists->count; site++) {
    const char *said = json_member_text(entry_at(lists, site, column->name, place), "kind");
    size_t kind = 0;
    while (kind < KINDS && strcmp(said, kinds[kind]) != 0) kind++;
    if (kind == KINDS && strcmp(said, KIND_EMPTY) != 0) column->reason = said;
    if (kind == KINDS) continue;
    sites[kind] = site;
    if (kind != first) second = kind > first ? kind : first;
    if (kind < first) first = kind;
  }
  if (first == KINDS && column->reason == NULL) column->reason = KIND_EMPTY;
  column->use = column->reason != NULL ? COLUMN_LEFT_OUT
                : first == WORDS       ? COLUMN_CATEGORY
                                       : COLUMN_NUMBER;
  column->is_date = first == DATES;
  if (column->reason != NULL || second == KINDS) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' holds %s at %s, but %s at %s", column->name,
            names[first], label_of(lists, sites[first]), names[second],
            label_of(lists, sites[second]));
  return fail_hint(error, "correct it there, or use %s",
                   lists->is_for_formula ? "factor() or as.numeric()"
                                         : "--categorical, --numeric or --drop");
}

/* Their readings have shown that they do not clash. */
static const char *find_unit(const ColumnLists *lists, size_t place, const char *name) {
  for (size_t site = 0; site < lists->count; site++) {
    const char *unit = json_member_text(entry_at(lists, site, name, place), "unit");
    if (*unit != '\0') return unit;
  }
  return NULL;
}

static void say_left_out(Job *job, const Column *column) {
  if (strcmp(column->reason, NOT_OFFERED) == 0)
    job_say(job, HANSA_EVENT_NOTE, "The column '%s' is left out, as a site does not offer it.",
            column->name);
  else
    job_say(job, HANSA_EVENT_WARNING,
            "the column '%s' is left out (%s); --features or --categorical brings it in",
            column->name, column->reason);
}

bool column_lists_combine_columns(const ColumnLists *lists, Job *job, Dataset *dataset,
                                  Error *error) {
  for (size_t site = 0; site < lists->count; site++)
    for (size_t i = 0; i < json_count(columns_of(lists, site)); i++)
      if (!check_everywhere(lists, site,
                            json_member_text(json_item(columns_of(lists, site), i), "name"), i,
                            error))
        return false;
  json_object *listed = columns_of(lists, 0);
  Column *columns = arena_allocate(&dataset->arena, json_count(listed), sizeof *columns, error);
  if ((dataset->columns = columns) == NULL) return false;
  for (size_t i = 0; i < json_count(listed); i++) {
    Column column = {json_member_text(json_item(listed, i), "name"), .scale = 1};
    if (!combine_kinds(lists, i, &column, error)) return false;
    if (column.use == COLUMN_NUMBER) column.unit = find_unit(lists, i, column.name);
    if (column.use == COLUMN_LEFT_OUT && lists->is_for_formula)
      return fail(error, HANSA_DATA_ERROR, "the column '%s' is empty at every site", column.name);
    if (column.use != COLUMN_LEFT_OUT)
      columns[dataset->column_count++] = column;
    else
      say_left_out(job, &column);
  }
  return dataset->column_count > 0 ||
         fail(error, HANSA_DATA_ERROR, "no column is left to predict the label from");
}

bool column_lists_take_sources(const BatchColumns *found, BatchColumns *batch, Error *error) {
  if (batch->count > 0 && found->count != batch->count)
    return fail(error, HANSA_DATA_ERROR, "a site has read its data for another task");
  for (size_t i = 0; i < batch->count; i++) {
    batch->items[i].sources = found->items[i].sources;
    batch->items[i].row = found->items[i].row;
    batch->items[i].row.dtype = batch->items[i].dtype;
  }
  return true;
}

static bool take_batch(const ColumnLists *lists, Dataset *dataset, Error *error) {
  BatchColumns found;
  return dataset->batch.count == 0 ||
         (check_same(lists, "batch", error) &&
          batch_columns_read(json_object_object_get(lists->items[0], "batch"), &dataset->arena,
                             &found, error) &&
          column_lists_take_sources(&found, &dataset->batch, error));
}

static bool take_label(json_object *label, Dataset *dataset, Error *error) {
  const BatchColumns *batch = &dataset->batch;
  Encoding encoding = dataset->label_encoding =
      batch->count > 0 ? batch_columns_label_encoding(batch) : ENCODING_CLASS;
  bool lacks_one = encoding != ENCODING_NONE && label == NULL;
  for (size_t i = 0; i < batch->count && strcmp(dataset->format, "table") == 0; i++)
    lacks_one |= batch->items[i].encoding == ENCODING_PLAIN && batch->items[i].sources.count == 0;
  if (lacks_one) return fail(error, HANSA_USAGE_ERROR, "name the column to predict with --label");
  if (encoding == ENCODING_NONE) return true;
  size_t count = json_count(label) > 0 ? json_count(label) : 1;
  const char **names = arena_allocate(&dataset->arena, count, sizeof *names, error);
  if (names == NULL) return false;
  for (size_t i = 0; i < count; i++)
    if ((names[i] = json_object_get_string(json_count(label) > 0 ? json_item(label, i) : label)) ==
        NULL)
      return fail(error, HANSA_DATA_ERROR, "a site has a label with no name");
  dataset->label_name = names[0];
  return encoding == ENCODING_CLASS ||
         dataset_set_label_columns(dataset, (Names){names, count}, error);
}

bool column_lists_combine(const ColumnLists *lists, Job *job, bool has_schema, Dataset *dataset,
                          Error *error) {
  static const char *const shared[] = {"example", "label", "positive"};
  for (size_t i = 0; i < COUNT_OF(shared); i++)
    if (!check_same(lists, shared[i], error)) return false;
  json_object *first = lists->items[0], *example = json_object_object_get(first, "example");
  dataset->format = json_member_text(first, "format");

  dataset->positive = json_object_get_string(json_object_object_get(first, "positive"));
  if (!take_batch(lists, dataset, error) ||
      !take_label(json_object_object_get(first, "label"), dataset, error))
    return false;
  dataset->example =
      (Shape){DTYPE_FLOAT32, .rank = (int)fmin((double)json_count(example), MAX_RANK)};
  for (int axis = 0; axis < dataset->example.rank; axis++)
    dataset->example.dims[axis] = json_object_get_int64(json_item(example, (size_t)axis));
  if (dataset->example.rank > 0 || has_schema || !dataset_has_features(dataset)) return true;
  return column_lists_combine_columns(lists, job, dataset, error);
}
