#include "data/table/settle.h"

#include <math.h>
#include <string.h>

#include "data/table/ids.h"
#include "data/table/observations.h"
#include "data/table/readings.h"

/* Whether two of them differ only in case, as a schema's may. */
static bool find_case_twins(Names levels, bool *has_twins, Error *error) {
  Arena arena = {0};
  Spellings spellings = {.texts.arena = &arena};
  bool ok = true;
  for (size_t i = 0; ok && i < levels.count; i++)
    ok = spellings_add(&spellings, levels.items[i], 1, &(uint32_t){0}, error);
  ok = ok && spellings_join(&spellings, has_twins, error);
  spellings_destroy(&spellings);
  arena_destroy(&arena);
  return ok;
}

/* Words are kept as they are typed, for levels_match. A marker that is a known level is a word. */
static bool expect_levels(const Dataset *dataset, Names levels, ColumnReader *reader,
                          Error *error) {
  bool has_twins = dataset->has_earlier_rules;
  reader->convention.keeps_zeros = true;
  reader->convention.has_fixed_markers = !dataset->has_loose_na;
  for (size_t i = 0; i < levels.count; i++)
    if (text_is_missing(levels.items[i]))
      reader->convention.word_markers |= marker_bit(levels.items[i]);
  if (!has_twins && !find_case_twins(levels, &has_twins, error)) return false;
  if (has_twins) reader->most_spellings = 0;
  return true;
}

static bool add_source(const DataRequest *request, Table *table, ColumnReader *reader,
                       TableColumn *column, size_t most_spellings, Error *error) {
  Convention *convention = &reader->convention;
  reader->name = column->about.name;
  reader->spellings.texts.arena =
      reader == &column->reader ? column->stored.words.arena : table->faults.flags.arena;
  reader->most_spellings = most_spellings;
  convention->has_fixed_order = request->date_order != ORDER_UNKNOWN;
  convention->order = convention->has_fixed_order ? request->date_order : column->about.date_order;
  if (request->has_earlier_rules) convention->word_markers = 0;
  return list_push(&table->sources, ((ColumnSource){reader, column}), error);
}

static bool start_parts(const DataRequest *request, Table *table, NameParts *parts,
                        size_t most_spellings, Error *error) {
  for (NamePart *part = parts->items; part < parts->items + parts->count; part++) {
    part->reader.convention = convention_usual(WANTS_WORDS);
    part->reader.convention.keeps_zeros = parts == &table->clients;
    if (part->column != NULL &&
        !add_source(request, table, &part->reader, part->column, most_spellings, error))
      return false;
  }
  return true;
}

static bool start_stored(const DataRequest *request, const Dataset *dataset, Table *table,
                         TableColumn *column, Names known, Error *error) {
  size_t most_spellings = 2 * (size_t)table_column_most_words(column);
  return add_source(request, table, &column->reader, column, most_spellings, error) &&
         (known.count == 0 || expect_levels(dataset, known, &column->reader, error));
}

static void destroy_arena(void *arena) { arena_destroy(arena); }

/* An arena is for one thread at a time, so each lane has its own, within the data set's. */
static bool start_lanes(Table *table, Error *error) {
  Arena *outer = table->faults.flags.arena;
  for (size_t lane = 0; lane < table_count_lanes(table); lane++) {
    Arena *own = arena_allocate(outer, 1, sizeof *own, error);
    if (own == NULL || !arena_adopt(outer, destroy_arena, own, error)) return false;
    for (size_t i = table_lane_start(table, lane); i < table_lane_start(table, lane + 1); i++)
      table->stored.items[i]->stored.words.arena = own;
  }
  return true;
}

bool table_start_readers(const DataRequest *request, const Dataset *dataset, Table *table,
                         Error *error) {
  bool ok = start_lanes(table, error) && start_parts(request, table, &table->clients, 0, error) &&
            start_parts(request, table, &table->groups, SIZE_MAX, error);
  for (ColumnFilter *each = table->filters.items;
       ok && each < table->filters.items + table->filters.count; each++)
    ok = add_source(request, table, &each->filter.reader, each->column, NOTED_NUMERALS + 1, error);
  Names classes =
      request->knows_labels && dataset->positive == NULL ? dataset_classes(dataset) : (Names){0};
  for (size_t i = 0; ok && i < table->labels.count; i++) {
    table->labels.items[i]->is_label = true;
    ok = start_stored(request, dataset, table, table->labels.items[i], classes, error);
  }
  for (size_t i = 0; ok && i < table->stored.count; i++)
    ok = start_stored(request, dataset, table, table->stored.items[i],
                      column_levels(&table->stored.items[i]->about), error);
  for (size_t i = 0; ok && i < table->plain.count; i++)
    ok = add_source(request, table, &table->plain.items[i].column->reader,
                    table->plain.items[i].column, 0, error);
  for (size_t i = 0; i < table->sources.count; i++)
    table->sources.items[i].reader->convention.has_loose_na = dataset->has_loose_na;
  return ok && (table->observed == NULL ||
                add_source(request, table, &table->observed->reader, table->observed,
                           request->observations->kind == OBSERVE_KEYS ? SIZE_MAX : 0, error));
}

bool table_take_types(Table *table, const TableFile *file) {
  bool is_stale = false;
  for (ColumnSource *source = table->sources.items;
       source < table->sources.items + table->sources.count; source++) {
    ColumnReader *reader = source->reader;
    size_t field = source->column->field;
    reader->stated =
        file->types != NULL && field != NO_COLUMN ? file->types[field] : STATED_NOTHING;
    if (reader->stated != STATED_TEXT || reader->convention.wanted != WANTS_ANY ||
        !reader->convention.reads_numbers)
      continue;
    reader->convention.reads_numbers = false;
    is_stale |= reader->evidence.numerals > 0;
  }
  return is_stale;
}

/* Float32 would lose a third of its digits, or more, to what all the numbers have in common. */
static bool needs_origin(const TableColumn *column) {
  const StoredCells *stored = &column->stored;
  return column->about.origin == 0 && stored->is_rounded && stored->low < stored->high &&
         fmin(fabs(stored->low), fabs(stored->high)) > fmax(256 * (stored->high - stored->low), 1);
}

/* It is a round number, so that the description shows no row's. */
static bool settle_origin(TableColumn *column) {
  if (!needs_origin(column)) return false;
  double step = pow(10, ceil(log10(column->stored.high - column->stored.low)));
  column->about.origin = rint(column->stored.low / step) * step;
  return true;
}

/* A few long whole numbers are the codes of classes. */
static bool settle_label(const DataRequest *request, TableColumn *label) {
  Convention *convention = &label->reader.convention;
  const StoredCells *stored = &label->stored;
  if (convention->wanted != WANTS_ANY || !convention->reads_numbers || !stored->is_rounded ||
      label->reader.evidence.noted_count > FEW_LEVELS || !is_long_code(stored->high))
    return (!request->knows_labels || request->options->positive != NULL) && settle_origin(label);
  convention->reads_numbers = false;
  return true;
}

bool table_settle(const DataRequest *request, Table *table, bool *is_stale, Error *error) {
  if (request->reads_rows_alone || request->has_earlier_rules) return true;
  for (ColumnSource *source = table->sources.items;
       source < table->sources.items + table->sources.count; source++) {
    ColumnReader *reader = source->reader;
    *is_stale |=
        convention_settle(&reader->convention, &reader->evidence, reader->spellings.uses.count);
    reader->spellings.keeps_zeros |= reader->stated == STATED_TEXT || name_is_code(reader->name) ||
                                     reader->convention.has_loose_na;
    /* A column with more words than that holds ids or free text. */
    if (reader->spellings.uses.count < reader->most_spellings &&
        !spellings_join(&reader->spellings, is_stale, error))
      return false;
  }
  for (size_t i = 0; !request->has_schema && request->frame == NULL && i < table->stored.count; i++)
    *is_stale |= settle_origin(table->stored.items[i]);
  for (size_t i = 0; i < table->labels.count; i++)
    *is_stale |= settle_label(request, table->labels.items[i]);
  return true;
}

static bool add_order_fault(Table *table, const ColumnReader *reader, Error *error) {
  const Sighting *seen = reader->evidence.orders;
  DateOrder other =
      reader->convention.order == ORDER_MONTH_FIRST ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
  /* A private run takes no order from the rows, even if they all show the same. */
  if (seen[other].text != NULL &&
      (reader->convention.order != ORDER_UNKNOWN || seen[ORDER_DAY_FIRST].text != NULL))
    return faults_add(&table->faults, seen[other], reader->name, error,
                      "whose day and month are not in the order of the other dates");
  return faults_add(&table->faults, seen[ORDER_UNKNOWN], reader->name, error,
                    "which may start with its day or its month") &&
         faults_add_advice(&table->faults,
                           "say which comes first, with --date-order dmy or --date-order mdy",
                           error);
}

static void report(const DataRequest *request, const ColumnReader *reader) {
  const DataOptions *options = request->options;
  if (reader->spellings.joined[0] != NULL)
    data_warn(options, JOINED_SPELLINGS, reader->name, reader->spellings.joined[0],
              reader->spellings.joined[1]);
  if (reader->convention.word_markers & MARKER_NA && reader->evidence.markers[MARKER_NA] > 0 &&
      !request->has_schema)
    data_warn(options, NA_IS_A_WORD "add --missing-marker NA", reader->name);
}

bool table_report_conventions(const DataRequest *request, Table *table, Error *error) {
  for (ColumnSource *source = table->sources.items;
       source < table->sources.items + table->sources.count; source++) {
    const ColumnReader *reader = source->reader;
    bool is_own = reader == &source->column->reader;
    if (is_own && source->column->about.use == COLUMN_LEFT_OUT) continue;
    report(request, reader);
    if (!request->has_schema && !request->reads_rows_alone && !source->column->withheld &&
        !readings_add(request->options->site, reader, error))
      return false;
    DateOrder saved = source->column->about.date_order;
    if (request->has_schema && request->date_order == ORDER_UNKNOWN && saved != ORDER_UNKNOWN &&
        saved != reader->convention.order)
      data_warn(request->options,
                "the dates in '%s' are read as %s, as '%s' shows, though the model's were %s",
                reader->name, date_order_name(reader->convention.order),
                reader->evidence.orders[reader->convention.order].text, date_order_name(saved));
    if (is_own && reader->convention.reason != NULL)
      data_warn(
          request->options,
          "'%s' has '%s'%s, so it is read as codes, each as it is typed; if it holds quantities, "
          "add %s",
          reader->name, reader->convention.reason,
          numeral_is_code(reader->convention.reason) || word_is_code(reader->convention.reason)
              ? ""
              : " and the same with other zeros",
          source->column->about.use == COLUMN_LABEL ? "--task regression"
          : request->frame != NULL ? "as.numeric() around it in a formula, or else --numeric"
                                   : "it to --numeric");
    if (convention_lacks_order(&reader->convention, &reader->evidence) &&
        !add_order_fault(table, reader, error))
      return false;
  }
  return true;
}
