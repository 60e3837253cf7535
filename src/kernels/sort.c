#include "kernels/sort.h"

#include <math.h>
#include <string.h>

enum { SHORT_RUN = 96, DIGITS = 256 };

/* Keys are unsigned numbers in the order of the floats. */
static uint64_t key_of(double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  return isnan(number) ? UINT64_MAX : bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static double number_of(uint64_t key) {
  uint64_t bits = key >> 63 ? key & ~(UINT64_C(1) << 63) : ~key;
  double number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

static void insertion_sort(uint64_t *keys, size_t count) {
  for (size_t next = 1; next < count; next++) {
    uint64_t key = keys[next];
    size_t at = next;
    for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

/* An even number of passes leaves the keys where they started. */
static void radix_sort(uint64_t *keys, uint64_t *spare, size_t count, int first_bit) {
  for (int shift = first_bit; shift < 64; shift += 8) {
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[(keys[i] >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++) spare[starts[(keys[i] >> shift) % DIGITS]++] = keys[i];
    uint64_t *sorted = spare;
    spare = keys;
    keys = sorted;
  }
}

void sort_run(DType dtype, AxisView view, void *out, const void *input, void *scratch) {
  uint64_t *keys = scratch;
  bool single = dtype == DTYPE_FLOAT32;
  for (size_t lane = 0; lane < view.outer * view.inner; lane++) {
    size_t first = lane / view.inner * view.extent * view.inner + lane % view.inner;
    for (size_t i = 0, at = first; i < view.extent; i++, at += view.inner)
      keys[i] = key_of(single ? ((const float *)input)[at] : ((const double *)input)[at]);
    /* A float32 leaves the low 29 bits of a double empty. */
    if (view.extent > SHORT_RUN)
      radix_sort(keys, keys + view.extent, view.extent, single ? 16 : 0);
    else
      insertion_sort(keys, view.extent);
    for (size_t i = 0, at = first; i < view.extent; i++, at += view.inner)
      if (single)
        ((float *)out)[at] = (float)number_of(keys[i]);
      else
        ((double *)out)[at] = number_of(keys[i]);
  }
}
