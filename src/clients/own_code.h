/* Adds a caller's own code to a job, for sites' owners to read and approve. The job lists the
 * digest of each stage. It also has the source, or else, if a site could not build the stages from
 * that, the stages themselves. The packer owns all that is added. */
#ifndef HANSA_CLIENTS_OWN_CODE_H
#define HANSA_CLIENTS_OWN_CODE_H

#include "clients/client_request.h"
#include "programs/scoring_program.h"

bool own_code_of_training(Packer *packer, Wire__ClientRequest *request,
                          const TrainingProgram *program, const Flags *flags,
                          const Attachments *attachments);
bool own_code_of_scoring(Packer *packer, Wire__ClientRequest *request,
                         const ScoringProgram *program, Types *types);

#endif
