#include "learning/predictor.h"

#include <math.h>
#include <string.h>

enum { BATCH_ROWS = 64 };

static void interpret(const Dataset *dataset, const float *outputs, double *prediction) {
  size_t count = dataset->class_count;
  if (count == 0) *prediction = *outputs * dataset->label_scale + dataset->label_mean;
  double largest = -INFINITY, total = 0;
  for (size_t i = 0; i < count; i++) largest = fmax(largest, outputs[i]);
  for (size_t i = 0; i < count; i++) total += prediction[i] = exp(outputs[i] - largest);
  for (size_t i = 0; i < count; i++) prediction[i] /= total;
}

static Value *run_batch(const Predictor *predictor, const Rows *rows, RowRange range,
                        Error *error) {
  const Shape *example = &predictor->dataset->example;
  Shape shape = {DTYPE_FLOAT32, example->rank + 1, {range.count}};
  memcpy(shape.dims + 1, example->dims, (size_t)example->rank * sizeof *shape.dims);
  Value *x = value_tensor(&shape, error);
  size_t width = shape_elements(example);
  for (size_t i = 0; x != NULL && i < range.count; i++)
    rows_copy_features(rows, range.first + i, width, (float *)x->data + i * width);
  Value *argument = value_tuple(error, value_retain(predictor->model), x);
  Value *outputs = argument != NULL ? engine_call(predictor->engine, predictor->outputs, argument,
                                                  false, (ProgramCall){0}, error)
                                    : NULL;
  value_release(argument);
  size_t wanted =
      range.count * predictor->dataset->labels_per_row * output_count(predictor->dataset);
  if (outputs == NULL || (outputs->dtype == DTYPE_FLOAT32 && outputs->count == wanted))
    return outputs;
  error_set(error, HANSA_DATA_ERROR, "the model gave %zu numbers for %u rows, and not %zu",
            outputs->count, range.count, wanted);
  value_release(outputs);
  return NULL;
}

bool predictor_visit(const Predictor *predictor, const Rows *rows, RowRange range,
                     PredictionVisitor *visit, void *state, Error *error) {
  const Dataset *dataset = predictor->dataset;
  size_t places = dataset->labels_per_row, width = output_count(dataset);
  double *prediction = memory_allocate(width, sizeof *prediction, error);
  bool ok = prediction != NULL;
  for (uint32_t done = 0; ok && done < range.count; done += BATCH_ROWS) {
    RowRange batch = {range.first + done,
                      range.count - done < BATCH_ROWS ? range.count - done : BATCH_ROWS};
    Value *outputs = run_batch(predictor, rows, batch, error);
    ok = outputs != NULL;
    for (size_t i = 0; ok && i < batch.count * places; i++) {
      int32_t room;
      const int32_t *labels = rows_labels(rows, batch.first + i / places, places, &room);
      interpret(dataset, (const float *)outputs->data + i * width, prediction);
      ok = visit(state, prediction, labels != NULL ? labels + i % places : NULL, error);
    }
    value_release(outputs);
  }
  memory_free(prediction);
  return ok;
}
