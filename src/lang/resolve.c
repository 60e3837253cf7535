/* Ties each name to its meaning, so that a typo is found even in a function that is never called,
 * and reading a variable takes no search. */
#include <string.h>

#include "lang/workspace.h"

typedef struct {
  const char *name;
  size_t level, slot;
  size_t *innermost; /* shared by all locals of this name: 1 + an index into `locals`, or 0 */
  size_t shadowed;
} Visible;

typedef struct {
  Workspace *workspace;
  Builder *builder;
  const Module *module;
  LIST(Visible) locals;
  Map innermost, builtins; /* by name */
  size_t level, slot_count;
  size_t outermost_read; /* the least level of a local that the current definition has read */
  Definition **last_function;
} Resolver;

static void resolve(Resolver *resolver, Expression *expression);

static void forget_locals(Resolver *resolver, size_t kept) {
  while (resolver->locals.count > kept) {
    const Visible *local = &resolver->locals.items[--resolver->locals.count];
    *local->innermost = local->shadowed;
  }
}

/* Names that were declared from index `group` on may not be declared again. */
static void declare(Resolver *resolver, Pattern *pattern, size_t group) {
  Builder *builder = resolver->builder;
  for (Pattern *part = pattern->parts; part != NULL; part = part->next)
    declare(resolver, part, group);
  const char *name = pattern->name;
  if (name == NULL || builder_failed(builder)) return;
  pattern->slot = resolver->slot_count++;
  if (strcmp(name, "_") == 0) return;
  size_t *innermost = map_get_bytes(&resolver->innermost, name, strlen(name));
  if (innermost == NULL) {
    innermost = builder_allocate(builder, 1, sizeof *innermost);
    if (innermost == NULL) return;
    if (!map_put_bytes(&resolver->innermost, name, strlen(name), innermost, builder->error)) return;
  }
  if (*innermost > group) {
    fail_at(builder, pattern->span, "duplicate", "'%s' is named twice here", name);
    builder_hint(builder, "rename one, or write '_' for a value that is not needed");
    return;
  }
  Visible local = {name, resolver->level, pattern->slot, innermost, *innermost};
  if (list_push(&resolver->locals, local, builder->error)) *innermost = resolver->locals.count;
}

static bool is_in_capitals(const char *name) {
  return name[0] != '_' && name[1] != '\0' && strpbrk(name, "abcdefghijklmnopqrstuvwxyz") == NULL;
}

static void refuse_name(Resolver *resolver, const Expression *use) {
  Builder *builder = resolver->builder;
  const char *name = use->name.text;
  Suggestion suggestion = {.typed = name};
  for (size_t i = resolver->locals.count; i-- > 0;)
    suggestion_offer(&suggestion, resolver->locals.items[i].name);
  const Module *modules[] = {resolver->module, resolver->workspace->prelude};
  for (size_t i = 0; i < COUNT_OF(modules) && modules[i] != NULL; i++)
    for (const Declaration *known = modules[i]->declarations; known != NULL; known = known->next)
      if (i == 0 || known->is_public) suggestion_offer(&suggestion, known->name);
  builtin_offer_all(&suggestion);
  fail_at(builder, use->span, "unknown-name", "nothing is named '%s' here", name);
  if (library_find(name) != NULL) {
    builder_hint(builder, "add 'import %s' at the top of the file", name);
  } else if (suggestion.best != NULL &&
             (!is_in_capitals(name) || is_in_capitals(suggestion.best))) {
    builder_hint(builder, "did you mean '%s'?", suggestion.best);
  } else if (is_in_capitals(name)) {
    builder_hint(builder,
                 "define it first with 'let %s = ...'; a placement that no type in this file "
                 "starts with is written placement(\"%s\")",
                 name, name);
  } else {
    builder_hint(builder, "define it first with 'let %s = ...', or make it a parameter", name);
  }
}

static void resolve_name(Resolver *resolver, Expression *use) {
  const char *name = use->name.text;
  size_t length = strlen(name);
  const size_t *innermost = map_get_bytes(&resolver->innermost, name, length);
  if (innermost != NULL && *innermost > 0 && resolver->locals.items != NULL) {
    const Visible *local = &resolver->locals.items[*innermost - 1];
    use->name.hops = resolver->level - local->level;
    use->name.slot = local->slot;
    if (local->level < resolver->outermost_read) resolver->outermost_read = local->level;
    return;
  }
  if ((use->name.declaration = module_member(resolver->module, name)) != NULL) return;
  const Module *prelude = resolver->workspace->prelude;
  Declaration *common = prelude != NULL ? module_member(prelude, name) : NULL;
  if (common != NULL && common->is_public) {
    use->name.declaration = common;
    return;
  }
  if ((use->name.builtin = map_get_bytes(&resolver->builtins, name, length)) != NULL) return;
  if ((use->name.builtin = builtin_find(resolver->workspace, name)) != NULL) {
    map_put_bytes(&resolver->builtins, name, length, (void *)use->name.builtin,
                  resolver->builder->error);
  } else if (map_get_bytes(&resolver->module->placements, name, length) != NULL) {
    use->name.builtin = term_placement(resolver->workspace, name, length);
  } else if (!builder_failed(resolver->builder)) {
    refuse_name(resolver, use);
  }
}

static void resolve_definition(Resolver *resolver, Definition *definition) {
  if (definition == NULL) return;
  size_t outer_locals = resolver->locals.count, outer_slots = resolver->slot_count,
         outer_read = resolver->outermost_read;
  resolver->outermost_read = ++resolver->level;
  resolver->slot_count = 0;
  for (Binding *parameter = definition->parameters; parameter; parameter = parameter->next) {
    resolve(resolver, parameter->value);
    declare(resolver, parameter->pattern, outer_locals);
  }
  resolve(resolver, definition->body);
  definition->slot_count = resolver->slot_count;
  definition->captures = resolver->outermost_read < resolver->level;
  if (outer_read < resolver->outermost_read) resolver->outermost_read = outer_read;
  resolver->level--;
  resolver->slot_count = outer_slots;
  forget_locals(resolver, outer_locals);
}

static void resolve_function(Resolver *resolver, Definition *definition) {
  *resolver->last_function = definition;
  resolver->last_function = &definition->next;
  resolve_definition(resolver, definition);
}

static void resolve_block(Resolver *resolver, Binding *statements) {
  size_t outer_locals = resolver->locals.count;
  for (Binding *statement = statements; statement != NULL; statement = statement->next) {
    if (!statement->recursive) resolve(resolver, statement->value);
    if (statement->pattern != NULL) declare(resolver, statement->pattern, resolver->locals.count);
    if (statement->recursive) resolve(resolver, statement->value);
  }
  forget_locals(resolver, outer_locals);
}

static void resolve_items(Resolver *resolver, const Item *items) {
  for (const Item *item = items; item != NULL; item = item->next) resolve(resolver, item->value);
}

static void resolve(Resolver *resolver, Expression *expression) {
  for (; expression && expression->kind == EXPRESSION_IF;
       expression = expression->branch.otherwise) {
    resolve(resolver, expression->branch.condition);
    resolve(resolver, expression->branch.then);
  }
  if (expression == NULL || builder_failed(resolver->builder)) return;
  switch (expression->kind) {
  case EXPRESSION_CONSTANT:
  case EXPRESSION_IF: break;
  case EXPRESSION_NAME: resolve_name(resolver, expression); break;
  case EXPRESSION_STRUCT:
  case EXPRESSION_LIST: resolve_items(resolver, expression->items); break;
  case EXPRESSION_FUNCTION: resolve_function(resolver, expression->function); break;
  case EXPRESSION_BLOCK: resolve_block(resolver, expression->statements); break;
  case EXPRESSION_PREFIX: resolve(resolver, expression->prefix.operand); break;
  case EXPRESSION_FOR:
  case EXPRESSION_WHILE:
    resolve(resolver, expression->loop.items);
    resolve_definition(resolver, expression->loop.condition);
    resolve(resolver, expression->loop.start);
    resolve_definition(resolver, expression->loop.body);
    break;
  case EXPRESSION_CHAIN:
    resolve(resolver, expression->chain.first);
    for (const Link *link = expression->chain.links; link != NULL; link = link->next) {
      resolve_items(resolver, link->arguments);
      resolve(resolver, link->operand);
      resolve(resolver, link->stop);
    }
    break;
  }
}

static bool index_members(Builder *builder, Module *module) {
  for (Declaration *member = module->declarations; member != NULL; member = member->next) {
    const Declaration *earlier = module_member(module, member->name);
    if (earlier != NULL) {
      fail_at(builder, member->span, "duplicate", "'%s' is already declared on line %zu",
              member->name, span_line(earlier->span));
      builder_hint(builder, "rename one of them");
      return false;
    }
    if (!map_put_bytes(&module->members, member->name, strlen(member->name), member,
                       builder->error))
      return false;
  }
  return true;
}

bool resolve_module(Workspace *workspace, Module *module) {
  if (!index_members(workspace->builder, module)) return false;
  Resolver resolver = {workspace, workspace->builder, .module = module,
                       .last_function = &module->functions};
  for (Declaration *member = module->declarations; member != NULL; member = member->next)
    if (member->kind == DECLARATION_FUNCTION)
      resolve_function(&resolver, member->definition);
    else
      resolve_definition(&resolver, member->definition);
  memory_free(resolver.locals.items);
  map_destroy(&resolver.innermost);
  map_destroy(&resolver.builtins);
  return !workspace_failed(workspace);
}
