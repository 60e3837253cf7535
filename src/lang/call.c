/* Matches arguments with parameters, and runs functions. */
#include <string.h>

#include "lang/workspace.h"

const char recursion_hint[] =
    "recursion unrolls when compiling, so it must end on a condition that is known by then; for a "
    "run-time loop use 'while' or 'for'";

/* Adds the call to the chain that an error shows, unless it is the call that was just added. */
static void note_call(Workspace *workspace, const Function *function, Span site) {
  const Definition *definition = function->definition;
  bool repeated = site.source == workspace->noted.source && site.offset == workspace->noted.offset;
  if (site.source == NULL || repeated || definition->is_loop ||
      in_prelude(workspace, definition->span))
    return;
  workspace->noted = site;
  char position[sizeof workspace->builder->error->position];
  span_position(site, position, sizeof position);
  error_add_note(workspace->builder->error, "in %s, called at %s",
                 function->name != NULL ? function->name : "a function", position);
}

const Term *run_definition(Workspace *workspace, const Definition *definition, Frame *frame) {
  const Term *result = evaluate(workspace, definition->body, frame);
  if (definition->result == NULL) return result;
  return term_node(workspace, term_conform(workspace, result, definition->result, "the result"));
}

Frame *frame_create(Workspace *workspace, const Definition *definition, const Frame *outer) {
  Frame *frame = builder_allocate(workspace->builder, definition->slot_count + 1, sizeof(void *));
  if (frame != NULL) frame->outer = outer;
  return frame;
}

static const Term *run_closure(Workspace *workspace, const Function *function,
                               Arguments arguments) {
  Definition *definition = function->definition;
  definition->has_run = true;
  Span site = workspace->builder->span;
  Frame *frame = frame_create(workspace, definition, function->frame);
  if (frame == NULL) return NULL;
  const Term *const *given = arguments.items;
  for (const Binding *parameter = definition->parameters; parameter; parameter = parameter->next) {
    const Term *value = *given++;
    point_at(workspace, site.source != NULL ? site : parameter->pattern->span);
    if (value == NULL) value = evaluate(workspace, parameter->value, frame);
    if (!bind_value(workspace, parameter, value, frame)) return NULL;
  }
  const Term *result = run_definition(workspace, definition, frame);
  if (result == NULL) note_call(workspace, function, site);
  return result;
}

const Term *closure_create(Workspace *workspace, Definition *definition, const Frame *frame) {
  definition->made_in = frame;
  return term_function(workspace, (Function){definition->name, definition->signature,
                                             definition->parameter_count, run_closure,
                                             .definition = definition, .frame = frame});
}

static size_t find_parameter(const Function *function, const char *name) {
  size_t index = 0;
  while (index < function->parameter_count && strcmp(function->signature[index].name, name) != 0)
    index++;
  return index;
}

static void *hint_signature(Workspace *workspace, const Function *function) {
  Text text = {0};
  for (size_t i = 0; i < function->parameter_count; i++)
    text_add(&text, "%s%s%s", i > 0 ? ", " : "", function->signature[i].name,
             function->signature[i].optional ? " = ..." : "");
  builder_hint(workspace->builder, "it is called as %s(%s)", function_name(function),
               text.items != NULL ? text.items : "");
  memory_free(text.items);
  return NULL;
}

static void *refuse_keyword(Workspace *workspace, const Function *function, const char *name) {
  builder_fail(workspace->builder, "argument", "%s has no parameter '%s'", function_name(function),
               name);
  Choices choices = {.suggestion.typed = name};
  for (size_t i = 0; i < function->parameter_count; i++)
    choices_offer(&choices, function->signature[i].name);
  return choices_hint(workspace->builder, &choices, "parameters");
}

/* One term for each parameter, or NULL for one that has a default. */
static const Term **match(Workspace *workspace, const Function *function, Arguments arguments) {
  Builder *builder = workspace->builder;
  size_t count = function->parameter_count, position = 0;
  const char *callee = function_name(function);
  const Term **matched = terms_allocate(workspace, count);
  for (size_t i = 0; matched != NULL && i < arguments.count; i++) {
    const char *name = name_at(arguments.names, i);
    size_t index = name != NULL ? find_parameter(function, name) : position++;
    if (name != NULL && index == count) return refuse_keyword(workspace, function, name);
    if (index >= count)
      builder_fail(builder, "argument", "%s has %zu parameter%s, but is given %zu arguments",
                   callee, count, count == 1 ? "" : "s", arguments.count);
    else if (matched[index] != NULL)
      builder_fail(builder, "argument", "%s is given '%s' twice", callee,
                   function->signature[index].name);
    if (builder_failed(builder)) return hint_signature(workspace, function);
    if (name != NULL && !builder_spend(builder, index / 16)) return NULL;
    matched[index] = arguments.items[i];
  }
  for (size_t i = 0; matched != NULL && i < count; i++) {
    if (matched[i] != NULL || function->signature[i].optional) continue;
    builder_fail(builder, "argument", "%s needs an argument for '%s'", callee,
                 function->signature[i].name);
    return hint_signature(workspace, function);
  }
  return matched;
}

static const Term *run_lambda(Workspace *workspace, const Function *function, Arguments arguments) {
  const Node *lambda = function->state, *argument = NULL;
  const Type *parameter = lambda->type->parameter;
  if (arguments.count > 0) {
    const Term *packed = arguments.items[0];
    if (arguments.count > 1 || name_at(arguments.names, 0) != NULL)
      packed =
          term_collect(workspace, TERM_STRUCT, arguments.items, arguments.names, arguments.count);
    argument = parameter != NULL ? term_conform(workspace, packed, parameter, "the argument")
                                 : term_to_node(workspace, packed);
  }
  return term_node(workspace, build_call(workspace->builder, lambda, argument));
}

const Function *term_callable(Workspace *workspace, const Term *term) {
  if (workspace_failed(workspace)) return NULL;
  if (term_is_node(term, TYPE_FUNCTION))
    term = term_function(workspace,
                         (Function){.run = run_lambda, .variadic = true, .state = term->node});
  if (term == NULL) return NULL;
  if (term->kind == TERM_FUNCTION) return term->function;
  Builder *builder = workspace->builder;
  builder_fail(builder, "type", "a function is needed here, but this is %s",
               describe(workspace, term));
  if (term->kind == TERM_DTYPE)
    return builder_hint(builder, "convert with cast(x, %s)", dtype_name(term->dtype));
  if (term->kind == TERM_MODULE)
    return builder_hint(builder, "call one of its members: %s.name(...)", term->module->name);
  return builder_hint(builder, "a variable may be hiding a function of the same name");
}

const Term *function_run(Workspace *workspace, const Function *function, Arguments arguments) {
  Builder *builder = workspace->builder;
  if (workspace->call_depth == MAX_CALL_DEPTH)
    return fail_limit(builder, "the depth of calls", MAX_CALL_DEPTH, recursion_hint);
  Span site = builder->span;
  workspace->call_depth++;
  const Term *result = function->run(workspace, function, arguments);
  workspace->call_depth--;
  builder_at(builder, site);
  return builder_failed(builder) ? NULL : result;
}

const Term *call(Workspace *workspace, const Term *callee, Arguments arguments) {
  const Function *function = term_callable(workspace, callee);
  if (function == NULL) return NULL;
  if (!function->variadic)
    arguments = (Arguments){match(workspace, function, arguments), NULL, function->parameter_count};
  return workspace_failed(workspace) ? NULL : function_run(workspace, function, arguments);
}

static size_t required_count(const Function *function) {
  size_t count = 0;
  for (size_t i = 0; i < function->parameter_count; i++) count += !function->signature[i].optional;
  return count;
}

static bool names_parameters(const Function *function, const Term *fields) {
  for (size_t i = 0; i < fields->count; i++) {
    const char *name = name_at(fields->names, i);
    if (name == NULL || find_parameter(function, name) == function->parameter_count) return false;
  }
  return true;
}

const Term *call_packed(Workspace *workspace, const Term *callee, const Node *argument) {
  const Function *function = term_callable(workspace, callee);
  if (function == NULL) return NULL;
  if (argument == NULL) return call(workspace, callee, (Arguments){0});
  const Term *whole = term_node(workspace, argument);
  if (required_count(function) < 2 || argument->type->kind != TYPE_STRUCT)
    return call_on(workspace, callee, whole);
  const Term *fields = term_open(workspace, whole);
  if (fields == NULL) return NULL;
  Arguments arguments = arguments_of(fields);
  if (!names_parameters(function, fields)) arguments.names = NULL;
  return call(workspace, callee, arguments);
}
