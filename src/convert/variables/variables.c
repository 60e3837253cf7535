/* Reads a Stata, SPSS or SAS file in up to three passes: its variables and labels, which may follow
 * the rows; the values of labelled numbers, which tell whether they are categories; and the rows.
 */
#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "convert/readers.h"
#include "convert/variables/display.h"
#include "convert/variables/parser.h"
#include "convert/variables/sas.h"
#include "convert/variables/value_labels.h"
#include "data/table/file.h"

typedef struct {
  const char *name;
  bool is_string;
  Display display;
  LabelSet *labels; /* or NULL */
  LabelUse use;
  bool is_categories;
  size_t marked_count; /* of values that their labels mark as missing */
  const ValueLabel *first_marked;
} Variable;

typedef struct {
  const Conversion *conversion;
  Output *output;
  Parser *parser; /* the file's, or for a while its catalogue's */
  Arena arena;
  Displays displays;
  LIST(Variable) variables;
  Map wishes, sets_by_name;
  LIST(LabelSet *) sets;
  size_t surveyed_count, next_column, row_count;
  Error *error;
} Reader;

static int go_on_if(bool ok) { return ok ? READSTAT_HANDLER_OK : READSTAT_HANDLER_ABORT; }

static bool is_sas(const Reader *reader) {
  return reader->conversion->kind == TABLE_SAS || reader->conversion->kind == TABLE_SAS_TRANSPORT;
}

/* Decoded, and without the spaces that pad it. */
static char *keep_text(Reader *reader, const char *string) {
  const char *text = parser_decode(reader->parser, string, reader->error);
  if (text == NULL) return NULL;
  size_t length = strlen(text);
  while (length > 0 && text[length - 1] == ' ') length--;
  return arena_copy_text(&reader->arena, text, length, reader->error);
}

/* Makes the set if it is new. A SAS format is named in any case, and may come with a width. */
static LabelSet *find_set(Reader *reader, const char *written) {
  Error *error = reader->error;
  size_t length = strnlen(written, reader->parser->set_name_bytes);
  while (is_sas(reader) && length > 0 && strchr("0123456789. ", written[length - 1]) != NULL)
    length--;
  char *name = arena_copy_text(&reader->arena, written, length, error);
  if (name == NULL) return NULL;
  for (size_t i = 0; is_sas(reader) && i < length; i++)
    name[i] = (char)toupper((unsigned char)name[i]);
  LabelSet *set = map_get_bytes(&reader->sets_by_name, name, length);
  if (set != NULL) return set;
  set = arena_allocate(&reader->arena, 1, sizeof *set, error);
  return set != NULL && list_push(&reader->sets, set, error) &&
                 map_put_bytes(&reader->sets_by_name, name, length, set, error)
             ? set
             : NULL;
}

static bool read_wishes(Reader *reader) {
  Names wishes = reader->conversion->wishes;
  for (size_t i = 0; i < wishes.count; i++)
    if (!map_put_bytes(&reader->wishes, wishes.items[i], strlen(wishes.items[i]), reader,
                       reader->error))
      return false;
  return true;
}

static bool is_wished(const Reader *reader, char letter, const char *text) {
  char wish[1024];
  size_t length = (size_t)snprintf(wish, sizeof wish, "%c%s", letter, text);
  return length < sizeof wish && map_get_bytes(&reader->wishes, wish, length) != NULL;
}

static int on_variable(int index, readstat_variable_t *about, const char *set_name, void *context) {
  (void)index;
  Reader *reader = context;
  if (reader->variables.count == MAX_COLUMNS)
    return go_on_if(fail(reader->error, HANSA_LIMIT_ERROR, "'%s' has columns past the limit of %d",
                         reader->conversion->path, MAX_COLUMNS));
  const char *format = readstat_variable_get_format(about);
  Variable variable = {.name = keep_text(reader, readstat_variable_get_name(about)),
                       .is_string =
                           readstat_variable_get_type_class(about) == READSTAT_TYPE_CLASS_STRING,
                       .display = displays_find(&reader->displays, format != NULL ? format : "")};
  bool has_set = set_name != NULL && *set_name != '\0';
  return go_on_if(variable.name != NULL &&
                  parser_check_variable(reader->parser, about, has_set, reader->error) &&
                  (!has_set || (variable.labels = find_set(reader, set_name)) != NULL) &&
                  list_push(&reader->variables, variable, reader->error));
}

static int on_label(const char *set_name, readstat_value_t value, const char *written,
                    void *context) {
  Reader *reader = context;
  const char *label = keep_text(reader, written);
  LabelSet *set = label != NULL ? find_set(reader, set_name) : NULL;
  if (set == NULL || *label == '\0') return go_on_if(set != NULL);
  if (readstat_value_type_class(value) == READSTAT_TYPE_CLASS_STRING &&
      (value.v.string_value = keep_text(reader, value.v.string_value)) == NULL)
    return READSTAT_HANDLER_ABORT;
  if (reader->parser->is_catalogue && value.type == READSTAT_TYPE_DOUBLE)
    value.v.double_value = sas_repair_labelled_value(value.v.double_value);
  return go_on_if(label_set_add(set, value, label, &reader->arena, reader->error));
}

static bool read_catalogue(Reader *reader) {
  Path path;
  Conversion conversion = *reader->conversion;
  if (!table_kind_find_catalogue(conversion.kind, conversion.path, &path)) return true;
  conversion.path = path.text;
  if ((conversion.file = open(conversion.path, O_RDONLY)) < 0)
    return fail_file("open", conversion.path, reader->error);
  conversion.file_bytes = (uint64_t)lseek(conversion.file, 0, SEEK_END);
  Parser *table = reader->parser, catalogue;
  reader->parser = &catalogue;
  readstat_callbacks_t handlers = {.value_label = on_label};
  bool ok = parser_start(&catalogue, &conversion, true, reader->error) &&
            parser_run(&catalogue, handlers, reader, reader->error);
  reader->parser = table;
  parser_destroy(&catalogue);
  close(conversion.file);
  return ok ||
         fail_hint(reader->error, "move that catalogue away, to read the values without labels");
}

static Variable *variable_of(const Reader *reader, const readstat_variable_t *about) {
  size_t index = (size_t)readstat_variable_get_index(about);
  if (index < reader->variables.count) return &reader->variables.items[index];
  return refuse_damaged(reader->conversion, reader->error, "a value has no variable"), NULL;
}

static bool has_labelled_numbers(const Variable *variable) {
  return !variable->is_string && variable->labels != NULL && variable->labels->first != NULL;
}

static int start_survey(int index, readstat_variable_t *about, const char *set_name,
                        void *context) {
  (void)index, (void)set_name;
  Variable *variable = variable_of(context, about);
  if (variable == NULL) return READSTAT_HANDLER_ABORT;
  parser_repair_missing(about);
  if (has_labelled_numbers(variable)) variable->use = label_use_start(variable->labels, about);
  return READSTAT_HANDLER_OK;
}

static int survey_value(int row, readstat_variable_t *about, readstat_value_t value,
                        void *context) {
  (void)row;
  Reader *reader = context;
  Variable *variable = variable_of(reader, about);
  if (variable == NULL) return READSTAT_HANDLER_ABORT;
  /* The rows could not be given, so they are not all looked at either. */
  if (++reader->surveyed_count > reader->output->room)
    return go_on_if(
        refuse_unpacked_size(reader->conversion->path, "save it as CSV", reader->error));
  return go_on_if(!has_labelled_numbers(variable) || readstat_value_is_missing(value, about) ||
                  label_use_add(&variable->use, variable->labels, readstat_double_value(value),
                                &reader->arena, reader->error));
}

static bool survey(Reader *reader) {
  bool is_needed = false;
  for (size_t i = 0; i < reader->variables.count; i++)
    is_needed |= has_labelled_numbers(&reader->variables.items[i]);
  readstat_callbacks_t handlers = {.variable = start_survey, .value = survey_value};
  return !is_needed || parser_run(reader->parser, handlers, reader, reader->error);
}

static bool give_header(Reader *reader) {
  char *types = arena_allocate(&reader->arena, reader->variables.count + 1, 1, reader->error);
  if (types == NULL) return false;
  for (size_t i = 0; i < reader->variables.count; i++) {
    Variable *variable = &reader->variables.items[i];
    variable->is_categories =
        has_labelled_numbers(variable) && !is_wished(reader, LETTER_NUMBERS, variable->name) &&
        (is_wished(reader, LETTER_TEXT, variable->name) ||
         (is_wished(reader, LETTER_BY_LABELS, "") ? variable->use.answers >= 2
                                                  : label_use_is_categories(&variable->use)));
    types[i] = (char)(variable->is_string || variable->is_categories ? LETTER_TEXT
                      : variable->display.rule != NULL               ? LETTER_NOTHING
                                                                     : LETTER_NUMBERS);
    output_cell(reader->output, variable->name);
  }
  return output_types(reader->output, types, reader->variables.count, reader->error) &&
         output_end_row(reader->output, 0, reader->error);
}

static const char *spell_value(const Reader *reader, Variable *variable, readstat_value_t value,
                               CellText *cell) {
  double number = readstat_double_value(value);
  const ValueLabel *label =
      has_labelled_numbers(variable) ? label_of_number(variable->labels, number) : NULL;
  if (label != NULL && variable->is_categories) return label->text;
  const char *text = display_spell(variable->display, number,
                                   readstat_value_type(value) == READSTAT_TYPE_FLOAT, cell);
  if (label == NULL || !label_marks_missing(variable->labels, label) ||
      is_wished(reader, LETTER_NOT_MISSING, text))
    return text;
  if (variable->marked_count++ == 0) variable->first_marked = label;
  return "";
}

static const char *spell_string(const Reader *reader, const Variable *variable,
                                readstat_value_t value) {
  const char *text = parser_decode(reader->parser, readstat_string_value(value), reader->error);
  const ValueLabel *label =
      text != NULL && variable->labels != NULL ? label_of_string(variable->labels, text) : NULL;
  return label != NULL ? label->text : text;
}

static int give_value(int row, readstat_variable_t *about, readstat_value_t value, void *context) {
  (void)row;
  Reader *reader = context;
  Variable *variable = variable_of(reader, about);
  if (variable == NULL) return READSTAT_HANDLER_ABORT;
  if (variable != &reader->variables.items[reader->next_column])
    return go_on_if(refuse_damaged(reader->conversion, reader->error, "row %zu lacks a value",
                                   reader->row_count + 1));
  CellText cell;
  const char *text = readstat_value_is_missing(value, about) ? ""
                     : readstat_value_type_class(value) == READSTAT_TYPE_CLASS_STRING
                         ? spell_string(reader, variable, value)
                         : spell_value(reader, variable, value, &cell);
  if (text == NULL) return READSTAT_HANDLER_ABORT;
  output_cell(reader->output, text);
  if (++reader->next_column < reader->variables.count) return READSTAT_HANDLER_OK;
  reader->next_column = 0;
  return go_on_if(output_end_row(reader->output, ++reader->row_count, reader->error));
}

/* ReadStat gives values only of the variables that a handler has seen. */
static int pass_variable(int index, readstat_variable_t *about, const char *set_name,
                         void *context) {
  (void)index, (void)set_name, (void)context;
  parser_repair_missing(about);
  return READSTAT_HANDLER_OK;
}

static bool give_rows(Reader *reader) {
  readstat_callbacks_t handlers = {.variable = pass_variable, .value = give_value};
  if (!parser_run(reader->parser, handlers, reader, reader->error)) return false;
  if (reader->next_column > 0 || (int64_t)reader->row_count < reader->parser->row_count)
    return refuse_damaged(reader->conversion, reader->error, "it is cut short after %zu rows",
                          reader->row_count);
  for (size_t i = 0; i < reader->variables.count; i++) {
    const Variable *variable = &reader->variables.items[i];
    if (variable->marked_count == 0) continue;
    CellText cell;
    const char *code = spell_number(&cell, variable->first_marked->number, false);
    output_warn(reader->output,
                "in '%s', %zu %s taken as missing for a label such as %s = '%.100s'; "
                "--not-missing %s keeps that number",
                variable->name, variable->marked_count,
                variable->marked_count == 1 ? "value is" : "values are", code,
                variable->first_marked->text, code);
  }
  return true;
}

bool read_variables(const Conversion *conversion, Output *output, Error *error) {
  Parser parser;
  Reader reader = {conversion, output, &parser, .error = error};
  readstat_callbacks_t handlers = {.variable = on_variable, .value_label = on_label};
  bool ok = parser_start(&parser, conversion, false, error) &&
            (conversion->kind != TABLE_SAS_TRANSPORT || sas_check_transport(conversion, error)) &&
            (conversion->kind != TABLE_SAS || sas_check_deletions(conversion, error)) &&
            displays_create(&reader.displays, conversion->kind, error) &&
            parser_run(&parser, handlers, &reader, error) &&
            (reader.sets.count == 0 || read_catalogue(&reader)) && read_wishes(&reader) &&
            survey(&reader) && give_header(&reader) && give_rows(&reader);
  for (size_t i = 0; i < reader.variables.count; i++)
    map_destroy(&reader.variables.items[i].use.unlabelled);
  for (size_t i = 0; i < reader.sets.count; i++) map_destroy(&reader.sets.items[i]->by_value);
  memory_free(reader.variables.items);
  memory_free(reader.sets.items);
  map_destroy(&reader.wishes);
  map_destroy(&reader.sets_by_name);
  displays_destroy(&reader.displays);
  arena_destroy(&reader.arena);
  parser_destroy(&parser);
  return ok;
}
