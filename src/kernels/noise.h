/* Gaussian noise in float64, from ChaCha20. Each pair of numbers takes two 64-bit words, by Box and
 * Muller's method, in the order that secret_bits gives them. */
#ifndef HANSA_KERNELS_NOISE_H
#define HANSA_KERNELS_NOISE_H

#include <stddef.h>

typedef struct {
  const unsigned char *key; /* a Secret's */
  double deviation;
  size_t first; /* the place in the key's stream of numbers */
} Noise;

void noise_add(Noise noise, double *numbers, size_t count);
/* The same, but it leaves the numbers alone and gives their sums as float32. */
void noise_round(Noise noise, float *out, const double *numbers, size_t count);

#endif
