#include <string.h>

#include "api/api.h"
#include "formats/json_value.h"
#include "formats/protobuf.h"
#include "types/notation.h"
#include "values/iterable.h"

HansaValue *hansa_value_retain(HansaValue *value) {
  return outer_value(value_retain(inner_value(value)));
}

void hansa_value_release(HansaValue *value) { value_release(inner_value(value)); }

/* What the caller lends to a value. */
typedef struct {
  HansaRelease *release;
  void *state;
  HansaLoader *load;
  const Type *member;
  Shape shape;
} Loan;

static void end_loan(void *state) {
  const Loan *loan = state;
  if (loan->release != NULL) loan->release(loan->state);
  memory_free(state);
}

static Value *load_member(void *state, size_t index, Error *error) {
  const Loan *loan = state;
  HansaError message = {{0}};
  HansaValue *made = NULL;
  HansaStatus status = loan->load(loan->state, index, &made, &message);
  Value *member = value_import(status, made, &message, error);
  if (member == NULL || value_check(member, loan->member, error)) return member;
  value_release(member);
  return NULL;
}

/* Ends the loan if it is not `ok`. */
static Value *borrow(bool ok, ValueKind kind, size_t count, Loan loan, Error *error) {
  static const Backing backing = {.load = load_member, .destroy = end_loan};
  Loan *kept = ok ? memory_allocate(1, sizeof *kept, error) : NULL;
  if (kept == NULL && loan.release != NULL) loan.release(loan.state);
  if (kept == NULL) return NULL;
  *kept = loan;
  return value_backed(kind, count, &backing, kept, error);
}

static bool import_shape(HansaShape theirs, Shape *shape, Error *error) {
  *shape =
      (Shape){.dtype = dtype_from_name(theirs.dtype, strlen(theirs.dtype)), .rank = theirs.rank};
  if (shape->dtype == DTYPE_INVALID)
    return fail(error, HANSA_USAGE_ERROR, "there is no dtype '%s'", theirs.dtype);
  for (int axis = 0; axis < theirs.rank && axis < MAX_RANK; axis++)
    shape->dims[axis] = theirs.dims[axis];
  return shape_check(shape, error) &&
         (shape_is_known(shape) ||
          fail(error, HANSA_USAGE_ERROR, "a tensor's sizes must be known"));
}

HansaStatus hansa_value_tensor(HansaShape shape, const void *data, HansaRelease *release,
                               void *state, HansaValue **out, HansaError *error) {
  Error cause = {0};
  Loan loan = {.release = release, .state = state};
  bool ok = given(shape.dtype && (shape.dims || shape.rank <= 0) && out, &cause) &&
            import_shape(shape, &loan.shape, &cause) &&
            given(data || shape_elements(&loan.shape) == 0, &cause);
  if (release == NULL)
    return result_export(ok ? value_tensor_copy(&loan.shape, data, &cause) : NULL, (void *)out,
                         &cause, error);
  Value *value = borrow(ok, VALUE_TENSOR, ok ? shape_elements(&loan.shape) : 0, loan, &cause);
  if (value != NULL) {
    value->dtype = loan.shape.dtype;
    value->rank = loan.shape.rank;
    value->dims = ((Loan *)value->state)->shape.dims;
    value->data = data != NULL ? (void *)data : value->state;
  }
  return result_export(value, (void *)out, &cause, error);
}

static Value *assemble(const Type *type, HansaValue *const *items, size_t count, Error *error) {
  ValueKind kind = type->kind == TYPE_STRUCT     ? VALUE_STRUCT
                   : type->kind == TYPE_SEQUENCE ? VALUE_SEQUENCE
                                                 : VALUE_FEDERATED;
  if (kind == VALUE_STRUCT ? count != type->count
                           : type->member == NULL || (type->all_equal && count != 1)) {
    error_set(error, HANSA_DATA_ERROR, "a value of type %s cannot be made of %zu items",
              type_label(type).text, count);
    return NULL;
  }
  Value *value = value_container(kind, count, error);
  if (value == NULL) return NULL;
  value->placement = type->placement;
  value->all_equal = type->all_equal;
  for (size_t i = 0; value != NULL && i < count; i++)
    value =
        value_fill(value, i, given(items[i], error) ? value_retain(inner_value(items[i])) : NULL);
  return value;
}

HansaStatus hansa_value_assemble(const HansaType *type, HansaValue *const *items, size_t count,
                                 HansaValue **out, HansaError *error) {
  Error cause = {0};
  bool ok = given(type && (items || count == 0) && out, &cause);
  return result_export(ok ? assemble(inner_type(type), items, count, &cause) : NULL, (void *)out,
                       &cause, error);
}

HansaStatus hansa_value_lazy(const HansaType *type, size_t client_count, HansaLoader *load,
                             HansaRelease *release, void *state, HansaValue **out,
                             HansaError *error) {
  Error cause = {0};
  bool ok = given(type && load && out, &cause) &&
            ((type_varies(inner_type(type)) && type_is_at(inner_type(type), &placement_clients)) ||
             fail(&cause, HANSA_USAGE_ERROR, "a lazy value has a type of the form {T}@CLIENTS"));
  Loan loan = {release, state, load, ok ? inner_type(type)->member : NULL, {0}};
  return result_export(borrow(ok, VALUE_FEDERATED, client_count, loan, &cause), (void *)out, &cause,
                       error);
}

HansaStatus hansa_value_iterable(const HansaIterable *source, HansaValue **out, HansaError *error) {
  Error cause = {0};
  HansaIterable own;
  bool ok = struct_import(&own, sizeof own, source, &cause) &&
            given(own.open && own.next && out, &cause) &&
            (own.extent <= HANSA_ENDLESS ||
             fail(&cause, HANSA_USAGE_ERROR, "an iterable's extent must be a HansaExtent"));
  if (!ok && own.release != NULL) own.release(own.state);
  return result_export(ok ? iterable_create(&own, &cause) : NULL, (void *)out, &cause, error);
}

const HansaIterable *hansa_value_source(const HansaValue *value) {
  return iterable_source(inner_value(value));
}

HansaKind hansa_value_kind(const HansaValue *value) {
  static const HansaKind kinds[] = {[VALUE_TENSOR] = HANSA_TENSOR,
                                    [VALUE_STRUCT] = HANSA_STRUCT,
                                    [VALUE_SEQUENCE] = HANSA_SEQUENCE,
                                    [VALUE_FEDERATED] = HANSA_FEDERATED,
                                    [VALUE_FUNCTION] = HANSA_FUNCTION};
  return kinds[inner_value(value)->kind];
}

size_t hansa_value_count(const HansaValue *value) { return inner_value(value)->count; }

const void *hansa_value_data(const HansaValue *value, HansaShape *shape) {
  const Value *tensor = inner_value(value);
  if (shape != NULL)
    *shape = tensor->kind == VALUE_TENSOR
                 ? (HansaShape){dtype_name(tensor->dtype), tensor->rank, tensor->dims}
                 : (HansaShape){0};
  return tensor->data;
}

static Value *item_of(Value *value, size_t index, Error *error) {
  if (value->kind == VALUE_TENSOR || index >= value->count ||
      (value->kind == VALUE_SEQUENCE && value->items == NULL)) {
    error_set(error, HANSA_USAGE_ERROR, "the value has no item %zu", index);
    return NULL;
  }
  return value_member(value, index, error);
}

HansaStatus hansa_value_item(HansaValue *value, size_t index, HansaValue **out, HansaError *error) {
  Error cause = {0};
  return result_export(given(value && out, &cause) ? item_of(inner_value(value), index, &cause)
                                                   : NULL,
                       (void *)out, &cause, error);
}

const HansaType *hansa_value_signature(const HansaValue *value) {
  const Node *function = computation_node(inner_value(value));
  return function != NULL ? outer_type(function->type) : NULL;
}

static char *encode(Types *types, Value *value, const Type *type, HansaEncoding encoding,
                    size_t *length, Error *error) {
  if (computation_node(value) != NULL && encoding == HANSA_PROTOBUF)
    return protobuf_from_node_embedding(types, computation_node(value), length, error);
  if (!given(type, error) || !value_check(value, type, error)) return NULL;
  if (encoding == HANSA_PROTOBUF) return protobuf_from_value(value, type, length, error);
  Text text = {0};
  bool printed = json_print_value(value, type, &text, error);
  *length = text.count;
  if (!printed) memory_free(text.items);
  return printed ? text_finish(&text, error) : NULL;
}

HansaStatus hansa_value_encode(HansaRuntime *runtime, HansaValue *value, const HansaType *type,
                               HansaEncoding encoding, char **out, size_t *length,
                               HansaError *error) {
  Error cause = {0};
  size_t unused = 0;
  char *bytes = given(runtime && value && out, &cause)
                    ? encode(runtime->types, inner_value(value), inner_type(type), encoding,
                             length != NULL ? length : &unused, &cause)
                    : NULL;
  return result_export(bytes, (void *)out, &cause, error);
}

HansaStatus hansa_value_decode(HansaRuntime *runtime, const void *bytes, size_t length,
                               const HansaType *type, HansaEncoding encoding, HansaValue **out,
                               HansaError *error) {
  if (encoding == HANSA_PROTOBUF && (type == NULL || inner_type(type)->kind == TYPE_FUNCTION))
    return hansa_program_decode(runtime, bytes, length, NULL, NULL, out, error);
  Error cause = {0};
  Value *value = NULL;
  if (given(bytes && type && out, &cause))
    value = encoding == HANSA_PROTOBUF ? protobuf_to_value(bytes, length, inner_type(type), &cause)
                                       : json_parse_value(bytes, length, inner_type(type), &cause);
  return result_export(value, (void *)out, &cause, error);
}
