/* Type-checks the functions that nothing calls. Evaluation is what checks a function, so each is
 * called here on stand-ins of its parameters' types, and the result is thrown away. */
#include <string.h>

#include "lang/workspace.h"

static bool is_whole_number(const Type *type) {
  return type->kind == TYPE_TENSOR && type->shape.rank == 0 &&
         dtype_in(type->shape.dtype, DTYPES_INTEGER);
}

/* Gives its error, and leaves the builder with none. With `knows_numbers`, each whole number is a
 * constant. */
static Error try_call(Workspace *workspace, const Term *function, bool knows_numbers) {
  Builder *builder = workspace->builder;
  const Definition *definition = function->function->definition;
  size_t count = definition->parameter_count;
  Field *fields = builder_allocate(builder, count + 1, sizeof *fields);
  const Term **arguments = terms_allocate(workspace, count);
  if (fields != NULL && arguments != NULL && region_open(workspace, true)) {
    Field *field = fields;
    for (const Binding *each = definition->parameters; each != NULL; each = each->next)
      *field++ = (Field){.type = each->type};
    Scope scope;
    const Node *all = scope_open(builder, &scope, NULL,
                                 type_struct(builder->types, fields, count, builder->error));
    for (size_t i = 0; i < count; i++)
      arguments[i] = knows_numbers && is_whole_number(fields[i].type)
                         ? term_integer(workspace, 1)
                         : term_node(workspace, build_select(builder, all, i));
    builder_at(builder, (Span){0});
    call(workspace, function, (Arguments){arguments, NULL, count});
    scope_close(builder, &scope, all);
    region_close(workspace);
  }
  Error found = *builder->error;
  *builder->error = (Error){0};
  return found;
}

/* A call of `fail` may be all that the function is for. And an inner function may read a value of
 * a scope that has since been closed. */
static bool is_fault(const Error *error) {
  return error->status != HANSA_OK &&
         (error->name == NULL ||
          (strcmp(error->name, "refused") != 0 && strcmp(error->name, "scope") != 0));
}

static bool check_function(Workspace *workspace, const Term *function) {
  Error found = try_call(workspace, function, false);
  if (!is_fault(&found)) return true;
  /* A caller may give a whole number as a constant, which can then be a size or choose a branch. */
  if (found.status == HANSA_PROGRAM_ERROR) {
    Error again = try_call(workspace, function, true);
    if (again.status != HANSA_OK && again.status != HANSA_PROGRAM_ERROR)
      found = again;
    else if (strcmp(again.position, found.position) != 0)
      return true;
  }
  *workspace->builder->error = found;
  return false;
}

bool module_check_functions(Workspace *workspace, const Term *module) {
  for (Definition *definition = module->module->functions;
       definition != NULL && !workspace_failed(workspace); definition = definition->next) {
    if (definition->has_run || (definition->captures && definition->made_in == NULL)) continue;
    const Term *function = closure_create(workspace, definition, definition->made_in);
    if (function != NULL && term_is_typed_function(function)) check_function(workspace, function);
  }
  return !workspace_failed(workspace);
}
