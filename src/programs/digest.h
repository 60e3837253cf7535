/* Computes digests of data, weights and programs, so that a change to one can be noticed. Runs and
 * sites store them, so what they cover must never change. */
#ifndef HANSA_PROGRAMS_DIGEST_H
#define HANSA_PROGRAMS_DIGEST_H

#include "base/digest.h"
#include "data/dataset.h"
#include "data/split/cohort.h"
#include "formats/protobuf.h"
#include "formats/safetensors.h"

/* Covers the names and the data, in any order. */
Digest digest_tensors(const NamedTensor *tensors, size_t count);
/* Covers the clients, the classes and the rows, wherever those are stored. For sites, what they
 * have agreed stands for the rows. */
Digest digest_dataset(const Dataset *dataset);
/* Of the rows of a table, whatever their order, clients and split. */
uint64_t digest_unordered_rows(const Dataset *dataset);
/* Covers the first rounds, of which the cohorts have at least that many. */
Digest digest_cohorts(Cohorts *cohorts, size_t round_count);
/* Covers the node as it is serialised. */
bool digest_node(Types *types, const Node *node, Digest *digest, Error *error);
/* The same with its parameters as literals, as a run's digest was before there were any. */
bool digest_node_embedding(Types *types, const Node *node, Digest *digest, Error *error);

/* Start from {0}, and end with memory_free(items). */
typedef struct {
  Digest *items;
  size_t count, capacity;
  /* Optional: is also given each stage's bytes. */
  bool (*take)(void *state, String bytes, Error *error);
  void *state;
} Digests;

/* Adds that of each stage of the function, as a worker or a site is sent it. */
bool digest_stages(Types *types, const Node *lambda, Digests *digests, Error *error);

#endif
