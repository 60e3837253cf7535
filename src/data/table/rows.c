#include "data/table/rows.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "data/plain.h"
#include "data/table/frame.h"
#include "data/table/ids.h"
#include "data/table/store.h"

enum { FEWEST_REMEMBERED = 64, MOST_REMEMBERED = 4096, ALL_REMEMBERED = 65536 };

void reading_destroy(Reading *reading) {
  memory_free(reading->client.items);
  memory_free(reading->group.items);
  memory_free(reading->copied_rows.items);
  cell_reader_destroy(&reading->reader);
}

static bool read_content(Reading *reading, const Record *row, TableColumn *column, Content *content,
                         Error *error) {
  return cell_read(&reading->reader, &column->reader, table_column_text(column, row), content,
                   error);
}

/* `failures` gets a bit for each filter of a site's caller that the row fails, or all bits if it
 * fails any other. */
static bool apply_filters(Reading *reading, const Record *row, size_t *failures, Error *error) {
  const SiteLimits *site = reading->request->options->site;
  bool counts = site != NULL && site->rows_by_failures != NULL && !reading->examples->reads_test;
  *failures = 0;
  ColumnFilter *unanswered = NULL;
  for (size_t i = 0; i < reading->table->filters.count; i++) {
    ColumnFilter *each = &reading->table->filters.items[i];
    Content content;
    if (!cell_read(&reading->reader, &each->filter.reader, table_column_text(each->column, row),
                   &content, error))
      return false;
    FilterVerdict verdict = filter_judge(&each->filter, &reading->reader, &content);
    if (verdict == FILTER_CANNOT_TELL) unanswered = each;
    if (verdict != FILTER_FAILS) continue;
    each->filter.refused++;
    *failures |= counts && i >= site->own_filter_count ? (size_t)1 << (i - site->own_filter_count)
                                                       : SIZE_MAX;
  }
  if (counts && *failures != SIZE_MAX) site->rows_by_failures[*failures]++;
  if (unanswered == NULL || *failures != 0) return true;
  *failures = SIZE_MAX;
  return store_fault(&reading->reader, unanswered->column, &unanswered->column->has_fault,
                     (CellFault){table_column_text(unanswered->column, row),
                                 "where --where needs a ",
                                 unanswered->filter.is_date ? "date" : "number", false},
                     error);
}

static bool is_filled(const uint32_t *memory) { return memory != NULL && *memory > 0; }

/* Empty if a part is missing, or if the client's memory is filled. */
static bool spell_client(Reading *reading, const Record *row, Error *error) {
  const NameParts *parts = &reading->table->clients;
  Text *client = &reading->client;
  client->count = 0;
  reading->client_memory = NULL;
  for (size_t i = 0; i < parts->count; i++) {
    TableColumn *column = parts->items[i].column;
    String part = reading->file_name;
    if (column != NULL) {
      Content content;
      if (!cell_read(&reading->reader, &parts->items[i].reader, record_field(row, column->field),
                     &content, error))
        return false;
      if (content.holds == HOLDS_NOTHING) {
        column->about.missing_count++;
        client->count = 0;
        return true;
      }
      if (parts->count == 1 && is_filled(reading->client_memory = content.memory)) return true;
      part = (String){content.text, strlen(content.text)};
    }
    name_add_part(client, part, i, parts->count);
  }
  return !client->failed || text_finish(client, error) != NULL;
}

static bool add_owner(Reading *reading, Error *error) {
  Examples *examples = reading->examples;
  uint32_t *memory = reading->client_memory;
  if (is_filled(memory)) return list_push(&examples->owners, *memory - 1, error);
  if (!examples_add_owner(examples, reading->client.items, reading->client.count, error))
    return false;
  if (memory != NULL) *memory = examples->owners.items[examples->owners.count - 1] + 1;
  return true;
}

/* A missing part is "". */
static bool spell_group(Reading *reading, const Record *row, Error *error) {
  const NameParts *parts = &reading->table->groups;
  Text *group = &reading->group;
  group->count = 0;
  reading->group_memory = parts->count == 0 ? &reading->only_group : NULL;
  if (group->items == NULL) text_add_bytes(group, "", 0);
  for (size_t i = 0; i < parts->count; i++) {
    Content content;
    if (!cell_read(&reading->reader, &parts->items[i].reader,
                   table_column_text(parts->items[i].column, row), &content, error))
      return false;
    if (parts->count == 1 && is_filled(reading->group_memory = content.memory)) return true;
    name_add_part(group,
                  (String){content.text, content.holds != HOLDS_NOTHING ? strlen(content.text) : 0},
                  i, parts->count);
  }
  return !group->failed || text_finish(group, error) != NULL;
}

/* Each of these clears `found` if the row lacks the value. */
static bool store_label(Reading *reading, const Record *row, TableColumn *column, bool *found,
                        Error *error) {
  Content content;
  Cell cell;
  if (!read_content(reading, row, column, &content, error) ||
      !store_cell(&reading->reader, column, &content, &cell, error))
    return false;
  *found &= !cell_is_missing(cell);
  return list_push(&reading->examples->labels, cell, error);
}

static bool store_plain(Reading *reading, const Record *row, PlainSource source, bool *found,
                        Error *error) {
  const BatchColumn *target = &reading->dataset->batch.items[source.target];
  Content content;
  if (!read_content(reading, row, source.column, &content, error)) return false;
  /* A prediction is owed for every row, so there a gap is a fault. */
  if (content.holds == HOLDS_NOTHING && reading->request->purpose != FOR_PREDICTION) {
    source.column->about.missing_count++;
    return *found = false, true;
  }
  int truth =
      content.holds == HOLDS_WORD && target->dtype == DTYPE_BOOL ? spelling_truth(content.text) : 0;
  double number = content.holds == HOLDS_NUMBER ? content.number
                  : truth != 0                  ? (double)(truth > 0)
                                                : NAN;
  Label words;
  const char *wanted = plain_objection(target, number, &words);
  if (wanted != NULL) {
    /* A flag coded 1 and 2 would lose half its rows to --missing-marker 2. */
    bool is_code = target->dtype == DTYPE_BOOL && number == 2;
    *found = false;
    CellFault fault = {table_column_text(source.column, row), "where the task takes ", wanted,
                       is_code};
    return store_fault(&reading->reader, source.column, &source.column->has_fault, fault, error) &&
           faults_add_advice(reading->reader.faults, "read a value as another with --map", error);
  }
  void *element =
      examples_add_plain(reading->examples, source.target, dtype_size(target->dtype), error);
  if (element != NULL) plain_store(target->dtype, number, element);
  return element != NULL;
}

/* The text, or the labels and the plain columns. If the row lacks one, none is kept. */
static bool store_targets(Reading *reading, const Record *row, bool *found, Error *error) {
  const Table *table = reading->table;
  Examples *examples = reading->examples;
  *found = true;
  if (table->text != NULL) {
    const char *text = record_field(row, table->text->field);
    *found = *text != '\0';
    table->text->about.missing_count += !*found;
    return !*found || examples_add_text(examples, text, strlen(text), error);
  }
  for (size_t i = 0; i < table->labels.count; i++)
    if (!store_label(reading, row, table->labels.items[i], found, error)) return false;
  for (size_t i = 0; i < table->plain.count; i++)
    if (!store_plain(reading, row, table->plain.items[i], found, error)) return false;
  if (*found) return true;
  examples->labels.count -= table->labels.count;
  for (const PlainSource *source = table->plain.items;
       source < table->plain.items + table->plain.count; source++)
    examples->plain[source->target].count =
        (examples->count + examples->test_count) *
        shape_bytes(&examples->batch->items[source->target].row);
  return true;
}

/* Each client may number its people from 1, so a warning takes their ids as different. */
static bool store_tags(Reading *reading, const Record *row, Error *error) {
  const DataOptions *options = reading->request->options;
  const Table *table = reading->table;
  Examples *examples = reading->examples;
  bool is_within_client =
      options->test_group == NULL && options->test_paths.count == 0 && table->clients.count > 0;
  for (size_t i = 0; i < table->ids.count; i++) {
    uint64_t tag = ids_tag(table_column_text(table->ids.items[i], row));
    if (tag != NO_TAG && is_within_client)
      tag += 2 * (uint64_t)examples->owners.items[examples->count - 1];
    if (!list_push(&examples->tags, tag, error)) return false;
  }
  examples->tag_width = table->ids.count + (options->trained_rows != NULL);
  return options->trained_rows == NULL ||
         list_push(&examples->tags, reading->file_tag + reading->rows_in_file, error);
}

/* Rows that name no client are all one client's. */
static bool count_observed(Reading *reading, bool owned, Error *error) {
  return (owned ? add_owner(reading, error)
                : examples_add_owner(reading->examples, "", 0, error)) &&
         examples_count_row(reading->examples, error);
}

/* A column that was lent as numbers goes to a frame whole, unless a flag or its name could make its
 * cells mean something else. */
static const double *numbers_to_copy(const Reading *reading, const TableColumn *column) {
  const LentColumns *lent = &reading->reader.file->lent;
  return lent->items != NULL && column->field != NO_COLUMN &&
                 column->reader.convention.reads_numbers && column->respellings == NULL &&
                 column->reader.unit == NULL &&
                 reading->request->options->missing_markers.count == 0 &&
                 (column->chosen ||
                  !(name_is_id(column->about.name) || name_is_person(column->about.name)))
             ? lent->items[column->field].numbers
             : NULL;
}

bool reading_start_file(Reading *reading, Error *error) {
  const Table *table = reading->table;
  Frame *frame = reading->request->frame;
  reading->rows_in_file = reading->copied_rows.count = reading->only_group = 0;
  /* A wide table's memos must not outgrow its cells. */
  size_t share = ALL_REMEMBERED / (table->sources.count + 1);
  reading->reader.most_remembered = share < FEWEST_REMEMBERED ? FEWEST_REMEMBERED
                                    : share < MOST_REMEMBERED ? share
                                                              : MOST_REMEMBERED;
  for (size_t i = 0; frame != NULL && i < table->stored.count; i++) {
    table->stored.items[i]->is_copied = numbers_to_copy(reading, table->stored.items[i]) != NULL;
    if (i == frame->cells.count && !list_push(&frame->cells, (FrameCells){0}, error)) return false;
  }
  return true;
}

static bool copy_numbers(Reading *reading, TableColumn *column, const double *numbers,
                         FrameCells *cells, Error *error) {
  size_t count = reading->copied_rows.count, missing = 0, huge = 0;
  bool borrows = reading->request->options->paths.count == 1 && count == reading->rows_in_file;
  if (borrows) cells->items = (double *)numbers;
  if (!borrows && !frame_cells_reserve(cells, cells->count + count, error)) return false;
  double *copy = cells->items + cells->count;
  for (size_t i = 0; !borrows && i < count; i++) copy[i] = numbers[reading->copied_rows.items[i]];
  for (size_t i = 0; i < count; i++)
    if (!(fabs(copy[i]) <= FLT_MAX)) ++*(isnan(copy[i]) ? &missing : &huge);
  cells->count += count;
  column->about.missing_count += missing;
  column->stored.number_count += count - missing;
  column->reader.evidence.numerals += count - missing;
  size_t first = 0;
  while (huge > 0 && !(fabs(copy[first]) > FLT_MAX)) first++;
  reading->reader.line = huge > 0 ? reading->copied_rows.items[first] + 2 : 0;
  return huge == 0 ||
         store_fault(&reading->reader, column, &column->stored.has_huge,
                     (CellFault){number_spell(copy[first]).text, "which is too large", "", false},
                     error);
}

bool reading_end_file(Reading *reading, Error *error) {
  const Table *table = reading->table;
  for (size_t i = 0; reading->copied_rows.count > 0 && i < table->stored.count; i++) {
    const double *numbers = numbers_to_copy(reading, table->stored.items[i]);
    if (numbers != NULL && !copy_numbers(reading, table->stored.items[i], numbers,
                                         &reading->request->frame->cells.items[i], error))
      return false;
  }
  for (TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    column->about.missing_count += column->stored.gap_count;
    column->stored.gap_count = 0;
  }
  for (size_t i = 0; i < table->sources.count; i++)
    if (!cell_end_file(&reading->reader, table->sources.items[i].reader, error)) return false;
  return true;
}

static bool add_to_frame(Reading *reading, const Record *row, bool owned, bool passes,
                         Error *error) {
  const SiteLimits *site = reading->request->options->site;
  Frame *frame = reading->request->frame;
  if (row->lent != NULL && !list_push(&reading->copied_rows, (uint32_t)row->lent_row, error))
    return false;
  return (site == NULL || site->rows_by_failures == NULL ||
          list_push(&frame->origins, ((Origin){(uint32_t)reading->rows_seen, !passes}), error)) &&
         count_observed(reading, owned, error);
}

static bool observe_row(Reading *reading, const Record *row, bool owned, bool passes,
                        Error *error) {
  const SiteLimits *site = reading->request->options->site;
  Observations *observations = reading->request->observations;
  const Table *table = reading->table;
  Content content;
  bool ok =
      spell_group(reading, row, error) &&
      (table->observed == NULL || read_content(reading, row, table->observed, &content, error)) &&
      observations_add(observations, &reading->reader,
                       (GroupName){reading->group.items, reading->group_memory},
                       table->observed != NULL ? &content : NULL, error);
  while (ok && site != NULL && site->rows_by_failures != NULL &&
         observations->origins.count < observations->items.count)
    ok =
        list_push(&observations->origins, ((Origin){(uint32_t)reading->rows_seen, !passes}), error);
  while (ok && reading->examples->count < observations->items.count)
    ok = count_observed(reading, owned, error);
  return ok;
}

bool reading_add_row(Reading *reading, const Record *row, bool *is_kept, Error *error) {
  Examples *examples = reading->examples;
  size_t failures;
  bool found, owned = reading->table->clients.count > 0 && !reading->examples->reads_test;
  *is_kept = false;
  reading->reader.line = row->line;
  reading->rows_seen++;
  reading->rows_in_file++;
  if (!apply_filters(reading, row, &failures, error)) return false;
  if (failures == SIZE_MAX || (failures != 0 && reading->request->purpose != FOR_ANALYSIS))
    return true;
  if (owned && !spell_client(reading, row, error)) return false;
  if (owned && reading->client.count == 0 && !is_filled(reading->client_memory)) {
    if (request_predicts(reading->request))
      return fail(error, HANSA_DATA_ERROR, "line %zu names no client, and the model needs its '%s'",
                  (size_t)row->line, CLIENT_COLUMN);
    tally_add(&reading->unowned, row->line);
    return true;
  }
  if (reading->request->purpose == FOR_ANALYSIS) {
    *is_kept = reading->request->frame != NULL;
    return (*is_kept ? add_to_frame : observe_row)(reading, row, owned, failures == 0, error);
  }
  if (!store_targets(reading, row, &found, error)) return false;
  if (!found) {
    tally_add(&reading->unlabelled, row->line);
    return true;
  }
  *is_kept = true;
  return (!owned || add_owner(reading, error)) && examples_count_row(examples, error) &&
         store_tags(reading, row, error) &&
         (!reading->request->is_checked ||
          list_push(&reading->table->places,
                    ((Sighting){reading->reader.file->path, .line = row->line}), error));
}
