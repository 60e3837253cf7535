/* Unpredictable random numbers, from ChaCha20 under a 256-bit key. */
#ifndef HANSA_BASE_SECRET_H
#define HANSA_BASE_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SECRET_KEY_BYTES = 32, SECRET_BLOCK_WORDS = 64 };

typedef struct {
  unsigned char key[SECRET_KEY_BYTES];
  uint64_t blocks, words[SECRET_BLOCK_WORDS];
  size_t left;
} Secret;

/* Draws the key from the operating system. */
void secret_open(Secret *secret);
/* The same key and label always give the same stream. */
void secret_derive(Secret *secret, const unsigned char key[SECRET_KEY_BYTES], const void *label,
                   size_t length);
/* Wipes it. */
void secret_close(Secret *secret);

/* Writes that many hexadecimal digits from the operating system, and then a NUL. */
void secret_write_hex(char *text, size_t digit_count);

uint64_t secret_bits(Secret *secret);
/* Uniform on [0, bound), with no bias. The bound is at least 1. */
uint64_t secret_below(Secret *secret, uint64_t bound);
/* True with at most that chance, and at least 2^-64 less. */
bool secret_chance(Secret *secret, double chance);

/* An exact draw from the discrete Gaussian (Canonne, Kamath and Steinke, 2020), whose variance is
 * rounded up a little from the square of this, which is from 0 to MAX_DISCRETE_DEVIATION. */
#define MAX_DISCRETE_DEVIATION 0x1p44
int64_t secret_discrete_normal(Secret *secret, double deviation);

/* Where a job's private noise and sampling get their keys. With none, each draws its own. */
typedef struct NoiseSource {
  bool seeded; /* for experiments: every key follows from `seed`, and nothing is private */
  unsigned char seed[SECRET_KEY_BYTES];
  uint64_t round, draws; /* `draws` counts the server's in this round */
  uint64_t tree_step;    /* from 1, if the server's noise is that of DP-FTRL's tree; else 0 */
  unsigned char tree_key[SECRET_KEY_BYTES];
} NoiseSource;

/* Opens a stream for the activity. The purpose and the label matter only if its source is seeded.
 */
void noise_open(Secret *secret, char purpose, uint64_t label);

#endif
