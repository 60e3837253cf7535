/* Says how much a round sends between the server and one client, as far as its types tell. */
#ifndef HANSA_RUNS_METRICS_TRAFFIC_H
#define HANSA_RUNS_METRICS_TRAFFIC_H

#include "runs/metrics/metrics.h"

#define TRAFFIC_METRICS "exchanges", "bytes_sent", "bytes_received"

typedef struct {
  double exchanges;      /* trips to the clients that bring something back */
  double sent, received; /* a client's bytes, or NaN if they vary */
  size_t metric_count;   /* of those three, in that order, which each round reports */
} Traffic;

bool traffic_find(Traffic *traffic, TrainingProgram *program);
/* The rounds of a model that grows report their traffic, as that is the cost of each new part. */
bool traffic_declare(Traffic *traffic, TrainingProgram *program, Metrics *metrics, Error *error);
/* A struct of those that were declared. */
Value *traffic_metrics(const Traffic *traffic, Error *error);

#endif
