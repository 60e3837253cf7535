#include "clients/client_request.h"

#include <sodium.h>
#include <stdlib.h>

#include "programs/parts.h"
#include "service/methods.h"

Reach option_reach(OptionId id) {
  switch (id) {
  case OPTION_SEED:
  case OPTION_BATCH_SIZE:
  case OPTION_EPOCHS:
  case OPTION_STEPS:
  case OPTION_NO_SHUFFLE:
  case OPTION_PRIVACY_UNIT:
  case OPTION_COLUMN:
  case OPTION_GROUP_BY:
  case OPTION_QUERY:
  case OPTION_WORDS:
  case OPTION_COUNTED:
  case OPTION_BINS:
  case OPTION_QUANTILES:
  case OPTION_RANGE:
  case OPTION_MAX_PER_CLIENT:
  case OPTION_MAX_PER_KEY:
  case OPTION_MODEL:
  case OPTION_ALGORITHM:
  case OPTION_ROUNDS:
  case OPTION_CLIENT_OPTIMIZER:
  case OPTION_CLIENT_LR:
  case OPTION_CLIENT_MOMENTUM:
  case OPTION_CLIENT_CLIP:
  case OPTION_SERVER_OPTIMIZER:
  case OPTION_SERVER_LR:
  case OPTION_AGGREGATOR:
  case OPTION_SET:
  case OPTION_FINE_TUNE:
  case OPTION_EPSILON:
  case OPTION_NOISE_MULTIPLIER:
  case OPTION_DELTA:
  case OPTION_SAMPLING:
  case OPTION_SAMPLING_RATE:
  case OPTION_CLIP:
  case OPTION_SECURE_AGGREGATION:
  case OPTION_TASK: return REACH_FREE;
  case OPTION_LABEL:
  case OPTION_POSITIVE:
  case OPTION_FEATURES:
  case OPTION_DROP:
  case OPTION_CATEGORICAL:
  case OPTION_WHERE:
  case OPTION_MISSING:
  case OPTION_MAP:
  case OPTION_TEST_FRACTION:
  case OPTION_TEST_EVERY: return REACH_ROWS;
  case OPTION_TEST: return REACH_NONE;
  /* Whoever chose a table's layout could have a row read as the names of its columns. */
  default: return option_in(id, GROUP_DATA | GROUP_EXAMPLES) ? REACH_REPEAT : REACH_NONE;
  }
}

bool client_request_check_options(const Options *options, Error *error) {
  static const OptionId local[] = {OPTION_TEST,      OPTION_PARTITION,    OPTION_CLIENT_COLUMN,
                                   OPTION_TEXT,      OPTION_DROPOUT_RATE, OPTION_STRAGGLER_RATE,
                                   OPTION_BASELINES, OPTION_MAX_FANOUT,   OPTION_SUBROUNDS};
  for (size_t i = 0; i < COUNT_OF(local); i++) {
    if (!option_given(options, local[i])) continue;
    error_set(error, HANSA_USAGE_ERROR,
              "--%s is for data that is here, and each site is one client with its own",
              option_info(local[i])->name);
    return fail_hint(error, "leave it out");
  }
  return true;
}

bool option_is_of_job(const Options *options, OptionId id) {
  return option_reach(id) != REACH_NONE && !part_is_own_code(options, id);
}

static bool is_sent(const Options *options, OptionId id, bool for_sites) {
  return option_is_of_job(options, id) ||
         (!for_sites && (id == OPTION_DATA || id == OPTION_TEST || id == OPTION_SCHEMA ||
                         id == OPTION_STRAGGLER_RATE));
}

Wire__ClientRequest *client_request_create(Packer *packer, const Options *options, bool for_sites) {
  size_t count = 0;
  for (OptionId id = 0; id < OPTION_COUNT; id++) count += options->values[id].count;
  Wire__ClientRequest *request = new_message(packer, client_request);
  Wire__Setting **settings = packer_allocate(packer, count, sizeof *settings);
  if (settings == NULL) return NULL;
  request->version = CLIENT_REQUEST_VERSION;
  request->options = settings;
  request->has_own_code = parts_have_own_code(options);
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    for (size_t i = 0; is_sent(options, id, for_sites) && i < options->values[id].count; i++) {
      Wire__Setting *setting = settings[request->n_options++] = new_message(packer, setting);
      const char *value = options->values[id].items[i];
      char *copy = setting != NULL
                       ? arena_copy_text(&packer->arena, value, strlen(value), packer->error)
                       : NULL;
      if (copy == NULL) return NULL;
      setting->name = (char *)option_info(id)->name;
      setting->value = (ProtobufCBinaryData){strlen(copy), (uint8_t *)copy};
    }
  return request;
}

/* A default is left out, so that a new option changes no digest. */
static void add_option(Hash *hash, const HansaOption *info, const char *value) {
  const char *usual = info->kind == HANSA_OPTION_FLAG ? "false" : info->default_value;
  bool is_number = info->kind == HANSA_OPTION_INTEGER || info->kind == HANSA_OPTION_NUMBER;
  char exact[40];
  snprintf(exact, sizeof exact, "%a", strtod(value, NULL));
  if (usual != NULL &&
      (is_number ? strtod(value, NULL) == strtod(usual, NULL) : strcmp(value, usual) == 0))
    return;
  hash_add_text(hash, info->name);
  hash_add_text(hash, is_number ? exact : value);
}

/* A job can be sent again, so its rounds count only where they set the noise. */
Digest client_request_job_digest(const Wire__ClientRequest *request, const Options *options) {
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, request->has_own_code ? "a job with its own code" : "a job");
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    if (option_is_of_job(options, id) &&
        (id != OPTION_ROUNDS || option_given(options, OPTION_EPSILON)))
      for (size_t i = 0; i < options->values[id].count; i++)
        add_option(&hash, option_info(id), options->values[id].items[i]);
  for (size_t i = 0; i < request->n_stages; i++) {
    hash_add_text(&hash, "stage");
    hash_add_text(&hash, request->stages[i]);
  }
  return hash_finish(&hash);
}

char *client_request_name_run(Packer *packer) {
  unsigned char random[16];
  char *name = packer_allocate(packer, 2 * sizeof random + 1, 1);
  randombytes_buf(random, sizeof random);
  return name != NULL ? sodium_bin2hex(name, 2 * sizeof random + 1, random, sizeof random) : NULL;
}

static Value *load(void *state, size_t index, Error *error) {
  const RequestedClients *order = state;
  if (order->local != NULL) return value_member(order->local, index, error);
  error_set(error, HANSA_PROGRAM_ERROR,
            "the program needs each client's own value at the server, and sites give only sums");
  error_set_hint(error, "use no median, Krum, `federated_collect` or `federated_select`");
  return NULL;
}

static void add_memory(const RequestedClients *order, size_t count, Packer *packer,
                       Wire__ClientRequest *request) {
  const Clients *clients = order->clients;
  Error *error = packer->error;
  if (clients == NULL || clients->memory_type->leaf_count == 0 || packer_failed(packer)) return;
  const Type *type =
      type_federated(order->types, clients->memory_type, &placement_clients, false, error);
  Value *memory = type != NULL ? value_federated(&placement_clients, count, error) : NULL;
  for (size_t i = 0; memory != NULL && i < count; i++)
    memory = value_fill(
        memory, i,
        clients_memory(clients, request->clients != NULL ? request->clients[i] : 0, error));
  char *bytes =
      memory != NULL ? protobuf_from_value(memory, type, &request->memory.len, error) : NULL;
  if (arena_take(&packer->arena, bytes, error) != NULL) request->memory.data = (uint8_t *)bytes;
  value_release(memory);
}

/* Every site gets the same bytes, which is how they can compare what they were asked. */
static char *describe(void *state, size_t first, size_t count, size_t *length, Error *error) {
  const RequestedClients *order = state;
  Packer packer = {.error = error};
  Wire__ClientRequest request = order->request;
  if (order->local != NULL &&
      (request.clients = packer_allocate(&packer, count, sizeof(uint32_t))) != NULL)
    for (request.n_clients = 0; request.n_clients < count; request.n_clients++, first++)
      request.clients[request.n_clients] =
          order->numbers != NULL ? order->numbers[first] : (uint32_t)first;
  add_memory(order, count, &packer, &request);
  return packer_finish(&packer, &request, length);
}

static void destroy(void *state) {
  value_release(((RequestedClients *)state)->local);
  memory_free(state);
}

Value *clients_by_request(const RequestedClients *order, size_t count, Error *error) {
  static const Backing backing = {.load = load, .destroy = destroy, .describe = describe};
  RequestedClients *kept = memory_allocate(1, sizeof *kept, error);
  if (kept == NULL) return value_release(order->local), NULL;
  *kept = *order;
  randombytes_buf(&kept->request.nonce, sizeof kept->request.nonce);
  return value_backed(VALUE_FEDERATED, count, &backing, kept, error);
}
