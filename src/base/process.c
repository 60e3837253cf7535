#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_CORES = 8192 };

void process_fill_standard_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
    if (fcntl(stream, F_GETFD) != -1 || errno != EBADF) continue;
    /* It gets the lowest number that is free, unless another thread has just taken that. */
    int file = open("/dev/null", O_RDWR); /* NOLINT(android-cloexec-open): children inherit it */
    if (file > STDERR_FILENO) close(file);
  }
}

static size_t generation = 1;

static void count_fork(void) { generation++; }

static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

size_t process_generation(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return generation;
}

typedef struct {
  char text[64];
} Line;

/* Empty if there is no such file. */
static Line read_line(const char *folder, const char *name) {
  Line line = {""};
  FILE *file = fopen(file_path(folder, name).text, "re");
  if (file == NULL) return line;
  if (fgets(line.text, sizeof line.text, file) == NULL) line.text[0] = '\0';
  fclose(file);
  return line;
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 has a file for each. With no limit, the
 * quota is "max" or -1. */
static size_t own_quota(const char *group, bool is_version_2) {
  Line line = read_line(group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us");
  char *rest;
  long long quota = strtoll(line.text, &rest, 10),
            period =
                strtoll(is_version_2 ? rest : read_line(group, "cpu.cfs_period_us").text, NULL, 10);
  return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

static size_t least_quota(const char *mount, const char *name, bool is_version_2) {
  /* A container may see only its own part of the tree, under a name that starts higher up. */
  name += strspn(name, "/");
  while (*name != '\0' && access(file_path(mount, name).text, F_OK) != 0) {
    name += strcspn(name, "/");
    name += strspn(name, "/");
  }
  Path group = file_path(mount, name);
  size_t least = own_quota(group.text, is_version_2);
  for (char *slash; (slash = strrchr(group.text + strlen(mount), '/')) != NULL;) {
    *slash = '\0';
    size_t quota = own_quota(group.text, is_version_2);
    if (quota < least) least = quota;
  }
  return least;
}

static bool lists_cpu(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ",")) != NULL;)
    if (strcmp(name, "cpu") == 0) return true;
  return false;
}

/* A line is NUMBER:CONTROLLERS:GROUP, and version 2 lists no controllers. */
size_t cgroup_core_quota(const char *membership, const char *root) {
  FILE *file = fopen(membership, "re");
  if (file == NULL) return SIZE_MAX;
  size_t least = SIZE_MAX;
  for (char line[PATH_MAX]; fgets(line, sizeof line, file) != NULL;) {
    line[strcspn(line, "\n")] = '\0';
    char *group = line;
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (group == NULL) continue;
    bool is_version_2 = controllers[0] == '\0';
    Path mount = file_path(root, controllers);
    if (access(mount.text, F_OK) != 0) mount = file_path(root, "cpu");
    if (!is_version_2 && !lists_cpu(controllers)) continue;
    size_t quota = least_quota(is_version_2 ? root : mount.text, group, is_version_2);
    if (quota < least) least = quota;
  }
  fclose(file);
  return least;
}

size_t process_core_count(void) {
  cpu_set_t cores[MAX_CORES / CPU_SETSIZE];
  size_t count = sched_getaffinity(0, sizeof cores, cores) == 0
                     ? (size_t)CPU_COUNT_S(sizeof cores, cores)
                     : 1,
         quota = cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return count < quota ? count : quota;
}

UserName process_user_name(void) {
  struct passwd entry, *found = NULL;
  char room[4096];
  UserName name;
  const char *behind = getenv("SUDO_USER");
  getpwuid_r(getuid(), &entry, room, sizeof room, &found);
  if (behind != NULL || found != NULL)
    snprintf(name.text, sizeof name.text, "%s", behind != NULL ? behind : found->pw_name);
  else
    snprintf(name.text, sizeof name.text, "%u", getuid());
  return name;
}

void process_allow_many_files(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}
