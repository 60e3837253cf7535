/* Fits a regression to the clients' rows, here or at sites, by running a statistic of the library.
 */
#ifndef HANSA_ANALYSIS_FIT_H
#define HANSA_ANALYSIS_FIT_H

#include "clients/fit_program.h"
#include "clients/query.h"
#include "data/formula/design_rows.h"
#include "jobs/privacy_options.h"

typedef struct {
  FitOptions fit;
  DataOptions data;
  PrivacyOptions privacy; /* says only whether sums are masked */
  ExecutionOptions execution;
  const char *out; /* a folder, or NULL */
} FitRequest;

/* Set the request and open the query, and end with fit_destroy. It must not move. */
typedef struct {
  const FitRequest *request;
  Query query;
  Design design;
  Frame frame;
  DesignRows rows;    /* unless they are at sites */
  DesignRows bundles; /* of those, for a survival model: see risk_sets.h */
  size_t left_out;    /* rows */
  FitProgram program;
} Fit;

/* Reads the rows, or agrees with the sites, and builds the programs. */
bool fit_prepare(Fit *fit, Error *error);
void fit_destroy(Fit *fit);

size_t fit_count_clients(const Fit *fit);
const char *fit_name_client(const Fit *fit, size_t client);

/* Which part of the whole fit to make. {0} is all of it. */
typedef struct {
  const uint32_t *clients; /* in rising order, or NULL */
  size_t client_count;
  const bool *uses;         /* for each coefficient, or NULL */
  bool outlasts_separation; /* it then gives a problem, and a result with the finite estimates */
} FitPart;

/* The clients of that part, as the statistic takes them. Any sites have been chosen. */
Value *fit_clients(Fit *fit, FitPart part, Error *error);

/* Among collinear terms: one that a fit could do without, and one that it follows from. */
enum { BLAME_ALIASED = 2, BLAME_PARTNER = 1 };

/* What one run of the statistic gives. Start from {0}, and end with estimate_destroy. */
typedef struct {
  json_object *result; /* of its `finish`, or NULL if the data has a problem */
  json_object *blamed; /* else a number for each coefficient, which is 0 if it has no part in it */
  Error problem;       /* and the message for that */
} Estimate;

/* A problem with the data, such as separation, is no failure. */
bool fit_estimate(Fit *fit, FitPart part, Estimate *estimate, Error *error);
void estimate_destroy(Estimate *estimate);

#endif
