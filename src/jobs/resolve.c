#include "jobs/resolve.h"

#include "jobs/clients.h"
#include "jobs/outline.h"
#include "jobs/query_clients.h"
#include "jobs/site_memory.h"
#include "service/methods.h"
#include "types/notation.h"
#include "values/cardinality.h"

enum { MAX_LIMBS = 1 << (FACT_LENGTHS - 1) };

typedef struct {
  Holding *holding;
  Clients clients;
  Role role;
  Value *memory; /* at these clients, or NULL */
  uint32_t numbers[];
} Resolved;

static Value *load(void *state, size_t index, Error *error) {
  const Resolved *resolved = state;
  uint32_t number = resolved->numbers[index];
  Value *memory = resolved->role == ROLE_TEST ? NULL
                  : resolved->memory != NULL  ? value_member(resolved->memory, index, error)
                                              : clients_memory(&resolved->clients, number, error);
  return clients_member(&resolved->clients, resolved->role, number, memory, error);
}

static void destroy(void *state) {
  Resolved *resolved = state;
  value_release(resolved->memory);
  holding_release(resolved->holding);
  memory_free(resolved);
}

/* Nothing can check a lazy value, so its type must be the very one that this data has. */
static const Type *find_memory_type(Types *types, const Dataset *dataset, Role role,
                                    const Type *type, Error *error) {
  const Type *member =
      type_varies(type) && type_is_at(type, &placement_clients) ? type->member : type;
  const Type *client =
      role == ROLE_PERSONAL_TEST && member->count > 0 ? member->fields[0].type : member;
  const Type *memory = client->count > 0 && role != ROLE_TEST
                           ? client->fields[client->count - 1].type
                           : type_struct(types, NULL, 0, error);
  const Type *batches = batches_type(types, dataset, error),
             *own = role == ROLE_TEST ? batches : client_type(types, batches, memory, error);
  if (role == ROLE_PERSONAL_TEST) own = type_pair(types, own, batches, error);
  if (own == NULL) return NULL;
  if (own == member && member != type && type_is_tensors(memory, DTYPES_ALL) && memory->known)
    return memory;
  error_set(error, HANSA_USAGE_ERROR, "the program takes %s, but a client here is %s",
            type_label(type).text, type_label(own).text);
  return NULL;
}

static bool find_memory(Resolved *resolved, Types *types, const char *folder,
                        const Wire__Recipe *recipe, size_t count, Error *error) {
  if (resolved->clients.memory_type->leaf_count == 0) return true;
  const Type *type =
      type_federated(types, resolved->clients.memory_type, &placement_clients, false, error);
  if (type == NULL || (folder != NULL && !site_memory_load(folder, recipe->run, recipe->round, type,
                                                           &resolved->memory, error)))
    return false;
  if (resolved->memory == NULL)
    resolved->memory = protobuf_to_value(recipe->memory.data, recipe->memory.len, type, error);
  return resolved->memory != NULL && check_client_count(resolved->memory, type, count, error);
}

/* Takes the holding. */
static Value *resolve_training(Holding *holding, Types *types, const char *folder,
                               const Wire__Recipe *recipe, const Type *type, Error *error) {
  static const Backing backing = {.load = load, .destroy = destroy};
  size_t count = folder != NULL ? 1 : recipe->n_clients;
  Resolved *resolved = memory_allocate(1, sizeof *resolved + count * sizeof(uint32_t), error);
  if (resolved == NULL) return holding_release(holding), NULL;
  resolved->holding = holding;
  resolved->role = recipe->kind == WIRE__RECIPE__KIND__ROUND  ? ROLE_ROUND
                   : recipe->kind == WIRE__RECIPE__KIND__TEST ? ROLE_TEST
                                                              : ROLE_PERSONAL_TEST;
  Clients *clients = &resolved->clients;
  clients_start(clients, holding->dataset, &holding->options,
                find_memory_type(types, holding->dataset, resolved->role, type, error));
  clients_set_round(clients, recipe->round);
  clients->is_site = folder != NULL;
  bool ok =
      clients->memory_type != NULL && find_memory(resolved, types, folder, recipe, count, error);
  for (size_t i = 0; ok && folder == NULL && i < count; i++)
    ok = (resolved->numbers[i] = recipe->clients[i]) < clients_count(clients, resolved->role) ||
         fail(error, HANSA_DATA_ERROR, "there is no client %u here", recipe->clients[i]);
  if (ok) return value_backed(VALUE_FEDERATED, count, &backing, resolved, error);
  destroy(resolved);
  return NULL;
}

/* Takes the clients, and gives the only one. NULL gives NULL. */
static Value *only_member(Value *clients, Error *error) {
  Value *member = clients != NULL ? value_member(clients, 0, error) : NULL;
  value_release(clients);
  return member;
}

static Value *make_observed(const Holding *holding, const Wire__Recipe *recipe, Error *error) {
  const Observations *all = &holding->observations;
  bool has_keys = all->kind >= OBSERVE_KEYS;
  QueryClients clients = {holding->dataset, all, all->group_by != NULL,
                          recipe->with_key && has_keys, .limb_count = recipe->limbs};
  if (recipe->kind == WIRE__RECIPE__KIND__KEYS)
    return only_member(key_clients(&clients, error), error);
  if (recipe->kind == WIRE__RECIPE__KIND__KEY_FACTS) {
    int64_t facts[FACT_COUNT];
    keys_describe(&all->keys, levels_longest(&all->groups) + levels_longest(&all->keys), facts);
    return value_tensor_copy(&(Shape){DTYPE_INT64, 1, {FACT_COUNT}}, facts, error);
  }
  Arena scratch = {0};
  const char *unknown;
  clients.places = levels_match(&all->groups, (const char *const *)recipe->names, recipe->n_names,
                                &unknown, &scratch, error);
  Value *rows = clients.places != NULL ? only_member(row_clients(&clients, error), error) : NULL;
  arena_destroy(&scratch);
  return rows;
}

static Value *make_member(const Holding *holding, const Wire__Recipe *recipe, Error *error) {
  if (recipe->limbs > MAX_LIMBS)
    return error_set(error, HANSA_USAGE_ERROR, "a key has at most %d limbs", MAX_LIMBS), NULL;
  if (recipe_observes(recipe)) return make_observed(holding, recipe, error);
  if (recipe->kind == WIRE__RECIPE__KIND__TALLIES)
    return outline_tallies(holding->dataset, recipe, error);
  if (recipe->kind == WIRE__RECIPE__KIND__LEVELS)
    return outline_levels(holding->dataset, recipe, error);
  if (recipe->kind == WIRE__RECIPE__KIND__LEVEL_FACTS)
    return outline_level_facts(holding->dataset, error);
  error_set_code(error, CODE_UNIMPLEMENTED, "this Hansa knows no such kind of recipe");
  return NULL;
}

Value *resolve_recipe(Holdings *holdings, const char *memory_folder, const Wire__Recipe *recipe,
                      const Type *type, Error *error) {
  Holding *holding = holdings_get(holdings, recipe, false, error);
  if (holding == NULL) return NULL;
  if (recipe_trains(recipe))
    return resolve_training(holding, holdings->job->types, memory_folder, recipe, type, error);
  Value *clients = value_federated(&placement_clients, 1, error);
  if (clients != NULL) clients = value_fill(clients, 0, make_member(holding, recipe, error));
  holding_release(holding);
  if (clients == NULL || value_check(clients, type, error)) return clients;
  value_release(clients);
  return NULL;
}
