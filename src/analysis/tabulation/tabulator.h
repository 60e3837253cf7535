/* Leads a query about several columns: it finds the columns, their levels and the groups, whether
 * the rows are here or at sites, and then calls the library on them. */
#ifndef HANSA_ANALYSIS_TABULATION_TABULATOR_H
#define HANSA_ANALYSIS_TABULATION_TABULATOR_H

#include "analysis/analysis.h"
#include "clients/tabulation/inventory.h"
#include "clients/tabulation/tabulation.h"

/* An entry point of the library, which is compiled once for all the columns. */
typedef struct {
  const char *name;
  Value *computation;
} Compiled;

/* It must not move. */
typedef struct {
  Query query;
  const char *name;     /* of the query */
  double level;         /* of its intervals */
  GroupedFrame grouped; /* empty if the rows are at sites */
  Tabulation tabulation;
  const char *group_by; /* the columns' names, joined by slashes; or NULL */
  bool has_combined_groups;
  json_object *notes; /* an array of sentences */
  LIST(Compiled) compiled;
} Tabulator;

/* Agrees on the tabulation. Close it even if this fails. */
bool tabulator_open(Tabulator *tabulator, Job *job, Execution *execution, const Flags *flags,
                    const AnalysisRequest *request, Error *error);
void tabulator_close(Tabulator *tabulator);

/* Makes the tabulation from the sum of the inventories. */
bool tabulator_agree(Tabulator *tabulator, KeyCounts keys, Error *error);

static inline Arena *tabulator_arena(const Tabulator *tabulator) {
  return tabulator->query.compilation.builder.arena;
}
static inline bool tabulator_has_sites(const Tabulator *tabulator) {
  return tabulator->query.request != NULL;
}

/* Calls a function of describe.hansa on the clients' counts, or on their numbers. The result lasts
 * as long as the tabulator. */
const Value *tabulator_ask(Tabulator *tabulator, const char *function, bool of_counts,
                           Error *error);

/* A result of the server's own. Both last as long as the tabulator. */
typedef struct {
  const Value *value; /* NULL after a failure */
  const Type *type;
} Computed;

/* Calls an entry point of the library here, and takes the argument. The names must be static. */
Computed tabulator_compute(Tabulator *tabulator, const char *module, const char *function,
                           Value *argument, Error *error);
Computed computed_field(Computed computed, const char *name);
/* Those of a field that is a tensor of float64. */
const double *computed_numbers(Computed computed, const char *name);
/* Adds a struct of numbers as an object that starts with the name, unless that is NULL. */
json_object *computed_attach(json_object *parent, const char *key, const char *name,
                             Computed computed, Error *error);

/* Starts the JSON that a query gives, for json_object_put. */
json_object *tabulator_begin_answer(const Tabulator *tabulator, Error *error);
/* Adds the method, which it empties, and the notes and what was withheld. */
bool tabulator_end_answer(const Tabulator *tabulator, json_object *answer, Text *method,
                          Error *error);

#endif
