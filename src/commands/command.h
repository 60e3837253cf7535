/* The table of commands. A new command is a row here, and its options in jobs/options.c. */
#ifndef HANSA_COMMANDS_COMMAND_H
#define HANSA_COMMANDS_COMMAND_H

#include "bundles/bundle.h"
#include "jobs/job.h"
#include "programs/program_file.h"

typedef struct {
  HansaCommand about;
  unsigned groups; /* the OptionGroups that it takes */
  bool (*run)(Job *job, Error *error);
} Command;

/* NULL past the last. */
const Command *command_at(size_t index);
const Command *command_find(const char *name, Error *error);

/* Under --mpi, only rank 0 runs it, and the others work for that one. */
bool command_run(const Command *command, Job *job, Error *error);

/* PROGRAM, with its settings. It must be closed even if this fails. */
static inline bool job_open_program(Job *job, ProgramFile *file, Error *error) {
  return program_file_open(file, job->types, option_text(job->options, OPTION_PROGRAM),
                           option_list(job->options, OPTION_PROGRAM_SET), error);
}
/* Cuts the entry point into the form that --form names. */
bool job_split_form(Job *job, ProgramFile *file, const char *name, Bundle *form);

bool run_train(Job *job, Error *error);
bool run_eval(Job *job, Error *error);
bool run_predict(Job *job, Error *error);
bool run_export(Job *job, Error *error);
bool run_compare(Job *job, Error *error);
bool run_data(Job *job, Error *error);
bool run_analyze(Job *job, Error *error);
bool run_privacy(Job *job, Error *error);
bool run_run(Job *job, Error *error);
bool run_check(Job *job, Error *error);
bool run_compile(Job *job, Error *error);
bool run_show(Job *job, Error *error);
bool run_serve(Job *job, Error *error);
bool run_rank(Job *job, Error *error);
bool run_certs(Job *job, Error *error);

#endif
