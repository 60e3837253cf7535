/* `hansa predict` gives a saved model's prediction for each row of the data, in order. */
#include "commands/command.h"
#include "formats/csv_text.h"
#include "learning/scores.h"
#include "runs/saved_run.h"

typedef struct {
  Job *job;
  const Dataset *dataset;
  bool to_file;
  Text lines;
  size_t row;
} Writer;

static bool add_header(Writer *writer, Error *error) {
  text_add(&writer->lines, "row,prediction");
  for (size_t i = 0; i < writer->dataset->class_count; i++) {
    Text built = {0};
    text_add(&built, "probability_%s", writer->dataset->class_names[i]);
    char *name = text_finish(&built, error);
    if (name == NULL) return false;
    text_add(&writer->lines, ",");
    csv_add_cell(&writer->lines, name);
    memory_free(name);
  }
  text_add(&writer->lines, "\n");
  return true;
}

static bool describe_row(const Writer *writer, const double *prediction, json_object *object,
                         Error *error) {
  const Dataset *dataset = writer->dataset;
  if (json_attach(object, "row", json_object_new_uint64(writer->row), error) == NULL) return false;
  if (dataset->class_count == 0)
    return json_attach_number(object, "prediction", *prediction, error);
  if (!json_attach_text(object, "prediction",
                        dataset->class_names[likeliest_class(prediction, dataset->class_count)],
                        error))
    return false;
  json_object *all = json_attach(object, "probabilities", json_object_new_object(), error);
  for (size_t i = 0; i < dataset->class_count; i++)
    if (!json_attach_number(all, dataset->class_names[i], prediction[i], error)) return false;
  return true;
}

static bool add_row(void *state, const double *prediction, const void *label, Error *error) {
  (void)label;
  Writer *writer = state;
  size_t count = writer->dataset->class_count;
  text_add(&writer->lines, "%zu,", ++writer->row);
  if (count == 0)
    text_add(&writer->lines, "%.7g", *prediction);
  else
    csv_add_cell(&writer->lines, writer->dataset->class_names[likeliest_class(prediction, count)]);
  for (size_t i = 0; i < count; i++) text_add(&writer->lines, ",%.7g", prediction[i]);
  text_add(&writer->lines, "\n");
  if (writer->to_file) return true;
  json_object *object = json_object_new_object();
  bool ok = describe_row(writer, prediction, object, error) &&
            job_result(writer->job, &writer->lines, object, error);
  json_object_put(object);
  return ok && (!writer->job->cancelled ||
                fail(error, HANSA_CANCELLED, "stopped at row %zu", writer->row));
}

static bool predict(Job *job, const Predictor *predictor, Error *error) {
  const Dataset *dataset = predictor->dataset;
  if (dataset->task == TASK_NEXT_CHARACTER) {
    error_set(error, HANSA_DATA_ERROR,
              "this model predicts characters, and not a label for each row");
    return fail_hint(error, "`hansa eval` scores it on text");
  }
  Writer writer = {job, dataset, .to_file = option_given(job->options, OPTION_OUTPUT)};
  bool ok = add_header(&writer, error) &&
            predictor_visit(predictor, &dataset->test, range_of_all(&dataset->test), add_row,
                            &writer, error) &&
            (!writer.to_file || job_output(job, &writer.lines, error));
  memory_free(writer.lines.items);
  return ok;
}

bool run_predict(Job *job, Error *error) {
  SavedRun run;
  bool ok = saved_run_open(&run, job, error) &&
            job_check_output(job, option_list(job->options, OPTION_DATA), error) &&
            job_check_output(job, (Names){run.paths, RUN_FILE_COUNT}, error) &&
            saved_run_read_data(&run, job, false, error) && predict(job, &run.predictor, error);
  saved_run_close(&run);
  return ok;
}
