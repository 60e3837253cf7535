/* An executor in another process. A call costs a fixed number of messages, and returns at once. */
#ifndef HANSA_SERVICE_REMOTE_H
#define HANSA_SERVICE_REMOTE_H

#include "runtime/executor.h"
#include "service/link.h"

/* The link outlives it. It sends nothing until it is used, and starts afresh if the other end has.
 */
Executor *remote_executor(Engine *engine, const Link *link, size_t client_count, Error *error);

enum { MAX_ID_BYTES = 128 };

/* How the other end knows a value. It must not move. */
typedef struct {
  Wire__Id executor, value;
  char executor_text[MAX_ID_BYTES], value_text[MAX_ID_BYTES];
  Limit limit; /* what is left of the deadline of the call that makes it */
} Address;

bool remote_address(Executor *executor, Handle handle, Address *address, Error *error);

#endif
