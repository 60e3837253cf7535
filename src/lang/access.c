/* Fields, items and slices. */
#include <inttypes.h>
#include <string.h>

#include "lang/workspace.h"
#include "ops/operator.h"
#include "ops/tensor.h"

/* The struct type of a run-time struct, placed or not. Otherwise NULL. */
static const Type *struct_type(const Term *term) {
  if (term->kind != TERM_NODE) return NULL;
  const Type *type = term->node->type;
  if (type->kind == TYPE_FEDERATED) type = type->member;
  return type->kind == TYPE_STRUCT ? type : NULL;
}

static bool has_fields(const Term *term) { return term_has_items(term) || struct_type(term); }

static size_t field_count(const Term *term) {
  const Type *type = struct_type(term);
  return type != NULL ? type->count : term->count;
}

static const char *field_name(const Term *term, size_t index) {
  const Type *type = struct_type(term);
  return type != NULL ? type->fields[index].name : name_at(term->names, index);
}

static const Term *field_at(Workspace *workspace, const Term *term, size_t index) {
  if (term_has_items(term)) return term->items[index];
  return term_node(workspace, build_field(workspace->builder, term->node, index));
}

static size_t find_field(const Term *term, const char *name) {
  size_t index = 0;
  for (size_t count = field_count(term); index < count; index++) {
    const char *own = field_name(term, index);
    if (own != NULL && strcmp(own, name) == 0) break;
  }
  return index;
}

const Term *term_open(Workspace *workspace, const Term *term) {
  if (workspace_failed(workspace)) return NULL;
  const Type *type = struct_type(term);
  if (type == NULL) return term;
  const Term **items = terms_allocate(workspace, type->count);
  const char **names = builder_allocate(workspace->builder, type->count, sizeof *names);
  for (size_t i = 0; names != NULL && i < type->count; i++) {
    items[i] = field_at(workspace, term, i);
    names[i] = type->fields[i].name;
  }
  return term_collect(workspace, TERM_STRUCT, items, names, type->count);
}

int64_t term_length(const Term *term) {
  if (has_fields(term)) return (int64_t)field_count(term);
  bool has_rows = term_is_node(term, TYPE_TENSOR) && term->node->type->shape.rank > 0;
  return has_rows ? term->node->type->shape.dims[0] : UNKNOWN;
}

static void *refuse_items(Workspace *workspace, const Term *term, const char *what) {
  Builder *builder = workspace->builder;
  builder_fail(builder, term->placed ? "placement" : "type",
               "%s needs a list, a struct or a tensor with a known length, but found %s", what,
               describe(workspace, term));
  if (term->placed) return builder_hint(builder, "work on its members with federated_map");
  if (term_is_number(term)) return builder_hint(builder, "range(n) is a list of n integers");
  if (term_is_node(term, TYPE_SEQUENCE))
    return builder_hint(builder,
                        "go through a sequence with 'for', or make it a tensor with stack");
  if (term_is_node(term, TYPE_TENSOR) && term->node->type->shape.rank != 0)
    return builder_hint(builder, "unstack(x) is the sequence of its rows");
  return NULL;
}

const Term *term_items(Workspace *workspace, const Term *term, const char *what) {
  if (workspace_failed(workspace)) return NULL;
  if (has_fields(term)) return term_open(workspace, term);
  int64_t count = term_length(term);
  if (count == UNKNOWN) return refuse_items(workspace, term, what);
  const Term **rows = terms_allocate(workspace, (size_t)count);
  for (int64_t i = 0; rows != NULL && i < count; i++)
    rows[i] = op_on(workspace, &op_gather, term, term_integer(workspace, i));
  return term_collect(workspace, TERM_LIST, rows, NULL, (size_t)count);
}

bool term_has_field(const Term *term, const char *name) {
  if (term == NULL) return false;
  if (term->kind != TERM_MODULE)
    return has_fields(term) && find_field(term, name) < field_count(term);
  const Declaration *member = module_member(term->module, name);
  return member != NULL && member->is_public;
}

static void *refuse_member(Workspace *workspace, const Term *term, const char *name) {
  Builder *builder = workspace->builder;
  builder_fail(builder, "unknown-field", "%s has no field '%s'", describe(workspace, term), name);
  Choices choices = {.suggestion.typed = name};
  if (term->kind == TERM_MODULE) {
    if (module_member(term->module, name) != NULL)
      return builder_hint(builder, "it is private: declare it with 'pub'");
    for (const Declaration *member = term->module->declarations; member; member = member->next)
      if (member->is_public) choices_offer(&choices, member->name);
  } else if (has_fields(term)) {
    for (size_t i = 0; i < field_count(term); i++) choices_offer(&choices, field_name(term, i));
  } else {
    return builder_hint(builder,
                        "only structs and modules have fields; a function is called as "
                        "%s(x)",
                        name);
  }
  return choices_hint(builder, &choices, "named fields");
}

static const Term *placement_inside(Workspace *workspace, const Placement *outer,
                                    const char *name) {
  Text text = {0};
  text_add(&text, "%s.%s", outer->name, name);
  size_t length = text.count;
  return term_placement(workspace, keep_text(workspace, &text), length);
}

const Term *term_member(Workspace *workspace, const Term *term, const char *name) {
  if (workspace_failed(workspace)) return NULL;
  if (term->kind == TERM_PLACEMENT) return placement_inside(workspace, term->placement, name);
  if (!term_has_field(term, name)) return refuse_member(workspace, term, name);
  if (term->kind == TERM_MODULE)
    return declaration_value(workspace, module_member(term->module, name));
  size_t index = find_field(term, name);
  return builder_spend(workspace->builder, index / 16) ? field_at(workspace, term, index) : NULL;
}

static const Term *index_tensor(Workspace *workspace, const Term *term, const Term *index) {
  if (index != NULL && index->kind == TERM_INTEGER && index->integer < 0) {
    const Term *length = op_on(workspace, &op_size, term, term_integer(workspace, 0));
    index = op_on(workspace, &op_add, length, index);
  }
  return op_on(workspace, &op_gather, term, index);
}

const Term *term_index(Workspace *workspace, const Term *term, const Term *index) {
  if ((index = term_known(workspace, index)) == NULL) return NULL;
  if (index->kind == TERM_TEXT) return term_member(workspace, term, index->text);
  int64_t count = term_length(term), at = 0;
  bool tensor = term_is_node(term, TYPE_TENSOR);
  if (index->kind == TERM_INTEGER ? tensor && count == UNKNOWN
                                  : tensor || constant_dtype(term) != DTYPE_INVALID)
    return index_tensor(workspace, term, index);
  if (count == UNKNOWN) return refuse_items(workspace, term, "indexing");
  if (!term_to_integer(workspace, index, "the index of a list or a struct", &at)) return NULL;
  if (at < -count || at >= count) {
    builder_fail(workspace->builder, "index", "there is no item %" PRId64 " in %s", at,
                 describe(workspace, term));
    return builder_hint(workspace->builder, "its length is %" PRId64 ", and the first item is 0",
                        count);
  }
  if (at < 0) at += count;
  return tensor ? index_tensor(workspace, term, term_integer(workspace, at))
                : field_at(workspace, term, (size_t)at);
}

/* As in Python: negative counts from the end, and what lies outside is clamped. */
static bool read_bound(Workspace *workspace, const Term *bound, int64_t count, int64_t *at) {
  if (bound != NULL && !term_to_integer(workspace, bound, "the bound of a slice", at)) return false;
  if (*at < 0) *at = *at < -count ? 0 : *at + count;
  if (*at > count) *at = count;
  return true;
}

const Term *term_slice(Workspace *workspace, const Term *term, const Term *start,
                       const Term *stop) {
  if (workspace_failed(workspace)) return NULL;
  if (term_is_node(term, TYPE_TENSOR)) {
    const Term *zero = term_integer(workspace, 0);
    return op_on(workspace, &op_slice, term, zero, start != NULL ? start : zero, stop);
  }
  if ((term = term_items(workspace, term, "a slice")) == NULL) return NULL;
  int64_t count = (int64_t)term->count, first = 0, end = count;
  if (!read_bound(workspace, start, count, &first) || !read_bound(workspace, stop, count, &end))
    return NULL;
  size_t length = end > first ? (size_t)(end - first) : 0;
  builder_spend(workspace->builder, length / 16);
  return term_collect(workspace, term->kind, term->items + first,
                      term->names != NULL ? term->names + first : NULL, length);
}
