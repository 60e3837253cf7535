/* Makes the tables of a fit from its JSON, which docs/statistics.md describes. A table that the fit
 * does not have is left with no rows. End each with sheet_destroy. */
#ifndef HANSA_RENDER_FIT_SHEETS_H
#define HANSA_RENDER_FIT_SHEETS_H

#include "formats/json.h"
#include "render/sheet.h"

typedef enum {
  FIT_COEFFICIENTS,
  FIT_SUMMARY, /* each single figure, such as AIC */
  FIT_PROPORTIONAL_HAZARDS,
  FIT_SITES, /* a row for each site and term */
  FIT_META_ANALYSIS,
  FIT_LEAVE_ONE_OUT, /* a row for each site that was left out, with the scores on it */
  FIT_LEAVE_ONE_OUT_COEFFICIENTS,
  FIT_SHEET_COUNT
} FitSheet;

/* These have names, and so are saved as CSV. */
Sheet fit_sheet(const json_object *fit, FitSheet which);

/* The rest are only for people. This is a forest plot of the terms other than the intercept. */
Sheet fit_sheet_of_effects(const json_object *fit);
/* A forest plot of one term at each site, for that place in `meta_analysis`. */
Sheet fit_sheet_across_sites(const json_object *fit, size_t place);
/* How far each term moves as the sites are left out in turn. */
Sheet fit_sheet_of_influence(const json_object *fit);

bool fit_term_is_intercept(const json_object *coefficient);

#endif
