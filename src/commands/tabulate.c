/* `analyze describe`, `crosstab` and `correlation` give tables about several columns at once. */
#include "analysis/tabulation/answers.h"
#include "commands/study_query.h"
#include "render/page.h"
#include "render/table_one.h"
#include "render/two_way.h"
#include "runs/findings.h"

enum { MOST_SHEETS = CROSSTAB_SHEETS };

typedef struct {
  const char *title; /* NULL is the column's name */
  json_object *(*answer)(Tabulator *tabulator, Error *error);
  void (*lay_out)(const json_object *answer, Sheet *sheets);
} Tables;

static bool is_for_people(const Sheet *sheet) {
  for (size_t i = 0; i < sheet->columns.count; i++)
    if (sheet->columns.items[i].heading != 0) return true;
  return false;
}

static bool emit(const Findings *findings, Job *job, Error *error) {
  Text lines = {0}, text = {0};
  draw_line(&lines, findings->title);
  for (const Sheet *sheet = findings->sheets; sheet < findings->sheets + MOST_SHEETS; sheet++) {
    if (!is_for_people(sheet)) continue;
    text_add(&lines, "\n");
    sheet_draw(sheet, &lines);
  }
  draw_sentences(&lines, "Note", json_object_object_get(findings->result, "notes"));
  draw_sentences(&lines, "Withheld", json_object_object_get(findings->result, "withheld"));
  /* Each line began with a newline. */
  if (!(text.failed = lines.failed)) text_add(&text, "%s", lines.items + 1);
  memory_free(lines.items);
  bool ok = findings_emit_tables(findings->sheets, MOST_SHEETS, job, error) &&
            job_result(job, &text, findings->result, error);
  memory_free(text.items);
  return ok;
}

static bool present(const Tables *tables, json_object *answer, RunFolder *folder, Job *job,
                    const Flags *flags, Error *error) {
  Sheet sheets[MOST_SHEETS] = {0};
  Text words = {0}, body = {0};
  const char *group_by = json_member_text(answer, "group_by");
  text_add(&words, "%s%s%s",
           tables->title != NULL ? tables->title : json_member_text(answer, "column"),
           *group_by != '\0' ? ", by " : "", group_by);
  char *title = text_finish(&words, error);
  tables->lay_out(answer, sheets);
  for (size_t i = 0; folder != NULL && i < MOST_SHEETS; i++)
    if (is_for_people(&sheets[i])) sheet_add_to_page(&sheets[i], &body);
  Findings findings = {"analyze", flags,  answer,
                       NULL,      title,  json_member_text(answer, "method"),
                       &body,     sheets, MOST_SHEETS};
  bool ok = title != NULL && (folder == NULL || findings_save(&findings, folder, job, error)) &&
            emit(&findings, job, error);
  for (size_t i = 0; i < MOST_SHEETS; i++) sheet_destroy(&sheets[i]);
  memory_free(body.items);
  memory_free(title);
  return ok;
}

static bool run(const Tables *tables, Job *job, Execution *execution, const Flags *flags,
                const AnalysisRequest *request, Error *error) {
  RunFolder *folder;
  if (!flags_check_apart(flags, "column", "drop", error) ||
      !findings_open_folder(request->out, &folder, error))
    return false;
  Tabulator tabulator;
  json_object *answer = tabulator_open(&tabulator, job, execution, flags, request, error)
                            ? tables->answer(&tabulator, error)
                            : NULL;
  tabulator_close(&tabulator);
  bool ok = answer != NULL && present(tables, answer, folder, job, flags, error);
  json_object_put(answer);
  run_folder_close(folder);
  return ok;
}

static bool run_describe(Job *job, Execution *execution, const Flags *flags,
                         const AnalysisRequest *request, Error *error) {
  static const Tables tables = {"Table 1", describe_answer, table_one_lay_out};
  return run(&tables, job, execution, flags, request, error);
}

static bool run_crosstab(Job *job, Execution *execution, const Flags *flags,
                         const AnalysisRequest *request, Error *error) {
  static const Tables tables = {NULL, crosstab_answer, crosstab_lay_out};
  return run(&tables, job, execution, flags, request, error);
}

static bool run_correlation(Job *job, Execution *execution, const Flags *flags,
                            const AnalysisRequest *request, Error *error) {
  static const Tables tables = {"Correlations", correlation_answer, correlation_lay_out};
  return run(&tables, job, execution, flags, request, error);
}

const StudyQuery describe_query = {
    "describe", {"column", "group-by", "categorical", "numeric", "drop", "out"}, run_describe};
const StudyQuery crosstab_query = {
    "crosstab", {"column", "group-by", "level", "out"}, run_crosstab};
const StudyQuery correlation_query = {
    "correlation", {"column", "numeric", "drop", "level", "out"}, run_correlation};
