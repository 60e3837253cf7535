#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "base/threads/pool.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

/* `files` is names and contents in turn, and ends with NULL. */
static size_t quota_with(const char *membership, const char *const *files) {
  char root[] = "/tmp/hansa-cgroup-XXXXXX";
  cr_assert_not_null(mkdtemp(root));
  Error error = {0};
  Path own = file_path(root, "membership");
  cr_assert(file_replace(own.text, membership, strlen(membership), &error));
  for (; *files != NULL; files += 2) {
    Path path = file_path(root, files[0]), folder = path;
    *strrchr(folder.text, '/') = '\0';
    cr_assert(file_make_folders(folder.text, &error) &&
              file_replace(path.text, files[1], strlen(files[1]), &error));
  }
  size_t quota = cgroup_core_quota(own.text, root);
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  return quota;
}

#define QUOTA(membership, ...) quota_with(membership, (const char *[]){__VA_ARGS__, NULL})

Test(process, a_version_2_quota_is_the_least_on_the_way_up) {
  cr_expect_eq(QUOTA("0::/\n", "cpu.max", "max 100000\n"), SIZE_MAX);
  cr_expect_eq(QUOTA("0::/\n", "cpu.max", "250000 100000\n"), 3);
  cr_expect_eq(QUOTA("0::/\n", "cpu.max", "1000 100000\n"), 1);
  cr_expect_eq(QUOTA("0::/a/b\n", "a/b/cpu.max", "max 100000\n", "a/cpu.max", "200000 50000\n",
                     "other/cpu.max", "1 100000\n"),
               4);
  cr_expect_eq(QUOTA("0::/a/b\n", "a/b/cpu.max", "200000 100000\n", "cpu.max", "800000 100000\n"),
               2);
  cr_expect_eq(QUOTA("nonsense\n0::/\n", "cpu.max", "5 0\n"), SIZE_MAX);
}

Test(process, a_version_1_quota_is_found_from_inside_a_container) {
  static const char membership[] = "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc/job\n0::/\n";
  cr_expect_eq(QUOTA(membership, "cpu,cpuacct/cpu.cfs_quota_us", "600000\n",
                     "cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
               6);
  cr_expect_eq(QUOTA(membership, "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us",
                     "100000\n", "cpu/job/cpu.cfs_quota_us", "150000\n",
                     "cpu/job/cpu.cfs_period_us", "100000\n"),
               2);
  cr_expect_eq(
      QUOTA(membership, "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n"),
      SIZE_MAX);
}

Test(process, the_default_pool_keeps_to_the_affinity_mask) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
  Pool *pool = pool_create(0, &(Error){0});
  cr_expect_eq(pool_thread_count(pool), 1);
  pool_destroy(pool);
}
