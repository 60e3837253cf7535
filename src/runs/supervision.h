/* Shows a round that has ended to whoever supervises the job, who may end the training there. */
#ifndef HANSA_RUNS_SUPERVISION_H
#define HANSA_RUNS_SUPERVISION_H

#include "runs/run.h"

/* The job has a supervisor. Sets whether it asks to finish. */
bool supervision_ask(Run *run, bool *finishes, Error *error);

#endif
