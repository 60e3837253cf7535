/* A program's audit, as a job's result. */
#ifndef HANSA_JOBS_DISCLOSURE_H
#define HANSA_JOBS_DISCLOSURE_H

#include "jobs/job.h"
#include "jobs/workbench.h"

/* The name may be NULL. With `dot`, the text for people is a drawing. */
bool disclosure_emit(Job *job, Workbench *bench, const char *name, const Node *lambda, bool dot);
/* Says, once after the audits, what they are and are not. */
void disclosure_explain(Job *job);

#endif
