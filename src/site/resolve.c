#include "site/resolve.h"

#include "clients/clients.h"
#include "clients/fit_program.h"
#include "clients/query_clients.h"
#include "service/methods.h"
#include "site/column_list.h"
#include "site/disclosure/cells.h"
#include "site/disclosure/noised_query.h"
#include "site/disclosure/tabulated_cells.h"
#include "site/fit.h"
#include "site/memory.h"
#include "site/scoring_job.h"
#include "site/stages.h"
#include "types/notation.h"
#include "values/cardinality.h"

enum { MAX_LIMBS = 1 << (FACT_LENGTHS - 1) };

typedef struct {
  SiteJob *job;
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
  site_job_release(resolved->job);
  memory_free(resolved);
}

static bool asks_for_min_rows(const Type *type) {
  return type->kind == TYPE_FEDERATED &&
         type_find_field(type->member, MIN_ROWS_FIELD) < type->member->count;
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
             *own = role == ROLE_TEST
                        ? batches
                        : client_type(types, batches, memory, asks_for_min_rows(type), error);
  if (role == ROLE_PERSONAL_TEST) own = type_pair(types, own, batches, error);
  if (own == NULL) return NULL;
  if (own == member && member != type && type_is_tensors(memory, DTYPES_ALL) && memory->known)
    return memory;
  error_set(error, HANSA_USAGE_ERROR, "the program takes %s, but a client here is %s",
            type_label(type).text, type_label(own).text);
  return NULL;
}

static bool find_memory(Resolved *resolved, Types *types, const char *folder,
                        const Wire__ClientRequest *request, size_t count, Error *error) {
  if (resolved->clients.memory_type->leaf_count == 0) return true;
  const Type *type =
      type_federated(types, resolved->clients.memory_type, &placement_clients, false, error);
  if (type == NULL || (folder != NULL && !site_memory_load(folder, request->run, request->round,
                                                           type, &resolved->memory, error)))
    return false;
  if (resolved->memory == NULL)
    resolved->memory = protobuf_to_value(request->memory.data, request->memory.len, type, error);
  return resolved->memory != NULL && check_client_count(resolved->memory, type, count, error);
}

/* Two batches that differ by one row would show that row, so where a round reads only some rows,
 * the site draws them in secret, and afresh for each size. */
static void draw_in_secret(const Policy *policy, const SiteJob *job, Clients *clients) {
  size_t read = policy_rows_in_round(job);
  if (policy->min_rows == 0 || read == job->dataset->train.count) return;
  RandomKey secret = policy_secret_key(policy, (const char *[]){"batches"}, 1);
  clients->key = random_fold(random_fold(secret, read), job->merged.train.data.seed);
}

/* Takes the job. */
static Value *resolve_training(const Policy *policy, SiteJob *job, const char *folder,
                               const Wire__ClientRequest *request, const Type *type, Error *error) {
  static const Backing backing = {.load = load, .destroy = destroy};
  Types *types = policy->serve->types;
  size_t count = folder != NULL ? 1 : request->n_clients;
  Resolved *resolved = memory_allocate(1, sizeof *resolved + count * sizeof(uint32_t), error);
  if (resolved == NULL) return site_job_release(job), NULL;
  resolved->job = job;
  resolved->role = request->kind == WIRE__CLIENT_REQUEST__KIND__ROUND  ? ROLE_ROUND
                   : request->kind == WIRE__CLIENT_REQUEST__KIND__TEST ? ROLE_TEST
                                                                       : ROLE_PERSONAL_TEST;
  Clients *clients = &resolved->clients;
  clients_start(clients, job->dataset, &job->merged.train.clients,
                find_memory_type(types, job->dataset, resolved->role, type, error));
  if (asks_for_min_rows(type)) clients_prepare_for_cache(clients, policy->min_rows);
  draw_in_secret(policy, job, clients);
  clients_set_round(clients, request->round);
  clients->is_site = folder != NULL;
  bool ok =
      clients->memory_type != NULL &&
      (folder == NULL || site_memory_check_rows(folder, request->run, &job->rows, false, error)) &&
      find_memory(resolved, types, folder, request, count, error);
  for (size_t i = 0; ok && folder == NULL && i < count; i++)
    ok = (resolved->numbers[i] = request->clients[i]) < clients_count(clients, resolved->role) ||
         fail(error, HANSA_DATA_ERROR, "there is no client %u here", request->clients[i]);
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

static Value *make_integers(const int64_t *integers, size_t count, Error *error) {
  return value_tensor_copy(&(Shape){DTYPE_INT64, 1, {(int64_t)count}}, integers, error);
}

static Value *make_client(const Observations *all, const Wire__ClientRequest *request,
                          Error *error) {
  Dataset one = {.client_count = 1, .train.ranges = &(RowRange){0, (uint32_t)all->items.count}};
  QueryClients clients = {&one, all, all->group_by.count > 0,
                          request->with_key && all->kind >= OBSERVE_KEYS,
                          .limb_count = request->limbs};
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__KEYS)
    return only_member(key_clients(&clients, error), error);
  Arena scratch = {0};
  const char *unknown;
  clients.places =
      levels_match(&all->groups, (Names){(const char *const *)request->names, request->n_names},
                   MATCH_SPELLINGS, &unknown, &scratch, error);
  Value *rows = clients.places != NULL ? only_member(row_clients(&clients, error), error) : NULL;
  arena_destroy(&scratch);
  return rows;
}

static Value *make_key_facts(const Policy *policy, const Observations *all, Error *error) {
  int64_t facts[FACT_COUNT];
  if (policy->min_rows == 0)
    keys_describe(&all->keys, levels_longest(&all->groups) + levels_longest(&all->keys), facts);
  else if (!cells_describe_keys(policy, all, facts, error))
    return NULL;
  return make_integers(facts, FACT_COUNT, error);
}

static Value *make_observed(const Policy *policy, const SiteJob *job,
                            const Wire__ClientRequest *request, Error *error) {
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__KEY_FACTS)
    return make_key_facts(policy, &job->observations, error);
  if (policy_relies_on_noise(policy, job)) return make_client(&job->observations, request, error);
  Shown shown = {0};
  Value *member = NULL;
  if (policy->min_rows == 0 ||
      cells_show(policy, &job->observations, request->question, request->with_key, &shown, error))
    member = request->kind == WIRE__CLIENT_REQUEST__KIND__WITHHELD
                 ? make_integers(shown.withheld, COUNT_OF(shown.withheld), error)
                 : make_client(policy->min_rows > 0 ? &shown.observations : &job->observations,
                               request, error);
  memory_free(shown.observations.items.items);
  return member;
}

/* The rows have been reviewed, so no class has only a few, unless noise was to hide them. */
static Value *count_class_rows(const Policy *policy, const SiteJob *job,
                               const Wire__ClientRequest *request, Error *error) {
  const Dataset *dataset = job->dataset;
  if (policy_relies_on_noise(policy, job)) {
    error_set_code(error, CODE_DENIED, "no noise would cover a count of each class's rows");
    return error_set_hint(error, "give --class-weight a list of weights"), NULL;
  }
  double *own = memory_allocate(dataset->class_count + 1, sizeof *own, error);
  Value *counts =
      own != NULL ? value_tensor(&(Shape){DTYPE_FLOAT64, 1, {(int64_t)request->n_classes}}, error)
                  : NULL;
  if (counts != NULL && dataset->label_encoding == ENCODING_CLASS) class_rows_count(dataset, own);
  for (size_t i = 0; counts != NULL && i < counts->count; i++) {
    size_t place = 0;
    while (place < dataset->class_count &&
           strcmp(dataset->class_names[place], request->classes[i]) != 0)
      place++;
    ((double *)counts->data)[i] = own[place];
  }
  memory_free(own);
  return counts;
}

/* A power of two, so that no exact count of rows can be subtracted from it. */
static Value *bound_rows(const Policy *policy, const SiteJob *job, Error *error) {
  if (policy_relies_on_noise(policy, job)) return noised_query_refuse_exact(policy, error), NULL;
  double bound = 1;
  while (bound < (double)job->dataset->row_count || bound < 2 * (double)policy->min_rows)
    bound *= 2;
  return value_tensor_copy(&(Shape){DTYPE_FLOAT64, 1, {1}}, &bound, error);
}

static Value *make_member(const Policy *policy, SiteJob *job, const Wire__ClientRequest *request,
                          const Type *type, Error *error) {
  if (request->limbs > MAX_LIMBS)
    return error_set(error, HANSA_USAGE_ERROR, "a key has at most %d limbs", MAX_LIMBS), NULL;
  if (job->grouped.dataset != NULL) return tabulated_cells_make(policy, job, request, type, error);
  if (job->use == USE_ANALYSIS) return make_observed(policy, job, request, error);
  if (job->use == USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__WITHHELD)
    return make_integers(job->withheld, WITHHELD_FIRST_COVARIATE + job->design.covariates.count,
                         error);
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__WITHHELD)
    return make_integers(job->withheld, WITHHELD_FIRST_COLUMN + job->dataset->column_count, error);
  if (job->use != USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__TALLIES)
    return column_list_tallies(job->dataset, request, error);
  if (job->use != USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__CLASS_ROWS)
    return count_class_rows(policy, job, request, error);
  if (job->use != USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__ROW_BOUND)
    return bound_rows(policy, job, error);
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__LEVELS)
    return column_list_levels(job, request, error);
  if (request->kind == WIRE__CLIENT_REQUEST__KIND__LEVEL_FACTS)
    return column_list_level_facts(job, request, error);
  error_set_code(error, CODE_UNIMPLEMENTED, "this Hansa knows no such kind of request");
  return NULL;
}

static bool find_terms(const Policy *policy, const SiteJob *job, const Wire__ClientRequest *request,
                       const Type *type, NoiseTerms *terms, Error *error) {
  const Wire__Question *question = request->question;
  if (job->use == USE_ANALYSIS && policy_relies_on_noise(policy, job))
    return noised_query_terms(policy, job, question, terms, error) &&
           noised_query_check_request(policy, job, request, type, error);
  if (question != NULL) terms->quorum = (Quorum){question->needed, question->colluders};
  return true;
}

/* A charge is for the site's own stage, so no other may run, however far it trusts its caller. */
static Value *resolve_query(const Policy *policy, SiteJob *job, const Wire__ClientRequest *request,
                            const Type *type, Value **permit, Error *error) {
  NoiseTerms terms = {0};
  if (!find_terms(policy, job, request, type, &terms, error)) return NULL;
  bool guards = policy->min_rows > 0 || terms.is_charged,
       has_question = request->kind == WIRE__CLIENT_REQUEST__KIND__ROWS ||
                      request->kind == WIRE__CLIENT_REQUEST__KIND__KEYS ||
                      request->kind == WIRE__CLIENT_REQUEST__KIND__LEVELS;
  Value *clients = !guards || policy_judge_question(job, request, error)
                       ? value_federated(&placement_clients, 1, error)
                       : NULL;
  if (clients != NULL)
    clients = value_fill(clients, 0, make_member(policy, job, request, type, error));
  if (clients != NULL && value_check(clients, type, error) &&
      (!guards ||
       (*permit = stages_permit_query(policy, job, has_question ? request->question : NULL, type,
                                      error)) != NULL) &&
      (terms.quorum.needed == 0 || noise_terms_attach(&terms, permit, error)))
    return clients;
  value_release(clients);
  return NULL;
}

static bool permit_round(const SiteJob *job, const Wire__ClientRequest *request, Value **permit,
                         Error *error) {
  NoiseTerms terms = {.quorum = privacy_quorum(&job->asked.train.privacy, request->client_count)};
  *permit = value_retain(job->permit);
  return terms.quorum.needed == 0 || noise_terms_attach(&terms, permit, error);
}

Value *resolve_request(JobCache *cache, const char *memory_folder,
                       const Wire__ClientRequest *request, const Type *type, Value **permit,
                       Error *error) {
  SiteJob *job = job_cache_get(cache, request, client_request_use(request), error);
  if (job == NULL) return NULL;
  if (job->use == USE_SCORING ||
      (job->use == USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__SCORES)) {
    *permit = value_retain(job->permit);
    return scoring_job_resolve(cache->policy, job, type, error);
  }
  if (job->use == USE_TRAINING && request->kind != WIRE__CLIENT_REQUEST__KIND__WITHHELD) {
    if (!permit_round(job, request, permit, error)) return site_job_release(job), NULL;
    return resolve_training(cache->policy, job, memory_folder, request, type, error);
  }
  if (job->use == USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__BATCHES) {
    *permit = value_retain(job->permit);
    return site_fit_clients(cache->policy, job, type, error);
  }
  Resolution found = {.type = type};
  if (job_cache_recall(cache, request, &found, error) && found.clients == NULL &&
      (found.clients = resolve_query(cache->policy, job, request, type, &found.permit, error)) !=
          NULL)
    job_cache_keep(cache, job, &found);
  site_job_release(job);
  *permit = found.permit;
  return found.clients;
}
