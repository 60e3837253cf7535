#include "formats/onnx/tools.h"

#include <inttypes.h>
#include <string.h>

#include "formats/onnx/tensor.h"
#include "kernels/dispatch.h"
#include "kernels/elementwise.h"

const Term *onnx_integer_list(Workspace *workspace, Builder *builder, const int64_t *integers,
                              size_t count) {
  const Term **items = builder_allocate(builder, count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = term_integer(workspace, integers[i]);
  return term_list(workspace, items, count);
}

static const Node *tensor_of(Workspace *workspace, Builder *builder, const Term *term) {
  const Node *node = term_to_node(workspace, term);
  if (node == NULL || (node->type->kind == TYPE_TENSOR && node->type->shape.rank != UNKNOWN))
    return node;
  return builder_fail(builder, "type", "a tensor of a known rank is needed here");
}

/* sizes(x) gives (few, many, before_rows): see probe.h. */
static const Term *emit_sizes(void *state, Workspace *workspace, const Term *const *arguments) {
  Probe *probe = state;
  const Node *tensor = tensor_of(workspace, probe->builder, arguments[0]);
  if (!probe_advance(probe)) return NULL;
  const Term *parts[PROBE_COUNT + 1];
  for (size_t which = 0; which < PROBE_COUNT; which++) {
    Shape shape = probe_shape(probe, tensor, which);
    parts[which] = onnx_integer_list(workspace, probe->builder, shape.dims, (size_t)shape.rank);
  }
  parts[PROBE_COUNT] = term_integer(workspace, probe_size_before_rows(probe, tensor));
  return term_struct(workspace, parts, (const char *[]){"few", "many", "before_rows"},
                     COUNT_OF(parts));
}

static const Term *element_term(Workspace *workspace, const Value *tensor, size_t index) {
  if (tensor->dtype == DTYPE_BOOL) return term_bool(workspace, value_integer(tensor, index) != 0);
  if (dtype_in(tensor->dtype, DTYPES_INTEGER))
    return term_integer(workspace, value_integer(tensor, index));
  double real = 0;
  const void *element = (const char *)tensor->data + index * dtype_size(tensor->dtype);
  cast_loop(tensor->dtype, DTYPE_FLOAT64)(1, &real, &element, 0);
  return term_float(workspace, real);
}

/* values(x) gives (few, many), each a flat list of x's numbers, or () if they are not known. */
static const Term *emit_values(void *state, Workspace *workspace, const Term *const *arguments) {
  static const char *const names[] = {"few", "many"};
  Probe *probe = state;
  const Term *x = arguments[0], *lists[PROBE_COUNT];
  if (x->constant) {
    const Term *list = x->kind == TERM_LIST ? x : term_list(workspace, &x, 1);
    return term_struct(workspace, (const Term *[]){list, list}, names, PROBE_COUNT);
  }
  const Node *tensor = tensor_of(workspace, probe->builder, x);
  if (!probe_advance(probe) || !kernels_start(probe->builder->error)) return NULL;
  for (size_t which = 0; which < PROBE_COUNT; which++) {
    const Value *value = probe_value(probe, tensor, which);
    if (value == NULL || !dtype_in(value->dtype, DTYPES_ORDERED | DTYPES_BOOL))
      return term_struct(workspace, NULL, NULL, 0);
    const Term **items = builder_allocate(probe->builder, value->count + 1, sizeof *items);
    for (size_t i = 0; items != NULL && i < value->count; i++)
      items[i] = element_term(workspace, value, i);
    lists[which] = term_list(workspace, items, value->count);
  }
  return term_struct(workspace, lists, names, PROBE_COUNT);
}

/* dtype(code) gives the dtype that ONNX numbers so. */
static const Term *emit_dtype(void *state, Workspace *workspace, const Term *const *arguments) {
  int64_t code = arguments[0]->kind == TERM_INTEGER ? arguments[0]->integer : 0;
  if (onnx_dtype(code) != DTYPE_INVALID) return term_dtype(workspace, onnx_dtype(code));
  builder_fail(state, "contract", "Hansa has no dtype for ONNX's data type %" PRId64, code);
  return builder_hint(state, "it has bool, integers of 8 to 64 bits and floats of 16 to 64");
}

/* characters(text) gives a list of them. */
static const Term *emit_characters(void *state, Workspace *workspace,
                                   const Term *const *arguments) {
  const Term *text = arguments[0];
  if (text->kind != TERM_TEXT) return builder_fail(state, "type", "this attribute must be text");
  const Term **items = builder_allocate(state, text->count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < text->count; i++)
    items[i] = term_text(workspace, text->text + i, 1);
  return term_list(workspace, items, text->count);
}

/* attempt(first, second) calls the first function, or the second if the first does not compile. */
static const Term *emit_attempt(void *state, Workspace *workspace, const Term *const *arguments) {
  Error *error = ((Builder *)state)->error;
  const Term *result = term_call(workspace, arguments[0], NULL, NULL, 0);
  if (error->status != HANSA_PROGRAM_ERROR || error_is_named(error, "limit")) return result;
  Error first = *error;
  *error = (Error){0};
  result = term_call(workspace, arguments[1], NULL, NULL, 0);
  if (result == NULL && strcmp(error->message, first.message) != 0)
    error_add_note(error, "with other numbers of rows than the file's: %s", first.message);
  return result;
}

/* forget_rows(x) gives x, with a first size that is known only at run time. */
static const Term *emit_forget_rows(void *state, Workspace *workspace,
                                    const Term *const *arguments) {
  Builder *builder = state;
  const Node *tensor = tensor_of(workspace, builder, arguments[0]);
  if (tensor == NULL || tensor->type->shape.rank == 0) return term_node(workspace, tensor);
  Shape shape = tensor->type->shape;
  shape.dims[0] = UNKNOWN;
  const Type *type = type_tensor(builder->types, &shape, builder->error);
  return term_node(workspace, build_conform(builder, tensor, type, "the batch"));
}

static const Term *struct_of(Workspace *workspace, const HostFunction *functions, size_t count) {
  enum { MOST = 4 };
  const Term *items[MOST];
  const char *names[MOST];
  for (size_t i = 0; i < count; i++) {
    items[i] = term_host(workspace, &functions[i]);
    names[i] = functions[i].name;
  }
  return term_struct(workspace, items, names, count);
}

static const char *const parameters[] = {"x", "y"};

const Term *onnx_operator_tools(Workspace *workspace, Probe *probe) {
  const HostFunction functions[] = {
      {"sizes", parameters, 1, emit_sizes, probe, 0},
      {"values", parameters, 1, emit_values, probe, 0},
      {"dtype", parameters, 1, emit_dtype, probe->builder, 0},
      {"characters", parameters, 1, emit_characters, probe->builder, 0}};
  return struct_of(workspace, functions, COUNT_OF(functions));
}

const Term *onnx_model_tools(Workspace *workspace, Builder *builder) {
  const HostFunction functions[] = {{"attempt", parameters, 2, emit_attempt, builder, 0},
                                    {"forget_rows", parameters, 1, emit_forget_rows, builder, 0}};
  return struct_of(workspace, functions, COUNT_OF(functions));
}
