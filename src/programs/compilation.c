#include "programs/compilation.h"

#include <string.h>

#include "base/file.h"
#include "types/notation.h"

bool settings_check(Names settings, Error *error) {
  for (size_t i = 0; i < settings.count; i++)
    if (settings.items[i][0] == '=' || strchr(settings.items[i], '=') == NULL)
      return fail(error, HANSA_USAGE_ERROR, "--set takes NAME=VALUE, not '%s'", settings.items[i]);
  return true;
}

bool compilation_open(Compilation *compilation, Types *types, const Override *overrides,
                      size_t count, Names settings, bool settings_optional, Error *error) {
  *compilation = (Compilation){.unit = unit_create(error)};
  compilation->builder = (Builder){.types = types, .error = error};
  if (compilation->unit == NULL || !settings_check(settings, error)) return false;
  compilation->builder.arena = &compilation->unit->arena;
  Override *all = builder_allocate(&compilation->builder, count + settings.count + 1, sizeof *all);
  if (all == NULL) return false;
  for (size_t i = 0; i < count; i++) all[i] = overrides[i];
  for (size_t i = 0; i < settings.count; i++) {
    size_t length = strcspn(settings.items[i], "=");
    const char *name =
        arena_copy_text(compilation->builder.arena, settings.items[i], length, error);
    if (name == NULL) return false;
    all[count + i] = (Override){name, settings.items[i] + length + 1, settings_optional};
  }
  compilation->workspace = workspace_create(&compilation->builder, all, count + settings.count);
  if (compilation->workspace == NULL) return false;
  parameters_start(&compilation->parameters, &compilation->builder, compilation->workspace);
  return true;
}

void compilation_close(Compilation *compilation) {
  for (Scope *scope = compilation->builder.scope; scope != NULL; scope = scope->outer)
    memory_free(scope->locals.items);
  map_destroy(&compilation->sources);
  parameters_destroy(&compilation->parameters);
  unit_release(compilation->unit);
}

bool part_names_file(const char *name) { return strpbrk(name, "./") != NULL; }

const Term *compilation_module(Compilation *compilation, const char *name) {
  if (file_has_suffix(name, ".onnx")) return parameters_import_onnx(&compilation->parameters, name);
  return (part_names_file(name) ? module_from_file : module_for_users)(compilation->workspace,
                                                                       name);
}

const Term *compilation_emit(Compilation *compilation, HansaEmitter *emit, void *state,
                             const Term *const *arguments) {
  size_t outer_count = compilation->open_count;
  Span site = compilation->builder.span;
  compilation->open_count = 0;
  const HansaTerm *result = emit(state, compilation, (const HansaTerm *const *)arguments);
  if (result == NULL || compilation->open_count > 0)
    builder_fail(&compilation->builder, "refused", "a function of the host failed");
  for (; compilation->open_count > 0; compilation->open_count--)
    scope_close(&compilation->builder, compilation->builder.scope, NULL);
  compilation->open_count = outer_count;
  compilation->builder.span = site;
  return builder_failed(&compilation->builder) ? NULL : (const Term *)result;
}

Value *compilation_computation(Compilation *compilation, const Node *function) {
  return builder_failed(&compilation->builder)
             ? NULL
             : computation_create(compilation->unit, function, compilation->builder.error);
}

const Node *compilation_constant(Compilation *compilation, Value *value, const Type *type) {
  Builder *builder = &compilation->builder;
  if (builder_failed(builder) || !value_check(value, type, builder->error)) return NULL;
  if (type->kind == TYPE_FUNCTION) return computation_borrow(builder, value);
  if (type->kind == TYPE_TENSOR)
    return build_conform(builder, node_literal(builder, value_retain(value)), type, "the constant");
  if (type->kind != TYPE_STRUCT)
    return builder_fail(builder, "type", "a constant holds only tensors and structs, not %s",
                        type_label(type).text);
  const Node **fields = builder_allocate(builder, type->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = compilation_constant(compilation, value->items[i], type->fields[i].type);
  return build_struct_like(builder, type, fields);
}
