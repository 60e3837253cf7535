/* How a kernel's work falls into rows that need nothing of one another, so that it can be done a
 * few rows at a time while they are in the cache, or on several threads. */
#ifndef HANSA_KERNELS_ROW_SPLIT_H
#define HANSA_KERNELS_ROW_SPLIT_H

#include <stdbool.h>
#include <stddef.h>

/* A tensor that has the rows is that many equal stretches of memory. The result has them, unless
 * the kernel adds. */
typedef struct {
  size_t count;      /* 0 if the work does not divide */
  size_t groups;     /* equal runs of rows, at least 1. A call stays within one */
  size_t least;      /* a call with fewer rows is slow */
  unsigned operands; /* bit i: operand i has the rows. The others are read whole */
  bool repeats;      /* the rows of a group are all alike */
  bool adds;         /* the result has a part for each group, onto which a call adds its rows */
} RowSplit;

/* In a call for a span, whatever has the rows is given from the first row of the span. */
typedef struct {
  size_t first, count;
} RowSpan;

/* In elements. A shorter group would cost more in calls than in arithmetic, and a longer row would
 * leave the second cache. */
enum { SHORTEST_GROUP = 256, LONGEST_ROW = 64 * 1024 };

#endif
