/* Provides the parameters of a saved run. A host that still has the frozen weights in memory can
 * attach them to the job, and the run's file is then not mapped beside them. */
#ifndef HANSA_RUNS_SAVED_PARAMETERS_H
#define HANSA_RUNS_SAVED_PARAMETERS_H

#include "data/attachments.h"
#include "ir/parameter.h"

/* Takes a parameter from an attached tensor that has its digest and whose name starts with
 * "parameters/", or else from that file. The attachments may be NULL. The provider lives in the
 * arena. */
const ParameterProvider *saved_parameters_provider(const char *path, const Attachments *attachments,
                                                   Arena *arena, Error *error);

#endif
