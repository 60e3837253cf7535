/* What clients remember between rounds, as records in a file, so that it may exceed main memory.
 * If there is little of it, it is written only for a checkpoint.
 *
 * A record is never overwritten while a table names it. A round writes to free slots, and the table
 * that a checkpoint holds stays true for as long as that checkpoint is kept. */
#ifndef HANSA_CLIENTS_MEMORIES_H
#define HANSA_CLIENTS_MEMORIES_H

#include "values/value.h"

enum { KEPT_CHECKPOINTS = 2 };

/* A table has one for each client. */
typedef struct {
  uint32_t slot; /* counting from 1; 0 if the client has not taken part */
  uint32_t checksum;
} MemoryEntry;

typedef struct Memories Memories;

/* Every client starts with `first`, whose type holds only tensors of known shapes. With no path,
 * any file has no name, and nothing may be flushed. */
Memories *memories_create(const Type *type, Value *first, size_t client_count, const char *path,
                          Error *error);
/* Accepts NULL. */
void memories_destroy(Memories *memories);

/* Thread-safe. */
Value *memories_load(const Memories *memories, uint32_t client, Error *error);
/* Keeps a round's {memory}@CLIENTS: all of it, or on failure none. */
bool memories_commit(Memories *memories, const uint32_t *cohort, size_t count, const Value *values,
                     Error *error);

/* The current table, once its records are safely on disk. */
const MemoryEntry *memories_flush(Memories *memories, Error *error);
/* Whether the file holds the table's records, unharmed. */
bool memories_verify(const Memories *memories, const MemoryEntry *table, Error *error);
/* Says that a checkpoint now holds the table, which also becomes the current one. The oldest of
 * more than KEPT_CHECKPOINTS is let go. */
bool memories_keep(Memories *memories, const MemoryEntry *table, Error *error);

#endif
