/* Tells from a column's name whether it holds ids, and warns when one person's rows are both
 * trained and tested on. */
#ifndef HANSA_DATA_TABLE_IDS_H
#define HANSA_DATA_TABLE_IDS_H

#include <regex.h>

#include "data/table/table.h"

/* Such as id, record_id or siteId. */
bool name_is_id(const char *name);
/* Such as patient, subject# or participant_id. */
bool name_is_person(const char *name);

/* Knows names that say who a row is about, such as record, surname or zip. */
typedef struct {
  regex_t pattern;
} IdentifyingNames;

/* Close it only if this succeeds. */
bool identifying_names_open(IdentifyingNames *names, Error *error);
void identifying_names_close(IdentifyingNames *names);
bool identifying_names_match(const IdentifyingNames *names, const char *name, bool *answer,
                             Error *error);

/* Such as diagnosis, icd9, dx_2 or zip_code. */
bool name_is_code(const char *name);

/* Chooses the table's `ids`, unless --test-group has. */
bool ids_choose(const DataRequest *request, Table *table, Error *error);
/* A row's tag for such a cell: a hash, or NO_TAG if it is missing. */
uint64_t ids_tag(const char *text);
/* Once the rows are split. */
bool ids_report_overlap(const DataRequest *request, const Table *table, const Examples *examples,
                        const Dataset *dataset, Error *error);

#endif
