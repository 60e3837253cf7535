#include "render/predictions.h"

#include <inttypes.h>
#include <string.h>

#include "data/cells/number.h"
#include "data/plain.h"
#include "formats/csv_text.h"

/* A row with several axes, such as a mask, is flattened. */
static size_t width_of(const Field *field) {
  return (size_t)shape_product(&field->type->shape, 1, field->type->shape.rank);
}

static bool is_omitted(const Predictions *predictions, const Field *field) {
  return predictions->omits_probabilities && strcmp(field->name, "probabilities") == 0;
}

static bool holds_names(const Field *field) {
  return field->type->shape.dtype == DTYPE_INT32 && strcmp(field->name, "prediction") == 0;
}

/* Its number stands in where the task's names are for an axis of another size. */
static const char *name_of_place(const Predictions *predictions, const Field *field, size_t place,
                                 Spelling *room) {
  if (predictions->names.count == width_of(field)) return predictions->names.items[place];
  *room = number_spell((double)place);
  return room->text;
}

static bool add_heading(const Predictions *predictions, const Field *field, size_t place,
                        Text *text, Error *error) {
  Text built = {0};
  Spelling room;
  if (field->type->shape.rank == 1)
    text_add(&built, "%s", field->name);
  else
    text_add(&built, "%s_%s",
             strcmp(field->name, "probabilities") == 0 ? "probability" : field->name,
             name_of_place(predictions, field, place, &room));
  char *heading = text_finish(&built, error);
  if (heading == NULL) return false;
  text_add(text, ",");
  csv_add_cell(text, heading);
  memory_free(heading);
  return true;
}

bool predictions_add_header(const Predictions *predictions, Text *text, Error *error) {
  text_add(text, "row");
  for (const Field *field = predictions->type->fields;
       field < predictions->type->fields + predictions->type->count; field++) {
    if (is_omitted(predictions, field)) continue;
    if (field->type->shape.rank > 2 && strcmp(field->name, "prediction") != 0) {
      error_set(error, HANSA_DATA_ERROR,
                "this model predicts at each place of a row, such as each character, and not once "
                "for each row");
      return fail_hint(error, "`hansa eval` scores it, and `hansa export` writes it as ONNX");
    }
    for (size_t place = 0; place < width_of(field); place++)
      if (!add_heading(predictions, field, place, text, error)) return false;
  }
  text_add(text, "\n");
  return true;
}

bool predictions_check_batch(const Predictions *predictions, const Value *batch, size_t row_count,
                             Error *error) {
  for (size_t i = 0; i < batch->count; i++) {
    const Field *field = &predictions->type->fields[i];
    const Value *tensor = batch->items[i];
    if ((size_t)tensor->dims[0] != row_count)
      return fail(error, HANSA_DATA_ERROR,
                  "the model gave %" PRId64 " rows of `%s` for %zu rows of data", tensor->dims[0],
                  field->name, row_count);
    for (size_t at = 0; holds_names(field) && at < tensor->count; at++)
      if ((uint64_t)value_integer(tensor, at) >= predictions->names.count) {
        error_set(error, HANSA_RUN_ERROR, "the task predicted %" PRId64 ", and has %zu `names`",
                  value_integer(tensor, at), predictions->names.count);
        return fail_hint(
            error, "an int32 `prediction` is the place of a name; for a number, cast it to int64");
      }
  }
  return true;
}

void predictions_add_line(const Predictions *predictions, const Value *batch, size_t index,
                          size_t row, Text *text) {
  text_add(text, "%zu", row);
  for (size_t i = 0; i < batch->count; i++) {
    const Field *field = &predictions->type->fields[i];
    const Value *tensor = batch->items[i];
    if (is_omitted(predictions, field)) continue;
    for (size_t at = index * width_of(field); at < (index + 1) * width_of(field); at++) {
      text_add(text, ",");
      if (holds_names(field))
        csv_add_cell(text, predictions->names.items[value_integer(tensor, at)]);
      else if (dtype_in(tensor->dtype, DTYPES_FLOAT))
        text_add(text, "%.*g", tensor->dtype == DTYPE_FLOAT64 ? 15 : 7, plain_element(tensor, at));
      else
        text_add(text, "%" PRId64, value_integer(tensor, at));
    }
  }
  text_add(text, "\n");
}

static bool attach_value(const Predictions *predictions, const Field *field, const Value *tensor,
                         size_t at, json_object *parent, const char *key, Error *error) {
  if (holds_names(field))
    return json_attach_text(parent, key, predictions->names.items[value_integer(tensor, at)],
                            error);
  if (tensor->dtype == DTYPE_BOOL)
    return json_attach_flag(parent, key, value_integer(tensor, at) != 0, error);
  return dtype_in(tensor->dtype, DTYPES_FLOAT)
             ? json_attach_number(parent, key, plain_element(tensor, at), error)
             : json_attach(parent, key, json_object_new_int64(value_integer(tensor, at)), error) !=
                   NULL;
}

json_object *predictions_to_json(const Predictions *predictions, const Value *batch, size_t index,
                                 size_t row, Error *error) {
  json_object *object = json_object_new_object();
  bool ok = json_attach(object, "row", json_object_new_uint64(row), error) != NULL;
  for (size_t i = 0; ok && i < batch->count; i++) {
    const Field *field = &predictions->type->fields[i];
    if (is_omitted(predictions, field)) continue;
    bool is_spread = field->type->shape.rank > 1;
    json_object *parent =
        is_spread ? json_attach(object, field->name, json_object_new_object(), error) : object;
    Spelling room;
    for (size_t place = 0; ok && place < width_of(field); place++)
      ok = attach_value(
          predictions, field, batch->items[i], index * width_of(field) + place, parent,
          is_spread ? name_of_place(predictions, field, place, &room) : field->name, error);
  }
  if (ok && error->status == HANSA_OK) return object;
  json_object_put(object);
  return NULL;
}
