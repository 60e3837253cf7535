/* Programs that hold their own expectations: see script.h. */
#include <criterion/criterion.h>

#include "lang/script.h"

#define PROGRAM(name)                                                                              \
  Test(lang, name) {                                                                               \
    cr_assert_gt(script_check_file("tests/unit/lang/programs/" #name ".hansa"), 0);                \
  }

PROGRAM(values)
PROGRAM(functions)
PROGRAM(control)
PROGRAM(gradients)
PROGRAM(placements)
PROGRAM(custom_placements)
PROGRAM(modules)
PROGRAM(prelude)
PROGRAM(mistakes)
PROGRAM(processes)
