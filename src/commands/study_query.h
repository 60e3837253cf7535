/* Lists the queries of `hansa analyze` that answer a study's question with a table of their own.
 * They have no private form. To add one, list it in analyze.c, and name it in
 * jobs/query_options.c. */
#ifndef HANSA_COMMANDS_STUDY_QUERY_H
#define HANSA_COMMANDS_STUDY_QUERY_H

#include "analysis/analysis.h"

typedef struct {
  const char *name;
  /* Those that it takes of the help's sections "Query" and "Study". The others are refused. */
  const char *flags[12];
  /* The execution is connected. */
  bool (*run)(Job *job, Execution *execution, const Flags *flags, const AnalysisRequest *request,
              Error *error);
} StudyQuery;

extern const StudyQuery describe_query, crosstab_query, correlation_query, survival_query;

#endif
