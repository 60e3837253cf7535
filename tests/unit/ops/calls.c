#include "ops/calls.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/dispatch.h"
#include "lang/lang.h"
#include "ops/table.h"
#include "ops/tensor.h"
#include "runtime/program.h"
#include "types/notation.h"

static Arena arena;
static Error error;
static Builder builder;
static RandomStream stream;
Builder *const calls_builder = &builder;

void calls_start(void) {
  builder = (Builder){.arena = &arena, .types = types_create(&error), .error = &error};
  stream = (RandomStream){.key = random_key(7)};
  cr_assert(kernels_start(&error), "%s", error.message);
}

void calls_end(void) {
  arena_destroy(&arena);
  types_destroy(builder.types);
}

static void release(void *value) { value_release(value); }

Value *keep_value(Value *value) {
  cr_assert(value != NULL && arena_adopt(&arena, release, value, &error), "%s", error.message);
  return value;
}

/* ---- Text ---- */

static char *copy_text(const char *text) {
  return arena_copy_text(&arena, text, strlen(text), &error);
}

/* A complex number is two words. */
static void read_element(DType dtype, void *element, const char *word, char **rest) {
  union {
    int64_t integer;
    uint64_t natural;
    double parts[2];
  } number = {.parts = {strtod(word, NULL), 0}};
  DType written = DTYPE_FLOAT64;
  if (dtype == DTYPE_STRING) {
    *(String *)element = (String){word, strlen(word)};
    return;
  }
  if (dtype_in(dtype, DTYPES_COMPLEX)) {
    number.parts[1] = strtod(strtok_r(NULL, " ", rest), NULL);
    written = DTYPE_COMPLEX128;
  } else if (dtype_in(dtype, DTYPES_UNSIGNED)) {
    number.natural = strtoull(word, NULL, 10);
    written = DTYPE_UINT64;
  } else if (!dtype_in(dtype, DTYPES_INEXACT)) {
    number.integer = strtoll(word, NULL, 10);
    written = DTYPE_INT64;
  }
  cast_loop(written, dtype)(1, element, (const void *[]){&number}, 0);
}

static Value *integers_from_text(char *text) {
  int64_t values[2 * MAX_RANK], count = 0;
  for (char *rest, *word = strtok_r(text, "( )", &rest); word; word = strtok_r(NULL, "( )", &rest))
    values[count++] = strtoll(word, NULL, 10);
  return keep_value(value_tensor_copy(&(Shape){DTYPE_INT64, 1, {count}}, values, &error));
}

Value *tensor_from_text(const char *text) {
  char *copy = copy_text(text), *rest;
  if (strchr(copy, '(') != NULL) return integers_from_text(copy);
  const Type *type = type_parse(builder.types, strtok_r(copy, " ", &rest), &error);
  cr_assert(type != NULL, "%s: %s", text, error.message);
  DType dtype = type->shape.dtype;
  size_t count = shape_elements(&type->shape), size = dtype_size(dtype);
  char *data = arena_allocate(&arena, count + 1, size, &error), *word = strtok_r(NULL, " ", &rest);
  bool drawn = word == NULL && dtype_in(dtype, DTYPES_FLOAT);
  for (size_t i = 0; drawn && i < count; i++) {
    double number = 0.5 + random_uniform(&stream);
    cast_loop(DTYPE_FLOAT64, dtype)(1, data + i * size, (const void *[]){&number}, 0);
  }
  for (size_t i = 0; !drawn && i < count; i++, word = strtok_r(NULL, " ", &rest)) {
    cr_assert(word != NULL, "too few elements: %s", text);
    read_element(dtype, data + i * size, word, &rest);
  }
  cr_assert(word == NULL, "too many elements: %s", text);
  return keep_value(value_tensor_copy(&type->shape, data, &error));
}

Call call_from_text(const char *text) {
  char *rest;
  Call call = {.text = text, .op = op_find(strtok_r(copy_text(text), ";", &rest))};
  cr_assert(call.op != NULL, "no such row: %s", text);
  for (char *part = strtok_r(NULL, ";", &rest); part != NULL; part = strtok_r(NULL, ";", &rest))
    call.operands[call.count++] = tensor_from_text(part);
  return call;
}

/* ---- Lambdas ---- */

const Type *tensor_type_of(const Value *tensor, Knowledge knowledge) {
  Shape shape = value_shape(tensor);
  for (int axis = 0; knowledge == UNKNOWN_SIZES && axis < shape.rank; axis++)
    shape.dims[axis] = UNKNOWN;
  if (knowledge == UNKNOWN_RANK) shape = (Shape){.dtype = shape.dtype, .rank = UNKNOWN};
  return type_tensor(builder.types, &shape, &error);
}

static bool is_passed(const Call *call, size_t index, unsigned dtypes) {
  ParameterKind kind = call->op->parameters[index].kind;
  return (kind == PARAMETER_VALUE || kind == PARAMETER_SHAPE) &&
         dtype_in(call->operands[index]->dtype, dtypes);
}

const Node *call_lambda(const Call *call, Knowledge knowledge, unsigned dtypes, Value **argument) {
  Field fields[MAX_PARAMETERS] = {0};
  Value *items[MAX_PARAMETERS] = {0};
  size_t count = 0;
  for (size_t i = 0; i < call->count; i++) {
    if (!is_passed(call, i, dtypes)) continue;
    fields[count].type = tensor_type_of(call->operands[i], knowledge);
    items[count++] = value_retain(call->operands[i]);
  }
  *argument = keep_value(value_struct(items, count, &error));
  Scope scope;
  const Type *type = type_struct(builder.types, fields, count, &error);
  const Node *parameter = scope_open(&builder, &scope, "x", type), *operands[MAX_PARAMETERS] = {0};
  for (size_t i = 0, passed = 0; i < call->count; i++)
    operands[i] = is_passed(call, i, dtypes)
                      ? build_select(&builder, parameter, passed++)
                      : node_literal(&builder, value_retain(call->operands[i]));
  return scope_close(&builder, &scope, build_op(&builder, call->op, operands, call->count));
}

const Node *lambda_from_source(const char *source) {
  Workspace *workspace = workspace_create(&builder, NULL, 0);
  const Term *module = module_from_text(workspace, "test.hansa", source, strlen(source));
  return module_compile(workspace, module, NULL);
}

/* ---- Running ---- */

static Value *run_once(const Node *lambda, Value *argument, bool reference, Error *failure) {
  ProgramOptions options = {.reference = reference};
  Program *program = program_create(builder.types, lambda, &options, failure);
  if (program == NULL) return NULL;
  Value *result =
      program_call(program, argument, (ProgramCall){.default_client_count = 0}, failure);
  program_destroy(program);
  return result != NULL ? keep_value(result) : NULL;
}

Value *run_both_ways(const Node *lambda, Value *argument) {
  if (lambda == NULL) return NULL;
  Error other = {0};
  Value *plain = run_once(lambda, argument, true, &error);
  Value *compiled = run_once(lambda, argument, false, &other);
  cr_assert_str_eq(other.message, error.message);
  if (plain != NULL) assert_values_close(compiled, plain, "compiled against reference");
  return compiled;
}

void assert_refused(const char *expected, const char *context) {
  cr_assert(error.status != HANSA_OK, "%s was not refused", context);
  cr_assert(strstr(error.message, expected) != NULL || strstr(error.hint, expected) != NULL,
            "%s gave: %s (%s)", context, error.message, error.hint);
  error = (Error){0};
}

static double tolerance_of(DType dtype) {
  if (dtype == DTYPE_FLOAT32 || dtype == DTYPE_COMPLEX64) return 1e-5;
  return dtype == DTYPE_FLOAT64 || dtype == DTYPE_COMPLEX128 ? 1e-11 : 0;
}

static void assert_elements_close(const Value *actual, const Value *expected, size_t index,
                                  const char *context) {
  DType dtype = actual->dtype;
  size_t size = dtype_size(dtype);
  const void *a = (char *)actual->data + index * size, *b = (char *)expected->data + index * size;
  if (dtype == DTYPE_STRING) {
    const String *x = a, *y = b;
    cr_assert(x->length == y->length && memcmp(x->bytes, y->bytes, x->length) == 0, "%s", context);
    return;
  }
  double x[2], y[2];
  cast_loop(dtype, DTYPE_COMPLEX128)(1, x, &a, 0);
  cast_loop(dtype, DTYPE_COMPLEX128)(1, y, &b, 0);
  bool close = dtype_in(dtype, DTYPES_INEXACT) || memcmp(a, b, size) == 0;
  for (int i = 0; i < 2; i++)
    close &= x[i] == y[i] || (isnan(x[i]) && isnan(y[i])) ||
             (isfinite(y[i]) && fabs(x[i] - y[i]) <= tolerance_of(dtype) * (1 + fabs(y[i])));
  if (!close) cr_assert_fail("%s: element %zu is %.17g, not %.17g", context, index, x[0], y[0]);
}

void assert_values_close(const Value *actual, const Value *expected, const char *context) {
  cr_assert(actual != NULL, "%s: %s", context, error.message);
  if (actual->kind != VALUE_TENSOR) {
    cr_assert_eq(actual->count, expected->count, "%s", context);
    for (size_t i = 0; i < actual->count; i++)
      assert_values_close(actual->items[i], expected->items[i], context);
    return;
  }
  Shape a = value_shape(actual), b = value_shape(expected);
  cr_assert(shape_equal(&a, &b), "%s: %s is not %s", context, shape_label(&a).text,
            shape_label(&b).text);
  for (size_t i = 0; i < actual->count; i++) assert_elements_close(actual, expected, i, context);
}

/* ---- Gradients ---- */

const Node *gradient_lambda(const Node *lambda) {
  if (lambda == NULL) return NULL;
  Scope scope;
  const Node *x = scope_open(&builder, &scope, "x", lambda->type->parameter);
  const Node *both = call_op(&builder, &op_grad, lambda, x);
  return scope_close(&builder, &scope, build_select(&builder, both, 1));
}

static double loss_at(Program *program, Value *argument) {
  Value *result =
      keep_value(program_call(program, argument, (ProgramCall){.default_client_count = 0}, &error));
  return *(double *)(result->kind == VALUE_STRUCT ? result->items[0] : result)->data;
}

static void check_slopes(Program *program, Value *argument, Value *part, const Value *gradient,
                         const char *context) {
  static const double step = 1e-6;
  cr_assert_eq(gradient->count, part->count, "%s", context);
  for (size_t i = 0; i < part->count; i++) {
    if (part->kind == VALUE_STRUCT) {
      check_slopes(program, argument, part->items[i], gradient->items[i], context);
      continue;
    }
    double *x = (double *)part->data + i, middle = *x, found = ((double *)gradient->data)[i];
    *x = middle + step;
    double above = loss_at(program, argument);
    *x = middle - step;
    double slope = (above - loss_at(program, argument)) / (2 * step);
    *x = middle;
    if (!(fabs(found - slope) <= 1e-6 * (1 + fabs(slope))))
      cr_assert_fail("%s: element %zu is %.9g, but the slope is %.9g", context, i, found, slope);
  }
}

static void check_gradient(const Node *lambda, Value *argument, const char *context) {
  Value *gradient = run_both_ways(gradient_lambda(lambda), argument);
  cr_assert(gradient != NULL, "%s: %s", context, error.message);
  Program *program =
      program_create(builder.types, lambda, &(ProgramOptions){.reference = true}, &error);
  cr_assert(program != NULL, "%s: %s", context, error.message);
  check_slopes(program, argument, argument, gradient, context);
  program_destroy(program);
}

void assert_gradients(const Node *lambda, Value *argument, const char *context) {
  check_gradient(lambda, argument, context);
  Scope scope;
  const Node *gradient = gradient_lambda(lambda);
  const Node *x = scope_open(&builder, &scope, "x", lambda->type->parameter);
  const Node **leaves = build_leaves(&builder, build_call(&builder, gradient, x));
  const Node *total = build_scalar(&builder, DTYPE_FLOAT64, 0);
  for (size_t i = 0; leaves != NULL && i < x->type->leaf_count; i++) {
    const Node *bent = call_op(&builder, &op_sin, leaves[i]);
    total = call_op(&builder, &op_add, total, call_op(&builder, &op_reduce_sum, bent));
  }
  check_gradient(scope_close(&builder, &scope, total), argument, context);
}
