/* Compiles what `hansa eval` adds to a task's own scores, and the stages that score a model at
 * sites. They are written in library/tasks/scoring.hansa. */
#ifndef HANSA_PROGRAMS_SCORING_PROGRAM_H
#define HANSA_PROGRAMS_SCORING_PROGRAM_H

#include "programs/training_program.h"

/* What a site says of the rows that it scores: a vector with a 1 for each that holds. */
typedef enum {
  /* Its stage finds these four. */
  REMARK_SMOOTHED,
  REMARK_ESTIMATED,
  REMARK_SET_APART,
  REMARK_NOT_RANKED,
  REMARK_FEW_ROWS,
  REMARK_FEW_EVENTS,

  REMARK_RARE_CLASSES,
  REMARK_MORE_ROWS,
  REMARK_POOLED_LABELS,
  REMARK_POOLED_FEATURES,
  /* These two hold nothing back. */
  REMARK_HELD_OUT,
  REMARK_TRAINED_ROWS,
  REMARK_COUNT
} Remark;

typedef enum {
  /* For rows that are here: */
  SCORING_MEASURE,        /* as TASK_MEASURE, but it keeps <what that keeps,rows> */
  SCORING_SUMMARISE_ROWS, /* <all the rows,flips> -> calibration */
  /* At sites, where a site is <least,remarks,batches>: */
  SCORING_LOCATE,          /* <model@SERVER,{site}@CLIENTS> -> grid@SERVER */
  SCORING_TOTAL,           /* <model@SERVER,grid@SERVER,{site}@CLIENTS> -> totals@SERVER */
  SCORING_SUMMARISE_TALLY, /* <tally,grid,flips,least> -> <summaries,calibration> */
  SCORING_FUNCTION_COUNT
} ScoringFunction;

enum { TOTAL_SUMS, TOTAL_TALLY, TOTAL_REMARKS };

/* A trained model's functions, and the data set that says what its rows are. */
typedef struct {
  Compilation *compilation;
  const Node *outputs; /* see TRAINING_OUTPUTS */
  const TaskProgram *task;
  const Dataset *dataset;
} ScoredModel;

/* Start from {0}. */
typedef struct {
  Value *functions[SCORING_FUNCTION_COUNT];
} ScoringProgram;

/* Each makes only the functions for that place. */
bool scoring_program_for_rows(ScoringProgram *program, const ScoredModel *model);
bool scoring_program_for_sites(ScoringProgram *program, const ScoredModel *model);
void scoring_program_destroy(ScoringProgram *program);

/* Whether a site's rules can look at its predictions. Otherwise it gives only the task's sums. */
bool scored_model_is_understood(const ScoredModel *model);

/* Builds a model and a task of the library, in the same way at a coordinator and at a site. The
 * result is for training_program_destroy, and `model` borrows from it. */
TrainingProgram *scoring_rebuild(Types *types, const Parts *parts, const Dataset *dataset,
                                 ScoredModel *model, Error *error);

/* {<least,remarks,batches>}@CLIENTS. NULL gives NULL. */
const Type *scored_site_type(Types *types, const Type *batches, Error *error);
/* Adds those of the stages that sites are sent. */
bool scoring_program_digest_stages(const ScoringProgram *program, Types *types, Digests *digests,
                                   Error *error);

#endif
