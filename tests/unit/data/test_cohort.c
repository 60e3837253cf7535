#include "data/split/cohort.h"
#include "data/support.h"

TestSuite(cohort, .init = data_test_start, .fini = data_test_end);

Test(cohort, every_ordered_pair_is_equally_likely) {
  Error error = {0};
  Cohorts *cohorts = cohorts_sample(5, 2, 7, &error);
  int seen[5][5] = {{0}};
  for (size_t round = 0, count; round < 40000; round++) {
    const uint32_t *members = cohorts_round(cohorts, round, &count);
    seen[members[0]][members[1]]++;
  }
  for (int a = 0; a < 5; a++)
    for (int b = 0; b < 5; b++) assert_near(seen[a][b], a == b ? 0 : 2000, a == b ? 0 : 200);
  cohorts_destroy(cohorts);
}

Test(cohort, a_round_of_two_billion_clients_depends_on_no_other_round) {
  Error error = {0};
  Cohorts *cohorts = cohorts_sample(2000000000, 100, 1, &error);
  size_t count;
  uint32_t first[100];
  memcpy(first, cohorts_round(cohorts, 9, &count), sizeof first);
  cr_assert(count == 100 && memcmp(first, cohorts_round(cohorts, 3, &count), sizeof first) != 0);
  cr_assert_arr_eq(first, cohorts_round(cohorts, 9, &count), sizeof first);
  cohorts_destroy(cohorts);
}

Test(cohort, files_name_clients_by_id) {
  const Dataset *data = load((DataOptions){.paths = NAMES("synthetic")});
  const char *paths[] = {write_text("c.txt", "\ufeff3 99\r\n\r\n10, 2\r\n"),
                         write_npy("c.npy", "<i8", "2, 2", (int64_t[]){3, 99, 10, 2}, 32)};
  Error error = {0};
  for (size_t i = 0, count; i < COUNT_OF(paths); i++) {
    Cohorts *cohorts = cohorts_read(paths[i], data, &error);
    cr_assert(cohorts != NULL && cohorts_round_count(cohorts) == 2, "%s", error.message);
    cr_assert_arr_eq(cohorts_round(cohorts, 1, &count), ((uint32_t[]){10, 2}), 8);
    cr_assert(count == 2 && cohorts_largest(cohorts) == 2);
    cohorts_destroy(cohorts);
  }
  cr_assert(cohorts_read(write_text("c.txt", "1\n2 2"), data, &error) == NULL);
  cr_assert_str_eq(error.message, "round 2 of 'c.txt' names client '2' twice");
  cr_assert(cohorts_read(write_text("c.txt", "007"), data, &error) == NULL);
  cr_assert_str_eq(error.message, "round 1 of 'c.txt' names '007', which is not a client");
}
