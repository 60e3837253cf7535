/* The little of Criterion that the tests of the kernels and of hansa.h use. The real one starts
 * each test as a new program with memory at a random address, which qemu-user and TSan cannot
 * follow. */
#ifndef HANSA_TESTS_FORKING_CRITERION_H
#define HANSA_TESTS_FORKING_CRITERION_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  void (*init)(void), (*fini)(void);
} Suite;

void add_test(const char *name, void (*run)(void), const Suite *suite);

/* One for each file, which TestSuite may fill in. */
static Suite own_suite __attribute__((unused));

#define TestSuite(suite, ...) static Suite own_suite = {__VA_ARGS__}
#define Test(suite, name)                                                                          \
  static void name(void);                                                                          \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name, &own_suite); } \
  static void name(void)

#define cr_assert_fail(...) (printf("%s:%d: ", __FILE__, __LINE__), printf(__VA_ARGS__), exit(1))
#define cr_assert(holds, ...) ((holds) ? (void)0 : cr_assert_fail("%s", #holds))
#define cr_assert_not(holds, ...) cr_assert(!(holds))
#define cr_assert_null(pointer, ...) cr_assert((pointer) == NULL)
#define cr_assert_not_null(pointer, ...) cr_assert((pointer) != NULL)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b))
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b))
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0)
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0)

#define cr_expect cr_assert
#define cr_expect_not cr_assert_not
#define cr_expect_null cr_assert_null
#define cr_expect_not_null cr_assert_not_null
#define cr_expect_eq cr_assert_eq
#define cr_expect_neq cr_assert_neq
#define cr_expect_str_eq cr_assert_str_eq
#define cr_expect_gt(a, b, ...) cr_assert((a) > (b))
#define cr_expect_geq(a, b, ...) cr_assert((a) >= (b))

#endif
