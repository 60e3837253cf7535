#include <string.h>

#include "api/api.h"
#include "compiler/cut.h"
#include "types/notation.h"

#define inner_term(term) ((const Term *)(term))
#define inner_terms(terms) ((const Term *const *)(terms))
#define outer_term(term) ((const HansaTerm *)(term))

typedef struct {
  Compilation compilation;
  Error error;
} OwnedBench;

HansaStatus hansa_builder_create(HansaRuntime *runtime, const char *const *settings,
                                 HansaBuilder **out, HansaError *error) {
  Error cause = {0};
  OwnedBench *owned =
      given(runtime && out, &cause) ? memory_allocate(1, sizeof *owned, &cause) : NULL;
  if (owned != NULL && !compilation_open(&owned->compilation, runtime->types, NULL, 0,
                                         names_import(settings), false, &owned->error)) {
    cause = owned->error;
    hansa_builder_destroy(&owned->compilation);
    owned = NULL;
  }
  return result_export(owned, (void *)out, &cause, error);
}

void hansa_builder_destroy(HansaBuilder *builder) {
  if (builder != NULL) compilation_close(builder);
  memory_free(builder);
}

HansaStatus hansa_builder_status(const HansaBuilder *builder, HansaError *error) {
  return status_export(!builder_failed(&builder->builder), builder->builder.error, error);
}

/* Whether a step can go on. A NULL that no failure explains becomes one. */
static bool can_step(HansaBuilder *builder, bool complete, const char *function) {
  return builder != NULL && !builder_failed(&builder->builder) &&
         (complete || refuse_null(function, builder->builder.error));
}
#define ready(builder, complete) can_step(builder, complete, __func__)

static bool all_present(const HansaTerm *const *terms, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (terms == NULL || terms[i] == NULL) return false;
  return true;
}

HansaStatus hansa_builder_finish(HansaBuilder *builder, const HansaTerm *function, HansaValue **out,
                                 HansaError *error) {
  Error cause = {0};
  if (!given(builder, &cause)) return result_export(NULL, (void *)out, &cause, error);
  const Node *node =
      ready(builder, function && out) && workspace_check_overrides(builder->workspace)
          ? term_to_node(builder->workspace, inner_term(function))
          : NULL;
  if (node != NULL &&
      (node->type->kind != TYPE_FUNCTION || !node_is_closed(&builder->builder, node)))
    builder_fail(&builder->builder, "scope",
                 "a computation is a function that uses no value from outside it");
  return result_export(compilation_computation(builder, node), (void *)out, builder->builder.error,
                       error);
}

static const Source *find_source(HansaBuilder *compilation, const char *name, const char *text) {
  Builder *builder = &compilation->builder;
  const Source *known = map_get_bytes(&compilation->sources, name, strlen(name));
  Source *source = known == NULL ? builder_allocate(builder, 1, sizeof *source) : NULL;
  if (source == NULL) return known;
  size_t length = strnlen(text, MAX_SOURCE_BYTES);
  *source =
      (Source){arena_copy_text(builder->arena, name, strlen(name), builder->error),
               arena_copy_text(builder->arena, text, length, builder->error), .length = length};
  return !builder_failed(builder) && map_put_bytes(&compilation->sources, source->name,
                                                   strlen(name), source, builder->error)
             ? source
             : NULL;
}

void hansa_builder_at(HansaBuilder *builder, const char *name, const char *text, size_t line) {
  const Source *source = ready(builder, name && text) ? find_source(builder, name, text) : NULL;
  if (source == NULL) return;
  Span span = span_of_line(source, line), start = {.source = source};
  /* A layer's name is worth having without its text. */
  builder->builder.span = span.source == NULL && span_is_layer(start) ? start : span;
}

const HansaTerm *hansa_term_named(HansaBuilder *builder, const char *name) {
  return ready(builder, name) ? outer_term(term_named(builder->workspace, name)) : NULL;
}

const HansaTerm *hansa_term_module(HansaBuilder *builder, const char *name, const char *source) {
  if (!ready(builder, name)) return NULL;
  if (source != NULL)
    return outer_term(module_from_text(builder->workspace, name, source, strlen(source)));
  return outer_term(compilation_module(builder, name));
}

const HansaTerm *hansa_term_integer(HansaBuilder *builder, int64_t value) {
  return ready(builder, true) ? outer_term(term_integer(builder->workspace, value)) : NULL;
}

const HansaTerm *hansa_term_float(HansaBuilder *builder, double value) {
  return ready(builder, true) ? outer_term(term_float(builder->workspace, value)) : NULL;
}

const HansaTerm *hansa_term_bool(HansaBuilder *builder, bool value) {
  return ready(builder, true) ? outer_term(term_bool(builder->workspace, value)) : NULL;
}

const HansaTerm *hansa_term_text(HansaBuilder *builder, const char *text) {
  return ready(builder, text) ? outer_term(term_text(builder->workspace, text, strlen(text)))
                              : NULL;
}

const HansaTerm *hansa_term_value(HansaBuilder *builder, HansaValue *value) {
  if (!ready(builder, value)) return NULL;
  Builder *own = &builder->builder;
  Value *constant = inner_value(value);
  if (constant->kind != VALUE_TENSOR && computation_node(constant) == NULL)
    return builder_fail(
        own, "type",
        "a constant is a tensor or a computation; make a struct of them with hansa_term_struct");
  return outer_term(term_node(builder->workspace, constant->kind == VALUE_TENSOR
                                                      ? node_literal(own, value_retain(constant))
                                                      : computation_borrow(own, constant)));
}

const HansaTerm *hansa_term_parameter(HansaBuilder *builder, const char *name, HansaValue *tensor) {
  return ready(builder, name && tensor)
             ? outer_term(parameters_lend(&builder->parameters, name, inner_value(tensor)))
             : NULL;
}

const HansaTerm *hansa_term_external(HansaBuilder *builder, const HansaExternal *external,
                                     const HansaType *type) {
  if (!ready(builder, external && type)) {
    if (external != NULL && external->release != NULL) external->release(external->state);
    return NULL;
  }
  Builder *own = &builder->builder;
  External imported;
  if (!external_import(own->arena, external, inner_type(type), &imported, own->error)) return NULL;
  const Type *parameter = inner_type(type)->parameter;
  if (parameter != NULL && type_contains(parameter, TYPE_FUNCTION)) {
    builder_fail(own, "type", "an external function cannot take a function, as %s does",
                 type_label(inner_type(type)).text);
    return builder_hint(own, "call that function in the program, and pass its result");
  }
  const Node *node = node_external(own, &imported, inner_type(type));
  return outer_term(term_node(
      builder->workspace, inner_type(type)->kind == TYPE_FUNCTION ? node : build_local(own, node)));
}

const HansaTerm *hansa_term_struct(HansaBuilder *builder, const HansaTerm *const *items,
                                   const char *const *names, size_t count) {
  return ready(builder, all_present(items, count))
             ? outer_term(term_struct(builder->workspace, inner_terms(items), names, count))
             : NULL;
}

const HansaTerm *hansa_term_list(HansaBuilder *builder, const HansaTerm *const *items,
                                 size_t count) {
  return ready(builder, all_present(items, count))
             ? outer_term(term_list(builder->workspace, inner_terms(items), count))
             : NULL;
}

const HansaTerm *hansa_term_index(HansaBuilder *builder, const HansaTerm *term,
                                  const HansaTerm *index) {
  return ready(builder, term && index)
             ? outer_term(term_at(builder->workspace, inner_term(term), inner_term(index)))
             : NULL;
}

const HansaTerm *hansa_term_call(HansaBuilder *builder, const HansaTerm *function,
                                 const HansaTerm *const *arguments, const char *const *names,
                                 size_t count) {
  if (!ready(builder, function && all_present(arguments, count))) return NULL;
  return outer_term(
      term_call(builder->workspace, inner_term(function), inner_terms(arguments), names, count));
}

const HansaTerm *hansa_term_open(HansaBuilder *builder, const HansaType *parameter) {
  Scope *scope =
      ready(builder, true) ? builder_allocate(&builder->builder, 1, sizeof *scope) : NULL;
  if (scope == NULL) return NULL;
  builder->open_count++;
  const Node *node = scope_open(&builder->builder, scope, "argument", inner_type(parameter));
  return outer_term(parameter != NULL ? term_node(builder->workspace, node)
                                      : term_struct(builder->workspace, NULL, NULL, 0));
}

const HansaTerm *hansa_term_close(HansaBuilder *builder, const HansaTerm *result) {
  if (builder == NULL) return NULL;
  Builder *own = &builder->builder;
  if (builder->open_count == 0) return builder_fail(own, "scope", "no function is open");
  const Node *body =
      ready(builder, result) ? term_to_node(builder->workspace, inner_term(result)) : NULL;
  builder->open_count--;
  return outer_term(term_node(builder->workspace, scope_close(own, own->scope, body)));
}

typedef struct {
  HansaBuilder *builder;
  HansaEmitter *emit;
  void *state;
} Emitter;

static const Term *run_emitter(void *state, Workspace *workspace, const Term *const *arguments) {
  (void)workspace;
  const Emitter *emitter = state;
  return compilation_emit(emitter->builder, emitter->emit, emitter->state, arguments);
}

const HansaTerm *hansa_term_function(HansaBuilder *builder, const char *const *parameters,
                                     size_t count, size_t optional_count, HansaEmitter *emit,
                                     void *state) {
  Emitter *emitter = ready(builder, emit && (parameters || count == 0))
                         ? builder_allocate(&builder->builder, 1, sizeof *emitter)
                         : NULL;
  if (emitter == NULL) return NULL;
  *emitter = (Emitter){builder, emit, state};
  return outer_term(
      term_host(builder->workspace, &(HostFunction){"function", parameters, count, run_emitter,
                                                    emitter, optional_count}));
}

_Static_assert((int)TERM_NODE == HANSA_TERM_VALUE && (int)TERM_MODULE == HANSA_TERM_MODULE,
               "the kinds are numbered alike");

const HansaTermInfo *hansa_term_info(HansaBuilder *builder, const HansaTerm *term) {
  HansaTermInfo *info =
      ready(builder, term) ? builder_allocate(&builder->builder, 1, sizeof *info) : NULL;
  if (info == NULL) return NULL;
  const Term *own = inner_term(term);
  *info = (HansaTermInfo){.kind = (HansaTermKind)own->kind, .count = own->count};
  switch (own->kind) {
  case TERM_INTEGER: info->integer = own->integer; break;
  case TERM_FLOAT: info->real = own->real; break;
  case TERM_BOOL: info->integer = own->truth; break;
  case TERM_TEXT: info->text = own->text; break;
  case TERM_DTYPE: info->text = dtype_name(own->dtype); break;
  case TERM_PLACEMENT: info->text = own->placement->name; break;
  case TERM_STRUCT:
  case TERM_LIST:
    info->items = (const HansaTerm *const *)own->items;
    info->names = own->names;
    break;
  case TERM_NODE:
    info->type = outer_type(own->node->type);
    if (own->node->kind == NODE_LITERAL) info->constant = (HansaValue *)own->node->literal.value;
    break;
  case TERM_FUNCTION:
  case TERM_MODULE: break;
  }
  return info;
}
