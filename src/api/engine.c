/* The functions of hansa_engine.h that serve a stage. Only the Python package calls them, so they
 * trust their arguments. */
#include <string.h>

#include "api/api.h"
#include "ops/core.h"
#include "ops/table.h"
#include "runtime/offload/offload.h"

const char *hansa_stage_operation(size_t index) {
  for (size_t i = 0; i < op_count(); i++)
    if (listing_has_operation(op_at(i)) && index-- == 0) return op_at(i)->name;
  return index == 0 ? "external" : NULL;
}

const char *hansa_stage_listing(const HansaStage *stage) { return stage->listing.text; }

HansaValue *hansa_stage_constant(const HansaStage *stage, size_t slot) {
  return outer_value(stage->listing.slots.items[slot].constant);
}

HansaStatus hansa_stage_shape(HansaStage *stage, size_t step, const HansaShape *operands,
                              HansaShape *out, HansaError *error) {
  Error cause = {0};
  bool ok = offload_shape(stage, step, operands, &cause);
  if (ok) *out = (HansaShape){dtype_name(stage->shape.dtype), stage->shape.rank, stage->shape.dims};
  return status_export(ok, &cause, error);
}

/* Gives this thread's own activity, to put back. */
static Activity enter(const HansaStage *stage) {
  Activity own = *activity();
  *activity() = stage->activity;
  return own;
}

HansaStatus hansa_stage_check(const HansaStage *stage, HansaError *error) {
  Error cause = {0};
  return status_export(check_cancelled(stage->activity.cancelled, &cause), &cause, error);
}

HansaStatus hansa_stage_read(HansaStage *stage, size_t first, size_t *count, size_t most_bytes,
                             HansaValue **out, HansaError *error) {
  Error cause = {0};
  Activity own = enter(stage);
  Value *packed = offload_read(stage, first, count, most_bytes, &cause);
  *activity() = own;
  return result_export(packed, (void *)out, &cause, error);
}

void hansa_stage_copy_rows(const HansaStage *stage, int64_t table, size_t column,
                           const uint32_t *positions, size_t count, void *out) {
  batching_copy_rows(tables_find(&stage->tables, table), column, positions, count, out);
}

HansaStatus hansa_stage_call(HansaStage *stage, size_t step, const int64_t *clients, size_t count,
                             HansaValue *const *operands, HansaValue **out, HansaError *error) {
  Error cause = {0};
  Activity own = enter(stage);
  Value *results = offload_call(stage, step, clients, count, (Value *const *)operands, &cause);
  *activity() = own;
  return result_export(results, (void *)out, &cause, error);
}

void hansa_stage_draw(const HansaStage *stage, size_t step, const uint32_t *key, double parameter,
                      double *out, size_t count) {
  memset(out, 0, count * sizeof *out);
  Activity own = enter(stage);
  if (node_called_op(stage->listing.steps.items[step]) == &op_private_sum)
    private_add_noise(key, parameter, out, count);
  else
    private_draw_sample(key, parameter, out, count);
  *activity() = own;
}

HansaStatus hansa_stage_print(const HansaStage *stage, size_t client, const char *label,
                              HansaValue *tensor, HansaError *error) {
  Error cause = {0};
  Activity own = stage != NULL ? enter(stage) : *activity();
  if (stage != NULL) activity_enter_client(client);
  bool ok = print_value((String){label, strlen(label)}, (Value *)tensor, NULL, &cause);
  *activity() = own;
  return status_export(ok, &cause, error);
}

HansaStatus hansa_stage_keep(HansaStage *stage, size_t first, size_t count, HansaValue *const *kept,
                             HansaError *error) {
  Error cause = {0};
  return status_export(offload_keep(stage, first, count, (Value *const *)kept, &cause), &cause,
                       error);
}

HansaStatus hansa_stage_finish(HansaStage *stage, HansaValue *const *accumulator,
                               HansaError *error) {
  Error cause = {0};
  return status_export(offload_finish(stage, (Value *const *)accumulator, &cause), &cause, error);
}
