/* The two 16-bit float formats, which are stored as uint16_t and computed on as float. */
#ifndef HANSA_KERNELS_HALF_H
#define HANSA_KERNELS_HALF_H

#include <stdint.h>

float float16_to_float(uint16_t bits);
float bfloat16_to_float(uint16_t bits);
/* Both round once, to the nearest, with ties to even. */
uint16_t float16_from_double(double value);
uint16_t bfloat16_from_double(double value);

#endif
