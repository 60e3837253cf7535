#include "service/service.h"

#include <string.h>

#include "privacy/digits.h"
#include "privacy/noise_terms.h"
#include "service/intake.h"
#include "service/leases.h"
#include "service/methods.h"
#include "service/parameter_store.h"
#include "types/notation.h"
#include "values/cardinality.h"

enum { REMEMBERED_SUMS = 4096 };

struct Service {
  Host *host;
  locale_t locale;
  Intake intake;
  Store *store;
  Leases *leases;
  ParameterStore *parameters;
  pthread_mutex_t lock; /* of the rest */
  Digest *masked;       /* the lineages of the last calls whose results have joined a secure sum */
  size_t masked_count;
};

/* One request while it is answered. The packer owns all that the response points to. */
typedef struct {
  Patience patience;
  Service *service;
  Incoming *incoming;
  Digest digest;   /* at a site, of the value that a CreateValue holds */
  Release release; /* has a type if the response holds a value */
  Packer packer;
  Error *error;
} Turn;

Service *service_create(Engine *engine, Host *host, StoreLimits limits, Error *error) {
  Service *service = memory_allocate(1, sizeof *service, error);
  if (service == NULL) return NULL;
  *service = (Service){host, .locale = uselocale(NULL), .lock = PTHREAD_MUTEX_INITIALIZER};
  intake_start(&service->intake, engine_types(engine), host);
  if ((service->masked = memory_allocate(REMEMBERED_SUMS, sizeof(Digest), error)) != NULL &&
      (service->store = store_create(host, limits, error)) != NULL &&
      (service->leases = leases_create(engine, error)) != NULL &&
      (service->parameters =
           parameter_store_create(engine, service->store, service->leases, error)) != NULL)
    return service;
  service_destroy(service);
  return NULL;
}

void service_destroy(Service *service) {
  if (service == NULL) return;
  parameter_store_destroy(service->parameters);
  leases_destroy(service->leases);
  store_destroy(service->store);
  intake_destroy(&service->intake);
  memory_free(service->masked);
  memory_free(service);
}

void service_run_deferred(Service *service) { store_run_deferred(service->store); }

size_t service_sweep(Service *service, double idle_seconds) {
  store_sweep(service->store);
  size_t ended = leases_expire(service->leases, idle_seconds);
  parameter_store_sweep(service->parameters);
  return ended;
}

static bool caller_waits(Patience *patience) {
  Turn *turn = (Turn *)patience;
  Patience *own = turn->incoming->patience;
  leases_touch(turn->service->leases, turn->incoming->caller);
  return own == NULL || own->lasts(own);
}

static void release_stored(void *stored) { stored_release(stored); }
static void release_executor(void *executor) { executor_release(executor); }

/* These three give what lasts as long as the request, and NULL after any failure. */
static Stored *find(Turn *turn, const Wire__Id *lease, const Wire__Id *value) {
  Stored *stored = packer_failed(&turn->packer)
                       ? NULL
                       : leases_find(turn->service->leases, lease, value, turn->error);
  return stored != NULL && arena_adopt(&turn->packer.arena, release_stored, stored, turn->error)
             ? stored
             : NULL;
}

static Executor *find_executor(Turn *turn, const Wire__Id *lease) {
  Executor *executor = packer_failed(&turn->packer)
                           ? NULL
                           : leases_executor(turn->service->leases, lease, turn->error);
  return executor != NULL &&
                 arena_adopt(&turn->packer.arena, release_executor, executor, turn->error)
             ? executor
             : NULL;
}

static Value *await(Turn *turn, Stored *stored) {
  return stored != NULL
             ? arena_keep(&turn->packer.arena, stored_await(stored, &turn->patience, turn->error),
                          turn->error)
             : NULL;
}

static bool name_result(Turn *turn, const IdText *id, Wire__Created *response) {
  if ((response->made = new_message(&turn->packer, id)) == NULL) return false;
  return (response->made->id = arena_copy_text(&turn->packer.arena, id->text, strlen(id->text),
                                               turn->error)) != NULL;
}

/* Takes the value. NULL fails. */
static bool add(Turn *turn, const Wire__Id *lease, Stored *stored, Wire__Created *response) {
  IdText id;
  return leases_add(turn->service->leases, lease, stored, &id, turn->error) &&
         name_result(turn, &id, response);
}

/* ---- The executor's methods ---- */

static bool get_executor(Turn *turn, const void *message, void *response) {
  const Wire__GetExecutor *request = message;
  int32_t count = 0;
  for (size_t i = 0; i < request->n_cardinalities; i++) {
    const Wire__Cardinality *each = request->cardinalities[i];
    if (each->placement != NULL && strcmp(each->placement->uri, placement_clients.uri) == 0)
      count = each->count;
  }
  IdText id;
  return (count >= 0 ||
          fail(turn->error, HANSA_USAGE_ERROR, "there cannot be %d clients", count)) &&
         leases_open(turn->service->leases, turn->incoming->caller, (size_t)count, &id,
                     turn->error) &&
         name_result(turn, &id, response);
}

/* A program's is the digest by which it is approved. */
static bool digest_value(Turn *turn, const Wire__Value *message) {
  if (message->kind_case == WIRE__VALUE__KIND_COMPUTATION)
    return turn->digest = digest_bytes(message->computation.data, message->computation.len), true;
  size_t length = 0;
  char *bytes = packer_pack(&turn->packer, message, &length);
  if (bytes != NULL) turn->digest = digest_bytes(bytes, length);
  memory_free(bytes);
  return !packer_failed(&turn->packer);
}

static Value *find_hosted(Host *host, const Digest *digest) {
  return host->find_parameter != NULL ? host->find_parameter(host, digest) : NULL;
}

typedef struct {
  Service *service;
  const Wire__Id *lease;
} Sent;

static Value *find_sent(void *state, const char *name, const Digest *digest, Error *error) {
  const Sent *sent = state;
  Value *hosted = find_hosted(sent->service->host, digest);
  return hosted != NULL
             ? value_retain(hosted)
             : parameter_store_find(sent->service->parameters, sent->lease, name, digest, error);
}

static bool create_value(Turn *turn, const void *message, void *response) {
  const Wire__CreateValue *request = message;
  Service *service = turn->service;
  Executor *executor = find_executor(turn, request->executor);
  ParameterProvider sent = {find_sent, &(Sent){service, request->executor}};
  Taken taken = executor != NULL ? intake_read(&service->intake, request->value, &sent, turn->error)
                                 : (Taken){0};
  if (taken.value == NULL ||
      !executor_check_value(executor, taken.value, taken.type, turn->error) ||
      (service->host->name != NULL && !digest_value(turn, request->value)))
    return taken_release(taken), false;
  Stored *stored = stored_value(service->store, taken, &turn->digest, turn->error);
  if (stored == NULL || !taken.is_thunk) return add(turn, request->executor, stored, response);
  Stored *result = stored_call(executor, stored, NULL, turn->error);
  stored_release(stored);
  return add(turn, request->executor, result, response);
}

static bool create_call(Turn *turn, const void *message, void *response) {
  const Wire__CreateCall *request = message;
  Stored *function = find(turn, request->executor, request->function);
  Stored *argument =
      request->argument != NULL ? find(turn, request->executor, request->argument) : NULL;
  Executor *executor = find_executor(turn, request->executor);
  return executor != NULL && add(turn, request->executor,
                                 stored_call(executor, function, argument, turn->error), response);
}

static bool create_struct(Turn *turn, const void *message, void *response) {
  const Wire__CreateStruct *request = message;
  Stored **parts = packer_allocate(&turn->packer, request->n_fields, sizeof *parts);
  Field *fields = packer_allocate(&turn->packer, request->n_fields, sizeof *fields);
  if (fields == NULL) return false;
  for (size_t i = 0; i < request->n_fields; i++) {
    const char *name = request->fields[i]->name;
    if ((parts[i] = find(turn, request->executor, request->fields[i]->value)) == NULL) return false;
    fields[i] = (Field){.name = name[0] != '\0' ? name : NULL, .type = parts[i]->type};
  }
  const Type *type = type_struct(turn->packer.table, fields, request->n_fields, turn->error);
  return type != NULL &&
         add(turn, request->executor, stored_struct(turn->service->store, type, parts, turn->error),
             response);
}

static bool create_selection(Turn *turn, const void *message, void *response) {
  const Wire__CreateSelection *request = message;
  Stored *source = find(turn, request->executor, request->source);
  return source != NULL &&
         add(turn, request->executor, stored_selection(source, (size_t)request->index, turn->error),
             response);
}

static bool check_may_leave(const Host *host, const Stored *stored, bool masked, Error *error) {
  if (host->name != NULL && type_holds_placement(stored->type, &placement_clients)) {
    error_set_code(error, CODE_DENIED, "a site never gives out a value at the clients");
    return fail_hint(error,
                     "aggregate it; a median, Krum and `federated_collect` need each client's own");
  }
  /* It would carry the bytes of its parameters, which may be the site's own. */
  if (host->name != NULL && type_contains(stored->type, TYPE_FUNCTION))
    return fail_code(error, CODE_DENIED, "a site never gives out a program");
  if (masked || (!host->requires_masking && noise_terms_of(stored->permit).quorum.needed <= 1))
    return true;
  error_set_code(error, CODE_DENIED, "this site gives out %s what secure aggregation has masked",
                 host->requires_masking ? "only" : "a share of noise only in");
  return fail_hint(error, "add --secure-aggregation");
}

static bool compute(Turn *turn, const void *message, void *response) {
  const Wire__Compute *request = message;
  Stored *stored = find(turn, request->executor, request->value);
  Executor *executor = find_executor(turn, request->executor);
  if (executor == NULL || !check_may_leave(turn->service->host, stored, false, turn->error))
    return false;
  turn->release = (Release){stored->type, .permit = stored->permit};
  if (!request->wants_elements) turn->packer.host = &turn->service->host->externals;
  Value *value = value_spread(value_retain(await(turn, stored)), stored->type,
                              executor->client_count, turn->error);
  ((Wire__Computed *)response)->value = wire_write_value(
      &turn->packer, arena_keep(&turn->packer.arena, value, turn->error), stored->type);
  return !packer_failed(&turn->packer);
}

static bool dispose(Turn *turn, const void *message, void *response) {
  (void)response;
  const Wire__Dispose *request = message;
  for (size_t i = 0; i < request->n_values; i++)
    leases_remove(turn->service->leases, request->executor, request->values[i]);
  return true;
}

static bool dispose_executor(Turn *turn, const void *message, void *response) {
  (void)response;
  leases_close(turn->service->leases, ((const Wire__DisposeExecutor *)message)->executor);
  parameter_store_sweep(turn->service->parameters);
  return true;
}

static bool take_piece(Turn *turn, const Wire__Id *lease, const Wire__ParameterPiece *piece,
                       uint64_t *held_bytes) {
  Digest digest;
  if (find_executor(turn, lease) == NULL || !wire_read_digest(piece->digest, &digest, turn->error))
    return false;
  const Value *hosted = find_hosted(turn->service->host, &digest);
  if (hosted == NULL)
    return parameter_store_add(turn->service->parameters, lease, piece, held_bytes, turn->error);
  *held_bytes = hosted->count * dtype_size(hosted->dtype);
  return true;
}

static bool provide(Turn *turn, const void *message, void *response) {
  const Wire__Provide *request = message;
  Wire__Provided *provided = response;
  provided->n_byte_counts = request->n_pieces;
  provided->byte_counts = packer_allocate(&turn->packer, request->n_pieces, sizeof(uint64_t));
  bool ok = provided->byte_counts != NULL;
  for (size_t i = 0; ok && i < request->n_pieces; i++)
    ok = take_piece(turn, request->executor, request->pieces[i], &provided->byte_counts[i]);
  return ok;
}

/* ---- A site's methods ---- */

static bool identify(Turn *turn, const void *message, void *response) {
  (void)message;
  const Host *host = turn->service->host;
  Wire__Identity *identity = response;
  identity->name = (char *)host->name;
  identity->requires_secure_aggregation = host->requires_masking;
  identity->has_budget = host->has_budget;
  identity->min_rows = (uint32_t)host->min_rows;
  return true;
}

static bool column_list(Turn *turn, const void *message, void *response) {
  Host *host = turn->service->host;
  char *json = ((Wire__ColumnList *)response)->json = host->column_list(host, message, turn->error);
  return arena_take(&turn->packer.arena, json, turn->error) != NULL;
}

static bool propose(Turn *turn, const void *message, void *response) {
  (void)response;
  Host *host = turn->service->host;
  return host->propose(host, message, turn->error);
}

static bool keep(Turn *turn, const void *message, void *response) {
  (void)response;
  const Wire__Keep *request = message;
  Host *host = turn->service->host;
  if (request->value == NULL) return host->keep(host, request, NULL, NULL, turn->error);
  Stored *stored = find(turn, request->executor, request->value);
  Value *memory = await(turn, stored);
  return memory != NULL && host->keep(host, request, memory, stored->type, turn->error);
}

/* Two sums of one result, over different survivors, would show the difference. */
static bool claim_first_sum(Service *service, const Stored *stored, Error *error) {
  const Stored *call = stored_origin(stored);
  bool is_first = call != NULL;
  pthread_mutex_lock(&service->lock);
  for (size_t i = 0; is_first && i < service->masked_count && i < REMEMBERED_SUMS; i++)
    is_first = strcmp(service->masked[i].text, call->lineage.text) != 0;
  if (is_first) service->masked[service->masked_count++ % REMEMBERED_SUMS] = call->lineage;
  pthread_mutex_unlock(&service->lock);
  if (is_first) return true;
  error_set_code(error, CODE_DENIED, "a site masks only the result of a call, and only once");
  return fail_hint(error, "run the command again, or --resume it");
}

static Party *join_sum(Turn *turn, Stored *stored) {
  Host *host = turn->service->host;
  WordLayout layout;
  Roster *roster = host->find_roster(host, turn->error);
  if (roster == NULL || !check_may_leave(host, stored, true, turn->error)) return NULL;
  if (!digits_lay_out(stored->type, &layout))
    return error_set(turn->error, HANSA_USAGE_ERROR,
                     "a secure sum takes numbers of known shapes, not %s",
                     type_label(stored->type).text),
           NULL;
  const Value *value =
      claim_first_sum(turn->service, stored, turn->error) ? await(turn, stored) : NULL;
  uint64_t *words = value != NULL ? digits_encode(value, &layout, turn->error) : NULL;
  return words != NULL
             ? party_create(roster, &stored->lineage, noise_terms_of(stored->permit).quorum, words,
                            layout, turn->error)
             : NULL;
}

/* A party leaves its lease while it answers, so that two requests never share it. */
static bool mask(Turn *turn, const void *message, void *response) {
  const Wire__Mask *request = message;
  Leases *leases = turn->service->leases;
  Stored *stored = find(turn, request->executor, request->value);
  if (stored == NULL) return false;
  Party *party = leases_swap_party(leases, request->executor, request->value, NULL);
  if (party == NULL && (party = join_sum(turn, stored)) == NULL) return false;
  if (request->phase == PHASE_MASK)
    turn->release = (Release){stored->type, stored->permit, .is_masked = true};
  Notes answer = {0};
  bool ok = party_answer(party, (MaskPhase)request->phase,
                         (Notes){request->notes, request->n_notes}, &turn->packer, &answer);
  party_destroy(leases_swap_party(leases, request->executor, request->value, party));
  ((Wire__Mask *)response)->notes = answer.items;
  ((Wire__Mask *)response)->n_notes = answer.count;
  if (ok || turn->error->status != HANSA_DATA_ERROR) return ok;
  Error cause = *turn->error;
  error_set_code(turn->error, CODE_DENIED, "%s", cause.message);
  return fail_hint(turn->error, "%s", cause.hint);
}

static bool record_release(Turn *turn, Reply *reply) {
  Host *host = turn->service->host;
  turn->release.bytes = (String){reply->body.bytes, reply->body.length};
  if (turn->release.type == NULL || host->record == NULL ||
      host->record(host, &turn->release, turn->error))
    return true;
  memory_free(reply->body.bytes);
  reply->body = (Parcel){0};
  return false;
}

static bool answer(Turn *turn, Reply *reply) {
  static bool (*const handlers[METHOD_COUNT])(Turn *, const void *, void *) = {
      [METHOD_GET_EXECUTOR] = get_executor,
      [METHOD_CREATE_VALUE] = create_value,
      [METHOD_CREATE_CALL] = create_call,
      [METHOD_CREATE_STRUCT] = create_struct,
      [METHOD_CREATE_SELECTION] = create_selection,
      [METHOD_COMPUTE] = compute,
      [METHOD_DISPOSE] = dispose,
      [METHOD_DISPOSE_EXECUTOR] = dispose_executor,
      [METHOD_IDENTIFY] = identify,
      [METHOD_LIST_COLUMNS] = column_list,
      [METHOD_KEEP] = keep,
      [METHOD_MASK] = mask,
      [METHOD_PROPOSE] = propose,
      [METHOD_PROVIDE] = provide};
  Incoming *incoming = turn->incoming;
  Method method = 0;
  while (method < METHOD_COUNT && strcmp(method_table[method].path, incoming->method) != 0)
    method++;
  bool needs_site = method > METHOD_IDENTIFY && method != METHOD_PROVIDE;
  if (method == METHOD_COUNT || (needs_site && turn->service->host->name == NULL))
    return fail_code(turn->error, CODE_UNIMPLEMENTED, "there is no method '%.200s' here",
                     incoming->method);
  void *request = wire_unpack(method_table[method].request, incoming->body.bytes,
                              incoming->body.length, turn->error);
  memory_free(incoming->body.bytes);
  incoming->body = (Parcel){0};
  void *response = packer_message(&turn->packer, method_table[method].response);
  bool ok = response != NULL && handlers[method](turn, request, response) &&
            (reply->body.bytes = packer_pack(&turn->packer, response, &reply->body.length)) != NULL;
  wire_free(request);
  return ok && record_release(turn, reply);
}

void service_handle(void *state, Incoming *incoming, Reply *reply) {
  Service *service = state;
  Error error = {0};
  Turn turn = {{.lasts = caller_waits},
               service,
               incoming,
               .packer = {.table = service->intake.types, .error = &error},
               .error = &error};
  locale_t outer = uselocale(service->locale);
  leases_touch(service->leases, incoming->caller);
  if (!answer(&turn, reply)) reply_from_error(&error, reply);
  memory_free(incoming->body.bytes);
  packer_destroy(&turn.packer);
  uselocale(outer);
}
