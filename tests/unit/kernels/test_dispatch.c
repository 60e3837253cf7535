#include <cblas.h>
#include <stdlib.h>

#include "trial.h"

Test(kernels, openblas_is_left_with_one_thread) {
  openblas_set_num_threads(2);
  cr_assert(kernels_start(&(Error){0}));
  cr_assert_eq(openblas_get_num_threads(), 1);
}

Test(kernels, the_environment_limits_the_instruction_set) {
  setenv("HANSA_INSTRUCTIONS", "portable", 1);
  cr_assert(kernels_start(&(Error){0}));
  cr_assert_eq(kernels_instruction_set(), INSTRUCTIONS_PORTABLE);
}

Test(kernels, the_best_instruction_set_is_the_default) {
  unsetenv("HANSA_INSTRUCTIONS");
  cr_assert(kernels_start(&(Error){0}));
  InstructionSet chosen = kernels_instruction_set();
  cr_assert(chosen == INSTRUCTIONS_AVX512 || !kernels_use(chosen + 1));
}

Test(kernels, an_unknown_instruction_set_is_refused) {
  setenv("HANSA_INSTRUCTIONS", "sse9", 1);
  Error error = {0};
  cr_assert_not(kernels_start(&error));
  cr_assert(strstr(error.message, "sse9") && strstr(error.hint, "avx2"));
}
