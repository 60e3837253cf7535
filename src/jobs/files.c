#include "jobs/files.h"

#include "formats/parameter_file.h"
#include "programs/compilation.h"

#define PATTERNS(...)                                                                              \
  (const char *const[]) { __VA_ARGS__, NULL }

#define STEM "*([!/])"
#define JSON STEM ".[jJ][sS][oO][nN]?(.[gG][zZ])"

/* The files that make a folder what it is. Any other name in it is free for an output. */
static const char *const *const members[] = {
    [A_FILE] = NULL,
    [A_DATA_SET] = PATTERNS(STEM ".npy", STEM "ubyte?(.gz)", "@(train|test)?(/" JSON ")", JSON),
    [A_RUN] = PATTERNS("@(run.json|metrics.csv|ledger.csv|report.html|events.out.tfevents.hansa|"
                       "model.safetensors|model.pb|" PARAMETER_FILE_NAME "|task.hansa|task?(/*)|"
                       "checkpoints?(/*)|manifest.json|initialize.pb|next.pb|test.pb)"),
    [A_PROGRAM] = PATTERNS("@(manifest.json|" STEM ".pb|" PARAMETER_FILE_NAME ")"),
    [A_FORM] = PATTERNS("@(manifest.json|" PARAMETER_FILE_NAME
                        "|@(initialize|prepare|work|zero|accumulate|"
                        "merge|report|update|secure_*|compute_server_context|client_*|server_*|up_"
                        "to_merge|after_merge).pb)"),
    [A_KEY_FOLDER] = PATTERNS("@(" STEM ".pem|coordinators.txt|sites.txt)"),
    [A_STATE_FOLDER] = PATTERNS("@(secret|source.txt|ledger.csv|memory-*|log.jsonl|log.head|"
                                "status.json|running|requests?(/*)|hub?(/*))"),
    [A_HUB_FOLDER] = PATTERNS("@(hub.*|invitations?(/*))"),
};

bool option_check_input(const Option *option, const char *value, Error *error) {
  bool is_input = option->file_use == FILE_READ || (option->names_part && part_names_file(value));
  return !is_input ||
         claims_check_input(&(Claim){value, members[option->file_kind], option->info.name}, error);
}

static bool add_output(JobFiles *files, const Option *option, const char *path, Error *error) {
  Claim output = {path, members[option->file_kind], option->info.name};
  for (size_t i = 0; i < files->outputs.count; i++)
    if (!claims_check_apart(&output, &files->outputs.items[i], false, error)) return false;
  return list_push(&files->outputs, output, error);
}

bool job_files_claim(JobFiles *files, const Flags *flags, Error *error) {
  *files = (JobFiles){.outer = claims_set_outputs((Claims){0})};
  const Flag *end = flags->given.items + flags->given.count;
  for (const Flag *flag = flags->given.items; flag < end; flag++)
    for (size_t i = 0; flag->option->file_use == FILE_WRITTEN && i < flag->values.count; i++)
      if (!add_output(files, flag->option, flag->values.items[i], error)) return false;
  claims_set_outputs((Claims){files->outputs.items, files->outputs.count});
  for (const Flag *flag = flags->given.items; flag < end; flag++)
    for (size_t i = 0; i < flag->values.count; i++)
      if (!option_check_input(flag->option, flag->values.items[i], error)) return false;
  return true;
}

void job_files_release(JobFiles *files) {
  claims_set_outputs(files->outer);
  memory_free(files->outputs.items);
}
