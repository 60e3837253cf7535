/* Holds a command's options as the user typed them. Only the edges use them: to parse a typed
 * request, to refuse flags that do not go together, to record a run, and to describe a job to a
 * site. */
#ifndef HANSA_JOBS_FLAGS_H
#define HANSA_JOBS_FLAGS_H

#include "base/list.h"
#include "jobs/option.h"

typedef struct {
  const Option *option;
  LIST(char *) values; /* at least one, and each has been checked */
} Flag;

/* Start from {.request = ...}, and end with flags_destroy. */
typedef struct {
  const RequestPart *request;
  LIST(Flag) given;
} Flags;

bool flags_set(Flags *flags, const char *name, const char *value, Error *error);
/* Sets the other's values of that option. */
bool flags_copy(Flags *flags, const Flags *other, const char *name, Error *error);
/* Sets each of the other's values. */
bool flags_add_all(Flags *flags, const Flags *other, Error *error);
void flags_destroy(Flags *flags);

/* Fills the request's fields for all its options. They borrow the values until those next change.
 */
void flags_parse(const Flags *flags, void *request);

/* A name that the command does not have counts as not given. */
Names flags_values(const Flags *flags, const char *name);
/* Whether it was given, and not as "false". */
bool flags_use(const Flags *flags, const char *name);

/* Refuses two values of --set for one setting. */
bool flags_check_settings(const Flags *flags, Error *error);
/* Refuses the two together. */
bool flags_check_apart(const Flags *flags, const char *first, const char *second, Error *error);
/* Refuses the first without the second. */
bool flags_check_needs(const Flags *flags, const char *first, const char *second, Error *error);

#endif
