#include "site/local_user.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ESTABLISHED = 1 };

/* Counts the connections from one port to the other: all of them, and this user's. */
static void count_sockets(const char *table, unsigned long from, unsigned long to, size_t *all,
                          size_t *own) {
  FILE *file = fopen(table, "re");
  char line[512], local[5], remote[5], state[3], user[11];
  while (file != NULL && fgets(line, sizeof line, file) != NULL) {
    if (sscanf(line, "%*s %*[0-9A-F]:%4s %*[0-9A-F]:%4s %2s %*s %*s %*s %10s", local, remote, state,
               user) != 4 ||
        strtoul(local, NULL, 16) != from || strtoul(remote, NULL, 16) != to ||
        strtoul(state, NULL, 16) != ESTABLISHED)
      continue;
    ++*all;
    *own += strtoul(user, NULL, 10) == geteuid();
  }
  if (file != NULL) fclose(file);
}

bool local_user_is_own(const char *caller, int port) {
  const char *colon = strrchr(caller, ':');
  unsigned long from = colon != NULL ? strtoul(colon + 1, NULL, 10) : 0;
  size_t all = 0, own = 0;
  count_sockets("/proc/net/tcp", from, (unsigned long)port, &all, &own);
  count_sockets("/proc/net/tcp6", from, (unsigned long)port, &all, &own);
  return all > 0 && own == all;
}
