/* The linker sends Hansa's allocations here, where a chosen one fails. */
#ifndef HANSA_TESTS_FAULTS_ALLOCATOR_H
#define HANSA_TESTS_FAULTS_ALLOCATOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
  size_t fail_at;  /* counting from 1; 0 for none */
  bool persistent; /* all later ones fail too */
  int depth;       /* of the callers that tell allocations apart; 0 if all differ */
  atomic_size_t calls;
  size_t live_blocks;
} FaultPlan;

enum { MAX_CALLS = 1 << 22 };

extern FaultPlan fault_plan;
/* Set by a run in which none fails. */
extern bool worth_failing[MAX_CALLS];

#endif
