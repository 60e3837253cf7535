#include "compiler/mechanism.h"

#include <math.h>

#include "base/text.h"
#include "compiler/bounds.h"
#include "compiler/expand.h"
#include "compiler/facts.h"
#include "compiler/failures.h"
#include "compiler/sequences.h"
#include "compiler/stages.h"
#include "ir/walk.h"
#include "ops/core.h"

typedef struct {
  Builder *builder;
  Demands demands;
  Map facts; /* by variable */
  Mechanisms *mechanisms;
  double repeats;    /* how often the code in hand runs; 0 if that is not fixed and public */
  size_t run, runs;  /* each visit to a function is a run */
  bool runs_by_data; /* the data decides whether the code in hand runs */
  const Node *exact; /* the first aggregation that shows a server which is not trusted too much */
} Checker;

static const Fact *visit(Checker *checker, const Node *node);

static const Fact *plain(Checker *checker, Taint taint) {
  return fact_create(checker->builder, (Fact){.taint = taint});
}

static void bind(Checker *checker, const Variable *variable, const Fact *fact) {
  if (variable != NULL && !builder_failed(checker->builder))
    map_put(&checker->facts, variable, (void *)fact, checker->builder->error);
}

static Taint through(Checker *checker, Taint taint, const Node *call) {
  Trail *trail = taint.exposure != EXPOSES_NOTHING
                     ? builder_allocate(checker->builder, 1, sizeof *trail)
                     : NULL;
  if (trail == NULL) return taint;
  *trail = (Trail){call, taint.trail};
  return (Taint){taint.exposure, trail};
}

/* `times` is 0 if it is not fixed and public. */
static const Fact *visit_function(Checker *checker, const Node *lambda, const Fact *argument,
                                  double times) {
  Checker outer = *checker;
  checker->repeats *= times;
  checker->run = ++checker->runs;
  bind(checker, lambda->lambda.parameter, argument);
  const Fact *result = visit(checker, lambda->lambda.body);
  checker->repeats = outer.repeats;
  checker->run = outer.run;
  return result;
}

/* The same for a function that runs, or does not, as a value with that taint says. */
static const Fact *visit_under(Checker *checker, Taint control, const Node *lambda,
                               const Fact *argument, double times) {
  bool outer = checker->runs_by_data;
  checker->runs_by_data |= control.exposure != EXPOSES_NOTHING;
  const Fact *result = visit_function(checker, lambda, argument, times);
  checker->runs_by_data = outer;
  return result;
}

static void refuse_failure(Checker *checker, const Node *call) {
  if (builder_failed(checker->builder)) return;
  const Op *op = node_called_op(call);
  checker->builder->span = call->span;
  builder_fail(checker->builder, "privacy",
               "%s could fail on some rows and not on others, which would show them",
               op != NULL ? op->name : "a call");
  builder_hint(checker->builder, "read the data only through parts.gradient, and keep each index "
                                 "in range, as minimum(maximum(i, 0), count - 1) does");
}

static const Fact *operand_fact(Checker *checker, const Node *call, size_t index) {
  return visit(checker, call_operand(call, index));
}

static const Fact *spend(Checker *checker, Mechanism mechanism) {
  if (!builder_failed(checker->builder))
    (void)list_push(checker->mechanisms, mechanism, checker->builder->error);
  return plain(checker, (Taint){0});
}

/* ---- Local work ---- */

static const Fact *visit_if(Checker *checker, const Node *call) {
  Taint condition = fact_total(operand_fact(checker, call, 0));
  double times = condition.exposure == EXPOSES_NOTHING;
  const Fact *then = visit_under(checker, condition, call_operand(call, 1), NULL, times);
  return fact_tainted(
      checker->builder,
      fact_join(checker->builder, then,
                visit_under(checker, condition, call_operand(call, 2), NULL, times)),
      condition);
}

/* Its host vouches that a pure one keeps nothing from one call for the next. */
static bool may_remember(const Node *node) {
  return node->kind == NODE_EXTERNAL && !node->external->pure;
}

/* Whether, with its example taken as public, the function reads nothing that is not. */
static bool reads_only_its_example(Checker *checker, const Node *function) {
  bool is_strict = checker->demands.is_strict;
  checker->demands.is_strict = false;
  Taint taint = fact_total(visit_function(checker, function, plain(checker, (Taint){0}), 0));
  checker->demands.is_strict = is_strict;
  return node_search(function, may_remember) == NULL && taint.exposure == EXPOSES_NOTHING;
}

static const Fact *visit_map(Checker *checker, const Node *call) {
  Builder *builder = checker->builder;
  const Node *function = call_operand(call, 0);
  const Fact *elements = operand_fact(checker, call, 1);
  if (elements->sample != NULL && reads_only_its_example(checker, function)) {
    if (!checker->demands.is_strict) return elements;
    const Fact *each =
        visit_under(checker, elements->taint, function, fact_part(builder, elements, 0), 0);
    return fact_of_parts(builder, *elements, &each, 1);
  }
  const Fact *each = visit_under(checker, elements->taint, function,
                                 fact_part(builder, elements, 0), (double)elements->length);
  return fact_of_parts(builder, (Fact){elements->taint, .length = elements->length}, &each, 1);
}

/* Widens the carry until a step keeps it. Only that last visit's mechanisms count. */
static const Fact *visit_fold(Checker *checker, const Node *call, bool scan) {
  Builder *builder = checker->builder;
  const Fact *elements = operand_fact(checker, call, 0), *carry = operand_fact(checker, call, 1),
             *step;
  for (size_t spent = checker->mechanisms->count;;) {
    checker->mechanisms->count = spent;
    const Fact *pair = fact_of_parts(builder, (Fact){0},
                                     (const Fact *[]){carry, fact_part(builder, elements, 0)}, 2);
    step = visit_under(checker, elements->taint, call_operand(call, 2), pair,
                       (double)elements->length);
    const Fact *next = scan ? fact_part(builder, step, 0) : step;
    if (builder_failed(builder) || fact_covers(carry, next)) break;
    carry = fact_join(builder, carry, next);
  }
  carry = fact_tainted(builder, carry, through(checker, elements->taint, call));
  if (!scan) return carry;
  const Fact *output = fact_part(builder, step, 1);
  return fact_of_parts(
      builder, (Fact){0},
      (const Fact *[]){
          carry,
          fact_of_parts(builder, (Fact){elements->taint, .length = elements->length}, &output, 1)},
      2);
}

/* Only the strict check needs sizes. */
static const Fact *follow_sequence(Checker *checker, const Node *call,
                                   const Fact *const *operands) {
  return checker->demands.is_strict && !builder_failed(checker->builder)
             ? sequences_follow(checker->builder, call, operands)
             : NULL;
}

static const Fact *visit_unstack(Checker *checker, const Node *call) {
  const Shape *shape = &type_leaf(call->call.argument->type, 0)->shape;
  const Fact *given = operand_fact(checker, call, 0), *rows = plain(checker, fact_total(given)),
             *followed = follow_sequence(checker, call, &given);
  if (followed != NULL) return followed;
  if (checker->demands.is_strict &&
      (checker->runs_by_data || rows->taint.exposure != EXPOSES_NOTHING))
    refuse_failure(checker, call);
  if (shape->rank < 1 || shape->dims[0] == UNKNOWN) return rows;
  return fact_of_parts(checker->builder, (Fact){.length = shape->dims[0]}, &rows, 1);
}

/* NULL if the call is not a sound use of the mechanism for examples. */
static const Fact *visit_private(Checker *checker, const Node *call) {
  const Fact *given = operand_fact(checker, call, 0);
  double number = private_literal(call_operand(call, 1));
  if (checker->demands.unit != UNIT_EXAMPLE || checker->repeats == 0 ||
      !(number >= 0 && number < INFINITY))
    return NULL;
  if (node_called_op(call) == &op_private_sample) {
    Sample *sample = given->is_data ? builder_allocate(checker->builder, 1, sizeof *sample) : NULL;
    if (sample == NULL) return NULL;
    *sample = (Sample){fmin(number, 1), checker->run, false};
    const Fact *example =
        failures_example(checker->builder, call->type->member, checker->demands.class_count);
    return fact_of_parts(checker->builder,
                         (Fact){through(checker, given->taint, call), .sample = sample}, &example,
                         checker->demands.is_strict);
  }
  if (checker->demands.is_strict && !type_is_tensors(call->type, 1U << DTYPE_FLOAT32)) {
    checker->builder->span = call->span;
    builder_fail(checker->builder, "privacy",
                 "private_sum is in float64, whose last bits could tell the noise from the sum");
    builder_hint(checker->builder, "cast its terms to float32");
  }
  if (given->sample == NULL || given->sample->used || given->sample->run != checker->run)
    return NULL;
  given->sample->used = true;
  return spend(checker, (Mechanism){number, checker->repeats, given->sample->rate});
}

/* Anything else may depend on all that it is given, but for sizes that its types already show. */
static const Fact *visit_other(Checker *checker, const Node *call) {
  const Op *op = node_called_op(call);
  const Fact *operands[MAX_PARAMETERS];
  Taint taint = op == NULL && call->call.argument != NULL
                    ? fact_total(visit(checker, call->call.argument))
                    : (Taint){0};
  for (size_t i = 0; op != NULL && i < op_parameter_count(op); i++) {
    operands[i] = operand_fact(checker, call, i);
    if (op->parameters[i].kind != PARAMETER_SHAPE || !call_operand(call, i)->type->known)
      taint = taint_join(taint, fact_total(operands[i]));
  }
  const Fact *followed = op != NULL ? follow_sequence(checker, call, operands) : NULL;
  if (followed != NULL) return followed;
  Fact fact = {.taint =
                   op == NULL || op->kind == OP_TENSOR ? taint : through(checker, taint, call)};
  if (checker->demands.is_strict && !builder_failed(checker->builder) &&
      (op == NULL ||
       !failures_excluded(checker->builder, call, operands, checker->runs_by_data, &fact)) &&
      (checker->runs_by_data || taint.exposure != EXPOSES_NOTHING))
    refuse_failure(checker, call);
  return fact_create(checker->builder, fact);
}

static const Fact *visit_call(Checker *checker, const Node *call) {
  const Op *op = node_called_op(call);
  OpKind kind = op != NULL ? op->kind : OP_LOCAL;
  if (op == &op_print) return plain(checker, (Taint){0});
  if (kind == OP_IDENTITY) return operand_fact(checker, call, 0);
  if (kind == OP_IF) return visit_if(checker, call);
  if (kind == OP_MAP) return visit_map(checker, call);
  if (kind == OP_REDUCE || kind == OP_SCAN) return visit_fold(checker, call, kind == OP_SCAN);
  if (op == &op_unstack) return visit_unstack(checker, call);
  const Fact *sound =
      op == &op_private_sample || op == &op_private_sum ? visit_private(checker, call) : NULL;
  return sound != NULL ? sound : visit_other(checker, call);
}

static const Fact *visit_struct(Checker *checker, const Node *node) {
  const Fact **fields = builder_allocate(checker->builder, node->type->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < node->type->count; i++)
    fields[i] = visit(checker, node->fields[i]);
  return fact_create(checker->builder, (Fact){.parts = fields, .count = node->type->count});
}

static void visit_locals(Checker *checker, const Local *locals, size_t count) {
  for (size_t i = 0; i < count && !builder_failed(checker->builder); i++)
    bind(checker, locals[i].variable, visit(checker, locals[i].value));
}

static const Fact *visit(Checker *checker, const Node *node) {
  /* What prints is run although it gives nothing, so it can still fail or spend. */
  if (builder_failed(checker->builder) || (node->type->leaf_count == 0 && !node->prints))
    return plain(checker, (Taint){0});
  switch (node->kind) {
  case NODE_REFERENCE: return map_get(&checker->facts, node->reference);
  case NODE_SELECTION:
    return fact_part(checker->builder, visit(checker, node->selection.source),
                     node->selection.index);
  case NODE_STRUCT: return visit_struct(checker, node);
  case NODE_CALL: return visit_call(checker, node);
  case NODE_LAMBDA:
    return plain(checker, fact_total(visit_function(checker, node, plain(checker, (Taint){0}), 0)));
  case NODE_BLOCK:
    visit_locals(checker, node->block.locals, node->block.count);
    return visit(checker, node->block.result);
  case NODE_EXTERNAL: return plain(checker, (Taint){.exposure = EXPOSES_OTHERS});
  case NODE_LITERAL:
    if (!checker->demands.is_strict) break;
    return fact_create(checker->builder, (Fact){.bounds = bounds_of_constant(node->literal.value)});
  case NODE_INTRINSIC:
  case NODE_PARAMETER:
  case NODE_PLACEMENT: break;
  }
  return plain(checker, (Taint){0});
}

/* ---- Stages ---- */

static const Fact *client_fact(Checker *checker, const Type *type) {
  if (checker->demands.unit == UNIT_CLIENT || type->kind == TYPE_SEQUENCE)
    return fact_create(checker->builder, (Fact){{.exposure = EXPOSES_OWN}, .is_data = true});
  const Fact **fields = builder_allocate(checker->builder, type->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = client_fact(checker, type->fields[i].type);
  return fact_create(checker->builder, (Fact){.parts = fields, .count = type->count});
}

/* For clients, even a total of constants tells who took part. */
static const Fact *visit_exchange(Checker *checker, const Exchange *exchange) {
  const Op *op = node_called_op(exchange->call);
  Taint taint = {0};
  for (size_t i = 0; i < op_parameter_count(op); i++)
    taint = taint_join(taint, fact_total(visit(checker, exchange->operands[i])));
  if (checker->demands.is_strict && taint.exposure != EXPOSES_NOTHING && op->secure)
    refuse_failure(checker, exchange->call);
  if (checker->demands.unit == UNIT_EXAMPLE || op->kind == OP_FEDERATED_SELECT)
    return plain(checker, through(checker, taint, exchange->call));
  const Op *wanted =
      checker->demands.distrusts_server ? &op_federated_shared_sum : &op_federated_private_sum;
  double deviation = op == wanted ? private_literal(exchange->operands[1]) : NAN;
  if (deviation >= 0 && deviation < INFINITY && taint.exposure <= EXPOSES_OWN)
    return spend(checker, (Mechanism){deviation, 1, 1});
  if (checker->demands.distrusts_server && taint.exposure != EXPOSES_NOTHING &&
      checker->exact == NULL)
    checker->exact = exchange->call;
  return plain(checker, through(checker, (Taint){EXPOSES_OTHERS, taint.trail}, exchange->call));
}

static void visit_exchanges(Checker *checker, const ExchangeList *exchanges) {
  for (size_t i = 0; i < exchanges->count; i++)
    bind(checker, exchanges->items[i].result, visit_exchange(checker, &exchanges->items[i]));
}

static void describe_trail(const Trail *trail, int left, Text *text) {
  if (trail == NULL) return;
  if (left > 1) describe_trail(trail->before, left - 1, text);
  char position[200] = "";
  if (trail->call->span.source != NULL) span_position(trail->call->span, position, sizeof position);
  text_add(text, "\n  through %s%s%s", node_called_op(trail->call)->name,
           position[0] != '\0' ? " at " : "", position);
}

/* Follows the fields that are to blame. */
static void name_member(const Type *type, const Fact *fact, Text *text) {
  for (size_t i = 0; i < fact->count && i < type->count; i++) {
    if (fact_total(fact->parts[i]).exposure != fact_total(fact).exposure ||
        type->fields[i].name == NULL)
      continue;
    text_add(text, ".%s", type->fields[i].name);
    name_member(type->fields[i].type, fact->parts[i], text);
    return;
  }
}

static void refuse(Checker *checker, const Type *result, size_t leaf, const Port *port) {
  const Fact *fact = visit(checker, port->atom);
  Taint taint = fact_total(fact);
  Text text = {0};
  text_add(&text, "the result");
  for (const Type *type = result; type->kind == TYPE_STRUCT;) {
    const Field *field = type->fields;
    while (leaf >= field->first_leaf + field->type->leaf_count) field++;
    if (field->name != NULL) text_add(&text, "%s%s", type == result ? "'s " : ".", field->name);
    leaf -= field->first_leaf;
    type = field->type;
  }
  name_member(port->atom->type, fact, &text);
  text_add(&text, " depends on clients' data that no private sum has covered");
  describe_trail(taint.trail, 6, &text);
  if (taint.trail != NULL) checker->builder->span = taint.trail->call->span;
  builder_fail(checker->builder, "privacy", "%s", text.items != NULL ? text.items : "");
  builder_hint(checker->builder, "%s",
               checker->demands.unit == UNIT_CLIENT
                   ? "send all that the server keeps through the aggregator, and end that with the "
                     "mean; medians cannot be covered, and nor can running statistics, so replace "
                     "each batch norm with a group norm"
                   : "read the data only through parts.gradient, and use a model with no running "
                     "statistics");
  memory_free(text.items);
}

static void check_outputs(Checker *checker, const Stages *stages, size_t exempt) {
  const Type *result = stages->lambda->type->result;
  const Field *spared = exempt < result->count ? &result->fields[exempt] : NULL;
  for (size_t i = 0; i < stages->outputs.count && !builder_failed(checker->builder); i++) {
    if (spared != NULL && i >= spared->first_leaf &&
        i < spared->first_leaf + spared->type->leaf_count)
      continue;
    const Port *port = &stages->outputs.items[i];
    Taint taint = fact_total(visit(checker, port->atom));
    bool stays = checker->demands.unit == UNIT_CLIENT && type_varies(port->type);
    if (taint.exposure > (stays ? EXPOSES_OWN : EXPOSES_NOTHING)) refuse(checker, result, i, port);
  }
}

static void refuse_exact(Checker *checker) {
  if (checker->exact == NULL || builder_failed(checker->builder)) return;
  checker->builder->span = checker->exact->span;
  builder_fail(checker->builder, "privacy",
               "%s would show the coordinator a sum of the sites' data with no noise",
               node_called_op(checker->exact)->name);
  builder_hint(checker->builder,
               "leave that sum out, or trust the coordinator with --central-noise");
}

bool mechanism_check(Builder *builder, const Node *lambda, Demands demands,
                     Mechanisms *mechanisms) {
  const Stages *stages = compile_plain_stages(builder, compile_expand(builder, lambda));
  if (stages == NULL) return false;
  Checker checker = {builder, demands, .mechanisms = mechanisms, .repeats = 1};
  for (size_t i = 0; i < stages->inputs.count; i++) {
    const Port *port = &stages->inputs.items[i];
    bind(&checker, port->atom->reference,
         port->home.at_clients ? client_fact(&checker, port->atom->type)
                               : plain(&checker, (Taint){0}));
  }
  for (const Stage *stage = stages->stages.items;
       stage < stages->stages.items + stages->stages.count; stage++) {
    visit_locals(&checker, stage->server.items, stage->server.count);
    visit_exchanges(&checker, &stage->selects);
    visit_locals(&checker, stage->clients.items, stage->clients.count);
    visit_exchanges(&checker, &stage->aggregations);
  }
  check_outputs(&checker, stages, demands.exempt);
  refuse_exact(&checker);
  map_destroy(&checker.facts);
  return !builder_failed(builder);
}
