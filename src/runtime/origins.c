#include "runtime/origins.h"

#include <math.h>

#include "ir/op.h"
#include "kernels/dispatch.h"
#include "ops/tensor.h"

/* The flaws of a number. Sets of them are bit masks. */
enum { FLAW_NAN, FLAW_ABOVE, FLAW_BELOW, FLAW_COUNT };
enum { NANS = 1 << FLAW_NAN, INFINITIES = 1 << FLAW_ABOVE | 1 << FLAW_BELOW };

/* What is known of a tensor. */
typedef struct {
  Value *tensor; /* holds the data */
  Origin *origins[FLAW_COUNT];
  Origin *verdict;    /* see origins_find */
  const char *weight; /* it is that weight, or a later value of it */
  const char *after;  /* the last weight that went into it, on the way forward */
} Note;

static void note_destroy(void *state) {
  value_release(((Note *)state)->tensor);
  memory_free(state);
}

static const Backing noted = {.destroy = note_destroy};

static const Note *note_of(const Value *value) {
  static const Note none = {0};
  return value->backing == &noted ? value->state : &none;
}

static Value *with_note(Value *tensor, Note note, Error *error) {
  Note *kept = memory_allocate(1, sizeof *kept, error);
  if (kept == NULL) return NULL;
  *kept = note;
  kept->tensor = value_retain(tensor);
  Value *view = value_backed(VALUE_TENSOR, tensor->count, &noted, kept, error);
  if (view == NULL) return NULL;
  view->dtype = tensor->dtype;
  view->rank = tensor->rank;
  view->dims = tensor->dims;
  view->data = tensor->data;
  return view;
}

/* ---- Flaws ---- */

/* Anything but a real float counts as 1. */
static double number_at(const Value *tensor, size_t index) {
  if (tensor->dtype == DTYPE_FLOAT32) return ((const float *)tensor->data)[index];
  if (tensor->dtype == DTYPE_FLOAT64) return ((const double *)tensor->data)[index];
  double number = 1;
  const void *element = (const char *)tensor->data + index * dtype_size(tensor->dtype);
  if (dtype_in(tensor->dtype, DTYPES_HALF))
    cast_loop(tensor->dtype, DTYPE_FLOAT64)(1, &number, &element, 0);
  return number;
}

static size_t flaw_of(double number) {
  return isnan(number) ? FLAW_NAN : number > 0 ? FLAW_ABOVE : FLAW_BELOW;
}

static unsigned flaws_in_number(double number) {
  return isfinite(number) ? 0 : 1U << flaw_of(number);
}

static unsigned flaws_in(const Value *tensor) {
  unsigned flaws = 0;
  if (dtype_in(tensor->dtype, DTYPES_FLOAT | DTYPES_HALF))
    for (size_t i = 0; i < tensor->count; i++) flaws |= flaws_in_number(number_at(tensor, i));
  return flaws;
}

/* Which of the operands' flaws account for that flaw of a result. */
static unsigned explaining(size_t flaw, unsigned present) {
  return (present >> flaw & 1) != 0 ? 1U << flaw : present & INFINITIES;
}

static Origin *likelier(Origin *a, Origin *b) {
  if (a == NULL || b == NULL) return a != NULL ? a : b;
  return (a->kind != b->kind ? a->kind > b->kind : a->serial <= b->serial) ? a : b;
}

/* ---- One call ---- */

typedef struct {
  Origins *origins;
  const Node *call;
  const char *weight, *after; /* of the operands */
  /* By flaw of the result: */
  Origin *inherited[FLAW_COUNT];
  bool is_made[FLAW_COUNT], is_made_at_zero[FLAW_COUNT];
  Error *error;
} Blame;

static Origin *new_origin(const Blame *blame, OriginKind kind, size_t flaw) {
  Origin origin = {kind,
                   blame->call,
                   flaw == FLAW_NAN,
                   .weight = blame->weight != NULL ? blame->weight : blame->after,
                   .reads_weight = blame->weight != NULL,
                   .serial = ++blame->origins->serial};
  return arena_copy(&blame->origins->arena, &origin, 1, sizeof origin, blame->error);
}

/* The operand's `flaws` account for that flaw of the result. */
static void inherit(Blame *blame, size_t flaw, const Value *operand, unsigned flaws) {
  for (size_t own = 0; own < FLAW_COUNT; own++) {
    if ((flaws >> own & 1) == 0) continue;
    Origin *origin = note_of(operand)->origins[own];
    if (origin == NULL) origin = new_origin(blame, ORIGIN_GIVEN, own);
    if (origin != NULL && flaw == FLAW_NAN && !origin->is_nan && origin->kind != ORIGIN_COMPUTED) {
      const Origin *infinity = origin;
      origin = new_origin(blame, ORIGIN_COMPUTED, FLAW_NAN);
      if (origin != NULL) origin->infinity = infinity;
    }
    blame->inherited[flaw] = likelier(blame->inherited[flaw], origin);
  }
}

static void settle(const Blame *blame, Note *note) {
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++) {
    Origin *own = blame->is_made[flaw]           ? new_origin(blame, ORIGIN_COMPUTED, flaw)
                  : blame->is_made_at_zero[flaw] ? new_origin(blame, ORIGIN_AT_ZERO, flaw)
                                                 : NULL;
    Origin *origin = note->origins[flaw] = likelier(blame->inherited[flaw], own);
    if (origin != NULL && origin->weight == NULL) origin->weight = blame->weight;
  }
}

/* The element of the operand that broadcasting puts at that index of the result. */
static size_t broadcast_index(const Value *operand, const Value *result, size_t index) {
  if (operand->count == result->count) return index;
  size_t own = 0, stride = 1;
  for (int back = 1; back <= operand->rank; back++) {
    size_t size = (size_t)result->dims[result->rank - back];
    if (operand->dims[operand->rank - back] > 1) own += index % size * stride;
    stride *= (size_t)operand->dims[operand->rank - back];
    index /= size;
  }
  return own;
}

static void blame_elements(Blame *blame, Value *const *operands, const Value *result) {
  const Op *op = node_called_op(blame->call);
  size_t count = op_parameter_count(op);
  unsigned blamed[FLAW_COUNT][MAX_PARAMETERS] = {0};
  for (size_t index = 0; index < result->count; index++) {
    if (isfinite(number_at(result, index))) continue;
    size_t flaw = flaw_of(number_at(result, index)), first = 0, end = count;
    if (op == &op_select) {
      first = value_integer(operands[0], broadcast_index(operands[0], result, index)) != 0 ? 1 : 2;
      end = first + 1;
    }
    unsigned flaws[MAX_PARAMETERS], present = 0;
    bool has_zero = false;
    for (size_t i = first; i < end; i++) {
      double number = number_at(operands[i], broadcast_index(operands[i], result, index));
      present |= flaws[i] = flaws_in_number(number);
      has_zero |= number == 0;
    }
    unsigned causes = explaining(flaw, present);
    for (size_t i = first; i < end; i++) blamed[flaw][i] |= flaws[i] & causes;
    if (causes == 0)
      (has_zero && flaw != FLAW_NAN ? blame->is_made_at_zero : blame->is_made)[flaw] = true;
  }
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++)
    for (size_t i = 0; i < count; i++) inherit(blame, flaw, operands[i], blamed[flaw][i]);
}

static void blame_tensors(Blame *blame, Value *const *operands, unsigned found) {
  const Op *op = node_called_op(blame->call);
  unsigned flaws[MAX_PARAMETERS] = {0}, present = 0;
  for (size_t i = 0; i < op_parameter_count(op); i++)
    if (op->parameters[i].kind == PARAMETER_VALUE) present |= flaws[i] = flaws_in(operands[i]);
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++) {
    if ((found >> flaw & 1) == 0) continue;
    unsigned causes = explaining(flaw, present);
    blame->is_made[flaw] = causes == 0;
    for (size_t i = 0; i < op_parameter_count(op); i++)
      inherit(blame, flaw, operands[i], flaws[i] & causes);
  }
}

static Origin *worst_origin(const Note *note) {
  return likelier(note->origins[FLAW_NAN],
                  likelier(note->origins[FLAW_ABOVE], note->origins[FLAW_BELOW]));
}

static Origin *verdict_of(const Op *op, Value *const *operands, const Value *result) {
  bool is_false = result->dtype == DTYPE_BOOL && value_integer(result, 0) == 0;
  Origin *own = NULL, *earlier = NULL;
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    if (is_false) own = likelier(own, worst_origin(note_of(operands[i])));
    earlier = likelier(earlier, note_of(operands[i])->verdict);
  }
  return own != NULL ? own : earlier;
}

/* A weight stays one when it is laid out anew, and through a step of training. An activation never
 * has a weight's type, since the number of its rows is not known when compiling. */
static void follow_weights(Blame *blame, Value *const *operands, const Value *result, Note *note) {
  const Node *call = blame->call;
  const Op *op = node_called_op(call);
  size_t value_count = 0;
  for (size_t i = 0; i < op_parameter_count(op); i++)
    value_count += op->parameters[i].kind == PARAMETER_VALUE;
  bool is_backward = call->span.source != NULL && call->span.source->gradient_of != NULL;
  for (size_t i = op_parameter_count(op); i-- > 0;) {
    const Node *operand = call_operand(call, i);
    const Note *own = note_of(operands[i]);
    const char *weight = operand->kind == NODE_PARAMETER ? operand->frozen->name : own->weight;
    if (own->after != NULL && !is_backward) blame->after = own->after;
    if (weight == NULL) continue;
    blame->weight = weight;
    if (op->parameters[i].kind == PARAMETER_VALUE && call->type->known && result->rank > 0 &&
        (value_count == 1 ? operands[i]->count == result->count : operand->type == call->type))
      note->weight = weight;
  }
  if (!is_backward) note->after = blame->weight != NULL ? blame->weight : blame->after;
}

static Value *note_tensor(Blame *blame, Value *argument, Value *result) {
  const Op *op = node_called_op(blame->call);
  Value *const *operands = op_parameter_count(op) == 1 ? &argument : argument->items;
  if (result == operands[0]) return value_retain(result);
  Note note = {0};
  follow_weights(blame, operands, result, &note);
  unsigned flaws = flaws_in(result);
  if (flaws != 0 && op->element != ELEMENT_NONE)
    blame_elements(blame, operands, result);
  else if (flaws != 0)
    blame_tensors(blame, operands, flaws);
  else if (result->rank == 0)
    note.verdict = verdict_of(op, operands, result);
  settle(blame, &note);
  return with_note(result, note, blame->error);
}

/* ---- Calls on whole values, such as stack and federated_sum ---- */

/* The fields that lead to a tensor of the result. With one operand, they lead to its sources too.
 */
typedef struct {
  size_t fields[MAX_TYPE_DEPTH], count;
  bool fits_argument;
} Path;

static void merge_notes(const Value *value, const size_t *fields, size_t count, Note *all) {
  const Note *own = note_of(value);
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++)
    all->origins[flaw] = likelier(all->origins[flaw], own->origins[flaw]);
  all->verdict = likelier(all->verdict, own->verdict);
  if (value->kind == VALUE_STRUCT && count > 0 && *fields < value->count)
    merge_notes(value->items[*fields], fields + 1, count - 1, all);
  else
    for (size_t i = 0; value->items != NULL && i < value->count; i++)
      merge_notes(value->items[i], fields, count, all);
}

static Value *note_leaf(Blame blame, const Value *argument, Value *tensor, const Path *path) {
  unsigned flaws = flaws_in(tensor), present = 0;
  if (flaws == 0 && tensor->rank > 0) return value_retain(tensor);
  Note sources = {0};
  if (argument != NULL)
    merge_notes(argument, path->fields, path->fits_argument ? path->count : 0, &sources);
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++)
    present |= (unsigned)(sources.origins[flaw] != NULL) << flaw;
  Note note = {.verdict = sources.verdict};
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++) {
    if ((flaws >> flaw & 1) == 0) continue;
    unsigned causes = explaining(flaw, present);
    /* What only moves a flaw that has no origin leaves it as it was given. */
    const Op *op = node_called_op(blame.call);
    blame.is_made[flaw] = causes == 0 && (op == NULL || op->kind != OP_LOCAL);
    for (size_t own = 0; own < FLAW_COUNT; own++)
      if ((causes >> own & 1) != 0)
        blame.inherited[flaw] = likelier(blame.inherited[flaw], sources.origins[own]);
  }
  settle(&blame, &note);
  return with_note(tensor, note, blame.error);
}

static Value *note_parts(const Blame *blame, const Value *argument, Value *value, Path *path) {
  if (value->kind == VALUE_TENSOR && value->backing != &noted)
    return note_leaf(*blame, argument, value, path);
  if (value->items == NULL) return value_retain(value);
  Value *copy = value_container(value->kind, value->count, blame->error);
  if (copy == NULL) return NULL;
  copy->placement = value->placement;
  copy->all_equal = value->all_equal;
  bool is_step = value->kind == VALUE_STRUCT && path->count < MAX_TYPE_DEPTH;
  path->count += is_step;
  for (size_t i = 0; copy != NULL && i < value->count; i++) {
    if (is_step) path->fields[path->count - 1] = i;
    copy = value_fill(copy, i, note_parts(blame, argument, value->items[i], path));
  }
  path->count -= is_step;
  return copy;
}

static const char *line_of(Span span) {
  const char *start = span.source->text + span.offset;
  while (start > span.source->text && start[-1] != '\n') start--;
  return start;
}

static Value *after_call(Watcher *watcher, const Node *call, Value *argument, Value *result,
                         Error *error) {
  Origins *origins = (Origins *)watcher;
  const Op *op = node_called_op(call);
  if (call->span.source != NULL && call->span.source->gradient_of != NULL &&
      !map_put(&origins->differentiated, line_of(call->span), origins, error))
    return NULL;
  Blame blame = {origins, call, .error = error};
  Value *given;
  if (op != NULL && op->kind == OP_TENSOR)
    given = note_tensor(&blame, argument, result);
  else if (op == NULL || op->kind == OP_LOCAL || op->kind == OP_FEDERATED_AGGREGATE)
    given = note_parts(&blame, argument, result,
                       &(Path){.fits_argument = op != NULL && op_parameter_count(op) == 1});
  else
    given = value_retain(result);
  if (error->status == HANSA_OK) return given;
  value_release(given);
  return NULL;
}

void origins_destroy(Origins *origins) {
  map_destroy(&origins->differentiated);
  arena_destroy(&origins->arena);
}

Value *origins_name_weight(Origins *origins, Value *tensor, const char *name, Error *error) {
  Blame blame = {origins, .weight = name, .error = error};
  Note note = {.weight = name};
  unsigned flaws = flaws_in(tensor);
  for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++) blame.is_made[flaw] = (flaws >> flaw & 1) != 0;
  settle(&blame, &note);
  return error->status == HANSA_OK ? with_note(tensor, note, error) : NULL;
}

Value *origins_call(Origins *origins, const Node *lambda, Value *argument, Error *error) {
  origins->watcher.after_call = after_call;
  return reference_watch(lambda, argument, &origins->watcher, error);
}

const Origin *origins_find(const Value *tensor) {
  const Origin *origin = worst_origin(note_of(tensor));
  return origin != NULL ? origin : note_of(tensor)->verdict;
}

bool origins_is_forward(const Origins *origins, const Node *call) {
  return call->span.source != NULL && call->span.source->gradient_of == NULL &&
         map_get(&origins->differentiated, line_of(call->span)) != NULL;
}
