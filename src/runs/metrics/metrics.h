/* Collects the named numbers that a round reports, and passes them to the listener. */
#ifndef HANSA_RUNS_METRICS_METRICS_H
#define HANSA_RUNS_METRICS_METRICS_H

#include "base/text.h"
#include "formats/json.h"
#include "jobs/job.h"
#include "learning/training.h"
#include "render/metric_text.h"
#include "values/value.h"

/* Start from {0}, and end with metrics_destroy. The names and their order are fixed before
 * the first round: "round", "seconds", the algorithm's, then the test's. */
typedef struct {
  Arena arena;
  HansaMetric *items;
  size_t count;
  size_t measured;       /* how many of them this round has a value for */
  size_t known;          /* how many have had one in any round */
  json_object *withheld; /* what sites keep back, which the last round lists; owned, or NULL */
} Metrics;

enum { METRIC_ROUND, METRIC_SECONDS, FIRST_MEASURE };

/* Adds the names of a struct of named scalars, floats or signed integers, or of such structs. */
bool metrics_declare(Metrics *metrics, const Type *type, const char *prefix, Error *error);

void metrics_destroy(Metrics *metrics);
void metrics_begin(Metrics *metrics, size_t round, double seconds);
/* Takes the next values from a struct of one of those types. */
void metrics_record(Metrics *metrics, const Value *values);
/* The metric's place, or the count if there is none of that name. */
size_t metrics_find(const Metrics *metrics, const char *name);
/* This round's value, or else the fallback. */
double metrics_value(const Metrics *metrics, const char *name, double fallback);
/* The first measured loss that is NaN or infinite, or NULL. */
const HansaMetric *metrics_find_broken(const Metrics *metrics);

/* Whether a summary for people has room for it. */
bool metric_is_shown(const HansaMetric *metric);
/* Adds a member for each; null where it is not finite. */
bool metrics_to_json(const HansaMetric *items, size_t count, json_object *object, Error *error);

/* How a value is written in JSON and in CSV: enough digits to tell float32 values apart. */
Label metric_label(double value);
/* Tells the listener of the round, or of the result if the kind says so. A round's line
 * also gets the members of `outcome`, which may be NULL. */
bool metrics_emit(const Metrics *metrics, Job *job, HansaEventKind kind, size_t round_count,
                  json_object *outcome, Error *error);

#endif
