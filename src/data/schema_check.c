#include "data/schema_check.h"

#include <string.h>

#include "base/suggest.h"
#include "data/public_schema.h"
#include "data/readers/sources.h"
#include "data/readers/synthetic.h"
#include "data/table/pipes.h"
#include "data/table/settle.h"

enum { SHOWN_LINES = 3, SHOWN_WORDS = 6 };

typedef struct {
  const DataRequest *request;
  const Dataset *dataset;
  PublicSchema schema;
  Table *table;
  Examples *examples;
  Arena *arena;
} Check;

/* One column's cells, one for each example. */
typedef struct {
  TableColumn *column;
  const PublicColumn *known; /* NULL for a label that only --positive describes */
  Cell *cells;
  size_t stride;
  bool is_label;
} Strip;

/* The rows that have one kind of fault. Start from {0}. */
typedef struct {
  size_t count;
  const char *path; /* of the first */
  size_t lines[SHOWN_LINES], line_count;
} Offenders;

static void offenders_add(Offenders *offenders, Sighting place) {
  if (offenders->count++ == 0) offenders->path = place.path;
  if (offenders->line_count < SHOWN_LINES && place.path == offenders->path)
    offenders->lines[offenders->line_count++] = place.line;
}

/* As " in 12 rows (lines 3, 8, 9, ...)". */
static void add_rows(Text *text, const Offenders *offenders) {
  text_add(text, offenders->count == 1 ? " in %zu row (line" : " in %zu rows (lines",
           offenders->count);
  for (size_t i = 0; i < offenders->line_count; i++)
    text_add(text, "%s %zu", i > 0 ? "," : "", offenders->lines[i]);
  text_add(text, offenders->count > offenders->line_count ? ", ...)" : ")");
}

/* ---- Columns that it lacks ---- */

static const char *suggest_column(const Check *check, const char *name) {
  const Table *table = check->table;
  Suggestion suggestion = {.typed = name}, longer = {0};
  for (const TableColumn *column = table->columns; column < table->columns + table->column_count;
       column++) {
    if (column->about.use != COLUMN_LEFT_OUT ||
        public_schema_find(&check->schema, column->about.name) != NULL)
      continue;
    suggestion_offer(&suggestion, column->about.name);
    if (longer.best != NULL) continue;
    longer = (Suggestion){.typed = column->about.name};
    suggestion_offer(&longer, name);
  }
  return suggestion.best != NULL || longer.best == NULL ? suggestion.best : longer.typed;
}

static bool add_absent(const Check *check, const char *name, Error *error) {
  Faults *faults = &check->table->faults;
  const char *meant = suggest_column(check, name);
  Text fault = {0}, advice = {0};
  text_add(&fault, "there is no column '%s'", name);
  if (meant != NULL) text_add(&fault, "; did you mean '%s'?", meant);
  if (meant != NULL)
    text_add(&advice, "rename that column to '%s'", name);
  else if (check->table->column_count == 1)
    text_add(&advice, "say what separates cells with --delimiter, as only one column was found");
  else
    text_add(&advice, "add the column, or rename the one that holds it");
  const char *cure = arena_take(check->arena, text_finish(&advice, error), error);
  return faults_add_text(faults, check->request->options->paths.items[0], name, &fault, error) &&
         cure != NULL && faults_add_advice(faults, cure, error);
}

/* ---- Numbers and dates ---- */

static const char *kind_of(const Strip *strip) {
  return strip->column->about.is_date ? "dates" : "numbers";
}

static bool check_words(const Check *check, const Strip *strip, Error *error) {
  const StoredCells *stored = &strip->column->stored;
  Faults *faults = &check->table->faults;
  const char *name = strip->column->about.name;
  Names words = {stored->words.texts.items, stored->words.texts.count};
  Offenders rows = {0};
  for (size_t row = 0; row < check->table->places.count; row++) {
    Cell cell = strip->cells[row * strip->stride];
    if (!cell_is_number(cell) && !cell_is_missing(cell))
      offenders_add(&rows, check->table->places.items[row]);
  }
  if (rows.count == 0) return true;
  bool is_wrong_kind = stored->number_count == 0;
  Text text = {0};
  text_add(&text, "'%s' has %s", name, list_names(words.items, words.count).text);
  add_rows(&text, &rows);
  text_add(&text, is_wrong_kind ? ", and none of the %s that the study needs" : ", among its %s",
           kind_of(strip));
  if (!faults_add_text(faults, rows.path, name, &text, error)) return false;
  if (words.count > SHOWN_WORDS)
    return faults_add_advice(faults,
                             strip->column->about.is_date
                                 ? "write them as dates, such as 2024-01-31"
                                 : "write them as numbers",
                             error);
  bool ok = true;
  for (size_t i = 0; ok && i < words.count; i++) {
    int truth = strip->column->about.is_date ? 0 : spelling_truth(words.items[i]);
    const char *number = truth > 0 ? "1" : truth < 0 ? "0" : "NUMBER";
    ok = is_wrong_kind || truth != 0
             ? faults_add_map(faults, name, words.items[i],
                              strip->column->about.is_date ? "DATE" : number, error)
             : faults_add_flag_for_word(faults, name, words.items[i], error);
  }
  return ok;
}

static void add_number(Text *text, const Strip *strip, double number) {
  text_add(text, "%s",
           strip->column->about.is_date ? date_spell(number).text : number_spell(number).text);
}

/* No run refuses or clips such a number, so nothing else would show a wrong unit, or a code for a
 * missing value. Cells are compared at their own precision, and a last date covers its whole day.
 */
static bool check_bound(const Check *check, const Strip *strip, bool is_upper, Error *error) {
  const Column *about = &strip->column->about;
  double bound = is_upper ? strip->known->high : strip->known->low;
  float stored = (float)(bound - about->origin), first = 0, furthest = stored;
  bool are_equal = true;
  Offenders rows = {0};
  for (size_t row = 0; row < check->table->places.count; row++) {
    Cell cell = strip->cells[row * strip->stride];
    if (!cell_is_number(cell)) continue;
    if (is_upper ? (about->is_date ? floorf(cell.number) : cell.number) <= stored
                 : cell.number >= stored)
      continue;
    if (rows.count == 0) first = cell.number;
    are_equal &= cell.number == first;
    furthest = is_upper ? fmaxf(furthest, cell.number) : fminf(furthest, cell.number);
    offenders_add(&rows, check->table->places.items[row]);
  }
  if (rows.count == 0) return true;
  double number = number_as_written(furthest) + about->origin;
  Text text = {0};
  text_add(&text, "'%s' is %s the schema's %s of ", about->name, is_upper ? "above" : "below",
           is_upper ? "max" : "min");
  add_number(&text, strip, bound);
  add_rows(&text, &rows);
  text_add(&text, are_equal ? ", where it is " : ", as far as ");
  add_number(&text, strip, number);
  Faults *faults = &check->table->faults;
  bool is_code = are_equal && !about->is_date && number == rint(number) &&
                 (number < 0 || strspn(number_spell(number).text, "9") > 0);
  return faults_add_text(faults, rows.path, about->name, &text, error) &&
         faults_add_advice(faults,
                           "correct the values or their unit, or have the study widen its bounds",
                           error) &&
         (!is_code || faults_add_flag(faults, "missing-marker", number_spell(number).text, error));
}

/* ---- Levels ---- */

/* A level is proposed even if other rows have it too, unlike between sites. */
static bool add_map(Faults *faults, const Strip *strip, const char *word, Error *error) {
  Names levels = column_levels(&strip->known->column);
  Suggestion suggestion = {.typed = word, spellings_find_alike(word, levels, (Names){0}, error)};
  for (size_t i = 0; strlen(word) > 3 && i < levels.count; i++)
    suggestion_offer(&suggestion, levels.items[i]);
  return error->status == HANSA_OK &&
         faults_add_map(faults, strip->column->about.name, word,
                        suggestion.best != NULL ? suggestion.best : "LEVEL", error);
}

static bool add_unknown_levels(const Check *check, const Strip *strip, Names unknown,
                               const Offenders *rows, Error *error) {
  Faults *faults = &check->table->faults;
  const char *name = strip->column->about.name;
  Names levels = column_levels(&strip->known->column);
  Text text = {0};
  text_add(&text, "'%s' has %s", name, list_names(unknown.items, unknown.count).text);
  add_rows(&text, rows);
  text_add(&text, ", where the schema has only %s", list_names(levels.items, levels.count).text);
  bool ok = faults_add_text(faults, rows->path, name, &text, error) &&
            faults_add_advice(faults,
                              unknown.count > FEW_LEVELS
                                  ? "write the column as those levels, or have the study change it"
                                  : "correct them, or have the study add them to its levels",
                              error);
  for (size_t i = 0; ok && unknown.count <= FEW_LEVELS && i < unknown.count; i++)
    ok = add_map(faults, strip, unknown.items[i], error);
  return ok;
}

static bool check_levels(const Check *check, const Strip *strip, Error *error) {
  Levels *words = &strip->column->stored.words;
  size_t count = check->table->places.count, unknown_count = 0;
  const char *first, **unknown = NULL;
  uint32_t *places = cells_spell_numbers(strip->cells, count, strip->stride, words, error)
                         ? levels_match(words, column_levels(&strip->known->column),
                                        MATCH_SPELLINGS, &first, check->arena, error)
                         : NULL;
  if (places == NULL ||
      (unknown = arena_allocate(check->arena, words->texts.count, sizeof *unknown, error)) == NULL)
    return false;
  for (size_t i = 0; i < words->texts.count; i++)
    if (places[i] == NO_LEVEL) unknown[unknown_count++] = words->texts.items[i];
  Offenders rows = {0};
  for (size_t row = 0; row < count; row++) {
    Cell cell = strip->cells[row * strip->stride];
    if (!cell_is_missing(cell) && (cell_is_number(cell) || places[cell_word(cell)] == NO_LEVEL))
      offenders_add(&rows, check->table->places.items[row]);
  }
  return rows.count == 0 ||
         add_unknown_levels(check, strip, (Names){unknown, unknown_count}, &rows, error);
}

/* A site takes any other word as a negative, so one that writes Y for yes would have no positives.
 */
static bool check_positives(const Check *check, const Strip *strip, Error *error) {
  const Condition *test = &check->request->positive;
  const Levels *words = &strip->column->stored.words;
  Names own = {words->texts.items, words->texts.count};
  for (size_t i = 0; i < own.count; i++)
    if (condition_accepts_word(test, own.items[i]) == test->equal) return true;
  const char *name = strip->column->about.name,
             *twin = spellings_find_alike(test->value, own, (Names){0}, error);
  Text text = {0};
  text_add(&text, "'%s' has %s, and never the '%s' that --positive tests for", name,
           list_names(own.items, own.count).text, test->value);
  Faults *faults = &check->table->faults;
  return faults_add_text(faults, check->request->options->paths.items[0], name, &text, error) &&
         error->status == HANSA_OK &&
         faults_add_map(faults, name, twin != NULL ? twin : "WORD", test->value, error);
}

/* ---- All of it ---- */

static bool check_strip(const Check *check, const Strip *strip, Error *error) {
  const StoredCells *stored = &strip->column->stored;
  if (table_column_count_cells(strip->column) == 0)
    data_warn(check->request->options, "'%s' is empty, so every row counts as missing it",
              strip->column->about.name);
  if (strip->known != NULL && strip->known->column.use == COLUMN_CATEGORY)
    return check_levels(check, strip, error);
  if (strip->is_label && check->request->options->positive != NULL &&
      !condition_orders(&check->request->positive) && stored->number_count <= stored->word_count)
    return check_positives(check, strip, error);
  return check_words(check, strip, error) &&
         (strip->known == NULL ||
          (check_bound(check, strip, false, error) && check_bound(check, strip, true, error)));
}

static bool find_faults(const Check *check, Error *error) {
  Table *table = check->table;
  size_t labels = table->labels.count;
  bool ok = true;
  for (size_t i = 0; ok && i < table->absent.count; i++)
    ok = add_absent(check, table->absent.items[i], error);
  for (size_t i = 0; ok && i < labels + table->stored.count; i++) {
    TableColumn *column = i < labels ? table->labels.items[i] : table->stored.items[i - labels];
    /* A label keeps the file's spelling of its name, which may differ in spacing. */
    const char *name = i < labels && labels == check->dataset->labels_per_row
                           ? dataset_label_name(check->dataset, i)
                           : column->about.name;
    Strip strip = {column, public_schema_find(&check->schema, name),
                   i < labels ? check->examples->labels.items + i : table->cells.items + i - labels,
                   i < labels ? labels : table->stored.count, i < labels};
    ok = check_strip(check, &strip, error);
  }
  return ok && table_report_conventions(check->request, table, error);
}

static bool attach_fault(const Faults *faults, size_t index, json_object *list, Error *error) {
  const Fault *fault = &faults->items.items[index];
  json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
  const char *advice = NULL;
  Text flags = {0};
  text_add(&flags, "%s", "");
  for (size_t i = 0; i < faults->cures.count; i++) {
    const Cure *cure = &faults->cures.items[i];
    if (cure->fault == index && !cure->is_flag) advice = cure->text;
    if (cure->fault == index && cure->is_flag)
      text_add(&flags, "%s%s", flags.count > 0 ? " " : "", cure->text);
  }
  bool ok = json_attach_text(entry, "file", fault->path, error) &&
            json_attach_text(entry, "column", fault->column, error) &&
            json_attach_text(entry, "fault", fault->text, error) &&
            json_attach_text(entry, "cure", advice != NULL ? advice : "correct the table", error) &&
            json_attach_built(entry, "flags", &flags, error);
  memory_free(flags.items);
  return ok;
}

static bool attach_size(json_object *report, size_t rows, size_t columns, Error *error) {
  return json_attach(report, "rows", json_object_new_uint64(rows), error) != NULL &&
         json_attach(report, "columns", json_object_new_uint64(columns), error) != NULL;
}

static bool check_table(const DataOptions *options, Dataset *dataset, json_object *report,
                        json_object *list, Error *error) {
  DataRequest request;
  Table table = {0};
  Examples examples = examples_start(&dataset->arena, &dataset->batch);
  Check check = {&request, dataset, .table = &table, .examples = &examples,
                 .arena = &dataset->arena};
  bool ok = public_schema_read(options->schema, check.arena, &check.schema, error) &&
            public_schema_apply(options, dataset, error) &&
            request_parse(options, FOR_TRAINING, dataset, &request, error);
  request.is_checked = true;
  ok = ok && sources_read(&request, dataset, &table, &examples, error) &&
       find_faults(&check, error) &&
       attach_size(report, table.places.count,
                   table.absent.count + table.labels.count + table.plain.count + table.stored.count,
                   error);
  for (size_t i = 0; ok && i < table.faults.items.count; i++)
    ok = attach_fault(&table.faults, i, list, error);
  table_destroy(&table);
  examples_destroy(&examples);
  return ok;
}

/* The run's own reading has the last word, so no table passes here and fails there. */
static bool load(DataOptions options, bool is_counted, json_object *report, Error *error) {
  options.warn = NULL;
  Dataset *dataset = dataset_load(&options, error);
  bool ok = dataset != NULL && (is_counted || attach_size(report, dataset->row_count,
                                                          dataset_feature_count(dataset), error));
  dataset_destroy(dataset);
  return ok;
}

bool schema_check(const DataOptions *options, json_object *report, Error *error) {
  DataOptions used = *options;
  Pipes pipes = {0};
  BatchColumns features = batch_columns_usual(ENCODING_NONE);
  used.pipes = &pipes;
  used.privacy = (DataPrivacy){PROTECTS_EXAMPLES, true};
  json_object *list = json_attach(report, "faults", json_object_new_array(), error);
  Dataset *dataset = list != NULL ? dataset_create(&used, error) : NULL;
  bool is_table = false,
       ok = dataset != NULL && (used.text != NULL || synthetic_is_named(used.paths.items[0]) ||
                                sources_are_tables(&used, dataset, &is_table, error));
  if (ok && is_table && used.batch == NULL && used.labels.count == 0) {
    dataset->batch = features;
    used.batch = &features;
    used.task = usual_task(ENCODING_NONE);
  }
  ok = ok && (!is_table || check_table(&used, dataset, report, list, error)) &&
       (json_count(list) > 0 || load(used, is_table, report, error));
  dataset_destroy(dataset);
  attachments_destroy(&pipes.contents);
  return ok;
}
