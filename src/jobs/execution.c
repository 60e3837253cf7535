#include "jobs/execution.h"

#include "data/cells/number.h"
#include "service/modules.h"

enum { SITE_ATTEMPTS = 3 };

bool execution_open(Execution *execution, Job *job, const ExecutionOptions *options, Error *error) {
  *execution = (Execution){*options, .outer = *activity()};
  *activity() = (Activity){.cancelled = job->interrupted, .warn = job_warn, .warn_state = job};
  if (options->trace != NULL) {
    if (!trace_file_open(options->trace, &execution->trace, error)) return false;
    activity()->providers = &execution->trace.provider;
    activity()->provider_count = 1;
  }
  return (execution->engine = engine_create(job->types, options->threads, error)) != NULL &&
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

size_t execution_count_workers(const ExecutionOptions *options) {
  size_t count = 0;
  for (size_t i = 0; i < options->workers.count; i++)
    for (const char *at = options->workers.items[i]; *(at += strspn(at, gaps)) != '\0'; count++)
      at += strcspn(at, gaps);
  return count;
}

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

static Factory *reach_sites(Execution *execution, Job *job, bool masks, Error *error) {
  const ExecutionOptions *options = &execution->options;
  Fleet *fleet = execution->fleet;
  size_t least = options->min_sites;

  if (least > fleet->count)
    return error_set(error, HANSA_USAGE_ERROR, "--min-sites is %zu, and --workers has %zu", least,
                     fleet->count),
           NULL;
  if (masks && least > 0 && 3 * least <= 2 * fleet->count)
    job_say(job, HANSA_EVENT_WARNING,
            "secure aggregation needs at least %zu of these sites, whatever --min-sites says",
            2 * fleet->count / 3 + 1);
  /* A second sum, over other survivors, would show the difference. */
  execution->context.attempts = masks ? 1 : SITE_ATTEMPTS;
  return fleet_greet(fleet, least > 0 ? least : fleet->count, error) &&
                 sites_start(&execution->sites, fleet, least, masks, error)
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
  return fleet_factory(fleet, error);
}

bool execution_connect(Execution *execution, Job *job, ClientSource source, Error *error) {
  const ExecutionOptions *options = &execution->options;
  Stack stack = {.kind = options->executor,
                 .max_fanout = options->max_fanout,
                 .subrounds = options->subrounds,
                 .sizes = execution->sizes};
  if (options->workers.count > 0 || job->rank_count > 1) {
    if (!make_fleet(execution, job, error) ||
        (stack.inner = source >= CLIENTS_AT_SITES
                           ? reach_sites(execution, job, source == CLIENTS_AT_MASKED_SITES, error)
                           : reach_workers(execution, job, source == CLIENTS_IN_DATA, error)) ==
            NULL)
      return false;
    stack.max_fanout = 0;
  }
  execution->context.factory = stack_factory(execution->engine, &stack, error);
  factory_release(stack.inner);
  return execution->context.factory != NULL;
}

bool execution_close(Execution *execution, bool ok, Error *error) {
  factory_release(execution->context.factory);
  sites_destroy(&execution->sites);
  fleet_destroy(execution->fleet);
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
