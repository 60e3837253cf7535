/* The rows of differential privacy. Each sum clips its terms to a norm of 1 itself, so that its
 * sensitivity never depends on the program around it. They work in float64. */
#include <math.h>
#include <string.h>

#include "base/activity.h"
#include "base/secret.h"
#include "kernels/noise.h"
#include "ops/core.h"
#include "ops/core/rules.h"
#include "ops/tensor.h"
#include "values/sequence.h"

/* ---- Arithmetic on all the leaves of a value at once, laid end to end ---- */

static size_t count_numbers(const Type *type) {
  size_t count = type->kind == TYPE_TENSOR ? shape_elements(&type->shape) : 0;
  for (size_t i = 0; i < type->count; i++) count += count_numbers(type->fields[i].type);
  return count;
}

static double *read_numbers(const Value *value, double *next) {
  for (size_t i = 0; i < value->count; i++)
    if (value->kind == VALUE_STRUCT)
      next = read_numbers(value->items[i], next);
    else
      *next++ = value->dtype == DTYPE_FLOAT32 ? ((const float *)value->data)[i]
                                              : ((const double *)value->data)[i];
  return next;
}

static Value *write_numbers(const Type *type, const double **next, Error *error) {
  Value *value = type->kind == TYPE_STRUCT ? value_container(VALUE_STRUCT, type->count, error)
                                           : value_tensor(&type->shape, error);
  for (size_t i = 0; value != NULL && i < value->count; i++)
    if (type->kind == TYPE_STRUCT)
      value = value_fill(value, i, write_numbers(type->fields[i].type, next, error));
    else if (value->dtype == DTYPE_FLOAT32)
      ((float *)value->data)[i] = (float)*(*next)++;
    else
      ((double *)value->data)[i] = *(*next)++;
  return value;
}

/* `total` has room for twice the count. A value that is not finite adds nothing. */
static void add_clipped(double *total, size_t count, const Value *value) {
  double *own = total + count, squares = 0;
  read_numbers(value, own);
  for (size_t i = 0; i < count; i++) squares += own[i] * own[i];
  if (!isfinite(squares)) return;
  double scale = 1 / fmax(1, sqrt(squares) * PRIVATE_NORM_MARGIN);
  for (size_t i = 0; i < count; i++) total[i] += scale * own[i];
}

/* Step t of a tree adds the node that ends there, and takes away those that this replaces. */
static void add_server_noise(double *numbers, size_t count, double deviation) {
  NoiseSource *source = activity()->noise;
  uint64_t draw = source != NULL ? source->draws++ : 0,
           step = source != NULL ? source->tree_step : 0;
  Secret secret;
  for (uint64_t back = 0; back == 0 || back < (step & -step); back = back == 0 ? 1 : 2 * back) {
    if (step == 0)
      noise_open(&secret, 's', draw);
    else
      secret_derive(&secret, source->tree_key, (uint64_t[]){draw, step - back}, 2 * sizeof step);
    noise_add((Noise){secret.key, back == 0 ? deviation : -deviation, 0}, numbers, count);
  }
  secret_close(&secret);
}

static double number_of(const Value *scalar) { return *(const double *)scalar->data; }

double private_literal(const Node *operand) {
  return operand->kind == NODE_LITERAL ? number_of(operand->literal.value) : NAN;
}

void private_open(Secret *secret, char purpose, const uint32_t *key) {
  uint64_t label;
  memcpy(&label, key, sizeof label);
  noise_open(secret, purpose, label);
}

void private_add_noise(const uint32_t *key, double deviation, double *numbers, size_t count) {
  Secret secret;
  private_open(&secret, 'e', key);
  noise_add((Noise){secret.key, deviation, 0}, numbers, count);
  secret_close(&secret);
}

void private_draw_sample(const uint32_t *key, double rate, double *taken, size_t count) {
  Secret secret;
  private_open(&secret, 'p', key);
  for (size_t i = 0; i < count; i++) taken[i] = secret_chance(&secret, rate);
  secret_close(&secret);
}

/* ---- Shares of noise ---- */

/* A sum of discrete Gaussians is not one, and neither has the Gaussian's exact privacy curve. With
 * this much more variance in each share, both gaps are below exp(-900), which no float64 shows.
 * docs/privacy.md has the argument. */
#define SPARE_VARIANCE 100.0
/* A sum passes this many deviations of its noise with a chance below 1e-21. */
#define NOISE_REACH 10.0

enum { SHARE_DEVIATION = 1, SHARE_NEEDED, SHARE_COLLUDERS, SHARE_CLIENTS };

/* `numbers` are the operands, by their places. */
static bool check_shares(const double *numbers, Error *error) {
  double needed = numbers[SHARE_NEEDED], colluders = numbers[SHARE_COLLUDERS];
  return (numbers[SHARE_DEVIATION] >= 0 && colluders >= 0 && needed >= colluders + 1) ||
         fail(error, HANSA_RUN_ERROR,
              "shared noise needs a deviation of at least 0, and more clients than colluders");
}

static double share_deviation(const double *numbers, double scale) {
  double whole = scale * numbers[SHARE_DEVIATION];
  return whole == 0 ? 0
                    : sqrt(whole * whole / (numbers[SHARE_NEEDED] - numbers[SHARE_COLLUDERS]) +
                           SPARE_VARIANCE);
}

/* The steps in a norm of 1, such that the sum of all the clients and their noise fits an int32. */
static double grid_of(const double *numbers) {
  double clients = numbers[SHARE_CLIENTS],
         spread = sqrt(clients / (numbers[SHARE_NEEDED] - numbers[SHARE_COLLUDERS]));
  return (INT32_MAX - NOISE_REACH * sqrt(SPARE_VARIANCE * clients)) /
         (clients + NOISE_REACH * spread * numbers[SHARE_DEVIATION]);
}

static bool read_shares(const Value *argument, double *numbers, Error *error) {
  for (size_t i = SHARE_DEVIATION; i < argument->count; i++)
    numbers[i] = number_of(argument->items[i]);
  return check_shares(numbers, error);
}

/* Rounding toward zero cannot raise a norm. */
static bool add_shares(const Value *argument, const Value *members, double *total, size_t count,
                       Error *error) {
  double numbers[MAX_PARAMETERS] = {0};
  double *own =
      read_shares(argument, numbers, error) ? memory_allocate(count, 2 * sizeof *own, error) : NULL;
  if (own == NULL) return false;
  double grid = grid_of(numbers), deviation = share_deviation(numbers, grid);
  Secret secret;
  secret_open(&secret);
  for (size_t client = 0; client < members->count; client++) {
    memset(own, 0, count * sizeof *own);
    add_clipped(own, count, members->items[client]);
    for (size_t i = 0; i < count; i++)
      total[i] +=
          (trunc(own[i] * grid) + (double)secret_discrete_normal(&secret, deviation)) / grid;
  }
  secret_close(&secret);
  memory_free(own);
  return true;
}

/* ---- Meanings ---- */

static bool add_terms(Evaluator *evaluator, const Op *op, const Type *type, Value *argument,
                      double *total, size_t count) {
  if (op == &op_private_clip) return add_clipped(total, count, argument), true;
  if (op == &op_private_noise) return read_numbers(argument->items[0], total) != NULL;
  Value *terms = op == &op_private_sum
                     ? sequence_listed(argument->items[0], type->result, evaluator->error)
                     : list_members(evaluator, argument->items[0]);
  bool ok = terms != NULL;
  if (op == &op_federated_shared_sum)
    ok = ok && add_shares(argument, terms, total, count, evaluator->error);
  else
    for (size_t i = 0; ok && i < terms->count; i++) add_clipped(total, count, terms->items[i]);
  value_release(terms);
  return ok;
}

static Value *evaluate_sum(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  bool is_placed = op->kind == OP_FEDERATED_AGGREGATE;
  const Type *result = is_placed ? type->result->member : type->result;
  size_t count = count_numbers(result);
  double *total = memory_allocate(count, 2 * sizeof *total, evaluator->error);
  Value *value = NULL;
  if (total != NULL && add_terms(evaluator, op, type, argument, total, count)) {
    if (op == &op_private_sum)
      private_add_noise(argument->items[2]->data, number_of(argument->items[1]), total, count);
    else if (op == &op_federated_private_sum || op == &op_private_noise)
      add_server_noise(total, count, number_of(argument->items[1]));
    /* The last bits of a float64 could tell the noise from the sum. */
    for (size_t i = 0; op != &op_private_clip && i < count; i++) total[i] = (float)total[i];
    value = write_numbers(result, &(const double *){total}, evaluator->error);
  }
  memory_free(total);
  return is_placed ? value_all_equal(&placement_server, value, evaluator->error) : value;
}

static Value *evaluate_discrete_noise(Evaluator *evaluator, const Op *op, const Type *type,
                                      Value *argument) {
  (void)type;
  bool is_share = op == &op_noise_share;
  double numbers[MAX_PARAMETERS] = {0};
  if (is_share && !read_shares(argument, numbers, evaluator->error)) return NULL;
  double deviation = is_share ? share_deviation(numbers, 1) : number_of(argument->items[1]);
  if (!(deviation >= 0 && deviation <= MAX_DISCRETE_DEVIATION)) {
    error_set(evaluator->error, HANSA_LIMIT_ERROR,
              "integer noise has a deviation from 0 to 2^44, not %g", deviation);
    return NULL;
  }
  Shape shape = value_shape(argument->items[0]);
  Value *noised = value_tensor_copy(&shape, argument->items[0]->data, evaluator->error);
  NoiseSource *source = activity()->noise;
  Secret secret;
  /* Clients draw in no fixed order, so no seed could repeat their shares. */
  if (is_share)
    secret_open(&secret);
  else
    noise_open(&secret, 's', source != NULL ? source->draws++ : 0);
  for (size_t i = 0; noised != NULL && i < noised->count; i++)
    ((uint64_t *)noised->data)[i] += (uint64_t)secret_discrete_normal(&secret, deviation);
  secret_close(&secret);
  return noised;
}

/* ---- Types ---- */

static const Type *expect_floats(Builder *builder, Operand operand, const Type *type) {
  if (type == NULL || (type_is_tensors(type, DTYPES_FLOAT) && type->known)) return type;
  return fail_operand(builder, operand, "floats of known sizes");
}

static const Type *expect_rows(Builder *builder, Operand operand, const Type *batch) {
  bool fits =
      batch != NULL && batch->leaf_count > 0 && type_is_tensors(batch, DTYPES_NUMBER | DTYPES_BOOL);
  for (size_t i = 0; fits && i < batch->leaf_count; i++)
    fits = type_leaf(batch, i)->shape.rank > 0 && type_leaf(batch, i)->shape.dims[0] == UNKNOWN;
  return fits ? operand.type
              : fail_operand(builder, operand, "batches whose tensors have a first size of ?");
}

const Type *private_map_shapes(Builder *builder, const Type *type, ShapeChange *change,
                               int64_t to) {
  if (builder_failed(builder)) return NULL;
  if (type->kind == TYPE_TENSOR) {
    Shape shape = type->shape;
    change(&shape, to);
    return type_tensor(builder->types, &shape, builder->error);
  }
  Field *fields = builder_allocate(builder, type->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = (Field){type->fields[i].name,
                        private_map_shapes(builder, type->fields[i].type, change, to), 0};
  return builder_failed(builder) ? NULL
                                 : type_struct(builder->types, fields, type->count, builder->error);
}

static void set_dtype(Shape *shape, int64_t dtype) { shape->dtype = (DType)dtype; }

static const Type *in_dtype(Builder *builder, const Type *type, DType dtype) {
  return private_map_shapes(builder, type, set_dtype, dtype);
}

static bool is_key(const Op *op, size_t index) {
  return strcmp(op->parameters[index].name, "key") == 0;
}

static const Type *private_type(Builder *builder, const Op *op, const Type *argument) {
  static const Shape number = {.dtype = DTYPE_FLOAT64}, key = {DTYPE_UINT32, 1, {2}};
  for (size_t i = 1; i < op_parameter_count(op); i++)
    if (argument->fields[i].type->kind != TYPE_TENSOR ||
        !shape_equal(&argument->fields[i].type->shape, is_key(op, i) ? &key : &number))
      return fail_operand(builder, operand_of(op, argument, i),
                          is_key(op, i) ? "a key" : "a float64");
  Operand first = operand_of(op, argument, 0);
  if (op == &op_private_sample) return expect_rows(builder, first, expect_element(builder, first));
  if (op == &op_private_sum) return expect_floats(builder, first, expect_element(builder, first));
  if (op->kind == OP_FEDERATED_AGGREGATE)
    return type_at(builder,
                   expect_floats(builder, first, expect_member(builder, first, &placement_clients)),
                   &placement_server);
  if (op != &op_discrete_noise && op != &op_noise_share)
    return in_dtype(builder, expect_floats(builder, first, first.type), DTYPE_FLOAT64);
  return first.type->kind == TYPE_TENSOR && first.type->shape.dtype == DTYPE_INT64
             ? first.type
             : fail_operand(builder, first, "a tensor of int64");
}

static const Node *build_private(Builder *builder, const Op *op, const Argument *arguments) {
  const Type *real = type_scalar(builder->types, DTYPE_FLOAT64, builder->error);
  const Node *operands[MAX_PARAMETERS] = {build_zipped(builder, arguments[0].node)};
  for (size_t i = 1; i < op_parameter_count(op); i++)
    operands[i] = is_key(op, i)
                      ? arguments[i].node
                      : build_conform(builder, arguments[i].node, real, op->parameters[i].name);
  return build_intrinsic(builder, op, operands);
}

/* ---- The sums over clients as folds ---- */

typedef struct {
  const Type *member;
  const Node *const *operands;
  double grid; /* of shared noise, or 0 where the server adds it */
} Folding;

/* The total wraps, which comes after the noise and so costs no privacy. */
static const Node *with_share(Builder *builder, const Folding *folding, const Node *clipped) {
  const Node *const *given = folding->operands;
  const Node *scaled =
      call_op(builder, &op_multiply, clipped, build_scalar(builder, DTYPE_FLOAT64, folding->grid));
  const Node *operands[] = {
      build_cast(builder, scaled, DTYPE_INT64),
      build_scalar(builder, DTYPE_FLOAT64, folding->grid * private_literal(given[SHARE_DEVIATION])),
      given[SHARE_NEEDED], given[SHARE_COLLUDERS]};
  return build_cast(builder, build_intrinsic(builder, &op_noise_share, operands), DTYPE_INT32);
}

static const Node *emit_accumulate(void *state, Builder *builder, const Node *pair) {
  const Folding *folding = state;
  const Node *total = build_select(builder, pair, 0), *member = build_select(builder, pair, 1),
             *term = build_intrinsic(builder, &op_private_clip, &member);
  if (folding->grid > 0) {
    const Node **leaves = build_leaves(builder, term);
    for (size_t i = 0; leaves != NULL && i < folding->member->leaf_count; i++)
      leaves[i] = with_share(builder, folding, leaves[i]);
    term = builder_failed(builder) ? NULL : build_from_leaves(builder, total->type, leaves);
  }
  return apply(builder, &op_add, total, term);
}

static const Node *emit_merge(void *state, Builder *builder, const Node *pair) {
  (void)state;
  return apply(builder, &op_add, build_select(builder, pair, 0), build_select(builder, pair, 1));
}

static const Node *emit_report(void *state, Builder *builder, const Node *total) {
  const Folding *folding = state;
  if (folding->grid == 0)
    total = build_intrinsic(builder, &op_private_noise,
                            (const Node *[]){total, folding->operands[SHARE_DEVIATION]});
  const Node **leaves = build_leaves(builder, total);
  for (size_t i = 0; leaves != NULL && i < folding->member->leaf_count; i++) {
    if (folding->grid > 0)
      leaves[i] = call_op(builder, &op_divide, build_cast(builder, leaves[i], DTYPE_FLOAT64),
                          build_scalar(builder, DTYPE_FLOAT64, folding->grid));
    leaves[i] = build_cast(builder, leaves[i], type_leaf(folding->member, i)->shape.dtype);
  }
  return build_from_leaves(builder, folding->member, leaves);
}

static bool find_grid(Builder *builder, Folding *folding) {
  double numbers[MAX_PARAMETERS] = {0};
  for (size_t i = SHARE_DEVIATION; i <= SHARE_CLIENTS; i++)
    numbers[i] = private_literal(folding->operands[i]);
  if (check_shares(numbers, &(Error){0}) && (folding->grid = grid_of(numbers)) > 0) return true;
  builder_fail(builder, "privacy",
               "shared noise needs a deviation that is written in the program, and more clients "
               "than colluders");
  return false;
}

static bool private_fold(Builder *builder, const Op *op, const Type *type,
                         const Node *const *operands, Fold *fold) {
  Folding folding = {type->result->member, .operands = operands};
  if (op == &op_federated_shared_sum && !find_grid(builder, &folding)) return false;
  const Type *total =
      in_dtype(builder, folding.member, folding.grid > 0 ? DTYPE_INT32 : DTYPE_FLOAT64);
  fold->zero = build_zeros(builder, total);
  fold->accumulate = build_pair_function(
      builder, &(Argument){.emit = emit_accumulate, .state = &folding}, total, folding.member);
  fold->merge = build_pair_function(builder, &(Argument){.emit = emit_merge}, total, total);
  fold->report =
      build_function(builder, &(Argument){.emit = emit_report, .state = &folding}, total);
  return !builder_failed(builder);
}

#define PRIVATE(name_, summary_, evaluate_, ...)                                                   \
  {                                                                                                \
    .name = (name_), .summary = (summary_), .type = private_type, .evaluate = (evaluate_),         \
    __VA_ARGS__                                                                                    \
  }
#define DRAWN .impure = true, .build = build_private

const Op op_federated_private_sum =
    PRIVATE("federated_private_sum",
            "Clips each client's value to a norm of 1, adds them up, and adds Gaussian noise.",
            evaluate_sum, DRAWN, .kind = OP_FEDERATED_AGGREGATE, .fold = private_fold,
            .parameters = {{.name = "value"}, {.name = "deviation"}});
const Op op_private_sum = PRIVATE(
    "private_sum", "The same over a sequence of examples. The key matters only under --noise-seed.",
    evaluate_sum, DRAWN, .kind = OP_LOCAL,
    .parameters = {{.name = "examples"}, {.name = "deviation"}, {.name = "key"}});
const Op op_private_sample =
    PRIVATE("private_sample", "Takes each row with that chance, in secret, as a batch of its own.",
            private_take_sample, DRAWN, .kind = OP_LOCAL,
            .parameters = {{.name = "batches"}, {.name = "rate"}, {.name = "key"}});
const Op op_discrete_noise = PRIVATE(
    "discrete_noise", "Adds exact discrete Gaussian noise to each int64.", evaluate_discrete_noise,
    DRAWN, .kind = OP_LOCAL, .parameters = {{.name = "x"}, {.name = "deviation"}});
const Op op_noise_share =
    PRIVATE("noise_share",
            "Adds a share of that noise, which is whole in a sum of `needed` clients less the "
            "colluders.",
            evaluate_discrete_noise, DRAWN, .kind = OP_LOCAL,
            .parameters = {
                {.name = "x"}, {.name = "deviation"}, {.name = "needed"}, {.name = "colluders"}});
const Op op_federated_shared_sum = PRIVATE("federated_shared_sum",
                                           "Like federated_private_sum, but each client rounds its "
                                           "value to int32 and adds a share of the noise.",
                                           evaluate_sum, DRAWN, .kind = OP_FEDERATED_AGGREGATE,
                                           .fold = private_fold, .internal = true,
                                           .parameters = {{.name = "value"},
                                                          {.name = "deviation"},
                                                          {.name = "needed"},
                                                          {.name = "colluders"},
                                                          {.name = "clients"}});
const Op op_private_clip = PRIVATE(
    "private_clip", "Scales a value down to a norm of 1, or gives zeros if it is not finite.",
    evaluate_sum, .kind = OP_LOCAL, .internal = true, .parameters = {{.name = "x"}});
const Op op_private_noise = PRIVATE("private_noise", "Adds the server's Gaussian noise.",
                                    evaluate_sum, DRAWN, .kind = OP_LOCAL, .internal = true,
                                    .parameters = {{.name = "x"}, {.name = "deviation"}});
