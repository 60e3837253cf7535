#include "runs/saved_fit.h"

#include "render/fit_sheets.h"
#include "render/fit_text.h"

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
