/* Checks the files that a command's options name, before it starts. See READS and WRITES in
 * option.h. */
#ifndef HANSA_JOBS_FILES_H
#define HANSA_JOBS_FILES_H

#include "base/claims.h"
#include "jobs/flags.h"

/* It must not move. */
typedef struct {
  LIST(Claim) outputs;
  Claims outer;
} JobFiles;

/* Refuses an output that is also an input or another output, and sets the thread's claims. End with
 * job_files_release, even if it fails. */
bool job_files_claim(JobFiles *files, const Flags *flags, Error *error);
void job_files_release(JobFiles *files);

/* Refuses a value of the option, if it names an input that an output would replace. */
bool option_check_input(const Option *option, const char *value, Error *error);

#endif
