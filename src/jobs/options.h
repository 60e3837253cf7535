/* The one table of options that every front end reads, and the values given to them. */
#ifndef HANSA_JOBS_OPTIONS_H
#define HANSA_JOBS_OPTIONS_H

#include "base/list.h"
#include "data/options.h"

/* Commands take options by the group. */
typedef enum {
  GROUP_TRAINING = 1 << 0,
  GROUP_DATA = 1 << 1,     /* how to read rows and their clients */
  GROUP_EXAMPLES = 1 << 2, /* how rows become features and labels */
  GROUP_EXECUTION = 1 << 3,
  GROUP_PROGRAM = 1 << 4,
  GROUP_RUN = 1 << 5,
  GROUP_OUTPUT = 1 << 6,
  GROUP_SHOW = 1 << 7,
  GROUP_FORM = 1 << 8,
  GROUP_CHECK = 1 << 9,
  GROUP_SAVED = 1 << 10,
  GROUP_COMPARE = 1 << 11,
  GROUP_BUDGET = 1 << 12,
  GROUP_SAMPLING = 1 << 13,
  GROUP_PRIVATE_DATA = 1 << 14, /* for the commands that add noise */
  GROUP_ACCOUNTING = 1 << 15,
  GROUP_ANALYZE = 1 << 16,
  GROUP_FILES = 1 << 17, /* DATA itself */
  GROUP_SERVE = 1 << 18,
  GROUP_SITE = 1 << 19, /* what `serve` takes only with --data */
  GROUP_CERTS = 1 << 20,
} OptionGroup;

enum {
  TRAIN_GROUPS = GROUP_TRAINING | GROUP_FILES | GROUP_DATA | GROUP_EXAMPLES | GROUP_BUDGET |
                 GROUP_SAMPLING | GROUP_PRIVATE_DATA | GROUP_EXECUTION
};

/* In the order of the help. */
typedef enum {
  OPTION_SAVED_RUN,
  OPTION_SAVED_RUNS,
  OPTION_QUERY,
  OPTION_DATA,
  OPTION_MODULE,
  OPTION_CERTS_ACTION,
  OPTION_CERTS_FOLDER,
  OPTION_CERTS_NAME,
  OPTION_CERTS_AUTHORITY,
  OPTION_CERTS_DAYS,
  OPTION_PIN_COORDINATOR,
  OPTION_PIN_SITE,
  OPTION_LISTEN,
  OPTION_ALLOW,
  OPTION_MAX_MESSAGE,
  OPTION_MAX_MEMORY,
  OPTION_MAX_SECONDS,
  OPTION_IDLE_SECONDS,
  OPTION_SITE_DATA,
  OPTION_SITE_NAME,
  OPTION_SITE_STATE,
  OPTION_MIN_ROWS,
  OPTION_OFFER,
  OPTION_OFFER_WHERE,
  OPTION_TRUST_COORDINATOR,
  OPTION_REQUIRE_MASKING,
  OPTION_LEAST_PEERS,
  OPTION_MAX_EPSILON,

  OPTION_PROGRAM,
  OPTION_FUNCTION,
  OPTION_ARG,
  OPTION_NUM_CLIENTS,
  OPTION_OUTPUT,
  OPTION_PROGRAM_SET,
  OPTION_FORM,
  OPTION_DOT,
  OPTION_SIZES,

  OPTION_COLUMN,
  OPTION_GROUP_BY,
  OPTION_TOP,
  OPTION_WORDS,
  OPTION_COUNTED,
  OPTION_BINS,
  OPTION_QUANTILES,
  OPTION_RANGE,
  OPTION_MAX_PER_CLIENT,
  OPTION_MAX_PER_KEY,
  OPTION_CAPACITY,
  OPTION_LEDGER,

  OPTION_MODEL,
  OPTION_ALGORITHM,
  OPTION_ROUNDS,
  OPTION_CLIENTS_PER_ROUND,
  OPTION_EPOCHS,
  OPTION_STEPS,
  OPTION_BATCH_SIZE,
  OPTION_CLIENT_OPTIMIZER,
  OPTION_CLIENT_LR,
  OPTION_CLIENT_MOMENTUM,
  OPTION_CLIENT_CLIP,
  OPTION_SERVER_OPTIMIZER,
  OPTION_SERVER_LR,
  OPTION_AGGREGATOR,
  OPTION_SET,
  OPTION_NO_SHUFFLE,
  OPTION_DROPOUT_RATE,
  OPTION_STRAGGLER_RATE,
  OPTION_FINE_TUNE,
  OPTION_EVAL_EVERY,
  OPTION_INIT,
  OPTION_COHORTS,
  OPTION_OUT,
  OPTION_CHECKPOINT_EVERY,
  OPTION_RESUME,
  OPTION_TENSORBOARD,
  OPTION_BASELINES,
  OPTION_DRY_RUN,

  OPTION_CLIENT_COLUMN,
  OPTION_PARTITION,
  OPTION_LABEL,
  OPTION_POSITIVE,
  OPTION_FEATURES,
  OPTION_DROP,
  OPTION_CATEGORICAL,
  OPTION_WHERE,
  OPTION_MISSING,
  OPTION_TASK,
  OPTION_TEST,
  OPTION_TEST_FRACTION,
  OPTION_TEST_EVERY,
  OPTION_NO_HEADER,
  OPTION_ENCODING,
  OPTION_DELIMITER,
  OPTION_DECIMAL,
  OPTION_SKIP_LINES,
  OPTION_MISSING_MARKER,
  OPTION_NOT_MISSING,
  OPTION_MAP,
  OPTION_TEXT,
  OPTION_SEQUENCE_LENGTH,
  OPTION_SPLIT,
  OPTION_SEED,

  OPTION_EPSILON,
  OPTION_NOISE_MULTIPLIER,
  OPTION_DELTA,
  OPTION_ACCOUNTANT,
  OPTION_SAMPLING,
  OPTION_SAMPLING_RATE,
  OPTION_PRIVACY_ROUNDS,
  OPTION_TREE_STEPS,
  OPTION_CLIP,
  OPTION_PRIVACY_UNIT,
  OPTION_SCHEMA,
  OPTION_NOISE_SEED,
  OPTION_SECURE_AGGREGATION,

  OPTION_THREADS,
  OPTION_EXECUTOR,
  OPTION_MAX_FANOUT,
  OPTION_SUBROUNDS,
  OPTION_WORKERS,
  OPTION_TLS,
  OPTION_INSECURE,
  OPTION_MIN_SITES,
  OPTION_DEADLINE,
  OPTION_MPI,
  OPTION_TRACE,
  OPTION_COUNT
} OptionId;

const HansaOption *option_info(OptionId id);
/* OPTION_COUNT if those groups have none of that name. */
OptionId option_named(unsigned groups, const char *name);
bool option_in(OptionId id, unsigned groups);
/* Counts only the options of those groups. NULL past the last. */
const HansaOption *option_at(unsigned groups, size_t index);

typedef LIST(char *) Texts;

/* Start from {.groups = ...}. Values are kept as they were typed, once checked. */
typedef struct {
  unsigned groups;
  Texts values[OPTION_COUNT];
  const Attachments *attachments; /* borrowed; may be NULL */
} Options;

bool options_set(Options *options, const char *name, const char *value, Error *error);
bool options_check_required(const Options *options, Error *error);
/* Refuses the two together. */
bool options_check_apart(const Options *options, OptionId first, OptionId second, Error *error);
/* Refuses the first without the second. */
bool options_check_needs(const Options *options, OptionId first, OptionId second, Error *error);
/* Call options_destroy on the copy whether or not it succeeds. */
bool options_copy(Options *copy, const Options *options, Error *error);
void options_destroy(Options *options);

static inline bool option_given(const Options *options, OptionId id) {
  return options->values[id].count > 0;
}
/* Each gives the value, or else the default, or else NULL, 0 or false. */
const char *option_text(const Options *options, OptionId id);
uint64_t option_integer(const Options *options, OptionId id);
double option_number(const Options *options, OptionId id);
bool option_flag(const Options *options, OptionId id);
bool option_is(const Options *options, OptionId id, const char *value);
Names option_list(const Options *options, OptionId id);

#endif
