#include "programs/task.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "data/cells/number.h"
#include "programs/catalog.h"

static bool refuse(Builder *builder, const char *what, const char *name) {
  builder_fail(builder, "contract", "the task's `%s` %s", name, what);
  builder_hint(
      builder,
      "`hansa show classification` prints a task to start from, and docs/tasks.md has the rules");
  return false;
}

static bool is_named_struct(const Term *term) {
  for (size_t i = 0; term->kind == TERM_STRUCT && i < term->count; i++)
    if (term->names == NULL || term->names[i] == NULL) return false;
  return term->kind == TERM_STRUCT;
}

/* column = encoding | dtype | "[" column "]" | "(" "encoding" "=" column, "min" "=" n, "max" "=" n
 * ")" */
static bool read_column(const Term *term, BatchColumn *column) {
  if (term->kind == TERM_TEXT)
    return (column->encoding = encoding_named(term->text)) != ENCODING_NONE;
  if (term->kind == TERM_DTYPE)
    return column->encoding = ENCODING_PLAIN, column->dtype = term->dtype, true;
  if (term->kind == TERM_LIST && term->count == 1 && !column->takes_several)
    return column->takes_several = true, read_column(term->items[0], column);
  bool ok = is_named_struct(term);
  for (size_t i = 0; ok && i < term->count; i++) {
    double *bound = strcmp(term->names[i], "min") == 0   ? &column->least
                    : strcmp(term->names[i], "max") == 0 ? &column->most
                                                         : NULL;
    ok = bound != NULL
             ? term_is_number(term->items[i])
             : strcmp(term->names[i], "encoding") == 0 && read_column(term->items[i], column);
    if (ok && bound != NULL) *bound = term_real(term->items[i]);
  }
  return ok;
}

/* These members may be left out, so a slip in one would pass unseen. */
static bool check_optional_members(Builder *builder, const Term *module) {
  static const char *const names[][2] = {{"labels", "label"},
                                         {"defaults", "default"},
                                         {"compares_rows", "compares_row"},
                                         {"test_rows", "test_row"}};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    if (module_hides(module, names[i][0]))
      return refuse(builder, "must be declared with `pub let`", names[i][0]);
    if (!term_has_field(module, names[i][0]) && term_has_field(module, names[i][1]))
      return refuse(builder, "needs an s at its end", names[i][1]);
  }
  return true;
}

static bool read_columns(Compilation *compilation, const Term *module, const char *member,
                         BatchColumns *batch) {
  Builder *builder = &compilation->builder;
  if (!term_has_field(module, member)) return true;
  const Term *columns = term_field(compilation->workspace, module, member);
  if (columns == NULL) return false;
  if (!is_named_struct(columns))
    return refuse(builder, "must be a struct of named columns", member);
  for (size_t i = 0; i < columns->count; i++) {
    if (batch->count == MAX_BATCH_COLUMNS || strlen(columns->names[i]) > MAX_COLUMN_NAME)
      return builder_fail(builder, "limit",
                          "a batch has at most %d columns, with names of up to %d characters",
                          MAX_BATCH_COLUMNS, MAX_COLUMN_NAME) != NULL;
    BatchColumn *column = &batch->items[batch->count++];
    *column = (BatchColumn){
        .is_input = strcmp(member, "inputs") == 0, .least = -INFINITY, .most = INFINITY};
    snprintf(column->name, sizeof column->name, "%s", columns->names[i]);
    if (!read_column(columns->items[i], column))
      return refuse(builder,
                    "must be a dtype, an encoding such as \"features\", \"class\" or "
                    "\"standardised\", or a struct of `encoding`, `min` and `max`",
                    column->name);
  }
  return true;
}

static bool read_compares_rows(Compilation *compilation, const Term *module, BatchColumns *batch) {
  if (!term_has_field(module, "compares_rows")) return true;
  const Term *said = term_field(compilation->workspace, module, "compares_rows");
  if (said == NULL) return false;
  if (said->kind != TERM_BOOL)
    return refuse(&compilation->builder, "must be true or false", "compares_rows");
  batch->compares_rows = said->truth;
  return true;
}

static bool read_test_rows(Compilation *compilation, const Term *module, BatchColumns *batch) {
  if (!term_has_field(module, "test_rows")) return true;
  const Term *said = term_field(compilation->workspace, module, "test_rows");
  if (said == NULL) return false;
  if (said->kind != TERM_INTEGER || said->integer < 1 || said->integer > INT32_MAX)
    return refuse(&compilation->builder, "must be a whole number above 0", "test_rows");
  batch->test_rows = (size_t)said->integer;
  return true;
}

static bool read_default(Task *task, const char *name, const Term *value, Builder *builder) {
  Spelling number;
  if (term_is_number(value)) number = number_spell(term_real(value));
  const char *text = term_is_number(value)      ? number.text
                     : value->kind == TERM_TEXT ? value->text
                                                : NULL;
  if (text == NULL) return refuse(builder, "must hold numbers and text", "defaults");
  Override setting = {arena_copy_text(&task->arena, name, strlen(name), builder->error),
                      arena_copy_text(&task->arena, text, strlen(text), builder->error),
                      setting_has_flag(name)};
  if (strcmp(name, "model") == 0)
    task->model = setting.value;
  else if (strcmp(name, "algorithm") == 0)
    task->algorithm = setting.value;
  else
    task->defaults[task->default_count++] = setting;
  return !builder_failed(builder);
}

static bool read_defaults(Task *task, Compilation *compilation, const Term *module) {
  Builder *builder = &compilation->builder;
  if (!term_has_field(module, "defaults")) return true;
  const Term *defaults = term_field(compilation->workspace, module, "defaults");
  if (defaults == NULL) return false;
  if (!is_named_struct(defaults)) return refuse(builder, "must be a struct with names", "defaults");
  bool ok = (task->defaults = arena_allocate(&task->arena, defaults->count, sizeof(Override),
                                             builder->error)) != NULL;
  for (size_t i = 0; ok && i < defaults->count; i++)
    ok = read_default(task, defaults->names[i], defaults->items[i], builder);
  return ok;
}

bool task_read(Task *task, Types *types, const Parts *parts, Error *error) {
  if (parts->names[PART_TASK] == NULL) return true;
  Compilation compilation = {0};
  bool ok = parts_check(parts, error) && parts_open(&compilation, types, parts, NULL, 0, error);
  const Term *module = ok ? part_load(&compilation, parts, PART_TASK) : NULL;
  ok = ok && error->status == HANSA_OK && check_optional_members(&compilation.builder, module) &&
       read_columns(&compilation, module, "inputs", &task->batch) &&
       read_columns(&compilation, module, "labels", &task->batch) &&
       read_compares_rows(&compilation, module, &task->batch) &&
       read_test_rows(&compilation, module, &task->batch) &&
       batch_columns_check(&task->batch, error) && read_defaults(task, &compilation, module);
  compilation_close(&compilation);
  const char *name = parts->names[PART_TASK];
  bool is_own = part_names_file(name) || attached_module(parts->attachments, name) != NULL;
  if (ok) task->name = is_own ? (Label){OWN_TASK} : catalog_name(library_find(name));
  return ok;
}

void task_choose_columns(const Task *task, DataOptions *data) {
  if (task->batch.count == 0) return;
  data->task = task->name.text;
  data->batch = &task->batch;
}
