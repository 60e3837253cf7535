/* What Hansa needs to know of the process that it runs in, which may be a host's. */
#ifndef HANSA_BASE_PROCESS_H
#define HANSA_BASE_PROCESS_H

#include <stddef.h>

/* Opens /dev/null in place of any standard stream that is closed. Otherwise the next file to be
 * opened would take the stream's number, and get whatever is printed. */
void process_fill_standard_streams(void);

/* A number that differs in a forked child, where the parent's other threads do not exist. It is
 * never 0. */
size_t process_generation(void);

/* How many threads can be kept busy, given the affinity mask and any cgroup's quota. */
size_t process_core_count(void);

typedef struct {
  char text[65];
} UserName;

/* Of the user who runs it, or who ran sudo. It is a number if that user has no name. */
UserName process_user_name(void);

/* Raises the limit on open files as far as it may go, for a server with many connections. */
void process_allow_many_files(void);
/* The least quota of the process's cgroup and those above it, in cores and rounded up, or SIZE_MAX.
 * `membership` is laid out as /proc/self/cgroup is, and `root` as /sys/fs/cgroup. */
size_t cgroup_core_quota(const char *membership, const char *root);

#endif
