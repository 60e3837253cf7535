/* Runs each test in a forked process. */
#include <sys/wait.h>
#include <unistd.h>

#include "criterion/criterion.h"

typedef struct {
  const char *name;
  void (*run)(void);
  const Suite *suite;
} Case;

static Case tests[1000];
static size_t test_count;

void add_test(const char *name, void (*run)(void), const Suite *suite) {
  tests[test_count++] = (Case){name, run, suite};
}

static int run_test(const Case *test) {
  if (test->suite->init != NULL) test->suite->init();
  test->run();
  if (test->suite->fini != NULL) test->suite->fini();
  return 0;
}

int main(void) {
  size_t passed = 0;
  for (size_t i = 0; i < test_count; i++) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) return run_test(&tests[i]);
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0) printf("\n%s failed\n", tests[i].name);
    passed += status == 0;
  }
  printf("%zu of %zu tests passed\n", passed, test_count);
  return passed == 0 || passed != test_count;
}
