#include "commands/predict_fit.h"

#include "analysis/fit_predictor.h"
#include "data/table/file.h"
#include "formats/csv_text.h"

static const char *const names[PREDICTED_COUNT] = {"prediction", "low", "high", "linear_predictor"};

typedef struct {
  Job *job;
  bool to_file;
  const char *const *labels; /* for no event and for an event, if the outcome has two values */
  Text lines;
  Tally impossible; /* rows whose mean the family cannot have */
} Writer;

static bool describe_row(const Writer *writer, size_t row, const double numbers[PREDICTED_COUNT],
                         const char *label, json_object *object, Error *error) {
  bool ok = json_attach(object, "row", json_object_new_uint64(row), error) != NULL;
  for (size_t i = 0; ok && i < PREDICTED_COUNT; i++)
    ok = json_attach_number(object, names[i], numbers[i], error);
  if (ok && writer->labels[1] != NULL)
    ok = label != NULL ? json_attach_text(object, "label", label, error)
                       : json_attach_number(object, "label", NAN, error);
  return ok;
}

static bool emit_row(Writer *writer, size_t row, const double numbers[PREDICTED_COUNT],
                     const char *label, Error *error) {
  bool has_json = !writer->job->omits_json;
  json_object *object = has_json ? json_object_new_object() : NULL;
  bool ok = (!has_json || describe_row(writer, row, numbers, label, object, error)) &&
            job_result_row(writer->job, &writer->lines, object, error);
  json_object_put(object);
  return ok && (!writer->job->cancelled || fail(error, HANSA_CANCELLED, "stopped at row %zu", row));
}

static bool add_row(void *state, size_t index, const double numbers[PREDICTED_COUNT],
                    Error *error) {
  Writer *writer = state;
  double chance = numbers[PREDICTED_MEAN];
  if (isnan(chance) && !isnan(numbers[PREDICTED_COUNT - 1]))
    tally_add(&writer->impossible, index + 1);
  const char *label = isnan(chance) ? NULL : writer->labels[chance > 0.5];
  text_add(&writer->lines, "%zu", index + 1);
  for (size_t i = 0; i < PREDICTED_COUNT; i++) {
    text_add(&writer->lines, ",");
    if (!isnan(numbers[i])) text_add(&writer->lines, "%.15g", numbers[i]);
  }
  if (writer->labels[1] != NULL) text_add(&writer->lines, ",");
  if (label != NULL) csv_add_cell(&writer->lines, label);
  text_add(&writer->lines, "\n");
  return writer->to_file || emit_row(writer, index + 1, numbers, label, error);
}

static void warn_of_gaps(Job *job, const DesignRows *rows) {
  const Frame *frame = &rows->frame;
  size_t count = frame->row_count - rows->used_count - rows->undefined.count;
  if (rows->undefined.count > 0)
    job_say(
        job, HANSA_EVENT_WARNING,
        "%zu of the %zu rows %s no prediction, since a term is infinite or undefined there; the "
        "first is row %zu, for '%.200s'",
        rows->undefined.count, frame->row_count, rows->undefined.count == 1 ? "has" : "have",
        rows->undefined.first + 1, rows->undefined.term);
  if (count == 0) return;
  const Column *emptiest = frame->columns;
  for (size_t i = 0; i < frame->column_count; i++)
    if (frame->columns[i].missing_count > emptiest->missing_count) emptiest = &frame->columns[i];
  job_say(
      job, HANSA_EVENT_WARNING,
      "%zu of the %zu rows %s a missing value, and so no prediction; '%.200s' is missing in %zu",
      count, frame->row_count, count == 1 ? "has" : "have", emptiest->name,
      emptiest->missing_count);
}

bool predict_by_fit(Job *job, SavedFit *fit, const Flags *flags, const char *output, Error *error) {
  if (!saved_fit_read_rows(fit, job, flags, error)) return false;
  Writer writer = {job, output != NULL, .labels = fit->design.event_names};
  text_add(&writer.lines, "row");
  for (size_t i = 0; i < PREDICTED_COUNT; i++) text_add(&writer.lines, ",%s", names[i]);
  text_add(&writer.lines, "%s\n", writer.labels[1] != NULL ? ",label" : "");
  warn_of_gaps(job, &fit->rows);
  bool ok = fit_predict(job->types, fit->result, fit->model, &fit->rows, add_row, &writer, error) &&
            ((writer.lines.count == 0 && !writer.lines.failed) ||
             job_output(job, output, &writer.lines, error));
  if (ok && writer.impossible.count > 0)
    job_say(
        job, HANSA_EVENT_WARNING,
        "%zu of the %zu rows %s no prediction, since the fit gives a mean there that its outcome "
        "cannot have; the first is row %zu. A family's default --link never does",
        writer.impossible.count, fit->rows.frame.row_count,
        writer.impossible.count == 1 ? "has" : "have", writer.impossible.first_line);
  memory_free(writer.lines.items);
  return ok;
}
