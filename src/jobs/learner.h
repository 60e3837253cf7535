/* A model and an algorithm as a LearningProcess, for one kind of example. See
 * library/trainer.hansa. */
#ifndef HANSA_JOBS_LEARNER_H
#define HANSA_JOBS_LEARNER_H

#include "base/random.h"
#include "bundles/processes.h"
#include "compiler/mechanism.h"
#include "data/dataset.h"
#include "jobs/digest.h"
#include "jobs/options.h"
#include "jobs/workbench.h"

typedef enum {
  LEARNER_INITIALIZE,    /* -> state@SERVER */
  LEARNER_NEXT,          /* <state@SERVER,{client}@CLIENTS> -> <state,metrics,memory>, all placed */
  LEARNER_GET_MODEL,     /* state -> model */
  LEARNER_SET_MODEL,     /* <state,model> -> state */
  LEARNER_MEMORY,        /* model -> memory */
  LEARNER_OUTPUTS,       /* <model,x> -> float32[?,...,outputs] */
  LEARNER_TEST,          /* <model@SERVER,{batches}@CLIENTS> -> metrics@SERVER */
  LEARNER_PERSONAL_TEST, /* <state@SERVER,{<client,batches>}@CLIENTS> -> metrics@SERVER; or NULL */
  LEARNER_FUNCTION_COUNT
} LearnerFunction;

enum { ROUND_STATE, ROUND_METRICS, ROUND_MEMORY };

typedef struct {
  Workbench bench;
  Bundle process; /* its parts are the first four functions */
  Value *functions[LEARNER_FUNCTION_COUNT];
  const Type *model, *state, *memory, *metrics, *test_metrics; /* without placements */
  size_t model_field;                                          /* of the state */
  bool is_personal; /* clients have models of their own */
} Learner;

/* See library/privacy.hansa. */
typedef struct {
  PrivacyUnit unit;
  double multiplier, clip, denominator, rate;
  size_t steps;
  bool hides_losses;  /* the clients send no loss or count */
  bool hides_metrics; /* a round has no metrics at all */
} PrivacySettings;

/* `privacy` may be NULL. For `plain`, see parts_open. The types outlive the learner. */
Learner *learner_create(Types *types, const Options *options, const Dataset *dataset,
                        const PrivacySettings *privacy, bool plain, Error *error);
/* Accepts NULL. */
void learner_destroy(Learner *learner);

/* Adds the digests of the stages of its round and its tests. */
bool learner_digest_stages(const Learner *learner, Digests *digests, Error *error);
/* Writes the process as a bundle, and its test as test.pb. */
bool learner_save(Learner *learner, const char *folder, Error *error);

static inline const Node *learner_lambda(const Learner *learner, LearnerFunction function) {
  return computation_node(learner->functions[function]);
}

#endif
