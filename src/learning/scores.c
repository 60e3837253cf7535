#include "learning/scores.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/plain.h"
#include "ir/captures.h"
#include "ir/walk.h"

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

/* A task that compares rows must not be given those of two clients together. */
static bool add_rows(const Predictor *predictor, const Rows *rows, RowRange range, Tally *tally,
                     Error *error) {
  const Dataset *dataset = predictor->dataset;
  bool by_client =
      dataset->batch.compares_rows && rows->ranges != NULL && range.count == rows->count;
  bool ok = true;
  for (size_t i = 0; ok && i < (by_client ? dataset->client_count : 1); i++)
    ok = predictor_visit(predictor, TASK_MEASURE, rows, by_client ? rows->ranges[i] : range,
                         add_batch, tally, error);
  return ok;
}

Value *scores_total(const Predictor *predictor, const Rows *rows, RowRange range, Error *error) {
  const Type *type = task_result_type(predictor->task, TASK_MEASURE);
  Tally tally = {type, memory_allocate(type->leaf_count, sizeof(Total), error),
                 memory_allocate(type->leaf_count, sizeof(Value *), error)};
  Value *totals = tally.totals != NULL && tally.leaves != NULL &&
                          add_rows(predictor, rows, range, &tally, error)
                      ? join_totals(&tally, error)
                      : NULL;
  for (size_t i = 0; tally.totals != NULL && i < type->leaf_count; i++)
    memory_free(tally.totals[i].kept.items);
  memory_free(tally.totals);
  memory_free((void *)tally.leaves);
  return totals;
}

static void leave_unknown(const TaskProgram *task, Scores *scores) {
  scores->count = task->score_names.count;
  for (size_t i = 0; i < scores->count; i++)
    scores->items[i] = (HansaMetric){task->score_names.items[i], i == SCORE_EXAMPLES ? 0 : NAN};
}

bool scores_from_totals(const Predictor *predictor, Value *sums, Value *kept, Scores *scores,
                        Error *error) {
  const TaskProgram *task = predictor->task;
  leave_unknown(task, scores);
  Value *found = predictor_call(predictor, task->functions[TASK_SCORE],
                                value_tuple(error, value_retain(sums), value_retain(kept)), error),
        *leaves[MAX_SCORES];
  if (found == NULL) return false;
  value_leaves(found, task_result_type(task, TASK_SCORE), leaves);
  for (size_t i = 0; i < scores->count; i++)
    scores->items[i].value = plain_load(leaves[i]->dtype, leaves[i]->data);
  value_release(found);
  return true;
}

bool scores_measure(const Predictor *predictor, const Rows *rows, RowRange range, Scores *scores,
                    Error *error) {
  if (range.count == 0) return leave_unknown(predictor->task, scores), true;
  Value *totals = scores_total(predictor, rows, range, error);
  bool ok = totals != NULL &&
            scores_from_totals(predictor, totals->items[0], totals->items[1], scores, error);
  value_release(totals);
  return ok;
}

/* ---- Without the rows ---- */

/* The parts of TASK_SCORE that follow from the rows that were kept. */
typedef struct {
  const Variable *parameter;
  size_t first_leaf; /* of the parameter */
  VariableList locals;
} Kept;

static bool needs_kept(const Kept *kept, const Node *node, bool *needs, Error *error) {
  CaptureList captures = {0};
  bool ok = captures_find(node, &captures, error);
  *needs = false;
  for (const Capture *each = captures.items; ok && each != captures.items + captures.count;
       each++) {
    *needs |=
        each->variable == kept->parameter && each->leaf + each->type->leaf_count > kept->first_leaf;
    for (size_t i = 0; i < kept->locals.count; i++)
      *needs |= each->variable == kept->locals.items[i];
  }
  memory_free(captures.items);
  return ok;
}

static bool forget_scores(const Kept *kept, const Node *result, HansaMetric *scores, Error *error) {
  bool needs = false, ok = result->kind == NODE_STRUCT || needs_kept(kept, result, &needs, error);
  for (size_t i = 0; needs && i < result->type->leaf_count; i++) scores[i].value = NAN;
  for (size_t i = 0; ok && result->kind == NODE_STRUCT && i < result->type->count; i++)
    ok = forget_scores(kept, result->fields[i], scores + result->type->fields[i].first_leaf, error);
  return ok;
}

static bool forget_summaries(const Node *lambda, Scores *scores, Error *error) {
  Kept kept = {lambda->lambda.parameter,
               .first_leaf = lambda->type->parameter->fields[1].first_leaf};
  Body body = lambda_body(lambda);
  bool ok = true, needs;
  for (size_t i = 0; ok && i < body.count; i++)
    ok = needs_kept(&kept, body.locals[i].value, &needs, error) &&
         (!needs || list_push(&kept.locals, body.locals[i].variable, error));
  ok = ok && forget_scores(&kept, body.result, scores->items, error);
  memory_free((void *)kept.locals.items);
  return ok;
}

static Value *one_row_of_zeros(const Type *type, Error *error) {
  Value **leaves = memory_allocate(type->leaf_count + 1, sizeof(Value *), error);
  if (leaves == NULL) return NULL;
  for (size_t i = 0; i < type->leaf_count; i++) {
    Shape shape = type_leaf(type, i)->shape;
    shape.dims[0] = 1;
    if ((leaves[i] = value_tensor(&shape, error)) != NULL)
      memset(leaves[i]->data, 0, shape_bytes(&shape));
  }
  Value *row = value_from_leaves(type, leaves, error);
  memory_free((void *)leaves);
  return row;
}

bool scores_from_sums(const Predictor *predictor, Value *sums, Scores *scores, Error *error) {
  const Node *lambda = computation_node(predictor->task->functions[TASK_SCORE]);
  Value *kept = one_row_of_zeros(lambda->type->parameter->fields[1].type, error);
  bool ok = kept != NULL && scores_from_totals(predictor, sums, kept, scores, error) &&
            forget_summaries(lambda, scores, error);
  value_release(kept);
  return ok;
}
