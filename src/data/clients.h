/* Decides which rows each client trains on, and which are kept for testing. */
#ifndef HANSA_DATA_CLIENTS_H
#define HANSA_DATA_CLIENTS_H

#include "data/dataset.h"
#include "data/examples.h"
#include "data/request.h"
#include "data/table.h"

/* Fills in the data set's clients, and the order, count and runs of its rows, whose labels must be
   there already. Rows are never moved. */
bool clients_arrange(const Request *request, const Table *table, Examples *examples,
                     Dataset *dataset, Error *error);

#endif
