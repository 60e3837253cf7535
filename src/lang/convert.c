/* Terms as run-time values. */
#include <string.h>

#include "lang/workspace.h"
#include "ops/operator.h"

static bool is_element(const Term *term) { return term->kind <= TERM_TEXT; }

/* Collects the kinds of the elements as bits. False if anything else is in the lists. */
static bool summary(const Term *term, unsigned *kinds, bool *wide) {
  if (term->kind != TERM_LIST) {
    *kinds |= 1U << term->kind;
    *wide |= term->kind == TERM_INTEGER && (term->integer < INT32_MIN || term->integer > INT32_MAX);
    return is_element(term);
  }
  for (size_t i = 0; i < term->count; i++)
    if (!summary(term->items[i], kinds, wide)) return false;
  return true;
}

DType constant_dtype(const Term *term) {
  unsigned kinds = 0;
  bool wide = false;
  if (!term->constant || !summary(term, &kinds, &wide)) return DTYPE_INVALID;
  if (kinds == 1U << TERM_INTEGER) return wide ? DTYPE_INT64 : DTYPE_INT32;
  if ((kinds & ~(1U << TERM_INTEGER)) == 1U << TERM_FLOAT) return DTYPE_FLOAT32;
  if (kinds == 1U << TERM_BOOL) return DTYPE_BOOL;
  return kinds == 1U << TERM_TEXT ? DTYPE_STRING : DTYPE_INVALID;
}

static const Node *element_node(Builder *builder, const Term *term) {
  if (term->kind == TERM_INTEGER) return build_integer(builder, term->integer);
  if (term->kind == TERM_FLOAT) return build_float(builder, term->real);
  if (term->kind == TERM_BOOL) return build_bool(builder, term->truth);
  return node_literal(builder, value_string(term->text, term->count, builder->error));
}

/* A tensor whose elements are being written in order. */
typedef struct {
  Workspace *workspace;
  Shape shape;
  const Type *scalar;
  char *next;
} Filling;

static bool fill(Filling *filling, const Term *term, int axis) {
  Builder *builder = filling->workspace->builder;
  bool innermost = axis == filling->shape.rank;
  if (innermost && is_element(term)) {
    const Node *node =
        build_conform(builder, element_node(builder, term), filling->scalar, "an element");
    if (node == NULL) return false;
    size_t size = dtype_size(filling->shape.dtype);
    memcpy(filling->next, node->literal.value->data, size);
    filling->next += size;
    return true;
  }
  if (innermost || term->kind != TERM_LIST || (int64_t)term->count != filling->shape.dims[axis]) {
    builder_fail(builder, "shape", "%s does not fit into a constant %s",
                 describe(filling->workspace, term), shape_label(&filling->shape).text);
    builder_hint(builder, "a constant holds numbers, in rows of one length; for parts that "
                          "differ, write a struct: (a, b)");
    return false;
  }
  for (size_t i = 0; i < term->count; i++)
    if (!fill(filling, term->items[i], axis + 1)) return false;
  return true;
}

const Node *constant_tensor(Workspace *workspace, const Term *term, DType dtype) {
  if (workspace_failed(workspace)) return NULL;
  Builder *builder = workspace->builder;
  if (dtype == DTYPE_INVALID) dtype = constant_dtype(term);
  Filling filling = {workspace, .shape.dtype = dtype != DTYPE_INVALID ? dtype : DTYPE_FLOAT32};
  Shape *shape = &filling.shape;
  for (const Term *row = term; row != NULL && row->kind == TERM_LIST;) {
    if (shape->rank == MAX_RANK)
      return fail_limit(builder, "the rank of this tensor", MAX_RANK, "merge some of its axes");
    shape->dims[shape->rank++] = (int64_t)row->count;
    row = row->count > 0 ? row->items[0] : NULL;
  }
  filling.scalar = type_scalar(builder->types, shape->dtype, builder->error);
  /* Sized by the term, since ragged rows can promise a far larger shape. */
  char *data = filling.next = builder_allocate(builder, term->size, dtype_size(shape->dtype));
  if (data == NULL || !fill(&filling, term, 0)) return NULL;
  return node_literal(builder, value_tensor_copy(shape, data, builder->error));
}

static const Node *convert(Workspace *workspace, const Term *term, const Type *wanted);

static const Node *convert_items(Workspace *workspace, const Term *term, const Type *wanted) {
  bool guided = wanted != NULL && wanted->kind == TYPE_STRUCT && wanted->count == term->count;
  if (term->kind == TERM_LIST && !guided) {
    if (term->constant && wanted != NULL && wanted->kind == TYPE_TENSOR)
      return constant_tensor(workspace, term, wanted->shape.dtype);
    if (constant_dtype(term) != DTYPE_INVALID)
      return constant_tensor(workspace, term, DTYPE_INVALID);
  }
  const Node **fields = builder_allocate(workspace->builder, term->count, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < term->count; i++)
    fields[i] = convert(workspace, term->items[i], guided ? wanted->fields[i].type : NULL);
  return node_struct(workspace->builder, fields, term->names, term->count);
}

static const Node *convert_kind(Workspace *workspace, const Term *term, const Type *wanted) {
  Builder *builder = workspace->builder;
  if (term->kind == TERM_NODE) return term->node;
  if (is_element(term)) return element_node(builder, term);
  if (term_has_items(term)) return convert_items(workspace, term, wanted);
  if (term->kind == TERM_PLACEMENT) return node_placement(builder, term->placement);
  if (term->kind == TERM_FUNCTION && wanted != NULL && wanted->kind == TYPE_FUNCTION)
    return trace_packed(workspace, term, wanted->parameter);
  if (term_is_typed_function(term)) return trace_typed(workspace, term);
  builder_fail(builder, "compile-time", "%s exists only when compiling, but a value is needed here",
               describe(workspace, term));
  if (term->kind == TERM_FUNCTION)
    return builder_hint(builder, "call it, or give each of its parameters a type");
  return builder_hint(builder, "keep it out of results, placed values and what a loop carries");
}

/* The wanted type, which may be NULL, settles what the term alone leaves open. A function can give
 * itself, so this counts its depth. */
static const Node *convert(Workspace *workspace, const Term *term, const Type *wanted) {
  if (workspace_failed(workspace) || !descend(workspace)) return NULL;
  const Node *node = convert_kind(workspace, term, wanted);
  workspace->evaluation_depth--;
  return node;
}

const Node *term_to_node(Workspace *workspace, const Term *term) {
  return convert(workspace, term, NULL);
}

const Node *term_conform(Workspace *workspace, const Term *term, const Type *type,
                         const char *what) {
  return build_argument(workspace->builder, convert(workspace, term, type), type, what);
}
