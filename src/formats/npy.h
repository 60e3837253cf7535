/* NumPy's .npy files. */
#ifndef HANSA_FORMATS_NPY_H
#define HANSA_FORMATS_NPY_H

#include "base/arena.h"
#include "types/shape.h"

/* Row-major and in this machine's byte order. Elements of dtype str are Strings in UTF-8, each
   with a NUL after it. */
typedef struct {
  Shape shape;
  const void *elements;
} NpyArray;

/* Maps an array of real numbers, bools or fixed-width strings until the arena is destroyed. Only
   strings, big-endian data and Fortran order are copied. See mappings_check. */
bool npy_map(const char *path, Arena *arena, NpyArray *array, Error *error);
/* Whether the file opens and starts as a .npy does. */
bool npy_recognise(const char *path);

/* Converts `count` elements, from `first` on, of any dtype but str. */
void npy_numbers(const NpyArray *array, size_t first, size_t count, double *numbers);

enum { NPY_DIGITS = 32 };
/* An element of a str or integer array as text, exactly. `digits` is space that it may use. */
const char *npy_text(const NpyArray *array, size_t index, char digits[NPY_DIGITS]);

#endif
