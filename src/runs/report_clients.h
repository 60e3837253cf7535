/* Writes the part of the report that compares the clients, whose rows must be in this process. */
#ifndef HANSA_RUNS_REPORT_CLIENTS_H
#define HANSA_RUNS_REPORT_CLIENTS_H

#include "base/text.h"
#include "learning/predictor.h"

bool report_add_clients(Text *page, const Predictor *predictor, Error *error);

#endif
