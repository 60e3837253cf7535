#include "kernels/dispatch.h"

#include <cblas.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/variant.h"

/* Only the pthread build of OpenBLAS has it. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

static const char *const set_names[] = {"portable", "avx2", "avx512"};
static const Variant *const float32_variants[COUNT_OF(set_names)] = {
    &variant_portable,
#ifdef __x86_64__
    &variant_avx2,
    &variant_avx512,
#endif
};

/* The processor and OpenBLAS belong to the whole process, and so does this choice. */
static _Atomic InstructionSet current_set;
static pthread_once_t started = PTHREAD_ONCE_INIT;

static InstructionSet best_set(void) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return INSTRUCTIONS_PORTABLE;
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? INSTRUCTIONS_AVX512 : INSTRUCTIONS_AVX2;
#else
  return INSTRUCTIONS_PORTABLE;
#endif
}

static bool find_limit(const char *name, InstructionSet *limit) {
  *limit = INSTRUCTIONS_AVX512;
  if (name == NULL || name[0] == '\0') return true;
  for (*limit = 0; *limit < COUNT_OF(set_names); ++*limit)
    if (strcmp(name, set_names[*limit]) == 0) return true;
  return false;
}

static void start_once(void) {
  InstructionSet limit;
  find_limit(getenv("HANSA_INSTRUCTIONS"), &limit);
  if (!kernels_use(limit)) kernels_use(best_set());
  /* Our threads each run their own products, and OpenBLAS's would fight them for the cores.
   * Even unused they spin for a tenth of a second. It starts them again if it is asked for more. */
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != NULL) blas_thread_shutdown_();
}

bool kernels_start(Error *error) {
  const char *name = getenv("HANSA_INSTRUCTIONS");
  InstructionSet limit;
  if (!find_limit(name, &limit)) {
    error_set(error, HANSA_USAGE_ERROR,
              "HANSA_INSTRUCTIONS is '%s', which is not an instruction set", name);
    return fail_hint(error, "set it to portable, avx2 or avx512, or unset it");
  }
  if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) {
    error_set(error, HANSA_SYSTEM_ERROR,
              "the serial build of OpenBLAS is loaded, which gives wrong results under threads");
    return fail_hint(error, "install its pthread build (libopenblas0-pthread on Debian or Ubuntu)");
  }
  pthread_once(&started, start_once);
  return true;
}

InstructionSet kernels_instruction_set(void) {
  return atomic_load_explicit(&current_set, memory_order_relaxed);
}

bool kernels_have_bfloat16(void) {
#ifdef __x86_64__
  return kernels_instruction_set() == INSTRUCTIONS_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

const char *instruction_set_name(InstructionSet set) { return set_names[set]; }

bool kernels_use(InstructionSet set) {
  if (set > best_set()) return false;
  atomic_store_explicit(&current_set, set, memory_order_relaxed);
  return true;
}

const Variant *variant_for(DType dtype) {
  return dtype == DTYPE_FLOAT32 ? float32_variants[kernels_instruction_set()] : &variant_float64;
}
