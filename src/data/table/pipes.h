/* Keeps in memory what was read from pipes, since a table may be read more than once. */
#ifndef HANSA_DATA_TABLE_PIPES_H
#define HANSA_DATA_TABLE_PIPES_H

#include "data/attachments.h"

/* Start from {0}, and end with attachments_destroy(&pipes.contents). */
typedef struct Pipes {
  Attachments contents;
} Pipes;

/* Gives the bytes as they came, or NULL for a file that can be opened again. */
bool pipes_read(Pipes *pipes, const char *path, const Value **bytes, Error *error);

#endif
