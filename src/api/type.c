#include "api/api.h"
#include "types/notation.h"

HansaStatus hansa_type_parse(HansaRuntime *runtime, const char *text, const HansaType **out,
                             HansaError *error) {
  Error cause = {0};
  return result_export(
      given(runtime && text && out, &cause) ? type_parse(runtime->types, text, &cause) : NULL,
      (void *)out, &cause, error);
}

HansaStatus hansa_type_print(const HansaType *type, char **out, HansaError *error) {
  Error cause = {0};
  Text text = {0};
  if (!given(type && out, &cause)) return result_export(NULL, (void *)out, &cause, error);
  type_print(inner_type(type), &text);
  return result_export(text_finish(&text, &cause), (void *)out, &cause, error);
}

static const Type *assemble(Types *types, const Type *like, const Field *parts, size_t count,
                            Error *error) {
  if (like->kind == TYPE_STRUCT) return type_struct(types, parts, count, error);
  if (like->kind == TYPE_FUNCTION && (count == 1 || count == 2))
    return type_function(types, count == 2 ? parts[1].type : NULL, parts[0].type, error);
  if (like->kind == TYPE_SEQUENCE && count == 1) return type_sequence(types, parts[0].type, error);
  if (like->kind == TYPE_FEDERATED && count == 1)
    return type_federated(types, parts[0].type, like->placement, like->all_equal, error);
  error_set(error, HANSA_USAGE_ERROR, "a type like %s cannot have %zu parts", type_label(like).text,
            count);
  return NULL;
}

HansaStatus hansa_type_assemble(HansaRuntime *runtime, const HansaType *like,
                                const HansaType *const *parts, const char *const *names,
                                size_t count, const HansaType **out, HansaError *error) {
  Error cause = {0};
  Field *fields = given(runtime && like && (parts || count == 0) && out, &cause)
                      ? memory_allocate(count, sizeof *fields, &cause)
                      : NULL;
  bool ok = fields != NULL;
  for (size_t i = 0; ok && i < count; i++) {
    fields[i] = (Field){names != NULL ? names[i] : NULL, inner_type(parts[i]), 0};
    ok = given(parts[i], &cause);
  }
  const Type *type = ok ? assemble(runtime->types, inner_type(like), fields, count, &cause) : NULL;
  memory_free(fields);
  return result_export(type, (void *)out, &cause, error);
}

_Static_assert((int)TYPE_FEDERATED == HANSA_FEDERATED && (int)TYPE_PLACEMENT == HANSA_PLACEMENT,
               "the kinds are numbered alike");

HansaKind hansa_type_kind(const HansaType *type) { return (HansaKind)inner_type(type)->kind; }

const HansaType *hansa_type_part(const HansaType *type, size_t index, const char **name) {
  const Type *whole = inner_type(type);
  if (name != NULL) *name = index < whole->count ? whole->fields[index].name : NULL;
  if (index < whole->count) return outer_type(whole->fields[index].type);
  if (whole->kind == TYPE_FUNCTION)
    return outer_type(index == 0 ? whole->result : index == 1 ? whole->parameter : NULL);
  return index == 0 ? outer_type(whole->member) : NULL;
}

HansaShape hansa_type_shape(const HansaType *type) {
  const Shape *shape = &inner_type(type)->shape;
  return inner_type(type)->kind == TYPE_TENSOR
             ? (HansaShape){dtype_name(shape->dtype), shape->rank, shape->dims}
             : (HansaShape){0};
}

const char *hansa_type_placement(const HansaType *type, bool *all_equal) {
  if (all_equal != NULL) *all_equal = inner_type(type)->all_equal;
  return inner_type(type)->kind == TYPE_FEDERATED ? inner_type(type)->placement->name : NULL;
}

bool hansa_type_accepts(const HansaType *target, const HansaType *source) {
  return type_accepts(inner_type(target), inner_type(source));
}
