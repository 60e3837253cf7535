/* Gaussian noise, which is most of a private step's time if its batch is small. libsodium has no
 * ChaCha20 for the widest vectors, so this works out the same words, with a block in each lane. */
#include "kernels/vector/doubles.h"

typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Longs __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t HalfWords __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4)));

/* A block of ChaCha20 has 16 words, and so makes 8 numbers. A nonce serves for 8 blocks. */
enum { WORDS = VECTOR_BYTES / 4, BLOCKS = NORMAL_BLOCK / 8, BLOCKS_A_NONCE = 8 };

INLINE Words rotated(Words x, int count) { return x << count | x >> (32 - count); }

INLINE void quarter_round(Words *x, int a, int b, int c, int d) {
  x[a] += x[b], x[d] = rotated(x[d] ^ x[a], 16);
  x[c] += x[d], x[b] = rotated(x[b] ^ x[c], 12);
  x[a] += x[b], x[d] = rotated(x[d] ^ x[a], 8);
  x[c] += x[d], x[b] = rotated(x[b] ^ x[c], 7);
}

#define EACH_WORD _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++)

/* A nonce's words are read from its end, so its blocks are counted down. */
static void run_cipher(uint32_t words[16][BLOCKS], const unsigned char *key, uint64_t first_nonce,
                       size_t at) {
  static const uint32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  uint32_t fixed[16];
  memcpy(fixed, "expand 32-byte k", 16);
  memcpy(fixed + 4, key, 32);
  fixed[12] = fixed[13] = 0;
  fixed[14] = (uint32_t)first_nonce;
  fixed[15] = (uint32_t)(first_nonce >> 32);
  Words block, x[16];
  memcpy(&block, lanes, sizeof block);
  block += (uint32_t)at;
  Words varying[] = {BLOCKS_A_NONCE - 1 - block % BLOCKS_A_NONCE, {0}, block / BLOCKS_A_NONCE, {0}};
  EACH_WORD x[i] = fixed[i] + (i >= 12 ? varying[i % 4] : (Words){0});
  for (int round = 0; round < 20; round += 2) {
    UNROLLED for (int i = 0; i < 4; i++) quarter_round(x, i, 4 + i, 8 + i, 12 + i);
    UNROLLED for (int i = 0; i < 4; i++)
        quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  EACH_WORD {
    x[i] += fixed[i] + (i >= 12 ? varying[i % 4] : (Words){0});
    memcpy(words[i] + at, &x[i], sizeof x[i]);
  }
}

INLINE Doubles all(double x) { return x - (Doubles){0}; }
INLINE Longs read_longs(const uint32_t *words) {
  return __builtin_convertvector(*(const HalfWords *)words, Longs);
}
/* For whole numbers below 2^52. */
INLINE Doubles exactly(Longs x) { return (Doubles)(x | (Longs)all(0x1p52)) - 0x1p52; }

/* The lowest power comes first. */
INLINE Doubles series(Doubles x, const double *terms, int count) {
  Doubles sum = all(terms[count - 1]);
  _Pragma("GCC unroll 16") for (int i = count - 2; i >= 0; i--) sum =
      MULTIPLY_ADD(sum, x, all(terms[i]));
  return sum;
}

/* sqrt(-2 log u), where u is (word + 1) / 2^64. */
INLINE Doubles radius_of(Longs low, Longs high) {
  static const double odd[] = {1.0,      1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9, 1.0 / 11,
                               1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21};
  Longs bits = (Longs)(MULTIPLY_ADD(exactly(high), all(0x1p32), exactly(low)) + 1);
  Longs exponent = (bits - (Longs)all(M_SQRT1_2)) >> 52;
  Doubles near_one = (Doubles)(bits - (exponent << 52)), s = (near_one - 1) / (near_one + 1);
  return SQUARE_ROOT(MULTIPLY_ADD(64 - exactly(exponent), all(2 * M_LN2),
                                  -4 * s * series(s * s, odd, COUNT_OF(odd))));
}

/* Of word / 2^64 turns. The nearest quarter turn comes off exactly, since it is the top bits. */
INLINE void turn(Longs low, Longs high, Doubles radius, Doubles *across, Doubles *up) {
  static const double sines[] = {
      1.0,          -1.0 / 6,        1.0 / 120,        -1.0 / 5040,
      1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000};
  static const double cosines[] = {1.0,
                                   -1.0 / 2,
                                   1.0 / 24,
                                   -1.0 / 720,
                                   1.0 / 40320,
                                   -1.0 / 3628800,
                                   1.0 / 479001600,
                                   -1.0 / 87178291200,
                                   1.0 / 20922789888000};
  high += 1 << 29;
  Doubles rest = exactly(high & ((1 << 30) - 1)) - 0x1p29;
  Doubles angle = MULTIPLY_ADD(rest, all(0x1p32), exactly(low)) * (2 * M_PI * 0x1p-64),
          square = angle * angle;
  Longs sine = (Longs)(radius * angle * series(square, sines, COUNT_OF(sines)));
  Longs cosine = (Longs)(radius * series(square, cosines, COUNT_OF(cosines)));
  Longs quarters = high >> 30, swapped = (sine ^ cosine) & -(quarters & 1);
  *across = (Doubles)(cosine ^ swapped ^ (quarters + 1) >> 1 << 63);
  *up = (Doubles)(sine ^ swapped ^ quarters >> 1 << 63);
}

void VARIANT(normals)(double *out, const unsigned char *key, uint64_t block, double deviation) {
  _Alignas(VECTOR_BYTES) uint32_t words[16][BLOCKS];
  _Alignas(VECTOR_BYTES) double numbers[8][BLOCKS], radii[4][BLOCKS];
  for (size_t at = 0; at < BLOCKS; at += WORDS)
    run_cipher(words, key, block * (BLOCKS / BLOCKS_A_NONCE), at);
  for (int pair = 0; pair < 4; pair++)
    for (size_t at = 0; at < BLOCKS; at += DOUBLES)
      *(Doubles *)(radii[pair] + at) = deviation * radius_of(read_longs(words[14 - 4 * pair] + at),
                                                             read_longs(words[15 - 4 * pair] + at));
  for (int pair = 0; pair < 4; pair++)
    for (size_t at = 0; at < BLOCKS; at += DOUBLES)
      turn(read_longs(words[12 - 4 * pair] + at), read_longs(words[13 - 4 * pair] + at),
           *(Doubles *)(radii[pair] + at), (Doubles *)(numbers[2 * pair] + at),
           (Doubles *)(numbers[2 * pair + 1] + at));
  for (size_t at = 0; at < BLOCKS; at++) {
    UNROLLED for (int i = 0; i < 8; i++) out[8 * at + i] = numbers[i][at];
  }
}
