/* `hansa analyze survival` gives Kaplan-Meier curves, and compares groups by the log-rank test. */
#include "analysis/survival.h"
#include "commands/study_query.h"
#include "render/survival_text.h"
#include "runs/findings.h"

static bool save(json_object *answer, const Sheet *sheets, const Flags *flags, RunFolder *folder,
                 Job *job, Error *error) {
  Text body = {0};
  survival_add_to_page(answer, &body);
  Findings findings = {"analyze",
                       flags,
                       answer,
                       NULL,
                       json_member_text(answer, "title"),
                       json_member_text(answer, "method"),
                       &body,
                       sheets,
                       SURVIVAL_SHEET_COUNT};
  bool ok = findings_save(&findings, folder, job, error);
  memory_free(body.items);
  return ok;
}

static bool emit(json_object *answer, const Flags *flags, RunFolder *folder, Job *job,
                 Error *error) {
  Sheet sheets[SURVIVAL_SHEET_COUNT];
  for (SurvivalSheet i = 0; i < SURVIVAL_SHEET_COUNT; i++) sheets[i] = survival_sheet(answer, i);
  bool ok = (folder == NULL || save(answer, sheets, flags, folder, job, error)) &&
            findings_emit_tables(sheets, SURVIVAL_SHEET_COUNT, job, error);
  for (size_t i = 0; i < SURVIVAL_SHEET_COUNT; i++) sheet_destroy(&sheets[i]);
  if (!ok) return false;
  Text text = {0};
  survival_draw(answer, &text);
  return job_result(job, &text, answer, error);
}

static bool run(Job *job, Execution *execution, const Flags *flags, const AnalysisRequest *asked,
                Error *error) {
  FitRequest request = {.data = asked->data, .privacy = asked->privacy};
  Arena arena = {0};
  Fit fit = {.request = &request};
  RunFolder *folder = NULL;
  json_object *answer = json_object_new_object();
  bool ok = query_open(&fit.query, job, execution, flags, error) &&
            fit_options_for_curves(&asked->query, &arena, asked->level, &request.fit, error) &&
            findings_open_folder(asked->out, &folder, error) &&
            survival_estimate(&fit, &asked->query, answer, error) &&
            emit(answer, flags, folder, job, error);
  json_object_put(answer);
  run_folder_close(folder);
  fit_destroy(&fit);
  arena_destroy(&arena);
  return ok;
}

const StudyQuery survival_query = {
    "survival", {"time", "event", "entry", "group-by", "level", "out"}, run};
