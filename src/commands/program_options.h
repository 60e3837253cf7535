/* Declares the options by which `run`, `check` and `compile` name a program. Each group fills a
 * ProgramChoice. */
#ifndef HANSA_COMMANDS_PROGRAM_OPTIONS_H
#define HANSA_COMMANDS_PROGRAM_OPTIONS_H

#include "jobs/option.h"
#include "programs/program_file.h"

typedef struct {
  const char *path;
  const char *function, *form; /* either may be NULL */
  Names settings;
} ProgramChoice;

extern const OptionGroup program_options, form_options;

#endif
