#include "runs/metrics/traffic.h"

#include <math.h>

#include "compiler/audit.h"

static double bytes_or_nan(int64_t bytes) { return bytes == UNKNOWN ? NAN : (double)bytes; }

bool traffic_find(Traffic *traffic, TrainingProgram *program) {
  Audit audit;
  if (!audit_create(&program->compilation.builder, training_lambda(program, TRAINING_NEXT), &audit))
    return false;
  *traffic = (Traffic){.sent = bytes_or_nan(audit_bytes(&audit, false)),
                       .received = bytes_or_nan(audit_bytes(&audit, true))};
  for (size_t i = 0, next_stage = 0; i < audit.count; i++) {
    const Flow *flow = &audit.flows[i];
    if (flow_reaches_client(flow) || flow->kind == FLOW_RETURNED || flow->stage < next_stage)
      continue;
    next_stage = flow->stage + 1;
    traffic->exchanges++;
  }
  return true;
}

bool traffic_declare(Traffic *traffic, TrainingProgram *program, Metrics *metrics, Error *error) {
  static const char *const names[] = {TRAFFIC_METRICS};
  if (program->model->known) return true;
  const Type *real = type_scalar(program->compilation.builder.types, DTYPE_FLOAT64, error);
  if (real == NULL || !traffic_find(traffic, program)) return false;
  traffic->metric_count = isnan(traffic->sent) ? 1 : isnan(traffic->received) ? 2 : 3;
  for (size_t i = 0; i < traffic->metric_count; i++)
    if (!metrics_declare(metrics, real, names[i], error)) return false;
  return true;
}

Value *traffic_metrics(const Traffic *traffic, Error *error) {
  double numbers[] = {traffic->exchanges, traffic->sent, traffic->received};
  Value *values = value_container(VALUE_STRUCT, traffic->metric_count, error);
  for (size_t i = 0; values != NULL && i < traffic->metric_count; i++)
    values = value_fill(values, i, value_scalar(DTYPE_FLOAT64, &numbers[i], error));
  return values;
}
