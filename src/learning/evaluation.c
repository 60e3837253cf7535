#include "learning/evaluation.h"

#include "data/labels.h"
#include "data/plain.h"

/* A struct of vectors, whose first counts rows, as a list of objects. */
static bool attach_table(const Value *table, const Type *type, json_object *list, Error *error) {
  for (size_t i = 0; list != NULL && i < table->items[0]->count; i++) {
    if (plain_element(table->items[0], i) == 0) continue;
    json_object *group = json_attach(list, NULL, json_object_new_object(), error);
    for (size_t j = 0; j < type->count; j++)
      if (!json_attach_number(group, type->fields[j].name, plain_element(table->items[j], i),
                              error))
        return false;
  }
  return list != NULL;
}

bool evaluation_attach(const Scores *scores, const Value *calibration, const Type *type,
                       json_object *object, Error *error) {
  bool ok = true;
  for (size_t i = 0; ok && i < scores->count; i++)
    ok = json_attach_number(object, scores->items[i].name, scores->items[i].value, error);
  for (size_t i = 0; ok && i < type->count; i++) {
    const Field *field = &type->fields[i];
    if (json_object_object_get_ex(object, field->name, NULL)) continue;
    ok = field->type->kind == TYPE_STRUCT
             ? attach_table(calibration->items[i], field->type,
                            json_attach(object, field->name, json_object_new_array(), error), error)
             : json_attach_number(object, field->name, plain_element(calibration->items[i], 0),
                                  error);
  }
  return ok;
}

static bool has_two_classes(const Dataset *dataset) {
  return dataset->label_encoding == ENCODING_CLASS && dataset->class_count == 2;
}

bool evaluation_flips(const Dataset *dataset, const Value *calibration, const Type *type) {
  size_t place = type_find_field(type, "observed");
  return has_two_classes(dataset) && place < type->count &&
         labels_case_class(dataset, plain_element(calibration->items[place], 0) > 0.5) == 0;
}

bool evaluation_attach_event(const Dataset *dataset, bool flips, json_object *object,
                             Error *error) {
  return !has_two_classes(dataset) || !json_object_object_get_ex(object, "calibration", NULL) ||
         json_attach_text(object, "event", dataset->class_names[!flips], error);
}

typedef struct {
  const Predictor *predictor;
  Predictor measuring; /* keeps the rows for calibration too */
  Value *summarise;
  bool flips;
} Evaluation;

static Value *calibrate(const Evaluation *evaluation, Value *rows, Error *error) {
  return predictor_call(
      evaluation->predictor, evaluation->summarise,
      value_tuple(error, value_retain(rows), value_scalar(DTYPE_BOOL, &evaluation->flips, error)),
      error);
}

/* All the rows come first, and settle which class is the event. */
static bool evaluate(Evaluation *evaluation, RowRange range, bool is_first, json_object *object,
                     Error *error) {
  const Predictor *predictor = evaluation->predictor;
  const Type *type = computation_type(evaluation->summarise)->result;
  Value *totals = scores_total(&evaluation->measuring, &predictor->dataset->test, range, error);
  if (totals == NULL) return false;
  Value *const *kept = totals->items[1]->items;
  Value *calibration = calibrate(evaluation, kept[1], error);
  if (calibration != NULL && is_first &&
      (evaluation->flips = evaluation_flips(predictor->dataset, calibration, type))) {
    value_release(calibration);
    calibration = calibrate(evaluation, kept[1], error);
  }
  Scores scores;
  bool ok = calibration != NULL &&
            scores_from_totals(predictor, totals->items[0], kept[0], &scores, error) &&
            evaluation_attach(&scores, calibration, type, object, error);
  value_release(calibration);
  value_release(totals);
  return ok;
}

static bool evaluate_all(Evaluation *evaluation, json_object *root, Error *error) {
  const Dataset *dataset = evaluation->predictor->dataset;
  if (!evaluate(evaluation, range_of_all(&dataset->test), true, root, error) ||
      !evaluation_attach_event(dataset, evaluation->flips, root, error))
    return false;
  json_object *clients = json_attach(root, "clients", json_object_new_object(), error);
  for (size_t i = 0; dataset->test.ranges != NULL && i < dataset->client_count; i++)
    if (!evaluate(evaluation, dataset->test.ranges[i], false,
                  json_attach(clients, dataset->client_ids[i], json_object_new_object(), error),
                  error))
      return false;
  return clients != NULL;
}

bool evaluation_of_rows(const Predictor *predictor, const ScoredModel *model, json_object *result,
                        Error *error) {
  ScoringProgram program = {0};
  bool ok = scoring_program_for_rows(&program, model);
  TaskProgram task = *predictor->task;
  task.functions[TASK_MEASURE] = program.functions[SCORING_MEASURE];
  Evaluation evaluation = {predictor, *predictor,
                           .summarise = program.functions[SCORING_SUMMARISE_ROWS]};
  evaluation.measuring.task = &task;
  ok = ok && evaluate_all(&evaluation, result, error);
  scoring_program_destroy(&program);
  return ok;
}
