/* Making terms. */
#include <string.h>

#include "lang/workspace.h"

/* Room for a value to hold the longest list of classes several times. */
enum { MAX_GIVEN_SIZE = 8000000 };

char *copy_text(Workspace *workspace, const char *text, size_t length) {
  char *copy = builder_allocate(workspace->builder, length + 1, 1);
  if (copy != NULL && length > 0) memcpy(copy, text, length);
  return copy;
}

const Term **terms_allocate(Workspace *workspace, size_t count) {
  if (count >= MAX_TYPE_SIZE)
    return fail_limit(workspace->builder, "the length of this list", MAX_TYPE_SIZE - 1,
                      "loops over lists unroll; for a long loop use 'while', or a tensor");
  return builder_allocate(workspace->builder, count, sizeof(const Term *));
}

static const Term *keep_term(Workspace *workspace, Term term) {
  Term *kept = builder_allocate(workspace->builder, 1, sizeof *kept);
  if (kept != NULL) *kept = term;
  return kept;
}

const Term *term_create(Workspace *workspace, Term term) {
  if (workspace_failed(workspace)) return NULL;
  term.size = 1;
  term.constant = term.kind < TERM_NODE;
  return keep_term(workspace, term);
}

const Term *term_collect(Workspace *workspace, TermKind kind, const Term *const *items,
                         const char *const *names, size_t count) {
  if (workspace_failed(workspace)) return NULL;
  Term term = {kind, .constant = true, .size = 1, .count = count, .items = items, .names = names};
  for (size_t i = 0; i < count; i++) {
    term.placed |= items[i]->placed;
    term.constant &= items[i]->constant;
    term.size += items[i]->size;
    term.given_size += items[i]->given_size;
    if (items[i]->depth >= term.depth) term.depth = items[i]->depth + 1;
  }
  if (term.depth > MAX_TYPE_DEPTH)
    return fail_limit(workspace->builder, "the nesting of this value", MAX_TYPE_DEPTH,
                      "to add to a list without nesting it, write [..list, item]");
  if (term.size - term.given_size > MAX_TYPE_SIZE || term.given_size > MAX_GIVEN_SIZE)
    return fail_limit(workspace->builder, "the number of parts of this value", MAX_TYPE_SIZE,
                      "pass large data in as a tensor");
  return keep_term(workspace, term);
}

const Term *term_integer(Workspace *workspace, int64_t value) {
  return term_create(workspace, (Term){TERM_INTEGER, .integer = value});
}

const Term *term_float(Workspace *workspace, double value) {
  return term_create(workspace, (Term){TERM_FLOAT, .real = value});
}

const Term *term_bool(Workspace *workspace, bool value) {
  return term_create(workspace, (Term){TERM_BOOL, .truth = value});
}

const Term *term_placement(Workspace *workspace, const char *name, size_t length) {
  if (workspace_failed(workspace)) return NULL;
  Builder *builder = workspace->builder;
  const Placement *placement = types_placement(builder->types, name, length, builder->error);
  if (placement == NULL) return NULL;
  if (placement_runs(placement))
    return term_create(workspace, (Term){TERM_PLACEMENT, .placement = placement});
  builder_fail(builder, "placement", "no operation works at '%s'", placement->name);
  return builder_hint(builder, "%s", placement_name_rule);
}

const Term *term_dtype(Workspace *workspace, DType dtype) {
  return term_create(workspace, (Term){TERM_DTYPE, .dtype = dtype});
}

const Term *term_text(Workspace *workspace, const char *text, size_t length) {
  if (workspace_failed(workspace)) return NULL;
  return term_create(
      workspace, (Term){TERM_TEXT, .count = length, .text = copy_text(workspace, text, length)});
}

const Term *term_texts(Workspace *workspace, const char *const *texts, size_t count) {
  if (workspace_failed(workspace)) return NULL;
  Builder *builder = workspace->builder;
  Term *terms = arena_allocate(builder->arena, count, sizeof *terms, builder->error);
  const Term **items = arena_allocate(builder->arena, count, sizeof *items, builder->error);
  for (size_t i = 0; !builder_failed(builder) && i < count; i++) {
    size_t length = strlen(texts[i]);
    terms[i] = (Term){TERM_TEXT, .constant = true, .size = 1, .count = length,
                      .text = arena_copy_text(builder->arena, texts[i], length, builder->error)};
    items[i] = &terms[i];
  }
  return keep_term(workspace,
                   (Term){TERM_LIST, .constant = true, .depth = count > 0, .size = 1 + count,
                          .given_size = count, .count = count, .items = items});
}

static const Term *copy_collection(Workspace *workspace, TermKind kind, const Term *const *items,
                                   const char *const *names, size_t count) {
  if (workspace_failed(workspace)) return NULL;
  const Term **kept = terms_allocate(workspace, count);
  const char **kept_names = builder_allocate(workspace->builder, count, sizeof *kept_names);
  for (size_t i = 0; kept_names != NULL && i < count; i++) {
    kept[i] = items[i];
    if (name_at(names, i) != NULL) kept_names[i] = copy_text(workspace, names[i], strlen(names[i]));
  }
  return term_collect(workspace, kind, kept, names != NULL ? kept_names : NULL, count);
}

const Term *term_list(Workspace *workspace, const Term *const *items, size_t count) {
  return copy_collection(workspace, TERM_LIST, items, NULL, count);
}

const Term *term_struct(Workspace *workspace, const Term *const *items, const char *const *names,
                        size_t count) {
  return copy_collection(workspace, TERM_STRUCT, items, names, count);
}

const Term *term_node(Workspace *workspace, const Node *node) {
  if (workspace_failed(workspace)) return NULL;
  if (node_is_untyped(node)) {
    const Untyped *number = node->literal.untyped;
    return number->is_float ? term_float(workspace, number->real)
                            : term_integer(workspace, number->integer);
  }
  const Type *type = node->type;
  if (node->kind == NODE_LITERAL && type->shape.rank == 0 && type->shape.dtype == DTYPE_BOOL)
    return term_bool(workspace, value_integer(node->literal.value, 0) != 0);
  bool placed = type->kind != TYPE_FUNCTION && type_contains(type, TYPE_FEDERATED);
  return term_create(workspace, (Term){TERM_NODE, .placed = placed, .node = node});
}

const Term *term_function(Workspace *workspace, Function function) {
  Function *kept = builder_allocate(workspace->builder, 1, sizeof *kept);
  if (kept != NULL) *kept = function;
  return term_create(workspace, (Term){TERM_FUNCTION, .function = kept});
}

const Term *term_known(Workspace *workspace, const Term *term) {
  if (workspace_failed(workspace)) return NULL;
  if (term->kind != TERM_NODE || term->node->kind != NODE_LITERAL) return term;
  const Value *value = term->node->literal.value;
  if (value->rank != 0 || !dtype_in(value->dtype, DTYPES_INTEGER)) return term;
  int64_t integer = value_integer(value, 0);
  return value->dtype == DTYPE_UINT64 && integer < 0 ? term : term_integer(workspace, integer);
}

bool term_expect(Workspace *workspace, const Term *term, TermKind kind, const char *what) {
  static const char *const wanted[TERM_MODULE + 1] = {[TERM_INTEGER] = "an integer",
                                                      [TERM_BOOL] = "true or false",
                                                      [TERM_TEXT] = "text",
                                                      [TERM_STRUCT] = "a struct",
                                                      [TERM_DTYPE] = "a dtype, such as float32"};
  if (workspace_failed(workspace)) return false;
  if (term->kind == kind) return true;
  Builder *builder = workspace->builder;
  const char *found = describe(workspace, term);
  if (term->kind == TERM_NODE && term->node->kind != NODE_LITERAL) {
    builder_fail(builder, "run-time", "%s must be known when compiling, but is %s", what, found);
    builder_hint(builder, "give %s, written out or from a setting or shape(x)", wanted[kind]);
  } else {
    builder_fail(builder, "type", "%s should be %s, but is %s", what, wanted[kind], found);
    if (term->kind == TERM_FLOAT) builder_hint(builder, "'/' gives a float, and '//' an integer");
  }
  return false;
}

bool term_to_integer(Workspace *workspace, const Term *term, const char *what, int64_t *integer) {
  term = term_known(workspace, term);
  if (term == NULL || !term_expect(workspace, term, TERM_INTEGER, what)) return false;
  *integer = term->integer;
  return true;
}
