#include "programs/task_program.h"

#include <string.h>

#include "base/suggest.h"
#include "data/cells/number.h"
#include "data/levels.h"
#include "programs/leaf_names.h"
#include "types/notation.h"

static const Term *list_texts(Compilation *compilation, Names texts) {
  const Term **items = builder_allocate(&compilation->builder, texts.count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < texts.count; i++)
    items[i] = term_text(compilation->workspace, texts.items[i], strlen(texts.items[i]));
  return term_list(compilation->workspace, items, texts.count);
}

/* The names of the labels that lie along an axis, or else the one label's. */
static Names list_labels(const Dataset *dataset, Builder *builder) {
  if (dataset->label_columns != NULL) {
    const char **names = builder_allocate(builder, dataset->labels_per_row, sizeof *names);
    for (size_t i = 0; names != NULL && i < dataset->labels_per_row; i++)
      names[i] = dataset->label_columns[i].name;
    return (Names){names, names != NULL ? dataset->labels_per_row : 0};
  }
  for (const BatchColumn *column = dataset->batch.items;
       column < dataset->batch.items + dataset->batch.count; column++) {
    if (!column->takes_several || column->row.rank != 1) continue;
    if (column->sources.count > 0) return column->sources;
    const char **numbers =
        spell_numbers((size_t)column->row.dims[0], builder->arena, builder->error);
    return (Names){numbers, numbers != NULL ? (size_t)column->row.dims[0] : 0};
  }
  return (Names){&dataset->label_name, dataset->label_name != NULL};
}

/* One number, or a list of them where the task takes several labels. */
static const Term *describe_scaling(Compilation *compilation, const Dataset *dataset,
                                    bool is_scale) {
  Workspace *workspace = compilation->workspace;
  const BatchColumn *column = batch_columns_find(&dataset->batch, ENCODING_STANDARDISED);
  if (column == NULL) return term_float(workspace, is_scale);
  const Term **items =
      builder_allocate(&compilation->builder, dataset->labels_per_row, sizeof *items);
  if (items == NULL) return NULL;
  for (size_t i = 0; i < dataset->labels_per_row; i++)
    items[i] = term_float(workspace, is_scale ? dataset->label_columns[i].scale
                                              : dataset->label_columns[i].mean);
  return column->takes_several ? term_list(workspace, items, dataset->labels_per_row) : items[0];
}

static const Term *describe_shapes(Workspace *workspace, const BatchLayout *layout) {
  const Term *shapes[MAX_BATCH_COLUMNS], *sizes[MAX_RANK];
  const char *names[MAX_BATCH_COLUMNS];
  for (size_t i = 0; i < layout->count; i++) {
    const Shape *row = &layout->fields[i].row;
    for (int axis = 0; axis < row->rank; axis++)
      sizes[axis] = term_integer(workspace, row->dims[axis]);
    shapes[i] = term_list(workspace, sizes, (size_t)row->rank);
    names[i] = layout->fields[i].name;
  }
  return term_struct(workspace, shapes, names, layout->count);
}

/* Float32 would lose the digits in which large numbers differ, such as Unix times. */
static DType label_dtype(const Dataset *dataset) {
  for (size_t i = 0; dataset->label_columns != NULL && i < dataset->labels_per_row; i++)
    if (dataset->label_columns[i].origin != 0) return DTYPE_FLOAT64;
  return DTYPE_FLOAT32;
}

const Term *task_describe_data(Compilation *compilation, const Dataset *dataset) {
  const Term *items[] = {
      describe_shapes(compilation->workspace, &dataset->layout),
      term_texts(compilation->workspace, dataset->class_names, dataset->class_count),
      list_texts(compilation, list_labels(dataset, &compilation->builder)),
      describe_scaling(compilation, dataset, false),
      describe_scaling(compilation, dataset, true),
      term_dtype(compilation->workspace, label_dtype(dataset))};
  return term_struct(compilation->workspace, items,
                     (const char *[]){"shapes", "classes", "labels", "mean", "scale", "dtype"},
                     COUNT_OF(items));
}

static const Term *call_serving(Workspace *workspace, const char *name, const Term *module,
                                const Term *data) {
  return term_call(workspace,
                   term_field(workspace, module_from_library(workspace, "serving"), name),
                   (const Term *[]){module, data}, NULL, 2);
}

static bool refuse(Builder *builder, const char *rule, const Type *found) {
  builder_fail(builder, "contract", "a task's %s%s%s", rule, found != NULL ? ", but found " : "",
               found != NULL ? type_label(found).text : "");
  builder_hint(builder, "compare it with `hansa show classification`");
  return false;
}

static bool read_output_names(Builder *builder, const Term *list, Names *names) {
  if (list->kind != TERM_LIST)
    return refuse(builder, "`names` must be a list of texts or numbers", NULL);
  const char **texts = builder_allocate(builder, list->count + 1, sizeof *texts);
  for (size_t i = 0; texts != NULL && i < list->count; i++) {
    const Term *item = list->items[i];
    if (item->kind != TERM_TEXT && !term_is_number(item))
      return refuse(builder, "`names` must be a list of texts or numbers", NULL);
    Spelling number = number_spell(term_is_number(item) ? term_real(item) : 0);
    texts[i] = item->kind == TERM_TEXT ? item->text
                                       : arena_copy_text(builder->arena, number.text,
                                                         strlen(number.text), builder->error);
  }
  *names = (Names){texts, list->count};
  return !builder_failed(builder);
}

/* A misspelt field would leave the usual one in its place. */
static bool check_fields(Builder *builder, const Term *task) {
  static const char *const known[] = {"outputs", "loss",      "score",   "count", "report",
                                      "keep",    "summarise", "predict", "names", "rank",
                                      "link",    "share",     "trees"};
  for (size_t i = 0; i < task->count; i++) {
    Suggestion suggestion = {.typed = task->names[i] != NULL ? task->names[i] : ""};
    bool is_known = false;
    for (size_t j = 0; j < COUNT_OF(known); j++) {
      is_known |= strcmp(known[j], suggestion.typed) == 0;
      suggestion_offer(&suggestion, known[j]);
    }
    if (is_known) continue;
    builder_fail(builder, "contract", "what the task's `create` gives has an unknown field '%s'",
                 suggestion.typed);
    if (strcmp(suggestion.typed, "compares_rows") == 0)
      builder_hint(builder, "declare it outside `create`, as `pub let compares_rows = true`");
    else if (suggestion.best != NULL)
      builder_hint(builder, "did you mean '%s'?", suggestion.best);
    else
      builder_hint(builder, "docs/tasks.md lists the fields");
    return false;
  }
  return true;
}

bool task_find_facts(Compilation *compilation, const Term *module, const Term *data,
                     TaskFacts *facts, Names *output_names) {
  Builder *builder = &compilation->builder;
  /* A task may compute tensors as it is made, which needs a scope. None of them is kept. */
  Scope scope;
  scope_open(builder, &scope, NULL, NULL);
  const Term *found = call_serving(compilation->workspace, "facts", module, data);
  scope_close(builder, &scope, node_struct(builder, NULL, NULL, 0));
  if (builder_failed(builder) || !check_fields(builder, found->items[4])) return false;
  const Term *count = found->items[0], *rank = found->items[1], *share = found->items[2];
  if (count->kind != TERM_INTEGER || count->integer < 1 || rank->kind != TERM_INTEGER ||
      share->kind != TERM_FLOAT)
    return refuse(builder,
                  "`outputs` and `rank` must be whole numbers above 0, and its `share` a number",
                  NULL);
  *facts = (TaskFacts){count->integer, rank->integer, share->real};
  return read_output_names(builder, found->items[3], output_names);
}

bool task_trace(Compilation *compilation, const Term *module, const Term *data, const Type *outputs,
                const Type *batch, const Node *lambdas[TASK_FUNCTION_COUNT]) {
  static const char *const names[TASK_FUNCTION_COUNT] = {"predict", "export", "measure", "score"};
  Workspace *workspace = compilation->workspace;
  const Term *functions = call_serving(workspace, "functions", module, data);
  const Field parameters[] = {{.name = "outputs", .type = outputs},
                              {.name = "batch", .type = batch}};
  for (TaskFunction i = 0; i < TASK_FUNCTION_COUNT; i++) {
    const Field *given = i == TASK_SCORE ? lambdas[TASK_MEASURE]->type->result->fields : parameters;
    lambdas[i] = term_trace(workspace, term_field(workspace, functions, names[i]), given,
                            i < TASK_MEASURE ? 1 : 2);
    if (lambdas[i] == NULL) return false;
  }
  return true;
}

static bool has_rows(const Type *type) {
  for (size_t i = 0; i < type->leaf_count; i++) {
    const Shape *shape = &type_leaf(type, i)->shape;
    for (int axis = 1; axis < shape->rank; axis++)
      if (shape->dims[axis] == UNKNOWN) return false;
    if (shape->rank < 1 || shape->dims[0] != UNKNOWN) return false;
  }
  return true;
}

static bool are_predictions(const Type *type) {
  for (size_t i = 0; i < type->count; i++)
    if (type->fields[i].name == NULL || type->fields[i].type->kind != TYPE_TENSOR) return false;
  return type->kind == TYPE_STRUCT && type->count > 0 &&
         type_is_tensors(type, DTYPES_FLOAT | DTYPES_INTEGER | DTYPES_BOOL) && has_rows(type);
}

static bool are_scalars(const Type *type, unsigned dtypes) {
  for (size_t i = 0; i < type->leaf_count; i++)
    if (type_leaf(type, i)->shape.rank != 0) return false;
  return type_is_tensors(type, dtypes);
}

static bool check_types(Builder *builder, const Node *const *lambdas) {
  const Type *predicted = lambdas[TASK_PREDICT]->type->result,
             *exported = lambdas[TASK_EXPORT]->type->result,
             *measured = lambdas[TASK_MEASURE]->type->result,
             *scores = lambdas[TASK_SCORE]->type->result;
  if (!are_predictions(predicted) || !are_predictions(exported))
    return refuse(builder,
                  "`predict` must give a struct of named tensors, each with a row for each example",
                  predicted);
  if (measured->kind != TYPE_STRUCT || measured->count != 2 ||
      !type_is_tensors(measured, DTYPES_PLAIN) ||
      !are_scalars(measured->fields[0].type, 1U << DTYPE_FLOAT64) ||
      !has_rows(measured->fields[1].type))
    return refuse(builder, "`keep` must give tensors with a row for each example", measured);
  return (are_scalars(scores, DTYPES_FLOAT | DTYPES_SIGNED) && scores->leaf_count > SCORE_LOSS &&
          scores->leaf_count <= MAX_SCORES) ||
         refuse(builder,
                "`report` and `summarise` must give up to 63 named numbers, the loss first",
                scores);
}

bool task_program_start(TaskProgram *task, Compilation *compilation, const Node *const *lambdas) {
  Builder *builder = &compilation->builder;
  if (builder_failed(builder) || !check_types(builder, lambdas)) return false;
  for (TaskFunction i = 0; i < TASK_FUNCTION_COUNT; i++)
    if ((task->functions[i] = compilation_computation(compilation, lambdas[i])) == NULL)
      return false;
  const Type *scores = lambdas[TASK_SCORE]->type->result;
  const char **names = builder_allocate(builder, scores->leaf_count, sizeof *names);
  task->score_names = (Names){names, scores->leaf_count};
  return names != NULL && leaf_names(scores, "", '_', builder->arena, names, builder->error);
}

void task_program_destroy(TaskProgram *task) {
  for (TaskFunction i = 0; i < TASK_FUNCTION_COUNT; i++) value_release(task->functions[i]);
}
