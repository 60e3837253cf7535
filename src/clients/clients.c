#include "clients/clients.h"

#include <string.h>

enum { TEST_BLOCK_BATCHES = 4, TEST_BATCH_ROWS = 64 };
enum { CLIENT_ID, CLIENT_KEY, CLIENT_DATA, CLIENT_MEMORY };

void clients_start(Clients *clients, const Dataset *dataset, const ClientOptions *options,
                   const Type *memory_type) {
  size_t training_rows = batch_columns_batch_size(&dataset->batch, options->batch_size),
         test_rows = batch_columns_batch_size(
             &dataset->batch, batch_columns_test_rows(&dataset->batch, TEST_BATCH_ROWS));
  *clients =
      (Clients){.dataset = dataset,
                .training = {&dataset->layout, &dataset->train, training_rows, options->epochs,
                             options->steps, .shuffle = !options->keeps_order},
                .testing = {&dataset->layout, &dataset->test, test_rows, .epochs = 1},
                .key = random_key_for(options->seed, "clients"),
                .dropout_rate = options->dropout_rate,
                .straggler_rate = options->straggler_rate,
                .memory_type = memory_type};
  /* Each private step samples from all the rows, which must come once each. */
  if (options->samples_rows)
    clients->training = (Batching){&dataset->layout, &dataset->train, TEST_BATCH_ROWS, .epochs = 1};
  clients->training.table = dataset->serial;
  clients->testing.table = -dataset->serial;
}

void clients_prepare_for_cache(Clients *clients, size_t min_rows) {
  clients->has_min_rows = true;
  clients->min_rows = (int32_t)min_rows;
  /* No order of the rows could help what is worked out from them all. */
  clients->training.shuffle = false;
}

void clients_destroy(Clients *clients) {
  memories_destroy(clients->memories);
  value_release(clients->first_memory);
  memory_free(clients->cohort.items);
}

Value *clients_memory(const Clients *clients, uint32_t client, Error *error) {
  if (clients->first_memory != NULL) return value_retain(clients->first_memory);
  /* Making an empty struct is cheaper than threads contending for one's count of references. */
  if (clients->memories == NULL) return value_from_leaves(clients->memory_type, NULL, error);
  return memories_load(clients->memories, client, error);
}

static RandomStream chance_of(RandomKey key, const char *id) {
  return (RandomStream){.key = random_fold_text(key, id, strlen(id))};
}

/* Keeps at least one batch, and loses at least one if there are two. */
static void straggle(const Clients *clients, const char *id, Value *batches) {
  RandomStream chance = chance_of(clients->straggler_key, id);
  if (batches != NULL && batches->count > 1 && random_uniform(&chance) < clients->straggler_rate)
    batches->count = 1 + (size_t)(random_uniform(&chance) * (double)(batches->count - 1));
}

static Value *make_client(const Clients *clients, uint32_t client, Value *memory, bool may_straggle,
                          Error *error) {
  const char *id = clients->dataset->client_ids[client];
  size_t length = strlen(id);
  RandomKey shuffle_key = clients->shuffle_key;
  if (clients->training.shuffle) shuffle_key = random_fold_text(shuffle_key, id, length);
  Value *fields[] = {value_string(id, length, error),
                     key_value(random_fold_text(clients->program_key, id, length), error),
                     batches_create(&clients->training, clients->dataset->train.ranges[client],
                                    shuffle_key, error),
                     clients->has_min_rows ? value_scalar(DTYPE_INT32, &clients->min_rows, error)
                                           : memory,
                     memory};
  if (may_straggle) straggle(clients, id, fields[CLIENT_DATA]);
  return value_struct(fields, COUNT_OF(fields) - !clients->has_min_rows, error);
}

static uint32_t test_block_rows(const Dataset *dataset) {
  return TEST_BLOCK_BATCHES * (uint32_t)batch_columns_test_rows(&dataset->batch, TEST_BATCH_ROWS);
}

/* Where the test rows have no owners, as at a site with its own --test, they are all the client's.
 */
static Value *make_test(const Clients *clients, Role role, uint32_t number, Error *error) {
  const Rows *rows = clients->testing.rows;
  RowRange range = range_of_all(rows);
  bool is_block = role == ROLE_TEST && !clients->dataset->batch.compares_rows;
  if (!is_block && rows->ranges != NULL) range = rows->ranges[number];
  if (is_block && !clients->is_site) {
    uint32_t most = test_block_rows(clients->dataset);
    range = (RowRange){number * most, range.count - number * most};
    if (range.count > most) range.count = most;
  }
  return batches_create(&clients->testing, range, clients->key, error);
}

size_t clients_count(const Clients *clients, Role role) {
  const Dataset *dataset = clients->dataset;
  if (role != ROLE_TEST || clients->is_site) return dataset->client_count;
  if (dataset->batch.compares_rows && dataset->test.count > 0)
    return dataset->test.ranges != NULL ? dataset->client_count : 1;
  return (dataset->test.count + test_block_rows(dataset) - 1) / test_block_rows(dataset);
}

Value *clients_member(const Clients *clients, Role role, uint32_t number, Value *memory,
                      Error *error) {
  if (role == ROLE_TEST) return make_test(clients, role, number, error);
  Value *client = make_client(clients, number, memory,
                              role == ROLE_ROUND && clients->straggler_rate > 0, error);
  return role == ROLE_ROUND ? client
                            : value_tuple(error, client, make_test(clients, role, number, error));
}

static void prefetch_first_rows(const Dataset *dataset, uint32_t client) {
  enum { PAGE_BYTES = 4096 };
  const Rows *rows = &dataset->train;
  RowRange range = rows->ranges[client];
  if (rows->maker != NULL) return;
  if (rows->order != NULL) {
    __builtin_prefetch(rows->order + range.first);
    return;
  }
  for (const BatchField *field = dataset->layout.fields;
       field < dataset->layout.fields + dataset->layout.count; field++) {
    const char *first = (const char *)rows->columns[field->stored] + range.first * field->row_bytes;
    for (size_t at = 0; at < range.count * field->row_bytes && at <= PAGE_BYTES; at += PAGE_BYTES)
      __builtin_prefetch(first + at, 0, 2);
  }
}

/* Small clients lie far apart, so finding their pages would take longer than training them. That
 * is done for a group at a time, whose waits then overlap, and each step in time for the next. */
static void prefetch_later_clients(const Clients *clients, size_t index, bool with_names) {
  enum { GROUP = 4 };
  if (index % GROUP != 0 || index + 3 * GROUP > clients->cohort.count) return;
  const Dataset *dataset = clients->dataset;
  for (const uint32_t *next = clients->cohort.items + index + GROUP, *end = next + GROUP;
       next < end; next++) {
    __builtin_prefetch(&dataset->train.ranges[next[GROUP]]);
    prefetch_first_rows(dataset, *next);
    if (!with_names) continue;
    __builtin_prefetch((const void *)&dataset->client_ids[next[GROUP]]);
    __builtin_prefetch(dataset->client_ids[*next]);
  }
}

/* Finding a small client's name, and making its key from that, would take a tenth of its time. */
static bool needs_name(const Clients *clients, unsigned unread) {
  return (~unread & (1U << CLIENT_ID | 1U << CLIENT_KEY)) != 0 || clients->training.shuffle ||
         clients->straggler_rate > 0 || clients->has_min_rows;
}

static Value *make_nameless(const Clients *clients, uint32_t client, Error *error) {
  Value *member = value_container(VALUE_STRUCT, CLIENT_MEMORY + 1, error);
  if (member != NULL)
    member = value_fill(member, CLIENT_DATA,
                        batches_create(&clients->training, clients->dataset->train.ranges[client],
                                       clients->shuffle_key, error));
  return member != NULL ? value_fill(member, CLIENT_MEMORY, clients_memory(clients, client, error))
                        : NULL;
}

static Value *load_fields(void *state, size_t index, unsigned unread, Error *error) {
  const Clients *clients = state;
  bool has_name = needs_name(clients, unread);
  prefetch_later_clients(clients, index, has_name);
  const uint32_t *client = clients->cohort.items + index;
  Value *member = has_name ? clients_member(clients, ROLE_ROUND, *client,
                                            clients_memory(clients, *client, error), error)
                           : make_nameless(clients, *client, error);
  if (member != NULL && index + 1 < clients->cohort.count)
    batches_precede(member->items[CLIENT_DATA], clients->dataset->train.ranges[client[1]]);
  return member;
}

static Value *load_client(void *state, size_t index, Error *error) {
  return load_fields(state, index, 0, error);
}

void clients_set_round(Clients *clients, size_t round) {
  RandomKey key = random_fold(clients->key, round);
  clients->program_key = random_fold(key, 0);
  clients->shuffle_key = random_fold(key, 1);
  clients->straggler_key = random_fold(key, 2);
  clients->dropout_key = random_fold(key, 3);
}

Value *clients_of_round(Clients *clients, size_t round, const uint32_t *cohort, size_t count,
                        Error *error) {
  static const Backing backing = {.load = load_client, .load_fields = load_fields};
  clients_set_round(clients, round);
  if (!list_reserve(&clients->cohort, count + 1, error)) return NULL;
  clients->cohort.count = 0;
  for (size_t i = 0; i < count; i++) {
    if (clients->dropout_rate > 0) {
      RandomStream chance =
          chance_of(clients->dropout_key, clients->dataset->client_ids[cohort[i]]);
      if (random_uniform(&chance) < clients->dropout_rate) continue;
    }
    clients->cohort.items[clients->cohort.count++] = cohort[i];
  }
  return value_backed(VALUE_FEDERATED, clients->cohort.count, &backing, clients, error);
}

static Value *load_with_test(void *state, size_t index, Error *error) {
  return clients_member(state, ROLE_PERSONAL_TEST, (uint32_t)index,
                        clients_memory(state, (uint32_t)index, error), error);
}

Value *clients_with_tests(Clients *clients, size_t round, Error *error) {
  static const Backing backing = {.load = load_with_test};
  clients_set_round(clients, round);
  return value_backed(VALUE_FEDERATED, clients->dataset->client_count, &backing, clients, error);
}

static Value *load_test_block(void *state, size_t index, Error *error) {
  return clients_member(state, ROLE_TEST, (uint32_t)index, NULL, error);
}

Value *clients_of_test(Clients *clients, Error *error) {
  static const Backing backing = {.load = load_test_block};
  return value_backed(VALUE_FEDERATED, clients_count(clients, ROLE_TEST), &backing, clients, error);
}
