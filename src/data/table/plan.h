/* What the two files behind table_plan share. */
#ifndef HANSA_DATA_TABLE_PLAN_H
#define HANSA_DATA_TABLE_PLAN_H

#include "data/table/table.h"

typedef struct {
  const DataRequest *request;
  Header *header;
  Table *table;
  Dataset *dataset;
} Plan;

typedef bool Marker(Plan *plan, TableColumn *column, Error *error);

/* Marks each column that the lists name. `flag` gave them, and is blamed for an unknown name. */
bool plan_mark_each(Plan *plan, Names lists, const char *flag, Marker *mark, Error *error);

/* A withheld column that nobody named is left out, and one that was named is refused. */
bool plan_withhold(Plan *plan, const SiteLimits *site, Error *error);

#endif
