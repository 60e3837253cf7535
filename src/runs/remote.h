/* Prepares a run whose clients are held by sites or by MPI ranks. */
#ifndef HANSA_RUNS_REMOTE_H
#define HANSA_RUNS_REMOTE_H

#include "runs/run.h"

/* Writes the client request that every call will carry, if the run needs one. The program has been
 * compiled. */
bool remote_describe_job(Run *run, Error *error);
/* Puts the run to its sites. Sets whether its data set has tests, and what the sites withhold. */
bool remote_propose(Run *run, Error *error);
/* Once masked sites are known, sets the flags that say what their shares of the noise rely on. */
bool remote_choose_quorum(Run *run, Error *error);
/* Once the algorithm is known, finds the program's `round_rows`. A resumed run keeps its own. */
bool remote_bound_rows(Run *run, Error *error);

#endif
