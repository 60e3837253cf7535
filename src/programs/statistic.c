#include "programs/statistic.h"

#include "data/cells/number.h"

enum { MOST_ARGUMENTS = 4 };

/* An object becomes a struct, an array a list, and null NaN. */
static const Term *term_from_json(Compilation *compilation, json_object *json) {
  Workspace *workspace = compilation->workspace;
  switch (json_object_get_type(json)) {
  case json_type_null: return term_float(workspace, NAN);
  case json_type_boolean: return term_bool(workspace, json_object_get_boolean(json));
  case json_type_double: return term_float(workspace, json_object_get_double(json));
  case json_type_int: return term_integer(workspace, json_object_get_int64(json));
  case json_type_string:
    return term_text(workspace, json_object_get_string(json),
                     (size_t)json_object_get_string_len(json));
  default: break;
  }
  bool is_list = json_object_is_type(json, json_type_array);
  size_t count = is_list ? json_count(json) : (size_t)json_object_object_length(json);
  const Term **items = builder_allocate(&compilation->builder, count + 1, sizeof *items);
  const char **names = builder_allocate(&compilation->builder, count + 1, sizeof *names);
  if (items == NULL || names == NULL) return NULL;
  const struct lh_entry *member = json_first_member(json);
  for (size_t i = 0; i < count; i++) {
    items[i] = term_from_json(compilation, is_list ? json_item(json, i) : lh_entry_v(member));
    if (!is_list) names[i] = lh_entry_k(member), member = member->next;
  }
  return is_list ? term_list(workspace, items, count) : term_struct(workspace, items, names, count);
}

static bool attach_term(json_object *parent, const char *key, const Term *term, Error *error) {
  if (term->kind == TERM_TEXT) return json_attach_text(parent, key, term->text, error);
  if (term->kind == TERM_BOOL) return json_attach_flag(parent, key, term->truth, error);
  if (term_is_number(term)) return json_attach_number(parent, key, term_real(term), error);
  if (term->kind != TERM_LIST && term->kind != TERM_STRUCT)
    return fail(error, HANSA_PROGRAM_ERROR, "`about` may give only texts, numbers and bools");
  bool is_named = term->kind == TERM_STRUCT && term->names != NULL;
  json_object *json = json_attach(
      parent, key, is_named ? json_object_new_object() : json_object_new_array(), error);
  for (size_t i = 0; i < term->count; i++)
    if (!attach_term(json, is_named ? term->names[i] : NULL, term->items[i], error)) return false;
  return json != NULL;
}

static bool attach_axis(json_object *parent, const char *key, const Value *tensor, int axis,
                        size_t *next, Error *error) {
  if (axis < tensor->rank) {
    json_object *json = json_attach(parent, key, json_object_new_array(), error);
    for (int64_t i = 0; i < tensor->dims[axis]; i++)
      if (!attach_axis(json, NULL, tensor, axis + 1, next, error)) return false;
    return json != NULL;
  }
  size_t at = (*next)++;
  if (tensor->dtype == DTYPE_FLOAT64)
    return json_attach_number(parent, key, ((const double *)tensor->data)[at] + 0.0, error);
  if (tensor->dtype == DTYPE_BOOL)
    return json_attach_flag(parent, key, value_integer(tensor, at) != 0, error);
  return dtype_in(tensor->dtype, DTYPES_INTEGER)
             ? json_attach(parent, key, json_object_new_int64(value_integer(tensor, at)), error) !=
                   NULL
             : fail(error, HANSA_PROGRAM_ERROR,
                    "a statistic gives only float64, integers and bools");
}

static bool attach_value(json_object *parent, const char *key, const Value *value, const Type *type,
                         Error *error) {
  if (type->kind == TYPE_TENSOR) return attach_axis(parent, key, value, 0, &(size_t){0}, error);
  if (type->kind == TYPE_FEDERATED)
    return attach_value(parent, key, value->items[0], type->member, error);
  bool is_named = type->count == 0 || type->fields[0].name != NULL;
  json_object *json = json_attach(
      parent, key, is_named ? json_object_new_object() : json_object_new_array(), error);
  for (size_t i = 0; i < type->count; i++)
    if (!attach_value(json, is_named ? type->fields[i].name : NULL, value->items[i],
                      type->fields[i].type, error))
      return false;
  return json != NULL;
}

/* Takes the list, and gives its one item if `ok`. */
static json_object *only_item(bool ok, json_object *list) {
  json_object *item = ok ? json_object_get(json_item(list, 0)) : NULL;
  json_object_put(list);
  return item;
}

json_object *value_to_json(const Value *value, const Type *type, Error *error) {
  json_object *list = json_object_new_array();
  return only_item(attach_value(list, NULL, value, type, error), list);
}

typedef struct {
  const Term *function, *asked;
  size_t count;
} Bound;

static Bound bind_asked(Compilation *compilation, const char *module, const char *function,
                        json_object *asked, size_t count) {
  Workspace *workspace = compilation->workspace;
  return (Bound){term_field(workspace, module_from_library(workspace, module), function),
                 term_from_json(compilation, asked), count};
}

static const Term *call_bound(void *state, Workspace *workspace, const Term *const *arguments) {
  const Bound *bound = state;
  const Term *all[1 + MOST_ARGUMENTS] = {bound->asked};
  for (size_t i = 0; i < bound->count; i++) all[1 + i] = arguments[i];
  return term_call(workspace, bound->function, all, NULL, 1 + bound->count);
}

json_object *statistic_about(Compilation *compilation, const char *module, json_object *asked) {
  Bound bound = bind_asked(compilation, module, "about", asked, 0);
  const Term *about = call_bound(&bound, compilation->workspace, NULL);
  json_object *list = json_object_new_array();
  return only_item(about != NULL && attach_term(list, NULL, about, compilation->builder.error),
                   list);
}

const Node *statistic_trace(Compilation *compilation, const char *module, const char *function,
                            json_object *asked, const Type *const *types, size_t count) {
  static const char *const names[MOST_ARGUMENTS] = {"first", "second", "third", "fourth"};
  Bound *bound = builder_allocate(&compilation->builder, 1, sizeof *bound);
  if (bound == NULL) return NULL;
  *bound = bind_asked(compilation, module, function, asked, count);
  Field parameters[MOST_ARGUMENTS];
  for (size_t i = 0; i < count; i++) parameters[i] = (Field){names[i], .type = types[i]};
  HostFunction host = {function, names, count, call_bound, .state = bound};
  return term_trace(compilation->workspace, term_host(compilation->workspace, &host), parameters,
                    count);
}

json_object *statistic_compute(Types *types, const char *module, const char *function,
                               json_object *asked, Error *error) {
  Compilation compilation;
  const Node *lambda = compilation_open(&compilation, types, NULL, 0, (Names){0}, false, error)
                           ? statistic_trace(&compilation, module, function, asked, NULL, 0)
                           : NULL;
  Value *computation = compilation_computation(&compilation, lambda);
  Engine *engine = computation != NULL ? engine_create(types, 1, error) : NULL;
  Value *result =
      engine != NULL ? engine_call(engine, computation, NULL, true, (ProgramCall){0}, error) : NULL;
  json_object *json =
      result != NULL && lambda != NULL ? value_to_json(result, lambda->type->result, error) : NULL;
  value_release(result);
  engine_destroy(engine);
  value_release(computation);
  compilation_close(&compilation);
  return json;
}

bool statistic_build(Compilation *compilation, const char *module, json_object *asked,
                     const Type *argument, const Type *clients, Statistic *statistic) {
  static const char *const names[STATISTIC_PARTS] = {"start", "step", "finish"};
  Builder *builder = &compilation->builder;
  const Type *types[] = {
      type_federated(builder->types, argument, &placement_server, true, builder->error), clients};
  for (size_t i = 0; i < STATISTIC_PARTS; i++) {
    if (types[0] == NULL || clients == NULL ||
        (statistic->parts[i] = statistic_trace(compilation, module, names[i], asked, types, 2)) ==
            NULL)
      return false;
    types[0] = statistic->parts[STATISTIC_START]->type->result;
  }
  return true;
}

bool statistic_digest_stages(const Statistic *statistic, Types *types, Digests *digests,
                             Error *error) {
  for (size_t i = 0; i < STATISTIC_PARTS; i++)
    if (!digest_stages(types, statistic->parts[i], digests, error)) return false;
  return true;
}

void statistic_add_words(json_object *pieces, Text *text) {
  if (!json_object_is_type(pieces, json_type_array))
    text_add(text, "%s",
             json_object_is_type(pieces, json_type_string)
                 ? json_object_get_string(pieces)
                 : number_spell(json_number(pieces)).text);
  for (size_t i = 0; i < json_count(pieces); i++) statistic_add_words(json_item(pieces, i), text);
}

bool statistic_fail(json_object *words, HansaStatus status, Error *error) {
  Text cause = {0}, cure = {0};
  statistic_add_words(json_object_object_get(words, "cause"), &cause);
  statistic_add_words(json_object_object_get(words, "cure"), &cure);
  error_set(error, status, "%s", cause.items != NULL ? cause.items : "");
  error_set_hint(error, "%s", cure.items != NULL ? cure.items : "");
  memory_free(cause.items);
  memory_free(cure.items);
  return false;
}
