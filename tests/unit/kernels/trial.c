#include "trial.h"

#include <float.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/random.h"

enum { SLOT_BYTES = 16 << 20, GUARD_BYTES = 64 << 10 };
enum { OUT = TRIAL_OPERANDS, SCRATCH, FIRST_RESULT, EXPECTED, EXACT, SLOTS = EXACT + OUT };

static RandomStream stream;

size_t pick(size_t bound) { return random_below(&stream, (uint32_t)bound); }

/* Gives bytes that end `gap` before a guard page. They last until the slot is next asked for. */
static void *slot(int index, size_t byte_count, size_t gap) {
  static char *ends[SLOTS];
  if (ends[index] == NULL) {
    char *start = mmap(NULL, SLOT_BYTES + GUARD_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(start != MAP_FAILED && mprotect(start + SLOT_BYTES, GUARD_BYTES, PROT_NONE) == 0);
    ends[index] = start + SLOT_BYTES;
  }
  if (byte_count + gap > SLOT_BYTES) cr_assert_fail("%zu bytes do not fit a slot", byte_count);
  return memset(ends[index] - gap - byte_count, 0xFF, byte_count + gap);
}

void *trial_scratch(size_t byte_count) { return slot(SCRATCH, memory_round_up(byte_count), 0); }

void trial_start(Trial *trial) {
  for (int i = 0; i < TRIAL_OPERANDS; i++) {
    trial->operands[i] = slot(EXACT + i, trial->counts[i] * sizeof(double), 0);
    for (size_t at = 0; at < trial->counts[i]; at++)
      trial->operands[i][at] = (double)pick(1 << 24) * 0x1p-23 - 1;
  }
  size_t byte_count = trial->out_count * sizeof(double);
  trial->expected = memset(slot(EXPECTED, byte_count, 0), 0, byte_count);
}

static const void *run_placed(const Trial *trial, DType dtype, bool shifted) {
  size_t size = dtype_size(dtype);
  const void *operands[TRIAL_OPERANDS];
  for (int i = 0; i < TRIAL_OPERANDS; i++) {
    void *copy = slot(i, trial->counts[i] * size, shifted ? (1 + pick(15)) * size : 0);
    for (size_t at = 0; at < trial->counts[i]; at++)
      if (dtype == DTYPE_FLOAT32)
        ((float *)copy)[at] = (float)trial->operands[i][at];
      else
        ((double *)copy)[at] = trial->operands[i][at];
    operands[i] = copy;
  }
  void *out = slot(shifted ? OUT : FIRST_RESULT, trial->out_count * size,
                   shifted ? (1 + pick(15)) * size : 0);
  trial->run(trial, dtype, out, operands);
  return out;
}

static bool is_close(const Trial *trial, bool single, double actual, double expected) {
  double rounded = single ? (float)expected : expected;
  if (isnan(rounded) || isinf(rounded)) return isnan(rounded) ? isnan(actual) : actual == rounded;
  if (trial->absolute == 0 && trial->relative == 0) return actual == rounded;
  double allowed = trial->absolute + trial->relative * fabs(expected);
  allowed = single ? allowed * FLT_EPSILON + FLT_TRUE_MIN : allowed * DBL_EPSILON + DBL_TRUE_MIN;
  return fabs(actual - expected) <= allowed;
}

static void check_dtype(const Trial *trial, DType dtype) {
  bool single = dtype == DTYPE_FLOAT32;
  const char *name = single ? instruction_set_name(kernels_instruction_set()) : "float64";
  const void *out = run_placed(trial, dtype, false);
  for (size_t at = 0; at < trial->out_count; at++) {
    double actual = single ? ((const float *)out)[at] : ((const double *)out)[at];
    if (!is_close(trial, single, actual, trial->expected[at]))
      cr_assert_fail("%s, %s: element %zu is %.17g, not %.17g", trial->label, name, at, actual,
                     trial->expected[at]);
  }
  if (memcmp(out, run_placed(trial, dtype, true), trial->out_count * dtype_size(dtype)) != 0)
    cr_assert_fail("%s, %s: the bits depend on alignment", trial->label, name);
}

void trial_check(const Trial *trial) {
  Error error = {0};
  if (!kernels_start(&error)) cr_assert_fail("%s", error.message);
  for (InstructionSet set = 0; set <= INSTRUCTIONS_AVX512 && kernels_use(set); set++)
    check_dtype(trial, DTYPE_FLOAT32);
  check_dtype(trial, DTYPE_FLOAT64);
}
