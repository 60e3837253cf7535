#include "api/random_program.h"

#include <ctype.h>

#include "base/random.h"
#include "base/text.h"

enum { MAX_VALUES = 16 };
typedef enum { SERVER, CLIENTS } Place;

/* A and B stand for operands. A total of a value that may differ between clients is always made
 * from the clients' own data, so that no simplification can change which forms fit. */
static const struct {
  const char *text;
  Place first, second, result;
  unsigned takes;
} steps[] = {
    {"federated_map(fn(x) { x * 3 + 1 }, A)", SERVER, SERVER, SERVER, 0},
    {"federated_map(fn(x, y) { x - y }, (A, B))", SERVER, SERVER, SERVER, 0},
    {"federated_map(fn(x, y) { if x > y { x % 7 } else { y + shift } }, (A, B))", CLIENTS, CLIENTS,
     CLIENTS, 0},
    {"federated_map(fn(x, y) { (p = x + y, q = x * y) }, federated_zip((A, B))).q", CLIENTS,
     CLIENTS, CLIENTS, 0},
    {"federated_map(fn(x, y) { x + 2 * y }, (A, federated_broadcast(B)))", CLIENTS, SERVER, CLIENTS,
     0},
    {"federated_map(twice(fn(x) { x + shift }), A)", CLIENTS, CLIENTS, CLIENTS, 0},
    {"federated_map(fn(x, y) { x + y }, (A, federated_value(shift, CLIENTS)))", CLIENTS, CLIENTS,
     CLIENTS, 0},
    {"federated_map(fn(x) { while n < 40 with n = abs(x % 50) { n * 2 + 1 } }, A)", CLIENTS,
     CLIENTS, CLIENTS, 0},
    {"federated_map(fn(x) { for i in unstack(iota(3)) with t = x { t * 2 + i } }, A)", CLIENTS,
     CLIENTS, CLIENTS, 0},
    {"federated_map(fn(x, y) { reduce_sum(scatter_max(iota(3), (x + iota(2)) % 3, y - iota(2))) }, "
     "(A, B))",
     CLIENTS, CLIENTS, CLIENTS, 0},
    {"federated_map(fn(x) { let line = reshape(small(x + iota(8)), [1, 4, 2])\n"
     "cast(reduce_sum(convolve(line, reshape(line[0][:2], [2, 1, 2]), dilations = 2)), int32) }, "
     "A)",
     CLIENTS, CLIENTS, CLIENTS, 0},
    {"federated_sum(A)", CLIENTS, CLIENTS, SERVER, TOOK_TOTAL},
    {"federated_max(A)", CLIENTS, CLIENTS, SERVER, TOOK_TOTAL},
    {"federated_map(fn(m) { cast(m * 16, int32) }, federated_mean(federated_map(small, A)))",
     CLIENTS, CLIENTS, SERVER, TOOK_TOTAL},
    {"federated_aggregate(A, (0, 0), fn(t, x) { t + (x, 1) }, fn(t, u) { t + u }, fn(t) { t[0] - "
     "t[1] })",
     CLIENTS, CLIENTS, SERVER, TOOK_TOTAL},
    {"federated_secure_sum(federated_map(digit, A), 9)", CLIENTS, CLIENTS, SERVER,
     TOOK_TOTAL | TOOK_SECURE_SUM},
    {"federated_secure_sum_bitwidth(federated_map(digit, A), 4)", CLIENTS, CLIENTS, SERVER,
     TOOK_TOTAL | TOOK_SECURE_SUM},
    {"federated_secure_modular_sum(A, 11)", CLIENTS, CLIENTS, SERVER, TOOK_TOTAL | TOOK_SECURE_SUM},
    {"federated_reduce(A, 1, fn(t, x) { t * 3 + x })", CLIENTS, CLIENTS, SERVER,
     TOOK_TOTAL | TOOK_COLLECT},
    {"federated_map(sequence_sum, federated_select(federated_map(fn(x) { reshape(digit(x), [1]) }, "
     "A), "
     "federated_value(9, SERVER), B, fn(v, key) { v + key }))",
     CLIENTS, SERVER, CLIENTS, TOOK_SELECT},
};

typedef struct {
  RandomStream stream;
  Text text;
  unsigned histories[2][MAX_VALUES];
  uint32_t counts[2];
} Drawing;

/* Later values are likelier, which makes chains. */
static uint32_t pick(Drawing *drawing, Place place) {
  uint32_t first = random_below(&drawing->stream, drawing->counts[place]);
  uint32_t second = random_below(&drawing->stream, drawing->counts[place]);
  return first > second ? first : second;
}

static void add_step(Drawing *drawing) {
  size_t row = random_below(&drawing->stream, COUNT_OF(steps));
  Place result = steps[row].result, places[] = {steps[row].first, steps[row].second};
  unsigned history = 0;
  text_add(&drawing->text, "  let %c%u = ", "sc"[result], drawing -> counts[result]);
  for (const char *at = steps[row].text; *at != '\0'; at++) {
    if ((*at != 'A' && *at != 'B') || isalpha((unsigned char)at[1])) {
      text_add_bytes(&drawing->text, at, 1);
      continue;
    }
    Place place = places[*at - 'A'];
    uint32_t operand = pick(drawing, place);
    unsigned own = drawing->histories[place][operand];
    if (place == SERVER && result == CLIENTS && (own & TOOK_TOTAL) != 0)
      own |= TOOK_BROADCAST_OF_TOTAL;
    history |= own;
    text_add(&drawing->text, "%c%u", "sc"[place], operand);
  }
  if ((steps[row].takes & history & TOOK_TOTAL) != 0) history |= TOOK_TOTAL_OF_TOTAL;
  drawing->histories[result][drawing->counts[result]++] = history | steps[row].takes;
  text_add(&drawing->text, "\n");
}

RandomProgram random_program(uint64_t seed, bool at_clients) {
  Drawing drawing = {.stream.key = random_key(seed), .counts = {1, 1}};
  text_add(&drawing.text, "fn digit(x) { x %% 10 }\nfn small(x) { cast(x %% 100, float64) }\n"
                          "fn twice(f) { fn(x) { f(f(x)) } }\n"
                          "pub fn main(s0: int32@SERVER, c0: {int32}@CLIENTS) {\n"
                          "  let shift = reduce_sum(iota(4))\n");
  for (uint32_t left = 1 + random_below(&drawing.stream, MAX_VALUES - 2); left > 0; left--)
    add_step(&drawing);
  uint32_t last = drawing.counts[at_clients] - 1,
           other = at_clients ? last : pick(&drawing, SERVER);
  if (at_clients)
    text_add(&drawing.text, "  c%u\n}\n", last);
  else
    text_add(&drawing.text, "  (s%u, s%u)\n}\n", last, other);
  return (RandomProgram){text_finish(&drawing.text, &(Error){0}),
                         drawing.histories[at_clients][last] |
                             drawing.histories[at_clients][other]};
}
