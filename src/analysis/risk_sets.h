/* Arranges a survival fit's clients, and builds its programs for the sizes that their times have.
 *
 * Clients that share their risk sets each give a sum for every time of an event. With thousands of
 * clients and as many times as rows, those sums would dwarf the data. So in simulation, clients
 * are run in a few bundles, each of which has several rows for each such time. */
#ifndef HANSA_ANALYSIS_RISK_SETS_H
#define HANSA_ANALYSIS_RISK_SETS_H

#include "analysis/fit.h"

/* Call it before each estimate of a survival model. Any sites have been chosen. */
bool risk_sets_prepare(Fit *fit, FitPart part, Error *error);

#endif
