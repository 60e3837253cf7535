#include "kernels/noise.h"

#include <sodium.h>

#include "base/threads/sharing.h"
#include "kernels/variant.h"

typedef struct {
  Noise noise;
  const double *numbers;
  size_t count;
  double *sums;
  float *rounded; /* in their place */
} Noising;

static void run_blocks(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Noising *job = state;
  _Alignas(MEMORY_ALIGNMENT) double drawn[NORMAL_BLOCK];
  size_t start = job->noise.first, skipped = start / NORMAL_BLOCK;
  NormalKernel *kernel = variant_for(DTYPE_FLOAT32)->normals;
  for (size_t block = skipped + first; block < skipped + end; block++) {
    size_t from = larger(block * NORMAL_BLOCK, start), at = from - start;
    size_t count = smaller((block + 1) * NORMAL_BLOCK, start + job->count) - from;
    const double *own = drawn + from % NORMAL_BLOCK, *numbers = job->numbers + at;
    kernel(drawn, job->noise.key, block, job->noise.deviation);
    if (job->sums == NULL)
      variant_for(DTYPE_FLOAT32)
          ->round_sums(count, job->rounded + at, (const void *[]){numbers, own}, 0);
    else
      for (size_t i = 0; i < count; i++) job->sums[at + i] = numbers[i] + own[i];
  }
  sodium_memzero(drawn, sizeof drawn);
}

static void run(Noising job) {
  enum { CYCLES_EACH = 8 };
  size_t blocks = divide_up(job.noise.first % NORMAL_BLOCK + job.count, NORMAL_BLOCK);
  share_work((Work){run_blocks, &job, blocks, .cost = CYCLES_EACH * job.count}, NULL);
}

void noise_add(Noise noise, double *numbers, size_t count) {
  run((Noising){noise, numbers, count, .sums = numbers});
}

void noise_round(Noise noise, float *out, const double *numbers, size_t count) {
  run((Noising){noise, numbers, count, .rounded = out});
}
