#include "clients/query.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "clients/client_request.h"

enum { FIRST_CAPACITY = 256, ONLY_CAPACITY = 2048, LAST_CAPACITY = 1 << 20 };

bool query_open(Query *query, Job *job, Execution *execution, const Flags *flags, Error *error) {
  *query = (Query){job, execution, flags, .packer.error = error};
  return compilation_open(&query->compilation, job->types, NULL, 0, (Names){0}, false, error);
}

void query_close(Query *query) {
  compilation_close(&query->compilation);
  packer_destroy(&query->packer);
  json_object_put(query->withheld);
  observations_clear(&query->observations);
  dataset_destroy(query->dataset);
}

bool query_start_request(Query *query) {
  Wire__ClientRequest *request = query->request =
      client_request_create(&query->packer, query->job, query->flags, true);
  if (request == NULL) return false;
  query->min_rows = sites_min_rows(&query->execution->sites);
  request->kind = WIRE__CLIENT_REQUEST__KIND__KEYS;
  request->run = client_request_name_run(&query->packer);
  request->observed = query->observations.kind;
  request->longest = (uint32_t)query->observations.longest;
  return request->run != NULL;
}

Value *query_site_clients(Query *query, const Wire__ClientRequest *request, Error *error) {
  RequestedClients order = {.request = *request};
  order.request.question = query->question.function != NULL ? &query->question : NULL;
  return clients_by_request(&order, query->execution->sites.chosen_count, error);
}

bool query_read(Query *query, const DataOptions *data, ObservationKind kind, Error *error) {
  observations_clear(&query->observations);
  dataset_destroy(query->dataset);
  query->observations =
      (Observations){kind, query_column(&query->options), query->options.group_by,
                     .longest = query->is_private ? LONGEST_PRIVATE_KEY : LONGEST_KEY};
  if (execution_has_sites(query->execution)) return query_start_request(query);
  DataOptions reading = *data;
  reading.privacy.has_noise = query->is_private;
  return (query->dataset = dataset_observe(&reading, &query->observations, error)) != NULL;
}

Wire__Question query_rows_question(Query *query, const char *function) {
  Wire__Question question = WIRE__QUESTION__INIT;
  question.function = (char *)function;
  question.is_private = query->is_private;
  question.per_example = query->per_example;
  question.needed = (uint32_t)query->quorum.needed;
  question.colluders = (uint32_t)query->quorum.colluders;
  question.is_bounded = query->is_bounded;
  question.by_clients = query->by_clients;
  question.finds_most = query->options.max_per_client == 0;
  question.multiplier = query->multiplier;
  question.delta = query->delta;
  question.low = query->low;
  question.high = query->high;
  question.most = (uint32_t)query->most;
  question.most_per_key = (uint32_t)query->most_per_key;
  question.bins = (uint32_t)query->bins;
  question.capacity = (uint32_t)query->capacity;
  question.groups = (uint32_t)query->group_count;
  question.shares = query->shares;
  question.n_shares = query->share_count;
  return question;
}

/* A share of the noise would not hide that a key is there, so a site that adds any adds it all. */
Wire__Question query_keys_question(Query *query, bool with_key, bool noised) {
  Wire__Question question = query_rows_question(query, "keyed");
  question.is_private = noised;
  question.by_clients = query->by_clients || (!with_key && !query->per_example);
  question.needed = query->quorum.needed > 0;
  question.colluders = 0;
  return question;
}

static const Term *describe(Workspace *workspace, const Wire__Question *question) {
  const Term *shares[MAX_SHARES];
  for (size_t i = 0; i < question->n_shares; i++)
    shares[i] = term_float(workspace, question->shares[i]);
  static const char *const names[] = {
      "private", "bounded", "by_clients",  "finds_most",   "multiplier", "delta",
      "low",     "high",    "most",        "most_per_key", "bins",       "capacity",
      "groups",  "shares",  "per_example", "needed",       "colluders"};
  const Term *items[] = {
      term_bool(workspace, question->is_private),  term_bool(workspace, question->is_bounded),
      term_bool(workspace, question->by_clients),  term_bool(workspace, question->finds_most),
      term_float(workspace, question->multiplier), term_float(workspace, question->delta),
      term_float(workspace, question->low),        term_float(workspace, question->high),
      term_integer(workspace, question->most),     term_integer(workspace, question->most_per_key),
      term_integer(workspace, question->bins),     term_integer(workspace, question->capacity),
      term_integer(workspace, question->groups),   term_list(workspace, shares, question->n_shares),
      term_bool(workspace, question->per_example), term_integer(workspace, question->needed),
      term_integer(workspace, question->colluders)};
  return term_struct(workspace, items, names, COUNT_OF(items));
}

const Node *query_trace(Compilation *compilation, const Wire__Question *question,
                        const Type *type) {
  Workspace *workspace = compilation->workspace;
  const char *name = question != NULL ? question->function : "plain_total",
             *dot = strchr(name, '.');
  Label module = {"analytics"};
  if (dot != NULL) snprintf(module.text, sizeof module.text, "%.*s", (int)(dot - name), name);
  const Term *function = term_field(workspace, module_from_library(workspace, module.text),
                                    dot != NULL ? dot + 1 : name);
  if (question != NULL)
    function =
        term_call(workspace, function, (const Term *[]){describe(workspace, question)}, NULL, 1);
  return term_trace(workspace, function, &(Field){.type = type}, 1);
}

Value *query_call(Query *query, const Node *lambda, Value *argument, Error *error) {
  Value *computation = compilation_computation(&query->compilation, lambda);
  if (computation == NULL) return value_release(argument), NULL;
  const Type *parameter = lambda->type->parameter;
  Value *result =
      parameter == NULL
          ? engine_call(query->execution->engine, computation, NULL, true, (ProgramCall){0}, error)
          : (type_contains(parameter, TYPE_FEDERATED) ? execution_call : execution_call_here)(
                query->execution, computation, argument, error);
  value_release(computation);
  return result;
}

json_object *query_compute(Query *query, const char *module, const char *function,
                           json_object *asked, Error *error) {
  const Node *lambda = error->status == HANSA_OK
                           ? statistic_trace(&query->compilation, module, function, asked, NULL, 0)
                           : NULL;
  json_object_put(asked);
  Value *result = lambda != NULL ? query_call(query, lambda, NULL, error) : NULL;
  json_object *json = result != NULL ? value_to_json(result, lambda->type->result, error) : NULL;
  value_release(result);
  return json;
}

/* Takes the argument. */
static const Value *call(Query *query, const Wire__Question *question, const Type *type,
                         Value *argument, Error *error) {
  const Value *result = arena_keep(
      query->compilation.builder.arena,
      query_call(query, query_trace(&query->compilation, question, type), argument, error), error);
  return result != NULL && result->kind == VALUE_FEDERATED ? result->items[0] : result;
}

const Value *query_clients(Query *query, const char *function, const Type *type, Value *here,
                           Error *error) {
  query->question = query_rows_question(query, function);
  if (type == NULL) return value_release(here), NULL;
  if (query->request == NULL) return call(query, &query->question, type, here, error);
  Wire__ClientRequest request = *query->request;
  request.kind = WIRE__CLIENT_REQUEST__KIND__ROWS;
  if (request.n_names == 0) {
    request.names = (char **)query->groups;
    request.n_names = query->group_count;
  }
  return call(query, &query->question, type, query_site_clients(query, &request, error), error);
}

const Value *query_rows(Query *query, const char *function, Value *argument, Error *error) {
  if (argument != NULL) {
    Wire__Question question = query_rows_question(query, function);
    Shape shape = value_shape(argument);
    return call(query, &question, type_tensor(query->job->types, &shape, error), argument, error);
  }
  const Type *type = row_clients_type(query->job->types, error);
  if (query->request != NULL) return query_clients(query, function, type, NULL, error);
  const char *unknown;
  QueryClients clients = {query->dataset, &query->observations,
                          .places = levels_match(&query->observations.groups,
                                                 (Names){query->groups, query->group_count},
                                                 MATCH_SPELLINGS, &unknown,
                                                 query->compilation.builder.arena, error)};
  return clients.places != NULL
             ? query_clients(query, function, type, row_clients(&clients, error), error)
             : NULL;
}

const Value *query_sites(Query *query, const Wire__ClientRequest *request, DType dtype,
                         size_t count, Error *error) {
  Types *types = query->job->types;
  const Type *type =
      type_federated(types, type_tensor(types, &(Shape){dtype, 1, {(int64_t)count}}, error),
                     &placement_clients, false, error);
  return type != NULL ? call(query, NULL, type, query_site_clients(query, request, error), error)
                      : NULL;
}

const Value *query_withheld(Query *query, size_t count, Error *error) {
  Wire__ClientRequest request = *query->request;
  request.kind = WIRE__CLIENT_REQUEST__KIND__WITHHELD;
  return query_sites(query, &request, DTYPE_INT64, count, error);
}

bool query_facts(Query *query, int64_t facts[FACT_COUNT], Error *error) {
  if (query->request == NULL) return keys_describe(&query->observations.keys, 0, facts), true;
  Wire__ClientRequest request = *query->request;
  request.kind = request.kind == WIRE__CLIENT_REQUEST__KIND__LEVELS
                     ? WIRE__CLIENT_REQUEST__KIND__LEVEL_FACTS
                     : WIRE__CLIENT_REQUEST__KIND__KEY_FACTS;
  const Value *total = query_sites(query, &request, DTYPE_INT64, FACT_COUNT, error);
  if (total != NULL) memcpy(facts, total->data, FACT_COUNT * sizeof *facts);
  return total != NULL;
}

/* 0 after a failure. Sites are not asked in a private query, whose keys are short. */
static size_t count_limbs(Query *query, bool with_key, Error *error) {
  const Observations *all = &query->observations;
  if (query->request == NULL)
    return (levels_longest(&all->groups) + (with_key ? levels_longest(&all->keys) : 0)) / 4 + 1;
  if (query->is_private) return 2 * LONGEST_PRIVATE_KEY / 4 + 1;
  int64_t facts[FACT_COUNT];
  if (!query_facts(query, facts, error)) return 0;
  size_t power = FACT_LENGTHS - 1;
  while (power > 0 && facts[power] == 0) power--;
  return (size_t)1 << power;
}

static Value *clients_with_keys(Query *query, QueryClients *clients, Error *error) {
  if (query->request == NULL) return key_clients(clients, error);
  query->request->limbs = (uint32_t)clients->limb_count;
  query->request->with_key = clients->with_key;
  return query_site_clients(query, query->request, error);
}

static int in_order(const void *first, const void *second) {
  const KeyCount *a = first, *b = second;
  int order = compare_ids(a->group, b->group);
  return order != 0             ? order
         : a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : compare_ids(a->key, b->key);
}

void query_sort_keys(KeyCounts counts) {
  qsort(counts.items, counts.count, sizeof(KeyCount), in_order);
}

static bool read_keys(Query *query, const QueryClients *clients, const Value *found,
                      KeyCounts *counts, Error *error) {
  const Value *totals = found->items[1];
  Arena *arena = query->compilation.builder.arena;
  *counts = (KeyCounts){arena_allocate(arena, totals->count, sizeof(KeyCount), error), 0};
  if (counts->items == NULL) return false;
  for (size_t i = 0; i < totals->count; i++) {
    if (value_integer(totals, i) <= 0) continue;
    char *text = arena_allocate(arena, 4 * clients->limb_count + 1, 1, error);
    if (text == NULL) return false;
    key_text((const int64_t *)found->items[0]->data + i * clients->limb_count, clients->limb_count,
             text);
    char *end = clients->with_group && clients->with_key ? strchr(text, KEY_SEPARATOR) : NULL;
    if (end != NULL) *end = '\0';
    counts->items[counts->count++] = (KeyCount){clients->with_group ? text : "",
                                                end != NULL           ? end + 1
                                                : clients->with_group ? ""
                                                                      : text,
                                                value_integer(totals, i)};
  }
  query_sort_keys(*counts);
  return true;
}

/* Sites see the capacity, so in a private query it goes by steps that say little of the keys. */
static size_t next_capacity(const Query *query, const Value *found) {
  if (query->is_private && query->request != NULL) return 8 * query->capacity;
  double wanted = fmax((double)value_integer(found->items[3], 0), 1.5 * (double)query->capacity);
  return (size_t)fmin(wanted, LAST_CAPACITY);
}

/* A table that is too small is thrown away unseen, and a larger one is tried. Whether a key decodes
 * depends on all the others, so a private query takes only a table that decodes in full. Where
 * sites add the noise, the table shows nothing more, but a second one would be charged again. */
bool query_keys(Query *query, bool with_key, bool noised, KeyCounts *counts, Error *error) {
  const Observations *all = &query->observations;
  QueryClients clients = {query->dataset,
                          all,
                          all->group_by.count > 0,
                          with_key,
                          .limb_count = count_limbs(query, with_key, error),
                          .in_any_order = query->most == 0};
  if (clients.limb_count == 0) return false;
  bool is_given = query->options.capacity > 0, is_noised = query->quorum.needed > 0,
       grows = !is_noised && (!is_given || query->is_private);
  query->capacity = is_given ? query->options.capacity : is_noised ? ONLY_CAPACITY : FIRST_CAPACITY;
  for (;;) {
    query->question = query_keys_question(query, with_key, noised);
    const Value *found = call(query, &query->question,
                              key_clients_type(query->job->types, clients.limb_count, error),
                              clients_with_keys(query, &clients, error), error);
    if (found == NULL) return false;
    int64_t undecoded = value_integer(found->items[2], 0);
    if (undecoded != 0 && grows && query->capacity < MAX_CAPACITY) {
      query->capacity = next_capacity(query, found);
      continue;
    }
    if (undecoded != 0 && query->is_private && !is_noised) {
      error_set(error, HANSA_LIMIT_ERROR, "a private query has room for %d different keys",
                MAX_CAPACITY);
      return fail_hint(error, "lower --max-per-client");
    }
    query->undecoded += undecoded;
    return read_keys(query, &clients, found, counts, error);
  }
}
