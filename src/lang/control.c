/* Branches and loops: followed when compiling if they can be, and otherwise recorded. */
#include "lang/workspace.h"
#include "ops/core.h"

typedef struct {
  const Expression *expression;
  Frame *frame;
} Branch;

static const Term *run_branch(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)arguments;
  const Branch *branch = function->state;
  return evaluate(workspace, branch->expression, branch->frame);
}

static const Term *branch_function(Workspace *workspace, const Branch *branch) {
  return term_function(workspace, (Function){.run = run_branch, .state = branch});
}

static void *refuse_condition(Workspace *workspace, const Term *condition) {
  Builder *builder = workspace->builder;
  builder_fail(builder, condition->placed ? "placement" : "type",
               "a condition should be one bool, but this is %s", describe(workspace, condition));
  if (condition->placed) return builder_hint(builder, "put the 'if' inside federated_map");
  return builder_hint(builder, "compare it, as in 'x != 0'; to choose element by element, use "
                               "select(condition, a, b)");
}

static const Term *record_if(Workspace *workspace, const Expression *branch, const Term *condition,
                             Frame *frame) {
  Builder *builder = workspace->builder;
  if (!term_is_node(condition, TYPE_TENSOR) || condition->node->type->shape.dtype != DTYPE_BOOL ||
      condition->node->type->shape.rank != 0)
    return refuse_condition(workspace, condition);
  if (branch->branch.otherwise == NULL) {
    builder_fail(builder, "run-time",
                 "this is known only at run time, so the 'if' needs an 'else'");
    return builder_hint(builder, "give both branches a value; 'fail' checks only what is known "
                                 "when compiling");
  }
  Branch then = {branch->branch.then, frame}, otherwise = {branch->branch.otherwise, frame};
  point_at(workspace, branch->span);
  return op_on(workspace, &op_if_else, condition, branch_function(workspace, &then),
               branch_function(workspace, &otherwise));
}

const Term *evaluate_if(Workspace *workspace, const Expression *branch, Frame *frame) {
  for (; branch != NULL && branch->kind == EXPRESSION_IF; branch = branch->branch.otherwise) {
    const Term *condition = evaluate(workspace, branch->branch.condition, frame);
    if (condition == NULL) return NULL;
    if (condition->kind != TERM_BOOL) return record_if(workspace, branch, condition, frame);
    if (condition->truth) return evaluate(workspace, branch->branch.then, frame);
  }
  return branch != NULL ? evaluate(workspace, branch, frame) : term_nothing(workspace);
}

/* The first value of a loop's state, which is its body's first parameter. */
static const Term *evaluate_start(Workspace *workspace, const Expression *loop, Frame *frame) {
  const Term *start = evaluate(workspace, loop->loop.start, frame);
  return conform_binding(workspace, loop->loop.body->parameters, start);
}

static bool is_sequence(const Term *term) {
  if (term_is_node(term, TYPE_FEDERATED)) return term->node->type->member->kind == TYPE_SEQUENCE;
  return term_is_node(term, TYPE_SEQUENCE);
}

static const Term *unroll(Workspace *workspace, const Term *items, const Term *body,
                          const Term *state) {
  if (workspace_failed(workspace)) return NULL;
  if (state != NULL) {
    for (size_t i = 0; i < items->count && state != NULL; i++)
      state = call_on(workspace, body, state, items->items[i]);
    return state;
  }
  const Term **results = terms_allocate(workspace, items->count);
  for (size_t i = 0; results != NULL && i < items->count; i++)
    results[i] = call_on(workspace, body, items->items[i]);
  return term_collect(workspace, TERM_LIST, results, NULL, items->count);
}

const Term *evaluate_for(Workspace *workspace, const Expression *loop, Frame *frame) {
  const Term *items = evaluate(workspace, loop->loop.items, frame);
  if (items == NULL) return NULL;
  bool recorded = is_sequence(items);
  if (!recorded) items = term_items(workspace, items, "'for'");
  const Term *start = loop->loop.start != NULL ? evaluate_start(workspace, loop, frame) : NULL;
  const Term *body = closure_create(workspace, loop->loop.body, frame);
  point_at(workspace, loop->span);
  if (!recorded) return unroll(workspace, items, body, start);
  return start != NULL ? op_on(workspace, &op_sequence_reduce, items, start, body)
                       : op_on(workspace, &op_sequence_map, body, items);
}

const Term *evaluate_while(Workspace *workspace, const Expression *loop, Frame *frame) {
  const Term *start = evaluate_start(workspace, loop, frame);
  point_at(workspace, loop->span);
  return op_on(workspace, &op_while_loop, start,
               closure_create(workspace, loop->loop.condition, frame),
               closure_create(workspace, loop->loop.body, frame));
}
