#include "runs/trees/link.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "kernels/sort.h"

/* The first probes have the same sum for every output. */
enum { AT_ZERO, AT_ONE, AT_LEAST, AT_MOST, PROBE_COUNT = 64, MOST_CELLS = 1 << 22 };

static const double tolerance = 2e-6;

typedef struct {
  size_t count;              /* of sums in a probe */
  size_t width;              /* of its outputs and its predictions */
  float *outputs;            /* [probes, width] */
  double *predictions;       /* likewise */
  double *expected, *errors; /* room for one probe's */
} Probes;

/* One tree may serve two classes, whose first then has an output of 0. Gives 0 for no match. */
static size_t count_outputs(const Predictor *predictor, const Ensemble *ensemble) {
  const Type *type = computation_type(predictor->outputs)->result;
  int64_t count = (int64_t)ensemble->output_count, width = type->shape.dims[1];
  return type->shape.dtype == DTYPE_FLOAT32 && type->shape.rank == 2 &&
                 (width == count || (count == 1 && width == 2))
             ? (size_t)width
             : 0;
}

/* Covers every sum that the trees can give, so a task that clips only beyond them still fits. */
static void find_reach(const Ensemble *ensemble, double *least, double *most) {
  *least = 0, *most = 1;
  for (size_t output = 0; output < ensemble->output_count; output++) {
    double low = ensemble->base[output], high = low;
    for (size_t tree = output; tree < ensemble->tree_count; tree += ensemble->output_count) {
      const float *leaves = ensemble->leaves + tree * ensemble->leaf_count;
      float lowest = leaves[0], highest = lowest;
      for (size_t i = 1; i < ensemble->leaf_count; i++)
        lowest = fminf(lowest, leaves[i]), highest = fmaxf(highest, leaves[i]);
      low += lowest, high += highest;
    }
    *least = fmax(fmin(*least, low), -FLT_MAX), *most = fmin(fmax(*most, high), FLT_MAX);
  }
}

/* A link may be flat over most of the reach, so some probes keep nearer to 0. */
static void choose_sums(const Ensemble *ensemble, Probes *probes) {
  double same[] = {[AT_ZERO] = 0, [AT_ONE] = 1, [AT_LEAST] = 0, [AT_MOST] = 0};
  find_reach(ensemble, &same[AT_LEAST], &same[AT_MOST]);
  RandomStream stream = {.key = random_key(0)};
  for (size_t probe = 0; probe < PROBE_COUNT; probe++)
    for (size_t i = probes->width - probes->count; i < probes->width; i++) {
      double drawn = same[AT_LEAST] + random_uniform(&stream) * (same[AT_MOST] - same[AT_LEAST]);
      probes->outputs[probe * probes->width + i] =
          (float)(probe < COUNT_OF(same) ? same[probe] : drawn / (1 << probe % 4 * 2));
    }
}

/* The field that an export gives. `predict` has it in more digits. */
static const Value *exported_field(const TaskProgram *task, const Value *predicted) {
  const Type *type = task_result_type(task, TASK_PREDICT);
  const char *name = task_result_type(task, TASK_EXPORT)->fields[0].name;
  for (size_t i = 0; i < type->count; i++)
    if (strcmp(type->fields[i].name, name) == 0) return predicted->items[i];
  return NULL;
}

/* Leaves the predictions NULL unless there is a real number for each output. */
static bool predict(const Predictor *predictor, Probes *probes, Arena *arena, Error *error) {
  Shape shape = {DTYPE_FLOAT32, 2, {PROBE_COUNT, (int64_t)probes->width}};
  Value *predicted = predictor_call(predictor, predictor->task->functions[TASK_PREDICT],
                                    value_tensor_copy(&shape, probes->outputs, error), error);
  const Value *field = predicted != NULL ? exported_field(predictor->task, predicted) : NULL;
  /* A task may fail on sums that no row gives. */
  bool ok =
      predicted != NULL || (error->status != HANSA_NO_MEMORY && error->status != HANSA_CANCELLED);
  if (ok && predicted == NULL) *error = (Error){0};
  if (field != NULL && field->count == shape_elements(&shape) &&
      (field->dtype == DTYPE_FLOAT32 || field->dtype == DTYPE_FLOAT64)) {
    ok = (probes->predictions = arena_allocate(arena, field->count, sizeof(double), error)) != NULL;
    for (size_t i = 0; ok && i < field->count; i++)
      probes->predictions[i] = field->dtype == DTYPE_FLOAT32 ? ((const float *)field->data)[i]
                                                             : ((const double *)field->data)[i];
  }
  value_release(predicted);
  return ok;
}

static double apply_link(LinkKind kind, double prediction) {
  return kind == LINK_LOG     ? log(prediction)
         : kind == LINK_LOGIT ? log(prediction) - log1p(-prediction)
                              : prediction;
}

static void guess(const Probes *probes, TreeLink *link) {
  const double *zero = probes->predictions + probes->width - probes->count,
               *one = zero + probes->width;
  for (size_t i = 0; i < probes->count; i++) {
    bool is_plain = link->kind == LINK_SOFTMAX;
    link->shifts[i] = is_plain ? 0 : apply_link(link->kind, zero[i]);
    link->slopes[i] = is_plain ? 1 : apply_link(link->kind, one[i]) - link->shifts[i];
  }
}

static void soften(double *numbers, size_t count) {
  double most = numbers[0], total = 0;
  for (size_t i = 1; i < count; i++) most = fmax(most, numbers[i]);
  for (size_t i = 0; i < count; i++) total += numbers[i] = exp(numbers[i] - most);
  for (size_t i = 0; i < count; i++) numbers[i] /= total;
}

/* Sets the predictions that the link gives, and how far rounding could put the task's from them. */
static void expect(const Probes *probes, const TreeLink *link, const float *sums) {
  double *expected = probes->expected + probes->width - probes->count, size = 0;
  for (size_t i = 0; i < probes->count; i++) size = fmax(size, fabsf(sums[i]));
  for (size_t i = 0; i < probes->count; i++) {
    double margin = link->slopes[i] * sums[i] + link->shifts[i];
    expected[i] = link->kind == LINK_LOG     ? exp(margin)
                  : link->kind == LINK_LOGIT ? 1 / (1 + exp(-margin))
                                             : margin;
  }
  if (link->kind == LINK_SOFTMAX) soften(expected, probes->count);
  if (link->sorts) sort_doubles(expected, probes->count);
  if (probes->width > probes->count) probes->expected[0] = 1 - expected[0];
  for (size_t i = 0; i < probes->width; i++)
    probes->errors[i] =
        tolerance * (link->kind == LINK_IDENTITY
                         ? fabs(link->shifts[i]) + fabs(link->slopes[i]) * (1 + size)
                     : link->kind == LINK_LOG ? probes->expected[i] * (1 + size) + FLT_MIN
                                              : 1);
}

static bool link_fits(const Probes *probes, const TreeLink *link) {
  if ((probes->width > probes->count && link->kind != LINK_LOGIT) ||
      (probes->count == 1 && (link->kind == LINK_SOFTMAX || link->sorts)))
    return false;
  for (size_t i = 0; i < probes->count; i++)
    if (!isfinite(link->slopes[i]) || !isfinite(link->shifts[i])) return false;
  for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
    const double *found = probes->predictions + probe * probes->width;
    expect(probes, link, probes->outputs + (probe + 1) * probes->width - probes->count);
    for (size_t i = 0; i < probes->width; i++)
      if (!(fabs(found[i] - probes->expected[i]) <= probes->errors[i]) &&
          !(found[i] > FLT_MAX && probes->expected[i] > FLT_MAX))
        return false;
  }
  return true;
}

static bool try_links(const Probes *probes, TreeLink *link) {
  for (int sorts = 0; sorts < 2; sorts++)
    for (link->kind = 0; link->kind < LINK_COUNT; link->kind++) {
      link->sorts = sorts;
      guess(probes, link);
      if (link_fits(probes, link)) return true;
    }
  return false;
}

bool link_find(const Predictor *predictor, const Ensemble *ensemble, Arena *arena, TreeLink *link,
               bool *fits, Error *error) {
  size_t count = ensemble->output_count, width = count_outputs(predictor, ensemble);
  double *room = arena_allocate(arena, 2 * (count + width), sizeof *room, error);
  float *outputs = arena_allocate(arena, PROBE_COUNT * (width + 1), sizeof *outputs, error);
  if (room == NULL || outputs == NULL) return false;
  TreeLink plain = *link = (TreeLink){LINK_IDENTITY, room, room + count, false};
  Probes probes = {count, width, outputs, NULL, room + 2 * count, room + 2 * count + width};
  if (width > 0) choose_sums(ensemble, &probes);
  if (width > 0 && !predict(predictor, &probes, arena, error)) return false;
  if ((*fits = probes.predictions != NULL && try_links(&probes, link))) return true;
  *link = plain;
  for (size_t i = 0; i < count; i++) link->slopes[i] = 1, link->shifts[i] = 0;
  return true;
}

/* ---- The model's own function ---- */

/* Each row has cells at some splits' thresholds, at random levels, and missing. */
static void choose_rows(const Ensemble *ensemble, float *cells, size_t row_count) {
  RandomStream stream = {.key = random_key(0)};
  size_t width = ensemble->feature_count,
         split_count = ensemble->tree_count * (ensemble->leaf_count - 1);
  for (size_t i = 0; i < row_count * width; i++) cells[i] = NAN;
  for (size_t i = 0; i < split_count; i++) {
    if (ensemble->columns[i] < 0) continue;
    size_t column = (size_t)ensemble->columns[i], levels = ensemble->features[column].level_count;
    cells[random_below(&stream, (uint32_t)row_count) * width + column] =
        random_below(&stream, 8) == 0 ? NAN
        : levels > 0                  ? (float)random_below(&stream, (uint32_t)levels)
                                      : ensemble->thresholds[i];
  }
}

/* Adds in the order of `walk_trees`, so the sums are the same to the bit. */
static void add_trees(const Ensemble *ensemble, TreeNode *nodes, const float *cells,
                      size_t row_count, float *sums) {
  for (size_t tree = 0; tree < ensemble->tree_count; tree++) {
    ensemble_prune(ensemble, tree, nodes);
    for (size_t row = 0; row < row_count; row++) {
      const float *own = cells + row * ensemble->feature_count;
      const TreeNode *at = nodes;
      while (at->feature != NULL)
        at = &nodes[at->left +
                    tree_node_sends_right(ensemble, at, own[at->feature - ensemble->features])];
      sums[row * ensemble->output_count + tree % ensemble->output_count] += (float)at->value;
    }
  }
}

bool link_check_sums(const Predictor *predictor, const Ensemble *ensemble, Arena *arena,
                     bool *are_sums, Error *error) {
  const Type *input = computation_type(predictor->outputs)->parameter->fields[1].type;
  size_t count = ensemble->output_count, width = count_outputs(predictor, ensemble),
         row_count = ensemble->feature_count > MOST_CELLS / PROBE_COUNT ? 1 : PROBE_COUNT;
  Shape shape = input->kind == TYPE_TENSOR ? input->shape : (Shape){0};
  shape.dims[0] = (int64_t)row_count;
  *are_sums = width > 0 && shape.dtype == DTYPE_FLOAT32 && shape.rank > 0 &&
              shape_is_known(&shape) &&
              shape_elements(&shape) == row_count * ensemble->feature_count;
  if (!*are_sums) return true;
  TreeNode *nodes = ensemble_allocate_nodes(ensemble, arena, error);
  float *sums = arena_allocate(arena, row_count * count, sizeof *sums, error);
  Value *rows = nodes != NULL && sums != NULL ? value_tensor(&shape, error) : NULL;
  if (rows == NULL) return false;
  choose_rows(ensemble, rows->data, row_count);
  add_trees(ensemble, nodes, rows->data, row_count, sums);
  Value *outputs = predictor_call(predictor, predictor->outputs,
                                  value_tuple(error, value_retain(predictor->model), rows), error);
  if (outputs == NULL) return false;
  *are_sums = outputs->count == row_count * width;
  for (size_t i = 0; *are_sums && i < outputs->count; i++) {
    size_t output = i % width + count - width;
    float sum = output < count ? ensemble->base[output] + sums[i / width * count + output] : 0;
    *are_sums = fabsf(((const float *)outputs->data)[i] - sum) <= tolerance * (1 + fabsf(sum));
  }
  value_release(outputs);
  return true;
}
