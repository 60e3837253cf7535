/* Opens the PROGRAM that a command names: Hansa text, a Computation in a .pb file, or the folder of
 * a saved form or process. */
#ifndef HANSA_PROGRAMS_PROGRAM_FILE_H
#define HANSA_PROGRAMS_PROGRAM_FILE_H

#include "bundles/bundle.h"
#include "programs/compilation.h"

/* It must not move. */
typedef struct {
  Compilation compilation;
  const char *path;
  const Term *module; /* only for text */
  Bundle process;     /* only for a process, whose parts are its entry points */
  const Node *lambda; /* for the others */
} ProgramFile;

/* It must be closed even if this fails. */
bool program_file_open(ProgramFile *file, Types *types, const char *path, Names settings,
                       Error *error);
void program_file_close(ProgramFile *file);
/* An entry point as a closed lambda. A NULL name asks for the only one, or else `main` or `next`.
 */
const Node *program_file_entry(ProgramFile *file, const char *name);
/* Cuts an entry point into the form of that name. */
bool program_file_split(ProgramFile *file, const char *name, const char *kind_name, Bundle *form);

#endif
