/* Declares the options that say where a job runs. Each group fills an ExecutionOptions. */
#ifndef HANSA_JOBS_EXECUTION_OPTIONS_H
#define HANSA_JOBS_EXECUTION_OPTIONS_H

#include "jobs/flags.h"
#include "runtime/factory.h"

typedef enum { ENGINE_AUTO, ENGINE_NATIVE, ENGINE_TORCH } EngineChoice;
typedef enum { PRECISION_FLOAT32, PRECISION_BFLOAT16 } Precision;

typedef struct {
  EngineChoice engine;
  Precision precision;
  const char *device;
  size_t threads, max_fanout, subrounds, min_sites;
  StackKind executor;
  Names workers, sites;
  const char *hub, *tls, *trace;
  bool is_insecure, measures_sizes;
  bool sends_whole; /* the program cannot run here, so one worker runs all of it */
  double deadline_seconds;
} ExecutionOptions;

/* A server takes the first two groups too. */
extern const OptionGroup process_options, engine_options, coordinator_options;
/* Of the first, only --threads. */
extern const OptionGroup thread_options;
/* The first few of the last, for a command whose only workers are sites. */
extern const OptionGroup sites_options;

static inline bool execution_is_remote(const Flags *flags) {
  return flags_use(flags, "workers") || flags_use(flags, "hub");
}

/* Refuses flags that do not go together, or that mean nothing where sites hold the data. */
bool execution_check_flags(const Flags *flags, bool at_sites, Error *error);

#endif
