#include "site/site.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/audit.h"
#include "ir/computation.h"
#include "ir/walk.h"
#include "service/methods.h"
#include "site/column_list.h"
#include "site/disclosure/noised_query.h"
#include "site/disclosure/paths.h"
#include "site/log.h"
#include "site/memory.h"
#include "site/records/status.h"
#include "site/resolve.h"
#include "site/stages.h"
#include "site/state.h"

static void conceal(Host *host, Error *error) {
  Code code = error_code(error);
  bool is_refusal = code == CODE_DENIED || code == CODE_UNAPPROVED;
  site_log(((Site *)host)->policy.serve, "%s: %s%s%s", is_refusal ? "refused" : "failed",
           error->message, error->hint[0] != '\0' ? "\n  hint: " : "", error->hint);
  paths_hide(((Site *)host)->policy.own->flags, error);
  if (is_refusal || code == CODE_UNIMPLEMENTED) return;
  if (error_is_named(error, WORD_ERROR)) {
    error_set_code(error, CODE_DENIED,
                   "the column holds words at this site, and the query needs numbers");
    error_set_hint(error, "count its values with `analyze histogram`, or ask the site's owner, "
                          "whose log has the word");
  } else if (error->status != HANSA_USAGE_ERROR && !error_is_named(error, COLUMN_ERROR)) {
    error_set(error, HANSA_DATA_ERROR,
              "the job does not work on this site's rows, and the cause could show one");
    error_set_hint(error, "check the job's columns, filters and batch size, or ask the site's "
                          "owner, whose log has the cause");
  } else if (error->hint[0] == '\0') {
    error_set_hint(error, "change the job's flags, or ask the site's owner, whose log has more");
  }
}

/* ---- Programs ---- */

/* What stays at the clients never leaves a site, so it is not listed. */
static bool audit(Site *site, const Node *lambda, const Digest *digest, Builder *builder) {
  Audit audit = {0};
  if (!audit_create(builder, lambda, &audit))
    return site_log(site->policy.serve, "program %s", digest->text), false;
  size_t kept = 0;
  const Flow *individual = NULL;
  for (size_t i = 0; i < audit.count; i++) {
    if (audit.flows[i].kind == FLOW_RETURNED) continue;
    if (audit.flows[i].kind == FLOW_KEYS || flow_is_individual(&audit.flows[i]))
      individual = &audit.flows[kept];
    audit.flows[kept++] = audit.flows[i];
  }
  audit.count = kept;
  Text text = {0};
  audit_print(&audit, &text);
  text_add(&text, "  However a sum is marked here, it leaves masked under --secure-aggregation.\n");
  site_log(site->policy.serve, "program %s\n  %s", digest->text,
           text.items != NULL ? text.items : "");
  memory_free(text.items);
  return individual == NULL ||
         fail_code(builder->error, CODE_DENIED,
                   "a site never gives out a value at the clients, as %s would",
                   individual->through);
}

/* Where there are no jobs to approve, --allow lists the only stages that may run. */
static bool is_allowed(const Policy *policy, const Digest *digest) {
  return policy->min_rows > 0 || policy->own->allowed.count == 0 || policy_lists(policy, digest);
}

static bool inspect(Host *host, Value *computation, const Digest *digest, Error *error) {
  Site *site = (Site *)host;
  const Node *node = computation_node(computation);
  Arena arena = {0};
  bool ok = host->name == NULL ||
            audit(site, node, digest,
                  &(Builder){.arena = &arena, .types = site->policy.serve->types, .error = error});
  arena_destroy(&arena);
  if (host->name != NULL && node_search(node, node_is_external) != NULL)
    ok = fail_code(error, CODE_DENIED,
                   "a site runs no external function, and resolves no external data");
  if (ok && !is_allowed(&site->policy, digest)) {
    error_set_code(error, CODE_DENIED, "the program %s has not been approved", digest->text);
    ok = fail_hint(error,
                   "its owner can approve it with --allow; `hansa train --dry-run` lists a run's");
  }
  if (!ok) site_log(site->policy.serve, "refused: %s", error->message);
  return ok;
}

/* To say that a digest is here tells something, so a site waits until it has accepted such a job.
 */
static Value *find_parameter(Host *host, const Digest *digest) {
  Site *site = (Site *)host;
  if (site->policy.min_rows > 0 && !site->has_taken_own_code) return NULL;
  return attached_parameters_find(&site->lent, digest);
}

static Roster *find_roster(Host *host, Error *error) {
  Site *site = (Site *)host;
  return site->peers != NULL ? peers_find(site->peers, site->roster, error) : site->roster;
}

/* Only a query whose noise is shared needs to know. */
static bool count_pinned(Site *site, const NoiseTerms *terms, size_t *count, Error *error) {
  if (terms->quorum.needed <= 1) return true;
  const Roster *roster = find_roster(&site->host, error);
  if (roster != NULL) *count = roster->count;
  return roster != NULL;
}

/* A query's charge is known from its question, and any other program's from the privacy check. */
static bool admit(Host *host, Value *computation, const Digest *digest, const Value *permit,
                  Error *error) {
  Site *site = (Site *)host;
  NoiseTerms terms = noise_terms_of(permit);
  size_t pinned = 0;
  bool ok =
      (site->policy.min_rows == 0 && !terms.is_charged) || stages_check(permit, digest, error);
  if (ok && terms.is_charged)
    ok = count_pinned(site, &terms, &pinned, error) &&
         site_budget_charge_query(&site->budget, &terms, pinned, error);
  else
    ok = ok && site_budget_charge(&site->budget, computation, error);
  if (!ok) conceal(host, error);
  return ok;
}

/* ---- Data ---- */

/* Gives whether the job is accepted, and in the log. */
static bool conclude(Site *site, const Wire__ClientRequest *request, bool ok, Error *error) {
  if (site->host.name == NULL) return ok;
  if (!ok) conceal(&site->host, error);
  if (ok && request->has_own_code && request->n_stages > 0 &&
      use_has_model(client_request_use(request)))
    site->has_taken_own_code = true;
  return recorder_note_verdict(&site->recorder, request, ok, error);
}

static bool record(Host *host, const Release *release, Error *error) {
  return recorder_note_release(&((Site *)host)->recorder, release, error);
}

static bool asks_question(const Wire__ClientRequest *request) {
  return client_request_use(request) == USE_ANALYSIS && request->question != NULL &&
         request->question->per_example;
}

static Value *resolve(Host *host, const Wire__ClientRequest *request, const Type *type,
                      Value **permit, Error *error) {
  Site *site = (Site *)host;
  Value *clients = NULL;
  /* The privacy check follows only what is in a sequence of batches. */
  bool is_round = request->kind == WIRE__CLIENT_REQUEST__KIND__ROUND &&
                  client_request_use(request) == USE_TRAINING;
  if (host->has_budget && !is_round && !asks_question(request))
    site_budget_refuse(error);
  else
    clients = resolve_request(&site->jobs, site->memory_folder, request, type, permit, error);
  if (conclude(site, request, clients != NULL, error)) return clients;
  value_release(clients);
  value_release(*permit);
  *permit = NULL;
  return NULL;
}

static char *column_list(Host *host, const Wire__ClientRequest *request, Error *error) {
  bool is_for_training =
      !request->has_design && request->kind != WIRE__CLIENT_REQUEST__KIND__KEY_FACTS;
  Use use = is_for_training ? USE_COLUMN_LIST : client_request_use(request);
  /* What a query's rows show is exact, so a site that demands noise keeps it. */
  SiteJob *job = NULL;
  if (use == USE_ANALYSIS && host->has_budget)
    site_budget_refuse(error);
  else
    job = job_cache_get(&((Site *)host)->jobs, request, use, error);
  const Policy *policy = &((Site *)host)->policy;
  if (job != NULL && use == USE_ANALYSIS && policy_relies_on_noise(policy, job))
    noised_query_refuse_exact(policy, error);
  char *text = job != NULL && error->status == HANSA_OK ? column_list_write(job, error) : NULL;
  site_job_release(job);
  if (conclude((Site *)host, request, text != NULL, error) && text != NULL &&
      record(host, &(Release){.bytes = {text, strlen(text)}}, error))
    return text;
  memory_free(text);
  return NULL;
}

/* A query has a question for its answer, and perhaps one for its groups. */
static bool foresee_query(Site *site, const Wire__Proposal *proposal, Error *error) {
  NoiseTerms terms[2];
  size_t count = proposal->n_questions, pinned = 0;
  if (count > COUNT_OF(terms))
    return fail(error, HANSA_USAGE_ERROR, "the proposal has too many questions");
  SiteJob *job = job_cache_get(&site->jobs, proposal->request, USE_ANALYSIS, error);
  bool ok = job != NULL;
  for (size_t i = 0; ok && i < count; i++)
    ok = noised_query_terms(&site->policy, job, proposal->questions[i], &terms[i], error) &&
         count_pinned(site, &terms[i], &pinned, error);
  if (ok && !site_budget_foresee_queries(&site->budget, terms, count, pinned, error))
    ok = !site->host.has_budget && error_code(error) == CODE_DENIED &&
         policy_unless_approved(&site->policy, job, "ask for a lower --epsilon", error);
  site_job_release(job);
  return ok;
}

static bool propose(Host *host, const Wire__Proposal *proposal, Error *error) {
  Site *site = (Site *)host;
  const Wire__ClientRequest *request = proposal->request;
  SiteJob *job = NULL;
  if (request == NULL) return fail(error, HANSA_USAGE_ERROR, "the proposal has no job");
  if (proposal->n_questions > 0)
    return conclude(site, request, foresee_query(site, proposal, error), error);
  bool ok = site_budget_foresee(&site->budget, proposal->spending, error) &&
            (job = job_cache_get(&site->jobs, request, USE_TRAINING, error)) != NULL &&
            site_memory_check_rows(site->memory_folder, request->run, &job->rows,
                                   !proposal->has_begun, error) &&
            site_memory_note_job(site->memory_folder, request, error);
  site_job_release(job);
  return conclude(site, request, ok, error);
}

static bool keep(Host *host, const Wire__Keep *request, Value *memory, const Type *type,
                 Error *error) {
  bool ok = (memory == NULL ||
             (type_is_at(type, &placement_clients) && type_is_tensors(type->member, DTYPES_ALL)) ||
             fail_code(error, CODE_DENIED, "a site remembers only tensors at the clients")) &&
            site_memory_keep(((Site *)host)->memory_folder, request, memory, type, error);
  if (!ok) conceal(host, error);
  return ok;
}

Digest site_handle(Site *site, Service *service, Incoming *incoming, Reply *reply) {
  if (site->host.name == NULL) return service_handle(service, incoming, reply), (Digest){0};
  recorder_begin_call(incoming);
  service_handle(service, incoming, reply);
  return recorder_end_call(&site->recorder, reply);
}

/* ---- Starting ---- */

static const char *find_name(Site *site, Error *error) {
  const SiteOptions *options = site->policy.own;
  const char *name = site->peers != NULL ? site->peers->membership->name : options->name;
  size_t length = 0;
  if (name == NULL && options->data.paths.count > 1)
    return error_set(error, HANSA_USAGE_ERROR, "a site with several files needs a --name"), NULL;
  if (name == NULL && site_data_is_in_memory(options, site->policy.serve->attachments))
    return error_set(error, HANSA_USAGE_ERROR, "a site whose data is in memory needs a --name"),
           NULL;
  if (name == NULL) {
    const char *stem = file_stem(options->data.paths.items[0], &length);
    name = arena_copy_text(&site->arena, stem, length, error);
  }
  return name != NULL && site_name_check(name, error) ? name : NULL;
}

static bool set_demands(Site *site, Roster *roster, Error *error) {
  const SiteOptions *options = site->policy.own;
  Host *host = &site->host;
  host->has_budget = policy_has_budget(&site->policy);
  host->requires_masking = options->requires_masking || options->least_peers > 0;
  if (roster == NULL) roster = &site->own_roster;
  roster->least = options->least_peers;
  roster->is_whole = options->requires_masking;
  site->roster = roster;
  if (host->requires_masking && roster->count == 0 && site->peers == NULL)
    job_say(site->policy.serve, HANSA_EVENT_WARNING,
            "without --tls no peer is pinned, so a coordinator could pose as the others in a "
            "secure sum");
  size_t needed = roster->least > 2 ? roster->least : 2;
  if (!host->requires_masking || roster->count == 0 || roster->count >= needed) return true;
  error_set(error, HANSA_DATA_ERROR,
            "a secure sum here needs %zu sites, and with this one %zu are pinned", needed,
            roster->count);
  return fail_hint(error, "add its peers with `hansa certs pin --site`");
}

/* Reading the data now shows its owner any fault, before a coordinator meets it. */
static bool try_data(Site *site, Error *error) {
  const Policy *policy = &site->policy;
  Offers *offers = &site->jobs.offers;
  if (!offers_update(offers, policy, error)) return error->name = NULL, false;
  job_say(policy->serve, HANSA_EVENT_NOTE, "The site '%s' has %zu rows.", policy->name,
          offers->row_count);
  if (policy->min_rows == 0) {
    job_say(policy->serve, HANSA_EVENT_WARNING,
            "this site trusts its coordinator, which can read its rows");
    return true;
  }
  if (offers->columns.count > 0)
    job_say(policy->serve, HANSA_EVENT_NOTE, "It offers %s.",
            list_names(offers->columns.items, offers->columns.count).text);
  if (offers->kept.count > 0)
    job_say(policy->serve, HANSA_EVENT_NOTE,
            "It keeps %s to itself. Columns that look like ids, dates or free text leave only if "
            "--offer lists them.",
            list_names(offers->kept.items, offers->kept.count).text);
  job_say(policy->serve, HANSA_EVENT_NOTE, "Nothing leaves that rests on fewer than %zu rows.",
          policy->min_rows);
  return true;
}

bool site_start(Site *site, Job *serve, const SiteOptions *options, Roster *roster, Peers *peers,
                Error *error) {
  *site = (Site){
      .host = {.externals = serve->resolver, .inspect = inspect, .find_parameter = find_parameter},
      .policy.serve = serve,
      .policy.own = options,
      .peers = peers};
  if (!attached_parameters_list(serve->attachments, &site->arena, &site->lent, error)) return false;
  if (options->data.paths.count == 0) return true;
  Policy *policy = &site->policy;
  if ((policy->name = find_name(site, error)) == NULL) return false;
  if (!options->trusts_coordinator) policy->min_rows = options->min_rows;
  site->host = (Host){policy->name,
                      .min_rows = policy->min_rows,
                      .inspect = inspect,
                      .admit = admit,
                      .resolve = resolve,
                      .propose = propose,
                      .column_list = column_list,
                      .keep = keep,
                      .conceal = conceal,
                      .find_roster = find_roster,
                      .find_parameter = find_parameter,
                      .record = record};
  site->jobs = (JobCache){policy, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!set_demands(site, roster, error) || !try_data(site, error)) return false;
  const char *state = policy->state = state_open(options, policy->name, &site->arena, error);
  if (state == NULL || !state_read_secret(state, &policy->secret, error) ||
      (site->memory_folder =
           arena_take(&site->arena, file_join(state, "memory-1", error), error)) == NULL)
    return false;
  site->jobs.memory_folder = site->memory_folder;
  site->budget = (SiteBudget){serve, options, state, site->jobs.offers.integer_limit,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
  site->recorder = (Recorder){&site->jobs, &site->budget, .lock = PTHREAD_MUTEX_INITIALIZER};
  return site_budget_start(&site->budget, error) &&
         (site->running = site_status_begin(policy, &site->jobs.offers, error)) >= 0;
}

void site_start_rank(Site *site, Job *serve) {
  static const SiteOptions none;
  *site = (Site){.host.resolve = resolve,
                 .policy.serve = serve,
                 .policy.own = &none,
                 .jobs = {&site->policy, .lock = PTHREAD_MUTEX_INITIALIZER}};
}

void site_destroy(Site *site) {
  if (site->running > 0) close(site->running);
  recorder_destroy(&site->recorder);
  job_cache_destroy(&site->jobs);
  site_budget_destroy(&site->budget);
  arena_destroy(&site->arena);
}
