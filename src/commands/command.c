#include "commands/command.h"

#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "jobs/data_options.h"
#include "jobs/execution_options.h"
#include "jobs/files.h"
#include "service/modules.h"

static const Command *const commands[] = {
    &train_command,  &eval_command,    &predict_command, &export_command,  &compare_command,
    &data_command,   &analyze_command, &fit_command,     &privacy_command, &run_command,
    &check_command,  &compile_command, &show_command,    &serve_command,   &hub_command,
    &invite_command, &site_command,    &certs_command};

static const Option saved_run_options_list[] = {
    {TEXT("run", "RUN", NULL), REQUIRED, .field = FIELD_TEXT, READS(A_RUN),
     ARGUMENT("a folder that `hansa train --out` or `hansa fit --out` made")},
};
const OptionGroup saved_run_options = {saved_run_options_list, 1};

static const Option output_options_list[] = {
    /* It is one file, unless `compile` writes a form's folder. */
    {TEXT("output", "FILE", NULL), .field = FIELD_TEXT, WRITES(A_FORM),
     HELP("Results", "write the result here; -o is short for this")},
};
const OptionGroup output_options = {output_options_list, 1};

const Command *command_at(size_t index) {
  return index < COUNT_OF(commands) ? commands[index] : NULL;
}

/* Sites, a run that is being resumed, or made-up rows stand in for DATA. */
static bool check_required(const Flags *flags, Error *error) {
  bool has_other_data =
      execution_is_remote(flags) || flags_use(flags, "resume") || flags_use(flags, "made-up");
  const Option *option;
  for (size_t i = 0; (option = option_at(flags->request, i)) != NULL; i++)
    if (option->info.required && !flags_use(flags, option->info.name) &&
        !(has_other_data && group_holds(&path_options, option)))
      return fail(error, HANSA_USAGE_ERROR, "%s is missing: %s", option->info.placeholder,
                  option->info.help);
  return true;
}

/* The program that opens such a file would call it damaged. */
static bool check_output_name(const Flags *flags, Error *error) {
  static const char *const never_written[] = {".xlsx", ".xlsm", ".xls",      ".ods", ".parquet",
                                              ".dta",  ".sav",  ".sas7bdat", ".pdf", ".docx"};
  Names output = flags_values(flags, "output");
  for (size_t i = 0; output.count > 0 && i < COUNT_OF(never_written); i++)
    if (file_has_suffix(output.items[0], never_written[i])) {
      error_set(error, HANSA_USAGE_ERROR, "'%s' would be misnamed, as Hansa writes no %s files",
                output.items[0], never_written[i]);
      return fail_hint(error, "name a table .csv, which spreadsheets open, and a report .html");
    }
  return true;
}

static bool run_on_ranks(const Command *command, Job *job, const Flags *flags, Error *error) {
  int rank;
  if (!flags_check_apart(flags, "mpi", "workers", error) ||
      !flags_check_apart(flags, "mpi", "hub", error) || (job->mpi = module_mpi(error)) == NULL ||
      !job->mpi->start(&rank, &job->rank_count, error))
    return false;
  bool ok = (rank == 0 ? command->run : serve_as_rank)(job, flags, error);
  /* A rank that leaves without finishing makes mpirun end the others. */
  if (ok || rank == 0) job->mpi->finish();
  return ok;
}

bool command_run(const Command *command, Job *job, const Flags *flags, Error *error) {
  if (!check_required(flags, error) || !check_output_name(flags, error) ||
      !flags_check_settings(flags, error))
    return false;
  static const RequestPart thread_parts[] = {{&thread_options, 0}, {0}};
  ExecutionOptions execution = {0};
  flags_parse(&(Flags){thread_parts, flags->given}, &execution);
  job->thread_count = execution.threads;
  JobFiles files;
  bool ok = job_files_claim(&files, flags, error) &&
            (flags_use(flags, "mpi") ? run_on_ranks(command, job, flags, error)
                                     : command->run(job, flags, error));
  job_files_release(&files);
  return ok;
}

const Command *command_find(const char *name, Error *error) {
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (strcmp(commands[i]->about.name, name) == 0) return commands[i];
    suggestion_offer(&suggestion, commands[i]->about.name);
  }
  error_set(error, HANSA_USAGE_ERROR, "there is no command '%s'", name);
  if (suggestion.best != NULL)
    error_set_hint(error, "did you mean '%s'?", suggestion.best);
  else
    error_set_hint(error, "`hansa --help` lists the commands");
  return NULL;
}
