#include "learning/training.h"

#include <stdio.h>
#include <string.h>

#include "clients/client_request.h"
#include "programs/model_file.h"

typedef struct {
  const uint32_t *items;
  size_t count;
} Cohort;

static Value *at_server(Value *value, Error *error) {
  return value_all_equal(&placement_server, value_retain(value), error);
}

static const char *name_in_cohort(const void *clients, size_t index) {
  const Clients *own = clients;
  return own->dataset->client_ids[own->cohort.items[index]];
}

static const char *name_in_dataset(const void *clients, size_t index) {
  return ((const Clients *)clients)->dataset->client_ids[index];
}

/* Takes the argument. */
static Value *call(Training *training, TrainingFunction function, Value *argument, Error *error) {
  Value *computation = training->program->functions[function];
  bool is_test = function == TRAINING_TEST || function == TRAINING_PERSONAL_TEST;
  char occasion[64];
  snprintf(occasion, sizeof occasion, "%sround %zu", is_test ? "test after " : "",
           training->round + !is_test);
  Printer outer = activity()->printer, *printer = &activity()->printer;
  *printer = training->printer;
  printer->occasion = occasion;
  printer->names = &training->clients;
  /* The blocks of a test belong to no client. */
  if (function != TRAINING_TEST) printer->name_client = is_test ? name_in_dataset : name_in_cohort;
  Value *result = execution_call(training->execution, computation, argument, error);
  *printer = outer;
  return result;
}

/* Takes a value at the server, and gives its member. NULL gives NULL. */
static Value *member_of(Value *placed) {
  Value *member = placed != NULL ? value_retain(placed->items[0]) : NULL;
  value_release(placed);
  return member;
}

bool training_start_memories(Training *training, const char *path, Error *error) {
  TrainingProgram *program = training->program;
  if (program->memory->leaf_count == 0) return true;
  Value *first = execution_call_here(training->execution, program->functions[TRAINING_MEMORY],
                                     value_retain(training_latest_model(training)), error);
  if (first == NULL) return false;
  if (training->clients.dataset->is_remote) return (training->clients.first_memory = first) != NULL;
  training->clients.memories =
      memories_create(program->memory, first, training->clients.dataset->client_count, path, error);
  if (path != NULL) training->saved_memories = training->clients.memories;
  value_release(first);
  return training->clients.memories != NULL;
}

bool training_start(Training *training, TrainingProgram *program, Execution *execution,
                    const Dataset *dataset, const ClientOptions *options, Error *error) {
  *training = (Training){.program = program, .execution = execution};
  clients_start(&training->clients, dataset, options, program->memory);
  if (training_has_cache(program)) clients_prepare_for_cache(&training->clients, 0);
  training->state =
      member_of(engine_call(execution->engine, program->functions[TRAINING_INITIALIZE], NULL, false,
                            (ProgramCall){0}, error));
  return training->state != NULL;
}

void training_destroy(Training *training) {
  clients_destroy(&training->clients);
  value_release(training->state);
  value_release(training->best);
  value_release(training->cache);
}

static Wire__Keep keep_request(Training *training) {
  Wire__Keep keep = WIRE__KEEP__INIT;
  keep.run = training->request->run;
  keep.round = training->round + 1;
  keep.saved = training->saved_rounds;
  keep.n_saved = KEPT_CHECKPOINTS;
  return keep;
}

void training_leave_sites(Training *training, bool is_saved) {
  if (!training->clients.dataset->is_remote || (is_saved && training->clients.first_memory == NULL))
    return;
  Wire__Keep keep = keep_request(training);
  keep.round = training->round;
  keep.only_prunes = is_saved;
  sites_choose(&training->execution->sites, NULL, 0);
  sites_keep(&training->execution->sites, NULL, &keep, &(Error){0});
}

/* Takes clients of this process, and gives them as they go to whoever runs them. NULL gives NULL.
 */
static Value *for_sending(Training *training, Wire__ClientRequest__Kind kind, Value *local,
                          Error *error) {
  if (training->request == NULL || local == NULL) return local;
  const Clients *clients = &training->clients;
  RequestedClients order = {*training->request, local,
                            kind == WIRE__CLIENT_REQUEST__KIND__ROUND ? clients->cohort.items
                                                                      : NULL,
                            kind != WIRE__CLIENT_REQUEST__KIND__TEST ? clients : NULL,
                            engine_types(training->execution->engine)};
  order.request.kind = kind;
  order.request.round =
      kind == WIRE__CLIENT_REQUEST__KIND__ROUND && clients->has_min_rows ? 0 : training->round;
  if (!clients->dataset->is_remote) return clients_by_request(&order, local->count, error);
  Sites *sites = &training->execution->sites;
  sites_choose(sites, order.numbers, local->count);
  value_release(local);
  order.local = NULL;
  return clients_by_request(&order, sites->chosen_count, error);
}

static bool commit_memory(Training *training, Value *memory, Error *error) {
  const Clients *clients = &training->clients;
  if (clients->first_memory == NULL)
    return clients->memories == NULL || memories_commit(clients->memories, clients->cohort.items,
                                                        clients->cohort.count, memory, error);
  Wire__Keep keep = keep_request(training);
  return sites_keep(&training->execution->sites, memory, &keep, error);
}

static Value *call_on_cohort(Training *training, TrainingFunction function, size_t round,
                             Cohort cohort, Error *error) {
  Value *clients = clients_of_round(&training->clients, round, cohort.items, cohort.count, error);
  return call(training, function,
              value_tuple(error, at_server(training->state, error),
                          for_sending(training, WIRE__CLIENT_REQUEST__KIND__ROUND, clients, error)),
              error);
}

/* A cache must not depend on when it is made, so its clients are always those of the first round.
 */
static bool make_cache(Training *training, Cohort cohort, Error *error) {
  if (training->round == 0 && !training->is_prepared) {
    Value *state = member_of(call_on_cohort(training, TRAINING_PREPARE, 0, cohort, error));
    if (state == NULL) return false;
    value_release(training->state);
    training->state = state;
    training->is_prepared = true;
    engine_forget(training->execution->engine, NULL);
  }
  return (training->cache = call_on_cohort(training, TRAINING_CACHE, 0, cohort, error)) != NULL;
}

/* A worker or a site that has been away has lost its share of the cache, so every attempt but the
 * first makes it again. So does the round after one that a site has missed. */
static Value *call_on_cache(Training *training, Cohort cohort, Error *error) {
  Context *context = &training->execution->context;
  Sites *sites = &training->execution->sites;
  size_t usual = context->attempts, attempt = 0;
  Value *result = NULL;
  context->attempts = 1;
  do {
    sites->has_left_out = false;
    if (training->cache != NULL || make_cache(training, cohort, error)) {
      if (training->clients.dataset->is_remote) sites_choose(sites, cohort.items, cohort.count);
      result = call(training, TRAINING_NEXT,
                    value_tuple(error, at_server(training->state, error), training->cache), error);
    }
    training->cache =
        result != NULL && !sites->has_left_out ? value_retain(result->items[ROUND_MEMORY]) : NULL;
  } while (result == NULL && retry_after(++attempt, usual > 0 ? usual : DEFAULT_ATTEMPTS, error));
  context->attempts = usual;
  return result;
}

/* A site that restarts before it has kept its memory must work the round out again. */
static Value *call_and_commit(Training *training, Cohort cohort, Error *error) {
  for (size_t attempt = 1;; attempt++) {
    Value *result = training_has_cache(training->program)
                        ? call_on_cache(training, cohort, error)
                        : call_on_cohort(training, TRAINING_NEXT, training->round, cohort, error);
    if (result != NULL && training->inspect != NULL)
      training->inspect(training->inspector, result->items[ROUND_METRICS]->items[0]);
    if (result == NULL || commit_memory(training, result->items[ROUND_MEMORY], error))
      return result;
    value_release(result);
    if (!retry_after(attempt, training->execution->context.attempts, error)) return NULL;
  }
}

Value *training_round(Training *training, const uint32_t *items, size_t count, Error *error) {
  Value *result = call_and_commit(training, (Cohort){items, count}, error), *metrics = NULL;
  if (result != NULL) {
    value_release(training->state);
    training->state = value_retain(result->items[ROUND_STATE]->items[0]);
    training->round++;
    metrics = value_retain(result->items[ROUND_METRICS]->items[0]);
  } else {
    error_add_note(error, "in round %zu", training->round + 1);
  }
  value_release(result);
  return metrics;
}

Value *training_test(Training *training, Error *error) {
  Value *argument = value_tuple(error, at_server(training_latest_model(training), error),
                                for_sending(training, WIRE__CLIENT_REQUEST__KIND__TEST,
                                            clients_of_test(&training->clients, error), error));
  Value *shared = member_of(call(training, TRAINING_TEST, argument, error));
  if (shared == NULL || training->program->functions[TRAINING_PERSONAL_TEST] == NULL) return shared;
  argument = value_tuple(error, at_server(training->state, error),
                         for_sending(training, WIRE__CLIENT_REQUEST__KIND__PERSONAL_TEST,
                                     clients_with_tests(&training->clients, training->round, error),
                                     error));
  return value_tuple(error, shared,
                     member_of(call(training, TRAINING_PERSONAL_TEST, argument, error)));
}
