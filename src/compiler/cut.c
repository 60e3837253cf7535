#include "compiler/cut.h"

#include <stdio.h>
#include <string.h>

#include "ir/walk.h"

const Node *cut_open(Cut *cut, const Type *parameter) {
  cut->replay = (Replay){.builder = cut->builder};
  return scope_open(cut->builder, &cut->scope, NULL, parameter);
}

static bool mark_needed(void *needed, const Variable *variable, Error *error) {
  return map_put(needed, variable, needed, error);
}

static void note_draw(Cut *cut, const Local *local) {
  if (cut->drawn == NULL || node_search(local->value, node_is_impure) == NULL) return;
  if (map_get(cut->drawn, local->variable) == NULL) {
    map_put(cut->drawn, local->variable, cut->drawn, cut->builder->error);
    return;
  }
  cut->builder->span = local->value->span;
  builder_fail(cut->builder, "form",
               "two parts need this value, and it may differ each time that it is made");
  builder_hint(cut->builder, "use it either before the aggregation or after it");
}

const Node *cut_take(Cut *cut, const Node *wanted) {
  Builder *builder = cut->builder;
  Map needed = {0};
  const Local *locals = cut->locals.items;
  bool ok = !builder_failed(builder) &&
            node_visit_references(wanted, mark_needed, &needed, builder->error);
  for (size_t i = cut->locals.count; ok && i-- > 0;)
    if (map_get(&needed, locals[i].variable) != NULL &&
        map_get(&cut->replay.bindings, locals[i].variable) == NULL)
      ok = node_visit_references(locals[i].value, mark_needed, &needed, builder->error);
  for (size_t i = 0; ok && i < cut->locals.count; i++) {
    if (map_get(&needed, locals[i].variable) == NULL ||
        map_get(&cut->replay.bindings, locals[i].variable) != NULL)
      continue;
    note_draw(cut, &locals[i]);
    ok = replay_bind(&cut->replay, locals[i].variable, replay_node(&cut->replay, locals[i].value));
  }
  map_destroy(&needed);
  return replay_node(&cut->replay, wanted);
}

const Node *cut_close(Cut *cut, const Node *result) {
  map_destroy(&cut->replay.bindings);
  return scope_close(cut->builder, &cut->scope, result);
}

bool node_is_closed(Builder *builder, const Node *node) {
  VariableList free = {0};
  bool closed = !builder_failed(builder) && node_free_variables(node, &free, builder->error) &&
                free.count == 0;
  memory_free((void *)free.items);
  return closed;
}

Label call_noun(const Node *call) {
  static const char prefix[] = "federated_";
  const char *name = node_called_op(call)->name;
  Label label;
  snprintf(label.text, sizeof label.text, "%s",
           name + (strncmp(name, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0));
  for (char *at = label.text; (at = strchr(at, '_')) != NULL;) *at = ' ';
  return label;
}

void refuse_dependency(Builder *builder, const Node *call, const Node *cause) {
  char place[400] = "before it";
  const Source *source = cause->span.source;
  if (source != NULL)
    snprintf(place, sizeof place, "on line %zu%s%s", span_line(cause->span),
             source != call->span.source ? " of " : "",
             source != call->span.source ? source->name : "");
  builder->span = call->span;
  builder_fail(builder, "form", "this %s depends on the %s %s", call_noun(call).text,
               call_noun(cause).text, place);
  builder_hint(builder, "the form has one trip to the clients and one back: keep that result in "
                        "the state, and use it in the next round");
}
