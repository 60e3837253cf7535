#include "base/secret.h"
#include "kernels/noise.h"
#include "trial.h"

/* The words come from libsodium, and the functions from libm. */
Test(kernels, noise_is_box_and_mullers_on_the_words_of_a_secret) {
  enum { COUNT = 200 * 1000 };
  static double expected[COUNT], numbers[COUNT];
  static float rounded[COUNT];
  Secret secret;
  secret_derive(&secret, (const unsigned char[SECRET_KEY_BYTES]){1, 2, 3}, "noise", 5);
  for (size_t i = 0; i < COUNT; i += 2) {
    double radius = 3 * sqrt(-2 * log(((double)secret_bits(&secret) + 1) * 0x1p-64));
    double angle = (double)secret_bits(&secret) * (2 * M_PI * 0x1p-64);
    expected[i] = radius * cos(angle);
    expected[i + 1] = radius * sin(angle);
  }
  for (InstructionSet set = 0; set <= INSTRUCTIONS_AVX512 && kernels_use(set); set++) {
    size_t first = set == 0 ? 0 : pick(999), count = COUNT - first - pick(999), wrong = 0;
    for (size_t i = 0; i < COUNT; i++) numbers[i] = 0.5;
    noise_round((Noise){secret.key, 3, first}, rounded, numbers, count);
    noise_add((Noise){secret.key, 3, first}, numbers, count);
    for (size_t i = 0; i < count; i++)
      wrong += !(fabs(numbers[i] - 0.5 - expected[first + i]) < 2e-14) ||
               rounded[i] != (float)numbers[i];
    cr_assert(wrong == 0 && (count == COUNT || numbers[count] == 0.5), "%s",
              instruction_set_name(set));
  }
}
