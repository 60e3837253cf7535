#include "clients/query_clients.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/sort.h"
#include "types/notation.h"

/* Equal texts are the same pointer. */
typedef KeyCount Entry;

enum { FEW_VALUES = 30 };

static const Observation *observation_at(const QueryClients *clients, size_t client, size_t index) {
  const Rows *rows = &clients->dataset->train;
  return &clients->observations->items.items[rows_at(rows, rows->ranges[client].first + index)];
}

static int by_text(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  return a->group != b->group ? strcmp(a->group, b->group)
         : a->key != b->key   ? strcmp(a->key, b->key)
                              : 0;
}

static int commonest_first(const void *first, const void *second) {
  int64_t a = ((const Entry *)first)->count, b = ((const Entry *)second)->count;
  return a != b ? (a < b) - (a > b) : by_text(first, second);
}

/* Sorts the client's observations as codes, which is quicker than by their texts. Gives the number
 * of distinct ones. */
static size_t sort_codes(const QueryClients *clients, size_t client, size_t *codes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const Observation *seen = observation_at(clients, client, i);
    codes[i] =
        (size_t)(clients->with_group ? seen->group : 0) << 32 | (clients->with_key ? seen->key : 0);
  }
  sort_sizes(codes, count);
  size_t distinct = 0;
  for (size_t i = 0; i < count; i++) distinct += i == 0 || codes[i] != codes[i - 1];
  return distinct;
}

static void count_codes(const QueryClients *clients, const size_t *codes, size_t count,
                        Entry *entries) {
  const Observations *all = clients->observations;
  for (size_t i = 0, distinct = 0; i < count; i++) {
    if (i == 0 || codes[i] != codes[i - 1])
      entries[distinct++] =
          (Entry){clients->with_group ? all->groups.texts.items[codes[i] >> 32] : "",
                  clients->with_key ? all->keys.texts.items[(uint32_t)codes[i]] : "", 0};
    entries[distinct - 1].count++;
  }
}

static void pack_key(const QueryClients *clients, const Entry *entry, int64_t *limbs) {
  const char *parts[] = {entry->group, clients->with_group && clients->with_key ? "\x1F" : "",
                         entry->key};
  memset(limbs, 0, clients->limb_count * sizeof *limbs);
  size_t at = 0;
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    for (const char *byte = parts[i]; *byte != '\0' && at < 4 * clients->limb_count; byte++, at++)
      limbs[at / 4] |= (int64_t)(unsigned char)*byte << (at % 4 * 8);
}

void key_text(const int64_t *limbs, size_t limb_count, char *text) {
  for (size_t at = 0; at < 4 * limb_count; at++)
    text[at] = (char)(limbs[at / 4] >> (at % 4 * 8) & 0xFF);
  text[4 * limb_count] = '\0';
}

Value *keys_pack(const QueryClients *how, const KeyCount *keys, size_t count, Error *error) {
  Value *value = value_tuple(
      error,
      value_tensor(&(Shape){DTYPE_INT64, 2, {(int64_t)count, (int64_t)how->limb_count}}, error),
      value_tensor(&(Shape){DTYPE_INT64, 1, {(int64_t)count}}, error));
  for (size_t i = 0; value != NULL && i < count; i++) {
    pack_key(how, &keys[i], (int64_t *)value->items[0]->data + i * how->limb_count);
    ((int64_t *)value->items[1]->data)[i] = keys[i].count;
  }
  return value;
}

size_t texts_longest(const char *const *texts, size_t count, size_t least) {
  for (size_t i = 0; i < count; i++)
    if (strlen(texts[i]) > least) least = strlen(texts[i]);
  return least;
}

bool texts_are_numbers(const char *const *texts, size_t count) {
  double number;
  DecimalMark mark;
  for (size_t i = 0; i < count; i++)
    if (!number_parse_formatted(texts[i], &number, &mark) || numeral_is_code(texts[i]))
      return false;
  return true;
}

size_t levels_longest(const Levels *levels) {
  return texts_longest(levels->texts.items, levels->texts.count, 0);
}

void keys_describe(const Levels *keys, size_t longest_bytes, int64_t facts[FACT_COUNT]) {
  size_t power = 0;
  while (power + 1 < FACT_LENGTHS && (size_t)4 << power <= longest_bytes) power++;
  memset(facts, 0, FACT_COUNT * sizeof *facts);
  facts[power] = 1;
  facts[FACT_HAS_MANY] = keys->texts.count > FEW_VALUES;
  facts[FACT_HAS_WORDS] = !texts_are_numbers(keys->texts.items, keys->texts.count);
}

static Value *load_keys(void *state, size_t client, Error *error) {
  const QueryClients *clients = state;
  size_t count = clients->dataset->train.ranges[client].count;
  size_t *codes = memory_allocate(count, sizeof *codes, error);
  if (codes == NULL) return NULL;
  size_t distinct = sort_codes(clients, client, codes, count);
  Entry *entries = memory_allocate(distinct, sizeof *entries, error);
  if (entries != NULL) count_codes(clients, codes, count, entries);
  memory_free(codes);
  if (entries == NULL) return NULL;
  if (!clients->in_any_order) qsort(entries, distinct, sizeof *entries, commonest_first);
  Value *value = keys_pack(clients, entries, distinct, error);
  memory_free(entries);
  return value;
}

static Value *load_rows(void *state, size_t client, Error *error) {
  const QueryClients *clients = state;
  size_t all = clients->dataset->train.ranges[client].count;
  int64_t count = 0;
  for (size_t i = 0; i < all; i++)
    count += clients->places[observation_at(clients, client, i)->group] != NO_LEVEL;
  Value *value = value_tuple(error, value_tensor(&(Shape){DTYPE_INT32, 1, {count}}, error),
                             value_tensor(&(Shape){DTYPE_INT64, 1, {count}}, error),
                             value_tensor(&(Shape){DTYPE_FLOAT64, 1, {count}}, error));
  for (size_t i = 0, row = 0; value != NULL && i < all; i++) {
    const Observation *seen = observation_at(clients, client, i);
    if (clients->places[seen->group] == NO_LEVEL) continue;
    ((uint32_t *)value->items[0]->data)[row] = clients->places[seen->group];
    ((int64_t *)value->items[1]->data)[row] = seen->whole;
    ((double *)value->items[2]->data)[row++] = seen->rest;
  }
  return value;
}

const Type *key_clients_type(Types *types, size_t limb_count, Error *error) {
  char text[80];
  snprintf(text, sizeof text, "{<int64[?,%zu],int64[?]>}@CLIENTS", limb_count);
  return type_parse(types, text, error);
}

const Type *row_clients_type(Types *types, Error *error) {
  return type_parse(types, "{<group=int32[?],whole=int64[?],rest=float64[?]>}@CLIENTS", error);
}

Value *key_clients(QueryClients *clients, Error *error) {
  static const Backing backing = {.load = load_keys};
  return value_backed(VALUE_FEDERATED, clients->dataset->client_count, &backing, clients, error);
}

Value *row_clients(QueryClients *clients, Error *error) {
  static const Backing backing = {.load = load_rows};
  return value_backed(VALUE_FEDERATED, clients->dataset->client_count, &backing, clients, error);
}
