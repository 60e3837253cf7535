/* `hansa check` type-checks a program, and reports what its entry points disclose. */
#include "commands/command.h"
#include "commands/disclosure.h"
#include "commands/program_options.h"

typedef struct {
  ProgramChoice program;
  bool draws;
} CheckRequest;

static const Option check_options_list[] = {
    {FLAG("dot"), FIELD(CheckRequest, draws),
     HELP("Program", "draw the stages, in Graphviz's language")},
};
static const OptionGroup check_options = {check_options_list, COUNT_OF(check_options_list)};

static const RequestPart request_parts[] = {{&program_options, offsetof(CheckRequest, program)},
                                            {&form_options, offsetof(CheckRequest, program)},
                                            {&check_options, 0},
                                            {0}};

static bool check_entry(Job *job, const CheckRequest *request, ProgramFile *file,
                        const char *name) {
  const Node *lambda = program_file_entry(file, name);
  Bundle form;
  return lambda != NULL &&
         (request->program.form == NULL ||
          program_file_split(file, name, request->program.form, &form)) &&
         disclosure_emit(job, &file->compilation, name, lambda,
                         (DisclosureForm){.is_drawing = request->draws});
}

/* Every fault comes before the first report. */
static bool check_types(const CheckRequest *request, ProgramFile *file) {
  if (file->module == NULL) return true;
  const char *name = request->program.function;
  if (name != NULL && program_file_entry(file, name) == NULL) return false;
  for (size_t i = 0;
       request->program.function == NULL && (name = module_entry_name(file->module, i)) != NULL;
       i++)
    if (module_compile(file->compilation.workspace, file->module, name) == NULL) return false;
  return module_check_functions(file->compilation.workspace, file->module);
}

static bool check_file(Job *job, const CheckRequest *request, ProgramFile *file) {
  const char *name = request->program.function;
  if (!check_types(request, file)) return false;
  if (name != NULL || file->module == NULL || request->program.form != NULL)
    return check_entry(job, request, file, name);
  if (module_entry_name(file->module, 0) == NULL)
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has no entry point, so a function with a parameter that has no type was checked "
            "only for syntax and names; an "
            "entry point is a `pub fn` whose parameters all have types. For an algorithm or a "
            "model, add it to `hansa train synthetic --dry-run`; for a task, train on your data "
            "with --dry-run",
            file->path);
  for (size_t i = 0; (name = module_entry_name(file->module, i)) != NULL; i++)
    if (!check_entry(job, request, file, name)) return false;
  return true;
}

static bool run_check(Job *job, const Flags *flags, Error *error) {
  CheckRequest request = {0};
  flags_parse(flags, &request);

  ProgramFile file;
  bool ok =
      program_file_open(&file, job->types, request.program.path, request.program.settings, error) &&
      check_file(job, &request, &file);
  if (ok && !request.draws) disclosure_explain(job);
  program_file_close(&file);
  return ok;
}

const Command check_command = {{"check", "Check a program, and report what leaves each client",
                                "hansa check examples/spread.hansa", COMMON("set", "form", "dot")},
                               request_parts,
                               run_check};
