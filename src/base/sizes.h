/* Arithmetic on counts and sizes. */
#ifndef HANSA_BASE_SIZES_H
#define HANSA_BASE_SIZES_H

#include <stddef.h>

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t divide_up(size_t a, size_t b) { return a / b + (a % b != 0); }
static inline size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

#endif
