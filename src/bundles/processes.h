/* TFF's process templates. None holds state: the caller passes it along. */
#ifndef HANSA_BUNDLES_PROCESSES_H
#define HANSA_BUNDLES_PROCESSES_H

#include "bundles/bundle.h"

enum { PROCESS_INITIALIZE, PROCESS_NEXT };

extern const BundleKind iterative_process, measured_process, aggregation_process,
    estimation_process, learning_process;
/* Ends with NULL. */
extern const BundleKind *const process_kinds[];

/* One measured process from several, whose states are at the server and whose `next` takes a state
 * and a value. A chain feeds each one's result to the next. Otherwise they run side by side, on the
 * fields of a struct. */
bool processes_combine(Builder *builder, const Bundle *processes, const char *const *names,
                       size_t count, bool chain, Bundle *combined);
/* Applies the function after an estimation process's `report`. */
bool process_map_estimate(Builder *builder, Bundle *process, const Node *function);

#endif
