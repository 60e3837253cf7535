#include "commands/command.h"

#include <string.h>

#include "base/suggest.h"
#include "service/modules.h"

static const Command commands[] = {
    {{"train", "Train a model across clients",
      "hansa train patients.csv --client-column hospital --label outcome --out runs/first"},
     TRAIN_GROUPS,
     run_train},
    {{"eval", "Score a run's model on labelled data, overall and for each client",
      "hansa eval runs/first new_patients.csv"},
     GROUP_SAVED | GROUP_FILES | GROUP_DATA,
     run_eval},
    {{"predict", "Write a run's predictions for new rows, as CSV",
      "hansa predict runs/first new_patients.csv -o predictions.csv"},
     GROUP_SAVED | GROUP_FILES | GROUP_DATA | GROUP_OUTPUT,
     run_predict},
    {{"export", "Write a run's model as ONNX", "hansa export runs/first -o model.onnx"},
     GROUP_SAVED | GROUP_OUTPUT,
     run_export},
    {{"compare", "Tabulate and plot runs, with the mean and spread over seeds",
      "hansa compare runs/* -o comparison.html"},
     GROUP_COMPARE | GROUP_OUTPUT,
     run_compare},
    {{"data", "Show the rows, clients, columns and labels that training would see",
      "hansa data patients.csv --client-column hospital --label outcome"},
     GROUP_FILES | GROUP_DATA | GROUP_EXAMPLES,
     run_data},
    {{"analyze", "Work out a statistic over the clients' rows, with or without privacy",
      "hansa analyze mean patients.csv --client-column hospital --column age --group-by sex"},
     GROUP_ANALYZE | GROUP_FILES | GROUP_DATA | GROUP_BUDGET | GROUP_PRIVATE_DATA | GROUP_EXECUTION,
     run_analyze},
    {{"privacy", "Work out the epsilon for some noise, or the noise for an epsilon",
      "hansa privacy --sampling-rate 0.01 --noise-multiplier 1 --rounds 1000 --delta 1e-5"},
     GROUP_BUDGET | GROUP_SAMPLING | GROUP_ACCOUNTING,
     run_privacy},
    {{"run", "Call a function of a program, and print its result",
      "hansa run examples/spread.hansa --arg '[[2, 4, 4], [4, 5], [5, 7, 9]]'"},
     GROUP_PROGRAM | GROUP_RUN | GROUP_EXECUTION,
     run_run},
    {{"check", "Check a program, and report what leaves each client",
      "hansa check examples/spread.hansa"},
     GROUP_PROGRAM | GROUP_FORM | GROUP_CHECK,
     run_check},
    {{"compile", "Compile a function of a program to a Computation, or to a deployment form",
      "hansa compile examples/spread.hansa -o spread.pb"},
     GROUP_PROGRAM | GROUP_FORM | GROUP_OUTPUT,
     run_compile},
    {{"show", "Print a module of the library, or list them all", "hansa show fedavg > my.hansa"},
     GROUP_SHOW,
     run_show},
    {{"serve", "Work for a coordinator, or with --data be a site whose rows stay here",
      "hansa serve --data clinic.csv --label outcome --listen 127.0.0.1:10000 --tls tls"},
     GROUP_SERVE | GROUP_SITE | GROUP_DATA | GROUP_EXAMPLES,
     run_serve},
    {{"certs", "Make, sign and pin the keys that --tls uses",
      "hansa certs request tls --name clinic"},
     GROUP_CERTS,
     run_certs},
};

const Command *command_at(size_t index) {
  return index < COUNT_OF(commands) ? &commands[index] : NULL;
}

bool command_run(const Command *command, Job *job, Error *error) {
  if (!option_flag(job->options, OPTION_MPI)) return command->run(job, error);
  int rank;
  if (!options_check_apart(job->options, OPTION_MPI, OPTION_WORKERS, error) ||
      (job->mpi = module_mpi(error)) == NULL || !job->mpi->start(&rank, &job->rank_count, error))
    return false;
  bool ok = (rank == 0 ? command->run : run_rank)(job, error);
  /* A rank that leaves without finishing makes mpirun end the others. */
  if (ok || rank == 0) job->mpi->finish();
  return ok;
}

const Command *command_find(const char *name, Error *error) {
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (strcmp(commands[i].about.name, name) == 0) return &commands[i];
    suggestion_offer(&suggestion, commands[i].about.name);
  }
  error_set(error, HANSA_USAGE_ERROR, "there is no command '%s'", name);
  if (suggestion.best != NULL)
    error_set_hint(error, "did you mean '%s'?", suggestion.best);
  else
    error_set_hint(error, "`hansa --help` lists the commands");
  return NULL;
}
