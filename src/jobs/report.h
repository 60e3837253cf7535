/* A run's report.html. */
#ifndef HANSA_JOBS_REPORT_H
#define HANSA_JOBS_REPORT_H

#include "jobs/baselines.h"
#include "jobs/run_folder.h"

typedef struct {
  const RunFolder *folder;
  const Training *training;
  const Metrics *metrics; /* of the last round */
  size_t cohort_size;
  const Baselines *baselines; /* or NULL */
} Report;

bool report_write(const Report *report, Error *error);

#endif
