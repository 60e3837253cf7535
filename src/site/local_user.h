/* Tells which user of this machine is at the other end of a loopback connection. */
#ifndef HANSA_SITE_LOCAL_USER_H
#define HANSA_SITE_LOCAL_USER_H

#include <stdbool.h>

/* Whether the kernel lists the socket behind a caller's address, as gRPC writes that, and lists it
 * as this process's own user's. `port` is the one that is listened on. */
bool local_user_is_own(const char *caller, int port);

#endif
