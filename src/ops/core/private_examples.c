/* Sampling examples, and the operations that compiler/examples/clipping.c puts around its fold.
 * Those are in no table, since no program that is saved or sent has them. */
#include <string.h>

#include "base/secret.h"
#include "kernels/noise.h"
#include "kernels/reduce.h"
#include "ops/core.h"
#include "ops/tensor/rules.h"
#include "values/batching.h"
#include "values/sequence.h"

/* ---- private_sample ---- */

typedef struct {
  Secret secret;
  double rate;
  const Type *batch;
  Value **leaves;
  LIST(Value *) drawn;
  Error *error;
} Sampler;

/* Takes the leaves, any of which may be NULL. */
static bool keep_example(Sampler *sampler) {
  Value *example = value_from_leaves(sampler->batch, sampler->leaves, sampler->error);
  if (example != NULL && list_push(&sampler->drawn, example, sampler->error)) return true;
  value_release(example);
  return false;
}

static bool draw_from_batch(Sampler *sampler, const View *views) {
  const Type *batch = sampler->batch;
  for (size_t i = 1; i < batch->leaf_count; i++)
    if (views[i].dims[0] != views[0].dims[0])
      return fail(sampler->error, HANSA_RUN_ERROR,
                  "private_sample needs as many rows in each tensor of a batch");
  for (int64_t row = 0; row < views[0].dims[0]; row++) {
    if (!secret_chance(&sampler->secret, sampler->rate)) continue;
    for (size_t i = 0; i < batch->leaf_count; i++) {
      Shape shape = view_shape(&views[i], type_leaf(batch, i)->shape.dtype);
      shape.dims[0] = 1;
      sampler->leaves[i] = value_tensor_copy(
          &shape, (const char *)views[i].data + (size_t)row * shape_bytes(&shape), sampler->error);
    }
    if (!keep_example(sampler)) return false;
  }
  return true;
}

static bool draw_from_batches(Sampler *sampler, const Value *batches) {
  Cursor cursor = {.leaves =
                       memory_allocate(sampler->batch->leaf_count, sizeof(View), sampler->error)};
  bool ok = cursor.leaves != NULL;
  for (ReadResult read; ok && (read = sequence_read(batches, sampler->batch, &cursor,
                                                    sampler->error)) != READ_ENDED;)
    ok = read == READ_ELEMENT && draw_from_batch(sampler, cursor.leaves);
  cursor_rewind(&cursor);
  memory_free(cursor.leaves);
  memory_free(cursor.scratch.bytes);
  return ok;
}

static bool copy_example(Sampler *sampler, const Batching *batching, uint32_t position) {
  for (size_t i = 0; i < batching->layout->count; i++) {
    const Shape *row = &batching->layout->fields[i].row;
    Shape shape = {row->dtype, row->rank + 1, {1}};
    memcpy(shape.dims + 1, row->dims, (size_t)row->rank * sizeof *row->dims);
    sampler->leaves[i] = value_tensor(&shape, sampler->error);
    if (sampler->leaves[i] != NULL)
      batching_copy_rows(batching, i, &position, 1, sampler->leaves[i]->data);
  }
  return keep_example(sampler);
}

/* The same draws, but only the rows that are drawn are read. */
static bool draw_from_stored_rows(Sampler *sampler, const Value *batches) {
  size_t count = batches_row_count(batches);
  int64_t *sizes = memory_resize(NULL, batches->count, sizeof *sizes, sampler->error);
  uint32_t *positions = memory_resize(NULL, count, sizeof *positions, sampler->error);
  bool ok = sizes != NULL && positions != NULL &&
            batches_list_positions(batches, sizes, positions, sampler->error);
  for (size_t i = 0; ok && i < count; i++)
    if (secret_chance(&sampler->secret, sampler->rate))
      ok = copy_example(sampler, batches_batching(batches), positions[i]);
  memory_free(sizes);
  memory_free(positions);
  return ok;
}

Value *private_take_sample(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  const Value *batches = argument->items[0];
  Sampler sampler = {.rate = *(const double *)argument->items[1]->data,
                     .batch = type->result->member,
                     .error = evaluator->error};
  sampler.leaves = memory_allocate(sampler.batch->leaf_count, sizeof(Value *), sampler.error);
  private_open(&sampler.secret, 'p', argument->items[2]->data);
  bool ok = sampler.leaves != NULL &&
            (batches_batching(batches) != NULL ? draw_from_stored_rows(&sampler, batches)
                                               : draw_from_batches(&sampler, batches));
  secret_close(&sampler.secret);
  Value *sample = ok ? value_container(VALUE_SEQUENCE, sampler.drawn.count, sampler.error) : NULL;
  for (size_t i = 0; i < sampler.drawn.count; i++)
    if (sample != NULL)
      sample->items[i] = sampler.drawn.items[i];
    else
      value_release(sampler.drawn.items[i]);
  memory_free((void *)sampler.drawn.items);
  memory_free((void *)sampler.leaves);
  return sample;
}

/* ---- private_runs ---- */

static void set_rows(Shape *shape, int64_t count) { shape->dims[0] = count; }

static const Type *runs_type(Builder *builder, const Op *op, const Type *argument) {
  (void)op;
  const Type *rows = private_map_shapes(builder, argument->fields[0].type->member, set_rows,
                                        argument->fields[1].type->shape.dims[0]);
  const Type *count = type_scalar(builder->types, DTYPE_INT32, builder->error);
  return type_sequence(builder->types, type_pair(builder->types, rows, count, builder->error),
                       builder->error);
}

/* `parts` are the same part of each example. The first stands in for any that are missing. */
static Value *join_rows(Value *const *parts, size_t count, size_t length, Error *error) {
  if (parts[0]->kind == VALUE_TENSOR) {
    Shape shape = value_shape(parts[0]);
    size_t byte_count = shape_bytes(&shape);
    shape.dims[0] = (int64_t)length;
    Value *rows = value_tensor(&shape, error);
    for (size_t i = 0; rows != NULL && byte_count > 0 && i < length; i++)
      memcpy((char *)rows->data + i * byte_count, parts[i < count ? i : 0]->data, byte_count);
    return rows;
  }
  Value *fields[MOST_IN_A_RUN] = {0},
        *joined = value_container(VALUE_STRUCT, parts[0]->count, error);
  for (size_t field = 0; joined != NULL && field < parts[0]->count; field++) {
    for (size_t i = 0; i < length; i++) fields[i] = parts[i < count ? i : 0]->items[field];
    joined = value_fill(joined, field, join_rows(fields, count, length, error));
  }
  return joined;
}

static Value *evaluate_runs(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op, (void)type;
  Error *error = evaluator->error;
  const Value *sample = argument->items[0];
  size_t length = argument->items[1]->count;
  Value *runs = value_container(VALUE_SEQUENCE, (sample->count + length - 1) / length, error);
  for (size_t i = 0; runs != NULL && i < runs->count; i++) {
    size_t left = sample->count - i * length;
    int32_t count = (int32_t)(left < length ? left : length);
    Value *run = value_container(VALUE_STRUCT, 2, error);
    if (run != NULL)
      run = value_fill(run, 0, join_rows(sample->items + i * length, (size_t)count, length, error));
    if (run != NULL)
      run = value_fill(run, 1, value_tensor_copy(&(Shape){.dtype = DTYPE_INT32}, &count, error));
    runs = value_fill(runs, i, run);
  }
  return runs;
}

const Op op_private_runs = {
    .name = "private_runs",
    .summary = "Joins a sample's rows into batches as long as `like`, each with its real count.",
    .kind = OP_LOCAL,
    .internal = true,
    .parameters = {{.name = "sample"}, {.name = "like"}},
    .type = runs_type,
    .evaluate = evaluate_runs,
};

/* ---- private_squares ---- */

static bool squares_shape(const TensorCall *call, Shape *result, Error *error) {
  (void)error;
  *result = (Shape){DTYPE_FLOAT64, 3, {call->shapes[0].dims[0], 1, 1}};
  return true;
}

static const char *run_squares(const Kernel *kernel, void *out, const void *const *operands,
                               void *scratch) {
  (void)scratch;
  const AxisView *view = kernel_state(kernel);
  sum_squares(view->outer, view->extent, out, operands[0]);
  return NULL;
}

static void squares_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  AxisView view = {shape_elements(result), (size_t)shape_product(&call->shapes[0], 1, 3), 1};
  kernel_set(kernel, run_squares, view, 0);
}

const Op op_private_squares = {
    .name = "private_squares",
    .summary = "Adds the squares of each example's matrix of float32, in float64.",
    .internal = true,
    .parameters = {VALUE("x")},
    .shape = squares_shape,
    .prepare = squares_prepare,
};

/* ---- private_noised ---- */

typedef struct {
  size_t first, count;
} Noised;

static bool noised_shape(const TensorCall *call, Shape *result, Error *error) {
  (void)error;
  *result = shape_with_dtype(&call->shapes[0], DTYPE_FLOAT32);
  return true;
}

static const char *run_noised(const Kernel *kernel, void *out, const void *const *operands,
                              void *scratch) {
  (void)scratch;
  const Noised *noised = kernel_state(kernel);
  Secret secret;
  private_open(&secret, 'e', operands[2]);
  noise_round((Noise){secret.key, *(const double *)operands[1], noised->first}, out, operands[0],
              noised->count);
  secret_close(&secret);
  return NULL;
}

static void noised_prepare(const TensorCall *call, const Shape *result, Kernel *kernel) {
  Noised noised = {(size_t)call->integers[3][0], shape_elements(result)};
  kernel_set(kernel, run_noised, noised, 0);
}

const Op op_private_noised = {
    .name = "private_noised",
    .summary = "Adds private_sum's noise, from that place in it, and rounds to float32.",
    .internal = true,
    .impure = true,
    .parameters = {VALUE("total"), VALUE("deviation"), VALUE("key"), INTEGERS("first")},
    .shape = noised_shape,
    .prepare = noised_prepare,
};
