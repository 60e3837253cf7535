#include "site/disclosure/pairs.h"

#include <math.h>
#include <string.h>

#include "base/shared.h"
#include "clients/tabulation/pair_clients.h"
#include "site/disclosure/lump.h"
#include "site/job_cache.h"
#include "values/sequence.h"

typedef struct {
  const Policy *policy;
  SiteJob *job;
  Arena arena;
  const double **columns;
  size_t count;
} Pairs;

/* Rows, and those of them that differ from a lump. */
typedef struct {
  size_t rows, unusual;
} LeftOut;

/* It lies at the start of its scratch, and its arrays after it. */
typedef struct {
  int64_t dims[2];
  int32_t columns[2];
  bool remarks[PAIR_REMARK_COUNT];
  const double *cells[2];
  Lump lumps[2];
  double *x;
  uint32_t *rows; /* of the frame */
  size_t count;
} Pair;

static void copy_numbers(Pair *pair) {
  for (size_t side = 0; side < 2; side++)
    for (size_t i = 0; i < pair->count; i++)
      pair->x[side * pair->count + i] = pair->cells[side][pair->rows[i]];
}

static bool is_unusual(const Pair *pair, size_t side, size_t row) {
  return pair->lumps[side].exists && pair->cells[side][row] != pair->lumps[side].value;
}

static bool is_thin(const Policy *policy, const Lump *lump, LeftOut left) {
  return policy_is_thin(policy, left.rows) || policy_is_thin(policy, left.unusual) ||
         (lump->exists && lump->is_two_valued && policy_is_thin(policy, left.rows - left.unusual));
}

/* The rows that have one of the columns and are not the pair's, which the column's own sum gives
 * away. They are those that a filter leaves out of the pair, or else all the others. */
static LeftOut count_left_out(const Frame *frame, const Pair *pair, size_t side, bool by_filter) {
  LeftOut left = {0};
  for (size_t row = 0, next = 0; row < frame->row_count; row++) {
    bool is_used = next < pair->count && pair->rows[next] == row;
    next += is_used;
    if (is_used || isnan(pair->cells[side][row]) || frame_filters_out(frame, row) != by_filter ||
        (by_filter && isnan(pair->cells[1 - side][row])))
      continue;
    left.rows++;
    left.unusual += is_unusual(pair, side, row);
  }
  return left;
}

/* Leaves out at least the fewest rows more, and so many that their number shows nothing. The same
 * rows always get the same cover. */
static void cover(const Policy *policy, Pair *pair) {
  size_t least = policy->min_rows, taken = least + pair->count % least, kept = 0;
  Digest rows = digest_bytes(pair->rows, pair->count * sizeof *pair->rows);
  RandomStream random = {.key = policy_secret_key(policy, (const char *[]){"pair", rows.text}, 2)};
  for (size_t i = 0; i < pair->count; i++)
    if (random_below(&random, (uint32_t)(pair->count - i)) < taken)
      taken--;
    else
      pair->rows[kept++] = pair->rows[i];
  pair->count = kept;
}

/* With a lump in each column, the sum of products is that of one cell of a 2 by 2 table. */
static bool has_thin_cell(const Policy *policy, const Pair *pair) {
  size_t cells[2][2] = {0};
  for (size_t i = 0; i < pair->count; i++)
    cells[is_unusual(pair, 0, pair->rows[i])][is_unusual(pair, 1, pair->rows[i])]++;
  bool is_any = pair->count < policy->min_rows;
  for (size_t i = 0; i < 4; i++) is_any |= policy_is_thin(policy, cells[i / 2][i % 2]);
  return is_any;
}

static void protect(const Policy *policy, const SiteJob *job, Pair *pair) {
  const Frame *frame = &job->grouped.frame;
  bool *covers = &pair->remarks[COVERS_PAIR], *hides = &pair->remarks[HIDES_PAIR];
  /* The pair's count would show how few rows lack both. */
  *covers = policy_is_thin(policy, job->rows_by_failures[0] - pair->count);
  for (size_t side = 0; side < 2; side++) {
    const Lump *lump = &pair->lumps[side];
    pair->lumps[side] = lump_find(pair->x + side * pair->count, pair->count);
    *covers |= is_thin(policy, lump, count_left_out(frame, pair, side, false));
    *hides |= is_thin(policy, lump, count_left_out(frame, pair, side, true));
  }
  if (*covers) cover(policy, pair);
  /* A cover that is mostly one known number would show the few others. */
  for (size_t side = 0; *covers && side < 2; side++)
    *hides |= !pair->lumps[side].is_two_valued &&
              policy_is_thin(policy, count_left_out(frame, pair, side, false).unusual);
  *hides |= has_thin_cell(policy, pair);
  *covers &= !*hides;
  if (*hides) pair->count = 0;
  if (*covers) copy_numbers(pair);
}

/* Pairs are numbered (0, 1), (0, 2), (1, 2), (0, 3) and so on. */
static Pair *choose_rows(const Pairs *pairs, size_t index, Scratch *scratch, Error *error) {
  const Frame *frame = &pairs->job->grouped.frame;
  if (!scratch_reserve(scratch,
                       sizeof(Pair) + frame->row_count * (2 * sizeof(double) + sizeof(uint32_t)),
                       error))
    return NULL;
  size_t second = 1;
  while (index >= second) index -= second++;
  Pair *pair = (Pair *)scratch->bytes;
  double *x = (double *)(pair + 1);
  *pair = (Pair){.columns = {(int32_t)index, (int32_t)second},
                 .cells = {pairs->columns[index], pairs->columns[second]},
                 .x = x,
                 .rows = (uint32_t *)(x + 2 * frame->row_count)};
  pair->remarks[GIVES_PAIR] = pair->cells[0] != NULL && pair->cells[1] != NULL;
  for (uint32_t row = 0; pair->remarks[GIVES_PAIR] && row < frame->row_count; row++)
    if (!isnan(pair->cells[0][row]) && !isnan(pair->cells[1][row]) &&
        !frame_filters_out(frame, row))
      pair->rows[pair->count++] = row;
  copy_numbers(pair);
  if (pair->count > 0 && pairs->policy->min_rows > 0) protect(pairs->policy, pairs->job, pair);
  return pair;
}

static bool read_batch(void *pairs, Cursor *cursor, Error *error) {
  Pair *pair = choose_rows(pairs, cursor->index, &cursor->scratch, error);
  if (pair == NULL) return false;
  pair->dims[0] = 2;
  pair->dims[1] = (int64_t)pair->count;
  cursor->leaves[0] = (View){pair->columns, pair->dims, .rank = 1};
  cursor->leaves[1] = (View){pair->x, pair->dims, .rank = 2};
  return true;
}

static void destroy(void *state) {
  Pairs *pairs = state;
  site_job_release(pairs->job);
  arena_destroy(&pairs->arena);
  memory_free(pairs);
}

static Pairs *create(const Policy *policy, SiteJob *job, const Tabulation *tabulation,
                     Error *error) {
  Pairs *pairs = memory_allocate(1, sizeof *pairs, error);
  if (pairs == NULL) return NULL;
  shared_retain(&job->references);
  *pairs = (Pairs){policy, job, .count = tabulation->columns.count};
  if ((pairs->columns = pair_columns(&job->grouped, tabulation, &pairs->arena, error)) != NULL)
    return pairs;
  return destroy(pairs), NULL;
}

static size_t count_pairs(const Pairs *pairs) { return pairs->count * (pairs->count - 1) / 2; }

Value *pairs_make_batches(const Policy *policy, SiteJob *job, const Tabulation *tabulation,
                          const Type *type, Error *error) {
  static const Backing backing = {.read = read_batch, .destroy = destroy};
  /* Nothing can check a lazy value, so its type must be the very one that this has. */
  const Type *own = pair_clients_type(policy->serve->types, error);
  if (own != NULL && own != type)
    error_set(error, HANSA_USAGE_ERROR, "the program does not take pairs of columns");
  Pairs *pairs = own == type ? create(policy, job, tabulation, error) : NULL;
  return pairs != NULL ? value_backed(VALUE_SEQUENCE, count_pairs(pairs), &backing, pairs, error)
                       : NULL;
}

Value *pairs_make_remarks(const Policy *policy, SiteJob *job, const Tabulation *tabulation,
                          Error *error) {
  Pairs *pairs = create(policy, job, tabulation, error);
  if (pairs == NULL) return NULL;
  size_t count = pairs->count * pairs->count * PAIR_REMARK_COUNT;
  int64_t *all = arena_allocate(&pairs->arena, count, sizeof *all, error);
  Scratch scratch = {0};
  if (all != NULL && count > 0) all[GIVES_PAIR] = 1;
  for (size_t index = 0; all != NULL && index < count_pairs(pairs); index++) {
    const Pair *pair = choose_rows(pairs, index, &scratch, error);
    if (pair == NULL) all = NULL;
    for (size_t i = 0; pair != NULL && i < PAIR_REMARK_COUNT; i++)
      all[((size_t)pair->columns[0] * pairs->count + (size_t)pair->columns[1]) * PAIR_REMARK_COUNT +
          i] = pair->remarks[i];
  }
  Value *remarks = all != NULL
                       ? value_tensor_copy(&(Shape){DTYPE_INT64, 1, {(int64_t)count}}, all, error)
                       : NULL;
  memory_free(scratch.bytes);
  destroy(pairs);
  return remarks;
}
