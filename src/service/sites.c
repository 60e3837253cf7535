#include "service/sites.h"

#include <assert.h>
#include <stdlib.h>

#include "data/levels.h"
#include "runtime/executors/held.h"
#include "service/remote.h"
#include "values/members.h"

static int by_name(const void *first, const void *second) {
  return compare_ids((*(Worker *const *)first)->name, (*(Worker *const *)second)->name);
}

size_t sites_needed(const Sites *sites) {
  return sites->least > 0 && sites->least < sites->chosen_count ? sites->least
                                                                : sites->chosen_count;
}

size_t sites_min_rows(const Sites *sites) {
  size_t most = 0;
  for (size_t i = 0; i < sites->count; i++)
    if (sites->all[i]->min_rows > most) most = sites->all[i]->min_rows;
  return most;
}

static bool excuse(void *state, const Gathering *gathering, size_t index, Error *error) {
  Sites *sites = state;
  if (error->status != HANSA_UNAVAILABLE) return false;
  sites->has_left_out = true;
  if (gathering->count - gathering->left_out < sites_needed(sites))
    return error->hint[0] == '\0' &&
           fail_hint(error, "a round needs %zu sites; --min-sites lets it go on with fewer",
                     sites_needed(sites));
  if (!sites->chosen[index]->is_out) activity_warn("going on without %s", error->message);
  *error = (Error){0};
  return true;
}

typedef struct {
  Gathering *gathering;
  struct {
    Value *sums;
    Error error;
  } each[];
} Fetching;

static void fetch(void *state, size_t index) {
  Fetching *fetching = state;
  Executor *child = fetching->gathering->children[index];
  Handle result = fetching->gathering->results[index];
  if (result.id == NULL) return;
  Error *error = &fetching->each[index].error;
  Handle sums = executor_selection(child, result, 0, error);
  fetching->each[index].sums = executor_materialise(child, sums, error);
  executor_dispose(child, sums);
}

/* They are added in order, however they arrive. */
static bool gather_plainly(void *sites, Gathering *gathering, Error *error) {
  (void)sites;
  Fetching *fetching =
      memory_allocate(1, sizeof *fetching + gathering->count * sizeof *fetching->each, error);
  if (fetching == NULL) return false;
  fetching->gathering = gathering;
  side_threads_run(gathering->count, fetch, fetching);
  bool ok = true;
  for (size_t i = 0; i < gathering->count; i++) {
    Value *sums = fetching->each[i].sums;
    if (!ok)
      value_release(sums);
    else if (sums != NULL)
      ok = gathering_merge(gathering, sums, error);
    else if (gathering->results[i].id != NULL)
      *error = fetching->each[i].error, ok = gathering_excuse(gathering, i, error);
  }
  memory_free(fetching);
  return ok;
}

/* If every site is needed, a sum that has lost one was never unmasked without it, so it is safe to
 * try again. */
static bool gather_masked(void *state, Gathering *gathering, Error *error) {
  Sites *sites = state;
  sites->has_lost = false;
  if (sites_gather_masked(sites, gathering, error)) return true;
  if (sites->has_lost && error_code(error) != CODE_DENIED &&
      sites_needed(sites) == sites->chosen_count && error->status == HANSA_RUN_ERROR)
    error->status = HANSA_UNAVAILABLE;
  return false;
}

bool sites_start(Sites *sites, Fleet *fleet, size_t least, bool masks, Error *error) {
  *sites = (Sites){fleet->engine,
                   memory_allocate(fleet->count, sizeof(Worker *), error),
                   .least = least,
                   .masks = masks,
                   .gatherer = {excuse, masks ? gather_masked : gather_plainly, sites},
                   .chosen = memory_allocate(fleet->count, sizeof(Worker *), error),
                   .children = memory_allocate(fleet->count, sizeof(Executor *), error)};
  if (sites->all == NULL || sites->chosen == NULL || sites->children == NULL) return false;
  for (Worker *worker = fleet->workers; worker < fleet->workers + fleet->count; worker++) {
    if (worker->is_out) continue;
    if (worker->name[0] == '\0') {
      error_set(error, HANSA_DATA_ERROR, "%s has no data of its own", worker->link.label);
      return fail_hint(error, "start it with --data, or give DATA here to send it clients");
    }
    if (worker->requires_masking && !masks) {
      error_set(error, HANSA_RUN_ERROR, "%s demands secure aggregation", worker->link.label);
      return fail_hint(error, "add --secure-aggregation");
    }
    sites->all[sites->count++] = worker;
  }
  qsort((void *)sites->all, sites->count, sizeof(Worker *), by_name);
  for (size_t i = 1; i < sites->count; i++)
    if (by_name(&sites->all[i - 1], &sites->all[i]) == 0) {
      error_set(error, HANSA_DATA_ERROR, "%s and %s have the same name",
                sites->all[i - 1]->link.label, sites->all[i]->link.label);
      return fail_hint(error, "give each a --name of its own");
    }
  sites_choose(sites, NULL, 0);
  return true;
}

void sites_destroy(Sites *sites) {
  memory_free((void *)sites->all);
  memory_free((void *)sites->chosen);
  memory_free((void *)sites->children);
}

void sites_choose(Sites *sites, const uint32_t *cohort, size_t count) {
  sites->chosen_count = cohort != NULL ? count : sites->count;
  for (size_t i = 0; i < sites->chosen_count; i++)
    sites->chosen[i] = sites->all[cohort != NULL ? cohort[i] : i];
}

/* A site only ever has the one executor, which its factory keeps. */
static Executor *make_gathering(void *state, Engine *engine, size_t client_count, Error *error) {
  Sites *sites = state;
  assert(client_count == sites->chosen_count);
  if (!fleet_muster(sites->chosen, client_count, sites_needed(sites), error)) return NULL;
  for (size_t i = 0; i < client_count; i++) {
    if ((sites->children[i] = factory_executor(sites->chosen[i]->executors, 1, error)) == NULL)
      return NULL;
    executor_release(sites->children[i]);
  }
  return gathering_executor(engine, sites->children, client_count, &sites->gatherer, error);
}

Factory *sites_factory(Sites *sites, Error *error) {
  return factory_create(sites->engine, (Maker){make_gathering, .state = sites, .fresh = true},
                        error);
}

typedef struct {
  Sites *sites;
  Method method;
  Inquiry *inquiries;
} Asking;

static void inquire(void *state, size_t index) {
  const Asking *asking = state;
  Inquiry *inquiry = &asking->inquiries[index];
  inquiry->link = &asking->sites->chosen[index]->link;
  if (inquiry->request == NULL) return;
  inquiry->response =
      link_call(inquiry->link, asking->method, inquiry->request, inquiry->limit, &inquiry->error);
  if (inquiry->error.status == HANSA_UNAVAILABLE) asking->sites->has_lost = true;
}

void sites_ask(Sites *sites, Method method, Inquiry *inquiries) {
  side_threads_run(sites->chosen_count, inquire, &(Asking){sites, method, inquiries});
}

typedef struct {
  Wire__Keep request;
  Address address;
  Executor *child;
  Value *memory;
  Inquiry *inquiry;
} Keeping;

/* A site that was left out of the stage holds nothing. */
static void prepare_keeping(void *keepings, size_t index) {
  Keeping *keeping = (Keeping *)keepings + index;
  Inquiry *inquiry = keeping->inquiry;
  Value *own = members_slice(keeping->memory, index, 1, &inquiry->error);
  Executor *child = keeping->child;
  if (own != NULL &&
      remote_address(child, held_handle(own, child), &keeping->address, &inquiry->error)) {
    keeping->request.executor = &keeping->address.executor;
    keeping->request.value = &keeping->address.value;
    inquiry->request = &keeping->request;
  }
  value_release(own);
}

bool sites_keep(Sites *sites, Value *memory, const Wire__Keep *request, Error *error) {
  Inquiry *inquiries = memory_allocate(sites->chosen_count, sizeof *inquiries, error);
  Keeping *keepings = memory_allocate(sites->chosen_count, sizeof *keepings, error);
  size_t count = inquiries != NULL && keepings != NULL ? sites->chosen_count : 0;
  for (size_t i = 0; i < count; i++) {
    keepings[i] = (Keeping){*request, .child = sites->children[i], .memory = memory,
                            .inquiry = &inquiries[i]};
    if (memory == NULL) inquiries[i] = (Inquiry){request, .limit.seconds = 2};
  }
  if (count > 0 && memory != NULL) side_threads_run(sites->chosen_count, prepare_keeping, keepings);
  if (count > 0) sites_ask(sites, METHOD_KEEP, inquiries);
  for (size_t i = 0; i < count; i++) {
    const Error *cause = &inquiries[i].error;
    if (cause->status == HANSA_UNAVAILABLE && memory != NULL && sites_needed(sites) < count)
      activity_warn("a site will not remember this round: %s", cause->message);
    else if (cause->status != HANSA_OK)
      *error = *cause;
    if (error->status == HANSA_UNAVAILABLE)
      error_set_hint(error,
                     "it could not keep its memory; bring it back, and carry on with --resume");
    wire_free(inquiries[i].response);
  }
  memory_free(inquiries);
  memory_free(keepings);
  return error->status == HANSA_OK;
}
