/* Lists the commands. Each has a file in this folder, which declares its options, parses them into
 * a typed request, and passes each part what it needs. */
#ifndef HANSA_COMMANDS_COMMAND_H
#define HANSA_COMMANDS_COMMAND_H

#include "jobs/flags.h"
#include "jobs/job.h"

typedef struct {
  HansaCommand about;
  const RequestPart *request;
  bool (*run)(Job *job, const Flags *flags, Error *error);
} Command;

extern const Command train_command, eval_command, predict_command, export_command, compare_command,
    data_command, analyze_command, fit_command, privacy_command, run_command, check_command,
    compile_command, show_command, serve_command, hub_command, invite_command, site_command,
    certs_command;

/* NULL past the last. */
const Command *command_at(size_t index);
const Command *command_find(const char *name, Error *error);

/* Under --mpi, only rank 0 runs it, and the others work for that one. */
bool command_run(const Command *command, Job *job, const Flags *flags, Error *error);
/* What each of those others does. */
bool serve_as_rank(Job *job, const Flags *flags, Error *error);

/* The largest --max-message: the MiB in the largest protobuf message. */
enum { MOST_MAX_MESSAGE = 1907 };

/* Says that a server listens on that port of the address's host. */
void serve_announce(Job *job, const char *address, int port);

/* Options that several commands take. Each fills one `const char *`. */
extern const OptionGroup saved_run_options, output_options;

#endif
