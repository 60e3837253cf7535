/* Asks all the clients a question from library/statistics/analytics.hansa, whether their rows are
 * here or at sites. `hansa analyze` uses it, and so does a coordinator that is agreeing on columns.
 */
#ifndef HANSA_CLIENTS_QUERY_H
#define HANSA_CLIENTS_QUERY_H

#include "clients/query_clients.h"
#include "formats/json.h"
#include "formats/wire/wire.h"
#include "jobs/execution.h"
#include "jobs/query_options.h"
#include "programs/statistic.h"
#include "service/methods.h"

enum { MAX_SHARES = 20, MAX_GROUPS = 10000, MAX_CAPACITY = 1000000 };
/* What a private query takes of one client, unless it is told. */
enum { PRIVATE_MOST = 32, PRIVATE_MOST_PER_KEY = 8, LONGEST_PRIVATE_KEY = 63 };

/* It must not move. See library/statistics/analytics.hansa for most members. */
typedef struct {
  Job *job;
  Execution *execution;
  const Flags *flags;           /* for the sites, who are told the whole job */
  QueryOptions options;         /* all zero while sites agree on their columns */
  Wire__ClientRequest *request; /* where sites hold the data; its kind is that of their keys */
  Wire__Question question;      /* the last about the clients' rows or keys */
  Packer packer;
  Compilation compilation;
  Observations observations;
  Dataset *dataset;
  bool is_private, is_bounded, has_listed_groups, by_clients, per_example;
  Quorum quorum; /* if sites add the noise; one that adds all of it needs only itself */
  double multiplier, delta, low, high, shares[MAX_SHARES];
  size_t most, most_per_key, bins, share_count, capacity;
  const char *const *groups; /* one, "", if the query has none */
  size_t group_count;
  int64_t undecoded;
  size_t min_rows;       /* that sites demand, or 0 */
  bool has_bands;        /* some of them have banded a survival curve's times */
  double spread;         /* with that, roughly how far apart the numbers lie */
  json_object *withheld; /* an array of sentences; owned, or NULL if there are none */
} Query;

/* It must be closed even if this fails. Both may be called with the execution open or not. */
bool query_open(Query *query, Job *job, Execution *execution, const Flags *flags, Error *error);
void query_close(Query *query);

/* What the sites are asked by query_rows or query_keys. It borrows from the query. */
Wire__Question query_rows_question(Query *query, const char *function);
Wire__Question query_keys_question(Query *query, bool with_key, bool noised);
/* The library's function for a question, on an argument of that type. NULL has none to ask. */
const Node *query_trace(Compilation *compilation, const Wire__Question *question, const Type *type);

/* Where sites hold the data: describes the job to them, under a new name. */
bool query_start_request(Query *query);
/* The chosen sites, as clients that each makes from the request. */
Value *query_site_clients(Query *query, const Wire__ClientRequest *request, Error *error);
/* Runs a lambda of the query's compilation, with the clients if it has a placement. Takes the
 * argument, which is NULL if there is no parameter. */
Value *query_call(Query *query, const Node *lambda, Value *argument, Error *error);
/* Calls function(asked) of a module of library/statistics, here. Takes `asked`; the result is for
 * json_object_put. */
json_object *query_compute(Query *query, const char *module, const char *function,
                           json_object *asked, Error *error);

/* Reads the data, or reads it again in another way. */
bool query_read(Query *query, const DataOptions *data, ObservationKind kind, Error *error);

/* Calls a function of the library on clients of that type: `here`, which it takes, or else those
 * that the sites make. The name is one in analytics.hansa, or MODULE.NAME. */
const Value *query_clients(Query *query, const char *function, const Type *type, Value *here,
                           Error *error);
/* Calls a function of the library on the clients' rows or, if it is not NULL, on `argument`, which
 * it takes. The result has no placement, and lasts as long as the query. */
const Value *query_rows(Query *query, const char *function, Value *argument, Error *error);

/* The sum of a vector that each site makes from the request. */
const Value *query_sites(Query *query, const Wire__ClientRequest *request, DType dtype,
                         size_t count, Error *error);
/* How many sites keep back each kind of thing, from the last question or from the request's
 * training.
 */
const Value *query_withheld(Query *query, size_t count, Error *error);
/* What the clients' keys are like, all together: see keys_describe. */
bool query_facts(Query *query, int64_t facts[FACT_COUNT], Error *error);

typedef struct {
  KeyCount *items; /* by group, and then commonest first */
  size_t count;
} KeyCounts;

/* Puts them in that order. */
void query_sort_keys(KeyCounts counts);
/* With no `noised`, the counts of a private query must not be released. */
bool query_keys(Query *query, bool with_key, bool noised, KeyCounts *counts, Error *error);

#endif
