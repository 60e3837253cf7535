/* A program's audit, as a job's result. */
#ifndef HANSA_JOBS_DISCLOSURE_H
#define HANSA_JOBS_DISCLOSURE_H

#include "base/digest.h"
#include "jobs/job.h"
#include "jobs/workbench.h"

typedef struct {
  bool is_drawing;   /* the text for people is in Graphviz's language */
  const Digest *job; /* that sites approve, or NULL */
  bool hides_stages; /* from that text, as nobody would approve them one by one */
} DisclosureForm;

/* The name may be NULL. */
bool disclosure_emit(Job *job, Workbench *bench, const char *name, const Node *lambda,
                     DisclosureForm form);
/* Says, once after the audits, what they are and are not. */
void disclosure_explain(Job *job);

#endif
