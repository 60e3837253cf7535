#include "clients/client_request.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/secret.h"
#include "data/cells/spellings.h"
#include "programs/parts.h"
#include "service/methods.h"

static bool is_own_code(const Flag *flag, const Attachments *attachments) {
  return flag->option->names_part &&
         (part_names_file(flag->values.items[0]) || parts_are_attached(attachments));
}

bool flag_is_of_job(const Flag *flag, const Attachments *attachments) {
  return flag->option->reach != REACH_NONE && !is_own_code(flag, attachments);
}

/* A rank reads the same files as rank 0 does. */
static bool is_for_ranks(const Flag *flag) {
  static const char *const names[] = {"data", "test", "schema", "straggler-rate"};
  return names_hold((Names){names, COUNT_OF(names)}, flag->option->info.name);
}

static bool add_settings(Packer *packer, Wire__ClientRequest *request, const Flag *flag) {
  for (size_t i = 0; i < flag->values.count; i++) {
    Wire__Setting *setting = request->options[request->n_options++] = new_message(packer, setting);
    const char *value = flag->values.items[i];
    char *copy = setting != NULL
                     ? arena_copy_text(&packer->arena, value, strlen(value), packer->error)
                     : NULL;
    if (copy == NULL) return false;
    setting->name = (char *)flag->option->info.name;
    setting->value = (ProtobufCBinaryData){strlen(copy), (uint8_t *)copy};
  }
  return true;
}

Wire__ClientRequest *client_request_create(Packer *packer, const Job *job, const Flags *flags,
                                           bool for_sites) {
  size_t count = 0;
  for (size_t i = 0; i < flags->given.count; i++) count += flags->given.items[i].values.count;
  Wire__ClientRequest *request = new_message(packer, client_request);
  Wire__Setting **settings = packer_allocate(packer, count, sizeof *settings);
  if (settings == NULL) return NULL;
  request->version = CLIENT_REQUEST_VERSION;
  request->options = settings;
  for (size_t i = 0; i < flags->given.count; i++) {
    const Flag *flag = &flags->given.items[i];
    request->has_own_code |= is_own_code(flag, job->attachments);
    if ((flag_is_of_job(flag, job->attachments) || (!for_sites && is_for_ranks(flag))) &&
        !add_settings(packer, request, flag))
      return NULL;
  }
  return request;
}

bool client_request_set_batch(Packer *packer, Wire__ClientRequest *request,
                              const BatchColumns *batch) {
  if (batch == NULL || batch->count == 0) return true;
  json_object *root = json_object_new_object();
  const char *text = batch_columns_attach(root, "batch", batch, packer->error)
                         ? json_text(json_object_object_get(root, "batch"), false, packer->error)
                         : NULL;
  char *copy =
      text != NULL ? arena_copy_text(&packer->arena, text, strlen(text), packer->error) : NULL;
  json_object_put(root);
  if (copy != NULL) request->batch = copy;
  return copy != NULL;
}

/* A default is left out, so that a new option changes no digest. */
static void add_flag(Hash *hash, const Flag *flag) {
  const HansaOption *info = &flag->option->info;
  for (size_t i = 0; i < flag->values.count; i++) {
    const char *value = flag->values.items[i];
    if (option_values_agree(flag->option, value, NULL)) continue;
    char exact[40];
    snprintf(exact, sizeof exact, "%a", strtod(value, NULL));
    hash_add_text(hash, info->name);
    hash_add_text(hash, info->kind == HANSA_OPTION_INTEGER || info->kind == HANSA_OPTION_NUMBER
                            ? exact
                            : value);
  }
}

/* The flag whose name comes next after that one, or NULL. */
static const Flag *next_by_name(const Flags *flags, const char *last) {
  const Flag *next = NULL;
  for (size_t i = 0; i < flags->given.count; i++) {
    const Flag *flag = &flags->given.items[i];
    if (strcmp(flag->option->info.name, last) > 0 &&
        (next == NULL || strcmp(flag->option->info.name, next->option->info.name) < 0))
      next = flag;
  }
  return next;
}

/* A job can be sent again, so its rounds count only where they set the noise. */
Digest client_request_job_digest(const Wire__ClientRequest *request, const Flags *flags,
                                 const Attachments *attachments, const char *left_out) {
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, request->has_own_code ? "a job with its own code" : "a job");
  if (request->only_scores) hash_add_text(&hash, "that only scores");
  if (request->only_describes) hash_add_text(&hash, "that only describes");
  for (const Flag *flag = next_by_name(flags, ""); flag != NULL;
       flag = next_by_name(flags, flag->option->info.name))
    if (flag_is_of_job(flag, attachments) && strcmp(flag->option->info.name, left_out) != 0 &&
        (strcmp(flag->option->info.name, "rounds") != 0 || flags_use(flags, "epsilon")))
      add_flag(&hash, flag);
  for (size_t i = 0; i < request->n_stages; i++) {
    hash_add_text(&hash, "stage");
    hash_add_text(&hash, request->stages[i]);
  }
  if (request->n_stages > 0) hash_add_text(&hash, request->batch);
  return hash_finish(&hash);
}

char *client_request_name_run(Packer *packer) {
  enum { DIGITS = 32 };
  char *name = packer_allocate(packer, DIGITS + 1, 1);
  if (name != NULL) secret_write_hex(name, DIGITS);
  return name;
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
  request.nonce += activity()->retries;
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

bool client_request_name_columns(Packer *packer, Wire__ClientRequest *request,
                                 const Dataset *dataset) {
  char **names = packer_allocate(packer, dataset->column_count, sizeof *names);
  if (names == NULL) return false;
  for (size_t i = 0; i < dataset->column_count; i++) names[i] = (char *)dataset->columns[i].name;
  request->names = names;
  request->n_names = dataset->column_count;
  return true;
}
