/* Answers one query of `hansa analyze`. It settles what the query needs, pays for it if it is
 * private, and asks the clients. */
#ifndef HANSA_ANALYSIS_ANALYSIS_H
#define HANSA_ANALYSIS_ANALYSIS_H

#include "analysis/listed_keys.h"
#include "jobs/privacy_options.h"
#include "privacy/ledger.h"

typedef struct {
  QueryOptions query;
  DataOptions data;
  PrivacyOptions privacy;
  const char *ledger; /* a file, or NULL */
  const char *out;    /* a folder, or NULL */
  double level;
  ExecutionOptions execution;
} AnalysisRequest;

/* Set the request and open the query, and end with analysis_destroy. It must not move. */
typedef struct {
  const AnalysisRequest *request;
  Query query;
  ObservationKind kind;
  bool finds_groups, counts_listed;
  ListedKeys listed;
  double releases, epsilon, noise_delta; /* the last is what no threshold takes of delta */
  NoiseSource noise;
  Ledger ledger;
  json_object *answers; /* see analysis/answers.h */
} Analysis;

bool analysis_run(Analysis *analysis, Error *error);
void analysis_destroy(Analysis *analysis);

/* Whether its answers are lists of keys. */
bool analysis_gives_keys(const Analysis *analysis);

#endif
