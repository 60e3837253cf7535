/* Turns call-dominant IR into steps, following the shapes of the routine's present inputs. What
 * only changes a shape becomes no step, and small constants are worked out here. */
#include <assert.h>
#include <string.h>

#include "ir/walk.h"
#include "ops/tensor.h"
#include "runtime/plan/plan.h"

/* Larger constants are cheaper to make again than to keep for every shape and thread. */
enum { MAX_FOLDED_BYTES = 4096 };

typedef struct {
  Plan *plan;
  Routine *routine;
  Map leaves; /* variable to its operands */
  Error *error;
} Tracer;

Shape operand_shape(const Operand *operand) {
  Shape shape = {.dtype = operand->dtype, .rank = operand->rank};
  for (int axis = 0; axis < operand->rank; axis++) shape.dims[axis] = operand->dims[axis];
  return shape;
}

size_t operand_elements(const Operand *operand) {
  size_t count = 1;
  for (int axis = 0; axis < operand->rank; axis++) count *= (size_t)operand->dims[axis];
  return count;
}

static Operand *allocate_operands(Plan *plan, size_t count, Error *error) {
  return arena_allocate(&plan->arena, count, sizeof(Operand), error);
}

Step *plan_add_step(Plan *plan, StepKind kind, size_t operand_count, size_t result_count,
                    Error *error) {
  Step *step = arena_allocate(&plan->arena, 1, sizeof *step, error);
  /* Rewrites give a step up to PRODUCT_OPERANDS operands. */
  size_t room = operand_count > PRODUCT_OPERANDS ? operand_count : PRODUCT_OPERANDS;
  Operand *operands = step != NULL ? allocate_operands(plan, room + result_count, error) : NULL;
  if (operands == NULL) return NULL;
  *step = (Step){.kind = kind,
                 .operands = operands,
                 .results = operands + room,
                 .operand_count = operand_count,
                 .result_count = result_count};
  return list_push(&plan->steps, step, error) ? step : NULL;
}

bool plan_add_result(Plan *plan, Step *step, size_t index, SlotKind kind, Error *error) {
  Operand *result = &step->results[index];
  Slot slot = {.kind = kind, .producer = step};
  if (kind == SLOT_ARENA) slot.byte_count = operand_elements(result) * dtype_size(result->dtype);
  result->slot = plan->slots.count;
  result->reshaped = false;
  return list_push(&plan->slots, slot, error);
}

static Operand typed_operand(const Type *type) {
  int rank = type_is_fixed(type) ? type->shape.rank : UNKNOWN;
  return (Operand){.dtype = type->shape.dtype, .rank = rank, .dims = type->shape.dims};
}

static bool set_dims(Tracer *tracer, Operand *operand, int rank, const int64_t *dims) {
  operand->rank = rank;
  operand->dims = arena_copy(&tracer->plan->arena, dims, (size_t)rank, sizeof *dims, tracer->error);
  return operand->dims != NULL;
}

static bool add_constant(Tracer *tracer, Value *value, Operand *operand) {
  Plan *plan = tracer->plan;
  int rank = value->dtype == DTYPE_STRING ? UNKNOWN : value->rank;
  *operand = (Operand){
      .slot = plan->slots.count, .dtype = value->dtype, .rank = rank, .dims = value->dims};
  return list_push(&plan->slots, ((Slot){.kind = SLOT_CONSTANT, .constant = value}), tracer->error);
}

/* Writes the atom's leaves. */
static bool read_atom(Tracer *tracer, const Node *atom, Operand *leaves) {
  const Type *type = atom->type;
  if (type->leaf_count == 0) return true;
  if (atom->kind == NODE_LITERAL) return add_constant(tracer, atom->literal.value, leaves);
  if (atom->kind == NODE_PARAMETER) return add_constant(tracer, atom->frozen->tensor, leaves);
  if (atom->kind == NODE_STRUCT) {
    for (size_t i = 0; i < type->count; i++)
      if (!read_atom(tracer, atom->fields[i], leaves + type->fields[i].first_leaf)) return false;
    return true;
  }
  size_t first = 0;
  const Node *root = selection_root(atom, &first);
  assert(root->kind == NODE_REFERENCE);
  const Operand *bound = map_get(&tracer->leaves, root->reference);
  memcpy(leaves, bound + first, type->leaf_count * sizeof *leaves);
  return true;
}

/* ---- Steps with any number of results ---- */

/* Fixed results go to `fixed_kind`, and the others to boxes. */
static Step *add_typed_step(Tracer *tracer, StepKind kind, const Node *call, size_t operand_count,
                            SlotKind fixed_kind) {
  Plan *plan = tracer->plan;
  Step *step = plan_add_step(plan, kind, operand_count, call->type->leaf_count, tracer->error);
  if (step == NULL) return NULL;
  step->call = call;
  for (size_t i = 0; i < step->result_count; i++) {
    step->results[i] = typed_operand(type_leaf(call->type, i));
    SlotKind slot = step->results[i].rank == UNKNOWN ? SLOT_BOX : fixed_kind;
    if (!plan_add_result(plan, step, i, slot, tracer->error)) return NULL;
  }
  return step;
}

static Operand *trace_on_values(Tracer *tracer, const Node *call) {
  const Node *argument = call->kind == NODE_CALL ? call->call.argument : NULL;
  size_t count = argument != NULL ? argument->type->leaf_count : 0;
  Step *step = add_typed_step(tracer, STEP_VALUE, call, count, SLOT_BOX);
  if (step == NULL || (count > 0 && !read_atom(tracer, argument, step->operands))) return NULL;
  return step->results;
}

static size_t carried_by(const Node *call, size_t operand) {
  switch (node_called_op(call)->kind) {
  case OP_WHILE: return operand == 2 ? call->type->leaf_count : 0;
  case OP_SCAN:
  case OP_REDUCE: return call_operand(call, 1)->type->leaf_count;
  default: return 0;
  }
}

/* The operands that are values come first, in order, and then each function's captures. */
static Operand *trace_control(Tracer *tracer, const Node *call, StepKind kind) {
  size_t count = op_parameter_count(node_called_op(call)), routine_count = 0, total = 0;
  Routine *routines[2] = {0};
  for (size_t i = 0; i < count; i++) {
    const Node *operand = call_operand(call, i);
    if (operand->kind != NODE_LAMBDA) {
      total += operand->type->leaf_count;
      continue;
    }
    Routine *routine =
        machine_routine(tracer->routine->machine, operand, carried_by(call, i), tracer->error);
    if (routine == NULL) return NULL;
    routine->rounds = tracer->routine->rounds;
    routines[routine_count++] = routine;
    total += routine->captures.count;
  }
  Step *step = add_typed_step(tracer, kind, call, total, SLOT_ARENA);
  if (step == NULL) return NULL;
  tracer->plan->nests = true;
  Operand *next = step->operands;
  for (size_t i = 0; i < count; i++) {
    const Node *operand = call_operand(call, i);
    if (operand->kind == NODE_LAMBDA) continue;
    if (!read_atom(tracer, operand, next)) return NULL;
    next += operand->type->leaf_count;
  }
  for (size_t i = 0; i < routine_count; i++) {
    step->routines[i] = routines[i];
    for (size_t j = 0; j < routines[i]->captures.count; j++) {
      Capture capture = routines[i]->captures.items[j];
      *next++ = ((Operand *)map_get(&tracer->leaves, capture.variable))[capture.leaf];
    }
  }
  return step->results;
}

/* ---- Tensor operations ---- */

typedef struct {
  const Node *node;
  TensorCall call;
  Operand operands[MAX_PARAMETERS];
  const void *constants[MAX_PARAMETERS];
  size_t count;
  bool known, constant;
  Shape result;
} Tensor;

static bool describe(Tracer *tracer, const Node *node, Tensor *tensor) {
  const Op *op = node_called_op(node);
  *tensor = (Tensor){.node = node, .call.op = op, .count = op_parameter_count(op)};
  tensor->known = node->type->shape.dtype != DTYPE_STRING;
  tensor->constant = !op->impure;
  for (size_t i = 0; i < tensor->count; i++) {
    Operand *operand = &tensor->operands[i];
    if (!read_atom(tracer, call_operand(node, i), operand)) return false;
    const Value *constant = tracer->plan->slots.items[operand->slot].constant;
    tensor->call.shapes[i] = operand_shape(operand);
    tensor->constants[i] = constant != NULL ? constant->data : NULL;
    if (parameter_is_literal(&op->parameters[i])) tensor->call.integers[i] = tensor->constants[i];
    if (operand->rank == UNKNOWN)
      tensor->known = false;
    else if (op->parameters[i].kind == PARAMETER_SHAPE)
      operand->slot = NO_SLOT;
    else if (constant == NULL)
      tensor->constant = false;
  }
  return true;
}

static void release_constant(void *value) { value_release(value); }

static Operand *fold_constant(Tracer *tracer, const Tensor *tensor) {
  Plan *plan = tracer->plan;
  Value *value = op_run_call(&tensor->call, tensor->constants, NULL, tracer->error);
  if (value == NULL || !arena_adopt(&plan->arena, release_constant, value, tracer->error))
    return NULL;
  Operand *operand = allocate_operands(plan, 1, tracer->error);
  return operand != NULL && add_constant(tracer, value, operand) ? operand : NULL;
}

static Operand *alias(Tracer *tracer, const Tensor *tensor, size_t index) {
  Operand *operand = allocate_operands(tracer->plan, 1, tracer->error);
  if (operand == NULL) return NULL;
  *operand = tensor->operands[index];
  operand->dtype = tensor->result.dtype;
  operand->reshaped =
      operand->reshaped || !shape_equal(&tensor->result, &tensor->call.shapes[index]);
  return set_dims(tracer, operand, tensor->result.rank, tensor->result.dims) ? operand : NULL;
}

/* Makes it a STEP_ELEMENTS, unless an operand is stretched along only some axes. */
static bool choose_loop(const Tensor *tensor, Step *step) {
  const Op *op = tensor->call.op;
  if (op->element == ELEMENT_NONE && op != &op_cast) return false;
  size_t count = op == &op_cast ? 1 : tensor->count;
  for (size_t i = 0; i < count; i++) {
    size_t elements = operand_elements(&step->operands[i]);
    if (elements != step->count && elements != 1) return false;
    step->repeated |= (unsigned)(elements != step->count) << i;
  }
  DType dtype = step->operands[count - 1].dtype;
  step->loop =
      op == &op_cast ? cast_loop(dtype, tensor->result.dtype) : element_loop(op->element, dtype);
  step->operand_count = count;
  step->kind = STEP_ELEMENTS;
  return true;
}

/* A right operand that was cast from 16 bits is read as it was, which may leave the cast unused. */
static void read_narrow(const Plan *plan, Step *step) {
  Operand *right = &step->operands[PRODUCT_RIGHT];
  const Step *cast = plan->slots.items[right->slot].producer;
  if (cast == NULL || cast->kind != STEP_ELEMENTS || node_called_op(cast->call) != &op_cast ||
      cast->repeated != 0 || right->dtype != DTYPE_FLOAT32)
    return;
  DType dtype = cast->operands->dtype;
  if (dtype != DTYPE_BFLOAT16 && dtype != DTYPE_FLOAT16) return;
  right->slot = cast->operands->slot;
  right->dtype = step->product.narrow_right = dtype;
  right->reshaped = true;
}

static bool choose_product(const Plan *plan, const Tensor *tensor, const Kernel *kernel,
                           Step *step) {
  size_t left = 0, right = 1;
  if (tensor->call.op == &op_matmul)
    matmul_product(&tensor->call, &step->product);
  else if (!convolution_product(kernel, &step->product, &left, &right))
    return false;
  step->operands[PRODUCT_LEFT] = tensor->operands[left];
  step->operands[PRODUCT_RIGHT] = tensor->operands[right];
  read_narrow(plan, step);
  step->kind = STEP_PRODUCT;
  step->sign = 1;
  step->operand_count = PRODUCT_OPERANDS;
  for (size_t i = PRODUCT_ADDEND; i < PRODUCT_OPERANDS; i++) step->operands[i] = (Operand){0};
  return true;
}

static Operand *trace_kernel(Tracer *tracer, const Tensor *tensor, const Kernel *kernel) {
  Plan *plan = tracer->plan;
  Step *step = plan_add_step(plan, STEP_KERNEL, tensor->count, 1, tracer->error);
  if (step == NULL) return NULL;
  memcpy(step->operands, tensor->operands, tensor->count * sizeof(Operand));
  step->call = tensor->node;
  step->count = shape_elements(&tensor->result);
  step->element = tensor->call.op->element;
  step->results->dtype = tensor->result.dtype;
  if (!set_dims(tracer, step->results, tensor->result.rank, tensor->result.dims) ||
      !plan_add_result(plan, step, 0, SLOT_ARENA, tracer->error))
    return NULL;
  if (choose_loop(tensor, step)) return step->results;
  if (choose_product(plan, tensor, kernel, step)) {
    step->product.rounds = tracer->routine->rounds;
    return step->results;
  }
  step->scratch_bytes = kernel->scratch_bytes;
  step->kernel = arena_copy(&plan->arena, kernel, 1, sizeof *kernel, tracer->error);
  return step->kernel != NULL ? step->results : NULL;
}

/* The operand that a select gives whole, since its condition is one constant; otherwise 0. */
static size_t selected_operand(const Tensor *tensor) {
  const uint8_t *condition = tensor->constants[0];
  if (tensor->call.op != &op_select || condition == NULL ||
      operand_elements(&tensor->operands[0]) != 1)
    return 0;
  size_t chosen = *condition != 0 ? 1 : 2;
  return operand_elements(&tensor->operands[chosen]) == shape_elements(&tensor->result) ? chosen
                                                                                        : 0;
}

static Operand *trace_tensor(Tracer *tracer, const Node *node) {
  Tensor tensor;
  if (!describe(tracer, node, &tensor)) return NULL;
  if (!tensor.known) {
    Step *step = add_typed_step(tracer, STEP_TENSOR, node, tensor.count, SLOT_BOX);
    if (step == NULL) return NULL;
    memcpy(step->operands, tensor.operands, tensor.count * sizeof(Operand));
    return step->results;
  }
  if (!op_result_shape(&tensor.call, &tensor.result, tracer->error)) {
    tracer->error->status = HANSA_RUN_ERROR;
    return NULL;
  }
  Kernel kernel = {0};
  tensor.call.op->prepare(&tensor.call, &tensor.result, &kernel);
  size_t same = selected_operand(&tensor);
  if (kernel.run == NULL || same > 0) return alias(tracer, &tensor, same);
  if (tensor.constant && shape_bytes(&tensor.result) <= MAX_FOLDED_BYTES)
    return fold_constant(tracer, &tensor);
  return trace_kernel(tracer, &tensor, &kernel);
}

/* ---- The function ---- */

static Operand *trace_atom(Tracer *tracer, const Node *atom) {
  Operand *leaves = allocate_operands(tracer->plan, atom->type->leaf_count, tracer->error);
  return leaves != NULL && read_atom(tracer, atom, leaves) ? leaves : NULL;
}

static Operand *trace_local(Tracer *tracer, const Node *node) {
  const Op *op = node_called_op(node);
  if (op == NULL) return trace_on_values(tracer, node);
  switch (op->kind) {
  case OP_TENSOR: return trace_tensor(tracer, node);
  case OP_IDENTITY: return trace_atom(tracer, node->call.argument);
  case OP_IF: return trace_control(tracer, node, STEP_IF);
  case OP_WHILE: return trace_control(tracer, node, STEP_WHILE);
  case OP_SCAN:
  case OP_REDUCE:
  case OP_MAP: return trace_control(tracer, node, STEP_LOOP);
  default: assert(op->kind == OP_LOCAL); return trace_on_values(tracer, node);
  }
}

static bool bind_input(Tracer *tracer, size_t input, const Variable *variable, size_t leaf) {
  Operand *leaves = map_get(&tracer->leaves, variable);
  if (leaves == NULL) {
    leaves = allocate_operands(tracer->plan, variable->type->leaf_count, tracer->error);
    if (leaves == NULL || !map_put(&tracer->leaves, variable, leaves, tracer->error)) return false;
  }
  const Type *type = tracer->routine->input_types[input];
  const View *view = &tracer->routine->inputs[input];
  leaves[leaf] = typed_operand(type);
  leaves[leaf].slot = FIRST_INPUT + input;
  return !type_is_open(type) || set_dims(tracer, &leaves[leaf], view->rank, view->dims);
}

static bool bind_inputs(Tracer *tracer) {
  const Routine *routine = tracer->routine;
  for (size_t i = 0; i < FIRST_INPUT + routine->input_count; i++)
    if (!list_push(&tracer->plan->slots, (Slot){.kind = SLOT_INPUT}, tracer->error)) return false;
  for (size_t i = 0; i < routine->parameter_count; i++)
    if (!bind_input(tracer, i, routine->lambda->lambda.parameter, i)) return false;
  for (size_t i = 0; i < routine->captures.count; i++) {
    Capture capture = routine->captures.items[i];
    if (!bind_input(tracer, routine->parameter_count + i, capture.variable, capture.leaf))
      return false;
  }
  return true;
}

bool plan_trace(Plan *plan, Routine *routine, Error *error) {
  Tracer tracer = {.plan = plan, .routine = routine, .error = error};
  Body body = lambda_body(routine->lambda);
  bool ok = bind_inputs(&tracer);
  for (size_t i = 0; ok && i < body.count; i++) {
    Operand *leaves = trace_local(&tracer, body.locals[i].value);
    ok = leaves != NULL && map_put(&tracer.leaves, body.locals[i].variable, leaves, error);
    if (!ok) error_locate(error, body.locals[i].value->span);
  }
  if (ok) plan->outputs = trace_atom(&tracer, body.result);
  map_destroy(&tracer.leaves);
  return plan->outputs != NULL;
}
