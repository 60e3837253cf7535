/* Chooses the instruction set at run time.
 *
 * Every kernel in this folder works on dense row-major buffers, allocates nothing and is
 * thread-safe. Buffers need only their dtype's alignment, and the bits of a result never depend on
 * alignment. Scratch space is 64-byte aligned. Any count may be 0. */
#ifndef HANSA_KERNELS_DISPATCH_H
#define HANSA_KERNELS_DISPATCH_H

#include "base/error.h"

typedef enum { INSTRUCTIONS_PORTABLE, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512 } InstructionSet;

/* Call before any kernel; later calls are cheap. Picks the best set that the processor has, at most
 * the one that HANSA_INSTRUCTIONS names, and checks that OpenBLAS is safe to call from threads. */
bool kernels_start(Error *error);
InstructionSet kernels_instruction_set(void);
/* Whether that set, on this processor, multiplies bfloat16. */
bool kernels_have_bfloat16(void);
/* "portable", "avx2" or "avx512". */
const char *instruction_set_name(InstructionSet set);
/* Switches sets, while no kernel is running. False if the processor lacks it. */
bool kernels_use(InstructionSet set);

#endif
