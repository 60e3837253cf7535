/* Operations as functions of the language. */
#include "lang/workspace.h"
#include "ops/operator.h"

typedef struct {
  Workspace *workspace;
  const Term *function;
} Callback;

static const Node *emit_callback(void *state, Builder *builder, const Node *argument) {
  (void)builder;
  const Callback *callback = state;
  return emit_call(callback->workspace, callback->function, argument);
}

/* Like a lone number, a list of numbers takes the dtype of the floats that it meets. */
static DType dtype_met(const Op *op, const Term *const *terms, size_t count) {
  for (size_t i = 0; op->element != ELEMENT_NONE && i < count; i++) {
    if (terms[i] == NULL || !term_is_node(terms[i], TYPE_TENSOR)) continue;
    DType dtype = terms[i]->node->type->shape.dtype;
    if (dtype_in(dtype, DTYPES_NUMBER)) return dtype;
  }
  return DTYPE_INVALID;
}

static const Node *operand_node(Workspace *workspace, const Parameter *parameter, const Term *term,
                                DType met) {
  if (parameter->kind == PARAMETER_DTYPE)
    return term_expect(workspace, term, TERM_DTYPE, parameter->name)
               ? build_integer(workspace->builder, term->dtype)
               : NULL;
  if (met != DTYPE_INVALID && term->kind == TERM_LIST &&
      dtype_in(constant_dtype(term), DTYPES_NUMBER))
    return constant_tensor(workspace, term, met);
  return term_to_node(workspace, term);
}

const Term *op_apply_terms(Workspace *workspace, const Op *op, const Term *const *terms,
                           size_t count) {
  if (workspace_failed(workspace)) return NULL;
  const Term *folded = fold_op(workspace, op, terms, count);
  if (folded != NULL) return folded;
  Argument arguments[MAX_PARAMETERS] = {0};
  Callback callbacks[MAX_PARAMETERS];
  DType met = dtype_met(op, terms, count);
  for (size_t i = 0; i < count; i++) {
    if (terms[i] == NULL) continue;
    if (terms[i]->kind == TERM_FUNCTION) {
      callbacks[i] = (Callback){workspace, terms[i]};
      arguments[i] = (Argument){.emit = emit_callback, .state = &callbacks[i]};
    } else {
      arguments[i].node = operand_node(workspace, &op->parameters[i], terms[i], met);
    }
  }
  return term_node(workspace, build_operator(workspace->builder, op, arguments, count));
}

static const Term *run_op(Workspace *workspace, const Function *function, Arguments arguments) {
  return op_apply_terms(workspace, function->state, arguments.items, arguments.count);
}

const Term *op_function(Workspace *workspace, const Op *op) {
  return term_function(
      workspace, (Function){op->name, op->parameters, op_parameter_count(op), run_op, .state = op});
}
