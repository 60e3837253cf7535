/* `hansa train` trains a model across clients. Sites parse its request too, so its options are in
 * jobs/train_request.c. */
#include "clients/client_request.h"
#include "commands/command.h"
#include "commands/disclosure.h"
#include "runs/run.h"

static bool dry_run(Run *run, Error *error) {
  TrainingProgram *program = run->program;
  const char *folder = run->request.saving.folder;
  const Sites *sites = &run->execution.sites;
  DisclosureForm form = {.hides_stages = sites->count > 0};
  for (size_t i = 0; i < sites->count; i++) form.hides_stages &= sites->all[i]->min_rows > 0;
  if (!disclosure_emit(run->job, &program->compilation, "next",
                       training_lambda(program, TRAINING_NEXT), form))
    return false;
  Digest job;
  if (sites_min_rows(sites) > 0)
    job = client_request_job_digest(run->client_request, &run->flags, run->job->attachments, ""),
    form.job = &job;
  if (!disclosure_emit(run->job, &program->compilation, "test",
                       training_lambda(program, TRAINING_TEST), form))
    return false;
  disclosure_explain(run->job);
  return folder == NULL || training_program_save(program, folder, error);
}

static bool run_train(Job *job, const Flags *flags, Error *error) {
  Run run = {.job = job};
  bool ok = run_prepare(&run, flags, error) &&
            (run.request.saving.is_dry_run ? dry_run(&run, error)
                                           : run_start(&run, error) && run_rounds(&run, error));
  return run_close(&run, ok, error);
}

const Command train_command = {
    {"train", "Train a model across clients",
     "hansa train patients.csv --client-column hospital --label outcome --out runs/first",
     COMMON("client-column", "label", "model", "rounds", "partition", "epsilon", "hub", "out")},
    train_request_parts,
    run_train};
