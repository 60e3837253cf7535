/* What a process that serves executors adds of its own: data, and rules about it. */
#ifndef HANSA_SERVICE_HOST_H
#define HANSA_SERVICE_HOST_H

#include "privacy/masking.h"

/* Something worked out from a site's rows, as it is about to leave. */
typedef struct {
  const Type *type;
  const Value *permit; /* of the rows behind it, or NULL */
  bool is_masked;
  String bytes; /* the whole reply */
} Release;

/* Every function is optional, and may be called from several threads at once. */
typedef struct Host {
  const char *name; /* of a site. A site gives out no value at the clients */
  bool requires_masking, has_budget;
  size_t min_rows;
  Resolver externals; /* only a worker has one */
  /* Gives the peers of a secure sum, which last as long as the host, or refuses the sum. */
  Roster *(*find_roster)(struct Host *host, Error *error);
  /* Sees each program when it arrives, and may refuse it. */
  bool (*inspect)(struct Host *host, Value *computation, const Digest *digest, Error *error);
  /* Sees it again before each call, with the permit of the call's argument, or NULL. */
  bool (*admit)(struct Host *host, Value *computation, const Digest *digest, const Value *permit,
                Error *error);
  /* Gives the clients that a request names, which must be of exactly that type. It may set a
   * permit: a string that stays with them, and with every value that is made from them. */
  Value *(*resolve)(struct Host *host, const Wire__ClientRequest *request, const Type *type,
                    Value **permit, Error *error);
  bool (*propose)(struct Host *host, const Wire__Proposal *proposal, Error *error);
  /* Gives text for memory_free. */
  char *(*column_list)(struct Host *host, const Wire__ClientRequest *request, Error *error);
  /* The memory and its type are NULL if the run is to be forgotten. */
  bool (*keep)(struct Host *host, const Wire__Keep *request, Value *memory, const Type *type,
               Error *error);
  /* Gives a parameter that the host has itself, which callers then need not send, or NULL. It lasts
   * as long as the host. */
  Value *(*find_parameter)(struct Host *host, const Digest *digest);
  /* Records it. If this fails, it does not leave. */
  bool (*record)(struct Host *host, const Release *release, Error *error);
  /* Rewrites an error that came from touching the data, before the caller sees it. */
  void (*conceal)(struct Host *host, Error *error);
} Host;

/* Gives a value the permit of one of its parts, which may be NULL. Refuses to mix two that differ.
 */
bool permit_inherit(Value **permit, Value *of_part, Error *error);

#endif
