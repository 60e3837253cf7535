/* Finds where numbers belong in a sorted vector. */
#ifndef HANSA_KERNELS_SEARCH_H
#define HANSA_KERNELS_SEARCH_H

#include "kernels/reduce.h"

typedef struct {
  DType dtype;         /* FLOAT, int32 or int64 */
  size_t sorted_count; /* below 2^31 */
  size_t value_count;
} Search;

/* Whatever the vector's order, each answer is from 0 to its length. */
void search_run(const Search *search, int32_t *out, const void *sorted, const void *values);

#endif
