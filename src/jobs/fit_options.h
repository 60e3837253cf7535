/* Declares the options that say what `hansa fit` fits. A site parses them too. */
#ifndef HANSA_JOBS_FIT_OPTIONS_H
#define HANSA_JOBS_FIT_OPTIONS_H

#include "jobs/option.h"

/* No flag chooses the last, which is how `hansa analyze survival` makes its curves. */
typedef enum { REGRESSION_GLM, REGRESSION_COX, REGRESSION_KAPLAN_MEIER } Regression;

typedef struct {
  Regression regression;
  const char *formula, *family, *link, *weights, *errors;
  const char *against; /* a smaller formula, or NULL */
  Names references, order;
  double ridge, lasso, level;
  bool is_by_site, leaves_one_out;
  bool has_one_client; /* so any random intercept is left out; no flag sets it */
} FitOptions;

/* The first is the kind of regression, which a command line gives before DATA. */
extern const OptionGroup regression_options, fit_options;

#endif
