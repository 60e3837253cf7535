#include "analysis/fit_predictor.h"

#include <stdio.h>

#include "programs/statistic.h"
#include "types/notation.h"

enum { BATCH_ROWS = 512 };

typedef struct {
  Compilation compilation;
  Engine *engine;
  Value *function, *fit;
  const DesignRows *rows;
  bool *is_used; /* for each of the frame's rows */
} FitPredictor;

/* From a list of `count` numbers, of lists of that many, or of objects with that member. */
static Value *read_tensor(const json_object *list, int rank, size_t count, const char *key,
                          Error *error) {
  bool fits = count > 0 && json_count(list) == count;
  for (size_t i = 0; fits && rank == 2 && i < count; i++)
    fits = json_count(json_item(list, i)) == count;
  if (!fits) {
    error_set(error, HANSA_DATA_ERROR, "the saved fit is damaged: it lacks some of its numbers");
    return NULL;
  }
  Value *tensor =
      value_tensor(&(Shape){DTYPE_FLOAT64, rank, {(int64_t)count, (int64_t)count}}, error);
  for (size_t i = 0; tensor != NULL && i < tensor->count; i++) {
    json_object *item =
        rank == 2 ? json_item(json_item(list, i / count), i % count) : json_item(list, i);
    ((double *)tensor->data)[i] = key != NULL ? json_member_number(item, key) : json_number(item);
  }
  return tensor;
}

static Value *read_fit(const json_object *result, const json_object *model, size_t count,
                       Error *error) {
  return value_tuple(
      error,
      read_tensor(json_object_object_get(result, "coefficients"), 1, count, "estimate", error),
      read_tensor(json_object_object_get(model, "centre"), 1, count, NULL, error),
      read_tensor(json_object_object_get(model, "mixing"), 2, count, NULL, error),
      read_tensor(json_object_object_get(model, "covariance"), 2, count, NULL, error));
}

static bool describe(const json_object *result, const json_object *model, json_object *asked,
                     Error *error) {
  static const char *const words[] = {"model", "family", "link"};
  for (size_t i = 0; i < COUNT_OF(words); i++)
    if (!json_attach_text(asked, words[i], json_member_text(result, words[i]), error)) return false;
  return json_attach_number(asked, "level", json_member_number(result, "level"), error) &&
         json_attach_number(asked, "degrees", json_member_number(model, "degrees"), error);
}

static Value *build(Compilation *compilation, const json_object *result, const json_object *model,
                    size_t count, Error *error) {
  char text[300];
  snprintf(text, sizeof text,
           "<<estimates=float64[%zu],centre=float64[%zu],mixing=float64[%zu,%zu],"
           "covariance=float64[%zu,%zu]>,float64[%zu,?],float64[?]>",
           count, count, count, count, count, count, count);
  const Type *type = type_parse(compilation->builder.types, text, error);
  json_object *asked = json_object_new_object();
  const Node *lambda =
      type != NULL && describe(result, model, asked, error)
          ? statistic_trace(
                compilation, "prediction", "predict", asked,
                (const Type *[]){type->fields[0].type, type->fields[1].type, type->fields[2].type},
                type->count)
          : NULL;
  json_object_put(asked);
  return compilation_computation(compilation, lambda);
}

static Value *predict(const FitPredictor *predictor, const uint32_t *places, size_t count,
                      Error *error) {
  const DesignRows *rows = predictor->rows;
  size_t width = rows->design->coefficients.count;
  Value *x = value_tensor(&(Shape){DTYPE_FLOAT64, 2, {(int64_t)width, (int64_t)count}}, error),
        *offset = value_tensor(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)count}}, error);
  for (size_t i = 0; x != NULL && i < width; i++)
    design_rows_fill(rows, &rows->design->coefficients.items[i], places, count,
                     (double *)x->data + i * count);
  for (size_t i = 0; offset != NULL && i < count; i++)
    ((double *)offset->data)[i] = rows->offset != NULL ? rows->offset[places[i]] : 0;
  Value *argument = value_tuple(error, value_retain(predictor->fit), x, offset),
        *found = argument != NULL ? engine_call(predictor->engine, predictor->function, argument,
                                                false, (ProgramCall){0}, error)
                                  : NULL;
  value_release(argument);
  return found;
}

static bool visit_batch(const FitPredictor *predictor, size_t first, size_t end,
                        PredictionVisitor *visit, void *state, Error *error) {
  uint32_t places[BATCH_ROWS];
  size_t count = 0;
  for (size_t row = first; row < end; row++)
    if (predictor->is_used[row]) places[count++] = (uint32_t)row;
  Value *found = count > 0 ? predict(predictor, places, count, error) : NULL;
  bool ok = count == 0 || found != NULL;
  for (size_t row = first, next = 0; ok && row < end; next += predictor->is_used[row++]) {
    double numbers[PREDICTED_COUNT];
    for (size_t i = 0; i < PREDICTED_COUNT; i++)
      numbers[i] = found != NULL && predictor->is_used[row]
                       ? ((const double *)found->items[i]->data)[next]
                       : NAN;
    ok = visit(state, row, numbers, error);
  }
  value_release(found);
  return ok;
}

bool fit_predict(Types *types, json_object *result, json_object *model, const DesignRows *rows,
                 PredictionVisitor *visit, void *state, Error *error) {
  FitPredictor predictor = {.rows = rows};
  size_t width = rows->design->coefficients.count, count = rows->frame.row_count;
  bool ok =
      compilation_open(&predictor.compilation, types, NULL, 0, (Names){0}, false, error) &&
      (predictor.fit = read_fit(result, model, width, error)) != NULL &&
      (predictor.function = build(&predictor.compilation, result, model, width, error)) != NULL &&
      (predictor.engine = engine_create(types, 1, error)) != NULL &&
      (predictor.is_used = memory_allocate(count, sizeof(bool), error)) != NULL;
  for (size_t i = 0; ok && i < rows->used_count; i++) predictor.is_used[rows->used[i]] = true;
  for (size_t first = 0; ok && first < count; first += BATCH_ROWS)
    ok = visit_batch(&predictor, first, first + BATCH_ROWS < count ? first + BATCH_ROWS : count,
                     visit, state, error);
  memory_free(predictor.is_used);
  engine_destroy(predictor.engine);
  value_release(predictor.function);
  value_release(predictor.fit);
  compilation_close(&predictor.compilation);
  return ok;
}
