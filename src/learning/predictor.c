#include "learning/predictor.h"

enum { BATCH_ROWS = 64, MOST_BATCH_OUTPUTS = 4000000 };

/* Fewer where each row has an output for each of very many classes. */
static size_t batch_rows(const Predictor *predictor) {
  size_t width = predictor->task->output_names.count;
  if (width <= MOST_BATCH_OUTPUTS / BATCH_ROWS) return BATCH_ROWS;
  return width < MOST_BATCH_OUTPUTS ? MOST_BATCH_OUTPUTS / width : 1;
}

Value *predictor_call(const Predictor *predictor, Value *function, Value *argument, Error *error) {
  Value *result = argument != NULL ? engine_call(predictor->engine, function, argument, false,
                                                 (ProgramCall){0}, error)
                                   : NULL;
  value_release(argument);
  return result;
}

/* As a model takes them: the one column, or a struct of several. */
static Value *inputs_of(const Dataset *dataset, const Value *batch, Error *error) {
  size_t count = batch_columns_input_count(&dataset->batch);
  Value *inputs[MAX_BATCH_COLUMNS] = {0};
  for (size_t i = 0; i < count; i++) inputs[i] = value_retain(batch->items[i]);
  return count == 1 ? inputs[0] : value_struct(inputs, count, error);
}

static Value *apply(const Predictor *predictor, TaskFunction function, Value *batch, Error *error) {
  Value *outputs = predictor_call(predictor, predictor->outputs,
                                  value_tuple(error, value_retain(predictor->model),
                                              inputs_of(predictor->dataset, batch, error)),
                                  error);
  return predictor_call(
      predictor, predictor->task->functions[function],
      function == TASK_MEASURE ? value_tuple(error, outputs, value_retain(batch)) : outputs, error);
}

bool predictor_visit(const Predictor *predictor, TaskFunction function, const Rows *rows,
                     RowRange range, BatchVisitor *visit, void *state, Error *error) {
  BatchLayout layout = predictor->dataset->layout;
  if (function != TASK_MEASURE)
    layout.count = batch_columns_input_count(&predictor->dataset->batch);
  size_t most = batch_columns_test_rows(&predictor->dataset->batch, batch_rows(predictor));
  if (function == TASK_MEASURE) most = batch_columns_batch_size(&predictor->dataset->batch, most);
  bool ok = true;
  for (size_t done = 0; ok && done < range.count; done += most) {
    RowRange part = {(uint32_t)(range.first + done),
                     (uint32_t)(range.count - done < most ? range.count - done : most)};
    Value *batch = batch_copy(&layout, rows, part, error),
          *result = batch != NULL ? apply(predictor, function, batch, error) : NULL;
    ok = result != NULL && visit(state, result, part.count, error);
    value_release(result);
    value_release(batch);
  }
  return ok;
}
