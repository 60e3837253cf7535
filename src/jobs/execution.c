#include "jobs/execution.h"

#include "data/cells/number.h"
#include "data/cells/spellings.h"
#include "service/modules.h"

enum { SITE_ATTEMPTS = 3, HUB_START_SECONDS = 3 };

bool execution_open(Execution *execution, Job *job, const ExecutionOptions *options, Error *error) {
  *execution = (Execution){.options = *options, .outer = *activity()};
  *activity() = (Activity){.cancelled = job->interrupted, .warn = job_warn, .warn_state = job};
  if (options->trace != NULL) {
    if (!trace_file_open(options->trace, &execution->trace, error)) return false;
    activity()->providers = &execution->trace.provider;
    activity()->provider_count = 1;
  }
  return (execution->engine = engine_create(job->types, options->threads, error)) != NULL &&
         engine_choose(execution->engine, job, options, &execution->device, error) &&
         (!options->measures_sizes || (execution->sizes = sizes_create(error)) != NULL);
}

typedef LIST(const char *) Addresses;

static bool add_address(const ExecutionOptions *options, const char *address, Addresses *addresses,
                        Error *error) {
  if (address == NULL ||
      !address_check(address, options->tls != NULL || options->is_insecure, error))
    return false;
  for (size_t i = 0; i < addresses->count; i++)
    if (strcmp(addresses->items[i], address) == 0)
      return fail(error, HANSA_USAGE_ERROR, "--workers has %s twice", address);
  return (addresses->count < MAX_WORKERS ||
          fail(error, HANSA_LIMIT_ERROR, "there may be at most %d workers", MAX_WORKERS)) &&
         list_push(addresses, address, error);
}

static const char gaps[] = ", \t\r\n";

static bool list_workers(const ExecutionOptions *options, Arena *arena, Addresses *addresses,
                         Error *error) {
  Names lists = options->workers;
  for (size_t i = 0; i < lists.count; i++)
    for (const char *at = lists.items[i]; *(at += strspn(at, gaps)) != '\0';
         at += strcspn(at, gaps))
      if (!add_address(options, arena_copy_text(arena, at, strcspn(at, gaps), error), addresses,
                       error))
        return false;
  return addresses->count > 0 || fail(error, HANSA_USAGE_ERROR, "--workers names no HOST:PORT");
}

static bool add_site(const Registry *registry, const char *name, Addresses *names, Error *error) {
  if (name == NULL) return false;
  if (json_object_object_get_ex(registry->sites, name, NULL))
    return names_hold((Names){names->items, names->count}, name) || list_push(names, name, error);
  error_set(error, HANSA_USAGE_ERROR, "the hub has no site '%s'", name);
  return fail_hint(error, "`hansa hub %s --status` lists them", registry->folder);
}

/* A name may have spaces in it. The registry owns the names. */
static bool list_sites(const ExecutionOptions *options, Registry *registry, Addresses *names,
                       Error *error) {
  if (!registry_open(registry, options->hub, REGISTRY_READ, error)) return false;
  for (size_t i = 0; i < options->sites.count; i++)
    for (const char *at = options->sites.items[i]; *(at += strspn(at, ", ")) != '\0';
         at += strcspn(at, ",")) {
      size_t length = strcspn(at, ",");
      while (at[length - 1] == ' ') length--;
      if (!add_site(registry, arena_copy_text(&registry->arena, at, length, error), names, error))
        return false;
    }
  for (struct lh_entry *each = json_first_member(registry->sites);
       options->sites.count == 0 && each != NULL; each = each->next)
    if (!list_push(names, each->k, error)) return false;
  if (names->count > 0) return true;
  if (options->sites.count > 0) return fail(error, HANSA_USAGE_ERROR, "--sites names no site");
  error_set(error, HANSA_DATA_ERROR, "no site has joined the hub of '%s'", options->hub);
  return fail_hint(
      error, "`hansa invite` writes a file for each site's owner to give `hansa serve --join`");
}

size_t execution_count_workers(const ExecutionOptions *options) {
  Registry registry = {0};
  Addresses found = {0};
  bool ok = options->hub != NULL ? list_sites(options, &registry, &found, &(Error){0})
                                 : list_workers(options, &registry.arena, &found, &(Error){0});
  registry_close(&registry);
  memory_free((void *)found.items);
  return ok ? found.count : 0;
}

static bool make_fleet_of_hub(Execution *execution, Job *job, Error *error) {
  const ExecutionOptions *options = &execution->options;
  Registry registry = {0};
  Addresses names = {0};
  json_object *invited = NULL;
  Wire__Members *status = NULL;
  if (list_sites(options, &registry, &names, error) &&
      (invited = registry_invited(&registry, error)) != NULL &&
      (execution->hub = hub_client_create(
           &registry, options->min_sites == 0 || options->min_sites >= names.count, error)) !=
          NULL &&
      (status = hub_client_status(execution->hub, HUB_START_SECONDS, error)) != NULL)
    execution->fleet =
        fleet_create(execution->engine, hub_client_transport(execution->hub),
                     (Names){names.items, names.count}, NULL, options->deadline_seconds, error);
  for (size_t i = 0;
       execution->fleet != NULL && options->sites.count == 0 && i < json_count(invited); i++)
    job_say(job, HANSA_EVENT_WARNING, "'%s' is invited but has not joined, so it takes no part",
            json_object_get_string(json_item(invited, i)));
  wire_free(status);
  json_object_put(invited);
  memory_free((void *)names.items);
  registry_close(&registry);
  return execution->fleet != NULL;
}

static bool list_ranks(const Job *job, Arena *arena, Addresses *addresses, Error *error) {
  for (int rank = 1; rank < job->rank_count; rank++) {
    Spelling number = number_spell(rank);
    const char *address = arena_copy_text(arena, number.text, strlen(number.text), error);
    if (address == NULL || !list_push(addresses, address, error)) return false;
  }
  return true;
}

static bool make_fleet(Execution *execution, Job *job, Error *error) {
  const ExecutionOptions *options = &execution->options;
  const char *folder = options->tls;
  const RemoteModule *module = NULL;
  Arena arena = {0};
  Addresses addresses = {0};
  if (job->mpi != NULL
          ? list_ranks(job, &arena, &addresses, error)
          : list_workers(options, &arena, &addresses, error) &&
                (module = module_remote(error)) != NULL &&
                (folder == NULL || credentials_read(&execution->credentials, folder, false, error)))
    execution->fleet = fleet_create(
        execution->engine, module != NULL ? &module->transport : &job->mpi->transport,
        (Names){addresses.items, addresses.count},
        folder != NULL ? &execution->credentials.tls : NULL, options->deadline_seconds, error);
  memory_free((void *)addresses.items);
  arena_destroy(&arena);
  return execution->fleet != NULL;
}

static Factory *reach_sites(Execution *execution, Job *job, ClientSource source, Error *error) {
  const ExecutionOptions *options = &execution->options;
  Fleet *fleet = execution->fleet;
  size_t least = options->min_sites;

  if (least > fleet->count)
    return error_set(error, HANSA_USAGE_ERROR, "--min-sites is %zu, and %s has %zu", least,
                     options->hub != NULL ? "the hub" : "--workers", fleet->count),
           NULL;
  if (!fleet_greet(fleet, least > 0 ? least : fleet->count, error)) return NULL;
  bool masks = source == CLIENTS_AT_MASKED_SITES;
  for (size_t i = 0; source == CLIENTS_AT_ANY_SITES && i < fleet->count; i++)
    masks |= fleet->workers[i].requires_masking;
  if (masks && least > 0 && 3 * least <= 2 * fleet->count)
    job_say(job, HANSA_EVENT_WARNING,
            "secure aggregation needs at least %zu of these sites, whatever --min-sites says",
            2 * fleet->count / 3 + 1);
  /* A second sum, over other survivors, would show the difference. */
  execution->context.attempts = masks && least > 0 && least < fleet->count ? 1 : SITE_ATTEMPTS;
  return sites_start(&execution->sites, fleet, least, masks, error)
             ? sites_factory(&execution->sites, error)
             : NULL;
}

static Factory *reach_workers(Execution *execution, const Job *job, bool has_data, Error *error) {
  Fleet *fleet = execution->fleet;
  fleet->works_too = job->mpi != NULL;
  fleet->max_fanout = execution->options.max_fanout;
  for (Worker *worker = fleet->workers; !fleet->works_too && worker < fleet->workers + fleet->count;
       worker++)
    worker->link.health = &worker->health;
  if (!fleet->works_too && !fleet_greet(fleet, 1, error)) return NULL;
  for (size_t i = 0; i < fleet->count && has_data; i++) {
    if (fleet->workers[i].name[0] == '\0') continue;
    error_set(error, HANSA_USAGE_ERROR, "%s has data of its own", fleet->workers[i].link.label);
    error_set_hint(error, "leave DATA out, to use the sites'");
    return NULL;
  }
  for (size_t i = 0; execution->options.sends_whole && i < fleet->count; i++)
    if (!fleet->workers[i].is_out) return factory_retain(fleet->workers[i].executors);
  return fleet_factory(fleet, error);
}

bool execution_connect(Execution *execution, Job *job, ClientSource source, Error *error) {
  const ExecutionOptions *options = &execution->options;
  Stack stack = {.kind = options->executor,
                 .max_fanout = options->max_fanout,
                 .subrounds = options->subrounds,
                 .sizes = execution->sizes};
  if (options->workers.count > 0 || options->hub != NULL || job->rank_count > 1) {
    if (!(options->hub != NULL ? make_fleet_of_hub : make_fleet)(execution, job, error) ||
        (stack.inner = source >= CLIENTS_AT_SITES
                           ? reach_sites(execution, job, source, error)
                           : reach_workers(execution, job, source == CLIENTS_IN_DATA, error)) ==
            NULL)
      return false;
    stack.max_fanout = 0;
  }
  execution->context.factory = stack_factory(execution->engine, &stack, error);
  factory_release(stack.inner);
  return execution->context.factory != NULL;
}

void execution_warn_of_prints(const Execution *execution, Job *job, const Node *function) {
  if (function->prints && execution->fleet != NULL)
    job_say(job, HANSA_EVENT_WARNING,
            "`print` shows nothing at a site, a worker or another rank; run the clients in this "
            "process to see their values");
}

bool execution_close(Execution *execution, bool ok, Error *error) {
  factory_release(execution->context.factory);
  sites_destroy(&execution->sites);
  fleet_destroy(execution->fleet);
  hub_client_destroy(execution->hub);
  credentials_destroy(&execution->credentials);
  sizes_destroy(execution->sizes);
  engine_destroy(execution->engine);
  *activity() = execution->outer;
  return trace_file_close(&execution->trace, ok, ok ? error : &(Error){0}) && ok;
}

Value *execution_call(Execution *execution, Value *computation, Value *argument, Error *error) {
  Value *result =
      argument != NULL ? context_invoke(&execution->context, computation, argument, error) : NULL;
  value_release(argument);
  return result;
}

Value *execution_call_here(Execution *execution, Value *computation, Value *argument,
                           Error *error) {
  Value *result = argument != NULL ? engine_call(execution->engine, computation, argument, false,
                                                 (ProgramCall){0}, error)
                                   : NULL;
  value_release(argument);
  return result;
}
