/* What a host lends to a job in memory, under names that options use in place of files'. */
#ifndef HANSA_DATA_ATTACHMENTS_H
#define HANSA_DATA_ATTACHMENTS_H

#include "base/list.h"
#include "values/value.h"

typedef struct {
  char *name;
  Value *tensor;      /* an array, or the bytes of a table; NULL for a module */
  HansaEmitter *emit; /* makes the module */
  void *state;
} Attachment;

/* Start from {0}. */
typedef LIST(Attachment) Attachments;

/* Copies the name and retains the tensor. Replaces any attachment of that name. */
bool attachments_put(Attachments *attachments, const char *name, Attachment attachment,
                     Error *error);
void attachments_destroy(Attachments *attachments);

/* Whether it is a tensor that stands in for a frozen weight. */
bool attachment_is_parameter(const Attachment *attachment);

/* Whether the path, or anything in it, is attached. The attachments may be NULL. */
bool attachments_hold(const Attachments *attachments, const char *path);

/* Each accepts NULL for the attachments, and gives NULL if there is no such thing. */
const Value *attached_tensor(const Attachments *attachments, const char *name);
const Attachment *attached_module(const Attachments *attachments, const char *name);

#endif
