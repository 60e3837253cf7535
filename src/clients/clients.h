/* Presents a data set's clients to a training program as a value at CLIENTS. A client's batches are
 * made only while that client runs. */
#ifndef HANSA_CLIENTS_CLIENTS_H
#define HANSA_CLIENTS_CLIENTS_H

#include "clients/memories.h"
#include "jobs/train_request.h"
#include "programs/client_type.h"

/* It must not move while a value made from it lives. */
typedef struct {
  const Dataset *dataset;
  Batching training, testing;
  RandomKey key;
  double dropout_rate, straggler_rate;
  bool is_site;      /* all of the one client's test rows are one block */
  bool has_min_rows; /* see client_type */
  int32_t min_rows;
  const Type *memory_type;
  Memories *memories;  /* NULL if that type has no leaves, or the memory is elsewhere */
  Value *first_memory; /* in place of that, where sites keep their own */
  /* Of the round, and set by clients_of_round: */
  LIST(uint32_t) cohort; /* those who did not drop out */
  RandomKey program_key, shuffle_key, straggler_key, dropout_key;
} Clients;

/* Sets how the data set's clients make batches, and where their keys come from. */
void clients_start(Clients *clients, const Dataset *dataset, const ClientOptions *options,
                   const Type *memory_type);
/* For an algorithm that keeps a cache. Each client then has `min_rows`, and its rows in order. */
void clients_prepare_for_cache(Clients *clients, size_t min_rows);
void clients_destroy(Clients *clients);

/* The value from the last call of either must have been released. The second pairs each of the
 * data set's clients with its own test rows. */
Value *clients_of_round(Clients *clients, size_t round, const uint32_t *cohort, size_t count,
                        Error *error);
Value *clients_with_tests(Clients *clients, size_t round, Error *error);

/* The test rows as {batches}@CLIENTS, cut into blocks that have nothing to do with their owners.
 * If the task compares rows, a block is one owner's rows, or all of them if they have no owners. */
Value *clients_of_test(Clients *clients, Error *error);
/* ---- One at a time, for those who are told which clients to make ---- */

typedef enum { ROLE_ROUND, ROLE_PERSONAL_TEST, ROLE_TEST } Role;

void clients_set_round(Clients *clients, size_t round);
/* How many there are to choose from: clients, or blocks of test rows. */
size_t clients_count(const Clients *clients, Role role);
/* A member of one of the three values above. Takes the memory, which a test block has none of. */
Value *clients_member(const Clients *clients, Role role, uint32_t number, Value *memory,
                      Error *error);
Value *clients_memory(const Clients *clients, uint32_t client, Error *error);

#endif
