/* `hansa check` type-checks a program, and reports what its entry points disclose. */
#include "commands/command.h"
#include "commands/disclosure.h"

static bool check_entry(Job *job, ProgramFile *file, const char *name) {
  const Node *lambda = program_file_entry(file, name);
  Bundle form;
  return lambda != NULL &&
         (!option_given(job->options, OPTION_FORM) || job_split_form(job, file, name, &form)) &&
         disclosure_emit(job, &file->compilation, name, lambda,
                         (DisclosureForm){.is_drawing = option_flag(job->options, OPTION_DOT)});
}

static bool check_file(Job *job, ProgramFile *file) {
  const char *name = option_text(job->options, OPTION_FUNCTION);
  if (name != NULL || file->module == NULL || option_given(job->options, OPTION_FORM))
    return check_entry(job, file, name);
  if (module_entry_name(file->module, 0) == NULL)
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has no entry point, so its functions were checked only for syntax and names; an "
            "entry point is a `pub fn` whose parameters all have types. For an algorithm or a "
            "model, add it to `hansa train synthetic --dry-run`",
            file->path);
  for (size_t i = 0; (name = module_entry_name(file->module, i)) != NULL; i++)
    if (!check_entry(job, file, name)) return false;
  return true;
}

bool run_check(Job *job, Error *error) {
  ProgramFile file;
  bool ok = job_open_program(job, &file, error) && check_file(job, &file);
  if (ok && !option_flag(job->options, OPTION_DOT)) disclosure_explain(job);
  program_file_close(&file);
  return ok;
}
