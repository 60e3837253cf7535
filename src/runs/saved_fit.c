#include "runs/saved_fit.h"

#include "jobs/data_options.h"
#include "render/fit_sheets.h"
#include "render/fit_text.h"
#include "runs/record.h"

bool fit_emit(json_object *result, Job *job, Error *error) {
  bool ok = true;
  for (FitSheet i = 0; ok && i < FIT_SHEET_COUNT; i++) {
    Sheet sheet = fit_sheet(result, i);
    ok = findings_emit_tables(&sheet, 1, job, error);
    sheet_destroy(&sheet);
  }
  if (!ok) return false;
  Text text = {0};
  fit_draw(result, &text);
  return job_result(job, &text, result, error);
}

bool saved_fit_write(json_object *result, json_object *model, const Flags *flags, RunFolder *folder,
                     Job *job, Error *error) {
  Sheet sheets[FIT_SHEET_COUNT];
  for (FitSheet i = 0; i < FIT_SHEET_COUNT; i++) sheets[i] = fit_sheet(result, i);
  Text words = {0}, body = {0};
  fit_add_title(result, &words);
  fit_add_to_page(result, &body);
  char *title = text_finish(&words, error);
  Findings findings = {"fit", flags,  result,
                       model, title,  json_member_text(result, "method"),
                       &body, sheets, FIT_SHEET_COUNT};
  bool ok = title != NULL && findings_save(&findings, folder, job, error);
  for (size_t i = 0; i < FIT_SHEET_COUNT; i++) sheet_destroy(&sheets[i]);
  memory_free(body.items);
  memory_free(title);
  return ok;
}

bool saved_fit_open(SavedFit *fit, const char *folder, bool reads_outcome, Error *error) {
  *fit = (SavedFit){.folder = folder};
  if (!findings_read_fit(folder, &fit->record, error)) return false;
  if (fit->record == NULL) return true;
  fit->result = json_object_object_get(fit->record, "result");
  fit->model = json_object_object_get(fit->record, "model");
  return design_read(&fit->design, json_object_object_get(fit->model, "design"), reads_outcome,
                     error) ||
         fail_note(error, "in '%s'", folder);
}

bool saved_fit_read_rows(SavedFit *fit, Job *job, const Flags *flags, Error *error) {
  static const RequestPart data_parts[] = {{&path_options, 0}, {&reading_options, 0}, {0}};
  Flags merged = {.request = data_parts};
  bool ok = true;
  const Option *option;
  for (size_t i = 0; ok && (option = option_at(data_parts, i)) != NULL; i++)
    ok = flags_copy(&merged, flags, option->info.name, error) &&
         (!group_holds(&reading_options, option) ||
          record_lend_option(fit->record, option, &merged, error));
  DataOptions data = {0};
  flags_parse(&merged, &data);
  job_equip_data(job, &data);
  data.may_lack_sheet = !flags_use(flags, "sheet");
  if (fit->design.client != NULL) design_name_clients(&fit->design, &data);
  if (fit->design.is_for_prediction) data.where.count = 0;
  ok = ok && (fit->dataset = design_read_frame(&fit->design, &data, &fit->frame, error)) != NULL &&
       design_rows_select(&fit->rows, &fit->design, &fit->frame, fit->dataset, error) &&
       design_rows_encode(&fit->rows, error);
  flags_destroy(&merged);
  return ok;
}

void saved_fit_close(SavedFit *fit) {
  design_rows_destroy(&fit->rows);
  frame_destroy(&fit->frame);
  dataset_destroy(fit->dataset);
  design_destroy(&fit->design);
  json_object_put(fit->record);
}
