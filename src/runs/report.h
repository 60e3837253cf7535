/* Writes report.html, the page that sums up a finished run. */
#ifndef HANSA_RUNS_REPORT_H
#define HANSA_RUNS_REPORT_H

#include "learning/baselines.h"
#include "runs/folder.h"

typedef struct {
  const RunFolder *folder;
  const Flags *flags;
  const Training *training;
  const Metrics *metrics; /* of the last round */
  size_t cohort_size;
  const Baselines *baselines; /* or NULL */
} Report;

bool report_write(const Report *report, Error *error);

#endif
