#include <criterion/criterion.h>
#include <math.h>

#include "base/random.h"

/* The known answers published with Random123. */
Test(random, philox_matches_its_published_vectors) {
  uint32_t out[4];
  random_philox((RandomKey){{0, 0}}, (uint32_t[]){0, 0, 0, 0}, out);
  cr_assert_arr_eq(out, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), sizeof out);
  random_philox((RandomKey){{0xa4093822, 0x299f31d0}},
                (uint32_t[]){0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, out);
  cr_assert_arr_eq(out, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), sizeof out);
}

Test(random, shuffles_reach_every_order_equally) {
  RandomStream stream = {.key = random_key(1)};
  int seen[3][3] = {{0}};
  for (int trial = 0; trial < 60000; trial++) {
    uint32_t items[] = {0, 1, 2};
    random_shuffle(&stream, items, 3);
    seen[items[0]][items[1]]++;
  }
  for (int first = 0; first < 3; first++)
    for (int second = 0; second < 3; second++)
      cr_assert(fabs(seen[first][second] - (first == second ? 0.0 : 10000.0)) < 400);
}
