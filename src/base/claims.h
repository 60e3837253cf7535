/* Keeps a job from writing over what it reads, by whatever names and links they are reached. */
#ifndef HANSA_BASE_CLAIMS_H
#define HANSA_BASE_CLAIMS_H

#include "base/error.h"

/* A file that a job reads or writes, or some of a folder's files. */
typedef struct {
  const char *path;
  /* For a folder, patterns for the names that count in it, as fnmatch takes them with FNM_EXTMATCH.
   * The first that fits a file there is used, or else the last. They end with NULL, and may be
   * NULL.
   */
  const char *const *members;
  const char *option; /* that named it, for messages; NULL for an input that no flag names */
} Claim;

/* Refuses the two if they share a regular file, or the name of one that is yet to be made. `other`
 * is an input, or a second output. */
bool claims_check_apart(const Claim *output, const Claim *other, bool is_input, Error *error);

typedef struct {
  const Claim *items;
  size_t count;
} Claims;

/* Sets the outputs of the job on this thread, and gives those to restore. */
Claims claims_set_outputs(Claims outputs);
/* Refuses an input that one of those outputs would replace. */
bool claims_check_input(const Claim *input, Error *error);
/* The same for a file that the job comes upon, such as an import. It may be in an output's folder,
 * since a job reads back what it keeps there. */
bool claims_check_read(const char *path, Error *error);

#endif
