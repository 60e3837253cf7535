/* Prints the first few of the unit tests' random programs, with a form feed after each. */
#include <stdio.h>
#include <stdlib.h>

#include "api/random_program.h"
#include "base/memory.h"

int main(int count, char **words) {
  for (uint64_t seed = 0; count == 2 && seed < strtoull(words[1], NULL, 10); seed++) {
    char *source = random_program(seed, seed % 2 == 1).source;
    printf("%s\f", source);
    memory_free(source);
  }
  return count != 2;
}
