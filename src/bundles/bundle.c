#include "bundles/bundle.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/core.h"
#include "ops/operator.h"
#include "types/notation.h"

/* Empties the list. */
static void *hint_list(Builder *builder, const char *what, Text *list) {
  builder_hint(builder, "the %s are%s", what, list->items != NULL ? list->items + 1 : "");
  memory_free(list->items);
  return NULL;
}

const BundleKind *bundle_find_kind(Builder *builder, const BundleKind *const *kinds,
                                   const char *name) {
  for (size_t i = 0; kinds[i] != NULL; i++)
    if (strcmp(kinds[i]->name, name) == 0) return kinds[i];
  Text list = {0};
  for (size_t i = 0; kinds[i] != NULL; i++) text_add(&list, ", %s", kinds[i]->name);
  builder_fail(builder, "contract", "'%s' is no kind of form or process that fits here", name);
  return hint_list(builder, "kinds", &list);
}

size_t bundle_find_part(const BundleKind *kind, const char *name) {
  for (size_t i = 0; kind->parts[i] != NULL; i++)
    if (strcmp(kind->parts[i], name) == 0) return i;
  return MAX_PARTS;
}

static bool hint_parts(Builder *builder, const BundleKind *kind) {
  Text list = {0};
  for (size_t i = 0; kind->parts[i] != NULL; i++)
    text_add(&list, ", %s%s", kind->parts[i], i < kind->required_count ? "" : " (optional)");
  hint_list(builder, "parts", &list);
  return false;
}

bool bundle_set(Builder *builder, Bundle *bundle, const char *name, const Node *function) {
  if (builder_failed(builder)) return false;
  size_t index = bundle_find_part(bundle->kind, name);
  if (index == MAX_PARTS) {
    builder_fail(builder, "contract", "the kind '%s' has no part '%s'", bundle->kind->name, name);
    return hint_parts(builder, bundle->kind);
  }
  if (function->type->kind != TYPE_FUNCTION)
    builder_fail(builder, "contract", "the part '%s' must be a function, but is %s", name,
                 type_label(function->type).text);
  bundle->parts[index] = build_lambda(builder, function);
  return !builder_failed(builder);
}

bool bundle_check(Builder *builder, const Bundle *bundle) {
  if (builder_failed(builder)) return false;
  for (size_t i = 0; i < bundle->kind->required_count; i++) {
    if (bundle->parts[i] != NULL) continue;
    builder_fail(builder, "contract", "the part '%s' is missing", bundle->kind->parts[i]);
    return hint_parts(builder, bundle->kind);
  }
  bundle->kind->check(builder, bundle);
  return !builder_failed(builder);
}

static Slot side_of(const Bundle *bundle, size_t part, const Type *type, const char *side) {
  Slot slot = {.type = type};
  snprintf(slot.text, sizeof slot.text, "%s's %s", bundle->kind->parts[part], side);
  return slot;
}

Slot slot_parameter(const Bundle *bundle, size_t part) {
  return side_of(bundle, part, bundle->parts[part]->type->parameter, "parameter");
}

Slot slot_result(const Bundle *bundle, size_t part) {
  return side_of(bundle, part, bundle->parts[part]->type->result, "result");
}

static Label label_of(const Type *type) {
  return type != NULL ? type_label(type) : (Label){"nothing"};
}

/* Fails, and says what was expected and what was found. */
static void slot_refuse(Builder *builder, Slot slot, const char *expected) {
  builder_fail(builder, "contract", "%s has the wrong type\n  expected %s\n  found    %s",
               slot.text, expected, label_of(slot.type).text);
}

void slot_expect(Builder *builder, Slot slot, bool holds, const char *expected) {
  if (!holds) slot_refuse(builder, slot, expected);
}

Slot slot_field(Builder *builder, Slot slot, size_t index, size_t count) {
  char expected[48];
  snprintf(expected, sizeof expected, "a struct of %zu", count);
  slot_expect(builder, slot, slot.type != NULL && slot.type->count == count, expected);
  slot.type = slot.type == NULL || builder_failed(builder) ? NULL : slot.type->fields[index].type;
  size_t used = strlen(slot.text);
  snprintf(slot.text + used, sizeof slot.text - used, "[%zu]", index);
  return slot;
}

Slot slot_member(Builder *builder, Slot slot, const Placement *placement) {
  slot_expect(builder, slot, slot.type != NULL && type_is_at(slot.type, placement),
              placement == &placement_server ? "a value at SERVER" : "a value at CLIENTS");
  slot.type = slot.type == NULL || builder_failed(builder) ? NULL : slot.type->member;
  return slot;
}

void slot_feeds(Builder *builder, Slot source, Slot target) {
  if (source.type != NULL && target.type != NULL && type_accepts(target.type, source.type)) return;
  builder_fail(builder, "contract", "%s does not accept %s\n  expected %s\n  found    %s",
               target.text, source.text, label_of(target.type).text, label_of(source.type).text);
}

void slot_is_absent(Builder *builder, Slot slot) {
  slot_expect(builder, slot, slot.type == NULL, "nothing");
}

bool leaves_are_placed(const Type *type, const Placement *placement) {
  if (type == NULL) return false;
  for (size_t i = 0; i < type->count; i++)
    if (!leaves_are_placed(type->fields[i].type, placement)) return false;
  return type->kind == TYPE_STRUCT ||
         (type->kind == TYPE_FEDERATED && (placement == NULL || type_is_at(type, placement)));
}

const Node *build_placed(Builder *builder, const Node *value, const Placement *placement) {
  if (builder_failed(builder) || value->type->kind == TYPE_FEDERATED) return value;
  if (type_contains(value->type, TYPE_FEDERATED)) return apply(builder, &op_federated_zip, value);
  return apply(builder, &op_federated_value, value, node_placement(builder, placement));
}

const Node *build_mapped(Builder *builder, const Node *function, const Node *value) {
  return apply(builder, &op_federated_map, function, value);
}
