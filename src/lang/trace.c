/* Turns functions into lambdas, and is how C enters the evaluator. */
#include <string.h>

#include "ir/walk.h"
#include "lang/workspace.h"
#include "types/notation.h"

bool region_open(Workspace *workspace, bool is_root) {
  if (workspace_failed(workspace)) return false;
  Region *region = builder_allocate(workspace->builder, 1, sizeof *region);
  if (region == NULL) return false;
  Region *outer = workspace->region;
  *region = (Region){outer, is_root || outer == NULL ? region : outer->root, true};
  workspace->region = region;
  return true;
}

void region_close(Workspace *workspace) {
  workspace->region->open = false;
  workspace->region = workspace->region->outer;
}

const Node *emit_call(Workspace *workspace, const Term *function, const Node *argument) {
  if (!region_open(workspace, false)) return NULL;
  const Node *result = term_to_node(workspace, call_packed(workspace, function, argument));
  region_close(workspace);
  return result;
}

const Node *trace_packed(Workspace *workspace, const Term *function, const Type *parameter) {
  Scope scope;
  const Node *argument = scope_open(workspace->builder, &scope, NULL, parameter);
  return scope_close(workspace->builder, &scope, emit_call(workspace, function, argument));
}

/* NULL if there are no parameters. */
static const Type *packed_type(Builder *builder, const Field *parameters, size_t count) {
  if (count == 0 || builder_failed(builder)) return NULL;
  return count == 1 ? parameters[0].type
                    : type_struct(builder->types, parameters, count, builder->error);
}

static const Node *trace(Workspace *workspace, const Term *function, const Field *parameters,
                         size_t count) {
  Builder *builder = workspace->builder;
  if (!region_open(workspace, builder->scope == NULL)) return NULL;
  Scope scope;
  const Node *argument = scope_open(builder, &scope, count == 1 ? parameters[0].name : "arguments",
                                    packed_type(builder, parameters, count));
  const Term **items = terms_allocate(workspace, count);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = term_node(workspace, count == 1 ? argument : build_select(builder, argument, i));
  const Term *result = call(workspace, function, (Arguments){items, NULL, count});
  /* What is wrong with the result is the function's fault, if no call is there to blame. */
  if (result != NULL && builder->span.source == NULL && function->kind == TERM_FUNCTION &&
      function->function->definition != NULL)
    point_at(workspace, function->function->definition->span);
  const Node *lambda = scope_close(builder, &scope, term_to_node(workspace, result));
  region_close(workspace);
  return lambda;
}

bool term_is_typed_function(const Term *term) {
  if (term->kind != TERM_FUNCTION || term->function->definition == NULL) return false;
  for (const Binding *each = term->function->definition->parameters; each; each = each->next)
    if (each->type == NULL) return false;
  return true;
}

static const Field *declared_parameters(Workspace *workspace, const Definition *definition) {
  Field *fields = builder_allocate(workspace->builder, definition->parameter_count, sizeof *fields);
  const Binding *parameter = definition->parameters;
  for (Field *field = fields; field != NULL && parameter != NULL; parameter = parameter->next) {
    const char *name = parameter->pattern->name;
    *field++ = (Field){name != NULL && strcmp(name, "_") != 0 ? name : NULL, parameter->type, 0};
  }
  return fields;
}

const Node *trace_typed(Workspace *workspace, const Term *function) {
  const Definition *definition = function->function->definition;
  return trace(workspace, function, declared_parameters(workspace, definition),
               definition->parameter_count);
}

static void refuse_open(Builder *builder, const Node *lambda) {
  VariableList outside = {0};
  if (lambda != NULL && node_free_variables(lambda, &outside, builder->error) &&
      outside.count > 0) {
    builder_fail(builder, "scope",
                 "this function uses a run-time %s that belongs to another function",
                 type_label(outside.items[0]->type).text);
    builder_hint(builder, "pass that value in as an argument");
  }
  memory_free((void *)outside.items);
}

const Node *term_trace(Workspace *workspace, const Term *function, const Field *parameters,
                       size_t count) {
  if (workspace_failed(workspace)) return NULL;
  Builder *builder = workspace->builder;
  const void *key[] = {function, type_struct(builder->types, parameters, count, builder->error)};
  const Node *lambda = map_get_bytes(&workspace->traces, (const void *)key, sizeof key);
  if (lambda != NULL) return lambda;
  Scope *outer = builder->scope;
  Span site = builder->span;
  builder->scope = NULL;
  lambda = trace(workspace, function, parameters, count);
  builder->scope = outer;
  refuse_open(builder, lambda);
  builder_at(builder, site);
  void *kept = builder_allocate(builder, 1, sizeof key);
  if (kept == NULL) return NULL;
  memcpy(kept, (const void *)key, sizeof key);
  return map_put_bytes(&workspace->traces, kept, sizeof key, (void *)lambda, builder->error)
             ? lambda
             : NULL;
}

static bool is_entry(const Declaration *member) {
  return member->is_public && member->kind == DECLARATION_FUNCTION &&
         term_is_typed_function(member->term);
}

const char *module_entry_name(const Term *module, size_t index) {
  if (module == NULL) return NULL;
  for (const Declaration *member = module->module->declarations; member; member = member->next)
    if (is_entry(member) && index-- == 0) return member->name;
  return NULL;
}

static void *refuse_entry(Workspace *workspace, const Module *module, const char *name) {
  Builder *builder = workspace->builder;
  const Declaration *named = module_member(module, name);
  Choices choices = {.suggestion.typed = name};
  if (named != NULL) {
    fail_at(builder, named->span, "entry", "'%s' is not an entry point", name);
  } else {
    builder_fail(builder, "entry", "%s has no entry point '%s'", module->source.name, name);
    for (const Declaration *member = module->declarations; member != NULL; member = member->next)
      if (is_entry(member)) choices_offer(&choices, member->name);
  }
  if (choices.list.items != NULL) return choices_hint(builder, &choices, "entry points");
  return builder_hint(builder, "an entry point is a 'pub fn' whose parameters all have types, as "
                               "in: pub fn main(x: float32) { x + 1 }");
}

const Node *module_compile(Workspace *workspace, const Term *module, const char *name) {
  if (workspace_failed(workspace)) return NULL;
  if (name == NULL && module_entry_name(module, 1) == NULL) name = module_entry_name(module, 0);
  if (name == NULL) name = "main";
  const Declaration *entry = module_member(module->module, name);
  if (entry == NULL || !is_entry(entry)) return refuse_entry(workspace, module->module, name);
  return term_trace(workspace, entry->term, declared_parameters(workspace, entry->definition),
                    entry->definition->parameter_count);
}

/* The caller may have opened any scope, so each of these starts a root region. */

const Term *term_field(Workspace *workspace, const Term *term, const char *name) {
  if (!region_open(workspace, true)) return NULL;
  const Term *field = term_member(workspace, term, name);
  region_close(workspace);
  return field;
}

const Term *term_at(Workspace *workspace, const Term *term, const Term *index) {
  if (!region_open(workspace, true)) return NULL;
  const Term *item = term_index(workspace, term, index);
  region_close(workspace);
  return item;
}

const Term *term_named(Workspace *workspace, const char *name) {
  if (workspace_failed(workspace)) return NULL;
  if (term_has_field(workspace->prelude->term, name))
    return term_field(workspace, workspace->prelude->term, name);
  const Term *term = builtin_find(workspace, name);
  if (term != NULL) return term;
  Suggestion suggestion = {.typed = name};
  builtin_offer_all(&suggestion);
  builder_fail(workspace->builder, "unknown-name", "nothing is named '%s'", name);
  return suggestion.best != NULL
             ? builder_hint(workspace->builder, "did you mean '%s'?", suggestion.best)
             : NULL;
}

const Term *term_call(Workspace *workspace, const Term *function, const Term *const *arguments,
                      const char *const *names, size_t count) {
  if (!region_open(workspace, true)) return NULL;
  const Term *result = call(workspace, function, (Arguments){arguments, names, count});
  region_close(workspace);
  return result;
}

const char *term_parameter_name(const Term *function, size_t index) {
  if (function == NULL || function->kind != TERM_FUNCTION) return NULL;
  const Function *own = function->function;
  return index < own->parameter_count ? own->signature[index].name : NULL;
}

static const Term *run_host(Workspace *workspace, const Function *function, Arguments arguments) {
  const HostFunction *host = function->state;
  return host->emit(host->state, workspace, arguments.items);
}

const Term *term_host(Workspace *workspace, const HostFunction *function) {
  if (workspace_failed(workspace)) return NULL;
  size_t count = function->parameter_count;
  HostFunction *kept = builder_allocate(workspace->builder, 1, sizeof *kept);
  Parameter *signature = builder_allocate(workspace->builder, count, sizeof *signature);
  if (signature == NULL) return NULL;
  *kept = *function;
  for (size_t i = 0; i < count; i++)
    signature[i] = (Parameter){
        .name = copy_text(workspace, function->parameters[i], strlen(function->parameters[i])),
        .optional = count - i <= function->optional_count};
  const char *name = copy_text(workspace, function->name, strlen(function->name));
  return term_function(workspace, (Function){name, signature, count, run_host, .state = kept});
}
