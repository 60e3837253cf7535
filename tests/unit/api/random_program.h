/* Draws well-typed rounds over integers, (int32@SERVER, {int32}@CLIENTS) -> ..., as source text,
 * and knows from how it drew them which forms they fit. */
#ifndef HANSA_TESTS_API_RANDOM_PROGRAM_H
#define HANSA_TESTS_API_RANDOM_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

/* What a value has been through. */
enum {
  TOOK_TOTAL = 1,
  TOOK_SECURE_SUM = 2,
  TOOK_COLLECT = 4,
  TOOK_SELECT = 8,
  TOOK_BROADCAST_OF_TOTAL = 16,
  TOOK_TOTAL_OF_TOTAL = 32
};

typedef struct {
  char *source; /* for memory_free */
  unsigned history;
} RandomProgram;

/* Its results are two values at the server, or one at the clients. */
RandomProgram random_program(uint64_t seed, bool at_clients);

#endif
