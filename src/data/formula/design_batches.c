/* Makes the model matrix a batch at a time, so that it is never all in memory. */
#include <stdio.h>
#include <string.h>

#include "data/formula/design_rows.h"
#include "types/notation.h"
#include "values/sequence.h"

enum {
  LEAF_X,
  LEAF_Y,
  LEAF_WEIGHT,
  LEAF_OFFSET,
  LEAF_ENTRY,
  LEAF_TIME,
  LEAF_STRATUM,
  LEAF_CLUSTER,
  LEAF_TOLD_ENTRY,
  LEAF_TOLD_TIME,
  LEAF_COUNT
};

/* A batch and a copy of it stay in the second cache, unless it is too wide for that to matter. */
enum { BATCH_NUMBERS = 32 * 1024, FEWEST_ROWS = 256, MOST_ROWS = 2048 };

typedef struct {
  const DesignRows *rows;
  RowRange range;
  size_t batch_rows;
} Batches;

static size_t count_leaves(const Design *design) {
  if (design->outcome_kind != OUTCOME_SURVIVAL) return LEAF_ENTRY;
  return design->coefficients.count > 0 ? LEAF_TOLD_ENTRY : LEAF_COUNT;
}

const Type *design_clients_type(Types *types, const Design *design, Error *error) {
  char text[256];
  snprintf(text, sizeof text,
           "{<x=float64[%zu,?],y=float64[?],weight=float64[?],offset=float64[?]%s%s>*}@CLIENTS",
           design->coefficients.count,
           design->outcome_kind == OUTCOME_SURVIVAL
               ? ",entry=float64[?],time=float64[?],stratum=int32[?],cluster=int32[?]"
               : "",
           count_leaves(design) == LEAF_COUNT ? ",told_entry=float64[?],told_time=float64[?]" : "");
  return type_parse(types, text, error);
}

/* Some of a frame's rows. */
typedef struct {
  const uint32_t *items;
  size_t count;
  bool are_adjacent;
} Places;

static Places places_of(const uint32_t *items, size_t count) {
  size_t run = 1;
  while (run < count && items[run] == items[0] + run) run++;
  return (Places){items, count, run == count};
}

static void gather(const double *values, double otherwise, Places places, double *numbers) {
  if (values == NULL)
    for (size_t i = 0; i < places.count; i++) numbers[i] = otherwise;
  else if (places.are_adjacent)
    memcpy(numbers, values + places.items[0], places.count * sizeof *numbers);
  else
    for (size_t i = 0; i < places.count; i++) numbers[i] = values[places.items[i]];
}

static void fill(const DesignRows *rows, const Coefficient *coefficient, Places places,
                 double *numbers) {
  const ModelTerm *term = coefficient->term;
  bool starts_with_number = term->count > 0 && !term->parts[0]->is_factor;
  gather(starts_with_number ? rows->cells[term->parts[0]->place].values : NULL, 1, places, numbers);
  for (size_t part = starts_with_number; part < term->count; part++) {
    const double *values = rows->cells[term->parts[part]->place].values;
    double level = coefficient->levels[part];
    if (term->parts[part]->is_factor)
      for (size_t i = 0; i < places.count; i++) numbers[i] *= values[places.items[i]] == level;
    else
      for (size_t i = 0; i < places.count; i++) numbers[i] *= values[places.items[i]];
  }
}

void design_rows_fill(const DesignRows *rows, const Coefficient *coefficient,
                      const uint32_t *places, size_t count, double *numbers) {
  fill(rows, coefficient, places_of(places, count), numbers);
}

static bool read_batch(void *state, Cursor *cursor, Error *error) {
  const Batches *batches = state;
  const DesignRows *rows = batches->rows;
  const Design *design = rows->design;
  size_t first = cursor->index * batches->batch_rows, width = design->coefficients.count,
         count = batches->range.count - first < batches->batch_rows ? batches->range.count - first
                                                                    : batches->batch_rows,
         leaf_count = count_leaves(design), vector_bytes = memory_round_up(count * sizeof(double));
  if (!scratch_reserve(&cursor->scratch, MEMORY_ALIGNMENT + (width + leaf_count) * vector_bytes,
                       error))
    return false;
  int64_t *dims = (int64_t *)cursor->scratch.bytes;
  dims[0] = (int64_t)width, dims[1] = (int64_t)count;
  char *vectors = cursor->scratch.bytes + MEMORY_ALIGNMENT;
  Places places = places_of(rows->used + batches->range.first + first, count);
  const double *sources[] = {NULL,
                             rows->y,
                             rows->weight,
                             rows->offset,
                             rows->entry,
                             rows->time,
                             rows->stratum,
                             rows->cluster,
                             rows->told_entry != NULL ? rows->told_entry : rows->entry,
                             rows->told_time != NULL ? rows->told_time : rows->time};
  for (size_t leaf = LEAF_Y; leaf < leaf_count; leaf++) {
    void *data = vectors + (leaf - LEAF_Y) * vector_bytes;
    cursor->leaves[leaf] = (View){data, dims + 1, 1, NULL};
    if (cursor->wanted != NULL && !cursor->wanted[leaf]) continue;
    bool is_code = leaf == LEAF_STRATUM || leaf == LEAF_CLUSTER;
    if (!is_code) gather(sources[leaf], leaf == LEAF_WEIGHT, places, data);
    for (size_t i = 0; is_code && i < count; i++)
      ((int32_t *)data)[i] = sources[leaf] != NULL ? (int32_t)sources[leaf][places.items[i]] : 0;
  }
  double *x = (double *)(vectors + (leaf_count - LEAF_Y) * vector_bytes);
  cursor->leaves[LEAF_X] = (View){x, dims, 2, NULL};
  for (size_t i = 0; (cursor->wanted == NULL || cursor->wanted[LEAF_X]) && i < width; i++)
    fill(rows, &design->coefficients.items[i], places, x + i * count);
  return true;
}

Value *design_batches(const DesignRows *rows, size_t client, Error *error) {
  static const Backing backing = {.read = read_batch, .destroy = memory_free};
  Batches *batches = memory_allocate(1, sizeof *batches, error);
  if (batches == NULL) return NULL;
  size_t size = MOST_ROWS;
  while (size > FEWEST_ROWS && size * rows->design->coefficients.count > BATCH_NUMBERS) size /= 2;
  if (rows->time != NULL && !rows->shares_times) size = rows->used_count + 1;
  *batches = (Batches){rows, rows->ranges[client], size};
  return value_backed(VALUE_SEQUENCE, (batches->range.count + size - 1) / size, &backing, batches,
                      error);
}

typedef struct {
  const DesignRows *rows;
  const uint32_t *chosen;
} Chosen;

static Value *load_client(void *state, size_t index, Error *error) {
  const Chosen *clients = state;
  return design_batches(clients->rows, clients->chosen != NULL ? clients->chosen[index] : index,
                        error);
}

Value *design_clients(const DesignRows *rows, const uint32_t *chosen, size_t count, Error *error) {
  static const Backing backing = {.load = load_client, .destroy = memory_free};
  Chosen *clients = memory_allocate(1, sizeof *clients, error);
  if (clients == NULL) return NULL;
  *clients = (Chosen){rows, chosen};
  return value_backed(VALUE_FEDERATED, count, &backing, clients, error);
}
