#include "kernels/sort.h"

#include <math.h>
#include <stdlib.h>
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

/* Unless `places` is NULL, each moves with its key. Equal keys keep their order. */
typedef struct {
  uint64_t *keys;
  int32_t *places;
} Items;

static inline void move_item(Items to, size_t at, Items from, size_t index) {
  to.keys[at] = from.keys[index];
  if (from.places != NULL) to.places[at] = from.places[index];
}

static void insertion_sort(Items items, Items spare, size_t count) {
  for (size_t next = 1; next < count; next++) {
    uint64_t key = items.keys[next];
    size_t at = next;
    move_item(spare, 0, items, next);
    for (; at > 0 && items.keys[at - 1] > key; at--) move_item(items, at, items, at - 1);
    move_item(items, at, spare, 0);
  }
}

/* Gives whichever of the two holds the result. */
static Items sort_items(DType dtype, Items items, Items spare, size_t count) {
  if (count <= SHORT_RUN) {
    insertion_sort(items, spare, count);
    return items;
  }
  /* Whole numbers leave many digits the same in every key. */
  uint64_t varying = 0;
  for (size_t i = 1; i < count; i++) varying |= items.keys[i] ^ items.keys[0];
  /* A float32 leaves the low 29 bits of a double empty. */
  for (int shift = dtype == DTYPE_FLOAT32 ? 24 : 0; shift < 64; shift += 8) {
    if ((varying >> shift) % DIGITS == 0) continue;
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[(items.keys[i] >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
      move_item(spare, starts[(items.keys[i] >> shift) % DIGITS]++, items, i);
    Items sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

void sort_run(DType dtype, AxisView view, void *out, const void *input, void *scratch) {
  Items items = {scratch, NULL}, spare = {items.keys + view.extent, NULL};
  bool single = dtype == DTYPE_FLOAT32;
  for (size_t lane = 0; lane < view.outer * view.inner; lane++) {
    size_t first = lane_start(view, lane);
    for (size_t i = 0, at = first; i < view.extent; i++, at += view.inner)
      items.keys[i] = key_of(single ? ((const float *)input)[at] : ((const double *)input)[at]);
    const uint64_t *keys = sort_items(dtype, items, spare, view.extent).keys;
    for (size_t i = 0, at = first; i < view.extent; i++, at += view.inner)
      if (single)
        ((float *)out)[at] = (float)number_of(keys[i]);
      else
        ((double *)out)[at] = number_of(keys[i]);
  }
}

/* Adding 0 makes -0 equal to 0. */
static uint64_t key_at(DType dtype, const void *input, size_t at) {
  switch (dtype) {
  case DTYPE_FLOAT32: return key_of(((const float *)input)[at] + 0.0);
  case DTYPE_FLOAT64: return key_of(((const double *)input)[at] + 0.0);
  case DTYPE_INT32: return (uint64_t)((const int32_t *)input)[at] - (uint64_t)INT32_MIN;
  default: return (uint64_t)((const int64_t *)input)[at] - (uint64_t)INT64_MIN;
  }
}

void argsort_run(DType dtype, AxisView view, int32_t *out, const void *input, void *scratch) {
  uint64_t *keys = scratch;
  int32_t *places = (int32_t *)(keys + 2 * view.extent);
  Items items = {keys, places}, spare = {keys + view.extent, places + view.extent};
  for (size_t lane = 0; lane < view.outer * view.inner; lane++) {
    size_t first = lane_start(view, lane);
    for (size_t i = 0; i < view.extent; i++) {
      keys[i] = key_at(dtype, input, first + i * view.inner);
      places[i] = (int32_t)i;
    }
    const int32_t *sorted = sort_items(dtype, items, spare, view.extent).places;
    for (size_t i = 0; i < view.extent; i++) out[first + i * view.inner] = sorted[i];
  }
}

/* ---- In place ---- */

static int compare_floats(const void *first, const void *second) {
  float a = *(const float *)first, b = *(const float *)second;
  return (a > b) - (a < b);
}

static int compare_doubles(const void *first, const void *second) {
  double a = *(const double *)first, b = *(const double *)second;
  return (a > b) - (a < b);
}

static int compare_sizes(const void *first, const void *second) {
  size_t a = *(const size_t *)first, b = *(const size_t *)second;
  return (a > b) - (a < b);
}

void sort_floats(float *numbers, size_t count) {
  if (count > 0) qsort(numbers, count, sizeof *numbers, compare_floats);
}

void sort_doubles(double *numbers, size_t count) {
  if (count > 0) qsort(numbers, count, sizeof *numbers, compare_doubles);
}

void sort_sizes(size_t *numbers, size_t count) {
  if (count > 0) qsort(numbers, count, sizeof *numbers, compare_sizes);
}
