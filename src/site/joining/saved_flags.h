/* A site that has joined a hub keeps its flags, so that a later start needs only --data and
 * --state, and cannot drop a limit by leaving it out. */
#ifndef HANSA_SITE_JOINING_SAVED_FLAGS_H
#define HANSA_SITE_JOINING_SAVED_FLAGS_H

#include "jobs/flags.h"
#include "jobs/job.h"

/* Fills the flags with those given, and the saved ones that those leave standing. It says which. */
bool saved_flags_recall(Job *serve, const char *state, const Flags *given, Flags *flags,
                        Error *error);
bool saved_flags_write(const char *state, const Flags *flags, Error *error);

#endif
