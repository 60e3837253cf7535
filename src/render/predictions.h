/* Writes a task's predictions as CSV and as JSON. A field with one value for each row is one
 * column, and a field with several is spread over the task's names. An int32 `prediction` is the
 * place of a name, such as a class's. */
#ifndef HANSA_RENDER_PREDICTIONS_H
#define HANSA_RENDER_PREDICTIONS_H

#include "base/text.h"
#include "data/options.h"
#include "formats/json.h"

typedef struct {
  const Type *type; /* a struct of named tensors, each with an axis of rows */
  Names names;
  bool omits_probabilities;
} Predictions;

/* Comes first, and refuses predictions that do not fit in a line for each row. */
bool predictions_add_header(const Predictions *predictions, Text *text, Error *error);
/* Comes before any row of the batch is written. */
bool predictions_check_batch(const Predictions *predictions, const Value *batch, size_t row_count,
                             Error *error);

/* In these two, `index` is the row's place in the batch, and `row` its number in the data. */
void predictions_add_line(const Predictions *predictions, const Value *batch, size_t index,
                          size_t row, Text *text);
/* For json_object_put. */
json_object *predictions_to_json(const Predictions *predictions, const Value *batch, size_t index,
                                 size_t row, Error *error);

#endif
