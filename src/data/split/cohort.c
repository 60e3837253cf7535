#include "data/split/cohort.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/list.h"
#include "base/mapping.h"
#include "base/random.h"
#include "formats/npy.h"

#define MAX_FILE_BYTES ((size_t)1 << 32)

struct Cohorts {
  size_t client_count, largest;
  LIST(uint32_t) members; /* every round of a file, or the one round that was drawn last */
  LIST(size_t) ends;      /* of a file's rounds in `members`; empty when sampling */
  RandomKey key;
  uint32_t *drawn; /* a hash set of 1 + each member; NULL if every client always takes part */
  size_t slot_mask;
};

void cohorts_destroy(Cohorts *cohorts) {
  if (cohorts == NULL) return;
  memory_free(cohorts->members.items);
  memory_free(cohorts->ends.items);
  memory_free(cohorts->drawn);
  memory_free(cohorts);
}

Cohorts *cohorts_sample(size_t client_count, size_t size, uint64_t seed, Error *error) {
  static const char purpose[] = "cohorts";
  Cohorts *cohorts = memory_allocate(1, sizeof *cohorts, error);
  if (cohorts == NULL) return NULL;
  cohorts->client_count = client_count;
  cohorts->largest = size = size < client_count ? size : client_count;
  cohorts->key = random_fold_text(random_key(seed), purpose, sizeof purpose - 1);
  bool ok = list_reserve(&cohorts->members, size, error);
  for (uint32_t i = 0; ok && i < size; i++) cohorts->members.items[i] = i;
  if (ok && size < client_count) {
    while (cohorts->slot_mask < 2 * size) cohorts->slot_mask = 2 * cohorts->slot_mask + 1;
    cohorts->drawn = memory_allocate(cohorts->slot_mask + 1, sizeof *cohorts->drawn, error);
    ok = cohorts->drawn != NULL;
  }
  if (ok) return cohorts;
  cohorts_destroy(cohorts);
  return NULL;
}

/* False if the client was drawn already. */
static bool mark_drawn(Cohorts *cohorts, uint32_t client) {
  for (size_t at = client * UINT64_C(0x9E3779B97F4A7C15) >> 32;; at++) {
    uint32_t *slot = &cohorts->drawn[at & cohorts->slot_mask];
    if (*slot == client + 1) return false;
    if (*slot != 0) continue;
    *slot = client + 1;
    return true;
  }
}

/* Floyd's algorithm. It favours late places for high numbers, hence the shuffle. */
static void draw(Cohorts *cohorts, size_t round) {
  RandomStream random = {.key = random_fold(cohorts->key, round)};
  memset(cohorts->drawn, 0, (cohorts->slot_mask + 1) * sizeof *cohorts->drawn);
  for (size_t i = 0; i < cohorts->largest; i++) {
    uint32_t newest = (uint32_t)(cohorts->client_count - cohorts->largest + i);
    uint32_t client = random_below(&random, newest + 1);
    if (!mark_drawn(cohorts, client)) mark_drawn(cohorts, client = newest);
    cohorts->members.items[i] = client;
  }
  random_shuffle(&random, cohorts->members.items, cohorts->largest);
}

const uint32_t *cohorts_round(Cohorts *cohorts, size_t round, size_t *count) {
  if (cohorts->ends.count > 0) {
    size_t first = round > 0 ? cohorts->ends.items[round - 1] : 0;
    *count = cohorts->ends.items[round] - first;
    return cohorts->members.items + first;
  }
  if (cohorts->drawn != NULL) draw(cohorts, round);
  *count = cohorts->largest;
  return cohorts->members.items;
}

size_t cohorts_round_count(const Cohorts *cohorts) {
  return cohorts->ends.count > 0 ? cohorts->ends.count : SIZE_MAX;
}

size_t cohorts_largest(const Cohorts *cohorts) { return cohorts->largest; }

typedef struct {
  Cohorts *cohorts;
  const Dataset *dataset;
  const char *path;
  size_t *last_round; /* for each client, counting from 1 */
  Arena scratch;
} Reading;

static bool add_member(Reading *reading, const char *id, Error *error) {
  size_t round = reading->cohorts->ends.count + 1;
  const Dataset *dataset = reading->dataset;
  uint32_t client;
  if (!dataset_find_client(dataset, id, &client)) {
    error_set(error, HANSA_DATA_ERROR, "round %zu of '%s' names '%s', which is not a client", round,
              reading->path, id);
    return fail_hint(error, "the data's clients run from '%s' to '%s'", dataset->client_ids[0],
                     dataset->client_ids[dataset->client_count - 1]);
  }
  if (reading->last_round[client] == round)
    return fail(error, HANSA_DATA_ERROR, "round %zu of '%s' names client '%s' twice", round,
                reading->path, id);
  reading->last_round[client] = round;
  return list_push(&reading->cohorts->members, client, error);
}

static bool end_round(Cohorts *cohorts, Error *error) {
  size_t rounds = cohorts->ends.count;
  size_t size = cohorts->members.count - (rounds > 0 ? cohorts->ends.items[rounds - 1] : 0);
  if (size > cohorts->largest) cohorts->largest = size;
  return size == 0 || list_push(&cohorts->ends, cohorts->members.count, error);
}

static bool read_array(Reading *reading, Error *error) {
  NpyArray array;
  if (!npy_map(reading->path, &reading->scratch, &array, error)) return false;
  if (array.shape.rank != 2 || !dtype_in(array.shape.dtype, DTYPES_INTEGER | 1 << DTYPE_STRING))
    return fail(error, HANSA_DATA_ERROR, "'%s' is %s, but should hold ids as [rounds, cohort]",
                reading->path, shape_label(&array.shape).text);
  for (size_t i = 0, total = shape_elements(&array.shape); i < total; i++) {
    char digits[NPY_DIGITS];
    if (!add_member(reading, npy_text(&array, i, digits), error) ||
        ((i + 1) % (size_t)array.shape.dims[1] == 0 && !end_round(reading->cohorts, error)))
      return false;
  }
  return mappings_check(NULL, NULL, error);
}

static char *strip(char *text) {
  static const char padding[] = " \t\"";
  text += strspn(text, padding);
  size_t length = strlen(text);
  while (length > 0 && strchr(padding, text[length - 1]) != NULL) text[--length] = '\0';
  return text;
}

/* An item between commas is one id if a client has it, and otherwise ids between spaces. */
static bool read_line(Reading *reading, char *line, Error *error) {
  for (char *item; (item = strtok_r(line, ",;\t[]", &line)) != NULL;) {
    uint32_t client;
    item = strip(item);
    const char *spaces = dataset_find_client(reading->dataset, item, &client) ? "" : " ";
    for (char *id; (id = strtok_r(item, spaces, &item)) != NULL;)
      if (!add_member(reading, id, error)) return false;
  }
  return end_round(reading->cohorts, error);
}

static bool read_text(Reading *reading, Error *error) {
  size_t length;
  char *text = file_read(reading->path, MAX_FILE_BYTES, &length, error);
  if (arena_take(&reading->scratch, text, error) == NULL) return false;
  if (strlen(text) != length)
    return fail(error, HANSA_DATA_ERROR, "'%s' is neither UTF-8 text nor a .npy", reading->path);
  if (strncmp(text, "\ufeff", 3) == 0) text += 3;
  for (char *line; (line = strtok_r(text, "\r\n", &text)) != NULL;)
    if (!read_line(reading, line, error)) return false;
  return true;
}

Cohorts *cohorts_read(const char *path, const Dataset *dataset, Error *error) {
  Reading reading = {memory_allocate(1, sizeof(Cohorts), error), dataset, path, NULL, {0}};
  reading.last_round =
      arena_allocate(&reading.scratch, dataset->client_count, sizeof(size_t), error);
  bool ok = reading.cohorts != NULL && reading.last_round != NULL &&
            (npy_recognise(path) ? read_array(&reading, error) : read_text(&reading, error)) &&
            (reading.cohorts->ends.count > 0 ||
             fail(error, HANSA_DATA_ERROR, "'%s' names no clients", path));
  arena_destroy(&reading.scratch);
  if (ok) return reading.cohorts;
  cohorts_destroy(reading.cohorts);
  return NULL;
}
