/* `hansa predict` gives a saved model's prediction for each row of the data, in order. */
#include "commands/command.h"
#include "commands/predict_fit.h"
#include "render/predictions.h"
#include "runs/saved_run.h"

typedef struct {
  const char *run;
  DataOptions data;
  ExecutionOptions execution;
  const char *output;
  bool omits_probabilities;
} PredictRequest;

static const Option omitting_option = {FLAG("no-probabilities"),
                                       FIELD(PredictRequest, omits_probabilities),
                                       HELP("Results", "leave out the probability of each class")};
static const OptionGroup predict_options = {&omitting_option, 1};

static const RequestPart request_parts[] = {{&saved_run_options, offsetof(PredictRequest, run)},
                                            {&path_options, offsetof(PredictRequest, data)},
                                            {&output_options, offsetof(PredictRequest, output)},
                                            {&predict_options, 0},
                                            {&reading_options, offsetof(PredictRequest, data)},
                                            {&thread_options, offsetof(PredictRequest, execution)},
                                            {0}};

typedef struct {
  Job *job;
  Predictions predictions;
  bool to_file;
  Text lines;
  size_t row;
} Writer;

static bool add_row(Writer *writer, const Value *batch, size_t index, Error *error) {
  predictions_add_line(&writer->predictions, batch, index, ++writer->row, &writer->lines);
  if (writer->to_file) return true;
  bool has_json = !writer->job->omits_json;
  json_object *object =
      has_json ? predictions_to_json(&writer->predictions, batch, index, writer->row, error) : NULL;
  bool ok =
      (!has_json || object != NULL) && job_result_row(writer->job, &writer->lines, object, error);
  json_object_put(object);
  return ok && (!writer->job->cancelled ||
                fail(error, HANSA_CANCELLED, "stopped at row %zu", writer->row));
}

static bool add_batch(void *state, Value *batch, size_t row_count, Error *error) {
  Writer *writer = state;
  bool ok = predictions_check_batch(&writer->predictions, batch, row_count, error);
  for (size_t i = 0; ok && i < row_count; i++) ok = add_row(writer, batch, i, error);
  return ok;
}

static bool predict(Job *job, const Predictor *predictor, const PredictRequest *request,
                    Error *error) {
  const char *output = request->output;
  const Rows *rows = &predictor->dataset->test;
  Writer writer = {job,
                   {task_result_type(predictor->task, TASK_PREDICT), predictor->task->output_names,
                    request->omits_probabilities},
                   .to_file = output != NULL};
  Printer outer = activity()->printer;
  activity()->printer = job_printer(job);
  bool ok = predictions_add_header(&writer.predictions, &writer.lines, error) &&
            predictor_visit(predictor, TASK_PREDICT, rows, range_of_all(rows), add_batch, &writer,
                            error) &&
            ((writer.lines.count == 0 && !writer.lines.failed) ||
             job_output(job, output, &writer.lines, error));
  activity()->printer = outer;
  memory_free(writer.lines.items);
  return ok;
}

static bool predict_by_training(Job *job, const PredictRequest *request, const Flags *flags,
                                Error *error) {
  SavedRun run;
  bool ok = saved_run_open(&run, job, request->run, error) &&
            saved_run_read_data(&run, job, flags, false, error) &&
            predict(job, &run.predictor, request, error);
  saved_run_close(&run);
  return ok;
}

static bool run_predict(Job *job, const Flags *flags, Error *error) {
  PredictRequest request = {0};
  flags_parse(flags, &request);
  SavedFit fit;
  bool ok = saved_fit_open(&fit, request.run, false, error) &&
            (fit.record != NULL ? predict_by_fit(job, &fit, flags, request.output, error)
                                : predict_by_training(job, &request, flags, error));
  saved_fit_close(&fit);
  return ok;
}

const Command predict_command = {{"predict",
                                  "Write a run's or a fit's predictions for new rows, as CSV",
                                  "hansa predict runs/first new_patients.csv -o predictions.csv",
                                  COMMON("output", "no-probabilities")},
                                 request_parts,
                                 run_predict};
