#include "learning/scores.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/plain.h"

/* One tensor of what TASK_MEASURE gives, over all the batches so far. */
typedef struct {
  double sum;
  Text kept;
  int64_t row_count;
} Total;

typedef struct {
  const Type *type; /* <sums,kept> */
  Total *totals;
  Value **leaves;
} Tally;

static bool add_batch(void *state, Value *result, size_t row_count, Error *error) {
  (void)row_count;
  const Tally *tally = state;
  value_leaves(result, tally->type, tally->leaves);
  for (size_t i = 0; i < tally->type->leaf_count; i++) {
    const Value *leaf = tally->leaves[i];
    Total *total = &tally->totals[i];
    if (leaf->rank == 0) {
      total->sum += *(const double *)leaf->data;
      continue;
    }
    total->row_count += leaf->dims[0];
    text_add_bytes(&total->kept, leaf->data, leaf->count * dtype_size(leaf->dtype));
    if (total->kept.failed)
      return fail(error, HANSA_NO_MEMORY, "out of memory while keeping rows to score");
  }
  return true;
}

static Value *join_totals(const Tally *tally, Error *error) {
  for (size_t i = 0; i < tally->type->leaf_count; i++) {
    const Total *total = &tally->totals[i];
    Shape shape = type_leaf(tally->type, i)->shape;
    shape.dims[0] = total->row_count;
    tally->leaves[i] = value_tensor_copy(
        &shape, shape.rank == 0 ? (const void *)&total->sum : total->kept.items, error);
  }
  return value_from_leaves(tally->type, tally->leaves, error);
}

static Value *score_rows(const Predictor *predictor, const Rows *rows, RowRange range,
                         Error *error) {
  const Type *type = task_result_type(predictor->task, TASK_MEASURE);
  Tally tally = {type, memory_allocate(type->leaf_count, sizeof(Total), error),
                 memory_allocate(type->leaf_count, sizeof(Value *), error)};
  Value *totals =
      tally.totals != NULL && tally.leaves != NULL &&
              predictor_visit(predictor, TASK_MEASURE, rows, range, add_batch, &tally, error)
          ? join_totals(&tally, error)
          : NULL;
  for (size_t i = 0; tally.totals != NULL && i < type->leaf_count; i++)
    memory_free(tally.totals[i].kept.items);
  memory_free(tally.totals);
  memory_free((void *)tally.leaves);
  return predictor_call(predictor, predictor->task->functions[TASK_SCORE], totals, error);
}

bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error) {
  Names names = predictor->task->score_names;
  scores->count = names.count;
  for (size_t i = 0; i < names.count; i++)
    scores->items[i] = (HansaMetric){names.items[i], i == SCORE_EXAMPLES ? 0 : NAN};
  if (range.count == 0) return true;
  Value *found = score_rows(predictor, rows, range, error), *leaves[MAX_SCORES];
  if (found == NULL) return false;
  value_leaves(found, task_result_type(predictor->task, TASK_SCORE), leaves);
  for (size_t i = 0; i < names.count; i++)
    scores->items[i].value = plain_load(leaves[i]->dtype, leaves[i]->data);
  value_release(found);
  return true;
}
