#include "jobs/execution_options.h"

#include "base/threads/pool.h"

static const Option process_options_list[] = {
    {INTEGER("threads", "0", 0, MAX_THREADS), FIELD(ExecutionOptions, threads),
     .recording = RECORD_NOTHING,
     HELP("Execution",
          "threads to use, or 0 for one a core; on the native engine, results do not change")},
    {TEXT("tls", "DIR", NULL), FIELD(ExecutionOptions, tls), READS(A_KEY_FOLDER),
     .recording = RECORD_NOTHING,
     HELP("Execution", "use mutual TLS, with this folder from `hansa certs`")},
    {FLAG("insecure"), FIELD(ExecutionOptions, is_insecure), .recording = RECORD_NOTHING,
     HELP("Execution", "do without --tls at a site, or at an address other than loopback")},
};
const OptionGroup process_options = {process_options_list, COUNT_OF(process_options_list)};
const OptionGroup thread_options = {process_options_list, 1};

static const Option engine_options_list[] = {
    {TEXT("engine", "auto|native|torch", "auto"), FIELD(ExecutionOptions, engine),
     .recording = RECORD_NOTHING,
     HELP("Execution", "what runs the clients; `auto` is PyTorch only where Hansa's own cannot")},
    {TEXT("device", "NAME", NULL), FIELD(ExecutionOptions, device), .recording = RECORD_NOTHING,
     HELP("Execution", "run the clients on this device of PyTorch's, such as cuda or cuda:1")},
    {TEXT("precision", "float32|bfloat16", "float32"), FIELD(ExecutionOptions, precision),
     .recording = RECORD_NOTHING,
     HELP("Execution", "of the products and convolutions; bfloat16 is faster and less exact")},
};
const OptionGroup engine_options = {engine_options_list, COUNT_OF(engine_options_list)};

static const Option coordinator_options_list[] = {
    {TEXTS("workers", "HOST:PORT,..."), FIELD(ExecutionOptions, workers),
     .recording = RECORD_NOTHING,
     HELP("Execution", "run the clients at these `hansa serve` processes")},
    {TEXT("hub", "DIR", NULL), FIELD(ExecutionOptions, hub), READS(A_HUB_FOLDER),
     .recording = RECORD_NOTHING,
     HELP("Execution", "run at the sites of the hub that has this folder")},
    {TEXTS("sites", "NAME,..."), FIELD(ExecutionOptions, sites), .recording = RECORD_NOTHING,
     HELP("Execution", "with --hub, ask only these sites (default: all)")},
    {INTEGER("min-sites", NULL, 1, 1000), FIELD(ExecutionOptions, min_sites),
     .recording = RECORD_NOTHING,
     HELP("Execution", "go on while this many sites answer (default: all)")},
    {KIND(NUMBER, "deadline", "SECONDS", "3600"), .least = 0.01, .most = 1e7,
     FIELD(ExecutionOptions, deadline_seconds), .recording = RECORD_NOTHING,
     HELP("Execution", "how long a worker has for its part of a round, or an owner to approve")},
    {FLAG("mpi"), .recording = RECORD_NOTHING,
     HELP("Execution", "share the clients among the ranks of `mpirun`")},
    {TEXT("executor", "compiled|reference|layered", "compiled"), FIELD(ExecutionOptions, executor),
     .recording = RECORD_NOTHING,
     HELP("Execution", "`reference` walks the program and `layered` stacks executors "
                       "as TFF does, both slowly")},
    {INTEGER("max-fanout", NULL, 2, 1e9), FIELD(ExecutionOptions, max_fanout),
     .recording = RECORD_NOTHING,
     HELP("Execution", "aggregate over a tree with at most this many children a node")},
    {INTEGER("subrounds", NULL, 1, MAX_SUBROUNDS), FIELD(ExecutionOptions, subrounds),
     .recording = RECORD_NOTHING,
     HELP("Execution", "run the clients in this many parts, and merge them")},
    {TEXT("trace", "FILE", NULL), FIELD(ExecutionOptions, trace), WRITES(A_FILE),
     .recording = RECORD_NOTHING, HELP("Execution", "write a trace that Perfetto opens")},
};
const OptionGroup coordinator_options = {coordinator_options_list,
                                         COUNT_OF(coordinator_options_list)};
const OptionGroup sites_options = {coordinator_options_list, 5};

static bool refuse_local_flags(const Flags *flags, Error *error) {
  static const char *const local[] = {"test",      "partition",    "client-column",
                                      "text",      "dropout-rate", "straggler-rate",
                                      "baselines", "max-fanout",   "subrounds"};
  for (size_t i = 0; i < COUNT_OF(local); i++) {
    if (!flags_use(flags, local[i])) continue;
    error_set(error, HANSA_USAGE_ERROR,
              "--%s is for data that is here, and each site is one client with its own", local[i]);
    return fail_hint(error, "leave it out");
  }
  return true;
}

bool execution_check_flags(const Flags *flags, bool at_sites, Error *error) {
  static const char *const remote[] = {"tls", "insecure", "min-sites", "deadline"};
  static const char *const not_of_hub[] = {"workers", "tls", "insecure", "executor"};
  bool has_hub = flags_use(flags, "hub");
  for (size_t i = 0; i < COUNT_OF(remote); i++)
    if (!(has_hub ? flags_check_apart(flags, "hub", not_of_hub[i], error)
                  : flags_check_needs(flags, remote[i], "workers", error)))
      return false;
  if (!flags_check_needs(flags, "sites", "hub", error)) return false;
  if (has_hub && !at_sites) {
    error_set(error, HANSA_USAGE_ERROR, "the sites of a hub have data of their own");
    return fail_hint(error, "leave out DATA, or --hub");
  }
  if (!at_sites && flags_use(flags, "min-sites"))
    return fail(error, HANSA_USAGE_ERROR,
                "--min-sites is for sites, which hold the data themselves");
  return flags_check_apart(flags, "executor", "workers", error) &&
         flags_check_apart(flags, "executor", "mpi", error) &&
         (!at_sites || refuse_local_flags(flags, error));
}
