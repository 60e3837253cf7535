/* Finds, by their digests, the frozen weights that a host has attached to a job. */
#ifndef HANSA_PROGRAMS_ATTACHED_PARAMETERS_H
#define HANSA_PROGRAMS_ATTACHED_PARAMETERS_H

#include "data/attachments.h"
#include "ir/parameter.h"

/* It borrows the tensors, and its list lives in the arena. */
typedef struct {
  FrozenTensor *items;
  size_t count;
} AttachedParameters;

/* The attachments may be NULL. */
bool attached_parameters_list(const Attachments *attachments, Arena *arena,
                              AttachedParameters *found, Error *error);
/* Gives NULL if none has that digest. */
Value *attached_parameters_find(const AttachedParameters *attached, const Digest *digest);

#endif
