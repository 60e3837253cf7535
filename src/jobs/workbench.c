#include "jobs/workbench.h"

#include <string.h>

#include "base/file.h"
#include "formats/onnx.h"
#include "types/notation.h"

bool settings_check(Names settings, Error *error) {
  for (size_t i = 0; i < settings.count; i++)
    if (settings.items[i][0] == '=' || strchr(settings.items[i], '=') == NULL)
      return fail(error, HANSA_USAGE_ERROR, "--set takes NAME=VALUE, not '%s'", settings.items[i]);
  return true;
}

bool workbench_open(Workbench *bench, Types *types, const Override *overrides, size_t count,
                    Names settings, bool settings_optional, Error *error) {
  *bench = (Workbench){.unit = unit_create(error)};
  bench->builder = (Builder){.types = types, .error = error};
  if (bench->unit == NULL || !settings_check(settings, error)) return false;
  bench->builder.arena = &bench->unit->arena;
  Override *all = builder_allocate(&bench->builder, count + settings.count + 1, sizeof *all);
  if (all == NULL) return false;
  for (size_t i = 0; i < count; i++) all[i] = overrides[i];
  for (size_t i = 0; i < settings.count; i++) {
    size_t length = strcspn(settings.items[i], "=");
    const char *name = arena_copy_text(bench->builder.arena, settings.items[i], length, error);
    if (name == NULL) return false;
    all[count + i] = (Override){name, settings.items[i] + length + 1, settings_optional};
  }
  return (bench->workspace = workspace_create(&bench->builder, all, count + settings.count)) !=
         NULL;
}

void workbench_close(Workbench *bench) {
  for (Scope *scope = bench->builder.scope; scope != NULL; scope = scope->outer)
    memory_free(scope->locals.items);
  map_destroy(&bench->sources);
  unit_release(bench->unit);
}

const Term *workbench_module(Workbench *bench, const char *name) {
  if (file_has_suffix(name, ".onnx")) return onnx_import(bench->workspace, &bench->builder, name);
  return (strpbrk(name, "./") != NULL ? module_from_file : module_for_users)(bench->workspace,
                                                                             name);
}

const Term *workbench_emit(Workbench *bench, HansaEmitter *emit, void *state,
                           const Term *const *arguments) {
  size_t outer_count = bench->open_count;
  Span site = bench->builder.span;
  bench->open_count = 0;
  const HansaTerm *result = emit(state, bench, (const HansaTerm *const *)arguments);
  if (result == NULL || bench->open_count > 0)
    builder_fail(&bench->builder, "refused", "a function of the host failed");
  for (; bench->open_count > 0; bench->open_count--)
    scope_close(&bench->builder, bench->builder.scope, NULL);
  bench->open_count = outer_count;
  bench->builder.span = site;
  return builder_failed(&bench->builder) ? NULL : (const Term *)result;
}

Value *workbench_computation(Workbench *bench, const Node *function) {
  return builder_failed(&bench->builder)
             ? NULL
             : computation_create(bench->unit, function, bench->builder.error);
}

const Node *workbench_constant(Workbench *bench, Value *value, const Type *type) {
  Builder *builder = &bench->builder;
  if (builder_failed(builder) || !value_check(value, type, builder->error)) return NULL;
  if (type->kind == TYPE_FUNCTION) return computation_borrow(builder, value);
  if (type->kind == TYPE_TENSOR)
    return build_conform(builder, node_literal(builder, value_retain(value)), type, "the constant");
  if (type->kind != TYPE_STRUCT)
    return builder_fail(builder, "type", "a constant holds only tensors and structs, not %s",
                        type_label(type).text);
  const Node **fields = builder_allocate(builder, type->count + 1, sizeof *fields);
  for (size_t i = 0; fields != NULL && i < type->count; i++)
    fields[i] = workbench_constant(bench, value->items[i], type->fields[i].type);
  return build_struct_like(builder, type, fields);
}
