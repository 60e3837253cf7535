/* Compiles a task, a model and an algorithm into the functions that a training calls, and checks
 * that they fit together. The joining itself is in library/training_program.hansa. */
#ifndef HANSA_PROGRAMS_TRAINING_PROGRAM_H
#define HANSA_PROGRAMS_TRAINING_PROGRAM_H

#include "base/random.h"
#include "bundles/processes.h"
#include "compiler/mechanism.h"
#include "compiler/shared_noise.h"
#include "data/dataset.h"
#include "programs/class_weights.h"
#include "programs/digest.h"
#include "programs/parts.h"
#include "programs/task_program.h"

typedef enum {
  TRAINING_INITIALIZE, /* -> state@SERVER */
  TRAINING_NEXT,       /* <state@SERVER,{client}@CLIENTS> -> <state,metrics,memory>, all placed */
  TRAINING_GET_MODEL,  /* state -> model */
  TRAINING_SET_MODEL,  /* <state,model> -> state */
  TRAINING_MEMORY,     /* model -> memory */
  TRAINING_OUTPUTS, /* <model,inputs> -> float32[?,...,outputs], or what a task of rank 0 takes */
  TRAINING_TEST,    /* <model@SERVER,{batches}@CLIENTS> -> metrics@SERVER */
  TRAINING_PERSONAL_TEST, /* <state@SERVER,{<client,batches>}@CLIENTS> -> metrics@SERVER; or NULL */
  /* These are NULL unless the algorithm keeps a cache, which is what clients work out from their
   * rows and the state. TRAINING_NEXT then takes it for the clients, and gives it for the memory.
   */
  TRAINING_PREPARE, /* <state@SERVER,{client}@CLIENTS> -> state@SERVER; before the first round */
  TRAINING_CACHE,   /* <state@SERVER,{client}@CLIENTS> -> {cache}@CLIENTS */
  TRAINING_FUNCTION_COUNT
} TrainingFunction;

enum { ROUND_STATE, ROUND_METRICS, ROUND_MEMORY };

typedef struct {
  Compilation compilation;
  Bundle process; /* its parts are the first four functions */
  Value *functions[TRAINING_FUNCTION_COUNT];
  const Type *model, *state, *memory, *metrics, *test_metrics; /* without placements */
  size_t model_field;                                          /* of the state */
  TaskProgram task;
  TaskFacts task_facts;
  String task_source; /* NULL for a task that a host has attached */
  size_t least_rows;  /* a batch with fewer is not trained on */
  bool is_imported;   /* the model is another framework's, and may adapt the task */
  bool is_personal;   /* clients have models of their own */
} TrainingProgram;

/* See library/privacy.hansa. */
typedef struct {
  PrivacyUnit unit;
  double multiplier, clip, denominator, rate;
  size_t steps;
  bool hides_losses;  /* the clients send no loss or count */
  bool hides_metrics; /* a round has no metrics at all */
  Quorum quorum;      /* if the clients share the noise of each private sum */
} PrivacySettings;

/* What the flags say of the program. */
typedef struct {
  Parts parts;               /* with no task, it is the usual one for the data */
  const char *first_weights; /* a file, or NULL */
  ClassWeighting class_weighting;
  uint64_t seed;
  bool fine_tunes, sums_securely;
  /* At masked sites, at least as many rows as they train on in all; else 0. The library's secure
   * sum then needs no bits for more weight than a round can have. */
  double round_rows;
} ProgramSettings;

/* `privacy` may be NULL. The types outlive the program. */
TrainingProgram *training_program_create(Types *types, const ProgramSettings *settings,
                                         const Dataset *dataset, const PrivacySettings *privacy,
                                         Error *error);
/* Accepts NULL. */
void training_program_destroy(TrainingProgram *program);

/* What an algorithm's own code shows of it, before there is any data. */
typedef struct {
  bool pools;     /* a round takes exact sums over all the rows of every client */
  bool has_model; /* of its own, which takes the place of --model */
  bool has_cache, has_private_round, prefers_masks;
  bool needs_no_labels; /* it has a model, and its round compiles with neither labels nor gradients
                         */
  Error why_labels;     /* if it has a model but does need them, how that round fails */
} AlgorithmFacts;

bool algorithm_find_facts(Types *types, const Parts *parts, AlgorithmFacts *facts, Error *error);

/* Adds the digests of the stages of its round and its tests. */
bool training_program_digest_stages(const TrainingProgram *program, Digests *digests, Error *error);
/* Writes a run folder's parameter file. That leaves out the first values of trained weights, and
 * the parameters that the host keeps. */
bool training_program_save_parameters(const TrainingProgram *program, const Attachments *kept,
                                      const char *folder, Error *error);
/* Writes the process as a bundle, and its test as test.pb. */
bool training_program_save(TrainingProgram *program, const char *folder, Error *error);

static inline bool training_has_cache(const TrainingProgram *program) {
  return program->functions[TRAINING_CACHE] != NULL;
}

static inline const Node *training_lambda(const TrainingProgram *program,
                                          TrainingFunction function) {
  return computation_node(program->functions[function]);
}

#endif
