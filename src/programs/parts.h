/* Loads the parts of a training: the task, the model, the algorithm, the optimizers and the
 * aggregators. Each is a module of the library, a file, or something that a host has attached. */
#ifndef HANSA_PROGRAMS_PARTS_H
#define HANSA_PROGRAMS_PARTS_H

#include "programs/compilation.h"

typedef enum {
  PART_ALGORITHM,
  PART_TASK,
  PART_MODEL,
  PART_CLIENT_OPTIMIZER,
  PART_SERVER_OPTIMIZER,
  PART_AGGREGATOR,
  PART_COUNT
} PartId;

/* The settings that have flags of their own. */
typedef enum {
  SETTING_CLIENT_LR,
  SETTING_CLIENT_MOMENTUM,
  SETTING_CLIENT_CLIP,
  SETTING_SERVER_LR,
  SETTING_FLAG_COUNT
} SettingFlag;

/* Whether it is one of those, as in client_lr. */
bool setting_has_flag(const char *name);

/* Everything is as the user typed it. */
typedef struct {
  const char *names[PART_COUNT]; /* the task's is NULL until the data has decided it */
  const char *setting_flags[SETTING_FLAG_COUNT];
  Names settings;                 /* NAME=VALUE */
  const Attachments *attachments; /* may be NULL */
  const char *resumed;            /* the folder of the run that is resumed, or NULL */
  const Sources *sources;         /* unless it is NULL, these stand for all files */
  bool ignores_unknown_settings;
} Parts;

#define DEFAULT_MODEL "linear"
#define DEFAULT_ALGORITHM "fedavg"
#define DEFAULT_OPTIMIZER "sgd"
#define DEFAULT_AGGREGATOR "mean"

/* Refuses an unknown name or a missing file, which is worth knowing before the data is loaded. */
bool parts_check(const Parts *parts, Error *error);
/* What is left for one client that trains alone: the task, the model and its own optimizer. */
Parts parts_for_training_alone(const Parts *parts);

/* Whether a host lends any part, which then has no text. */
bool parts_are_attached(const Attachments *attachments);

/* Opens a compilation with the parts' settings, which come after those defaults. It must be closed
 * even if this fails. */
bool parts_open(Compilation *compilation, Types *types, const Parts *parts,
                const Override *defaults, size_t default_count, Error *error);
/* One part's module. The aggregators are a list of modules. */
const Term *part_load(Compilation *compilation, const Parts *parts, PartId id);
/* Whether the module, which may be NULL, has that member, and it is `true`. */
bool part_says(Compilation *compilation, const Term *module, const char *member);
/* A struct of them all, with fields named as their flags are. */
const Term *parts_load(Compilation *compilation, const Parts *parts);

#endif
