/* Reports what a program would send from each client, as the result of `hansa check` or of a dry
 * run. */
#ifndef HANSA_COMMANDS_DISCLOSURE_H
#define HANSA_COMMANDS_DISCLOSURE_H

#include "base/digest.h"
#include "jobs/job.h"
#include "programs/compilation.h"

typedef struct {
  bool is_drawing;   /* the text for people is in Graphviz's language */
  const Digest *job; /* that sites approve, or NULL */
  bool hides_stages; /* from that text, as nobody would approve them one by one */
} DisclosureForm;

/* The name may be NULL. */
bool disclosure_emit(Job *job, Compilation *compilation, const char *name, const Node *lambda,
                     DisclosureForm form);
/* Says, once after the audits, what they are and are not. */
void disclosure_explain(Job *job);

#endif
