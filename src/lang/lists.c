/* The built-in functions on lists and structs. */
#include <string.h>

#include "lang/builtins.h"
#include "ops/tensor.h"

static const Term *run_length(Workspace *workspace, const Function *function, Arguments arguments) {
  const Term *items = arguments.items[0];
  if (term_length(items) != UNKNOWN) return term_integer(workspace, term_length(items));
  if (term_is_node(items, TYPE_TENSOR))
    return op_on(workspace, &op_size, items, term_integer(workspace, 0));
  return term_items(workspace, items, function->name);
}

static const Term *run_range(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)function;
  int64_t bounds[] = {0, 0, 1};
  for (size_t i = 0; i < COUNT_OF(bounds); i++) {
    int64_t *bound = &bounds[i == 0 && arguments.items[1] == NULL ? 1 : i];
    if (arguments.items[i] != NULL &&
        !term_to_integer(workspace, arguments.items[i], "an argument of range", bound))
      return NULL;
  }
  if (bounds[2] == 0) {
    builder_fail(workspace->builder, "argument", "the step of a range cannot be zero");
    return builder_hint(workspace->builder, "write range(start, stop, step)");
  }
  /* Unsigned, so that distances cannot overflow. */
  uint64_t start = (uint64_t)bounds[0], stop = (uint64_t)bounds[1], step = (uint64_t)bounds[2];
  size_t count = 0;
  if (bounds[2] > 0 && bounds[0] < bounds[1]) count = (stop - start - 1) / step + 1;
  if (bounds[2] < 0 && bounds[0] > bounds[1]) count = (start - stop - 1) / -step + 1;
  const Term **items = terms_allocate(workspace, count);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = term_integer(workspace, (int64_t)(start + i * step));
  return term_collect(workspace, TERM_LIST, items, NULL, count);
}

/* Item `index` of each of the collections. */
static const Term **column(Workspace *workspace, const Term *const *rows, size_t count,
                           size_t index) {
  const Term **items = terms_allocate(workspace, count);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = rows[i] != NULL ? rows[i]->items[index] : NULL;
  return items;
}

/* The items of each term, of which all must have as many. */
static const Term **open_all(Workspace *workspace, const char *what, const Term *const *terms,
                             size_t count) {
  const Term **rows = terms_allocate(workspace, count);
  for (size_t i = 0; rows != NULL && i < count; i++) {
    if ((rows[i] = term_items(workspace, terms[i], what)) == NULL) return NULL;
    if (rows[i]->count == rows[0]->count) continue;
    builder_fail(workspace->builder, "argument", "%s needs equal lengths, but found %s and %s",
                 what, describe(workspace, terms[0]), describe(workspace, terms[i]));
    return builder_hint(workspace->builder, "shorten one with a slice, such as xs[1:]");
  }
  return rows;
}

static const Term *run_zip(Workspace *workspace, const Function *function, Arguments arguments) {
  const Term **rows = open_all(workspace, function->name, arguments.items, arguments.count);
  if (rows == NULL) return NULL;
  size_t count = arguments.count > 0 ? rows[0]->count : 0;
  const Term **items = terms_allocate(workspace, count);
  for (size_t i = 0; items != NULL && i < count; i++)
    items[i] = term_collect(workspace, TERM_STRUCT, column(workspace, rows, arguments.count, i),
                            arguments.names, arguments.count);
  return term_collect(workspace, TERM_LIST, items, NULL, count);
}

/* A list of numbers is one tensor, and so a leaf. */
static bool is_branch(const Term *opened) {
  return term_has_items(opened) && constant_dtype(opened) == DTYPE_INVALID;
}

typedef LIST(const Term *) TermList;

static bool add_leaves(Workspace *workspace, const Term *term, TermList *leaves) {
  term = term_open(workspace, term);
  if (!builder_spend(workspace->builder, 1)) return false;
  if (!is_branch(term)) return list_push(leaves, term, workspace->builder->error);
  for (size_t i = 0; i < term->count; i++)
    if (!add_leaves(workspace, term->items[i], leaves)) return false;
  return true;
}

static const Term *run_leaves(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)function;
  TermList leaves = {0};
  add_leaves(workspace, arguments.items[0], &leaves);
  const Term *list = term_list(workspace, leaves.items, leaves.count);
  memory_free((void *)leaves.items);
  return list;
}

/* Takes leaves from the front of `rest`. */
static const Term *refill(Workspace *workspace, const Term *like, Arguments *rest) {
  like = term_open(workspace, like);
  if (workspace_failed(workspace)) return NULL;
  if (!is_branch(like)) return rest->count--, *rest->items++;
  const Term **items = terms_allocate(workspace, like->count);
  for (size_t i = 0; items != NULL && i < like->count; i++)
    items[i] = refill(workspace, like->items[i], rest);
  return term_collect(workspace, TERM_STRUCT, items, like->names, like->count);
}

static const Term *run_from_leaves(Workspace *workspace, const Function *function,
                                   Arguments arguments) {
  const Term *old = run_leaves(workspace, function, arguments),
             *leaves = term_items(workspace, arguments.items[1], "the leaves");
  if (workspace_failed(workspace)) return NULL;
  Arguments rest = arguments_of(leaves);
  if (old->count == rest.count) return refill(workspace, arguments.items[0], &rest);
  builder_fail(workspace->builder, "argument", "from_leaves needs %zu leaves, but got %zu",
               old->count, rest.count);
  return builder_hint(workspace->builder, "give one for each of leaves(like)");
}

static bool check_alike(Workspace *workspace, const Term *first, const Term *other) {
  bool alike = is_branch(other) && first->count == other->count;
  for (size_t i = 0; alike && i < first->count; i++) {
    const char *a = name_at(first->names, i), *b = name_at(other->names, i);
    alike = a == NULL || b == NULL || strcmp(a, b) == 0;
  }
  if (alike) return true;
  builder_fail(workspace->builder, "type", "map_leaves needs the same fields in %s and %s",
               describe(workspace, first), describe(workspace, other));
  builder_hint(workspace->builder, "fields are paired by position, and their names must agree");
  return false;
}

static const Term *map_leaves(Workspace *workspace, const Term *function, const Term *const *trees,
                              size_t count) {
  const Term *first = workspace_failed(workspace) ? NULL : term_open(workspace, trees[0]);
  if (first == NULL) return NULL;
  if (!is_branch(first)) return call(workspace, function, (Arguments){trees, NULL, count});
  const Term **rows = terms_allocate(workspace, count),
             **items = terms_allocate(workspace, first->count);
  if (items == NULL || !descend(workspace)) return NULL;
  rows[0] = first;
  for (size_t i = 1; i < count; i++)
    if ((rows[i] = term_open(workspace, trees[i])) != NULL) check_alike(workspace, first, rows[i]);
  for (size_t i = 0; i < first->count && !workspace_failed(workspace); i++)
    items[i] = map_leaves(workspace, function, column(workspace, rows, count, i), count);
  workspace->evaluation_depth--;
  /* A struct, since a list of numbers would become a tensor. */
  return term_collect(workspace, TERM_STRUCT, items, first->names, first->count);
}

static const Term *run_map_leaves(Workspace *workspace, const Function *function,
                                  Arguments arguments) {
  if (arguments.count >= 2 && arguments.names == NULL)
    return map_leaves(workspace, arguments.items[0], arguments.items + 1, arguments.count - 1);
  builder_fail(workspace->builder, "argument", "%s takes a function and values, without names",
               function->name);
  return builder_hint(workspace->builder, "write map_leaves(fn(a, b) { ... }, x, y)");
}

const Function list_functions[] = {
    BUILTIN("length", run_length, {.name = "items"}),
    BUILTIN("range", run_range, {.name = "start"}, {.name = "stop", .optional = true},
            {.name = "step", .optional = true}),
    BUILTIN("leaves", run_leaves, {.name = "x"}),
    {.name = "zip", .run = run_zip, .variadic = true},
    BUILTIN("from_leaves", run_from_leaves, {.name = "like"}, {.name = "leaves"}),
    {.name = "map_leaves", .run = run_map_leaves, .variadic = true},
    {0}};
