#include "jobs/execution.h"

#include "clients/client_request.h"
#include "data/number.h"
#include "formats/trace_file.h"
#include "service/modules.h"

enum { SITE_ATTEMPTS = 3 };

static Stack stack_of(const Options *options) {
  return (Stack){.kind = option_is(options, OPTION_EXECUTOR, "reference") ? STACK_REFERENCE
                         : option_is(options, OPTION_EXECUTOR, "layered") ? STACK_LAYERED
                                                                          : STACK_COMPILED,
                 .max_fanout = option_integer(options, OPTION_MAX_FANOUT),
                 .subrounds = option_integer(options, OPTION_SUBROUNDS)};
}

bool execution_open(Execution *execution, Job *job, Error *error) {
  const Options *options = job->options;
  *execution = (Execution){.outer = *activity()};
  *activity() = (Activity){.cancelled = job->interrupted, .warn = job_warn, .warn_state = job};
  if (option_given(options, OPTION_TRACE)) {
    if (!trace_file_open(option_text(options, OPTION_TRACE), &execution->trace, error))
      return false;
    activity()->providers = &execution->trace;
    activity()->provider_count = 1;
  }
  return (execution->engine =
              engine_create(job->types, option_integer(options, OPTION_THREADS), error)) != NULL &&
         (!option_flag(options, OPTION_SIZES) || (execution->sizes = sizes_create(error)) != NULL);
}

typedef LIST(const char *) Addresses;

static bool add_address(const Options *options, const char *address, Addresses *addresses,
                        Error *error) {
  if (address == NULL ||
      !address_check(address,
                     option_given(options, OPTION_TLS) || option_flag(options, OPTION_INSECURE),
                     error))
    return false;
  for (size_t i = 0; i < addresses->count; i++)
    if (strcmp(addresses->items[i], address) == 0)
      return fail(error, HANSA_USAGE_ERROR, "--workers has %s twice", address);
  return (addresses->count < MAX_WORKERS ||
          fail(error, HANSA_LIMIT_ERROR, "there may be at most %d workers", MAX_WORKERS)) &&
         list_push(addresses, address, error);
}

static bool list_workers(const Options *options, Arena *arena, Addresses *addresses, Error *error) {
  static const char gaps[] = ", \t\r\n";
  Names lists = option_list(options, OPTION_WORKERS);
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
  const Options *options = job->options;
  const char *folder = option_text(options, OPTION_TLS);
  const RemoteModule *module = NULL;
  Arena arena = {0};
  Addresses addresses = {0};
  if (job->mpi != NULL
          ? list_ranks(job, &arena, &addresses, error)
          : list_workers(options, &arena, &addresses, error) &&
                (module = module_remote(error)) != NULL &&
                (folder == NULL || credentials_read(&execution->credentials, folder, false, error)))
    execution->fleet =
        fleet_create(execution->engine, module != NULL ? &module->transport : &job->mpi->transport,
                     (Names){addresses.items, addresses.count},
                     folder != NULL ? &execution->credentials.tls : NULL,
                     option_number(options, OPTION_DEADLINE), error);
  memory_free((void *)addresses.items);
  arena_destroy(&arena);
  return execution->fleet != NULL;
}

static Factory *reach_sites(Execution *execution, Job *job, Error *error) {
  const Options *options = job->options;
  Fleet *fleet = execution->fleet;
  size_t least = option_integer(options, OPTION_MIN_SITES);
  bool masks = option_flag(options, OPTION_SECURE_AGGREGATION);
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

static Factory *reach_workers(Execution *execution, const Job *job, Error *error) {
  Fleet *fleet = execution->fleet;
  fleet->works_too = job->mpi != NULL;
  fleet->max_fanout = option_integer(job->options, OPTION_MAX_FANOUT);
  if (!fleet->works_too && !fleet_greet(fleet, 1, error)) return NULL;
  for (size_t i = 0; i < fleet->count && option_given(job->options, OPTION_DATA); i++) {
    if (fleet->workers[i].name[0] == '\0') continue;
    error_set(error, HANSA_USAGE_ERROR, "%s has data of its own", fleet->workers[i].link.label);
    error_set_hint(error, "leave DATA out, to use the sites'");
    return NULL;
  }
  return fleet_factory(fleet, error);
}

static bool check_options(const Options *options, bool at_sites, Error *error) {
  static const OptionId remote[] = {OPTION_TLS, OPTION_INSECURE, OPTION_MIN_SITES, OPTION_DEADLINE};
  for (size_t i = 0; i < COUNT_OF(remote); i++)
    if (!options_check_needs(options, remote[i], OPTION_WORKERS, error)) return false;
  if (!at_sites && option_given(options, OPTION_MIN_SITES))
    return fail(error, HANSA_USAGE_ERROR,
                "--min-sites is for sites, which hold the data themselves");
  return options_check_apart(options, OPTION_EXECUTOR, OPTION_WORKERS, error) &&
         options_check_apart(options, OPTION_EXECUTOR, OPTION_MPI, error) &&
         (!at_sites || client_request_check_options(options, error));
}

bool execution_connect(Execution *execution, Job *job, bool at_sites, Error *error) {
  const Options *options = job->options;
  Stack stack = stack_of(options);
  stack.sizes = execution->sizes;
  if (!check_options(options, at_sites, error)) return false;
  if (option_given(options, OPTION_WORKERS) || job->rank_count > 1) {
    if (!make_fleet(execution, job, error) ||
        (stack.inner = at_sites ? reach_sites(execution, job, error)
                                : reach_workers(execution, job, error)) == NULL)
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
  return trace_file_close(&execution->trace, ok ? error : &(Error){0}) && ok;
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
