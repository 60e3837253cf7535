/* Reads which proxy the environment names for HTTPS, as curl does. gRPC would read only the
 * variables that are in lower case, and would pass a proxy by in silence if it did not like the
 * URL.
 */
#ifndef HANSA_SITE_JOINING_PROXY_H
#define HANSA_SITE_JOINING_PROXY_H

#include "base/arena.h"
#include "service/transport.h"

/* Sets the proxy and its header, in the arena. There is none if the address is to be reached
 * directly. */
bool proxy_find(const char *address, Arena *arena, Tls *tls, Error *error);

#endif
