/* Decides which client each row belongs to, and which rows are held out for testing. */
#ifndef HANSA_DATA_SPLIT_ARRANGE_H
#define HANSA_DATA_SPLIT_ARRANGE_H

#include "data/dataset.h"
#include "data/examples.h"
#include "data/request.h"
#include "data/table/table.h"

/* Fills in the data set's clients, and the order, count and ranges of its rows, whose labels must
   be there already. Rows are never moved. */
bool clients_arrange(const DataRequest *request, const Table *table, Examples *examples,
                     Dataset *dataset, Error *error);

#endif
