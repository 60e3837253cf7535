/* Fingerprints of what a run reads, which tell whether it has changed. What they cover is fixed. */
#ifndef HANSA_JOBS_DIGEST_H
#define HANSA_JOBS_DIGEST_H

#include "base/digest.h"
#include "data/cohort.h"
#include "data/dataset.h"
#include "formats/protobuf.h"
#include "formats/safetensors.h"

/* Covers the names and the data, in any order. */
Digest digest_tensors(const NamedTensor *tensors, size_t count);
/* Covers the clients, the classes and the rows, wherever those are stored. For sites, what they
 * have agreed stands for the rows. */
Digest digest_dataset(const Dataset *dataset);
/* Covers the first rounds, of which the cohorts have at least that many. */
Digest digest_cohorts(Cohorts *cohorts, size_t round_count);
/* Covers the node as it is serialised. */
bool digest_node(Types *types, const Node *node, Digest *digest, Error *error);

typedef LIST(Digest) Digests;

/* Adds that of each stage of the function, as a worker or a site is sent it. */
bool digest_stages(Types *types, const Node *lambda, Digests *digests, Error *error);

#endif
