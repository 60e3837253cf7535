/* Steps that run other routines: branches and loops. */
#include <string.h>

#include "base/threads/sharing.h"
#include "runtime/plan/plan.h"

/* Gives the operands after the routine's captures. */
static const Operand *pass_captures(const Plan *plan, const Operand *operands, Routine *routine) {
  for (size_t i = 0; i < routine->captures.count; i++)
    routine->inputs[routine->parameter_count + i] = operand_view(plan, &operands[i]);
  return operands + routine->captures.count;
}

/* Copies the view to the result's memory, or boxes it. */
static bool set_result(Plan *plan, const Operand *result, const View *view, Error *error) {
  if (result->rank != UNKNOWN) {
    size_t byte_count = operand_elements(result) * dtype_size(result->dtype);
    void *data = plan->views[result->slot].data;
    if (data != view->data) shared_copy(data, view->data, byte_count);
    return true;
  }
  Value *value = view_value(view, result->dtype, error);
  if (value != NULL) plan->views[result->slot] = view_of(value);
  return value != NULL;
}

static bool run_if(Plan *plan, const Step *step, Error *error) {
  bool first = *(const uint8_t *)plan->views[step->operands->slot].data != 0;
  Routine *branch = step->routines[first ? 0 : 1];
  pass_captures(plan, step->operands + 1 + (first ? 0 : step->routines[0]->captures.count), branch);
  if (!routine_run(branch, error)) return false;
  bool ok = true;
  for (size_t i = 0; ok && i < step->result_count; i++) {
    View view = operand_view(branch->plan, &branch->plan->outputs[i]);
    ok = set_result(plan, &step->results[i], &view, error);
  }
  routine_finish(branch);
  return ok;
}

/* The carry lives in the step's results: copied once here, and from then on updated in place. */
static bool enter_loop(Plan *plan, const Step *step, const Operand *starts, Routine *body,
                       Error *error) {
  for (size_t i = 0; i < body->carried; i++) {
    View start = operand_view(plan, &starts[i]);
    if (!set_result(plan, &step->results[i], &start, error)) return false;
    body->inputs[i] = operand_view(plan, &step->results[i]);
  }
  return true;
}

/* The boxes own what the body now carries, whether or not the loop ended well. */
static void leave_loop(Plan *plan, const Step *step, const Routine *body) {
  for (size_t i = 0; i < body->open_carried.count; i++) {
    size_t leaf = body->open_carried.items[i];
    plan->views[step->results[leaf].slot] = body->inputs[leaf];
  }
}

static bool test_condition(Routine *condition, const Routine *body, bool *again, Error *error) {
  memcpy(condition->inputs, body->inputs, body->carried * sizeof(View));
  if (!routine_run(condition, error)) return false;
  *again = *(const uint8_t *)condition->plan->views[condition->plan->outputs->slot].data != 0;
  routine_finish(condition);
  return true;
}

static bool run_while(Plan *plan, const Step *step, Error *error) {
  Routine *condition = step->routines[0], *body = step->routines[1];
  pass_captures(plan, pass_captures(plan, step->operands + body->carried, condition), body);
  if (!enter_loop(plan, step, step->operands, body, error)) return false;
  bool ok = true, again = true;
  while (ok && again)
    ok = machine_check_cancelled(body->machine, error) &&
         test_condition(condition, body, &again, error) && (!again || routine_advance(body, error));
  leave_loop(plan, step, body);
  return ok;
}

/* `collected` is NULL, or takes what each step gives beside its carry, which has type `output`. */
static bool walk_sequence(Routine *body, const Value *sequence, const Type *element,
                          Value *collected, const Type *output, Error *error) {
  Cursor *cursor = &body->cursor;
  cursor->leaves = body->inputs + body->carried;
  for (;;) {
    cursor->wanted = body->plan != NULL ? body->wanted + body->carried : NULL;
    ReadResult read = sequence_read(sequence, element, cursor, error);
    if (read != READ_ELEMENT) return read == READ_ENDED;
    if (!machine_check_cancelled(body->machine, error) || !routine_advance(body, error))
      return false;
    if (collected == NULL) continue;
    Value *item = value_from_leaves(output, body->outputs + body->carried, error);
    if (item == NULL) return false;
    collected->items[cursor->index - 1] = item;
  }
}

/* Takes the value, which is the loop's last result. NULL fails. */
static bool set_sequence(Plan *plan, const Step *step, Value *sequence) {
  if (sequence != NULL)
    plan->views[step->results[step->routines[0]->carried].slot] = view_of(sequence);
  return sequence != NULL;
}

static bool loop_over(Plan *plan, const Step *step, OpKind kind, const Value *sequence,
                      const Type *element, Error *error) {
  Routine *body = step->routines[0];
  const Type *output = body->lambda->type->result;
  if (kind == OP_SCAN) output = output->fields[1].type;
  Value *collected = NULL;
  if (kind != OP_REDUCE &&
      !set_sequence(plan, step,
                    collected = value_container(VALUE_SEQUENCE, sequence->count, error)))
    return false;
  if (!enter_loop(plan, step, step->operands + 1, body, error)) return false;
  bool ok = walk_sequence(body, sequence, element, collected, output, error);
  cursor_rewind(&body->cursor);
  leave_loop(plan, step, body);
  return ok;
}

static bool run_loop(Plan *plan, const Step *step, Error *error) {
  Routine *body = step->routines[0];
  OpKind kind = node_called_op(step->call)->kind;
  Value *sequence = plan->views[step->operands->slot].value;
  const Type *parameter = body->lambda->type->parameter;
  const Type *element = kind == OP_MAP ? parameter : parameter->fields[1].type;
  pass_captures(plan, step->operands + 1 + body->carried, body);
  if (kind == OP_REDUCE || iterable_source(sequence) == NULL)
    return loop_over(plan, step, kind, sequence, element, error);
  if (kind == OP_MAP && iterable_is_mapped_lazily(sequence))
    return set_sequence(plan, step, routine_map_iterable(body, sequence, error));
  Value *listed = iterable_listed(sequence, element, error);
  bool ok = listed != NULL && loop_over(plan, step, kind, listed, element, error);
  value_release(listed);
  return ok;
}

bool plan_run_control(Plan *plan, const Step *step, Error *error) {
  if (step->kind == STEP_IF) return run_if(plan, step, error);
  return step->kind == STEP_WHILE ? run_while(plan, step, error) : run_loop(plan, step, error);
}
