#include "jobs/training.h"

#include <string.h>

#include "jobs/model_file.h"
#include "jobs/recipes.h"

static Value *at_server(Value *value, Error *error) {
  return value_all_equal(&placement_server, value_retain(value), error);
}

/* Takes the argument. */
static Value *call(Training *training, LearnerFunction function, Value *argument, Error *error) {
  return execution_call(training->execution, training->learner->functions[function], argument,
                        error);
}

/* Takes a value at the server, and gives its member. NULL gives NULL. */
static Value *member_of(Value *placed) {
  Value *member = placed != NULL ? value_retain(placed->items[0]) : NULL;
  value_release(placed);
  return member;
}

bool training_start_memories(Training *training, const char *path, Error *error) {
  Learner *learner = training->learner;
  if (learner->memory->leaf_count == 0) return true;
  Value *first = execution_call_here(training->execution, learner->functions[LEARNER_MEMORY],
                                     value_retain(training_model(training)), error);
  if (first == NULL) return false;
  if (training->clients.dataset->is_remote) return (training->clients.first_memory = first) != NULL;
  training->clients.memories =
      memories_create(learner->memory, first, training->clients.dataset->client_count, path, error);
  if (path != NULL) training->saved_memories = training->clients.memories;
  value_release(first);
  return training->clients.memories != NULL;
}

bool training_start(Training *training, Learner *learner, Execution *execution,
                    const Dataset *dataset, const Options *options, Error *error) {
  *training = (Training){.learner = learner, .execution = execution};
  clients_start(&training->clients, dataset, options, learner->memory);
  training->state = member_of(engine_call(execution->engine, learner->functions[LEARNER_INITIALIZE],
                                          NULL, false, (ProgramCall){0}, error));
  return training->state != NULL;
}

void training_destroy(Training *training) {
  clients_destroy(&training->clients);
  value_release(training->state);
}

static Wire__Keep keep_request(Training *training) {
  Wire__Keep request = WIRE__KEEP__INIT;
  request.run = training->recipe->run;
  request.round = training->round + 1;
  request.saved = training->saved_rounds;
  request.n_saved = KEPT_CHECKPOINTS;
  return request;
}

void training_forget(Training *training) {
  if (!training->clients.dataset->is_remote) return;
  Wire__Keep request = keep_request(training);
  sites_choose(&training->execution->sites, NULL, 0);
  sites_keep(&training->execution->sites, NULL, &request, &(Error){0});
}

/* Takes clients of this process, and gives them as they go to whoever runs them. NULL gives NULL.
 */
static Value *for_sending(Training *training, Wire__Recipe__Kind kind, Value *local, Error *error) {
  if (training->recipe == NULL || local == NULL) return local;
  const Clients *clients = &training->clients;
  Order order = {
      *training->recipe, local, kind == WIRE__RECIPE__KIND__ROUND ? clients->cohort.items : NULL,
      kind != WIRE__RECIPE__KIND__TEST ? clients : NULL, engine_types(training->execution->engine)};
  order.recipe.kind = kind;
  order.recipe.round = training->round;
  if (!clients->dataset->is_remote) return recipe_clients(&order, local->count, error);
  Sites *sites = &training->execution->sites;
  sites_choose(sites, order.numbers, local->count);
  value_release(local);
  order.local = NULL;
  return recipe_clients(&order, sites->chosen_count, error);
}

static bool commit_memory(Training *training, Value *memory, Error *error) {
  const Clients *clients = &training->clients;
  if (clients->first_memory == NULL)
    return clients->memories == NULL || memories_commit(clients->memories, clients->cohort.items,
                                                        clients->cohort.count, memory, error);
  Wire__Keep request = keep_request(training);
  return sites_keep(&training->execution->sites, memory, &request, error);
}

Value *training_round(Training *training, const uint32_t *cohort, size_t count, Error *error) {
  Value *clients = clients_of_round(&training->clients, training->round, cohort, count, error);
  Value *argument = value_tuple(error, at_server(training->state, error),
                                for_sending(training, WIRE__RECIPE__KIND__ROUND, clients, error));
  Value *result = call(training, LEARNER_NEXT, argument, error), *metrics = NULL;
  if (result != NULL && commit_memory(training, result->items[ROUND_MEMORY], error)) {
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
  Value *argument = value_tuple(error, at_server(training_model(training), error),
                                for_sending(training, WIRE__RECIPE__KIND__TEST,
                                            clients_of_test(&training->clients, error), error));
  Value *shared = member_of(call(training, LEARNER_TEST, argument, error));
  if (shared == NULL || training->learner->functions[LEARNER_PERSONAL_TEST] == NULL) return shared;
  argument = value_tuple(error, at_server(training->state, error),
                         for_sending(training, WIRE__RECIPE__KIND__PERSONAL_TEST,
                                     clients_with_tests(&training->clients, training->round, error),
                                     error));
  return value_tuple(error, shared,
                     member_of(call(training, LEARNER_PERSONAL_TEST, argument, error)));
}
