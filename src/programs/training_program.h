/* Compiles a task, a model and an algorithm into the functions that a training calls, and checks
 * that they fit together. The joining itself is in library/training_program.hansa. */
#ifndef HANSA_PROGRAMS_TRAINING_PROGRAM_H
#define HANSA_PROGRAMS_TRAINING_PROGRAM_H

#include "base/random.h"
#include "bundles/processes.h"
#include "compiler/mechanism.h"
#include "data/dataset.h"
#include "jobs/options.h"
#include "programs/compilation.h"
#include "programs/digest.h"

typedef enum {
  TRAINING_INITIALIZE, /* -> state@SERVER */
  TRAINING_NEXT,       /* <state@SERVER,{client}@CLIENTS> -> <state,metrics,memory>, all placed */
  TRAINING_GET_MODEL,  /* state -> model */
  TRAINING_SET_MODEL,  /* <state,model> -> state */
  TRAINING_MEMORY,     /* model -> memory */
  TRAINING_OUTPUTS,    /* <model,x> -> float32[?,...,outputs] */
  TRAINING_TEST,       /* <model@SERVER,{batches}@CLIENTS> -> metrics@SERVER */
  TRAINING_PERSONAL_TEST, /* <state@SERVER,{<client,batches>}@CLIENTS> -> metrics@SERVER; or NULL */
  TRAINING_FUNCTION_COUNT
} TrainingFunction;

enum { ROUND_STATE, ROUND_METRICS, ROUND_MEMORY };

typedef struct {
  Compilation compilation;
  Bundle process; /* its parts are the first four functions */
  Value *functions[TRAINING_FUNCTION_COUNT];
  const Type *model, *state, *memory, *metrics, *test_metrics; /* without placements */
  size_t model_field;                                          /* of the state */
  bool is_personal; /* clients have models of their own */
} TrainingProgram;

/* See library/privacy.hansa. */
typedef struct {
  PrivacyUnit unit;
  double multiplier, clip, denominator, rate;
  size_t steps;
  bool hides_losses;  /* the clients send no loss or count */
  bool hides_metrics; /* a round has no metrics at all */
} PrivacySettings;

/* `privacy` may be NULL. For `plain`, see parts_open. The types outlive the training program. */
TrainingProgram *training_program_create(Types *types, const Options *options,
                                         const Dataset *dataset, const PrivacySettings *privacy,
                                         bool plain, Error *error);
/* Accepts NULL. */
void training_program_destroy(TrainingProgram *program);

/* Adds the digests of the stages of its round and its tests. */
bool training_program_digest_stages(const TrainingProgram *program, Digests *digests, Error *error);
/* Writes a run folder's parameter file. That leaves out the first values of trained weights. */
bool training_program_save_parameters(const TrainingProgram *program, const char *folder,
                                      Error *error);
/* Writes the process as a bundle, and its test as test.pb. */
bool training_program_save(TrainingProgram *program, const char *folder, Error *error);

static inline const Node *training_lambda(const TrainingProgram *program,
                                          TrainingFunction function) {
  return computation_node(program->functions[function]);
}

#endif
