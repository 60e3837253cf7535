/* Activity is reachability in a graph of strands, so loops need no iteration to a fixed point. */
#include "compiler/autodiff/activity.h"

#include "ir/walk.h"
#include "ops/core.h"

enum { FORWARD, BACKWARD };

typedef struct Flow {
  Part *ends[2];        /* where it leads, in each direction */
  struct Flow *next[2]; /* in Part.flows */
} Flow;

/* The flows inside a call's functions, and the first part that was made for them. */
typedef struct {
  size_t first_flow, end_flow, first_serial;
} Extent;

/* ---- Parts ---- */

static Part *part_create(Activity *activity, Part start) {
  Part *part = builder_allocate(activity->builder, 1, sizeof *part);
  if (part == NULL) return NULL;
  *part = start;
  part->serial = activity->part_count++;
  if (start.type->kind == TYPE_SEQUENCE) {
    part->type = start.type->member;
    part->in_sequence = true;
  }
  part->strand_count = part->type->kind != TYPE_STRUCT;
  if (part->type->count == 0) return part;

  part->fields = builder_allocate(activity->builder, part->type->count, sizeof *part->fields);
  bool listed = start.parent == NULL && start.root->kind == NODE_STRUCT;
  for (size_t i = 0; part->fields != NULL && i < part->type->count; i++) {
    Part field = {part->type->fields[i].type, start.root, part, i,
                  .in_sequence = part->in_sequence};
    part->fields[i] =
        listed ? part_of(activity, start.root->fields[i]) : part_create(activity, field);
    if (part->fields[i] == NULL) return NULL;
    part->strand_count += part->fields[i]->strand_count;
  }
  return part->fields != NULL ? part : NULL;
}

static Part *field_of(Part *part, size_t index) {
  return part != NULL && part->fields != NULL ? part->fields[index] : NULL;
}

Part *part_of_variable(Activity *activity, const Variable *variable) {
  Builder *builder = activity->builder;
  Part *part = map_get(&activity->parts, variable);
  if (part != NULL) return part;
  const Node *root = node_reference(builder, variable);
  part = part_create(activity, (Part){.type = variable->type, .root = root});
  return part != NULL && map_put(&activity->parts, variable, part, builder->error) ? part : NULL;
}

Part *part_of(Activity *activity, const Node *atom) {
  if (builder_failed(activity->builder)) return NULL;
  if (atom->kind == NODE_REFERENCE) return part_of_variable(activity, atom->reference);
  if (atom->kind == NODE_SELECTION)
    return field_of(part_of(activity, atom->selection.source), atom->selection.index);
  return part_create(activity, (Part){.type = atom->type, .root = atom});
}

static void add_strands(Strands *strands, Part *part) {
  if (part->type->kind != TYPE_STRUCT) strands->items[strands->count++] = part;
  for (size_t i = 0; i < part->type->count; i++) add_strands(strands, part->fields[i]);
}

Strands strands_of(Activity *activity, Part *part) {
  Strands strands = {0};
  if (builder_failed(activity->builder)) return strands;
  strands.items = builder_allocate(activity->builder, part->strand_count, sizeof *strands.items);
  if (strands.items != NULL) add_strands(&strands, part);
  return strands;
}

bool loop_describe(Activity *activity, const Local *local, Loop *loop) {
  OpKind kind = node_called_op(local->value)->kind;
  const Node *step = call_operand(local->value, kind == OP_MAP ? 0 : 2);
  Part *none = part_of(activity, node_struct(activity->builder, &step, NULL, 0));
  Part *taken = part_of_variable(activity, step->lambda.parameter);
  Part *given = part_of(activity, lambda_body(step).result);
  Part *result = part_of_variable(activity, local->variable);
  Part *sequence = part_of(activity, call_operand(local->value, kind == OP_MAP ? 1 : 0));
  *loop = (Loop){step, sequence, none, taken, none, none, given, none, result};
  if (kind != OP_MAP) {
    loop->zero = part_of(activity, call_operand(local->value, 1));
    loop->carry = field_of(taken, 0);
    loop->element = field_of(taken, 1);
    loop->next = kind == OP_SCAN ? field_of(given, 0) : given;
    loop->output = kind == OP_SCAN ? field_of(given, 1) : none;
    loop->last = kind == OP_SCAN ? field_of(result, 0) : result;
    loop->outputs = kind == OP_SCAN ? field_of(result, 1) : none;
  }
  return !builder_failed(activity->builder);
}

bool op_rearranges(const Op *op) {
  return op == &op_identity || op == &op_sequence_reverse || op == &op_sequence_zip ||
         op == &op_stack || op == &op_unstack;
}

/* ---- Flows ---- */

static bool is_discrete(const Part *strand) {
  return strand->type->kind == TYPE_TENSOR && !dtype_in(strand->type->shape.dtype, DTYPES_INEXACT);
}

static void add_flow(Activity *activity, Part *from, Part *to) {
  Builder *builder = activity->builder;
  if (builder_failed(builder) || from == NULL || to == NULL || is_discrete(from) || is_discrete(to))
    return;
  Flow *flow = builder_allocate(builder, 1, sizeof *flow);
  if (flow == NULL || !list_push(&activity->flows, flow, builder->error)) return;
  *flow = (Flow){{to, from}, {from->flows[FORWARD], to->flows[BACKWARD]}};
  from->flows[FORWARD] = to->flows[BACKWARD] = flow;
}

/* Each strand flows to the one at the same position. */
static void connect(Activity *activity, Part *from, Part *to) {
  Strands sources = strands_of(activity, from), targets = strands_of(activity, to);
  for (size_t i = 0; i < sources.count && i < targets.count; i++)
    add_flow(activity, sources.items[i], targets.items[i]);
}

static void trace_body(Activity *activity, const Node *lambda);

static Extent *extent_open(Activity *activity, const Node *call) {
  Extent *extent = builder_allocate(activity->builder, 1, sizeof *extent);
  if (extent == NULL || !map_put(&activity->bodies, call, extent, activity->builder->error))
    return NULL;
  *extent = (Extent){.first_flow = activity->flows.count, .first_serial = activity->part_count};
  return extent;
}

static void trace_if(Activity *activity, const Local *local) {
  Extent *extent = extent_open(activity, local->value);
  if (extent == NULL) return;
  for (size_t i = 1; i <= 2; i++) {
    const Node *branch = call_operand(local->value, i);
    trace_body(activity, branch);
    connect(activity, part_of(activity, lambda_body(branch).result),
            part_of_variable(activity, local->variable));
  }
  extent->end_flow = activity->flows.count;
}

static void trace_loop(Activity *activity, const Local *local) {
  Extent *extent = extent_open(activity, local->value);
  Loop loop;
  if (extent == NULL || !loop_describe(activity, local, &loop)) return;
  trace_body(activity, loop.step);
  connect(activity, loop.next, loop.carry);
  connect(activity, loop.output, loop.outputs);
  extent->end_flow = activity->flows.count;
  connect(activity, loop.sequence, loop.element);
  connect(activity, loop.zero, loop.carry);
  connect(activity, loop.carry, loop.last);
}

/* It has no gradient, but the parts of its state that do not vary are no obstacle. */
static void trace_while(Activity *activity, const Local *local) {
  const Node *body = call_operand(local->value, 2);
  Part *state = part_of_variable(activity, body->lambda.parameter);
  trace_body(activity, body);
  connect(activity, part_of(activity, call_operand(local->value, 0)), state);
  connect(activity, part_of(activity, lambda_body(body).result), state);
  connect(activity, state, part_of_variable(activity, local->variable));
}

static void trace_tensor(Activity *activity, const Local *local, const Op *op) {
  for (size_t i = 0; op->gradient != NULL && i < op_parameter_count(op); i++)
    if (op->parameters[i].kind == PARAMETER_VALUE)
      add_flow(activity, part_of(activity, call_operand(local->value, i)),
               part_of_variable(activity, local->variable));
}

typedef struct {
  Activity *activity;
  Part *hub;
} Funnel;

static void pour(const Funnel *funnel, Part *part) {
  Strands strands = strands_of(funnel->activity, part);
  for (size_t i = 0; i < strands.count; i++)
    add_flow(funnel->activity, strands.items[i], funnel->hub);
}

static bool pour_variable(void *state, const Variable *variable, Error *error) {
  const Funnel *funnel = state;
  pour(funnel, part_of_variable(funnel->activity, variable));
  return error->status == HANSA_OK;
}

/* All that an opaque call gives may depend on all of the argument, which may be NULL. */
static void trace_opaque(Activity *activity, const Local *local, const Node *argument) {
  Funnel funnel = {activity, part_of(activity, local->value->call.function)};
  if (argument != NULL && type_contains(argument->type, TYPE_FUNCTION))
    node_visit_references(argument, pour_variable, &funnel, activity->builder->error);
  else if (argument != NULL)
    pour(&funnel, part_of(activity, argument));
  Strands results = strands_of(activity, part_of_variable(activity, local->variable));
  for (size_t i = 0; i < results.count; i++) add_flow(activity, funnel.hub, results.items[i]);
}

static void trace_local(Activity *activity, const Local *local) {
  const Op *op = node_called_op(local->value);
  if (op == NULL) {
    if (local->value->kind == NODE_CALL) trace_opaque(activity, local, local->value->call.argument);
  } else if (op->kind == OP_TENSOR) {
    trace_tensor(activity, local, op);
  } else if (op->kind == OP_IF) {
    trace_if(activity, local);
  } else if (op->kind == OP_WHILE) {
    trace_while(activity, local);
  } else if (op->kind == OP_MAP || op->kind == OP_REDUCE || op->kind == OP_SCAN) {
    trace_loop(activity, local);
  } else if (op_rearranges(op)) {
    connect(activity, part_of(activity, local->value->call.argument),
            part_of_variable(activity, local->variable));
  } else if (op->kind == OP_CUSTOM_GRADIENT) {
    trace_opaque(activity, local, call_operand(local->value, 1));
  } else {
    trace_opaque(activity, local, local->value->call.argument);
  }
}

static void trace_body(Activity *activity, const Node *lambda) {
  Body body = lambda_body(lambda);
  for (size_t i = 0; i < body.count && !builder_failed(activity->builder); i++)
    trace_local(activity, &body.locals[i]);
}

static void reach(Activity *activity, Part *start, int direction) {
  Strands seeds = strands_of(activity, start);
  Part **pending = builder_allocate(activity->builder, activity->part_count, sizeof *pending);
  if (pending == NULL) return;
  size_t count = 0;
  for (; count < seeds.count; count++) {
    pending[count] = seeds.items[count];
    pending[count]->reached[direction] = true;
  }
  while (count > 0)
    for (Flow *flow = pending[--count]->flows[direction]; flow; flow = flow->next[direction]) {
      Part *end = flow->ends[direction];
      if (!end->reached[direction]) pending[count++] = end;
      end->reached[direction] = true;
    }
}

bool activity_analyze(Activity *activity, const Node *lambda) {
  Part *parameter = part_of_variable(activity, lambda->lambda.parameter);
  trace_body(activity, lambda);
  reach(activity, loss_part(part_of(activity, lambda_body(lambda).result)), BACKWARD);
  reach(activity, parameter, FORWARD);
  return !builder_failed(activity->builder);
}

void activity_destroy(Activity *activity) {
  map_destroy(&activity->parts);
  map_destroy(&activity->bodies);
  memory_free((void *)activity->flows.items);
}

Strands captured_strands(Activity *activity, const Node *call) {
  Builder *builder = activity->builder;
  const Extent *extent = map_get(&activity->bodies, call);
  Strands strands = {
      builder_allocate(builder, extent->end_flow - extent->first_flow, sizeof *strands.items), 0};
  Map seen = {0};
  for (size_t i = extent->first_flow; strands.items != NULL && i < extent->end_flow; i++) {
    const Flow *flow = activity->flows.items[i];
    Part *source = flow->ends[BACKWARD];
    if (source->serial < extent->first_serial && strand_is_active(source) &&
        strand_is_active(flow->ends[FORWARD]) && map_get(&seen, source) == NULL &&
        map_put(&seen, source, source, builder->error))
      strands.items[strands.count++] = source;
  }
  map_destroy(&seen);
  return strands;
}
