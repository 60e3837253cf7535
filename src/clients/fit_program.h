/* Turns a fit's options into its design and its programs. A coordinator and each site do this
 * alike. */
#ifndef HANSA_CLIENTS_FIT_PROGRAM_H
#define HANSA_CLIENTS_FIT_PROGRAM_H

#include "data/formula/design.h"
#include "jobs/fit_options.h"
#include "jobs/query_options.h"
#include "programs/statistic.h"

enum { MAX_CURVES = 100 };

/* What a survival model's sums must have room for. Each is 0 if there is no such need. */
typedef struct {
  size_t slots;    /* times of events in each stratum, where clients share their risk sets */
  size_t ties;     /* those of them whose events are tied */
  size_t capacity; /* keys in a lookup table, under masks */
  size_t clusters; /* clients that are run as one */
  size_t bundles;  /* how many of those there are */
  size_t bin;      /* events, or censorings, in each line of a curve that is made of stand-ins */
} FitSizes;

/* Start from {0} or with its sizes, and end with fit_program_destroy. */
typedef struct {
  FitSizes sizes;
  const char *module; /* in library/statistics */
  json_object *asked;
  /* Has `title`, `method` and `problems`, and perhaps `refusal`: see library/statistics/glm.hansa.
   */
  json_object *about;
  Statistic statistic; /* it starts from a bool for each coefficient: whether the model has it */
  /* Those parts, once called. An engine compiles a computation again unless it is the same value.
   */
  Value *computations[STATISTIC_PARTS];
} FitProgram;

/* The fit that gives a survival query's curves. The arena owns its formula. */
bool fit_options_for_curves(const QueryOptions *query, Arena *arena, double level,
                            FitOptions *options, Error *error);
bool fit_start_design(const FitOptions *options, Design *design, Error *error);
/* Changes the options to those of a client's own fit. False if its programs stay the same. */
bool fit_options_for_one_client(FitOptions *options, const Design *design);
/* The design is finished. `is_guarded` says that sites limit what leaves them. */
bool fit_program_build(FitProgram *program, Compilation *compilation, const FitOptions *options,
                       const Design *design, bool is_guarded);
/* The module's function of the clients that gives one of those sizes. */
const Node *fit_program_trace_size(const FitProgram *program, Compilation *compilation,
                                   const char *function);
void fit_program_destroy(FitProgram *program);

/* The function of library/statistics/fit_scores.hansa that scores a model, which is
 * <coefficients,theta,least>: on one sequence of batches, or from the server at the sites. */
const Node *fit_program_trace_scoring(Compilation *compilation, const FitOptions *options,
                                      const Design *design, bool at_sites);
const Type *fit_scored_site_type(Types *types, const Design *design, Error *error);

/* The layout of the vector that a site makes for WITHHELD in a fit. A place follows for each of the
 * design's covariates, which says that rows were left out for having a rare value of it. */
enum {
  LEFT_OUT_ROWS /* a count, and no flag */,
  WITHHELD_COVER,
  WITHHELD_GROUPS,
  WITHHELD_TIMES,
  WITHHELD_FIRST_COVARIATE
};

#endif
